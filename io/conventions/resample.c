#include "io/conventions/resample.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/reading.h"

enum { BLOCK_ELEMENTS = 1 << 19 };

static int64_t count_elements(int rank, const int64_t *dims)
{
    int64_t count = 1;
    for (int axis = 0; axis < rank; axis++)
        count *= dims[axis];
    return count;
}

int64_t ht_get_leading_block_length(int rank, const int64_t *dims)
{
    return ht_ceil_div(BLOCK_ELEMENTS, ht_max(count_elements(rank - 1, dims + 1), 1));
}

static bool is_coordinate_of(const struct ht_dimension *dimension, const char *path)
{
    return dimension->coordinate && strcmp(dimension->coordinate, path) == 0;
}

static bool has_dims_at(const struct ht_metadata *metadata, const struct ht_tree_node *node,
                        const int *axes)
{
    bool is_equal = true;
    for (int axis = 0; axis < node->rank; axis++)
        is_equal &= axes[axis] >= 0 && axes[axis] < HT_MAX_RANK &&
                    metadata->dimensions[axes[axis]].size == node->dims[axis];
    return is_equal;
}

enum { NO_AXIS = -1, AMBIGUOUS_AXIS = -2 };

/* Without a name, an array lies along the spatial axes or the last ones if it has their shape, and
 * otherwise along the only axis of its size. */
static int match_unnamed_axis(const struct ht_metadata *metadata, const struct ht_tree_node *node,
                              int axis)
{
    int last_axes[HT_MAX_RANK], match = NO_AXIS;
    for (int i = 0; i < node->rank; i++)
        last_axes[i] = metadata->rank - node->rank + i;
    if (node->rank == 2 && has_dims_at(metadata, node, metadata->spatial_axes))
        return metadata->spatial_axes[axis];
    if (node->rank >= 2 && has_dims_at(metadata, node, last_axes))
        return last_axes[axis];
    for (int i = 0; i < metadata->rank; i++)
        if (metadata->dimensions[i].size == node->dims[axis] && node->dims[axis] > 1)
            match = match == NO_AXIS ? i : AMBIGUOUS_AXIS;
    return match;
}

static int match_axis(struct ht_reading *reading, const struct ht_resampling *resampling, int axis)
{
    const struct ht_metadata *metadata = &resampling->input->metadata;
    const char *name = reading->tree->get_dimension_name(reading->tree, resampling->path, axis);
    for (int i = 0; i < metadata->rank; i++) {
        const struct ht_dimension *dimension = &metadata->dimensions[i];
        if ((resampling->node.rank == 1 && is_coordinate_of(dimension, resampling->path)) ||
            (name && dimension->name && strcmp(name, dimension->name) == 0))
            return i;
    }
    return name ? NO_AXIS : match_unnamed_axis(metadata, &resampling->node, axis);
}

static enum ht_array_outcome map_axis(struct ht_resampling *resampling, int axis,
                                      const struct ht_derivation *derivation)
{
    const int input_axis = resampling->input_axes[axis];
    const int64_t length = resampling->node.dims[axis];
    if (input_axis < 0)
        return input_axis == AMBIGUOUS_AXIS ? HT_ARRAY_OMITTED : HT_ARRAY_UNCHANGED;
    const struct ht_axis_map map = derivation->axes[input_axis];
    const int64_t input_length = resampling->input->metadata.dimensions[input_axis].size;
    if (map.output_axis < 0)
        return HT_ARRAY_REMOVED;
    /* netCDF leaves the scale of an unlimited dimension without a variable empty. */
    if ((map.step == 1 && map.end - map.start == input_length) || length == 0)
        return HT_ARRAY_UNCHANGED;
    const bool has_edges = resampling->node.rank == 1 && length == input_length + 1;
    if (length != input_length && !has_edges)
        return HT_ARRAY_OMITTED;
    resampling->method = has_edges ? HT_BIN_EDGES : resampling->method;
    resampling->maps[axis] = map;
    resampling->dims[axis] = ht_ceil_div(map.end - map.start, map.step) + has_edges;
    return map.step > 1 ? HT_ARRAY_BINNED : HT_ARRAY_CROPPED;
}

/* The corners of a binned polygon depend on the order of its vertices, and classes have no mean. */
static bool choose_bin_method(struct ht_reading *reading, struct ht_resampling *resampling)
{
    const struct ht_tree_node *node = &resampling->node;
    const bool has_vertices = node->rank > 1 && resampling->input_axes[node->rank - 1] == NO_AXIS;
    if (has_vertices && node->rank == 2 && node->dims[1] == 2)
        resampling->method = HT_BIN_BOUNDS;
    else if (ht_lists_array(reading, "cell_measures", resampling->path))
        resampling->method = HT_BIN_AREAS;
    resampling->is_longitude =
        ht_name_matches(ht_read_text(reading, resampling->path, "units"), "degree?(s)_e?(ast)");
    if (resampling->method < HT_BIN_BOUNDS && node->dtype != HT_F32)
        resampling->dtype = HT_F64;
    return node->is_numeric && (!has_vertices || resampling->method == HT_BIN_BOUNDS) &&
           !ht_find_attribute(reading, resampling->path, "flag_values|flag_masks");
}

void ht_resampling_init(struct ht_resampling *resampling, const struct ht_input *input,
                        const struct ht_derivation *derivation, const char *path,
                        struct ht_error *err)
{
    struct ht_reading reading = ht_reading_open(input, err);
    const struct ht_tree_node node = ht_inspect_node(&reading, path);
    *resampling =
        (struct ht_resampling){.input = input, .path = path, .node = node, .dtype = node.dtype};
    for (int axis = 0; axis < node.rank; axis++) {
        resampling->dims[axis] = node.dims[axis];
        resampling->maps[axis] = (struct ht_axis_map){.step = 1, .end = node.dims[axis]};
        resampling->input_axes[axis] = match_axis(&reading, resampling, axis);
        if (derivation->changes_grid)
            resampling->outcome =
                ht_max(resampling->outcome, map_axis(resampling, axis, derivation));
    }
    if (resampling->outcome == HT_ARRAY_BINNED && !choose_bin_method(&reading, resampling))
        resampling->outcome = HT_ARRAY_OMITTED;
    ht_reading_close(&reading);
}

bool ht_resampling_keeps_attribute(const struct ht_resampling *resampling, const char *name)
{
    if (resampling->dtype != resampling->node.dtype &&
        ht_name_matches(name, "scale_factor|add_offset|_FillValue|missing_value|_Unsigned|valid_*"))
        return false;
    return resampling->outcome == HT_ARRAY_UNCHANGED ||
           !ht_name_matches(name, "actual_range|_ChunkSizes|resolution|step|spacing|point_spacing");
}

int ht_open_auxiliary_array(const struct ht_input *input, const char *path, size_t memory_bytes,
                            struct ht_input **array, struct ht_error *err)
{
    const struct ht_read_options options = {.convention = HT_CONVENTION_CF,
                                            .memory_bytes = memory_bytes};
    const struct ht_input_spec spec = {
        .file = input->metadata.file, .dataset = path, .options = &options};
    return ht_input_open(&spec, array, err);
}

/* Advances `index` through `count` in C order. False after the last. */
static bool advance_index(int rank, const int64_t *count, int64_t *index)
{
    for (int axis = (int)ht_min(rank, HT_MAX_RANK); axis-- > 0; index[axis] = 0)
        if (++index[axis] < count[axis])
            return true;
    return false;
}

/* The array has its default layout, whose rows and columns are the last two axes. */
static int read_hyperslab(struct ht_input *array, const int64_t *start, const int64_t *count,
                          char *elements, struct ht_error *err)
{
    struct ht_source *source = &array->source;
    const int rank = array->layout.rank, outer_rank = rank - 2;
    struct ht_region region = {{0, 1},
                               {rank > 1 ? start[rank - 2] : 0, rank > 1 ? count[rank - 2] : 1},
                               {start[rank - 1], count[rank - 1]}};
    int64_t index[HT_MAX_RANK] = {};
    do {
        region.frames.start = 0;
        for (int axis = 0; axis < outer_rank; axis++)
            region.frames.start =
                region.frames.start * array->layout.dims[axis] + start[axis] + index[axis];
        const struct ht_array_view view =
            ht_view_make_dense(elements, source->encoding.dtype, region);
        source->read_reference(source, &view, err);
        elements += ht_region_count_elements(region) * (int64_t)ht_dtype_get_size(view.dtype);
    } while (ht_get_status(err) == HT_OK && advance_index(outer_rank, count, index));
    return ht_get_status(err);
}

/* The stored elements that some indices of the result's first axis cover. */
struct block {
    const struct ht_resampling *resampling;
    struct ht_value_encoding encoding;
    int64_t start[HT_MAX_RANK], count[HT_MAX_RANK];
    char *elements;
};

static const char *get_element(const struct block *block, const int64_t *first,
                               const int64_t *offset)
{
    int64_t index = 0;
    for (int axis = 0; axis < block->resampling->node.rank; axis++)
        index = index * block->count[axis] + first[axis] + offset[axis];
    return block->elements + index * (int64_t)ht_dtype_get_size(block->encoding.dtype);
}

/* NaN if it is missing. Floating-point values stay packed, as their result does. */
static double load_value(const struct block *block, const char *element)
{
    const struct ht_value_encoding *encoding = &block->encoding;
    if (encoding->dtype != HT_F32 && encoding->dtype != HT_F64)
        return ht_decode_element(encoding, element);
    const double value =
        encoding->dtype == HT_F32 ? *(const float *)element : *(const double *)element;
    bool is_missing = encoding->has_range &&
                      (value < encoding->valid_min.real || value > encoding->valid_max.real);
    for (int i = 0; i < encoding->nodata_count; i++)
        is_missing |= value == encoding->nodata_values[i].real;
    return is_missing ? NAN : value;
}

/* Longitudes on both sides of the antimeridian are averaged across it, and stay in their range. */
static void aggregate_bin(const struct block *block, const int64_t *first, const int64_t *count,
                          int64_t *offset, char *result)
{
    const struct ht_resampling *resampling = block->resampling;
    int64_t valid_count = 0;
    double sum = 0, reference = 0, west = 0; /* the sum is of differences from the reference */
    bool wraps = false;
    do {
        const double value = load_value(block, get_element(block, first, offset));
        if (isnan(value))
            continue;
        reference = valid_count++ ? reference : value;
        const double difference = value - reference;
        const bool is_across = resampling->is_longitude && fabs(difference) > 180;
        sum += is_across ? difference - copysign(360, difference) : difference;
        west = value < 0 ? -180 : west;
        wraps |= is_across;
    } while (advance_index(resampling->node.rank, count, offset));
    if (valid_count == 0 && resampling->dtype == resampling->node.dtype) {
        memcpy(result, get_element(block, first, offset), ht_dtype_get_size(resampling->dtype));
        return;
    }
    double value = resampling->method == HT_BIN_AREAS ? reference * (double)valid_count + sum
                                                      : reference + sum / (double)valid_count;
    if (wraps && (value < west || value > west + 360))
        value += value < west ? 360 : -360;
    value = valid_count ? value : NAN;
    if (resampling->dtype == HT_F32)
        *(float *)result = (float)value;
    else
        *(double *)result = value;
}

/* Either of an element's two bounds may come first along the axis, so the outermost is taken. */
static const char *find_bound(const struct block *block, const int64_t *first, const int64_t *count)
{
    const enum ht_dtype dtype = block->encoding.dtype;
    const char *own = get_element(block, first, (const int64_t[]){0, 0});
    const char *other = get_element(block, first, (const int64_t[]){0, 1 - 2 * first[1]});
    const char *last = get_element(block, first, (const int64_t[]){count[0] - 1, 0});
    const long double value = ht_element_load(dtype, own);
    return (value < ht_element_load(dtype, other)) == (value < ht_element_load(dtype, last)) ? own
                                                                                             : last;
}

static void bin_block(const struct block *block, const int64_t *result_dims, char *result)
{
    const struct ht_resampling *resampling = block->resampling;
    const int rank = resampling->node.rank;
    const size_t element_bytes = ht_dtype_get_size(resampling->dtype);
    int64_t index[HT_MAX_RANK] = {}, first[HT_MAX_RANK] = {}, count[HT_MAX_RANK] = {};
    int64_t offset[HT_MAX_RANK] = {}; /* all zeros between bins */
    do {
        for (int axis = 0; axis < rank; axis++) {
            first[axis] = ht_min(index[axis] * resampling->maps[axis].step, block->count[axis] - 1);
            count[axis] = ht_min(resampling->maps[axis].step, block->count[axis] - first[axis]);
        }
        if (resampling->method == HT_BIN_BOUNDS)
            memcpy(result, find_bound(block, first, count), element_bytes);
        else if (resampling->method == HT_BIN_EDGES)
            memcpy(result, get_element(block, first, (const int64_t[]){0}), element_bytes);
        else
            aggregate_bin(block, first, count, offset, result);
        result += element_bytes;
    } while (advance_index(rank, result_dims, index));
}

static void read_block(const struct ht_resampling *resampling, struct ht_input *array,
                       struct ht_interval leading, char *result, struct ht_error *err)
{
    const int rank = resampling->node.rank;
    struct block block = {.resampling = resampling, .encoding = array->source.encoding};
    int64_t result_dims[HT_MAX_RANK] = {};
    for (int axis = 0; axis < rank; axis++) {
        const struct ht_axis_map *map = &resampling->maps[axis];
        const int64_t end = map->end + (resampling->method == HT_BIN_EDGES);
        result_dims[axis] = axis ? resampling->dims[axis] : leading.count;
        block.start[axis] = ht_min(map->start + (axis ? 0 : leading.start * map->step), end - 1);
        block.count[axis] = ht_min(result_dims[axis] * map->step, end - block.start[axis]);
    }
    if (resampling->outcome != HT_ARRAY_BINNED) {
        read_hyperslab(array, block.start, block.count, result, err);
        return;
    }
    block.elements =
        malloc((size_t)count_elements(rank, block.count) * ht_dtype_get_size(block.encoding.dtype));
    if (!block.elements)
        (void)ht_fail_out_of_memory(err);
    else if (read_hyperslab(array, block.start, block.count, block.elements, err) == HT_OK)
        bin_block(&block, result_dims, result);
    free(block.elements);
}

static int read_scalar(const struct ht_resampling *resampling, void *element, struct ht_error *err)
{
    struct ht_reading reading = ht_reading_open(resampling->input, err);
    struct ht_number_list numbers;
    const bool is_read = ht_read_numbers(&reading, resampling->path, nullptr, &numbers);
    ht_reading_close(&reading);
    if (!is_read || numbers.count != 1)
        return ht_fail(err, HT_FAILED, "cannot read the scalar %s:%s",
                       resampling->input->metadata.file, resampling->path);
    ht_element_store(resampling->dtype, ht_value_from_number(resampling->dtype, numbers.values[0]),
                     element);
    return HT_OK;
}

int ht_resampling_read(const struct ht_resampling *resampling, struct ht_interval leading,
                       size_t memory_bytes, void *elements, struct ht_error *err)
{
    const int rank = resampling->node.rank;
    if (rank == 0)
        return read_scalar(resampling, elements, err);
    struct ht_input *array = nullptr;
    if (count_elements(rank, resampling->dims) == 0 ||
        ht_open_auxiliary_array(resampling->input, resampling->path, memory_bytes, &array, err) !=
            HT_OK)
        return ht_get_status(err);
    const int64_t length = ht_ceil_div(ht_get_leading_block_length(rank, resampling->node.dims),
                                       resampling->maps[0].step);
    const int64_t index_bytes = count_elements(rank - 1, resampling->dims + 1) *
                                (int64_t)ht_dtype_get_size(resampling->dtype);
    for (int64_t i = 0; ht_get_status(err) == HT_OK && i * length < leading.count; i++)
        read_block(resampling, array, ht_interval_get_block(leading, length, i),
                   (char *)elements + i * length * index_bytes, err);
    ht_input_close(array);
    return ht_get_status(err);
}

static bool is_character_array(const struct ht_resampling *resampling, const json_t *strings)
{
    const int rank = resampling->node.rank;
    bool has_characters = rank > 0 && resampling->input_axes[rank - 1] < 0;
    for (size_t i = 0; has_characters && i < json_array_size(strings); i++)
        has_characters = json_string_length(json_array_get(strings, i)) <= 1;
    return has_characters;
}

static json_t *join_strings(const json_t *strings, int64_t first, int64_t count)
{
    if (count == 1)
        return json_incref(json_array_get(strings, (size_t)first));
    char *text = calloc((size_t)count + 1, 1);
    for (int64_t i = 0; text && i < count; i++)
        text[i] = *json_string_value(json_array_get(strings, (size_t)(first + i)));
    json_t *joined = json_string(text);
    free(text);
    return joined;
}

json_t *ht_resampling_read_strings(const struct ht_resampling *resampling, int *rank,
                                   struct ht_error *err)
{
    const struct ht_tree_node *node = &resampling->node;
    struct ht_reading reading = ht_reading_open(resampling->input, err);
    json_t *strings = reading.tree->read_value(reading.tree, resampling->path, nullptr, err);
    ht_reading_close(&reading);
    const bool is_complete =
        json_is_string(json_array_get(strings, 0)) &&
        (int64_t)json_array_size(strings) == count_elements(node->rank, node->dims);
    json_t *result = is_complete ? json_array() : nullptr;
    *rank = node->rank - (is_complete && is_character_array(resampling, strings));
    const int64_t width = *rank < node->rank ? node->dims[*rank] : 1;
    int64_t index[HT_MAX_RANK] = {};
    for (bool has_next = result; has_next;
         has_next = advance_index(*rank, resampling->dims, index)) {
        int64_t first = 0;
        for (int axis = 0; axis < *rank; axis++)
            first = first * node->dims[axis] + resampling->maps[axis].start + index[axis];
        json_array_append_new(result, join_strings(strings, first * width, width));
    }
    json_decref(strings);
    return result;
}

#include "io/conventions/correction.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/reading.h"
#include "io/util/file_set.h"

enum {
    WIDENING_BLOCK = 512,
    TILE_ELEMENTS = 1 << 16, /* of a mask, held by one thread at a time */
    /* The mask of a frame that is no larger is decoded once, not once for each frame. */
    MAX_MASK_CACHE_BYTES = 4 << 20,
    INVALID_PIXEL_BITS = 0xffff
};

typedef int read_function(struct ht_source *, const struct ht_array_view *, struct ht_error *);

struct ht_correction {
    read_function *read, *read_reference; /* of the stored elements */
    double zero_marker, zero;             /* the second is the stored value that unpacks to 0 */
    uint64_t masked_element;              /* in its first bytes */
    bool borrows_mask;                    /* the input's own `mask` */
    bool checks_collisions;               /* a valid element may equal `masked_element` */
    int mask_count;
    struct ht_input *masks[];
};

/* One read of the input. */
struct request {
    const struct ht_input *input;
    bool is_reference; /* which starts no concurrent task */
    struct ht_error *err;
};

static void load_elements(enum ht_dtype dtype, const void *elements, int64_t count, double *values)
{
#define LOAD_AS(type)                            \
    for (int64_t i = 0; i < count; i++)          \
        values[i] = ((const type *)elements)[i]; \
    return
    switch (dtype) {
    case HT_U8:
        LOAD_AS(uint8_t);
    case HT_I8:
        LOAD_AS(int8_t);
    case HT_U16:
        LOAD_AS(uint16_t);
    case HT_I16:
        LOAD_AS(int16_t);
    case HT_U32:
        LOAD_AS(uint32_t);
    case HT_I32:
        LOAD_AS(int32_t);
    case HT_F32:
        LOAD_AS(float);
    case HT_F64:
        LOAD_AS(double);
    default:
        for (int64_t i = 0; i < count; i++)
            values[i] = (double)ht_element_load(dtype, (const char *)elements +
                                                           i * ht_dtype_get_size(dtype));
    }
#undef LOAD_AS
}

/* The stored elements lie at the start of the row, so it is converted from its end. */
static void widen_row(const struct ht_input *input, char *row, int64_t length)
{
    const struct ht_correction *correction = input->correction;
    const enum ht_dtype stored = input->metadata.encoding.dtype;
    const size_t size = ht_dtype_get_size(input->source.encoding.dtype);
    double values[WIDENING_BLOCK];
    float narrow_values[WIDENING_BLOCK];
    for (int64_t end = length; end > 0; end -= WIDENING_BLOCK) {
        const int64_t count = ht_min(end, WIDENING_BLOCK), start = end - count;
        load_elements(stored, row + start * ht_dtype_get_size(stored), count, values);
        if (input->metadata.has_zero_marker)
            for (int64_t i = 0; i < count; i++)
                values[i] = values[i] == correction->zero_marker ? correction->zero : values[i];
        if (size == sizeof(float))
            for (int64_t i = 0; i < count; i++)
                narrow_values[i] = (float)values[i];
        memcpy(row + start * size, size == sizeof(float) ? (void *)narrow_values : (void *)values,
               count * size);
    }
}

static void read_widened(const struct request *request, struct ht_source *source,
                         read_function *read, const struct ht_array_view *view)
{
    struct ht_array_view stored = *view;
    stored.dtype = request->input->metadata.encoding.dtype;
    const int64_t ratio = ht_dtype_get_size(view->dtype) / ht_dtype_get_size(stored.dtype);
    stored.row_stride *= ratio;
    stored.frame_stride *= ratio;
    if (read(source, &stored, request->err) != HT_OK)
        return;
    const int64_t rows = view->region.rows.count, cols = view->region.cols.count;
#pragma omp taskloop grainsize(TILE_ELEMENTS / cols + 1) if (!request -> is_reference)
    for (int64_t row = 0; row < view->region.frames.count * rows; row++)
        widen_row(request->input, ht_view_get_row(view, row / rows, row % rows), cols);
}

static void add_mask_flags(enum ht_dtype dtype, const void *elements, int64_t count,
                           uint8_t *restrict flags)
{
#define TEST_BITS(type, bits)                                    \
    for (int64_t i = 0; i < count; i++)                          \
        flags[i] |= (((const type *)elements)[i] & (bits)) != 0; \
    return
    const size_t size = ht_dtype_get_size(dtype);
    switch (ht_dtype_is_integer(dtype) ? size : 0) {
    case 1:
        TEST_BITS(uint8_t, INVALID_PIXEL_BITS);
    case 2:
        TEST_BITS(uint16_t, INVALID_PIXEL_BITS);
    case 4:
        TEST_BITS(uint32_t, INVALID_PIXEL_BITS);
    case 8:
        TEST_BITS(uint64_t, INVALID_PIXEL_BITS);
    default:
        for (int64_t i = 0; i < count; i++)
            flags[i] |= fmodl(ht_element_load(dtype, (const char *)elements + i * size),
                              INVALID_PIXEL_BITS + 1) != 0;
    }
#undef TEST_BITS
}

/* Part of the array's last two axes, with the flags of the pixels that are masked in it. */
struct tile {
    struct ht_interval rows, cols;
    uint8_t *flags;
    void *mask_elements;
};

/* A mask's axes are aligned with the array's last ones, and a size of 1 is broadcast. */
static int64_t get_mask_frame(const struct ht_layout *mask, int rank, const int64_t *index)
{
    int64_t frame = 0;
    for (int axis = 0; axis < mask->rank - 2; axis++)
        if (mask->dims[axis] > 1)
            frame = frame * mask->dims[axis] + index[rank - mask->rank + axis];
    return frame;
}

static void read_flags(const struct request *request, const struct tile *tile, const int64_t *index)
{
    const struct ht_correction *correction = request->input->correction;
    memset(tile->flags, 0, tile->rows.count * tile->cols.count);
    for (int i = 0; i < correction->mask_count; i++) {
        struct ht_input *mask = correction->masks[i];
        struct ht_source *source = &mask->source;
        const bool is_one_row = mask->layout.rank == 1;
        const struct ht_region region = {
            {get_mask_frame(&mask->layout, request->input->layout.rank, index), 1},
            is_one_row ? (struct ht_interval){0, 1} : tile->rows,
            tile->cols};
        const struct ht_array_view view =
            ht_view_make_dense(tile->mask_elements, source->encoding.dtype, region);
        if ((request->is_reference ? source->read_reference : source->read)(source, &view,
                                                                            request->err) != HT_OK)
            return;
        for (int64_t row = 0; row < tile->rows.count; row++)
            add_mask_flags(view.dtype, ht_view_get_row(&view, 0, is_one_row ? 0 : row),
                           tile->cols.count, tile->flags + row * tile->cols.count);
    }
}

static void mask_row(const struct request *request, const uint8_t *flags, int64_t count,
                     char *elements, int64_t stride)
{
    const struct ht_input *input = request->input;
    const uint64_t *masked = &input->correction->masked_element;
    const size_t size = ht_dtype_get_size(input->source.encoding.dtype);
    for (int64_t i = 0; input->correction->checks_collisions && i < count; i++)
        if (!flags[i] && memcmp(elements + i * stride, masked, sizeof *masked) == 0)
            ht_record_error(request->err, HT_FAILED,
                            "%s:%s has a valid element %.0Lf, the value that marks masked pixels; "
                            "give --nodata with a value that no valid element has",
                            input->file, input->dataset,
                            ht_element_load(input->source.encoding.dtype, masked));
    for (const uint8_t *flag = flags; (flag = memchr(flag, 1, flags + count - flag)); flag++)
        memcpy(elements + (flag - flags) * stride, masked, size);
}

/* Masks one tile in every frame of the hyperslab. Masks of a frame's shape are read once. */
static void mask_tile(const struct request *request, const struct ht_hyperslab *hyperslab,
                      struct tile tile, bool varies_by_frame)
{
    const int rank = request->input->layout.rank, row_axis = rank - 2, col_axis = rank - 1;
    const int64_t element_count = tile.rows.count * tile.cols.count;
    tile.mask_elements = malloc(element_count * (sizeof(uint64_t) + 1));
    if (!tile.mask_elements) {
        (void)ht_fail_out_of_memory(request->err);
        return;
    }
    tile.flags = (uint8_t *)tile.mask_elements + element_count * sizeof(uint64_t);
    int64_t frame_count = 1, index[HT_MAX_RANK] = {};
    for (int axis = 0; axis < row_axis; axis++)
        frame_count *= hyperslab->count[axis];
    for (int64_t frame = 0; frame < frame_count && ht_get_status(request->err) == HT_OK; frame++) {
        char *data = hyperslab->data +
                     (tile.cols.start - hyperslab->start[col_axis]) * hyperslab->strides[col_axis];
        int64_t rest = frame;
        for (int axis = row_axis - 1; axis >= 0; rest /= hyperslab->count[axis--]) {
            index[axis] = hyperslab->start[axis] + rest % hyperslab->count[axis];
            data += rest % hyperslab->count[axis] * hyperslab->strides[axis];
        }
        if (frame == 0 || varies_by_frame)
            read_flags(request, &tile, index);
        for (int64_t row = 0; row < tile.rows.count; row++)
            mask_row(request, tile.flags + row * tile.cols.count, tile.cols.count,
                     rank == 1 ? data
                               : data + (tile.rows.start + row - hyperslab->start[row_axis]) *
                                            hyperslab->strides[row_axis],
                     hyperslab->strides[col_axis]);
    }
    free(tile.mask_elements);
}

/* Works in the order of the stored axes, whichever of them are filtered. */
static void mask_hyperslab(const struct request *request, const struct ht_hyperslab *hyperslab)
{
    const struct ht_correction *correction = request->input->correction;
    const int rank = request->input->layout.rank;
    const struct ht_interval cols = {hyperslab->start[rank - 1], hyperslab->count[rank - 1]};
    const struct ht_interval rows = {rank > 1 ? hyperslab->start[rank - 2] : 0,
                                     rank > 1 ? hyperslab->count[rank - 2] : 1};
    /* Tiles as wide as the array would cycle a small cache through a row of chunks many times. */
    const int64_t chunk_cols = request->input->source.storage.block_shape.cols;
    const int64_t max_width =
        correction->borrows_mask && chunk_cols > 1 ? ht_max(chunk_cols, 256) : TILE_ELEMENTS;
    const int64_t width = ht_min(cols.count, ht_min(max_width, TILE_ELEMENTS)),
                  height = TILE_ELEMENTS / width;
    const int64_t tiles_across = ht_ceil_div(cols.count, width);
    bool varies_by_frame = false;
    for (int i = 0; i < correction->mask_count; i++)
        varies_by_frame |= correction->masks[i]->source.shape.frames > 1;
#pragma omp taskloop grainsize(1) if (!request->is_reference)
    for (int64_t i = 0; i < ht_ceil_div(rows.count, height) * tiles_across; i++)
        mask_tile(request, hyperslab,
                  (struct tile){.rows = ht_interval_get_block(rows, height, i / tiles_across),
                                .cols = ht_interval_get_block(cols, width, i % tiles_across)},
                  varies_by_frame);
}

static int read_and_correct(struct ht_source *source, const struct ht_array_view *view,
                            bool is_reference, struct ht_error *err)
{
    const struct ht_input *input = (struct ht_input *)source;
    const struct ht_correction *correction = input->correction;
    const struct request request = {input, is_reference, err};
    read_function *read = is_reference ? correction->read_reference : correction->read;
    if (ht_region_count_elements(view->region) == 0)
        return ht_get_status(err);
    if (source->encoding.is_widened || input->metadata.has_zero_marker)
        read_widened(&request, source, read, view);
    else
        read(source, view, err);
    for (int64_t frame = 0; correction->mask_count > 0 && frame < view->region.frames.count &&
                            ht_get_status(err) == HT_OK;) {
        struct ht_hyperslab hyperslab;
        frame += ht_layout_get_hyperslab(&input->layout, view, frame, &hyperslab);
        mask_hyperslab(&request, &hyperslab);
    }
    return ht_get_status(err);
}

static int read_corrected(struct ht_source *source, const struct ht_array_view *view,
                          struct ht_error *err)
{
    return read_and_correct(source, view, false, err);
}

static int read_corrected_reference(struct ht_source *source, const struct ht_array_view *view,
                                    struct ht_error *err)
{
    return read_and_correct(source, view, true, err);
}

static void widen_encoding(struct ht_value_encoding *encoding, enum ht_dtype dtype)
{
    const enum ht_dtype stored = encoding->dtype;
    if (dtype == stored)
        return;
    encoding->valid_min.real = (double)ht_value_to_number(stored, encoding->valid_min);
    encoding->valid_max.real = (double)ht_value_to_number(stored, encoding->valid_max);
    for (int i = 0; i < encoding->nodata_count; i++)
        encoding->nodata_values[i].real =
            (double)ht_value_to_number(stored, encoding->nodata_values[i]);
    encoding->is_widened = true;
    encoding->stored_dtype = stored;
    encoding->dtype = dtype;
}

/* Of -offset / scale and its two neighbours, the valid float64 that unpacks nearest to 0. */
static double find_stored_zero(const struct ht_value_encoding *encoding)
{
    const double quotient = (0 - encoding->offset) / encoding->scale;
    const double candidates[] = {quotient, nextafter(quotient, INFINITY),
                                 nextafter(quotient, -INFINITY)};
    double best = quotient, min_error = INFINITY;
    for (int i = 0; i < HT_COUNT(candidates); i++) {
        const double error = fabs(candidates[i] * encoding->scale + encoding->offset);
        if (error < min_error && !ht_is_stored_value_missing(encoding, candidates[i])) {
            best = candidates[i];
            min_error = error;
        }
    }
    return best;
}

/* Every value of an integer dtype may be valid. Without a nodata value, elements are therefore
 * widened to floating point, which has NaN. 64-bit integers cannot be, and give up an extreme. */
static void select_masked_element(struct ht_correction *correction,
                                  struct ht_value_encoding *encoding)
{
    const enum ht_dtype stored = encoding->dtype;
    if (ht_dtype_is_int64(stored) && encoding->nodata_count == 0) {
        encoding->nodata_values[encoding->nodata_count++] = ht_value_from_number(
            stored, stored == HT_U64 ? ht_dtype_get_max(stored) : ht_dtype_get_min(stored));
        encoding->has_fill = correction->checks_collisions = true;
    } else if (ht_dtype_is_integer(stored) && encoding->nodata_count == 0) {
        widen_encoding(encoding, ht_dtype_get_size(stored) <= 2 ? HT_F32 : HT_F64);
    }
    ht_element_store(encoding->dtype,
                     ht_dtype_is_integer(encoding->dtype) ? encoding->nodata_values[0]
                                                          : (union ht_value){.real = NAN},
                     &correction->masked_element);
}

/* A mask's cache has a fixed size, so that the planner need not know of it. */
static int open_mask(struct ht_input *input, const json_t *location, struct ht_input **opened,
                     struct ht_error *err)
{
    static const struct ht_read_options stored_values = {
        .ignores_file_nodata = true, .packing = HT_PACKING_NONE, .convention = HT_CONVENTION_CF};
    const struct ht_input_spec spec = {.file = json_string_value(json_array_get(location, 0)),
                                       .dataset = json_string_value(json_array_get(location, 1)),
                                       .options = &stored_values};
    if (ht_input_open(&spec, opened, err) != HT_OK)
        return ht_get_status(err);
    struct ht_source *mask = &(*opened)->source;
    struct ht_storage *storage = &input->source.storage;
    size_t cache_bytes = 0;
    if (mask->set_cache) {
        const struct ht_shape block = mask->storage.block_shape;
        const size_t row_bytes =
            mask->storage.chunk_bytes * ht_ceil_div(mask->shape.cols, block.cols);
        const size_t frame_bytes = row_bytes * ht_ceil_div(mask->shape.rows, block.rows);
        cache_bytes =
            ht_max_size(mask->storage.chunk_bytes, ht_min_size(frame_bytes, MAX_MASK_CACHE_BYTES));
        mask->set_cache(mask, cache_bytes);
    }
    storage->fixed_bytes += mask->storage.fixed_bytes + cache_bytes;
    storage->thread_bytes += mask->storage.thread_bytes;
    storage->reference_read_bytes += mask->storage.reference_read_bytes;
    storage->element_seconds += mask->storage.element_seconds;
    const struct ht_file_set *files = (*opened)->file_set;
    for (int i = 0; i < files->count; i++)
        ht_file_set_add(input->file_set, files->paths[i], err);
    return ht_get_status(err);
}

int ht_correct_input(struct ht_input *input, struct ht_error *err)
{
    const struct ht_metadata *metadata = &input->metadata;
    struct ht_source *source = &input->source;
    const size_t mask_count = json_array_size(metadata->pixel_masks);
    if (mask_count == 0 && !metadata->has_zero_marker)
        return HT_OK;
    struct ht_correction *correction =
        calloc(1, sizeof *correction + mask_count * sizeof(struct ht_input *));
    if (!correction)
        return ht_fail_out_of_memory(err);
    input->correction = correction;
    correction->read = source->read;
    correction->read_reference = source->read_reference;
    source->read = read_corrected;
    source->read_reference = read_corrected_reference;
    if (metadata->has_zero_marker) {
        const enum ht_dtype stored = source->encoding.dtype;
        correction->zero_marker =
            (double)ht_value_to_number(stored, ht_value_from_number(stored, metadata->zero_marker));
        const bool is_stored_as_0 =
            source->encoding.offset == 0 && !ht_is_stored_value_missing(&source->encoding, 0);
        const bool fits_float32 = stored == HT_F32 || ht_dtype_get_size(stored) <= 2;
        widen_encoding(&source->encoding, is_stored_as_0 && fits_float32 ? HT_F32 : HT_F64);
        correction->zero = is_stored_as_0 ? 0 : find_stored_zero(&source->encoding);
    }
    if (mask_count > 0) {
        select_masked_element(correction, &source->encoding);
        source->storage.thread_bytes += TILE_ELEMENTS * (sizeof(uint64_t) + 1);
    }
    correction->borrows_mask = input->mask && mask_count > 0;
    if (correction->borrows_mask)
        correction->masks[correction->mask_count++] = input->mask;
    for (size_t i = correction->borrows_mask; i < mask_count && ht_get_status(err) == HT_OK; i++)
        open_mask(input, json_array_get(metadata->pixel_masks, i),
                  &correction->masks[correction->mask_count++], err);
    return ht_get_status(err);
}

void ht_correction_free(struct ht_correction *correction)
{
    for (int i = correction && correction->borrows_mask; correction && i < correction->mask_count;
         i++)
        ht_input_close(correction->masks[i]);
    free(correction);
}

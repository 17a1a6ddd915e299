/* Parsers of the options whose values have a syntax of their own. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "io/util/text.h"
#include "scheduler/device/devices.h"
#include "scheduler/verify/verify.h"
#include "src/options/table.h"

static const struct ht_bounds finite_bounds = {-DBL_MAX, DBL_MAX, false};
static const struct ht_bounds length_bounds = {1, 0x1p53, true};

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " ");
}

/* Parses one mode. Returns the text after it, or nullptr. */
static const char *parse_edge_mode(const char *text, enum ht_edge *edge, double *pad)
{
    text = skip_spaces(text);
    const size_t length = strcspn(text, ",=");
    const int index = ht_find_choice("reflect|mirror|nearest|wrap|constant|odd|zero", text, length);
    if (index < 0)
        return nullptr;
    *edge = index > HT_ODD ? HT_CONSTANT : (enum ht_edge)index;
    *pad = 0;
    return index == HT_CONSTANT && text[length] == '=' ? ht_parse_number(text + length + 1, pad)
                                                       : text + length;
}

int ht_parse_edge(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    enum ht_edge edges[HT_LIST_LENGTH];
    double pads[HT_LIST_LENGTH];
    int count = 1;
    const char *rest = parse_edge_mode(argument->text, edges, pads);
    for (; rest && *rest == ',' && count < HT_LIST_LENGTH; count++)
        rest = parse_edge_mode(rest + 1, &edges[count], &pads[count]);
    if (!rest || *rest)
        return ht_reject_value(
            argument, "reflect, mirror, nearest, wrap, odd, zero or constant=V" HT_LIST_HINT, err);
    for (int position = 0; position < HT_LIST_LENGTH; position++) {
        const int index = ht_get_index_of_position(position, HT_LIST_LENGTH);
        const int64_t given = ht_max(position - (HT_LIST_LENGTH - count), 0);
        graph->edge[index] = edges[given];
        graph->pad[index] = pads[given];
    }
    graph->has_edge = true;
    return HT_OK;
}

int ht_parse_missing(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    int index;
    const int status = ht_parse_choice(argument, &index, err);
    graph->missing = (enum ht_missing)index;
    return status;
}

int ht_parse_truncate(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    const int status = ht_parse_double(argument, &graph->truncate, err);
    graph->truncate = fmax(graph->truncate, DBL_MIN); /* 0 would select the default */
    return status;
}

int ht_parse_radius(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    graph->has_radius = true;
    return ht_parse_int_list(argument, graph->radius, err);
}

int ht_parse_derivative_taps(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    int index;
    const int status = ht_parse_choice(argument, &index, err);
    graph->uses_sampled_derivatives = index == 1;
    return status;
}

int ht_parse_spacing(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    graph->has_auto_spacing = strcasecmp(argument->text, "auto") == 0;
    memset(graph->spacing, 0, sizeof graph->spacing);
    bool is_valid = ht_split_list(argument->text, finite_bounds, graph->spacing) > 0;
    graph->is_spacing_signed = false;
    for (const char *item = argument->text; item; item = strchr(item + 1, ','))
        graph->is_spacing_signed |= strspn(item + strspn(item, ", "), "+-") > 0;
    for (int i = 0; i < HT_LIST_LENGTH; i++)
        is_valid &= isnormal(graph->spacing[i]);
    return is_valid || graph->has_auto_spacing
               ? HT_OK
               : ht_reject_value(argument, "auto, or a finite number other than 0" HT_LIST_HINT,
                                 err);
}

int ht_parse_light(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    double angles[2];
    if (ht_split_numbers(argument->text, ',', (struct ht_bounds){-360, 360, false}, 2, angles) !=
            2 ||
        angles[1] < 0 || angles[1] > 90)
        return ht_reject_value(
            argument, "an azimuth from -360 to 360 and an altitude from 0 to 90 degrees, as 315,45",
            err);
    graph->has_light = true;
    graph->light_azimuth = angles[0];
    graph->light_altitude = angles[1];
    return HT_OK;
}

/* Parses an optional integer. Returns the text after it, or nullptr. */
static const char *parse_slice_index(const char *text, bool *is_given, int64_t *index)
{
    double number = 0;
    text = skip_spaces(text);
    *is_given = *text && *text != ':' && *text != ',';
    text = *is_given ? ht_parse_number(text, &number) : text;
    if (!text || !(fabs(number) <= 0x1p62) || number != rint(number))
        return nullptr;
    *index = (int64_t)number;
    return skip_spaces(text);
}

int ht_parse_region(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_settings *settings = target;
    struct ht_graph_spec *graph = &settings->graph;
    graph->slice_count = 0;
    for (const char *rest = argument->text; rest && graph->slice_count < HT_MAX_RANK;
         rest = rest && *rest == ',' ? rest + 1 : nullptr) {
        struct ht_slice *slice = &graph->slices[graph->slice_count++];
        rest = parse_slice_index(rest, &slice->has_start, &slice->start);
        rest = rest && *rest == ':' ? parse_slice_index(rest + 1, &slice->has_stop, &slice->stop)
                                    : nullptr;
        if (rest && !*rest)
            return HT_OK;
    }
    return ht_reject_value(argument, "Y0:Y1,X0:X1, or one START:STOP for each of the last axes",
                           err);
}

int ht_parse_seed(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    long double seed;
    const char *rest = ht_parse_exact_number(argument->text, &seed);
    if (!rest || *rest || !ht_dtype_can_represent(HT_U64, seed))
        return ht_reject_value(argument, "an integer from 0 to 2^64 - 1", err);
    graph->pattern.seed = (uint64_t)seed;
    return HT_OK;
}

int ht_parse_julia_constant(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    double parts[2];
    if (ht_split_numbers(argument->text, ',', finite_bounds, 2, parts) != 2)
        return ht_reject_value(argument, "a real and an imaginary part, as -0.8,0.156", err);
    graph->pattern.c_real = parts[0];
    graph->pattern.c_imaginary = parts[1];
    return HT_OK;
}

bool ht_find_dtype(const char *name, enum ht_dtype *dtype)
{
    for (*dtype = 0; *dtype < HT_DTYPE_COUNT; ++*dtype)
        if (strcasecmp(name, ht_dtype_get_name(*dtype)) == 0)
            return true;
    return false;
}

int ht_parse_dtype(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    graph->has_dtype = ht_find_dtype(argument->text, &graph->dtype);
    if (graph->has_dtype)
        return HT_OK;
    return ht_reject_value(argument,
                           "float16, float32, float64, or uint8, int8 and so on up to int64", err);
}

int ht_parse_fill_value(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    graph->has_fill = true;
    const char *rest = ht_parse_exact_number(argument->text, &graph->fill);
    return rest && !*skip_spaces(rest) ? HT_OK : ht_reject_value(argument, "one number", err);
}

static bool split_scale_and_offset(const char *text, double *scale, double *offset)
{
    double numbers[2] = {};
    const int count = ht_split_numbers(text, ',', finite_bounds, 2, numbers);
    *scale = numbers[0];
    *offset = numbers[1];
    return count > 0 && *scale != 0;
}

int ht_parse_pack(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    graph->has_packing = true;
    return split_scale_and_offset(argument->text, &graph->pack_scale, &graph->pack_offset)
               ? HT_OK
               : ht_reject_value(argument, "SCALE[,OFFSET], finite and with a SCALE other than 0",
                                 err);
}

int ht_parse_packing(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_read_options *read = target;
    const int index = ht_find_choice("auto|none", argument->text, strlen(argument->text));
    read->packing = index < 0 ? HT_PACKING_EXPLICIT : index ? HT_PACKING_NONE : HT_PACKING_AUTO;
    return index >= 0 || split_scale_and_offset(argument->text, &read->scale, &read->offset)
               ? HT_OK
               : ht_reject_value(
                     argument,
                     "auto, none, or SCALE[,OFFSET], finite and with a SCALE other than 0", err);
}

static int append_nodata(struct ht_read_options *read, long double value, struct ht_error *err)
{
    for (int i = 0; i < read->nodata_count; i++)
        if (read->nodata[i] == value)
            return HT_OK;
    if (read->nodata_count == HT_MAX_NODATA_VALUES)
        return ht_fail(err, HT_USAGE, "--nodata is past the limit of %d values",
                       HT_MAX_NODATA_VALUES);
    read->nodata[read->nodata_count++] = value;
    return HT_OK;
}

int ht_parse_nodata(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_read_options *read = target;
    for (const char *rest = argument->text;; rest++) {
        const char *item = skip_spaces(rest);
        const bool is_none = strncasecmp(item, "none", 4) == 0;
        long double value = 0;
        rest = is_none ? item + 4 : ht_parse_exact_number(item, &value);
        rest = rest ? skip_spaces(rest) : nullptr;
        if (!rest || (*rest && *rest != ','))
            return ht_reject_value(argument, "none, or numbers separated by commas", err);
        read->ignores_file_nodata |= is_none;
        const int status = is_none ? HT_OK : append_nodata(read, value, err);
        if (status != HT_OK || !*rest)
            return status;
    }
}

int ht_parse_convention(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_read_options *read = target;
    read->convention = argument->text;
    return ht_check_convention_name(argument->text, err);
}

/* Parses the first `length` bytes of `text` as an axis index, or else as a dimension name. */
static bool parse_axis(const char *text, size_t length, struct ht_settings *settings, int position)
{
    char *name = settings->axis_names[position];
    const size_t capacity = sizeof settings->axis_names[position];
    snprintf(name, capacity, "%.*s", (int)ht_min_size(length, capacity), text);
    double index = 0;
    const bool is_index = ht_split_numbers(name, ',', finite_bounds, 1, &index);
    if (length == 0 || length >= capacity ||
        (is_index && (fabs(index) > HT_MAX_RANK || index != rint(index))))
        return false;
    settings->read.axes[position] = is_index ? (int)index : 0;
    settings->read.axis_names[position] = is_index ? nullptr : name;
    if (is_index) /* so that equal indices give equal settings */
        memset(name, 0, capacity);
    return true;
}

int ht_parse_axes(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_settings *settings = target;
    struct ht_read_options *read = &settings->read;
    read->axis_count = 0;
    read->are_axes_implied = false;
    memset((void *)read->axis_names, 0, sizeof read->axis_names);
    for (const char *text = argument->text; read->axis_count < HT_COUNT(read->axes);
         text = skip_spaces(text + 1)) {
        const size_t length = strcspn(text, ",");
        if (!parse_axis(text, length, settings, read->axis_count++))
            break;
        text += length;
        if (!*text)
            return HT_OK;
    }
    return ht_reject_value(
        argument,
        "one to three of the array's axes, by index or dimension name, as 0,1 or time,lat,lon",
        err);
}

int ht_parse_shape(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_settings *settings = target;
    double lengths[3];
    settings->rank = ht_split_numbers(argument->text, 'x', length_bounds, 3, lengths);
    for (int i = 0; i < settings->rank; i++)
        settings->shape[i] = (int64_t)lengths[i];
    if (settings->rank == 0)
        return ht_reject_value(argument, "[FRAMESx]ROWSxCOLS, each from 1 to the limit of 2^53",
                               err);
    return HT_OK;
}

int ht_parse_compression(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    static const struct {
        int default_level, max_level;
    } codecs[] = {
        [HT_GZIP] = {4, 9}, [HT_ZSTD] = {3, 22}, [HT_LZ4] = {}, [HT_LZW] = {}, [HT_BLOSC] = {5, 9}};
    struct ht_write_options *write = target;
    const char *text = argument->text;
    const size_t length = strcspn(text, ":");
    const int choice = ht_find_choice("none|gzip|zstd|lz4|lzw|blosc|deflate", text, length);
    const int codec = choice > HT_BLOSC ? HT_GZIP : choice;
    double level = codec < 0 ? 0 : codecs[codec].default_level;
    if (codec < 0 ||
        (text[length] &&
         !ht_split_numbers(text + length + 1, ',',
                           (struct ht_bounds){1, codecs[codec].max_level, true}, 1, &level)))
        return ht_reject_value(
            argument, "none, gzip[:1 to 9], zstd[:1 to 22], lz4, lzw or blosc[:1 to 9]", err);
    write->compression = (enum ht_compression)codec;
    write->level = (int)level;
    write->has_compression = true;
    write->is_default_level = !text[length];
    return HT_OK;
}

int ht_parse_format(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_write_options *write = target;
    int index;
    const int status = ht_parse_choice(argument, &index, err);
    write->format = (enum ht_format_choice)(HT_FORMAT_HDF5 + index);
    return status;
}

int ht_parse_chunks(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_write_options *write = target;
    double lengths[HT_MAX_RANK];
    const int count = ht_split_numbers(argument->text, strchr(argument->text, ',') ? ',' : 'x',
                                       length_bounds, HT_MAX_RANK, lengths);
    if (count == 0)
        return ht_reject_value(
            argument,
            "ROWSxCOLS, as 512x512, or one size for each axis, each from 1 to the limit of 2^53",
            err);
    write->chunk_rank = (int)ht_max(count, 2);
    for (int i = 0; i < HT_MAX_RANK; i++)
        write->chunk_shape[i] = i < write->chunk_rank ? (int64_t)lengths[ht_min(i, count - 1)] : 0;
    write->chunk_rank = count;
    return HT_OK;
}

int ht_parse_shard(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_write_options *write = target;
    double parts[2];
    if (ht_split_numbers(argument->text, '/', (struct ht_bounds){0, HT_MAX_SHARDS, true}, 2,
                         parts) != 2 ||
        parts[0] >= parts[1])
        return ht_reject_value(argument, "I/N, with I from 0 to N - 1 and N at most 100000", err);
    write->shard = (struct ht_partition){(int)parts[0], (int)parts[1]};
    return HT_OK;
}

int ht_parse_devices(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_run_options *run = target;
    run->devices = strcmp(argument->text, "auto") == 0 ? nullptr : argument->text;
    return run->devices ? ht_validate_device_names(run->devices, err) : HT_OK;
}

int ht_parse_verify(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_run_options *run = target;
    double count = HT_REGIONS_ALL;
    if (strcmp(argument->text, "all") != 0 &&
        !ht_split_numbers(argument->text, ',', (struct ht_bounds){0, 1e9, true}, 1, &count))
        return ht_reject_value(argument, "all, or a number of regions from 0 to the limit of 10^9",
                               err);
    run->verify_region_count = (int64_t)count;
    return HT_OK;
}

/* Whether two inputs lie on one grid. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/output.h"
#include "io/conventions/positions.h"
#include "io/conventions/reading.h"
#include "io/conventions/resample.h"
#include "io/crs/crs.h"
#include "io/util/text.h"

enum { TILE_ELEMENTS = 1 << 15 };

struct comparison {
    const struct ht_input *inputs[2];
    size_t memory_bytes;
    struct ht_error *err;
};

[[gnu::format(printf, 2, 3)]] static void report_difference(const struct comparison *comparison,
                                                            const char *format, ...)
{
    const struct ht_input *const *inputs = comparison->inputs;
    char *difference;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&difference, format, arguments);
    va_end(arguments);
    if (length < 0) {
        (void)ht_fail_out_of_memory(comparison->err);
        return;
    }
    for (char *newline = difference; (newline = strpbrk(newline, "\r\n"));)
        *newline = ' ';
    ht_record_error(comparison->err, HT_FAILED,
                    "%s:%s and %s:%s differ in %s; convert one to match the other, or give "
                    "--ignore-grid to combine them index by index",
                    inputs[0]->file, inputs[0]->dataset, inputs[1]->file, inputs[1]->dataset,
                    difference);
    free(difference);
}

/* Units are not converted, but these are spellings of one unit each. */
static const char *const unit_spellings[] = {
    "m|meter?(s)|metre?(s)",
    "km|kilometer?(s)|kilometre?(s)",
    "m/s|m?(.)s?(^|\\*\\*)-1",
    "K|kelvin?(s)|deg?(ree?(s))K?(elvin)",
    "Celsius|deg?(ree?(s))C?(elsius)",
    "hPa|mb|mbar|millibar?(s)",
    "%|percent",
    "deg?(ree?(s))?(N|north|E|east)",
};

static bool are_units_different(const char *a, const char *b)
{
    bool are_different = a && b && *a && *b && strcmp(a, b) != 0;
    for (int i = 0; are_different && i < HT_COUNT(unit_spellings); i++)
        are_different =
            !ht_name_matches(a, unit_spellings[i]) || !ht_name_matches(b, unit_spellings[i]);
    return are_different;
}

static bool is_same_dimension(const struct ht_dimension *a, const struct ht_dimension *b)
{
    if (a->role && b->role)
        return a->role == b->role;
    return a->name && b->name && strcmp(a->name, b->name) == 0;
}

static void compare_dimension_order(const struct comparison *comparison)
{
    const struct ht_metadata *a = &comparison->inputs[0]->metadata;
    const struct ht_metadata *b = &comparison->inputs[1]->metadata;
    for (int i = 0; i < a->rank; i++) {
        const struct ht_dimension *dimension = &a->dimensions[i];
        for (int j = 0; j < b->rank && !is_same_dimension(dimension, &b->dimensions[i]); j++)
            if (is_same_dimension(dimension, &b->dimensions[j]))
                report_difference(comparison,
                                  "the order of their dimensions: %s is axis %d of the first and "
                                  "axis %d of the second",
                                  dimension->name, i, j);
    }
}

/* One file may store as float32 what the other stores as float64. */
static bool are_grid_values_equal(const json_t *a, const json_t *b)
{
    if (!json_is_array(a) || json_array_size(a) != json_array_size(b))
        return json_equal(a, b);
    bool is_equal = true;
    for (size_t i = 0; i < json_array_size(a); i++) {
        const double x = json_number_value(json_array_get(a, i));
        const double y = json_number_value(json_array_get(b, i));
        is_equal &= fabs(x - y) <= 1e-12 * fabs(x) || (float)x == y || x == (float)y;
    }
    return is_equal;
}

static void compare_georeferencing(const struct comparison *comparison)
{
    const char *name;
    json_t *value;
    json_object_foreach (comparison->inputs[0]->metadata.grid, name, value) {
        const json_t *other = json_object_get(comparison->inputs[1]->metadata.grid, name);
        if (!other || are_grid_values_equal(value, other))
            continue;
        char *first = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
        char *second = json_dumps(other, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
        report_difference(comparison, "%s: %.100s and %.100s", name, first ? first : "",
                          second ? second : "");
        free(second);
        free(first);
    }
}

struct coordinate {
    struct ht_input *input;
    void *elements; /* of one tile */
};

/* NaN where the element is missing. */
static double load_position(const struct coordinate *coordinate, int64_t index)
{
    const struct ht_value_encoding *encoding = &coordinate->input->source.encoding;
    return ht_decode_element(encoding, (const char *)coordinate->elements +
                                           index * ht_dtype_get_size(encoding->dtype));
}

static double get_relative_precision(const struct coordinate *coordinate)
{
    const struct ht_value_encoding *encoding = &coordinate->input->source.encoding;
    return encoding->dtype == HT_F32 || encoding->packed ? 0x1p-23 : 0x1p-50;
}

/* Positions agree within their dtype's precision, or a thousandth of the step along a row. */
static void compare_tile(const struct comparison *comparison, const struct coordinate pair[2],
                         struct ht_region tile)
{
    const double precision =
        fmax(get_relative_precision(&pair[0]), get_relative_precision(&pair[1]));
    const struct ht_shape shape = pair[0].input->source.shape;
    const int64_t width = tile.cols.count;
    for (int64_t i = 0; i < ht_region_count_elements(tile); i++) {
        const double a = load_position(&pair[0], i), b = load_position(&pair[1], i);
        if (a == b || (isnan(a) && isnan(b)))
            continue;
        const double step = load_position(&pair[0], i % width ? i - 1 : i + (width > 1)) - a;
        if (fabs(a - b) <= fmax(precision * fabs(a), 1e-3 * fabs(step)))
            continue;
        const int64_t row = tile.frames.start * shape.rows + tile.rows.start + i / width;
        report_difference(
            comparison, "the coordinate %s: its element %" PRId64 " is %.10g and %.10g",
            pair[0].input->dataset, row * shape.cols + tile.cols.start + i % width, a, b);
        return;
    }
}

static void compare_positions(const struct comparison *comparison, const struct coordinate pair[2])
{
    const struct ht_region whole = ht_region_from_shape(pair[0].input->source.shape);
    const int64_t width = ht_min(whole.cols.count, TILE_ELEMENTS), height = TILE_ELEMENTS / width;
    const int64_t across = ht_ceil_div(whole.cols.count, width);
    const int64_t down = ht_ceil_div(whole.rows.count, height);
    for (int64_t i = 0; i < whole.frames.count * down * across; i++) {
        const struct ht_region tile = {{i / across / down, 1},
                                       ht_interval_get_block(whole.rows, height, i / across % down),
                                       ht_interval_get_block(whole.cols, width, i % across)};
        for (int side = 0; side < 2; side++) {
            struct ht_source *source = &pair[side].input->source;
            const struct ht_array_view view =
                ht_view_make_dense(pair[side].elements, source->encoding.dtype, tile);
            if (source->read(source, &view, comparison->err) != HT_OK)
                return;
        }
        compare_tile(comparison, pair, tile);
    }
}

/* Each cache holds a row of chunks if the budget allows, so that each chunk is decoded once. */
static int open_coordinate(const struct comparison *comparison, int side, const char *path,
                           struct coordinate *coordinate)
{
    coordinate->elements = malloc(TILE_ELEMENTS * sizeof(uint64_t));
    if (!coordinate->elements)
        return ht_fail_out_of_memory(comparison->err);
    if (ht_open_auxiliary_array(comparison->inputs[side], path, comparison->memory_bytes,
                                &coordinate->input, comparison->err) != HT_OK)
        return ht_get_status(comparison->err);
    struct ht_source *source = &coordinate->input->source;
    const size_t chunk_bytes = source->storage.chunk_bytes;
    const size_t limit = comparison->memory_bytes ? comparison->memory_bytes / 2 : SIZE_MAX;
    if (chunk_bytes > limit)
        return ht_fail(
            comparison->err, HT_USAGE,
            "comparing the coordinate %s:%s needs --memory of at least %s, for its chunks",
            coordinate->input->file, path, ht_format_size(2.0 * chunk_bytes).text);
    if (source->set_cache)
        source->set_cache(
            source,
            ht_min_size(limit, chunk_bytes * ht_ceil_div(source->shape.cols,
                                                         source->storage.block_shape.cols)));
    return HT_OK;
}

static void compare_coordinates(const struct comparison *comparison, const char *first_path,
                                const char *second_path)
{
    if (!first_path || !second_path || ht_get_status(comparison->err) != HT_OK ||
        (strcmp(first_path, second_path) == 0 &&
         strcmp(comparison->inputs[0]->metadata.file, comparison->inputs[1]->metadata.file) == 0))
        return;
    struct coordinate pair[2] = {};
    if (open_coordinate(comparison, 0, first_path, &pair[0]) == HT_OK &&
        open_coordinate(comparison, 1, second_path, &pair[1]) == HT_OK) {
        const struct ht_shape a = pair[0].input->source.shape, b = pair[1].input->source.shape;
        if (a.frames != b.frames || a.rows != b.rows || a.cols != b.cols)
            report_difference(comparison, "the shape of the coordinate %s", first_path);
        else if (are_units_different(pair[0].input->metadata.units, pair[1].input->metadata.units))
            report_difference(comparison, "the units of the coordinate %s: \"%s\" and \"%s\"",
                              first_path, pair[0].input->metadata.units,
                              pair[1].input->metadata.units);
        else
            compare_positions(comparison, pair);
    }
    for (int side = 0; side < 2; side++) {
        ht_input_close(pair[side].input);
        free(pair[side].elements);
    }
}

/* The corners of the two grids agree within a hundredth of an element. */
static bool are_geotransforms_equal(const struct ht_geotransform *a,
                                    const struct ht_geotransform *b,
                                    const struct ht_dimension *dimensions)
{
    const double rows = (double)dimensions[a->row_axis].size,
                 cols = (double)dimensions[a->col_axis].size;
    bool is_equal = true;
    for (int i = 0; i < 6; i += 3) {
        const double *s = a->t + i, *t = b->t + i;
        is_equal &= fabs(s[0] - t[0]) + cols * fabs(s[1] - t[1]) + rows * fabs(s[2] - t[2]) <=
                    0.01 * hypot(s[1], s[2]);
    }
    return is_equal;
}

/* For grids of one size, of which a format other than netCDF states at least one. */
static void compare_geotransforms(const struct comparison *comparison)
{
    struct ht_positions positions[2];
    char *crs[2] = {};
    bool is_stated = false;
    for (int side = 0; side < 2; side++) {
        const struct ht_metadata *metadata = &comparison->inputs[side]->metadata;
        is_stated |= metadata->geotransform.is_known &&
                     !metadata->dimensions[metadata->geotransform.col_axis].coordinate;
    }
    for (int side = 0; side < 2; side++)
        if (!is_stated ||
            ht_input_find_positions(comparison->inputs[side], 0, comparison->memory_bytes,
                                    &positions[side], comparison->err) != HT_OK ||
            !positions[side].geotransform.is_known)
            return;
    const struct ht_geotransform *a = &positions[0].geotransform, *b = &positions[1].geotransform;
    if (positions[0].dimensions[a->row_axis].size != positions[1].dimensions[b->row_axis].size ||
        positions[0].dimensions[a->col_axis].size != positions[1].dimensions[b->col_axis].size)
        return;
    for (int side = 0; side < 2; side++) {
        struct ht_error ignored = {};
        if (ht_input_find_crs(comparison->inputs[side], &crs[side], &ignored) == HT_OK && crs[side])
            ht_positions_convert_to_crs(&positions[side], comparison->inputs[side], crs[side],
                                        &ignored);
    }
    if (!are_geotransforms_equal(a, b, positions[0].dimensions))
        report_difference(comparison, "their geotransforms: %s and %s",
                          ht_format_geotransform(a).text, ht_format_geotransform(b).text);
    else if (crs[0] && crs[1] && strcmp(crs[0], crs[1]) != 0 &&
             !ht_crs_is_equivalent(crs[0], crs[1]))
        report_difference(comparison, "their CRS: %.60s and %.60s", crs[0], crs[1]);
    free(crs[1]);
    free(crs[0]);
}

int ht_check_same_grid(const struct ht_input *first, const struct ht_input *second,
                       size_t memory_bytes, struct ht_error *err)
{
    const struct comparison comparison = {{first, second}, memory_bytes, err};
    const struct ht_metadata *a = &first->metadata, *b = &second->metadata;
    if (strcmp(a->convention, HT_CONVENTION_CF) == 0)
        return HT_OK;
    if (are_units_different(a->units, b->units))
        report_difference(&comparison, "units: \"%s\" and \"%s\"", a->units, b->units);
    compare_dimension_order(&comparison);
    compare_georeferencing(&comparison);
    compare_geotransforms(&comparison);
    for (int axis = 0; axis < ht_min(a->rank, b->rank); axis++) {
        const struct ht_dimension *dimension = &a->dimensions[axis];
        /* A single time is the date of a map, and maps of two dates are commonly combined. */
        if (dimension->role != 'T' || dimension->size > 1)
            compare_coordinates(&comparison, dimension->coordinate, b->dimensions[axis].coordinate);
    }
    const char *role;
    json_t *path;
    json_object_foreach (a->auxiliary_coordinates, role, path)
        compare_coordinates(&comparison, json_string_value(path),
                            json_string_value(json_object_get(b->auxiliary_coordinates, role)));
    return ht_get_status(err);
}

int ht_check_shared_dimensions(const struct ht_input *first, const struct ht_input *second,
                               size_t memory_bytes, struct ht_error *err)
{
    const struct comparison comparison = {{first, second}, memory_bytes, err};
    const struct ht_metadata *a = &first->metadata, *b = &second->metadata;
    if (strcmp(a->convention, HT_CONVENTION_CF) == 0)
        return HT_OK;
    compare_geotransforms(&comparison);
    for (const struct ht_dimension *p = a->dimensions; p < a->dimensions + a->rank; p++)
        for (const struct ht_dimension *q = b->dimensions; q < b->dimensions + b->rank; q++)
            if (p->name && q->name && strcmp(p->name, q->name) == 0 && p->size == q->size &&
                p->size > 1)
                compare_coordinates(&comparison, p->coordinate, q->coordinate);
    return ht_get_status(err);
}

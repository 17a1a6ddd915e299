#include "io/conventions/positions.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/reading.h"
#include "io/conventions/resample.h"
#include "io/crs/crs.h"

enum { BLOCK_LENGTH = 1 << 15 };

/* A position may miss the even spacing by this fraction of a step, or by its dtype's precision. */
static const double step_tolerance = 1e-3;

static const struct {
    const char *pattern;
    double metres;
} length_units[] = {
    {"m|meter?(s)|metre?(s)", 1},
    {"km|kilometer?(s)|kilometre?(s)", 1e3},
    {"cm|centimeter?(s)|centimetre?(s)", 1e-2},
    {"mm|millimeter?(s)|millimetre?(s)", 1e-3},
    {"um|µm|μm|micron?(s)|micrometer?(s)|micrometre?(s)", 1e-6},
    {"nm|nanometer?(s)|nanometre?(s)", 1e-9},
    {"Å|angstrom?(s)", 1e-10},
    {"ft|foot|feet|international_f@(oo|ee)t", 0.3048},
    {"US_survey_f@(oo|ee)t|ftUS|us-ft", 1200.0 / 3937},
};

double ht_get_unit_metres(const char *units)
{
    for (int i = 0; i < HT_COUNT(length_units); i++)
        if (ht_name_matches(units, length_units[i].pattern))
            return length_units[i].metres;
    return 0;
}

bool ht_dimension_is_geographic(const struct ht_dimension *dimension, char role)
{
    const bool is_y = role == 'Y';
    if (ht_name_matches(dimension->units, is_y ? "degree?(s)_n?(orth)" : "degree?(s)_e?(ast)"))
        return true;
    const bool is_in_degrees = ht_name_matches(dimension->units, "deg?(ree?(s))");
    return (is_in_degrees && dimension->role == role) ||
           ((is_in_degrees || !dimension->units) &&
            ht_name_matches(dimension->name, is_y ? "lat?(itude)" : "lon?(gitude)"));
}

char ht_dimension_get_map_role(const struct ht_dimension *dimension)
{
    const double metres = ht_get_unit_metres(dimension->units);
    if (metres > 0 && metres < 0.3)
        return 0;
    if (dimension->role)
        return dimension->role == 'X' || dimension->role == 'Y' ? dimension->role : 0;
    return ht_name_matches(dimension->name, "x|lon?(gitude)|easting")   ? 'X'
           : ht_name_matches(dimension->name, "y|lat?(itude)|northing") ? 'Y'
                                                                        : 0;
}

struct coordinate {
    struct ht_input *array;
    struct ht_source *source;
    bool is_longitude;
    double precision; /* of its largest position */
    uint64_t elements[BLOCK_LENGTH];
};

static void read_positions(struct coordinate *coordinate, struct ht_interval indices,
                           struct ht_error *err)
{
    struct ht_source *source = coordinate->source;
    const struct ht_array_view view = ht_view_make_dense(
        coordinate->elements, source->encoding.dtype, (struct ht_region){{0, 1}, {0, 1}, indices});
    source->read_reference(source, &view, err);
}

static double get_position(const struct coordinate *coordinate, int64_t offset)
{
    const struct ht_value_encoding *encoding = &coordinate->source->encoding;
    return ht_decode_element(encoding, (const char *)coordinate->elements +
                                           offset * (int64_t)ht_dtype_get_size(encoding->dtype));
}

static double read_position(struct coordinate *coordinate, int64_t index, struct ht_error *err)
{
    read_positions(coordinate, (struct ht_interval){index, 1}, err);
    return get_position(coordinate, 0);
}

/* Whether the first `count` positions are origin + i * spacing. Longitudes may wrap. */
static bool is_evenly_spaced(struct coordinate *coordinate, double origin, double spacing,
                             int64_t count, struct ht_error *err)
{
    const double tolerance = fmax(step_tolerance * fabs(spacing), coordinate->precision);
    bool is_even = spacing != 0;
    for (int64_t start = 0; is_even && start < count; start += BLOCK_LENGTH) {
        const struct ht_interval block = {start, ht_min(BLOCK_LENGTH, count - start)};
        read_positions(coordinate, block, err);
        for (int64_t i = 0; is_even && i < block.count; i++) {
            const double error =
                get_position(coordinate, i) - (origin + (double)(start + i) * spacing);
            is_even = fabs(coordinate->is_longitude ? remainder(error, 360) : error) <= tolerance;
        }
    }
    return is_even && ht_get_status(err) == HT_OK;
}

/* The stated spacing has more digits than float32 coordinates, and the last of them may be the
 * centre of a short bin. It counts if the others agree with it. */
static void fit_spacing(struct coordinate *coordinate, struct ht_dimension *dimension,
                        struct ht_error *err)
{
    const int64_t last = dimension->size - 1;
    const double first_position = read_position(coordinate, 0, err);
    double last_position = read_position(coordinate, last, err);
    const enum ht_dtype dtype = coordinate->source->encoding.dtype;
    coordinate->precision =
        fmax(fabs(first_position), fabs(last_position)) *
        (dtype == HT_F32 || coordinate->source->encoding.packed ? 0x1p-22 : 0x1p-50);
    if (is_evenly_spaced(coordinate, dimension->origin, dimension->spacing,
                         last > 1 ? last : last + 1, err))
        return;
    if (coordinate->is_longitude && last > 1) {
        const double step = remainder(read_position(coordinate, 1, err) - first_position, 360);
        last_position += 360 * rint((first_position + step * (double)last - last_position) / 360);
    }
    const double spacing = last > 0 ? (last_position - first_position) / (double)last : 0;
    dimension->origin = first_position;
    dimension->spacing =
        is_evenly_spaced(coordinate, first_position, spacing, last + 1, err) ? spacing : 0;
}

/* nullptr if it is not a vector of the dimension's length, or after a failure. */
static struct coordinate *open_coordinate(const struct ht_input *input,
                                          const struct ht_dimension *dimension, size_t memory_bytes,
                                          struct ht_error *err)
{
    struct ht_input *array = nullptr;
    if (ht_open_auxiliary_array(input, dimension->coordinate, memory_bytes, &array, err) != HT_OK)
        return nullptr;
    const bool fits = array->layout.rank == 1 && array->layout.dims[0] == dimension->size;
    struct coordinate *coordinate = fits ? malloc(sizeof *coordinate) : nullptr;
    if (!coordinate) {
        if (fits)
            (void)ht_fail_out_of_memory(err);
        ht_input_close(array);
        return nullptr;
    }
    coordinate->array = array;
    coordinate->source = &array->source;
    coordinate->is_longitude = ht_dimension_is_geographic(dimension, 'X');
    return coordinate;
}

static void close_coordinate(struct coordinate *coordinate)
{
    ht_input_close(coordinate ? coordinate->array : nullptr);
    free(coordinate);
}

static void read_spacing(const struct ht_input *input, struct ht_dimension *dimension,
                         size_t memory_bytes, struct ht_error *err)
{
    struct coordinate *coordinate = open_coordinate(input, dimension, memory_bytes, err);
    if (coordinate)
        fit_spacing(coordinate, dimension, err);
    else
        dimension->spacing = 0;
    close_coordinate(coordinate);
}

int ht_input_read_positions(const struct ht_input *input, const struct ht_dimension *dimension,
                            size_t memory_bytes, double **values, struct ht_error *err)
{
    const bool is_even = dimension->spacing != 0;
    struct coordinate *coordinate = !is_even && dimension->coordinate
                                        ? open_coordinate(input, dimension, memory_bytes, err)
                                        : nullptr;
    *values = malloc((size_t)dimension->size * sizeof **values);
    for (int64_t i = 0; *values && i < dimension->size; i++) {
        if (coordinate && i % BLOCK_LENGTH == 0)
            read_positions(coordinate,
                           (struct ht_interval){i, ht_min(BLOCK_LENGTH, dimension->size - i)}, err);
        (*values)[i] = coordinate ? get_position(coordinate, i % BLOCK_LENGTH)
                       : is_even  ? dimension->origin + (double)i * dimension->spacing
                                  : NAN;
    }
    close_coordinate(coordinate);
    return *values ? ht_get_status(err) : ht_fail_out_of_memory(err);
}

/* Gives the spacing of each axis of a geotransform that has no rotation. */
static void apply_geotransform(struct ht_positions *positions)
{
    const struct ht_geotransform *stated = &positions->geotransform;
    const double *t = stated->t;
    const bool is_transposed = t[1] == 0 && t[5] == 0;
    if (!stated->is_known || !(is_transposed || (t[2] == 0 && t[4] == 0)))
        return;
    for (int is_y = 0; is_y < 2; is_y++) {
        const bool is_row = is_y != is_transposed;
        struct ht_dimension *dimension =
            &positions->dimensions[is_row ? stated->row_axis : stated->col_axis];
        if (dimension->coordinate && dimension->role && dimension->role != (is_y ? 'Y' : 'X'))
            continue;
        dimension->role = is_y ? 'Y' : 'X';
        dimension->spacing = t[3 * is_y + 1 + is_row];
        dimension->origin = t[is_y ? 3 : 0] + dimension->spacing / 2;
    }
}

/* Where there are coordinates, a stated geotransform may be stale or for the other row order. */
static void derive_geotransform(struct ht_positions *positions, const int axes[2])
{
    const struct ht_dimension *rows = &positions->dimensions[axes[0]];
    const struct ht_dimension *cols = &positions->dimensions[axes[1]];
    struct ht_geotransform *result = &positions->geotransform;
    if (!rows->coordinate || !cols->coordinate)
        return;
    const struct ht_geotransform stated = *result;
    *result = (struct ht_geotransform){.row_axis = axes[0], .col_axis = axes[1]};
    result->is_known =
        ht_dimension_get_map_role(rows) + ht_dimension_get_map_role(cols) == 'X' + 'Y' &&
        rows->spacing != 0 && cols->spacing != 0;
    for (int is_row = 0; is_row < 2; is_row++) {
        const struct ht_dimension *dimension = is_row ? rows : cols;
        const int first = ht_dimension_get_map_role(dimension) == 'Y' ? 3 : 0;
        const bool is_stated = stated.t[first + 1 + is_row] == dimension->spacing &&
                               stated.t[first] + dimension->spacing / 2 == dimension->origin;
        result->t[first] = is_stated ? stated.t[first] : dimension->origin - dimension->spacing / 2;
        result->t[first + 1 + is_row] = dimension->spacing;
    }
}

int ht_input_find_positions(const struct ht_input *input, uint32_t axis_mask, size_t memory_bytes,
                            struct ht_positions *positions, struct ht_error *err)
{
    const struct ht_metadata *metadata = &input->metadata;
    memcpy(positions->dimensions, metadata->dimensions, sizeof positions->dimensions);
    positions->geotransform = metadata->geotransform;
    apply_geotransform(positions);
    for (int axis = 0; ht_get_status(err) == HT_OK && axis < metadata->rank; axis++)
        if (metadata->dimensions[axis].coordinate &&
            (axis_mask >> axis & 1 || axis == metadata->spatial_axes[0] ||
             axis == metadata->spatial_axes[1]))
            read_spacing(input, &positions->dimensions[axis], memory_bytes, err);
    if (metadata->spatial_axes[0] >= 0)
        derive_geotransform(positions, metadata->spatial_axes);
    return ht_get_status(err);
}

int ht_input_find_crs(const struct ht_input *input, char **definition, struct ht_error *err)
{
    const struct ht_metadata *metadata = &input->metadata;
    *definition = metadata->crs ? strdup(metadata->crs) : nullptr;
    if (metadata->crs || !metadata->grid_mapping)
        return metadata->crs && !*definition ? ht_fail_out_of_memory(err) : HT_OK;
    struct ht_reading reading = ht_reading_open(input, err);
    json_t *attributes = json_incref(ht_read_json_attributes(&reading, metadata->grid_mapping));
    ht_reading_close(&reading);
    if (ht_get_status(err) == HT_OK)
        ht_crs_from_cf_attributes(attributes, definition, err);
    json_decref(attributes);
    return ht_get_status(err);
}

double ht_get_coordinate_metres(const struct ht_input *input, const char *units)
{
    const json_t *height = json_object_get(input->metadata.grid, "perspective_point_height");
    return ht_name_matches(units, "rad?(ian?(s))") ? json_number_value(json_array_get(height, 0))
                                                   : ht_get_unit_metres(units);
}

int ht_positions_convert_to_crs(struct ht_positions *positions, const struct ht_input *input,
                                const char *crs, struct ht_error *err)
{
    struct ht_geotransform *geotransform = &positions->geotransform;
    const struct ht_dimension *cols = &positions->dimensions[geotransform->col_axis];
    const double metres = ht_get_coordinate_metres(input, cols->units);
    struct ht_crs_properties properties;
    if (!geotransform->is_known || !cols->coordinate || metres == 0 ||
        ht_crs_get_properties(crs, &properties, err) != HT_OK)
        return ht_get_status(err);
    const double factor = metres / properties.unit_size;
    for (int i = 0; !properties.is_geographic && fabs(factor - 1) > 1e-5 && i < 6; i++)
        geotransform->t[i] *= factor;
    return HT_OK;
}

struct ht_geotransform ht_geotransform_derive(const struct ht_geotransform *input,
                                              const struct ht_derivation *derivation)
{
    struct ht_geotransform output = *input;
    if (!input->is_known || !derivation->changes_grid)
        return output;
    const struct ht_axis_map *rows = &derivation->axes[input->row_axis];
    const struct ht_axis_map *cols = &derivation->axes[input->col_axis];
    output.row_axis = rows->output_axis;
    output.col_axis = cols->output_axis;
    output.is_known = output.row_axis >= 0 && output.col_axis >= 0;
    for (double *t = output.t; t < output.t + 6; t += 3) {
        t[0] += (double)cols->start * t[1] + (double)rows->start * t[2];
        t[1] *= (double)cols->step;
        t[2] *= (double)rows->step;
    }
    return output;
}

/* --spacing auto: the distances between neighbouring elements, from an input's positions. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/positions.h"
#include "io/crs/crs.h"
#include "src/api/input_set.h"
#include "src/options/expression.h"

enum { MAX_TABLE_LENGTH = 1 << 22 };

static const double degree = M_PI / 180;

struct grid_axis {
    int axis, region_axis; /* of the array and of regions; `axis` is -1 if it is not filtered */
    const struct ht_dimension *dimension;
    double step;       /* 0 if the positions are uneven or unknown */
    double *positions; /* in `dimension->units`; nullptr until they are needed */
    double *table;
    double metres; /* in one unit of `step` or `table`; 0 if that is unknown or no length */
};

struct grid {
    struct ht_input_set *set;
    const struct ht_input *input;
    const struct ht_graph_spec *spec;
    size_t memory_bytes;
    struct ht_positions positions;
    bool has_crs;
    struct ht_crs_properties crs;
    struct grid_axis axes[HT_LIST_LENGTH];
    int table_axis; /* -1 while there is no table */
    struct ht_error *err;
};

static int reject_axis(const struct grid *grid, const struct grid_axis *axis, const char *problem)
{
    const char *name = axis->dimension->name;
    return ht_fail(grid->err, HT_USAGE,
                   "%s:%s gives no cell size along axis %d%s%s%s: %s; state it with --spacing",
                   grid->input->file, grid->input->dataset, axis->axis, name ? " (" : "",
                   name ? name : "", name ? ")" : "", problem);
}

/* Coordinates that state their units need no CRS, unless it has the ellipsoid for them. */
static int read_crs(struct grid *grid)
{
    char *definition = nullptr;
    struct ht_error ignored = {};
    const bool is_required = grid->input->metadata.crs;
    struct ht_error *err = is_required ? grid->err : &ignored;
    grid->has_crs = ht_input_find_crs(grid->input, &definition, err) == HT_OK && definition &&
                    ht_crs_get_properties(definition, &grid->crs, err) == HT_OK;
    if (!grid->has_crs || grid->crs.semi_major_metres == 0) { /* WGS 84 */
        grid->crs.semi_major_metres = 6378137;
        grid->crs.semi_minor_metres = 6378137 * (1 - 1 / 298.257223563);
    }
    free(definition);
    return ht_get_status(grid->err);
}

/* The radians in one unit of a latitude ('Y') or a longitude ('X'); 0 for any other axis. */
static double get_unit_radians(const struct grid *grid, const struct ht_dimension *dimension,
                               char role)
{
    if (ht_dimension_is_geographic(dimension, role))
        return degree;
    const bool is_in_crs_units = !dimension->units || !dimension->coordinate;
    return grid->has_crs && grid->crs.is_geographic && dimension->role == role && is_in_crs_units
               ? grid->crs.unit_size
               : 0;
}

static double get_unit_metres(const struct grid *grid, const struct ht_dimension *dimension)
{
    const double metres = ht_get_coordinate_metres(grid->input, dimension->units);
    const bool is_on_map = dimension->role == 'X' || dimension->role == 'Y';
    return metres == 0 && is_on_map && grid->has_crs && !grid->crs.is_geographic
               ? grid->crs.unit_size
               : metres;
}

static int read_positions(const struct grid *grid, struct grid_axis *axis)
{
    if (axis->dimension->size > MAX_TABLE_LENGTH)
        return reject_axis(grid, axis,
                           "its step varies, and it is longer than the limit of 4194304 for that");
    if (!axis->positions)
        ht_input_read_positions(grid->input, axis->dimension, grid->memory_bytes, &axis->positions,
                                grid->err);
    return ht_get_status(grid->err);
}

/* Gives `axis` a table with an entry for each index of `along`. */
static int create_table(struct grid *grid, struct grid_axis *axis, const struct grid_axis *along)
{
    const int64_t length = along->dimension->size;
    if (along->region_axis == HT_FRAMES ||
        (grid->table_axis >= 0 && grid->table_axis != along->region_axis))
        return reject_axis(grid, along,
                           "its coordinates vary in step, which only those of the rows or of the "
                           "columns may");
    if (!grid->set->cell_size_tables)
        grid->set->cell_size_tables = calloc((size_t)length * HT_LIST_LENGTH, sizeof(double));
    if (!grid->set->cell_size_tables)
        return ht_fail_out_of_memory(grid->err);
    grid->table_axis = along->region_axis;
    axis->table = grid->set->cell_size_tables + (axis - grid->axes) * length;
    for (int64_t i = 0; i < length; i++)
        axis->table[i] = axis->step;
    return HT_OK;
}

/* Uneven coordinates, such as Gaussian latitudes, give half the distance between the neighbours. */
static int find_steps(struct grid *grid, struct grid_axis *axis)
{
    const struct ht_dimension *dimension = axis->dimension;
    axis->step = dimension->spacing;
    axis->metres = get_unit_metres(grid, dimension);
    if (axis->step != 0)
        return HT_OK;
    if (!dimension->coordinate)
        return reject_axis(grid, axis, "it has no coordinate vector, geotransform or voxel size");
    if (dimension->size < 2)
        return reject_axis(grid, axis, "it has one coordinate");
    if (read_positions(grid, axis) != HT_OK || create_table(grid, axis, axis) != HT_OK)
        return ht_get_status(grid->err);
    for (int64_t i = 0; i < dimension->size; i++) {
        const int64_t before = ht_max(i - 1, 0), after = ht_min(i + 1, dimension->size - 1);
        const double *positions = axis->positions;
        axis->table[i] = (positions[after] - positions[before]) / (double)(after - before);
        if (i > 0 && !((positions[i] - positions[before]) * axis->table[0] > 0))
            return reject_axis(grid, axis, "its coordinates are not monotonic");
    }
    return HT_OK;
}

/* Multiplies the angular steps of `axis` by the radius of the meridian or of the parallel. */
static int convert_to_metres(struct grid *grid, struct grid_axis *axis, struct grid_axis *latitude)
{
    const bool is_meridional = axis == latitude;
    const double radians = get_unit_radians(grid, axis->dimension, is_meridional ? 'Y' : 'X');
    const double latitude_radians = get_unit_radians(grid, latitude->dimension, 'Y');
    if (axis->table && !is_meridional)
        return reject_axis(grid, axis, "its longitudes are not evenly spaced");
    if (read_positions(grid, latitude) != HT_OK ||
        (!axis->table && create_table(grid, axis, latitude) != HT_OK))
        return ht_get_status(grid->err);
    const double a = grid->crs.semi_major_metres, ratio = grid->crs.semi_minor_metres / a;
    for (int64_t i = 0; i < latitude->dimension->size; i++) {
        const double angle = latitude->positions[i] * latitude_radians;
        if (!(fabs(angle) <= 90.001 * degree))
            return reject_axis(grid, latitude, "a latitude lies beyond a pole");
        const double w = sqrt(1 - (1 - ratio * ratio) * sin(angle) * sin(angle));
        const double radius =
            is_meridional ? a * ratio * ratio / (w * w * w) : a * fabs(cos(angle)) / w;
        /* Rounding to float32 keeps the last bits of the host's libm out of the results. */
        axis->table[i] = (float)(axis->table[i] * radians * radius);
    }
    axis->metres = 1;
    return HT_OK;
}

static int convert_angles(struct grid *grid)
{
    struct grid_axis latitude = {.axis = -1}, *filtered = nullptr;
    for (int axis = 0; axis < grid->input->layout.rank; axis++)
        if (get_unit_radians(grid, &grid->positions.dimensions[axis], 'Y') != 0)
            latitude = (struct grid_axis){axis,
                                          axis == grid->input->layout.row_axis   ? HT_ROWS
                                          : axis == grid->input->layout.col_axis ? HT_COLS
                                                                                 : HT_FRAMES,
                                          &grid->positions.dimensions[axis]};
    for (int i = 0; i < HT_LIST_LENGTH; i++)
        filtered = grid->axes[i].axis >= 0 && grid->axes[i].axis == latitude.axis ? &grid->axes[i]
                                                                                  : filtered;
    for (struct grid_axis *axis = grid->axes; axis < grid->axes + HT_LIST_LENGTH; axis++) {
        if (ht_get_status(grid->err) != HT_OK || axis->axis < 0 ||
            (axis != filtered && get_unit_radians(grid, axis->dimension, 'X') == 0))
            continue;
        if (latitude.axis < 0)
            reject_axis(grid, axis, "it has longitudes, but the array has no latitudes");
        else
            convert_to_metres(grid, axis, filtered ? filtered : &latitude);
    }
    free(latitude.positions);
    return ht_get_status(grid->err);
}

/* The axes of a rotated grid have lengths, but do not run east and north. */
static int apply_rotation(struct grid *grid)
{
    const struct ht_geotransform *geotransform = &grid->positions.geotransform;
    const double *t = geotransform->t, col_step = hypot(t[1], t[4]), row_step = hypot(t[2], t[5]);
    struct ht_dimension *rows = &grid->positions.dimensions[geotransform->row_axis];
    struct ht_dimension *cols = &grid->positions.dimensions[geotransform->col_axis];
    if (!geotransform->is_known || rows->spacing != 0 || rows->coordinate || cols->coordinate)
        return HT_OK;
    if (ht_spec_has_step(grid->spec, HT_STEP_BIT(ASPECT) | HT_STEP_BIT(HILLSHADE)) ||
        grid->crs.is_geographic || fabs(t[1] * t[2] + t[4] * t[5]) > 1e-6 * col_step * row_step)
        return ht_fail(grid->err, HT_USAGE,
                       "%s has a rotated or sheared geotransform, whose axes do not run north and "
                       "east; resample it with gdalwarp, or state the cell sizes with --spacing",
                       grid->input->file);
    *rows = (struct ht_dimension){.name = rows->name, .role = 'Y', .spacing = -row_step};
    *cols = (struct ht_dimension){.name = cols->name, .role = 'X', .spacing = col_step};
    return HT_OK;
}

/* Terrain needs distances in the units of its heights. Heights without units are in metres, or as
 * in gdaldem in the units of a grid in feet. Other steps take the units of the x axis. */
static double choose_unit_metres(struct grid *grid)
{
    const struct grid_axis *x = &grid->axes[HT_X];
    const char *heights = grid->input->metadata.units, *units = x->dimension->units;
    const bool is_terrain = ht_spec_has_step(grid->spec, HT_TERRAIN_STEPS);
    double metres = x->metres;
    if (is_terrain && metres != 0 && ht_get_unit_metres(heights) != 0) {
        metres = ht_get_unit_metres(heights);
        units = heights;
    } else if (metres == 1 || metres > 1e3 || (is_terrain && metres > 1)) {
        metres = 1;
        units = "m";
    } else if (!units && metres != 0) {
        units = grid->crs.unit_name;
    }
    for (const struct grid_axis *axis = grid->axes; axis < grid->axes + HT_LIST_LENGTH; axis++)
        if (axis->axis >= 0 && (axis->metres == 0 || metres == 0) &&
            !(units && axis->dimension->units && strcmp(axis->dimension->units, units) == 0))
            units = nullptr;
    const char *epoch = units ? strstr(units, " since ") : nullptr;
    snprintf(grid->set->spacing_units, sizeof grid->set->spacing_units, "%.*s",
             epoch ? (int)(epoch - units) : INT16_MAX, units ? units : "");
    return metres;
}

static void store_cell_sizes(struct grid *grid, struct ht_cell_sizes *sizes)
{
    const double metres = choose_unit_metres(grid);
    const int table_array_axis = ht_layout_get_array_axis(&grid->input->layout, grid->table_axis);
    sizes->table_axis = grid->table_axis < 0 ? HT_ROWS : grid->table_axis;
    for (int i = 0; i < HT_LIST_LENGTH; i++) {
        struct grid_axis *axis = &grid->axes[i];
        const double factor = metres != 0 && axis->metres != 0 ? axis->metres / metres : 1;
        const int64_t length = axis->table ? grid->input->layout.dims[table_array_axis] : 0;
        for (int64_t j = 0; j < length; j++)
            axis->table[j] *= factor;
        sizes->tables[i] = axis->table;
        sizes->steps[i] = axis->table ? axis->table[length / 2] : axis->step * factor;
    }
    const struct grid_axis *y = &grid->axes[HT_Y];
    sizes->is_transposed = y->axis >= 0 && ht_dimension_get_map_role(y->dimension) == 'X' &&
                           ht_dimension_get_map_role(grid->axes[HT_X].dimension) == 'Y';
}

static int measure_grid(struct grid *grid, struct ht_cell_sizes *sizes)
{
    const struct ht_layout *layout = &grid->input->layout;
    uint32_t axis_mask = 0;
    for (int region_axis = 0; region_axis < HT_AXIS_COUNT; region_axis++) {
        const int index = ht_get_list_index(layout->filtered_axes, region_axis);
        const int axis = ht_layout_get_array_axis(layout, region_axis);
        if (index < 0)
            continue;
        grid->axes[index] =
            (struct grid_axis){axis, region_axis, &grid->positions.dimensions[axis]};
        axis_mask |= UINT32_C(1) << axis;
    }
    if (ht_input_find_positions(grid->input, axis_mask, grid->memory_bytes, &grid->positions,
                                grid->err) != HT_OK ||
        read_crs(grid) != HT_OK || apply_rotation(grid) != HT_OK)
        return ht_get_status(grid->err);
    for (int i = 0; i < HT_LIST_LENGTH; i++)
        if (grid->axes[i].axis >= 0 && find_steps(grid, &grid->axes[i]) != HT_OK)
            return ht_get_status(grid->err);
    if (convert_angles(grid) == HT_OK)
        store_cell_sizes(grid, sizes);
    return ht_get_status(grid->err);
}

/* With a stated --spacing, the terrain steps only take north from the positions, if there are any.
 */
int ht_input_set_find_cell_sizes(struct ht_input_set *set, struct ht_settings *settings,
                                 struct ht_error *err)
{
    struct ht_graph_spec *spec = &settings->graph;
    const bool is_required = ht_spec_requires_cell_sizes(spec);
    struct ht_error ignored = {};
    if (set->count == 0)
        return is_required ? ht_fail(err, HT_USAGE,
                                     "a generated array has no coordinates; state "
                                     "the cell sizes with --spacing")
                           : HT_OK;
    struct grid grid = {.set = set,
                        .input = set->inputs[0],
                        .spec = spec,
                        .memory_bytes = settings->read.memory_bytes,
                        .axes = {{-1}, {-1}, {-1}},
                        .table_axis = -1,
                        .err = is_required ? err : &ignored};
    const int status = measure_grid(&grid, &spec->cell_sizes);
    for (int i = 0; i < HT_LIST_LENGTH; i++)
        free(grid.axes[i].positions);
    if (!is_required)
        set->spacing_units[0] = '\0';
    return is_required ? status : HT_OK;
}

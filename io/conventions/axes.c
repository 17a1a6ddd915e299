/* Dimensions, their CF coordinates, and the axes that are filtered. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/reading.h"

static const struct {
    char role;
    const char *axis, *units, *standard_name;
} coordinate_roles[] = {
    {'X', "X", "degrees_east|degree_east|degrees_E|degree_E",
     "longitude|grid_longitude|projection_x*coordinate"},
    {'Y', "Y", "degrees_north|degree_north|degrees_N|degree_N",
     "latitude|grid_latitude|projection_y*coordinate"},
    {'T', "T", "*since*", "time"},
    {'Z', "Z", "?(h)Pa|millibar?(s)", "depth|height|altitude|air_pressure"},
};

static char identify_role(struct ht_reading *reading, const char *coordinate)
{
    const char *axis = ht_read_text(reading, coordinate, "axis");
    const char *units = ht_read_text(reading, coordinate, "units");
    const char *standard_name = ht_read_text(reading, coordinate, "standard_name");
    for (int i = 0; i < HT_COUNT(coordinate_roles); i++)
        if (ht_name_matches(axis, coordinate_roles[i].axis) ||
            ht_name_matches(units, coordinate_roles[i].units) ||
            ht_name_matches(standard_name, coordinate_roles[i].standard_name))
            return coordinate_roles[i].role;
    return 0;
}

void ht_set_coordinate(struct ht_reading *reading, struct ht_dimension *dimension, const char *path)
{
    const struct ht_tree_node coordinate = ht_inspect_node(reading, path);
    if (!coordinate.is_numeric)
        ht_add_grid_values(reading, path, nullptr);
    if (coordinate.is_numeric && ht_is_in_own_file(reading) && coordinate.rank > 0 &&
        coordinate.dims[0] > 0) {
        dimension->coordinate = path;
        dimension->units = ht_read_text(reading, path, "units");
    }
}

bool ht_is_bare_dimension(struct ht_reading *reading, const char *scale)
{
    return ht_name_matches(ht_read_text(reading, scale, "NAME"),
                           "This is a netCDF dimension but not*");
}

const char *ht_find_coordinate_array(struct ht_reading *reading, const char *path, int axis)
{
    const char *scale = reading->tree->find_dimension_scale(reading->tree, path, axis);
    return scale && !ht_is_bare_dimension(reading, scale) ? ht_format_string(reading, "%s", scale)
                                                          : nullptr;
}

static void read_dimension_scale(struct ht_reading *reading, const char *scale,
                                 struct ht_dimension *dimension)
{
    const char *path = ht_format_string(reading, "%s", scale);
    dimension->name = basename(path);
    dimension->is_unlimited |= ht_inspect_node(reading, path).is_unlimited[0];
    if (ht_is_bare_dimension(reading, path))
        return;
    ht_set_coordinate(reading, dimension, path);
    const char role = identify_role(reading, path);
    dimension->role = role ? role : dimension->role;
}

static const char *copy_text(struct ht_reading *reading, const char *text)
{
    return text ? ht_format_string(reading, "%s", text) : nullptr;
}

static void copy_stated_georeferencing(struct ht_reading *reading)
{
    const struct ht_stored_array *array = reading->array;
    struct ht_metadata *metadata = reading->metadata;
    metadata->crs = copy_text(reading, array->crs);
    if (array->geotransform)
        metadata->geotransform = *array->geotransform;
    if (array->mask_path && !reading->options->ignores_file_nodata) {
        json_array_append_new(metadata->pixel_masks,
                              json_pack("[oo]", json_string_nocheck(metadata->file),
                                        json_string_nocheck(array->mask_path)));
    }
}

/* As Fiji's HDF5 plugin and ilastik write them, for z, y and x. */
static void read_voxel_sizes(struct ht_reading *reading)
{
    struct ht_metadata *metadata = reading->metadata;
    struct ht_number_list sizes;
    if (metadata->rank > 3 || !ht_has_exact_attribute(reading, ".", HT_VOXEL_SIZE_ATTRIBUTE) ||
        !ht_read_numbers(reading, ".", HT_VOXEL_SIZE_ATTRIBUTE, &sizes) ||
        sizes.count < metadata->rank)
        return;
    for (int axis = 0; axis < metadata->rank; axis++) {
        struct ht_dimension *dimension = &metadata->dimensions[axis];
        const double size = (double)sizes.values[sizes.count - metadata->rank + axis];
        if (dimension->coordinate || dimension->spacing != 0 || !isnormal(size))
            continue;
        dimension->role = "ZYX"[3 - metadata->rank + axis];
        dimension->spacing = size;
        dimension->units = "micrometer";
    }
}

void ht_read_dimensions(struct ht_reading *reading)
{
    const struct ht_tree_node array = ht_inspect_node(reading, ".");
    struct ht_metadata *metadata = reading->metadata;
    metadata->rank = array.rank;
    for (int axis = 0; axis < array.rank; axis++) {
        struct ht_dimension *dimension = &metadata->dimensions[axis];
        if (reading->array->dimensions)
            *dimension = reading->array->dimensions[axis];
        if (!dimension->name)
            dimension->name = reading->tree->get_dimension_name(reading->tree, reading->path, axis);
        dimension->name = copy_text(reading, dimension->name);
        dimension->units = copy_text(reading, dimension->units);
        dimension->size = array.dims[axis];
        dimension->is_unlimited = array.is_unlimited[axis];
        const char *scale = reading->tree->find_dimension_scale(reading->tree, reading->path, axis);
        if (scale)
            read_dimension_scale(reading, scale, dimension);
    }
    copy_stated_georeferencing(reading);
    read_voxel_sizes(reading);
    const char *labels = ht_read_text(reading, ".", "DIMENSION_LABELS|DimensionNames");
    ht_name_dimensions(reading, ht_split_text(reading, labels, ",\n"));
}

void ht_name_dimensions(struct ht_reading *reading, const json_t *names)
{
    struct ht_metadata *metadata = reading->metadata;
    if (json_array_size(names) != (size_t)metadata->rank)
        return;
    for (int axis = 0; axis < metadata->rank; axis++) {
        const char *name = json_string_value(json_array_get(names, (size_t)axis));
        if (!metadata->dimensions[axis].name && strcmp(name, ".") != 0)
            metadata->dimensions[axis].name = name;
    }
}

void ht_set_spatial_axes(struct ht_reading *reading, int first, int second, const char *origin)
{
    struct ht_metadata *metadata = reading->metadata;
    if (metadata->axes_origin || first < 0 || second < 0 || first == second)
        return;
    metadata->spatial_axes[0] = (int)ht_min(first, second);
    metadata->spatial_axes[1] = (int)ht_max(first, second);
    metadata->axes_origin = origin;
}

void ht_set_geotransform(struct ht_reading *reading, int y_axis, int x_axis, const double corner[2],
                         const double steps[2], const char *crs)
{
    struct ht_metadata *metadata = reading->metadata;
    if (y_axis < 0 || x_axis < 0 || !isnormal(steps[0] * steps[1]) ||
        !isfinite(corner[0] + corner[1]))
        return;
    const bool is_transposed = x_axis < y_axis;
    metadata->geotransform = (struct ht_geotransform){true,
                                                      (int)ht_min(y_axis, x_axis),
                                                      (int)ht_max(y_axis, x_axis),
                                                      {[0] = corner[0], [3] = corner[1]}};
    metadata->geotransform.t[1 + is_transposed] = steps[0];
    metadata->geotransform.t[5 - is_transposed] = steps[1];
    metadata->crs = crs;
}

static int find_axis_by_role(const struct ht_metadata *metadata, char role)
{
    for (int axis = 0; axis < metadata->rank; axis++)
        if (metadata->dimensions[axis].role == role)
            return axis;
    return -1;
}

/* The array's axis that has the same dimension as an axis of a coordinate: by its name, or
 * without one by a size that only one axis has. -1 if there is none. */
static int match_dimension(struct ht_reading *reading, const char *coordinate, int coordinate_axis,
                           int64_t size)
{
    const struct ht_metadata *metadata = reading->metadata;
    const char *name =
        reading->tree->get_dimension_name(reading->tree, coordinate, coordinate_axis);
    int match = -1, match_count = 0;
    for (int axis = 0; axis < metadata->rank; axis++) {
        const struct ht_dimension *dimension = &metadata->dimensions[axis];
        if (dimension->size == size &&
            (!name || (dimension->name && strcmp(dimension->name, name) == 0))) {
            match = axis;
            match_count++;
        }
    }
    return match_count == 1 ? match : -1;
}

static bool is_array(void *reading, const char *path)
{
    return ht_inspect_node(reading, path).kind == HT_TREE_ARRAY;
}

/* The array that a word of a CF attribute names, or nullptr. */
static const char *find_named_array(struct ht_reading *reading, const json_t *word)
{
    char *path = word
                     ? ht_resolve_cf_name(reading->path, json_string_value(word), is_array, reading)
                     : nullptr;
    const char *result = path ? ht_format_string(reading, "%s", path) : nullptr;
    free(path);
    return result;
}

/* Returns the axes that latitude and longitude vary along, as bits. */
static uint32_t read_auxiliary_coordinates(struct ht_reading *reading)
{
    json_t *words = ht_split_text(reading, ht_read_text(reading, ".", "coordinates"), " \t\n,");
    uint32_t axes = 0;
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *path = find_named_array(reading, json_array_get(words, i));
        const char role[2] = {path ? identify_role(reading, path) : 0};
        if (role[0] != 'X' && role[0] != 'Y')
            continue;
        const struct ht_tree_node coordinate = ht_inspect_node(reading, path);
        if (coordinate.is_numeric && coordinate.rank > 0 &&
            !json_object_get(reading->metadata->auxiliary_coordinates, role))
            json_object_set_new(reading->metadata->auxiliary_coordinates, role,
                                json_string_nocheck(path));
        for (int axis = 0; axis < coordinate.rank; axis++) {
            const int match = match_dimension(reading, path, axis, coordinate.dims[axis]);
            axes |= match < 0 ? 0 : UINT32_C(1) << match;
        }
    }
    return axes;
}

/* Vectors of latitudes and longitudes need not have the names of their dimensions. */
static void adopt_auxiliary_vectors(struct ht_reading *reading)
{
    struct ht_metadata *metadata = reading->metadata;
    const char *paths[2];
    int axes[2];
    for (int i = 0; i < 2; i++) {
        paths[i] =
            json_string_value(json_object_get(metadata->auxiliary_coordinates, i ? "X" : "Y"));
        const struct ht_tree_node node =
            paths[i] ? ht_inspect_node(reading, paths[i]) : (struct ht_tree_node){};
        axes[i] = node.rank == 1 ? match_dimension(reading, paths[i], 0, node.dims[0]) : -1;
        if (axes[i] < 0 || metadata->dimensions[axes[i]].coordinate)
            return;
    }
    for (int i = 0; axes[0] != axes[1] && i < 2; i++) {
        ht_set_coordinate(reading, &metadata->dimensions[axes[i]], paths[i]);
        metadata->dimensions[axes[i]].role = i ? 'X' : 'Y';
    }
}

/* GDAL and rioxarray state it for the last two axes. */
static void read_geotransform(struct ht_reading *reading, const char *grid_mapping)
{
    struct ht_metadata *metadata = reading->metadata;
    struct ht_number_list numbers;
    if (metadata->geotransform.is_known || metadata->rank < 2 ||
        !ht_read_numbers(reading, grid_mapping, "GeoTransform", &numbers) || numbers.count != 6)
        return;
    struct ht_geotransform *geotransform = &metadata->geotransform;
    geotransform->row_axis = metadata->axes_origin ? metadata->spatial_axes[0] : metadata->rank - 2;
    geotransform->col_axis = metadata->axes_origin ? metadata->spatial_axes[1] : metadata->rank - 1;
    geotransform->is_known = true;
    for (int i = 0; i < numbers.count; i++) {
        geotransform->t[i] = (double)numbers.values[i];
        geotransform->is_known &= isfinite(geotransform->t[i]) != 0;
    }
}

void ht_read_cf_coordinates(struct ht_reading *reading)
{
    struct ht_metadata *metadata = reading->metadata;
    ht_set_spatial_axes(reading, find_axis_by_role(metadata, 'Y'), find_axis_by_role(metadata, 'X'),
                        "coordinates");
    const uint32_t axes = read_auxiliary_coordinates(reading);
    adopt_auxiliary_vectors(reading);
    if (__builtin_popcount(axes) == 2)
        ht_set_spatial_axes(reading, __builtin_ctz(axes), 31 - __builtin_clz(axes), "coordinates");

    struct ht_number_list stated;
    if (ht_has_exact_attribute(reading, ".", HT_AXES_ATTRIBUTE) &&
        ht_read_numbers(reading, ".", HT_AXES_ATTRIBUTE, &stated) && stated.count == 2 &&
        stated.dtype == HT_I32 && stated.values[0] < metadata->rank &&
        stated.values[1] < metadata->rank)
        ht_set_spatial_axes(reading, (int)stated.values[0], (int)stated.values[1],
                            HT_AXES_ATTRIBUTE);

    /* Text forms of a projection, such as crs_wkt, differ between writers of the same one. */
    json_t *words = ht_split_text(reading, ht_read_text(reading, ".", "grid_mapping"), " :");
    const char *grid_mapping = find_named_array(reading, json_array_get(words, 0));
    metadata->grid_mapping = grid_mapping;
    if (!grid_mapping)
        return;
    read_geotransform(reading, grid_mapping);
    ht_add_grid_values(reading, grid_mapping,
                       "grid_mapping_name|*_origin|*_meridian|*_pole*|false_*|standard_parallel|"
                       "perspective_point_height|sweep_angle_axis|GeoTransform");
}

/* The last axes of an array without names are z, y and x, unless its file has other spatial axes.
 */
static int find_axis_by_name(const struct ht_metadata *metadata, const char *name)
{
    bool has_names = false;
    for (int axis = 0; axis < metadata->rank; axis++) {
        has_names |= metadata->dimensions[axis].name != nullptr;
        if (metadata->dimensions[axis].name && strcmp(metadata->dimensions[axis].name, name) == 0)
            return axis;
    }
    const bool is_default_name = *name >= 'x' && *name <= 'z' && !name[1];
    return !has_names && is_default_name && metadata->spatial_axes[0] == metadata->rank - 2
               ? metadata->rank - 1 - (*name - 'x')
               : -1;
}

int ht_metadata_find_axis(const struct ht_metadata *metadata, const char *name, const char *option,
                          const char *label, int *axis, struct ht_error *err)
{
    *axis = find_axis_by_name(metadata, name);
    if (*axis >= 0)
        return HT_OK;
    char names[sizeof err->message / 2] = "";
    for (int i = 0; i < metadata->rank; i++)
        if (metadata->dimensions[i].name)
            snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s",
                     *names ? ", " : "", metadata->dimensions[i].name);
    return ht_fail(err, HT_USAGE, "%s: %s has no dimension named %s; %s%s", option, label, name,
                   *names ? "its dimensions are " : "it names none, so give indices", names);
}

int ht_select_axes(struct ht_metadata *metadata, const struct ht_read_options *options,
                   const char *label, struct ht_error *err)
{
    const int rank = metadata->rank;
    if (!metadata->axes_origin) {
        metadata->spatial_axes[0] = rank - 2;
        metadata->spatial_axes[1] = rank - 1;
        metadata->axes_origin = "default";
    }
    metadata->axis_count = rank > 1 ? 2 : 1;
    metadata->axes[0] = metadata->spatial_axes[rank == 1];
    metadata->axes[1] = metadata->spatial_axes[1];
    if (options->axis_count == 0)
        return ht_get_status(err);
    if (options->are_axes_implied && rank < options->axis_count)
        return ht_fail(
            err, HT_USAGE, "%s%s needs %d filtered axes, but %s has %d; a list takes 1 %s there",
            options->implying_option ? "--" : "",
            options->implying_option ? options->implying_option : "a list of three values",
            options->axis_count, label, rank, rank > 1 ? "or 2 values" : "value");
    metadata->axis_count = options->axis_count;
    metadata->axes_origin = options->are_axes_implied ? "a list of three values" : "--axes";
    for (int i = 0; i < options->axis_count && i < HT_COUNT(options->axes); i++) {
        int axis = options->axes[i];
        if (options->axis_names[i])
            ht_metadata_find_axis(metadata, options->axis_names[i], "--axes", label, &axis, err);
        metadata->axes[i] = axis < 0 && axis + rank >= 0 ? axis + rank : axis;
    }
    return ht_get_status(err);
}

int ht_metadata_get_layout(const struct ht_metadata *metadata, struct ht_layout *layout,
                           struct ht_error *err)
{
    int64_t dims[HT_MAX_RANK];
    for (int axis = 0; axis < metadata->rank; axis++)
        dims[axis] = metadata->dimensions[axis].size;
    return ht_layout_init_axes(layout, metadata->rank, dims, metadata->axis_count, metadata->axes,
                               err);
}

/* The dimensions, geotransform and CRS of a description, and the CF arrays that state them. */
#include <stdlib.h>
#include <string.h>

#include "io/conventions/description_builder.h"
#include "io/conventions/output.h"
#include "io/crs/crs.h"
#include "io/util/text.h"

void ht_builder_derive_dimensions(struct ht_description_builder *builder,
                                  const struct ht_positions *positions)
{
    struct ht_description *description = builder->description;
    const struct ht_derivation *derivation = &builder->spec->derivation;
    for (int axis = 0; axis < builder->metadata->rank; axis++) {
        const int output_axis = ht_builder_get_output_axis(builder, axis);
        if (output_axis < 0)
            continue;
        struct ht_dimension *dimension = &description->dimensions[output_axis];
        const struct ht_dimension unnamed = *dimension;
        *dimension = positions->dimensions[axis];
        dimension->size = unnamed.size;
        dimension->coordinate = nullptr;
        bool *is_named = &description->is_named[output_axis];
        *is_named = dimension->name && *dimension->name && !strchr(dimension->name, '/');
        for (int i = 0; *is_named && i < output_axis; i++)
            *is_named = strcmp(description->dimensions[i].name, dimension->name) != 0 ||
                        description->dimensions[i].size == dimension->size;
        dimension->name = *is_named ? dimension->name : unnamed.name;
        if (!derivation->changes_grid)
            continue;
        const struct ht_axis_map *map = &derivation->axes[axis];
        dimension->origin +=
            ((double)map->start + (double)(map->step - 1) / 2) * dimension->spacing;
        dimension->spacing *= (double)map->step;
    }
    for (int i = 0; i < 2; i++)
        description->spatial_axes[i] =
            ht_builder_get_output_axis(builder, builder->metadata->spatial_axes[i]);
    description->geotransform = ht_geotransform_derive(&positions->geotransform, derivation);
}

/* TIFF has no other way to say that positions are in degrees. */
void ht_builder_find_crs(struct ht_description_builder *builder, struct ht_positions *positions)
{
    const struct ht_input *input = builder->spec->inputs[0];
    const struct ht_geotransform *geotransform = &positions->geotransform;
    struct ht_error failure = {};
    char *crs = nullptr;
    builder->description->crs = builder->metadata->crs;
    if (builder->form != HT_DESCRIBE_AS_STORED)
        return;
    if (ht_input_find_crs(input, &crs, &failure) == HT_OK && crs &&
        ht_positions_convert_to_crs(positions, input, crs, &failure) == HT_OK)
        builder->description->crs = ht_format_string(&builder->reading, "%s", crs);
    else if (failure.status != HT_OK)
        ht_record_omission(&builder->spec->derivation, "the CRS (%s)", failure.message);
    else if (geotransform->is_known &&
             (ht_dimension_is_geographic(&positions->dimensions[geotransform->row_axis], 'Y') ||
              ht_dimension_is_geographic(&positions->dimensions[geotransform->col_axis], 'Y')))
        builder->description->crs = "EPSG:4326";
    free(crs);
}

static json_t *describe_position_axis(const struct ht_dimension *dimension,
                                      const struct ht_crs_properties *crs)
{
    const bool is_x = dimension->role == 'X', is_map = crs && (is_x || dimension->role == 'Y');
    const char *units = dimension->units, *standard_name = nullptr;
    if (is_map && !crs->is_geographic) {
        units = crs->unit_size == 1 ? "m" : crs->unit_name;
        standard_name = is_x ? "projection_x_coordinate" : "projection_y_coordinate";
    } else if (is_map && crs->is_rotated) {
        units = "degrees";
        standard_name = is_x ? "grid_longitude" : "grid_latitude";
    } else if (is_map) {
        const bool is_in_degrees = ht_name_matches(crs->unit_name, "degree*");
        units = !is_in_degrees ? crs->unit_name : is_x ? "degrees_east" : "degrees_north";
        standard_name = is_x ? "longitude" : "latitude";
    }
    const char axis[] = {dimension->role == 'C' ? 0 : dimension->role, 0};
    return json_pack("{ss* so* ss*}", "standard_name", standard_name, "units",
                     units ? ht_json_from_text(units) : nullptr, "axis", *axis ? axis : nullptr);
}

static void add_computed_coordinates(struct ht_description_builder *builder,
                                     const struct ht_crs_properties *crs)
{
    struct ht_description *description = builder->description;
    for (int axis = 0; axis < description->rank; axis++) {
        struct ht_dimension *dimension = &description->dimensions[axis];
        if (dimension->coordinate || dimension->spacing == 0)
            continue;
        const char *name = description->is_named[axis] ? dimension->name
                           : dimension->role == 'X'    ? "x"
                           : dimension->role == 'Y'    ? "y"
                           : dimension->role == 'Z'    ? "z"
                                                       : dimension->name;
        description->is_named[axis] = true;
        dimension->name = dimension->coordinate = ht_builder_reserve_name(builder, name);
        ht_builder_append_array(builder, &(struct ht_auxiliary_array){
                                             .name = dimension->name,
                                             .dtype = HT_F64,
                                             .rank = 1,
                                             .dims = {dimension->size},
                                             .dimension_names = {dimension->name},
                                             .attributes = ht_builder_add_to_pool(
                                                 builder, describe_position_axis(dimension, crs))});
    }
}

static json_t *find_grid_mapping_attributes(const struct ht_description_builder *builder)
{
    const struct ht_description *description = builder->description;
    const char *path = builder->metadata->grid_mapping;
    for (int i = 0; path && i < description->array_count; i++)
        if (description->arrays[i].input_path &&
            strcmp(description->arrays[i].input_path, path) == 0)
            return description->arrays[i].attributes;
    return nullptr;
}

void ht_builder_add_cf_georeferencing(struct ht_description_builder *builder)
{
    struct ht_description *description = builder->description;
    const struct ht_derivation *derivation = &builder->spec->derivation;
    struct ht_crs_properties properties;
    struct ht_error failure = {};
    json_t *attributes = find_grid_mapping_attributes(builder), *created = nullptr;
    const bool has_crs = description->crs &&
                         ht_crs_get_properties(description->crs, &properties, &failure) == HT_OK &&
                         ht_crs_get_cf_attributes(description->crs, &created, &failure) == HT_OK;
    if (failure.status != HT_OK)
        ht_record_omission(derivation, "the CRS (%s)", failure.message);
    add_computed_coordinates(builder, has_crs ? &properties : nullptr);
    const bool is_new = !attributes && (has_crs || builder->metadata->geotransform.is_known);
    ht_builder_add_to_pool(builder, created = created ? created : json_object());
    if (is_new) {
        const struct ht_auxiliary_array array = {
            .name = ht_builder_reserve_name(builder, "spatial_ref"),
            .dtype = HT_I32,
            .attributes = created};
        ht_builder_append_array(builder, &array);
        json_object_set_new(description->attributes, "grid_mapping", json_string(array.name));
        attributes = created;
    }
    if (!is_new && !derivation->changes_grid)
        return;
    json_object_del(attributes, "GeoTransform");
    if (description->geotransform.is_known)
        json_object_set_new(attributes, "GeoTransform",
                            json_string(ht_format_geotransform(&description->geotransform).text));
}

#include "io/conventions/description.h"

#include <stdlib.h>
#include <string.h>

#include "io/conventions/description_builder.h"
#include "io/conventions/output.h"
#include "io/conventions/resample.h"
#include "io/util/text.h"

/* Attributes by which a format or a convention states the structure of its own files. */
static const char structural_attributes[] =
    "DIMENSION_@(LIST|LABELS)|DimensionNames|REFERENCE_LIST|PALETTE|_Netcdf4*|_NCProperties|"
    "_nc3_strict|_ARRAY_DIMENSIONS|_CRS|multiscales|ome|omero|NX_class|halotile_*|_FillValue";
static const char nexus_attributes[] = "signal|axes|default|auxiliary_signals|*_indices|target";

/* CF's attributes that name arrays. All but the first two are dropped if one of those is. */
static const char *const name_lists[] = {"coordinates",  "ancillary_variables", "bounds",
                                         "climatology",  "grid_mapping",        "cell_measures",
                                         "formula_terms"};

static const char *add_array(struct ht_description_builder *builder, const char *path);

const char *ht_builder_reserve_name(struct ht_description_builder *builder, const char *preferred)
{
    const char *name = ht_format_string(&builder->reading, "%s", preferred);
    for (int i = 2; json_object_get(builder->arrays, name); i++)
        name = ht_format_string(&builder->reading, "%s_%d", preferred, i);
    json_object_set_nocheck(builder->arrays, name, json_null());
    return name;
}

static bool is_array(void *reading, const char *path)
{
    return ht_inspect_node(reading, path).kind == HT_TREE_ARRAY;
}

/* Adds the arrays that `text` names. Returns it with their names in the output, or nullptr. */
static json_t *translate_names(struct ht_description_builder *builder, const char *referrer,
                               const char *attribute, const char *text)
{
    struct ht_reading *reading = &builder->reading;
    const bool has_keys = ht_name_matches(attribute, "cell_measures|formula_terms");
    json_t *words = ht_split_text(reading, text, " \t\n,"), *item;
    const char *result = "";
    size_t index;
    json_array_foreach (words, index, item) {
        const char *word = json_string_value(item);
        const int length = (int)strlen(word) - (word[strlen(word) - 1] == ':');
        const char *name = ht_format_string(reading, "%.*s", length, word);
        if (!has_keys || !word[length]) {
            char *path = ht_resolve_cf_name(referrer, name, is_array, reading);
            if (!path)
                name = has_keys ? name : nullptr;
            else if (attribute != name_lists[1])
                name = add_array(builder, ht_format_string(reading, "%s", path));
            else if (builder->spec->history &&
                     !json_object_get(builder->spec->derivation.variables, path))
                name = nullptr;
            free(path);
        }
        if (name)
            result = ht_format_string(reading, "%s%s%s%s", result, *result ? " " : "", name,
                                      word + length);
        else if (attribute != name_lists[0] && attribute != name_lists[1])
            return nullptr;
    }
    return *result ? ht_json_from_text(result) : nullptr;
}

static bool keeps_attribute(struct ht_description_builder *builder, const char *path,
                            const char *name)
{
    const struct ht_output_spec *spec = builder->spec;
    const bool is_own = strcmp(path, builder->metadata->path) == 0;
    const bool is_replaced_by_crs = builder->description->crs && is_own &&
                                    builder->form == HT_DESCRIBE_AS_STORED &&
                                    strcmp(name, "grid_mapping") == 0;
    if (ht_name_matches(name, structural_attributes) || is_replaced_by_crs ||
        (is_own && ht_name_matches(name, "scale_factor|add_offset|_Unsigned")) ||
        strcmp(name, "CLASS") == 0 ||
        (strcmp(name, "NAME") == 0 && ht_has_exact_attribute(&builder->reading, path, "CLASS")) ||
        (strncmp(builder->metadata->convention, "nx", 2) == 0 &&
         ht_name_matches(name, nexus_attributes)))
        return false;
    struct ht_attribute_value unused;
    return !spec->history ||
           ht_output_select_attribute(spec, path, name, &unused) == HT_ATTRIBUTE_COPY;
}

/* `resampling` is nullptr unless the node is an auxiliary array. */
static void copy_attributes(struct ht_description_builder *builder, const char *path,
                            const struct ht_resampling *resampling, json_t *attributes)
{
    const char *name;
    json_t *stated = ht_read_json_attributes(&builder->reading, path), *value;
    json_object_foreach (stated, name, value) {
        if (!keeps_attribute(builder, path, name) ||
            (resampling && !ht_resampling_keeps_attribute(resampling, name)))
            continue;
        const char *list = nullptr;
        for (int i = 0; json_is_string(value) && i < HT_COUNT(name_lists); i++)
            list = strcmp(name, name_lists[i]) == 0 ? name_lists[i] : list;
        if (list)
            json_object_set_new(attributes, name,
                                translate_names(builder, path, list, json_string_value(value)));
        else if (json_is_null(value) || json_object_set(attributes, name, value) != 0)
            ht_record_omission(&builder->spec->derivation, "the attribute %s", name);
    }
}

struct ht_auxiliary_array *ht_builder_append_array(struct ht_description_builder *builder,
                                                   const struct ht_auxiliary_array *array)
{
    struct ht_description *description = builder->description;
    struct ht_auxiliary_array *arrays =
        reallocarray(description->arrays, (size_t)description->array_count + 1, sizeof *arrays);
    if (!arrays) {
        free(array->resampling);
        (void)ht_fail_out_of_memory(builder->reading.err);
        return nullptr;
    }
    description->arrays = arrays;
    arrays[description->array_count] = *array;
    return &arrays[description->array_count++];
}

json_t *ht_builder_add_to_pool(struct ht_description_builder *builder, json_t *value)
{
    return json_array_append_new(builder->description->pool, value) == 0 ? value : nullptr;
}

int ht_builder_get_output_axis(const struct ht_description_builder *builder, int input_axis)
{
    const struct ht_derivation *derivation = &builder->spec->derivation;
    return input_axis >= 0 && derivation->changes_grid ? derivation->axes[input_axis].output_axis
                                                       : input_axis;
}

static void name_dimensions(struct ht_description_builder *builder,
                            struct ht_auxiliary_array *array)
{
    struct ht_reading *reading = &builder->reading;
    for (int axis = 0; axis < array->rank; axis++) {
        const int shared = ht_builder_get_output_axis(builder, array->resampling->input_axes[axis]);
        const struct ht_dimension *dimensions = builder->description->dimensions;
        const char *name =
            reading->tree->get_dimension_name(reading->tree, array->input_path, axis);
        array->dims[axis] = array->resampling->dims[axis];
        if (shared >= 0 && dimensions[shared].size == array->dims[axis])
            array->dimension_names[axis] = dimensions[shared].name;
        else if (name && shared < 0)
            array->dimension_names[axis] = ht_format_string(reading, "%s", name);
        else
            array->dimension_names[axis] =
                ht_format_string(reading, "%s_dim_%d", array->name, axis);
    }
}

/* Only the attributes of a grid mapping have a meaning. */
static bool read_array(struct ht_description_builder *builder, struct ht_auxiliary_array *array)
{
    struct ht_resampling *resampling = array->resampling;
    const char *grid_mapping = builder->metadata->grid_mapping;
    struct ht_number_list fill;
    ht_resampling_init(resampling, builder->spec->inputs[0], &builder->spec->derivation,
                       array->input_path, builder->reading.err);
    if (resampling->outcome >= HT_ARRAY_REMOVED)
        return false;
    array->is_resampled = resampling->outcome != HT_ARRAY_UNCHANGED;
    array->rank = resampling->node.rank;
    array->dtype = resampling->dtype;
    if (grid_mapping && strcmp(grid_mapping, array->input_path) == 0) {
        *array = (struct ht_auxiliary_array){
            .dtype = HT_I32, .input_path = array->input_path, .resampling = resampling};
        return true;
    }
    if (!resampling->node.is_numeric) {
        array->strings = ht_builder_add_to_pool(
            builder, ht_resampling_read_strings(resampling, &array->rank, builder->reading.err));
        return array->strings != nullptr;
    }
    array->has_fill = ht_resampling_keeps_attribute(resampling, "_FillValue") &&
                      ht_read_numbers(&builder->reading, array->input_path, "_FillValue", &fill) &&
                      fill.count == 1;
    if (array->has_fill)
        array->fill = ht_value_from_number(array->dtype, fill.values[0]);
    return true;
}

/* Returns its name in the output, or nullptr if it is not carried. */
static const char *add_array(struct ht_description_builder *builder, const char *path)
{
    const json_t *known = json_object_get(builder->names, path);
    if (known)
        return json_string_value(known);
    json_object_set_nocheck(builder->names, path, json_null());
    if (json_object_get(builder->metadata->varying_arrays, path)) {
        ht_record_omission(&builder->spec->derivation,
                           "the coordinate %s, which differs between the files", path);
        return nullptr;
    }
    struct ht_auxiliary_array array = {.input_path = path,
                                       .resampling = malloc(sizeof *array.resampling)};
    if (!array.resampling || !read_array(builder, &array)) {
        if (!array.resampling || array.resampling->outcome != HT_ARRAY_REMOVED)
            ht_record_omission(&builder->spec->derivation, "the array %s", path);
        free(array.resampling);
        return nullptr;
    }
    array.name = ht_builder_reserve_name(builder, basename(path));
    json_object_set_new_nocheck(builder->names, path, json_string_nocheck(array.name));
    name_dimensions(builder, &array);
    array.attributes = ht_builder_add_to_pool(builder, json_object());
    if (!ht_builder_append_array(builder, &array))
        return nullptr;
    copy_attributes(builder, path, array.resampling, array.attributes);
    for (int axis = 0; axis < array.rank; axis++) {
        const char *scale = ht_find_coordinate_array(&builder->reading, path, axis);
        if (scale)
            add_array(builder, scale);
    }
    return array.name;
}

static void add_coordinates(struct ht_description_builder *builder)
{
    const struct ht_metadata *metadata = builder->metadata;
    struct ht_description *description = builder->description;
    for (int axis = builder->stack_axis_count; axis < metadata->rank; axis++) {
        const char *path = metadata->dimensions[axis].coordinate;
        if (!path)
            path = ht_find_coordinate_array(&builder->reading, metadata->path,
                                            axis - builder->stack_axis_count);
        const char *name = path ? add_array(builder, path) : nullptr;
        if (name && ht_builder_get_output_axis(builder, axis) >= 0)
            description->dimensions[ht_builder_get_output_axis(builder, axis)].coordinate = name;
    }
    copy_attributes(builder, metadata->path, nullptr, description->attributes);
    const char *role, *extra;
    json_t *path;
    json_object_foreach (builder->spec->derivation.extra_arrays, extra, path)
        if (!ht_is_bare_dimension(&builder->reading, extra))
            add_array(builder, extra);
    json_object_foreach (metadata->auxiliary_coordinates, role, path) {
        const bool is_listed = json_object_get(builder->names, json_string_value(path));
        const char *name = is_listed ? nullptr : add_array(builder, json_string_value(path));
        const char *list =
            json_string_value(json_object_get(description->attributes, "coordinates"));
        if (name)
            json_object_set_new(description->attributes, "coordinates",
                                json_sprintf("%s%s%s", list ? list : "", list ? " " : "", name));
    }
}

/* An inner group's attribute replaces an outer one's of the same name. */
static void add_global_attributes(struct ht_description_builder *builder)
{
    const char *path = builder->metadata->path, *other;
    json_t *attributes = builder->description->global_attributes, *unused;
    for (const char *slash = path; path[1] && (slash = strchr(slash, '/')); slash++)
        copy_attributes(builder,
                        ht_format_string(&builder->reading, "%.*s",
                                         (int)(slash - path) + (slash == path), path),
                        nullptr, attributes);
    json_object_foreach (builder->metadata->georeferencing, other, unused)
        if (!json_object_get(builder->names, other))
            ht_record_omission(&builder->spec->derivation, "the metadata in %s", other);
}

static void describe_input(struct ht_description_builder *builder)
{
    const struct ht_output_spec *spec = builder->spec;
    struct ht_description *description = builder->description;
    struct ht_positions positions;
    builder->metadata = &spec->inputs[0]->metadata;
    builder->stack_axis_count =
        builder->metadata->rank - ht_inspect_node(&builder->reading, ".").rank;
    if (ht_input_find_positions(spec->inputs[0], UINT32_MAX, spec->memory_bytes, &positions,
                                builder->reading.err) != HT_OK)
        return;
    json_object_set_new_nocheck(builder->names, builder->metadata->path,
                                json_string_nocheck(ht_builder_reserve_name(
                                    builder, basename(spec->dataset ? spec->dataset : ""))));
    ht_builder_find_crs(builder, &positions);
    ht_builder_derive_dimensions(builder, &positions);
    add_coordinates(builder);
    add_global_attributes(builder);
    if (builder->form == HT_DESCRIBE_AS_CF)
        ht_builder_add_cf_georeferencing(builder);
    if (spec->history)
        json_object_update_new(description->attributes, ht_output_create_attributes(spec));
}

int ht_description_create(const struct ht_output_spec *spec, enum ht_description_form form,
                          struct ht_description *description, struct ht_error *err)
{
    const int rank = spec->layout.rank;
    *description = (struct ht_description){.global_attributes = json_object(),
                                           .attributes = json_object(),
                                           .rank = rank,
                                           .spatial_axes = {rank - 2, rank - 1},
                                           .spec = spec,
                                           .pool = json_array()};
    struct ht_description_builder builder = {
        .description = description,
        .spec = spec,
        .reading = ht_reading_open(spec->input_count ? spec->inputs[0] : nullptr, err),
        .form = form,
        .names = json_object(),
        .arrays = json_object()};
    for (int axis = 0; axis < rank; axis++)
        description->dimensions[axis] =
            (struct ht_dimension){.name = ht_format_string(&builder.reading, "dim_%d", axis),
                                  .size = spec->layout.dims[axis]};
    if (spec->input_count > 0)
        describe_input(&builder);
    const json_t *earlier = json_object_get(description->global_attributes, "history");
    if (spec->history && (!earlier || json_is_string(earlier))) {
        char *history = ht_output_extend_history(json_string_value(earlier), spec->history);
        json_object_set_new(description->global_attributes, "history",
                            history ? ht_json_from_text(history) : nullptr);
        free(history);
    }
    if (json_array_append(description->pool, builder.reading.pool) != 0 ||
        json_array_append(description->pool, builder.names) != 0)
        (void)ht_fail_out_of_memory(err);
    ht_reading_close(&builder.reading);
    json_decref(builder.arrays);
    json_decref(builder.names);
    return ht_get_status(err);
}

void ht_description_release(struct ht_description *description)
{
    for (int i = 0; i < description->array_count; i++)
        free(description->arrays[i].resampling);
    free(description->arrays);
    json_decref(description->pool);
    json_decref(description->attributes);
    json_decref(description->global_attributes);
    *description = (struct ht_description){};
}

int ht_description_read_array(const struct ht_description *description,
                              const struct ht_auxiliary_array *array, struct ht_interval leading,
                              void *elements, struct ht_error *err)
{
    const struct ht_output_spec *spec = description->spec;
    const char *grid_mapping = spec->inputs[0]->metadata.grid_mapping;
    if (array->input_path && !(grid_mapping && strcmp(grid_mapping, array->input_path) == 0))
        return ht_resampling_read(array->resampling, leading, spec->memory_bytes, elements, err);
    if (array->rank == 0)
        memset(elements, 0, ht_dtype_get_size(array->dtype));
    for (int axis = 0; axis < description->rank; axis++) {
        const struct ht_dimension *dimension = &description->dimensions[axis];
        for (int64_t i = 0; dimension->coordinate == array->name && i < leading.count; i++)
            ((double *)elements)[i] =
                dimension->origin + (double)(leading.start + i) * dimension->spacing;
    }
    return HT_OK;
}

#include "io/hdf5/write/object_copy.h"

#include <hdf5_hl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/names.h"
#include "io/conventions/output.h"
#include "io/conventions/positions.h"
#include "io/hdf5/base/catalog.h"
#include "io/hdf5/write/attributes.h"
#include "io/hdf5/write/dataset_copy.h"
#include "io/hdf5/write/described.h"
#include "io/hdf5/write/references.h"

enum { MAX_ELEMENT_BYTES = 8 };

static void check_attributes(const struct ht_object_plan *plan, const char *path,
                             struct ht_error *err)
{
    const hid_t object = ht_object_plan_open_input(plan, path);
    json_decref(ht_hdf5_list_attributes(object, plan->spec->memory_bytes, err));
    ht_hdf5_close(object);
}

int ht_hdf5_check_objects(const struct ht_output_spec *spec, const char *output_path,
                          struct ht_error *err)
{
    struct ht_object_plan plan;
    ht_object_plan_init(&plan, spec, output_path, err);
    const char *path;
    json_t *unused;
    json_object_foreach (plan.groups, path, unused)
        check_attributes(&plan, path, err);
    json_object_foreach (plan.datasets, path, unused) {
        if (ht_get_status(err) == HT_OK && strcmp(path, plan.metadata->path) != 0)
            ht_hdf5_check_dataset_copy(plan.input_file, path, spec->memory_bytes, err);
        check_attributes(&plan, path, err);
    }
    ht_object_plan_release(&plan);
    return ht_get_status(err);
}

static bool copy_named_type(const struct ht_object_plan *plan, const char *input_path, hid_t file,
                            const char *output_path)
{
    const hid_t stored = ht_object_plan_open_input(plan, input_path);
    const hid_t type = ht_hdf5_create_portable_type(stored);
    const bool succeeded =
        !ht_hdf5_is_portable_type(stored) || H5Lexists(file, output_path, H5P_DEFAULT) > 0 ||
        H5Tcommit2(file, output_path, type, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT) >= 0;
    ht_hdf5_close(stored);
    return ht_hdf5_close(type) && succeeded;
}

static bool create_dataset(const struct ht_object_plan *plan, const char *from, hid_t file,
                           const char *to, struct ht_error *err)
{
    struct ht_resampling resampling;
    const enum ht_array_outcome outcome = ht_object_plan_resample(plan, from, &resampling);
    const size_t memory_bytes = plan->spec->memory_bytes;
    return ht_hdf5_create_parent_groups(file, to) &&
           (H5Lexists(file, to, H5P_DEFAULT) > 0 ||
            (outcome == HT_ARRAY_BINNED
                 ? ht_hdf5_write_binned_array(file, to, &resampling, memory_bytes, err)
                 : ht_hdf5_copy_dataset(plan->input_file, from,
                                        outcome == HT_ARRAY_CROPPED ? &resampling : nullptr, file,
                                        to, memory_bytes, err)));
}

/* Creates the plan's objects, without attributes. */
static int create_objects(struct ht_container *container, const struct ht_object_plan *plan)
{
    const hid_t file = container->file;
    struct ht_error *err = container->driver.err;
    const char *from;
    json_t *to;
    json_object_foreach (plan->groups, from, to)
        if (!ht_hdf5_create_group(file, json_string_value(to)))
            return ht_container_record_failure(container);
    json_object_foreach (plan->types, from, to)
        if (!copy_named_type(plan, from, file, json_string_value(to)))
            return ht_container_record_failure(container);
    json_object_foreach (plan->datasets, from, to)
        if (!create_dataset(plan, from, file, json_string_value(to), err))
            return ht_fail(err, HT_FAILED, "cannot copy the coordinate %s to %s: %s", from,
                           container->driver.file->label, ht_hdf5_get_error_message());
    return ht_get_status(err);
}

/* A `history` that is not text is copied unchanged. */
static bool extend_history(const struct ht_object_pair *root)
{
    char *earlier = ht_hdf5_read_text_attribute(root->input, "history");
    char *text = ht_output_extend_history(earlier, root->plan->spec->history);
    const bool is_fixed = earlier
                              ? ht_hdf5_get_attribute_form(root->input, "history").is_fixed_string
                              : root->plan->metadata->is_netcdf;
    const bool succeeded =
        (!earlier && ht_hdf5_has_attribute(root->input, "history")) ||
        ht_hdf5_has_attribute(root->output, "history") ||
        (text && ht_hdf5_write_text_attribute(root->output, "history", text, is_fixed));
    free(text);
    free(earlier);
    return succeeded;
}

/* It is dropped if the output has none. */
static bool write_geotransform(const struct ht_object_pair *pair, const char *name)
{
    const struct ht_output_spec *spec = pair->plan->spec;
    struct ht_positions positions;
    if (ht_input_find_positions(spec->inputs[0], 0, spec->memory_bytes, &positions,
                                &(struct ht_error){}) != HT_OK)
        return false;
    const struct ht_geotransform output =
        ht_geotransform_derive(&positions.geotransform, &spec->derivation);
    return !output.is_known || ht_hdf5_write_text_attribute(
                                   pair->output, name, ht_format_geotransform(&output).text,
                                   ht_hdf5_get_attribute_form(pair->input, name).is_fixed_string);
}

static bool transfer_attribute(const struct ht_object_pair *pair, const char *name)
{
    const struct ht_object_plan *plan = pair->plan;
    struct ht_attribute_value value;
    if (ht_hdf5_has_attribute(pair->output, name))
        return true;
    if (plan->is_verbatim)
        return ht_hdf5_copy_attribute(pair->input, pair->output, name, false);
    if (strcmp(name, "GeoTransform") == 0 &&
        (ht_output_changes_axis(plan->spec, plan->metadata->spatial_axes[0]) ||
         ht_output_changes_axis(plan->spec, plan->metadata->spatial_axes[1])))
        return write_geotransform(pair, name);
    const enum ht_attribute_action action =
        ht_output_select_attribute(plan->spec, pair->input_path, name, &value);
    if (action == HT_ATTRIBUTE_REPLACE) {
        const struct ht_attribute_form form = ht_hdf5_get_attribute_form(pair->input, name);
        return *value.text ? ht_hdf5_write_text_attribute(pair->output, name, value.text,
                                                          form.is_fixed_string)
                           : ht_hdf5_write_numeric_attribute(pair->output, name, HT_F64,
                                                             &value.number, form.is_vector);
    }
    const bool is_array = strcmp(pair->input_path, plan->metadata->path) == 0;
    if (action == HT_ATTRIBUTE_DROP ||
        (is_array && ht_hdf5_attribute_equals(pair->input, name, "IMAGE_INDEXED") &&
         !ht_output_has_categories(plan->spec)))
        return true;
    /* The flags of an _Unsigned input are stored as signed integers. */
    if (is_array && ht_name_matches(name, "flag_values|flag_masks"))
        return ht_hdf5_copy_attribute(pair->input, pair->output, name,
                                      ht_dtype_is_unsigned(plan->metadata->encoding.dtype) &&
                                          ht_output_get_stored_dtype(plan->spec) ==
                                              plan->spec->dtype);
    return ht_hdf5_copy_attribute_with_names(pair, name);
}

/* An attribute that the output's object already has is not replaced. */
static bool transfer_attributes(const struct ht_object_plan *plan, const char *input_path,
                                hid_t file, const char *output_path)
{
    const struct ht_object_pair pair = {plan, input_path, output_path,
                                        ht_object_plan_open_input(plan, input_path),
                                        H5Oopen(file, output_path, H5P_DEFAULT)};
    json_t *names = ht_hdf5_list_attributes(pair.input, 0, &(struct ht_error){}), *unused;
    bool succeeded =
        names && pair.output >= 0 && (output_path[1] || plan->is_verbatim || extend_history(&pair));
    struct ht_resampling resampling;
    const bool is_resampled =
        ht_object_plan_resample(plan, input_path, &resampling) != HT_ARRAY_UNCHANGED;
    const char *name;
    json_object_foreach (names, name, unused)
        if (!is_resampled || ht_resampling_keeps_attribute(&resampling, name))
            succeeded = succeeded && transfer_attribute(&pair, name);
    for (int i = 0; (name = ht_output_get_required_attribute(plan->spec, input_path, i)); i++)
        succeeded = succeeded && transfer_attribute(&pair, name);
    json_decref(names);
    ht_hdf5_close(pair.input);
    return ht_hdf5_close(pair.output) && succeeded;
}

/* The output has the enum's base type, so its members become CF flag attributes. */
static bool write_enum_members(const struct ht_object_plan *plan, hid_t dataset)
{
    const hid_t type = H5Dget_type(plan->input);
    const int count = H5Tget_class(type) == H5T_ENUM ? H5Tget_nmembers(type) : 0;
    const hid_t base = count > 0 ? H5Tget_super(type) : H5I_INVALID_HID;
    const hid_t output_type = ht_hdf5_create_type(plan->spec->dtype);
    char *values = calloc((size_t)count + 1, MAX_ELEMENT_BYTES), *meanings = nullptr;
    size_t length = 0;
    FILE *stream = open_memstream(&meanings, &length);
    bool succeeded = values && stream && (count <= 0 || H5Tget_size(base) <= MAX_ELEMENT_BYTES);
    for (int i = 0; succeeded && i < count; i++) {
        char *name = H5Tget_member_name(type, (unsigned)i);
        succeeded = name && H5Tget_member_value(type, i, values + i * H5Tget_size(base)) >= 0;
        for (const char *c = name; succeeded && *c; c++)
            fputc(*c == ' ' ? '_' : *c, stream);
        fputs(i + 1 < count ? " " : "", stream);
        H5free_memory(name);
    }
    succeeded = stream && fclose(stream) == 0 && succeeded;
    if (succeeded && count > 0 && !ht_hdf5_has_attribute(plan->input, "flag_values"))
        succeeded = H5Tconvert(base, output_type, count, values, nullptr, H5P_DEFAULT) >= 0 &&
                    ht_hdf5_write_numeric_attribute(dataset, "flag_values", plan->spec->dtype,
                                                    values, count) &&
                    ht_hdf5_write_text_attribute(dataset, "flag_meanings", meanings, true);
    free(meanings);
    free(values);
    ht_hdf5_close(output_type);
    ht_hdf5_close(base);
    ht_hdf5_close(type);
    return succeeded;
}

/* NXdata states packing in two sibling fields, and means (stored + offset) * scaling_factor. */
static bool write_nexus_packing(const struct ht_object_plan *plan, hid_t file, FILE *object_list)
{
    static const char *const suffixes[] = {"scaling_factor", "offset"};
    const double values[] = {plan->spec->scale, plan->spec->offset / plan->spec->scale};
    bool succeeded = true;
    for (int i = 0; succeeded && i < HT_COUNT(values); i++) {
        char *path;
        if (asprintf(&path, "%s_%s", plan->output_path, suffixes[i]) < 0)
            return false;
        succeeded = H5LTmake_dataset_double(file, path, 0, nullptr, &values[i]) >= 0 &&
                    fprintf(object_list, "%s\n", path) > 0;
        free(path);
    }
    return succeeded;
}

/* Lists the datasets that ht_hdf5_check_overwrite could not otherwise tell from a user's. */
static bool write_object_list(const struct ht_object_plan *plan, hid_t file, hid_t dataset)
{
    char *text = nullptr;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return false;
    json_t *coordinates = ht_hdf5_find_coordinates(dataset), *value;
    const char *input_path;
    json_object_foreach (plan->datasets, input_path, value) {
        const char *path = json_string_value(value);
        if (!json_object_get(coordinates, path) && strcmp(path, plan->output_path) != 0)
            fprintf(stream, "%s\n", path);
    }
    json_decref(coordinates);
    bool succeeded =
        !plan->is_nexus || !plan->spec->is_packed || write_nexus_packing(plan, file, stream);
    succeeded =
        fclose(stream) == 0 && succeeded &&
        (length == 0 || ht_hdf5_write_text_attribute(dataset, HT_OBJECTS_ATTRIBUTE, text, true));
    free(text);
    return succeeded;
}

/* NEON and HDF-EOS5 identify the axes by the dataset's path, which an output need not keep. */
bool ht_hdf5_write_spatial_axes(const struct ht_output_spec *spec, hid_t dataset)
{
    const struct ht_metadata *input = &spec->inputs[0]->metadata;
    int32_t axes[2];
    for (int i = 0; i < 2; i++)
        axes[i] = spec->derivation.changes_grid && input->spatial_axes[i] >= 0
                      ? spec->derivation.axes[input->spatial_axes[i]].output_axis
                      : input->spatial_axes[i];
    return input->is_netcdf || axes[0] < 0 || axes[1] < 0 || axes[0] == spec->layout.rank - 2 ||
           ht_hdf5_write_numeric_attribute(dataset, HT_AXES_ATTRIBUTE, HT_I32, axes, 2);
}

/* The input's list of labels does not fit an output that lacks an axis. */
static bool write_remaining_labels(const struct ht_object_plan *plan, hid_t dataset)
{
    bool succeeded = true;
    if (plan->spec->layout.rank == plan->metadata->rank ||
        !(ht_hdf5_has_attribute(plan->input, "DIMENSION_LABELS") ||
          ht_hdf5_has_attribute(plan->input, "DimensionNames")))
        return true;
    for (int axis = 0; axis < plan->metadata->rank; axis++) {
        const char *name = plan->metadata->dimensions[axis].name;
        const int output_axis = plan->spec->derivation.axes[axis].output_axis;
        if (name && output_axis >= 0)
            succeeded &= H5DSset_label(dataset, (unsigned)output_axis, name) >= 0;
    }
    return succeeded;
}

static bool write_voxel_sizes(const struct ht_object_plan *plan, hid_t dataset)
{
    const struct ht_derivation *derivation = &plan->spec->derivation;
    struct ht_number_list given;
    double sizes[3];
    hsize_t count = 0;
    if (!derivation->changes_grid ||
        !ht_hdf5_read_numeric_attribute(plan->input, HT_VOXEL_SIZE_ATTRIBUTE, &given) ||
        given.count > HT_COUNT(sizes) || given.count < plan->metadata->rank)
        return true;
    for (int i = 0; i < given.count; i++) {
        const int axis = i - given.count + plan->metadata->rank;
        if (axis < 0 || derivation->axes[axis].output_axis >= 0)
            sizes[count++] =
                (double)given.values[i] * (axis < 0 ? 1 : (double)derivation->axes[axis].step);
    }
    return count == 0 ||
           ht_hdf5_write_numeric_attribute(dataset, HT_VOXEL_SIZE_ATTRIBUTE, HT_F64, sizes, count);
}

static bool write_derived_attributes(const struct ht_object_plan *plan, hid_t dataset)
{
    const struct ht_output_spec *spec = plan->spec;
    json_t *attributes = ht_output_create_attributes(spec), *value;
    bool succeeded = !ht_output_has_categories(spec) || write_enum_members(plan, dataset);
    const char *name;
    json_object_foreach (attributes, name, value)
        if (ht_name_matches(name, "units|cell_methods"))
            succeeded &= ht_hdf5_write_text_attribute(dataset, name, json_string_value(value),
                                                      plan->metadata->is_netcdf);
    succeeded = succeeded && write_remaining_labels(plan, dataset) &&
                write_voxel_sizes(plan, dataset) &&
                ht_hdf5_write_json_attributes(dataset, attributes, spec->dtype,
                                              ht_output_get_stored_dtype(spec));
    json_decref(attributes);
    return succeeded;
}

static bool describe_objects(const struct ht_object_plan *plan, hid_t file, hid_t dataset)
{
    if (!plan->is_verbatim && !write_derived_attributes(plan, dataset))
        return false;
    json_t *const lists[] = {plan->groups, plan->datasets}, *output_path;
    const char *input_path;
    for (int i = 0; i < HT_COUNT(lists); i++)
        json_object_foreach (lists[i], input_path, output_path)
            if (!transfer_attributes(plan, input_path, file, json_string_value(output_path)))
                return false;
    return ht_hdf5_attach_references(plan, file, dataset) &&
           (plan->is_verbatim || (ht_hdf5_write_spatial_axes(plan->spec, dataset) &&
                                  write_object_list(plan, file, dataset)));
}

/* Replaces a convention's own statement of the positions, which describes only the input's grid. */
static bool write_positions(const struct ht_object_plan *plan, hid_t file, struct ht_error *err)
{
    if (!plan->drops_positions || !plan->metadata->geotransform.is_known)
        return true;
    struct ht_output_spec spec = *plan->spec;
    struct ht_description description;
    spec.derivation.omitted = nullptr;
    bool succeeded = ht_description_create(&spec, HT_DESCRIBE_AS_CF, &description, err) == HT_OK;
    json_t *attributes = description.attributes;
    description.attributes =
        json_pack("{sO*}", "grid_mapping", json_object_get(attributes, "grid_mapping"));
    json_decref(attributes);
    json_object_clear(description.global_attributes);
    succeeded = succeeded && ht_hdf5_write_description(file, plan->output_path, &description, err);
    ht_description_release(&description);
    return succeeded;
}

bool ht_hdf5_copy_objects(struct ht_container *container, const struct ht_output_spec *spec,
                          const char *path, hid_t dataset)
{
    struct ht_object_plan plan;
    const bool succeeded = ht_object_plan_init(&plan, spec, path, container->driver.err) == HT_OK &&
                           create_objects(container, &plan) == HT_OK &&
                           describe_objects(&plan, container->file, dataset) &&
                           write_positions(&plan, container->file, container->driver.err);
    ht_object_plan_release(&plan);
    return succeeded;
}

#include "io/hdf5/write/metadata.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/names.h"
#include "io/conventions/output.h"
#include "io/hdf5/base/catalog.h"
#include "io/hdf5/read/input.h"
#include "io/hdf5/write/attributes.h"
#include "io/hdf5/write/described.h"
#include "io/hdf5/write/object_copy.h"

/* HDF5 would create a group that is literally named "..". */
static bool has_parent_component(const char *path)
{
    return ht_name_matches(path, "..|../*|*/..|*/../*");
}

/* An HDF5 input's objects are copied, which keeps their types and references. Any other input is
 * written from its description. */
static bool copies_objects(const struct ht_output_spec *spec)
{
    return spec->input_count > 0 && spec->inputs[0]->format == &ht_hdf5_format;
}

static int check_description(const struct ht_output_spec *spec, const char *path,
                             struct ht_error *err)
{
    struct ht_description description;
    ht_description_create(spec, HT_DESCRIBE_AS_CF, &description, err);
    for (int axis = 0; description.rank > 1 && axis < description.rank; axis++)
        if (strcmp(description.dimensions[axis].name, basename(path)) == 0)
            ht_record_error(err, HT_USAGE,
                            "the output dataset %s conflicts with its dimension of that name; "
                            "name another dataset",
                            path);
    ht_description_release(&description);
    return ht_get_status(err);
}

int ht_hdf5_check_metadata(const struct ht_output_spec *spec, struct ht_error *err)
{
    char *path = ht_join_path("/", spec->dataset);
    if (!path)
        return ht_fail_out_of_memory(err);
    int status = path[1] && !has_parent_component(spec->dataset)
                     ? ht_output_check_dtype(spec, err)
                     : ht_fail(err, HT_USAGE, "\"%s\" cannot name a dataset; use %s:/data",
                               spec->dataset, spec->file);
    if (status == HT_OK)
        status = copies_objects(spec) ? ht_hdf5_check_objects(spec, path, err)
                                      : check_description(spec, path, err);
    free(path);
    return status;
}

/* Readers choose the dtype of unpacked values by that of these attributes, so a copy of the stored
 * values keeps it. */
static bool write_coefficient(const struct ht_output_spec *spec, hid_t dataset, const char *name,
                              double value)
{
    struct ht_number_list stated;
    const bool is_float32 = spec->derivation.keeps_encoding && copies_objects(spec) &&
                            (float)value == value &&
                            ht_hdf5_read_numeric_attribute(ht_hdf5_get_dataset_id(spec->inputs[0]),
                                                           "scale_factor", &stated) &&
                            stated.dtype == HT_F32;
    return ht_hdf5_write_numeric_attribute(dataset, name, is_float32 ? HT_F32 : HT_F64,
                                           is_float32 ? (void *)&(float){(float)value} : &value, 1);
}

/* A join copies the value encoding from the first shard, with the other attributes. */
static bool describe_dataset(const struct ht_output_spec *spec, hid_t dataset)
{
    uint64_t fill;
    const bool is_netcdf = spec->input_count > 0 && spec->inputs[0]->metadata.is_netcdf;
    const bool has_fill = spec->history && ht_output_get_fill_value(spec, &fill);
    const bool is_packed = spec->history && spec->is_packed;
    const enum ht_dtype dtype = ht_output_get_stored_dtype(spec);
    return (!has_fill || ht_hdf5_write_numeric_attribute(dataset, "_FillValue", dtype, &fill, 1)) &&
           (dtype == spec->dtype ||
            ht_hdf5_write_text_attribute(dataset, "_Unsigned", "true", true)) &&
           (!is_packed || (write_coefficient(spec, dataset, "scale_factor", spec->scale) &&
                           write_coefficient(spec, dataset, "add_offset", spec->offset))) &&
           ht_hdf5_write_text_attribute(dataset, HT_RECIPE_ATTRIBUTE, spec->recipe, is_netcdf);
}

static int record_attribute_failure(const struct ht_container *container)
{
    return ht_fail(container->driver.err, HT_FAILED, "cannot write the attributes of %s: %s",
                   container->driver.file->label, ht_hdf5_get_error_message());
}

int ht_hdf5_write_encoding(struct ht_container *container, const struct ht_output_spec *spec)
{
    const hid_t dataset = H5Dopen2(container->file, spec->dataset, H5P_DEFAULT);
    const bool is_written = dataset >= 0 && describe_dataset(spec, dataset);
    return ht_hdf5_close(dataset) && is_written ? HT_OK : record_attribute_failure(container);
}

static void list_object(const char *path, const char *name, const json_t *coordinates, FILE *stream)
{
    char *group = ht_join_path(path, ".."), *object = group ? ht_join_path(group, name) : nullptr;
    if (object && !json_object_get(coordinates, object))
        fprintf(stream, "%s\n", object);
    free(object);
    free(group);
}

/* Lists the datasets that ht_hdf5_check_overwrite could not otherwise tell from a user's. */
static bool list_described_objects(const struct ht_description *description, const char *path,
                                   hid_t dataset)
{
    char *text = nullptr;
    size_t length;
    FILE *stream = description->array_count ? open_memstream(&text, &length) : nullptr;
    if (!stream)
        return description->array_count == 0;
    json_t *coordinates = ht_hdf5_find_coordinates(dataset);
    for (int i = 0; i < description->array_count; i++) {
        const struct ht_auxiliary_array *array = &description->arrays[i];
        for (int axis = -1; axis < array->rank; axis++)
            list_object(path, axis < 0 ? array->name : array->dimension_names[axis], coordinates,
                        stream);
    }
    json_decref(coordinates);
    const bool succeeded =
        fclose(stream) == 0 &&
        (length == 0 || ht_hdf5_write_text_attribute(dataset, HT_OBJECTS_ATTRIBUTE, text, true));
    free(text);
    return succeeded;
}

static bool write_description(struct ht_container *container, const struct ht_output_spec *spec,
                              const char *path, hid_t dataset)
{
    struct ht_description description;
    struct ht_error *err = container->driver.err;
    const bool succeeded =
        ht_description_create(spec, HT_DESCRIBE_AS_CF, &description, err) == HT_OK &&
        ht_hdf5_write_description(container->file, path, &description, err) &&
        list_described_objects(&description, path, dataset) &&
        (spec->input_count == 0 || ht_hdf5_write_spatial_axes(spec, dataset));
    ht_description_release(&description);
    return succeeded;
}

int ht_hdf5_write_metadata(struct ht_container *container, const struct ht_output_spec *spec)
{
    /* A join takes the input's metadata from the first shard only. */
    if (spec->options.shard.index > 0)
        return HT_OK;
    char *path = ht_join_path("/", spec->dataset);
    if (!path)
        return ht_fail_out_of_memory(container->driver.err);
    const hid_t dataset = H5Dopen2(container->file, path, H5P_DEFAULT);
    const bool succeeded = copies_objects(spec)
                               ? ht_hdf5_copy_objects(container, spec, path, dataset)
                               : write_description(container, spec, path, dataset);
    free(path);
    return ht_hdf5_close(dataset) && succeeded ? HT_OK : record_attribute_failure(container);
}

char *ht_hdf5_read_recipe(const struct ht_input *input)
{
    ht_hdf5_lock();
    char *recipe = ht_hdf5_read_text_attribute(ht_hdf5_get_dataset_id(input), HT_RECIPE_ATTRIBUTE);
    ht_hdf5_unlock();
    return recipe;
}

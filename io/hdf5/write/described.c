#include "io/hdf5/write/described.h"

#include <hdf5_hl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/json_tree.h"
#include "io/conventions/names.h"
#include "io/conventions/output.h"
#include "io/format.h"
#include "io/hdf5/write/attributes.h"
#include "io/hdf5/write/container.h"
#include "io/hdf5/write/dataset_copy.h"

static hid_t create_string_type(void)
{
    const hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, H5T_VARIABLE);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

/* For the caller to free; nullptr unless every item is a string. */
static const char **list_strings(const json_t *list)
{
    const size_t count = json_array_size(list);
    const char **strings = count ? (const char **)calloc(count, sizeof *strings) : nullptr;
    for (size_t i = 0; strings && i < count; i++) {
        strings[i] = json_string_value(json_array_get(list, i));
        if (!strings[i]) {
            free((void *)strings);
            return nullptr;
        }
    }
    return strings;
}

static bool write_text(hid_t object, const char *name, const json_t *value)
{
    const char **strings = list_strings(value);
    if (!strings) {
        char *text = json_is_string(value) ? nullptr : json_dumps(value, JSON_ENCODE_ANY);
        const bool is_written =
            (text || json_is_string(value)) &&
            ht_hdf5_write_string_attribute(object, name, text ? text : json_string_value(value));
        free(text);
        return is_written;
    }
    const hid_t type = create_string_type();
    const hid_t space = H5Screate_simple(1, &(hsize_t){json_array_size(value)}, nullptr);
    const bool is_written = ht_hdf5_write_attribute(object, name, type, space, (void *)strings);
    ht_hdf5_close(space);
    ht_hdf5_close(type);
    free((void *)strings);
    return is_written;
}

/* Finds the narrowest of int8, int64 and float64 that holds a list, or prefers `*dtype` if
 * `is_stored_value`. A string counts as a number only beside numbers, or as a stored value. */
static bool choose_dtype(const json_t *list, bool is_stored_value, enum ht_dtype *dtype)
{
    enum ht_dtype inferred = HT_I8;
    bool has_number = is_stored_value;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        long double number;
        if (!ht_json_get_number(item, &number))
            return false;
        has_number |= !json_is_string(item);
        is_stored_value &= ht_dtype_can_represent(*dtype, number);
        inferred = ht_max(inferred, json_is_boolean(item)   ? HT_I8
                                    : json_is_integer(item) ? HT_I64
                                                            : HT_F64);
    }
    *dtype = is_stored_value ? *dtype : inferred;
    return has_number && json_array_size(list) > 0;
}

static bool write_json_attribute(hid_t object, const char *name, json_t *value, enum ht_dtype dtype,
                                 enum ht_dtype stored)
{
    json_t *list = json_is_array(value) ? json_incref(value) : json_pack("[O]", value);
    const size_t count = json_array_size(list);
    const bool is_stored_value =
        ht_name_matches(name, "missing_value|valid_@(range|min|max)|flag_@(values|masks)");
    enum ht_dtype chosen = dtype;
    char *elements = calloc(count + 1, ht_dtype_get_size(HT_F64));
    const bool is_numeric = choose_dtype(list, is_stored_value, &chosen);
    for (size_t i = 0; elements && is_numeric && i < count; i++) {
        long double number;
        ht_json_get_number(json_array_get(list, i), &number);
        ht_element_store(chosen, ht_value_from_number(chosen, number),
                         elements + i * ht_dtype_get_size(chosen));
    }
    const bool is_written = is_numeric
                                ? elements && ht_hdf5_write_numeric_attribute(
                                                  object, name, chosen == dtype ? stored : chosen,
                                                  elements, json_is_array(value) ? count : 0)
                                : write_text(object, name, value);
    free(elements);
    json_decref(list);
    return is_written;
}

bool ht_hdf5_write_json_attributes(hid_t object, json_t *attributes, enum ht_dtype dtype,
                                   enum ht_dtype stored)
{
    const char *name;
    json_t *value;
    json_object_foreach (attributes, name, value)
        if (*name && !ht_hdf5_has_attribute(object, name) &&
            !write_json_attribute(object, name, value, dtype, stored))
            return false;
    return true;
}

/* Fills `elements` with the indices `leading` of an array's first axis. */
typedef int block_reader(const void *context, struct ht_interval leading, void *elements,
                         struct ht_error *);

static bool write_blocks(hid_t dataset, enum ht_dtype dtype, block_reader *read,
                         const void *context, struct ht_error *err)
{
    struct ht_hyperslab block = {.count = {1}};
    const int rank = ht_hdf5_get_dims(dataset, block.count);
    const struct ht_interval whole = {0, block.count[0]};
    const int64_t length = ht_min(ht_get_leading_block_length(rank, block.count), whole.count);
    size_t bytes = (size_t)length * ht_dtype_get_size(dtype);
    for (int axis = 1; axis < rank; axis++)
        bytes *= (size_t)block.count[axis];
    void *elements = malloc(bytes + 1);
    const hid_t type = ht_hdf5_create_type(dtype);
    bool succeeded = elements;
    for (int64_t i = 0; succeeded && bytes > 0 && i * length < whole.count; i++) {
        const struct ht_interval leading = ht_interval_get_block(whole, length, i);
        hid_t file_space = H5I_INVALID_HID, memory_space = H5I_INVALID_HID;
        block.start[0] = leading.start;
        block.count[0] = leading.count;
        succeeded = read(context, leading, elements, err) == HT_OK &&
                    ht_hdf5_select_hyperslab(dataset, &block, &file_space, &memory_space) &&
                    H5Dwrite(dataset, type, memory_space, file_space, H5P_DEFAULT, elements) >= 0;
        ht_hdf5_close(memory_space);
        ht_hdf5_close(file_space);
    }
    ht_hdf5_close(type);
    free(elements);
    return succeeded;
}

struct binned_array {
    const struct ht_resampling *resampling;
    size_t memory_bytes;
};

static int read_binned(const void *context, struct ht_interval leading, void *elements,
                       struct ht_error *err)
{
    const struct binned_array *array = context;
    return ht_resampling_read(array->resampling, leading, array->memory_bytes, elements, err);
}

bool ht_hdf5_write_binned_array(hid_t file, const char *path,
                                const struct ht_resampling *resampling, size_t memory_bytes,
                                struct ht_error *err)
{
    const hid_t type = ht_hdf5_create_type(resampling->dtype);
    const hid_t dataset = ht_hdf5_create_auxiliary_dataset(
        file, path, type, resampling->node.rank, resampling->dims, resampling->node.is_unlimited);
    const bool is_written =
        dataset >= 0 && write_blocks(dataset, resampling->dtype, read_binned,
                                     &(struct binned_array){resampling, memory_bytes}, err);
    ht_hdf5_close(type);
    return ht_hdf5_close(dataset) && is_written;
}

struct described_array {
    const struct ht_description *description;
    const struct ht_auxiliary_array *array;
};

static int read_described(const void *context, struct ht_interval leading, void *elements,
                          struct ht_error *err)
{
    const struct described_array *described = context;
    return ht_description_read_array(described->description, described->array, leading, elements,
                                     err);
}

static bool write_array(hid_t group, const struct ht_description *description,
                        const struct ht_auxiliary_array *array, struct ht_error *err)
{
    const hid_t type = array->strings ? create_string_type() : ht_hdf5_create_type(array->dtype);
    const hid_t dataset = ht_hdf5_create_auxiliary_dataset(group, array->name, type, array->rank,
                                                           array->dims, nullptr);
    const char **strings = list_strings(array->strings);
    uint64_t fill;
    ht_element_store(array->dtype, array->fill, &fill);
    const bool is_written =
        dataset >= 0 &&
        (array->strings ? strings && H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT,
                                              (void *)strings) >= 0
                        : write_blocks(dataset, array->dtype, read_described,
                                       &(struct described_array){description, array}, err)) &&
        (!array->has_fill ||
         ht_hdf5_write_numeric_attribute(dataset, "_FillValue", array->dtype, &fill, 1)) &&
        ht_hdf5_write_json_attributes(dataset, array->attributes, array->dtype, array->dtype);
    free((void *)strings);
    ht_hdf5_close(type);
    return ht_hdf5_close(dataset) && is_written;
}

/* Opens the scale of a dimension, which it creates without values unless it is a coordinate. */
static hid_t open_scale(hid_t group, const char *name, int64_t length)
{
    const bool is_coordinate = H5Lexists(group, name, H5P_DEFAULT) > 0;
    const hid_t scale =
        is_coordinate
            ? H5Dopen2(group, name, H5P_DEFAULT)
            : ht_hdf5_create_auxiliary_dataset(group, name, H5T_IEEE_F32BE, 1, &length, nullptr);
    char label[80];
    int64_t dims[H5S_MAX_RANK];
    snprintf(label, sizeof label, "This is a netCDF dimension but not a netCDF variable.%10" PRId64,
             length);
    if (ht_hdf5_get_dims(scale, dims) == 1 && dims[0] == length &&
        !ht_hdf5_has_attribute(scale, "DIMENSION_LIST") &&
        (H5DSis_scale(scale) > 0 || H5DSset_scale(scale, is_coordinate ? name : label) >= 0))
        return scale;
    ht_hdf5_close(scale);
    return H5I_INVALID_HID;
}

/* A name that an array of another shape has taken gets a suffix. */
static bool attach_dimension(hid_t group, const char *array_name, int axis, const char *name,
                             int64_t length)
{
    hid_t scale = open_scale(group, name, length);
    char *other_name = nullptr;
    if (scale < 0 && asprintf(&other_name, "%s_%" PRId64, name, length) >= 0) {
        scale = open_scale(group, other_name, length);
        free(other_name);
    }
    const hid_t dataset = H5Dopen2(group, array_name, H5P_DEFAULT);
    const bool is_attached =
        scale >= 0 && (H5DSis_scale(dataset) > 0 || ht_hdf5_attach_scale(dataset, scale, axis));
    ht_hdf5_close(dataset);
    return ht_hdf5_close(scale) && is_attached;
}

static bool write_dimensions(hid_t group, const char *name, hid_t dataset,
                             const struct ht_description *description)
{
    const bool is_netcdf = ht_is_netcdf_name(description->spec->file);
    bool has_scales = is_netcdf || description->array_count > 0, succeeded = true;
    for (int axis = 0; axis < description->rank; axis++)
        has_scales |= description->is_named[axis];
    for (int axis = 0; succeeded && has_scales && axis < description->rank; axis++) {
        const struct ht_dimension *dimension = &description->dimensions[axis];
        succeeded = attach_dimension(group, name, axis, dimension->name, dimension->size) &&
                    (is_netcdf || !description->is_named[axis] ||
                     H5DSset_label(dataset, (unsigned)axis, dimension->name) >= 0);
    }
    for (int i = 0; i < description->array_count; i++) {
        const struct ht_auxiliary_array *array = &description->arrays[i];
        for (int axis = 0; succeeded && axis < array->rank; axis++)
            succeeded = attach_dimension(group, array->name, axis, array->dimension_names[axis],
                                         array->dims[axis]);
    }
    return succeeded;
}

bool ht_hdf5_write_description(hid_t file, const char *path,
                               const struct ht_description *description, struct ht_error *err)
{
    const struct ht_output_spec *spec = description->spec;
    char *group_path = ht_join_path(path, "..");
    const hid_t group = group_path ? H5Gopen2(file, group_path, H5P_DEFAULT) : H5I_INVALID_HID;
    const hid_t dataset = H5Dopen2(file, path, H5P_DEFAULT);
    bool succeeded =
        group >= 0 && dataset >= 0 &&
        ht_hdf5_write_json_attributes(file, description->global_attributes, HT_F64, HT_F64) &&
        ht_hdf5_write_json_attributes(dataset, description->attributes, spec->dtype,
                                      ht_output_get_stored_dtype(spec));
    for (int i = 0; succeeded && i < description->array_count; i++)
        succeeded = H5Lexists(group, description->arrays[i].name, H5P_DEFAULT) > 0 ||
                    write_array(group, description, &description->arrays[i], err);
    succeeded = succeeded && write_dimensions(group, basename(path), dataset, description);
    free(group_path);
    ht_hdf5_close(group);
    return ht_hdf5_close(dataset) && succeeded;
}

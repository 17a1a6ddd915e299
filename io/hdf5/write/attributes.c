#include "io/hdf5/write/attributes.h"

#include <hdf5_hl.h>
#include <stdlib.h>
#include <string.h>

bool ht_hdf5_write_attribute(hid_t object, const char *name, hid_t type, hid_t space,
                             const void *values)
{
    const hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    const bool is_written = attribute >= 0 && H5Awrite(attribute, type, values) >= 0;
    return ht_hdf5_close(attribute) && is_written;
}

bool ht_hdf5_write_text_attribute(hid_t object, const char *name, const char *text, bool is_fixed)
{
    const hid_t type = H5Tcopy(H5T_C_S1), space = H5Screate(H5S_SCALAR);
    const bool is_written =
        H5Tset_size(type, is_fixed ? strlen(text) + !*text : H5T_VARIABLE) >= 0 &&
        (is_fixed || H5Tset_cset(type, H5T_CSET_UTF8) >= 0) &&
        ht_hdf5_write_attribute(object, name, type, space, is_fixed ? text : (const void *)&text);
    ht_hdf5_close(space);
    ht_hdf5_close(type);
    return is_written;
}

bool ht_hdf5_write_string_attribute(hid_t object, const char *name, const char *text)
{
    return ht_hdf5_write_text_attribute(object, name, text, false);
}

bool ht_hdf5_write_numeric_attribute(hid_t object, const char *name, enum ht_dtype dtype,
                                     const void *elements, hsize_t count)
{
    const hid_t type = ht_hdf5_create_type(dtype);
    const hid_t space = H5Screate_simple(count > 0, &count, nullptr);
    const bool is_written = ht_hdf5_write_attribute(object, name, type, space, elements);
    ht_hdf5_close(space);
    ht_hdf5_close(type);
    return is_written;
}

bool ht_hdf5_attach_scale(hid_t dataset, hid_t scale, int axis)
{
    return (H5DSis_scale(scale) > 0 && H5DSis_attached(dataset, scale, (unsigned)axis) > 0) ||
           H5DSattach_scale(dataset, scale, (unsigned)axis) >= 0;
}

struct ht_attribute_form ht_hdf5_get_attribute_form(hid_t object, const char *name)
{
    if (!ht_hdf5_has_attribute(object, name))
        return (struct ht_attribute_form){};
    const hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
    const hid_t type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    const struct ht_attribute_form form = {H5Sget_simple_extent_ndims(space) > 0,
                                           H5Tget_class(type) == H5T_STRING &&
                                               H5Tis_variable_str(type) == 0};
    ht_hdf5_close(space);
    ht_hdf5_close(type);
    ht_hdf5_close(attribute);
    return form;
}

void ht_hdf5_free_variable_length_values(hid_t type, hid_t space, void *values)
{
#if H5_VERSION_GE(1, 12, 0)
    H5Treclaim(type, space, H5P_DEFAULT, values);
#else
    H5Dvlen_reclaim(type, space, H5P_DEFAULT, values);
#endif
}

bool ht_hdf5_is_portable_type(hid_t type)
{
#if H5_VERSION_GE(2, 0, 0)
    if (H5Tdetect_class(type, H5T_COMPLEX) > 0)
        return false;
#endif
    return H5Tdetect_class(type, H5T_REFERENCE) <= 0;
}

hid_t ht_hdf5_create_portable_type(hid_t stored)
{
    const H5T_class_t class = H5Tget_class(stored);
    const bool is_atomic = class == H5T_INTEGER || class == H5T_FLOAT || class == H5T_STRING;
    return is_atomic ? H5Tcopy(stored) : H5Tget_native_type(stored, H5T_DIR_DEFAULT);
}

static bool copy_values(hid_t attribute, hid_t type, hid_t to, const char *name, bool as_unsigned)
{
    const hid_t space = H5Aget_space(attribute);
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    void *values = count < 0 ? nullptr : calloc((size_t)count + 1, H5Tget_size(type));
    const bool is_read = values && H5Aread(attribute, type, values) >= 0;
    if (as_unsigned && H5Tget_class(type) == H5T_INTEGER)
        H5Tset_sign(type, H5T_SGN_NONE);
    const bool is_copied = is_read && ht_hdf5_write_attribute(to, name, type, space, values);
    if (is_read)
        ht_hdf5_free_variable_length_values(type, space, values);
    free(values);
    ht_hdf5_close(space);
    return is_copied;
}

bool ht_hdf5_copy_attribute(hid_t from, hid_t to, const char *name, bool as_unsigned)
{
    const hid_t attribute = H5Aopen(from, name, H5P_DEFAULT), stored = H5Aget_type(attribute);
    const hid_t type = ht_hdf5_create_portable_type(stored);
    const bool succeeded = stored >= 0 && (!ht_hdf5_is_portable_type(stored) ||
                                           copy_values(attribute, type, to, name, as_unsigned));
    ht_hdf5_close(type);
    ht_hdf5_close(stored);
    ht_hdf5_close(attribute);
    return succeeded;
}

/* Writes attributes, and copies them between files. Call these under ht_hdf5_lock. Each returns
 * false on failure. */
#ifndef HT_IO_HDF5_WRITE_ATTRIBUTES_H
#define HT_IO_HDF5_WRITE_ATTRIBUTES_H

#include "io/hdf5/base/attribute.h"

/* A variable-length UTF-8 string, which h5py reads as `str`. */
bool ht_hdf5_write_string_attribute(hid_t object, const char *name, const char *text);
/* The same, or if `is_fixed` a fixed-length string, the only text in netCDF's classic model. */
bool ht_hdf5_write_text_attribute(hid_t object, const char *name, const char *text, bool is_fixed);
/* A vector of `count` elements, or a scalar if `count` is 0. */
bool ht_hdf5_write_numeric_attribute(hid_t object, const char *name, enum ht_dtype dtype,
                                     const void *elements, hsize_t count);
bool ht_hdf5_write_attribute(hid_t object, const char *name, hid_t type, hid_t space,
                             const void *values);

/* Does nothing if the scale is already attached. */
bool ht_hdf5_attach_scale(hid_t dataset, hid_t scale, int axis);

/* How an attribute is stored. All false if it is absent. */
struct ht_attribute_form {
    bool is_vector, is_fixed_string;
};

struct ht_attribute_form ht_hdf5_get_attribute_form(hid_t object, const char *name);

/* Skips an attribute whose type is not portable. With `as_unsigned`, a signed integer's bits are
 * stored as an unsigned one. */
bool ht_hdf5_copy_attribute(hid_t from, hid_t to, const char *name, bool as_unsigned);

/* False for references, which would dangle, and for types that HDF5 1.10 lacks. */
bool ht_hdf5_is_portable_type(hid_t type);

/* Returns a type for the same values that belongs to no file, for the caller to close. A type with
 * members is rebuilt, since a copy would keep an encoding that may be too new for the output. */
hid_t ht_hdf5_create_portable_type(hid_t stored);

void ht_hdf5_free_variable_length_values(hid_t type, hid_t space, void *values);

#endif

/* Dtypes, hyperslabs and chunks in libhdf5's terms. Call these under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_BASE_TYPES_H
#define HT_IO_HDF5_BASE_TYPES_H

#include "io/codec/bytes.h"
#include "io/hdf5/base/library.h"
#include "kernels/core/layout.h"

/* Returns a new type in native byte order, for the caller to close. */
hid_t ht_hdf5_create_type(enum ht_dtype dtype);

/* Finds the dtype that holds the values of `stored`, and returns nullptr. If there is none, returns
 * a name for those values, such as "strings". `format` may be nullptr. */
const char *ht_hdf5_find_dtype(hid_t stored, enum ht_dtype *dtype,
                               struct ht_element_format *format);

/* h5py stores booleans as an enumeration of FALSE and TRUE. */
bool ht_hdf5_is_boolean_type(hid_t type);

/* The sizes of an address, and of one value of any type, in the file that holds `object`. */
size_t ht_hdf5_get_address_size(hid_t object);
size_t ht_hdf5_get_stored_size(hid_t object, hid_t stored);

/* Gives the dimensions, and returns the rank: 0 for a scalar, and negative on failure. */
int ht_hdf5_get_dims(hid_t dataset, int64_t dims[H5S_MAX_RANK]);

void ht_hdf5_convert_to_hsize(int rank, const int64_t *from, hsize_t *to);

/* Creates two dataspaces for the caller to close: the dataset's, with `hyperslab` selected, and a
 * dense array of the same shape. The element of a scalar is always selected. False on failure. */
bool ht_hdf5_select_hyperslab(hid_t dataset, const struct ht_hyperslab *hyperslab,
                              hid_t *file_space, hid_t *memory_space);

/* Converts in place, as H5Dread would. The buffer holds `count` elements of the wider dtype. */
bool ht_hdf5_convert_elements(enum ht_dtype from, enum ht_dtype to, void *elements, size_t count);

/* The stored size of the chunk at `origin`, or 0 if it cannot be found. */
size_t ht_hdf5_get_chunk_size(hid_t dataset, int rank, const int64_t *origin);
bool ht_hdf5_read_chunk(hid_t dataset, int rank, const int64_t *origin, uint32_t *filter_mask,
                        void *buffer, size_t capacity);

#endif

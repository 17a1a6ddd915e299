/* Writes metadata that no HDF5 object holds yet, as netCDF-4 readers expect it. Call these under
 * ht_hdf5_lock. Each returns false on failure, and records only read errors in `err`. */
#ifndef HT_IO_HDF5_WRITE_DESCRIBED_H
#define HT_IO_HDF5_WRITE_DESCRIBED_H

#include "io/conventions/description.h"
#include "io/conventions/resample.h"
#include "io/hdf5/base/library.h"

/* Adds the attributes that `object` lacks. CF's lists of stored values get `dtype`, which `stored`
 * declares. A value that has no HDF5 type becomes JSON text. */
bool ht_hdf5_write_json_attributes(hid_t object, json_t *attributes, enum ht_dtype dtype,
                                   enum ht_dtype stored);

/* Creates a dataset of a binned array, without attributes. */
bool ht_hdf5_write_binned_array(hid_t file, const char *path,
                                const struct ht_resampling *resampling, size_t memory_bytes,
                                struct ht_error *err);

/* Describes the dataset at `path`. Objects that the file already has are shared. */
bool ht_hdf5_write_description(hid_t file, const char *path,
                               const struct ht_description *description, struct ht_error *err);

#endif

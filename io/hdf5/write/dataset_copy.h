/* Copies the values of a coordinate or another small dataset, of any type, between files. Call
 * these under ht_hdf5_lock.
 *
 * `from` is a path in the file of `input`, and may pass through links. `memory_bytes` is the limit
 * of --memory, or 0. */
#ifndef HT_IO_HDF5_WRITE_DATASET_COPY_H
#define HT_IO_HDF5_WRITE_DATASET_COPY_H

#include "io/conventions/resample.h"
#include "io/hdf5/base/library.h"

/* Rejects a dataset that cannot be opened, lacks a source, or cannot be copied within the limit. */
int ht_hdf5_check_dataset_copy(hid_t input, const char *from, size_t memory_bytes,
                               struct ht_error *err);

/* Creates a dataset without attributes at `to` in `file`, of all of the original or, if `crop` is
 * not nullptr, of that part. False on failure. A read error is recorded in `err`; the caller
 * reports a write error. */
bool ht_hdf5_copy_dataset(hid_t input, const char *from, const struct ht_resampling *crop,
                          hid_t file, const char *to, size_t memory_bytes, struct ht_error *err);

/* An empty dataset without filters, for the caller to close. `is_unlimited` may be nullptr. */
hid_t ht_hdf5_create_auxiliary_dataset(hid_t location, const char *path, hid_t type, int rank,
                                       const int64_t *dims, const bool *is_unlimited);

#endif

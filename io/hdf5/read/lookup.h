/* From an input's name to a dataset's path. Call these under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_READ_LOOKUP_H
#define HT_IO_HDF5_READ_LOOKUP_H

#include "io/hdf5/base/library.h"
#include "io/input.h"

/* Finds the normalized absolute path of the dataset that the spec means, for the caller to free. */
int ht_hdf5_find_dataset(hid_t file, const struct ht_input_spec *spec, char **path,
                         struct ht_error *err);

/* Records why the dataset at `path` has just failed to open. */
int ht_hdf5_report_open_failure(hid_t file, const char *file_name, const char *path,
                                struct ht_error *err);

#endif

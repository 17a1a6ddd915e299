/* Decides whether an output may replace an existing HDF5 file. */
#ifndef HT_IO_HDF5_WRITE_OVERWRITE_H
#define HT_IO_HDF5_WRITE_OVERWRITE_H

#include "io/output.h"

/* True for a regular file with HDF5's signature, and for a file that cannot be read. */
bool ht_hdf5_identify_file(const char *path);

/* Rejects the file at `path`, which messages call `name`, if even `force` must not replace it. */
int ht_hdf5_check_overwrite(const struct ht_output_spec *spec, const char *path, const char *name,
                            struct ht_error *err);

#endif

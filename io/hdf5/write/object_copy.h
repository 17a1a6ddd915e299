/* Copies the objects and attributes of an HDF5 input that still apply to an output. Call these
 * under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_WRITE_OBJECT_COPY_H
#define HT_IO_HDF5_WRITE_OBJECT_COPY_H

#include "io/hdf5/write/container.h"

/* Rejects, before any work, whatever could not be copied. */
int ht_hdf5_check_objects(const struct ht_output_spec *spec, const char *output_path,
                          struct ht_error *err);

/* `dataset` is the output dataset, at `path`. Both return false on failure. The second serves an
 * input of any format. */
bool ht_hdf5_copy_objects(struct ht_container *container, const struct ht_output_spec *spec,
                          const char *path, hid_t dataset);
bool ht_hdf5_write_spatial_axes(const struct ht_output_spec *spec, hid_t dataset);

#endif

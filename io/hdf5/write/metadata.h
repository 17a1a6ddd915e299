/* The metadata of an output: its recipe and value encoding, and the objects and attributes of its
 * first input that still apply. Call these under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_WRITE_METADATA_H
#define HT_IO_HDF5_WRITE_METADATA_H

#include "io/hdf5/write/container.h"

/* Rejects, before any work, whatever ht_hdf5_write_metadata could not write. */
int ht_hdf5_check_metadata(const struct ht_output_spec *spec, struct ht_error *err);

/* The first gives the spec's dataset its value encoding and its recipe, and the second adds the
 * rest. Objects and attributes that the file already has are not replaced. */
int ht_hdf5_write_encoding(struct ht_container *container, const struct ht_output_spec *spec);
int ht_hdf5_write_metadata(struct ht_container *container, const struct ht_output_spec *spec);

/* An entry of ht_output_format. It takes the lock itself. */
char *ht_hdf5_read_recipe(const struct ht_input *input);

#endif

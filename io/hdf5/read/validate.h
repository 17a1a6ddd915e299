/* The checks that precede any read by libhdf5. Call these under ht_hdf5_lock.
 *
 * libhdf5 reads a chunk that a corrupt index has lost as the fill value. It also does not check the
 * decoded size of a chunk, and reads past the end of a short one. */
#ifndef HT_IO_HDF5_READ_VALIDATE_H
#define HT_IO_HDF5_READ_VALIDATE_H

#include "io/hdf5/read/chunk_index.h"

/* Validates the chunk index, and each chunk of `slab` that has not been decoded before. `dataset`
 * is a handle to the reader's dataset. Returns false after recording an error. */
bool ht_hdf5_validate_chunks(const struct ht_hdf5_reader *reader, hid_t dataset,
                             const struct ht_hyperslab *slab, struct ht_error *error);

#endif

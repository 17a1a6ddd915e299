/* The chunk index of a dataset. Call these under ht_hdf5_lock.
 *
 * libhdf5's queries are unsuitable: H5Dget_chunk_info takes time linear in the chunk count,
 * H5Dchunk_iter is absent from 1.10, and both are wrong for some indexes. H5Dread_chunk is correct
 * and fast, but would copy every chunk under the lock. So the file is opened a second time, through
 * a driver that records the byte range that H5Dread_chunk requests instead of reading it. */
#ifndef HT_IO_HDF5_READ_CHUNK_INDEX_H
#define HT_IO_HDF5_READ_CHUNK_INDEX_H

#include "io/hdf5/read/reader.h"

/* True if a chunked dataset has the only kind of index without checksums. */
bool ht_hdf5_has_v1_btree(hid_t dataset);

/* Validates such an index, once, and accepts any other dataset. It decodes no chunk. Returns false
 * after recording an error. */
bool ht_hdf5_validate_chunk_index(const struct ht_hdf5_reader *reader, struct ht_error *error);

/* The `locate_chunks` of the reader's store. */
bool ht_hdf5_locate_chunks(const struct ht_hdf5_reader *reader, struct ht_interval indices,
                           struct ht_chunk_location *locations, struct ht_error *error);

#endif

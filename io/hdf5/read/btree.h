/* Validation of the version 1 B-tree, HDF5's default chunk index. It has no checksum, and libhdf5
 * treats a chunk that its search misses as never written. */
#ifndef HT_IO_HDF5_READ_BTREE_H
#define HT_IO_HDF5_READ_BTREE_H

#include "io/chunk/grid.h"
#include "io/util/file.h"

struct ht_btree {
    const struct ht_file *file;
    uint64_t base_offset; /* of address 0 in the file */
    uint64_t end_address, root_address;
    size_t node_bytes, address_bytes;
    const struct ht_chunk_grid *grid;
    size_t element_bytes; /* as stored */
};

/* Checks that a search reaches every chunk in the tree, that no node has lost entries, and that
 * nodes and chunks occupy disjoint parts of the file. Returns nullptr or the reason for failure,
 * which may be a status in `error`. `last_origin` receives the origin of the last chunk in the
 * grid, or -1 in its first coordinate if there is none. */
const char *ht_btree_validate(const struct ht_btree *tree, int64_t *last_origin,
                              struct ht_error *error);

#endif

/* A region divided into blocks that are each transferred by one task: chunks, or up to
 * HT_MAX_CONTIGUOUS_BLOCK_BYTES of elements that are close together in a contiguous file. */
#ifndef HT_IO_CHUNK_BLOCK_GRID_H
#define HT_IO_CHUNK_BLOCK_GRID_H

#include "io/chunk/grid.h"
#include "io/chunk/storage_layout.h"

enum { HT_MAX_CONTIGUOUS_BLOCK_BYTES = 2 << 20 };

struct ht_block_grid {
    struct ht_region band;
    struct ht_shape size, counts; /* the block shape, and the number of blocks along each axis */
    /* For chunks, whose regions are as in io/chunk/storage_layout.h; else nullptr. */
    const struct ht_storage_layout *storage;
    struct ht_chunk_grid chunks;
    int64_t first_chunk, frame_chunk_count; /* its index, and the chunks that cover one frame */
};

struct ht_block_grid ht_block_grid_create(const struct ht_storage_layout *storage,
                                          struct ht_region band);
struct ht_region ht_block_grid_get_region(const struct ht_block_grid *grid, int64_t index);

#endif

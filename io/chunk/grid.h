/* An array divided into chunks of equal shape. */
#ifndef HT_IO_CHUNK_GRID_H
#define HT_IO_CHUNK_GRID_H

#include <limits.h>

#include "io/chunk/hyperslab.h"

/* Chunks are indexed along the column axis first, then the row axis, so that the chunks of a band
 * have consecutive indices. */
struct ht_chunk_grid {
    int rank;
    int64_t chunk_shape[HT_MAX_RANK];
    int64_t counts[HT_MAX_RANK]; /* of chunks along each axis */
    int axes[HT_MAX_RANK];       /* in index order, fastest first */
};

void ht_chunk_grid_init(struct ht_chunk_grid *grid, const struct ht_layout *layout,
                        const int64_t *chunk_shape);

/* Indexes chunks along the last axis first instead. */
void ht_chunk_grid_init_c_order(struct ht_chunk_grid *grid, const struct ht_layout *layout,
                                const int64_t *chunk_shape);

static inline int64_t ht_chunk_grid_count_chunks(const struct ht_chunk_grid *grid)
{
    return ht_compute_product(grid->rank, grid->counts);
}

/* Returns the index of the chunk that contains an element. */
int64_t ht_chunk_grid_get_index(const struct ht_chunk_grid *grid, const int64_t *coordinates);

/* Gives the coordinates of a chunk's first element. */
void ht_chunk_grid_get_origin(const struct ht_chunk_grid *grid, int64_t index, int64_t *origin);

/* Gives `prefix` and the chunk's position in the grid, as "data/c/3/0". It is empty if too long. */
void ht_chunk_grid_format_key(const struct ht_chunk_grid *grid, int64_t index, const char *prefix,
                              char separator, char key[PATH_MAX]);

/* Counts the chunks that overlap `slab`. */
int64_t ht_chunk_grid_count_overlaps(const struct ht_chunk_grid *grid,
                                     const struct ht_hyperslab *slab);

/* Returns the chunk index of the one at `overlap_index` among those. `overlap` receives its part of
 * `slab`, with a start relative to the chunk's origin. */
int64_t ht_chunk_grid_get_overlap(const struct ht_chunk_grid *grid, const struct ht_hyperslab *slab,
                                  int64_t overlap_index, struct ht_hyperslab *overlap);

#endif

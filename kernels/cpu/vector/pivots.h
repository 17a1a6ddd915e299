/* The windows of one sorted tile; see common/ordinal.h. It is independent of the dtype. */
#ifndef HT_KERNELS_CPU_VECTOR_PIVOTS_H
#define HT_KERNELS_CPU_VECTOR_PIVOTS_H

#include "kernels/common/ordinal.h"
#include "kernels/cpu/vector/kernels.h"

#define ht_pivots_init HT_FOR_ISA(ht_pivots_init)
#define ht_pivots_start_tile HT_FOR_ISA(ht_pivots_start_tile)
#define ht_pivots_select_row HT_FOR_ISA(ht_pivots_select_row)

enum { HT_PIVOT_COLS = 32 }; /* windows whose counts are updated together */

struct ht_pivots {
    const struct ht_pass *pass;
    struct ht_rank_tile tile;
    uint8_t *is_member;
    struct ht_window_edge *edges[HT_AXIS_COUNT];
    int edge_counts[HT_AXIS_COUNT];

    /* The current tile. */
    const uint64_t *items;
    struct ht_segment *segments;
    int16_t *segment_indices; /* of each input element */
    bool has_missing;

    /* For each window of the current row. `members` are those in the pivot's segment, and a
     * remainder is the rank minus the number of members below the pivot. */
    int16_t *pivots;
    int *remainders, *valid_counts, *ranks, *pending_cols;
    uint64_t *members;
};

/* Allocates scratch for tiles up to `max_tile`. Unless the call only measures, it then prepares for
 * `self->tile`, which the caller has set. */
void ht_pivots_init(struct ht_pivots *self, struct ht_pass_call *call,
                    const struct ht_rank_tile *max_tile);

/* `items` are the valid elements in sorted order, with their packed positions in the lower halves.
 * Both it and `spare`, which the tile then uses, have room for whole segments of items. */
void ht_pivots_start_tile(struct ht_pivots *self, uint64_t *items, int count, bool has_missing,
                          void *spare);

/* Sets the tile index of each result, or -1 if it is missing. Rows of a frame must be selected in
 * order, from 0. */
void ht_pivots_select_row(struct ht_pivots *self, int z, int y, int cols, int *indices);

#endif

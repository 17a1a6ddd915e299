/* Chooses the CPU's algorithm for a minimum, maximum or median, and estimates its cost. */
#ifndef HT_KERNELS_CPU_RANK_METHOD_H
#define HT_KERNELS_CPU_RANK_METHOD_H

#include "kernels/graph/footprint.h"

enum ht_rank_method {
    HT_RANK_SEPARABLE, /* extrema of a box */
    HT_RANK_CHORDS,    /* extrema of a footprint */
    HT_RANK_SQUARE,    /* medians of 3 x 3 and 5 x 5 */
    HT_RANK_CUBE,      /* medians of 3 x 3 x 3 and 5 x 5 x 5 */
    HT_RANK_NETWORK,   /* any rank of another small window */
    HT_RANK_HISTOGRAM, /* any rank of a rectangle of 8-bit elements */
    HT_RANK_ORDINAL    /* any rank of any window */
};

enum ht_rank_method ht_choose_rank_method(const struct ht_pass *pass, int vector_bytes);

/* The windows, one below the other, that a built network processes together. */
int ht_choose_group_rows(const struct ht_pass *pass);

/* True for the medians whose method may not accept a reshaped array. */
bool ht_uses_rank_tiles(const struct ht_pass *pass);

/* The operations of cost.c on each element of a block, with or without its
 * halo. */
double ht_estimate_rank_operations(const struct ht_pass *pass, bool is_with_halo);

#endif

/* Rewrites a graph so that the CPU computes the same bits with fewer scratch buffers. Passes and
 * programs absorb adjacent conversions, so a row is converted while it is in L1. Minima, maxima and
 * medians of integers need none: they run on the stored elements, of which a vector also holds
 * more. */
#ifndef HT_KERNELS_CPU_FUSION_H
#define HT_KERNELS_CPU_FUSION_H

#include "kernels/graph/graph.h"

/* `graph` borrows its ports and weights from the original. The caller frees `nodes`. */
struct ht_fused_graph {
    struct ht_graph graph;
    struct ht_node *nodes;
};

/* If allocation fails, `nodes` is nullptr and `graph` is the original, which must not be run. */
struct ht_fused_graph ht_fuse_graph(const struct ht_graph *original);

/* Whether fusion makes every pass run on stored integers of up to 32 bits. */
bool ht_can_keep_integers(const struct ht_graph *graph);

#endif

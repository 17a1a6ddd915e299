/* The partition of a band into blocks. One thread runs the whole graph on a block. */
#ifndef HT_KERNELS_CPU_BLOCKS_H
#define HT_KERNELS_CPU_BLOCKS_H

#include "kernels/graph/graph.h"

/* Returns the block shape for bands up to `band`. It has the graph's depth. */
struct ht_shape ht_cpu_choose_block_shape(const struct ht_graph *graph, struct ht_shape band);

/* Returns `block`, or a shape within it if that lets the threads finish this band sooner. */
struct ht_shape ht_cpu_balance_block_shape(const struct ht_graph *graph, struct ht_shape block,
                                           struct ht_region band, int thread_count);

int64_t ht_cpu_count_blocks(struct ht_region band, struct ht_shape block);
struct ht_region ht_cpu_get_block(struct ht_region band, struct ht_shape block, int64_t index);

#endif

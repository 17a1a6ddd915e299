/* The CPU's cost model. It affects plans and block shapes, never results. */
#ifndef HT_KERNELS_CPU_COST_H
#define HT_KERNELS_CPU_COST_H

#include "kernels/graph/graph.h"

/* Seconds on one core for each output element, without halos. */
double ht_cpu_estimate_element_seconds(const struct ht_graph *graph);

/* The relative cost of each output element in blocks of this shape, with halos and row overhead. */
double ht_cpu_estimate_block_cost(const struct ht_graph *graph, struct ht_shape block);

#endif

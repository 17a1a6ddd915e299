/* Runs a graph on one band with a backend's kernels. Every backend uses this one order of work. */
#ifndef HT_KERNELS_GRAPH_EXECUTOR_H
#define HT_KERNELS_GRAPH_EXECUTOR_H

#include "kernels/graph/graph.h"

HT_BEGIN_C

/* Elides unnecessary conversions, and assigns each remaining result to an output view or to a
 * scratch buffer, which is reused after its last consumer. A backend that fuses conversions into
 * passes marks them `is_elided` in its copy of the graph, and calls this again. */
void ht_executor_assign_buffers(struct ht_graph *graph);

/* For any band up to this shape. It is 0 if one node does all the work. */
size_t ht_executor_get_scratch_bytes(const struct ht_graph *graph, struct ht_shape band);

/* The band is the region of outputs[0]. Each output view has its ht_graph_get_output_region, and
 * each input view contains its region of ht_graph_get_input_regions. Only the kernels access
 * elements, so the views and `scratch` (aligned to 256 bytes) may be device memory. */
void ht_execute_graph(const struct ht_graph *graph, const struct ht_kernels *kernels, void *context,
                      const struct ht_array_view *inputs, const struct ht_array_view *outputs,
                      void *scratch);

HT_END_C
#endif

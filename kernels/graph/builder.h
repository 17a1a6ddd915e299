/* Builds a graph node by node, starting from a zeroed struct ht_graph.
 *
 * The functions that add a node return its index. Once `err` holds an error they add nothing and
 * return 0, so only the status of ht_graph_finalize needs checking. */
#ifndef HT_KERNELS_GRAPH_BUILDER_H
#define HT_KERNELS_GRAPH_BUILDER_H

#include "kernels/core/status.h"
#include "kernels/graph/graph.h"

HT_BEGIN_C

/* `node` holds an operation, its inputs and its parameters. The graph takes ownership of its
 * weights, even on failure. */
int ht_graph_add_node(struct ht_graph *graph, struct ht_node node, struct ht_error *err);

/* Adds an input without decoding it, for a graph that `copies_bits`. */
int ht_graph_add_stored_input(struct ht_graph *graph, struct ht_shape shape,
                              const struct ht_value_encoding *encoding, struct ht_error *err);

/* Adds a stored input, and returns the node that decodes it to `dtype`: HT_F32, HT_F64, or the
 * input's own dtype if that is a 64-bit integer. */
int ht_graph_add_input(struct ht_graph *graph, struct ht_shape shape,
                       const struct ht_value_encoding *encoding, enum ht_dtype dtype,
                       struct ht_error *err);

/* Converts to HT_F32 or HT_F64. Returns `input` if it already has that dtype. */
int ht_graph_add_conversion(struct ht_graph *graph, int input, enum ht_dtype dtype,
                            struct ht_error *err);

/* Stores the result of node `input` with the dtype, packing and fill value of `encoding`. */
void ht_graph_add_output(struct ht_graph *graph, int input,
                         const struct ht_value_encoding *encoding, struct ht_error *err);

int ht_graph_finalize(struct ht_graph *graph, struct ht_error *err);

/* Also required after a failure. */
void ht_graph_release(struct ht_graph *graph);

HT_END_C
#endif

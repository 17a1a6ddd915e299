/* The reference implementation: it recomputes elements of a graph in double, each with a bound on
 * the error of correct kernels, and compares stored elements with that. It shares no arithmetic,
 * padding or conversion code with the kernels. */
#ifndef HT_KERNELS_REFERENCE_REFERENCE_H
#define HT_KERNELS_REFERENCE_REFERENCE_H

#include "kernels/core/status.h"
#include "kernels/graph/graph.h"

HT_BEGIN_C

struct ht_mismatch {
    int64_t frame, row, col;
    char text[256]; /* names the element and both values */
    int output_index;
};

/* Checks every element of `outputs`; the views are as for ht_execute_graph. The first wrong element
 * returns HT_MISMATCH and fills `mismatch`, from which the caller records an error. Any other
 * failure is recorded in `err`. Polls `err`, and may create OpenMP tasks. */
int ht_reference_check(const struct ht_graph *graph, const struct ht_array_view *inputs,
                       const struct ht_array_view *outputs, struct ht_mismatch *mismatch,
                       struct ht_error *err);

struct ht_reference_cost {
    double seconds; /* estimated, on one core */
    size_t bytes;   /* at most */
};

/* Of checking a band of this shape at any position. */
struct ht_reference_cost ht_reference_estimate_shape_cost(const struct ht_graph *graph,
                                                          struct ht_shape band);
/* Of checking this band, which is less at the array's edges. */
struct ht_reference_cost ht_reference_estimate_region_cost(const struct ht_graph *graph,
                                                           struct ht_region band);

HT_END_C
#endif

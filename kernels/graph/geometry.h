/* Where the elements of a graph's output lie in its input, after binning and --region. */
#ifndef HT_KERNELS_GRAPH_GEOMETRY_H
#define HT_KERNELS_GRAPH_GEOMETRY_H

#include "kernels/graph/spec.h"

/* Along each axis, output index i stands for the `steps` input indices from starts + i * steps, or
 * for fewer at the axis's end. */
struct ht_geometry {
    struct ht_layout layout; /* of the output */
    int64_t starts[HT_MAX_RANK], steps[HT_MAX_RANK];
};

/* `spec` must hold no reduction. --region keeps every block that it overlaps. */
int ht_compute_geometry(const struct ht_graph_spec *spec, const struct ht_layout *input,
                        struct ht_geometry *geometry, struct ht_error *err);

/* The indices that --region keeps of `axis`. It is a usage error if there are none. */
int ht_resolve_slice(const struct ht_graph_spec *spec, const struct ht_layout *input, int axis,
                     struct ht_interval *kept, struct ht_error *err);

/* Crops node `input`, which holds the result of all steps for the whole array. */
int ht_graph_add_region(struct ht_graph *graph, int input, const struct ht_layout *input_layout,
                        const struct ht_geometry *geometry, struct ht_error *err);

#endif

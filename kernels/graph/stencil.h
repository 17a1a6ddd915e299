/* The windows and exact weights of the steps that are one stencil. */
#ifndef HT_KERNELS_GRAPH_STENCIL_H
#define HT_KERNELS_GRAPH_STENCIL_H

#include "kernels/graph/spec.h"

/* One step in the course of being added to a graph. */
struct ht_step_builder {
    struct ht_graph *graph;
    const struct ht_graph_spec *spec;
    const struct ht_step *step;
    enum ht_filtered_axes axes;
    enum ht_dtype pad_dtype;
    const char *name; /* of the step that the user gave, for messages */
    bool is_flipped;  /* the window of a minimum or maximum is reflected through its centre */
    struct ht_error *err;
};

/* Sets each pass's kind, window sizes, exact weights, footprint and epilogue. The stencil owns the
 * weights and footprints, even after a failure. */
int ht_stencil_build(const struct ht_step_builder *builder, struct ht_stencil *stencil);

/* Adds that stencil with the spec's edges and missing-value rules, and returns the last node. */
int ht_add_stencil_step(const struct ht_step_builder *builder, int input);

/* An input that is padded for a step's window along the axes with the odd edge, so that no window
 * of an original element reaches the new edge. */
struct ht_padded_input {
    int node;
    bool is_padded;
    struct ht_padding padding;
    struct ht_graph_spec spec; /* for stencils on `node`: it has no odd edge */
};

void ht_add_odd_padding(const struct ht_step_builder *builder, int input,
                        struct ht_padded_input *padded);
/* Crops `result`, which has the padded shape, to the original one. */
int ht_remove_odd_padding(const struct ht_step_builder *builder,
                          const struct ht_padded_input *padded, int result);

/* Frees the weights and footprints. */
void ht_stencil_release(const struct ht_stencil *stencil);

/* The Gaussian's radius along the axis with this list index. */
int ht_compute_gaussian_radius(const struct ht_step_builder *builder, int index);

/* Sobel, the Gaussian and its derivatives, with the spec's cell sizes; and the terrain steps. */
int ht_add_derivative_step(const struct ht_step_builder *builder, int input);
int ht_add_terrain_step(const struct ht_step_builder *builder, int input);

#endif

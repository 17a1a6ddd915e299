/* Rounds weights to a pass's dtype, and derives the pass's properties from them. */
#ifndef HT_KERNELS_GRAPH_WEIGHTS_H
#define HT_KERNELS_GRAPH_WEIGHTS_H

#include "kernels/core/status.h"
#include "kernels/graph/graph.h"

/* Memory for `count` exact weights and their rounded copies; free() releases both. */
double *ht_allocate_weights(int64_t count, struct ht_error *err);

/* Records an error if `weight` overflows `dtype`. */
void ht_check_weight(double weight, enum ht_dtype dtype, struct ht_error *err);

double ht_sum_weights(const double *weights, int count);

/* Sets the pass's rounded weights, `full_weight` and `flat_weight` for its dtype. */
void ht_pass_round_weights(struct ht_pass *pass, struct ht_error *err);

/* Of the 2-D weights of a pass. For a pass without weights, `positive` and `smallest` are 1. */
struct ht_weight_summary {
    double positive, negative; /* sums of magnitudes */
    double smallest;           /* the least magnitude but 0; itself 0 if it underflows a double */
    double centre;             /* at the output element's own position */
    bool has_negative;         /* in the mask or along either axis */
};

struct ht_weight_summary ht_pass_summarize_weights(const struct ht_pass *pass);

/* The stencil's result for an input of ones. */
double ht_stencil_compute_constant_gain(const struct ht_stencil *stencil);

#endif

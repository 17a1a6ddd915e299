/* The state of a reduction, shared by its source and its passes. */
#ifndef HT_SCHEDULER_REDUCE_REDUCTION_H
#define HT_SCHEDULER_REDUCE_REDUCTION_H

#include "scheduler/reduce/sink.h"
#include "scheduler/resources.h"

struct ht_reduction {
    struct ht_source source;
    struct ht_graph graph;
    struct ht_source *sources[HT_MAX_INPUTS];
    bool forwards_input; /* the terms are the first source's stored elements */
    struct ht_reduced_axes axes;
    struct ht_box whole; /* all terms */
    struct ht_reduction_rules rules;
    struct ht_layout result_layout;

    struct ht_array_view prepared; /* its `data` is nullptr if nothing is */
    bool is_prepared_verified;     /* well enough for the default verification */
};

/* Computes the results in `view`, whose region may wrap. If `resources` is nullptr, it reads with
 * `read_reference` on the calling thread, and compares every term and result with the reference. */
int ht_reduction_compute(const struct ht_reduction *reduction, const struct ht_array_view *view,
                         const struct ht_resources *resources, struct ht_error *err);

/* The frames that a reference pass reads at once, at least. */
int64_t ht_reduction_get_reference_frames(const struct ht_reduction *reduction);

#endif

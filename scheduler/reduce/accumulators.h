/* The running state of many results of a reduction. Each result has one or several lanes, and each
 * lane takes its terms in order, so the bits do not depend on how calls divide them. */
#ifndef HT_SCHEDULER_REDUCE_ACCUMULATORS_H
#define HT_SCHEDULER_REDUCE_ACCUMULATORS_H

#include "scheduler/verify/reduction.h"

/* The arrays have one entry for each lane of each result, or are nullptr if the method needs none.
 */
struct ht_accumulators {
    const struct ht_reduction_rules *rules;
    int64_t lane_count;
    int64_t line_length; /* with several lanes, term i of each line goes to lane i % lane_count */
    double *sums, *squares;
    double *shifts;          /* the first valid term, from which a deviation's terms are counted */
    int64_t *missing_counts; /* its pages stay untouched while no term is missing */
    char *values;            /* the extrema, or all terms of each median, in the terms' dtype */
    void *memory;
    size_t memory_bytes;
};

/* Term t of lane `first_lane` + i is element i + t * `stride` of `data`. */
struct ht_terms {
    const void *data;
    int64_t first_lane, lane_count;
    int64_t count, stride;
};

size_t ht_accumulators_get_lane_bytes(const struct ht_reduction_rules *rules);

/* `rules`, `lane_count` and `line_length` must be set. Returns false without memory. */
bool ht_accumulators_allocate(struct ht_accumulators *accumulators, int64_t result_count);
void ht_accumulators_release(struct ht_accumulators *accumulators);

/* For every method but the median, whose terms the caller copies to `values`. */
void ht_accumulators_add(const struct ht_accumulators *accumulators, struct ht_terms terms);

/* Stores these results at their indices in `results`. */
void ht_accumulators_finalize(const struct ht_accumulators *accumulators,
                              struct ht_interval indices, void *results);

#endif

/* The reference's aggregates of many elements, for binning and reductions. */
#ifndef HT_KERNELS_REFERENCE_AGGREGATE_H
#define HT_KERNELS_REFERENCE_AGGREGATE_H

#include "kernels/graph/bin.h"
#include "kernels/reference/evaluator.h"

/* A summary of the elements so far, in any order. Zeroed, it has none. */
struct ht_aggregator {
    int64_t count, missing_count;             /* the first is of valid elements */
    long double sum, magnitude;               /* the second is the sum of absolute values */
    long double shifted_sum, shifted_squares; /* of the differences from `first` */
    double first, total_error, max_error;
    struct ht_bounded_value min, max;
    struct ht_bounded_value *elements; /* room for all of them, if the method sorts; else nullptr */
};

void ht_aggregator_add(struct ht_aggregator *summary, struct ht_bounded_value element);

/* The result before it is rounded to its dtype. */
struct ht_bounded_value ht_aggregator_finalize(const struct ht_aggregator *summary,
                                               enum ht_aggregate method, bool spreads_missing);

ht_row_evaluation ht_reference_bin_row;

/* The memory of that, for a row of `cols` results. */
size_t ht_reference_get_bin_bytes(const struct ht_bin *bin, int64_t cols);

#endif

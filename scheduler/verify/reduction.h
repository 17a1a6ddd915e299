/* Checks results of a reduction against the reference, from their terms as those pass. */
#ifndef HT_SCHEDULER_VERIFY_REDUCTION_H
#define HT_SCHEDULER_VERIFY_REDUCTION_H

#include "kernels/core/status.h"
#include "kernels/graph/bin.h"

struct ht_reduction_rules {
    enum ht_aggregate method;
    bool spreads_missing;
    int64_t term_count; /* of each result */
    /* Neither is packed or has a range, or more than one nodata value. */
    struct ht_value_encoding terms, results;
};

struct ht_reduction_check;

size_t ht_reduction_check_get_result_bytes(const struct ht_reduction_rules *rules);

/* Returns nullptr without memory. Free it with free(). `rules` must outlive it. */
struct ht_reduction_check *ht_reduction_check_create(const struct ht_reduction_rules *rules,
                                                     int64_t result_count);

/* Adds `count` adjacent terms, in any order of calls: term i to result `index` + i * `step`. */
void ht_reduction_check_add(struct ht_reduction_check *check, int64_t index, int64_t step,
                            const void *terms, int64_t count);

/* Records HT_MISMATCH unless `stored` is right for result `index`. */
int ht_reduction_check_result(const struct ht_reduction_check *check, int64_t index,
                              const void *stored, struct ht_error *err);

#endif

/* Which regions an output verification checks, and on how many threads. */
#ifndef HT_SCHEDULER_VERIFY_REGIONS_H
#define HT_SCHEDULER_VERIFY_REGIONS_H

#include "scheduler/verify/verify.h"

struct ht_verification_plan {
    bool is_exhaustive;    /* the regions are tiles that cover the domain, rather than samples */
    struct ht_shape shape; /* of each; the last tile along an axis may be smaller */
    int64_t count;
    int64_t required_count; /* the other regions are skipped after `timeout_seconds` */
    double timeout_seconds;
    int concurrent_count; /* regions that fit in memory together */
    int thread_count;
};

/* Fails if the memory budget is too small, and states the size needed. */
int ht_plan_verification(const struct ht_output_verification *verification,
                         struct ht_verification_plan *plan, struct ht_error *err);

struct ht_region ht_get_verification_region(const struct ht_output_verification *verification,
                                            const struct ht_verification_plan *plan, int64_t index);

/* The number of leading regions of `plan` that `progress` covers. Its regions may differ in shape.
 */
int64_t ht_count_verified_regions(const struct ht_output_verification *verification,
                                  const struct ht_verification_plan *plan,
                                  const struct ht_verification_progress *progress);

#endif

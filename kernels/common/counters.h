/* Sums of conversion counters. */
#ifndef HT_KERNELS_COMMON_COUNTERS_H
#define HT_KERNELS_COMMON_COUNTERS_H

#include "kernels/graph/kernels.h"

HT_INLINE void ht_add_counters(struct ht_conversion_counters *total,
                               const struct ht_conversion_counters *part)
{
    total->clamped += part->clamped;
    total->fill_collisions += part->fill_collisions;
    total->unmarked_missing += part->unmarked_missing;
}

#endif

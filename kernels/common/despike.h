#ifndef HT_KERNELS_COMMON_DESPIKE_H
#define HT_KERNELS_COMMON_DESPIKE_H

#include "kernels/graph/kernels.h"

/* The result for one element of a 64-bit integer dtype, and the median of its window. */
HT_INLINE uint64_t ht_despike_element(const struct ht_despike *despike, enum ht_dtype dtype,
                                      uint64_t element, uint64_t median)
{
    const bool is_missing =
        despike->has_nodata && (element == despike->nodata.u64 || median == despike->nodata.u64);
    const bool is_above = dtype == HT_U64 ? element > median : (int64_t)element > (int64_t)median;
    return is_missing || (is_above ? element - median : median - element) > despike->threshold
               ? median
               : element;
}

#endif

/* Statistics of a band or of a union of bands. They are exact, and independent of the device, the
 * tiling and the order of merging. */
#ifndef HT_KERNELS_CORE_STATISTICS_H
#define HT_KERNELS_CORE_STATISTICS_H

#include "kernels/core/dtype.h"

/* A zeroed struct describes an empty region. */
struct ht_band_statistics {
    /* NaN or nodata elements of all inputs, excluding the halo. Only the first output of a graph
     * counts them, and only if no node crops. */
    int64_t missing_input_count;
    int64_t missing_output_count; /* NaN, or integers equal to the output's fill value */
    int64_t valid_count;          /* all other output elements */
    /* Of the valid output as stored, so before unpacking. Infinities count, and -0 is reported as
     * +0. Both are 0 if `valid_count` is 0. */
    union ht_value minimum, maximum;
    uint64_t checksum; /* of the stored output; see checksum.h */
};

HT_INLINE bool ht_value_is_less(enum ht_dtype dtype, union ht_value a, union ht_value b)
{
    return dtype == HT_U64 ? a.u64 < b.u64 : dtype == HT_I64 ? a.i64 < b.i64 : a.real < b.real;
}

/* Adds the statistics of a disjoint region to `total`. `dtype` is that of the output. */
HT_INLINE void ht_merge_statistics(struct ht_band_statistics *total,
                                   const struct ht_band_statistics *part, enum ht_dtype dtype)
{
    if (part->valid_count > 0) {
        if (total->valid_count == 0 || ht_value_is_less(dtype, part->minimum, total->minimum))
            total->minimum = part->minimum;
        if (total->valid_count == 0 || ht_value_is_less(dtype, total->maximum, part->maximum))
            total->maximum = part->maximum;
    }
    total->missing_input_count += part->missing_input_count;
    total->missing_output_count += part->missing_output_count;
    total->valid_count += part->valid_count;
    total->checksum += part->checksum;
}

#endif

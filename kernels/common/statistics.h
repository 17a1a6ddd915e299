/* The contribution of one element to a struct ht_band_statistics. */
#ifndef HT_KERNELS_COMMON_STATISTICS_H
#define HT_KERNELS_COMMON_STATISTICS_H

#include "kernels/common/convert.h"
#include "kernels/core/checksum.h"
#include "kernels/core/statistics.h"

/* Whether a value from ht_load_value counts in `missing_input_count`. */
HT_INLINE bool ht_is_missing_input(const struct ht_value_encoding *encoding, enum ht_dtype dtype,
                                   union ht_value stored)
{
    return ht_is_nodata(encoding, dtype, stored) |
           (!ht_dtype_is_integer(dtype) && isnan(stored.real));
}

/* Returns the statistics of the output element `data[index]`, which is at `array_index` in the
 * whole array in C order. `fill` is the fill value of an integer output, or nullptr. */
HT_INLINE struct ht_band_statistics ht_compute_element_statistics(enum ht_dtype dtype,
                                                                  const union ht_value *fill,
                                                                  const void *data, int64_t index,
                                                                  int64_t array_index)
{
    const size_t size = ht_dtype_get_size(dtype);
    uint64_t bits = 0;
    if (size == 8)
        bits = ((const uint64_t *)data)[index];
    else if (size == 4)
        bits = ((const uint32_t *)data)[index];
    else
        bits = size == 2 ? ((const uint16_t *)data)[index] : ((const uint8_t *)data)[index];
    union ht_value value = ht_load_value(dtype, data, index);
    const bool is_missing = ht_dtype_is_integer(dtype)
                                ? fill && ht_value_equals(dtype, value, *fill)
                                : isnan(value.real) != 0;
    if (is_missing || (!ht_dtype_is_int64(dtype) && value.real == 0))
        value.u64 = 0;
    const struct ht_band_statistics statistics = {
        0, is_missing, !is_missing, value, value, ht_checksum_element(array_index, bits, size)};
    return statistics;
}

#endif

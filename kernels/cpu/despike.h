#ifndef HT_KERNELS_CPU_DESPIKE_H
#define HT_KERNELS_CPU_DESPIKE_H

#include "kernels/common/despike.h"

/* The `despike` of struct ht_kernels. */
static inline void ht_cpu_despike(void *, const struct ht_despike *despike,
                                  const struct ht_array_view *in, const struct ht_array_view *out)
{
    const struct ht_region region = out->region;
    for (int64_t i = 0; i < region.frames.count * region.rows.count; i++) {
        const uint64_t *elements =
            ht_view_get_row(in, i / region.rows.count, i % region.rows.count);
        uint64_t *results = ht_view_get_row(out, i / region.rows.count, i % region.rows.count);
        for (int64_t col = 0; col < region.cols.count; col++)
            results[col] = ht_despike_element(despike, out->dtype, elements[col], results[col]);
    }
}

#endif

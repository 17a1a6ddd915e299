/* Band statistics of array views in host memory. */
#ifndef HT_KERNELS_CPU_STATISTICS_H
#define HT_KERNELS_CPU_STATISTICS_H

#include "kernels/core/region.h"
#include "kernels/core/statistics.h"

enum { HT_MAX_VECTOR_BYTES = 64 };

/* The statistics of some output elements, in the form that vector kernels update. */
struct ht_statistics_accumulator {
    /* The range in each SIMD lane, as stored elements. */
    alignas(HT_MAX_VECTOR_BYTES) unsigned char minima[HT_MAX_VECTOR_BYTES],
        maxima[HT_MAX_VECTOR_BYTES];
    int64_t element_count, missing_count;
    uint64_t checksum;

    enum ht_dtype dtype;
    const union ht_value *fill; /* the value of missing integers, or nullptr */
    struct ht_shape array_shape;
    const uint32_t *word_keys; /* HT_CHECKSUM_PAGE_WORDS entries */
};

struct ht_statistics_accumulator ht_statistics_create_accumulator(enum ht_dtype dtype,
                                                                  struct ht_shape array_shape,
                                                                  const union ht_value *fill);

/* `missing_input_count` is 0 in the result. */
struct ht_band_statistics ht_statistics_reduce_lanes(const struct ht_statistics_accumulator *);

/* Returns the statistics of an output view, on the calling thread; `missing_input_count` is 0.
 * `fill` is the fill value of an integer output, or nullptr. */
struct ht_band_statistics ht_compute_view_statistics(const struct ht_array_view *view,
                                                     struct ht_shape array_shape,
                                                     const union ht_value *fill);

#endif

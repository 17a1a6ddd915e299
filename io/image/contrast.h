/* Chooses the range of values that a palette spans. */
#ifndef HT_IO_IMAGE_CONTRAST_H
#define HT_IO_IMAGE_CONTRAST_H

#include <stdint.h>

enum { HT_MAX_SAMPLE_SIZE = 1 << 16 };

struct ht_range {
    double low, high;
};

/* A uniform random sample of any number of values. Zero-initialized, it is empty. */
struct ht_sample {
    int64_t value_count;
    uint64_t rng_state;
    struct ht_range extremes;
    double values[HT_MAX_SAMPLE_SIZE];
};

/* Ignores values that are not finite. The same values in the same order give the same sample. */
void ht_sample_add_values(struct ht_sample *sample, const double *values, int64_t count);

/* Returns the 1st to the 99th percentile, so that outliers do not reduce the contrast, or the
 * extremes if those are equal. A centred range is widened until 0 is its middle. */
struct ht_range ht_sample_compute_range(struct ht_sample *sample, bool is_centred);

/* Writes clamped palette indices. The value of a single-valued range gets the middle index. */
void ht_range_map_to_levels(struct ht_range range, const double *values, int64_t count,
                            uint8_t *levels);

#endif

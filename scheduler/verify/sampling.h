/* Seeded choice of sample positions: the same run checks the same elements every time. */
#ifndef HT_SCHEDULER_VERIFY_SAMPLING_H
#define HT_SCHEDULER_VERIFY_SAMPLING_H

#include <xxhash.h>

#include "kernels/core/region.h"

struct ht_sampler {
    uint64_t state;
};

static inline struct ht_sampler ht_sampler_create(struct ht_region region, int64_t seed)
{
    return (struct ht_sampler){XXH3_64bits_withSeed(&region, sizeof region, (uint64_t)seed)};
}

/* In [0, limit). */
static inline int64_t ht_sample_integer(struct ht_sampler *sampler, int64_t limit)
{
    sampler->state = XXH3_64bits(&sampler->state, sizeof sampler->state);
    return (int64_t)(sampler->state % (uint64_t)limit);
}

enum ht_sample_position { HT_AT_START, HT_AT_END, HT_AT_BOUNDARY, HT_AT_RANDOM };

/* Up to `count` consecutive elements of `domain`, whose band boundaries are `period` apart. */
static inline struct ht_interval ht_sample_interval(struct ht_sampler *sampler,
                                                    struct ht_interval domain, int64_t count,
                                                    enum ht_sample_position position,
                                                    int64_t period)
{
    count = ht_min(count, domain.count);
    const int64_t max_offset = domain.count - count;
    int64_t offset = position == HT_AT_START ? 0 : max_offset;
    if (position == HT_AT_BOUNDARY && period > 0 && period < domain.count) {
        const int64_t band_index = 1 + ht_sample_integer(sampler, (domain.count - 1) / period);
        offset = band_index * period - (count + ht_sample_integer(sampler, 2)) / 2;
    } else if (position == HT_AT_BOUNDARY || position == HT_AT_RANDOM) {
        offset = ht_sample_integer(sampler, max_offset + 1);
    }
    return (struct ht_interval){domain.start + ht_clamp(offset, 0, max_offset), count};
}

#endif

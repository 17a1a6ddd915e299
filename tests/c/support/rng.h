/* A seeded random number generator (SplitMix64) that is the same on every machine. */
#ifndef HT_TESTS_C_SUPPORT_RNG_H
#define HT_TESTS_C_SUPPORT_RNG_H

#include "kernels/core/hash.h"

struct rng {
    uint64_t state;
};

static inline uint64_t rng_generate_bits(struct rng *rng)
{
    rng->state += 0x9e3779b97f4a7c15U;
    return ht_mix64(rng->state);
}

/* Both ends are included. */
static inline int rng_generate_integer(struct rng *rng, int64_t min, int64_t max)
{
    return (int)(min + (int64_t)(rng_generate_bits(rng) % (uint64_t)(max - min + 1)));
}

static inline double rng_generate_fraction(struct rng *rng)
{
    return (double)(rng_generate_bits(rng) >> 11) * 0x1p-53;
}

static inline bool rng_is_one_in(struct rng *rng, int count)
{
    return rng_generate_integer(rng, 1, count) == 1;
}

#endif

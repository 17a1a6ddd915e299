#include "io/image/contrast.h"

#include <math.h>
#include <stdlib.h>

#include "io/image/palette.h"

static const double TAIL_FRACTION = 0.01;
/* Means of equal elements differ by rounding, which must not be stretched into a pattern. */
static const double ROUNDING_FRACTION = 1e-14;

static void add_value(struct ht_sample *sample, double value)
{
    if (!sample->value_count || value < sample->extremes.low)
        sample->extremes.low = value;
    if (!sample->value_count || value > sample->extremes.high)
        sample->extremes.high = value;

    /* Reservoir sampling. The multiplier and increment are Knuth's for 64 bits. */
    sample->rng_state = sample->rng_state * 6364136223846793005U + 1442695040888963407U;
    uint64_t slot = sample->value_count++;
    if (slot >= HT_MAX_SAMPLE_SIZE)
        slot = (uint64_t)((unsigned __int128)sample->rng_state * sample->value_count >> 64);
    if (slot < HT_MAX_SAMPLE_SIZE)
        sample->values[slot] = value;
}

void ht_sample_add_values(struct ht_sample *sample, const double *values, int64_t count)
{
    for (int64_t index = 0; index < count; index++)
        if (isfinite(values[index]))
            add_value(sample, values[index]);
}

static int compare_values(const void *a, const void *b)
{
    const double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static bool is_nearly_equal(double a, double b)
{
    return fabs(a - b) <= ROUNDING_FRACTION * fabs(a);
}

struct ht_range ht_sample_compute_range(struct ht_sample *sample, bool is_centred)
{
    if (!sample->value_count)
        return (struct ht_range){0, 0};
    const int64_t count =
        sample->value_count < HT_MAX_SAMPLE_SIZE ? sample->value_count : HT_MAX_SAMPLE_SIZE;
    qsort(sample->values, count, sizeof *sample->values, compare_values);
    const int64_t tail = (int64_t)(TAIL_FRACTION * (double)(count - 1));
    struct ht_range range = {sample->values[tail], sample->values[count - 1 - tail]};
    if (is_nearly_equal(range.low, range.high))
        range = sample->extremes;
    if (is_nearly_equal(range.low, range.high))
        range.high = range.low;

    const double magnitude = fmax(fabs(range.low), fabs(range.high));
    return is_centred ? (struct ht_range){-magnitude, magnitude} : range;
}

static double compute_fraction(struct ht_range range, double value)
{
    if (range.low == range.high)
        return is_nearly_equal(range.low, value) ? 0.5 : value > range.low;
    /* The operands are halved so that their differences cannot overflow. */
    const double fraction = (value / 2 - range.low / 2) / (range.high / 2 - range.low / 2);
    return fraction > 0 ? (fraction < 1 ? fraction : 1) : 0;
}

void ht_range_map_to_levels(struct ht_range range, const double *values, int64_t count,
                            uint8_t *levels)
{
    for (int64_t index = 0; index < count; index++)
        levels[index] =
            isnan(values[index])
                ? HT_MISSING_LEVEL
                : (uint8_t)lrint(compute_fraction(range, values[index]) * (HT_LEVEL_COUNT - 1));
}

#include "io/image/ticks.h"

#include <math.h>
#include <stdio.h>

#include "kernels/core/region.h"

/* The value of `to` where `from`, which is monotonic, has the value `position`. */
static double interpolate_samples(const double *from, const double *to, int count, double position)
{
    int i = 0;
    while (i + 2 < count && (position > from[i + 1]) == (from[1] > from[0]))
        i++;
    return to[i] + (position - from[i]) / (from[i + 1] - from[i]) * (to[i + 1] - to[i]);
}

static double get_value(const struct ht_scale *scale, double fraction)
{
    const double value =
        interpolate_samples(scale->fractions, scale->values, scale->sample_count, fraction);
    return scale->is_logarithmic ? exp10(value) : value;
}

static struct ht_tick create_tick(const struct ht_scale *scale, double value, int digit_count)
{
    struct ht_tick tick = {interpolate_samples(scale->values, scale->fractions, scale->sample_count,
                                               scale->is_logarithmic ? log10(value) : value)};
    snprintf(tick.text, sizeof tick.text, "%.*g", digit_count, value + 0);
    return tick;
}

/* The smallest of 1, 2 and 5 times a power of ten that is at least `minimum`. */
static double round_step_up(double minimum)
{
    const double power = exp10(floor(log10(minimum)));
    return power * (minimum <= power       ? 1
                    : minimum <= 2 * power ? 2
                    : minimum <= 5 * power ? 5
                                           : 10);
}

int ht_scale_choose_ticks(const struct ht_scale *scale, int max_count,
                          struct ht_tick ticks[HT_MAX_TICKS])
{
    const double ends[] = {get_value(scale, 0), get_value(scale, 1)};
    const double low = fmin(ends[0], ends[1]), high = fmax(ends[0], ends[1]);
    const bool has_decades = scale->is_logarithmic && high >= 100 * low;
    const double start = has_decades ? log10(low) : low, end = has_decades ? log10(high) : high;
    double step = round_step_up((end - start) / (double)ht_clamp(max_count, 1, HT_MAX_TICKS - 2));
    if (has_decades || scale->is_integral)
        step = fmax(step, 1);
    const double first = ceil(start / step - 1e-9), last = floor(end / step + 1e-9);
    int count = 0;
    for (; count < HT_MAX_TICKS && first + count <= last && isfinite(step); count++) {
        const double value = (first + count) * step;
        ticks[count] = has_decades
                           ? create_tick(scale, exp10(value), 6)
                           : create_tick(scale, value, fmax(-low, high) / step < 1e9 ? 10 : 16);
    }
    if (count == 0) {
        ticks[count++] = create_tick(scale, get_value(scale, 0.5), 6);
        ticks[0].fraction = 0.5;
    }
    return count;
}

#include "io/image/mean.h"

#include <math.h>
#include <sched.h>
#include <string.h>

enum {
    DIGIT_BITS = 28, /* 2^35 terms fit in 63 bits */
    FRACTION_BITS = 52,
    UNIT_EXPONENT = -1075 /* a double is its significand times 2^(stored exponent + this) */
};

static int get_min_exponent(const struct ht_mean *mean)
{
    return (mean->top_position - (HT_MEAN_DIGITS - 1)) * DIGIT_BITS;
}

static void raise_top_position(struct ht_mean *mean, int position)
{
    const int distance = position - mean->top_position;
    for (int digit = HT_MEAN_DIGITS - 1; digit >= 0; digit--)
        mean->digits[digit] = digit >= distance ? mean->digits[digit - distance] : 0;
    mean->top_position = position;
}

static void add_finite(struct ht_mean *mean, double term)
{
    const uint64_t hidden_bit = UINT64_C(1) << FRACTION_BITS;
    uint64_t bits;
    memcpy(&bits, &(double){fabs(term)}, sizeof bits);
    const bool is_normal = bits >= hidden_bit;
    const int exponent = is_normal ? (int)(bits >> FRACTION_BITS) : 1;
    const unsigned __int128 significand = is_normal ? hidden_bit | (bits % hidden_bit) : bits;

    const int position = (exponent + FRACTION_BITS) / DIGIT_BITS;
    if (position > mean->top_position)
        raise_top_position(mean, position);
    const int shift = exponent - get_min_exponent(mean);
    if (shift < -FRACTION_BITS)
        return;
    unsigned __int128 remaining_bits = shift >= 0 ? significand << shift : significand >> -shift;
    const int64_t sign = term < 0 ? -1 : 1;
    for (int digit = HT_MEAN_DIGITS - 1; digit >= 0; digit--, remaining_bits >>= DIGIT_BITS)
        mean->digits[digit] += sign * (int64_t)(remaining_bits % (1U << DIGIT_BITS));
}

void ht_mean_add_term(struct ht_mean *mean, double sum, int64_t weight)
{
    while (atomic_exchange_explicit(&mean->is_locked, true, memory_order_acquire))
        sched_yield();
    mean->weight += weight;
    if (isfinite(sum)) {
        add_finite(mean, sum);
    } else { /* NaN came from both infinities */
        mean->has_infinity[0] |= !(sum < 0);
        mean->has_infinity[1] |= !(sum > 0);
    }
    atomic_store_explicit(&mean->is_locked, false, memory_order_release);
}

double ht_mean_get_value(const struct ht_mean *mean)
{
    if (!mean->weight || (mean->has_infinity[0] && mean->has_infinity[1]))
        return NAN;
    if (mean->has_infinity[0] || mean->has_infinity[1])
        return mean->has_infinity[0] ? INFINITY : -INFINITY;
    double total = 0;
    for (int digit = 0; digit < HT_MEAN_DIGITS; digit++)
        total = total * (1 << DIGIT_BITS) + (double)mean->digits[digit];
    return ldexp(total / (double)mean->weight, get_min_exponent(mean) + UNIT_EXPONENT);
}

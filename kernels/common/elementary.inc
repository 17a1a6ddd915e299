/* Included by elementary.h once for each real type. */

#define HT_FRACTION_BITS HT_BY_TYPE(23, 52)
#define HT_EXPONENT_BIAS HT_BY_TYPE(127, 1023)
/* Adding this rounds a number to an integer, which the low bits of the sum then hold. */
#define HT_ROUNDER HT_BY_TYPE(0x1.8p23f, 0x1.8p52)
#define HT_LN2 HT_BY_TYPE(0x1.62e43p-1f, 0x1.62e42fefa39efp-1)
#define HT_LN2_LOW HT_BY_TYPE(-0x1.05c61p-29f, 0x1.abc9e3b39803fp-56)

HT_INLINE HT_UINT HT_FOR_REAL(ht_get_bits)(HT_REAL value)
{
    HT_UINT bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

HT_INLINE HT_REAL HT_FOR_REAL(ht_make_real)(HT_UINT bits)
{
    HT_REAL value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The sum of z^(k - first) / (2k + 1) for k from `first` to `last`. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_sum_odd_series)(HT_REAL z, int first, int last)
{
    HT_REAL sum = (HT_REAL)(1.0 / (2 * last + 1));
    HT_UNROLL
    for (int k = last - 1; k >= first; k--)
        sum = HT_MATH(fma)(sum, z, (HT_REAL)(1.0 / (2 * k + 1)));
    return sum;
}

/* The sum of z^i / (first + i * step)! up to the factorial of `last`. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_sum_factorial_series)(HT_REAL z, int first, int last, int step)
{
    const double factorials[] = {1,
                                 1,
                                 2,
                                 6,
                                 24,
                                 120,
                                 720,
                                 5040,
                                 40320,
                                 362880,
                                 3628800,
                                 39916800,
                                 479001600,
                                 6227020800,
                                 87178291200,
                                 1307674368000,
                                 20922789888000,
                                 355687428096000};
    HT_REAL sum = (HT_REAL)(1 / factorials[last]);
    HT_UNROLL
    for (int n = last - step; n >= first; n -= step)
        sum = HT_MATH(fma)(sum, z, (HT_REAL)(1 / factorials[n]));
    return sum;
}

/* 2^k, for an integer k that is the exponent of a normal number. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_make_power_of_two)(HT_REAL k)
{
    const HT_UINT bits = HT_FOR_REAL(ht_get_bits)(k + (HT_ROUNDER + HT_EXPONENT_BIAS));
    return HT_FOR_REAL(ht_make_real)(bits << HT_FRACTION_BITS);
}

/* exp(x + x_low), as 2^k exp(r) with |r| <= log(2) / 2. Two factors reach subnormal results. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_compute_exp)(HT_REAL x, HT_REAL x_low)
{
    const HT_REAL limit = HT_BY_TYPE(110, 760), half = 0.5;
    x = x > limit ? limit : x;
    x = x < -limit ? -limit : x;
    const HT_REAL k = HT_MATH(fma)(x, 1 / HT_LN2, HT_ROUNDER) - HT_ROUNDER;
    const HT_REAL high = HT_MATH(fma)(-k, HT_LN2, x), low = HT_MATH(fma)(-k, HT_LN2_LOW, x_low);
    const HT_REAL r = high + low;
    const HT_REAL series = HT_FOR_REAL(ht_sum_factorial_series)(r, 2, HT_BY_TYPE(7, 13), 1);
    const HT_REAL result = 1 + (high + HT_MATH(fma)(r * r, series, low));
    const HT_REAL part = HT_MATH(fma)(k, half, HT_ROUNDER) - HT_ROUNDER;
    return result * HT_FOR_REAL(ht_make_power_of_two)(part) *
           HT_FOR_REAL(ht_make_power_of_two)(k - part);
}

/* Returns m in [sqrt(1/2), sqrt(2)) such that a finite positive x is m * 2^exponent. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_split_exponent)(HT_REAL x, HT_REAL *exponent)
{
    const bool is_subnormal = x < HT_BY_TYPE(0x1p-126f, 0x1p-1022);
    const HT_REAL scale = is_subnormal ? (HT_REAL)0x1p64 : 1;
    const HT_REAL bias =
        is_subnormal ? HT_ROUNDER + (HT_EXPONENT_BIAS + 64) : HT_ROUNDER + HT_EXPONENT_BIAS;
    const HT_UINT lowest = HT_FOR_REAL(ht_get_bits)((HT_REAL)0x1.6a09e667f3bcdp-1);
    const HT_UINT bits =
        HT_FOR_REAL(ht_get_bits)(x * scale) + (HT_FOR_REAL(ht_get_bits)((HT_REAL)1) - lowest);
    const HT_UINT rounder = HT_FOR_REAL(ht_get_bits)(HT_ROUNDER);
    *exponent = HT_FOR_REAL(ht_make_real)(rounder | bits >> HT_FRACTION_BITS) - bias;
    return HT_FOR_REAL(ht_make_real)((bits & (((HT_UINT)1 << HT_FRACTION_BITS) - 1)) + lowest);
}

/* Returns `logarithm` if x is finite and positive. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_fix_special_logs)(HT_REAL x, HT_REAL logarithm)
{
    const HT_REAL infinity = INFINITY, not_positive = x == 0 ? -infinity : (HT_REAL)NAN;
    logarithm = x == infinity ? x : logarithm;
    return x > 0 ? logarithm : not_positive;
}

/* With m = 1 + f and s = f / (2 + f), log(m) = 2 artanh(s), and 2s = f - sf. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_compute_log)(HT_REAL x)
{
    HT_REAL exponent;
    const HT_REAL f = HT_FOR_REAL(ht_split_exponent)(x, &exponent) - 1;
    const HT_REAL s = f / (2 + f), square = s * s;
    const HT_REAL series = HT_FOR_REAL(ht_sum_odd_series)(square, 1, HT_BY_TYPE(4, 10));
    const HT_REAL tail =
        HT_MATH(fma)(s, HT_MATH(fma)(square + square, series, -f), exponent * HT_LN2_LOW);
    return HT_FOR_REAL(ht_fix_special_logs)(x, HT_MATH(fma)(exponent, HT_LN2, f + tail));
}

/* The angle is a multiple of pi/4 plus arctan(t), with |t| <= 1/2. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_compute_arctan2)(HT_REAL y, HT_REAL x)
{
    const HT_REAL octant = HT_BY_TYPE(0x1.921fb6p-1f, 0x1.921fb54442d18p-1);
    const HT_REAL octant_low = HT_BY_TYPE(-0x1.777a5cp-26f, 0x1.1a62633145c07p-55);
    const HT_REAL width = HT_MATH(fabs)(x), height = HT_MATH(fabs)(y), one = 1;
    const bool is_steep = height > width, is_left = HT_MATH(copysign)(one, x) < 0;
    const HT_REAL smaller = is_steep ? width : height, larger = is_steep ? height : width;
    const bool is_diagonal = (smaller > larger - smaller) | (smaller == (HT_REAL)INFINITY);
    const HT_REAL scale = larger > 1 ? (HT_REAL)0.5 : one; /* the sum must not overflow */
    HT_REAL t = (is_diagonal ? (smaller - larger) * scale : smaller) /
                (is_diagonal ? HT_MATH(fma)(smaller, scale, larger * scale) : larger);
    t = smaller == larger ? 0 : t;
    t = is_steep != is_left ? -t : t;
    HT_REAL octants = is_diagonal ? 1 : is_steep ? 2 : 0;
    octants = is_left ? 4 - octants : octants;
    const HT_REAL base = octants * octant, sum = base + t, square = t * t;
    const HT_REAL low = HT_MATH(fma)(octants, octant_low, HT_MATH(fma)(octants, octant, -base)) +
                        ((base - sum) + t);
    const HT_REAL series = HT_FOR_REAL(ht_sum_odd_series)(-square, 1, HT_BY_TYPE(11, 25));
    return HT_MATH(copysign)(sum + HT_MATH(fma)(-square * t, series, low), y);
}

#undef HT_FRACTION_BITS
#undef HT_EXPONENT_BIAS
#undef HT_ROUNDER
#undef HT_LN2
#undef HT_LN2_LOW
#undef HT_REAL
#undef HT_UINT
#undef HT_FOR_REAL
#undef HT_MATH
#undef HT_BY_TYPE

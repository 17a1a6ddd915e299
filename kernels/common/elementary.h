/* Elementary functions within 2 units in the last place. Those of libm and CUDA give different
 * bits, so these use only operations that IEEE 754 defines. They have no branches but selections,
 * so that loops over them are vectorized. The polynomials are Taylor series. */
#ifndef HT_KERNELS_COMMON_ELEMENTARY_H
#define HT_KERNELS_COMMON_ELEMENTARY_H

#include <string.h>

#include "kernels/common/real.h"

#ifdef __CUDA_ARCH__
#define HT_UNROLL _Pragma("unroll")
#define HT_COLD static __host__ __device__ __noinline__
#elif defined __CUDACC__
#define HT_UNROLL
#define HT_COLD static __host__ __device__ __noinline__
#else
#define HT_UNROLL _Pragma("GCC unroll 32")
#define HT_COLD static __attribute__((noinline, unused))
#endif

#define HT_REAL float
#define HT_UINT uint32_t
#define HT_FOR_REAL(name) HT_TYPED(name, _f32)
#define HT_MATH(name) name##f
#define HT_BY_TYPE(for_float, for_double) (for_float)
#include "kernels/common/elementary.inc"

#define HT_REAL double
#define HT_UINT uint64_t
#define HT_FOR_REAL(name) HT_TYPED(name, _f64)
#define HT_MATH(name) name
#define HT_BY_TYPE(for_float, for_double) (for_double)
#include "kernels/common/elementary.inc"

#define HT_DOUBLE(name) HT_TYPED(name, _f64)

/* The unevaluated sum of two doubles, which has about 106 bits. */
struct ht_pair {
    double high, low;
};

/* Exact if `larger` is 0, or its exponent is at least that of `smaller`. */
HT_INLINE struct ht_pair ht_add_ordered(double larger, double smaller)
{
    const double sum = larger + smaller;
    const struct ht_pair pair = {sum, (larger - sum) + smaller};
    return pair;
}

HT_INLINE struct ht_pair ht_multiply_pairs(struct ht_pair a, double b_high, double b_low)
{
    const double high = a.high * b_high;
    const struct ht_pair product = {
        high, fma(a.high, b_low, fma(a.low, b_high, fma(a.high, b_high, -high)))};
    return product;
}

/* Logarithms and powers */

/* log(x) to 2^-63 of itself, for a finite positive x. It is 2 artanh(s) + exponent * log(2). */
HT_INLINE struct ht_pair ht_compute_extended_log(double x)
{
    double exponent;
    const double f = HT_DOUBLE(ht_split_exponent)(x, &exponent) - 1;
    const struct ht_pair divisor = ht_add_ordered(2, f);
    const double reciprocal = 1 / divisor.high, s = f * reciprocal;
    const double s_low = fma(-s, divisor.low, fma(-s, divisor.high, f)) * reciprocal;
    const struct ht_pair ratio = {s, s_low};
    const struct ht_pair square = ht_multiply_pairs(ratio, s, s_low);
    const struct ht_pair cube = ht_multiply_pairs(square, s, s_low);
    const struct ht_pair cubic =
        ht_multiply_pairs(cube, 0x1.5555555555555p-1, 0x1.5555555555555p-55); /* 2/3 */
    const double rest =
        2 * cube.high * square.high * HT_DOUBLE(ht_sum_odd_series)(square.high, 2, 12);
    const struct ht_pair power = {exponent, 0};
    const struct ht_pair scale =
        ht_multiply_pairs(power, 0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56); /* log(2) */
    const struct ht_pair first = ht_add_ordered(scale.high, 2 * s);
    const struct ht_pair second = ht_add_ordered(first.high, cubic.high);
    return ht_add_ordered(second.high, ((scale.low + first.low) + (second.low + 2 * s_low)) +
                                           (cubic.low + rest));
}

/* `is_float` selects a shorter computation, whose result must be rounded to float32. */
HT_INLINE double ht_compute_log10(double x, bool is_float)
{
    const double factor = 0x1.bcb7b1526e50ep-2, factor_low = 0x1.95355baaafad3p-57; /* 1/log(10) */
    if (is_float)
        return HT_DOUBLE(ht_compute_log)(x) * factor;
    const struct ht_pair product =
        ht_multiply_pairs(ht_compute_extended_log(x), factor, factor_low);
    return HT_DOUBLE(ht_fix_special_logs)(x, product.high + product.low);
}

HT_INLINE double ht_compute_positive_power(double x, double y, bool is_float)
{
    if (is_float)
        return HT_DOUBLE(ht_compute_exp)(y * HT_DOUBLE(ht_compute_log)(x), 0);
    struct ht_pair logarithm = ht_compute_extended_log(x);
    logarithm.high = HT_DOUBLE(ht_fix_special_logs)(x, logarithm.high);
    const struct ht_pair product = ht_multiply_pairs(logarithm, y, 0);
    return HT_DOUBLE(ht_compute_exp)(product.high, fabs(product.high) < 1000 ? product.low : 0);
}

/* As C's pow, except that an operand which is NaN always gives NaN. */
HT_INLINE double ht_compute_power(double x, double y, bool is_float)
{
    const double base = fabs(x), general = ht_compute_positive_power(base, y, is_float);
    const double magnitude = ((y == 0) | (base == 1)) ? 1 : general;
    const bool is_integer = rint(y) == y, is_odd = is_integer & (rint(y / 2) != y / 2);
    const bool is_undefined =
        (x != x) | (y != y) | ((x < 0) & (base < (double)INFINITY) & !is_integer);
    return is_undefined ? (double)NAN : copysign(magnitude, is_odd ? x : 1);
}

/* Sines, cosines and tangents */

/* An angle as quadrant * pi/2 + remainder. Only the two lowest bits of `quadrant` count. */
struct ht_reduced_angle {
    struct ht_pair remainder;
    uint64_t quadrant;
};

HT_INLINE bool ht_is_large_angle(double x)
{
    return (fabs(x) > 0x1p40) & (fabs(x) < (double)INFINITY);
}

/* Payne and Hanek's method: multiplies the significand by those 192 bits of 2/pi that affect the
 * quadrant and the remainder. */
HT_COLD struct ht_reduced_angle ht_reduce_large_angle(double x)
{
    static const uint64_t two_over_pi[] = {
        0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041,
        0xfe5163abdebbc561, 0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e,
        0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4, 0x9c845f8bbdf9283b,
        0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
        0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
    const uint64_t bits = HT_DOUBLE(ht_get_bits)(fabs(x)), piece_mask = (1ULL << 43) - 1;
    const uint64_t significand = (bits & ((1ULL << 52) - 1)) | 1ULL << 52;
    const int first_bit = (int)(bits >> 52) - 1075 + 62, shift = first_bit % 64;
    unsigned __int128 products[3];
    for (int i = 0; i < 3; i++) {
        const uint64_t *words = two_over_pi + first_bit / 64 + i;
        products[i] =
            (unsigned __int128)significand * (words[0] << shift | words[1] >> 1 >> (63 - shift));
    }
    /* In quadrants, with 126 fraction bits. */
    unsigned __int128 angle = (products[0] << 64) + products[1] + (products[2] >> 64);
    angle = x < 0 ? -angle : angle;
    const __int128 fraction = (__int128)(angle << 2);
    struct ht_pair sum =
        ht_add_ordered((double)(int64_t)(fraction >> 86) * 0x1p-42,
                       (double)((uint64_t)(fraction >> 43) & piece_mask) * 0x1p-85);
    sum = ht_add_ordered(sum.high, sum.low + (double)((uint64_t)fraction & piece_mask) * 0x1p-128);
    const struct ht_reduced_angle reduced = {
        ht_multiply_pairs(sum, 0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54),
        (uint64_t)(angle >> 126) + (fraction < 0)};
    return reduced;
}

/* Cody and Waite's method, with pi/2 in three parts. The first subtraction is exact. */
HT_INLINE struct ht_reduced_angle ht_reduce_small_angle(double x, bool is_float)
{
    const double shifted = fma(x, 0x1.45f306dc9c883p-1, 0x1.8p52), k = shifted - 0x1.8p52;
    const double first = fma(-k, 0x1.921fb54442d18p+0, x);
    if (is_float) {
        const struct ht_reduced_angle reduced = {{fma(-k, 0x1.1a62633145c07p-54, first), 0},
                                                 HT_DOUBLE(ht_get_bits)(shifted)};
        return reduced;
    }
    const struct ht_pair negated = {-k, 0};
    const struct ht_pair second =
        ht_multiply_pairs(negated, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110);
    const double sum = first + second.high, added = sum - first;
    const double sum_error = (first - (sum - added)) + (second.high - added);
    const struct ht_reduced_angle reduced = {ht_add_ordered(sum, sum_error + second.low),
                                             HT_DOUBLE(ht_get_bits)(shifted)};
    return reduced;
}

/* For |r| <= pi/4. For float32, only `high` is computed. */
HT_INLINE struct ht_pair ht_compute_small_sin(struct ht_pair r, bool is_float)
{
    const double square = r.high * r.high, cube = -square * r.high;
    if (is_float) {
        const struct ht_pair sine = {
            fma(cube, HT_DOUBLE(ht_sum_factorial_series)(-square, 3, 9, 2), r.high), 0};
        return sine;
    }
    return ht_add_ordered(r.high, fma(cube, HT_DOUBLE(ht_sum_factorial_series)(-square, 3, 17, 2),
                                      r.low * fma(-0.5, square, 1.0)));
}

HT_INLINE struct ht_pair ht_compute_small_cos(struct ht_pair r, bool is_float)
{
    const struct ht_pair square = ht_multiply_pairs(r, r.high, r.low);
    if (is_float) {
        const struct ht_pair cosine = {HT_DOUBLE(ht_sum_factorial_series)(-square.high, 0, 10, 2),
                                       0};
        return cosine;
    }
    const struct ht_pair head = ht_add_ordered(1, -0.5 * square.high);
    const double series = HT_DOUBLE(ht_sum_factorial_series)(-square.high, 4, 16, 2);
    return ht_add_ordered(head.high,
                          fma(square.high * square.high, series, fma(-0.5, square.low, head.low)));
}

/* By masks, because GCC does not vectorize a selection on one bit of an integer. */
HT_INLINE double ht_select_if_odd(uint64_t integer, double if_odd, double if_even)
{
    const uint64_t mask = -(integer & 1);
    return HT_DOUBLE(ht_make_real)((HT_DOUBLE(ht_get_bits)(if_odd) & mask) |
                                   (HT_DOUBLE(ht_get_bits)(if_even) & ~mask));
}

enum ht_circular_function { HT_SIN, HT_COS, HT_TAN };

/* Without `may_be_large`, x must not be a large angle, and there is no branch. */
HT_INLINE double ht_compute_circular(enum ht_circular_function function, double x, bool is_float,
                                     bool may_be_large)
{
    struct ht_reduced_angle angle = ht_reduce_small_angle(x, is_float);
    if (may_be_large && ht_is_large_angle(x))
        angle = ht_reduce_large_angle(x);
    const struct ht_pair sine = ht_compute_small_sin(angle.remainder, is_float),
                         cosine = ht_compute_small_cos(angle.remainder, is_float);
    const uint64_t quadrant = angle.quadrant + (function == HT_COS);
    double result = ht_select_if_odd(quadrant, cosine.high, sine.high);
    if (function == HT_TAN) {
        const double divisor = ht_select_if_odd(quadrant, sine.high, cosine.high);
        const double quotient = result / divisor;
        const double residual =
            fma(-quotient, ht_select_if_odd(quadrant, sine.low, cosine.low),
                fma(-quotient, divisor, result) + ht_select_if_odd(quadrant, cosine.low, sine.low));
        result = is_float ? quotient : quotient + residual / divisor;
    }
    const uint64_t sign = (function == HT_TAN ? quadrant : quadrant >> 1) << 63;
    result = HT_DOUBLE(ht_make_real)(HT_DOUBLE(ht_get_bits)(result) ^ sign);
    return ((function != HT_COS) & (x == 0)) ? x : result;
}

#endif

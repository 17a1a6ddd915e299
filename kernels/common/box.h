/* One axis of a wide box mean, in nearly constant time for each element. It uses no subtraction, so
 * a huge value or an infinity affects only the windows that contain it.
 *
 * Every FMA accumulation here has the weight `unit`. A window of N < 16 elements is one
 * accumulation. Otherwise outputs form groups of 16 that start at multiples of 16 in the array,
 * wherever a band starts. With c[0] the first element of the group's first window, its output o is
 *
 *     (head[o] + core) + tail[o]
 *
 *     head[o]  the accumulation of c[15], c[14] ... c[o]
 *     tail[o]  the accumulation of c[N], c[N + 1] ... c[N + o - 1], which is -0 for o = 0
 *     core     c[16] ... c[N - 1], split into blocks of 16 elements, the last possibly shorter.
 *              Each block is an accumulation. Each run of 16 blocks is summed, and those sums are
 *              summed. All sums go forwards and start from -0.
 *
 * Neighbouring groups share their whole blocks, so those can be computed once. */
#ifndef HT_KERNELS_COMMON_BOX_H
#define HT_KERNELS_COMMON_BOX_H

#include "kernels/common/real.h"

/* `unit` is a power of two, so it is exact and keeps the sum from overflowing. `high` and `low` are
 * two positive terms of 1 / (size * unit) for ht_compute_box_mean, such that a window of ones gives
 * exactly 1. All three are exact in the dtype. */
struct ht_box_scale {
    double unit, high, low;
};

static inline struct ht_box_scale ht_compute_box_scale(int size, enum ht_dtype dtype)
{
    struct ht_box_scale scale = {1, 1, 0};
    while (size * scale.unit > 1)
        scale.unit /= 2;
    const double unit_sum = size * scale.unit;
    scale.high =
        dtype == HT_F32 ? nextafterf((float)(1 / unit_sum), 0) : nextafter(1 / unit_sum, 0);
    scale.low = fma(-unit_sum, scale.high, 1) / unit_sum;
    if (dtype == HT_F32)
        scale.low = (float)scale.low;
    return scale;
}

#endif

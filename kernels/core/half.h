/* Conversions of IEEE float16 bits, for compilers and devices without a native type. */
#ifndef HT_KERNELS_CORE_HALF_H
#define HT_KERNELS_CORE_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "kernels/core/portable.h"

HT_INLINE float ht_half_to_float(uint16_t half)
{
    /* After the shift, the exponent is too small by the difference of the two biases. */
    uint32_t bits = (uint32_t)(half & 0x7fff) << 13;
    float value;
    memcpy(&value, &bits, sizeof value);
    value = (half & 0x7c00) != 0x7c00 ? value * 0x1p112f : half & 0x3ff ? NAN : INFINITY;
    return half & 0x8000 ? -value : value;
}

/* Rounds once, half to even. Every NaN gives one pattern. */
HT_INLINE uint16_t ht_round_to_half(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint16_t sign = (uint16_t)(bits >> 48) & 0x8000;
    const double magnitude = fabs(value);
    if (value != value)
        return 0x7e00;
    if (magnitude >= 65520.0)
        return sign | 0x7c00;
    if (magnitude < 0x1p-14)
        return sign | (uint16_t)rint(magnitude * 0x1p24);
    bits = (bits & INT64_MAX) - ((uint64_t)(1023 - 15) << 52);
    return sign | (uint16_t)((bits + ((uint64_t)1 << 41) - 1 + (bits >> 42 & 1)) >> 42);
}

#endif

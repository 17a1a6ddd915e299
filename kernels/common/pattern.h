/* The generated patterns, as functions of an element's index alone. */
#ifndef HT_KERNELS_COMMON_PATTERN_H
#define HT_KERNELS_COMMON_PATTERN_H

#include "kernels/core/hash.h"
#include "kernels/graph/kernels.h"

enum { HT_JULIA_ITERATIONS = 255 }; /* so that counts fit every unsigned type */

/* `index` counts elements in C order. The result is exact in `dtype`, HT_F32 or HT_F64. */
HT_INLINE double ht_generate_random_element(uint64_t seed, int64_t index, enum ht_dtype dtype)
{
    const uint64_t bits = ht_mix64(ht_mix64(seed) + ((uint64_t)index + 1) * 0x9e3779b97f4a7c15U);
    return dtype == HT_F32 ? (double)(int32_t)(bits >> 40) * 0x1p-24
                           : (double)(int64_t)(bits >> 11) * 0x1p-53;
}

/* Pixels are square, and a frame shows at least 3.2 by 2.4 of the complex plane around 0. */
HT_INLINE double ht_julia_get_pixel_size(struct ht_shape shape)
{
    const double width = 3.2 / (double)shape.cols, height = 2.4 / (double)shape.rows;
    return width > height ? width : height;
}

HT_INLINE double ht_julia_get_coordinate(int64_t index, int64_t length, double pixel)
{
    return ((double)index - (double)(length - 1) / 2) * pixel;
}

/* One iteration of z = z^2 + c. An element is the iteration count while |z| <= 2, from z = x -
 * iy. */
HT_INLINE void ht_julia_iterate_point(const struct ht_pattern *pattern, double *real,
                                      double *imaginary)
{
    const double next = *real * *real - *imaginary * *imaginary + pattern->c_real;
    *imaginary = 2 * *real * *imaginary + pattern->c_imaginary;
    *real = next;
}

HT_INLINE bool ht_julia_is_bounded(double real, double imaginary)
{
    return real * real + imaginary * imaginary <= 4;
}

#endif

/* The arithmetic around a weighted sum, for both real types. In C the functions are named
 * ht_rescale_sum_f32, ht_rescale_sum_f64 and so on; in CUDA they are overloads of ht_rescale_sum.
 */
#ifndef HT_KERNELS_COMMON_REAL_H
#define HT_KERNELS_COMMON_REAL_H

#include <math.h>

#include "kernels/graph/kernels.h"

#ifdef __cplusplus
#define HT_TYPED(name, suffix) name
#else
#define HT_TYPED(name, suffix) name##suffix
#endif

#define HT_REAL float
#define HT_FOR_REAL(name) HT_TYPED(name, _f32)
#define HT_MATH(name) name##f
#define HT_NAN __builtin_nanf("")
#define HT_SQUARE_LIMIT 0x1p50f
#define HT_SQUARE_SCALE 0x1p90f
#include "kernels/common/real.inc"

#define HT_REAL double
#define HT_FOR_REAL(name) HT_TYPED(name, _f64)
#define HT_MATH(name) name
#define HT_NAN __builtin_nan("")
#define HT_SQUARE_LIMIT 0x1p450
#define HT_SQUARE_SCALE 0x1p700
#include "kernels/common/real.inc"

#endif

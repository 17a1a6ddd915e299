/* The arithmetic of the pointwise functions, for the CPU and CUDA. */
#ifndef HT_KERNELS_COMMON_FUNCTIONS_H
#define HT_KERNELS_COMMON_FUNCTIONS_H

#include "kernels/common/elementary.h"
#include "kernels/graph/functions.h"

#define HT_REAL float
#define HT_FOR_REAL(name) HT_TYPED(name, _f32)
#define HT_MATH(name) name##f
#include "kernels/common/functions.inc"

#define HT_REAL double
#define HT_FOR_REAL(name) HT_TYPED(name, _f64)
#define HT_MATH(name) name
#include "kernels/common/functions.inc"

#endif

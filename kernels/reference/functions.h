/* The error that a conversion adds to a bounded value. */
#ifndef HT_KERNELS_REFERENCE_FUNCTIONS_H
#define HT_KERNELS_REFERENCE_FUNCTIONS_H

#include "kernels/reference/row.h"

/* Adds the error of one rounding to `dtype`, which is HT_F32 or HT_F64. */
struct ht_bounded_value ht_reference_round(enum ht_dtype dtype, struct ht_bounded_value number);

#endif

/* Halves the last two axes of an array of stored values, for the levels of a pyramid. */
#ifndef HT_IO_CHUNK_HALVE_H
#define HT_IO_CHUNK_HALVE_H

#include "kernels/core/layout.h"

enum ht_halving_method {
    HT_HALVE_MEAN,  /* rounded to the dtype, half to even */
    HT_HALVE_MODE,  /* the first of the most frequent values */
    HT_HALVE_FIRST, /* for values that have no mean and seldom repeat */
};

/* Reduces the valid elements of each block of 2 x 2 in `from`, whose last blocks may be short. A
 * block without any gives its first element, and a mean that would count as missing gives its first
 * valid one. Both arrays have the strides of `from`, and adjacent elements along the last axis. */
void ht_halve_hyperslab(int rank, const struct ht_value_encoding *encoding,
                        enum ht_halving_method method, const struct ht_hyperslab *from, char *to);

#endif

/* The reference's result for one element: a value with an error bound. */
#ifndef HT_KERNELS_REFERENCE_BOUNDED_VALUE_H
#define HT_KERNELS_REFERENCE_BOUNDED_VALUE_H

#include <math.h>

/* Correct kernels return a number within `error` of `value`. A missing element is NaN; NaN and
 * infinities are exact. An infinite `error` accepts any result, since the kernels' dtype may have
 * overflowed. */
struct ht_bounded_value {
    double value, error;
    union {
        double residual; /* of an element: the part of a 64-bit integer that `value` cannot hold */
        double weight;   /* of a partial weighted sum: the total weight of its valid elements */
    };
};

#define HT_MISSING_VALUE ((struct ht_bounded_value){.value = NAN})
#define HT_UNBOUNDED_VALUE ((struct ht_bounded_value){.error = INFINITY})

static inline struct ht_bounded_value ht_make_exact_value(long double number)
{
    const double value = (double)number;
    return (struct ht_bounded_value){.value = value,
                                     .residual = isfinite(value) ? (double)(number - value) : 0};
}

/* Positive if `a` is the greater. */
static inline double ht_compare_bounded_values(struct ht_bounded_value a, struct ht_bounded_value b)
{
    return a.value == b.value ? a.residual - b.residual : a.value - b.value;
}

#endif

#include "kernels/reference/functions.h"

#include <float.h>

struct ht_bounded_value ht_reference_round(enum ht_dtype dtype, struct ht_bounded_value number)
{
    const bool is_float = dtype == HT_F32;
    if (isinf(number.error))
        return HT_UNBOUNDED_VALUE;
    if (!isfinite(number.value))
        return (struct ht_bounded_value){.value = number.value};
    const double magnitude = fabs(number.value) + number.error;
    if (magnitude > (is_float ? FLT_MAX : DBL_MAX))
        return HT_UNBOUNDED_VALUE;
    /* One unit in the last place, which also covers the reference's own rounding. */
    const double rounding =
        is_float ? FLT_EPSILON * magnitude + FLT_TRUE_MIN : DBL_EPSILON * magnitude + DBL_MIN;
    return (struct ht_bounded_value){.value = number.value, .error = number.error + rounding};
}

/* Included by functions.h once for each real type. */

/* `truth` as 1 or 0, unless an operand is missing. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_make_truth_value)(bool truth, HT_REAL a, HT_REAL b)
{
    const HT_REAL value = truth ? 1 : 0;
    return ((a != a) | (b != b)) ? (HT_REAL)NAN : value;
}

/* Callers pass a constant `function`. See ht_compute_circular for `may_be_large`. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_apply_function)(enum ht_function function, HT_REAL a, HT_REAL b,
                                                 HT_REAL c, bool may_be_large)
{
    const bool is_float = sizeof a == sizeof(float);
    switch (function) {
    case HT_FUNCTION_ABS:
        return HT_MATH(fabs)(a);
    case HT_FUNCTION_SUBTRACT:
        return a - b;
    case HT_FUNCTION_MULTIPLY:
        return a * b;
    case HT_FUNCTION_ADD:
        return a + b;
    case HT_FUNCTION_DIVIDE:
        return a / b;
    case HT_FUNCTION_POWER:
        return (HT_REAL)ht_compute_power(a, b, is_float);
    case HT_FUNCTION_NEGATE:
        return -a;
    case HT_FUNCTION_COPY:
        return a;
    case HT_FUNCTION_LESS:
        return HT_FOR_REAL(ht_make_truth_value)(a < b, a, b);
    case HT_FUNCTION_LESS_EQUAL:
        return HT_FOR_REAL(ht_make_truth_value)(a <= b, a, b);
    case HT_FUNCTION_EQUAL:
        return HT_FOR_REAL(ht_make_truth_value)(a == b, a, b);
    case HT_FUNCTION_NOT_EQUAL:
        return HT_FOR_REAL(ht_make_truth_value)(a != b, a, b);
    case HT_FUNCTION_AND:
        return HT_FOR_REAL(ht_make_truth_value)((a != 0) & (b != 0), a, b);
    case HT_FUNCTION_OR:
        return HT_FOR_REAL(ht_make_truth_value)((a != 0) | (b != 0), a, b);
    case HT_FUNCTION_NOT:
        return HT_FOR_REAL(ht_make_truth_value)(a == 0, a, a);
    case HT_FUNCTION_WHERE:
        return a != a ? a : a != 0 ? b : c;
    case HT_FUNCTION_ISNAN:
        return a != a ? 1 : 0;
    case HT_FUNCTION_MINIMUM:
        return ((b < a) | (b != b)) ? b : a;
    case HT_FUNCTION_MAXIMUM:
        return ((b > a) | (b != b)) ? b : a;
    case HT_FUNCTION_FLOOR:
        return HT_MATH(floor)(a);
    case HT_FUNCTION_ROUND:
        return HT_MATH(rint)(a);
    case HT_FUNCTION_SQRT:
        return HT_MATH(sqrt)(a);
    case HT_FUNCTION_HYPOT:
        return HT_FOR_REAL(ht_compute_hypot)(a, b);
    case HT_FUNCTION_EXP:
        return HT_FOR_REAL(ht_compute_exp)(a, (HT_REAL)0);
    case HT_FUNCTION_LOG:
        return HT_FOR_REAL(ht_compute_log)(a);
    case HT_FUNCTION_LOG10:
        return (HT_REAL)ht_compute_log10(a, is_float);
    case HT_FUNCTION_SIN:
        return (HT_REAL)ht_compute_circular(HT_SIN, a, is_float, may_be_large);
    case HT_FUNCTION_COS:
        return (HT_REAL)ht_compute_circular(HT_COS, a, is_float, may_be_large);
    case HT_FUNCTION_TAN:
        return (HT_REAL)ht_compute_circular(HT_TAN, a, is_float, may_be_large);
    case HT_FUNCTION_ARCTAN:
        return HT_FOR_REAL(ht_compute_arctan2)(a, (HT_REAL)1);
    case HT_FUNCTION_ARCTAN2:
        return HT_FOR_REAL(ht_compute_arctan2)(a, b);
    }
    return a;
}

#undef HT_REAL
#undef HT_FOR_REAL
#undef HT_MATH

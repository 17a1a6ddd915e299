/* Included by real.h once for each real type. */

/* NaN payloads differ between processors, so every stored NaN is the positive quiet one. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_canonicalize_nan)(HT_REAL value)
{
    return value != value ? HT_NAN : value;
}

/* Rescales the sum over a window's valid elements from their weight to the window's full weight.
 * The result is missing if their weight is at most `min_valid_weight`. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_rescale_sum)(HT_REAL sum, HT_REAL valid_weight,
                                              HT_REAL full_weight, HT_REAL min_valid_weight)
{
    const HT_REAL rescaled =
        valid_weight <= min_valid_weight ? HT_NAN : sum / valid_weight * full_weight;
    return valid_weight == full_weight ? sum : rescaled;
}

/* Implementations of hypot() give different bits. Exact scaling keeps the squares in range. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_compute_hypot)(HT_REAL a, HT_REAL b)
{
    const HT_REAL size = HT_MATH(fabs)(a) + HT_MATH(fabs)(b);
    const bool large = size > HT_SQUARE_LIMIT, small = size < 1 / HT_SQUARE_LIMIT;
    const HT_REAL scale = large ? 1 / HT_SQUARE_SCALE : small ? HT_SQUARE_SCALE : 1;
    const HT_REAL undo = large ? HT_SQUARE_SCALE : small ? 1 / HT_SQUARE_SCALE : 1;
    a *= scale;
    b *= scale;
    return HT_MATH(sqrt)(HT_MATH(fma)(a, a, b * b)) * undo;
}

/* Returns the value to store for a window's `result`, given the input element at the same index and
 * the output's previous value. Each epilogue reads at most one of those two. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_apply_epilogue)(enum ht_epilogue epilogue, HT_REAL amount,
                                                 HT_REAL result, HT_REAL input, HT_REAL output)
{
    if (epilogue == HT_EPILOGUE_ADD)
        result = output + result;
    else if (epilogue == HT_EPILOGUE_HYPOT)
        result = HT_FOR_REAL(ht_compute_hypot)(output, result);
    else if (epilogue == HT_EPILOGUE_HIGHPASS)
        result = input - result;
    else if (epilogue == HT_EPILOGUE_SHARPEN)
        result = HT_MATH(fma)(amount, input - result, input);
    return HT_FOR_REAL(ht_canonicalize_nan)(result);
}

/* One axis of a box mean from its sum; see box.h. */
HT_INLINE HT_REAL HT_FOR_REAL(ht_compute_box_mean)(HT_REAL sum, HT_REAL high, HT_REAL low)
{
    return HT_MATH(fma)(sum, high, sum * low);
}

#undef HT_REAL
#undef HT_FOR_REAL
#undef HT_MATH
#undef HT_NAN
#undef HT_SQUARE_LIMIT
#undef HT_SQUARE_SCALE

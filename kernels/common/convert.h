/* The conversion of one element by a struct ht_conversion. ht_convert_value is the complete
 * definition; its steps are exposed for loops that apply them separately. Dtypes are arguments so
 * that callers can pass constants, which removes all branches but selections. */
#ifndef HT_KERNELS_COMMON_CONVERT_H
#define HT_KERNELS_COMMON_CONVERT_H

#include "kernels/common/real.h"
#include "kernels/core/half.h"
#include "kernels/core/statistics.h"

/* The counter increments for one element: each is 0 or 1. */
struct ht_conversion_events {
    int clamped, fill_collision, unmarked_missing;
};

HT_INLINE union ht_value ht_make_real_value(double real)
{
    union ht_value value;
    value.real = real;
    return value;
}

HT_INLINE union ht_value ht_load_value(enum ht_dtype dtype, const void *elements, int64_t index)
{
    union ht_value value;
    switch (dtype) {
    case HT_U8:
        return ht_make_real_value(((const uint8_t *)elements)[index]);
    case HT_I8:
        return ht_make_real_value(((const int8_t *)elements)[index]);
    case HT_U16:
        return ht_make_real_value(((const uint16_t *)elements)[index]);
    case HT_I16:
        return ht_make_real_value(((const int16_t *)elements)[index]);
    case HT_U32:
        return ht_make_real_value(((const uint32_t *)elements)[index]);
    case HT_I32:
        return ht_make_real_value(((const int32_t *)elements)[index]);
    case HT_F16:
        return ht_make_real_value(ht_half_to_float(((const uint16_t *)elements)[index]));
    case HT_F32:
        return ht_make_real_value(((const float *)elements)[index]);
    case HT_F64:
        return ht_make_real_value(((const double *)elements)[index]);
    default:
        value.i64 = ((const int64_t *)elements)[index];
        return value;
    }
}

/* Floating-point dtypes round here. An integer dtype must be able to represent the value. */
HT_INLINE void ht_store_value(enum ht_dtype dtype, union ht_value value, void *elements,
                              int64_t index)
{
    if (dtype == HT_F64)
        ((double *)elements)[index] = HT_TYPED(ht_canonicalize_nan, _f64)(value.real);
    else if (dtype == HT_F32)
        ((float *)elements)[index] = HT_TYPED(ht_canonicalize_nan, _f32)((float)value.real);
    else if (dtype == HT_F16)
        ((uint16_t *)elements)[index] = ht_round_to_half(value.real);
    else if (ht_dtype_is_int64(dtype))
        ((int64_t *)elements)[index] = value.i64;
    else if (dtype == HT_U32)
        ((uint32_t *)elements)[index] = (uint32_t)value.real;
    else if (dtype == HT_I32)
        ((int32_t *)elements)[index] = (int32_t)value.real;
    else if (ht_dtype_get_size(dtype) == 2)
        ((uint16_t *)elements)[index] = (uint16_t)(int32_t)value.real;
    else
        ((uint8_t *)elements)[index] = (uint8_t)(int32_t)value.real;
}

HT_INLINE bool ht_value_equals(enum ht_dtype dtype, union ht_value a, union ht_value b)
{
    return ht_dtype_is_int64(dtype) ? a.i64 == b.i64 : a.real == b.real;
}

HT_INLINE double ht_value_to_double(enum ht_dtype dtype, union ht_value value)
{
    return dtype == HT_U64 ? (double)value.u64 : dtype == HT_I64 ? (double)value.i64 : value.real;
}

HT_INLINE bool ht_is_out_of_range(const struct ht_value_encoding *encoding, enum ht_dtype dtype,
                                  union ht_value stored)
{
    return ht_value_is_less(dtype, stored, encoding->valid_min) |
           ht_value_is_less(dtype, encoding->valid_max, stored);
}

/* Whether the encoding declares a stored value missing. NaN is not tested here. */
HT_INLINE bool ht_is_nodata(const struct ht_value_encoding *encoding, enum ht_dtype dtype,
                            union ht_value stored)
{
    bool is_nodata = encoding->has_range && ht_is_out_of_range(encoding, dtype, stored);
    for (int i = 0; i < encoding->nodata_count; i++)
        is_nodata |= ht_value_equals(dtype, stored, encoding->nodata_values[i]);
    return is_nodata;
}

HT_INLINE double ht_unpack_value(const struct ht_value_encoding *encoding, double stored)
{
    return stored * encoding->scale + encoding->offset;
}

/* Returns the minimum or maximum of an integer dtype. */
HT_INLINE union ht_value ht_get_integer_limit(enum ht_dtype dtype, bool upper)
{
    const uint64_t all = UINT64_MAX >> (64 - 8 * ht_dtype_get_size(dtype));
    union ht_value end;
    if (ht_dtype_is_unsigned(dtype))
        end.u64 = upper ? all : 0;
    else
        end.u64 = upper ? all / 2 : ~(all / 2);
    return ht_dtype_is_int64(dtype) ? end : ht_make_real_value((double)end.i64);
}

/* A rounded result. `residual` is positive if the unrounded number was larger, and negative if it
 * was smaller. */
struct ht_rounded_integer {
    union ht_value value;
    double residual;
    bool clamped;
};

/* NaN gives the lowest value, and does not count as clamped. */
HT_INLINE struct ht_rounded_integer ht_round_real(enum ht_dtype to, double number)
{
    const union ht_value lowest = ht_get_integer_limit(to, false),
                         highest = ht_get_integer_limit(to, true);
    const double integer = rint(number), low = ht_value_to_double(to, lowest);
    /* The maxima of 64-bit integers are not doubles, but the next larger integers are. */
    const bool above = integer >= ht_value_to_double(to, highest) + 1;
    const double inside = ((integer > low) & !above) ? integer : low;
    struct ht_rounded_integer rounded;
    if (to == HT_U64)
        rounded.value.u64 = above ? highest.u64 : (uint64_t)inside;
    else if (to == HT_I64)
        rounded.value.i64 = above ? highest.i64 : (int64_t)inside;
    else
        rounded.value.real = above ? highest.real : inside;
    rounded.residual = number - integer;
    rounded.clamped = above | (integer < low);
    return rounded;
}

/* Converts between the two 64-bit integer dtypes, which a double cannot represent exactly. */
HT_INLINE struct ht_rounded_integer ht_round_int64(enum ht_dtype from, enum ht_dtype to,
                                                   union ht_value value)
{
    struct ht_rounded_integer rounded;
    rounded.clamped = from != to && value.i64 < 0;
    rounded.value.i64 = rounded.clamped ? ht_get_integer_limit(to, to == HT_I64).i64 : value.i64;
    rounded.residual = 0;
    return rounded;
}

/* Returns the adjacent value of dtype `to` that replaces a valid element equal to `fill`. */
HT_INLINE union ht_value ht_avoid_fill_value(enum ht_dtype to, union ht_value fill, double residual)
{
    const bool at_bottom = ht_value_equals(to, fill, ht_get_integer_limit(to, false));
    const bool at_top = ht_value_equals(to, fill, ht_get_integer_limit(to, true));
    const bool prefers_up =
        (residual > 0) | ((residual == 0) & (ht_value_to_double(to, fill) <= 0));
    const bool up = at_bottom | (prefers_up & !at_top);
    if (ht_dtype_is_int64(to))
        fill.u64 += up ? 1 : UINT64_MAX;
    else
        fill.real += up ? 1.0 : -1.0;
    return fill;
}

/* The last step of a conversion to an integer dtype: missing values and fill-value collisions. */
HT_INLINE union ht_value ht_encode_integer(const struct ht_conversion *conversion, enum ht_dtype to,
                                           struct ht_rounded_integer rounded, bool is_missing,
                                           struct ht_conversion_events *events)
{
    const bool has_fill = conversion->has_fill;
    const union ht_value fill = conversion->fill;
    const bool collides = has_fill & !is_missing & ht_value_equals(to, rounded.value, fill);
    events->clamped = rounded.clamped & !is_missing;
    events->fill_collision = collides;
    events->unmarked_missing = is_missing & !has_fill;
    const union ht_value adjacent = ht_avoid_fill_value(to, fill, rounded.residual);
    union ht_value encoded;
    if (ht_dtype_is_int64(to))
        encoded.i64 = is_missing ? (has_fill ? fill.i64 : 0)
                      : collides ? adjacent.i64
                                 : rounded.value.i64;
    else
        encoded.real = is_missing ? (has_fill ? fill.real : 0)
                       : collides ? adjacent.real
                                  : rounded.value.real;
    return encoded;
}

/* Converts a number, NaN if missing, to an argument of ht_store_value. */
HT_INLINE union ht_value ht_encode_real(const struct ht_conversion *conversion, enum ht_dtype to,
                                        double number, struct ht_conversion_events *events)
{
    if (ht_dtype_is_integer(to))
        return ht_encode_integer(conversion, to, ht_round_real(to, number), number != number,
                                 events);
    events->clamped = events->fill_collision = events->unmarked_missing = 0;
    return ht_make_real_value(number);
}

/* Converts a result of ht_load_value to an argument of ht_store_value. `from` and `to` must be the
 * conversion's dtypes. */
HT_INLINE union ht_value ht_convert_value(const struct ht_conversion *conversion,
                                          enum ht_dtype from, enum ht_dtype to,
                                          union ht_value stored,
                                          struct ht_conversion_events *events)
{
    const struct ht_value_encoding *encoding = &conversion->from;
    const bool is_nodata = ht_is_nodata(encoding, from, stored);
    double number = ht_value_to_double(from, stored);
    if (encoding->packed)
        number = ht_unpack_value(encoding, number);
    else if (ht_dtype_is_int64(from) && ht_dtype_is_int64(to))
        return ht_encode_integer(conversion, to, ht_round_int64(from, to, stored), is_nodata,
                                 events);
    else if (ht_dtype_is_int64(from) && to == HT_F32) /* an intermediate double would round twice */
        number = from == HT_U64 ? (float)stored.u64 : (float)stored.i64;
    return ht_encode_real(conversion, to, is_nodata ? (double)NAN : number, events);
}

#endif

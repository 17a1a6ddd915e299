#include "kernels/reference/stored.h"

#include <float.h>

enum { HALF_FRACTION_BITS = 10, HALF_MIN_EXPONENT = -24 };

static inline double decode_half(uint16_t bits)
{
    const int exponent = bits >> HALF_FRACTION_BITS & 31, fraction = bits & 1023;
    const int units = exponent ? 1024 + fraction : fraction, shift = exponent ? exponent - 1 : 0;
    const double finite = units * (double)(1 << shift) / (1 << -HALF_MIN_EXPONENT);
    const double size = exponent < 31 ? finite : fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

#define WIDEN(dtype, decode)                                             \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++) numbers[i] = \
        decode(((const dtype *)stored)[i]);                              \
    return

/* For every dtype but the 64-bit integers. */
HT_VECTORIZED static void widen_to_double(enum ht_dtype dtype, const void *stored, int64_t count,
                                          double *numbers)
{
    switch (dtype) {
    case HT_U8: /* NOLINT(bugprone-branch-clone): the types differ */
        WIDEN(uint8_t, (double));
    case HT_I8:
        WIDEN(int8_t, (double));
    case HT_U16:
        WIDEN(uint16_t, (double));
    case HT_I16:
        WIDEN(int16_t, (double));
    case HT_U32:
        WIDEN(uint32_t, (double));
    case HT_I32:
        WIDEN(int32_t, (double));
    case HT_F16:
        WIDEN(uint16_t, decode_half);
    case HT_F32:
        WIDEN(float, (double));
    default:
        memcpy(numbers, stored, (size_t)count * sizeof *numbers);
    }
}

long double ht_reference_load_number(enum ht_dtype dtype, const void *stored)
{
    if (dtype == HT_U64)
        return *(const uint64_t *)stored;
    if (dtype == HT_I64)
        return *(const int64_t *)stored;
    double number;
    widen_to_double(dtype, stored, 1, &number);
    return number;
}

HT_VECTORIZED static void mark_missing(const struct ht_value_encoding *encoding, double *numbers,
                                       int64_t count)
{
    for (int k = 0; k < encoding->nodata_count; k++) {
        const double nodata = encoding->nodata_values[k].real;
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            numbers[i] = numbers[i] == nodata ? NAN : numbers[i];
    }
    if (!encoding->has_range)
        return;
    const double min = encoding->valid_min.real, max = encoding->valid_max.real;
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        numbers[i] = numbers[i] < min || numbers[i] > max ? NAN : numbers[i];
}

/* Unpacking and its one rounding define an element's value, so they add no error. */
HT_VECTORIZED static void unpack_values(const struct ht_conversion *decoding, double *numbers,
                                        int64_t count)
{
    const struct ht_value_encoding *encoding = &decoding->from;
    const double scale = encoding->scale, offset = encoding->offset;
    if (encoding->packed) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            numbers[i] = numbers[i] * scale + offset;
    }
    if (decoding->to == HT_F32 && (encoding->packed || encoding->dtype != HT_F32)) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            numbers[i] = (float)numbers[i];
    }
}

static inline bool is_missing_int64(const struct ht_value_encoding *encoding,
                                    union ht_value element)
{
    for (int i = 0; i < encoding->nodata_count; i++)
        if (element.u64 == encoding->nodata_values[i].u64)
            return true;
    if (encoding->dtype == HT_U64)
        return encoding->has_range &&
               (element.u64 < encoding->valid_min.u64 || element.u64 > encoding->valid_max.u64);
    return encoding->has_range &&
           (element.i64 < encoding->valid_min.i64 || element.i64 > encoding->valid_max.i64);
}

/* Each 32-bit half is exact in a double, and so is the rounding error of their sum. */
static inline struct ht_bounded_value split_int64(enum ht_dtype dtype, union ht_value element)
{
    const uint32_t top = (uint32_t)(element.u64 >> 32);
    const double high = (dtype == HT_U64 ? (double)top : (double)(int32_t)top) * 0x1p32;
    const double low = (uint32_t)element.u64, value = high + low;
    return (struct ht_bounded_value){.value = value, .residual = high - value + low};
}

static void decode_int64(const struct ht_conversion *decoding, const uint64_t *stored,
                         int64_t count, struct ht_row elements)
{
    const struct ht_value_encoding *encoding = &decoding->from;
    const bool keeps_residuals = ht_dtype_is_int64(decoding->to);
    for (int64_t i = 0; i < count; i++) {
        const union ht_value element = {.u64 = stored[i]};
        const struct ht_bounded_value number = split_int64(encoding->dtype, element);
        elements.value[i] = is_missing_int64(encoding, element) ? NAN : number.value;
        if (keeps_residuals)
            elements.residual[i] = number.residual;
    }
}

void ht_reference_decode(const struct ht_conversion *decoding, const void *stored, int64_t count,
                         struct ht_row elements)
{
    ht_row_make_exact(elements, count);
    if (ht_dtype_is_int64(decoding->from.dtype)) {
        decode_int64(decoding, stored, count, elements);
    } else {
        widen_to_double(decoding->from.dtype, stored, count, elements.value);
        mark_missing(&decoding->from, elements.value, count);
    }
    unpack_values(decoding, elements.value, count);
}

static long double round_to_half(long double number)
{
    if (number == 0 || isinf(number))
        return number;
    const int last_bit = (int)ht_max(ilogbl(number) - HALF_FRACTION_BITS, HALF_MIN_EXPONENT);
    const long double rounded = ldexpl(rintl(ldexpl(number, -last_bit)), last_bit);
    return fabsl(rounded) > ht_dtype_get_max(HT_F16) ? rounded * INFINITY : rounded;
}

static long double round_to_dtype(enum ht_dtype dtype, long double number)
{
    if (ht_dtype_is_integer(dtype))
        return fminl(fmaxl(rintl(number), ht_dtype_get_min(dtype)), ht_dtype_get_max(dtype));
    if (dtype == HT_F16)
        return round_to_half(number);
    return dtype == HT_F32 ? (float)number : (double)number;
}

/* Whether some number in [low, high] that rounds to `fill` would be replaced by `actual`. */
static bool may_replace_fill(enum ht_dtype dtype, long double fill, long double low,
                             long double high, long double actual)
{
    const bool may_equal = low <= fill && fill <= high;
    if (fill < round_to_dtype(dtype, low) || fill > round_to_dtype(dtype, high))
        return false;
    if (actual == fill + 1)
        return fill == ht_dtype_get_min(dtype) || high > fill || (may_equal && fill <= 0);
    if (actual == fill - 1)
        return fill == ht_dtype_get_max(dtype) || low < fill || (may_equal && fill > 0);
    return false;
}

static bool is_stored_as_missing(const struct ht_value_encoding *encoding, const void *stored)
{
    const enum ht_dtype dtype = encoding->dtype;
    if (!ht_dtype_is_integer(dtype))
        return isnan(ht_reference_load_number(dtype, stored));
    return ht_reference_load_number(dtype, stored) ==
           (encoding->has_fill ? ht_value_to_number(dtype, encoding->nodata_values[0]) : 0);
}

/* The kernels multiply by the rounded reciprocal of the scale, and add a rounded offset. */
struct ht_bounded_value ht_reference_pack(const struct ht_value_encoding *encoding,
                                          struct ht_bounded_value number)
{
    if (!encoding->packed)
        return number;
    const double magnitude = isfinite(number.value) ? fabs(number.value) + number.error : 0;
    const double error = number.error + 4 * DBL_EPSILON * (magnitude + fabs(encoding->offset));
    const double value = (number.value - encoding->offset) / encoding->scale;
    return (struct ht_bounded_value){.value = value, .error = error / fabs(encoding->scale)};
}

bool ht_reference_is_accepted(const struct ht_value_encoding *encoding,
                              struct ht_bounded_value element, const void *stored)
{
    const enum ht_dtype dtype = encoding->dtype;
    /* Nearly every floating-point element is within the bound even before that is rounded. */
    if ((dtype == HT_F32 || dtype == HT_F64) && element.residual == 0) {
        const double actual = dtype == HT_F32 ? *(const float *)stored : *(const double *)stored;
        if (fabs(actual - element.value) <= element.error)
            return true;
    }
    element = ht_reference_pack(encoding, element);
    if (isinf(element.error))
        return true;
    if (isnan(element.value))
        return is_stored_as_missing(encoding, stored);

    const long double actual = ht_reference_load_number(dtype, stored);
    const long double number = (long double)element.value + element.residual;
    const long double low = number - element.error, high = number + element.error;
    if (ht_dtype_is_integer(dtype) && encoding->has_fill) {
        const long double fill = ht_value_to_number(dtype, encoding->nodata_values[0]);
        if (actual == fill)
            return false;
        if (may_replace_fill(dtype, fill, low, high, actual))
            return true;
    }
    return actual >= round_to_dtype(dtype, low) && actual <= round_to_dtype(dtype, high);
}

#include "kernels/core/dtype.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels/core/half.h"

static_assert(LDBL_MANT_DIG >= 64, "long double must hold 64-bit integers");

static const struct {
    const char *name;
    long double lowest, highest;
} dtype_table[HT_DTYPE_COUNT] = {
    [HT_U8] = {"uint8", 0, UINT8_MAX},         [HT_I8] = {"int8", INT8_MIN, INT8_MAX},
    [HT_U16] = {"uint16", 0, UINT16_MAX},      [HT_I16] = {"int16", INT16_MIN, INT16_MAX},
    [HT_U32] = {"uint32", 0, UINT32_MAX},      [HT_I32] = {"int32", INT32_MIN, INT32_MAX},
    [HT_U64] = {"uint64", 0, UINT64_MAX},      [HT_I64] = {"int64", INT64_MIN, INT64_MAX},
    [HT_F16] = {"float16", -65504, 65504},     [HT_F32] = {"float32", -FLT_MAX, FLT_MAX},
    [HT_F64] = {"float64", -DBL_MAX, DBL_MAX},
};

union any_element {
    uint8_t u8;
    int8_t i8;
    uint16_t u16;
    int16_t i16;
    uint32_t u32;
    int32_t i32;
    uint64_t u64;
    int64_t i64;
    float f32;
    double f64;
};

const char *ht_dtype_get_name(enum ht_dtype dtype)
{
    return dtype_table[dtype].name;
}

long double ht_dtype_get_min(enum ht_dtype dtype)
{
    return dtype_table[dtype].lowest;
}

long double ht_dtype_get_max(enum ht_dtype dtype)
{
    return dtype_table[dtype].highest;
}

long double ht_value_to_number(enum ht_dtype dtype, union ht_value value)
{
    if (dtype == HT_U64)
        return value.u64;
    return dtype == HT_I64 ? (long double)value.i64 : value.real;
}

union ht_value ht_value_from_number(enum ht_dtype dtype, long double number)
{
    if (ht_dtype_is_integer(dtype))
        number = fminl(fmaxl(rintl(number), dtype_table[dtype].lowest), dtype_table[dtype].highest);
    switch (dtype) {
    case HT_U64:
        return (union ht_value){.u64 = (uint64_t)number};
    case HT_I64:
        return (union ht_value){.i64 = (int64_t)number};
    case HT_F16:
        return (union ht_value){.real = ht_half_to_float(ht_round_to_half((double)number))};
    case HT_F32:
        return (union ht_value){.real = (float)number};
    default:
        return (union ht_value){.real = (double)number};
    }
}

bool ht_dtype_can_represent(enum ht_dtype dtype, long double number)
{
    const long double nearest = ht_value_to_number(dtype, ht_value_from_number(dtype, number));
    return ht_dtype_is_integer(dtype) ? nearest == number : isfinite(nearest) || !isfinite(number);
}

long double ht_element_load(enum ht_dtype dtype, const void *element)
{
    union any_element any = {.u64 = 0};
    memcpy(&any, element, ht_dtype_get_size(dtype));
    switch (dtype) {
    case HT_U8:
        return any.u8;
    case HT_I8:
        return any.i8;
    case HT_U16:
        return any.u16;
    case HT_I16:
        return any.i16;
    case HT_U32:
        return any.u32;
    case HT_I32:
        return any.i32;
    case HT_U64:
        return any.u64;
    case HT_I64:
        return any.i64;
    case HT_F16:
        return ht_half_to_float(any.u16);
    case HT_F32:
        return any.f32;
    default:
        return any.f64;
    }
}

void ht_element_store(enum ht_dtype dtype, union ht_value value, void *element)
{
    union any_element any = {.u64 = value.u64};
    if (dtype == HT_F32)
        any.f32 = (float)value.real;
    else if (dtype == HT_F16)
        any.u16 = ht_round_to_half(value.real);
    else if (ht_dtype_get_size(dtype) == 4)
        any.u32 = (uint32_t)(int64_t)value.real;
    else if (ht_dtype_get_size(dtype) == 2)
        any.u16 = (uint16_t)(int64_t)value.real;
    else if (ht_dtype_get_size(dtype) == 1)
        any.u8 = (uint8_t)(int64_t)value.real;
    memcpy(element, &any, ht_dtype_get_size(dtype));
}

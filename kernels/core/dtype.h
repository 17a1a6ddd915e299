/* Element dtypes, and the encoding of stored values. */
#ifndef HT_KERNELS_CORE_DTYPE_H
#define HT_KERNELS_CORE_DTYPE_H

#include <stddef.h>
#include <stdint.h>

#include "kernels/core/portable.h"

HT_BEGIN_C

/* The values are those of `enum halotile_type`, and are stored in shards and checkpoints. */
enum ht_dtype {
    HT_U8,
    HT_I8,
    HT_U16,
    HT_I16,
    HT_U32,
    HT_I32,
    HT_U64,
    HT_I64,
    HT_F16,
    HT_F32,
    HT_F64,
    HT_DTYPE_COUNT
};

HT_INLINE size_t ht_dtype_get_size(enum ht_dtype dtype)
{
    return dtype >= HT_F16 ? (size_t)2 << (dtype - HT_F16) : (size_t)1 << (dtype / 2);
}

HT_INLINE bool ht_dtype_is_integer(enum ht_dtype dtype)
{
    return dtype < HT_F16;
}

HT_INLINE bool ht_dtype_is_unsigned(enum ht_dtype dtype)
{
    return dtype < HT_F16 && dtype % 2 == 0;
}

/* True for the dtypes that have values which a double cannot represent. */
HT_INLINE bool ht_dtype_is_int64(enum ht_dtype dtype)
{
    return dtype == HT_U64 || dtype == HT_I64;
}

const char *ht_dtype_get_name(enum ht_dtype dtype);

/* One value of a known dtype: `i64` or `u64` for the 64-bit integers, `real` for every other. */
union ht_value {
    double real;
    int64_t i64;
    uint64_t u64;
};

enum { HT_MAX_NODATA_VALUES = 16 };

/* NaN is always missing. Nodata values and the valid range apply to stored values, before
 * unpacking. */
struct ht_value_encoding {
    enum ht_dtype dtype;
    bool packed; /* an element means stored * scale + offset */
    bool has_range;
    bool has_fill;   /* nodata_values[0] is a declared fill value that outputs may inherit */
    bool is_widened; /* the source converts `stored_dtype` to the floating-point `dtype`, exactly */
    enum ht_dtype stored_dtype;
    int nodata_count;
    double scale, offset;
    union ht_value valid_min, valid_max; /* inclusive */
    union ht_value nodata_values[HT_MAX_NODATA_VALUES];
};

/* True when stored values are the numbers themselves and only NaN is missing. */
HT_INLINE bool ht_value_encoding_is_identity(const struct ht_value_encoding *encoding)
{
    return !encoding->packed && !encoding->has_range && encoding->nodata_count == 0;
}

/* The functions below serve set-up and checks, not kernels. A long double holds every value of
 * every dtype exactly. */
long double ht_value_to_number(enum ht_dtype dtype, union ht_value value);
long double ht_dtype_get_min(enum ht_dtype dtype);
long double ht_dtype_get_max(enum ht_dtype dtype);

/* Rounds `number` to `dtype`, half to even. Integers are clamped. */
union ht_value ht_value_from_number(enum ht_dtype dtype, long double number);

/* Integer dtypes represent integers in range; the others any number that does not overflow. */
bool ht_dtype_can_represent(enum ht_dtype dtype, long double number);

long double ht_element_load(enum ht_dtype dtype, const void *element);
void ht_element_store(enum ht_dtype dtype, union ht_value value, void *element);

HT_END_C
#endif

/* The order of elements for minimum, maximum and median: signed integer keys, with -0 below +0 and
 * missing values at one end. For a maximum they are lowest if skipped, and highest if
 * propagated. */
#ifndef HT_KERNELS_COMMON_ORDER_H
#define HT_KERNELS_COMMON_ORDER_H

#include "kernels/graph/kernels.h"

struct ht_sort_order {
    bool missing_is_lowest;
    bool is_integer, has_missing_value; /* the fields below apply to 64-bit integers */
    int64_t sign_flip, missing_key;
};

HT_INLINE struct ht_sort_order ht_get_sort_order(const struct ht_pass *pass)
{
    struct ht_sort_order order;
    const bool is_max = pass->kind == HT_PASS_MAX || pass->kind == HT_PASS_MAX_MASK;
    order.missing_is_lowest = pass->kind != HT_PASS_MEDIAN && is_max == pass->skips_missing;
    order.is_integer = ht_dtype_is_integer(pass->dtype);
    order.has_missing_value = !order.is_integer || pass->has_nodata;
    order.sign_flip = pass->dtype == HT_U64 ? INT64_MIN : 0;
    order.missing_key = pass->nodata.i64 ^ order.sign_flip;
    return order;
}

HT_INLINE int32_t ht_get_missing_key32(struct ht_sort_order order)
{
    return order.missing_is_lowest ? INT32_MIN : INT32_MAX;
}

/* Without `has_missing_value` this is the key of a valid element. */
HT_INLINE int64_t ht_get_missing_key64(struct ht_sort_order order)
{
    return order.missing_is_lowest ? INT64_MIN : INT64_MAX;
}

/* From the bits of a float32, and back. */
HT_INLINE int32_t ht_encode_key32(struct ht_sort_order order, int32_t bits)
{
    const int32_t key = bits ^ (bits >> 31 & INT32_MAX);
    return (bits & INT32_MAX) > 0x7f800000 ? ht_get_missing_key32(order) : key;
}

HT_INLINE int32_t ht_decode_key32(struct ht_sort_order order, int32_t key)
{
    return key == ht_get_missing_key32(order) ? 0x7fc00000 : key ^ (key >> 31 & INT32_MAX);
}

/* Integers use every key, so the keys between the nodata value and the missing key shift by one. */
HT_INLINE int64_t ht_encode_key64(struct ht_sort_order order, int64_t bits)
{
    if (!order.is_integer) {
        const int64_t key = bits ^ (bits >> 63 & INT64_MAX);
        return (bits & INT64_MAX) > 0x7ff0000000000000 ? ht_get_missing_key64(order) : key;
    }
    const int64_t key = bits ^ order.sign_flip;
    if (!order.has_missing_value)
        return key;
    if (key == order.missing_key)
        return ht_get_missing_key64(order);
    return order.missing_is_lowest ? key + (key < order.missing_key)
                                   : key - (key > order.missing_key);
}

HT_INLINE int64_t ht_decode_key64(struct ht_sort_order order, int64_t key)
{
    if (!order.is_integer)
        return key == ht_get_missing_key64(order) ? 0x7ff8000000000000
                                                  : key ^ (key >> 63 & INT64_MAX);
    if (!order.has_missing_value)
        return key ^ order.sign_flip;
    if (key == ht_get_missing_key64(order))
        return order.missing_key ^ order.sign_flip;
    return (order.missing_is_lowest ? key - (key <= order.missing_key)
                                    : key + (key >= order.missing_key)) ^
           order.sign_flip;
}

#endif

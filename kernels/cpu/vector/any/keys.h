/* Converts rows of elements to and from the sort keys of common/order.h. */
#ifndef HT_KERNELS_CPU_VECTOR_ANY_KEYS_H
#define HT_KERNELS_CPU_VECTOR_ANY_KEYS_H

#include "kernels/common/order.h"
#include "kernels/cpu/vector/any/rows.h"

#define ht_encode_key_row HT_FOR_WIDTH(ht_encode_key_row)
#define ht_write_keys HT_FOR_WIDTH(ht_write_keys)

/* `keys` may alias `padded`. */
void ht_encode_key_row(const struct ht_column_strip *strip, const element *padded, element *keys);

/* The `write_row` of a struct ht_window_operations. */
void ht_write_keys(const struct ht_column_strip *strip, int64_t row, element *keys,
                   const element *validity);

/* The CPU orders integers of every width as common/order.h orders those of 64 bits. */
HT_INLINE struct ht_sort_order ht_get_vector_sort_order(const struct ht_pass *pass)
{
    struct ht_sort_order order = ht_get_sort_order(pass);
    order.is_integer |= !ELEMENTS_ARE_REAL;
    order.sign_flip = ht_dtype_is_unsigned(pass->dtype) ? KEY_MIN : 0;
    order.missing_key =
        order.is_integer ? get_bits(make_element(pass, pass->nodata)) ^ order.sign_flip : 0;
    return order;
}

HT_INLINE vkey ht_encode_real_keys(vkey bits)
{
    return bits ^ (bits >> (HT_BITS - 1) & KEY_MAX);
}

/* Adds or subtracts 1 in the lanes of `mask`. Missing values and unused lanes may wrap around. */
HT_INLINE vkey ht_step_keys(vkey keys, vkey mask, bool up)
{
    typedef element_bits __attribute__((vector_size(VECTOR_BYTES))) vunsigned;
    return (vkey)(up ? (vunsigned)keys - (vunsigned)mask : (vunsigned)keys + (vunsigned)mask);
}

/* These two are ht_encode_key64 and ht_decode_key64 for valid elements. */
HT_INLINE vkey ht_encode_valid_keys(struct ht_sort_order order, vkey bits)
{
    if (!order.is_integer)
        return ht_encode_real_keys(bits);
    const vkey keys = bits ^ (element_key)order.sign_flip;
    if (!order.has_missing_value)
        return keys;
    const element_key nodata = (element_key)order.missing_key;
    return order.missing_is_lowest ? ht_step_keys(keys, (vkey)(keys < nodata), true)
                                   : ht_step_keys(keys, (vkey)(keys > nodata), false);
}

HT_INLINE vkey ht_decode_valid_keys(struct ht_sort_order order, vkey keys)
{
    if (!order.is_integer)
        return ht_encode_real_keys(keys);
    const element_key nodata = (element_key)order.missing_key;
    if (order.has_missing_value)
        keys = order.missing_is_lowest ? ht_step_keys(keys, (vkey)(keys <= nodata), false)
                                       : ht_step_keys(keys, (vkey)(keys >= nodata), true);
    return keys ^ (element_key)order.sign_flip;
}

HT_INLINE vkey ht_splat_missing_key(struct ht_sort_order order)
{
    return (vkey){} + (element_key)(order.missing_is_lowest ? KEY_MIN : KEY_MAX);
}

/* Requires `order.has_missing_value`. */
HT_INLINE vkey ht_find_missing_lanes(struct ht_sort_order order, vkey bits)
{
    return order.is_integer ? (vkey)(bits == (element_key)(order.missing_key ^ order.sign_flip))
                            : find_nan_lanes((velement)bits);
}

HT_INLINE vkey ht_encode_keys(struct ht_sort_order order, vkey bits)
{
    return select_lanes(ht_find_missing_lanes(order, bits), ht_splat_missing_key(order),
                        ht_encode_valid_keys(order, bits));
}

#endif

/* The range and the missing count of stored elements. */
#include "kernels/cpu/vector/any/keys.h"

/* Lanes count missing values in an element_key, which holds at least this many. */
enum { MAX_COUNTED_VECTORS = 127 };

/* The bits of infinity, for the widths that have a floating-point dtype. */
static const element_key infinity_bits = (element_key)(HT_BITS == 64   ? 0x7ff0000000000000
                                                       : HT_BITS == 32 ? 0x7f800000
                                                                       : 0x7c00);

enum missing_test { NEVER_MISSING, EQUALS_FILL, IS_NAN };

struct range {
    vkey min_keys, max_keys;
    element_key sign_flip, fill_bits;
};

/* Converts stored bits to keys whose signed order is that of the values, and back. */
HT_INLINE vkey convert_keys(enum missing_test test, const struct range *range, vkey bits)
{
    if (test == IS_NAN)
        return ht_encode_real_keys(bits);
    return bits ^ range->sign_flip;
}

/* Returns the lanes that are missing. */
HT_INLINE vkey add_vector(enum missing_test test, struct range *range, vkey bits)
{
    const vkey keys = convert_keys(test, range, bits);
    vkey is_missing = {};
    if (test == IS_NAN)
        is_missing = (vkey)((bits & KEY_MAX) > infinity_bits);
    else if (test == EQUALS_FILL)
        is_missing = (vkey)(bits == range->fill_bits);
    range->min_keys =
        select_min(range->min_keys, select_lanes(is_missing, (vkey){} + KEY_MAX, keys));
    range->max_keys =
        select_max(range->max_keys, select_lanes(is_missing, (vkey){} + KEY_MIN, keys));
    return is_missing;
}

/* Both functions return the missing count. */
HT_INLINE int64_t add_whole_vectors(enum missing_test test, struct range *range,
                                    const element *elements, int64_t count)
{
    int64_t missing_count = 0;
    for (int64_t i = 0; i < count;) {
        vkey counts = {};
        for (const int64_t end = ht_min(count, i + MAX_COUNTED_VECTORS * LANES); i < end;
             i += LANES)
            counts -= add_vector(test, range, load_keys(elements + i));
        if (has_set_lane(counts))
            missing_count += sum_lanes(counts);
    }
    return missing_count;
}

/* Unused lanes repeat the first element, which does not change the range. */
HT_INLINE int64_t add_partial_vector(enum missing_test test, struct range *range,
                                     const element *elements, int64_t count)
{
    element_key first;
    memcpy(&first, elements, sizeof first);
    vkey bits = (vkey){} + first;
    memcpy(&bits, elements, (size_t)count * sizeof(element));
    const vkey counts = -add_vector(test, range, bits);
    return sum_lanes(counts) - (LANES - count) * counts[0];
}

HT_INLINE void add_elements(enum missing_test test, struct ht_statistics_accumulator *accumulator,
                            const element *elements, int64_t count)
{
    struct range range = {.sign_flip = ht_dtype_is_unsigned(accumulator->dtype) ? KEY_MIN : 0};
    if (test == EQUALS_FILL)
        range.fill_bits = (element_key)(HT_BITS == 64 ? accumulator->fill->i64
                                                      : (int64_t)accumulator->fill->real);
    range.min_keys = convert_keys(test, &range, load_keys(accumulator->minima));
    range.max_keys = convert_keys(test, &range, load_keys(accumulator->maxima));
    const int64_t whole = count / LANES * LANES;
    accumulator->missing_count += add_whole_vectors(test, &range, elements, whole);
    if (whole < count)
        accumulator->missing_count +=
            add_partial_vector(test, &range, elements + whole, count - whole);
    store_keys(accumulator->minima, convert_keys(test, &range, range.min_keys));
    store_keys(accumulator->maxima, convert_keys(test, &range, range.max_keys));
}

/* The fast path for float32 and float64, with 2.5 operations for each vector. It stops at the first
 * NaN, and returns the number of elements that it added. */
static int64_t add_valid_reals([[maybe_unused]] struct ht_statistics_accumulator *accumulator,
                               [[maybe_unused]] const element *elements,
                               [[maybe_unused]] int64_t count)
{
    int64_t i = 0;
#if ELEMENTS_ARE_REAL && NATIVE_BYTES
#define MIN INTRINSIC(HT_JOIN(min, REAL_SUFFIX))
#define MAX INTRINSIC(HT_JOIN(max, REAL_SUFFIX))
    velement minima = load_vector(accumulator->minima), maxima = load_vector(accumulator->maxima);
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        const velement a = load_once(elements + i), b = load_once(elements + i + LANES);
        const velement c = load_once(elements + i + 2 * LANES),
                       d = load_once(elements + i + 3 * LANES);
        if (REAL_FLAGS(a, UNORD_Q, b) | REAL_FLAGS(c, UNORD_Q, d))
            break;
        minima = MIN(minima, MIN(MIN(a, b), MIN(c, d)));
        maxima = MAX(maxima, MAX(MAX(a, b), MAX(c, d)));
    }
    store_vector(accumulator->minima, minima);
    store_vector(accumulator->maxima, maxima);
#endif
    return i;
}

void HT_FOR_WIDTH(ht_update_range)(struct ht_statistics_accumulator *accumulator, const void *data,
                                   int64_t count)
{
    const element *elements = data;
    if (HT_BITS > 8 && !ht_dtype_is_integer(accumulator->dtype)) {
        const int64_t added = add_valid_reals(accumulator, elements, count);
        if (added < count)
            add_elements(IS_NAN, accumulator, elements + added, count - added);
    } else if (accumulator->fill) {
        add_elements(EQUALS_FILL, accumulator, elements, count);
    } else {
        add_elements(NEVER_MISSING, accumulator, elements, count);
    }
}

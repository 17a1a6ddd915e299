/* Conversions between stored elements and the reference's values. */
#ifndef HT_KERNELS_REFERENCE_STORED_H
#define HT_KERNELS_REFERENCE_STORED_H

#include "kernels/graph/kernels.h"
#include "kernels/reference/row.h"

/* Decodes `count` adjacent stored elements. */
void ht_reference_decode(const struct ht_conversion *decoding, const void *stored, int64_t count,
                         struct ht_row elements);

/* The value in stored units, before rounding. */
struct ht_bounded_value ht_reference_pack(const struct ht_value_encoding *encoding,
                                          struct ht_bounded_value number);

/* Whether correct kernels could have stored `stored` for `element`. */
bool ht_reference_is_accepted(const struct ht_value_encoding *encoding,
                              struct ht_bounded_value element, const void *stored);

long double ht_reference_load_number(enum ht_dtype dtype, const void *stored);

#endif

/* Loads and stores the rows of a strip. Padding, conversion and statistics happen here, so kernels
 * are independent of edge rules and value encodings. */
#ifndef HT_KERNELS_CPU_VECTOR_ANY_ROWS_H
#define HT_KERNELS_CPU_VECTOR_ANY_ROWS_H

#include "kernels/cpu/vector/any/strip.h"

#define ht_row_load HT_FOR_WIDTH(ht_row_load)
#define ht_row_get_input HT_FOR_WIDTH(ht_row_get_input)
#define ht_row_add_statistics HT_FOR_WIDTH(ht_row_add_statistics)

/* A row of ht_strip_get_input_width elements, of which a kernel may read `padded_count`. It is the
 * strip's `padded` buffer if it has missing values, and otherwise may point into the input view. */
struct ht_padded_row {
    const element *elements;
    bool has_missing;
};

/* Loads from the strip's `frame_shift`. That and `position` may lie outside the array. The result
 * is valid until the next call of this function or ht_row_get_input. */
struct ht_padded_row ht_row_load(struct ht_column_strip *strip, int64_t position);

/* Returns the input elements at the output's `row`, which the strip must have loaded earlier. */
const element *ht_row_get_input(const struct ht_column_strip *strip, int64_t row);

/* Adds the final values of the output's `row` to the call's statistics, while they are in cache.
 * They are in the output view if `staged` is nullptr; otherwise this streams them there. */
void ht_row_add_statistics(const struct ht_column_strip *strip, int64_t row, const element *staged);

/* Returns the destination for the final values of `row`: the output view, or `results` if they
 * still need encoding. Call ht_row_commit after writing them. */
HT_INLINE element *ht_row_get_output(const struct ht_column_strip *strip, int64_t row,
                                     element *results)
{
    return strip->call->pass->encoding ? results
                                       : ht_strip_get_elements(strip, strip->call->out, row);
}

HT_INLINE void ht_row_commit(const struct ht_column_strip *strip, int64_t row,
                             const element *results)
{
    const struct ht_pass_call *call = strip->call;
    if (call->pass->encoding)
        ht_convert_elements(call->pass->encoding, results,
                            ht_strip_get_elements(strip, call->out, row),
                            ht_strip_count_output_cols(strip), &call->context->counters);
    if (call->statistics)
        ht_row_add_statistics(strip, row, nullptr);
}

#endif

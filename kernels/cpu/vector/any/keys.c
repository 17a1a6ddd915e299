#include "kernels/cpu/vector/any/rank.h"

#include <string.h>

void ht_encode_key_row(const struct ht_column_strip *strip, const element *padded, element *keys)
{
    const struct ht_sort_order order = ht_get_vector_sort_order(strip->call->pass);
    const int64_t count = ht_strip_get_input_width(strip);
    if (strip->saw_missing)
        for (int64_t i = 0; i < count; i += LANES)
            store_keys(keys + i, ht_encode_keys(order, load_keys(padded + i)));
    else
        for (int64_t i = 0; i < count; i += LANES)
            store_keys(keys + i, ht_encode_valid_keys(order, load_keys(padded + i)));
}

void ht_prepare_key_row(struct ht_sliding_window *window, const element *padded, element *row)
{
    ht_encode_key_row(&window->strip, padded, row);
}

/* `input` is nullptr, or the input elements whose missing values are kept in the output. */
HT_INLINE vkey decode_result_keys(struct ht_sort_order order, vkey nodata, const element *keys,
                                  const element *input)
{
    const vkey selected = load_keys(keys), elements = ht_decode_valid_keys(order, selected);
    if (!order.has_missing_value)
        return elements;
    const vkey with_nodata =
        select_lanes((vkey)(selected == ht_splat_missing_key(order)), nodata, elements);
    return input ? select_lanes(ht_find_missing_lanes(order, load_keys(input)), nodata, with_nodata)
                 : with_nodata;
}

/* Uses a temporary buffer, since a whole vector would overrun both views. */
static void write_partial_vector(struct ht_sort_order order, vkey nodata, const element *keys,
                                 const element *input, element *output, int64_t count)
{
    element buffer[LANES] = {};
    if (input)
        memcpy(buffer, input, (size_t)count * sizeof(element));
    store_keys(buffer, decode_result_keys(order, nodata, keys, input ? buffer : nullptr));
    memcpy(output, buffer, (size_t)count * sizeof(element));
}

void ht_write_keys(const struct ht_column_strip *strip, int64_t row, element *keys,
                   const element *validity)
{
    (void)validity;
    const struct ht_pass *pass = strip->call->pass;
    const struct ht_sort_order order = ht_get_vector_sort_order(pass);
    const vkey nodata = (vkey)splat_bits(
        make_element(pass, order.is_integer ? pass->nodata : (union ht_value){NAN}));
    const element *input =
        strip->saw_missing && pass->keeps_missing ? ht_row_get_input(strip, row) : nullptr;
    element *output = ht_row_get_output(strip, row, keys);
    const int64_t count = ht_strip_count_output_cols(strip), last = count - LANES;
    if (last < 0) {
        write_partial_vector(order, nodata, keys, input, output, count);
    } else {
        const vkey ending =
            decode_result_keys(order, nodata, keys + last, input ? input + last : nullptr);
        for (int64_t i = 0; i < last; i += LANES)
            store_keys(output + i,
                       decode_result_keys(order, nodata, keys + i, input ? input + i : nullptr));
        store_keys(output + last, ending);
    }
    ht_row_commit(strip, row, output);
}

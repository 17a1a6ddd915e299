#include "kernels/cpu/vector/any/rows.h"

#include <string.h>

enum test { IS_NAN, IS_NAN_OR_EQUAL, IS_OUTSIDE, HAS_BITS };

HT_INLINE unsigned test_lanes(enum test test, const element *elements, velement a, velement b)
{
    const velement tested = load_vector(elements);
#if ELEMENTS_ARE_REAL
    if (test == IS_NAN)
        return REAL_FLAGS(tested, UNORD_Q, tested);
    if (test == IS_NAN_OR_EQUAL)
        return REAL_FLAGS(tested, EQ_UQ, a);
    if (test == IS_OUTSIDE)
        return REAL_FLAGS(tested, NGE_UQ, a) | REAL_FLAGS(tested, NLE_UQ, b);
#endif
    (void)test, (void)b;
    return has_equal_lane((vkey)tested, (vkey)a);
}

/* If `count` is below LANES, this also tests the elements that follow. */
HT_INLINE bool test_any_element(enum test test, const element *elements, int64_t count,
                                element first, element second)
{
    const velement a = splat_bits(first), b = splat_bits(second);
    const int64_t last = ht_max(count - LANES, 0);
    unsigned found = test_lanes(test, elements, a, b) | test_lanes(test, elements + last, a, b);
#pragma GCC unroll 4
    for (int64_t i = count_to_alignment(elements); i < last; i += LANES)
        found |= test_lanes(test, elements + i, a, b);
    return found != 0;
}

static bool has_missing(const struct ht_pass *pass, const element *elements, int64_t count)
{
    if (!ht_dtype_is_integer(pass->dtype))
        return test_any_element(IS_NAN, elements, count, 0, 0);
    return pass->has_nodata &&
           test_any_element(HAS_BITS, elements, count, make_element(pass, pass->nodata), 0);
}

/* Integer input without nodata values has missing values only through NaN padding. */
static bool may_have_missing(const struct ht_pass *pass)
{
    const struct ht_value_encoding *stored = pass->decoding ? &pass->decoding->from : nullptr;
    return !stored || !ht_dtype_is_integer(stored->dtype) ||
           !ht_value_encoding_is_identity(stored) || isnan(pass->y.pad.real) ||
           isnan(pass->x.pad.real) || isnan(pass->z.pad.real);
}

/* For stored floating-point elements of the pass's dtype. Each test also detects NaN. */
static bool has_nodata_elements(const struct ht_value_encoding *encoding, const element *elements,
                                int64_t count)
{
    for (int i = 0; i < encoding->nodata_count; i++)
        if (test_any_element(IS_NAN_OR_EQUAL, elements, count,
                             (element)encoding->nodata_values[i].real, 0))
            return true;
    return encoding->has_range &&
           test_any_element(IS_OUTSIDE, elements, count, (element)encoding->valid_min.real,
                            (element)encoding->valid_max.real);
}

/* True if decoding changes no valid element. */
static bool is_stored_unconverted(const struct ht_pass *pass)
{
    const struct ht_conversion *decoding = pass->decoding;
    return !decoding || (decoding->from.dtype == pass->dtype && !decoding->from.packed &&
                         !ht_dtype_is_integer(pass->dtype));
}

/* Returns a pointer into the input view, or nullptr if the row needs padding or decoding, or if a
 * read past its end could leave the view. */
static const element *get_row_in_place(const struct ht_column_strip *strip, const element *row,
                                       int64_t offset)
{
    const struct ht_pass *pass = strip->call->pass;
    const struct ht_array_view *in = strip->call->in;
    const int64_t width = ht_strip_get_input_width(strip);
    if (strip->saw_missing || strip->run.count < width || !is_stored_unconverted(pass))
        return nullptr;
    const int64_t cols = in->region.cols.count, gap = in->row_stride - cols;
    const bool row_follows = offset + 1 < in->region.rows.count && gap >= 0 && gap <= STEP_COLS;
    if (strip->run_source + strip->padded_count > (row_follows ? 2 * cols : cols))
        return nullptr;
    const element *elements = row + strip->run_source;
    const bool is_all_valid = pass->decoding
                                  ? !has_nodata_elements(&pass->decoding->from, elements, width)
                                  : !has_missing(pass, elements, width);
    return is_all_valid ? elements : nullptr;
}

static void copy_elements(element *to, const element *from, int64_t count)
{
    if (count < LANES) {
        memcpy(to, from, (size_t)count * sizeof(element));
        return;
    }
    store_vector(to, load_vector(from));
    for (int64_t i = count_to_alignment(to); i < count - LANES; i += LANES)
        store_vector(to + i, load_once(from + i));
    store_vector(to + count - LANES, load_vector(from + count - LANES));
}

/* Decodes `count` elements of a stored row, from its column `source`. */
static void decode_columns(const struct ht_pass_call *call, const void *row, int64_t source,
                           element *elements, int64_t count)
{
    const void *stored = (const char *)row + source * (int64_t)ht_dtype_get_size(call->in->dtype);
    if (call->pass->decoding)
        ht_convert_elements(call->pass->decoding, stored, elements, count,
                            &(struct ht_conversion_counters){});
    else
        copy_elements(elements, stored, count);
}

static void fill_elements(element *elements, element value, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        elements[i] = value;
}

HT_INLINE void copy_column(element *to, const element *from, int64_t depth)
{
    if (depth == 1)
        *to = *from;
    else
        for (int64_t i = 0; i < depth; i += HT_DEPTH_MULTIPLE)
            memcpy(to + i, from + i, HT_DEPTH_MULTIPLE * sizeof(element));
}

/* Decodes consecutive columns outside the run, as across the boundary of a wrapped axis, and
 * returns their count. */
static int64_t decode_distant_columns(const struct ht_column_strip *strip, const void *row,
                                      int64_t start, int64_t end)
{
    const int64_t *sources = strip->sources + start;
    int64_t count = 1;
    while (start + count < end && sources[count] == sources[0] + count)
        count++;
    decode_columns(strip->call, row, sources[0], strip->padded + start, count);
    return count;
}

/* Fills the columns [start, end) beside the run, from the run where possible. `row` is nullptr for
 * a padding row, whose value is then `row_pad`. */
HT_INLINE void fill_margin(const struct ht_column_strip *strip, int64_t depth, const void *row,
                           element row_pad, int64_t start, int64_t end)
{
    const struct ht_pass *pass = strip->call->pass;
    const element x_pad = make_element(pass, pass->x.pad);
    const int64_t *sources = strip->sources, first = strip->run_source, count = strip->run.count;
    const element *run = strip->padded + strip->run.start;
    element *padded = strip->padded;
    for (int64_t i = start; i < end; i++) {
        element *to = padded + i * depth;
        const int64_t in_run = (sources[i] - first) * depth;
        if (in_run >= 0 && in_run < count)
            copy_column(to, run + in_run, depth);
        else if (sources[i] == HT_PADDING || !row)
            fill_elements(to, sources[i] == HT_PADDING ? x_pad : row_pad, depth);
        else
            i += decode_distant_columns(strip, row, i, end) - 1;
    }
}

HT_INLINE void fill_margins(const struct ht_column_strip *strip, int64_t depth, const void *row,
                            element row_pad)
{
    fill_margin(strip, depth, row, row_pad, 0, strip->run.start / depth);
    fill_margin(strip, depth, row, row_pad, ht_interval_get_end(strip->run) / depth,
                ht_strip_get_input_width(strip) / depth);
}

static void fill_padded(const struct ht_column_strip *strip, const void *row, element row_pad)
{
    const struct ht_pass_call *call = strip->call;
    element *run = strip->padded + strip->run.start;
    if (row)
        decode_columns(call, row, strip->run_source, run, strip->run.count);
    else
        fill_elements(run, row_pad, strip->run.count);
    if (call->depth == 1)
        fill_margins(strip, 1, row, row_pad);
    else
        fill_margins(strip, call->depth, row, row_pad);
}

struct ht_padded_row ht_row_load(struct ht_column_strip *strip, int64_t position)
{
    const struct ht_pass *pass = strip->call->pass;
    const struct ht_array_view *in = strip->call->in;
    const int64_t offset = ht_map_edge_offset(&pass->y, in->region.rows, position);
    const int64_t frame = ht_strip_get_input_frame(strip);
    const void *row =
        offset == HT_PADDING || frame == HT_PADDING ? nullptr : ht_view_get_row(in, frame, offset);
    const element *elements = row ? get_row_in_place(strip, row, offset) : nullptr;
    if (elements)
        return (struct ht_padded_row){elements, false};
    fill_padded(strip, row, make_element(pass, offset == HT_PADDING ? pass->y.pad : pass->z.pad));
    const bool found =
        may_have_missing(pass) && has_missing(pass, strip->padded, ht_strip_get_input_width(strip));
    strip->saw_missing |= found;
    return (struct ht_padded_row){strip->padded, found};
}

const element *ht_row_get_input(const struct ht_column_strip *strip, int64_t row)
{
    const struct ht_pass_call *call = strip->call;
    const void *stored = ht_strip_get_elements(strip, call->in, row);
    if (!call->pass->decoding || (is_stored_unconverted(call->pass) && !strip->saw_missing))
        return stored;
    decode_columns(call, stored, 0, strip->padded, ht_strip_count_output_cols(strip));
    return strip->padded;
}

/* The stores go first, so that they drain while the statistics, which only load, are computed. */
void ht_row_add_statistics(const struct ht_column_strip *strip, int64_t row, const element *staged)
{
    const struct ht_pass_call *call = strip->call;
    const int64_t count = ht_strip_count_output_cols(strip);
    const int64_t row_index =
        call->first_index + strip->frame * call->frame_index_step + row * call->row_index_step;
    void *output = ht_strip_get_elements(strip, call->out, row);
    for (int64_t col = 0; staged && col < count; col += STEP_COLS)
        unrolled_for (int i = 0; i < STEP_COLS; i += LANES)
            store_output((element *)output + col + i, load_vector(staged + col + i), true);
    ht_add_statistics(call->statistics, staged ? staged : output,
                      row_index + strip->first_col + strip->skipped_cols, count);
}

#include "kernels/reference/line.h"

#include "kernels/reference/deviation.h"
#include "kernels/reference/median.h"
#include "kernels/reference/reduce.h"

struct ht_row ht_get_input_row(const struct ht_line_buffer *buffer, double *scratch)
{
    return ht_row_from_memory(scratch, buffer->padded_count, buffer->has_exact_input);
}

static struct ht_row get_temporary_row(const struct ht_line_buffer *buffer, double *scratch,
                                       int index, bool is_exact)
{
    return ht_row_from_memory(scratch + (1 + index) * buffer->scratch_doubles / 3,
                              buffer->padded_count, is_exact);
}

static struct ht_row get_centres(const struct ht_line_buffer *buffer, double *line)
{
    return ht_row_from_memory(line, buffer->cols.count, buffer->has_exact_input);
}

static struct ht_row get_part(const struct ht_line_buffer *buffer, double *line, int pass_index)
{
    const int64_t start =
        ht_row_count_doubles(buffer->cols.count, buffer->has_exact_input) +
        pass_index * ht_row_count_doubles(buffer->part_count, buffer->has_exact_output);
    return ht_row_from_memory(line + start, buffer->part_count, buffer->has_exact_output);
}

static struct ht_bounded_value get_padding(const struct ht_pass *pass, const struct ht_axis *axis)
{
    if (!ht_dtype_is_int64(pass->dtype))
        return (struct ht_bounded_value){.value = axis->pad.real};
    if (pass->has_nodata && axis->pad.u64 == pass->nodata.u64)
        return HT_MISSING_VALUE;
    return ht_make_exact_value(ht_value_to_number(pass->dtype, axis->pad));
}

void ht_fill_input_row_with_z_padding(const struct ht_line_buffer *buffer, double *scratch)
{
    const struct ht_bounded_value padding = get_padding(buffer->stencil->passes, &buffer->z);
    for (int64_t i = 0; i < buffer->input_cols.count; i++)
        ht_row_set(ht_get_input_row(buffer, scratch), i, padding);
}

static void pad_elements(const struct ht_line_buffer *buffer, bool is_padding, struct ht_row input,
                         int64_t first, int64_t end, struct ht_row padded)
{
    const struct ht_bounded_value x_padding = get_padding(buffer->stencil->passes, &buffer->x);
    const struct ht_bounded_value y_padding = get_padding(buffer->stencil->passes, &buffer->y);
    for (int64_t i = first; i < end; i++) {
        const int64_t source = buffer->sources[i];
        if (source == HT_PADDING_INDEX || is_padding)
            ht_row_set(padded, i, source == HT_PADDING_INDEX ? x_padding : y_padding);
        else
            ht_row_set(padded, i, ht_row_get(input, source));
    }
}

/* The input row itself if it needs no padding, and otherwise the first temporary row. */
static struct ht_row pad_row(const struct ht_line_buffer *buffer, bool is_padding, double *scratch)
{
    const struct ht_row input = ht_get_input_row(buffer, scratch);
    const struct ht_interval run = is_padding ? (struct ht_interval){0, 0} : buffer->unpadded;
    if (run.count == buffer->padded_count)
        return input;
    const struct ht_row padded = get_temporary_row(buffer, scratch, 0, buffer->has_exact_input);
    pad_elements(buffer, is_padding, input, 0, run.start, padded);
    if (run.count > 0)
        ht_row_copy(ht_row_slice(padded, run.start),
                    ht_row_slice(input, buffer->sources[run.start]), run.count);
    pad_elements(buffer, is_padding, input, ht_interval_get_end(run), buffer->padded_count, padded);
    return padded;
}

/* Totals over 1, 2, 4 ... elements are each built from two of half the length, and a window from
 * those in the binary expansion of its size. Nothing is subtracted, so a huge element does not
 * affect other windows. */
static void reduce_by_doubling(const struct ht_line_buffer *buffer, struct ht_row terms,
                               struct ht_row partials, struct ht_row totals)
{
    const struct ht_window *window = buffer->windows;
    const int size = buffer->x.size;
    ht_initialize_totals(window, partials, buffer->padded_count);
    ht_reduce_terms(window, 1.0 / size, terms, partials, buffer->padded_count);
    for (int length = 1, covered = 0; covered < size; length *= 2) {
        if (size & length) {
            ht_reduce_terms(window, 1, ht_row_slice(partials, covered), totals, buffer->cols.count);
            covered += length;
        }
        if (covered < size)
            ht_reduce_terms(window, 1, ht_row_slice(partials, length), partials,
                            buffer->padded_count - 2 * length + 1);
    }
}

static void compute_part(const struct ht_line_buffer *buffer, const struct ht_window *window,
                         struct ht_row elements, double *scratch, struct ht_row part)
{
    const struct ht_pass *pass = window->pass;
    const int64_t count = buffer->cols.count, term_count = count + pass->x.size - 1;
    const double *weights =
        pass->kind == HT_PASS_TAPS ? pass->taps_x.exact : buffer->uniform_weights;
    if (buffer->method == HT_LINE_BY_WINDOW) {
        for (int64_t i = 0; i < count; i++)
            ht_row_set(part, i, ht_reduce_window_row(window, weights, ht_row_slice(elements, i)));
        return;
    }
    const struct ht_row terms =
        buffer->method == HT_LINE_TERMS
            ? part
            : get_temporary_row(buffer, scratch, 1, buffer->has_exact_output);
    ht_row_copy(terms, elements, term_count);
    ht_compute_terms(window, terms, term_count);
    if (buffer->method == HT_LINE_TERMS)
        return;
    ht_initialize_totals(window, part, count);
    if (buffer->method ==
        HT_LINE_BY_DOUBLING) /* the stencil has one pass, so `elements` may be overwritten */
        reduce_by_doubling(buffer, terms,
                           get_temporary_row(buffer, scratch, 0, buffer->has_exact_output), part);
    else
        for (int x = 0; x < pass->x.size; x++)
            ht_reduce_terms(window, weights[x], ht_row_slice(terms, x), part, count);
}

void ht_compute_line(const struct ht_line_buffer *buffer, bool is_padding, double *scratch,
                     double *line)
{
    const struct ht_row padded = pad_row(buffer, is_padding, scratch);
    ht_row_copy(get_centres(buffer, line), ht_row_slice(padded, buffer->x.before),
                buffer->cols.count);
    for (int i = 0; i < buffer->stencil->pass_count; i++) {
        const struct ht_window *window = &buffer->windows[i];
        compute_part(buffer, window,
                     ht_row_slice(padded, buffer->x.before - window->pass->x.before), scratch,
                     get_part(buffer, line, i));
    }
}

/* Rows `first` onwards of the pass's own window; those of a mask continue in its next frame. */
static void reduce_lines(const struct ht_line_buffer *buffer, int pass_index, int first,
                         int row_count, struct ht_row totals)
{
    const struct ht_window *window = &buffer->windows[pass_index];
    const struct ht_pass *pass = window->pass;
    double *const *lines = buffer->lines + buffer->y.before - pass->y.before;
    const double z_weight = buffer->z.size == 1 && pass->taps_z.exact ? pass->taps_z.exact[0] : 1;
    for (int y = first; y < first + row_count; y++) {
        const struct ht_row part = get_part(buffer, lines[y], pass_index);
        if (!ht_pass_has_mask(pass))
            ht_reduce_terms(window,
                            pass->kind == HT_PASS_TAPS ? z_weight * pass->taps_y.exact[y]
                                                       : 1.0 / pass->y.size,
                            part, totals, buffer->cols.count);
        for (int x = 0; ht_pass_has_mask(pass) && x < pass->x.size; x++)
            ht_reduce_terms(window, pass->mask.exact[y * pass->x.size + x], ht_row_slice(part, x),
                            totals, buffer->cols.count);
    }
}

/* The total of the block that starts at row `y` of the window. Later windows reuse it. */
static struct ht_row get_block_total(const struct ht_line_buffer *buffer, int64_t top, int y)
{
    const int64_t count = buffer->cols.count;
    const int64_t slot = ht_floor_mod((top + y) / HT_LINE_BLOCK, buffer->block_count);
    double *memory = buffer->blocks + slot * ht_row_count_doubles(count, buffer->has_exact_output);
    const struct ht_row block = ht_row_from_memory(memory, count, buffer->has_exact_output);
    int64_t *start = &buffer->first_rows[buffer->slot_count + slot];
    if (*start != top + y) {
        *start = top + y;
        ht_initialize_totals(buffer->windows, block, count);
        reduce_lines(buffer, 0, y, HT_LINE_BLOCK, block);
    }
    return block;
}

static void reduce_blocks(const struct ht_line_buffer *buffer, int64_t top, struct ht_row totals)
{
    int y = (int)ht_floor_mod(-top, HT_LINE_BLOCK);
    reduce_lines(buffer, 0, 0, y, totals);
    for (; y + HT_LINE_BLOCK <= buffer->y.size; y += HT_LINE_BLOCK)
        ht_reduce_terms(buffer->windows, 1, get_block_total(buffer, top, y), totals,
                        buffer->cols.count);
    reduce_lines(buffer, 0, y, buffer->y.size - y, totals);
}

static void compute_totals(const struct ht_line_buffer *buffer, int pass_index, int64_t top,
                           struct ht_row totals)
{
    const struct ht_pass *pass = &buffer->stencil->passes[pass_index];
    const int64_t count = buffer->cols.count;
    const int row_count = pass->y.size * (buffer->method == HT_LINE_TERMS ? buffer->z.size : 1);
    if (buffer->window_rows) {
        for (int row = 0; row < row_count; row++)
            buffer->window_rows[row] = get_part(buffer, buffer->lines[row], 0);
        if (pass->kind == HT_PASS_STD)
            ht_reference_compute_deviations(pass, buffer->window_rows, totals, count);
        else
            ht_reference_select_elements(pass, buffer->window_rows, totals, count,
                                         buffer->window_elements);
        return;
    }
    ht_initialize_totals(&buffer->windows[pass_index], totals, count);
    if (buffer->block_count > 0)
        reduce_blocks(buffer, top, totals);
    else
        reduce_lines(buffer, pass_index, 0, row_count, totals);
}

void ht_reduce_lines_along_y(const struct ht_line_buffer *buffer, int64_t top, double *frame_line)
{
    ht_row_copy(get_centres(buffer, frame_line),
                get_centres(buffer, buffer->lines[buffer->y.before]), buffer->cols.count);
    for (int i = 0; i < buffer->stencil->pass_count; i++)
        compute_totals(buffer, i, top, get_part(buffer, frame_line, i));
}

static void reduce_frames(const struct ht_line_buffer *buffer, int pass_index, struct ht_row totals)
{
    const struct ht_window *window = &buffer->windows[pass_index];
    const struct ht_pass *pass = window->pass;
    const int size = ht_pass_get_depth(pass);
    double *const *lines = buffer->frame_lines + buffer->z.before - pass->z.before;
    ht_initialize_totals(window, totals, buffer->cols.count);
    for (int z = 0; z < size; z++)
        ht_reduce_terms(window, pass->taps_z.exact ? pass->taps_z.exact[z] : 1.0 / size,
                        get_part(buffer, lines[z], pass_index), totals, buffer->cols.count);
}

void ht_combine_lines(const struct ht_line_buffer *buffer, int64_t top, struct ht_row row)
{
    const int z = buffer->z.before;
    const struct ht_row centres = get_centres(
        buffer, buffer->frame_lines ? buffer->frame_lines[z]
                                    : buffer->lines[z * buffer->y.size + buffer->y.before]);
    const struct ht_row totals =
        get_temporary_row(buffer, buffer->scratch, 0, buffer->has_exact_output);
    for (int i = 0; i < buffer->stencil->pass_count; i++) {
        if (buffer->frame_lines)
            reduce_frames(buffer, i, totals);
        else
            compute_totals(buffer, i, top, totals);
        ht_finalize_totals(&buffer->windows[i], totals, centres, row, buffer->cols.count);
    }
}

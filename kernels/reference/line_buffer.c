#include "kernels/reference/line_buffer.h"

#include <assert.h>
#include <stdlib.h>

#include "kernels/graph/footprint.h"

/* Up to this many columns, windows are reduced one at a time. */
enum { MAX_BY_WINDOW_COLS = 8 };

int64_t ht_reference_map_index(const struct ht_axis *axis, int64_t position)
{
    const int64_t last = axis->length - 1;
    while (position < 0 || position > last) {
        const bool is_before = position < 0;
        if (axis->edge == HT_CONSTANT)
            return HT_PADDING_INDEX;
        if (axis->edge == HT_NEAREST || axis->length <= 1)
            return is_before ? 0 : last;
        if (axis->edge == HT_WRAP)
            return ht_floor_mod(position, axis->length);
        if (axis->edge == HT_MIRROR)
            position = (is_before ? -position : position) % (2 * axis->length - 2);
        else
            position = (is_before ? -1 - position : position) % (2 * axis->length);
        if (position > last)
            position = 2 * last - position + (axis->edge == HT_REFLECT);
    }
    return position;
}

static void unite_windows(struct ht_axis *united, const struct ht_axis *axis)
{
    const int64_t after =
        ht_max(1, ht_max(united->size - united->before, axis->size - axis->before));
    const int before = (int)ht_max(united->before, axis->before);
    if (axis->size >= united->size)
        *united = *axis;
    united->before = before;
    united->size = before + (int)after;
}

static bool needs_window_rows(const struct ht_pass *pass)
{
    return pass->kind == HT_PASS_MEDIAN || pass->kind == HT_PASS_STD || pass->footprint;
}

static int64_t count_window_elements(const struct ht_pass *pass)
{
    return needs_window_rows(pass) && pass->kind != HT_PASS_STD ? ht_pass_count_members(pass) : 0;
}

/* Of `lines`, followed by `frame_lines`. */
static int64_t count_line_pointers(const struct ht_line_buffer *buffer)
{
    return buffer->method == HT_LINE_TERMS ? (int64_t)buffer->z.size * buffer->y.size
                                           : buffer->y.size + buffer->z.size;
}

static int64_t count_window_rows(const struct ht_line_buffer *buffer)
{
    return needs_window_rows(buffer->stencil->passes) ? count_line_pointers(buffer) : 0;
}

static enum ht_line_method choose_method(const struct ht_pass *pass, int64_t cols)
{
    if (ht_pass_has_mask(pass) || needs_window_rows(pass))
        return HT_LINE_TERMS;
    if (pass->kind != HT_PASS_TAPS)
        return cols <= MAX_BY_WINDOW_COLS ? HT_LINE_BY_WINDOW : HT_LINE_BY_DOUBLING;
    return cols <= ht_max(MAX_BY_WINDOW_COLS, pass->x.size / 4) ? HT_LINE_BY_WINDOW
                                                                : HT_LINE_BY_TAP;
}

static void compute_sizes(struct ht_line_buffer *buffer)
{
    const int64_t cols = buffer->cols.count;
    buffer->padded_count = cols + buffer->x.size - 1;
    buffer->part_count = buffer->method == HT_LINE_TERMS ? buffer->padded_count : cols;
    buffer->line_doubles = ht_row_count_doubles(cols, buffer->has_exact_input) +
                           buffer->stencil->pass_count *
                               ht_row_count_doubles(buffer->part_count, buffer->has_exact_output);
    buffer->scratch_doubles =
        3 * ht_row_count_doubles(buffer->padded_count, buffer->has_exact_output);
    buffer->slot_count = (int)ht_min(buffer->y.size, buffer->y.length) + 1; /* one for padding */
    if (buffer->method == HT_LINE_BY_DOUBLING && buffer->y.size >= 2 * HT_LINE_BLOCK)
        buffer->block_count = buffer->y.size / HT_LINE_BLOCK + 1;
}

static int64_t count_block_doubles(const struct ht_line_buffer *buffer)
{
    return buffer->block_count * ht_row_count_doubles(buffer->cols.count, buffer->has_exact_output);
}

size_t ht_line_buffer_set_sizes(struct ht_line_buffer *buffer, const struct ht_stencil *stencil,
                                struct ht_interval cols, bool has_exact_input,
                                bool has_exact_output)
{
    const struct ht_pass *first = stencil->passes;
    *buffer = (struct ht_line_buffer){.stencil = stencil,
                                      .method = choose_method(first, cols.count),
                                      .has_exact_input = has_exact_input,
                                      .has_exact_output = has_exact_output,
                                      .cols = cols};
    for (const struct ht_pass *pass = first; pass < first + stencil->pass_count; pass++) {
        unite_windows(&buffer->z, &pass->z);
        unite_windows(&buffer->y, &pass->y);
        unite_windows(&buffer->x, &pass->x);
    }
    if (buffer->x.edge != HT_WRAP && ht_interval_get_end(cols) > buffer->x.length)
        buffer->gap = (struct ht_interval){buffer->x.length - cols.start, buffer->x.size - 1};
    buffer->cols.count += buffer->gap.count;
    compute_sizes(buffer);
    const int64_t doubles = buffer->slot_count * buffer->line_doubles +
                            count_block_doubles(buffer) + buffer->scratch_doubles + buffer->x.size +
                            count_window_elements(first);
    return (size_t)doubles * sizeof(double) + (size_t)count_line_pointers(buffer) * sizeof(void *) +
           (size_t)count_window_rows(buffer) * sizeof(struct ht_row) +
           (size_t)buffer->y.size * sizeof(int) +
           (size_t)(buffer->slot_count + buffer->block_count + buffer->padded_count) *
               sizeof(int64_t);
}

/* The longest run around the first window's centre. */
static struct ht_interval find_unpadded(const struct ht_line_buffer *buffer)
{
    const int64_t *sources = buffer->sources;
    int64_t first = buffer->x.before, last = first;
    while (first > 0 && sources[first] > 0 && sources[first - 1] == sources[first] - 1)
        first--;
    while (last + 1 < buffer->padded_count && sources[last + 1] == sources[last] + 1)
        last++;
    return (struct ht_interval){first, last - first + 1};
}

/* Returns false if the input lacks a column. */
static bool find_sources(struct ht_line_buffer *buffer)
{
    const int64_t length = buffer->x.length;
    const bool has_two_parts = buffer->gap.start > 0;
    for (int64_t i = 0; i < buffer->padded_count; i++) {
        const int64_t second_offset = i - ht_interval_get_end(buffer->gap);
        const int64_t position =
            has_two_parts && second_offset >= 0 ? second_offset : buffer->cols.start + i;
        const int64_t col = ht_reference_map_index(&buffer->x, position - buffer->x.before);
        buffer->sources[i] =
            col == HT_PADDING_INDEX ? col : ht_interval_get_offset(buffer->input_cols, length, col);
        if (buffer->sources[i] >= buffer->input_cols.count)
            return false;
    }
    return true;
}

void ht_line_buffer_open(struct ht_line_buffer *buffer, size_t bytes, struct ht_interval input_cols,
                         struct ht_error *err)
{
    assert(input_cols.count <= buffer->padded_count);
    buffer->input_cols = input_cols;
    buffer->slots = malloc(bytes);
    if (!buffer->slots) {
        (void)ht_fail_out_of_memory(err);
        return;
    }
    buffer->blocks = buffer->slots + buffer->slot_count * buffer->line_doubles;
    buffer->scratch = buffer->blocks + count_block_doubles(buffer);
    buffer->uniform_weights = buffer->scratch + buffer->scratch_doubles;
    buffer->window_elements = buffer->uniform_weights + buffer->x.size;
    buffer->lines =
        (double **)(buffer->window_elements + count_window_elements(buffer->stencil->passes));
    if (buffer->z.size > 1 && buffer->method != HT_LINE_TERMS)
        buffer->frame_lines = buffer->lines + buffer->y.size;
    struct ht_row *window_rows = (struct ht_row *)(buffer->lines + count_line_pointers(buffer));
    buffer->window_rows = count_window_rows(buffer) > 0 ? window_rows : nullptr;
    buffer->first_rows = (int64_t *)(window_rows + count_window_rows(buffer));
    buffer->sources = buffer->first_rows + buffer->slot_count + buffer->block_count;
    buffer->stale_rows = (int *)(buffer->sources + buffer->padded_count);
    for (int i = 0; i < buffer->stencil->pass_count; i++)
        buffer->windows[i] = ht_make_window(&buffer->stencil->passes[i]);
    for (int x = 0; x < buffer->x.size; x++)
        buffer->uniform_weights[x] = 1.0 / buffer->x.size;
    if (find_sources(buffer))
        buffer->unpadded = find_unpadded(buffer);
    else
        ht_record_error(err, HT_MISMATCH, "verification failed: a band's input lacks columns");
}

void ht_line_buffer_close(struct ht_line_buffer *buffer)
{
    free(buffer->slots);
}

void ht_line_buffer_invalidate(const struct ht_line_buffer *buffer)
{
    for (int i = 0; i < buffer->slot_count + buffer->block_count; i++)
        buffer->first_rows[i] = INT64_MIN;
}

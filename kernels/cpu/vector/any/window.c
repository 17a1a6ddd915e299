#include "kernels/cpu/vector/any/window.h"

#include <string.h>

static const struct ht_pass *get_pass(const struct ht_sliding_window *window)
{
    return window->strip.call->pass;
}

static int count_layers(const struct ht_sliding_window *window)
{
    return window->operations->is_weighted && get_pass(window)->skips_missing ? 2 : 1;
}

static int count_stacked_frames(const struct ht_sliding_window *window)
{
    return window->operations->stacks_frames ? ht_pass_get_depth(get_pass(window)) : 1;
}

void ht_window_init(struct ht_sliding_window *window, struct ht_pass_call *call,
                    const struct ht_window_operations *operations, int group_rows, int alignment)
{
    const struct ht_axis *y = &call->pass->y;
    const int span = y->size + group_rows - 1;
    *window =
        (struct ht_sliding_window){.operations = operations,
                                   .group_rows = group_rows,
                                   .element_operations = (int64_t)y->size * call->pass->x.size,
                                   .capacity = (int)ht_min(span, y->length)};
    const int frame_count = operations->stacks_frames ? ht_pass_get_depth(call->pass) : 1;
    window->element_operations *= frame_count;
    ht_strip_init(&window->strip, call, (int64_t)window->capacity * frame_count, alignment);
    window->strip.can_stream = operations->can_write_output && ht_can_stream_results(window);
    window->slots = ht_allocate_scratch(call, window->capacity + 1, sizeof *window->slots);
    window->result_pitch = choose_pitch(window->strip.max_cols);
    for (int layer = 0; layer < count_layers(window); layer++) {
        window->offsets[layer] = ht_allocate_scratch(call, span, sizeof(ptrdiff_t));
        window->results[layer] =
            ht_allocate_scratch(call, group_rows * window->result_pitch, sizeof(element));
    }
    if (count_layers(window) > 1)
        window->padded_validity =
            ht_allocate_scratch(call, window->strip.padded_count, sizeof(element));
}

void ht_window_allocate_ring(struct ht_sliding_window *window, int64_t element_count)
{
    const int64_t rows = ht_ring_count_rows(window->capacity, count_layers(window));
    window->frame_pitch = choose_pitch(element_count);
    window->ring_pitch = choose_pitch(count_stacked_frames(window) * window->frame_pitch);
    window->ring =
        ht_allocate_scratch(window->strip.call, rows * window->ring_pitch, sizeof(element));
}

static ptrdiff_t get_validity_offset(const struct ht_sliding_window *window, int slot)
{
    return ht_ring_get_validity_row(window->capacity, slot) * window->ring_pitch;
}

/* Makes the validity rows of all the slot's frames valid. */
static void initialize_validity(struct ht_sliding_window *window, int slot)
{
    element *all_valid = window->ring + get_validity_offset(window, HT_ALL_VALID);
    const int frame_count = count_stacked_frames(window);
    if (!window->has_valid_row) {
        for (int64_t i = 0; i < window->strip.padded_count; i++)
            window->padded_validity[i] = 1;
        for (int frame = 0; frame < frame_count; frame++)
            window->operations->prepare_row(window, window->padded_validity,
                                            all_valid + frame * window->frame_pitch);
        window->has_valid_row = true;
    }
    if (frame_count > 1)
        memcpy(window->ring + get_validity_offset(window, slot), all_valid,
               (size_t)window->ring_pitch * sizeof(element));
}

/* Also zeroes the missing values of the padded row. */
static void prepare_validity(struct ht_sliding_window *window, element *row)
{
    element *restrict values = window->strip.padded, *restrict validity = window->padded_validity;
    const vkey ones = (vkey)splat_element(1);
    for (int64_t i = 0, width = ht_strip_get_input_width(&window->strip); i < width; i += LANES) {
        const velement elements = load_vector(values + i);
        const vkey valid = ~find_nan_lanes(elements);
        store_keys(values + i, valid & (vkey)elements);
        store_keys(validity + i, valid & ones);
    }
    window->operations->prepare_row(window, validity, row);
}

/* Returns true if the row has missing values. */
static bool prepare_slot(struct ht_sliding_window *window, int slot, int64_t position)
{
    bool has_missing = false;
    for (int frame = 0; frame < count_stacked_frames(window); frame++) {
        if (window->operations->stacks_frames)
            window->strip.frame_shift = frame - get_pass(window)->z.before;
        const struct ht_padded_row row = ht_row_load(&window->strip, position);
        element *rows = window->ring + frame * window->frame_pitch;
        if (row.has_missing && count_layers(window) > 1) {
            if (!has_missing)
                initialize_validity(window, slot);
            prepare_validity(window, rows + get_validity_offset(window, slot));
        }
        has_missing |= row.has_missing;
        window->operations->prepare_row(window, row.elements, rows + slot * window->ring_pitch);
    }
    return has_missing;
}

static int find_slot(struct ht_sliding_window *window, int64_t position)
{
    int64_t key;
    const int slot = ht_ring_find_slot(&get_pass(window)->y, window->capacity, position, &key);
    if (window->slots[slot].key != key)
        window->slots[slot] = (struct ht_ring_slot){key, prepare_slot(window, slot, position)};
    return slot;
}

/* Sets row `index` of the group to the input row at `position`. */
static void assign_row(struct ht_sliding_window *window, int index, int64_t position)
{
    const int slot = find_slot(window, position);
    const bool has_missing = window->slots[slot].has_missing;
    window->offsets[HT_VALUES][index] = slot * window->ring_pitch;
    if (count_layers(window) > 1)
        window->offsets[HT_VALIDITY][index] =
            get_validity_offset(window, has_missing ? slot : HT_ALL_VALID);
    if (has_missing)
        window->last_missing_row = position;
}

/* Statistics lag by one group, and take one row after each input row of the next group. That lets
 * the non-temporal stores of staged rows overlap with arithmetic. */
static void flush_pending_rows(struct ht_sliding_window *window, int max_count)
{
    struct ht_interval *rows = &window->pending_rows;
    for (int i = 0; i < max_count && rows->count > 0; i++, rows->count--) {
        ht_row_add_statistics(&window->strip, rows->start++, window->staged_row);
        if (window->staged_row)
            window->staged_row += window->result_pitch;
    }
}

/* Loads the input rows of the next group. Returns false after cancellation. */
static bool slide_window(struct ht_sliding_window *window)
{
    const struct ht_pass *pass = get_pass(window);
    const int kept = window->is_first ? 0 : pass->y.size - 1;
    const int needed = pass->y.size + window->rows - 1;
    const int64_t top = window->first_row - pass->y.before;
    for (int layer = 0; layer < count_layers(window); layer++)
        memmove(window->offsets[layer], window->offsets[layer] + window->group_rows,
                (size_t)kept * sizeof(ptrdiff_t));
    /* A ring of frames sets the prefetcher itself. */
    const bool prefetches = window->operations->stacks_frames || !ht_pass_filters_z(pass);
    for (int index = kept; index < needed; index++) {
        if (ht_cpu_should_stop(window->strip.call->context,
                               window->strip.cols * window->element_operations))
            return false;
        if (prefetches && index < pass->y.size - 1) /* still filling the ring */
            ht_strip_set_prefetch_rows(&window->strip, top + index + 2, -1, 1);
        else if (prefetches && index == pass->y.size - 1)
            ht_strip_set_prefetch_rows(&window->strip, top + index + window->group_rows,
                                       window->first_row + window->group_rows, window->group_rows);
        flush_pending_rows(window, 1);
        assign_row(window, index, top + index);
    }
    for (int layer = 0; layer < count_layers(window); layer++)
        for (int index = needed; index < pass->y.size + window->group_rows - 1; index++)
            window->offsets[layer][index] = window->offsets[layer][needed - 1];
    window->has_missing = window->last_missing_row >= top;
    return true;
}

static bool writes_output(const struct ht_sliding_window *window)
{
    return window->operations->can_write_output && ht_can_bypass_write_row(&window->strip) &&
           !window->has_missing && window->rows == window->group_rows &&
           window->first_row >= window->strip.call->out->region.rows.start;
}

static void compute_final_rows(struct ht_sliding_window *window)
{
    const struct ht_column_strip *strip = &window->strip;
    const struct ht_array_view *out = strip->call->out;
    struct ht_result_rows rows = {window->results[HT_VALUES], window->result_pitch, true, false};
    if (!strip->stages)
        rows = (struct ht_result_rows){ht_strip_get_elements(strip, out, window->first_row),
                                       out->row_stride, true, strip->streams};
    window->operations->combine_rows(window, HT_VALUES, rows);
    if (strip->call->statistics) {
        window->pending_rows = (struct ht_interval){window->first_row, window->rows};
        window->staged_row = strip->stages ? rows.elements : nullptr;
    }
}

static void compute_group(struct ht_sliding_window *window)
{
    const struct ht_column_strip *strip = &window->strip;
    const struct ht_window_operations *operations = window->operations;
    const struct ht_array_view *out = strip->call->out;
    flush_pending_rows(window, window->group_rows);
    if (writes_output(window)) {
        compute_final_rows(window);
        return;
    }
    const int layers = window->has_missing ? count_layers(window) : 1;
    const int64_t pitch = window->result_pitch;
    for (int layer = 0; layer < layers; layer++)
        operations->combine_rows(
            window, layer, (struct ht_result_rows){window->results[layer], pitch, false, false});
    for (int64_t row = ht_max(0, out->region.rows.start - window->first_row); row < window->rows;
         row++) {
        const int64_t start = row * pitch + strip->skipped_cols;
        operations->write_row(strip, window->first_row + row, window->results[HT_VALUES] + start,
                              layers > 1 ? window->results[HT_VALIDITY] + start : nullptr);
    }
}

void ht_window_run_rows(struct ht_sliding_window *window, struct ht_interval rows,
                        void (*use_group)(struct ht_sliding_window *))
{
    ht_ring_clear_slots(window->slots, window->capacity);
    window->last_missing_row = INT64_MIN;
    window->has_valid_row = false;
    window->is_first = true;
    for (window->first_row = rows.start - rows.start % window->strip.alignment;
         window->first_row < ht_interval_get_end(rows); window->first_row += window->group_rows) {
        window->rows =
            (int)ht_min(window->group_rows, ht_interval_get_end(rows) - window->first_row);
        if (!slide_window(window))
            return;
        use_group(window);
        window->is_first = false;
    }
    flush_pending_rows(window, window->group_rows);
}

void ht_window_run(struct ht_sliding_window *window)
{
    while (ht_strip_advance(&window->strip))
        ht_window_run_rows(window, window->strip.call->out->region.rows, compute_group);
}

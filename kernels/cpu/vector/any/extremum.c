/* Minimum and maximum of a box. Along x, each sweep multiplies the window size. Along y and z, rows
 * form blocks as long as the window, so a window is a suffix of one block and a prefix of the next
 * (van Herk, 1992; Gil and Werman, 1993). */
#include "kernels/cpu/vector/any/rank.h"

enum {
    MAX_FAN_IN = 5,
    MIN_TILE_ROWS = 32, /* of the output, that go through all frames together */
    MAX_KEPT_ROWS = 16384
};

/* The state along y, or along z for one row. */
struct blocks {
    element *prefix;       /* the extremum of the current block so far */
    element *first, *last; /* the current block's rows, then the previous block's suffix extrema */
    element *row;          /* the next one to fill */
};

struct extremum {
    struct ht_column_strip strip;
    element *y_blocks, *z_blocks, *result;
    int64_t pitch, tile_rows;
};

static struct blocks make_blocks(const struct extremum *self, element *memory, int size, int index)
{
    element *first = memory + self->pitch;
    return (struct blocks){memory, first, memory + size * self->pitch, first + index * self->pitch};
}

HT_INLINE void select_row_extrema(bool is_max, const element *a, const element *b, element *to,
                                  int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        store_keys(to + i, ht_select_extremum(is_max, load_keys(a + i), load_keys(b + i)));
}

/* Computes the extrema of windows of `grown` columns from those of `size` columns. `to` may alias
 * the padded row. */
HT_INLINE void grow_windows(bool is_max, struct ht_column_strip *strip, element *to, int size,
                            int grown)
{
    const element *from = strip->padded;
    const int64_t step = size * strip->call->depth, reach = (grown - size) * strip->call->depth;
    const int64_t count = ht_strip_get_input_width(strip) - (grown - 1) * strip->call->depth;
    for (int64_t i = 0; i < count; i += STEP_COLS) {
        ht_prefetcher_advance(&strip->prefetcher, (STEP_VECTORS + 1) * VECTOR_BYTES);
        vkey best[STEP_VECTORS];
        unrolled_for (int j = 0; j < STEP_VECTORS; j++)
            best[j] = load_keys(from + i + j * LANES + reach);
        for (int64_t shift = 0; shift < reach; shift += step)
            unrolled_for (int j = 0; j < STEP_VECTORS; j++)
                best[j] =
                    ht_select_extremum(is_max, best[j], load_keys(from + i + j * LANES + shift));
        unrolled_for (int j = 0; j < STEP_VECTORS; j++)
            store_keys(to + i + j * LANES, best[j]);
    }
}

HT_INLINE void reduce_along_x(bool is_max, struct ht_column_strip *strip, int64_t position,
                              element *to)
{
    const int window = strip->call->pass->x.size;
    element *keys = strip->padded;
    ht_encode_key_row(strip, ht_row_load(strip, position).elements, keys);
    int size = 1;
    for (; size * MAX_FAN_IN < window; size *= MAX_FAN_IN - 1)
        grow_windows(is_max, strip, keys, size, size * (MAX_FAN_IN - 1));
    grow_windows(is_max, strip, to, size, window);
}

/* Extends the prefix by the new row, and combines it with the previous block's suffix. An empty
 * prefix or suffix is replaced by the new row, which does not change the extremum. */
HT_INLINE void combine_blocks(bool is_max, const struct extremum *self, struct blocks blocks,
                              element *results, bool decodes, bool streams)
{
    const struct ht_sort_order order = ht_get_vector_sort_order(self->strip.call->pass);
    const element *row = blocks.row, *start = row == blocks.first ? row : blocks.prefix;
    const element *suffix = row == blocks.last ? row : row + self->pitch;
    for (int64_t i = 0, cols = self->strip.cols; i < cols; i += LANES) {
        const vkey prefix = ht_select_extremum(is_max, load_keys(row + i), load_keys(start + i));
        const vkey best = ht_select_extremum(is_max, prefix, load_keys(suffix + i));
        store_keys(blocks.prefix + i, prefix);
        store_output(results + i, (velement)(decodes ? ht_decode_valid_keys(order, best) : best),
                     streams);
    }
}

HT_INLINE void write_output_row(bool is_max, struct extremum *self, struct blocks blocks,
                                int64_t output_row)
{
    struct ht_column_strip *strip = &self->strip;
    const bool writes_output =
        !strip->saw_missing && !strip->call->pass->encoding && strip->cols % LANES == 0;
    const bool streams = writes_output && strip->streams, stages = writes_output && strip->stages;
    element *results = writes_output && !stages
                           ? ht_strip_get_elements(strip, strip->call->out, output_row)
                           : self->result;
    combine_blocks(is_max, self, blocks, results, writes_output, streams);
    if (!writes_output)
        ht_write_keys(strip, output_row, results, nullptr);
    else if (strip->call->statistics)
        ht_row_add_statistics(strip, output_row, stages ? results : nullptr);
}

/* Call this after each new row. `has_output` is false before the first window is complete. */
HT_INLINE void advance_blocks(bool is_max, const struct extremum *self, struct blocks *blocks,
                              bool has_output)
{
    const int64_t pitch = self->pitch, cols = self->strip.cols;
    element *row = blocks->row;
    if (!has_output)
        select_row_extrema(is_max, row, row == blocks->first ? row : blocks->prefix, blocks->prefix,
                           cols);
    for (element *suffix = row - pitch; row == blocks->last && suffix > blocks->first;
         suffix -= pitch)
        select_row_extrema(is_max, suffix, suffix + pitch, suffix, cols);
    blocks->row = row == blocks->last ? blocks->first : row + pitch;
}

/* Reduces `rows` of the input frame with index `z_index` since the first one that was loaded. */
HT_INLINE void reduce_frame(bool is_max, struct extremum *self, struct ht_interval rows,
                            int64_t z_index)
{
    struct ht_column_strip *strip = &self->strip;
    const struct ht_axis y = strip->call->pass->y;
    const int depth = ht_pass_get_depth(strip->call->pass);
    struct blocks along_y = make_blocks(self, self->y_blocks, y.size, 0);
    for (int64_t row = rows.start - (y.size - 1); row < ht_interval_get_end(rows); row++) {
        const int64_t position = row - y.before + y.size - 1;
        if (ht_cpu_should_stop(strip->call->context, MAX_FAN_IN * ht_strip_get_input_width(strip)))
            return;
        ht_strip_set_prefetch_rows(strip, position + 2, row + 1, 1);
        reduce_along_x(is_max, strip, position, along_y.row);
        if (row >= rows.start) {
            struct blocks blocks = along_y;
            if (depth > 1) {
                element *memory = self->z_blocks + (row - rows.start) * (depth + 1) * self->pitch;
                blocks = make_blocks(self, memory, depth, (int)(z_index % depth));
                combine_blocks(is_max, self, along_y, blocks.row, false, false);
            }
            if (z_index >= depth - 1)
                write_output_row(is_max, self, blocks, row);
            if (depth > 1)
                advance_blocks(is_max, self, &blocks, z_index >= depth - 1);
        }
        advance_blocks(is_max, self, &along_y, row >= rows.start);
    }
}

static void run_frame(struct extremum *self, struct ht_interval rows, int64_t z_index)
{
    if (self->strip.call->pass->kind == HT_PASS_MAX)
        reduce_frame(true, self, rows, z_index);
    else
        reduce_frame(false, self, rows, z_index);
}

/* Leaves the strip at the output's last frame, from which it advances to the next columns. */
static void run_volumes(struct extremum *self)
{
    struct ht_column_strip *strip = &self->strip;
    const struct ht_axis z = strip->call->pass->z;
    const struct ht_region region = strip->call->out->region;
    for (struct ht_interval frames = ht_get_next_frames(strip->call, region.frames.start, z.length);
         frames.count > 0;
         frames = ht_get_next_frames(strip->call, ht_interval_get_end(frames), z.length))
        for (int64_t tile = 0; tile * self->tile_rows < region.rows.count; tile++)
            for (int64_t index = 0; index < frames.count + z.size - 1; index++) {
                strip->frame = frames.start + ht_max(index - (z.size - 1), 0);
                strip->frame_shift = ht_min(index, z.size - 1) - z.before;
                run_frame(self, ht_interval_get_block(region.rows, self->tile_rows, tile), index);
            }
}

/* Under every edge rule, padding more than two axis lengths away repeats earlier values. One length
 * suffices if the window extends that far on both sides. */
static void trim_window(struct ht_axis *axis)
{
    const int64_t reach = axis->size - 1 - axis->before;
    const int64_t limit = (ht_min(axis->before, reach) >= axis->length ? 1 : 2) * axis->length;
    const int64_t after = ht_min(reach, limit);
    axis->before = (int)ht_min(axis->before, limit);
    axis->size = axis->before + 1 + (int)after;
}

void HT_FOR_WIDTH(ht_run_extremum)(struct ht_pass_call *call)
{
    const struct ht_pass *original = call->pass;
    if (original->footprint) {
        HT_FOR_WIDTH(ht_run_chords)(call);
        return;
    }
    struct ht_pass pass = *original;
    if (ht_pass_filters_z(&pass))
        trim_window(&pass.z);
    trim_window(&pass.y);
    trim_window(&pass.x);
    call->pass = &pass;

    struct extremum self = {};
    if (ht_pass_filters_z(&pass))
        self.tile_rows = ht_min(ht_max(MIN_TILE_ROWS, 4 * (int64_t)pass.y.size),
                                ht_min(MAX_KEPT_ROWS / (pass.z.size + 1), pass.y.length));
    const int64_t z_rows = self.tile_rows * (pass.z.size + 1);
    ht_strip_init(&self.strip, call, pass.y.size + 4 * z_rows, 1);
    self.strip.can_stream =
        z_rows == 0 || (call->out && call->out->frame_stride % LINE_ELEMENTS == 0);
    self.pitch = choose_pitch(self.strip.max_cols);
    self.result = ht_allocate_scratch(call, self.pitch, sizeof(element));
    self.y_blocks = ht_allocate_scratch(call, (pass.y.size + 1) * self.pitch, sizeof(element));
    self.z_blocks = ht_allocate_scratch(call, z_rows * self.pitch, sizeof(element));
    while (call->out && ht_strip_advance(&self.strip))
        if (z_rows > 0)
            run_volumes(&self);
        else
            run_frame(&self, call->out->region.rows, 0);
    call->pass = original;
}

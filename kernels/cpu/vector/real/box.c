/* The wide box mean of common/box.h. Along x, a row is deinterleaved into 16 phases, so that each
 * lane holds one group of outputs, as it does along y. */
#include "kernels/common/box.h"
#include "kernels/cpu/vector/real/accumulate.h"
#include "kernels/cpu/vector/real/epilogue.h"
#include "kernels/cpu/vector/real/frames.h"
#include "kernels/cpu/vector/real/phases.h"

enum { BLOCK = HT_BOX_BLOCK };

struct axis {
    int size;
    int whole_blocks, remainder_count; /* of the core */
    element units[BLOCK], high, low;
    const element **blocks; /* the sums of the core's blocks for the current group */
    element *last_block;
    struct ht_prefetcher *prefetcher;
    /* Along y and z, for each row of a tile and each layer: a ring buffer of block sums, and the
     * first index of the last group that used it. */
    element *block_rings;
    int64_t block_pitch, *last_groups;
};

struct box {
    struct ht_frame_ring frames;
    struct axis x, y, z;
    const ptrdiff_t *x_offsets;
    element *phase_rows, *phase_means, *x_blocks;
    int64_t phase_pitch;
};

/* Rows of elements, as in struct ht_terms. */
struct rows {
    const element *elements;
    const ptrdiff_t *offsets;
};

static void sum_rows(const struct axis *axis, struct rows rows, int first, int count, element *sums,
                     int64_t cols)
{
    const struct ht_terms terms = {rows.elements, rows.offsets + first, axis->units, count};
    ht_accumulate_row(&(struct ht_accumulation){&terms, 1, .prefetcher = axis->prefetcher}, sums,
                      cols);
}

HT_INLINE velement compute_means(velement sums, velement high, velement low)
{
    return canonicalize_nans(multiply_add(sums, high, sums * low)); /* ht_compute_box_mean */
}

static void average_short_windows(const struct axis *axis, struct rows rows, int first,
                                  element *means, int64_t cols)
{
    const velement high = splat_element(axis->high), low = splat_element(axis->low);
    sum_rows(axis, rows, first, axis->size, means, cols);
    for (int64_t col = 0; col < cols; col += LANES)
        store_vector(means + col, compute_means(load_vector(means + col), high, low));
}

HT_INLINE velement sum_core(const struct axis *axis, int64_t col)
{
    const int count = axis->whole_blocks + (axis->remainder_count > 0);
    velement core = splat_element((element)-0.0);
    for (int first = 0; first < count; first += BLOCK) {
        velement run = load_vector(axis->blocks[first] + col);
        for (int i = first + 1; i < ht_min(first + BLOCK, count); i++)
            run += load_vector(axis->blocks[i] + col);
        core += run;
    }
    return core;
}

/* One group in each lane, given the sums of the whole blocks. */
static void average_long_windows(const struct axis *axis, struct rows rows,
                                 struct ht_result_rows means, int64_t cols)
{
    const velement unit = splat_element(axis->units[0]), high = splat_element(axis->high),
                   low = splat_element(axis->low);
    const ptrdiff_t *tail_offsets = rows.offsets + axis->size;
    if (axis->remainder_count > 0)
        sum_rows(axis, rows, axis->size - axis->remainder_count, axis->remainder_count,
                 axis->last_block, cols);
    for (int64_t col = 0; col < cols; col += LANES) {
        ht_prefetcher_advance(axis->prefetcher, BLOCK * VECTOR_BYTES / 2);
        const velement core = sum_core(axis, col);
        velement heads[BLOCK], head = splat_element((element)-0.0), tail = head;
        unrolled_for (int i = BLOCK - 1; i >= 0; i--)
            heads[i] = head =
                multiply_add(unit, load_vector(rows.elements + rows.offsets[i] + col), head);
        unrolled_for (int i = 0; i < BLOCK; i++) {
            if (i > 0)
                tail = multiply_add(unit, load_vector(rows.elements + tail_offsets[i - 1] + col),
                                    tail);
            store_output(means.elements + i * means.pitch + col,
                         compute_means(heads[i] + core + tail, high, low), means.streams);
        }
    }
}

/* In an interleaved row, each lane already holds the same column of a different panel. */
static void average_interleaved_row(const struct box *self, const element *padded, element *row)
{
    const struct axis *x = &self->x;
    const struct ht_pass_call *call = self->frames.window.strip.call;
    const int64_t depth = call->depth, groups = ht_ceil_div(call->pass->x.length, BLOCK);
    for (int64_t i = 1; x->whole_blocks > 0 && i < groups + x->whole_blocks; i++)
        sum_rows(x, (struct rows){padded + i * BLOCK * depth, self->x_offsets}, 0, BLOCK,
                 self->x_blocks + i * depth, depth);
    for (int64_t group = 0; group < groups; group++) {
        const int64_t start = group * BLOCK * depth;
        for (int i = 0; i < x->whole_blocks; i++)
            x->blocks[i] = self->x_blocks + (group + i + 1) * depth;
        average_long_windows(x, (struct rows){padded + start, self->x_offsets},
                             (struct ht_result_rows){.elements = row + start, .pitch = depth},
                             depth);
    }
}

static void average_along_x(struct ht_sliding_window *window, const element *padded, element *row)
{
    const struct box *self = (const struct box *)window;
    const struct axis *x = &self->x;
    const int64_t cols = window->strip.cols, pitch = self->phase_pitch;
    if (x->size < BLOCK) {
        average_short_windows(x, (struct rows){padded, self->x_offsets}, 0, row, cols);
        return;
    }
    if (window->strip.call->depth > 1) {
        average_interleaved_row(self, padded, row);
        return;
    }
    const struct rows phase_rows = {self->phase_rows, self->x_offsets};
    const int64_t groups = ht_round_up(cols, TILE_COLS) / BLOCK;
    deinterleave_phases(BLOCK, padded, ht_strip_get_input_width(&window->strip), self->phase_rows,
                        pitch);
    if (x->whole_blocks > 0)
        sum_rows(x, phase_rows, 0, BLOCK, self->x_blocks, groups + x->whole_blocks);
    average_long_windows(x, phase_rows,
                         (struct ht_result_rows){.elements = self->phase_means, .pitch = pitch},
                         groups);
    interleave_phases(BLOCK, self->phase_means, pitch, row, cols);
}

/* Sums the blocks that the layer's previous group did not cover, usually one. */
static void gather_blocks(const struct axis *axis, enum ht_layer layer, struct ht_line_group group,
                          int64_t cols)
{
    const int count = axis->whole_blocks;
    const int64_t first_ring = (int64_t)group.tile_row * HT_LAYER_COUNT;
    int64_t *last_groups = axis->last_groups + first_ring;
    if (group.is_first && layer == HT_VALUES)
        last_groups[HT_VALUES] = last_groups[HT_VALIDITY] = -HT_MAX_WINDOW;
    const int64_t cached = count - (group.first - last_groups[layer]) / BLOCK;
    last_groups[layer] = group.first;
    for (int i = 0, slot = (int)(group.first / BLOCK % count); i < count; i++) {
        element *sums =
            axis->block_rings + ((first_ring + layer) * count + slot) * axis->block_pitch;
        if (i >= cached)
            sum_rows(axis, (struct rows){group.elements, group.offsets}, (i + 1) * BLOCK, BLOCK,
                     sums, cols);
        axis->blocks[i] = sums;
        slot = slot + 1 < count ? slot + 1 : 0;
    }
}

static void average_group(const struct axis *axis, enum ht_layer layer, struct ht_line_group group,
                          struct ht_result_rows out, int64_t cols)
{
    const struct rows rows = {group.elements, group.offsets};
    if (axis->size < BLOCK) {
        for (int row = 0; row < group.count; row++)
            average_short_windows(axis, rows, row, out.elements + row * out.pitch, cols);
        return;
    }
    if (axis->whole_blocks > 0)
        gather_blocks(axis, layer, group, cols);
    average_long_windows(axis, rows, out, cols);
}

static void average_along_y(struct ht_sliding_window *window, enum ht_layer layer,
                            struct ht_result_rows out)
{
    average_group(&((struct box *)window)->y, layer, ht_window_get_group(window, layer), out,
                  window->strip.cols);
}

static void average_along_z(struct ht_frame_ring *frames, enum ht_layer layer,
                            struct ht_line_group group, struct ht_result_rows out)
{
    average_group(&((struct box *)frames)->z, layer, group, out, frames->window.strip.cols);
}

static struct axis init_axis(struct ht_column_strip *strip, int size, int64_t cols)
{
    struct ht_pass_call *call = strip->call;
    const struct ht_box_scale scale = ht_compute_box_scale(size, call->pass->dtype);
    const int core_elements = (int)ht_max(0, size - BLOCK);
    struct axis axis = {.size = size,
                        .whole_blocks = core_elements / BLOCK,
                        .remainder_count = core_elements % BLOCK,
                        .high = (element)scale.high,
                        .low = (element)scale.low,
                        .prefetcher = &strip->prefetcher};
    for (int i = 0; i < BLOCK; i++)
        axis.units[i] = (element)scale.unit;
    axis.blocks =
        (const element **)ht_allocate_scratch(call, axis.whole_blocks + 1, sizeof *axis.blocks);
    axis.last_block = ht_allocate_scratch(call, cols, sizeof(element));
    if (axis.blocks)
        axis.blocks[axis.whole_blocks] = axis.last_block;
    return axis;
}

static void init_x_axis(struct box *self, struct ht_pass_call *call)
{
    const int size = call->pass->x.size;
    const int64_t pitch = choose_pitch(self->frames.window.strip.padded_count / BLOCK);
    self->phase_pitch = pitch;
    self->x = init_axis(&self->frames.window.strip, size, pitch);
    self->x_offsets = allocate_phase_offsets(call, size < BLOCK || call->depth > 1 ? 1 : BLOCK,
                                             pitch, size + BLOCK - 1);
    self->phase_rows = ht_allocate_scratch(call, BLOCK * pitch, sizeof(element));
    self->phase_means = ht_allocate_scratch(call, BLOCK * pitch, sizeof(element));
    self->x_blocks = ht_allocate_scratch(call, pitch, sizeof(element));
    for (int i = 0; call->out && i < self->x.whole_blocks; i++)
        self->x.blocks[i] = self->x_blocks + i + 1;
}

static struct axis init_outer_axis(struct ht_column_strip *strip, int size, int64_t tile_rows)
{
    const int64_t pitch = choose_pitch(strip->max_cols), ring_count = tile_rows * HT_LAYER_COUNT;
    struct axis axis = init_axis(strip, size, pitch);
    axis.block_pitch = pitch;
    axis.block_rings =
        ht_allocate_scratch(strip->call, ring_count * axis.whole_blocks * pitch, sizeof(element));
    axis.last_groups = ht_allocate_scratch(strip->call, ring_count, sizeof *axis.last_groups);
    return axis;
}

void HT_FOR_WIDTH(ht_run_box)(struct ht_pass_call *call)
{
    static const struct ht_window_operations operations = {
        average_along_x,     average_along_y,          ht_write_sums,
        .is_weighted = true, .can_write_output = true, .is_column_major = true};
    struct box self;
    struct ht_sliding_window *window = &self.frames.window;
    self.frames = (struct ht_frame_ring){
        .combine_frames = average_along_z, .can_write_output = true, .frame_weight = 1};
    ht_window_init(window, call, &operations, BLOCK, BLOCK);
    ht_window_allocate_ring(window, window->strip.max_cols);
    window->element_operations = 2 * BLOCK;
    init_x_axis(&self, call);
    self.y = init_outer_axis(&window->strip, call->pass->y.size, 1);
    ht_frame_ring_init(&self.frames, BLOCK);
    if (ht_pass_filters_z(call->pass))
        self.z = init_outer_axis(&window->strip, call->pass->z.size, self.frames.tile_rows);
    if (call->out)
        ht_frame_ring_run(&self.frames);
}

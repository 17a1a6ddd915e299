/* Separable taps. The ring holds rows filtered along x. */
#include "kernels/cpu/vector/real/accumulate.h"
#include "kernels/cpu/vector/real/epilogue.h"
#include "kernels/cpu/vector/real/frames.h"
#include "kernels/cpu/vector/real/phases.h"

enum {
    PHASES = HT_TILE_ROWS,
    /* With fewer taps, unaligned loads for each tap cost less than deinterleaving. */
    MIN_TAPS_FOR_PHASES = 7,
    /* With more, the ring exceeds L1, and taller groups reuse each loaded line more often. */
    MAX_TAPS_FOR_SHORT_GROUPS = 25,
    TALL_GROUP_ROWS = 16
};

struct taps {
    struct ht_frame_ring frames;
    const ptrdiff_t *x_offsets;
    element *phase_rows;
    int64_t phase_pitch;
};

/* Returns the accumulation of up to HT_TAP_BLOCK taps from `first`; its terms are stored in
 * `block`. */
HT_INLINE struct ht_accumulation make_accumulation(struct ht_sliding_window *window,
                                                   struct ht_terms taps, int first,
                                                   struct ht_terms *block)
{
    *block = (struct ht_terms){taps.elements, taps.offsets + first, taps.weights + first,
                               (int)ht_min(HT_TAP_BLOCK, taps.count - first)};
    return (struct ht_accumulation){block, 1, .adds = first > 0,
                                    .is_partial = first + HT_TAP_BLOCK < taps.count,
                                    .prefetcher = &window->strip.prefetcher};
}

HT_INLINE void apply_x_taps(struct ht_sliding_window *window, bool uses_phases,
                            const element *elements, element *row)
{
    const struct ht_pass *pass = window->strip.call->pass;
    const struct ht_terms taps = {elements, ((const struct taps *)window)->x_offsets,
                                  pass->taps_x.rounded, pass->x.size};
    for (int first = 0; first < taps.count; first += HT_TAP_BLOCK) {
        struct ht_terms block;
        const struct ht_accumulation accumulation = make_accumulation(window, taps, first, &block);
        (uses_phases ? ht_accumulate_phases : ht_accumulate_row)(&accumulation, row,
                                                                 window->strip.cols);
    }
}

static void filter_directly(struct ht_sliding_window *window, const element *padded, element *row)
{
    apply_x_taps(window, false, padded, row);
}

static void filter_in_phases(struct ht_sliding_window *window, const element *padded, element *row)
{
    const struct taps *self = (const struct taps *)window;
    const int64_t elements =
        ht_round_up(window->strip.cols, PHASES * LANES) + window->strip.call->pass->x.size - 1;
    deinterleave_phases(PHASES, padded, elements, self->phase_rows, self->phase_pitch);
    apply_x_taps(window, true, self->phase_rows, row);
}

/* Each block of taps is applied to all rows of the group while its input is in L1. */
static void apply_group_taps(struct ht_sliding_window *window, struct ht_terms taps, int row_count,
                             struct ht_result_rows out, int64_t cols)
{
    for (int first = 0; first < taps.count; first += HT_TAP_BLOCK) {
        struct ht_terms block;
        struct ht_accumulation accumulation = make_accumulation(window, taps, first, &block);
        accumulation.is_final = out.is_output;
        accumulation.streams = out.streams;
        int row = 0;
        for (; row_count - row > HT_TILE_ROWS / 2; row += HT_TILE_ROWS) {
            ht_accumulate_rows(&accumulation, out.elements + row * out.pitch, out.pitch, cols);
            block.offsets += HT_TILE_ROWS;
        }
        for (; row < row_count; row++, block.offsets++)
            ht_accumulate_row(&accumulation, out.elements + row * out.pitch, cols);
    }
}

static void filter_group(struct ht_sliding_window *window, struct ht_line_group group,
                         const element *weights, int size, struct ht_result_rows out)
{
    const int64_t cols = window->strip.cols, step = group.count > HT_TILE_ROWS ? STEP_COLS : cols;
    struct ht_terms taps = {group.elements, group.offsets, weights, size};
    for (int64_t col = 0; col < cols; col += step, taps.elements += step, out.elements += step)
        apply_group_taps(window, taps, group.count, out, ht_min(step, cols - col));
}

static void filter_along_y(struct ht_sliding_window *window, enum ht_layer layer,
                           struct ht_result_rows out)
{
    const struct ht_pass *pass = window->strip.call->pass;
    filter_group(window, ht_window_get_group(window, layer), pass->taps_y.rounded, pass->y.size,
                 out);
}

static void filter_along_z(struct ht_frame_ring *frames, enum ht_layer, struct ht_line_group group,
                           struct ht_result_rows out)
{
    const struct ht_pass *pass = frames->window.strip.call->pass;
    filter_group(&frames->window, group, pass->taps_z.rounded, pass->z.size, out);
}

/* The result of the taps along one axis for elements that all equal `value`. */
static element filter_constant(const element *weights, int size, element value)
{
    element sum = 0;
    for (int first = 0; first < size; first += HT_TAP_BLOCK) {
        element partial = 0;
        for (int i = first; i < ht_min(first + HT_TAP_BLOCK, size); i++)
            partial = MATH(fma)(weights[i], value, partial);
        sum += partial;
    }
    return sum;
}

static int choose_group_length(const struct ht_axis *axis)
{
    return axis->size > MAX_TAPS_FOR_SHORT_GROUPS ? TALL_GROUP_ROWS : HT_TILE_ROWS;
}

static void init_frames(struct ht_frame_ring *frames, const struct ht_pass *pass)
{
    frames->combine_frames = filter_along_z;
    frames->can_write_output = pass->z.size <= HT_TAP_BLOCK;
    if (ht_pass_filters_z(pass))
        frames->frame_weight =
            filter_constant(pass->taps_y.rounded, pass->y.size,
                            filter_constant(pass->taps_x.rounded, pass->x.size, 1));
    ht_frame_ring_init(frames, choose_group_length(&pass->z));
}

void HT_FOR_WIDTH(ht_run_taps)(struct ht_pass_call *call)
{
    const struct ht_pass *pass = call->pass;
    const bool uses_phases =
        pass->x.size >= MIN_TAPS_FOR_PHASES && call->cols > PHASES * LANES && call->depth == 1;
    const struct ht_window_operations operations = {
        uses_phases ? filter_in_phases : filter_directly, filter_along_y, ht_write_sums,
        .is_weighted = true,
        .can_write_output = pass->y.size <= HT_TAP_BLOCK}; /* partial sums would be read back */
    struct taps self;
    struct ht_sliding_window *window = &self.frames.window;
    ht_window_init(window, call, &operations, choose_group_length(&pass->y), 1);
    ht_window_allocate_ring(window, window->strip.max_cols);
    window->element_operations = pass->y.size + pass->x.size;
    self.phase_pitch = choose_pitch(window->strip.padded_count / PHASES);
    self.x_offsets = allocate_phase_offsets(call, uses_phases ? PHASES : 1, self.phase_pitch,
                                            pass->x.size + PHASES - 1);
    self.phase_rows = ht_allocate_scratch(call, PHASES * self.phase_pitch, sizeof(element));
    init_frames(&self.frames, pass);
    if (call->out)
        ht_frame_ring_run(&self.frames);
}

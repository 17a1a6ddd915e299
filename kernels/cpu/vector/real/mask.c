/* A mask. The ring holds rows deinterleaved into phases, and each run of non-zero weights in a
 * mask row is applied like taps. An interleaved row already has its neighbours in the same lane. */
#include "kernels/cpu/vector/any/window.h"
#include "kernels/cpu/vector/real/accumulate.h"
#include "kernels/cpu/vector/real/epilogue.h"
#include "kernels/cpu/vector/real/phases.h"

enum { PHASES = HT_TILE_ROWS, SUMS_PER_GROUP = HT_TAP_BLOCK };

struct mask {
    struct ht_sliding_window window;
    struct ht_terms *runs;
    int row_count;  /* of all frames of the mask */
    int *first_run; /* of each of those rows */
    element *group_sums;
    int64_t phase_pitch;
};

static void find_runs(struct mask *self, const struct ht_pass *pass, const ptrdiff_t *offsets)
{
    const element *weights = pass->mask.rounded;
    int count = 0;
    self->first_run[0] = 0;
    for (int row = 0; row < self->row_count; row++, weights += pass->x.size) {
        for (int col = 0; col < pass->x.size; col++) {
            if (weights[col] == 0)
                continue;
            if (col == 0 || weights[col - 1] == 0)
                self->runs[count++] = (struct ht_terms){nullptr, offsets + col, weights + col, 0};
            self->runs[count - 1].count++;
        }
        self->first_run[row + 1] = count;
    }
}

static void deinterleave_row(struct ht_sliding_window *window, const element *padded, element *row)
{
    const struct ht_column_strip *strip = &window->strip;
    const int64_t elements =
        ht_round_up(strip->cols, PHASES * LANES) + strip->call->pass->x.size - 1;
    if (strip->call->depth > 1)
        memcpy(row, padded, (size_t)ht_strip_get_input_width(strip) * sizeof(element));
    else
        deinterleave_phases(PHASES, padded, elements, row,
                            ((const struct mask *)window)->phase_pitch);
}

static int count_rows_per_sum(const struct ht_pass *pass)
{
    return (int)ht_max(1, HT_TAP_BLOCK / pass->x.size);
}

/* Adds the accumulations of the mask's rows from `top` to `bottom`. */
static void convolve_group(struct mask *self, int top, int bottom, struct ht_result_rows out)
{
    struct ht_column_strip *strip = &self->window.strip;
    const int *first_run = self->first_run, step = count_rows_per_sum(strip->call->pass);
    for (int row = top; row < bottom; row += step) {
        const int end = first_run[ht_min(row + step, bottom)];
        const struct ht_accumulation accumulation = {
            self->runs + first_run[row],       end - first_run[row],      .adds = row > top,
            .is_partial = row + step < bottom, .is_final = out.is_output, .streams = out.streams,
            .prefetcher = &strip->prefetcher};
        (strip->call->depth > 1 ? ht_accumulate_row
                                : ht_accumulate_phases)(&accumulation, out.elements, strip->cols);
    }
}

static void convolve_row(struct ht_sliding_window *window, enum ht_layer layer,
                         struct ht_result_rows out)
{
    struct mask *self = (struct mask *)window;
    const struct ht_pass *pass = window->strip.call->pass;
    for (int row = 0, run = 0, frame = 0; row < self->row_count; frame++)
        for (int y = 0; y < pass->y.size; y++, row++)
            for (; run < self->first_run[row + 1]; run++)
                self->runs[run].elements =
                    ht_window_get_row(window, layer, y) + frame * window->frame_pitch;
    /* One accumulation prefetches only about half of a row. */
    ht_prefetcher_advance(&window->strip.prefetcher,
                          (int)window->strip.cols * (int)sizeof(element) / 2);
    const int group_rows = SUMS_PER_GROUP * count_rows_per_sum(pass);
    convolve_group(self, 0, (int)ht_min(group_rows, self->row_count), out);
    for (int top = group_rows; top < self->row_count; top += group_rows) {
        convolve_group(self, top, (int)ht_min(top + group_rows, self->row_count),
                       (struct ht_result_rows){.elements = self->group_sums});
        for (int64_t i = 0; i < window->strip.cols; i += LANES)
            store_vector(out.elements + i,
                         load_vector(out.elements + i) + load_vector(self->group_sums + i));
    }
}

void HT_FOR_WIDTH(ht_run_mask)(struct ht_pass_call *call)
{
    const struct ht_pass *pass = call->pass;
    const int row_count = ht_pass_get_depth(pass) * pass->y.size;
    const struct ht_window_operations operations = {deinterleave_row,
                                                    convolve_row,
                                                    ht_write_sums,
                                                    .is_weighted = true,
                                                    .can_write_output =
                                                        row_count <= count_rows_per_sum(pass),
                                                    .stacks_frames = true};
    struct mask self;
    self.row_count = row_count;
    ht_window_init(&self.window, call, &operations, 1, 1);
    self.phase_pitch = choose_pitch(self.window.strip.padded_count / PHASES);
    ht_window_allocate_ring(&self.window, PHASES * self.phase_pitch);

    self.first_run = ht_allocate_scratch(call, row_count + 1, sizeof *self.first_run);
    self.group_sums = ht_allocate_scratch(call, self.window.strip.max_cols, sizeof(element));
    self.runs =
        ht_allocate_scratch(call, row_count * ht_ceil_div(pass->x.size, 2), sizeof *self.runs);
    const ptrdiff_t *offsets = allocate_phase_offsets(call, call->depth > 1 ? 1 : PHASES,
                                                      self.phase_pitch, pass->x.size + PHASES - 1);
    if (!call->out)
        return;
    find_runs(&self, pass, offsets);
    ht_window_run(&self.window);
}

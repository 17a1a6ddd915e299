/* Minimum and maximum of a footprint, at a cost that grows with its chords and not its area.
 *
 * Widening a window along x distributes over the maximum, so Horner's scheme applies: the rows of
 * the longest chords are combined first, then widened by the difference from the next length, then
 * combined with the rows of that length, and so on. Each chord is then a single load. */
#include "kernels/cpu/vector/any/rank.h"

enum { FAN_IN = 4, GROUP_ROWS = 4 };

struct chords {
    struct ht_sliding_window window;
    element *partial;        /* the extrema of the chords so far */
    const element **sources; /* the rows of one sweep */
};

/* `to` may alias sources that do not start before it. */
HT_INLINE void reduce_sources(bool is_max, const element *const *sources, int source_count,
                              element *to, int64_t count)
{
    for (int64_t i = 0; i < count; i += STEP_COLS) {
        vkey best[STEP_VECTORS];
        unrolled_for (int j = 0; j < STEP_VECTORS; j++)
            best[j] = load_keys(sources[0] + i + j * LANES);
        for (int source = 1; source < source_count; source++)
            unrolled_for (int j = 0; j < STEP_VECTORS; j++)
                best[j] =
                    ht_select_extremum(is_max, best[j], load_keys(sources[source] + i + j * LANES));
        unrolled_for (int j = 0; j < STEP_VECTORS; j++)
            store_keys(to + i + j * LANES, best[j]);
    }
}

static void sweep_sources(const struct chords *self, int source_count, element *to, int64_t count)
{
    if (self->window.strip.call->pass->kind == HT_PASS_MAX)
        reduce_sources(true, self->sources, source_count, to, count);
    else
        reduce_sources(false, self->sources, source_count, to, count);
}

/* Prepares `count` extrema of `width` adjacent partial results. The last sweep is left to the
 * caller, and this returns the number of its sources. */
static int widen_partial(const struct chords *self, int width, int64_t count)
{
    for (int size = 1;; size *= FAN_IN) {
        const int grown = (int)ht_min(width, (int64_t)size * FAN_IN);
        int source_count = 0;
        for (int shift = 0; shift < grown; shift += size)
            self->sources[source_count++] = self->partial + ht_min(shift, grown - size);
        if (grown == width)
            return source_count;
        sweep_sources(self, source_count, self->partial, count + width - grown);
    }
}

static void combine_row(const struct chords *self, int row, element *results)
{
    const struct ht_sliding_window *window = &self->window;
    const struct ht_footprint *footprint = window->strip.call->pass->footprint;
    const struct ht_chord *chord = footprint->chords, *end = chord + footprint->chord_count;
    int source_count = 0;
    for (int length = chord->length; chord < end || length > 1;) {
        for (; chord < end && chord->length == length; chord++)
            self->sources[source_count++] = window->ring + ht_get_chord_offset(window, row, *chord);
        if (length == 1)
            break;
        sweep_sources(self, source_count, self->partial, window->strip.cols + length - 1);
        const int next_length = chord < end ? chord->length : 1;
        source_count =
            widen_partial(self, length - next_length + 1, window->strip.cols + next_length - 1);
        length = next_length;
    }
    sweep_sources(self, source_count, results, window->strip.cols);
}

static void combine_rows(struct ht_sliding_window *window, enum ht_layer, struct ht_result_rows out)
{
    for (int row = 0; row < window->rows; row++) {
        ht_prefetcher_advance(&window->strip.prefetcher,
                              2 * (int)sizeof(element) * (int)window->strip.cols);
        combine_row((struct chords *)window, row, out.elements + row * out.pitch);
    }
}

void HT_FOR_WIDTH(ht_run_chords)(struct ht_pass_call *call)
{
    const struct ht_window_operations operations = {ht_prepare_key_row, combine_rows, ht_write_keys,
                                                    .stacks_frames = true};
    const int chord_count = call->pass->footprint->chord_count;
    struct chords self;
    ht_window_init(&self.window, call, &operations, GROUP_ROWS, 1);
    self.window.element_operations = chord_count;
    ht_window_allocate_ring(&self.window, self.window.strip.padded_count);
    self.partial = ht_allocate_scratch(call, self.window.strip.padded_count, sizeof(element));
    self.sources =
        (const element **)ht_allocate_scratch(call, chord_count + FAN_IN, sizeof *self.sources);
    if (call->out)
        ht_window_run(&self.window);
}

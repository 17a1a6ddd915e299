/* Any rank of a rectangle of 8-bit elements, in constant time (Perreault and Hebert, 2007).
 *
 * Each column has a coarse histogram of the upper four bits, and for each of its bins a fine one of
 * the lower four. A window's histograms are sums of its columns'; a fine one is brought up to date
 * only when the rank falls in its bin. All are cumulative, so one comparison finds a bin. */
#include "kernels/common/ordinal.h"
#include "kernels/cpu/vector/any/rank.h"

#if HT_BITS == 8

enum { BINS = 16, KEYS = BINS * BINS, GROUP_ROWS = 4, MAX_STRIP_COLS = 1024 };

typedef uint8_t column_bins __attribute__((vector_size(BINS)));
typedef uint16_t window_bins __attribute__((vector_size(2 * BINS)));

/* A window's counts have INT16_MIN added, so that signed comparisons order them. */
static const uint16_t count_bias = (uint16_t)INT16_MIN;

struct histogram {
    struct ht_sliding_window window;
    column_bins *coarse, *fine; /* fine histograms are indexed by bin * pitch + column */
    int64_t pitch;
    uint8_t *top_row; /* of the last window, which the next group's ring no longer holds */
    /* What an element adds, indexed by its key's byte. A missing one adds no coarse count. */
    struct key_steps {
        alignas(HT_CACHE_LINE_BYTES) column_bins coarse;
        column_bins fine, *fine_columns; /* those of its bin */
    } steps[KEYS];
};

HT_INLINE int get_bin(uint8_t key_byte)
{
    return key_byte / BINS ^ BINS / 2; /* keys are signed */
}

/* Adds the keys of one row to the columns, and with `removes` subtracts those of `leaving`. */
HT_INLINE void update_columns(const struct histogram *self, bool removes, const uint8_t *entering,
                              const uint8_t *leaving)
{
    const int64_t width = ht_strip_get_input_width(&self->window.strip);
    column_bins *coarse = self->coarse;
#pragma GCC unroll 4
    for (int64_t col = 0; col < width; col++) {
        const struct key_steps *added = &self->steps[entering[col]];
        const struct key_steps *removed = &self->steps[removes ? leaving[col] : 0];
        coarse[col] += removes ? added->coarse - removed->coarse : added->coarse;
        added->fine_columns[col] += added->fine;
        if (removes)
            removed->fine_columns[col] -= removed->fine;
    }
}

#if NATIVE_BYTES >= 32
#define WIDEN(bins) ((window_bins)_mm256_cvtepu8_epi16((__m128i)(bins)))
#else
#define WIDEN(bins) __builtin_convertvector(bins, window_bins)
#endif

/* Returns two bits for each bin, which are set if its count exceeds the rank. */
HT_INLINE unsigned compare_bins(const window_bins *counts, const window_bins *biased_ranks)
{
#if NATIVE_BYTES >= 32
    return (unsigned)_mm256_movemask_epi8(
        _mm256_cmpgt_epi16((__m256i)*counts, (__m256i)*biased_ranks));
#else
    unsigned bits = 0;
    for (int bin = 0; bin < BINS; bin++)
        bits |= (int16_t)(*counts)[bin] > (int16_t)(*biased_ranks)[bin] ? 3U << 2 * bin : 0;
    return bits;
#endif
}

/* Moves `counts` from the window at column `from` to that at `to`. */
HT_INLINE void move_window(window_bins *counts, const column_bins *columns, int size, int from,
                           int to)
{
    if (2 * (to - from) <= size) {
        for (int col = from; col < to; col++)
            *counts += WIDEN(columns[col + size]) - WIDEN(columns[col]);
        return;
    }
    *counts = (window_bins){} + count_bias;
    for (int col = to; col < to + size; col++)
        *counts += WIDEN(columns[col]);
}

/* The inner loop runs while the rank and its coarse bin stay the same. */
HT_INLINE void select_row(const struct histogram *self, bool has_missing, element *restrict results)
{
    const struct ht_pass *pass = self->window.strip.call->pass;
    const int size = pass->x.size, members = size * pass->y.size,
              cols = (int)self->window.strip.cols;
    const double percentile = ht_pass_get_percentile(pass);
    const int full_rank = ht_get_rank(percentile, members);
    const column_bins *coarse_columns = self->coarse;
    window_bins coarse = {}, saved_fine[BINS] = {};
    int saved_cols[BINS];
    for (int bin = 0; bin < BINS; bin++)
        saved_cols[bin] = -size;
    uint16_t below[1 + BINS] = {count_bias};
    move_window(&coarse, coarse_columns, size, -size, 0);
    for (ptrdiff_t col = 0; col < cols;) {
        const int valid_count = has_missing ? coarse[BINS - 1] ^ count_bias : members;
        if (valid_count != members && (valid_count == 0 || !pass->skips_missing)) {
            coarse += WIDEN(coarse_columns[col + size]) - WIDEN(coarse_columns[col]);
            results[col++] = KEY_MAX;
            continue;
        }
        const int rank = valid_count == members ? full_rank : ht_get_rank(percentile, valid_count);
        const window_bins ranks = (window_bins){} + (uint16_t)rank,
                          biased_ranks = ranks ^ count_bias;
        const unsigned coarse_bits = compare_bins(&coarse, &biased_ranks);
        const int bin = __builtin_ctz(coarse_bits) / 2;
        const column_bins *fine_columns = self->fine + bin * self->pitch;
        window_bins fine = saved_fine[bin];
        move_window(&fine, fine_columns, size, saved_cols[bin], (int)col);
        do {
            memcpy(below + 1, &coarse, sizeof coarse);
            const window_bins fine_ranks = ranks - below[bin];
            results[col] = (element)(bin * BINS + KEY_MIN +
                                     (__builtin_ctz(compare_bins(&fine, &fine_ranks)) >> 1));
            coarse += WIDEN(coarse_columns[col + size]) - WIDEN(coarse_columns[col]);
            fine += WIDEN(fine_columns[col + size]) - WIDEN(fine_columns[col]);
        } while (++col < cols && compare_bins(&coarse, &biased_ranks) == coarse_bits &&
                 (!has_missing || (coarse[BINS - 1] ^ count_bias) == valid_count));
        saved_fine[bin] = fine;
        saved_cols[bin] = (int)col;
    }
}

static const uint8_t *get_key_row(const struct ht_sliding_window *window, int row)
{
    return (const uint8_t *)ht_window_get_row(window, HT_VALUES, row);
}

static void combine_rows(struct ht_sliding_window *window, enum ht_layer, struct ht_result_rows out)
{
    const struct histogram *self = (struct histogram *)window;
    const int height = window->strip.call->pass->y.size;
    for (int row = 0; row < window->rows; row++) {
        if (window->is_first && row == 0) {
            memset(self->coarse, 0, (size_t)((1 + BINS) * self->pitch) * sizeof *self->coarse);
            for (int y = 0; y < height; y++)
                update_columns(self, false, get_key_row(window, y), nullptr);
        } else {
            const uint8_t *leaving = row > 0 ? get_key_row(window, row - 1) : self->top_row;
            update_columns(self, true, get_key_row(window, row + height - 1), leaving);
        }
        if (window->has_missing)
            select_row(self, true, out.elements + row * out.pitch);
        else
            select_row(self, false, out.elements + row * out.pitch);
    }
    memcpy(self->top_row, get_key_row(window, window->rows - 1),
           (size_t)ht_strip_get_input_width(&window->strip));
}

void HT_FOR_ISA(ht_run_histogram)(struct ht_pass_call *call)
{
    const struct ht_window_operations operations = {ht_prepare_key_row, combine_rows,
                                                    ht_write_keys};
    struct histogram self;
    struct ht_column_strip *strip = &self.window.strip;
    ht_window_init(&self.window, call, &operations, GROUP_ROWS, 1);
    strip->max_cols = ht_min(strip->max_cols, MAX_STRIP_COLS);
    self.window.element_operations = KEYS;
    ht_window_allocate_ring(&self.window, strip->padded_count);
    /* An odd number of cache lines, with a column for the move past the last window. */
    self.pitch = choose_pitch((strip->max_cols + call->pass->x.size) * BINS) / BINS;
    self.coarse = ht_allocate_scratch(call, (1 + BINS) * self.pitch, sizeof *self.coarse);
    self.top_row = ht_allocate_scratch(call, strip->padded_count, 1);
    if (!call->out)
        return;
    self.fine = self.coarse + self.pitch;
    const column_bins bins = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    for (int key = 0; key < KEYS; key++) {
        self.steps[key].coarse = (column_bins)(bins >= (uint8_t)get_bin((uint8_t)key)) & 1;
        self.steps[key].fine_columns = self.fine + get_bin((uint8_t)key) * self.pitch;
        self.steps[key].fine = (column_bins)(bins >= (uint8_t)(key % BINS)) & 1;
    }
    if (call->pass->has_nodata)
        self.steps[KEY_MAX].coarse = (column_bins){};
    ht_window_run(&self.window);
}

#endif

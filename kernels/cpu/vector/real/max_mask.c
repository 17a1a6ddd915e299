/* The largest product of weight and element.
 *
 * Rounding is monotonic, so with a single positive weight, as in a dilation, that is the weight
 * times the largest element. A ring row is then a sparse table: level k holds the largest key among
 * 2^k neighbours, and two entries cover any run of the mask. Otherwise the ring holds the padded
 * rows, and every product is computed. */
#include "kernels/cpu/vector/any/keys.h"
#include "kernels/cpu/vector/any/window.h"

struct term {
    int row; /* of a frame of the mask */
    element weight;
    ptrdiff_t offset; /* in that row of the ring */
};

struct max_mask {
    struct ht_sliding_window window;
    element flat_weight;
    int levels, term_count;
    int64_t level_pitch;
    struct term *terms;
};

static void copy_row(struct ht_sliding_window *window, const element *padded, element *row)
{
    memcpy(row, padded, (size_t)ht_strip_get_input_width(&window->strip) * sizeof(element));
}

static void make_levels(struct ht_sliding_window *window, const element *padded, element *row)
{
    const struct max_mask *self = (const struct max_mask *)window;
    const int64_t pitch = self->level_pitch;
    int64_t count = ht_strip_get_input_width(&window->strip);
    ht_encode_key_row(&window->strip, padded, row);
    for (int level = 1; level < self->levels; level++, row += pitch) {
        const int64_t half = window->strip.call->depth << (level - 1);
        count -= half;
        for (int64_t i = 0; i < count; i += LANES)
            store_keys(row + pitch + i, select_max(load_keys(row + i), load_keys(row + i + half)));
    }
}

/* The contents of a term's row, which determine the conversion to keys. */
enum operand { KEYS, VALID_ELEMENTS, ANY_ELEMENTS };

HT_INLINE vkey make_keys(enum operand operand, struct ht_sort_order order, element weight,
                         velement elements)
{
    return operand == KEYS             ? (vkey)elements
           : operand == VALID_ELEMENTS ? ht_encode_real_keys((vkey)(weight * elements))
                                       : ht_encode_keys(order, (vkey)(weight * elements));
}

HT_INLINE void find_largest(enum operand operand, struct max_mask *self, struct ht_result_rows out)
{
    struct ht_sliding_window *window = &self->window;
    struct ht_sort_order order = ht_get_vector_sort_order(window->strip.call->pass);
    order.is_integer = false;
    for (int64_t col = 0; col < window->strip.cols; col += STEP_COLS) {
        ht_prefetcher_advance(&window->strip.prefetcher, (STEP_VECTORS + 1) * VECTOR_BYTES);
        vkey best[STEP_VECTORS];
        unrolled_for (int i = 0; i < STEP_VECTORS; i++)
            best[i] = (vkey){} + KEY_MIN;
        for (const struct term *term = self->terms; term < self->terms + self->term_count; term++) {
            const element *elements =
                ht_window_get_row(window, HT_VALUES, term->row) + term->offset + col;
            unrolled_for (int i = 0; i < STEP_VECTORS; i++)
                best[i] = select_max(best[i], make_keys(operand, order, term->weight,
                                                        load_vector(elements + i * LANES)));
        }
        unrolled_for (int i = 0; i < STEP_VECTORS; i++) {
            if (operand == KEYS) /* the missing key decodes to NaN */
                best[i] = make_keys(ANY_ELEMENTS, order, self->flat_weight,
                                    (velement)ht_encode_real_keys(best[i]));
            store_output(out.elements + col + i * LANES,
                         (velement)(out.is_output ? ht_encode_real_keys(best[i]) : best[i]),
                         out.streams);
        }
    }
}

static void combine_rows(struct ht_sliding_window *window, enum ht_layer layer,
                         struct ht_result_rows out)
{
    struct max_mask *self = (struct max_mask *)window;
    (void)layer;
    if (self->flat_weight > 0)
        find_largest(KEYS, self, out);
    else if (window->has_missing)
        find_largest(ANY_ELEMENTS, self, out);
    else
        find_largest(VALID_ELEMENTS, self, out);
}

static int get_level(int elements)
{
    return 31 - __builtin_clz((unsigned)elements);
}

/* `row` counts the rows of all frames of the mask. */
static void add_run(struct max_mask *self, int row, struct ht_interval run, element weight)
{
    const int level = get_level((int)run.count);
    const int64_t depth = self->window.strip.call->depth, rest = run.count - (1 << level);
    const int row_count = self->window.strip.call->pass->y.size;
    const ptrdiff_t offset =
        row / row_count * self->window.frame_pitch + level * self->level_pitch + run.start * depth;
    row %= row_count;
    self->terms[self->term_count++] = (struct term){row, weight, offset};
    if (rest > 0)
        self->terms[self->term_count++] = (struct term){row, weight, offset + rest * depth};
    self->levels = (int)ht_max(self->levels, level + 1);
}

static void find_terms(struct max_mask *self, const struct ht_pass *pass)
{
    const element *weights = pass->mask.rounded;
    for (int row = 0; row < ht_pass_get_depth(pass) * pass->y.size; row++, weights += pass->x.size)
        for (int col = 0, end = 1; col < pass->x.size; col = end++) {
            if (weights[col] == 0)
                continue;
            while (self->flat_weight > 0 && end < pass->x.size && weights[end] != 0)
                end++;
            add_run(self, row, (struct ht_interval){col, end - col}, weights[col]);
        }
}

void HT_FOR_WIDTH(ht_run_max_mask)(struct ht_pass_call *call)
{
    const struct ht_pass *pass = call->pass;
    struct max_mask self = {.flat_weight = (element)pass->flat_weight};
    const int max_levels = self.flat_weight > 0 ? get_level(pass->x.size) + 1 : 1;
    const struct ht_window_operations operations = {
        self.flat_weight > 0 ? make_levels : copy_row, combine_rows, ht_write_keys,
        .can_write_output = true, .stacks_frames = true};
    ht_window_init(&self.window, call, &operations, 1, 1);
    self.level_pitch = choose_pitch(self.window.strip.padded_count);
    ht_window_allocate_ring(&self.window, max_levels * self.level_pitch);
    self.terms = ht_allocate_scratch(call, ht_pass_count_window_elements(pass), sizeof *self.terms);
    if (!call->out)
        return;
    find_terms(&self, pass);
    ht_window_run(&self.window);
}

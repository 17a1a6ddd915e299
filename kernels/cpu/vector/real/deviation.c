/* The standard deviation of common/moments.h. Rows of moments are structures of arrays, so that
 * every loop but the scans along x is vectorized. */
#include "kernels/common/moments.h"
#include "kernels/cpu/vector/any/window.h"
#include "kernels/cpu/vector/real/epilogue.h"

enum { MEMBERS = sizeof(struct ht_moments) / sizeof(double) };

/* The members of the moments are `pitch` apart. */
struct moment_row {
    double *values;
    int64_t pitch;
};

HT_INLINE struct ht_moments load_moments(struct moment_row row, int64_t i)
{
    const double *from = row.values + i;
    return (struct ht_moments){from[0], from[row.pitch], from[2 * row.pitch], from[3 * row.pitch]};
}

HT_INLINE void store_moments(struct moment_row row, int64_t i, struct ht_moments moments)
{
    double *to = row.values + i;
    to[0] = moments.pivot;
    to[row.pitch] = moments.count;
    to[2 * row.pitch] = moments.sum;
    to[3 * row.pitch] = moments.square_sum;
}

/* Boxes */

struct box {
    struct ht_column_strip strip;
    struct moment_row columns; /* of frames, for each element of a padded row */
    struct moment_row
        block; /* the first of y.size rows: the heads, or else the next group's input */
    struct moment_row tail;
    element *results;
};

static struct moment_row allocate_rows(struct ht_pass_call *call, int64_t row_count, int64_t cols)
{
    const int64_t pitch = choose_pitch(cols);
    return (struct moment_row){
        ht_allocate_scratch(call, row_count * MEMBERS * pitch, sizeof(double)), pitch};
}

static struct moment_row get_block_row(const struct box *self, int64_t row)
{
    return (struct moment_row){self->block.values + row * MEMBERS * self->block.pitch,
                               self->block.pitch};
}

static void load_columns(struct box *self, int64_t position)
{
    const struct ht_pass *pass = self->strip.call->pass;
    const int64_t width = ht_strip_get_input_width(&self->strip);
    const struct moment_row columns = self->columns;
    for (int frame = 0; frame < ht_pass_get_depth(pass); frame++) {
        self->strip.frame_shift = frame - pass->z.before;
        const element *elements = ht_row_load(&self->strip, position).elements;
        if (frame == 0) {
#pragma omp simd
            for (int64_t i = 0; i < width; i++)
                store_moments(columns, i, ht_append_element((struct ht_moments){}, elements[i]));
            continue;
        }
#pragma omp simd
        for (int64_t i = 0; i < width; i++)
            store_moments(columns, i, ht_append_element(load_moments(columns, i), elements[i]));
    }
}

/* `first` is the group's first output, relative to the strip; it may be negative. */
static void merge_group_along_x(struct moment_row columns, int size, int64_t first, int64_t cols,
                                struct moment_row row)
{
    struct ht_moments head = {}, tail = {};
    for (int64_t i = first + size - 1; i >= ht_max(first, 0); i--) {
        head = ht_merge_moments(head, load_moments(columns, i));
        if (i < cols)
            store_moments(row, i, head);
    }
    for (int64_t i = first + 1; i < ht_min(first + size, cols); i++) {
        tail = ht_merge_moments(tail, load_moments(columns, i + size - 1));
        if (i >= 0)
            store_moments(row, i, ht_merge_moments(load_moments(row, i), tail));
    }
}

static void load_row(struct box *self, int64_t position, struct moment_row row)
{
    struct ht_column_strip *strip = &self->strip;
    const int size = strip->call->pass->x.size;
    if (ht_cpu_should_stop(strip->call->context, 100 * ht_strip_get_input_width(strip)))
        return;
    load_columns(self, position);
    for (int member = 0; size == 1 && member < MEMBERS; member++)
        memcpy(row.values + member * row.pitch, self->columns.values + member * self->columns.pitch,
               (size_t)strip->cols * sizeof(double));
    for (int64_t first = -(strip->first_col % size); size > 1 && first < strip->cols; first += size)
        merge_group_along_x(self->columns, size, first, strip->cols, row);
}

static void merge_rows(struct moment_row set, struct moment_row other, struct moment_row result,
                       int64_t cols)
{
#pragma omp simd
    for (int64_t i = 0; i < cols; i++)
        store_moments(result, i, ht_merge_moments(load_moments(set, i), load_moments(other, i)));
}

static void write_row(const struct box *self, struct moment_row head, int64_t row)
{
    const double min_count = ht_get_min_deviation_count(self->strip.call->pass);
    const struct moment_row tail = self->tail;
    element *results = self->results;
#pragma omp simd
    for (int64_t i = 0; i < self->strip.cols; i++)
        results[i] = (element)ht_compute_deviation(
            ht_merge_moments(load_moments(head, i), load_moments(tail, i)), min_count);
    ht_write_sums(&self->strip, row, results, nullptr);
}

/* Once a head is used, its row receives the tail's next input, which the next group's heads need.
 */
static void run_strip(struct box *self)
{
    const struct ht_axis *y = &self->strip.call->pass->y;
    const struct ht_interval rows = self->strip.call->out->region.rows;
    const int64_t cols = self->strip.cols, end = ht_interval_get_end(rows);
    const bool *stopped = &self->strip.call->context->stopped;
    int64_t skipped = rows.start % y->size;
    for (int64_t i = skipped; i < y->size; i++)
        load_row(self, rows.start - skipped - y->before + i, get_block_row(self, i));
    for (int64_t first = rows.start - skipped; first < end && !*stopped; first += y->size) {
        for (int64_t i = y->size - 2; i >= skipped; i--)
            merge_rows(get_block_row(self, i + 1), get_block_row(self, i), get_block_row(self, i),
                       cols);
        memset(self->tail.values, 0, (size_t)(MEMBERS * self->tail.pitch) * sizeof(double));
        for (int64_t i = 0; i < y->size && !*stopped; i++) {
            const struct moment_row row = get_block_row(self, i);
            if (i >= skipped)
                write_row(self, row, first + i);
            if (first + i + 1 == end)
                break;
            load_row(self, first + i + y->size - y->before, row);
            if (i + 1 < y->size)
                merge_rows(self->tail, row, self->tail, cols);
        }
        skipped = 0;
    }
}

static void run_box(struct ht_pass_call *call)
{
    const struct ht_pass *pass = call->pass;
    struct box self;
    ht_strip_init(&self.strip, call,
                  pass->y.size * (int64_t)(sizeof(struct ht_moments) / sizeof(element)), 1);
    const int64_t cols = ht_min(self.strip.max_cols, call->cols);
    self.columns = allocate_rows(call, 1, cols + pass->x.size - 1);
    self.block = allocate_rows(call, pass->y.size, cols);
    self.tail = allocate_rows(call, 1, cols);
    self.results = ht_allocate_scratch(call, self.strip.max_cols, sizeof(element));
    while (call->out && ht_strip_advance(&self.strip))
        run_strip(&self);
}

/* Footprints. The ring holds padded rows. */

enum { BATCH = 2 * LANES }; /* windows whose moments stay in registers or L1 */

static void copy_row(struct ht_sliding_window *window, const element *padded, element *row)
{
    memcpy(row, padded,
           (size_t)ht_round_up(ht_strip_get_input_width(&window->strip) + BATCH, LANES) *
               sizeof(element));
}

static const element *get_chord_row(const struct ht_sliding_window *window, struct ht_chord chord)
{
    return ht_window_get_row(window, HT_VALUES, chord.y) + chord.z * window->frame_pitch + chord.x;
}

/* Without missing values the pivot is the first element, and only the two sums change. */
HT_INLINE void append_chords(const struct ht_sliding_window *window, bool has_missing, int64_t col,
                             element *results)
{
    const struct ht_pass *pass = window->strip.call->pass;
    const struct ht_footprint *footprint = pass->footprint;
    double values[MEMBERS * BATCH] = {};
    const struct moment_row sets = {values, BATCH};
    for (int i = 0; !has_missing && i < BATCH; i++)
        store_moments(sets, i,
                      (struct ht_moments){get_chord_row(window, footprint->chords[0])[col + i],
                                          footprint->element_count});
    for (int index = 0; index < footprint->chord_count; index++) {
        const element *elements = get_chord_row(window, footprint->chords[index]) + col;
        for (const element *end = elements + footprint->chords[index].length; elements < end;
             elements++)
#pragma omp simd
            for (int i = 0; i < BATCH; i++) {
                const double difference = elements[i] - values[i];
                if (has_missing) {
                    store_moments(sets, i, ht_append_element(load_moments(sets, i), elements[i]));
                } else {
                    values[2 * BATCH + i] += difference;
                    values[3 * BATCH + i] = fma(difference, difference, values[3 * BATCH + i]);
                }
            }
    }
    const double min_count = ht_get_min_deviation_count(pass);
#pragma omp simd
    for (int i = 0; i < BATCH; i++)
        results[col + i] = (element)ht_compute_deviation(load_moments(sets, i), min_count);
}

static void combine_chords(struct ht_sliding_window *window, enum ht_layer,
                           struct ht_result_rows out)
{
    for (int64_t col = 0; col < window->strip.cols; col += BATCH)
        if (window->has_missing)
            append_chords(window, true, col, out.elements);
        else
            append_chords(window, false, col, out.elements);
}

void HT_FOR_WIDTH(ht_run_deviation)(struct ht_pass_call *call)
{
    static const struct ht_window_operations operations = {copy_row, combine_chords, ht_write_sums,
                                                           .stacks_frames = true};
    if (!call->pass->footprint) {
        run_box(call);
        return;
    }
    struct ht_sliding_window window;
    ht_window_init(&window, call, &operations, 1, 1);
    ht_window_allocate_ring(&window, window.strip.padded_count);
    if (call->out)
        ht_window_run(&window);
}

/* Medians and percentiles of small windows, by selection networks. The networks are fixed for the
 * medians of squares and cubes of 3 and 5, and built by selection.c for other windows. */
#include "kernels/common/ordinal.h"
#include "kernels/cpu/selection.h"
#include "kernels/cpu/vector/any/column.h"

/* Several vectors go through a built network together, which amortizes its interpretation. */
enum { SLOT_VECTORS = STEP_VECTORS };

/* A fixed network first sorts the rows above its group. */
enum { SQUARE_GROUP_ROWS = 8, CUBE_GROUP_ROWS = 32 };

struct slot {
    vkey keys[SLOT_VECTORS];
};

struct median {
    struct ht_sliding_window window;
    enum ht_rank_method method;
    /* `sorting` is built on demand, for missing values that cannot be balanced. */
    struct ht_selection_network selection, sorting;
    void *sorting_memory;
    struct slot *slots;
    ptrdiff_t *input_offsets; /* in the ring, of a built network's inputs */
    int input_count;
    element *spare_row;
};

HT_INLINE void sort_row(struct column *column, bool balances, int row, int size, vkey *line)
{
    unrolled_for (int col = 0; col < size; col++)
        line[col] = load_next_keys(column, balances, column->offsets[row] + col * column->depth);
    if (size == 3) {
        HT_SORT_3(EXCHANGE, line)
    } else {
        HT_SORT_5(EXCHANGE, line)
    }
}

HT_INLINE void select_3x3_medians(struct column column, bool balances)
{
    vkey a[3], b[3], c[3], d[3];
    sort_row(&column, balances, 0, 3, a);
    sort_row(&column, balances, 1, 3, b);
    for (int row = 0; row < column.rows; row += 2) {
        sort_row(&column, balances, row + 2, 3, c);
        store_median(&column, balances, row, HT_MEDIAN_OF_9(select_min, select_max, b, c, a));
        sort_row(&column, balances, row + 3, 3, d);
        store_median(&column, balances, row + 1, HT_MEDIAN_OF_9(select_min, select_max, b, c, d));
        copy_keys(a, c, 3);
        copy_keys(b, d, 3);
    }
}

HT_INLINE void merge_rows(const vkey *upper, const vkey *lower, vkey *both)
{
    copy_keys(both, upper, 5);
    copy_keys(both + 5, lower, 5);
    HT_MERGE_5_5(EXCHANGE, both)
}

/* The two windows from row r on share rows r + 1 to r + 4, which come as two merged pairs. */
HT_INLINE void select_5x5_medians(struct column column, bool balances)
{
    vkey top[5], next_top[5], upper[5], lower[5], pair[10], shared[20];
    sort_row(&column, balances, 0, 5, top);
    sort_row(&column, balances, 1, 5, upper);
    sort_row(&column, balances, 2, 5, next_top);
    merge_rows(upper, next_top, pair);
    sort_row(&column, balances, 3, 5, upper);
    for (int row = 0; row < column.rows; row += 2) {
        copy_keys(shared, pair, 10);
        sort_row(&column, balances, row + 4, 5, lower);
        merge_rows(upper, lower, pair);
        copy_keys(shared + 10, pair, 10);
        HT_MERGE_10_10(SPARSE_EXCHANGE, shared)
        store_median(&column, balances, row,
                     HT_RANK_OF_25(select_min, select_max, 12, shared, top));
        sort_row(&column, balances, row + 5, 5, upper);
        store_median(&column, balances, row + 1,
                     HT_RANK_OF_25(select_min, select_max, 12, shared, upper));
        copy_keys(top, next_top, 5);
        copy_keys(next_top, lower, 5);
    }
}

static void run_exchanges(const struct ht_selection_network *selection, struct slot *slots)
{
    const struct ht_exchange *next = selection->exchanges, *end = next + selection->exchange_count;
    for (; next < end; next++) {
        const struct ht_exchange exchange = *next;
        vkey a[SLOT_VECTORS], b[SLOT_VECTORS];
        copy_keys(a, slots[exchange.a].keys, SLOT_VECTORS);
        copy_keys(b, slots[exchange.b].keys, SLOT_VECTORS);
        unrolled_for (int i = 0; i < SLOT_VECTORS; i++) {
            sort_pair(&a[i], &b[i]);
            slots[exchange.low].keys[i] = a[i];
            slots[exchange.high].keys[i] = b[i];
        }
    }
}

/* Appends the inputs of one chord of the group's window `row`. */
static void add_inputs(struct median *self, int row, struct ht_chord chord)
{
    const ptrdiff_t first = ht_get_chord_offset(&self->window, row, chord);
    for (int x = 0; x < chord.length; x++)
        self->input_offsets[self->input_count++] = first + x * self->window.strip.call->depth;
}

static void set_window_inputs(struct median *self, int row)
{
    const struct ht_pass *pass = self->window.strip.call->pass;
    self->input_count = 0;
    for (int i = 0; i < ht_pass_count_chords(pass); i++)
        add_inputs(self, row, ht_pass_get_chord(pass, i));
}

/* A row of the network holds that row of every frame. A footprint's group is a single window. */
static void set_group_inputs(struct median *self)
{
    const struct ht_pass *pass = self->window.strip.call->pass;
    if (pass->footprint) {
        set_window_inputs(self, 0);
        return;
    }
    self->input_count = 0;
    for (int row = 0; row < pass->y.size + self->window.group_rows - 1; row++)
        for (int z = 0; z < ht_pass_get_depth(pass); z++)
            add_inputs(self, row, (struct ht_chord){(int16_t)z, 0, 0, (int16_t)pass->x.size});
}

HT_INLINE void run_network(const struct median *self, const struct ht_selection_network *network,
                           struct column first, bool balances)
{
    struct column columns[SLOT_VECTORS];
    unrolled_for (int i = 0; i < SLOT_VECTORS; i++)
        columns[i] = offset_column(first, i * LANES);
    const uint16_t *input_slots = network->input_slots;
    const ptrdiff_t *offsets = self->input_offsets;
    struct slot *slots = self->slots;
    for (int input = 0, count = self->input_count; input < count; input++) {
        const ptrdiff_t offset = offsets[input];
        vkey *keys = slots[input_slots[input]].keys;
        unrolled_for (int i = 0; i < SLOT_VECTORS; i++)
            keys[i] = load_next_keys(&columns[i], balances, offset);
    }
    run_exchanges(network, slots);
}

HT_INLINE void select_network_ranks(const struct median *self, struct column first, bool balances)
{
    run_network(self, &self->selection, first, balances);
    for (int row = 0; row < first.rows; row++)
        unrolled_for (int i = 0; i < SLOT_VECTORS; i++) {
            const struct column column = offset_column(first, i * LANES);
            store_median(&column, balances, row,
                         self->slots[self->selection.result_slots[row]].keys[i]);
        }
}

static struct ht_selection_request make_sorting_request(const struct ht_pass *pass)
{
    return (struct ht_selection_request){1, ht_pass_count_members(pass), 1, HT_ALL_RANKS};
}

/* Missing values are sorted last. Each one lowers the rank by at most one, so the result is the
 * element of the highest rank that the valid count reaches. */
static void select_from_sorted_windows(struct median *self, struct ht_result_rows out)
{
    const struct ht_pass *pass = self->window.strip.call->pass;
    const int members = ht_pass_count_members(pass);
    assert(members > 0 && members <= HT_MAX_NETWORK_MEMBERS);
    if (!self->sorting.input_slots)
        self->sorting = ht_selection_build(make_sorting_request(pass), self->sorting_memory);
    const uint16_t *sorted = self->sorting.result_slots;
    uint16_t selected[HT_MAX_NETWORK_MEMBERS]; /* by the index of the last valid element */
    for (int last = 0; last < members; last++)
        selected[last] = sorted[ht_max(ht_get_rank(ht_pass_get_percentile(pass), last + 1), 0)];
    for (int row = 0; row < self->window.rows; row++) {
        set_window_inputs(self, row);
        for (int64_t col = 0; col < self->window.strip.cols; col += STEP_COLS) {
            run_network(self, &self->sorting, (struct column){.ring = self->window.ring + col},
                        false);
            unrolled_for (int i = 0; i < SLOT_VECTORS; i++) {
                vkey result = (vkey){} + KEY_MAX;
                for (int last = pass->skips_missing ? 0 : members - 1; last < members; last++)
                    result = select_lanes((vkey)(self->slots[sorted[last]].keys[i] == KEY_MAX),
                                          result, self->slots[selected[last]].keys[i]);
                store_keys(out.elements + row * out.pitch + col + i * LANES, result);
            }
        }
    }
}

/* Sets the spare row to the highest key in each input column that has a missing value in `count`
 * rows from `first`, and to the lowest key in the others. */
static void mark_missing_columns(const struct median *self, int first, int count)
{
    const struct ht_sliding_window *window = &self->window;
    const int depth = ht_pass_get_depth(window->strip.call->pass);
    const int64_t width = ht_strip_get_input_width(&window->strip);
    for (int64_t col = 0; col < width; col += STEP_COLS) {
        vkey highest[STEP_VECTORS] = {};
        for (int y = first; y < first + count; y++)
            for (int z = 0; z < depth; z++) {
                const element *keys =
                    ht_window_get_row(window, HT_VALUES, y) + z * window->frame_pitch + col;
                unrolled_for (int i = 0; i < STEP_VECTORS; i++)
                    highest[i] = select_max(highest[i], load_keys(keys + i * LANES));
            }
        unrolled_for (int i = 0; i < STEP_VECTORS; i++)
            store_keys(self->spare_row + col + i * LANES, (vkey)(highest[i] == KEY_MAX) ^ KEY_MIN);
    }
}

/* The highest mark in the columns of each of a vector of windows. */
HT_INLINE vkey combine_marks(const struct median *self, int64_t col)
{
    const struct ht_pass_call *call = self->window.strip.call;
    vkey marks = load_keys(self->spare_row + col);
    for (int x = 1; x < call->pass->x.size; x++)
        marks = select_max(marks, load_keys(self->spare_row + col + x * call->depth));
    return marks;
}

HT_INLINE void select_column(const struct median *self, struct column column, bool balances)
{
    const int size = self->window.strip.call->pass->x.size;
    if (self->method == HT_RANK_NETWORK)
        select_network_ranks(self, column, balances);
    else if (self->method == HT_RANK_CUBE)
        ht_select_cube_medians((const struct column[]){column}, size);
    else if (size == 3)
        select_3x3_medians(column, balances);
    else
        select_5x5_medians(column, balances);
}

/* With `skips_missing`, only the vectors whose windows have missing values are balanced. */
HT_INLINE void run_columns(struct median *self, bool skips_missing, struct ht_result_rows out)
{
    struct ht_sliding_window *window = &self->window;
    const struct ht_pass *pass = window->strip.call->pass;
    const struct column first = {.ring = window->ring,
                                 .offsets = window->offsets[HT_VALUES],
                                 .depth = window->strip.call->depth,
                                 .frame_pitch = window->frame_pitch,
                                 .out = {out.elements, out.pitch, out.is_output && !skips_missing,
                                         out.streams && !skips_missing},
                                 .order = ht_get_vector_sort_order(pass),
                                 .rows = window->rows,
                                 .is_even = ht_pass_count_members(pass) % 2 == 0};
    const int step = self->method == HT_RANK_NETWORK ? STEP_COLS : LANES;
    if (skips_missing)
        mark_missing_columns(self, 0, window->rows + pass->y.size - 1);
    for (int64_t col = 0; col < window->strip.cols; col += step) {
        ht_prefetcher_advance(&window->strip.prefetcher,
                              (window->rows + 1) * step * (int)sizeof(element));
        struct column column = offset_column(first, col);
        bool is_marked = false;
        for (int i = 0; skips_missing && i < step; i += LANES)
            is_marked |= has_equal_lane(combine_marks(self, col + i), (vkey){} + KEY_MAX);
        if (!is_marked)
            select_column(self, column, false);
        for (column.run = HIGH_FIRST; is_marked && column.run <= LOW_FIRST; column.run++) {
            column.turn = (vkey){} - (element_key)(column.run == LOW_FIRST);
            select_column(self, column, true);
        }
    }
}

static void combine_rows(struct ht_sliding_window *window, enum ht_layer, struct ht_result_rows out)
{
    struct median *self = (struct median *)window;
    const struct ht_pass *pass = window->strip.call->pass;
    if (window->has_missing && (pass->footprint || pass->has_percentile)) {
        select_from_sorted_windows(self, out);
        return;
    }
    if (self->method == HT_RANK_NETWORK)
        set_group_inputs(self);
    if (window->has_missing && pass->skips_missing) {
        run_columns(self, true, out);
        return;
    }
    run_columns(self, false, out);
    for (int row = 0; window->has_missing && row < window->rows; row++) {
        element *results = out.elements + row * out.pitch;
        mark_missing_columns(self, row, pass->y.size);
        for (int64_t col = 0; col < window->strip.cols; col += LANES)
            store_keys(results + col,
                       select_max(load_keys(results + col), combine_marks(self, col)));
    }
}

static void build_networks(struct median *self, struct ht_pass_call *call)
{
    const struct ht_pass *pass = call->pass;
    const int members = ht_pass_count_members(pass), rows = pass->footprint ? 1 : pass->y.size;
    const struct ht_selection_request request = {
        rows, members / rows, self->window.group_rows,
        ht_get_rank(ht_pass_get_percentile(pass), members)};
    const int max_slots = ht_selection_get_max_slots(request);
    void *memory = ht_allocate_scratch(call, 1, ht_selection_get_bytes(request));
    self->sorting_memory =
        ht_allocate_scratch(call, 1, ht_selection_get_bytes(make_sorting_request(pass)));
    self->slots = ht_allocate_scratch(call, max_slots, sizeof *self->slots);
    self->input_offsets = ht_allocate_scratch(call, max_slots, sizeof *self->input_offsets);
    if (call->out)
        self->selection = ht_selection_build(request, memory);
}

static void run_networks(struct ht_pass_call *call, enum ht_rank_method method)
{
    const struct ht_window_operations operations = {
        ht_prepare_key_row,       combine_rows,         ht_write_keys, .is_column_major = true,
        .can_write_output = true, .stacks_frames = true};
    struct median self = {.method = method};
    struct ht_column_strip *strip = &self.window.strip;
    const int group_rows = method == HT_RANK_SQUARE ? SQUARE_GROUP_ROWS
                           : method == HT_RANK_CUBE ? CUBE_GROUP_ROWS
                                                    : ht_choose_group_rows(call->pass);
    ht_window_init(&self.window, call, &operations, group_rows, 1);
    if (ht_pass_filters_z(call->pass)) /* keeps the ring of several frames in L2 */
        strip->max_cols = ht_min(strip->max_cols, 2048 / sizeof(element));
    ht_window_allocate_ring(&self.window, strip->padded_count);
    self.spare_row = ht_allocate_scratch(call, strip->padded_count, sizeof(element));
    if (method == HT_RANK_NETWORK)
        build_networks(&self, call);
    if (call->out)
        ht_window_run(&self.window);
}

void HT_FOR_WIDTH(ht_run_median)(struct ht_pass_call *call)
{
    const enum ht_rank_method method = ht_choose_rank_method(call->pass, VECTOR_BYTES);
    if (method == HT_RANK_ORDINAL)
        HT_FOR_WIDTH(ht_run_ordinal)(call);
    else if (method == HT_RANK_HISTOGRAM)
        HT_FOR_ISA(ht_run_histogram)(call);
    else
        run_networks(call, method);
}

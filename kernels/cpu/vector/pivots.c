/* Each column of windows slides down with a pivot of its own. */
#define HT_BITS 16 /* of segment indices and coordinates */
#include "kernels/cpu/vector/pivots.h"

#include "kernels/cpu/vector/simd.h"

enum { PIVOT_VECTORS = HT_PIVOT_COLS / LANES };

typedef uint16_t vunsigned __attribute__((vector_size(VECTOR_BYTES)));

/* How to test whether an element lies in a window. */
enum test { IN_RECTANGLE, IN_BOX, IN_DISK, IN_BALL, IN_TABLE };

struct ht_segment {
    union {
        int16_t coordinates[HT_AXIS_COUNT][HT_SEGMENT_ELEMENTS];
        uint32_t indices[HT_SEGMENT_ELEMENTS]; /* for IN_TABLE */
    };
};

static_assert(sizeof(struct ht_segment) <= HT_SEGMENT_ELEMENTS * sizeof(uint64_t));

static enum test choose_test(const struct ht_pass *pass)
{
    enum { MAX_RADIUS = 180 }; /* twice the square of one more fits in 16 bits */
    if (!pass->footprint)
        return ht_pass_filters_z(pass) ? IN_BOX : IN_RECTANGLE;
    if (pass->footprint->radius == 0 || pass->footprint->radius > MAX_RADIUS)
        return IN_TABLE;
    return ht_pass_filters_z(pass) ? IN_BALL : IN_DISK;
}

void ht_pivots_init(struct ht_pivots *self, struct ht_pass_call *call,
                    const struct ht_rank_tile *max_tile)
{
    const int64_t cols = ht_round_up(max_tile->outputs[HT_COLS], HT_PIVOT_COLS);
    self->pass = call->pass;
    self->is_member = ht_allocate_scratch(call, ht_get_window_span(max_tile) + 1, 1);
    self->segment_indices =
        ht_allocate_scratch(call, max_tile->element_count + HT_PIVOT_COLS, sizeof(int16_t));
    self->pivots = ht_allocate_scratch(call, cols, sizeof *self->pivots);
    self->remainders = ht_allocate_scratch(call, cols, sizeof(int));
    self->valid_counts = ht_allocate_scratch(call, cols, sizeof(int));
    self->ranks = ht_allocate_scratch(call, cols, sizeof(int));
    self->pending_cols = ht_allocate_scratch(call, cols, sizeof(int));
    self->members = ht_allocate_scratch(call, cols, sizeof *self->members);
    for (int axis = HT_ROWS; axis <= HT_COLS; axis++)
        self->edges[axis] = ht_allocate_scratch(
            call, ht_get_max_window_edges(self->pass, max_tile, axis), sizeof *self->edges[axis]);
    if (!call->out)
        return;
    memset(self->pivots, 0, (size_t)cols * sizeof *self->pivots);
    ht_mark_members(self->pass, &self->tile, self->is_member);
    for (int axis = HT_ROWS; axis <= HT_COLS; axis++)
        self->edge_counts[axis] =
            ht_find_window_edges(self->pass, &self->tile, self->is_member, axis, self->edges[axis]);
}

void ht_pivots_start_tile(struct ht_pivots *self, uint64_t *items, int count, bool has_missing,
                          void *spare)
{
    const struct ht_rank_tile tile = self->tile;
    const bool uses_table = choose_test(self->pass) == IN_TABLE;
    int16_t *segment_indices = self->segment_indices;
    self->items = items;
    self->segments = spare;
    self->has_missing = has_missing;
    for (int i = 0; has_missing && i < tile.element_count; i++)
        segment_indices[i] = HT_MISSING_SEGMENT;
    /* Copies of the last item fill its segment. They follow every valid member of a window. */
    for (int i = count; i % HT_SEGMENT_ELEMENTS != 0; i++)
        items[i] = items[count - 1];
    for (int index = 0; index * HT_SEGMENT_ELEMENTS < count; index++) {
        struct ht_segment *restrict segment = &self->segments[index];
        const uint64_t *first = items + (ptrdiff_t)index * HT_SEGMENT_ELEMENTS;
        uint32_t indices[HT_SEGMENT_ELEMENTS];
        for (int i = 0; i < HT_SEGMENT_ELEMENTS; i++) {
            indices[i] = (uint32_t)ht_get_position_index(&tile, (uint32_t)first[i]);
            unrolled_for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
                segment->coordinates[axis][i] =
                    (int16_t)ht_get_coordinate(&tile, (uint32_t)first[i], axis);
        }
        if (uses_table)
            memcpy(segment->indices, indices, sizeof indices);
#pragma GCC unroll 8
        for (int i = 0; i < HT_SEGMENT_ELEMENTS; i++)
            segment_indices[indices[i]] = (int16_t)index;
    }
    self->pivots[0] = (int16_t)(ht_max(ht_get_rank(ht_pass_get_percentile(self->pass), count), 0) /
                                HT_SEGMENT_ELEMENTS);
}

/* The windows of one row, copied from struct ht_pivots so that stores cannot alias them. */
struct row {
    const struct ht_segment *segments;
    const uint8_t *is_member;
    int corner[HT_AXIS_COUNT], window[HT_AXIS_COUNT]; /* of the first window */
    uint32_t first_index, span;
    int16_t *pivots;
    int *remainders, *ranks;
    uint64_t *members;
};

/* Returns one bit for each lane of two masks. */
HT_INLINE uint64_t get_lane_bits(vkey low, vkey high)
{
#if NATIVE_BYTES == 64
    return _mm512_movepi16_mask((__m512i)low) | (uint64_t)_mm512_movepi16_mask((__m512i)high) << 32;
#elif NATIVE_BYTES == 32
    return (uint32_t)_mm256_movemask_epi8(
        _mm256_permute4x64_epi64(_mm256_packs_epi16((__m256i)low, (__m256i)high), 0xd8));
#else
    uint64_t bits = 0;
    for (int lane = 0; lane < LANES; lane++)
        bits |= (uint64_t)(low[lane] & 1) << lane | (uint64_t)(high[lane] & 1) << (LANES + lane);
    return bits;
#endif
}

/* Unsigned `value < limit`, for a value with INT16_MIN added. */
HT_INLINE vkey find_lanes_below(vunsigned biased_value, int limit)
{
    return (vkey)biased_value < (int16_t)(limit + INT16_MIN);
}

HT_INLINE vkey test_coordinates(enum test test, const struct row *row,
                                const struct ht_segment *segment, int first, int col)
{
    const int radius = row->window[HT_COLS] / 2;
    const bool is_round = test == IN_DISK || test == IN_BALL;
    vkey is_inside = ~(vkey){};
    vunsigned distance = (vunsigned){} + (uint16_t)INT16_MIN;
    unrolled_for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        if (axis == HT_FRAMES && test != IN_BOX && test != IN_BALL)
            continue;
        const vkey coordinates = load_keys(segment->coordinates[axis] + first);
        const int corner = axis == HT_COLS ? col : row->corner[axis];
        if (is_round) {
            const vkey offset = coordinates - (int16_t)(corner + radius);
            const vunsigned length = (vunsigned)select_min(select_max(offset, -offset),
                                                           (vkey){} + (int16_t)(radius + 1));
            distance += length * length;
        } else {
            is_inside &= find_lanes_below((vunsigned)coordinates - (uint16_t)(corner + INT16_MIN),
                                          row->window[axis]);
        }
    }
    return is_round ? find_lanes_below(distance, radius * radius + 1) : is_inside;
}

/* Bit i of the result is set if element i of the segment lies in the window at `col`. */
HT_INLINE uint64_t find_members(enum test test, const struct row *row, int segment_index, int col)
{
    const struct ht_segment *segment = &row->segments[segment_index];
    uint64_t members = 0;
    if (test == IN_TABLE) {
        uint32_t offsets[HT_SEGMENT_ELEMENTS];
        for (int i = 0; i < HT_SEGMENT_ELEMENTS; i++) {
            const uint32_t offset = segment->indices[i] - row->first_index - (uint32_t)col;
            offsets[i] = offset < row->span ? offset : row->span;
        }
#pragma GCC unroll 16
        for (int i = HT_SEGMENT_ELEMENTS - 1; i >= 0; i--)
            members = 2 * members + row->is_member[offsets[i]];
        return members;
    }
    unrolled_for (int i = 0; i < HT_SEGMENT_ELEMENTS; i += 2 * LANES)
        members |= get_lane_bits(test_coordinates(test, row, segment, i, col),
                                 test_coordinates(test, row, segment, i + LANES, col))
                   << i;
    return members;
}

/* Tests one segment, and moves the pivot towards the rank. Returns true if it must move again. The
 * direction is unpredictable, so masks replace branches. */
HT_INLINE bool move_pivot(enum test test, const struct row *row, int col)
{
    const int downward = row->remainders[col] >> 31, segment_index = row->pivots[col] + downward;
    const uint64_t members = row->members[col] = find_members(test, row, segment_index, col);
    const int count = __builtin_popcountll(members);
    const int remainder = row->remainders[col] + (count & downward);
    const int upward = (count - 1 - remainder) >> 31;
    row->pivots[col] = (int16_t)(segment_index - upward);
    row->remainders[col] = remainder - (count & upward);
    return (upward | remainder) < 0;
}

/* Returns -1 if the result is missing. */
static int get_window_rank(const struct ht_pass *pass, int valid_count)
{
    return pass->skips_missing || valid_count == ht_pass_count_members(pass)
               ? ht_get_rank(ht_pass_get_percentile(pass), valid_count)
               : -1;
}

static int count_window_below(const struct ht_pivots *self, const int16_t *corner, int16_t pivot)
{
    int count = 0;
    for (int i = 0; i < ht_pass_count_chords(self->pass); i++) {
        const struct ht_chord chord = ht_pass_get_chord(self->pass, i);
        const int16_t *indices = corner + ht_get_tile_index(&self->tile, chord.z, chord.y, chord.x);
        for (int x = 0; x < chord.length; x++)
            count += indices[x] < pivot;
    }
    return count;
}

/* Returns the count for the window at `col`, from the `count` of the one before. */
HT_INLINE int slide_right(const struct ht_pivots *self, const int16_t *first_corner, int col,
                          int16_t pivot, int count)
{
    if (col == 0)
        return count_window_below(self, first_corner, pivot);
    const struct ht_window_edge *edges = self->edges[HT_COLS];
    const int16_t *corner = first_corner + col - 1;
    for (int i = 0; i < self->edge_counts[HT_COLS]; i++)
        count += (corner[edges[i].entering] < pivot) - (corner[edges[i].leaving] < pivot);
    return count;
}

/* In a frame's first row, each window starts from the pivot of its left neighbour. */
HT_INLINE void search_first_row(enum test test, const struct ht_pivots *self, struct row row,
                                int cols)
{
    const int16_t *corner = self->segment_indices + row.first_index;
    const int full_rank = get_window_rank(self->pass, ht_pass_count_members(self->pass));
    for (int col = 0, below_count = 0, valid_count = 0; col < cols; col++) {
        const int16_t pivot = row.pivots[col] = row.pivots[ht_max(col - 1, 0)];
        int rank = full_rank;
        if (self->has_missing) {
            valid_count = slide_right(self, corner, col, HT_MISSING_SEGMENT, valid_count);
            self->valid_counts[col] = valid_count;
            rank = get_window_rank(self->pass, valid_count);
        }
        row.ranks[col] = rank;
        row.remainders[col] = rank - slide_right(self, corner, col, pivot, below_count);
        for (bool is_pending = rank >= 0; is_pending;)
            is_pending = move_pivot(test, &row, col);
        below_count = rank - row.remainders[col];
    }
}

/* For windows that move down from `corner`, subtracts from `counts` the change in their members
 * below `pivots`. Without `pivots`, it adds the change in their valid members. Columns past `cols`
 * get meaningless counts. */
static void slide_down(const struct ht_pivots *self, const int16_t *corner, int cols,
                       const int16_t *pivots, int *counts)
{
    const struct ht_window_edge *edges = self->edges[HT_ROWS];
    const int edge_count = self->edge_counts[HT_ROWS];
    for (int col = 0; col < cols; col += HT_PIVOT_COLS, corner += HT_PIVOT_COLS)
        for (int first = 0; first < edge_count; first += INT16_MAX) {
            vkey limits[PIVOT_VECTORS], gains[PIVOT_VECTORS] = {}, losses[PIVOT_VECTORS] = {};
            unrolled_for (int i = 0; i < PIVOT_VECTORS; i++)
                limits[i] = pivots ? load_keys(pivots + col + i * LANES)
                                   : (vkey){} + (int16_t)HT_MISSING_SEGMENT;
            for (int edge = first, end = (int)ht_min(edge_count, first + INT16_MAX); edge < end;
                 edge++)
                unrolled_for (int i = 0; i < PIVOT_VECTORS; i++) {
                    gains[i] -= load_keys(corner + edges[edge].entering + i * LANES) < limits[i];
                    losses[i] -= load_keys(corner + edges[edge].leaving + i * LANES) < limits[i];
                }
            int16_t changes[HT_PIVOT_COLS];
            unrolled_for (int i = 0; i < PIVOT_VECTORS; i++)
                store_keys(changes + i * LANES,
                           pivots ? losses[i] - gains[i] : gains[i] - losses[i]);
            for (int i = 0; i < HT_PIVOT_COLS; i++)
                counts[col + i] = (int)((unsigned)counts[col + i] + (unsigned)changes[i]);
        }
}

/* Every pending window takes one step in each round, so that consecutive steps are independent. */
HT_INLINE void search_next_row(enum test test, const struct ht_pivots *self, struct row row,
                               int cols)
{
    const int16_t *corner = self->segment_indices + row.first_index - self->tile.strides[HT_ROWS];
    int *pending_cols = self->pending_cols, pending_count = 0;
    slide_down(self, corner, cols, row.pivots, row.remainders);
    if (self->has_missing) {
        slide_down(self, corner, cols, nullptr, self->valid_counts);
        for (int col = 0; col < cols; col++) {
            const int rank = get_window_rank(self->pass, self->valid_counts[col]);
            row.remainders[col] += rank - row.ranks[col];
            row.ranks[col] = rank;
            pending_cols[pending_count] = col;
            pending_count += row.ranks[col] >= 0;
        }
    } else {
        for (; pending_count < cols; pending_count++)
            pending_cols[pending_count] = pending_count;
    }
    while (pending_count > 0) {
        int kept_count = 0;
        for (int i = 0; i < pending_count; i++) {
            const int col = pending_cols[kept_count] = pending_cols[i];
            kept_count += move_pivot(test, &row, col);
        }
        pending_count = kept_count;
    }
}

HT_INLINE void search_row(enum test test, const struct ht_pivots *self, struct row row, int cols)
{
    if (row.corner[HT_ROWS] == 0)
        search_first_row(test, self, row, cols);
    else
        search_next_row(test, self, row, cols);
}

/* Returns the index of the set bit that has `below` set bits under it. */
HT_INLINE int find_set_bit(uint64_t bits, int below)
{
#ifdef __BMI2__
    return __builtin_ctzll(_pdep_u64(1ULL << below, bits));
#else
    int index = 0;
    unrolled_for (int level = 5; level >= 0; level--) {
        const int width = 1 << level;
        const int count = __builtin_popcountll(bits >> index & ((1ULL << width) - 1));
        const int is_above = -(below >= count);
        below -= count & is_above;
        index += width & is_above;
    }
    return index;
#endif
}

void ht_pivots_select_row(struct ht_pivots *self, int z, int y, int cols, int *indices)
{
    const struct ht_rank_tile tile = self->tile;
    const struct row row = {self->segments,
                            self->is_member,
                            {z, y, 0},
                            {tile.window[0], tile.window[1], tile.window[2]},
                            (uint32_t)ht_get_tile_index(&tile, z, y, 0),
                            (uint32_t)ht_get_window_span(&tile),
                            self->pivots,
                            self->remainders,
                            self->ranks,
                            self->members};
    const enum test test = choose_test(self->pass);
    unrolled_for (int known = IN_RECTANGLE; known <= IN_TABLE; known++)
        if (test == (enum test)known)
            search_row((enum test)known, self, row, cols);
    const uint64_t *items = self->items;
    for (int col = 0; col < cols; col++)
        indices[col] = row.ranks[col] < 0
                           ? -1
                           : (int)items[row.pivots[col] * HT_SEGMENT_ELEMENTS +
                                        find_set_bit(row.members[col], row.remainders[col])];
    for (int col = 0; col < cols; col++)
        indices[col] = ht_get_position_index(&tile, (uint32_t)indices[col]) | indices[col] >> 31;
}

/* Any rank of any window, one sorted tile at a time; see common/ordinal.h. */
#include "kernels/cpu/radix_sort.h"
#include "kernels/cpu/vector/any/rank.h"
#include "kernels/cpu/vector/pivots.h"

enum { KEY_BITS = 32 }; /* in the upper half of an item */

static const struct ht_ordinal_costs costs = {
    .segment = 1, .row = 20, .tile = 300, .col_multiple = HT_PIVOT_COLS};

struct ordinal {
    struct ht_column_strip strip;
    struct ht_pivots pivots;
    element_key *keys; /* of the tile's inputs */
    uint64_t *items, *spare;
    int *result_indices;
    element_key *results;
};

/* Keys are sorted by their difference from the lowest, without the bits that all have in common. */
struct key_range {
    element_key lowest, highest;
    element_bits any_bits, all_bits;
};

static const struct key_range empty_range = {KEY_MAX, KEY_MIN, 0, (element_bits)-1};

HT_INLINE void extend_range(struct key_range *range, element_key key)
{
    range->lowest = key < range->lowest ? key : range->lowest;
    range->highest = key > range->highest ? key : range->highest;
    range->any_bits |= (element_bits)key;
    range->all_bits &= (element_bits)key;
}

struct key_field {
    element_bits base;
    int shift, bits;
    bool is_truncated; /* keys with equal fields may differ */
};

static struct key_field choose_key_field(struct key_range range)
{
    if (range.lowest >= range.highest)
        return (struct key_field){(element_bits)range.lowest};
    const element_bits span =
        (element_bits)((element_bits)range.highest - (element_bits)range.lowest);
    const int low = __builtin_ctzll(range.any_bits ^ range.all_bits),
              end = 64 - __builtin_clzll(span);
    const int bits = (int)ht_min(end - low, KEY_BITS);
    return (struct key_field){(element_bits)range.lowest, end - bits, bits, end - bits > low};
}

HT_INLINE uint64_t make_item(struct key_field field, element_key key, uint32_t position)
{
    return (uint64_t)((element_bits)((element_bits)key - field.base) >> field.shift) << KEY_BITS |
           position;
}

/* Sorts each run of items with equal truncated keys by the remaining bits. */
static void sort_ties(const struct ordinal *self, uint64_t *items, uint64_t *spare, int count)
{
    const struct ht_rank_tile *tile = &self->pivots.tile;
    for (int first = 0, end = 1; first < count; first = end++) {
        while (end < count && items[end] >> KEY_BITS == items[first] >> KEY_BITS)
            end++;
        if (end - first == 1)
            continue;
        struct key_range range = empty_range;
        for (int i = first; i < end; i++)
            extend_range(&range, self->keys[ht_get_position_index(tile, (uint32_t)items[i])]);
        const struct key_field field = choose_key_field(range);
        for (int i = first; i < end; i++)
            items[i] = make_item(field, self->keys[ht_get_position_index(tile, (uint32_t)items[i])],
                                 (uint32_t)items[i]);
        memmove(items + first, ht_sort_items(items + first, spare, end - first, field.bits),
                (size_t)(end - first) * sizeof *items);
    }
}

/* Returns the range of the valid keys. */
static struct key_range load_keys_of_tile(struct ordinal *self, struct ht_region region)
{
    struct ht_column_strip *strip = &self->strip;
    const struct ht_pass *pass = strip->call->pass;
    const int width = (int)ht_strip_get_input_width(strip);
    struct key_range range = empty_range;
    strip->frame = region.frames.start;
    strip->saw_missing = false;
    for (int z = 0; z < region.frames.count + ht_pass_get_depth(pass) - 1; z++)
        for (int y = 0; y < region.rows.count + pass->y.size - 1; y++) {
            element_key *keys = self->keys + ht_get_tile_index(&self->pivots.tile, z, y, 0);
            strip->frame_shift = ht_pass_filters_z(pass) ? z - pass->z.before : 0;
            const struct ht_padded_row row =
                ht_row_load(strip, region.rows.start - pass->y.before + y);
            ht_encode_key_row(strip, row.elements, (element *)keys);
            if (!row.has_missing)
                for (int x = 0; x < width; x++)
                    extend_range(&range, keys[x]);
            for (int x = 0; row.has_missing && x < width; x++)
                if (keys[x] != KEY_MAX)
                    extend_range(&range, keys[x]);
        }
    return range;
}

/* Returns the number of items, one for each valid element. */
static int make_items(const struct ordinal *self, struct ht_region region, struct key_field field)
{
    const struct ht_rank_tile *tile = &self->pivots.tile;
    const int width = (int)ht_strip_get_input_width(&self->strip);
    uint64_t *restrict next = self->items;
    for (int z = 0; z < region.frames.count + tile->window[HT_FRAMES] - 1; z++)
        for (int y = 0; y < region.rows.count + tile->window[HT_ROWS] - 1; y++) {
            const element_key *keys = self->keys + ht_get_tile_index(tile, z, y, 0);
            const uint32_t position = ht_pack_position(tile, z, y, 0);
            if (self->strip.saw_missing) {
                for (int x = 0; x < width; next += keys[x++] != KEY_MAX)
                    *next = make_item(field, keys[x], position + (uint32_t)x);
                continue;
            }
            for (int x = 0; x < width; x++)
                next[x] = make_item(field, keys[x], position + (uint32_t)x);
            next += width;
        }
    return (int)(next - self->items);
}

static void filter_tile(struct ordinal *self, struct ht_region region)
{
    const struct key_field field = choose_key_field(load_keys_of_tile(self, region));
    const int count = make_items(self, region, field), cols = (int)region.cols.count;
    uint64_t *sorted = ht_sort_items(self->items, self->spare, count, field.bits);
    uint64_t *spare = sorted == self->items ? self->spare : self->items;
    if (HT_BITS > KEY_BITS && field.is_truncated)
        sort_ties(self, sorted, spare, count);
    ht_pivots_start_tile(&self->pivots, sorted, count, self->strip.saw_missing, spare);

    const element_key *keys = self->keys;
    element_key *results = self->results;
    int *indices = self->result_indices;
    for (int z = 0; z < region.frames.count; z++)
        for (int y = 0; y < region.rows.count; y++) {
            if (ht_cpu_should_stop(self->strip.call->context,
                                   (int64_t)cols * (200 + self->pivots.edge_counts[HT_ROWS])))
                return;
            ht_pivots_select_row(&self->pivots, z, y, cols, indices);
            for (int x = 0; x < cols; x++)
                results[x] = indices[x] < 0 ? KEY_MAX : keys[indices[x]];
            self->strip.frame = region.frames.start + z;
            ht_write_keys(&self->strip, region.rows.start + y, (element *)results, nullptr);
        }
}

/* The strip takes its columns from the call's output, which is therefore cropped to each tile. */
static void filter_tiles(struct ordinal *self, struct ht_pass_call *call)
{
    const struct ht_array_view *whole = call->out;
    const struct ht_region region = whole->region;
    const int *outputs = self->pivots.tile.outputs;
    struct ht_array_view part = *whole;
    call->out = &part;
    for (struct ht_region tile = {ht_get_next_frames(call, region.frames.start, outputs[0])};
         tile.frames.count > 0;
         tile.frames = ht_get_next_frames(call, ht_interval_get_end(tile.frames), outputs[0]))
        for (int64_t row = 0; row * outputs[HT_ROWS] < region.rows.count; row++)
            for (int64_t col = 0; col * outputs[HT_COLS] < region.cols.count; col++) {
                tile.rows = ht_interval_get_block(region.rows, outputs[HT_ROWS], row);
                tile.cols = ht_interval_get_block(region.cols, outputs[HT_COLS], col);
                part.region.cols = tile.cols;
                part.data = (char *)whole->data +
                            (size_t)(col * outputs[HT_COLS]) * ht_dtype_get_size(whole->dtype);
                self->strip.frame = -1;
                if (ht_strip_advance(&self->strip))
                    filter_tile(self, tile);
            }
    call->out = whole;
}

void HT_FOR_WIDTH(ht_run_ordinal)(struct ht_pass_call *call)
{
    const struct ht_pass *pass = call->pass;
    struct ordinal self;
    ht_strip_init(&self.strip, call, 1, 1);
    /* Only `call->cols` is unknown to the call that measures, and no tile depends on it. */
    const struct ht_shape limits = {ht_max(pass->z.length, 1), pass->y.length, pass->x.length};
    struct ht_rank_tile max_tile =
        ht_choose_ordinal_tile(pass, limits, costs, ht_get_max_tile_elements(pass));
    max_tile = ht_make_rank_tile(pass, max_tile.outputs[HT_FRAMES], max_tile.outputs[HT_ROWS],
                                 (int)ht_min(max_tile.outputs[HT_COLS], self.strip.max_cols));
    const int64_t item_count = ht_round_up(max_tile.element_count, HT_SEGMENT_ELEMENTS);
    self.keys = ht_allocate_scratch(call, max_tile.element_count + LANES, sizeof(element));
    self.items = ht_allocate_scratch(call, item_count, sizeof *self.items);
    self.spare = ht_allocate_scratch(call, item_count, sizeof *self.spare);
    self.result_indices = ht_allocate_scratch(call, max_tile.outputs[HT_COLS], sizeof(int));
    self.results = ht_allocate_scratch(call, max_tile.outputs[HT_COLS] + LANES, sizeof(element));
    if (call->out) {
        struct ht_shape shape = ht_region_get_shape(call->out->region);
        shape.frames = ht_min(shape.frames, limits.frames);
        self.pivots.tile = ht_balance_rank_tile(pass, &max_tile, shape, HT_PIVOT_COLS);
    }
    ht_pivots_init(&self.pivots, call, &max_tile);
    if (call->out)
        filter_tiles(&self, call);
}

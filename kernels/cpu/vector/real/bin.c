/* Binning. A tile is a row of blocks of equal width: its columns are combined down the frames and
 * rows first, which vectorizes at any width, and then across each block. */
#include "kernels/cpu/vector/bin.h"

#include "kernels/common/bin.h"
#include "kernels/common/real.h"
#include "kernels/cpu/vector/simd.h"

enum { TILE_COLS = 512, MAX_NETWORK_ELEMENTS = 32, NETWORK_BLOCKS = 64 };

#define ENCODE_KEY HT_JOIN_BITS(ht_encode_key)
#define DECODE_KEY HT_JOIN_BITS(ht_decode_key)
#if HT_BITS == 32
#define HT_JOIN_BITS(name) name##32
#else
#define HT_JOIN_BITS(name) name##64
#endif

struct tile {
    const struct ht_bin *bin;
    struct ht_bin_block in; /* `col_count` is the width of one block */
    int64_t block_count;    /* 1 if a block is wider than TILE_COLS */
    struct ht_sort_order order;
    void *out;
};

/* Calls a function with the common widths as constants, so that its strided loads vectorize. */
#define FOR_WIDTH(function, width, ...)        \
    ((width) == 1   ? function(1, __VA_ARGS__) \
     : (width) == 2 ? function(2, __VA_ARGS__) \
     : (width) == 3 ? function(3, __VA_ARGS__) \
     : (width) == 4 ? function(4, __VA_ARGS__) \
                    : function(width, __VA_ARGS__))

/* Sums */

HT_INLINE void add_across(int64_t width, const double *columns, double *sums, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        double sum = sums[i];
        for (int64_t col = 0; col < width; col++)
            sum += columns[i * width + col];
        sums[i] = sum;
    }
}

enum term { ALL_ELEMENTS, VALID_ELEMENTS, VALID_COUNT };

HT_INLINE double get_term(enum term term, element value)
{
    return term == ALL_ELEMENTS ? value : value != value ? 0 : term == VALID_COUNT ? 1 : value;
}

/* Two rows are added at a time, to halve the accesses to `columns`. */
HT_INLINE void add_down(enum term term, const struct ht_bin_block *in, int64_t first, int64_t count,
                        double *restrict columns)
{
    bool is_first = true;
    for (int64_t frame = 0; frame < in->frame_count; frame++)
        for (int64_t row = 0; row < in->row_count; row += 2, is_first = false) {
            const bool has_pair = row + 1 < in->row_count;
            const element *upper = (const element *)ht_bin_get_row(in, frame, row) + first;
            const element *lower =
                (const element *)ht_bin_get_row(in, frame, row + has_pair) + first;
            if (is_first && has_pair) {
                for (int64_t col = 0; col < count; col++)
                    columns[col] = get_term(term, upper[col]) + get_term(term, lower[col]);
            } else if (is_first) {
                for (int64_t col = 0; col < count; col++)
                    columns[col] = get_term(term, upper[col]);
            } else if (has_pair) {
                for (int64_t col = 0; col < count; col++)
                    columns[col] =
                        columns[col] + get_term(term, upper[col]) + get_term(term, lower[col]);
            } else {
                for (int64_t col = 0; col < count; col++)
                    columns[col] += get_term(term, upper[col]);
            }
        }
}

/* A sum starts from +0, so the sign of a zero column does not matter. */
HT_INLINE void add_blocks(enum term term, const struct tile *tile, double *restrict sums)
{
    double columns[TILE_COLS];
    memset(sums, 0, (size_t)tile->block_count * sizeof *sums);
    for (int64_t first = 0; first < tile->in.col_count; first += TILE_COLS) {
        const int64_t width = ht_min(tile->in.col_count - first, TILE_COLS);
        add_down(term, &tile->in, first, width * tile->block_count, columns);
        FOR_WIDTH(add_across, width, columns, sums, tile->block_count);
    }
}

/* The most common block, without the arrays of `add_blocks`. */
static void sum_squares_of_four(const struct tile *tile, double scale)
{
    const element *upper = ht_bin_get_row(&tile->in, 0, 0),
                  *lower = ht_bin_get_row(&tile->in, 0, 1);
    element *restrict out = tile->out;
    for (int64_t i = 0; i < tile->block_count; i++) {
        const double left = (double)upper[2 * i] + lower[2 * i];
        const double right = (double)upper[2 * i + 1] + lower[2 * i + 1];
        out[i] = (element)((left + right + 0.0) * scale);
    }
}

/* Correct for blocks without a missing element, and NaN for the others. */
static void sum_all_elements(const struct tile *tile, int64_t count)
{
    double sums[TILE_COLS];
    element *restrict out = tile->out;
    const int64_t divisor = tile->bin->method == HT_AGGREGATE_MEAN ? count : 1;
    const double reciprocal = 1 / (double)divisor; /* exact for a power of two */
    if (count == 4 && tile->in.row_count == 2 && tile->in.col_count == 2) {
        sum_squares_of_four(tile, reciprocal);
        return;
    }
    add_blocks(ALL_ELEMENTS, tile, sums);
    if ((divisor & (divisor - 1)) == 0) {
        for (int64_t i = 0; i < tile->block_count; i++)
            out[i] = (element)(sums[i] * reciprocal);
    } else {
        for (int64_t i = 0; i < tile->block_count; i++)
            out[i] = (element)(sums[i] / (double)divisor);
    }
}

static void sum_valid_elements(const struct tile *tile, int64_t count)
{
    double sums[TILE_COLS], valid_counts[TILE_COLS];
    element *restrict out = tile->out;
    add_blocks(VALID_ELEMENTS, tile, sums);
    add_blocks(VALID_COUNT, tile, valid_counts);
    const struct ht_bin bin = *tile->bin;
    for (int64_t i = 0; i < tile->block_count; i++)
        out[i] = TYPED(ht_canonicalize_nan)(
            (element)ht_bin_finalize_sum(&bin, sums[i], valid_counts[i], (double)count));
}

/* Blocks with missing elements are summed again: one by one if they are few. */
static void sum_tile(const struct tile *tile, enum ht_dtype dtype)
{
    element *out = tile->out;
    const int64_t count = tile->in.frame_count * tile->in.row_count * tile->in.col_count;
    sum_all_elements(tile, count);
    int nan_count = 0;
    for (int64_t i = 0; i < tile->block_count; i++)
        nan_count += isnan(out[i]) != 0;
    if (nan_count * 16 > tile->block_count) {
        sum_valid_elements(tile, count);
        return;
    }
    for (int64_t i = 0; nan_count > 0; i++) {
        while (i + LANES <= tile->block_count &&
               !has_set_lane(find_nan_lanes(load_vector(out + i))))
            i += LANES;
        if (!isnan(out[i]))
            continue;
        struct ht_bin_block block = tile->in;
        block.data += i * block.col_count * (int64_t)sizeof(element);
        ht_bin_store_real(dtype, ht_bin_sum_block(tile->bin, dtype, &block), out, i);
        nan_count--;
    }
}

/* Minima and maxima. Inverting every key turns a minimum into a maximum. */

HT_INLINE element_key get_larger_key(element_key a, element_key b)
{
    return a > b ? a : b;
}

HT_INLINE void find_max_across(int64_t width, const element_key *columns, element_key *maxima,
                               int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        element_key max = maxima[i];
        for (int64_t col = 0; col < width; col++)
            max = get_larger_key(max, columns[i * width + col]);
        maxima[i] = max;
    }
}

static void find_tile_extrema(const struct tile *tile)
{
    element_key columns[TILE_COLS], maxima[TILE_COLS], *out = tile->out;
    const struct ht_sort_order order = tile->order;
    const element_key inversion = tile->bin->method == HT_AGGREGATE_MIN ? -1 : 0;
    const int64_t block_count = tile->block_count;
    for (int64_t i = 0; i < block_count; i++)
        maxima[i] = KEY_MIN;
    for (int64_t first = 0; first < tile->in.col_count; first += TILE_COLS) {
        const int64_t width = ht_min(tile->in.col_count - first, TILE_COLS);
        for (int64_t col = 0; col < width * block_count; col++)
            columns[col] = KEY_MIN;
        for (int64_t frame = 0; frame < tile->in.frame_count; frame++)
            for (int64_t row = 0; row < tile->in.row_count; row++) {
                const element_key *in =
                    (const element_key *)ht_bin_get_row(&tile->in, frame, row) + first;
#pragma omp simd
                for (int64_t col = 0; col < width * block_count; col++)
                    columns[col] =
                        get_larger_key(columns[col], ENCODE_KEY(order, in[col]) ^ inversion);
            }
        FOR_WIDTH(find_max_across, width, columns, maxima, block_count);
    }
    for (int64_t i = 0; i < block_count; i++)
        out[i] = DECODE_KEY(order, maxima[i] ^ inversion);
}

/* Medians and modes */

HT_INLINE void gather_keys(int64_t width, struct ht_sort_order order, const element_key *in,
                           element_key (*restrict keys)[NETWORK_BLOCKS], int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        for (int64_t col = 0; col < width; col++)
            keys[col][i] = ENCODE_KEY(order, in[i * width + col]);
}

HT_INLINE double decode_real(struct ht_sort_order order, element_key key)
{
    const element_key bits = DECODE_KEY(order, key);
    element value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Each lane sorts one block, by odd-even transposition. The analyzer does not see that a block has
 * from 1 to MAX_NETWORK_ELEMENTS elements.
 * NOLINTBEGIN(clang-analyzer-security.ArrayBound,clang-analyzer-core.CallAndMessage) */
static void find_small_medians(const struct tile *tile)
{
    alignas(VECTOR_BYTES) element_key keys[MAX_NETWORK_ELEMENTS][NETWORK_BLOCKS];
    const struct ht_sort_order order = tile->order;
    int count = 0;
    for (int64_t frame = 0; frame < tile->in.frame_count; frame++)
        for (int64_t row = 0; row < tile->in.row_count; row++, count += (int)tile->in.col_count) {
            if (tile->block_count < NETWORK_BLOCKS)
                memset(keys[count], 0, (size_t)tile->in.col_count * sizeof *keys);
            FOR_WIDTH(gather_keys, tile->in.col_count, order, ht_bin_get_row(&tile->in, frame, row),
                      keys + count, tile->block_count);
        }
    for (int round = 0; round < count; round++)
        for (int k = round % 2; k + 1 < count; k += 2)
            for (int i = 0; i < NETWORK_BLOCKS; i += LANES) {
                const vkey a = load_keys(&keys[k][i]), b = load_keys(&keys[k + 1][i]);
                store_keys(&keys[k][i], select_min(a, b));
                store_keys(&keys[k + 1][i], select_max(a, b));
            }
    element *out = tile->out;
    for (int64_t i = 0; i < tile->block_count; i++) {
        int valid_count = count;
        while (valid_count > 1 && keys[valid_count - 1][i] == KEY_MAX)
            valid_count--;
        const double median =
            ht_bin_compute_midpoint(decode_real(order, keys[(valid_count - 1) / 2][i]),
                                    decode_real(order, keys[valid_count / 2][i]));
        out[i] = tile->bin->spreads_missing && valid_count < count
                     ? NAN
                     : TYPED(ht_canonicalize_nan)((element)median);
    }
}
/* NOLINTEND(clang-analyzer-security.ArrayBound,clang-analyzer-core.CallAndMessage) */

static void sort_tile(const struct tile *tile, enum ht_dtype dtype, int64_t *keys)
{
    struct ht_bin_block block = tile->in;
    for (int64_t i = 0; i < tile->block_count; i++, block.data += block.col_count * sizeof(element))
        ht_bin_sort_block(tile->bin, dtype, &block, keys, 1, tile->out, i);
}

static bool uses_network(const struct ht_bin *bin)
{
    return bin->method == HT_AGGREGATE_MEDIAN && bin->z * bin->y * bin->x <= MAX_NETWORK_ELEMENTS;
}

static void run_tile(const struct tile *tile, enum ht_dtype dtype, struct ht_cpu_context *context)
{
    if (uses_network(tile->bin))
        find_small_medians(tile);
    else if (ht_aggregate_sorts_elements(tile->bin->method))
        sort_tile(tile, dtype, (int64_t *)context->scratch);
    else if (ht_aggregate_selects_elements(tile->bin->method))
        find_tile_extrema(tile);
    else
        sum_tile(tile, dtype);
}

void HT_FOR_WIDTH(ht_run_bin)(struct ht_cpu_context *context, const struct ht_bin *bin,
                              const struct ht_array_view *in, const struct ht_array_view *out)
{
    const struct ht_region region = out->region;
    const int64_t max_blocks = uses_network(bin) ? NETWORK_BLOCKS : ht_max(TILE_COLS / bin->x, 1);
    const int64_t end = ht_interval_get_end(region.cols), full_end = bin->input_shape.cols / bin->x;
    const int64_t block_operations =
        bin->z * bin->y * bin->x * (ht_aggregate_sorts_elements(bin->method) ? 32 : 1);
    struct tile tile = {.bin = bin, .order = ht_bin_get_sort_order(bin, out->dtype)};
    for (int64_t frame = 0; frame < region.frames.count; frame++)
        for (int64_t row = 0; row < region.rows.count; row++)
            for (int64_t col = region.cols.start; col < end; col += tile.block_count) {
                /* A short last block is a tile of its own. */
                tile.block_count = ht_clamp(ht_min(end, full_end) - col, 1, max_blocks);
                if (ht_cpu_should_stop(context, tile.block_count * block_operations))
                    return;
                tile.in =
                    ht_bin_locate_blocks(bin, in, region.frames.start + frame,
                                         region.rows.start + row, (struct ht_interval){col, 1});
                tile.out = (element *)ht_view_get_row(out, frame, row) + (col - region.cols.start);
                run_tile(&tile, out->dtype, context);
            }
}

/* Plane fits, for the chunks of a row that have a missing result. */
#define HT_BITS 64 /* the sums are in double for either dtype */
#include "kernels/cpu/vector/plane_fit.h"

#include "kernels/common/plane_fit.h"
#include "kernels/cpu/vector/simd.h"

enum {
    CHUNK = 128, /* results */
    GROUP = 32,  /* results whose sums stay in registers */
    ROW_BLOCK = 6,
    TAP_BLOCK = 128,
    MAX_COLUMNS = CHUNK + TAP_BLOCK
};

struct chunk {
    const struct ht_plane_fit *fit;
    const struct ht_array_view *in;
    int64_t frame, row, col; /* in the array */
    int count;
    uint8_t is_needed[CHUNK]; /* loops over bool are not vectorized */
    bool is_group_needed[CHUNK / GROUP];
    [[gnu::aligned(64)]] double columns[HT_COLUMN_SUM_COUNT][MAX_COLUMNS],
        sums[HT_PLANE_SUM_COUNT][CHUNK];
};

HT_INLINE double load_real(enum ht_dtype dtype, const void *row, int64_t index)
{
    return dtype == HT_F32 ? ((const float *)row)[index] : ((const double *)row)[index];
}

HT_INLINE bool has_nan(enum ht_dtype dtype, const void *row, int64_t count)
{
    int found = 0;
    for (int64_t i = 0; dtype == HT_F32 && i < count; i++)
        found |= isnan(((const float *)row)[i]);
    for (int64_t i = 0; dtype == HT_F64 && i < count; i++)
        found |= isnan(((const double *)row)[i]);
    return found;
}

/* Loads `count` elements of row (z, y) of the windows, from the array's column `position`. */
static void load_window_row(const struct chunk *chunk, int z, int y, int64_t position, int count,
                            double *restrict values)
{
    const struct ht_array_view *in = chunk->in;
    const struct ht_axis *x = &chunk->fit->axes[HT_COLS];
    double pad;
    const void *row = ht_find_window_row(chunk->fit, in, chunk->frame, chunk->row, z, y, &pad);
    const int64_t first = position - in->region.cols.start;
    if (row && first >= 0 && first + count <= in->region.cols.count &&
        position + count <= x->length) {
        for (int i = 0; in->dtype == HT_F32 && i < count; i++)
            values[i] = ((const float *)row)[first + i];
        if (in->dtype == HT_F64)
            memcpy(values, (const double *)row + first, (size_t)count * sizeof *values);
        return;
    }
    for (int i = 0; i < count; i++) {
        const int64_t offset = ht_map_edge_offset(x, in->region.cols, position + i);
        values[i] = offset == HT_PADDING ? x->pad.real
                    : row                ? load_real(in->dtype, row, offset)
                                         : pad;
    }
}

/* Consecutive rows of the windows. */
struct row_block {
    int count;
    double factors[ROW_BLOCK][HT_COLUMN_SUM_COUNT];
    [[gnu::aligned(64)]] double values[ROW_BLOCK][MAX_COLUMNS];
};

HT_INLINE void add_row_block(struct chunk *chunk, int sum_count, const struct row_block *block,
                             int count)
{
    for (int i = 0; i < count; i += LANES) {
        velement sums[HT_COLUMN_SUM_COUNT];
        unrolled_for (int sum = 0; sum < sum_count; sum++)
            sums[sum] = load_vector(&chunk->columns[sum][i]);
        for (int row = 0; row < block->count; row++) {
            const velement elements = load_vector(&block->values[row][i]);
            const vkey is_missing = find_nan_lanes(elements);
            const velement value = (velement)(~is_missing & (vkey)elements),
                           one = (velement)(~is_missing & (vkey)splat_element(1));
            unrolled_for (int sum = 0; sum < sum_count; sum++)
                sums[sum] = multiply_add(splat_element(block->factors[row][sum]),
                                         ht_column_sum_has_value(sum) ? value : one, sums[sum]);
        }
        unrolled_for (int sum = 0; sum < sum_count; sum++)
            store_vector(&chunk->columns[sum][i], sums[sum]);
    }
}

static void sum_columns(struct chunk *chunk, int first_tap, int count)
{
    const struct ht_axis *axes = chunk->fit->axes;
    const bool has_z = axes[HT_FRAMES].size > 1;
    struct row_block block;
    memset(chunk->columns, 0, (has_z ? HT_COLUMN_SUM_COUNT : HT_COLUMN_Z) * sizeof *chunk->columns);
    for (int z = 0; z < axes[HT_FRAMES].size; z++)
        for (int top = 0; top < axes[HT_ROWS].size; top += ROW_BLOCK) {
            block.count = (int)ht_min(ROW_BLOCK, axes[HT_ROWS].size - top);
            for (int row = 0; row < block.count; row++) {
                store_vector(&block.values[row][(count - 1) / LANES * LANES], (velement){});
                load_window_row(chunk, z, top + row, chunk->col - axes[HT_COLS].before + first_tap,
                                count, block.values[row]);
                unrolled_for (int sum = 0; sum < HT_COLUMN_SUM_COUNT; sum++)
                    block.factors[row][sum] = ht_get_row_factor(chunk->fit, sum, z, top + row);
            }
            if (has_z)
                add_row_block(chunk, HT_COLUMN_SUM_COUNT, &block, count);
            else
                add_row_block(chunk, HT_COLUMN_Z, &block, count);
        }
}

static void add_columns(double *sums, const double *columns, const double *factors, int tap_count)
{
    velement totals[GROUP / LANES];
    unrolled_for (int i = 0; i < GROUP / LANES; i++)
        totals[i] = load_vector(sums + i * LANES);
    for (int tap = 0; tap < tap_count; tap++)
        unrolled_for (int i = 0; i < GROUP / LANES; i++)
            totals[i] = multiply_add(splat_element(factors[tap]),
                                     load_vector(columns + tap + i * LANES), totals[i]);
    unrolled_for (int i = 0; i < GROUP / LANES; i++)
        store_vector(sums + i * LANES, totals[i]);
}

static void sum_windows(struct chunk *chunk)
{
    const struct ht_plane_fit *fit = chunk->fit;
    const int sum_count = fit->axes[HT_FRAMES].size > 1 ? HT_PLANE_SUM_COUNT : HT_PLANE_Z;
    memset(chunk->sums, 0, sizeof chunk->sums);
    for (int first_tap = 0; first_tap < fit->axes[HT_COLS].size; first_tap += TAP_BLOCK) {
        const int tap_count = (int)ht_min(TAP_BLOCK, fit->axes[HT_COLS].size - first_tap);
        sum_columns(chunk, first_tap, chunk->count + tap_count - 1);
        for (int first = 0; first < chunk->count; first += GROUP)
            for (int sum = 0; chunk->is_group_needed[first / GROUP] && sum < sum_count; sum++)
                add_columns(&chunk->sums[sum][first],
                            &chunk->columns[ht_get_column_sum(sum)][first],
                            ht_get_column_factors(fit, sum) + first_tap, tap_count);
    }
}

/* Returns whether any result is needed. */
static bool find_needed_results(struct chunk *chunk, const void *results)
{
    const struct ht_plane_fit *fit = chunk->fit;
    double centres[CHUNK] = {};
    load_window_row(chunk, fit->axes[HT_FRAMES].before, fit->axes[HT_ROWS].before, chunk->col,
                    chunk->count, centres);
    memset(chunk->is_needed, 0, sizeof chunk->is_needed);
    for (int i = 0; i < chunk->count; i++)
        chunk->is_needed[i] = isnan(load_real(chunk->in->dtype, results, i)) &
                              !(fit->keeps_missing & isnan(centres[i]));
    bool is_any_needed = false;
    for (int group = 0; group < CHUNK / GROUP; group++)
        is_any_needed |= chunk->is_group_needed[group] =
            memchr(&chunk->is_needed[group * GROUP], true, GROUP) != nullptr;
    return is_any_needed;
}

static void solve_group(const struct chunk *chunk, int first, void *results)
{
    const struct ht_plane_fit *fit = chunk->fit;
    const int count = (int)ht_min(GROUP, chunk->count - first);
    const double *scales =
        fit->tables + ht_plane_fit_get_scale_offset(fit, chunk->row, chunk->col + first);
    const uint8_t *is_needed = chunk->is_needed + first;
    double lengths[GROUP];
    if (fit->scale_axis == HT_COLS)
        for (int i = 0; i < count; i++)
            lengths[i] =
                ht_solve_plane(fit, &chunk->sums[0][first + i], CHUNK, scales + i * HT_AXIS_COUNT);
    else
        for (int i = 0; i < GROUP; i++)
            lengths[i] = ht_solve_plane(fit, &chunk->sums[0][first + i], CHUNK, scales);
    float *restrict floats = (float *)results + first;
    double *restrict doubles = (double *)results + first;
    if (chunk->in->dtype == HT_F32)
        for (int i = 0; i < count; i++)
            floats[i] = is_needed[i] ? (float)lengths[i] : floats[i];
    else
        for (int i = 0; i < count; i++)
            doubles[i] = is_needed[i] ? lengths[i] : doubles[i];
}

static void fit_row(struct ht_cpu_context *context, struct chunk *chunk, struct ht_interval cols,
                    char *row)
{
    const struct ht_axis *axes = chunk->fit->axes;
    const int64_t operations =
        16 * ((int64_t)axes[HT_FRAMES].size * axes[HT_ROWS].size + axes[HT_COLS].size);
    const enum ht_dtype dtype = chunk->in->dtype;
    for (int64_t done = 0; done < cols.count; done += CHUNK) {
        void *results = row + done * (int64_t)ht_dtype_get_size(dtype);
        chunk->col = cols.start + done;
        chunk->count = (int)ht_min(CHUNK, cols.count - done);
        if (!has_nan(dtype, results, chunk->count) || !find_needed_results(chunk, results) ||
            ht_cpu_should_stop(context, operations * (CHUNK + axes[HT_COLS].size)))
            continue;
        sum_windows(chunk);
        for (int first = 0; first < chunk->count; first += GROUP)
            if (chunk->is_group_needed[first / GROUP])
                solve_group(chunk, first, results);
    }
}

void HT_FOR_ISA(ht_fit_planes)(void *context, const struct ht_plane_fit *fit,
                               const struct ht_array_view *in, const struct ht_array_view *out)
{
    const struct ht_region region = out->region;
    struct chunk chunk;
    chunk.fit = fit;
    chunk.in = in;
    for (int64_t frame = 0; frame < region.frames.count; frame++)
        for (int64_t row = 0; row < region.rows.count; row++) {
            chunk.frame = region.frames.start + frame;
            chunk.row = region.rows.start + row;
            fit_row(context, &chunk, region.cols, ht_view_get_row(out, frame, row));
        }
}

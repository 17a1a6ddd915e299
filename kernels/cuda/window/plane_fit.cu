/* Plane fits. A block scans a tile for missing results, and fits the rows that have any: its
 * threads first sum columns into shared memory, then one window each. */
#include "kernels/cuda/launch.cuh"

#include "kernels/common/plane_fit.h"
#include "kernels/common/real.h"
#include "kernels/cuda/grid.cuh"

namespace ht
{
namespace
{

constexpr int TILE_COLS = 128, TILE_ROWS = 16, TAP_BLOCK = 128, MAX_COLUMNS = TILE_COLS + TAP_BLOCK;

/* The first element of a row of a tile, in the array. */
struct RowOrigin {
    int64_t frame, row, col;
};

template <typename T>
__device__ __forceinline__ double load_window_element(const ht_plane_fit &fit,
                                                      const ht_array_view &in, RowOrigin origin,
                                                      int z, int y, int64_t offset)
{
    double pad;
    const T *row =
        static_cast<const T *>(ht_find_window_row(&fit, &in, origin.frame, origin.row, z, y, &pad));
    return offset == HT_PADDING ? fit.axes[HT_COLS].pad.real : row ? row[offset] : pad;
}

template <typename T, int SUM_COUNT>
__device__ __forceinline__ void sum_column(const ht_plane_fit &fit, const ht_array_view &in,
                                           RowOrigin origin, int64_t position, double *column)
{
    const int64_t offset = ht_map_edge_offset(&fit.axes[HT_COLS], in.region.cols, position);
    double sums[SUM_COUNT] = {};
    for (int z = 0; z < fit.axes[HT_FRAMES].size; z++)
        for (int y = 0; y < fit.axes[HT_ROWS].size; y++) {
            const double element = load_window_element<T>(fit, in, origin, z, y, offset);
            const double value = element != element ? 0 : element, one = element != element ? 0 : 1;
#pragma unroll
            for (int sum = 0; sum < SUM_COUNT; sum++)
                sums[sum] = fma(ht_get_row_factor(&fit, sum, z, y),
                                ht_column_sum_has_value(sum) ? value : one, sums[sum]);
        }
#pragma unroll
    for (int sum = 0; sum < SUM_COUNT; sum++)
        column[sum * MAX_COLUMNS] = sums[sum];
}

/* Every thread of the block calls it, for the `count` results from `origin`. */
template <typename T, bool HAS_Z>
__device__ __forceinline__ void sum_windows(const ht_plane_fit &fit, const ht_array_view &in,
                                            RowOrigin origin, int count, bool is_needed,
                                            double *sums)
{
    constexpr int COLUMN_SUM_COUNT = HAS_Z ? HT_COLUMN_SUM_COUNT : HT_COLUMN_Z;
    constexpr int SUM_COUNT = HAS_Z ? HT_PLANE_SUM_COUNT : HT_PLANE_Z;
    double *columns = get_shared_memory<double>();
    const ht_axis &x = fit.axes[HT_COLS];
    for (int first_tap = 0; first_tap < x.size; first_tap += TAP_BLOCK) {
        const int tap_count = (int)ht_min(TAP_BLOCK, x.size - first_tap);
        for (int i = threadIdx.x; i < count + tap_count - 1; i += TILE_COLS)
            sum_column<T, COLUMN_SUM_COUNT>(fit, in, origin, origin.col - x.before + first_tap + i,
                                            columns + i);
        __syncthreads();
        for (int tap = 0; is_needed && tap < tap_count; tap++)
#pragma unroll
            for (int sum = 0; sum < SUM_COUNT; sum++)
                sums[sum] = fma(ht_get_column_factors(&fit, sum)[first_tap + tap],
                                columns[ht_get_column_sum(sum) * MAX_COLUMNS + threadIdx.x + tap],
                                sums[sum]);
        __syncthreads();
    }
}

template <typename T, bool HAS_Z>
__global__ void __launch_bounds__(TILE_COLS)
    plane_fit_kernel(const __grid_constant__ ht_plane_fit fit, const ht_array_view in,
                     const ht_array_view out, const ht_shape tiles)
{
    for_each_tile(tiles, [&](int64_t frame, int64_t tile_row, int64_t tile_col) {
        const int64_t top = tile_row * TILE_ROWS, left = tile_col * TILE_COLS;
        const int count = (int)ht_min(TILE_COLS, out.region.cols.count - left);
        T *results = static_cast<T *>(ht_view_get_row(&out, frame, top)) + left + threadIdx.x;
        unsigned missing_rows = 0;
#pragma unroll
        for (int i = 0; i < TILE_ROWS; i++) {
            const T result = (int)threadIdx.x < count && top + i < out.region.rows.count
                                 ? results[i * out.row_stride]
                                 : 0;
            missing_rows |= (unsigned)(result != result) << i;
        }
        if (!__syncthreads_or(missing_rows != 0))
            return;
        for (int i = 0; i < TILE_ROWS; i++) {
            const RowOrigin origin = {out.region.frames.start + frame,
                                      out.region.rows.start + top + i,
                                      out.region.cols.start + left};
            const int64_t col = origin.col + threadIdx.x;
            bool is_needed = missing_rows >> i & 1;
            if (is_needed && fit.keeps_missing) {
                const double centre = load_window_element<T>(
                    fit, in, origin, fit.axes[HT_FRAMES].before, fit.axes[HT_ROWS].before,
                    ht_map_edge_offset(&fit.axes[HT_COLS], in.region.cols, col));
                is_needed = centre == centre;
            }
            if (!__syncthreads_or(is_needed))
                continue;
            double sums[HT_PLANE_SUM_COUNT] = {};
            sum_windows<T, HAS_Z>(fit, in, origin, count, is_needed, sums);
            if (is_needed)
                results[i * out.row_stride] = ht_canonicalize_nan((T)ht_solve_plane(
                    &fit, sums, 1,
                    fit.tables + ht_plane_fit_get_scale_offset(&fit, origin.row, col)));
        }
    });
}

template <typename T> auto select_kernel(const ht_plane_fit &fit)
{
    return fit.axes[HT_FRAMES].size > 1 ? plane_fit_kernel<T, true> : plane_fit_kernel<T, false>;
}

} // namespace

void launch_plane_fit(Launch &launch, const ht_plane_fit &fit, const ht_array_view &in,
                      const ht_array_view &out)
{
    const Scratch tables(launch, fit.tables, ht_plane_fit_count_doubles(&fit) * sizeof(double));
    ht_plane_fit d_fit = fit;
    d_fit.tables = static_cast<const double *>(tables.data);
    const ht_shape tiles = count_tiles(out.region, TILE_ROWS, TILE_COLS);
    launch.enqueue_kernel(
        out.dtype == HT_F32 ? select_kernel<float>(fit) : select_kernel<double>(fit),
        make_grid(tiles), TILE_COLS, sizeof(double) * HT_COLUMN_SUM_COUNT * MAX_COLUMNS, d_fit, in,
        out, tiles);
}

} // namespace ht

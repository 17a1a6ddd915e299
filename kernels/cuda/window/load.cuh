/* Cooperative loading of a tile and its halo into shared memory. */
#ifndef HT_CUDA_WINDOW_LOAD_CUH
#define HT_CUDA_WINDOW_LOAD_CUH

#include "kernels/cuda/window/policy.cuh"

namespace ht
{

constexpr int MAX_TILE_COLS = 160;

/* Returns the input tile for `rows` x `cols` outputs, excluding rows past the end of the output. */
template <typename Policy>
__device__ __forceinline__ Tile get_input_tile(const Policy &policy, Position first, int rows,
                                               int cols)
{
    const ht_axis &y = policy.in.y_axis, &x = policy.in.x_axis;
    const int used_rows = (int)ht_min(rows, ht_interval_get_end(policy.out.region.rows) - first.y);
    return {first.frame, first.y - y.before, first.x - x.before, used_rows + y.size - 1,
            cols + x.size - 1};
}

template <typename Policy>
__device__ __forceinline__ bool needs_padding(const Policy &policy, Tile tile)
{
    return !policy.in.contains_rows(tile.y, tile.rows) ||
           !policy.in.contains_cols(tile.x, tile.cols);
}

/* Both loaders fill `values`, whose row stride is `pitch`, and return whether this thread loaded a
 * missing value. A warp loads whole rows.
 *
 * This one issues DOWN loads per 32 of MAX_COLS columns before it uses any. The loads are scalar,
 * so that their speed is independent of width, window size and alignment. */
template <int DOWN, int MAX_COLS, typename Policy>
__device__ __forceinline__ bool load_inner_tile(const Policy &policy, Tile tile, int warps,
                                                typename Policy::Value *values, int pitch)
{
    static_assert(MAX_COLS <= MAX_TILE_COLS);
    constexpr int across = (MAX_COLS + WARP - 1) / WARP;
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    __builtin_assume(warp >= 0 && warp < warps);
    const auto *corner = policy.in.get_address(tile.frame, tile.y, tile.x + lane);
    const int64_t stride = policy.in.view.row_stride;
    bool has_missing = false;
#pragma unroll 1
    for (int top = warp; top < tile.rows; top += DOWN * warps) {
        typename Policy::Element elements[DOWN * across];
        const auto *from = corner + top * stride;
#pragma unroll
        for (int i = 0; i < DOWN; i++) {
            if (i > 0 && top + i * warps < tile.rows) /* else reload the last row */
                from += warps * stride;
#pragma unroll
            for (int j = 0; j < across; j++)
                elements[i * across + j] = lane < tile.cols - j * WARP ? __ldg(from + j * WARP) : 0;
        }
        typename Policy::Value mapped[DOWN * across], *to = values + top * pitch + lane;
        has_missing |= policy.map_input(elements, mapped);
#pragma unroll
        for (int i = 0; i < DOWN && top + i * warps < tile.rows; i++, to += warps * pitch)
#pragma unroll
            for (int j = 0; j < across; j++)
                if (lane < tile.cols - j * WARP)
                    to[j * WARP] = mapped[i * across + j];
    }
    return has_missing;
}

/* Not inlined, so that its index arithmetic does not add to the caller's register pressure. */
template <typename Policy>
__device__ __noinline__ bool load_padded_tile(const Policy &policy, Tile tile,
                                              typename Policy::Value *values, int pitch)
{
    constexpr int across = MAX_TILE_COLS / WARP;
    const int lane = threadIdx.x % WARP, warps = blockDim.x / WARP;
    int64_t col_offsets[across];
#pragma unroll
    for (int j = 0; j < across; j++)
        col_offsets[j] = policy.in.get_col_offset(tile.x + min(lane + j * WARP, tile.cols - 1));
    bool has_missing = false;
#pragma unroll 1
    for (int row = threadIdx.x / WARP; row < tile.rows; row += warps) {
        const int64_t row_offset = policy.in.get_row_offset(tile.y + row);
        typename Policy::Element elements[across];
#pragma unroll
        for (int j = 0; j < across; j++)
            elements[j] = policy.in.get_element_at_offsets(tile.frame, row_offset, col_offsets[j]);
        typename Policy::Value mapped[across];
        has_missing |= policy.map_input(elements, mapped);
#pragma unroll
        for (int j = 0; j < across; j++)
            if (lane + j * WARP < tile.cols)
                values[row * pitch + lane + j * WARP] = mapped[j];
    }
    return has_missing;
}

/* Loads `tile` and synchronizes the block. Returns true if it contains a missing value. */
template <int DOWN, int MAX_COLS, typename Policy>
__device__ __forceinline__ bool load_values(const Policy &policy, Tile tile,
                                            typename Policy::Value *values, int pitch)
{
    return __syncthreads_or(
        needs_padding(policy, tile)
            ? load_padded_tile(policy, tile, values, pitch)
            : load_inner_tile<DOWN, MAX_COLS>(policy, tile, blockDim.x / WARP, values, pitch));
}

} // namespace ht
#endif

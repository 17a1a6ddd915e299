/* Grid-stride loops over tiles, for tile counts above the grid's size limits. */
#ifndef HT_CUDA_GRID_CUH
#define HT_CUDA_GRID_CUH

#include "kernels/cuda/launch.cuh"

namespace ht
{

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

/* Returns the number of `rows` x `cols` tiles that cover `region`, along each axis. */
inline ht_shape count_tiles(const ht_region &region, int64_t rows, int64_t cols)
{
    return {region.frames.count, ht_ceil_div(region.rows.count, rows),
            ht_ceil_div(region.cols.count, cols)};
}

/* Returns one block per tile, up to CUDA's grid limits and `max_blocks`. */
inline dim3 make_grid(ht_shape tiles, int64_t max_blocks = INT32_MAX)
{
    constexpr int64_t max_blocks_along_y_or_z = 65535;
    const int64_t x = ht_min(tiles.cols, max_blocks);
    const int64_t y = ht_min(ht_min(tiles.rows, max_blocks_along_y_or_z), max_blocks / x);
    const int64_t z = ht_min(ht_min(tiles.frames, max_blocks_along_y_or_z), max_blocks / (x * y));
    return dim3((unsigned)x, (unsigned)y, (unsigned)z);
}

/* Calls work(frame, row, col) with the index of each tile of this block. */
template <typename Work> __device__ __forceinline__ void for_each_tile(ht_shape tiles, Work work)
{
    int64_t frame = blockIdx.z, row = blockIdx.y, col = blockIdx.x;
    do {
        work(frame, row, col);
        if ((col += gridDim.x) < tiles.cols)
            continue;
        col = blockIdx.x;
        if ((row += gridDim.y) < tiles.rows)
            continue;
        row = blockIdx.y;
        frame += gridDim.z;
    } while (frame < tiles.frames);
}

} // namespace ht
#endif

/* The odd edge. */
#include "kernels/cuda/launch.cuh"

#include "kernels/common/padding.h"
#include "kernels/common/real.h"
#include "kernels/cuda/grid.cuh"

namespace ht
{
namespace
{

constexpr int TILE_COLS = 128, TILE_ROWS = 16;

template <typename T>
__global__ void __launch_bounds__(TILE_COLS)
    pad_kernel(const ht_padding padding, const ht_array_view in, const ht_array_view out,
               const ht_shape tiles)
{
    for_each_tile(tiles, [&](int64_t frame, int64_t tile_row, int64_t tile_col) {
        const int64_t col = tile_col * TILE_COLS + threadIdx.x, top = tile_row * TILE_ROWS;
        if (col >= out.region.cols.count)
            return;
        const ht_odd_terms z =
            ht_padding_get_terms(&padding, &in, HT_FRAMES, out.region.frames.start + frame);
        const ht_odd_terms x =
            ht_padding_get_terms(&padding, &in, HT_COLS, out.region.cols.start + col);
        for (int64_t row = top; row < ht_min(top + TILE_ROWS, out.region.rows.count); row++) {
            const ht_odd_terms y =
                ht_padding_get_terms(&padding, &in, HT_ROWS, out.region.rows.start + row);
            static_cast<T *>(ht_view_get_row(&out, frame, row))[col] =
                z.is_original && y.is_original && x.is_original
                    ? static_cast<const T *>(
                          ht_view_get_row(&in, z.offsets[0], y.offsets[0]))[x.offsets[0]]
                    : ht_canonicalize_nan((T)ht_compute_padded_value(&in, &z, &y, &x));
        }
    });
}

} // namespace

void launch_pad(Launch &launch, const ht_padding &padding, const ht_array_view &in,
                const ht_array_view &out)
{
    const ht_shape tiles = count_tiles(out.region, TILE_ROWS, TILE_COLS);
    launch.enqueue_kernel(out.dtype == HT_F32 ? pad_kernel<float> : pad_kernel<double>,
                          make_grid(tiles), TILE_COLS, 0, padding, in, out, tiles);
}

} // namespace ht

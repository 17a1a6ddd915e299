/* One thread's part of streaming a tall input tile through the shared tile, 16 rows per step. */
#ifndef HT_KERNELS_CUDA_TAPS_TILE_LOADER_CUH
#define HT_KERNELS_CUDA_TAPS_TILE_LOADER_CUH

#include "kernels/cuda/taps/shared_tile.cuh"

namespace ht
{

/* The tile has between THREADS and MAX_COLS columns. Aligned tiles without padding are copied in
 * packs. Otherwise each thread copies one column, and at most one more of the halo. */
template <typename T, int THREADS, int MAX_COLS, Cache CACHE> class TileLoader
{
  public:
    static constexpr int pitch = get_pitch<T>(MAX_COLS);

    __device__ __forceinline__ TileLoader(const Padded<T> &in, Tile tile) : in(in), tile(tile)
    {
        static_assert(MAX_COLS <= 2 * THREADS);
        const ht_region &in_region = in.view.region;
        copies_packs = keep_in_register<int>(has_whole_packs(in, tile.frame, tile.x, tile.cols));
        remaining_cols = keep_in_register<int>(
            tile.cols - (copies_packs ? get_first_pack_offset<T>(0) : threadIdx.x));
        to = keep_shared_address(get_shared_memory<T>() +
                                 (copies_packs ? get_first_pack_offset<T>(pitch) : threadIdx.x));

        int64_t col = tile.x - in_region.cols.start + get_first_pack_offset<T>(in.view.row_stride),
                halo_col = col;
        if (!copies_packs) {
            col = in.get_col_offset(tile.x + threadIdx.x);
            halo_col =
                remaining_cols > THREADS ? in.get_col_offset(tile.x + THREADS + threadIdx.x) : col;
        }
        from =
            keep_global_address(in.view.get_row(tile.frame, tile.y - in_region.rows.start) + col);
        halo_offset = keep_in_register(halo_col - col);
        is_padding = !copies_packs && col == HT_PADDING;
        halo_is_padding = !copies_packs && halo_col == HT_PADDING;

        const int64_t end = ht_min(ht_interval_get_end(in_region.rows), in.y_axis.length) - tile.y;
        first_unpadded = keep_in_register((int)ht_max(in_region.rows.start - tile.y, 0));
        last_unpadded = keep_in_register((int)ht_min(end - SHARED_TILE_ROWS, tile.rows));
    }

    /* Starts the asynchronous copy of the step that begins at row `top` of the tile. */
    __device__ __forceinline__ void fetch_rows(int top)
    {
        if (top < first_unpadded || top > last_unpadded)
            fetch_padded(top);
        else if (copies_packs)
            fetch_packs();
        else
            fetch_columns();
        from += SHARED_TILE_ROWS * in.view.row_stride;
    }

  private:
    __device__ __forceinline__ void fetch_packs() const
    {
#pragma unroll
        for (int col = 0; col < MAX_COLS; col += WARP * Pack<T>::size)
            if (col < THREADS || col < remaining_cols)
                copy_packs<THREADS, CACHE>(to + col, pitch, from + col, in.view.row_stride);
    }

    __device__ __forceinline__ void fetch_columns() const
    {
        fetch_column(to, from, is_padding);
        if (remaining_cols > THREADS)
            fetch_column(to + THREADS, from + halo_offset, halo_is_padding);
    }

    __device__ __forceinline__ void fetch_column(T *top, const T *element, bool is_padded) const
    {
        if (is_padded)
            for (int row = 0; row < SHARED_TILE_ROWS; row++)
                top[row * pitch] = in.x_pad;
        else
            copy_interior_column(top, pitch, element, in.view.row_stride);
    }

    __device__ __forceinline__ void fetch_padded(int top) const
    {
#pragma unroll 1
        for (int col = threadIdx.x; col < tile.cols; col += THREADS)
            copy_padded_column(get_shared_memory<T>() + col, pitch, in, tile.frame, tile.y + top,
                               in.get_col_offset(tile.x + col));
    }

    const Padded<T> &in;
    const Tile tile;
    int copies_packs;
    bool is_padding, halo_is_padding;
    int remaining_cols;                /* from this thread's first column */
    int first_unpadded, last_unpadded; /* steps that start in this row range need no padding */
    const T *from;
    int64_t halo_offset;
    T *to;
};

} // namespace ht
#endif

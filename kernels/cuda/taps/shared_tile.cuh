/* The shared tile: 16 rows of the padded input in shared memory. These functions start asynchronous
 * copies into it, and wait_for_shared_tile completes them. Rows are contiguous, which those copies
 * need for full bandwidth. */
#ifndef HT_KERNELS_CUDA_TAPS_SHARED_TILE_CUH
#define HT_KERNELS_CUDA_TAPS_SHARED_TILE_CUH

#include <cuda_pipeline_primitives.h>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/missing.cuh"
#include "kernels/cuda/taps/registers.cuh"
#include "kernels/cuda/tile.cuh"

namespace ht
{

constexpr int SHARED_TILE_ROWS = 16;

/* Returns an odd number of packs, so that threads read one pack per row without bank conflicts. */
template <typename T> constexpr __host__ __device__ int get_pitch(int cols)
{
    return ((cols + Pack<T>::size - 1) / Pack<T>::size | 1) * Pack<T>::size;
}

/* L1 merges the halves of sectors that a halo splits, but it can buffer the copies in flight only
 * if the shared memory carveout leaves enough of it. */
enum class Cache { first_level, second_level };

template <Cache CACHE, typename T> __device__ __forceinline__ void copy_pack(T *to, const T *from)
{
#if __CUDA_ARCH__ >= 800
    if constexpr (CACHE == Cache::first_level)
        asm volatile("cp.async.ca.shared.global [%0], [%1], 16;"
                     :
                     : "r"((unsigned)__cvta_generic_to_shared(to)),
                       "l"(__cvta_generic_to_global(from))
                     : "memory");
    else
#endif
        __pipeline_memcpy_async(to, from, sizeof(Pack<T>));
}

/* True if the packs that cover `cols` columns from `x` are aligned and contain no padding. */
template <typename T>
__device__ __forceinline__ bool has_whole_packs(const Padded<T> &in, int64_t frame, int64_t x,
                                                int cols)
{
    constexpr int size = Pack<T>::size;
    return in.view.row_stride % size == 0 && in.contains_cols(x, (cols + size - 1) / size * size) &&
           is_pack_aligned(in.get_address(frame, in.view.region.rows.start, x));
}

/* Returns the offset of this thread's first pack when the tile is copied in packs. */
template <typename T> __device__ __forceinline__ int64_t get_first_pack_offset(int64_t row_stride)
{
    return threadIdx.x / WARP * row_stride + threadIdx.x % WARP * Pack<T>::size;
}

/* `to` and `from` point to this thread's first pack. */
template <int THREADS, Cache CACHE, typename T>
__device__ __forceinline__ void copy_packs(T *to, int pitch, const T *from, int64_t row_stride)
{
#pragma unroll
    for (int row = 0; row < SHARED_TILE_ROWS; row += THREADS / WARP)
        copy_pack<CACHE>(to + row * pitch, from + row * row_stride);
}

/* Copies one column, of any alignment, whose rows are all inside the view. */
template <typename T>
__device__ __forceinline__ void copy_interior_column(T *to, int pitch, const T *from,
                                                     int64_t row_stride)
{
#pragma unroll
    for (int row = 0; row < SHARED_TILE_ROWS; row++, from += row_stride)
        __pipeline_memcpy_async(to + row * pitch, from, sizeof(T));
}

/* Copies one column of the rows from `y`, with padding. `col` is an offset or HT_PADDING. */
template <typename T>
__device__ __forceinline__ void copy_padded_column(T *to, int pitch, const Padded<T> &in,
                                                   int64_t frame, int64_t y, int64_t col)
{
#pragma unroll 1
    for (int row = 0; row < SHARED_TILE_ROWS; row++, to += pitch) {
        const int64_t offset = col == HT_PADDING ? HT_PADDING : in.get_row_offset(y + row);
        if (offset == HT_PADDING)
            *to = in.get_element_at_offsets(frame, offset, col);
        else
            __pipeline_memcpy_async(to, in.view.get_row(frame, offset) + col, sizeof(T));
    }
}

/* Waits for the copies of the whole block, and applies run_policy.map_input to the tile. */
template <typename T>
__device__ __forceinline__ void wait_for_shared_tile(const RunPolicy<T> &run_policy, int pitch)
{
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    if (run_policy.run == Run::unmasked)
        return;
    Pack<T> *packs = get_shared_memory<Pack<T>>();
#pragma unroll 1
    for (int i = threadIdx.x; i < SHARED_TILE_ROWS * pitch / Pack<T>::size; i += blockDim.x) {
        Pack<T> pack = packs[i];
        for (T &element : pack.elements)
            element = run_policy.map_input(element);
        packs[i] = pack;
    }
    __syncthreads();
}

} // namespace ht
#endif

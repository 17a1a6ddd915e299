/* Tiling for elementwise kernels. A block processes one chunk of a row, and each thread
 * THREAD_ELEMENTS elements, with vector loads and stores where the addresses are aligned. */
#ifndef HT_KERNELS_CUDA_ELEMENTWISE_CHUNK_CUH
#define HT_KERNELS_CUDA_ELEMENTWISE_CHUNK_CUH

#include "kernels/cuda/grid.cuh"

namespace ht
{

constexpr int CHUNK_THREADS = 256, THREAD_ELEMENTS = 8,
              CHUNK_ELEMENTS = CHUNK_THREADS * THREAD_ELEMENTS;

/* Returns the iteration region for `views`, which have the same region. Rows or frames that are
 * contiguous in every view are merged into one row. */
inline ht_region merge_rows(const ht_array_view *views, int count)
{
    ht_region region = views->region;
    bool rows_follow = true, frames_follow = true;
    for (const ht_array_view *view = views; view < views + count; view++) {
        rows_follow &= region.rows.count == 1 || view->row_stride == region.cols.count;
        frames_follow &= view->frame_stride == region.rows.count * region.cols.count;
    }
    if (!rows_follow)
        return region;
    region.cols.count *= region.rows.count * (frames_follow ? region.frames.count : 1);
    region.rows.count = 1;
    if (frames_follow)
        region.frames.count = 1;
    return region;
}

/* As merge_rows, but rows must also be contiguous in the whole array, of `shape`. */
inline ht_region merge_array_rows(const ht_array_view &view, ht_shape shape)
{
    ht_array_view views[] = {view, view};
    views[1].row_stride = shape.cols;
    views[1].frame_stride = shape.rows * shape.cols;
    return merge_rows(views, HT_COUNT(views));
}

struct Chunk {
    int64_t frame, row, col;
    int count;

    /* Returns the C-order index of the first element, for a view of `region`. */
    __device__ int64_t get_array_index(ht_shape shape, const ht_region &region) const
    {
        const int64_t array_row =
            (region.frames.start + frame) * shape.rows + region.rows.start + row;
        return array_row * shape.cols + region.cols.start + col;
    }

    template <typename T> __device__ T *get_start(const ht_array_view &view) const
    {
        return (T *)view.data + frame * view.frame_stride + row * view.row_stride + col;
    }
};

struct Chunks {
    ht_shape tiles;
    int64_t row_length;

    explicit Chunks(const ht_region &region)
        : tiles(count_tiles(region, 1, CHUNK_ELEMENTS)), row_length(region.cols.count)
    {
    }

    template <typename Work> __device__ __forceinline__ void for_each(Work work) const
    {
        for_each_tile(tiles, [&](int64_t frame, int64_t row, int64_t tile) {
            const int64_t col = tile * CHUNK_ELEMENTS;
            work(Chunk{frame, row, col, (int)ht_min(row_length - col, CHUNK_ELEMENTS)});
        });
    }
};

/* Four adjacent elements: one memory access for element sizes up to 4 bytes. */
template <typename T> struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Quad {
    T elements[4];
};

/* Returns the index within the chunk of this thread's element `i`. */
__device__ __forceinline__ int get_index_in_chunk(int i)
{
    return (i / 4 * CHUNK_THREADS + threadIdx.x) * 4 + i % 4;
}

template <typename T> __device__ __forceinline__ bool is_whole_quads(const T *start, int count)
{
    return count == CHUNK_ELEMENTS && (uintptr_t)start % alignof(Quad<T>) == 0;
}

/* Elements past the end of the chunk are set to 0. */
template <typename T>
__device__ __forceinline__ void load_chunk(const ht_array_view &view, const Chunk &chunk,
                                           T (&elements)[THREAD_ELEMENTS])
{
    const T *start = chunk.get_start<T>(view);
    if (!is_whole_quads(start, chunk.count)) {
#pragma unroll
        for (int i = 0; i < THREAD_ELEMENTS; i++)
            elements[i] = get_index_in_chunk(i) < chunk.count ? start[get_index_in_chunk(i)] : 0;
        return;
    }
#pragma unroll
    for (int first = 0; first < THREAD_ELEMENTS; first += 4) {
        const Quad<T> quad = *reinterpret_cast<const Quad<T> *>(start + get_index_in_chunk(first));
#pragma unroll
        for (int i = 0; i < 4; i++)
            elements[first + i] = quad.elements[i];
    }
}

template <typename T>
__device__ __forceinline__ void store_chunk(const ht_array_view &view, const Chunk &chunk,
                                            const T (&elements)[THREAD_ELEMENTS])
{
    T *start = chunk.get_start<T>(view);
    if (!is_whole_quads(start, chunk.count)) {
#pragma unroll
        for (int i = 0; i < THREAD_ELEMENTS; i++)
            if (get_index_in_chunk(i) < chunk.count)
                start[get_index_in_chunk(i)] = elements[i];
        return;
    }
#pragma unroll
    for (int i = 0; i < THREAD_ELEMENTS; i += 4)
        *reinterpret_cast<Quad<T> *>(start + get_index_in_chunk(i)) = {
            {elements[i], elements[i + 1], elements[i + 2], elements[i + 3]}};
}

} // namespace ht
#endif

/* The generated patterns of kernels/common/pattern.h. */
#include "kernels/common/pattern.h"
#include "kernels/cuda/elementwise/chunk.cuh"
#include "kernels/cuda/tile.cuh"

namespace ht
{
namespace
{

/* A compact block limits warp divergence: adjacent pixels have similar iteration counts. */
constexpr int JULIA_COLS = 8, JULIA_ROWS = 16;

template <typename T>
__global__ void __launch_bounds__(CHUNK_THREADS)
    random_kernel(const uint64_t seed, const ht_shape shape, const ht_array_view out,
                  const Chunks chunks)
{
    constexpr ht_dtype dtype = std::is_same_v<T, float> ? HT_F32 : HT_F64;
    chunks.for_each([&](const Chunk &chunk) {
        const int64_t first = chunk.get_array_index(shape, out.region);
        T elements[THREAD_ELEMENTS];
#pragma unroll
        for (int i = 0; i < THREAD_ELEMENTS; i++)
            elements[i] = (T)ht_generate_random_element(seed, first + get_index_in_chunk(i), dtype);
        store_chunk(out, chunk, elements);
    });
}

__device__ int count_julia_iterations(const ht_pattern &pattern, double real, double imaginary)
{
    int count = 0;
    for (; count < HT_JULIA_ITERATIONS && ht_julia_is_bounded(real, imaginary); count++)
        ht_julia_iterate_point(&pattern, &real, &imaginary);
    return count;
}

/* One thread for each pixel. */
template <typename T>
__global__ void julia_kernel(const ht_pattern pattern, const ht_shape shape, const double pixel,
                             const View<T> out, const ht_shape tiles)
{
    for_each_tile(tiles, [&](int64_t frame, int64_t tile_row, int64_t tile_col) {
        const int64_t row = tile_row * JULIA_ROWS + threadIdx.y;
        const int64_t col = tile_col * JULIA_COLS + threadIdx.x;
        if (row >= out.region.rows.count || col >= out.region.cols.count)
            return;
        const double x = ht_julia_get_coordinate(out.region.cols.start + col, shape.cols, pixel);
        const double y = ht_julia_get_coordinate(out.region.rows.start + row, shape.rows, pixel);
        out.get_row(frame, row)[col] = (T)count_julia_iterations(pattern, x, -y);
    });
}

template <typename T>
void launch_random(Launch &launch, const ht_generator &generator, const ht_array_view &out)
{
    const Chunks chunks(merge_array_rows(out, generator.shape));
    launch.enqueue_kernel(random_kernel<T>, make_grid(chunks.tiles), CHUNK_THREADS, 0,
                          generator.pattern.seed, generator.shape, out, chunks);
}

template <typename T>
void launch_julia(Launch &launch, const ht_generator &generator, const ht_array_view &out)
{
    const ht_shape tiles = count_tiles(out.region, JULIA_ROWS, JULIA_COLS);
    launch.enqueue_kernel(julia_kernel<T>, make_grid(tiles), dim3(JULIA_COLS, JULIA_ROWS), 0,
                          generator.pattern, generator.shape,
                          ht_julia_get_pixel_size(generator.shape), View<T>(out), tiles);
}

} // namespace

void launch_generate(Launch &launch, const ht_generator &generator, const ht_array_view &out)
{
    if (!generator.is_julia)
        (out.dtype == HT_F32 ? launch_random<float> : launch_random<double>)(launch, generator,
                                                                             out);
    else
        (out.dtype == HT_F32 ? launch_julia<float> : launch_julia<double>)(launch, generator, out);
}

} // namespace ht

/* Band statistics. Each block merges its result into its own partial, so no atomics are needed. */
#include "kernels/common/statistics.h"
#include "kernels/cuda/elementwise/chunk.cuh"
#include "kernels/graph/graph.h"

namespace ht
{
namespace
{

/* Merges `statistics` of all threads of the block into the block's entry of `d_partials`. */
__device__ void merge_block(const ht_band_statistics &statistics, ht_dtype dtype,
                            ht_band_statistics *d_partials)
{
    __shared__ ht_band_statistics shared[CHUNK_THREADS];
    shared[threadIdx.x] = statistics;
    for (unsigned distance = CHUNK_THREADS / 2; distance > 0; distance /= 2) {
        __syncthreads();
        if (threadIdx.x < distance)
            ht_merge_statistics(&shared[threadIdx.x], &shared[threadIdx.x + distance], dtype);
    }
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    if (threadIdx.x == 0)
        ht_merge_statistics(&d_partials[block], &shared[0], dtype);
}

/* Calls visit(chunk, offset, index_in_chunk) for this thread's elements, where `offset` is relative
 * to view.data. */
template <typename Visit>
__device__ __forceinline__ void for_each_element(const ht_array_view &view, const Chunks &chunks,
                                                 Visit visit)
{
    chunks.for_each([&](const Chunk &chunk) {
        const int64_t start =
            chunk.frame * view.frame_stride + chunk.row * view.row_stride + chunk.col;
#pragma unroll 4
        for (int i = threadIdx.x; i < chunk.count; i += CHUNK_THREADS)
            visit(chunk, start + i, i);
    });
}

__global__ void __launch_bounds__(CHUNK_THREADS)
    count_missing_kernel(const __grid_constant__ ht_value_encoding encoding,
                         const ht_array_view view, const Chunks chunks,
                         ht_band_statistics *d_partials)
{
    ht_band_statistics total = {};
    for_each_element(view, chunks, [&](const Chunk &, int64_t offset, int) {
        const ht_value stored = ht_load_value(view.dtype, view.data, offset);
        total.missing_input_count += ht_is_missing_input(&encoding, view.dtype, stored);
    });
    merge_block(total, view.dtype, d_partials);
}

__global__ void __launch_bounds__(CHUNK_THREADS)
    output_statistics_kernel(const __grid_constant__ ht_value_encoding encoding,
                             const ht_shape shape, const ht_array_view view, const Chunks chunks,
                             ht_band_statistics *d_partials)
{
    const ht_value *fill = encoding.has_fill ? encoding.nodata_values : nullptr;
    ht_band_statistics total = {};
    for_each_element(view, chunks, [&](const Chunk &chunk, int64_t offset, int index_in_chunk) {
        const int64_t array_index = chunk.get_array_index(shape, view.region) + index_in_chunk;
        const ht_band_statistics element =
            ht_compute_element_statistics(view.dtype, fill, view.data, offset, array_index);
        ht_merge_statistics(&total, &element, view.dtype);
    });
    merge_block(total, view.dtype, d_partials);
}

} // namespace

void launch_missing_count(Launch &launch, const ht_port &input, const ht_array_view &view,
                          ht_region region, ht_band_statistics *d_partials)
{
    const ht_value_encoding &encoding = input.encoding;
    if (ht_dtype_is_integer(view.dtype) && encoding.nodata_count == 0 && !encoding.has_range)
        return;
    ht_region subregions[HT_MAX_WRAPPED_PARTS];
    const int count = ht_region_split_wrapped(view.region, input.shape, subregions);
    for (int i = 0; i < count; i++) {
        const ht_region intersection = ht_region_intersect(subregions[i], region);
        if (ht_region_count_elements(intersection) == 0)
            continue;
        const ht_array_view subview = ht_view_crop(&view, input.shape, intersection);
        const Chunks chunks(merge_rows(&subview, 1));
        launch.enqueue_kernel(count_missing_kernel, make_grid(chunks.tiles, STATISTICS_PARTIALS),
                              CHUNK_THREADS, 0, encoding, subview, chunks, d_partials);
    }
}

void launch_output_statistics(Launch &launch, const ht_port &output, const ht_array_view &view,
                              ht_band_statistics *d_partials)
{
    const Chunks chunks(merge_array_rows(view, output.shape));
    launch.enqueue_kernel(output_statistics_kernel, make_grid(chunks.tiles, STATISTICS_PARTIALS),
                          CHUNK_THREADS, 0, output.encoding, output.shape, view, chunks,
                          d_partials);
}

} // namespace ht

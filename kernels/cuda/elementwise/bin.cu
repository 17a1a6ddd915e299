/* Binning, with one thread for each block of elements. Adjacent threads take adjacent blocks, so
 * a warp reads whole cache lines. */
#include "kernels/common/bin.h"
#include "kernels/cuda/grid.cuh"

namespace ht
{
namespace
{

constexpr int THREADS = 128;
constexpr size_t MAX_SORT_BYTES = 64 << 20; /* for all threads together, unless one needs more */

__device__ int64_t find_extreme_key(const ht_bin &bin, ht_sort_order order, ht_dtype dtype,
                                    const ht_bin_block &block)
{
    const int64_t inversion = bin.method == HT_AGGREGATE_MIN ? -1 : 0;
    int64_t max = INT64_MIN;
    for (int64_t frame = 0; frame < block.frame_count; frame++)
        for (int64_t row = 0; row < block.row_count; row++)
            for (int64_t col = 0; col < block.col_count; col++)
                max = ht_max(max,
                             inversion ^ ht_bin_load_key(order, dtype,
                                                         ht_bin_get_row(&block, frame, row), col));
    return max ^ inversion;
}

/* Only the first `thread_count` threads work. Each has every `thread_count`th entry of `keys`. */
__global__ void __launch_bounds__(THREADS)
    bin_kernel(const ht_bin bin, const ht_array_view in, const ht_array_view out, int64_t *keys,
               int64_t thread_count)
{
    const ht_region region = out.region;
    const int64_t thread = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    const int64_t count = thread < thread_count ? ht_region_count_elements(region) : 0;
    const ht_sort_order order = ht_bin_get_sort_order(&bin, out.dtype);
    for (int64_t index = thread; index < count; index += thread_count) {
        const int64_t line = index / region.cols.count, col = index - line * region.cols.count;
        const int64_t frame = line / region.rows.count, row = line - frame * region.rows.count;
        const ht_bin_block block =
            ht_bin_locate_blocks(&bin, &in, region.frames.start + frame, region.rows.start + row,
                                 ht_interval{region.cols.start + col, 1});
        void *out_row = ht_view_get_row(&out, frame, row);
        if (ht_aggregate_sorts_elements(bin.method))
            ht_bin_sort_block(&bin, out.dtype, &block, keys + thread, thread_count, out_row, col);
        else if (ht_aggregate_selects_elements(bin.method))
            ht_bin_store_key(order, out.dtype, find_extreme_key(bin, order, out.dtype, block),
                             out_row, col);
        else
            ht_bin_store_real(out.dtype, ht_bin_sum_block(&bin, out.dtype, &block), out_row, col);
    }
}

} // namespace

void launch_bin(Launch &launch, const ht_bin &bin, const ht_array_view &in,
                const ht_array_view &out)
{
    const size_t thread_bytes = ht_bin_get_scratch_bytes(&bin);
    const int64_t max_threads = thread_bytes ? ht_max(MAX_SORT_BYTES / thread_bytes, 1) : INT32_MAX;
    const int64_t thread_count = ht_min(ht_region_count_elements(out.region), max_threads);
    const Scratch keys(launch, thread_count * thread_bytes);
    launch.enqueue_kernel(bin_kernel, (unsigned)ht_ceil_div(thread_count, THREADS), THREADS, 0, bin,
                          in, out, (int64_t *)keys.data, thread_count);
}

} // namespace ht

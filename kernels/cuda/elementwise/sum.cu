/* The weighted sum of up to HT_SUM_GROUP views. */
#include <algorithm>

#include "kernels/common/real.h"
#include "kernels/cuda/elementwise/chunk.cuh"

namespace ht
{
namespace
{

/* All loads are issued before the first is used. */
template <typename T, int TERMS>
__global__ void __launch_bounds__(CHUNK_THREADS)
    sum_kernel(const __grid_constant__ ht_sum_terms terms, const ht_array_view out,
               const Chunks chunks)
{
    chunks.for_each([&](const Chunk &chunk) {
        T elements[TERMS][THREAD_ELEMENTS], sums[THREAD_ELEMENTS];
#pragma unroll
        for (T &sum : sums)
            sum = -T(0);
        if (terms.continues)
            load_chunk(out, chunk, sums);
#pragma unroll
        for (int term = 0; term < TERMS; term++)
            load_chunk(terms.views[term], chunk, elements[term]);
#pragma unroll
        for (int i = 0; i < THREAD_ELEMENTS; i++) {
#pragma unroll
            for (int term = 0; term < TERMS; term++)
                sums[i] = fma((T)terms.weights[term], elements[term][i], sums[i]);
            sums[i] = ht_canonicalize_nan(sums[i]);
        }
        store_chunk(out, chunk, sums);
    });
}

template <typename T>
constexpr decltype(&sum_kernel<T, 1>) sum_kernels[HT_SUM_GROUP] = {
    sum_kernel<T, 1>, sum_kernel<T, 2>, sum_kernel<T, 3>, sum_kernel<T, 4>};

} // namespace

void launch_sum(Launch &launch, const ht_sum_terms &terms, const ht_array_view &out)
{
    ht_array_view views[1 + HT_SUM_GROUP] = {out};
    std::copy_n(terms.views, terms.count, views + 1);
    const Chunks chunks(merge_rows(views, 1 + terms.count));
    const auto kernels = out.dtype == HT_F32 ? sum_kernels<float> : sum_kernels<double>;
    launch.enqueue_kernel(kernels[terms.count - 1], make_grid(chunks.tiles), CHUNK_THREADS, 0,
                          terms, out, chunks);
}

} // namespace ht

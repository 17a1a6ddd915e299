/* Despiking of 64-bit integers. */
#include "kernels/cuda/launch.cuh"

#include "kernels/common/despike.h"
#include "kernels/cuda/elementwise/chunk.cuh"

namespace ht
{
namespace
{

__global__ void __launch_bounds__(CHUNK_THREADS)
    despike_kernel(const ht_despike despike, const ht_array_view in, const ht_array_view out,
                   const Chunks chunks)
{
    chunks.for_each([&](const Chunk &chunk) {
        uint64_t elements[THREAD_ELEMENTS], results[THREAD_ELEMENTS];
        load_chunk(in, chunk, elements);
        load_chunk(out, chunk, results);
#pragma unroll
        for (int i = 0; i < THREAD_ELEMENTS; i++)
            results[i] = ht_despike_element(&despike, out.dtype, elements[i], results[i]);
        store_chunk(out, chunk, results);
    });
}

} // namespace

void launch_despike(Launch &launch, const ht_despike &despike, const ht_array_view &in,
                    const ht_array_view &out)
{
    ht_array_view views[] = {out, in};
    const Chunks chunks(merge_rows(views, HT_COUNT(views)));
    launch.enqueue_kernel(despike_kernel, make_grid(chunks.tiles), CHUNK_THREADS, 0, despike, in,
                          out, chunks);
}

} // namespace ht

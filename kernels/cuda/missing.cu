#include "kernels/cuda/missing.cuh"

#include "kernels/core/hash.h"
#include "kernels/cuda/tile.cuh"

namespace ht
{
namespace
{

constexpr int SAMPLE_COUNT = 1024; /* finds 1% of missing elements in all but 1 input of 30,000 */

/* Scales 21 random bits to an index below `count`, without a division. */
__device__ int64_t scale_to_index(uint64_t bits, int64_t count)
{
    return (int64_t)(bits % (1 << 21)) * count >> 21;
}

template <typename T>
__global__ void __launch_bounds__(SAMPLE_COUNT)
    sample_input(const View<const T> in, NanFlags *d_flags)
{
    const uint64_t bits = ht_mix64(threadIdx.x + 1);
    const T *row = in.get_row(scale_to_index(bits, in.region.frames.count),
                              scale_to_index(bits >> 21, in.region.rows.count));
    const T element = row[scale_to_index(bits >> 42, in.region.cols.count)];
    const int found = __syncthreads_or(element != element);
    if (threadIdx.x == 0)
        *d_flags = {found, found};
}

} // namespace

void initialize_nan_flags(Launch &launch, NanFlags *d_flags, const ht_array_view *sampled)
{
    if (!sampled)
        launch.check_status(cudaMemsetAsync(d_flags, 0, sizeof *d_flags, launch.stream));
    else if (sampled->dtype == HT_F32)
        launch.enqueue_kernel(sample_input<float>, 1, SAMPLE_COUNT, 0, View<const float>(*sampled),
                              d_flags);
    else
        launch.enqueue_kernel(sample_input<double>, 1, SAMPLE_COUNT, 0,
                              View<const double>(*sampled), d_flags);
}

} // namespace ht

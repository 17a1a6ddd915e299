/* Any rank of a rectangle of moderate size. */
#ifndef HT_CUDA_WINDOW_MEDIAN_CUH
#define HT_CUDA_WINDOW_MEDIAN_CUH

#include "kernels/cuda/launch.cuh"

namespace ht
{

constexpr int MAX_RECTANGLE_SIDE = 15;

void launch_large_median(Launch &, const ht_pass &, const ht_array_view &in,
                         const ht_array_view &out);

} // namespace ht
#endif

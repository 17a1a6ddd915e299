/* Sorting networks on a thread's registers. */
#ifndef HT_KERNELS_CUDA_RANK_SORT_CUH
#define HT_KERNELS_CUDA_RANK_SORT_CUH

#include "kernels/common/network.h"
#include "kernels/cuda/launch.cuh"

namespace ht
{

template <typename Key> __device__ __forceinline__ void order_pair(Key *keys, int i, int j)
{
    const Key lesser = min(keys[i], keys[j]);
    keys[j] = max(keys[i], keys[j]);
    keys[i] = lesser;
}

#define ORDER(keys, i, j) order_pair(keys, i, j);

/* Batcher's odd-even merge sort. Each round merges sorted runs of RUN keys, halving DISTANCE at
 * each step. The compiler eliminates the comparisons that the selected key does not depend on. */
template <int RUN = 1, int DISTANCE = RUN, typename Key, int COUNT>
__device__ __forceinline__ void sort_keys(Key (&keys)[COUNT])
{
#pragma unroll
    for (int i = DISTANCE % RUN; i + DISTANCE < COUNT; i++)
        if ((i - DISTANCE % RUN) / DISTANCE % 2 == 0 && i / (2 * RUN) == (i + DISTANCE) / (2 * RUN))
            order_pair(keys, i, i + DISTANCE);
    if constexpr (DISTANCE > 1)
        sort_keys<RUN, DISTANCE / 2>(keys);
    else if constexpr (2 * RUN < COUNT)
        sort_keys<2 * RUN>(keys);
}

} // namespace ht
#endif

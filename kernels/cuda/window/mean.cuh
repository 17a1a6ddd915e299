/* The Reduction of group.cuh for one axis of a box mean. */
#ifndef HT_KERNELS_CUDA_WINDOW_MEAN_CUH
#define HT_KERNELS_CUDA_WINDOW_MEAN_CUH

#include "kernels/common/box.h"

namespace ht
{

template <typename T> struct Mean {
    T unit, high, low;

    explicit Mean(ht_box_scale scale) : unit((T)scale.unit), high((T)scale.high), low((T)scale.low)
    {
    }

    __device__ T get_identity() const
    {
        return -T(0);
    }

    __device__ T accumulate_element(T partial, T element) const
    {
        return fma(unit, element, partial);
    }

    __device__ T combine_partials(T a, T b) const
    {
        return a + b;
    }

    __device__ T finalize_result(T sum) const
    {
        return ht_compute_box_mean(sum, high, low);
    }
};

} // namespace ht
#endif

/* One thread's group of 16 outputs along one axis, from a head, a core and a tail as defined in
 * kernels/common/box.h. A maximum is independent of order, so it uses the same scheme.
 *
 * A Reduction has get_identity(), accumulate_element(partial, element), combine_partials(a, b) and
 * finalize_result(sum). A Line has
 *
 *     read_group(first, elements)           16 elements; `first` is relative to the first window
 *     reduce_core(reduction, blocks, last)  `blocks` whole blocks, combined with `last` */
#ifndef HT_CUDA_WINDOW_GROUP_CUH
#define HT_CUDA_WINDOW_GROUP_CUH

#include "kernels/cuda/window/store.cuh"

namespace ht
{

constexpr int GROUP = HT_BOX_BLOCK;

/* The groups that cover an interval. They start at array indices that are multiples of 16. */
struct Groups {
    int64_t origin, count;

    explicit Groups(ht_interval interval)
        : origin(interval.start - interval.start % GROUP),
          count(ht_ceil_div(ht_interval_get_end(interval) - origin, GROUP))
    {
    }
};

template <typename Reduction, typename T>
__device__ __forceinline__ T accumulate_group(const Reduction &reduction,
                                              const T (&elements)[GROUP], int count = GROUP)
{
    T partial = reduction.get_identity();
#pragma unroll
    for (int i = 0; i < GROUP; i++) {
        if (i == count)
            break;
        partial = reduction.accumulate_element(partial, elements[i]);
    }
    return partial;
}

template <typename Reduction, typename Line, typename T>
__device__ __forceinline__ void reduce_short_windows(const Reduction &reduction, const Line &line,
                                                     int size, T (&sums)[GROUP])
{
    T elements[2][GROUP];
    line.read_group(0, elements[0]);
    line.read_group(GROUP, elements[1]);
#pragma unroll
    for (int i = 0; i < GROUP; i++)
        sums[i] = reduction.accumulate_element(reduction.get_identity(), elements[0][i]);
#pragma unroll
    for (int tap = 1; tap < GROUP - 1; tap++) {
        if (tap == size)
            break;
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            sums[i] = reduction.accumulate_element(sums[i],
                                                   elements[(i + tap) / GROUP][(i + tap) % GROUP]);
    }
}

template <typename Reduction, typename Line, typename T>
__device__ __forceinline__ void reduce_long_windows(const Reduction &reduction, const Line &line,
                                                    int size, T (&sums)[GROUP])
{
    T heads[GROUP], elements[GROUP], last = reduction.get_identity();
    if (size % GROUP) {
        line.read_group(size / GROUP * GROUP, elements);
        last = accumulate_group(reduction, elements, size % GROUP);
    }
    const T core = line.reduce_core(reduction, size / GROUP - 1, last);
    line.read_group(0, heads);
    line.read_group(size, elements);

    T head = reduction.get_identity(), tail = reduction.get_identity();
#pragma unroll
    for (int i = GROUP - 1; i >= 0; i--)
        heads[i] = head = reduction.accumulate_element(head, heads[i]);
#pragma unroll
    for (int i = 0; i < GROUP; i++) {
        sums[i] = reduction.combine_partials(reduction.combine_partials(heads[i], core), tail);
        tail = reduction.accumulate_element(tail, elements[i]);
    }
}

template <typename Reduction, typename Line, typename T>
__device__ __forceinline__ void reduce_group(const Reduction &reduction, const Line &line, int size,
                                             T (&results)[GROUP])
{
    if (size < GROUP)
        reduce_short_windows(reduction, line, size, results);
    else
        reduce_long_windows(reduction, line, size, results);
#pragma unroll
    for (T &result : results)
        result = reduction.finalize_result(result);
}

} // namespace ht
#endif

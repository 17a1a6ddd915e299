/* Each thread stores results down a column, so that a warp's stores coalesce. */
#ifndef HT_CUDA_WINDOW_STORE_CUH
#define HT_CUDA_WINDOW_STORE_CUH

#include "kernels/cuda/window/policy.cuh"

namespace ht
{

/* Returns a mask whose bit i is set if the input is missing i rows below `top`, for i in [first,
 * end). */
template <typename Policy>
__device__ __forceinline__ unsigned find_missing(const Policy &policy, Position top, int first,
                                                 int end)
{
    const auto &in = policy.in;
    const ht_region &in_region = in.view.region;
    const auto *column = in.view.get_row(top.frame, 0) +
                         ht_interval_get_offset(in_region.cols, in.x_axis.length, top.x);
    unsigned missing_bits = 0;
#pragma unroll 8
    for (int i = first; i < end; i++) {
        const int64_t row = ht_interval_get_offset(in_region.rows, in.y_axis.length, top.y + i);
        missing_bits |= policy.is_missing(__ldg(column + row * in.view.row_stride)) << i;
    }
    return missing_bits;
}

/* The slow path: at the first and last rows of the output, and near missing values. */
template <typename Policy, int COUNT>
__device__ __forceinline__ void
store_general(const Policy &policy, Position top, bool is_near_missing,
              const typename Policy::Value (&results)[COUNT], typename Policy::Element *to)
{
    const ht_interval rows = policy.out.region.rows;
    const int first = (int)ht_max(rows.start - top.y, 0);
    const int end = (int)ht_min(ht_interval_get_end(rows) - top.y, COUNT);

    typename Policy::Element elements[COUNT] = {};
    if (policy.reads_output())
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (i >= first && i < end)
                elements[i] = to[i * policy.out.row_stride];
    policy.map_output(results, is_near_missing ? find_missing(policy, top, first, end) : 0,
                      elements);
#pragma unroll
    for (int i = 0; i < COUNT; i++, to += policy.out.row_stride)
        if (i >= first && i < end)
            *to = elements[i];
}

/* Stores `results` from `top` downwards, clipped to the output. `is_near_missing` may be false only
 * if none of their windows contains a missing value. */
template <typename Policy, int COUNT>
__device__ __forceinline__ void store_column(const Policy &policy, Position top,
                                             bool is_near_missing,
                                             const typename Policy::Value (&results)[COUNT])
{
    const ht_region &region = policy.out.region;
    const int64_t row = top.y - region.rows.start, col = top.x - region.cols.start;
    if (col < 0 || col >= region.cols.count || (policy.is_correction_run() && !is_near_missing))
        return;
    typename Policy::Element *to = policy.out.get_row(top.frame, row) + col;

    const bool is_whole = (row >= 0) & (row + COUNT <= region.rows.count);
    if (!is_whole | is_near_missing | !policy.are_results_regular(results))
        return store_general(policy, top, is_near_missing, results, to);
#pragma unroll
    for (int i = 0; i < COUNT; i++, to += policy.out.row_stride)
        *to = policy.map_regular_output(results[i]);
}

} // namespace ht
#endif

/* A load/store policy maps elements of the padded input `in` to the Values that a kernel computes
 * with, and its results to the Elements of `out`. Kernels take a WeightedPolicy or a RankPolicy,
 * and so contain no logic for dtypes, edges or missing values. Both provide:
 *
 *     get_max_blocks(device)        the grid size limit
 *     can_skip_kernel()             true if the whole kernel may return immediately
 *     is_correction_run()           true if only results near missing values are stored
 *     is_missing(element)
 *     map_input(elements, values)   returns true if an element is missing
 *     are_results_regular(results)  if true and no missing value is near,
 *                                   map_regular_output(result) is stored
 *     map_output(results, missing_bits, elements)
 *                                   the general case; bit i is set if the input is missing
 *                                   at the position of result i
 *     reads_output()                true if map_output needs the previous output in `elements` */
#ifndef HT_KERNELS_CUDA_WINDOW_POLICY_CUH
#define HT_KERNELS_CUDA_WINDOW_POLICY_CUH

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/tile.cuh"

namespace ht
{

/* An element's position, in the coordinates of Padded. */
struct Position {
    int64_t frame, y, x;
};

/* `row` and `col` are relative to the start of the output. */
template <typename Policy>
__device__ __forceinline__ Position get_output_position(const Policy &policy, int64_t frame,
                                                        int64_t row, int64_t col)
{
    return {frame, policy.out.region.rows.start + row, policy.out.region.cols.start + col};
}

} // namespace ht
#endif

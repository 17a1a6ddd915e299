/* Minimum and maximum. Both select the largest key; see RankPolicy. */
#include "kernels/cuda/rank/launchers.cuh"
#include "kernels/cuda/window/rank_policy.cuh"
#include "kernels/cuda/window/reshape.cuh"
#include "kernels/cuda/window/sliding.cuh"
#include "kernels/cuda/window/stencil.cuh"
#include "kernels/cuda/window/wide.cuh"

namespace ht
{
namespace
{

template <typename Policy> struct MaxReduction {
    using Key = typename Policy::Value;

    __device__ Key get_identity() const
    {
        return Policy::lowest;
    }

    __device__ Key accumulate_element(Key maximum, Key key) const
    {
        return max(maximum, key);
    }

    __device__ Key combine_partials(Key a, Key b) const
    {
        return max(a, b);
    }

    __device__ Key finalize_result(Key maximum) const
    {
        return maximum;
    }
};

template <int SIZE> struct SquareMax : SquareWindow<SIZE> {
    template <typename Policy, typename Elements, typename Store>
    __device__ __forceinline__ void apply_window(const Policy &, Elements elements, bool,
                                                 Store store) const
    {
        typename Policy::Value rows[STRIP + SIZE - 1], results[STRIP];
#pragma unroll
        for (int row = 0; row < STRIP + SIZE - 1; row++) {
            rows[row] = elements(row, 0);
#pragma unroll
            for (int col = 1; col < SIZE; col++)
                rows[row] = max(rows[row], elements(row, col));
        }
#pragma unroll
        for (int i = 0; i < STRIP; i++) {
            results[i] = rows[i];
#pragma unroll
            for (int row = 1; row < SIZE; row++)
                results[i] = max(results[i], rows[i + row]);
        }
        store(0, results);
    }
};

void dispatch_pass(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                   const ht_array_view &out)
{
    dispatch_rank_policy(pass, in, out, [&](auto policy) {
        const MaxReduction<decltype(policy)> maximum;
        if (is_square(pass, 3))
            launch_stencil(launch, policy, SquareMax<3>());
        else if (is_square(pass, 5))
            launch_stencil(launch, policy, SquareMax<5>());
        else if (fits_sliding_window(launch, policy))
            launch_sliding_window(launch, policy, maximum, maximum);
        else
            launch_wide_window(launch, policy, maximum, maximum);
    });
}

} // namespace

void launch_extremum(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                     const ht_array_view &out)
{
    if (pass.footprint || ht_pass_filters_z(&pass))
        launch_tiled_extremum(launch, pass, in, out);
    else
        launch_reshaped(dispatch_pass, launch, pass, in, out);
}

} // namespace ht

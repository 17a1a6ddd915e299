/* The mean over a wide window. */
#include "kernels/cuda/window/mean.cuh"
#include "kernels/cuda/window/reshape.cuh"
#include "kernels/cuda/window/sliding.cuh"
#include "kernels/cuda/window/weighted_policy.cuh"
#include "kernels/cuda/window/wide.cuh"

namespace ht
{
namespace
{

template <typename T>
void launch_typed_box(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                      const ht_array_view &out)
{
    const Mean<T> along_y(ht_compute_box_scale(pass.y.size, pass.dtype));
    const Mean<T> along_x(ht_compute_box_scale(pass.x.size, pass.dtype));
    for_each_run<T>(launch, pass, [&](const RunPolicy<T> &run_policy) {
        const WeightedPolicy<T> policy(pass, in, out, run_policy);
        if (fits_sliding_window(launch, policy))
            launch_sliding_window(launch, policy, along_y, along_x);
        else
            launch_wide_window(launch, policy, along_y, along_x);
    });
}

void dispatch_pass(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                   const ht_array_view &out)
{
    (pass.dtype == HT_F32 ? launch_typed_box<float> : launch_typed_box<double>)(launch, pass, in,
                                                                                out);
}

} // namespace

void launch_box(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                const ht_array_view &out)
{
    launch_reshaped(dispatch_pass, launch, pass, in, out);
}

} // namespace ht

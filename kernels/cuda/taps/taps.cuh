/* The two implementations of HT_PASS_TAPS. */
#ifndef HT_CUDA_TAPS_TAPS_CUH
#define HT_CUDA_TAPS_TAPS_CUH

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/missing.cuh"

namespace ht
{

struct TapsWork {
    const ht_pass &pass;
    ht_array_view in, out;
    ht_array_view centres; /* `in`, cropped to the region of `out` */
};

/* Both axes in one kernel. Returns false, with nothing enqueued, if the window is too large. */
bool launch_fused(Launch &launch, const TapsWork &work);

/* Both correction runs in one kernel. `run_policy` is that of Run::valid_sum. */
bool can_merge_correction_runs(const Launch &launch, const ht_pass &pass);
void launch_correction_runs(Launch &launch, const TapsWork &work,
                            const RunPolicy<float> &run_policy);

/* One axis after the other, for any window. */
void launch_axes(Launch &launch, const TapsWork &work);

/* Zero weights are multiplied too, so an unmasked run propagates NaN without a check. */
template <typename T, typename Queue>
void for_each_taps_run(Launch &launch, const ht_pass &pass, const ht_array_view &in, Queue queue)
{
    for_each_run<T>(
        launch, pass,
        [&](RunPolicy<T> run_policy) {
            run_policy.keeps_missing &= run_policy.run != Run::unmasked;
            queue(run_policy);
        },
        &in);
}

/* An unmasked run has one block per tile, so that tiles are scheduled in memory order. Correction
 * runs usually return immediately, which is faster with few blocks. */
inline dim3 make_run_grid(Run run, ht_shape tiles, int resident_blocks)
{
    return run == Run::unmasked ? make_grid(tiles) : make_grid(tiles, resident_blocks);
}

} // namespace ht
#endif

/* Missing values and epilogues for the weighted passes: taps, box and mask.
 *
 * A pass first runs unmasked, and sets a device flag if any result is NaN. Two correction runs are
 * always enqueued after it, and return immediately unless the flag is set. Data without missing
 * values therefore costs almost nothing extra, and the host never synchronizes.
 *
 * The correction runs of taps store every result, so their unmasked run returns immediately if a
 * sample of the input already has a missing value. */
#ifndef HT_KERNELS_CUDA_MISSING_CUH
#define HT_KERNELS_CUDA_MISSING_CUH

#include <initializer_list>

#include "kernels/common/real.h"
#include "kernels/cuda/launch.cuh"

namespace ht
{

enum class Run {
    unmasked,
    valid_weight, /* valid elements as 1, missing as 0; stored temporarily in the output */
    valid_sum     /* missing as 0; rescaled by that weight, then the epilogue */
};

struct NanFlags {
    int has_nan_result;
    int has_nan_sample; /* constant while the runs execute */
};

/* Clears the flags, or sets both if a sample of `sampled` has a NaN. That may be nullptr. */
void initialize_nan_flags(Launch &, NanFlags *d_flags, const ht_array_view *sampled);

/* One run of a pass that filters z, for which the kernels for two axes compute only the sums along
 * x and y. They store all of those unchanged. */
struct PartialRun {
    Run run;
    NanFlags *d_flags;
};

/* How one run maps input elements and results. */
template <typename T> struct RunPolicy {
    Run run;
    NanFlags *d_flags; /* nullptr if the pass does not skip missing values */
    ht_epilogue epilogue;
    bool keeps_missing;
    T amount, full_weight, min_valid_weight;
    bool is_partial;
    bool is_sampled; /* `has_nan_sample` may be set */

    __host__ __device__ bool stores_sums() const
    {
        return run == Run::valid_weight || is_partial;
    }

    /* Checked at kernel entry. The result is the same for all threads. */
    __device__ bool can_skip_kernel() const
    {
        return run == Run::unmasked ? is_sampled && __ldg(&d_flags->has_nan_sample)
                                    : !d_flags->has_nan_result;
    }

    /* Applies to padding too. */
    __device__ T map_input(T element) const
    {
        if (run == Run::unmasked)
            return element;
        return element != element ? 0 : run == Run::valid_weight ? 1 : element;
    }

    __host__ __device__ bool reads_input() const
    {
        return !stores_sums() && (keeps_missing || epilogue == HT_EPILOGUE_HIGHPASS ||
                                  epilogue == HT_EPILOGUE_SHARPEN);
    }

    __host__ __device__ bool reads_output() const
    {
        return (run == Run::valid_sum && !is_partial) || epilogue == HT_EPILOGUE_ADD ||
               epilogue == HT_EPILOGUE_HYPOT;
    }

    /* An unmasked run calls this with each stored result, or with any NaN among them. */
    __device__ void flag_nan(T result) const
    {
        if (result != result && run == Run::unmasked && d_flags)
            d_flags->has_nan_result = 1;
    }

    /* Returns the value to store. `input` is the element before map_input and `output` the previous
     * output value at that position; they are used only if reads_input and reads_output are
     * true. */
    __device__ T map_output(T result, T input, T output) const
    {
        T results[] = {result};
        map_output(results, {input}, {output});
        return results[0];
    }

    /* The same for N elements in place, with each branch taken once. */
    template <int N>
    __device__ void map_output(T (&results)[N], const T (&inputs)[N], const T (&outputs)[N]) const
    {
        if (stores_sums())
            return;
        if (run == Run::valid_sum)
#pragma unroll
            for (int i = 0; i < N; i++)
                results[i] = ht_rescale_sum(results[i], outputs[i], full_weight, min_valid_weight);
        if (keeps_missing)
#pragma unroll
            for (int i = 0; i < N; i++)
                results[i] = inputs[i] != inputs[i] ? inputs[i] : results[i];
#pragma unroll
        for (int known = HT_EPILOGUE_STORE; known <= HT_EPILOGUE_SHARPEN; known++)
            if (epilogue == known)
#pragma unroll
                for (int i = 0; i < N; i++)
                    results[i] = ht_apply_epilogue((ht_epilogue)known, amount, results[i],
                                                   inputs[i], outputs[i]);
    }
};

/* Calls queue(run_policy) for each run that `pass` may need. `sampled` is its input or nullptr. */
template <typename T, typename Queue>
void for_each_run(Launch &launch, const ht_pass &pass, Queue queue,
                  const ht_array_view *sampled = nullptr)
{
    if (const PartialRun *partial = launch.partial_run)
        return queue(RunPolicy<T>{.run = partial->run,
                                  .d_flags = partial->d_flags,
                                  .is_partial = true,
                                  .is_sampled = pass.skips_missing});
    const Scratch flags(launch, pass.skips_missing ? sizeof(NanFlags) : 0);
    if (flags.data)
        initialize_nan_flags(launch, (NanFlags *)flags.data, sampled);
    for (const Run run : {Run::unmasked, Run::valid_weight, Run::valid_sum})
        if (run == Run::unmasked || pass.skips_missing)
            queue(RunPolicy<T>{run, (NanFlags *)flags.data, pass.epilogue, pass.keeps_missing,
                               (T)pass.amount, (T)pass.full_weight, (T)pass.min_valid_weight, false,
                               flags.data && sampled});
}

} // namespace ht
#endif

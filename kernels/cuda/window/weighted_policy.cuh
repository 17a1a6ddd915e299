/* The load/store policy of a box or a mask, in one of the runs of missing.cuh. */
#ifndef HT_KERNELS_CUDA_WINDOW_WEIGHTED_POLICY_CUH
#define HT_KERNELS_CUDA_WINDOW_WEIGHTED_POLICY_CUH

#include "kernels/cuda/missing.cuh"
#include "kernels/cuda/window/policy.cuh"

namespace ht
{

template <typename T, typename Stored = T> struct WeightedPolicy {
    using Element = T;
    using Value = T;

    Padded<T, Stored> in;
    View<T> out;
    RunPolicy<T> run_policy;

    WeightedPolicy(const ht_pass &pass, const ht_array_view &in, const ht_array_view &out,
                   RunPolicy<T> run_policy)
        : in(pass, in), out(out), run_policy(run_policy)
    {
    }

    /* Correction runs usually return immediately, which is faster with few blocks. */
    int64_t get_max_blocks(const Device &device) const
    {
        return run_policy.run == Run::unmasked ? INT32_MAX : 8 * device.sm_count;
    }

    __device__ bool can_skip_kernel() const
    {
        return run_policy.can_skip_kernel();
    }

    __device__ bool is_missing(T element) const
    {
        return element != element;
    }

    template <int COUNT>
    __device__ __forceinline__ bool map_input(const T (&elements)[COUNT], T (&values)[COUNT]) const
    {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            values[i] = elements[i];
        if (run_policy.run != Run::unmasked)
#pragma unroll
            for (T &value : values)
                value = run_policy.map_input(value);
        return has_nan(elements);
    }

    __device__ bool reads_output() const
    {
        return run_policy.run == Run::valid_sum && !run_policy.is_partial;
    }

    /* Away from missing values, the results of the unmasked run are final. */
    __device__ bool is_correction_run() const
    {
        return run_policy.run != Run::unmasked && !run_policy.is_partial;
    }

    __device__ T map_regular_output(T result) const
    {
        return result;
    }

    template <int COUNT> __device__ bool are_results_regular(const T (&results)[COUNT]) const
    {
        return !has_nan(results);
    }

    template <int COUNT>
    __device__ __forceinline__ void map_output(const T (&results)[COUNT], unsigned missing_bits,
                                               T (&elements)[COUNT]) const
    {
        T inputs[COUNT], outputs[COUNT];
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            inputs[i] = missing_bits >> i & 1 ? (T)NAN : 0;
            outputs[i] = elements[i];
            elements[i] = results[i];
        }
        if (has_nan(results))
            run_policy.flag_nan((T)NAN);
        RunPolicy<T> storing = run_policy;
        storing.epilogue =
            HT_EPILOGUE_STORE; /* a constant here, so the other epilogues compile out */
        storing.map_output(elements, inputs, outputs);
    }
};

} // namespace ht
#endif

/* Applies the epilogue to one thread's results and stores them. */
#ifndef HT_CUDA_TAPS_STORE_CUH
#define HT_CUDA_TAPS_STORE_CUH

#include "kernels/cuda/missing.cuh"
#include "kernels/cuda/tile.cuh"

namespace ht
{

/* Elements with a stride of `step`. */
template <typename T> struct Strided {
    T *first;
    int64_t step;
};

template <typename T>
__device__ __forceinline__ Strided<T> get_column(const View<T> &view, int64_t frame, int64_t row,
                                                 int64_t col)
{
    return {view.get_row(frame, row) + col, view.row_stride};
}

template <typename T, int RESULTS>
__device__ __forceinline__ void gather_elements(T (&elements)[RESULTS], Strided<const T> from,
                                                int count)
{
#pragma unroll
    for (int i = 0; i < RESULTS; i++, from.first += from.step)
        if (i < count)
            elements[i] = *from.first;
}

template <typename T, int RESULTS>
__device__ __forceinline__ void scatter_elements(Strided<T> to, const T (&elements)[RESULTS],
                                                 int count)
{
#pragma unroll
    for (int i = 0; i < RESULTS; i++, to.first += to.step)
        if (i < count)
            *to.first = elements[i];
}

/* Stores at most `count` results. find_inputs() returns the input elements at the same
 * positions. */
template <typename T, int RESULTS, typename FindInputs>
__device__ __forceinline__ void store_results(const RunPolicy<T> &run_policy,
                                              const T (&results)[RESULTS], int count, Strided<T> to,
                                              FindInputs find_inputs)
{
    const bool only_stores = run_policy.stores_sums() || (run_policy.run == Run::unmasked &&
                                                          run_policy.epilogue == HT_EPILOGUE_STORE);
    if (only_stores && count >= RESULTS && !has_nan(results)) {
        scatter_elements(to, results, RESULTS);
        return;
    }
    T final_results[RESULTS], inputs[RESULTS] = {}, outputs[RESULTS] = {};
    if (run_policy.reads_input())
        gather_elements(inputs, find_inputs(), count);
    if (run_policy.reads_output())
        gather_elements(outputs, {to.first, to.step}, count);
#pragma unroll
    for (int i = 0; i < RESULTS; i++)
        final_results[i] = i < count ? results[i] : 0;
    if (has_nan(final_results))
        run_policy.flag_nan(NAN);
    run_policy.map_output(final_results, inputs, outputs);
    scatter_elements(to, final_results, count);
}

} // namespace ht
#endif

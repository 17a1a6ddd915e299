/* The sum or the maximum of the products of a mask's weights with a window's elements. */
#include <algorithm>

#include "kernels/cuda/window/mask_volume.cuh"
#include "kernels/cuda/window/reshape.cuh"
#include "kernels/cuda/window/stencil.cuh"
#include "kernels/cuda/window/weighted_policy.cuh"

namespace ht
{
namespace
{

template <typename T> struct SumOfProducts {
    static __device__ T get_identity()
    {
        return -T(0);
    }

    static __device__ T accumulate_element(T partial, T weight, T element)
    {
        return fma(weight, element, partial);
    }

    static __device__ T combine_partials(T a, T b)
    {
        return a + b;
    }
};

/* The hardware maximum ignores NaN and orders -0 below +0, so no keys are needed. */
template <typename T, bool SKIPS_MISSING> struct MaxOfProducts {
    static __device__ T get_identity()
    {
        return SKIPS_MISSING ? (T)NAN : -(T)INFINITY;
    }

    static __device__ T accumulate_element(T maximum, T weight, T element)
    {
        return combine_partials(maximum, weight * element);
    }

    static __device__ T combine_partials(T a, T b)
    {
        return !SKIPS_MISSING && (a != a || b != b) ? (T)NAN : max(a, b);
    }
};

/* A mask small enough for one FMA accumulation, passed as a kernel parameter. */
template <typename Combination, typename T, int SIZE> struct SquareMask : SquareWindow<SIZE> {
    T weights[SIZE * SIZE];
    bool has_zero;

    explicit SquareMask(const ht_weights &mask)
    {
        std::copy_n((const T *)mask.rounded, SIZE * SIZE, weights);
        has_zero = std::count(weights, weights + SIZE * SIZE, T(0)) > 0;
    }

    /* This loop order shares each weight's zero test among several outputs, and keeps few elements
     * in registers. */
    template <bool HAS_ZERO, typename Elements>
    __device__ __forceinline__ void combine_products(Elements elements, T (&results)[STRIP]) const
    {
        constexpr int batch_size = 4;
#pragma unroll
        for (int first = 0; first < STRIP; first += batch_size)
#pragma unroll
            for (int tap = 0; tap < SIZE * SIZE; tap++)
#pragma unroll
                for (int i = first; i < first + batch_size; i++) {
                    const T element = elements(i + tap / SIZE, tap % SIZE);
                    const T next =
                        Combination::accumulate_element(results[i], weights[tap], element);
                    results[i] = HAS_ZERO && weights[tap] == 0 ? results[i] : next;
                }
    }

    template <typename Policy, typename Elements, typename Store>
    __device__ __forceinline__ void apply_window(const Policy &, Elements elements, bool,
                                                 Store store) const
    {
        T results[STRIP];
#pragma unroll
        for (T &result : results)
            result = Combination::get_identity();
        if (has_zero)
            combine_products<true>(elements, results);
        else
            combine_products<false>(elements, results);
        store(0, results);
    }
};

/* Each odd square size up to SIZE has a specialized kernel. */
template <typename Combination, int SIZE, typename Policy>
void select_mask_kernel(Launch &launch, const ht_pass &pass, const Policy &policy)
{
    if constexpr (SIZE == 1)
        (ht_pass_filters_z(&pass) ? launch_volume_mask<Combination, Policy>
                                  : launch_general_mask<Combination, Policy>)(launch, pass, policy);
    else if (is_square(pass, SIZE) && !ht_pass_filters_z(&pass))
        launch_stencil(launch, policy,
                       SquareMask<Combination, typename Policy::Value, SIZE>(pass.mask));
    else
        select_mask_kernel<Combination, SIZE - 2>(launch, pass, policy);
}

template <typename T, typename Stored = T>
void launch_mask_sum(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                     const ht_array_view &out)
{
    constexpr int squares = std::is_same_v<T, float> ? 7 : 5;
    for_each_run<T>(launch, pass, [&](const RunPolicy<T> &run_policy) {
        select_mask_kernel<SumOfProducts<T>, squares>(
            launch, pass, WeightedPolicy<T, Stored>(pass, in, out, run_policy));
    });
}

/* uint8 input has no missing values, unless the padding is NaN. */
void launch_byte_mask_sum(Launch &launch, ht_pass pass, const ht_array_view &in,
                          const ht_array_view &out)
{
    pass.skips_missing &=
        isnan(pass.z.pad.real) || isnan(pass.y.pad.real) || isnan(pass.x.pad.real);
    launch_mask_sum<float, uint8_t>(launch, pass, in, out);
}

/* A maximum needs no rescaling for missing values, so it has only the unmasked run. */
template <typename T>
void launch_max_mask(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                     const ht_array_view &out)
{
    constexpr int squares = std::is_same_v<T, float> ? 5 : 1;
    const RunPolicy<T> unmasked = {
        Run::unmasked, nullptr, HT_EPILOGUE_STORE, pass.keeps_missing, 0, 1, 0};
    const WeightedPolicy<T> policy(pass, in, out, unmasked);
    if (pass.skips_missing)
        select_mask_kernel<MaxOfProducts<T, true>, squares>(launch, pass, policy);
    else
        select_mask_kernel<MaxOfProducts<T, false>, squares>(launch, pass, policy);
}

void dispatch_pass(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                   const ht_array_view &out)
{
    if (pass.kind == HT_PASS_MAX_MASK)
        (pass.dtype == HT_F32 ? launch_max_mask<float> : launch_max_mask<double>)(launch, pass, in,
                                                                                  out);
    else if (in.dtype == HT_U8)
        launch_byte_mask_sum(launch, pass, in, out);
    else
        (pass.dtype == HT_F32 ? launch_mask_sum<float> : launch_mask_sum<double>)(launch, pass, in,
                                                                                  out);
}

} // namespace

void launch_mask(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                 const ht_array_view &out)
{
    launch_reshaped(dispatch_pass, launch, pass, in, out);
}

} // namespace ht

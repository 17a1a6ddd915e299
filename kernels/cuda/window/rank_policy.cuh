/* The load/store policy of minimum, maximum and median. Values are the keys of
 * kernels/common/order.h. A minimum inverts its keys and is then computed as a maximum. */
#ifndef HT_KERNELS_CUDA_WINDOW_RANK_POLICY_CUH
#define HT_KERNELS_CUDA_WINDOW_RANK_POLICY_CUH

#include "kernels/common/order.h"
#include "kernels/common/ordinal.h"
#include "kernels/cuda/window/policy.cuh"

namespace ht
{

/* T is float, or int64_t for the bits of any 64-bit dtype. */
template <typename T> struct RankPolicy {
    using Element = T;
    using Value = std::conditional_t<std::is_same_v<T, float>, int32_t, int64_t>;
    static constexpr Value highest = sizeof(Value) == 4 ? INT32_MAX : INT64_MAX;
    static constexpr Value lowest = -highest - 1;

    Padded<T> in;
    View<T> out;
    ht_sort_order order;
    Value inversion;
    bool skips_missing, keeps_missing;
    double percentile;
    int member_count, full_rank; /* of a window without missing values */

    RankPolicy(const ht_pass &pass, const ht_array_view &in, const ht_array_view &out)
        : in(pass, in), out(out), order(ht_get_sort_order(&pass)),
          inversion(pass.kind == HT_PASS_MIN ? -1 : 0), skips_missing(pass.skips_missing),
          keeps_missing(pass.keeps_missing), percentile(ht_pass_get_percentile(&pass)),
          member_count(ht_pass_count_members(&pass)),
          full_rank(ht_get_rank(percentile, member_count))
    {
    }

    /* Returns -1 if the result is missing. */
    __device__ int get_rank(int valid_count) const
    {
        if (valid_count == member_count)
            return full_rank;
        return skips_missing ? ht_get_rank(percentile, valid_count) : -1;
    }

    int64_t get_max_blocks(const Device &) const
    {
        return INT32_MAX;
    }

    __device__ bool can_skip_kernel() const
    {
        return false;
    }

    __device__ Value get_missing_key() const
    {
        return (sizeof(Value) == 4 ? ht_get_missing_key32(order) : ht_get_missing_key64(order)) ^
               inversion;
    }

    __device__ bool is_missing_key(Value key) const
    {
        return order.has_missing_value && key == get_missing_key();
    }

    __device__ bool is_missing(T element) const
    {
        if constexpr (std::is_same_v<T, float>)
            return element != element;
        else
            return is_missing_key(encode_key(element));
    }

    __device__ Value encode_key(T element) const
    {
        if constexpr (std::is_same_v<T, float>)
            return ht_encode_key32(order, __float_as_int(element)) ^ inversion;
        else
            return ht_encode_key64(order, element) ^ inversion;
    }

    template <int COUNT>
    __device__ __forceinline__ bool map_input(const T (&elements)[COUNT],
                                              Value (&keys)[COUNT]) const
    {
        if constexpr (std::is_same_v<T, float>)
            if (!has_nan(elements)) {
#pragma unroll
                for (int i = 0; i < COUNT; i++) {
                    /* Removes the NaN test from encode_key. */
                    __builtin_assume((__float_as_int(elements[i]) & INT32_MAX) <= 0x7f800000);
                    keys[i] = encode_key(elements[i]);
                }
                return false;
            }
        bool has_missing = false;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            keys[i] = encode_key(elements[i]);
            has_missing |= is_missing_key(keys[i]);
        }
        return has_missing;
    }

    __device__ bool reads_output() const
    {
        return false;
    }

    __device__ bool is_correction_run() const
    {
        return false;
    }

    template <int COUNT> __device__ bool are_results_regular(const Value (&)[COUNT]) const
    {
        return true;
    }

    __device__ T map_regular_output(Value key) const
    {
        if constexpr (std::is_same_v<T, float>)
            __builtin_assume((key ^ inversion) != ht_get_missing_key32(order));
        return decode_key(key);
    }

    template <int COUNT>
    __device__ __forceinline__ void map_output(const Value (&keys)[COUNT], unsigned missing_bits,
                                               T (&elements)[COUNT]) const
    {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            elements[i] =
                decode_key(keeps_missing && missing_bits >> i & 1 ? get_missing_key() : keys[i]);
    }

    __device__ T decode_key(Value key) const
    {
        if constexpr (std::is_same_v<T, float>)
            return __int_as_float(ht_decode_key32(order, key ^ inversion));
        else
            return ht_decode_key64(order, key ^ inversion);
    }
};

/* Calls queue(policy) with the RankPolicy for the dtype of `pass`. */
template <typename Queue>
void dispatch_rank_policy(const ht_pass &pass, const ht_array_view &in, const ht_array_view &out,
                          Queue queue)
{
    if (pass.dtype == HT_F32)
        queue(RankPolicy<float>(pass, in, out));
    else
        queue(RankPolicy<int64_t>(pass, in, out));
}

} // namespace ht
#endif

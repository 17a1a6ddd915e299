/* A block's stable radix sort of any number of items, in shared or device memory. */
#ifndef HT_KERNELS_CUDA_RANK_BLOCK_SORT_CUH
#define HT_KERNELS_CUDA_RANK_BLOCK_SORT_CUH

#include "kernels/cuda/grid.cuh"

namespace ht
{

template <typename Key> struct alignas(2 * sizeof(Key)) SortItem {
    Key key;
    uint32_t position;
};

/* It must lie in shared memory. Each warp takes one contiguous part of the items. */
template <int WARPS> struct alignas(16) BlockSort {
    static constexpr int digit_bits = 8, digit_count = 1 << digit_bits;
    static_assert(WARPS * WARP >= digit_count);

    int offsets[WARPS][digit_count];
    int digit_offsets[digit_count];

    /* Turns each warp's counts into its offsets within the digit, and sets `digit_offsets`. */
    __device__ void scan_counts()
    {
        constexpr int lane_digits = digit_count / WARP;
        if (threadIdx.x < digit_count) {
            int total = 0;
            for (int warp = 0; warp < WARPS; warp++) {
                const int count = offsets[warp][threadIdx.x];
                offsets[warp][threadIdx.x] = total;
                total += count;
            }
            digit_offsets[threadIdx.x] = total;
        }
        __syncthreads();
        if (threadIdx.x < WARP) {
            int *totals = digit_offsets + threadIdx.x * lane_digits, end = 0;
            for (int i = 0; i < lane_digits; i++)
                end += totals[i];
            for (unsigned distance = 1; distance < WARP; distance *= 2) {
                const int before = __shfl_up_sync(ALL_LANES, end, distance);
                end += threadIdx.x >= distance ? before : 0;
            }
            for (int i = lane_digits - 1; i >= 0; i--)
                totals[i] = end -= totals[i];
        }
        __syncthreads();
    }

    template <typename Key>
    __device__ void sort_by_digit(const SortItem<Key> *from, SortItem<Key> *to, int count,
                                  int shift)
    {
        const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
        const int part = (count + WARPS * WARP - 1) / (WARPS * WARP) * WARP;
        const int start = warp * part, end = min(start + part, count);
        const int sign_flip = shift + digit_bits == 8 * sizeof(Key) ? digit_count / 2 : 0;
        const auto get_digit = [&](Key key) {
            return (int)(key >> shift & (digit_count - 1)) ^ sign_flip;
        };
        int *next = offsets[warp];
        for (int digit = lane; digit < digit_count; digit += WARP)
            next[digit] = 0;
        __syncwarp();
#pragma unroll 4
        for (int i = start + lane; i < end; i += WARP)
            atomicAdd(&next[get_digit(from[i].key)], 1);
        __syncthreads();
        scan_counts();

        SortItem<Key> upcoming = from[min(start + lane, count - 1)];
        for (int first = start; first < end; first += WARP) {
            const SortItem<Key> item = upcoming;
            upcoming = from[min(first + WARP + lane, count - 1)];
            const bool is_active = first + lane < end;
            const int digit = get_digit(item.key);
            unsigned peers = __ballot_sync(ALL_LANES, is_active); /* the lanes with this digit */
#pragma unroll
            for (int bit = 0; bit < digit_bits; bit++) {
                const unsigned set = __ballot_sync(ALL_LANES, digit >> bit & 1);
                peers &= digit >> bit & 1 ? set : ~set;
            }
            const int before = __popc(peers & ((1U << lane) - 1)), offset = next[digit];
            __syncwarp();
            if (is_active) {
                to[digit_offsets[digit] + offset + before] = item;
                if (before == 0)
                    next[digit] = offset + __popc(peers);
            }
            __syncwarp();
        }
        __syncthreads();
    }

    /* Swaps the two pointers as needed, so that `items` holds the result. Digits that are the same
     * in all keys are skipped. */
    template <typename Key>
    __device__ void sort_items(SortItem<Key> *&items, SortItem<Key> *&spare, int count)
    {
        Key varying_bits = 0;
        const Key first_key = items[0].key;
#pragma unroll 4
        for (int i = threadIdx.x; i < count; i += WARPS * WARP)
            varying_bits |= items[i].key ^ first_key;
#pragma unroll 1
        for (int shift = 0; shift < 8 * (int)sizeof(Key); shift += digit_bits) {
            if (!__syncthreads_or((varying_bits >> shift & (digit_count - 1)) != 0))
                continue;
            sort_by_digit(items, spare, count, shift);
            SortItem<Key> *sorted = spare;
            spare = items;
            items = sorted;
        }
    }
};

} // namespace ht
#endif

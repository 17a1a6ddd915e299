/* The classes of tap list that the fused kernel is instantiated for. Each has launch parameters and
 *
 *     supports_count(count)       whether it handles `count` taps, at most `max_count`
 *     count_leading_cols(count)   columns of the shared tile before the first window
 *     convolve_line(...)          one thread's results along an axis */
#ifndef HT_CUDA_TAPS_LISTS_CUH
#define HT_CUDA_TAPS_LISTS_CUH

#include "kernels/cuda/taps/convolve.cuh"
#include "kernels/cuda/taps/shared_tile.cuh"

namespace ht
{

enum Axis { ALONG_X, ALONG_Y };

template <typename T, int MAX_COUNT> struct BasicLists {
    using Element = T;
    static constexpr int max_count = MAX_COUNT, blocks_per_sm = sizeof(T) == sizeof(float) ? 4 : 3;
    static constexpr Cache cache = Cache::second_level;
    static constexpr bool axes_share_code = false;

    /* The preferred shared memory carveout, in percent of an SM's L1 and shared memory. */
    static int get_shared_percent(int)
    {
        return 100;
    }

    static constexpr __host__ __device__ int count_leading_cols(int)
    {
        return 0;
    }
};

/* Common odd lengths, each fully unrolled. */
template <int MIN_COUNT, int MAX_COUNT> struct OddLists : BasicLists<float, MAX_COUNT> {
    static constexpr int blocks_per_sm = MAX_COUNT <= 33 ? 5 : 4;
    static constexpr Cache cache = Cache::first_level;

    static bool supports_count(int count)
    {
        return count % 2 == 1 && count >= MIN_COUNT && count <= MAX_COUNT;
    }

    /* On an H100, 85% allows five blocks per SM and 71% four, which is faster for long,
     * memory-bound segments. */
    static int get_shared_percent(int count_y)
    {
        return count_y > 17 && count_y <= 25 ? 71 : 85;
    }

    static constexpr __host__ __device__ int count_leading_cols(int count)
    {
        return count_aligning_cols(count);
    }

    template <Axis AXIS, typename Cursor>
    static __device__ __forceinline__ void convolve_line(int count, Sums<float> &sums,
                                                         Cursor cursor, const float *taps)
    {
        static_assert(count_leading_cols(MAX_COUNT) == 0,
                      "the shared tile has no leading columns at MAX_COUNT taps");
        initialize_sums(sums);
        dispatch_constant<MIN_COUNT, MAX_COUNT, 2>(count, [&](auto known) {
            constexpr int size = decltype(known)::value;
            add_unrolled_taps<size, AXIS == ALONG_X ? count_leading_cols(size) : 0>(sums, cursor,
                                                                                    taps);
        });
    }
};

/* Any length up to one block of taps. */
template <typename T, int MAX_COUNT> struct SingleBlockLists : BasicLists<T, MAX_COUNT> {
    static bool supports_count(int count)
    {
        return count <= MAX_COUNT;
    }

    template <Axis, typename Cursor>
    static __device__ __forceinline__ void convolve_line(int count, Sums<T> &sums, Cursor cursor,
                                                         const T *taps)
    {
        static_assert(MAX_COUNT <= HT_TAP_BLOCK);
        accumulate_taps(count, sums, cursor, taps);
    }
};

/* The axes share code: two unrolled blocks would overflow the instruction cache. */
struct Radius32Lists : BasicLists<float, HT_TAP_BLOCK + 1> {
    static constexpr bool axes_share_code = true;

    static bool supports_count(int count)
    {
        return count == max_count;
    }

    static __device__ __forceinline__ void
    convolve_line(int, Sums<float> &sums, RingCursor<float> cursor, const float *taps)
    {
        accumulate_tap_block(sums, cursor, taps);
        add_single_tap(sums, cursor, taps);
    }
};

/* The widest windows that benefit from fusion: one full block and a short second one. */
struct TwoBlockLists : BasicLists<float, HT_TAP_BLOCK + 17> {
    static constexpr int blocks_per_sm = 3;
    static constexpr bool axes_share_code = true;

    /* In this range both axes span the same number of chunks, as shared code requires. */
    static bool supports_count(int count)
    {
        return count > HT_TAP_BLOCK + 1 && count <= max_count;
    }

    static __device__ __forceinline__ void
    convolve_line(int count, Sums<float> &sums, RingCursor<float> cursor, const float *taps)
    {
        Sums<float> second;
        accumulate_tap_block(sums, cursor, taps);
        initialize_sums(second);
        dispatch_constant<2, max_count - HT_TAP_BLOCK, 1>(count - HT_TAP_BLOCK, [&](auto rest) {
            add_unrolled_taps<decltype(rest)::value>(second, cursor, taps);
        });
        add_sums(sums, second);
    }
};

} // namespace ht
#endif

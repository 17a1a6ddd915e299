/* One thread's 16 results along a line of elements in shared memory, for any number of taps.
 *
 * A tap list cannot be zero-padded, because a zero tap turns an infinity into NaN. It is split into
 * runs instead, with unrolled code for every run length. The taps must be uniform across the block:
 * they then stay in uniform registers, which avoids register bank conflicts in the FMAs. */
#ifndef HT_CUDA_TAPS_CONVOLVE_CUH
#define HT_CUDA_TAPS_CONVOLVE_CUH

#include "kernels/cuda/tile.cuh"

namespace ht
{

constexpr int CHUNK = 16;

template <typename T> using Sums = T[CHUNK];

/* A cursor advances along a pack-aligned line, one chunk at a time. */
template <typename T> struct LineCursor {
    const T *current;

    __device__ const T *get_chunk() const
    {
        return current;
    }

    __device__ void advance_chunk()
    {
        current += CHUNK;
    }
};

/* Reads chunk offsets from a table, which is cheaper than computing the wrap-around. */
template <typename T> struct RingCursor {
    const T *ring;
    const int *byte_offset;

    __device__ const T *get_chunk() const
    {
        return reinterpret_cast<const T *>(reinterpret_cast<const char *>(ring) + *byte_offset);
    }

    __device__ void advance_chunk()
    {
        byte_offset++;
    }
};

template <typename T> __device__ __forceinline__ void initialize_sums(Sums<T> &sums)
{
#pragma unroll
    for (T &sum : sums)
        sum = -T(0);
}

template <typename T> __device__ __forceinline__ void add_sums(Sums<T> &sums, const Sums<T> &terms)
{
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
        sums[i] += terms[i];
}

/* The columns before a centred window that round its halo up to whole packs of float32. */
constexpr __host__ __device__ int count_aligning_cols(int tap_count)
{
    return -(tap_count / 2) & (Pack<float>::size - 1);
}

struct KeepElement {
    template <typename T> __device__ T operator()(T element) const
    {
        return element;
    }
};

/* The first window starts LEADING elements into the chunk. Each element is loaded once and
 * accumulated into every result that uses it. */
template <int TAPS, int LEADING = 0, typename T, typename Cursor, typename Map = KeepElement>
__device__ __forceinline__ void add_unrolled_taps(Sums<T> &partials, Cursor cursor, const T *taps,
                                                  Map map_input = {})
{
#pragma unroll
    for (int first = 0; first < LEADING + CHUNK + TAPS - 1; first += Pack<T>::size) {
        if (first > 0 && first % CHUNK == 0)
            cursor.advance_chunk();
        const Pack<T> pack = *reinterpret_cast<const Pack<T> *>(cursor.get_chunk() + first % CHUNK);
#pragma unroll
        for (int element = 0; element < Pack<T>::size; element++) {
            const T value = map_input(pack.elements[element]);
#pragma unroll
            for (int result = 0; result < CHUNK; result++)
                if (const int tap = first + element - LEADING - result; tap >= 0 && tap < TAPS)
                    partials[result] = fma(taps[tap], value, partials[result]);
        }
    }
}

/* Calls use(count) with `count` as a compile-time constant: one of MIN_COUNT, MIN_COUNT + STEP,
 * ..., MAX_COUNT. */
template <int MIN_COUNT, int MAX_COUNT, int STEP, typename Use>
__device__ __forceinline__ void dispatch_constant(int count, Use use)
{
    constexpr int middle = MIN_COUNT + (MAX_COUNT - MIN_COUNT) / STEP / 2 * STEP;
    if constexpr (MIN_COUNT == MAX_COUNT)
        use(std::integral_constant<int, MIN_COUNT>());
    else if (count <= middle)
        dispatch_constant<MIN_COUNT, middle, STEP>(count, use);
    else
        dispatch_constant<middle + STEP, MAX_COUNT, STEP>(count, use);
}

/* Advances `cursor` and `taps` past `run_count` runs of RUN_TAPS taps. */
template <int RUN_TAPS, typename T, typename Cursor>
__device__ __forceinline__ void add_tap_runs(int run_count, Sums<T> &partials, Cursor &cursor,
                                             const T *&taps)
{
#pragma unroll 1
    for (int run_index = 0; run_index < run_count; run_index++, taps += RUN_TAPS) {
        add_unrolled_taps<RUN_TAPS>(partials, cursor, taps);
#pragma unroll
        for (int chunk = 0; chunk < RUN_TAPS / CHUNK; chunk++)
            cursor.advance_chunk();
    }
}

/* Computes the partial sums of `count` taps, at most HT_TAP_BLOCK. */
template <typename T, typename Cursor>
__device__ __forceinline__ void accumulate_taps(int count, Sums<T> &partials, Cursor cursor,
                                                const T *taps)
{
    initialize_sums(partials);
    add_tap_runs<CHUNK>((unsigned)(count - 1) / CHUNK, partials, cursor, taps);
    dispatch_constant<1, CHUNK, 1>((unsigned)(count - 1) % CHUNK + 1, [&](auto last) {
        add_unrolled_taps<decltype(last)::value>(partials, cursor, taps);
    });
}

/* Computes the partial sums of HT_TAP_BLOCK taps, and advances `cursor` and `taps` past them. */
template <typename T, typename Cursor>
__device__ __forceinline__ void accumulate_tap_block(Sums<T> &partials, Cursor &cursor,
                                                     const T *&taps)
{
    constexpr int run_index = sizeof(T) == sizeof(float) ? HT_TAP_BLOCK : CHUNK;
    initialize_sums(partials);
    add_tap_runs<run_index>(HT_TAP_BLOCK / run_index, partials, cursor, taps);
}

/* Adds the last tap of a list whose length is a multiple of HT_TAP_BLOCK plus 1. */
template <typename T, typename Cursor>
__device__ __forceinline__ void add_single_tap(Sums<T> &sums, Cursor cursor, const T *tap)
{
    Sums<T> products;
    initialize_sums(products);
    add_unrolled_taps<1>(products, cursor, tap);
    add_sums(sums, products);
}

} // namespace ht
#endif

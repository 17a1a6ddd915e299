/* Chooses the kernel of a median or percentile. Those here take the medians of rectangles of up to
 * 32 elements, by selection networks in registers. */
#include "kernels/cuda/rank/launchers.cuh"
#include "kernels/cuda/rank/median.cuh"
#include "kernels/cuda/rank/sort.cuh"
#include "kernels/cuda/window/rank_policy.cuh"
#include "kernels/cuda/window/reshape.cuh"
#include "kernels/cuda/window/stencil.cuh"

namespace ht
{
namespace
{

/* Returns the median of the first `count` keys; CAPACITY is even. Missing and unused keys are
 * replaced alternately by the lowest and highest key, which keeps the median at CAPACITY / 2. */
template <typename Policy, typename Key, int CAPACITY>
__device__ __forceinline__ Key select_median(const Policy &policy, Key (&keys)[CAPACITY], int count,
                                             bool is_near_missing)
{
    Key filler = Policy::lowest;
    bool has_missing = false;
    if (is_near_missing)
#pragma unroll
        for (int i = 0; i < CAPACITY; i++)
            if (i < count && policy.is_missing_key(keys[i])) {
                keys[i] = filler;
                filler = ~filler;
                has_missing = true;
            }
#pragma unroll
    for (int i = CAPACITY - 1; i >= 0; i--)
        if (i >= count)
            keys[i] = (CAPACITY - 1 - i) % 2 ? ~filler : filler;
    sort_keys(keys);
    return has_missing && !policy.skips_missing ? policy.get_missing_key() : keys[CAPACITY / 2];
}

/* Any window of up to CAPACITY elements. Each output is selected independently. */
template <int CAPACITY> struct GeneralMedian {
    static constexpr int max_rows = MAX_RECTANGLE_SIDE, max_cols = MAX_RECTANGLE_SIDE;
    static constexpr bool is_fixed = false;

    int count;
    int offsets[CAPACITY] = {}; /* into the tile */

    explicit GeneralMedian(const ht_pass &pass) : count(pass.y.size * pass.x.size)
    {
        for (int i = 0; i < count; i++)
            offsets[i] = i / pass.x.size * stencil_pitch<GeneralMedian> + i % pass.x.size;
    }

    template <typename Policy, typename Elements, typename Store>
    __device__ __forceinline__ void apply_window(const Policy &policy, Elements elements,
                                                 bool has_missing, Store store) const
    {
        constexpr int batch_size = CAPACITY <= 8 ? 32 / CAPACITY : 1;
#pragma unroll 1
        for (int first = 0; first < STRIP; first += batch_size) {
            typename Policy::Value keys[CAPACITY], medians[batch_size];
#pragma unroll
            for (int row = 0; row < batch_size; row++) {
#pragma unroll
                for (int i = 0; i < CAPACITY; i++)
                    keys[i] = elements(first + row, offsets[i]);
                medians[row] = select_median(policy, keys, count, has_missing);
            }
            store(first, medians);
        }
    }
};

template <int SIZE, typename Elements, typename Key>
__device__ __forceinline__ void sort_row(Elements elements, int row, Key (&line)[SIZE])
{
#pragma unroll
    for (int col = 0; col < SIZE; col++)
        line[col] = elements(row, col);
    if constexpr (SIZE == 3) {
        HT_SORT_3(ORDER, line)
    } else {
        HT_SORT_5(ORDER, line)
    }
}

template <typename Elements, typename Key>
__device__ __forceinline__ void select_medians_of_9(Elements elements, Key (&medians)[STRIP])
{
    Key lines[STRIP + 2][3];
    sort_row(elements, 0, lines[0]);
    sort_row(elements, 1, lines[1]);
#pragma unroll
    for (int i = 0; i < STRIP; i += 2) {
        sort_row(elements, i + 2, lines[i + 2]);
        sort_row(elements, i + 3, lines[i + 3]);
        medians[i] = HT_MEDIAN_OF_9(min, max, lines[i + 1], lines[i + 2], lines[i]);
        medians[i + 1] = HT_MEDIAN_OF_9(min, max, lines[i + 1], lines[i + 2], lines[i + 3]);
    }
}

template <typename Key, int HALF>
__device__ __forceinline__ void merge_keys(const Key (&a)[HALF], const Key (&b)[HALF],
                                           Key (&merged)[2 * HALF])
{
#pragma unroll
    for (int i = 0; i < HALF; i++) {
        merged[i] = a[i];
        merged[HALF + i] = b[i];
    }
    if constexpr (HALF == 5) {
        HT_MERGE_5_5(ORDER, merged)
    } else {
        HT_MERGE_10_10(ORDER, merged)
    }
}

/* pairs[p] merges lines 2p + 1 and 2p + 2. Outputs 2p and 2p + 1 share it and the next. */
template <typename Elements, typename Key>
__device__ __forceinline__ void select_medians_of_25(Elements elements, Key (&medians)[STRIP])
{
    Key lines[STRIP + 4][5], pairs[STRIP / 2 + 1][10];
#pragma unroll
    for (int row = 0; row < 4; row++)
        sort_row(elements, row, lines[row]);
    merge_keys(lines[1], lines[2], pairs[0]);
#pragma unroll
    for (int i = 0; i < STRIP; i += 2) {
        Key merged_20[20];
        sort_row(elements, i + 4, lines[i + 4]);
        merge_keys(lines[i + 3], lines[i + 4], pairs[i / 2 + 1]);
        merge_keys(pairs[i / 2], pairs[i / 2 + 1], merged_20);
        medians[i] = HT_RANK_OF_25(min, max, 12, merged_20, lines[i]);
        sort_row(elements, i + 5, lines[i + 5]);
        medians[i + 1] = HT_RANK_OF_25(min, max, 12, merged_20, lines[i + 5]);
    }
}

/* Uses the networks of kernels/common/network.h, except in tiles with missing values. */
template <int SIZE> struct SquareMedian : SquareWindow<SIZE> {
    template <typename Policy, typename Elements, typename Store>
    __device__ __forceinline__ void apply_window(const Policy &policy, Elements elements,
                                                 bool has_missing, Store store) const
    {
        if (has_missing)
            return apply_with_missing(policy, elements, store);
        typename Policy::Value medians[STRIP];
        if constexpr (SIZE == 3)
            select_medians_of_9(elements, medians);
        else
            select_medians_of_25(elements, medians);
        store(0, medians);
    }

    template <typename Policy, typename Elements, typename Store>
    __device__ __forceinline__ void apply_with_missing(const Policy &policy, Elements elements,
                                                       Store store) const
    {
#pragma unroll 1
        for (int row = 0; row < STRIP; row++) {
            typename Policy::Value keys[SIZE * SIZE + 1] = {};
#pragma unroll
            for (int i = 0; i < SIZE * SIZE; i++)
                keys[i] = elements(row + i / SIZE, i % SIZE);
            const typename Policy::Value median[] = {
                select_median(policy, keys, SIZE * SIZE, true)};
            store(row, median);
        }
    }
};

void dispatch_pass(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                   const ht_array_view &out)
{
    const int count = pass.y.size * pass.x.size;
    dispatch_rank_policy(pass, in, out, [&](const auto &policy) {
        if (pass.has_percentile || count > 32)
            launch_large_median(launch, pass, in, out);
        else if (is_square(pass, 3))
            launch_stencil(launch, policy, SquareMedian<3>());
        else if (is_square(pass, 5))
            launch_stencil(launch, policy, SquareMedian<5>());
        else if (count <= 4)
            launch_stencil(launch, policy, GeneralMedian<4>(pass));
        else if (count <= 8)
            launch_stencil(launch, policy, GeneralMedian<8>(pass));
        else if (count <= 16)
            launch_stencil(launch, policy, GeneralMedian<16>(pass));
        else
            launch_stencil(launch, policy, GeneralMedian<32>(pass));
    });
}

} // namespace

void launch_median(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                   const ht_array_view &out)
{
    if (!pass.footprint && !ht_pass_filters_z(&pass) &&
        ht_max(pass.y.size, pass.x.size) <= MAX_RECTANGLE_SIDE)
        launch_reshaped(dispatch_pass, launch, pass, in, out);
    else if (has_cube_network(pass))
        launch_cube_median(launch, pass, in, out);
    else if (fits_registers(pass))
        launch_sorted_windows(launch, pass, in, out);
    else
        launch_ordinal(launch, pass, in, out);
}

} // namespace ht

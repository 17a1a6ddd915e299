/* Medians of cubes, by the networks of common/network.h. Each thread slides one window along z.
 *
 * In a tile with missing values, those of a thread alternate between the lowest and the highest
 * key, so that those of a window cancel except for at most one. Two runs with opposite parity put
 * that one on either side, and the greater of their results is the median. */
#include "kernels/cuda/rank/sort.cuh"
#include "kernels/cuda/rank/tiles.cuh"

namespace ht
{
namespace
{

constexpr int MAX_FRAMES = 36; /* of a tile's inputs, in whole batches */

template <int SIZE> struct Cube {
    static constexpr int rows = SIZE == 3 ? 8 : 4, cols = WARP;
    static constexpr int threads = rows * cols;
    static constexpr int input_rows = rows + SIZE - 1, pitch = cols + SIZE - 1;
};

template <typename T> constexpr int tile_frames = sizeof(T) == 4 ? 32 : 16;

/* Like load_tile, but each thread maps a position in the plane once, and loads it from all frames.
 * `frame_starts` lies in shared memory. */
template <int SIZE, typename T, typename Key>
__device__ __forceinline__ bool load_planes(const Tiling<T> &tiling, const OutputTile<T> &outputs,
                                            int64_t *frame_starts, Key *keys)
{
    constexpr int batch_size = SIZE == 3 ? 9 : 12, pitch = Cube<SIZE>::pitch;
    constexpr int plane_count = Cube<SIZE>::input_rows * pitch;
    constexpr int64_t no_frame = INT64_MIN;
    const PaddedVolume<T> &source = tiling.source;
    const int frames = outputs.frames + SIZE - 1;
    if (threadIdx.x < MAX_FRAMES) {
        const int64_t offset = source.get_frame_offset(
            outputs.frame, min((int)threadIdx.x, frames - 1) - source.z_axis.before);
        frame_starts[threadIdx.x] =
            offset == HT_PADDING ? no_frame : offset * source.view.frame_stride;
    }
    __syncthreads();
    bool has_missing = false;
#pragma unroll 1
    for (int i = threadIdx.x; i < plane_count; i += Cube<SIZE>::threads) {
        const int64_t row = source.get_row_offset(outputs.y - source.y_axis.before + i / pitch);
        const int64_t col = source.get_col_offset(outputs.x - source.x_axis.before + i % pitch);
        const bool is_inside = row != HT_PADDING && col != HT_PADDING;
        const T pad = source.get_element_at_offsets(HT_PADDING, row, col);
        const T *column = source.view.get_row(0, is_inside ? row : 0) + (is_inside ? col : 0);
#pragma unroll 1
        for (int first = 0; first < frames; first += batch_size) {
            T elements[batch_size];
            Key mapped[batch_size];
#pragma unroll
            for (int z = 0; z < batch_size; z++) {
                const int64_t start = frame_starts[first + z];
                elements[z] = is_inside && start != no_frame ? __ldg(column + start) : pad;
            }
            has_missing |= tiling.policy.map_input(elements, mapped);
#pragma unroll
            for (int z = 0; z < batch_size; z++)
                if (first + z < frames)
                    keys[(first + z) * plane_count + i] = mapped[z];
        }
    }
    return __syncthreads_or(has_missing);
}

template <typename T, int SIZE> struct Column {
    using Key = typename RankPolicy<T>::Value;
    static constexpr int area = SIZE * SIZE;

    const Tiling<T> &tiling;
    const OutputTile<T> &outputs;
    const Key *corner;
    int y, x;
    bool has_missing;
    int run;
    Key filler;              /* for the next missing value */
    unsigned missing_planes; /* bit i is set if the plane i before the last has a missing value */

    __device__ __forceinline__ void sort_plane(int z, Key *plane)
    {
#pragma unroll
        for (int i = 0; i < area; i++)
            plane[i] =
                corner[(z * Cube<SIZE>::input_rows + i / SIZE) * Cube<SIZE>::pitch + i % SIZE];
        if (has_missing) {
            missing_planes <<= 1;
#pragma unroll
            for (int i = 0; i < area; i++)
                if (plane[i] == RankPolicy<T>::highest) {
                    plane[i] = filler;
                    filler = ~filler;
                    missing_planes |= 1;
                }
        }
        if constexpr (SIZE == 3) {
            HT_SORT_9(ORDER, plane)
        } else {
            HT_SORT_25(ORDER, plane)
        }
    }

    /* For the window that ends with the last plane sorted. The first of two runs leaves its keys in
     * the output. */
    __device__ __forceinline__ void store_median(int z, const Key *candidates, const Key *plane)
    {
        Key median;
        HT_SELECT_MEDIAN(min, max, area, candidates, plane, median)
        if (z >= outputs.frames)
            return;
        if (has_missing) {
            Key *stored = (Key *)tiling.get_output(outputs, z, y, x);
            if (run == 0) {
                *stored = median;
                return;
            }
            if (tiling.policy.skips_missing)
                median = max(median, *stored);
            else if (missing_planes % (1U << SIZE) != 0)
                median = RankPolicy<T>::highest;
        }
        tiling.store_key(outputs, z, y, x, median, has_missing);
    }
};

template <int COUNT, typename Key>
__device__ __forceinline__ void copy_keys(Key *to, const Key *from)
{
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        to[i] = from[i];
}

/* The two windows from frame z on share planes z + 1 and z + 2. */
template <typename T> __device__ __forceinline__ void select_medians(Column<T, 3> &column)
{
    typename Column<T, 3>::Key top[9], upper[9], lower[9], shared[18];
    const auto *candidates = shared + HT_FIRST_CANDIDATE_OF_27;
    column.sort_plane(0, top);
    column.sort_plane(1, upper);
#pragma unroll 1
    for (int z = 0; z < column.outputs.frames; z += 2) {
        column.sort_plane(z + 2, lower);
        copy_keys<9>(shared, upper);
        copy_keys<9>(shared + 9, lower);
        HT_MERGE(ORDER, shared, 0, 9, 9, 4)
        column.store_median(z, candidates, top);
        copy_keys<9>(top, lower);
        column.sort_plane(z + 3, upper);
        column.store_median(z + 1, candidates, upper);
    }
}

/* The two windows from frame z on share planes z + 1 to z + 4, which come as two merged pairs. The
 * first two rounds only fill the registers, which keeps the loop within the instruction cache. */
template <typename T> __device__ __forceinline__ void select_medians(Column<T, 5> &column)
{
    typename Column<T, 5>::Key top[25] = {}, next_top[25] = {}, upper[25] = {}, pair[50] = {};
#pragma unroll 1
    for (int z = -4; z < column.outputs.frames; z += 2) {
        typename Column<T, 5>::Key lower[25], shared[100];
        const auto *candidates = shared + HT_FIRST_CANDIDATE_OF_125;
        column.sort_plane(z + 4, lower);
        copy_keys<50>(shared, pair);
        copy_keys<25>(pair, upper);
        copy_keys<25>(pair + 25, lower);
        HT_MERGE(ORDER, pair, 0, 25, 25, 5)
        if (z >= 0) {
            copy_keys<50>(shared + 50, pair);
            HT_MERGE(ORDER, shared, 0, 50, 50, 6)
            column.store_median(z, candidates, top);
        }
        copy_keys<25>(top, next_top);
        copy_keys<25>(next_top, lower);
        column.sort_plane(z + 5, upper);
        if (z >= 0)
            column.store_median(z + 1, candidates, upper);
    }
}

template <typename T, int SIZE>
__global__ void __launch_bounds__(Cube<SIZE>::threads, SIZE == 3 && sizeof(T) == 4 ? 3 : 2)
    cube_median_kernel(const __grid_constant__ Tiling<T> tiling)
{
    using Key = typename Tiling<T>::Key;
    int64_t *frame_starts = get_shared_memory<int64_t>();
    Key *keys = (Key *)(frame_starts + MAX_FRAMES);
    const int y = threadIdx.x / WARP, x = threadIdx.x % WARP;
    tiling.for_each_tile([&](const OutputTile<T> &outputs) {
        const bool has_missing = load_planes<SIZE>(tiling, outputs, frame_starts, keys);
        if (y >= outputs.rows || x >= outputs.cols)
            return;
#pragma unroll 1
        for (int run = has_missing && tiling.policy.skips_missing ? 0 : 1; run < 2; run++) {
            Column<T, SIZE> column = {
                tiling,      outputs, keys + y * Cube<SIZE>::pitch + x,   y, x,
                has_missing, run,     RankPolicy<T>::highest ^ -(Key)run, 0};
            select_medians(column);
        }
    });
}

template <int SIZE, typename T>
void launch_cube(Launch &launch, const RankPolicy<T> &policy, const ht_pass &pass,
                 const ht_array_view &in, const ht_array_view &out)
{
    using Size = Cube<SIZE>;
    const Tiling<T> tiling(policy, pass, in, out,
                           ht_make_rank_tile(&pass, tile_frames<T>, Size::rows, Size::cols));
    launch.enqueue_kernel(cube_median_kernel<T, SIZE>, tiling.get_block_count(), Size::threads,
                          MAX_FRAMES * sizeof(int64_t) + tiling.tile.element_count * sizeof(T),
                          tiling);
}

} // namespace

bool has_cube_network(const ht_pass &pass)
{
    const int size = pass.z.size;
    return !pass.footprint && !pass.has_percentile && pass.y.size == size && pass.x.size == size &&
           (size == 3 || (size == 5 && pass.dtype == HT_F32));
}

void launch_cube_median(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                        const ht_array_view &out)
{
    if (pass.z.size == 5)
        launch_cube<5>(launch, RankPolicy<float>(pass, in, out), pass, in, out);
    else
        dispatch_rank_policy(pass, in, out, [&](const auto &policy) {
            launch_cube<3>(launch, policy, pass, in, out);
        });
}

} // namespace ht

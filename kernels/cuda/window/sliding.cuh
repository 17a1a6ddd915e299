/* Both axes of a box or a maximum in one kernel, for windows of up to about 128 elements.
 *
 * A block slides down a strip of 128 columns, 16 rows per step. The rows are stored in a shared
 * tile, where each thread reduces one group along x. Those results are stored in a ring buffer as
 * tall as the window, where each thread reduces one group along y. Meanwhile the next step's rows
 * load into registers. Pitches are odd, so that neither direction has bank conflicts. */
#ifndef HT_KERNELS_CUDA_WINDOW_SLIDING_CUH
#define HT_KERNELS_CUDA_WINDOW_SLIDING_CUH

#include "kernels/cuda/window/group.cuh"

namespace ht
{

constexpr int SLIDING_COLS = 128; /* and threads per block */
constexpr int RING_PITCH = SLIDING_COLS + 1, RING_SLOT = GROUP * RING_PITCH;

struct SlidingWindow {
    Groups down, across;
    int tile_pitch;
    int ring_slots;         /* of 16 rows each; covers one group's windows */
    int segment_groups = 0; /* groups along y per block */

    SlidingWindow(const ht_region &out, const ht_axis &y, const ht_axis &x)
        : down(out.rows), across(out.cols),
          tile_pitch((SLIDING_COLS + (int)ht_max(x.size, GROUP)) | 1),
          ring_slots((int)ht_ceil_div(y.size + GROUP - 1, GROUP))
    {
    }

    size_t count_shared_elements() const
    {
        return (size_t)GROUP * tile_pitch + (size_t)ring_slots * RING_SLOT;
    }
};

/* A core in shared memory is at most one run of blocks. */
template <typename Reduction, typename Line, typename T>
__device__ __forceinline__ T reduce_core_elements(const Reduction &reduction, const Line &line,
                                                  int blocks, T last)
{
    T core = reduction.get_identity();
#pragma unroll 1
    for (int block = 1; block <= blocks; block++) {
        T elements[GROUP];
        line.read_group(block * GROUP, elements);
        core = reduction.combine_partials(core, accumulate_group(reduction, elements));
    }
    return reduction.combine_partials(core, last);
}

template <typename T> struct SharedTileRow {
    const T *start;

    __device__ void read_group(int first, T (&elements)[GROUP]) const
    {
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            elements[i] = start[first + i];
    }

    template <typename Reduction>
    __device__ T reduce_core(const Reduction &reduction, int blocks, T last) const
    {
        return reduce_core_elements(reduction, *this, blocks, last);
    }
};

template <typename T> struct RingColumn {
    const T *column;
    int oldest, slots;

    __device__ const T *get_slot(int age) const
    {
        const int index = oldest + age;
        return column + (index < slots ? index : index - slots) * RING_SLOT;
    }

    __device__ void read_group(int first, T (&elements)[GROUP]) const
    {
        __builtin_assume(first >= 0);
        const int skipped = first % GROUP;
        const T *unwrapped = get_slot(first / GROUP) + skipped * RING_PITCH;
        if (skipped == 0 || oldest + first / GROUP != slots - 1) {
#pragma unroll
            for (int i = 0; i < GROUP; i++)
                elements[i] = unwrapped[i * RING_PITCH];
            return;
        }
        const T *wrapped = unwrapped - slots * RING_SLOT;
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            elements[i] = (skipped + i < GROUP ? unwrapped : wrapped)[i * RING_PITCH];
    }

    template <typename Reduction>
    __device__ T reduce_core(const Reduction &reduction, int blocks, T last) const
    {
        return reduce_core_elements(reduction, *this, blocks, last);
    }
};

/* One thread's column of the shared tile, prefetched into registers. */
template <typename Policy> struct SharedTileColumn {
    int col;
    int64_t offset;
    typename Policy::Element elements[GROUP];

    __device__ SharedTileColumn(const Policy &policy, int64_t left, int col)
        : col(col), offset(policy.in.get_col_offset(left + col))
    {
    }

    __device__ __forceinline__ void fetch_rows(const Policy &policy, int64_t frame, int64_t y)
    {
        const auto &in = policy.in;
        const auto *column = in.view.get_row(frame, 0) + offset;
        const bool is_in_view = offset != HT_PADDING;
        if (in.contains_rows(y, GROUP)) {
            column += (y - in.view.region.rows.start) * in.view.row_stride;
#pragma unroll
            for (int i = 0; i < GROUP; i++, column += in.view.row_stride)
                elements[i] = is_in_view ? __ldg(column) : in.x_pad;
            return;
        }
        /* At an edge each lane maps one row index, and the warp exchanges them by shuffles. */
        const int64_t row = in.get_row_offset(y + threadIdx.x % GROUP);
        const int64_t own_step = row * in.view.row_stride;
        const unsigned padded_rows = __ballot_sync(ALL_LANES, row == HT_PADDING);
#pragma unroll
        for (int i = 0; i < GROUP; i++) {
            const auto *from = column + __shfl_sync(ALL_LANES, own_step, i);
            elements[i] = is_in_view && !(padded_rows >> i & 1) ? __ldg(from)
                          : is_in_view                          ? in.y_pad
                                                                : in.x_pad;
        }
    }

    /* Returns true if an element is missing. */
    __device__ __forceinline__ bool
    store_to_tile(const Policy &policy, typename Policy::Value *shared_tile, int pitch) const
    {
        typename Policy::Value values[GROUP];
        const bool has_missing = policy.map_input(elements, values);
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            shared_tile[i * pitch + col] = values[i];
        return has_missing;
    }
};

/* Each thread loads one column of the strip, and at most one of the halo to its right. */
template <typename Policy> struct SharedTileLoader {
    int halo;
    SharedTileColumn<Policy> strip_column, halo_column;

    __device__ SharedTileLoader(const Policy &policy, int64_t left)
        : halo(policy.in.x_axis.size - 1), strip_column(policy, left, threadIdx.x),
          halo_column(policy, left, SLIDING_COLS + min((int)threadIdx.x, halo - 1))
    {
    }

    __device__ __forceinline__ void fetch_rows(const Policy &policy, int64_t frame, int64_t y)
    {
        strip_column.fetch_rows(policy, frame, y);
        if ((int)threadIdx.x / WARP * WARP < halo)
            halo_column.fetch_rows(policy, frame, y);
    }

    __device__ __forceinline__ bool
    store_to_tile(const Policy &policy, typename Policy::Value *shared_tile, int pitch) const
    {
        bool has_missing = strip_column.store_to_tile(policy, shared_tile, pitch);
        if ((int)threadIdx.x < halo)
            has_missing |= halo_column.store_to_tile(policy, shared_tile, pitch);
        return has_missing;
    }
};

template <typename Reduction, typename T>
__device__ __forceinline__ void reduce_shared_tile(const Reduction &reduction, int size,
                                                   const T *shared_tile, int pitch, T *ring_slot)
{
    const int row = threadIdx.x % GROUP, col = threadIdx.x / GROUP * GROUP;
    T results[GROUP];
    reduce_group(reduction, SharedTileRow<T>{shared_tile + row * pitch + col}, size, results);
#pragma unroll
    for (int i = 0; i < GROUP; i++)
        ring_slot[row * RING_PITCH + col + i] = results[i];
}

template <typename Policy, typename Reduction>
__device__ __forceinline__ void
reduce_segment(const Policy &policy, const Reduction &along_y, const Reduction &along_x,
               const SlidingWindow &sliding, Position first, int groups)
{
    using Value = typename Policy::Value;
    const ht_axis &y_axis = policy.in.y_axis, &x_axis = policy.in.x_axis;
    Value *ring = get_shared_memory<Value>(), *shared_tile = ring + sliding.ring_slots * RING_SLOT;
    SharedTileLoader<Policy> loader(policy, first.x - x_axis.before);
    const int lead = sliding.ring_slots - 1, steps = groups + lead;
    int slot = 0, last_step_near_missing = -1;

#pragma unroll 1
    for (int step = -1; step < steps; step++) {
        if (step >= 0 &&
            __syncthreads_or(loader.store_to_tile(policy, shared_tile, sliding.tile_pitch)))
            last_step_near_missing = step + lead;
        if (step + 1 < steps)
            loader.fetch_rows(policy, first.frame, first.y - y_axis.before + (step + 1) * GROUP);
        if (step < 0)
            continue;
        reduce_shared_tile(along_x, x_axis.size, shared_tile, sliding.tile_pitch,
                           ring + slot * RING_SLOT);
        __syncthreads();
        slot = slot == lead ? 0 : slot + 1;
        if (step < lead)
            continue;
        Value results[GROUP];
        const RingColumn<Value> column = {ring + threadIdx.x, slot, sliding.ring_slots};
        reduce_group(along_y, column, y_axis.size, results);
        store_column(policy, {first.frame, first.y + (step - lead) * GROUP, first.x + threadIdx.x},
                     step <= last_step_near_missing, results);
    }
}

template <typename Policy, typename Reduction>
__global__ void __launch_bounds__(SLIDING_COLS, sizeof(typename Policy::Value) == 4 ? 4 : 2)
    sliding_window_kernel(const __grid_constant__ Policy policy, const Reduction along_y,
                          const Reduction along_x, const SlidingWindow sliding,
                          const ht_shape tiles)
{
    if (policy.can_skip_kernel())
        return;
    for_each_tile(tiles, [&](int64_t frame, int64_t segment, int64_t strip) {
        const int64_t group = segment * sliding.segment_groups;
        const Position first = {frame, sliding.down.origin + group * GROUP,
                                sliding.across.origin + strip * SLIDING_COLS};
        reduce_segment(policy, along_y, along_x, sliding, first,
                       (int)ht_min(sliding.segment_groups, sliding.down.count - group));
    });
}

/* Each segment first spends steps on filling its ring buffer. This chooses a whole number of waves
 * of blocks, at least 1 and as many as keep that overhead small. */
inline int choose_segment_groups(const SlidingWindow &sliding, int64_t strip_count,
                                 int resident_blocks)
{
    const int64_t min_segment_groups = 8 * sliding.ring_slots;
    const int64_t waves =
        ht_max(1, strip_count * sliding.down.count / (resident_blocks * min_segment_groups));
    const int64_t segments = ht_max(1, waves * resident_blocks / strip_count);
    return (int)ht_ceil_div(sliding.down.count, segments);
}

template <typename Policy> bool fits_sliding_window(const Launch &launch, const Policy &policy)
{
    const SlidingWindow sliding(policy.out.region, policy.in.y_axis, policy.in.x_axis);
    return ht_max(policy.in.y_axis.size, policy.in.x_axis.size) - 1 <= SLIDING_COLS &&
           sliding.count_shared_elements() * sizeof(typename Policy::Value) <=
               launch.device.shared_bytes;
}

template <typename Policy, typename Reduction>
void launch_sliding_window(Launch &launch, const Policy &policy, const Reduction &along_y,
                           const Reduction &along_x)
{
    const auto kernel = sliding_window_kernel<Policy, Reduction>;
    SlidingWindow sliding(policy.out.region, policy.in.y_axis, policy.in.x_axis);
    const size_t shared_bytes = sliding.count_shared_elements() * sizeof(typename Policy::Value);
    const int64_t frames = policy.out.region.frames.count;
    const int64_t strip_count = ht_ceil_div(sliding.across.count * GROUP, SLIDING_COLS);
    sliding.segment_groups =
        choose_segment_groups(sliding, frames * strip_count,
                              launch.count_resident_blocks(kernel, SLIDING_COLS, shared_bytes));
    const ht_shape tiles = {frames, ht_ceil_div(sliding.down.count, sliding.segment_groups),
                            strip_count};
    launch.enqueue_kernel(kernel, make_grid(tiles, policy.get_max_blocks(launch.device)),
                          SLIDING_COLS, shared_bytes, policy, along_y, along_x, sliding, tiles);
}

} // namespace ht
#endif

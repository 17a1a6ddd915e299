/* A box or a maximum of any size, one axis at a time, through global memory.
 *
 * The sums of blocks of 16 elements, and of every run of 16 blocks, are computed first and shared
 * by all groups whose core contains them. A core of 8193 elements then needs fewer than 50 terms,
 * for 16 outputs. */
#ifndef HT_CUDA_WINDOW_WIDE_CUH
#define HT_CUDA_WINDOW_WIDE_CUH

#include "kernels/cuda/window/lines.cuh"

namespace ht
{

/* A batch of lines in one direction, and their block and run sums. Block b starts at the first
 * window of group b, and run b starts at block b. */
template <typename Direction, typename Reduction> struct AxisPass {
    using Value = typename Direction::Value;

    Direction direction;
    Reduction reduction;
    int size;
    ht_interval lines;
    int64_t block_count;
    Value *d_blocks, *d_runs;

    /* Adjacent lanes access adjacent sums. */
    __device__ int64_t get_index(GroupIndex index) const
    {
        const int64_t line = index.line - lines.start;
        return Direction::has_line_per_lane ? index.group * lines.count + line
                                            : line * block_count + index.group;
    }

    /* Combines `count` sums with stride `step`, starting at `index`. */
    __device__ Value combine_partials(const Value *sums, GroupIndex index, int count,
                                      int step) const
    {
        Value total = reduction.get_identity();
#pragma unroll 4
        for (int i = 0; i < count; i++, index.group += step)
            total = reduction.combine_partials(total, __ldg(sums + get_index(index)));
        return total;
    }

    __host__ __device__ ht_shape get_tile_counts(int64_t groups) const
    {
        const int64_t across = Direction::has_line_per_lane ? lines.count : groups;
        const int64_t down = Direction::has_line_per_lane ? groups : lines.count;
        return {1, ht_ceil_div(down, WIDE_WARPS), ht_ceil_div(across, WARP)};
    }

    /* Calls work(index, is_in_range) for this thread's groups, among the first `groups` of every
     * line. Lanes past the last line repeat it. */
    template <typename Work>
    __device__ __forceinline__ void for_each_group(int64_t groups, Work work) const
    {
        if (direction.policy.can_skip_kernel())
            return;
        for_each_tile(get_tile_counts(groups), [&](int64_t, int64_t tile_row, int64_t tile_col) {
            const int64_t across = tile_col * WARP + threadIdx.x % WARP;
            const int64_t down = tile_row * WIDE_WARPS + threadIdx.x / WARP;
            if constexpr (Direction::has_line_per_lane) {
                if (down < groups)
                    work(GroupIndex{lines.start + ht_min(across, lines.count - 1), down},
                         across < lines.count);
            } else if (down < lines.count) {
                work(GroupIndex{lines.start + down, across}, across < groups);
            }
        });
    }
};

template <typename AxisPass> struct WideLine {
    using Value = typename AxisPass::Value;

    const AxisPass &axis_pass;
    GroupIndex index;
    bool is_in_range;

    __device__ __forceinline__ void read_group(int first, Value (&elements)[GROUP]) const
    {
        axis_pass.direction.read_group(index, first, elements);
    }

    template <typename Reduction>
    __device__ Value reduce_core(const Reduction &reduction, int blocks, Value last) const
    {
        if (!is_in_range)
            return last;
        const int runs = blocks / GROUP;
        const GroupIndex first = {index.line, index.group + 1};
        const GroupIndex after_runs = {index.line, first.group + runs * GROUP};
        const Value last_run = reduction.combine_partials(
            axis_pass.combine_partials(axis_pass.d_blocks, after_runs, blocks % GROUP, 1), last);
        return reduction.combine_partials(
            axis_pass.combine_partials(axis_pass.d_runs, first, runs, GROUP), last_run);
    }
};

template <typename AxisPass>
__global__ void __launch_bounds__(WIDE_THREADS)
    sum_blocks_kernel(const __grid_constant__ AxisPass axis_pass, const int64_t count)
{
    axis_pass.for_each_group(count, [&](GroupIndex index, bool is_in_range) {
        typename AxisPass::Value elements[GROUP];
        axis_pass.direction.read_group(index, 0, elements);
        if (is_in_range)
            axis_pass.d_blocks[axis_pass.get_index(index)] =
                accumulate_group(axis_pass.reduction, elements);
    });
}

template <typename AxisPass>
__global__ void __launch_bounds__(WIDE_THREADS)
    sum_runs_kernel(const __grid_constant__ AxisPass axis_pass, const int64_t count)
{
    axis_pass.for_each_group(count, [&](GroupIndex index, bool is_in_range) {
        if (is_in_range)
            axis_pass.d_runs[axis_pass.get_index(index)] =
                axis_pass.combine_partials(axis_pass.d_blocks, index, GROUP, 1);
    });
}

template <typename AxisPass>
__global__ void __launch_bounds__(WIDE_THREADS, sizeof(typename AxisPass::Value) == 4 ? 4 : 2)
    reduce_groups_kernel(const __grid_constant__ AxisPass axis_pass, const int64_t count)
{
    axis_pass.for_each_group(count, [&](GroupIndex index, bool is_in_range) {
        typename AxisPass::Value results[GROUP];
        reduce_group(axis_pass.reduction, WideLine<AxisPass>{axis_pass, index, is_in_range},
                     axis_pass.size, results);
        if (is_in_range || !axis_pass.direction.has_line_per_lane)
            axis_pass.direction.write_group(index, results);
    });
}

template <typename Direction, typename Reduction>
void launch_direction(Launch &launch, const Direction &direction, const Reduction &reduction,
                      int size, int64_t groups)
{
    using Value = typename Direction::Value;
    using Batch = AxisPass<Direction, Reduction>;
    /* Lines much shorter than the window have more sums than elements, so they are batched. */
    constexpr int64_t batch_sums = 1 << 25;
    const int core_blocks = size / GROUP - 1;
    const int64_t blocks = groups + ht_max(core_blocks, 0), lines = direction.count_lines();
    const int64_t batch = ht_min(lines, ht_round_up(ht_ceil_div(batch_sums, blocks), WARP));
    const Scratch block_sums(launch, core_blocks > 0 ? batch * blocks * sizeof(Value) : 0);
    const Scratch run_sums(launch, core_blocks >= GROUP ? batch * blocks * sizeof(Value) : 0);

    for (int64_t line = 0; line < lines; line += batch) {
        const Batch batch_pass = {direction,
                                  reduction,
                                  size,
                                  {line, ht_min(batch, lines - line)},
                                  blocks,
                                  (Value *)block_sums.data,
                                  (Value *)run_sums.data};
        const auto run = [&](auto kernel, int64_t count) {
            const int64_t max_blocks = direction.policy.get_max_blocks(launch.device);
            launch.enqueue_kernel(kernel, make_grid(batch_pass.get_tile_counts(count), max_blocks),
                                  WIDE_THREADS, Direction::shared_bytes, batch_pass, count);
        };
        if (batch_pass.d_blocks)
            run(sum_blocks_kernel<Batch>, blocks);
        if (batch_pass.d_runs)
            run(sum_runs_kernel<Batch>, blocks - GROUP + 1);
        run(reduce_groups_kernel<Batch>, groups);
    }
}

template <typename Policy, typename Reduction>
void launch_wide_window(Launch &launch, const Policy &policy, const Reduction &along_y,
                        const Reduction &along_x)
{
    using Value = typename Policy::Value;
    const Groups down(policy.out.region.rows), across(policy.out.region.cols);
    /* With any other edge mode, no stored result depends on a padding row. */
    const bool is_padded = policy.in.y_axis.edge == HT_CONSTANT;
    const int64_t rows = policy.in.view.region.rows.count + is_padded;
    const int64_t elements = policy.out.region.frames.count * rows * across.count * GROUP;
    const Scratch view(launch, elements * sizeof(Value)), flag(launch, sizeof(int));
    if (!flag.data ||
        !launch.check_status(cudaMemsetAsync(flag.data, 0, sizeof(int), launch.stream)))
        return;
    const Intermediate<Value> intermediate = {(Value *)view.data, (int *)flag.data, across, rows,
                                              rows - 1};
    launch_direction(launch, AlongX<Policy>{policy, intermediate}, along_x, policy.in.x_axis.size,
                     across.count);
    launch_direction(launch, AlongY<Policy>{policy, intermediate, down}, along_y,
                     policy.in.y_axis.size, down.count);
}

} // namespace ht
#endif

/* Any rank of any window; see common/ordinal.h. A block sorts a tile. Each warp then moves one
 * window along its part of a serpentine path through the tile's outputs, with its lanes spread over
 * the window's edges and over the elements of a segment. */
#include <vector>

#include "kernels/cuda/rank/block_sort.cuh"
#include "kernels/cuda/rank/tiles.cuh"

namespace ht
{
namespace
{

constexpr int WARPS = 32, THREADS = WARPS * WARP;
constexpr ht_ordinal_costs costs = {.segment = 3, .row = 1, .tile = 10000, .col_multiple = 1};
/* Up to this many inputs for each output, a tile is faster in shared than in device memory. */
constexpr double MAX_SHARED_OVERHEAD = 8;

struct Window {
    const ht_window_edge *d_edges[HT_AXIS_COUNT];
    int edge_counts[HT_AXIS_COUNT];
    int radius;                 /* of a disk or ball */
    const uint8_t *d_is_member; /* for any other footprint */
};

__device__ __forceinline__ int sum_lanes(int value)
{
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(ALL_LANES, value);
#else
    for (int distance = 1; distance < WARP; distance *= 2)
        value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
#endif
}

/* Runs along y, then steps along x, then along z, reversing at each end. */
struct Path {
    int z, y, x, y_step, x_step;

    __device__ Path(int index, int rows, int cols)
        : z(index / rows / cols), y(index % rows), x(index / rows % cols),
          y_step(index / rows % 2 ? -1 : 1), x_step(z % 2 ? -1 : 1)
    {
        y = y_step < 0 ? rows - 1 - y : y;
        x = x_step < 0 ? cols - 1 - x : x;
    }

    /* Sets the axis and direction of the move. */
    __device__ __forceinline__ void advance(int rows, int cols, int &axis, int &step)
    {
        if ((unsigned)(y + y_step) < (unsigned)rows) {
            axis = HT_ROWS;
            y += step = y_step;
            return;
        }
        y_step = -y_step;
        if ((unsigned)(x + x_step) < (unsigned)cols) {
            axis = HT_COLS;
            x += step = x_step;
            return;
        }
        x_step = -x_step;
        axis = HT_FRAMES;
        z += step = 1;
    }
};

/* One warp's window in a sorted tile. All lanes hold the same values. */
struct Search {
    const ht_rank_tile &tile;
    const Window &window;
    const uint32_t *positions; /* in sorted order; tile indices under `d_is_member` */
    const int16_t *segment_indices;
    Path path;
    int pivot = 0, below_count = 0;

    __device__ __forceinline__ int get_corner_index() const
    {
        return ht_get_tile_index(&tile, path.z, path.y, path.x);
    }

    __device__ __forceinline__ bool is_in_ball(uint32_t position) const
    {
        const int corner[] = {path.z, path.y, path.x};
        int distance = 0;
#pragma unroll
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
            const int offset =
                ht_get_coordinate(&tile, position, axis) - corner[axis] - tile.window[axis] / 2;
            distance += offset * offset;
        }
        return distance <= window.radius * window.radius;
    }

    /* A subtraction keeps the spare bit above a coordinate unless that coordinate is the lesser. */
    __device__ __forceinline__ bool is_in_box(uint32_t position) const
    {
        const uint32_t spare_bits =
            1U << 30 | 1U << (tile.shifts[HT_FRAMES] - 1) | 1U << (tile.shifts[HT_ROWS] - 1);
        const uint32_t first = ht_pack_position(&tile, path.z, path.y, path.x);
        const uint32_t last =
            first + ht_pack_position(&tile, tile.window[HT_FRAMES] - 1, tile.window[HT_ROWS] - 1,
                                     tile.window[HT_COLS] - 1);
        return ((position + (spare_bits - first)) & (last + spare_bits - position) & spare_bits) ==
               spare_bits;
    }

    __device__ __forceinline__ bool is_member(uint32_t position) const
    {
        if (window.d_is_member)
            return __ldg(window.d_is_member +
                         min(position - get_corner_index(), (uint32_t)ht_get_window_span(&tile)));
        return window.radius > 0 ? is_in_ball(position) : is_in_box(position);
    }

    /* Moves the pivot to the segment that holds `rank`, and returns that segment's members. */
    __device__ __forceinline__ uint64_t move_pivot(int rank)
    {
        static_assert(HT_SEGMENT_ELEMENTS == 2 * WARP);
        for (;;) {
            const bool moves_down = rank < below_count;
            pivot -= moves_down;
            const uint32_t *own = positions + pivot * HT_SEGMENT_ELEMENTS + threadIdx.x % WARP;
            const uint32_t first = own[0], second = own[WARP];
            const unsigned low = __ballot_sync(ALL_LANES, is_member(first));
            const unsigned high = __ballot_sync(ALL_LANES, is_member(second));
            const int count = __popc(low) + __popc(high);
            below_count -= moves_down ? count : 0;
            if (rank >= below_count + count) {
                below_count += count;
                pivot++;
            } else if (rank >= below_count) {
                return (uint64_t)high << WARP | low;
            }
        }
    }

    /* Returns the change in the members below `limit`, after a move along `axis` by `step`. */
    __device__ __forceinline__ int count_change(int axis, int step, int limit) const
    {
        const int16_t *corner =
            segment_indices + get_corner_index() - (step > 0 ? tile.strides[axis] : 0);
        const int2 *edges = (const int2 *)window.d_edges[axis];
        int change = 0;
#pragma unroll 2
        for (int i = threadIdx.x % WARP; i < window.edge_counts[axis]; i += WARP) {
            const int2 edge = __ldg(edges + i); /* entering, leaving */
            change += (corner[edge.x] < limit) - (corner[edge.y] < limit);
        }
        return step * sum_lanes(change);
    }
};

/* Returns the index of the set bit that has `below` set bits under it. */
__device__ int find_set_bit(uint64_t bits, int below)
{
    for (; below > 0; below--)
        bits &= bits - 1;
    return __ffsll((long long)bits) - 1;
}

/* Each lane keeps one of 32 consecutive results, so that all lanes finish and store them at once.
 */
template <typename T, typename Item>
__device__ __forceinline__ void follow_path(const Tiling<T> &tiling, const OutputTile<T> &outputs,
                                            Search search, const Item *items, int output_count,
                                            bool has_missing)
{
    const RankPolicy<T> &policy = tiling.policy;
    const int lane = threadIdx.x % WARP;
    int valid_count = policy.member_count, rank = policy.full_rank;
    if (has_missing) {
        int missing_count = 0;
        for (int i = tiling.tile.element_count - 1 - lane; i >= 0 && items[i].key == policy.highest;
             i -= WARP)
            missing_count += search.is_member(search.positions[i]);
        valid_count -= sum_lanes(missing_count);
        rank = policy.get_rank(valid_count);
    }
    for (int first = 0; first < output_count; first += WARP) {
        Path at = search.path;
        uint64_t members = 0;
        int segment_index = 0, remaining_rank = 0;
        for (int index = first; index < min(first + WARP, output_count); index++) {
            if (index > 0) {
                int axis, step;
                search.path.advance(outputs.rows, outputs.cols, axis, step);
                search.below_count += search.count_change(axis, step, search.pivot);
                const int change =
                    has_missing ? search.count_change(axis, step, HT_MISSING_SEGMENT) : 0;
                if (change != 0)
                    rank = policy.get_rank(valid_count += change);
            }
            const uint64_t found = rank >= 0 ? search.move_pivot(rank) : 0;
            if (index - first == lane) {
                at = search.path;
                members = found;
                segment_index = search.pivot;
                remaining_rank = rank - search.below_count;
            }
        }
        if (first + lane < output_count)
            tiling.store_key(outputs, at.z, at.y, at.x,
                             members ? items[segment_index * HT_SEGMENT_ELEMENTS +
                                             find_set_bit(members, remaining_rank)]
                                           .key
                                     : policy.highest,
                             has_missing);
    }
}

/* The workspace is two arrays of items. After the sort, the spare one holds the positions, padded
 * to whole segments with copies of the last, and then the segment indices. */
template <typename T>
__global__ void __launch_bounds__(THREADS, 1)
    ordinal_kernel(const __grid_constant__ Tiling<T> tiling, const Workspace workspace,
                   const __grid_constant__ Window window)
{
    using Key = typename Tiling<T>::Key;
    const ht_rank_tile &tile = tiling.tile;
    const int count = tile.element_count, capacity = (int)ht_round_up(count, HT_SEGMENT_ELEMENTS);
    tiling.for_each_tile([&](const OutputTile<T> &outputs) {
        SortItem<Key> *items = workspace.get_items<SortItem<Key>>(), *spare = items + capacity;
        const bool has_missing = load_tile(tiling, outputs, [&](int i, const Cursor &at, Key key) {
            items[i] = {key, ht_pack_position(&tile, at.z, at.y, at.x)};
        });
        get_shared_memory<BlockSort<WARPS>>()->sort_items(items, spare, count);

        uint32_t *positions = (uint32_t *)spare;
        int16_t *segment_indices = (int16_t *)(positions + capacity);
        for (int i = threadIdx.x; i < capacity; i += THREADS) {
            const SortItem<Key> item = items[min(i, count - 1)];
            const int index = ht_get_position_index(&tile, item.position);
            positions[i] = window.d_is_member ? index : item.position;
            if (i < count)
                segment_indices[index] = tiling.policy.is_missing_key(item.key)
                                             ? (int)HT_MISSING_SEGMENT
                                             : i / HT_SEGMENT_ELEMENTS;
        }
        __syncthreads();

        const int total = outputs.frames * outputs.rows * outputs.cols;
        const int part = (total + WARPS - 1) / WARPS, first = threadIdx.x / WARP * part;
        if (first < total)
            follow_path(
                tiling, outputs,
                {tile, window, positions, segment_indices, Path(first, outputs.rows, outputs.cols)},
                items, min(part, total - first), has_missing);
    });
}

template <typename T>
void launch_tiles(Launch &launch, const RankPolicy<T> &policy, const ht_pass &pass,
                  const ht_array_view &in, const ht_array_view &out)
{
    constexpr size_t element_bytes = 2 * sizeof(SortItem<typename Tiling<T>::Key>);
    constexpr size_t sort_bytes = sizeof(BlockSort<WARPS>);
    ht_rank_tile tile = choose_tile(pass, out, costs,
                                    (launch.device.shared_bytes - sort_bytes) / element_bytes -
                                        HT_SEGMENT_ELEMENTS);
    if (count_inputs_per_output(tile) > MAX_SHARED_OVERHEAD)
        tile = choose_tile(pass, out, costs, ht_get_max_tile_elements(&pass));

    std::vector<uint8_t> is_member(ht_get_window_span(&tile) + 1);
    std::vector<ht_window_edge> edges;
    Window window = {.radius = pass.footprint ? pass.footprint->radius : 0};
    ht_mark_members(&pass, &tile, is_member.data());
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const size_t start = edges.size();
        edges.resize(start + ht_get_max_window_edges(&pass, &tile, axis));
        window.edge_counts[axis] =
            ht_find_window_edges(&pass, &tile, is_member.data(), axis, edges.data() + start);
        edges.resize(start + window.edge_counts[axis]);
    }
    const Scratch d_edges(launch, edges.data(), edges.size() * sizeof(ht_window_edge));
    const Scratch d_is_member(launch, is_member.data(),
                              pass.footprint && window.radius == 0 ? is_member.size() : 0);
    window.d_is_member = (const uint8_t *)d_is_member.data;
    for (int axis = 0, start = 0; axis < HT_AXIS_COUNT; start += window.edge_counts[axis++])
        window.d_edges[axis] = (const ht_window_edge *)d_edges.data + start;
    launch_with_workspace(launch, ordinal_kernel<T>, THREADS, sort_bytes,
                          ht_round_up(tile.element_count, HT_SEGMENT_ELEMENTS) * element_bytes,
                          Tiling<T>(policy, pass, in, out, tile), window);
}

} // namespace

void launch_ordinal(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                    const ht_array_view &out)
{
    dispatch_rank_policy(pass, in, out,
                         [&](const auto &policy) { launch_tiles(launch, policy, pass, in, out); });
}

} // namespace ht

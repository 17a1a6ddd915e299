/* Both axes of a separable filter in one kernel.
 *
 * A block slides down one segment of a column strip, 16 rows per step. The rows and their halo are
 * loaded into a shared tile. Each thread computes 16 results along one row and stores them in
 * per-column ring buffers. Each thread then computes 16 final results along one ring buffer, while
 * the next rows load asynchronously. */
#include "kernels/cuda/taps/lists.cuh"
#include "kernels/cuda/taps/store.cuh"
#include "kernels/cuda/taps/taps.cuh"
#include "kernels/cuda/taps/tile_loader.cuh"

namespace ht
{
namespace
{

constexpr int STRIP = 128; /* columns, and threads per block */
constexpr int STEP = SHARED_TILE_ROWS;
constexpr int MAX_RING_CHUNKS = 6;

template <typename Lists>
using TileLoaderFor =
    TileLoader<typename Lists::Element, STRIP, STRIP + Lists::max_count - 1, Lists::cache>;

constexpr int count_ring_chunks(int taps)
{
    return (STEP + taps - 1 + CHUNK - 1) / CHUNK;
}

/* The shared memory layout, in elements: the tile, then the ring buffers in groups of 16. A gap of
 * one chunk between groups keeps the two halves of a warp on different banks. */
template <typename Lists, typename T = typename Lists::Element> struct Layout {
    static_assert(count_ring_chunks(Lists::max_count) <= MAX_RING_CHUNKS);
    static constexpr int tile_pitch = TileLoaderFor<Lists>::pitch;
    static constexpr int ring_pitch = get_pitch<T>(count_ring_chunks(Lists::max_count) * CHUNK);
    static constexpr int group_pitch = CHUNK * ring_pitch + CHUNK;
    static constexpr int rings_offset = SHARED_TILE_ROWS * tile_pitch;
    static constexpr size_t bytes = (rings_offset + STRIP / CHUNK * group_pitch) * sizeof(T);
};

template <typename Lists, typename T = typename Lists::Element> struct SlidingWindow {
    Padded<T> in;
    View<const T> centres;
    View<T> out;
    RunPolicy<T> run_policy;
    ht_shape tiles;
    int segment_rows, ring_chunks, leading_cols;
    int ring_order[2 * MAX_RING_CHUNKS]; /* byte offsets of the chunks, repeated twice */
    alignas(16) T taps[2][get_pitch<T>(Lists::max_count)];
};

/* The 16 threads that filter the rows of 16 columns then each filter one of those columns. */
template <typename Lists, typename T = typename Lists::Element> struct ThreadState {
    T *tile_row, *own_ring;
    T *across_rings; /* this thread's row in the group's first ring */
    int oldest = 0;  /* the ring chunk that is overwritten next */

    __device__ __forceinline__ ThreadState()
    {
        using Shared = Layout<Lists>;
        const int member = threadIdx.x % CHUNK, group = threadIdx.x / CHUNK;
        T *const rings =
            get_shared_memory<T>() + Shared::rings_offset + group * Shared::group_pitch;
        tile_row = keep_shared_address(get_shared_memory<T>() + member * Shared::tile_pitch +
                                       group * CHUNK);
        own_ring = keep_shared_address(rings + member * Shared::ring_pitch);
        across_rings = keep_shared_address(rings + member);
    }

    /* On return the ring buffers are readable and the shared tile may be overwritten. */
    __device__ __forceinline__ void store_to_rings(const Sums<T> &sums, int ring_chunks)
    {
        scatter_elements({across_rings + oldest * CHUNK, Layout<Lists>::ring_pitch}, sums, CHUNK);
        oldest = oldest + 1 == ring_chunks ? 0 : oldest + 1;
        __syncthreads();
    }
};

/* Convolves along x and calls after_x_pass(). If that returns true, the ring buffers are full, and
 * it also convolves along y. */
template <typename Lists, typename T, typename AfterXPass>
__device__ __forceinline__ void convolve_axes(const SlidingWindow<Lists, T> &sliding,
                                              const ThreadState<Lists> &state, Sums<T> &sums,
                                              AfterXPass after_x_pass)
{
    if constexpr (Lists::axes_share_code) {
        const T *line = state.tile_row;
        int first_chunk = 0, taps_offset = 0;
#pragma unroll 1
        for (;;) {
            Lists::convolve_line(taps_offset ? sliding.in.y_axis.size : sliding.in.x_axis.size,
                                 sums, {line, sliding.ring_order + first_chunk},
                                 (const T *)((const char *)sliding.taps + taps_offset));
            if (taps_offset != 0 || !after_x_pass())
                break;
            line = state.own_ring;
            first_chunk = state.oldest;
            taps_offset += sizeof sliding.taps[ALONG_X];
        }
    } else {
        Lists::template convolve_line<ALONG_X>(
            sliding.in.x_axis.size, sums, LineCursor<T>{state.tile_row}, sliding.taps[ALONG_X]);
        if (after_x_pass())
            Lists::template convolve_line<ALONG_Y>(
                sliding.in.y_axis.size, sums,
                RingCursor<T>{state.own_ring, sliding.ring_order + state.oldest},
                sliding.taps[ALONG_Y]);
    }
}

/* `row` and `first_col` are relative to the start of the output. */
template <typename Lists, typename T>
__device__ __forceinline__ void filter_segment(const SlidingWindow<Lists, T> &sliding,
                                               int64_t frame, int64_t row, int64_t first_col)
{
    const ht_region &region = sliding.out.region;
    const ht_axis &y = sliding.in.y_axis, &x = sliding.in.x_axis;
    const int rows = keep_in_register((int)ht_min(sliding.segment_rows, region.rows.count - row));
    const int in_rows = rows + y.size - 1, warm_up_rows = (sliding.ring_chunks - 1) * STEP;
    TileLoaderFor<Lists> loader(sliding.in,
                                {frame, region.rows.start + row - y.before,
                                 region.cols.start + first_col - x.before - sliding.leading_cols,
                                 in_rows, sliding.leading_cols + STRIP + x.size - 1});
    ThreadState<Lists> state;
    const int64_t col = first_col + threadIdx.x;
    const int own_rows = keep_in_register(col < region.cols.count ? rows : 0);
    T *to = keep_global_address(sliding.out.get_row(frame, row) + col);

    loader.fetch_rows(0);
#pragma unroll 1
    for (int top = 0; top < rows + warm_up_rows; top += STEP) {
        const int done = top - warm_up_rows;
        Sums<T> sums;
        wait_for_shared_tile(sliding.run_policy, Layout<Lists>::tile_pitch);
        convolve_axes(sliding, state, sums, [&] {
            state.store_to_rings(sums, sliding.ring_chunks);
            if (top + STEP < in_rows)
                loader.fetch_rows(top + STEP);
            return done >= 0;
        });
        if (done < 0)
            continue;
        if (done < own_rows)
            store_results(sliding.run_policy, sums, own_rows - done, {to, sliding.out.row_stride},
                          [&] { return get_column(sliding.centres, frame, row + done, col); });
        to += STEP * sliding.out.row_stride;
    }
}

template <typename Lists>
__global__ void __launch_bounds__(STRIP, Lists::blocks_per_sm)
    filter_fused(const __grid_constant__ SlidingWindow<Lists> sliding)
{
    if (sliding.run_policy.can_skip_kernel())
        return;
    for_each_tile(sliding.tiles, [&](int64_t frame, int64_t segment, int64_t strip) {
        filter_segment(sliding, frame, segment * sliding.segment_rows, strip * STRIP);
    });
}

/* Short segments give the best bandwidth, because concurrent blocks stay adjacent and their halos
 * are cached. But each segment first spends `warm_up_rows` on filling its ring buffers, so for
 * taller windows the rows are divided evenly over a few waves of blocks. Strips that share output
 * sectors must stay in step, so their segments are shorter. */
int choose_segment_rows(const ht_array_view &out, int warm_up_rows, int resident_blocks)
{
    constexpr int sector_bytes = 32;
    const ht_shape strips = count_tiles(out.region, 1, STRIP);
    const int64_t rows_per_block = ht_ceil_div(ht_shape_count_elements(strips), resident_blocks);
    if (warm_up_rows <= STEP)
        return (int)ht_min(3 * STEP, ht_round_up(rows_per_block, STEP));
    const bool shares_sectors = out.row_stride * ht_dtype_get_size(out.dtype) % sector_bytes != 0;
    const int target_rows = (shares_sectors ? 12 : 32) * warm_up_rows;
    const int64_t wave_count = ht_max(1, (rows_per_block + target_rows / 2) / target_rows);
    return (int)ht_round_up(ht_ceil_div(rows_per_block, wave_count), STEP);
}

template <typename Lists>
SlidingWindow<Lists> plan_sliding_window(const TapsWork &work, int resident_blocks)
{
    using T = typename Lists::Element;
    const ht_pass &pass = work.pass;
    SlidingWindow<Lists> sliding = {Padded<T>(pass, work.in), View<const T>(work.centres),
                                    View<T>(work.out)};
    sliding.ring_chunks = count_ring_chunks(pass.y.size);
    sliding.segment_rows =
        choose_segment_rows(work.out, (sliding.ring_chunks - 1) * STEP, resident_blocks);
    sliding.tiles = count_tiles(work.out.region, sliding.segment_rows, STRIP);
    sliding.leading_cols = Lists::count_leading_cols(pass.x.size);
    for (int i = 0; i < HT_COUNT(sliding.ring_order); i++)
        sliding.ring_order[i] = i % sliding.ring_chunks * CHUNK * sizeof(T);
    memcpy(sliding.taps[ALONG_X], pass.taps_x.rounded, pass.x.size * sizeof(T));
    memcpy(sliding.taps[ALONG_Y], pass.taps_y.rounded, pass.y.size * sizeof(T));
    return sliding;
}

template <typename Lists> bool try_launch_fused(Launch &launch, const TapsWork &work)
{
    using T = typename Lists::Element;
    constexpr size_t shared_bytes = Layout<Lists>::bytes;
    if (!Lists::supports_count(work.pass.x.size) || !Lists::supports_count(work.pass.y.size) ||
        shared_bytes > launch.device.shared_bytes)
        return false;
    const auto kernel = filter_fused<Lists>;
    launch.check_status(cudaFuncSetAttribute((const void *)kernel,
                                             cudaFuncAttributePreferredSharedMemoryCarveout,
                                             Lists::get_shared_percent(work.pass.y.size)));
    const int resident_blocks = launch.count_resident_blocks(kernel, STRIP, shared_bytes);
    SlidingWindow<Lists> sliding = plan_sliding_window<Lists>(work, resident_blocks);
    for_each_taps_run<T>(launch, work.pass, work.in, [&](const RunPolicy<T> &run_policy) {
        if constexpr (std::is_same_v<T, float>)
            if (run_policy.run != Run::unmasked && can_merge_correction_runs(launch, work.pass)) {
                if (run_policy.run == Run::valid_sum)
                    launch_correction_runs(launch, work, run_policy);
                return;
            }
        sliding.run_policy = run_policy;
        launch.enqueue_kernel(kernel, make_run_grid(run_policy.run, sliding.tiles, resident_blocks),
                              STRIP, shared_bytes, sliding);
    });
    return true;
}

} // namespace

bool launch_fused(Launch &launch, const TapsWork &work)
{
    if (work.pass.dtype == HT_F64)
        return try_launch_fused<SingleBlockLists<double, 17>>(launch, work) ||
               try_launch_fused<SingleBlockLists<double, HT_TAP_BLOCK>>(launch, work);
    return try_launch_fused<OddLists<1, 33>>(launch, work) ||
           try_launch_fused<OddLists<35, 49>>(launch, work) ||
           try_launch_fused<SingleBlockLists<float, HT_TAP_BLOCK>>(launch, work) ||
           try_launch_fused<Radius32Lists>(launch, work) ||
           try_launch_fused<TwoBlockLists>(launch, work);
}

} // namespace ht

/* A separable filter one axis at a time, for windows too large to fuse.
 *
 * One kernel filters along rows and stores its results transposed, so it serves both axes: from the
 * input to scratch, then from scratch to the output. */
#include "kernels/cuda/taps/convolve.cuh"
#include "kernels/cuda/taps/shared_tile.cuh"
#include "kernels/cuda/taps/store.cuh"
#include "kernels/cuda/taps/taps.cuh"

namespace ht
{
namespace
{

constexpr int THREADS = 256;
constexpr int TILES_PER_GROUP = 4;                                        /* shared tiles */
constexpr int RESULTS_PER_ITERATION = THREADS / SHARED_TILE_ROWS * CHUNK; /* per row */
constexpr int LONG_LINE = 32 * RESULTS_PER_ITERATION;
constexpr int PARAMETER_TAP_BYTES = 3072; /* kernel parameters are limited to 4 KiB in total */

/* The results and taps that one load of the shared tile covers. The tile must fit in 64 KiB. */
template <typename T>
constexpr int SEGMENT_LENGTH = (sizeof(T) == 4 ? 2 : 1) * RESULTS_PER_ITERATION;
template <typename T> constexpr int TAPS_PER_TILE = (sizeof(T) == 4 ? 5 : 3) * HT_TAP_BLOCK;

template <typename T> struct AxisPass {
    Padded<T> in;        /* row indices start at 0 */
    bool has_pad_column; /* the last element of each row is its padding value */
    View<T> out;         /* transposed: its rows are the input's columns */
    View<const T> centres;
    RunPolicy<T> load_policy, store_policy;
    int pitch;
    const T *d_taps; /* nullptr unless the list is too long for `taps` */
    alignas(16) T taps[PARAMETER_TAP_BYTES / sizeof(T)];
};

template <typename T>
__device__ __forceinline__ void load_shared_tile(const AxisPass<T> &axis_pass, Tile tile)
{
    const Padded<T> &in = axis_pass.in;
    const int64_t stride = in.view.row_stride;
    T *const shared_tile = get_shared_memory<T>();
    const bool contains_rows = tile.y + SHARED_TILE_ROWS <= in.y_axis.length;
    if (contains_rows && has_whole_packs(in, tile.frame, tile.x, tile.cols)) {
        const T *from = keep_global_address(in.get_address(tile.frame, tile.y, tile.x) +
                                            get_first_pack_offset<T>(stride));
        T *to = keep_shared_address(shared_tile + get_first_pack_offset<T>(axis_pass.pitch));
        constexpr int cols_per_iteration = WARP * Pack<T>::size;
#pragma unroll 1
        for (int col = get_first_pack_offset<T>(0); col < tile.cols;
             col += cols_per_iteration, to += cols_per_iteration, from += cols_per_iteration)
            copy_packs<THREADS, Cache::second_level>(to, axis_pass.pitch, from, stride);
        return;
    }
#pragma unroll 1
    for (int col = threadIdx.x; col < tile.cols; col += THREADS) {
        int64_t offset = in.get_col_offset(tile.x + col);
        if (offset == HT_PADDING && axis_pass.has_pad_column)
            offset = in.view.region.cols.count;
        if (contains_rows && offset != HT_PADDING)
            copy_interior_column(shared_tile + col, axis_pass.pitch,
                                 in.view.get_row(tile.frame, tile.y) + offset, stride);
        else
            copy_padded_column(shared_tile + col, axis_pass.pitch, in, tile.frame, tile.y, offset);
    }
}

template <typename T>
__device__ __forceinline__ void add_tap_blocks(int count, Sums<T> &sums, LineCursor<T> cursor,
                                               const T *taps)
{
    Sums<T> partials;
#pragma unroll 1
    for (; count >= HT_TAP_BLOCK; count -= HT_TAP_BLOCK) {
        accumulate_tap_block(partials, cursor, taps);
        add_sums(sums, partials);
    }
    if (count == 1) {
        add_single_tap(sums, cursor, taps);
    } else if (count > 1) {
        accumulate_taps(count, partials, cursor, taps);
        add_sums(sums, partials);
    }
}

/* Filters 16 rows from `y`, for the segment of results that begins at output row `start`. */
template <bool LONG_LIST, typename T>
__device__ __forceinline__ void filter_segment(const AxisPass<T> &axis_pass, int64_t frame,
                                               int64_t y, int64_t start)
{
    const int size = axis_pass.in.x_axis.size, line = threadIdx.x % SHARED_TILE_ROWS;
    const int length =
        keep_in_register((int)ht_min(SEGMENT_LENGTH<T>, axis_pass.out.region.rows.count - start));
    const int64_t x = axis_pass.out.region.rows.start + start - axis_pass.in.x_axis.before;
    const int offset = threadIdx.x / SHARED_TILE_ROWS * CHUNK;
    const int own_length =
        keep_in_register(y + line < axis_pass.out.region.cols.count ? length - offset : 0);
    T *const elements =
        keep_shared_address(get_shared_memory<T>() + line * axis_pass.pitch + offset);
    T *to = keep_global_address(axis_pass.out.get_row(frame, start + offset) + y + line);
#pragma unroll 1
    for (int done = 0; done < length;
         done += RESULTS_PER_ITERATION, to += RESULTS_PER_ITERATION * axis_pass.out.row_stride) {
        Sums<T> sums;
        initialize_sums(sums);
#pragma unroll 1
        for (int first = 0; first < size; first += TAPS_PER_TILE<T>) {
            const int taps = min(size - first, TAPS_PER_TILE<T>);
            const bool is_whole = taps == size; /* if so, the tile is loaded only once */
            if (done == 0 || !is_whole) {
                __syncthreads();
                load_shared_tile(axis_pass,
                                 {frame, y, x + done + first, SHARED_TILE_ROWS,
                                  (is_whole ? length : RESULTS_PER_ITERATION) + taps - 1});
                wait_for_shared_tile(axis_pass.load_policy, axis_pass.pitch);
            }
            add_tap_blocks(taps, sums, {elements + (is_whole ? done : 0)},
                           (LONG_LIST ? axis_pass.d_taps : axis_pass.taps) + first);
        }
        if (done < own_length)
            store_results(axis_pass.store_policy, sums, own_length - done,
                          {to, axis_pass.out.row_stride}, [&] {
                              return get_column(axis_pass.centres, frame, start + offset + done,
                                                y + line);
                          });
    }
}

/* Concurrent blocks process a group of adjacent tiles, so that they store whole cache lines, and
 * adjacent segments, so that their halos are cached. */
template <bool LONG_LIST, typename T>
__global__ void __launch_bounds__(THREADS, LONG_LIST || sizeof(T) == 8 ? 2 : 4)
    filter_lines(const __grid_constant__ AxisPass<T> axis_pass, const ht_shape tiles)
{
    if (axis_pass.load_policy.can_skip_kernel() || axis_pass.store_policy.can_skip_kernel())
        return;
    for_each_tile(tiles, [&](int64_t frame, int64_t tile_group, uint64_t index) {
        const int64_t y =
            (tile_group * TILES_PER_GROUP + index % TILES_PER_GROUP) * SHARED_TILE_ROWS;
        if (y < axis_pass.out.region.cols.count)
            filter_segment<LONG_LIST>(axis_pass, frame, y,
                                      index / TILES_PER_GROUP * SEGMENT_LENGTH<T>);
    });
}

/* Copies `taps` to device memory if they do not fit in AxisPass::taps. */
template <typename T>
Scratch upload_long_taps(Launch &launch, const ht_axis &axis, const ht_weights &taps)
{
    const size_t bytes = axis.size * sizeof(T);
    return Scratch(launch, taps.rounded, bytes > PARAMETER_TAP_BYTES ? bytes : 0);
}

/* Describes a pass along the rows of `in` with the window `axis`. Rows past the end of `in` are
 * padding. */
template <typename T>
AxisPass<T> make_axis_pass(const ht_pass &pass, const ht_axis &axis, const ht_weights &taps,
                           const Scratch &d_taps, const ht_array_view &in, const ht_array_view &out)
{
    static_assert(SHARED_TILE_ROWS * get_pitch<T>(SEGMENT_LENGTH<T> + TAPS_PER_TILE<T>) *
                      sizeof(T) <=
                  64 << 10);
    AxisPass<T> axis_pass = {Padded<T>(pass, in), false, View<T>(out)};
    axis_pass.in.view.region.rows.start = 0;
    axis_pass.in.y_axis = {in.region.rows.count, 1, 0, HT_CONSTANT};
    axis_pass.in.x_axis = axis;
    axis_pass.pitch =
        get_pitch<T>(SEGMENT_LENGTH<T> + (int)ht_min(axis.size, TAPS_PER_TILE<T>) - 1);
    axis_pass.d_taps = (const T *)d_taps.data;
    if (axis.size * sizeof(T) <= sizeof axis_pass.taps)
        memcpy(axis_pass.taps, taps.rounded, axis.size * sizeof(T));
    return axis_pass;
}

/* `rows` is relative to the start of the output. */
template <typename T>
void launch_rows(Launch &launch, AxisPass<T> axis_pass, Run run, ht_interval rows)
{
    axis_pass.out.data = axis_pass.out.get_row(0, rows.start);
    axis_pass.centres.data = axis_pass.centres.get_row(0, rows.start);
    ht_region &region = axis_pass.out.region;
    region.rows = {region.rows.start + rows.start, rows.count};
    const ht_shape tiles = {region.frames.count,
                            ht_ceil_div(region.cols.count, TILES_PER_GROUP * SHARED_TILE_ROWS),
                            ht_ceil_div(rows.count, SEGMENT_LENGTH<T>) * TILES_PER_GROUP};
    const auto kernel = axis_pass.d_taps ? filter_lines<true, T> : filter_lines<false, T>;
    const size_t shared_bytes = SHARED_TILE_ROWS * axis_pass.pitch * sizeof(T);
    const int resident_blocks = launch.count_resident_blocks(kernel, THREADS, shared_bytes);
    launch.enqueue_kernel(kernel, make_run_grid(run, tiles, resident_blocks), THREADS, shared_bytes,
                          axis_pass, tiles);
}

/* For long lines a short prefix is launched separately, so that the windows of all other segments
 * start on a pack boundary. */
template <typename T> void launch_axis_pass(Launch &launch, const AxisPass<T> &axis_pass, Run run)
{
    const ht_interval rows = axis_pass.out.region.rows;
    const int64_t first_element = (uintptr_t)axis_pass.in.view.data / sizeof(T) + rows.start -
                                  axis_pass.in.x_axis.before - axis_pass.in.view.region.cols.start;
    const int64_t prefix_count = rows.count < LONG_LINE ? 0 : -first_element & (Pack<T>::size - 1);
    if (prefix_count > 0)
        launch_rows(launch, axis_pass, run, {0, prefix_count});
    launch_rows(launch, axis_pass, run, {prefix_count, rows.count - prefix_count});
}

/* Each scratch row contains one column's results, followed by the result for a row of padding. */
template <typename T> void launch_typed_axes(Launch &launch, const TapsWork &work)
{
    const ht_pass &pass = work.pass;
    ht_array_view transposed = {
        nullptr, pass.dtype, {work.in.region.frames, work.out.region.cols, work.in.region.rows}};
    const int64_t cols = transposed.region.cols.count + 1;
    transposed.row_stride = cols < SEGMENT_LENGTH<T> ? cols : ht_round_up(cols, WARP);
    transposed.frame_stride = transposed.region.rows.count * transposed.row_stride;
    const Scratch scratch(launch,
                          transposed.region.frames.count * transposed.frame_stride * sizeof(T));
    transposed.data = scratch.data;
    ht_array_view with_padding = transposed;
    with_padding.region.cols.count = cols;

    const Scratch d_taps_x = upload_long_taps<T>(launch, pass.x, pass.taps_x);
    const Scratch d_taps_y = upload_long_taps<T>(launch, pass.y, pass.taps_y);
    AxisPass<T> rows =
        make_axis_pass<T>(pass, pass.x, pass.taps_x, d_taps_x, work.in, with_padding);
    AxisPass<T> columns =
        make_axis_pass<T>(pass, pass.y, pass.taps_y, d_taps_y, transposed, work.out);
    columns.has_pad_column = true;
    columns.centres = View<const T>(work.centres);
    for_each_taps_run<T>(launch, pass, work.in, [&](const RunPolicy<T> &run_policy) {
        rows.load_policy = columns.store_policy = run_policy;
        launch_axis_pass(launch, rows, run_policy.run);
        launch_axis_pass(launch, columns, run_policy.run);
    });
}

} // namespace

void launch_axes(Launch &launch, const TapsWork &work)
{
    if (work.pass.dtype == HT_F64)
        launch_typed_axes<double>(launch, work);
    else
        launch_typed_axes<float>(launch, work);
}

} // namespace ht

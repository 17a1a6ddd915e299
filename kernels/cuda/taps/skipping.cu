/* Both correction runs of small taps in one kernel. A block loads its tile once, filters the valid
 * elements, and filters their weights only if the tile has a missing element. */
#include "kernels/cuda/taps/small_tile.cuh"
#include "kernels/cuda/taps/store.cuh"
#include "kernels/cuda/taps/taps.cuh"

namespace ht
{
namespace
{

using namespace small_tile;
using SharedMemory = Buffers<1>;

struct SkippingTaps {
    Padded<float> in;
    View<float> out;
    RunPolicy<float> run_policy;
    ht_shape tiles;
    float taps_x[MAX_TAPS], taps_y[MAX_TAPS];
};

/* Not inlined, so that its index arithmetic does not add to the caller's register pressure. */
__device__ __noinline__ void load_elements(const Padded<float> &in, Tile tile)
{
    constexpr int rows_per_step = THREADS / INPUT_COLS;
    const int col = threadIdx.x % INPUT_COLS;
    if (col >= tile.cols || threadIdx.x >= rows_per_step * INPUT_COLS)
        return;
    const int64_t col_offset = in.get_col_offset(tile.x + col);
    const bool contains_rows = in.contains_rows(tile.y, tile.rows);
    for (int row = threadIdx.x / INPUT_COLS; row < tile.rows; row += rows_per_step) {
        float *to = &get_shared_memory<SharedMemory>()->inputs[0][row][col];
        const int64_t row_offset = contains_rows ? tile.y + row - in.view.region.rows.start
                                                 : in.get_row_offset(tile.y + row);
        if (row_offset == HT_PADDING || col_offset == HT_PADDING)
            *to = in.get_element_at_offsets(tile.frame, row_offset, col_offset);
        else
            __pipeline_memcpy_async(to, in.view.get_row(tile.frame, row_offset) + col_offset,
                                    sizeof(float));
    }
}

/* The tile's columns are whole packs. */
__device__ __forceinline__ void load_tile(const Padded<float> &in, Tile tile)
{
    const int row = threadIdx.x / LOADERS_PER_ROW, first = threadIdx.x % LOADERS_PER_ROW * PACK;
    if (!in.contains_rows(tile.y, tile.rows) ||
        !has_whole_packs(in, tile.frame, tile.x, tile.cols)) {
        load_elements(in, tile);
    } else if (row < tile.rows) {
        float *to = keep_shared_address(&get_shared_memory<SharedMemory>()->inputs[0][row][first]);
        const float *from =
            keep_global_address(in.get_address(tile.frame, tile.y + row, tile.x + first));
#pragma unroll
        for (int col = 0; col < INPUT_COLS; col += LOAD_STEP)
            if (col < TILE_COLS || first + col < tile.cols)
                copy_pack<Cache::first_level>(to + col, from + col);
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
}

/* `top` and `left` are relative to the output. */
__device__ __forceinline__ void filter_tile(const SkippingTaps &pass, int64_t frame, int64_t top,
                                            int64_t left)
{
    const ht_axis &y = pass.in.y_axis, &x = pass.in.x_axis;
    const ht_region &region = pass.out.region;
    const int leading_cols = count_aligning_cols(x.size), input_rows = TILE_ROWS + y.size - 1;
    load_tile(pass.in, {frame, region.rows.start + top - y.before,
                        region.cols.start + left - x.before - leading_cols, input_rows,
                        (leading_cols + TILE_COLS + x.size - 1 + PACK - 1) / PACK * PACK});
    SharedMemory &shared = *get_shared_memory<SharedMemory>();
    const ThreadAddresses own(shared);
    bool is_any_missing = false;
    filter_along_x(x.size, pass.taps_x, own.input_chunk, own.row_chunk, [&](float element) {
        is_any_missing |= element != element;
        return element != element ? 0 : element;
    });
    const bool has_missing =
        __syncthreads_or(is_any_missing && threadIdx.x % INPUT_ROWS < input_rows);
    if (has_missing)
        filter_along_x(x.size, pass.taps_x, own.input_chunk, own.row_chunk + BUFFER_STRIDE,
                       [](float element) { return element != element ? 0.0f : 1.0f; });
    const int row = threadIdx.x / TILE_COLS * RESULTS, col = threadIdx.x % TILE_COLS;
    float sums[RESULTS], weights[RESULTS], centres[RESULTS];
    filter_along_y(y.size, pass.taps_y, own.column, sums);
#pragma unroll
    for (int i = 0; i < RESULTS; i++) {
        centres[i] = shared.inputs[0][row + y.before + i][col + leading_cols + x.before];
        weights[i] = pass.run_policy.full_weight;
    }
    /* After this barrier the next tile may replace the inputs. Its own load ends with another. */
    __syncthreads();
    if (has_missing)
        filter_along_y(y.size, pass.taps_y, own.column + BUFFER_STRIDE, weights);
    pass.run_policy.map_output(sums, centres, weights);
    const int count =
        left + col < region.cols.count ? (int)ht_min(RESULTS, region.rows.count - top - row) : 0;
    const Strided<float> to = get_column(pass.out, frame, top + row, left + col);
    if (count == RESULTS)
        scatter_elements(to, sums, RESULTS);
    else
        scatter_elements(to, sums, count);
}

__global__ void __launch_bounds__(THREADS, 3)
    filter_skipping(const __grid_constant__ SkippingTaps pass)
{
    if (pass.run_policy.can_skip_kernel())
        return;
    const ht_shape &tiles = pass.tiles;
    for (int64_t index = blockIdx.x; index < ht_shape_count_elements(tiles); index += gridDim.x) {
        const int64_t line = index / tiles.cols, frame = line / tiles.rows;
        filter_tile(pass, frame, (line - frame * tiles.rows) * TILE_ROWS,
                    (index - line * tiles.cols) * TILE_COLS);
    }
}

} // namespace

bool can_merge_correction_runs(const Launch &launch, const ht_pass &pass)
{
    return pass.dtype == HT_F32 && ht_max(pass.y.size, pass.x.size) <= MAX_TAPS &&
           !launch.partial_run && sizeof(SharedMemory) <= launch.device.shared_bytes;
}

void launch_correction_runs(Launch &launch, const TapsWork &work,
                            const RunPolicy<float> &run_policy)
{
    const ht_pass &pass = work.pass;
    SkippingTaps skipping = {Padded<float>(pass, work.in), View<float>(work.out), run_policy,
                             count_tiles(work.out.region, TILE_ROWS, TILE_COLS)};
    memcpy(skipping.taps_x, pass.taps_x.rounded, pass.x.size * sizeof(float));
    memcpy(skipping.taps_y, pass.taps_y.rounded, pass.y.size * sizeof(float));
    const int resident_blocks =
        launch.count_resident_blocks(filter_skipping, THREADS, sizeof(SharedMemory));
    launch.enqueue_kernel(
        filter_skipping, (unsigned)ht_min(resident_blocks, ht_shape_count_elements(skipping.tiles)),
        THREADS, sizeof(SharedMemory), skipping);
}

} // namespace ht

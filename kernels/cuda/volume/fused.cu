/* Separable taps on three axes in one kernel, which reads and writes each element once.
 *
 * A block moves one tile of 48 x 64 outputs along z. Frames load asynchronously into shared memory,
 * two ahead. Each thread filters 16 results of one frame along x, then 12 results of the previous
 * frame along y, so one barrier separates the frames. For each of those 12 it keeps in registers
 * the partial sums along z of the outputs whose windows have begun. */
#include "kernels/cuda/taps/small_tile.cuh"
#include "kernels/cuda/taps/store.cuh"
#include "kernels/cuda/taps/taps.cuh"
#include "kernels/cuda/volume.cuh"

namespace ht
{
namespace
{

using namespace small_tile;

constexpr int STAGES = 3;

struct SharedMemory : Buffers<STAGES> {
    int64_t col_offsets[INPUT_COLS];
};

struct FusedVolume {
    PaddedVolume<float> in;
    View<const float> centres;
    View<float> out;
    Volumes volumes;
    RunPolicy<float> run_policy;
    ht_shape tiles; /* its frames are the segments of all volumes */
    int64_t segment_count;
    int segment_frames;
    float taps_x[MAX_TAPS], taps_y[MAX_TAPS], taps_z[MAX_TAPS];
};

/* One thread's packs of an input tile, which are LOAD_STEP columns apart in one row. */
struct PackLoader {
    const float *from;   /* its first pack in the next frame, if no edge rule applied */
    int own_col;         /* of its first pack in the tile */
    int used_packs = 0;  /* one bit for each pack that a window covers */
    int whole_packs = 0; /* and for each that is aligned and has no padding */
    bool is_padding_row;
    float *first_pack; /* in the first stage */

    /* `frame`, `y` and `x` are the position of the input tile. The block must synchronize before
     * loading. */
    __device__ __forceinline__ PackLoader(const PaddedVolume<float> &in, int64_t frame, int64_t y,
                                          int64_t x)
        : own_col(threadIdx.x % LOADERS_PER_ROW * PACK)
    {
        const int row = threadIdx.x / LOADERS_PER_ROW;
        const int cols = count_aligning_cols(in.x_axis.size) + TILE_COLS + in.x_axis.size - 1;
        const int64_t row_offset = in.get_row_offset(y + row),
                      first = x - in.view.region.cols.start;
        is_padding_row = row_offset == HT_PADDING;
        from = in.view.get_row(frame, row_offset) + first + own_col;
        const bool is_aligned =
            !is_padding_row && is_pack_aligned(from) && in.view.frame_stride % PACK == 0;
        for (int i = 0, col = own_col; i < PACKS_PER_THREAD; i++, col += LOAD_STEP) {
            used_packs |= (row < TILE_ROWS + in.y_axis.size - 1 && col < cols) << i;
            whole_packs |= (is_aligned && in.contains_cols(x + col, PACK)) << i;
        }
        whole_packs = keep_in_register(whole_packs & used_packs);
        used_packs = keep_in_register(used_packs);
        from = keep_global_address(from);
        first_pack =
            keep_shared_address(&get_shared_memory<SharedMemory>()->inputs[0][row][own_col]);
        /* Relative to the tile's first column, since `from` is. */
        if (threadIdx.x < INPUT_COLS) {
            const int64_t offset = in.get_col_offset(x + threadIdx.x);
            get_shared_memory<SharedMemory>()->col_offsets[threadIdx.x] =
                offset == HT_PADDING ? INT64_MIN : offset - first;
        }
    }

    /* Starts the copies of the next frame, which the edge rule moves by `shift` elements. */
    __device__ __forceinline__ void fetch_frame(const PaddedVolume<float> &in, int64_t shift,
                                                bool is_padding_frame, int stage)
    {
        float *const to = first_pack + stage * STAGE_STRIDE;
        const float *const source = from + shift;
        const int copied_packs = is_padding_frame ? 0 : whole_packs;
        from += in.view.frame_stride;
#pragma unroll
        for (int i = 0; i < PACKS_PER_THREAD; i++)
            if (copied_packs >> i & 1)
                copy_pack<Cache::first_level>(to + i * LOAD_STEP, source + i * LOAD_STEP);
#pragma unroll 1
        for (int packs = used_packs & ~copied_packs; packs; packs &= packs - 1) {
            const int first = (__ffs(packs) - 1) * LOAD_STEP;
#pragma unroll
            for (int col = first; col < first + PACK; col++) {
                const int64_t offset =
                    get_shared_memory<SharedMemory>()->col_offsets[own_col + col];
                if (offset == INT64_MIN || is_padding_row || is_padding_frame)
                    to[col] = offset == INT64_MIN ? in.x_pad : is_padding_row ? in.y_pad : in.z_pad;
                else
                    __pipeline_memcpy_async(to + col, source + (offset - own_col), sizeof(float));
            }
        }
    }

    __device__ __forceinline__ void map_inputs(const RunPolicy<float> &run_policy, int stage) const
    {
#pragma unroll
        for (int i = 0; i < PACKS_PER_THREAD; i++) {
            Pack<float> *own =
                reinterpret_cast<Pack<float> *>(first_pack + stage * STAGE_STRIDE + i * LOAD_STEP);
            Pack<float> pack = *own;
            for (float &element : pack.elements)
                element = run_policy.map_input(element);
            *own = pack;
        }
    }
};

/* partials[k] has the taps up to k. Each advances by one tap as it moves to the next register, so
 * none is copied. `values` become the sums that are complete. */
__device__ __forceinline__ void filter_along_z(const FusedVolume &fused,
                                               float (&partials)[MAX_TAPS - 1][RESULTS],
                                               float (&values)[RESULTS])
{
    dispatch_constant<2, MAX_TAPS, 1>(fused.in.z_axis.size, [&](auto known) {
        constexpr int last = decltype(known)::value - 1;
#pragma unroll
        for (int i = 0; i < RESULTS; i++) {
            const float value = values[i];
            values[i] = fma(fused.taps_z[last], value, partials[last - 1][i]);
#pragma unroll
            for (int tap = last - 1; tap > 0; tap--)
                partials[tap][i] = fma(fused.taps_z[tap], value, partials[tap - 1][i]);
            partials[0][i] = fma(fused.taps_z[0], value, -0.0f);
        }
    });
}

/* Stores the first `count` results down a column. */
template <bool IS_PLAIN>
__device__ __forceinline__ void store_frame(const FusedVolume &fused, float (&results)[RESULTS],
                                            int count, float *to, const float *centres)
{
    const int64_t stride = fused.out.row_stride;
    if constexpr (IS_PLAIN) {
        if (has_nan(results)) {
            fused.run_policy.flag_nan(NAN);
#pragma unroll
            for (float &result : results)
                result = ht_canonicalize_nan(result);
        }
        if (count >= RESULTS)
            scatter_elements({to, stride}, results, RESULTS);
        else
            scatter_elements({to, stride}, results, count);
    } else {
        /* A few results at a time, since few registers are free. */
#pragma unroll
        for (int i = 0; i < RESULTS; i += PACK)
            store_results(fused.run_policy,
                          {results[i], results[i + 1], results[i + 2], results[i + 3]}, count - i,
                          {to + i * stride, stride}, [&] {
                              return Strided<const float>{centres + i * fused.centres.row_stride,
                                                          fused.centres.row_stride};
                          });
    }
}

/* `top` and `left` are relative to the output. */
template <bool IS_PLAIN>
__device__ __forceinline__ void filter_segment(const FusedVolume &fused, int64_t volume,
                                               int64_t first_z, int64_t top, int64_t left)
{
    const PaddedVolume<float> &in = fused.in;
    const ht_region &region = fused.out.region;
    const int halo = in.z_axis.size - 1;
    const int frame_count =
        halo +
        (int)ht_min(fused.segment_frames, ht_interval_get_end(fused.volumes.outputs) - first_z);
    const Volumes &volumes = fused.volumes;
    const int64_t front = first_z - in.z_axis.before;
    const int64_t first_frame = volumes.get_unmapped_frame(volume, front);
    const int first_unmapped =
        keep_in_register((int)ht_clamp(volumes.inputs.start - front, 0, frame_count));
    const int end_unmapped =
        keep_in_register((int)ht_clamp(volumes.get_unmapped_end() - front, 0, frame_count));
    PackLoader loader(in, first_frame, region.rows.start + top - in.y_axis.before,
                      region.cols.start + left - in.x_axis.before -
                          count_aligning_cols(in.x_axis.size));
    const auto fetch_frame = [&](int index, int stage) {
        int64_t shift = 0;
        bool is_padding = false;
        if (index < first_unmapped || index >= end_unmapped) {
            const int64_t source = volumes.get_input_frame(in.z_axis, volume, front + index);
            shift = (source - first_frame - index) * in.view.frame_stride;
            is_padding = source == HT_PADDING;
        }
        if (index < frame_count)
            loader.fetch_frame(in, shift, is_padding, stage);
        __pipeline_commit();
    };
    const int64_t frame = fused.volumes.get_output_frame(volume, first_z);
    const int64_t row = top + threadIdx.x / TILE_COLS * RESULTS,
                  col = left + threadIdx.x % TILE_COLS;
    const int own_rows = keep_in_register(
        col < region.cols.count ? (int)ht_min(RESULTS, region.rows.count - row) : 0);
    float *to = keep_global_address(fused.out.get_row(frame, row) + col);
    const float *centres = fused.centres.get_row(frame, row) + col;
    const ThreadAddresses own(*get_shared_memory<SharedMemory>());
    float partials[MAX_TAPS - 1][RESULTS] = {};

    /* Iteration i fetches frame i + 2, and filters frame i along x and frame i - 1 along y and z.
     */
#pragma unroll 1
    for (int i = -2, stage = 1; i <= frame_count;
         i++, stage = stage == STAGES - 1 ? 0 : stage + 1) {
        __pipeline_wait_prior(1);
        if (!IS_PLAIN && fused.run_policy.run != Run::unmasked && i >= 0)
            loader.map_inputs(fused.run_policy, stage);
        __syncthreads();
        fetch_frame(i + 2, stage == 0 ? STAGES - 1 : stage - 1);
        if (i >= 0 && i < frame_count)
            filter_along_x(in.x_axis.size, fused.taps_x, own.input_chunk + stage * STAGE_STRIDE,
                           own.row_chunk + (i & 1) * BUFFER_STRIDE, KeepElement());
        if (i <= 0)
            continue;
        float results[RESULTS];
        filter_along_y(in.y_axis.size, fused.taps_y, own.column + (~i & 1) * BUFFER_STRIDE,
                       results);
        filter_along_z(fused, partials, results);
        if (i <= halo)
            continue;
        if (own_rows > 0)
            store_frame<IS_PLAIN>(fused, results, own_rows, to, centres);
        to += fused.out.frame_stride;
        centres += fused.centres.frame_stride;
    }
}

/* A plain run is unmasked, and has no epilogue. */
template <bool IS_PLAIN>
__global__ void __launch_bounds__(THREADS, 1)
    filter_volume(const __grid_constant__ FusedVolume fused)
{
    if (fused.run_policy.can_skip_kernel())
        return;
    for_each_tile(fused.tiles, [&](int64_t segment, int64_t row, int64_t col) {
        filter_segment<IS_PLAIN>(fused, segment / fused.segment_count,
                                 fused.volumes.outputs.start +
                                     segment % fused.segment_count * fused.segment_frames,
                                 row * TILE_ROWS, col * TILE_COLS);
    });
}

/* Each segment filters its halo frames too, but more segments fill the last wave of blocks. */
int choose_segment_frames(int64_t depth, int halo, int64_t tile_count, int resident_blocks)
{
    constexpr int max_frames = 1 << 20;
    int64_t best_frames = 0, best_time = INT64_MAX;
    const int64_t min_count = ht_ceil_div(depth, max_frames);
    for (int64_t count = min_count; count <= ht_min(depth, min_count + resident_blocks); count++) {
        const int64_t frames = ht_ceil_div(depth, count);
        const int64_t time =
            ht_ceil_div(tile_count * count, resident_blocks) * (frames + halo + STAGES);
        if (time < best_time) {
            best_time = time;
            best_frames = frames;
        }
    }
    return (int)best_frames;
}

} // namespace

bool launch_fused_volume(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                         const ht_array_view &out)
{
    if (pass.kind != HT_PASS_TAPS || pass.dtype != HT_F32 ||
        ht_max(pass.z.size, ht_max(pass.y.size, pass.x.size)) > MAX_TAPS ||
        sizeof(SharedMemory) > launch.device.shared_bytes)
        return false;
    FusedVolume fused = {PaddedVolume<float>(pass, in),
                         View<const float>(crop_to_output(pass, in, out)), View<float>(out),
                         Volumes(pass, in.region.frames, out.region.frames)};
    memcpy(fused.taps_x, pass.taps_x.rounded, pass.x.size * sizeof(float));
    memcpy(fused.taps_y, pass.taps_y.rounded, pass.y.size * sizeof(float));
    memcpy(fused.taps_z, pass.taps_z.rounded, pass.z.size * sizeof(float));
    const int resident_blocks = launch.device.sm_count; /* a block uses all of an SM's registers */
    const int64_t depth = fused.volumes.outputs.count;
    fused.tiles = count_tiles(out.region, TILE_ROWS, TILE_COLS);
    fused.tiles.frames = fused.volumes.count;
    fused.segment_frames = choose_segment_frames(
        depth, pass.z.size - 1, ht_shape_count_elements(fused.tiles), resident_blocks);
    fused.segment_count = ht_ceil_div(depth, fused.segment_frames);
    fused.tiles.frames *= fused.segment_count;
    for_each_taps_run<float>(launch, pass, in, [&](const RunPolicy<float> &run_policy) {
        const bool is_plain = run_policy.run == Run::unmasked && pass.epilogue == HT_EPILOGUE_STORE;
        fused.run_policy = run_policy;
        launch.enqueue_kernel(is_plain ? filter_volume<true> : filter_volume<false>,
                              make_run_grid(run_policy.run, fused.tiles, 8 * resident_blocks),
                              THREADS, sizeof(SharedMemory), fused);
    });
    return true;
}

} // namespace ht

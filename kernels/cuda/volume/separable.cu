/* Taps or a box on three axes, for any window. The kernels for two axes filter every input frame
 * into scratch, and one more kernel filters that along z, with 16 outputs for each thread. */
#include "kernels/cuda/taps/convolve.cuh"
#include "kernels/cuda/taps/store.cuh"
#include "kernels/cuda/taps/taps.cuh"
#include "kernels/cuda/volume.cuh"
#include "kernels/cuda/window/group.cuh"
#include "kernels/cuda/window/mean.cuh"

namespace ht
{
namespace
{

constexpr int THREADS = 256;
constexpr int ADJACENT_GROUPS = 8; /* run concurrently, so that L2 holds the frames they share */
static_assert(CHUNK == GROUP);

template <typename T> struct DepthPass {
    const T *d_planes; /* one for each frame of the input view */
    int64_t plane_stride, padding_plane;
    View<const T> centres;
    View<T> out;
    int64_t row_stride; /* of a plane */
    ht_axis z;
    Volumes volumes;
    Groups groups;
    RunPolicy<T> run_policy;
};

/* One element of every plane of a volume, from the first window of a group. */
template <typename T> struct DepthLine {
    const DepthPass<T> &pass;
    const T *element; /* in the first plane of the scratch */
    int64_t volume, position;

    __device__ __forceinline__ void read_group(int first, T (&elements)[GROUP]) const
    {
        const int64_t z = position + first;
        const Volumes &volumes = pass.volumes;
        if (z >= volumes.inputs.start && z + GROUP <= volumes.get_unmapped_end()) {
            const int64_t plane = volumes.get_unmapped_frame(volume, z);
            gather_elements(elements, {element + plane * pass.plane_stride, pass.plane_stride},
                            GROUP);
            return;
        }
        T padded[GROUP];
#pragma unroll 2
        for (int i = 0; i < GROUP; i++) {
            const int64_t plane = volumes.get_input_frame(pass.z, volume, z + i);
            padded[i] =
                element[(plane == HT_PADDING ? pass.padding_plane : plane) * pass.plane_stride];
        }
#pragma unroll
        for (int i = 0; i < GROUP; i++)
            elements[i] = padded[i];
    }

    __device__ T reduce_core(const Mean<T> &mean, int blocks, T last) const
    {
        T runs = mean.get_identity(), run = mean.get_identity();
#pragma unroll 1
        for (int block = 1; block <= blocks; block++) {
            T elements[GROUP];
            read_group(block * GROUP, elements);
            run += accumulate_group(mean, elements);
            if (block % GROUP == 0) {
                runs += run;
                run = mean.get_identity();
            }
        }
        return runs + (run + last);
    }
};

template <typename T>
__device__ __forceinline__ void filter_group(const Mean<T> &mean, const DepthLine<T> &line,
                                             Sums<T> &sums)
{
    reduce_group(mean, line, line.pass.z.size, sums);
}

template <typename T>
__device__ __forceinline__ void filter_group(const T *d_taps, const DepthLine<T> &line,
                                             Sums<T> &sums)
{
    const int size = line.pass.z.size;
    T window[2][CHUNK];
    Sums<T> partials;
    initialize_sums(sums);
    initialize_sums(partials);
    line.read_group(0, window[1]);
#pragma unroll 1
    for (int first = 0; first < size; first += CHUNK) {
#pragma unroll
        for (int i = 0; i < CHUNK; i++)
            window[0][i] = window[1][i];
        if (first + 1 < size)
            line.read_group(first + CHUNK, window[1]);
#pragma unroll
        for (int tap = 0; tap < CHUNK; tap++) {
            if (first + tap == size)
                break;
            const T weight = __ldg(d_taps + first + tap);
#pragma unroll
            for (int i = 0; i < CHUNK; i++)
                partials[i] =
                    fma(weight, window[(i + tap) / CHUNK][(i + tap) % CHUNK], partials[i]);
        }
        if ((first + CHUNK) % HT_TAP_BLOCK == 0 || first + CHUNK >= size) {
            add_sums(sums, partials);
            initialize_sums(partials);
        }
    }
}

/* `element` indexes a frame of the output in C order. */
template <typename T, typename Filter>
__device__ __forceinline__ void filter_element(const DepthPass<T> &pass, const Filter &filter,
                                               int64_t volume, int64_t group, int64_t element)
{
    const int64_t row = element / pass.out.region.cols.count;
    const int64_t col = element - row * pass.out.region.cols.count;
    const int64_t z = pass.groups.origin + group * GROUP;
    Sums<T> sums;
    filter_group(
        filter,
        DepthLine<T>{pass, pass.d_planes + row * pass.row_stride + col, volume, z - pass.z.before},
        sums);
    /* Only the first group of a box starts before the output. */
    const int skipped = (int)ht_max(0, pass.volumes.outputs.start - z);
#pragma unroll 1
    for (int shift = 0; shift < skipped; shift++)
#pragma unroll
        for (int i = 0; i + 1 < GROUP; i++)
            sums[i] = sums[i + 1];
    const int64_t frame = pass.volumes.get_output_frame(volume, z + skipped);
    const int count = (int)ht_min(GROUP, ht_interval_get_end(pass.volumes.outputs) - z) - skipped;
    store_results(pass.run_policy, sums, count,
                  {pass.out.get_row(frame, row) + col, pass.out.frame_stride}, [&] {
                      return Strided<const T>{pass.centres.get_row(frame, row) + col,
                                              pass.centres.frame_stride};
                  });
}

/* Tiles are (volume and batch of groups, elements of a frame, group of the batch). */
template <typename T, typename Filter>
__global__ void __launch_bounds__(THREADS, sizeof(T) == 4 ? 2 : 1)
    filter_depth(const __grid_constant__ DepthPass<T> pass, const Filter filter,
                 const ht_shape tiles)
{
    if (pass.run_policy.can_skip_kernel())
        return;
    const int64_t batch_count = ht_ceil_div(pass.groups.count, ADJACENT_GROUPS);
    for_each_tile(tiles, [&](int64_t batch, int64_t tile, int64_t member) {
        const int64_t volume = batch / batch_count, element = tile * blockDim.x + threadIdx.x;
        const int64_t group = (batch - volume * batch_count) * ADJACENT_GROUPS + member;
        if (group < pass.groups.count &&
            element < pass.out.region.rows.count * pass.out.region.cols.count)
            filter_element(pass, filter, volume, group, element);
    });
}

template <typename T> __global__ void fill_row(T *d_row, int64_t count, T value)
{
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x)
        d_row[i] = value;
}

/* Enqueues one run along x and y, from `in` into `planes`. */
void launch_planes(Launch &launch, ht_pass pass, const PartialRun &run, ht_array_view in,
                   ht_array_view planes)
{
    pass.z = {};
    in.region.frames = planes.region.frames = {0, in.region.frames.count};
    launch.partial_run = &run;
    (pass.kind == HT_PASS_TAPS ? launch_taps : launch_box)(launch, pass, in, planes);
    launch.partial_run = nullptr;
}

template <typename T, typename Filter>
void launch_stages(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                   const ht_array_view &out, const Filter &filter)
{
    const bool is_padded = pass.z.edge == HT_CONSTANT;
    const int64_t cols = out.region.cols.count, plane_count = in.region.frames.count;
    const int64_t row_stride = cols < THREADS ? cols : ht_round_up(cols, WARP);
    const int64_t plane_stride = out.region.rows.count * row_stride;
    const Scratch scratch(launch, (plane_count + is_padded) * plane_stride * sizeof(T));
    const ht_array_view planes = {scratch.data, pass.dtype, out.region, row_stride, plane_stride};

    /* A frame of constant padding is one row with a stride of 0. */
    const Scratch padding_row(launch, is_padded ? in.region.cols.count * sizeof(T) : 0);
    const ht_array_view padding = {
        padding_row.data, pass.dtype, {{0, 1}, in.region.rows, in.region.cols}};
    ht_array_view padding_plane = planes;
    padding_plane.data = (T *)scratch.data + plane_count * plane_stride;
    if (is_padded)
        launch.enqueue_kernel(fill_row<T>, 1, THREADS, 0, (T *)padding_row.data,
                              in.region.cols.count, cast_value<T>(pass.z.pad));

    const Volumes volumes(pass, in.region.frames, out.region.frames);
    DepthPass<T> depth_pass = {(const T *)scratch.data,
                               plane_stride,
                               is_padded ? plane_count : 0,
                               View<const T>(crop_to_output(pass, in, out)),
                               View<T>(out),
                               row_stride,
                               pass.z,
                               volumes,
                               Groups(volumes.outputs)};
    if (pass.kind == HT_PASS_TAPS) { /* any grouping gives the same sums */
        depth_pass.groups.origin = volumes.outputs.start;
        depth_pass.groups.count = ht_ceil_div(volumes.outputs.count, GROUP);
    }
    const int64_t elements = out.region.rows.count * cols;
    const int threads = (int)ht_min(THREADS, ht_round_up(elements, WARP));
    const ht_shape tiles = {volumes.count * ht_ceil_div(depth_pass.groups.count, ADJACENT_GROUPS),
                            ht_ceil_div(elements, threads),
                            ht_min(depth_pass.groups.count, ADJACENT_GROUPS)};
    for_each_taps_run<T>(launch, pass, in, [&](const RunPolicy<T> &run_policy) {
        const PartialRun run = {run_policy.run, run_policy.d_flags};
        launch_planes(launch, pass, run, in, planes);
        if (is_padded)
            launch_planes(launch, pass, run, padding, padding_plane);
        depth_pass.run_policy = run_policy;
        launch.enqueue_kernel(filter_depth<T, Filter>,
                              make_run_grid(run.run, tiles, 8 * launch.device.sm_count), threads, 0,
                              depth_pass, filter, tiles);
    });
}

template <typename T>
void launch_typed_volume(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                         const ht_array_view &out)
{
    if (pass.kind == HT_PASS_BOX)
        return launch_stages<T>(launch, pass, in, out,
                                Mean<T>(ht_compute_box_scale(pass.z.size, pass.dtype)));
    const Scratch d_taps(launch, pass.taps_z.rounded, pass.z.size * sizeof(T));
    launch_stages<T>(launch, pass, in, out, (const T *)d_taps.data);
}

} // namespace

void launch_separable_volume(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                             const ht_array_view &out)
{
    if (!launch_fused_volume(launch, pass, in, out))
        (pass.dtype == HT_F32 ? launch_typed_volume<float>
                              : launch_typed_volume<double>)(launch, pass, in, out);
}

} // namespace ht

/* The standard deviation of common/moments.h, on two or three axes.
 *
 * For a box, each thread scans one group of one line: first along x into scratch, and then along y
 * into the output. A set of moments fills one memory sector, so neither direction wastes any. */
#include "kernels/common/moments.h"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/tile.cuh"

namespace ht
{
namespace
{

constexpr int THREADS = 128;
constexpr int64_t MAX_SCRATCH_BYTES = 256 << 20; /* a larger output is split */

struct alignas(32) StoredMoments {
    ht_moments moments;
};

template <typename T> struct DeviationPass {
    PaddedVolume<T> in;
    View<T> out;
    double min_count;
    bool keeps_missing;

    /* `frame` is relative to the output, and `z` to the window. */
    __device__ int64_t get_frame_offset(int64_t frame, int z) const
    {
        return in.get_frame_offset(out.region.frames.start + frame, z - in.z_axis.before);
    }

    /* The indices are relative to the output. */
    __device__ void store_result(int64_t frame, int64_t row, int64_t col, ht_moments set) const
    {
        const T centre = !keeps_missing ? 0
                                        : in.get_element(get_frame_offset(frame, in.z_axis.before),
                                                         out.region.rows.start + row,
                                                         out.region.cols.start + col);
        out.get_row(frame, row)[col] = ht_canonicalize_nan(
            centre != centre ? centre : (T)ht_compute_deviation(set, min_count));
    }
};

/* Calls work(outer, middle, inner) for this thread's indices of `counts`, which are in C order. */
template <typename Work> __device__ __forceinline__ void for_each_index(ht_shape counts, Work work)
{
    for (int64_t index = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
         index < ht_shape_count_elements(counts); index += (int64_t)gridDim.x * blockDim.x) {
        const int64_t line = index / counts.cols, outer = line / counts.rows;
        work(outer, line - outer * counts.rows, index - line * counts.cols);
    }
}

template <typename... Parameters, typename... Arguments>
void launch_indices(Launch &launch, void (*kernel)(Parameters...), ht_shape counts,
                    const Arguments &...arguments)
{
    launch.enqueue_kernel(kernel,
                          make_grid({1, 1, ht_ceil_div(ht_shape_count_elements(counts), THREADS)}),
                          THREADS, 0, counts, arguments...);
}

int64_t count_groups(ht_interval outputs, int size)
{
    return ht_ceil_div(outputs.start % size + outputs.count, size);
}

/* Scans one group of `outputs`. load(i) is the first element of the window of output i; the heads
 * wait in `heads`, `step` apart; store(i, set) takes a result. Indices are relative to `outputs`.
 */
template <typename Load, typename Store>
__device__ __forceinline__ void scan_group(ht_interval outputs, int size, int64_t group, Load load,
                                           StoredMoments *heads, int64_t step, Store store)
{
    const int64_t first = group * size - outputs.start % size;
    ht_moments head = {}, tail = {};
#pragma unroll 2
    for (int64_t i = first + size - 1; i >= ht_max(first, 0); i--) {
        head = ht_merge_moments(head, load(i));
        if (i < outputs.count)
            heads[i * step].moments = head;
    }
#pragma unroll 2
    for (int64_t i = first; i < ht_min(first + size, outputs.count); i++) {
        if (i > first)
            tail = ht_merge_moments(tail, load(i + size - 1));
        if (i >= 0)
            store(i, ht_merge_moments(heads[i * step].moments, tail));
    }
}

/* `counts` are the frames, the padded rows and the groups of a row. */
template <typename T>
__global__ void __launch_bounds__(THREADS)
    scan_rows(const ht_shape counts, const __grid_constant__ DeviationPass<T> pass,
              StoredMoments *d_rows)
{
    const PaddedVolume<T> &in = pass.in;
    const ht_region &region = pass.out.region;
    for_each_index(counts, [&](int64_t frame, int64_t row, int64_t group) {
        const int64_t row_offset = in.get_row_offset(region.rows.start - in.y_axis.before + row);
        const int64_t front = pass.get_frame_offset(frame, 0);
        StoredMoments *line = d_rows + (frame * counts.rows + row) * region.cols.count;
        const auto load_column = [&](int64_t col) {
            const int64_t offset = in.get_col_offset(region.cols.start - in.x_axis.before + col);
            ht_moments set =
                ht_append_element({}, in.get_element_at_offsets(front, row_offset, offset));
#pragma unroll 1
            for (int z = 1; z < in.z_axis.size; z++)
                set = ht_append_element(
                    set,
                    in.get_element_at_offsets(pass.get_frame_offset(frame, z), row_offset, offset));
            return set;
        };
        scan_group(region.cols, in.x_axis.size, group, load_column, line, 1,
                   [&](int64_t col, ht_moments set) { line[col].moments = set; });
    });
}

/* `counts` are the frames, the groups of a column and the columns. */
template <typename T>
__global__ void __launch_bounds__(THREADS)
    scan_columns(const ht_shape counts, const __grid_constant__ DeviationPass<T> pass,
                 const StoredMoments *__restrict__ d_rows, StoredMoments *__restrict__ d_heads)
{
    const ht_interval rows = pass.out.region.rows;
    const int size = pass.in.y_axis.size;
    for_each_index(counts, [&](int64_t frame, int64_t group, int64_t col) {
        const StoredMoments *line = d_rows + frame * (rows.count + size - 1) * counts.cols + col;
        scan_group(
            rows, size, group, [&](int64_t row) { return line[row * counts.cols].moments; },
            d_heads + frame * rows.count * counts.cols + col, counts.cols,
            [&](int64_t row, ht_moments set) { pass.store_result(frame, row, col, set); });
    });
}

template <typename T>
__global__ void __launch_bounds__(THREADS)
    append_chords(const ht_shape counts, const __grid_constant__ DeviationPass<T> pass,
                  const ht_chord *d_chords, int chord_count)
{
    const PaddedVolume<T> &in = pass.in;
    for_each_index(counts, [&](int64_t frame, int64_t row, int64_t col) {
        const int64_t top = pass.out.region.rows.start + row - in.y_axis.before;
        const int64_t left = pass.out.region.cols.start + col - in.x_axis.before;
        const bool is_interior = in.contains_cols(left, in.x_axis.size);
        ht_moments set = {};
        for (int index = 0; index < chord_count; index++) {
            const ht_chord chord = d_chords[index];
            const int64_t z = pass.get_frame_offset(frame, chord.z),
                          y = in.get_row_offset(top + chord.y);
            if (is_interior && z != HT_PADDING && y != HT_PADDING) {
                const T *elements =
                    in.view.get_row(z, y) + left + chord.x - in.view.region.cols.start;
#pragma unroll 4
                for (int x = 0; x < chord.length; x++)
                    set = ht_append_element(set, __ldg(elements + x));
                continue;
            }
#pragma unroll 1
            for (int x = chord.x; x < chord.x + chord.length; x++)
                set = ht_append_element(
                    set, in.get_element_at_offsets(z, y, in.get_col_offset(left + x)));
        }
        pass.store_result(frame, row, col, set);
    });
}

/* Halves the output while its scratch is too large and its halo is not most of it. */
template <typename T> void launch_box_scans(Launch &launch, const DeviationPass<T> &pass)
{
    const ht_shape shape = ht_region_get_shape(pass.out.region);
    const int height = pass.in.y_axis.size, width = pass.in.x_axis.size;
    const ht_shape padded = {shape.frames, shape.rows + height - 1, shape.cols};
    const int64_t bytes = ht_shape_count_elements(padded) * sizeof(StoredMoments);
    const int axis = shape.frames > 1                           ? HT_FRAMES
                     : shape.rows * width > shape.cols * height ? HT_ROWS
                                                                : HT_COLS;
    if (2 * bytes > MAX_SCRATCH_BYTES && (axis != HT_COLS || shape.cols > width)) {
        const int64_t half = ht_ceil_div(HT_ALONG(shape, axis), 2);
        const int64_t strides[] = {pass.out.frame_stride, pass.out.row_stride, 1};
        for (int side = 0; side < 2; side++) {
            DeviationPass<T> part = pass;
            ht_interval &interval = HT_ALONG(part.out.region, axis);
            interval = ht_interval_get_block(interval, half, side);
            part.out.data += side * half * strides[axis];
            launch_box_scans(launch, part);
        }
        return;
    }
    const Scratch rows(launch, bytes),
        heads(launch, ht_shape_count_elements(shape) * sizeof(StoredMoments));
    launch_indices(launch, scan_rows<T>,
                   {shape.frames, padded.rows, count_groups(pass.out.region.cols, width)}, pass,
                   (StoredMoments *)rows.data);
    launch_indices(launch, scan_columns<T>,
                   {shape.frames, count_groups(pass.out.region.rows, height), shape.cols}, pass,
                   (const StoredMoments *)rows.data, (StoredMoments *)heads.data);
}

template <typename T>
void launch_typed_deviation(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                            const ht_array_view &out)
{
    const DeviationPass<T> deviation = {PaddedVolume<T>(pass, in), View<T>(out),
                                        ht_get_min_deviation_count(&pass), pass.keeps_missing};
    if (!pass.footprint)
        return launch_box_scans(launch, deviation);
    const int count = pass.footprint->chord_count;
    const Scratch chords(launch, pass.footprint->chords, count * sizeof(ht_chord));
    launch_indices(launch, append_chords<T>, ht_region_get_shape(out.region), deviation,
                   (const ht_chord *)chords.data, count);
}

} // namespace

void launch_deviation(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                      const ht_array_view &out)
{
    (pass.dtype == HT_F32 ? launch_typed_deviation<float>
                          : launch_typed_deviation<double>)(launch, pass, in, out);
}

} // namespace ht

#include "kernels/cuda/transfer.cuh"

namespace ht
{
namespace
{

constexpr int CACHE_LINE_BYTES = 128;
constexpr int NARROW_ROW_BYTES = 1024; /* shorter rows transfer much faster when dense */

/* `count` contiguous runs of `bytes` bytes, one pitch apart. */
struct Runs {
    char *to;
    const char *from;
    int64_t bytes, count, to_pitch, from_pitch;
};

void copy_runs(Launch &launch, Runs runs, cudaMemcpyKind kind)
{
    if (runs.to_pitch == runs.bytes && runs.from_pitch == runs.bytes) {
        runs.bytes *= runs.count;
        runs.count = 1;
    }
    const bool pitches_fit = ht_min(runs.to_pitch, runs.from_pitch) >= runs.bytes &&
                             ht_max(runs.to_pitch, runs.from_pitch) <= INT32_MAX;
    if (runs.count > 1 && pitches_fit) {
        launch.check_status(cudaMemcpy2DAsync(runs.to, runs.to_pitch, runs.from, runs.from_pitch,
                                              runs.bytes, runs.count, kind, launch.stream));
        return;
    }
    for (int64_t i = 0; i < runs.count && !launch.error; i++)
        launch.check_status(cudaMemcpyAsync(runs.to + i * runs.to_pitch,
                                            runs.from + i * runs.from_pitch, runs.bytes, kind,
                                            launch.stream));
}

/* Copies between two views of the same region, in as few calls as their strides allow. */
void copy_region(Launch &launch, const ht_array_view &to, const ht_array_view &from,
                 cudaMemcpyKind kind)
{
    const int64_t element = ht_dtype_get_size(to.dtype), rows = to.region.rows.count;
    int64_t frames = to.region.frames.count;
    Runs runs = {
        (char *)to.data,         (const char *)from.data,  to.region.cols.count * element, rows,
        to.row_stride * element, from.row_stride * element};
    if (to.frame_stride == rows * to.row_stride && from.frame_stride == rows * from.row_stride) {
        runs.count *= frames;
        frames = 1;
    } else if (rows == 1 || (runs.to_pitch == runs.bytes && runs.from_pitch == runs.bytes)) {
        runs = {runs.to,
                runs.from,
                runs.bytes * rows,
                frames,
                to.frame_stride * element,
                from.frame_stride * element};
        frames = 1;
    }
    for (int64_t frame = 0; frame < frames && !launch.error; frame++) {
        runs.to = (char *)ht_view_get_row(&to, frame, 0);
        runs.from = (const char *)ht_view_get_row(&from, frame, 0);
        copy_runs(launch, runs, kind);
    }
}

} // namespace

size_t get_device_view_bytes(ht_dtype dtype, ht_shape shape)
{
    const int64_t row_bytes = shape.cols * ht_dtype_get_size(dtype);
    const int64_t pitch = row_bytes + (row_bytes < NARROW_ROW_BYTES ? 0 : 2 * CACHE_LINE_BYTES);
    return ht_round_up(shape.frames * shape.rows * pitch, BUFFER_ALIGNMENT);
}

/* Aligns each row so that cache lines start at the same array columns for every `region`. */
ht_array_view make_device_view(void *d_buffer, ht_dtype dtype, ht_region region)
{
    const int64_t element = ht_dtype_get_size(dtype), line_length = CACHE_LINE_BYTES / element;
    if (region.cols.count * element < NARROW_ROW_BYTES)
        return ht_view_make_dense(d_buffer, dtype, region);
    const int64_t skip = region.cols.start % line_length;
    const int64_t stride = ht_round_up(skip + region.cols.count, line_length);
    return {(char *)d_buffer + skip * element, dtype, region, stride, stride * region.rows.count};
}

void copy_view(Launch &launch, ht_shape shape, const ht_array_view &to, const ht_array_view &from,
               cudaMemcpyKind kind)
{
    if (ht_region_count_elements(to.region) == 0)
        return;
    ht_region to_subregions[HT_MAX_WRAPPED_PARTS], from_subregions[HT_MAX_WRAPPED_PARTS];
    const int to_count = ht_region_split_wrapped(to.region, shape, to_subregions);
    const int from_count = ht_region_split_wrapped(from.region, shape, from_subregions);
    for (int i = 0; i < to_count * from_count && !launch.error; i++) {
        const ht_region region =
            ht_region_intersect(to_subregions[i / from_count], from_subregions[i % from_count]);
        if (ht_region_count_elements(region) > 0)
            copy_region(launch, ht_view_crop(&to, shape, region),
                        ht_view_crop(&from, shape, region), kind);
    }
}

} // namespace ht

#include "src/api/broadcast.h"

#include <stdlib.h>

enum { MAX_BLOCK_BYTES = 1 << 20 }; /* of a block whose elements are rearranged */

struct ht_layout ht_get_broadcast_layout(const struct ht_layout *target,
                                         const struct ht_axis_alignment *alignment)
{
    bool has_frames = false;
    for (int axis = 0; axis < target->rank; axis++)
        has_frames |= ht_layout_is_frame_axis(target, axis) && alignment->axes[axis] >= 0;
    struct ht_layout layout = *target;
    for (int axis = 0; axis < target->rank; axis++)
        if (ht_layout_is_frame_axis(target, axis) ? !has_frames : alignment->axes[axis] < 0)
            layout.dims[axis] = 1;
    return layout;
}

struct ht_shape ht_get_broadcast_shape(const struct ht_layout *layout,
                                       const struct ht_layout *target)
{
    struct ht_shape shape = ht_layout_get_shape(layout);
    shape.depth *= shape.frames == ht_layout_get_shape(target).frames;
    return shape;
}

/* The distance in frames between neighbours along an axis; -1 for rows, and -2 for columns. */
static int64_t get_frame_step(const struct ht_layout *layout, int axis)
{
    if (!ht_layout_is_frame_axis(layout, axis))
        return axis == layout->row_axis ? -1 : -2;
    int frame_axes[HT_MAX_RANK];
    ht_layout_get_frame_axes(layout, frame_axes);
    int64_t step = 1;
    for (const int *inner = frame_axes; *inner != axis; inner++)
        step *= layout->dims[*inner];
    return step;
}

static bool has_same_regions(const struct ht_broadcast_source *broadcast)
{
    const int64_t depth = broadcast->original->shape.depth;
    bool is_same = depth <= 1 || depth == broadcast->source.shape.depth;
    for (int axis = 0; axis < broadcast->layout.rank; axis++) {
        const int original_axis = broadcast->alignment.axes[axis];
        is_same &=
            broadcast->layout.dims[axis] == 1 ||
            (original_axis >= 0 && get_frame_step(&broadcast->layout, axis) ==
                                       get_frame_step(&broadcast->original_layout, original_axis));
    }
    return is_same;
}

/* Reading with other axes */

struct rearrangement {
    const struct ht_broadcast_source *broadcast;
    typeof(((struct ht_source *)nullptr)->read) read;
    void *buffer; /* of MAX_BLOCK_BYTES */
    struct ht_error *err;
};

/* Finds the region of the original that holds a hyperslab. Returns -1, or the axis along which the
 * hyperslab must be split because it is no region or is too large. */
static int find_original_region(const struct ht_broadcast_source *broadcast,
                                const struct ht_hyperslab *slab, struct ht_region *region)
{
    *region = (struct ht_region){{0, 1}, {0, 1}, {0, 1}};
    int outer_axis = -1;
    int64_t outer_step = INT64_MIN;
    for (int axis = 0; axis < broadcast->layout.rank; axis++) {
        if (broadcast->alignment.axes[axis] < 0)
            continue;
        const int64_t step =
            get_frame_step(&broadcast->original_layout, broadcast->alignment.axes[axis]);
        struct ht_interval *interval = step > 0     ? &region->frames
                                       : step == -1 ? &region->rows
                                                    : &region->cols;
        interval->start += slab->start[axis] * ht_max(step, 1);
        interval->count *= slab->count[axis];
        if (slab->count[axis] > 1 && step > outer_step) {
            outer_axis = axis;
            outer_step = step;
        }
    }
    const size_t bytes = (size_t)ht_region_count_elements(*region) *
                         ht_dtype_get_size(broadcast->source.encoding.dtype);
    return outer_step > 1 || bytes > MAX_BLOCK_BYTES ? outer_axis : -1;
}

static int read_hyperslab(const struct rearrangement *job, const struct ht_hyperslab *slab)
{
    const struct ht_broadcast_source *broadcast = job->broadcast;
    struct ht_region region;
    const int split_axis = find_original_region(broadcast, slab, &region);
    if (split_axis >= 0) {
        struct ht_hyperslab part = *slab;
        const int64_t first_count = part.count[split_axis] /= 2;
        const int status = read_hyperslab(job, &part);
        part.start[split_axis] += first_count;
        part.count[split_axis] = slab->count[split_axis] - first_count;
        part.data += first_count * slab->strides[split_axis];
        return status == HT_OK ? read_hyperslab(job, &part) : status;
    }
    const struct ht_array_view block =
        ht_view_make_dense(job->buffer, broadcast->source.encoding.dtype, region);
    const int status = job->read(broadcast->original, &block, job->err);
    struct ht_hyperslab from;
    ht_layout_get_hyperslab(&broadcast->original_layout, &block, 0, &from);
    int64_t strides[HT_MAX_RANK];
    for (int axis = 0; axis < broadcast->layout.rank; axis++) {
        const int original_axis = broadcast->alignment.axes[axis];
        strides[axis] = original_axis < 0 ? 0 : from.strides[original_axis];
    }
    if (status == HT_OK)
        ht_copy_strided(broadcast->layout.rank, slab->count, ht_dtype_get_size(block.dtype),
                        slab->data, slab->strides, from.data, strides);
    return status;
}

static int read_view(struct rearrangement job, const struct ht_array_view *into)
{
    if (job.broadcast->has_same_regions)
        return job.read(job.broadcast->original, into, job.err);
    job.buffer = malloc(MAX_BLOCK_BYTES);
    int status = job.buffer ? HT_OK : ht_fail_out_of_memory(job.err);
    for (int64_t frame = 0; status == HT_OK && frame < into->region.frames.count;) {
        struct ht_hyperslab slab;
        frame += ht_layout_get_hyperslab(&job.broadcast->layout, into, frame, &slab);
        status = read_hyperslab(&job, &slab);
    }
    free(job.buffer);
    return status;
}

/* The source's methods */

static int read_region(struct ht_source *source, const struct ht_array_view *into,
                       struct ht_error *err)
{
    const struct ht_broadcast_source *broadcast = (struct ht_broadcast_source *)source;
    return read_view((struct rearrangement){broadcast, broadcast->original->read, nullptr, err},
                     into);
}

static int read_reference_region(struct ht_source *source, const struct ht_array_view *into,
                                 struct ht_error *err)
{
    const struct ht_broadcast_source *broadcast = (struct ht_broadcast_source *)source;
    return read_view(
        (struct rearrangement){broadcast, broadcast->original->read_reference, nullptr, err}, into);
}

static void set_cache(struct ht_source *source, size_t bytes)
{
    struct ht_source *original = ((struct ht_broadcast_source *)source)->original;
    original->set_cache(original, bytes);
}

static struct ht_shape get_block_shape(const struct ht_broadcast_source *broadcast)
{
    const struct ht_shape block = broadcast->original->storage.block_shape;
    int64_t dims[HT_MAX_RANK];
    for (int axis = 0; axis < broadcast->layout.rank; axis++) {
        const int original_axis = broadcast->alignment.axes[axis];
        const int64_t step = original_axis < 0
                                 ? INT64_MAX
                                 : get_frame_step(&broadcast->original_layout, original_axis);
        dims[axis] = ht_clamp(step > 0     ? block.frames / step
                              : step == -1 ? block.rows
                                           : block.cols,
                              1, broadcast->layout.dims[axis]);
    }
    return ht_layout_get_block_shape(&broadcast->layout, dims);
}

void ht_broadcast_source_init(struct ht_broadcast_source *broadcast, struct ht_source *original,
                              const struct ht_layout *original_layout,
                              const struct ht_layout *target,
                              const struct ht_axis_alignment *alignment)
{
    *broadcast = (struct ht_broadcast_source){.layout = ht_get_broadcast_layout(target, alignment),
                                              .original = original,
                                              .original_layout = *original_layout,
                                              .alignment = *alignment};
    struct ht_source *source = &broadcast->source;
    *source = (struct ht_source){.shape = ht_get_broadcast_shape(&broadcast->layout, target),
                                 .encoding = original->encoding,
                                 .order = ht_layout_get_axis_order(&broadcast->layout),
                                 .storage = original->storage,
                                 .set_cache = original->set_cache ? set_cache : nullptr,
                                 .read = read_region,
                                 .read_reference = read_reference_region};
    broadcast->has_same_regions = has_same_regions(broadcast);
    if (broadcast->has_same_regions) {
        source->resident = original->resident;
        return;
    }
    source->storage.block_shape = get_block_shape(broadcast);
    source->storage.inner_frames = source->storage.inner_block_frames = 0;
    source->storage.thread_bytes += MAX_BLOCK_BYTES;
}

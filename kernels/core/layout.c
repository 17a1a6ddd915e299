#include "kernels/core/layout.h"

#include <inttypes.h>
#include <stdio.h>

/* Keeps the byte count of any dtype, with halos, within 63 bits. */
constexpr int64_t max_element_count = (int64_t)1 << 56;

static void assign_axes(struct ht_layout *layout, int axis_count, const int *axes)
{
    const int rank = layout->rank;
    layout->row_axis = axis_count == 1 ? rank - 2 : axes[axis_count - 2];
    layout->col_axis = axis_count == 1 ? rank - 1 : axes[axis_count - 1];
    layout->filtered_axes = axis_count == 3       ? HT_FILTER_ZYX
                            : axis_count == 2     ? HT_FILTER_YX
                            : axes[0] == rank - 1 ? HT_FILTER_X
                            : axes[0] == rank - 2 ? HT_FILTER_Y
                                                  : HT_FILTER_Z;
    layout->z_axis = ht_layout_has_z(layout) ? axes[0] : -1;
}

static int choose_axes(struct ht_layout *layout, int axis_count, const int *axes,
                       struct ht_error *error)
{
    const int rank = layout->rank, count = axis_count > 0 ? axis_count : (int)ht_min(rank, 2);
    if (count > 3)
        return ht_fail(error, HT_USAGE, "--axes names 1 to 3 axes, not %d", count);
    if (!axes && count > rank)
        return ht_fail(error, HT_USAGE, "a list of %d values needs %d axes, but the array has %d",
                       count, count, rank);
    int chosen[3] = {}, length = 0;
    char text[48];
    bool is_valid = true;
    for (int i = 0; i < count; i++) {
        const int given = axes && axis_count > 0 ? axes[i] : i - count;
        length += snprintf(text + length, sizeof text - (size_t)length, i ? ",%d" : "%d", given);
        chosen[i] = given < 0 ? given + rank : given;
        is_valid &= chosen[i] >= 0 && chosen[i] < rank;
        for (int earlier = 0; earlier < i; earlier++)
            is_valid &= chosen[earlier] != chosen[i];
    }
    static const char *const expected[] = {"one axis", "two different axes",
                                           "three different axes"};
    if (!is_valid)
        return ht_fail(error, HT_USAGE, "--axes %s: name %s of the %d there are", text,
                       expected[count - 1], rank);
    assign_axes(layout, count, chosen);
    return HT_OK;
}

int ht_layout_init(struct ht_layout *layout, int rank, const int64_t *dims, const int *axes,
                   struct ht_error *error)
{
    return ht_layout_init_axes(layout, rank, dims, axes ? 2 : 0, axes, error);
}

int ht_layout_init_axes(struct ht_layout *layout, int rank, const int64_t *dims, int axis_count,
                        const int *axes, struct ht_error *error)
{
    if (rank < 1 || rank > HT_MAX_RANK)
        return ht_fail(error, HT_USAGE, "an array needs 1 to %d axes, not %d", HT_MAX_RANK, rank);
    *layout = (struct ht_layout){.rank = rank};
    int64_t element_count = 1;
    for (int axis = 0; axis < rank; axis++) {
        layout->dims[axis] = dims[axis];
        if (dims[axis] < 0)
            return ht_fail(error, HT_USAGE, "axis %d of the array has a negative length", axis);
        if (dims[axis] > max_element_count / element_count)
            return ht_fail(error, HT_USAGE, "the array exceeds the limit of 2^56 elements");
        element_count *= ht_max(dims[axis], 1);
    }
    return choose_axes(layout, axis_count, axes, error);
}

int ht_layout_get_array_axis(const struct ht_layout *layout, int region_axis)
{
    if (region_axis == HT_FRAMES)
        return ht_layout_has_z(layout) ? layout->z_axis : -1;
    return region_axis == HT_ROWS ? layout->row_axis : layout->col_axis;
}

int ht_layout_get_filtered_axes(const struct ht_layout *layout, int axes[3])
{
    const enum ht_filtered_axes filtered = layout->filtered_axes;
    const int count = ht_count_filtered_axes(filtered);
    const int first = ht_layout_has_z(layout)   ? HT_FRAMES
                      : filtered == HT_FILTER_X ? HT_COLS
                                                : HT_ROWS;
    for (int i = 0; i < count; i++)
        axes[i] = ht_layout_get_array_axis(layout, first + i);
    return count;
}

int ht_layout_get_frame_axes(const struct ht_layout *layout, int axes[HT_MAX_RANK])
{
    const int z_axis = ht_layout_get_array_axis(layout, HT_FRAMES);
    int count = 0;
    if (z_axis >= 0)
        axes[count++] = z_axis;
    for (int axis = layout->rank - 1; axis >= 0; axis--)
        if (ht_layout_is_frame_axis(layout, axis) && axis != z_axis)
            axes[count++] = axis;
    return count;
}

struct ht_shape ht_layout_get_shape(const struct ht_layout *layout)
{
    struct ht_shape shape = {1, layout->row_axis < 0 ? 1 : layout->dims[layout->row_axis],
                             layout->dims[layout->col_axis],
                             ht_layout_has_z(layout) ? layout->dims[layout->z_axis] : 0};
    for (int axis = 0; axis < layout->rank; axis++)
        if (ht_layout_is_frame_axis(layout, axis))
            shape.frames *= layout->dims[axis];
    return shape;
}

struct ht_axis_order ht_layout_get_axis_order(const struct ht_layout *layout)
{
    const int outer = (int)ht_min(layout->row_axis, layout->col_axis);
    const int inner = (int)ht_max(layout->row_axis, layout->col_axis);
    struct ht_axis_order order = {.is_column_major = layout->row_axis == inner, .inner_frames = 1};
    for (int axis = outer + 1; axis < layout->rank; axis++) {
        if (ht_layout_is_frame_axis(layout, axis) && layout->dims[axis] > 1) {
            order.inner_frames *= layout->dims[axis];
            order.is_element_interleaved = axis > inner;
        }
    }
    order.inner_volumes = ht_layout_has_z(layout);
    for (int axis = layout->z_axis + 1; ht_layout_has_z(layout) && axis < layout->rank; axis++)
        if (ht_layout_is_frame_axis(layout, axis))
            order.inner_volumes *= layout->dims[axis];
    return order;
}

static int64_t get_block_length(const struct ht_layout *layout, const int64_t *block_dims, int axis)
{
    return axis < 0 ? 1 : ht_min(block_dims[axis], ht_max(layout->dims[axis], 1));
}

struct ht_shape ht_layout_get_block_shape(const struct ht_layout *layout, const int64_t *block_dims)
{
    struct ht_shape shape = {.frames = 1,
                             .rows = get_block_length(layout, block_dims, layout->row_axis),
                             .cols = get_block_length(layout, block_dims, layout->col_axis)};
    int axes[HT_MAX_RANK];
    int64_t inner_frames = 1;
    for (int i = 0, count = ht_layout_get_frame_axes(layout, axes); i < count; i++) {
        const int64_t length = ht_max(layout->dims[axes[i]], 1);
        const int64_t block = get_block_length(layout, block_dims, axes[i]);
        /* Blocks restart at each index of an outer axis, so they must divide this axis. Along z,
         * bands restart too. */
        const bool restarts = length % block && !(i == 0 && ht_layout_has_z(layout)) &&
                              inner_frames * length < ht_layout_get_shape(layout).frames;
        if (block > 1)
            shape.frames = inner_frames * (restarts ? length : block);
        inner_frames *= length;
    }
    return shape;
}

void ht_layout_format_dims(const struct ht_layout *layout, char *text, size_t capacity)
{
    size_t length = 0;
    for (int axis = 0; axis < layout->rank && length < capacity; axis++)
        length += (size_t)snprintf(text + length, capacity - length, "%s%" PRId64, axis ? "x" : "",
                                   layout->dims[axis]);
}

int64_t ht_layout_get_hyperslab(const struct ht_layout *layout, const struct ht_array_view *view,
                                int64_t frame, struct ht_hyperslab *slab)
{
    const int64_t element_bytes = (int64_t)ht_dtype_get_size(view->dtype);
    const int64_t remaining_frames = view->region.frames.count - frame;
    int64_t position = view->region.frames.start + frame, frame_count = 1;
    bool are_inner_axes_whole = true;
    slab->data = ht_view_get_row(view, frame, 0);
    for (int i = HT_ROWS; i <= HT_COLS; i++) {
        const int axis = ht_layout_get_array_axis(layout, i);
        if (axis < 0)
            continue;
        slab->start[axis] = HT_ALONG(view->region, i).start;
        slab->count[axis] = HT_ALONG(view->region, i).count;
        slab->strides[axis] = (i == HT_ROWS ? view->row_stride : 1) * element_bytes;
    }
    int axes[HT_MAX_RANK];
    for (int i = 0, count = ht_layout_get_frame_axes(layout, axes); i < count; i++) {
        const int axis = axes[i];
        const int64_t length = layout->dims[axis], start = position % length;
        slab->start[axis] = start;
        slab->count[axis] =
            are_inner_axes_whole ? ht_min(length - start, remaining_frames / frame_count) : 1;
        slab->strides[axis] = view->frame_stride * frame_count * element_bytes;
        are_inner_axes_whole = are_inner_axes_whole && slab->count[axis] == length;
        position /= length;
        frame_count *= slab->count[axis];
    }
    return frame_count;
}

void ht_compute_dense_strides(int rank, const int64_t *dims, size_t element_bytes, int64_t *strides)
{
    int64_t stride = (int64_t)element_bytes;
    for (int axis = rank - 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride *= dims[axis];
    }
}

#include "scheduler/reduce/box.h"

static struct ht_interval get_box_interval(const struct ht_box *box, int axis)
{
    return axis < 0 ? (struct ht_interval){0, 1}
                    : (struct ht_interval){box->start[axis], box->count[axis]};
}

struct ht_shape ht_box_get_result_shape(const struct ht_reduced_axes *axes,
                                        const struct ht_box *box)
{
    struct ht_shape shape = {1, 1, 1};
    for (int axis = 0; axis < axes->layout.rank; axis++) {
        const int along = axis == axes->layout.row_axis   ? HT_ROWS
                          : axis == axes->layout.col_axis ? HT_COLS
                                                          : HT_FRAMES;
        HT_ALONG(shape, along) *= ht_is_axis_reduced(axes, axis) ? 1 : box->count[axis];
    }
    return shape;
}

struct ht_frame_position ht_box_locate_frame(const struct ht_reduced_axes *axes,
                                             const struct ht_box *box, int64_t frame)
{
    struct ht_frame_position position = {}, strides = {1, 1};
    for (int i = 0; i < axes->frame_axis_count; i++) {
        const int axis = axes->frame_axes[i];
        const int64_t offset = frame % axes->layout.dims[axis] - box->start[axis];
        if (offset < 0 || offset >= box->count[axis])
            return (struct ht_frame_position){-1, 0};
        const bool is_reduced = ht_is_axis_reduced(axes, axis);
        int64_t *stride = is_reduced ? &strides.term : &strides.result;
        *(is_reduced ? &position.term : &position.result) += offset * *stride;
        *stride *= box->count[axis];
        frame /= axes->layout.dims[axis];
    }
    return position;
}

struct ht_region ht_box_get_region(const struct ht_reduced_axes *axes, const struct ht_box *box,
                                   int64_t depth)
{
    int64_t first = 0, last = 0;
    for (int i = axes->frame_axis_count - 1; i >= 0; i--) {
        const int axis = axes->frame_axes[i];
        first = first * axes->layout.dims[axis] + box->start[axis];
        last = last * axes->layout.dims[axis] + box->start[axis] + box->count[axis] - 1;
    }
    if (depth > 0 && first / depth != last / depth) {
        first = ht_get_volume_start(first, depth);
        last = ht_get_volume_start(last, depth) + depth - 1;
    }
    return (struct ht_region){{first, last + 1 - first},
                              get_box_interval(box, axes->layout.row_axis),
                              get_box_interval(box, axes->layout.col_axis)};
}

static void set_index_strides(const struct ht_reduced_axes *axes, const struct ht_box *box,
                              int64_t *result_strides, int64_t *term_strides)
{
    int64_t result_stride = 1, term_stride = 1;
    for (int along = HT_COLS; along > HT_FRAMES; along--) {
        const int axis = ht_layout_get_array_axis(&axes->layout, along);
        const bool is_reduced = ht_is_axis_reduced(axes, axis);
        result_strides[along] = is_reduced ? 0 : result_stride;
        term_strides[along] = is_reduced ? term_stride : 0;
        *(is_reduced ? &term_stride : &result_stride) *= get_box_interval(box, axis).count;
    }
    result_strides[HT_FRAMES] = result_stride;
    term_strides[HT_FRAMES] = term_stride;
}

struct ht_term_group ht_box_locate_group(const struct ht_reduced_axes *axes,
                                         const struct ht_box *box, struct ht_frame_position frame,
                                         struct ht_region region)
{
    struct ht_term_group group = {
        .frame_count = 1, .row_count = region.rows.count, .col_count = region.cols.count};
    set_index_strides(axes, box, group.result_strides, group.term_strides);
    const int64_t row = region.rows.start - get_box_interval(box, axes->layout.row_axis).start;
    group.first_col = region.cols.start - get_box_interval(box, axes->layout.col_axis).start;
    group.first_result = frame.result * group.result_strides[HT_FRAMES] +
                         row * group.result_strides[HT_ROWS] +
                         group.first_col * group.result_strides[HT_COLS];
    group.first_term = frame.term * group.term_strides[HT_FRAMES] +
                       row * group.term_strides[HT_ROWS] +
                       group.first_col * group.term_strides[HT_COLS];
    return group;
}

void ht_box_get_result_strides(const struct ht_reduced_axes *axes, const struct ht_box *box,
                               int64_t stride, int64_t *counts, int64_t *strides)
{
    for (int i = -2; i < axes->frame_axis_count; i++) {
        const int axis = i == -2   ? axes->layout.col_axis
                         : i == -1 ? axes->layout.row_axis
                                   : axes->frame_axes[i];
        if (axis < 0)
            continue;
        counts[axis] = ht_is_axis_reduced(axes, axis) ? 1 : box->count[axis];
        strides[axis] = stride;
        stride *= counts[axis];
    }
}

/* Shapes, regions and views. Every array is indexed by frame, row and column. */
#ifndef HT_KERNELS_CORE_REGION_H
#define HT_KERNELS_CORE_REGION_H

#include "kernels/core/dtype.h"

HT_BEGIN_C

/* With a z axis, frame = volume * depth + z. Every interval of frames then either lies within one
 * volume or consists of whole volumes. */
struct ht_shape {
    int64_t frames, rows, cols;
    int64_t depth; /* frames in a volume; 0 without a z axis, and in the shape of a region */
};

enum ht_region_axis { HT_FRAMES, HT_ROWS, HT_COLS, HT_AXIS_COUNT };

/* The member of a shape or region for an ht_region_axis, as an lvalue. */
#define HT_ALONG(object, axis)                \
    (*((axis) == HT_FRAMES ? &(object).frames \
       : (axis) == HT_ROWS ? &(object).rows   \
                           : &(object).cols))

/* The axes that steps filter. Users call a sole filtered axis x, whichever of the three it is. */
enum ht_filtered_axes { HT_FILTER_YX, HT_FILTER_X, HT_FILTER_Y, HT_FILTER_Z, HT_FILTER_ZYX };

HT_INLINE int ht_count_filtered_axes(enum ht_filtered_axes axes)
{
    return axes == HT_FILTER_YX ? 2 : axes == HT_FILTER_ZYX ? 3 : 1;
}

/* `start` lies inside the axis and `count` is at most its length. Only under the wrap edge can a
 * halo extend an interval past the end, where it continues from 0; such an interval "wraps".
 * Frames that start inside a volume and pass its end continue from the start of that volume. */
struct ht_interval {
    int64_t start, count;
};

struct ht_region {
    struct ht_interval frames, rows, cols;
};

/* The elements of `region` in memory, in native byte order. Elements of a row are adjacent, and
 * `data` is aligned only to one element. */
struct ht_array_view {
    void *data;
    enum ht_dtype dtype;
    struct ht_region region;
    int64_t row_stride, frame_stride; /* in elements */
};

HT_INLINE int64_t ht_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

HT_INLINE int64_t ht_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Returns `lowest` if it exceeds `highest`. */
HT_INLINE int64_t ht_clamp(int64_t value, int64_t lowest, int64_t highest)
{
    return ht_max(lowest, ht_min(value, highest));
}

HT_INLINE size_t ht_min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

HT_INLINE size_t ht_max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

HT_INLINE int64_t ht_ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

HT_INLINE int64_t ht_round_up(int64_t a, int64_t multiple)
{
    return ht_ceil_div(a, multiple) * multiple;
}

HT_INLINE int64_t ht_interval_get_end(struct ht_interval interval)
{
    return interval.start + interval.count;
}

/* Block `index` of an interval divided into blocks of `length`; the last may be shorter. */
HT_INLINE struct ht_interval ht_interval_get_block(struct ht_interval interval, int64_t length,
                                                   int64_t index)
{
    const struct ht_interval block = {interval.start + index * length,
                                      ht_min(length, interval.count - index * length)};
    return block;
}

/* The offset of array index `index` in `interval`; `count` or more if it lies outside. For
 * frames, `length` is the depth, and `index` must lie in one of the interval's volumes. */
HT_INLINE int64_t ht_interval_get_offset(struct ht_interval interval, int64_t length, int64_t index)
{
    return index >= interval.start ? index - interval.start : index - interval.start + length;
}

/* The first frame of the volume that contains `frame`. It is 0 if `depth` is 0. */
HT_INLINE int64_t ht_get_volume_start(int64_t frame, int64_t depth)
{
    return depth > 0 ? frame - frame % depth : 0;
}

/* The period of wrapping along an ht_region_axis. */
HT_INLINE int64_t ht_shape_get_period(struct ht_shape shape, int axis)
{
    return axis == HT_FRAMES && shape.depth > 0 ? shape.depth : HT_ALONG(shape, axis);
}

HT_INLINE int64_t ht_shape_count_elements(struct ht_shape shape)
{
    return shape.frames * shape.rows * shape.cols;
}

HT_INLINE int64_t ht_region_count_elements(struct ht_region region)
{
    return region.frames.count * region.rows.count * region.cols.count;
}

/* The first element of a row; `frame` and `row` are relative to the view's region. */
HT_INLINE void *ht_view_get_row(const struct ht_array_view *view, int64_t frame, int64_t row)
{
    const int64_t offset = frame * view->frame_stride + row * view->row_stride;
    return (char *)view->data + offset * (int64_t)ht_dtype_get_size(view->dtype);
}

struct ht_region ht_region_from_shape(struct ht_shape shape);
struct ht_shape ht_region_get_shape(struct ht_region region);

/* Neither argument may wrap. The result is empty if they are disjoint. */
struct ht_interval ht_interval_intersect(struct ht_interval a, struct ht_interval b);
struct ht_region ht_region_intersect(struct ht_region a, struct ht_region b);

enum { HT_MAX_WRAPPED_PARTS = 8 };

/* Splits `region` into up to HT_MAX_WRAPPED_PARTS subregions that do not wrap, and returns their
 * count. */
int ht_region_split_wrapped(struct ht_region region, struct ht_shape shape,
                            struct ht_region *parts);

/* A view with no gaps between its rows or frames. */
struct ht_array_view ht_view_make_dense(void *data, enum ht_dtype dtype, struct ht_region region);

/* The same memory, restricted to `region`, which lies in the view and does not wrap. */
struct ht_array_view ht_view_crop(const struct ht_array_view *view, struct ht_shape shape,
                                  struct ht_region region);

HT_END_C
#endif

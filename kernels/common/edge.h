/* Edge rules: maps a position that may lie outside the array to an element of a view. */
#ifndef HT_KERNELS_COMMON_EDGE_H
#define HT_KERNELS_COMMON_EDGE_H

#include "kernels/graph/kernels.h"

/* Where several axes give HT_PADDING, the padding value of x applies, or else that of y. */
enum { HT_PADDING = -1 };

/* The index inside the array for `position`, or HT_PADDING. */
HT_INLINE int64_t ht_map_edge_index(const struct ht_axis *axis, int64_t position)
{
    const int64_t length = axis->length;
    if (position >= 0 && position < length)
        return position;
    if (axis->edge == HT_CONSTANT)
        return HT_PADDING;
    if (axis->edge == HT_NEAREST || length == 1)
        return position < 0 ? 0 : length - 1;
    const int64_t period =
        axis->edge == HT_WRAP ? length : 2 * length - (axis->edge == HT_MIRROR ? 2 : 0);
    int64_t phase = position < 0 ? position + period : position;
    if (phase < 0 || phase >= period)
        phase = (position % period + period) % period;
    return phase < length ? phase : period - phase - (axis->edge == HT_REFLECT);
}

/* Returns the offset in a view that holds `interval` of this axis, or HT_PADDING. An element
 * outside the view also gives HT_PADDING: a tile may load one, but no stored result depends on
 * it. */
HT_INLINE int64_t ht_map_edge_offset(const struct ht_axis *axis, struct ht_interval interval,
                                     int64_t position)
{
    const int64_t index = ht_map_edge_index(axis, position);
    if (index == HT_PADDING)
        return HT_PADDING;
    const int64_t offset = ht_interval_get_offset(interval, axis->length, index);
    return offset < interval.count ? offset : (int64_t)HT_PADDING;
}

/* The same for the position `shift` frames after the array's `frame`, in the volume of `frame`. */
HT_INLINE int64_t ht_map_frame_offset(const struct ht_axis *z, struct ht_interval frames,
                                      int64_t frame, int64_t shift)
{
    if (shift == 0)
        return ht_interval_get_offset(frames, z->length, frame);
    const int64_t first = frame < z->length ? 0 : ht_get_volume_start(frame, z->length);
    const int64_t index = ht_map_edge_index(z, frame - first + shift);
    if (index == HT_PADDING)
        return HT_PADDING;
    const int64_t offset = ht_interval_get_offset(frames, z->length, first + index);
    return offset < frames.count ? offset : (int64_t)HT_PADDING;
}

/* Returns `in`, restricted to the frames of `out` unless the pass filters z. */
HT_INLINE struct ht_array_view ht_crop_input_frames(const struct ht_pass *pass,
                                                    const struct ht_array_view *in,
                                                    const struct ht_array_view *out)
{
    struct ht_array_view view = *in;
    if (!ht_pass_filters_z(pass)) {
        view.region.frames = out->region.frames;
        view.data = ht_view_get_row(
            in, ht_map_frame_offset(&pass->z, in->region.frames, view.region.frames.start, 0), 0);
    }
    return view;
}

#endif

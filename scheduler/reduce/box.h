/* A box of an array's terms, and the results and term indices of its elements. */
#ifndef HT_SCHEDULER_REDUCE_BOX_H
#define HT_SCHEDULER_REDUCE_BOX_H

#include "kernels/core/layout.h"

struct ht_reduced_axes {
    struct ht_layout layout; /* of the terms */
    uint32_t mask;           /* bit i is set if axis i is reduced */
    int frame_axis_count, frame_axes[HT_MAX_RANK];
};

static inline bool ht_is_axis_reduced(const struct ht_reduced_axes *axes, int axis)
{
    return axis >= 0 && axes->mask >> axis & 1;
}

struct ht_box {
    int64_t start[HT_MAX_RANK], count[HT_MAX_RANK];
};

/* Where a frame of the terms belongs. `result` is -1 if the box lacks it. */
struct ht_frame_position {
    int64_t result, term;
};

/* Part of a band whose frames are consecutive terms of the same results. */
struct ht_term_group {
    const char *data;
    int64_t frame_count, row_count, col_count;
    int64_t row_stride, frame_stride; /* in elements */
    int64_t first_result, first_term, first_col;
    /* How the indices of the result and of the term change with the frame, the row and the column.
     */
    int64_t result_strides[HT_AXIS_COUNT], term_strides[HT_AXIS_COUNT];
    int64_t *added_count;
};

/* The smallest region that contains the box, in an array of `depth`. */
struct ht_region ht_box_get_region(const struct ht_reduced_axes *axes, const struct ht_box *box,
                                   int64_t depth);

struct ht_shape ht_box_get_result_shape(const struct ht_reduced_axes *axes,
                                        const struct ht_box *box);

struct ht_frame_position ht_box_locate_frame(const struct ht_reduced_axes *axes,
                                             const struct ht_box *box, int64_t frame);

/* For the first frame of `region`, which the box must have. */
struct ht_term_group ht_box_locate_group(const struct ht_reduced_axes *axes,
                                         const struct ht_box *box, struct ht_frame_position frame,
                                         struct ht_region region);

/* The strides of a box's results along each axis, in the order of frames, rows and columns. */
void ht_box_get_result_strides(const struct ht_reduced_axes *axes, const struct ht_box *box,
                               int64_t stride, int64_t *counts, int64_t *strides);

#endif

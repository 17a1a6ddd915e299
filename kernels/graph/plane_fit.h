/* The gradient of a window with missing elements: the slope of the weighted least-squares plane
 * through its valid ones. docs/arithmetic.md specifies it. */
#ifndef HT_KERNELS_GRAPH_PLANE_FIT_H
#define HT_KERNELS_GRAPH_PLANE_FIT_H

#include "kernels/graph/kernels.h"

/* An axis of the plane is determined if the valid elements' variance along it, less the part that
 * the earlier axes explain, exceeds this fraction of their mean squared offset. */
#define HT_MIN_PLANE_PIVOT 1e-9

/* The node's inputs are the array and its plain gradient, both HT_F32 or both HT_F64. Arrays of
 * three are indexed by ht_region_axis. */
struct ht_plane_fit {
    struct ht_axis axes[HT_AXIS_COUNT]; /* of odd size; one of size 1 is not fitted */
    bool keeps_missing;                 /* a missing element stays missing */
    /* One allocation. For each axis and for p = 0, 1 and 2, its `size` weights times offset^p; the
     * weights add up to 1. Then the scales: triples of reciprocal cell sizes. */
    const double *tables;
    int scale_axis; /* the axis that has a triple for each index, or -1 if there is only one */
};

/* The offset in `tables` of the weights of `axis`; for HT_AXIS_COUNT, of the scales. */
HT_INLINE int64_t ht_plane_fit_get_offset(const struct ht_plane_fit *fit, int axis)
{
    int64_t offset = 0;
    for (int i = 0; i < axis; i++)
        offset += 3 * fit->axes[i].size;
    return offset;
}

/* The offset in `tables` of the scales of one element. */
HT_INLINE int64_t ht_plane_fit_get_scale_offset(const struct ht_plane_fit *fit, int64_t row,
                                                int64_t col)
{
    return ht_plane_fit_get_offset(fit, HT_AXIS_COUNT) +
           HT_AXIS_COUNT * (fit->scale_axis == HT_ROWS   ? row
                            : fit->scale_axis == HT_COLS ? col
                                                         : 0);
}

/* The length of `tables`. */
HT_INLINE int64_t ht_plane_fit_count_doubles(const struct ht_plane_fit *fit)
{
    return ht_plane_fit_get_scale_offset(fit, fit->axes[HT_ROWS].length - 1,
                                         fit->axes[HT_COLS].length - 1) +
           HT_AXIS_COUNT;
}

#endif

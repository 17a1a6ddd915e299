/* The elements that the odd edge adds; see kernels/graph/padding.h. */
#ifndef HT_KERNELS_COMMON_PADDING_H
#define HT_KERNELS_COMMON_PADDING_H

#include "kernels/graph/padding.h"

/* The value at a position is the sum of weights[i] times the element at offsets[i] of a view. Terms
 * of weight 0 must not be read. */
struct ht_odd_terms {
    int64_t offsets[3];
    double weights[3];
    bool is_original;
};

/* Two reflections shift the array by its period, and add twice its rise. `first` is the index of
 * the axis's first element, and the view holds `interval`. */
HT_INLINE struct ht_odd_terms ht_find_odd_terms(int64_t position, int64_t length, int64_t first,
                                                struct ht_interval interval)
{
    const bool is_original = position >= 0 && position < length;
    struct ht_odd_terms terms = {
        {is_original ? position : 0, 0, length - 1}, {1, 0, 0}, is_original};
    if (!is_original && length > 1) {
        const int64_t period = 2 * (length - 1), phase = (position % period + period) % period;
        const int64_t period_count = (position - phase) / period;
        const bool is_mirrored = phase >= length;
        terms.offsets[0] = is_mirrored ? period - phase : phase;
        terms.weights[0] = is_mirrored ? -1 : 1;
        terms.weights[1] = (double)(-2 * period_count);
        terms.weights[2] = (double)(2 * (period_count + is_mirrored));
    }
    for (int i = 0; i < 3; i++)
        terms.offsets[i] = ht_interval_get_offset(interval, length, first + terms.offsets[i]);
    return terms;
}

/* For `index` of the padded array along an ht_region_axis. */
HT_INLINE struct ht_odd_terms ht_padding_get_terms(const struct ht_padding *padding,
                                                   const struct ht_array_view *in, int axis,
                                                   int64_t index)
{
    const int64_t length = ht_shape_get_period(padding->input_shape, axis);
    const int64_t padded_length = length + padding->before[axis] + padding->after[axis];
    const int64_t volume = index < padded_length ? 0 : index / padded_length;
    return ht_find_odd_terms(index - volume * padded_length - padding->before[axis], length,
                             volume * length, HT_ALONG(in->region, axis));
}

HT_INLINE double ht_compute_padded_value(const struct ht_array_view *in,
                                         const struct ht_odd_terms *z, const struct ht_odd_terms *y,
                                         const struct ht_odd_terms *x)
{
    double sum = -0.0;
    for (int i = 0; i < 9; i++) {
        const double weight = z->weights[i / 3] * y->weights[i % 3];
        for (int j = 0; weight != 0 && j < 3; j++) {
            if (x->weights[j] == 0)
                continue;
            const void *row = ht_view_get_row(in, z->offsets[i / 3], y->offsets[i % 3]);
            sum += weight * x->weights[j] *
                   (in->dtype == HT_F32 ? ((const float *)row)[x->offsets[j]]
                                        : ((const double *)row)[x->offsets[j]]);
        }
    }
    return sum;
}

#endif

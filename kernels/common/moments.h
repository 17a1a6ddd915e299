/* The arithmetic of HT_PASS_STD. A set of elements is summarized in float64 by the sums of their
 * differences from a pivot, and of the squares of those. The pivot is one of the elements, so equal
 * elements give exactly 0, and cancellation magnifies rounding errors by at most the element count,
 * whatever the mean.
 *
 * A footprint appends its elements in the order of its chords. A box appends each column of frames,
 * merges along x, and then along y; a box of one row treats z as y. Along an axis with a window of
 * N, outputs form groups of N that start at multiples of N in the array. With c[0] the first
 * element of the group's first window, its output o is the merge of head[o] and tail[o]:
 *
 *     head[o]  c[N - 1], into which c[N - 2] ... c[o] are merged in turn
 *     tail[o]  the empty set, into which c[N] ... c[N + o - 1] are merged in turn */
#ifndef HT_KERNELS_COMMON_MOMENTS_H
#define HT_KERNELS_COMMON_MOMENTS_H

#include "kernels/common/real.h"
#include "kernels/graph/footprint.h"

/* Zeroed, it is the empty set. */
struct ht_moments {
    double pivot, count, sum, square_sum;
};

/* Ignores a missing element. An infinite one makes the sums infinite or NaN. */
HT_INLINE struct ht_moments ht_append_element(struct ht_moments set, double element)
{
    const bool is_valid = element == element;
    const double pivot = is_valid && set.count == 0 ? element : set.pivot;
    const double difference = is_valid ? element - pivot : 0;
    const struct ht_moments result = {pivot, set.count + (is_valid ? 1.0 : 0.0),
                                      set.sum + difference,
                                      fma(difference, difference, set.square_sum)};
    return result;
}

/* Merging with the empty set changes no bit of a finite result. */
HT_INLINE struct ht_moments ht_merge_moments(struct ht_moments set, struct ht_moments other)
{
    const double pivot = set.count == 0 ? other.pivot : set.pivot, shift = other.pivot - pivot;
    const double shifted_sum = fma(other.count, shift, other.sum);
    const struct ht_moments result = {pivot, set.count + other.count, set.sum + shifted_sum,
                                      set.square_sum +
                                          fma(shift, other.sum + shifted_sum, other.square_sum)};
    return result;
}

HT_INLINE double ht_get_min_deviation_count(const struct ht_pass *pass)
{
    return pass->skips_missing ? 1
           : pass->footprint   ? pass->footprint->element_count
                               : (double)ht_pass_count_window_elements(pass);
}

/* The result is NaN if the set has fewer than `min_count` elements or an infinite one, or if the
 * squares overflow. */
HT_INLINE double ht_compute_deviation(struct ht_moments set, double min_count)
{
    const double variance = fma(-(set.sum / set.count), set.sum, set.square_sum) / set.count;
    return set.count < min_count || variance == INFINITY ? (double)NAN
                                                         : sqrt(variance < 0 ? 0 : variance);
}

#endif

/* The reference's inner loops. Elements become terms, and terms are reduced into totals. */
#ifndef HT_KERNELS_REFERENCE_REDUCE_H
#define HT_KERNELS_REFERENCE_REDUCE_H

#include "kernels/reference/window.h"

/* Replaces elements with their terms. The row may be exact only if the pass selects elements. */
void ht_compute_terms(const struct ht_window *window, struct ht_row elements, int64_t count);

void ht_initialize_totals(const struct ht_window *window, struct ht_row totals, int64_t count);

/* Reduces terms[i] into totals[i]. A minimum or maximum ignores `weight`. `terms` may be totals
 * themselves, even at a later offset of the same row. */
void ht_reduce_terms(const struct ht_window *window, double weight, struct ht_row terms,
                     struct ht_row totals, int64_t count);

/* The total of one row of one window, directly from its elements. For separable passes. */
struct ht_bounded_value ht_reduce_window_row(const struct ht_window *window, const double *weights,
                                             struct ht_row elements);

#endif

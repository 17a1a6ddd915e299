/* The reference's medians and percentiles, and its extrema of footprints. */
#ifndef HT_KERNELS_REFERENCE_MEDIAN_H
#define HT_KERNELS_REFERENCE_MEDIAN_H

#include "kernels/graph/kernels.h"
#include "kernels/reference/row.h"

/* Of `count` adjacent windows, whose padded rows are `rows[z * y.size + y]`. `scratch` has room for
 * the elements of one window. */
void ht_reference_select_elements(const struct ht_pass *pass, const struct ht_row *rows,
                                  struct ht_row results, int64_t count, double *scratch);

/* The nanoseconds that such a call takes. `is_exact` is true if `results` has only values. */
double ht_reference_estimate_median_ns(const struct ht_pass *pass, int64_t count, bool is_exact);

#endif

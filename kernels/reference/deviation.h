/* The reference's standard deviations. */
#ifndef HT_KERNELS_REFERENCE_DEVIATION_H
#define HT_KERNELS_REFERENCE_DEVIATION_H

#include "kernels/graph/kernels.h"
#include "kernels/reference/row.h"

/* Of `count` adjacent windows, whose padded rows are `rows[z * y.size + y]`. No row is exact. */
void ht_reference_compute_deviations(const struct ht_pass *pass, const struct ht_row *rows,
                                     struct ht_row results, int64_t count);

#endif

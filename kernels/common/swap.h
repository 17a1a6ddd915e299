/* A window of one row is filtered along z as if that were y, by exchanging the strides of rows and
 * frames. Its kernel then needs no support for z. If the window also has one column, whole rows are
 * merged, so that short rows do not limit the parallelism. */
#ifndef HT_KERNELS_COMMON_SWAP_H
#define HT_KERNELS_COMMON_SWAP_H

#include "kernels/graph/kernels.h"

HT_BEGIN_C

/* One call of the swapped pass. Its frames are volumes if it merges rows, and otherwise rows. */
struct ht_swapped_part {
    struct ht_pass pass;
    struct ht_array_view in, out;
    bool merges_rows;
    int64_t first_frame; /* of the part's first volume, in the original array */
};

bool ht_can_swap_axes(const struct ht_pass *pass);
struct ht_pass ht_swap_pass_axes(const struct ht_pass *pass, bool merges_rows);

/* Sets part `index` of the pass. Returns false if it has fewer parts. */
bool ht_get_swapped_part(const struct ht_pass *pass, const struct ht_array_view *in,
                         const struct ht_array_view *out, int64_t index,
                         struct ht_swapped_part *part);

HT_END_C
#endif

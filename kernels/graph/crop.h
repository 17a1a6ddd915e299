/* A hyperslab of a node's result. */
#ifndef HT_KERNELS_GRAPH_CROP_H
#define HT_KERNELS_GRAPH_CROP_H

#include "kernels/core/layout.h"

HT_BEGIN_C

/* The part of one of the axes that index the frames. */
struct ht_frame_slice {
    int64_t length;
    struct ht_interval kept;
};

/* A selection of frames, as slices from the innermost axis outwards. With a depth, z is the first.
 */
struct ht_frame_selection {
    int count;
    struct ht_frame_slice slices[HT_MAX_RANK];
};

/* The input's frame for `frame` of the selection. */
int64_t ht_selection_get_frame(const struct ht_frame_selection *selection, int64_t frame);
/* The selected frames are consecutive in the input between multiples of this count. */
int64_t ht_selection_get_run_length(const struct ht_frame_selection *selection);

HT_END_C
#endif

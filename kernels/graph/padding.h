/* The odd edge: an array grows by point reflection about its first and last elements. */
#ifndef HT_KERNELS_GRAPH_PADDING_H
#define HT_KERNELS_GRAPH_PADDING_H

#include "kernels/core/region.h"

/* As numpy.pad(mode="reflect", reflect_type="odd"). The dtype is HT_F32 or HT_F64. A new element is
 * computed in double and rounded once; it is missing if one of its sources is. */
struct ht_padding {
    int before[HT_AXIS_COUNT], after[HT_AXIS_COUNT]; /* by ht_region_axis; frames mean z */
    struct ht_shape input_shape;                     /* inferred from the input node */
};

#endif

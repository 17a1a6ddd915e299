/* Per-axis values stay with their axes through a reduction, though their list indices change. */
#ifndef HT_SRC_API_STAGE_LISTS_H
#define HT_SRC_API_STAGE_LISTS_H

#include "kernels/graph/geometry.h"

struct ht_stage_change {
    const struct ht_layout *input, *result;
    const struct ht_geometry *terms; /* the input after the stage's binning */
    int removed_axis;
    bool has_default_axes; /* the user's lists then describe the last two axes at every stage */
};

/* Adapts `rest`, which holds the steps after the reduction. The caller frees the HT_LIST_LENGTH
 * `tables` of cell sizes, to which `rest` may then point. */
void ht_move_stage_lists(struct ht_graph_spec *rest, const struct ht_stage_change *change,
                         double **tables, struct ht_error *err);

#endif

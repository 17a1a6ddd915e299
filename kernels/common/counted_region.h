/* Which input elements a band's `missing_input_count` covers. */
#ifndef HT_KERNELS_COMMON_COUNTED_REGION_H
#define HT_KERNELS_COMMON_COUNTED_REGION_H

#include "kernels/graph/graph.h"

/* Returns the elements of an input that correspond to `band`, without halos, so that disjoint bands
 * give disjoint regions. It is empty for an input that is not counted, and never wraps. */
static inline struct ht_region ht_get_counted_region(const struct ht_graph *graph, int input_index,
                                                     struct ht_region band)
{
    const struct ht_port *input = &graph->inputs[input_index];
    const struct ht_region empty = {};
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        if (HT_ALONG(input->shape, axis) != HT_ALONG(graph->inputs->shape, axis))
            return empty;
    /* With several outputs, the view of a later input need not contain the first input's region. */
    const bool may_lack_region = input_index > 0 && graph->output_count > 1;
    return input->is_auxiliary || may_lack_region ? empty : ht_graph_get_source_region(graph, band);
}

#endif

/* A reduction as a derived source: its elements aggregate the result of a graph along some axes.
 * The graph's bands stream through accumulators on the host, so the input is read once and every
 * device gives the same bits. docs/reductions.md specifies the results. */
#ifndef HT_SCHEDULER_REDUCE_SOURCE_H
#define HT_SCHEDULER_REDUCE_SOURCE_H

#include "io/stream.h"
#include "kernels/graph/graph.h"

struct ht_reduction_spec {
    struct ht_graph graph; /* ht_reduction_accepts its output, or it has no step */
    struct ht_source *const *sources;
    const struct ht_layout *layout; /* of the graph's output */
    uint32_t axis_mask;             /* bit i is set to reduce axis i */
    /* nullptr, or one for each axis: the indices to reduce, where it is reduced. */
    const struct ht_interval *ranges;
    enum ht_aggregate method;
    bool spreads_missing;
    /* The other axes in their order, or all axes with a length of 1 for those reduced. */
    const struct ht_layout *result_layout;
};

/* True if a reduction can read elements that are stored so. */
bool ht_reduction_accepts(const struct ht_value_encoding *encoding);

/* Takes ownership of the graph, even if it fails, and copies the rest. The graph's sources must
 * outlive the result, whose `encoding` states its dtype. */
int ht_reduction_create(const struct ht_reduction_spec *spec, struct ht_source **result,
                        struct ht_error *err);

/* The same for the values of one source, under `encoding`, instead of the spec's graph and sources.
 */
int ht_reduce_source(struct ht_source *source, const struct ht_value_encoding *encoding,
                     struct ht_reduction_spec spec, struct ht_source **result,
                     struct ht_error *err);

void ht_reduction_free(struct ht_source *source); /* accepts nullptr */

#endif

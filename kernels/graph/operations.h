/* The table of operations: shape and dtype inference, region mapping and hashing. */
#ifndef HT_KERNELS_GRAPH_OPERATIONS_H
#define HT_KERNELS_GRAPH_OPERATIONS_H

#include <xxhash.h>

#include "kernels/core/status.h"
#include "kernels/graph/graph.h"

/* What a band may request of a node along one axis, wherever the band lies. */
struct ht_request_bound {
    int64_t count;
    /* Contains the request, modulo the axis's length. It ignores the array's edges, so it moves
     * with the band, and the enclosures of two consumers bound the union of their requests. */
    struct ht_interval enclosure;
};

struct ht_operation_methods {
    /* Validates the node and completes its result, which starts as that of its first input. May be
     * nullptr. */
    int (*infer_result)(const struct ht_graph *, struct ht_node *, struct ht_error *);
    uint64_t (*hash_parameters)(const struct ht_node *, uint64_t hash);

    /* These three are nullptr for a pointwise operation, which passes requests on unchanged. Frames
     * are counted within one volume, unless the operation `maps_volumes`. */
    struct ht_interval (*get_input_interval)(const struct ht_graph *, const struct ht_node *,
                                             int axis, struct ht_interval output);
    struct ht_request_bound (*get_input_bound)(const struct ht_graph *, const struct ht_node *,
                                               int axis, struct ht_request_bound output);
    bool (*may_wrap_input)(const struct ht_graph *, const struct ht_node *, int axis);
    bool maps_volumes;
};

/* Only a node's first input can have a mapping of its own. */
static inline bool ht_is_operand_pointwise(const struct ht_operation_methods *methods,
                                           int input_index)
{
    return !methods->get_input_interval || input_index > 0;
}

extern const struct ht_operation_methods ht_crop_methods, ht_pad_methods, ht_bin_methods;

#define HT_HASH_FIELD(hash, field) XXH3_64bits_withSeed(&(field), sizeof(field), hash)

/* What the windows of `output` read of an axis. `output` may wrap only if the edge is HT_WRAP. */
struct ht_interval ht_get_window_interval(struct ht_axis window, struct ht_interval output);
/* One axis of the smallest window that contains the windows of all the passes. */
struct ht_axis ht_stencil_get_window(const struct ht_stencil *stencil, int axis);

const struct ht_operation_methods *ht_node_get_methods(const struct ht_node *node);

/* The shortest interval that contains `a` and `b` on a periodic axis of `length`. */
struct ht_interval ht_interval_unite_periodic(struct ht_interval a, struct ht_interval b,
                                              int64_t length);

#endif

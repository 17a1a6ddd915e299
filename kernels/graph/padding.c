#include "kernels/graph/operations.h"

static int infer_padding(const struct ht_graph *, struct ht_node *node, struct ht_error *)
{
    struct ht_padding *padding = &node->padding;
    struct ht_shape *shape = &node->shape;
    padding->input_shape = *shape;
    shape->rows += padding->before[HT_ROWS] + padding->after[HT_ROWS];
    shape->cols += padding->before[HT_COLS] + padding->after[HT_COLS];
    if (shape->depth > 0) {
        shape->depth += padding->before[HT_FRAMES] + padding->after[HT_FRAMES];
        shape->frames = shape->frames / padding->input_shape.depth * shape->depth;
    }
    return HT_OK;
}

static uint64_t hash_padding(const struct ht_node *node, uint64_t hash)
{
    return HT_HASH_FIELD(HT_HASH_FIELD(hash, node->padding.before), node->padding.after);
}

/* A new element needs its mirror image and the edge element, and all between is contiguous. */
static struct ht_interval get_padding_interval(const struct ht_graph *, const struct ht_node *node,
                                               int axis, struct ht_interval output)
{
    const struct ht_padding *padding = &node->padding;
    if (padding->before[axis] + padding->after[axis] == 0)
        return output;
    const struct ht_axis window = {.length = ht_shape_get_period(padding->input_shape, axis),
                                   .size = 1,
                                   .before = padding->before[axis],
                                   .edge = HT_MIRROR};
    return ht_get_window_interval(window, output);
}

/* A request holds whole windows, so it is at least as long as what it mirrors. */
static struct ht_request_bound get_padding_bound(const struct ht_graph *,
                                                 const struct ht_node *node, int axis,
                                                 struct ht_request_bound output)
{
    output.enclosure.start -= node->padding.before[axis];
    return output;
}

static bool may_wrap_padding_input(const struct ht_graph *, const struct ht_node *node, int axis)
{
    return node->may_wrap[axis];
}

const struct ht_operation_methods ht_pad_methods = {
    infer_padding, hash_padding, get_padding_interval, get_padding_bound, may_wrap_padding_input};

/* The binning operation: the shape of its result, and the regions that it needs. */
#include <xxhash.h>

#include "kernels/graph/operations.h"

static int64_t get_block_length(const struct ht_node *node, int axis)
{
    return axis == HT_FRAMES ? node->bin.z : axis == HT_ROWS ? node->bin.y : node->bin.x;
}

/* A block that is longer than its axis equals one of the axis's length. */
static int infer_bin(const struct ht_graph *, struct ht_node *node, struct ht_error *err)
{
    struct ht_bin *bin = &node->bin;
    struct ht_shape *shape = &node->shape;
    if (ht_min(bin->z, ht_min(bin->y, bin->x)) < 1)
        return ht_fail(err, HT_USAGE, "--bin needs block lengths of at least 1");
    if (bin->method > HT_AGGREGATE_MODE)
        return ht_fail(err, HT_USAGE, "--bin has no method %s", ht_aggregate_get_name(bin->method));
    bin->input_shape = *shape;
    bin->has_nodata = node->has_nodata;
    bin->nodata = node->nodata;
    bin->z = ht_clamp(bin->z, 1, shape->depth);
    bin->y = ht_clamp(bin->y, 1, shape->rows);
    bin->x = ht_clamp(bin->x, 1, shape->cols);
    if (shape->depth > 0) {
        const int64_t volume_count = shape->frames / shape->depth;
        shape->depth = ht_ceil_div(shape->depth, bin->z);
        shape->frames = volume_count * shape->depth;
    }
    shape->rows = ht_ceil_div(shape->rows, bin->y);
    shape->cols = ht_ceil_div(shape->cols, bin->x);
    return HT_OK;
}

static uint64_t hash_bin(const struct ht_node *node, uint64_t hash)
{
    const struct ht_bin *bin = &node->bin;
    const int64_t fields[] = {bin->method, bin->z, bin->y, bin->x, bin->spreads_missing};
    return XXH3_64bits_withSeed(fields, sizeof fields, hash);
}

static struct ht_interval get_bin_interval(const struct ht_graph *, const struct ht_node *node,
                                           int axis, struct ht_interval output)
{
    const int64_t block_length = get_block_length(node, axis);
    const int64_t length = ht_shape_get_period(node->bin.input_shape, axis);
    const int64_t wrapped_count =
        ht_interval_get_end(output) - ht_shape_get_period(node->shape, axis);
    struct ht_interval blocks = ht_bin_get_blocks(output, block_length, length);
    blocks.count += ht_max(wrapped_count, 0) * block_length;
    return blocks.count >= length ? (struct ht_interval){0, length} : blocks;
}

static struct ht_request_bound get_bin_bound(const struct ht_graph *, const struct ht_node *node,
                                             int axis, struct ht_request_bound output)
{
    const int64_t length = get_block_length(node, axis);
    return (struct ht_request_bound){
        output.count * length, {output.enclosure.start * length, output.enclosure.count * length}};
}

static bool may_wrap_bin_input(const struct ht_graph *, const struct ht_node *node, int axis)
{
    return node->may_wrap[axis];
}

const struct ht_operation_methods ht_bin_methods = {.infer_result = infer_bin,
                                                    .hash_parameters = hash_bin,
                                                    .get_input_interval = get_bin_interval,
                                                    .get_input_bound = get_bin_bound,
                                                    .may_wrap_input = may_wrap_bin_input};

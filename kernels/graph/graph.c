/* Propagates a band backwards through the graph, from the outputs to the inputs. */
#include <assert.h>
#include <string.h>

#include "kernels/graph/operations.h"

/* Scales by output_length / length, rounding down, so adjacent intervals stay adjacent. */
static struct ht_interval scale_interval(struct ht_interval band, int64_t length,
                                         int64_t output_length)
{
    if (output_length == length)
        return band;
    const int64_t start = (int64_t)((__int128)band.start * output_length / length);
    const int64_t end = (int64_t)((__int128)ht_interval_get_end(band) * output_length / length);
    return (struct ht_interval){start, end - start};
}

struct ht_region ht_graph_get_output_region(const struct ht_graph *graph, int index,
                                            struct ht_region band)
{
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        struct ht_interval *interval = &HT_ALONG(band, axis);
        const int64_t length = HT_ALONG(graph->shape, axis);
        assert(interval->start >= 0 && interval->count >= 0);
        assert(ht_interval_get_end(*interval) <= length);
        *interval = scale_interval(*interval, length, HT_ALONG(graph->outputs[index].shape, axis));
    }
    return band;
}

void ht_graph_crop_outputs(const struct ht_graph *graph, const struct ht_array_view *outputs,
                           struct ht_region band, struct ht_array_view *parts)
{
    for (int i = 0; i < graph->output_count; i++) {
        const struct ht_region region = ht_graph_get_output_region(graph, i, band);
        parts[i] = ht_region_count_elements(region) > 0
                       ? ht_view_crop(&outputs[i], graph->outputs[i].shape, region)
                       : ht_view_make_dense(nullptr, outputs[i].dtype, region);
    }
}

static struct ht_interval shift_interval(struct ht_interval interval, int64_t offset)
{
    return (struct ht_interval){interval.start + offset, interval.count};
}

static bool has_local_frames(const struct ht_node *node, int axis)
{
    return axis == HT_FRAMES && node->shape.depth > 0 && !ht_node_get_methods(node)->maps_volumes;
}

static struct ht_interval get_input_interval(const struct ht_graph *graph,
                                             const struct ht_node *node, int axis,
                                             struct ht_interval output)
{
    const struct ht_operation_methods *methods = ht_node_get_methods(node);
    assert(output.start >= 0 && output.start < HT_ALONG(node->shape, axis));
    assert(output.count > 0 && output.count <= HT_ALONG(node->shape, axis));
    assert(node->may_wrap[axis] || ht_interval_get_end(output) <= HT_ALONG(node->shape, axis));
    if (!has_local_frames(node, axis))
        return methods->get_input_interval(graph, node, axis, output);
    const int64_t depth = node->shape.depth, volume = output.start / depth;
    const int64_t input_depth = ht_graph_get_producer(graph, node, 0)->shape.depth;
    if (output.count > depth) {
        assert(output.start % depth == 0 && output.count % depth == 0);
        return (struct ht_interval){volume * input_depth, output.count / depth * input_depth};
    }
    output = shift_interval(output, -volume * depth);
    assert(node->may_wrap[axis] || ht_interval_get_end(output) <= depth);
    return shift_interval(methods->get_input_interval(graph, node, axis, output),
                          volume * input_depth);
}

struct ht_region ht_node_get_operand_region(const struct ht_graph *graph,
                                            const struct ht_node *node, int input_index,
                                            struct ht_region region)
{
    const bool is_pointwise = ht_is_operand_pointwise(ht_node_get_methods(node), input_index);
    const struct ht_shape *shape = &ht_graph_get_producer(graph, node, input_index)->shape;
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        struct ht_interval *interval = &HT_ALONG(region, axis);
        if (!is_pointwise)
            *interval = get_input_interval(graph, node, axis, *interval);
        else if (HT_ALONG(*shape, axis) == 1)
            *interval = (struct ht_interval){0, 1};
    }
    return region;
}

struct ht_region ht_node_get_input_region(const struct ht_graph *graph, const struct ht_node *node,
                                          struct ht_region region)
{
    return ht_node_get_operand_region(graph, node, 0, region);
}

/* Of the inputs that depend on the graph's first input, the first. */
static const struct ht_node *get_main_producer(const struct ht_graph *graph,
                                               const struct ht_node *node, const bool *is_derived)
{
    int i = 0;
    while (!is_derived[node->inputs[i]])
        i++;
    return ht_graph_get_producer(graph, node, i);
}

/* The inverse of the crop that follows every padding. */
static struct ht_region remove_padding(const struct ht_node *node, struct ht_region region)
{
    const int64_t depth = node->shape.depth, input_depth = node->padding.input_shape.depth;
    const bool is_whole = depth > 0 && region.frames.count > depth;
    if (depth > 0)
        region.frames.start -= region.frames.start / depth * (depth - input_depth);
    if (is_whole)
        region.frames.count = region.frames.count / depth * input_depth;
    for (int axis = is_whole; axis < HT_AXIS_COUNT; axis++)
        HT_ALONG(region, axis).start -= node->padding.before[axis];
    return region;
}

struct ht_region ht_graph_get_source_region(const struct ht_graph *graph, struct ht_region band)
{
    if (graph->has_fixed_halos)
        return band;
    bool is_derived[HT_MAX_NODES];
    for (int index = 0; index < graph->node_count; index++) {
        const struct ht_node *node = &graph->nodes[index];
        is_derived[index] = node->operation == HT_OP_INPUT && node->port_index == 0;
        for (int i = 0; i < node->input_count; i++)
            is_derived[index] |= is_derived[node->inputs[i]];
    }
    if (!is_derived[graph->outputs->node_index])
        return (struct ht_region){};
    for (const struct ht_node *node = &graph->nodes[graph->outputs->node_index];
         node->operation != HT_OP_INPUT; node = get_main_producer(graph, node, is_derived)) {
        if (node->operation == HT_OP_PAD)
            band = remove_padding(node, band);
        else if (node->operation == HT_OP_CROP || node->operation == HT_OP_BIN)
            band = ht_node_get_input_region(graph, node, band);
    }
    return band;
}

/* An empty `a` is ignored. */
static struct ht_interval unite_intervals(struct ht_interval a, struct ht_interval b)
{
    if (a.count == 0)
        return b;
    const int64_t start = ht_min(a.start, b.start);
    return (struct ht_interval){start,
                                ht_max(ht_interval_get_end(a), ht_interval_get_end(b)) - start};
}

static void add_request(struct ht_region *bounding, struct ht_region request, struct ht_shape shape)
{
    if (bounding->cols.count == 0) {
        *bounding = request;
        return;
    }
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int64_t period = ht_shape_get_period(shape, axis);
        struct ht_interval a = HT_ALONG(*bounding, axis), b = HT_ALONG(request, axis);
        const int64_t origin = ht_get_volume_start(a.start, period);
        a = shift_interval(a, -origin);
        b = shift_interval(b, -origin);
        struct ht_interval both = unite_intervals(a, b);
        if (ht_interval_get_end(both) > period && ht_max(a.count, b.count) <= period)
            both = ht_interval_unite_periodic(a, b, period);
        HT_ALONG(*bounding, axis) = shift_interval(both, origin);
    }
}

void ht_graph_get_node_regions(const struct ht_graph *graph, struct ht_region band,
                               struct ht_region *regions)
{
    memset(regions, 0, (size_t)graph->node_count * sizeof *regions);
    for (int i = 0; i < graph->output_count; i++)
        regions[graph->outputs[i].node_index] = ht_graph_get_output_region(graph, i, band);
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const struct ht_node *node = &graph->nodes[index];
        if (ht_region_count_elements(regions[index]) == 0)
            continue;
        for (int i = 0; i < node->input_count; i++)
            add_request(&regions[node->inputs[i]],
                        ht_node_get_operand_region(graph, node, i, regions[index]),
                        graph->nodes[node->inputs[i]].shape);
    }
}

void ht_graph_get_input_regions(const struct ht_graph *graph, struct ht_region band,
                                struct ht_region *regions)
{
    struct ht_region node_regions[HT_MAX_NODES];
    ht_graph_get_node_regions(graph, band, node_regions);
    for (int i = 0; i < graph->input_count; i++)
        regions[i] = node_regions[graph->inputs[i].node_index];
}

/* Rounding makes a scaled interval up to one element longer at some positions. */
static struct ht_interval bound_output_interval(const struct ht_graph *graph, int index, int axis,
                                                struct ht_interval band)
{
    const int64_t length = HT_ALONG(graph->shape, axis),
                  output_length = HT_ALONG(graph->outputs[index].shape, axis);
    band = scale_interval(band, length, output_length);
    band.count += output_length != length;
    return band;
}

struct ht_shape ht_graph_get_output_shape(const struct ht_graph *graph, int index,
                                          struct ht_shape band)
{
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const struct ht_interval first = {0, HT_ALONG(band, axis)};
        HT_ALONG(band, axis) = ht_min(bound_output_interval(graph, index, axis, first).count,
                                      HT_ALONG(graph->outputs[index].shape, axis));
    }
    return band;
}

static struct ht_request_bound bound_operand(const struct ht_graph *graph,
                                             const struct ht_node *node, int input_index, int axis,
                                             struct ht_request_bound bound)
{
    const struct ht_operation_methods *methods = ht_node_get_methods(node);
    const struct ht_node *producer = ht_graph_get_producer(graph, node, input_index);
    if (ht_is_operand_pointwise(methods, input_index))
        return HT_ALONG(producer->shape, axis) == 1 ? (struct ht_request_bound){1, {0, 1}} : bound;
    if (has_local_frames(node, axis) && bound.count > node->shape.depth) {
        const int64_t count = bound.count / node->shape.depth * producer->shape.depth;
        return (struct ht_request_bound){count, {0, count}};
    }
    return methods->get_input_bound(graph, node, axis, bound);
}

/* Raises `shapes` along `axis` to the bounds for a band at one position. */
static void bound_node_lengths(const struct ht_graph *graph, int axis, struct ht_interval band,
                               struct ht_shape *shapes)
{
    struct ht_request_bound bounds[HT_MAX_NODES];
    memset(bounds, 0, (size_t)graph->node_count * sizeof *bounds);
    const bool has_volumes = band.count > ht_shape_get_period(graph->shape, axis);
    for (int i = 0; i < graph->output_count; i++) {
        const struct ht_interval output = bound_output_interval(graph, i, axis, band);
        const bool is_scaled =
            HT_ALONG(graph->outputs[i].shape, axis) != HT_ALONG(graph->shape, axis);
        bounds[graph->outputs[i].node_index] = (struct ht_request_bound){
            output.count, {output.start - is_scaled, output.count + 2 * is_scaled}};
    }
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const struct ht_node *node = &graph->nodes[index];
        const int64_t length =
            has_volumes ? node->shape.frames : ht_shape_get_period(node->shape, axis);
        struct ht_request_bound bound = bounds[index];
        if (bound.count == 0)
            continue;
        /* Past half of a periodic axis, a union may go around the other way. */
        if (node->consumer_count > 1 && !has_volumes)
            bound.count = node->may_wrap[axis] && 2 * bound.enclosure.count > length
                              ? length
                              : bound.enclosure.count;
        bound.count = ht_min(bound.count, length);
        HT_ALONG(shapes[index], axis) = ht_max(HT_ALONG(shapes[index], axis), bound.count);
        for (int i = 0; i < node->input_count; i++) {
            const struct ht_request_bound request = bound_operand(graph, node, i, axis, bound);
            struct ht_request_bound *input = &bounds[node->inputs[i]];
            *input =
                (struct ht_request_bound){ht_max(input->count, request.count),
                                          unite_intervals(input->enclosure, request.enclosure)};
        }
    }
}

void ht_graph_get_node_shapes(const struct ht_graph *graph, struct ht_shape band,
                              struct ht_shape *shapes)
{
    const int64_t depth = ht_shape_get_period(graph->shape, HT_FRAMES);
    if (band.frames > depth)
        band.frames = ht_min(ht_round_up(band.frames, depth), graph->shape.frames);
    if (graph->has_fixed_halos) {
        for (int index = 0; index < graph->node_count; index++) {
            const struct ht_shape halo = graph->nodes[index].halo;
            shapes[index] =
                (struct ht_shape){ht_max(band.frames, ht_min(band.frames + halo.frames, depth)),
                                  ht_min(band.rows + halo.rows, graph->shape.rows),
                                  ht_min(band.cols + halo.cols, graph->shape.cols)};
        }
        return;
    }
    memset(shapes, 0, (size_t)graph->node_count * sizeof *shapes);
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int64_t length = HT_ALONG(graph->shape, axis);
        const int64_t count = ht_min(HT_ALONG(band, axis), length);
        bound_node_lengths(graph, axis, (struct ht_interval){0, count}, shapes);
        /* The requests of outputs with different shapes diverge linearly along the axis, so their
         * union is largest for the first band or the last. */
        if (graph->output_count > 1)
            bound_node_lengths(graph, axis, (struct ht_interval){length - count, count}, shapes);
    }
}

void ht_graph_get_input_shapes(const struct ht_graph *graph, struct ht_shape band,
                               struct ht_shape *shapes)
{
    struct ht_shape node_shapes[HT_MAX_NODES];
    ht_graph_get_node_shapes(graph, band, node_shapes);
    for (int i = 0; i < graph->input_count; i++)
        shapes[i] = node_shapes[graph->inputs[i].node_index];
}

struct ht_shape ht_graph_get_padded_shape(const struct ht_graph *graph, struct ht_shape band)
{
    struct ht_shape shapes[HT_MAX_NODES], padded = {};
    ht_graph_get_node_shapes(graph, band, shapes);
    for (int index = 0; index < graph->node_count; index++)
        for (int axis = 0; graph->nodes[index].input_count == 0 && axis < HT_AXIS_COUNT; axis++)
            HT_ALONG(padded, axis) = ht_max(HT_ALONG(padded, axis), HT_ALONG(shapes[index], axis));
    return padded;
}

int ht_graph_count_stencils(const struct ht_graph *graph)
{
    int count = 0;
    for (int index = 0; index < graph->node_count; index++)
        count += graph->nodes[index].operation == HT_OP_STENCIL;
    return count;
}

bool ht_graph_may_lose_missing(const struct ht_graph *graph)
{
    for (int i = 0; !graph->copies_bits && i < graph->output_count; i++) {
        const struct ht_node *node = &graph->nodes[graph->outputs[i].node_index];
        if (node->may_have_missing && ht_dtype_is_integer(node->dtype) && !node->has_nodata)
            return true;
    }
    return false;
}

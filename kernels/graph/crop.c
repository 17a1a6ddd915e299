#include "kernels/graph/operations.h"

int64_t ht_selection_get_frame(const struct ht_frame_selection *selection, int64_t frame)
{
    int64_t input_frame = 0, stride = 1;
    for (int i = 0; i < selection->count; i++) {
        const struct ht_frame_slice *slice = &selection->slices[i];
        input_frame += (slice->kept.start + frame % slice->kept.count) * stride;
        frame /= slice->kept.count;
        stride *= slice->length;
    }
    return input_frame;
}

int64_t ht_selection_get_run_length(const struct ht_frame_selection *selection)
{
    int64_t length = 1;
    for (int i = 0; i < selection->count; i++) {
        length *= selection->slices[i].kept.count;
        if (selection->slices[i].kept.count < selection->slices[i].length)
            break;
    }
    return length;
}

static int check_interval(struct ht_interval kept, int64_t length, struct ht_error *err)
{
    if (kept.start >= 0 && kept.count >= 1 && kept.count <= length - kept.start)
        return HT_OK;
    return ht_fail(err, HT_USAGE,
                   "cannot crop %lld elements from index %lld of an axis of length %lld",
                   (long long)kept.count, (long long)kept.start, (long long)length);
}

/* Frames that are not consecutive in the input become volumes, so that a band of a few frames lies
 * within one run. */
static int infer_crop(const struct ht_graph *, struct ht_node *node, struct ht_error *err)
{
    const struct ht_shape input = node->shape;
    struct ht_frame_selection *selection = &node->selection;
    if (selection->count == 0)
        *selection = (struct ht_frame_selection){1, {{input.frames, node->crop.frames}}};
    node->shape = (struct ht_shape){1, node->crop.rows.count, node->crop.cols.count};
    for (int i = 0; i < selection->count; i++) {
        check_interval(selection->slices[i].kept, selection->slices[i].length, err);
        node->shape.frames *= selection->slices[i].kept.count;
    }
    check_interval(node->crop.rows, input.rows, err);
    check_interval(node->crop.cols, input.cols, err);
    const int64_t run_length = ht_selection_get_run_length(selection);
    node->shape.depth = input.depth > 0                   ? selection->slices->kept.count
                        : run_length < node->shape.frames ? run_length
                                                          : 0;
    return ht_get_status(err);
}

static uint64_t hash_crop(const struct ht_node *node, uint64_t hash)
{
    const struct ht_interval intervals[] = {node->crop.rows, node->crop.cols};
    return XXH3_64bits_withSeed(node->selection.slices,
                                (size_t)node->selection.count * sizeof(struct ht_frame_slice),
                                HT_HASH_FIELD(hash, intervals));
}

static struct ht_shape get_input_shape(const struct ht_graph *graph, const struct ht_node *node)
{
    return ht_graph_get_producer(graph, node, 0)->shape;
}

static bool is_axis_cropped(const struct ht_graph *graph, const struct ht_node *node, int axis)
{
    return ht_shape_get_period(node->shape, axis) <
           ht_shape_get_period(get_input_shape(graph, node), axis);
}

static int64_t get_input_index(const struct ht_node *node, int axis, int64_t index)
{
    return axis == HT_FRAMES ? ht_selection_get_frame(&node->selection, index)
                             : HT_ALONG(node->crop, axis).start + index;
}

/* Several volumes need the whole volumes between their first and last frames. */
static struct ht_interval get_volumes_interval(const struct ht_graph *graph,
                                               const struct ht_node *node,
                                               struct ht_interval output)
{
    const int64_t depth = ht_max(get_input_shape(graph, node).depth, 1);
    const int64_t start =
        ht_get_volume_start(get_input_index(node, HT_FRAMES, output.start), depth);
    const int64_t last = get_input_index(node, HT_FRAMES, ht_interval_get_end(output) - 1);
    return (struct ht_interval){start, ht_round_up(last + 1, depth) - start};
}

static struct ht_interval get_crop_interval(const struct ht_graph *graph,
                                            const struct ht_node *node, int axis,
                                            struct ht_interval output)
{
    const int64_t period = ht_shape_get_period(node->shape, axis), offset = output.start % period;
    if (output.count > period)
        return get_volumes_interval(graph, node, output);
    /* The two parts of a wrapping request are not adjacent in the input, so it needs all between.
     */
    if (offset + output.count > period && is_axis_cropped(graph, node, axis))
        output = (struct ht_interval){output.start - offset, period};
    return (struct ht_interval){get_input_index(node, axis, output.start), output.count};
}

/* Each slice adds a gap wherever the request passes the end of its axis. */
static int64_t bound_volumes_count(const struct ht_graph *graph, const struct ht_node *node,
                                   int64_t count)
{
    int64_t bound = count, kept_count = 1, stride = 1;
    for (int i = 0; i < node->selection.count; i++) {
        const struct ht_frame_slice *slice = &node->selection.slices[i];
        kept_count *= slice->kept.count;
        if (kept_count < node->shape.frames || i == 0)
            bound += ht_ceil_div(count, kept_count) * (slice->length - slice->kept.count) * stride;
        stride *= slice->length;
    }
    return ht_round_up(bound, ht_max(get_input_shape(graph, node).depth, 1));
}

static struct ht_request_bound get_crop_bound(const struct ht_graph *graph,
                                              const struct ht_node *node, int axis,
                                              struct ht_request_bound output)
{
    const int64_t period = ht_shape_get_period(node->shape, axis);
    output.enclosure.start += get_input_index(node, axis, 0);
    if (output.count > period) {
        const int64_t count = bound_volumes_count(graph, node, output.count);
        return (struct ht_request_bound){count, {0, count}};
    }
    if (!node->may_wrap[axis] || !is_axis_cropped(graph, node, axis))
        return output;
    /* The whole crop lies within its own length of any request. */
    return (struct ht_request_bound){
        period, {output.enclosure.start - period, output.enclosure.count + 2 * period}};
}

static bool may_wrap_crop_input(const struct ht_graph *graph, const struct ht_node *node, int axis)
{
    return node->may_wrap[axis] && !is_axis_cropped(graph, node, axis);
}

const struct ht_operation_methods ht_crop_methods = {infer_crop,          hash_crop,
                                                     get_crop_interval,   get_crop_bound,
                                                     may_wrap_crop_input, .maps_volumes = true};

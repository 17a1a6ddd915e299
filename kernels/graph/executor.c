#include "kernels/graph/executor.h"

#include <assert.h>
#include <string.h>

enum {
    BUFFER_ALIGNMENT = 256,
    COLUMN_GROUP = 16, /* scratch views align the array's columns that are multiples of this */
    NARROW_COLS = 64   /* shorter rows are not padded: it would cost more than it gains */
};

/* Buffer assignment */

static bool is_decoding(const struct ht_graph *graph, const struct ht_node *node)
{
    return node->operation == HT_OP_CONVERT &&
           ht_graph_get_producer(graph, node, 0)->operation == HT_OP_INPUT;
}

/* Mask kernels read HT_U8 views directly; see HT_PASS_MASK. */
static bool can_read_undecoded(const struct ht_node *consumer, const struct ht_conversion *decoding)
{
    return consumer->operation == HT_OP_STENCIL && consumer->stencil.passes->kind == HT_PASS_MASK &&
           decoding->from.dtype == HT_U8 && decoding->to == HT_F32 &&
           ht_value_encoding_is_identity(&decoding->from);
}

static bool is_crop_a_view(const struct ht_node *node)
{
    return !node->may_wrap[HT_FRAMES] && !node->may_wrap[HT_ROWS] && !node->may_wrap[HT_COLS] &&
           ht_selection_get_run_length(&node->selection) == node->shape.frames;
}

static void elide_conversions(struct ht_graph *graph)
{
    for (struct ht_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        node->buffer_index = node->output_index = -1;
        if (node->operation == HT_OP_CONVERT && node->consumer_count > 0)
            node->is_elided |= ht_conversion_is_identity(&node->conversion);
        if (node->operation == HT_OP_PLANE_FIT || node->operation == HT_OP_DESPIKE)
            ht_graph_get_producer(graph, node, 1)->patcher_index = (int)(node - graph->nodes);
        if (node->operation == HT_OP_CROP)
            node->is_elided = is_crop_a_view(node);
        for (int i = 0; i < node->input_count; i++) {
            struct ht_node *producer = ht_graph_get_producer(graph, node, i);
            if (producer->consumer_count > 1 || !is_decoding(graph, producer))
                continue;
            producer->is_elided |= can_read_undecoded(node, &producer->conversion);
            producer->is_deferred = node->operation == HT_OP_SUM && !producer->is_elided;
        }
    }
    for (int i = 0; i < graph->output_count; i++) {
        struct ht_node *encoding = &graph->nodes[graph->outputs[i].node_index];
        struct ht_node *producer = ht_graph_get_producer(graph, encoding, 0);
        encoding->is_elided |= ht_conversion_is_identity(&encoding->conversion) &&
                               producer->consumer_count == 1 && !producer->is_elided &&
                               producer->operation != HT_OP_INPUT;
        (encoding->is_elided ? producer : encoding)->output_index = i;
    }
}

struct buffer_pool {
    int count;
    int last_uses[HT_MAX_NODES]; /* for each buffer, the last node that reads its contents */
};

static int acquire_buffer(struct buffer_pool *pool, int first_use, int last_use)
{
    int index = 0;
    while (index < pool->count && pool->last_uses[index] >= first_use)
        index++;
    pool->count += index == pool->count;
    pool->last_uses[index] = last_use;
    return index;
}

/* Deferred terms at the same position in different groups share one buffer. */
static void assign_term_buffers(struct ht_graph *graph, int index, struct buffer_pool *pool)
{
    const struct ht_node *node = &graph->nodes[index];
    for (int position = 0; position < HT_SUM_GROUP; position++)
        for (int i = position, buffer = -1; i < node->input_count; i += HT_SUM_GROUP) {
            struct ht_node *term = ht_graph_get_producer(graph, node, i);
            if (!term->is_deferred)
                continue;
            buffer = buffer < 0 ? acquire_buffer(pool, index, index) : buffer;
            term->buffer_index = buffer;
        }
}

void ht_executor_assign_buffers(struct ht_graph *graph)
{
    elide_conversions(graph);
    const int node_count = graph->node_count;
    assert(node_count > 0 && node_count <= HT_MAX_NODES);
    int last_uses[HT_MAX_NODES];
    memset(last_uses, 0, (size_t)node_count * sizeof *last_uses);
    for (int index = node_count - 1; index >= 0; index--) {
        const struct ht_node *node = &graph->nodes[index];
        for (const uint8_t *input = node->inputs; input < node->inputs + node->input_count; input++)
            last_uses[*input] =
                (int)ht_max(last_uses[*input], node->is_elided ? last_uses[index] : index);
    }
    struct buffer_pool pool;
    pool.count = 0;
    for (int index = 0; index < node_count; index++) {
        struct ht_node *node = &graph->nodes[index];
        if (node->operation == HT_OP_INPUT || node->is_elided || node->is_deferred)
            continue;
        const int owner_index = node->patcher_index > 0 ? node->patcher_index : index;
        struct ht_node *owner = &graph->nodes[owner_index];
        if (owner->output_index < 0 && owner->buffer_index < 0)
            owner->buffer_index =
                acquire_buffer(&pool, index, (int)ht_max(owner_index, last_uses[owner_index]));
        assign_term_buffers(graph, index, &pool);
    }
}

/* Scratch layout */

static int64_t get_row_stride(int64_t col_count)
{
    return col_count < NARROW_COLS ? col_count
                                   : ht_round_up(col_count, COLUMN_GROUP) + COLUMN_GROUP;
}

/* Sets the offset of each buffer for nodes of these shapes, and returns the total size. */
static size_t compute_buffer_offsets(const struct ht_graph *graph, const struct ht_shape *shapes,
                                     size_t *offsets)
{
    memset(offsets, 0, (size_t)graph->node_count * sizeof *offsets);
    for (int index = 0; index < graph->node_count; index++) {
        const struct ht_node *node = &graph->nodes[index];
        if (node->buffer_index < 0)
            continue;
        const struct ht_shape shape = shapes[index];
        const int64_t bytes = shape.frames * shape.rows * get_row_stride(shape.cols) *
                              (int64_t)ht_dtype_get_size(node->dtype);
        size_t *size = &offsets[node->buffer_index];
        *size = (size_t)ht_max((int64_t)*size, ht_round_up(bytes, BUFFER_ALIGNMENT));
    }
    size_t total = 0;
    for (int buffer = 0; buffer < graph->node_count; buffer++) {
        total += offsets[buffer];
        offsets[buffer] = total - offsets[buffer];
    }
    return total;
}

size_t ht_executor_get_scratch_bytes(const struct ht_graph *graph, struct ht_shape band)
{
    struct ht_shape shapes[HT_MAX_NODES];
    size_t offsets[HT_MAX_NODES];
    ht_graph_get_node_shapes(graph, band, shapes);
    return compute_buffer_offsets(graph, shapes, offsets);
}

/* Execution */

struct execution {
    const struct ht_graph *graph;
    const struct ht_kernels *kernels;
    void *context;
    const struct ht_array_view *inputs, *outputs;
    char *scratch;
    struct ht_region regions[HT_MAX_NODES];
    size_t offsets[HT_MAX_NODES];
};

static struct ht_array_view get_operand(const struct execution *execution,
                                        const struct ht_node *node, int input_index,
                                        struct ht_region region);

/* The view that holds the result of node `index`. */
static struct ht_array_view get_result(const struct execution *execution, int index)
{
    const struct ht_node *node = &execution->graph->nodes[index];
    if (node->operation == HT_OP_INPUT)
        return execution->inputs[node->port_index];
    if (node->patcher_index > 0)
        return get_result(execution, node->patcher_index);
    if (node->is_elided && node->operation == HT_OP_CROP)
        return get_operand(execution, node, 0, execution->regions[index]);
    if (node->is_elided)
        return get_result(execution, node->inputs[0]);
    if (node->output_index >= 0)
        return execution->outputs[node->output_index];
    const struct ht_region region = execution->regions[index];
    const int64_t stride = get_row_stride(region.cols.count);
    const size_t shift =
        region.cols.count < NARROW_COLS ? 0 : (size_t)region.cols.start % COLUMN_GROUP;
    char *data = execution->scratch + execution->offsets[node->buffer_index] +
                 shift * ht_dtype_get_size(node->dtype);
    return (struct ht_array_view){data, node->dtype, region, stride, stride * region.rows.count};
}

[[maybe_unused]] static bool contains_interval(struct ht_interval outer, struct ht_interval inner,
                                               int64_t length)
{
    return outer.count >= length ||
           ht_interval_get_offset(outer, length, inner.start) + inner.count <= outer.count;
}

[[maybe_unused]] static bool contains_region(struct ht_region outer, struct ht_region inner,
                                             struct ht_shape shape)
{
    return contains_interval(outer.frames, inner.frames, ht_shape_get_period(shape, HT_FRAMES)) &&
           contains_interval(outer.rows, inner.rows, shape.rows) &&
           contains_interval(outer.cols, inner.cols, shape.cols);
}

/* The elements of input `input_index` that correspond one to one to those of `region`. */
static struct ht_array_view get_operand(const struct execution *execution,
                                        const struct ht_node *node, int input_index,
                                        struct ht_region region)
{
    const struct ht_graph *graph = execution->graph;
    const struct ht_array_view result = get_result(execution, node->inputs[input_index]);
    struct ht_region source = ht_node_get_operand_region(graph, node, input_index, region);
    if (node->operation == HT_OP_CROP)
        source.frames.start = ht_selection_get_frame(&node->selection, region.frames.start);
    struct ht_array_view operand =
        ht_view_crop(&result, ht_graph_get_producer(graph, node, input_index)->shape, source);
    if (node->operation == HT_OP_CROP)
        operand.region = region;
    return operand;
}

static void run_conversion(const struct execution *execution, const struct ht_node *node,
                           const struct ht_conversion *conversion, const struct ht_array_view *out)
{
    struct ht_array_view in = get_operand(execution, node, 0, out->region), target = *out;
    struct ht_conversion copy;
    /* Kernels make NaNs canonical, but not unsigned integers of the same size. */
    if (execution->graph->copies_bits && !ht_dtype_is_integer(in.dtype)) {
        in.dtype = target.dtype = in.dtype == HT_F16   ? HT_U16
                                  : in.dtype == HT_F32 ? HT_U32
                                                       : HT_U64;
        copy = (struct ht_conversion){.from.dtype = in.dtype, .to = in.dtype};
        conversion = &copy;
    }
    execution->kernels->convert(execution->context, conversion, &in, &target);
}

static void run_sum(const struct execution *execution, const struct ht_node *node,
                    const struct ht_array_view *out)
{
    struct ht_sum_terms terms = {};
    for (int i = 0; i < node->input_count; i++) {
        const struct ht_node *producer = ht_graph_get_producer(execution->graph, node, i);
        terms.views[terms.count] = get_operand(execution, node, i, out->region);
        if (producer->is_deferred)
            run_conversion(execution, producer, &producer->conversion, &terms.views[terms.count]);
        const double weight = node->sum_weights[i];
        terms.weights[terms.count++] = node->dtype == HT_F32 ? (float)weight : weight;
        if (terms.count == HT_SUM_GROUP || i + 1 == node->input_count) {
            execution->kernels->sum(execution->context, &terms, out);
            terms = (struct ht_sum_terms){.continues = true};
        }
    }
}

static void run_program(const struct execution *execution, const struct ht_node *node,
                        const struct ht_array_view *out)
{
    struct ht_array_view operands[HT_MAX_PROGRAM_OPERANDS];
    for (int i = 0; i < node->input_count; i++)
        operands[i] = get_operand(execution, node, i, out->region);
    execution->kernels->run_program(execution->context, &node->pointwise, operands, out);
}

/* Copies each run of frames that are consecutive in the input. */
static void run_crop(const struct execution *execution, const struct ht_node *node,
                     const struct ht_array_view *out)
{
    const struct ht_conversion copy = {.from.dtype = node->dtype, .to = node->dtype};
    const int64_t run_length = ht_selection_get_run_length(&node->selection);
    const int64_t end = ht_interval_get_end(out->region.frames);
    for (struct ht_region run = out->region; run.frames.start < end;
         run.frames.start += run.frames.count) {
        run.frames.count =
            ht_min(run_length - run.frames.start % run_length, end - run.frames.start);
        const struct ht_array_view part = ht_view_crop(out, node->shape, run);
        run_conversion(execution, node, &copy, &part);
    }
}

/* For the operations that read more than the elements at the indices of `out`. */
static void run_windowed_node(const struct execution *execution, const struct ht_node *node,
                              const struct ht_array_view *out)
{
    const struct ht_kernels *kernels = execution->kernels;
    const struct ht_array_view in = get_result(execution, node->inputs[0]);
    if (node->operation == HT_OP_PAD)
        kernels->pad(execution->context, &node->padding, &in, out);
    else if (node->operation == HT_OP_PLANE_FIT)
        kernels->fit_planes(execution->context, &node->plane_fit, &in, out);
    else if (node->operation == HT_OP_BIN)
        kernels->bin(execution->context, &node->bin, &in, out);
    else
        for (int i = 0; i < node->stencil.pass_count; i++)
            kernels->run_pass(execution->context, &node->stencil.passes[i], &in, out);
}

/* `out` does not wrap. */
static void run_node(const struct execution *execution, const struct ht_node *node,
                     const struct ht_array_view *out)
{
    switch (node->operation) {
    case HT_OP_INPUT:
        break;
    case HT_OP_GENERATE:
        execution->kernels->generate(execution->context, &node->generator, out);
        break;
    case HT_OP_CONVERT:
        run_conversion(execution, node, &node->conversion, out);
        break;
    case HT_OP_SUM:
        run_sum(execution, node, out);
        break;
    case HT_OP_PROGRAM:
        run_program(execution, node, out);
        break;
    case HT_OP_DESPIKE: {
        const struct ht_array_view in = get_operand(execution, node, 0, out->region);
        execution->kernels->despike(execution->context, &node->despike, &in, out);
        break;
    }
    case HT_OP_CROP:
        run_crop(execution, node, out);
        break;
    default:
        run_windowed_node(execution, node, out);
    }
}

void ht_execute_graph(const struct ht_graph *graph, const struct ht_kernels *kernels, void *context,
                      const struct ht_array_view *inputs, const struct ht_array_view *outputs,
                      void *scratch)
{
    /* Not zeroed: only the first node_count entries of its arrays are used. */
    struct execution execution;
    execution.graph = graph;
    execution.kernels = kernels;
    execution.context = context;
    execution.inputs = inputs;
    execution.outputs = outputs;
    execution.scratch = scratch;
    ht_graph_get_node_regions(graph, outputs->region, execution.regions);
    struct ht_shape shapes[HT_MAX_NODES];
    for (int index = 0; index < graph->node_count; index++)
        shapes[index] = ht_region_get_shape(execution.regions[index]);
    compute_buffer_offsets(graph, shapes, execution.offsets);

    for (int index = 0; index < graph->node_count; index++) {
        const struct ht_node *node = &graph->nodes[index];
        if (node->is_elided || node->is_deferred || ht_shape_count_elements(shapes[index]) == 0)
            continue;
        const struct ht_array_view result = get_result(&execution, index);
        assert(contains_region(result.region, execution.regions[index], node->shape));
        struct ht_region parts[HT_MAX_WRAPPED_PARTS];
        const int part_count =
            ht_region_split_wrapped(execution.regions[index], node->shape, parts);
        for (int i = 0; node->operation != HT_OP_INPUT && i < part_count; i++) {
            const struct ht_array_view out = ht_view_crop(&result, node->shape, parts[i]);
            run_node(&execution, node, &out);
        }
    }
}

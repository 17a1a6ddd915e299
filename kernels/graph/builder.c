#include "kernels/graph/builder.h"

#include <assert.h>
#include <stdlib.h>

#include "kernels/graph/executor.h"
#include "kernels/graph/operations.h"
#include "kernels/graph/stencil.h"

bool ht_conversion_is_identity(const struct ht_conversion *conversion)
{
    const struct ht_value_encoding *from = &conversion->from;
    if (from->dtype != conversion->to || from->packed || from->has_range)
        return false;
    if (!conversion->has_fill)
        return from->nodata_count == 0;
    return from->nodata_count == 1 && from->nodata_values[0].u64 == conversion->fill.u64;
}

static void free_weights(const struct ht_node *node)
{
    if (node->operation == HT_OP_SUM)
        free((void *)node->sum_weights);
    if (node->operation == HT_OP_PLANE_FIT)
        free((void *)node->plane_fit.tables);
    if (node->operation == HT_OP_PROGRAM)
        free((void *)node->pointwise.program);
    if (node->operation == HT_OP_STENCIL)
        ht_stencil_release(&node->stencil);
}

/* Reserves one more element in an array of `count`. After an error it is returned unchanged. */
static void *grow_array(void *array, int count, int max_count, size_t element_size,
                        const char *name, struct ht_error *err)
{
    enum { GROWTH = 4 };
    if (count == max_count)
        ht_record_error(err, HT_USAGE, "a graph has a limit of %d %s", max_count, name);
    if (ht_get_status(err) != HT_OK || count % GROWTH != 0)
        return array;
    void *grown = realloc(array, (size_t)(count + GROWTH) * element_size);
    if (!grown)
        (void)ht_fail_out_of_memory(err);
    return grown ? grown : array;
}

static int infer_result(const struct ht_graph *graph, struct ht_node *node, struct ht_error *err)
{
    for (int i = node->input_count - 1; i >= 0; i--) {
        assert(node->inputs[i] < graph->node_count);
        const struct ht_node *producer = ht_graph_get_producer(graph, node, i);
        node->shape = producer->shape;
        node->dtype = producer->dtype;
        node->has_nodata = producer->has_nodata;
        node->nodata = producer->nodata;
        node->may_have_missing |= producer->may_have_missing;
    }
    const struct ht_operation_methods *methods = ht_node_get_methods(node);
    return methods->infer_result ? methods->infer_result(graph, node, err) : HT_OK;
}

int ht_graph_add_node(struct ht_graph *graph, struct ht_node node, struct ht_error *err)
{
    graph->nodes =
        grow_array(graph->nodes, graph->node_count, HT_MAX_NODES, sizeof node, "nodes", err);
    if (ht_get_status(err) != HT_OK || infer_result(graph, &node, err) != HT_OK) {
        free_weights(&node);
        return 0;
    }
    graph->nodes[graph->node_count] = node;
    return graph->node_count++;
}

static int add_conversion(struct ht_graph *graph, int input, struct ht_conversion conversion,
                          struct ht_error *err)
{
    const struct ht_node node = {
        .operation = HT_OP_CONVERT, .input_count = 1, .inputs = {input}, .conversion = conversion};
    return ht_graph_add_node(graph, node, err);
}

/* Finds one 64-bit integer that no valid element has, to mark every missing element. */
static bool find_nodata(const struct ht_value_encoding *stored, union ht_value *nodata)
{
    const enum ht_dtype dtype = stored->dtype;
    const long double min = ht_dtype_get_min(dtype), max = ht_dtype_get_max(dtype);
    if (stored->nodata_count > 0)
        *nodata = stored->nodata_values[0];
    else if (stored->has_range && ht_value_to_number(dtype, stored->valid_min) > min)
        *nodata = ht_value_from_number(dtype, min);
    else if (stored->has_range && ht_value_to_number(dtype, stored->valid_max) < max)
        *nodata = ht_value_from_number(dtype, max);
    else
        return false;
    return true;
}

int ht_graph_add_stored_input(struct ht_graph *graph, struct ht_shape shape,
                              const struct ht_value_encoding *encoding, struct ht_error *err)
{
    graph->inputs = grow_array(graph->inputs, graph->input_count, HT_MAX_INPUTS,
                               sizeof *graph->inputs, "inputs", err);
    if (ht_get_status(err) != HT_OK)
        return 0;
    graph->inputs[graph->input_count] = (struct ht_port){graph->node_count, shape, *encoding};
    const struct ht_node stored = {.operation = HT_OP_INPUT, .port_index = graph->input_count++};
    return ht_graph_add_node(graph, stored, err);
}

int ht_graph_add_input(struct ht_graph *graph, struct ht_shape shape,
                       const struct ht_value_encoding *encoding, enum ht_dtype dtype,
                       struct ht_error *err)
{
    struct ht_conversion decoding = {.from = *encoding, .to = dtype};
    decoding.has_fill = ht_dtype_is_int64(dtype) && find_nodata(encoding, &decoding.fill);
    return add_conversion(graph, ht_graph_add_stored_input(graph, shape, encoding, err), decoding,
                          err);
}

static struct ht_conversion make_conversion(const struct ht_node *node, enum ht_dtype dtype)
{
    return (struct ht_conversion){.from = {.dtype = node->dtype,
                                           .nodata_count = node->has_nodata,
                                           .nodata_values = {node->nodata}},
                                  .to = dtype};
}

int ht_graph_add_conversion(struct ht_graph *graph, int input, enum ht_dtype dtype,
                            struct ht_error *err)
{
    assert(dtype == HT_F32 || dtype == HT_F64);
    if (ht_get_status(err) != HT_OK || graph->nodes[input].dtype == dtype)
        return input;
    return add_conversion(graph, input, make_conversion(&graph->nodes[input], dtype), err);
}

void ht_graph_add_output(struct ht_graph *graph, int input,
                         const struct ht_value_encoding *encoding, struct ht_error *err)
{
    graph->outputs = grow_array(graph->outputs, graph->output_count, HT_MAX_OUTPUTS,
                                sizeof *graph->outputs, "outputs", err);
    if (ht_get_status(err) != HT_OK)
        return;
    struct ht_conversion conversion = make_conversion(&graph->nodes[input], encoding->dtype);
    conversion.has_fill = encoding->has_fill && !graph->copies_bits;
    conversion.fill = encoding->nodata_values[0];
    if (encoding->packed && !graph->copies_bits) {
        conversion.from.packed = true;
        conversion.from.scale = 1 / encoding->scale;
        conversion.from.offset = -encoding->offset / encoding->scale;
    }
    const int index = add_conversion(graph, input, conversion, err);
    graph->outputs[graph->output_count++] =
        (struct ht_port){index, graph->nodes[input].shape, *encoding};
}

/* Planning asks for the nodes' shapes dozens of times, which would dominate a call on a small
 * array. */
static void precompute_halos(struct ht_graph *graph)
{
    struct ht_shape shapes[HT_MAX_NODES];
    ht_graph_get_node_shapes(graph, (struct ht_shape){1, 1, 1}, shapes);
    for (int index = 0; index < graph->node_count; index++) {
        struct ht_node *node = &graph->nodes[index];
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
            if (HT_ALONG(node->shape, axis) != HT_ALONG(graph->shape, axis) ||
                node->shape.depth != graph->shape.depth || HT_ALONG(shapes[index], axis) == 0 ||
                (node->consumer_count > 1 && node->may_wrap[axis]))
                return;
            HT_ALONG(node->halo, axis) = HT_ALONG(shapes[index], axis) - 1;
        }
    }
    graph->has_fixed_halos = true;
}

int ht_graph_finalize(struct ht_graph *graph, struct ht_error *err)
{
    if (ht_get_status(err) != HT_OK)
        return ht_get_status(err);
    assert(graph->output_count > 0);
    graph->shape = graph->outputs->shape;
    for (int index = graph->node_count - 1; index >= 0; index--) {
        const struct ht_node *node = &graph->nodes[index];
        const struct ht_operation_methods *methods = ht_node_get_methods(node);
        for (int i = 0; i < node->input_count; i++) {
            struct ht_node *producer = ht_graph_get_producer(graph, node, i);
            producer->consumer_count++;
            for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
                producer->may_wrap[axis] |=
                    !ht_is_operand_pointwise(methods, i)
                        ? methods->may_wrap_input(graph, node, axis)
                        : node->may_wrap[axis] && HT_ALONG(producer->shape, axis) > 1;
        }
    }
    precompute_halos(graph);
    ht_executor_assign_buffers(graph);
    return HT_OK;
}

void ht_graph_release(struct ht_graph *graph)
{
    for (int index = 0; index < graph->node_count; index++)
        free_weights(&graph->nodes[index]);
    free(graph->outputs);
    free(graph->inputs);
    free(graph->nodes);
    *graph = (struct ht_graph){};
}

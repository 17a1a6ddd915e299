/* The reductions in expressions. Each has a graph of its own, which computes its operand. */
#include <stdlib.h>

#include "scheduler/reduce/source.h"
#include "src/api/bindings_state.h"

int ht_get_step_input(const struct ht_step_scope *scope, struct ht_geometry *geometry,
                      struct ht_operand *input)
{
    struct ht_graph_spec spec = scope->settings->graph;
    spec.step_count = scope->step_index;
    spec.slice_count = 0;
    *input = *scope->main;
    input->array.layout = &geometry->layout;
    return ht_compute_geometry(&spec, scope->main->array.layout, geometry, scope->err);
}

int ht_find_main_node(const struct ht_step_scope *scope, int root, enum ht_dtype dtype)
{
    const struct ht_expression *expression = scope->expression;
    bool is_used[HT_MAX_EXPRESSION_NODES];
    ht_expression_mark_used(expression, root, is_used);
    int main_node = -1;
    int64_t max_count = 0;
    for (int index = 0; index <= root; index++) {
        const struct ht_expression_node *node = &expression->nodes[index];
        if (is_used[index] && ht_is_main_input(node))
            return -1;
        const struct ht_operand *operand =
            is_used[index] ? ht_get_operand(scope, index, dtype) : nullptr;
        const int64_t count = operand ? ht_shape_count_elements(operand->array.source->shape) : 0;
        main_node = count > max_count ? index : main_node;
        max_count = ht_max(count, max_count);
    }
    return main_node;
}

/* Gives an array the filtered axes of x, so that a window means the same on both. */
static void adopt_filtered_axes(const struct ht_step_scope *scope, int root,
                                struct ht_operand *main, struct ht_layout *layout)
{
    const struct ht_axis_alignment pairs = ht_pair_axes(main, scope->main);
    int axes[3];
    const int axis_count = ht_layout_get_filtered_axes(scope->main->array.layout, axes);
    bool has_axes = true, is_used[HT_MAX_EXPRESSION_NODES];
    for (int i = 0; i < axis_count; i++)
        has_axes &= (axes[i] = pairs.axes[axes[i]]) >= 0;
    *layout = *main->array.layout;
    if (has_axes)
        ht_layout_init_axes(layout, layout->rank, main->array.layout->dims, axis_count, axes,
                            scope->err);
    ht_expression_mark_used(scope->expression, root, is_used);
    for (const struct ht_expression_node *node = scope->expression->nodes;
         !has_axes && node <= scope->expression->nodes + root; node++)
        if (is_used[node - scope->expression->nodes] && node->kind == HT_EXPRESSION_STEP)
            ht_reject_expression(scope->err, node->column, "%s lacks one of the filtered axes of x",
                                 main->array.name);
    struct ht_axis_alignment identity;
    for (int axis = 0; axis < layout->rank; axis++)
        identity.axes[axis] = axis;
    main->array.source = ht_bound_ports_add(&scope->bindings->ports, &main->array, layout,
                                            &identity, HT_PORT_STREAMED, scope->err);
    main->array.layout = layout;
}

/* Builds the graph of the reduction's operand, and describes that operand in `reduction->result`.
 */
static int build_reduced_graph(const struct ht_step_scope *scope,
                               struct ht_bound_reduction *reduction, enum ht_dtype dtype,
                               struct ht_graph *graph, struct ht_source **sources)
{
    const struct ht_expression_node *node = reduction->node;
    const int root = node->kind == HT_EXPRESSION_STEP ? (int)(node - scope->expression->nodes)
                                                      : node->operands[0];
    struct ht_graph_job job = {*scope, sources, root, ht_find_main_node(scope, root, dtype),
                               scope->main};
    struct ht_settings settings = *scope->settings;
    struct ht_graph_spec *spec = &settings.graph;
    spec->has_dtype = true;
    spec->dtype = dtype;
    spec->has_packing = spec->has_fill = false;
    spec->slice_count = 0;
    spec->step_count = scope->step_index + 1;
    if (ht_get_status(scope->err) != HT_OK)
        return ht_get_status(scope->err);
    if (job.main_node < 0) {
        struct ht_geometry geometry;
        ht_get_step_input(scope, &geometry, &reduction->result);
        reduction->layout = geometry.layout;
        reduction->result.array.layout = &reduction->layout;
    } else {
        spec->steps[0] = spec->steps[scope->step_index];
        spec->step_count = 1;
        reduction->result = *ht_get_operand(scope, job.main_node, dtype);
        adopt_filtered_axes(scope, root, &reduction->result, &reduction->layout);
        job.main = &reduction->result;
    }
    return ht_get_status(scope->err) == HT_OK ? ht_build_bound_graph(&job, &settings, graph)
                                              : ht_get_status(scope->err);
}

static const struct ht_operand *add_reduction(const struct ht_step_scope *scope,
                                              const struct ht_expression_node *node,
                                              enum ht_dtype dtype)
{
    struct ht_bound_reduction *reduction = calloc(1, sizeof *reduction);
    if (!reduction) {
        (void)ht_fail_out_of_memory(scope->err);
        return nullptr;
    }
    reduction->node = node;
    reduction->next = scope->bindings->reductions;
    scope->bindings->reductions = reduction;
    struct ht_operand *result = &reduction->result;
    struct ht_source *sources[HT_MAX_INPUTS], *source;
    struct ht_reduction_spec spec = {.sources = sources,
                                     .method = node->kind == HT_EXPRESSION_STEP ? HT_AGGREGATE_MAX
                                                                                : node->method,
                                     .spreads_missing = scope->settings->graph.missing == HT_SPREAD,
                                     .result_layout = &reduction->layout};
    if (build_reduced_graph(scope, reduction, dtype, &spec.graph, sources) != HT_OK ||
        ht_resolve_reduced_axes(result, json_object_get(node->parameters, "axis"), node->column,
                                &spec.axis_mask, scope->err) != HT_OK) {
        ht_graph_release(&spec.graph);
        return nullptr;
    }
    const struct ht_layout input_layout = reduction->layout;
    spec.layout = &input_layout;
    for (int axis = 0; axis < input_layout.rank; axis++)
        reduction->layout.dims[axis] = spec.axis_mask >> axis & 1 ? 1 : input_layout.dims[axis];
    if (!json_is_true(json_object_get(node->parameters, "keepdims")))
        result->removed_axes |= spec.axis_mask;
    if (ht_reduction_create(&spec, &source, scope->err) != HT_OK)
        return nullptr;
    ht_whole_source_init(&reduction->whole, source, ht_get_resident_limit(scope->settings) / 2);
    result->array.name = ht_aggregate_get_name(spec.method);
    result->array.source = &reduction->whole.source;
    result->array.encoding = source->encoding;
    return result;
}

const struct ht_operand *ht_get_reduction(const struct ht_step_scope *scope,
                                          const struct ht_expression_node *node,
                                          enum ht_dtype dtype)
{
    if (ht_get_status(scope->err) != HT_OK)
        return nullptr;
    for (const struct ht_bound_reduction *known = scope->bindings->reductions; known;
         known = known->next)
        if (known->node == node)
            return &known->result;
    return add_reduction(scope, node, dtype);
}

const struct ht_operand *ht_get_operand(const struct ht_step_scope *scope, int index,
                                        enum ht_dtype dtype)
{
    const struct ht_expression_node *node = &scope->expression->nodes[index];
    const int array_index = ht_find_named_array(scope->bindings, node);
    if (array_index >= 0)
        return &scope->bindings->arrays[array_index];
    return node->kind == HT_EXPRESSION_REDUCTION ? ht_get_reduction(scope, node, dtype) : nullptr;
}

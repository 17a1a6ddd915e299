/* Builds graphs with expression steps, whose arrays become further inputs. */
#include "src/api/bindings_state.h"
#include "src/options/expression_graph.h"

struct array_request {
    const struct ht_graph_job *job;
    struct ht_step_scope scope;
    struct ht_expression_target target;
    struct ht_operand input; /* the array of `target.input` */
};

static int add_array(void *user, int index)
{
    const struct array_request *request = user;
    const struct ht_step_scope *scope = &request->scope;
    const struct ht_expression_node *node = &scope->expression->nodes[index];
    struct ht_graph *graph = request->target.graph;
    if (ht_is_main_input(node)) {
        const struct ht_value_encoding computed = {.dtype = HT_F32};
        ht_check_mask(node, scope->step_index == 0 ? &scope->main->array.encoding : &computed,
                      scope->err);
    }
    if (ht_is_main_input(node) || index == request->job->main_node)
        return request->target.input;
    const enum ht_dtype dtype = graph->nodes[request->target.input].dtype;
    const struct ht_operand *operand = node->kind == HT_EXPRESSION_STEP
                                           ? ht_get_reduction(scope, node, dtype)
                                           : ht_get_operand(scope, index, dtype);
    struct ht_axis_alignment alignment;
    if (!operand ||
        ht_align_operand(operand, &request->input, node->column, &alignment, scope->err) != HT_OK)
        return 0;
    struct ht_source *source =
        ht_bound_ports_add(&scope->bindings->ports, &operand->array, request->input.array.layout,
                           &alignment, HT_PORT_RESIDENT_IF_SMALL, scope->err);
    const int decoded = source ? ht_graph_add_input(graph, source->shape, &operand->array.encoding,
                                                    dtype, scope->err)
                               : 0;
    if (ht_get_status(scope->err) != HT_OK)
        return 0;
    struct ht_port *port = &graph->inputs[graph->input_count - 1];
    port->is_auxiliary = true;
    port->is_resident = ht_bound_port_is_resident(source);
    request->job->sources[graph->input_count - 1] = source;
    return decoded;
}

/* Whether the operand has the whole of each filtered axis of `target`, and is repeated along
 * others. */
static bool is_repeated_frame(const struct ht_operand *operand, const struct ht_operand *target)
{
    const struct ht_layout *layout = target->array.layout;
    struct ht_axis_alignment alignment;
    int axes[3];
    bool is_repeated =
        ht_align_operand(operand, target, 0, &alignment, &(struct ht_error){}) == HT_OK &&
        ht_shape_count_elements(operand->array.source->shape) <
            ht_shape_count_elements(ht_layout_get_shape(layout));
    for (int i = ht_layout_get_filtered_axes(layout, axes) - 1; i >= 0; i--)
        is_repeated = is_repeated && alignment.axes[axes[i]] >= 0;
    return is_repeated;
}

/* A window over broadcast inputs would otherwise be computed again for each frame. A pass of its
 * own covers the whole array, and knows of no binning before it. */
static bool is_precomputed(void *user, int root)
{
    const struct array_request *request = user;
    const struct ht_step_scope *scope = &request->scope;
    const struct ht_graph_spec *spec = request->target.spec;
    if (request->job->main_node >= 0 || scope->main->array.is_on_gpu || spec->slice_count > 0 ||
        spec->bin_sizes[HT_Z] > 1 || spec->bin_sizes[HT_Y] > 1 || spec->bin_sizes[HT_X] > 1)
        return false;
    const enum ht_dtype dtype = request->target.graph->nodes[request->target.input].dtype;
    const int main_node = ht_find_main_node(scope, root, dtype);
    const struct ht_operand *main =
        main_node < 0 ? nullptr : ht_get_operand(scope, main_node, dtype);
    bool is_used[HT_MAX_EXPRESSION_NODES],
        can_precompute = main && is_repeated_frame(main, &request->input);
    ht_expression_mark_used(scope->expression, root, is_used);
    for (int index = 0; can_precompute && index < root; index++) {
        const struct ht_operand *other =
            is_used[index] ? ht_get_operand(scope, index, dtype) : nullptr;
        can_precompute = !other || ht_align_operand(other, main, 0, &(struct ht_axis_alignment){},
                                                    &(struct ht_error){}) == HT_OK;
    }
    return can_precompute;
}

static int add_expression(void *user, struct ht_graph *graph, int input,
                          const struct ht_graph_spec *spec, int step_index,
                          enum ht_filtered_axes axes, struct ht_error *err)
{
    const struct ht_graph_job *job = user;
    struct array_request request = {.job = job, .scope = job->scope, .input = *job->main};
    request.target = (struct ht_expression_target){
        graph, input, spec, &job->scope.settings->read, axes, add_array, is_precomputed, &request};
    struct ht_step_scope *scope = &request.scope;
    struct ht_geometry geometry;
    if (job->main_node < 0) {
        scope->step_index = step_index;
        scope->expression = ht_find_expression(scope->bindings, &spec->steps[step_index]);
        ht_get_step_input(scope, &geometry, &request.input);
    }
    const bool is_subexpression = job->root >= 0 && scope->step_index == job->scope.step_index;
    return ht_graph_add_expression(&request.target, scope->expression,
                                   is_subexpression ? job->root : scope->expression->root, err);
}

int ht_build_bound_graph(struct ht_graph_job *job, struct ht_settings *settings,
                         struct ht_graph *graph)
{
    const struct ht_bindings *bindings = job->scope.bindings;
    struct ht_value_encoding encodings[1 + HT_MAX_NAMED_INPUTS] = {job->main->array.encoding};
    bool is_listed[HT_MAX_NAMED_INPUTS] = {};
    int count = 1;
    for (int i = 0; i < settings->graph.step_count; i++) {
        const struct ht_expression *expression =
            ht_find_expression(bindings, &settings->graph.steps[i]);
        for (int k = 0; expression && k < expression->node_count; k++) {
            const int index = ht_find_named_array(bindings, &expression->nodes[k]);
            if (index < 0 || is_listed[index])
                continue;
            is_listed[index] = true;
            encodings[count++] = bindings->arrays[index].array.encoding;
        }
    }
    if (job->root < 0)
        ht_adjust_inherited_packing(&settings->graph, encodings);
    settings->graph.add_expression = add_expression;
    settings->graph.expression_user = job;
    job->sources[0] = job->main->array.source;
    return ht_settings_build_graph(settings, job->main->array.layout, encodings, count, graph,
                                   job->scope.err);
}

int ht_bindings_build_graph(struct ht_bindings *bindings, const struct ht_settings *settings,
                            const struct ht_bound_array *main, struct ht_graph *graph,
                            struct ht_source **sources, struct ht_error *err)
{
    sources[0] = main->source;
    if (!bindings)
        return ht_settings_build_graph(settings, main->layout, &main->encoding, 1, graph, err);
    struct ht_operand operand = {.array = *main};
    operand.array.name = HT_MAIN_INPUT_NAME;
    struct ht_graph_job job = {
        .scope = {.bindings = bindings, .settings = settings, .main = &operand, .err = err},
        .sources = sources,
        .root = -1,
        .main_node = -1,
        .main = &operand};
    struct ht_settings copy = *settings;
    bindings->ports.settings = settings;
    return ht_build_bound_graph(&job, &copy, graph);
}

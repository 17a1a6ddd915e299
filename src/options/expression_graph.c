/* Each run of pointwise functions becomes one program. A run ends at the input of a step, and at a
 * value that several programs need. */
#include "src/options/expression_graph.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/graph/program_builder.h"
#include "src/options/table.h"

struct compiler {
    const struct ht_expression_target *target;
    const struct ht_expression *expression;
    struct ht_error *err;
    struct ht_shape full_shape;
    bool uses_input;
    /* For each node of the expression. */
    struct {
        int run;               /* the last node of its run; -1 if the root does not need it */
        bool is_array;         /* the target provides it */
        int term;              /* of the builder */
        struct ht_shape shape; /* 1 along the axes on which it does not vary */
    } values[HT_MAX_EXPRESSION_NODES];
    struct ht_program_builder builder;
};

static void assign_runs(struct compiler *compiler, int root)
{
    const struct ht_expression_target *target = compiler->target;
    for (int index = 0; index <= root; index++)
        compiler->values[index].run = index == root ? root : -1;
    for (int index = root; index >= 0; index--) {
        const struct ht_expression_node *node = &compiler->expression->nodes[index];
        const int run = compiler->values[index].run;
        const bool is_array = compiler->values[index].is_array =
            node->kind == HT_EXPRESSION_INPUT || node->kind == HT_EXPRESSION_REDUCTION ||
            (run >= 0 && node->kind == HT_EXPRESSION_STEP && target->is_precomputed &&
             target->is_precomputed(target->user, index));
        for (int i = 0; run >= 0 && !is_array && i < node->operand_count; i++) {
            int *operand_run = &compiler->values[node->operands[i]].run;
            const bool is_fused =
                node->kind == HT_EXPRESSION_FUNCTION && (*operand_run < 0 || *operand_run == run);
            *operand_run = is_fused ? run : node->operands[i];
        }
    }
}

/* Sets the lengths of `shape` that are 1 to those of `other`, along the axes that `axes` filters if
 * `is_window`, else along all. */
static struct ht_shape expand_shape(const struct compiler *compiler, struct ht_shape shape,
                                    struct ht_shape other, bool is_window)
{
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        if (!is_window || ht_get_list_index(compiler->target->axes, axis) >= 0)
            HT_ALONG(shape, axis) = ht_max(HT_ALONG(shape, axis), HT_ALONG(other, axis));
    shape.depth = shape.frames == compiler->full_shape.frames ? compiler->full_shape.depth : 0;
    return shape;
}

static void set_graph_node(struct compiler *compiler, int index, int node)
{
    if (ht_get_status(compiler->err) != HT_OK)
        return;
    compiler->values[index].term = ht_term_from_node(&compiler->builder, node);
    compiler->values[index].shape = compiler->target->graph->nodes[node].shape;
}

/* Returns a graph node of `shape` that holds the value. */
static int materialize_value(struct compiler *compiler, int index, struct ht_shape shape)
{
    struct ht_program_builder *builder = &compiler->builder;
    const struct ht_term *term = &builder->terms[compiler->values[index].term];
    if (term->kind == HT_TERM_NODE && !builder->keeps_like_node &&
        memcmp(&shape, &compiler->values[index].shape, sizeof shape) == 0)
        return term->parameter;
    builder->shape = shape;
    const int node = ht_graph_add_program(builder, compiler->values[index].term);
    set_graph_node(compiler, index, node);
    return node;
}

/* A step has the run's options, except those that its keywords replace. */
static int add_step(struct compiler *compiler, const struct ht_expression_node *node)
{
    const struct ht_expression_target *target = compiler->target;
    const struct ht_settings *call = node->settings;
    const int operand = node->operands[0];
    const int input = materialize_value(
        compiler, operand,
        expand_shape(compiler, compiler->values[operand].shape, compiler->full_shape, true));
    struct ht_settings settings = {.graph = *target->spec};
    settings.graph.has_radius &= !json_object_get(node->parameters, "truncate");
    settings.graph.correlate &= !json_object_get(node->parameters, "correlate");
    struct ht_error err = {};
    for (int i = 0; i < call->argument_count; i++)
        if (ht_check_list_length(&call->arguments[i], target->read, &err) == HT_OK && i > 0)
            ht_apply_argument(&call->arguments[i], &settings, &err);
    const int result =
        ht_get_status(compiler->err) != HT_OK
            ? 0
            : ht_graph_add_step(target->graph, input, &settings.graph, call->graph.steps,
                                target->axes, compiler->builder.dtype, &err);
    if (ht_get_status(&err) == HT_USAGE)
        ht_reject_expression(compiler->err, node->column, "%s", err.message);
    else if (ht_get_status(&err) != HT_OK)
        ht_record_error(compiler->err, ht_get_status(&err), "%s", err.message);
    return result;
}

static void add_function(struct compiler *compiler, int index)
{
    const struct ht_expression_node *node = &compiler->expression->nodes[index];
    int terms[HT_MAX_OPERANDS] = {};
    for (int i = 0; i < node->operand_count; i++) {
        terms[i] = compiler->values[node->operands[i]].term;
        compiler->values[index].shape =
            expand_shape(compiler, compiler->values[index].shape,
                         compiler->values[node->operands[i]].shape, false);
    }
    compiler->values[index].term = ht_term_apply_list(&compiler->builder, node->function, terms);
}

static void add_value(struct compiler *compiler, int index, int root)
{
    const struct ht_expression_node *node = &compiler->expression->nodes[index];
    compiler->values[index].shape = (struct ht_shape){1, 1, 1};
    if (node->kind == HT_EXPRESSION_CONSTANT) {
        compiler->values[index].term = ht_term_from_constant(&compiler->builder, node->constant);
    } else if (node->kind == HT_EXPRESSION_FUNCTION) {
        add_function(compiler, index);
        if (compiler->values[index].run == index && index != root)
            materialize_value(compiler, index, compiler->values[index].shape);
    } else if (!compiler->values[index].is_array) {
        set_graph_node(compiler, index, add_step(compiler, node));
    } else {
        const int array = compiler->target->add_array(compiler->target->user, index);
        compiler->uses_input |= array == compiler->target->input;
        set_graph_node(compiler, index, array);
    }
}

int ht_graph_add_expression(const struct ht_expression_target *target,
                            const struct ht_expression *expression, int root, struct ht_error *err)
{
    assert(root >= 0 && root < expression->node_count);
    struct compiler *compiler = calloc(1, sizeof *compiler);
    if (!compiler) {
        (void)ht_fail_out_of_memory(err);
        return 0;
    }
    compiler->target = target;
    compiler->expression = expression;
    compiler->err = err;
    ht_program_begin(&compiler->builder, target->graph, target->input, err);
    compiler->full_shape = compiler->builder.shape;
    assign_runs(compiler, root);
    for (int index = 0; index <= root && ht_get_status(err) == HT_OK; index++)
        if (compiler->values[index].run >= 0)
            add_value(compiler, index, root);
    compiler->builder.keeps_like_node = !compiler->uses_input;
    const int result = materialize_value(compiler, root, compiler->full_shape);
    free(compiler);
    return result;
}

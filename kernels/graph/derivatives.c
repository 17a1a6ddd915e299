/* Derivatives. Constant cell sizes are part of a stencil's taps; ones that vary are applied by a
 * program. The gradient is completed by plane fits. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/graph/gaussian.h"
#include "kernels/graph/operations.h"
#include "kernels/graph/spacing.h"

/* A narrower Gaussian would give the neighbours no weight to speak of, and determine no plane. */
static constexpr double min_fit_sigma = 0.25;

/* The order of the step's derivative along each axis. For a gradient or a Laplacian, it is that of
 * the axis's own term. Returns the set of list indices whose order is not 0. */
static unsigned get_orders(const struct ht_step_builder *builder, int *orders)
{
    const struct ht_step *step = builder->step;
    unsigned indices = 0;
    memset(orders, 0, HT_LIST_LENGTH * sizeof *orders);
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int index = ht_get_list_index(builder->axes, axis);
        if (index < 0)
            continue;
        orders[index] = step->kind == HT_STEP_GAUSSIAN ? builder->spec->order[index]
                        : step->kind == HT_STEP_SOBEL  ? index == step->axis
                                                       : 1 + (step->kind == HT_STEP_LAPLACIAN);
        indices |= (unsigned)(orders[index] > 0) << index;
    }
    return indices;
}

/* The builder's spec is `spec`, which has no spacing. */
static int add_scaled_derivatives(struct ht_step_builder builder, struct ht_graph_spec *spec,
                                  int input, const int *orders, struct ht_spacing *spacing)
{
    const enum ht_step_kind kind = builder.step->kind;
    struct ht_program_builder program;
    ht_program_begin(&program, builder.graph, input, builder.err);
    if (kind == HT_STEP_GAUSSIAN || kind == HT_STEP_SOBEL) {
        const int term = ht_term_from_node(&program, ht_add_stencil_step(&builder, input));
        return ht_graph_add_program(&program,
                                    ht_term_divide_by_spacing(&program, term, 1, orders, spacing));
    }
    struct ht_step gaussian = *builder.step;
    gaussian.kind = HT_STEP_GAUSSIAN;
    builder.step = &gaussian;
    int total = ht_term_from_constant(&program, 0);
    for (int index = 0; index < HT_LIST_LENGTH; index++) {
        if (orders[index] == 0)
            continue;
        memset(spec->order, 0, sizeof spec->order);
        spec->order[index] = orders[index];
        const int term = ht_term_from_node(&program, ht_add_stencil_step(&builder, input));
        total = ht_term_apply(&program,
                              kind == HT_STEP_GRADIENT ? HT_FUNCTION_HYPOT : HT_FUNCTION_ADD, total,
                              ht_term_divide_by_spacing(&program, term, 1, spec->order, spacing));
    }
    return ht_graph_add_program(&program, total);
}

static void fill_fit_tables(const struct ht_step_builder *builder, const struct ht_spacing *spacing,
                            const struct ht_plane_fit *fit, double *tables)
{
    double *scales = tables + ht_plane_fit_get_offset(fit, HT_AXIS_COUNT);
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int index = ht_get_list_index(builder->axes, axis), size = fit->axes[axis].size,
                  radius = size / 2;
        double *weights = tables + ht_plane_fit_get_offset(fit, axis);
        ht_gaussian_compute_sampled_taps(
            index < 0 ? 1 : fmax(builder->step->size[index], min_fit_sigma), radius, 0, weights);
        for (int i = 0; i < 2 * size; i++)
            weights[size + i] = weights[i] * (i % size - radius);
        for (int64_t i = 0; index >= 0 && i < ht_max(spacing->table_length, 1); i++)
            scales[i * HT_AXIS_COUNT + axis] = 1 / ht_spacing_get_step(spacing, index, i);
    }
}

/* The stencils of the plain gradient are the nodes from `first_index` on. */
static struct ht_axis get_fit_axis(const struct ht_graph *graph, int first_index, int axis)
{
    struct ht_axis widest = {};
    for (const struct ht_node *node = graph->nodes + first_index;
         node < graph->nodes + graph->node_count; node++)
        if (node->operation == HT_OP_STENCIL &&
            ht_stencil_get_window(&node->stencil, axis).size > widest.size)
            widest = ht_stencil_get_window(&node->stencil, axis);
    return widest;
}

static int add_plane_fit(const struct ht_step_builder *builder, int input, int first_index,
                         int gradient, const struct ht_spacing *spacing)
{
    struct ht_graph *graph = builder->graph;
    if (ht_get_status(builder->err) != HT_OK || !graph->nodes[first_index].may_have_missing)
        return gradient;
    struct ht_node node = {.operation = HT_OP_PLANE_FIT,
                           .input_count = 2,
                           .inputs = {(uint8_t)input, (uint8_t)gradient},
                           .plane_fit = {.keeps_missing = builder->spec->missing != HT_FILL,
                                         .scale_axis = spacing->table_axis}};
    struct ht_plane_fit *fit = &node.plane_fit;
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        fit->axes[axis] = get_fit_axis(graph, first_index, axis);
    double *tables = calloc((size_t)ht_plane_fit_count_doubles(fit), sizeof *tables);
    if (tables)
        fill_fit_tables(builder, spacing, fit, tables);
    else
        (void)ht_fail_out_of_memory(builder->err);
    fit->tables = tables;
    return ht_graph_add_node(graph, node, builder->err);
}

int ht_add_derivative_step(const struct ht_step_builder *builder, int input)
{
    int orders[HT_LIST_LENGTH];
    const unsigned indices = get_orders(builder, orders);
    struct ht_padded_input padded;
    struct ht_spacing spacing;
    ht_add_odd_padding(builder, input, &padded);
    ht_spacing_resolve(builder, indices, &padded.padding, &spacing);
    struct ht_graph_spec *spec = &padded.spec;
    for (int index = 0; index < HT_LIST_LENGTH; index++)
        spec->spacing[index] = spacing.tables ? 1 : spacing.steps[index];
    struct ht_step_builder inner = *builder;
    inner.spec = spec;
    const int first_index = builder->graph->node_count;
    int result = spacing.tables ? add_scaled_derivatives(inner, spec, padded.node, orders, &spacing)
                                : ht_add_stencil_step(&inner, padded.node);
    if (builder->step->kind == HT_STEP_GRADIENT && spec->missing != HT_SPREAD &&
        !spec->gradient_spreads_missing)
        result = add_plane_fit(&inner, padded.node, first_index, result, &spacing);
    free(spacing.tables);
    return ht_remove_odd_padding(builder, &padded, result);
}

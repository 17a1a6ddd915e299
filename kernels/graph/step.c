/* Adds one stencil to a graph: resolves its treatment of missing elements, precision and padding.
 */
#include <math.h>

#include "kernels/graph/operations.h"
#include "kernels/graph/stencil.h"
#include "kernels/graph/weights.h"

static constexpr double default_negative_weight_limit = 0.01;

/* A float32 pass is promoted to float64 if the valid weight of a window can fall below the first of
 * these times min(1, full weight), or below the second. Above them, elements down to 1e-23 times
 * their weights do not underflow. Gaussians at the default truncation stay above, for sigma > 0.17.
 */
static constexpr double min_relative_float_weight = 0x1p-50;
static constexpr double min_float_weight = 0x1p-100;
/* Nothing is wider than float64, so a window whose valid weight is at most this is missing. */
static constexpr double min_relative_double_weight = 0x1p-900;

static bool can_skip_missing(const struct ht_graph_spec *spec, const struct ht_pass *pass,
                             struct ht_weight_summary weights)
{
    const double limit = spec->has_negative_weight_limit ? spec->negative_weight_limit
                                                         : default_negative_weight_limit;
    /* Decimal weights that total exactly the limit may exceed it by rounding. */
    const double max_negative = limit * weights.positive * (1 + 1e-12);
    return pass->full_weight > 0 &&
           (!weights.has_negative || (limit > 0 && weights.negative <= max_negative));
}

/* Valid weights that cancel leave a rounding error of up to twice the negative weights times the
 * dtype's accuracy. A sum within twice that of 0 has no reliable sign. */
static double compute_cancellation_limit(enum ht_dtype dtype, struct ht_weight_summary weights)
{
    return dtype == HT_F32 ? (float)(4e-5 * weights.negative) : 4e-12 * weights.negative;
}

/* A lower bound on the valid weight of any window whose result is not missing. */
static double bound_valid_weight(const struct ht_pass *pass, struct ht_weight_summary weights)
{
    const bool needs_centre = pass->keeps_missing || pass->epilogue != HT_EPILOGUE_STORE;
    return fmax(fmax(weights.smallest, pass->min_valid_weight),
                needs_centre ? weights.centre - weights.negative : 0);
}

static void prevent_underflow(struct ht_pass *pass, struct ht_weight_summary weights,
                              struct ht_error *err)
{
    const double scale = fmin(pass->full_weight, 1);
    if (pass->dtype == HT_F32 && bound_valid_weight(pass, weights) <
                                     fmax(min_relative_float_weight * scale, min_float_weight)) {
        pass->dtype = HT_F64;
        ht_pass_round_weights(pass, err);
        pass->min_valid_weight = compute_cancellation_limit(HT_F64, weights);
    }
    if (bound_valid_weight(pass, weights) < min_relative_double_weight * scale)
        pass->min_valid_weight = min_relative_double_weight * scale;
}

static bool pads_with_missing(const struct ht_step_builder *builder)
{
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int index = ht_get_list_index(builder->axes, axis);
        if (index >= 0 && builder->spec->edge[index] == HT_CONSTANT &&
            isnan(builder->spec->pad[index]))
            return true;
    }
    return false;
}

static void set_missing_rules(const struct ht_step_builder *builder, const struct ht_node *input,
                              struct ht_stencil *stencil)
{
    const struct ht_graph_spec *spec = builder->spec;
    struct ht_pass *pass = stencil->passes;
    if (spec->missing == HT_SPREAD || stencil->pass_count > 1)
        return;
    const struct ht_weight_summary weights = ht_pass_summarize_weights(pass);
    if (!can_skip_missing(spec, pass, weights))
        return;
    pass->skips_missing = true;
    pass->keeps_missing = spec->missing != HT_FILL;
    pass->min_valid_weight = compute_cancellation_limit(pass->dtype, weights);
    if ((input->may_have_missing || pads_with_missing(builder)) && !spec->has_fixed_precision)
        prevent_underflow(pass, weights, builder->err);
}

static void set_int64_padding(const struct ht_pass *pass, struct ht_axis *axis, double pad,
                              struct ht_error *err)
{
    if (!isnan(pad)) {
        axis->pad = ht_value_from_number(pass->dtype, pad);
        /* Padding is valid, so it avoids the nodata value as a result would. */
        if (pass->has_nodata && axis->pad.u64 == pass->nodata.u64)
            axis->pad.i64 += ht_value_to_number(pass->dtype, axis->pad) > 0 ? -1 : 1;
    } else if (pass->has_nodata) {
        axis->pad = pass->nodata;
    } else if (pass->skips_missing && pass->kind != HT_PASS_MEDIAN && !pass->footprint) {
        axis->edge = HT_NEAREST; /* repeating an element changes no minimum or maximum */
    } else {
        ht_record_error(err, HT_USAGE,
                        "--edge constant=nan on %s elements needs a nodata value; give --nodata",
                        ht_dtype_get_name(pass->dtype));
    }
}

static void set_edge(const struct ht_step_builder *builder, int region_axis, struct ht_pass *pass)
{
    const int index = ht_get_list_index(builder->axes, region_axis);
    const enum ht_dtype pad_dtype = builder->pad_dtype;
    struct ht_error *err = builder->err;
    struct ht_axis *axis = &HT_PASS_AXIS(pass, region_axis);
    axis->edge = index < 0 ? HT_REFLECT : builder->spec->edge[index];
    if (axis->edge != HT_CONSTANT)
        return;
    const double pad = builder->spec->pad[index];
    if (ht_dtype_is_int64(pass->dtype)) {
        set_int64_padding(pass, axis, pad, err);
        return;
    }
    if (!ht_dtype_is_integer(pad_dtype) && !ht_dtype_can_represent(pad_dtype, pad))
        ht_record_error(err, HT_USAGE, "--edge constant=%g overflows %s; use --dtype float64", pad,
                        ht_dtype_get_name(pad_dtype));
    axis->pad.real = isnan(pad) ? NAN : ht_value_from_number(pad_dtype, pad).real;
    if (ht_dtype_is_integer(pad_dtype))
        axis->pad.real += 0.0; /* integers have no -0 */
}

static void resolve_passes(const struct ht_step_builder *builder, const struct ht_node *input,
                           struct ht_stencil *stencil)
{
    for (int i = 0; i < stencil->pass_count; i++) {
        struct ht_pass *pass = &stencil->passes[i];
        pass->dtype = input->dtype;
        pass->has_nodata = input->has_nodata;
        pass->nodata = input->nodata;
        pass->keeps_missing = true;
        ht_pass_round_weights(pass, builder->err);
    }
    set_missing_rules(builder, input, stencil);
    for (int i = 0; i < stencil->pass_count; i++)
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
            set_edge(builder, axis, &stencil->passes[i]);
}

static int add_stencil(const struct ht_step_builder *builder, int input)
{
    struct ht_graph *graph = builder->graph;
    struct ht_error *err = builder->err;
    if (ht_get_status(err) != HT_OK)
        return 0;
    const enum ht_dtype dtype = graph->nodes[input].dtype;
    struct ht_node node = {.operation = HT_OP_STENCIL, .input_count = 1};
    if (ht_stencil_build(builder, &node.stencil) == HT_OK)
        resolve_passes(builder, &graph->nodes[input], &node.stencil);
    const bool is_promoted = dtype == HT_F32 && node.stencil.passes->dtype == HT_F64;
    node.inputs[0] =
        (uint8_t)(is_promoted ? ht_graph_add_conversion(graph, input, HT_F64, err) : input);
    const int result = ht_graph_add_node(graph, node, err);
    return is_promoted ? ht_graph_add_conversion(graph, result, dtype, err) : result;
}

void ht_add_odd_padding(const struct ht_step_builder *builder, int input,
                        struct ht_padded_input *padded)
{
    *padded = (struct ht_padded_input){.node = input, .spec = *builder->spec};
    struct ht_stencil stencil = {};
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int index = ht_get_list_index(builder->axes, axis);
        if (index < 0 || builder->spec->edge[index] != HT_ODD)
            continue;
        if (stencil.pass_count == 0)
            ht_stencil_build(builder, &stencil);
        const struct ht_axis window = ht_stencil_get_window(&stencil, axis);
        padded->padding.before[axis] = window.before;
        padded->padding.after[axis] = window.size - 1 - window.before;
        padded->is_padded |= window.size > 1;
        padded->spec.edge[index] = HT_NEAREST;
    }
    ht_stencil_release(&stencil);
    const struct ht_node node = {.operation = HT_OP_PAD,
                                 .input_count = 1,
                                 .inputs = {(uint8_t)input},
                                 .padding = padded->padding};
    if (padded->is_padded)
        padded->node = ht_graph_add_node(builder->graph, node, builder->err);
}

int ht_remove_odd_padding(const struct ht_step_builder *builder,
                          const struct ht_padded_input *padded, int result)
{
    if (!padded->is_padded || ht_get_status(builder->err) != HT_OK)
        return result;
    const struct ht_node *source = &builder->graph->nodes[padded->node];
    const struct ht_shape shape = source->padding.input_shape;
    const int *before = source->padding.before;
    struct ht_node node = {
        .operation = HT_OP_CROP,
        .input_count = 1,
        .inputs = {(uint8_t)result},
        .crop = {{0, shape.frames}, {before[HT_ROWS], shape.rows}, {before[HT_COLS], shape.cols}}};
    if (shape.depth > 0) {
        const int64_t volume_count = shape.frames / shape.depth;
        node.selection =
            (struct ht_frame_selection){2,
                                        {{source->shape.depth, {before[HT_FRAMES], shape.depth}},
                                         {volume_count, {0, volume_count}}}};
    }
    return ht_graph_add_node(builder->graph, node, builder->err);
}

int ht_add_stencil_step(const struct ht_step_builder *builder, int input)
{
    struct ht_padded_input padded;
    ht_add_odd_padding(builder, input, &padded);
    struct ht_step_builder inner = *builder;
    inner.spec = &padded.spec;
    return ht_remove_odd_padding(builder, &padded, add_stencil(&inner, padded.node));
}

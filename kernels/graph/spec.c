/* Compiles a spec to a graph, and chooses its dtypes, packing and fill value. */
#include "kernels/graph/spec.h"

#include <float.h>
#include <math.h>

#include "kernels/graph/geometry.h"
#include "kernels/graph/weights.h"

/* How many float32 values must lie in one packing step: enough to keep stored values apart, or, for
 * a packed output, to keep the error of the arithmetic below its rounding. */
enum { INPUT_STEP_DIVISIONS = 2, OUTPUT_STEP_DIVISIONS = 64 };

struct compilation {
    const struct ht_graph_spec *spec;
    const struct ht_value_encoding *encodings;
    int input_count;   /* without the named inputs of expressions */
    int operand_count; /* with them */
    struct ht_error *err;
};

/* Dtypes */

static enum ht_dtype get_stored_dtype(const struct ht_value_encoding *encoding)
{
    return encoding->is_widened ? encoding->stored_dtype : encoding->dtype;
}

static bool is_resolved_by_float32(const struct ht_value_encoding *encoding, int divisions)
{
    if (!encoding->packed)
        return true;
    const enum ht_dtype dtype = get_stored_dtype(encoding);
    const double step = fabs(encoding->scale);
    const double max_stored = ht_dtype_is_integer(dtype) ? (double)ht_dtype_get_max(dtype) : 0;
    const double magnitude = fabs(encoding->offset) + max_stored * step;
    const double spacing =
        magnitude < FLT_MIN ? FLT_TRUE_MIN : ldexp(FLT_EPSILON, ilogb(magnitude));
    return step == 0 || (magnitude <= FLT_MAX && spacing * divisions <= step);
}

static enum ht_dtype get_default_dtype(const struct ht_graph_spec *spec,
                                       const struct ht_value_encoding *encodings, int input_count)
{
    for (const struct ht_value_encoding *input = encodings; input < encodings + input_count;
         input++)
        if ((input->dtype != HT_F32 && ht_dtype_get_size(input->dtype) >= 4) ||
            (!spec->has_fixed_precision && !is_resolved_by_float32(input, INPUT_STEP_DIVISIONS)))
            return HT_F64;
    return HT_F32;
}

static bool has_edge(const struct ht_graph_spec *spec, enum ht_edge edge)
{
    return spec->edge[HT_Z] == edge || spec->edge[HT_Y] == edge || spec->edge[HT_X] == edge;
}

/* The odd edge adds elements that the input does not have. */
static bool is_step_exact(const struct ht_graph_spec *spec, const struct ht_step *step)
{
    if (step->kind == HT_STEP_BIN)
        return ht_aggregate_selects_elements(step->method);
    return ht_step_selects_elements(step->kind) && !has_edge(spec, HT_ODD);
}

/* The number of leading steps that only select elements, and so preserve the input's dtype. */
static int count_exact_steps(const struct ht_graph_spec *spec,
                             const struct ht_value_encoding *encodings)
{
    int count = 0;
    while (spec->source_kind == HT_SOURCE_INPUT && !encodings->packed && count < spec->step_count &&
           is_step_exact(spec, &spec->steps[count]))
        count++;
    return count;
}

/* The opening is at most the input, so the difference fits an unsigned dtype, if windows are
 * symmetric and see only the array's own elements. A nodata value could collide with it. */
static bool does_tophat_keep_dtype(const struct ht_graph_spec *spec, const struct ht_step *step,
                                   const struct ht_value_encoding *input)
{
    bool is_symmetric = spec->footprint_kind != HT_FOOTPRINT_GIVEN;
    for (int index = 0; index < HT_LIST_LENGTH; index++)
        is_symmetric &= spec->origin[index] == 0 && fmod(step->size[index], 2) == 1;
    return step->kind == HT_STEP_TOPHAT && is_symmetric && !has_edge(spec, HT_CONSTANT) &&
           !has_edge(spec, HT_ODD) && ht_dtype_is_unsigned(input->dtype) &&
           input->dtype != HT_U64 && ht_value_encoding_is_identity(input);
}

/* Despiking keeps even a packed dtype, since it leaves most elements as they are. */
static bool do_steps_keep_dtype(const struct ht_graph_spec *spec,
                                const struct ht_value_encoding *input)
{
    if (spec->source_kind != HT_SOURCE_INPUT || spec->step_count + spec->slice_count == 0)
        return false;
    for (const struct ht_step *step = spec->steps; step < spec->steps + spec->step_count; step++)
        if (!is_step_exact(spec, step) && !does_tophat_keep_dtype(spec, step, input))
            return false;
    const bool may_keep_packing =
        spec->step_count == 0 || ht_spec_has_step(spec, HT_STEP_BIT(DESPIKE));
    return !input->packed || (may_keep_packing && ht_dtype_is_integer(input->dtype));
}

enum ht_dtype ht_graph_spec_get_output_dtype(const struct ht_graph_spec *spec,
                                             const struct ht_value_encoding *encodings,
                                             int input_count)
{
    if (spec->source_kind == HT_SOURCE_COPY)
        return encodings->dtype;
    if (spec->has_dtype)
        return spec->dtype;
    return do_steps_keep_dtype(spec, encodings) ? get_stored_dtype(encodings)
                                                : get_default_dtype(spec, encodings, input_count);
}

static enum ht_dtype choose_arithmetic_dtype(const struct compilation *job,
                                             const struct ht_value_encoding *output)
{
    const struct ht_graph_spec *spec = job->spec;
    /* The dtype selects the random pattern's values, so packing must not change it. */
    const bool may_promote = !spec->has_fixed_precision && job->input_count > 0;
    if (output->dtype == HT_F64 ||
        (may_promote && !is_resolved_by_float32(output, OUTPUT_STEP_DIVISIONS)))
        return HT_F64;
    return get_default_dtype(spec, job->encodings, job->operand_count);
}

/* The output's encoding */

static void set_packing(const struct compilation *job, double scale, double offset,
                        struct ht_value_encoding *output)
{
    if (scale == 1 && offset == 0)
        return;
    if (!ht_dtype_is_integer(output->dtype))
        ht_record_error(job->err, HT_USAGE, "--pack needs an integer --dtype; the output is %s",
                        ht_dtype_get_name(output->dtype));
    if (!isfinite(scale) || !isfinite(1 / scale) || !isfinite(offset / scale))
        ht_record_error(job->err, HT_USAGE,
                        "cannot pack with scale %g and offset %g; --pack needs a non-zero scale, "
                        "and finite values",
                        scale, offset);
    output->packed = true;
    output->scale = scale;
    output->offset = offset;
}

static void choose_packing(const struct compilation *job, struct ht_value_encoding *output)
{
    const struct ht_value_encoding *first = job->encodings;
    if (job->spec->has_packing) {
        set_packing(job, job->spec->pack_scale, job->spec->pack_offset, output);
        return;
    }
    if (!ht_dtype_is_integer(output->dtype) || job->input_count == 0)
        return;
    for (int i = 1; i < job->input_count; i++) {
        const struct ht_value_encoding *other = &job->encodings[i];
        if (other->packed != first->packed ||
            (first->packed && (other->scale != first->scale || other->offset != first->offset)))
            ht_record_error(job->err, HT_USAGE,
                            "inputs 1 and %d are packed differently; give --pack SCALE[,OFFSET] "
                            "for the %s output, or --pack 1 for whole units",
                            i + 1, ht_dtype_get_name(output->dtype));
    }
    if (first->packed)
        set_packing(job, first->scale, first->offset, output);
}

/* The result of the graph so far for inputs that are all 1. */
static double compute_constant_gain(const struct ht_graph *graph)
{
    double gain = 1;
    for (const struct ht_node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++) {
        if (node->operation == HT_OP_SUM)
            gain *= ht_sum_weights(node->sum_weights, node->input_count);
        if (node->operation == HT_OP_BIN && node->bin.method == HT_AGGREGATE_SUM)
            gain *= (double)node->bin.z * (double)node->bin.y * (double)node->bin.x;
        if (node->operation == HT_OP_STENCIL)
            gain *= ht_stencil_compute_constant_gain(&node->stencil);
    }
    return fabs(gain) < 1e-6 ? 0 : gain;
}

/* Steps scale the inputs' offset by their gain; a derivative removes it. If the inherited packing
 * cannot represent that level, every element would be clamped, so the offset follows it. */
static void adjust_inherited_offset(const struct ht_graph *graph, struct ht_value_encoding *output)
{
    const double gain = compute_constant_gain(graph), level = gain * output->offset;
    if (fabs(gain - 1) > 1e-3 &&
        !ht_dtype_can_represent(output->dtype, rint((level - output->offset) / output->scale)))
        output->offset = level + 0.0; /* not -0 */
}

static void set_fill_if_unset(struct ht_value_encoding *output, long double fill)
{
    if (!output->has_fill && ht_dtype_can_represent(output->dtype, fill)) {
        output->has_fill = true;
        output->nodata_count = 1;
        output->nodata_values[0] = ht_value_from_number(output->dtype, fill);
    }
}

static void choose_fill(const struct compilation *job, struct ht_value_encoding *output)
{
    const struct ht_graph_spec *spec = job->spec;
    if (!ht_dtype_is_integer(output->dtype))
        return;
    if (spec->has_fill) {
        set_fill_if_unset(output, spec->fill);
        if (!output->has_fill)
            ht_record_error(job->err, HT_USAGE, "--fill-value %.20Lg does not fit %s output",
                            spec->fill, ht_dtype_get_name(output->dtype));
    }
    for (int i = 0; i < job->input_count; i++) {
        const struct ht_value_encoding *input = &job->encodings[i];
        if (input->has_fill)
            set_fill_if_unset(output, ht_value_to_number(input->dtype, input->nodata_values[0]));
    }
    if (spec->has_nodata)
        set_fill_if_unset(output, spec->nodata);
    if (spec->has_fallback_fill)
        set_fill_if_unset(output, spec->fallback_fill);
    /* A widened input has missing elements, but no stored value that marks them. */
    for (int i = 0; i < job->input_count; i++)
        if (job->encodings[i].is_widened)
            set_fill_if_unset(output, ht_dtype_is_unsigned(output->dtype)
                                          ? ht_dtype_get_max(output->dtype)
                                          : ht_dtype_get_min(output->dtype));
}

/* Nodes */

static int add_sum(const struct compilation *job, struct ht_graph *graph, struct ht_shape shape,
                   enum ht_dtype dtype)
{
    const struct ht_weight_matrix *given = &job->spec->sum_weights;
    if (given->values && given->cols != job->input_count) {
        ht_record_error(job->err, HT_USAGE,
                        "--weights needs a number for each of the %d inputs, not %d",
                        job->input_count, (int)given->cols);
        return 0;
    }
    double *weights = ht_allocate_weights(job->input_count, job->err);
    struct ht_node sum = {.operation = HT_OP_SUM, .sum_weights = weights};
    for (int i = 0; weights && i < job->input_count && ht_get_status(job->err) == HT_OK; i++) {
        weights[i] = given->values ? given->values[i] : 1;
        ht_check_weight(weights[i], dtype, job->err);
        const int term = ht_graph_add_input(graph, shape, &job->encodings[i], dtype, job->err);
        if (i < HT_MAX_INPUTS)
            sum.inputs[sum.input_count++] = (uint8_t)term;
    }
    return ht_graph_add_node(graph, sum, job->err);
}

static int add_source(const struct compilation *job, struct ht_graph *graph, struct ht_shape shape,
                      enum ht_dtype dtype)
{
    const enum ht_source_kind kind = job->spec->source_kind;
    if (kind == HT_SOURCE_INPUT)
        return ht_graph_add_input(graph, shape, job->encodings, dtype, job->err);
    if (kind == HT_SOURCE_SUM)
        return add_sum(job, graph, shape, dtype);
    const struct ht_node generator = {
        .operation = HT_OP_GENERATE,
        .generator = {kind == HT_SOURCE_JULIA, job->spec->pattern, shape},
        .dtype = dtype};
    return ht_graph_add_node(graph, generator, job->err);
}

/* Also grows the cell sizes in `spec`, for the steps that follow. */
static int add_bin(struct ht_graph *graph, int input, struct ht_graph_spec *spec,
                   const struct ht_step *step, enum ht_filtered_axes axes, struct ht_error *err)
{
    int64_t sizes[HT_AXIS_COUNT];
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int index = ht_get_list_index(axes, axis);
        sizes[axis] = index < 0 ? 1 : (int64_t)step->size[index];
        if (index >= 0)
            spec->bin_sizes[index] = (int64_t)fmin(
                (double)ht_max(spec->bin_sizes[index], 1) * step->size[index], 0x1p56);
    }
    const struct ht_node node = {.operation = HT_OP_BIN,
                                 .input_count = 1,
                                 .inputs = {(uint8_t)input},
                                 .bin = {step->method, sizes[HT_FRAMES], sizes[HT_ROWS],
                                         sizes[HT_COLS],
                                         .spreads_missing = spec->missing == HT_SPREAD}};
    return ht_graph_add_node(graph, node, err);
}

static int add_steps(const struct compilation *job, struct ht_graph *graph, int node,
                     enum ht_filtered_axes axes, enum ht_dtype real)
{
    struct ht_graph_spec spec = *job->spec;
    const int exact_count = count_exact_steps(&spec, job->encodings);
    for (int i = 0; i < spec.step_count && ht_get_status(job->err) == HT_OK; i++) {
        const struct ht_step *step = &spec.steps[i];
        /* Under --dtype, the last step's padding is rounded only once, with the result. */
        const bool pads_as_stored = i < exact_count && (i + 1 < spec.step_count || !spec.has_dtype);
        if (i == exact_count)
            node = ht_graph_add_conversion(graph, node, real, job->err);
        if (step->kind == HT_STEP_BIN)
            node = add_bin(graph, node, &spec, step, axes, job->err);
        else if (step->kind == HT_STEP_REDUCE ||
                 (step->kind == HT_STEP_EXPR && !spec.add_expression))
            ht_record_error(job->err, HT_USAGE, "this call does not take --%s",
                            ht_step_get_name(step->kind));
        else if (step->kind == HT_STEP_EXPR)
            node = spec.add_expression(spec.expression_user, graph, node, &spec, i, axes, job->err);
        else
            node = ht_graph_add_step(graph, node, &spec, step, axes,
                                     pads_as_stored ? get_stored_dtype(job->encodings) : real,
                                     job->err);
    }
    return node;
}

int ht_graph_compile(const struct ht_graph_spec *spec, const struct ht_layout *layout,
                     const struct ht_value_encoding *encodings, int input_count,
                     struct ht_graph *graph, struct ht_error *err)
{
    *graph = (struct ht_graph){};
    const struct compilation job = {
        spec, encodings, spec->source_kind == HT_SOURCE_INPUT ? 1 : input_count, input_count, err};
    struct ht_geometry geometry;
    if (ht_compute_geometry(spec, layout, &geometry, err) != HT_OK)
        return HT_USAGE;
    if (spec->source_kind == HT_SOURCE_COPY) {
        graph->copies_bits = true;
        const int input =
            ht_graph_add_stored_input(graph, ht_layout_get_shape(layout), encodings, err);
        ht_graph_add_output(graph, ht_graph_add_region(graph, input, layout, &geometry, err),
                            encodings, err);
        return ht_graph_finalize(graph, err);
    }
    struct ht_value_encoding output = {
        .dtype = ht_graph_spec_get_output_dtype(spec, encodings, input_count)};
    choose_packing(&job, &output);
    choose_fill(&job, &output);
    const enum ht_dtype real = choose_arithmetic_dtype(&job, &output);
    const bool only_crops = spec->step_count == 0 && spec->slice_count > 0 && !encodings->packed;
    const bool keeps_int64 = (only_crops || count_exact_steps(spec, encodings) > 0) &&
                             ht_dtype_is_int64(encodings->dtype);

    int node =
        add_source(&job, graph, ht_layout_get_shape(layout), keeps_int64 ? encodings->dtype : real);
    node = add_steps(&job, graph, node, layout->filtered_axes, real);
    node = ht_graph_add_region(graph, node, layout, &geometry, err);
    if (output.packed && !spec->has_packing && !ht_spec_has_step(spec, HT_STEP_BIT(EXPR)))
        adjust_inherited_offset(graph, &output);
    ht_graph_add_output(graph, node, &output, err);
    return ht_graph_finalize(graph, err);
}

int ht_graph_build(const struct ht_graph_spec *spec, struct ht_shape shape,
                   enum ht_filtered_axes axes, const struct ht_value_encoding *encodings,
                   int input_count, struct ht_graph *graph, struct ht_error *err)
{
    const int64_t depth = ht_shape_get_period(shape, HT_FRAMES);
    const struct ht_layout layout = {
        .rank = 4,
        .dims = {shape.frames / ht_max(depth, 1), depth, shape.rows, shape.cols},
        .z_axis = 1,
        .row_axis = 2,
        .col_axis = 3,
        .filtered_axes = axes};
    return ht_graph_compile(spec, &layout, encodings, input_count, graph, err);
}

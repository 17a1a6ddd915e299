/* The kinds of steps, and the nodes that each consists of. */
#include <math.h>
#include <string.h>

#include "kernels/graph/program_builder.h"
#include "kernels/graph/stencil.h"

const char *ht_step_get_name(enum ht_step_kind kind)
{
    static const char *const names[HT_STEP_REDUCE + 1] = {
        "gaussian", "box",       "taps",  "mask",   "sobel",    "gradient",     "laplacian",
        "highpass", "sharpen",   "min",   "max",    "max-mask", "median",       "percentile",
        "std",      "open",      "close", "tophat", "despike",  "fill-missing", "slope",
        "aspect",   "hillshade", "expr",  "bin",    "reduce"};
    return names[kind];
}

bool ht_step_selects_elements(enum ht_step_kind kind)
{
    return HT_SELECTING_STEPS >> kind & 1;
}

bool ht_spec_has_step(const struct ht_graph_spec *spec, uint64_t kinds)
{
    for (int i = 0; i < spec->step_count; i++)
        if ((UINT64_C(1) << spec->steps[i].kind | spec->steps[i].inner_kinds) & kinds)
            return true;
    return false;
}

bool ht_spec_needs_cell_sizes(const struct ht_graph_spec *spec)
{
    for (int i = 0; i < spec->step_count; i++)
        if (spec->steps[i].has_inner_auto_spacing)
            return true;
    return spec->has_auto_spacing || ht_spec_has_step(spec, HT_TERRAIN_STEPS);
}

int ht_get_list_index(enum ht_filtered_axes axes, int region_axis)
{
    static const int indices[][HT_AXIS_COUNT] = {[HT_FILTER_YX] = {-1, HT_Y, HT_X},
                                                 [HT_FILTER_X] = {-1, -1, HT_X},
                                                 [HT_FILTER_Y] = {-1, HT_X, -1},
                                                 [HT_FILTER_Z] = {HT_X, -1, -1},
                                                 [HT_FILTER_ZYX] = {HT_Z, HT_Y, HT_X}};
    return indices[axes][region_axis];
}

/* Adds a stencil of another kind, with the size of the builder's step. */
static int add_part(struct ht_step_builder builder, int input, enum ht_step_kind kind,
                    bool is_flipped)
{
    struct ht_step step = *builder.step;
    step.kind = kind;
    builder.step = &step;
    builder.is_flipped = is_flipped;
    return ht_add_stencil_step(&builder, input);
}

/* As in scipy, the window of the maximum is that of the minimum, reflected. */
static int add_opening(const struct ht_step_builder *builder, int input)
{
    return add_part(*builder, add_part(*builder, input, HT_STEP_MIN, false), HT_STEP_MAX, true);
}

static int add_closing(const struct ht_step_builder *builder, int input)
{
    return add_part(*builder, add_part(*builder, input, HT_STEP_MAX, true), HT_STEP_MIN, false);
}

static int add_tophat(const struct ht_step_builder *builder, int input)
{
    const int opening = add_opening(builder, input);
    struct ht_program_builder program;
    ht_program_begin(&program, builder->graph, input, builder->err);
    const int element = ht_term_from_node(&program, input);
    return ht_graph_add_program(&program, ht_term_apply(&program, HT_FUNCTION_SUBTRACT, element,
                                                        ht_term_from_node(&program, opening)));
}

static int add_despike(const struct ht_step_builder *builder, int input)
{
    const int median_node = add_part(*builder, input, HT_STEP_MEDIAN, false);
    if (ht_dtype_is_int64(builder->graph->nodes[input].dtype)) {
        const struct ht_node node = {
            .operation = HT_OP_DESPIKE,
            .input_count = 2,
            .inputs = {(uint8_t)input, (uint8_t)median_node},
            .despike.threshold = ht_value_from_number(HT_U64, floor(builder->step->amount)).u64};
        return ht_graph_add_node(builder->graph, node, builder->err);
    }
    struct ht_program_builder program;
    ht_program_begin(&program, builder->graph, input, builder->err);
    const int element = ht_term_from_node(&program, input),
              median = ht_term_from_node(&program, median_node);
    const int distance = ht_term_apply(
        &program, HT_FUNCTION_ABS, ht_term_apply(&program, HT_FUNCTION_SUBTRACT, element, median));
    const int threshold = ht_term_from_constant(&program, builder->step->amount);
    const int despiked = ht_term_apply(
        &program, HT_FUNCTION_WHERE, ht_term_apply(&program, HT_FUNCTION_LESS, threshold, distance),
        median, element);
    /* The distance is missing if either of the two is, or if they are the same infinity. */
    return ht_graph_add_program(&program,
                                ht_term_apply(&program, HT_FUNCTION_WHERE,
                                              ht_term_apply(&program, HT_FUNCTION_ISNAN, distance),
                                              median, despiked));
}

static int add_filling(struct ht_step_builder builder, int input)
{
    struct ht_graph_spec spec = *builder.spec;
    spec.missing = HT_FILL;
    memset(spec.order, 0, sizeof spec.order);
    builder.spec = &spec;
    const int mean = add_part(builder, input, HT_STEP_GAUSSIAN, false);
    struct ht_program_builder program;
    ht_program_begin(&program, builder.graph, input, builder.err);
    const int element = ht_term_from_node(&program, input);
    const int is_missing = ht_term_apply(&program, HT_FUNCTION_ISNAN, element);
    return ht_graph_add_program(&program,
                                ht_term_apply(&program, HT_FUNCTION_WHERE, is_missing,
                                              ht_term_from_node(&program, mean), element));
}

int ht_graph_add_step(struct ht_graph *graph, int input, const struct ht_graph_spec *spec,
                      const struct ht_step *step, enum ht_filtered_axes axes,
                      enum ht_dtype pad_dtype, struct ht_error *err)
{
    if (ht_get_status(err) != HT_OK)
        return 0;
    const struct ht_step_builder builder = {
        graph, spec, step, axes, pad_dtype, ht_step_get_name(step->kind), .err = err};
    const enum ht_dtype dtype = graph->nodes[input].dtype;
    if (ht_dtype_is_integer(dtype) && !ht_step_selects_elements(step->kind)) {
        ht_record_error(err, HT_USAGE, "%s needs a floating-point input, not %s", builder.name,
                        ht_dtype_get_name(dtype));
        return 0;
    }
    switch (step->kind) {
    case HT_STEP_OPEN:
        return add_opening(&builder, input);
    case HT_STEP_CLOSE:
        return add_closing(&builder, input);
    case HT_STEP_TOPHAT:
        return add_tophat(&builder, input);
    case HT_STEP_DESPIKE:
        return add_despike(&builder, input);
    case HT_STEP_FILL_MISSING:
        return add_filling(builder, input);
    case HT_STEP_GAUSSIAN:
    case HT_STEP_SOBEL:
    case HT_STEP_GRADIENT:
    case HT_STEP_LAPLACIAN:
        return ht_add_derivative_step(&builder, input);
    case HT_STEP_SLOPE:
    case HT_STEP_ASPECT:
    case HT_STEP_HILLSHADE:
        return ht_add_terrain_step(&builder, input);
    default:
        return ht_add_stencil_step(&builder, input);
    }
}

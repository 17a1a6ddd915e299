/* What follows from the text of an expression alone: units, cell sizes and the level of its result.
 */
#include <assert.h>
#include <string.h>

#include "kernels/common/functions.h"
#include "src/options/expression.h"

void ht_expression_mark_used(const struct ht_expression *expression, int root, bool *is_used)
{
    memset(is_used, 0, (size_t)expression->node_count * sizeof *is_used);
    is_used[root] = true;
    for (int index = root; index >= 0; index--) {
        const struct ht_expression_node *node = &expression->nodes[index];
        for (int i = 0; node->kind != HT_EXPRESSION_REDUCTION && i < node->operand_count; i++)
            is_used[node->operands[i]] |= is_used[index];
    }
}

/* Adding or scaling by a number may convert to other units, as in x - 273.15. */
static bool has_main_units(const struct ht_expression *expression,
                           const struct ht_expression_node *node, const bool *has_units)
{
    const int *operands = node->operands;
    if (node->kind == HT_EXPRESSION_INPUT)
        return strcmp(json_string_value(node->parameters), HT_MAIN_INPUT_NAME) == 0;
    if (node->kind == HT_EXPRESSION_REDUCTION)
        return has_units[*operands] && node->method != HT_AGGREGATE_COUNT;
    if (node->kind == HT_EXPRESSION_STEP) {
        const struct ht_graph_spec *spec = &node->settings->graph;
        const uint64_t kinds = HT_FOOTPRINT_STEPS | HT_STEP_BIT(GAUSSIAN) | HT_STEP_BIT(HIGHPASS) |
                               HT_STEP_BIT(SHARPEN) | HT_STEP_BIT(FILL_MISSING);
        return has_units[*operands] && ht_spec_has_step(spec, kinds) &&
               spec->order[HT_Z] + spec->order[HT_Y] + spec->order[HT_X] == 0;
    }
    if (node->kind == HT_EXPRESSION_CONSTANT)
        return false;
    operands += node->function == HT_FUNCTION_WHERE;
    const bool a = has_units[operands[0]], b = has_units[operands[1]];
    switch (node->function) {
    case HT_FUNCTION_ABS:
    case HT_FUNCTION_NEGATE:
    case HT_FUNCTION_FLOOR:
    case HT_FUNCTION_ROUND:
        return a;
    case HT_FUNCTION_ADD:
    case HT_FUNCTION_SUBTRACT:
    case HT_FUNCTION_HYPOT:
        return a && b;
    case HT_FUNCTION_WHERE:
    case HT_FUNCTION_MINIMUM:
    case HT_FUNCTION_MAXIMUM:
        return (a && b) ||
               ((a || b) && expression->nodes[operands[a]].kind == HT_EXPRESSION_CONSTANT);
    default:
        return false;
    }
}

bool ht_expression_keeps_units(const char *text)
{
    struct ht_expression *expression;
    bool has_units[HT_MAX_EXPRESSION_NODES] = {};
    const bool is_valid = ht_expression_parse(text, &expression, &(struct ht_error){}) == HT_OK;
    for (int i = 0; is_valid && i < expression->node_count; i++)
        has_units[i] = has_main_units(expression, &expression->nodes[i], has_units);
    const bool keeps_units = is_valid && has_units[expression->root];
    ht_expression_free(expression);
    return keeps_units;
}

/* `rules` holds the spacing, if `defaults` does not. */
static bool requires_cell_sizes(uint64_t kinds, const struct ht_graph_spec *rules,
                                const struct ht_graph_spec *defaults)
{
    return rules->has_auto_spacing || ((kinds & HT_TERRAIN_STEPS) && rules->spacing[HT_X] == 0 &&
                                       defaults->spacing[HT_X] == 0);
}

bool ht_spec_requires_cell_sizes(const struct ht_graph_spec *spec)
{
    bool is_required = spec->has_auto_spacing;
    for (const struct ht_step *step = spec->steps; step < spec->steps + spec->step_count; step++) {
        struct ht_expression *expression = nullptr;
        is_required |= requires_cell_sizes(UINT64_C(1) << step->kind, spec, spec);
        if (step->kind == HT_STEP_EXPR)
            ht_expression_parse(step->text, &expression, &(struct ht_error){});
        for (int i = 0; expression && i < expression->node_count; i++) {
            const struct ht_settings *call = expression->nodes[i].settings;
            is_required |= call && requires_cell_sizes(UINT64_C(1) << call->graph.steps->kind,
                                                       &call->graph, spec);
        }
        ht_expression_free(expression);
    }
    return is_required;
}

/* Packing */

/* The result of a step for an input that is `level` everywhere; NaN if that is unknown. */
static double estimate_step_level(const struct ht_step *step, const struct ht_graph_spec *rules,
                                  double level)
{
    const uint64_t kind = UINT64_C(1) << step->kind;
    const bool has_order = rules->order[HT_Z] + rules->order[HT_Y] + rules->order[HT_X] > 0;
    if (kind & (HT_STEP_BIT(TAPS) | HT_STEP_BIT(MASK) | HT_STEP_BIT(MAX_MASK)) ||
        (step->kind == HT_STEP_BIN && step->method == HT_AGGREGATE_SUM))
        return NAN;
    const uint64_t keeping_kinds = HT_SELECTING_STEPS | HT_STEP_BIT(BOX) | HT_STEP_BIT(SHARPEN) |
                                   HT_STEP_BIT(FILL_MISSING) | HT_STEP_BIT(BIN);
    return kind & keeping_kinds || (step->kind == HT_STEP_GAUSSIAN && !has_order) ? level : 0;
}

static double estimate_level(const struct ht_expression *expression, double input_level)
{
    double levels[HT_MAX_EXPRESSION_NODES] = {};
    for (int i = 0; i <= expression->root; i++) {
        const struct ht_expression_node *node = &expression->nodes[i];
        const double a = levels[node->operands[0]],
                     b = levels[node->operands[node->operand_count > 1]];
        if (node->kind == HT_EXPRESSION_CONSTANT)
            levels[i] = node->constant;
        else if (node->kind == HT_EXPRESSION_INPUT)
            levels[i] = strcmp(json_string_value(node->parameters), HT_MAIN_INPUT_NAME) == 0
                            ? input_level
                            : NAN;
        else if (node->kind == HT_EXPRESSION_FUNCTION)
            levels[i] =
                ht_apply_function_f64(node->function, a, b, levels[node->operands[2]], true);
        else if (node->kind == HT_EXPRESSION_STEP)
            levels[i] = estimate_step_level(node->settings->graph.steps, &node->settings->graph, a);
        else
            levels[i] = node->method == HT_AGGREGATE_STD ? 0
                        : node->method == HT_AGGREGATE_SUM || node->method == HT_AGGREGATE_COUNT
                            ? NAN
                            : a;
    }
    assert(expression->root >= 0);
    return levels[expression->root];
}

void ht_adjust_inherited_packing(struct ht_graph_spec *spec, const struct ht_value_encoding *input)
{
    if (!input->packed || spec->has_packing || !spec->has_dtype ||
        !ht_dtype_is_integer(spec->dtype) || !ht_spec_has_step(spec, HT_STEP_BIT(EXPR)))
        return;
    double level = input->offset;
    bool is_logical = false;
    for (const struct ht_step *step = spec->steps; step < spec->steps + spec->step_count; step++) {
        struct ht_expression *expression = nullptr;
        if (step->kind != HT_STEP_EXPR) {
            level = estimate_step_level(step, spec, level);
            is_logical &= ht_step_selects_elements(step->kind);
        } else if (ht_expression_parse(step->text, &expression, &(struct ht_error){}) == HT_OK) {
            level = estimate_level(expression, level);
            is_logical = expression->nodes[expression->root].is_logical;
        }
        ht_expression_free(expression);
    }
    if (!is_logical &&
        (!isfinite(level) ||
         ht_dtype_can_represent(spec->dtype, rint((level - input->offset) / input->scale))))
        return;
    spec->has_packing = true;
    spec->pack_scale = is_logical ? 1 : input->scale;
    spec->pack_offset =
        is_logical || ht_dtype_can_represent(spec->dtype, rint(level / input->scale)) ? 0 : level;
}

/* The nodes of an expression: sharing of equal ones, and constant folding. */
#include <assert.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/common/functions.h"
#include "src/options/expression_parser.h"

int ht_reject_expression(struct ht_error *err, int column, const char *format, ...)
{
    char cause[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return ht_fail(err, HT_USAGE, "--expr, column %d: %s", column, cause);
}

static void release_node(const struct ht_expression_node *node)
{
    if (node->settings)
        ht_settings_release(node->settings);
    free(node->settings);
    json_decref(node->parameters);
}

void ht_expression_free(struct ht_expression *expression)
{
    if (!expression)
        return;
    for (int i = 0; i < expression->node_count; i++)
        release_node(&expression->nodes[i]);
    json_decref(expression->weights_files);
    free(expression->inlined_text);
    free(expression);
}

struct ht_parsed_value ht_parser_add_literal(struct ht_parser *parser, json_t *literal, int column)
{
    if (json_array_append_new(parser->literals, literal) == 0)
        return (struct ht_parsed_value){
            .kind = HT_VALUE_LITERAL, .column = column, .literal = literal};
    (void)ht_fail_out_of_memory(parser->err);
    return (struct ht_parsed_value){};
}

json_t *ht_parsed_value_to_json(struct ht_parsed_value value)
{
    if (value.kind != HT_VALUE_NUMBER)
        return value.kind == HT_VALUE_LITERAL ? json_incref(value.literal) : nullptr;
    if (!isfinite(value.number))
        return json_string(isnan(value.number) ? "nan" : value.number < 0 ? "-inf" : "inf");
    return value.number == rint(value.number) && fabs(value.number) < 0x1p53
               ? json_integer((json_int_t)value.number)
               : json_real(value.number);
}

static bool are_nodes_equal(const struct ht_expression_node *a, const struct ht_expression_node *b)
{
    return a->kind == b->kind && a->function == b->function &&
           memcmp(a->operands, b->operands, sizeof a->operands) == 0 &&
           ht_get_bits_f64(a->constant) == ht_get_bits_f64(b->constant) &&
           (!a->parameters || json_equal(a->parameters, b->parameters));
}

static void count_node(struct ht_parser *parser, const struct ht_expression_node *node)
{
    if (node->operand_count > 0 && ++parser->operation_count > HT_MAX_EXPRESSION_OPERATIONS)
        ht_reject_expression(parser->err, node->column,
                             "it is past the limit of %d distinct operations; split it into "
                             "several steps",
                             HT_MAX_EXPRESSION_OPERATIONS);
    if (node->kind == HT_EXPRESSION_INPUT &&
        strcmp(json_string_value(node->parameters), HT_MAIN_INPUT_NAME) != 0 &&
        ++parser->input_count > HT_MAX_NAMED_INPUTS)
        ht_reject_expression(parser->err, node->column, "it is past the limit of %d named inputs",
                             HT_MAX_NAMED_INPUTS);
}

static int intern_node(struct ht_parser *parser, const struct ht_expression_node *node)
{
    struct ht_expression *expression = parser->expression;
    if (!node->parameters && node->kind != HT_EXPRESSION_CONSTANT &&
        node->kind != HT_EXPRESSION_FUNCTION)
        (void)ht_fail_out_of_memory(parser->err);
    assert(expression->node_count >= 0 && expression->node_count < HT_MAX_EXPRESSION_NODES);
    int index = 0;
    while (index < expression->node_count && !are_nodes_equal(&expression->nodes[index], node))
        index++;
    if (index == expression->node_count && ht_get_status(parser->err) == HT_OK)
        count_node(parser, node);
    if (index < expression->node_count || ht_get_status(parser->err) != HT_OK)
        release_node(node);
    else
        expression->nodes[expression->node_count++] = *node;
    return index;
}

struct ht_parsed_value ht_parser_add_node(struct ht_parser *parser, struct ht_expression_node node,
                                          const struct ht_parsed_value *operands)
{
    for (int i = 0; i < node.operand_count; i++) {
        const struct ht_parsed_value operand = operands[i];
        if (operand.kind == HT_VALUE_LITERAL)
            ht_reject_expression(parser->err, operand.column,
                                 "expected a number or an array, but found %s",
                                 json_is_array(operand.literal)    ? "a tuple"
                                 : json_is_string(operand.literal) ? "a string"
                                                                   : "True, False or None");
        node.operands[i] =
            operand.kind != HT_VALUE_NUMBER
                ? operand.node
                : intern_node(parser, &(struct ht_expression_node){.column = operand.column,
                                                                   .constant = operand.number});
    }
    const int index = intern_node(parser, &node);
    if (ht_get_status(parser->err) != HT_OK)
        return (struct ht_parsed_value){};
    return (struct ht_parsed_value){.kind = HT_VALUE_ARRAY, .column = node.column, .node = index};
}

/* Functions */

static bool is_logical_value(const struct ht_parser *parser, struct ht_parsed_value value)
{
    return value.kind == HT_VALUE_ARRAY ? parser->expression->nodes[value.node].is_logical
                                        : value.is_logical;
}

/* NumPy's &, | and ~ work on the bits of integers, so other operands would mean something else. */
static void check_logical_operand(struct ht_parser *parser, int column,
                                  struct ht_parsed_value operand)
{
    struct ht_expression_node *nodes = parser->expression->nodes;
    if (operand.kind == HT_VALUE_ARRAY && nodes[operand.node].kind == HT_EXPRESSION_INPUT)
        nodes[operand.node].logical_use_column = column;
    else if (!is_logical_value(parser, operand))
        ht_reject_expression(parser->err, column,
                             "&, | and ~ take comparisons, each in parentheses, as in "
                             "(x > 0) & (x < 1)");
}

/* The powers that NumPy also computes by cheaper, correctly rounded operations. */
static void simplify_power(enum ht_function *function, struct ht_parsed_value *operands)
{
    const double exponent = operands[1].kind == HT_VALUE_NUMBER ? operands[1].number : NAN;
    if (exponent == 2) {
        *function = HT_FUNCTION_MULTIPLY;
        operands[1] = operands[0];
    } else if (exponent == -1) {
        *function = HT_FUNCTION_DIVIDE;
        operands[1] = operands[0];
        operands[0] = (struct ht_parsed_value){.number = 1};
    } else if (exponent == 0.5) {
        *function = HT_FUNCTION_SQRT;
    }
}

struct ht_parsed_value ht_parser_apply_function(struct ht_parser *parser, enum ht_function function,
                                                int column, const struct ht_parsed_value *operands)
{
    struct ht_parsed_value values[HT_MAX_OPERANDS] = {};
    bool is_constant = true;
    for (int i = 0; i < ht_function_count_operands(function); i++) {
        values[i] = operands[i];
        is_constant &= values[i].kind == HT_VALUE_NUMBER;
        if (function >= HT_FUNCTION_AND && function <= HT_FUNCTION_NOT)
            check_logical_operand(parser, column, values[i]);
    }
    const bool is_logical =
        function == HT_FUNCTION_WHERE
            ? is_logical_value(parser, values[1]) && is_logical_value(parser, values[2])
            : function >= HT_FUNCTION_LESS && function <= HT_FUNCTION_ISNAN;
    if (is_constant)
        return (struct ht_parsed_value){.column = column,
                                        .is_logical = is_logical,
                                        .number = ht_apply_function_f64(function, values[0].number,
                                                                        values[1].number,
                                                                        values[2].number, true)};
    if (function == HT_FUNCTION_POWER)
        simplify_power(&function, values);
    const struct ht_expression_node node = {.kind = HT_EXPRESSION_FUNCTION,
                                            .column = column,
                                            .operand_count = ht_function_count_operands(function),
                                            .function = function,
                                            .is_logical = is_logical};
    return ht_parser_add_node(parser, node, values);
}

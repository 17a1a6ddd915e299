/* The text of an `expr` step as a directed acyclic graph. docs/expressions.md has the language. */
#ifndef HT_SRC_OPTIONS_EXPRESSION_H
#define HT_SRC_OPTIONS_EXPRESSION_H

#include <jansson.h>

#include "kernels/graph/bin.h"
#include "kernels/graph/program.h"
#include "src/options/parse.h"

enum {
    HT_MAX_EXPRESSION_BYTES = 65536,
    HT_MAX_EXPRESSION_DEPTH = 100,
    HT_MAX_EXPRESSION_OPERATIONS = HT_MAX_INSTRUCTIONS,
    HT_MAX_NAMED_INPUTS = HT_MAX_PROGRAM_OPERANDS - 1,
    HT_MAX_NAME_BYTES = 64,
    /* Every input, and every operation with two constants, as well as the first past the limit. */
    HT_MAX_EXPRESSION_NODES = 3 * (HT_MAX_EXPRESSION_OPERATIONS + 1) + HT_MAX_PROGRAM_OPERANDS
};

/* The result of the steps before the expression. */
#define HT_MAIN_INPUT_NAME "x"

enum ht_expression_kind {
    HT_EXPRESSION_CONSTANT,
    HT_EXPRESSION_INPUT,
    HT_EXPRESSION_FUNCTION,
    HT_EXPRESSION_STEP,
    HT_EXPRESSION_REDUCTION
};

/* Equal subexpressions are one node. Operands are earlier nodes. */
struct ht_expression_node {
    enum ht_expression_kind kind;
    int column; /* of its first occurrence, from 1 */
    int operand_count, operands[HT_MAX_OPERANDS];
    union {
        enum ht_function function;
        enum ht_aggregate method;
    };
    double constant;
    /* An input's name, a step's {name: value} with its options, or a reduction's {"axis": null or
     * a list of indices and names, "keepdims": a boolean}. */
    json_t *parameters;
    struct ht_settings *settings; /* of a step: that step, and its keywords as options */
    bool is_logical;              /* every value is 1, 0 or missing */
    int logical_use_column;       /* of a &, | or ~ that needs this input to be a mask; else 0 */
};

struct ht_expression {
    int node_count, root;
    struct ht_expression_node nodes[HT_MAX_EXPRESSION_NODES];
    /* nullptr, or the text with the weights of each file that it names in place of the name. */
    char *inlined_text;
    json_t *weights_files; /* a list of those files */
};

/* A mistake is a usage error with its column. Free the result even after a failure. */
int ht_expression_parse(const char *text, struct ht_expression **expression, struct ht_error *err);
void ht_expression_free(struct ht_expression *expression); /* accepts nullptr */

/* Records a usage error at a column of an expression, and returns its status. */
[[gnu::format(printf, 3, 4)]] int ht_reject_expression(struct ht_error *err, int column,
                                                       const char *format, ...);

/* Sets `is_used` for each node that `root` needs, apart from the operands of reductions. */
void ht_expression_mark_used(const struct ht_expression *expression, int root, bool *is_used);

/* Checks the first `length` bytes of `name` as the name of an input. */
int ht_check_input_name(const char *name, size_t length, struct ht_error *err);

/* For struct ht_settings. */
ht_option_parser ht_parse_expression, ht_parse_named_input;

/* Whether a step, or a call in an expression, takes its spacing from the input's cell sizes. */
bool ht_spec_requires_cell_sizes(const struct ht_graph_spec *spec);

/* An integer output inherits the input's packing, which an expression's result may lie far outside.
 * This then sets the packing of `spec`: none for a comparison, and otherwise another offset. */
void ht_adjust_inherited_packing(struct ht_graph_spec *spec, const struct ht_value_encoding *input);

/* Whether the result certainly has the units of x. */
bool ht_expression_keeps_units(const char *text);

#endif

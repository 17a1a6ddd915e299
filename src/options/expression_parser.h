/* The state that the grammar (expression_parser.c) shares with the calls (expression_calls.c).
 * After an error their functions return a constant, and the parser stops at the next token. */
#ifndef HT_SRC_OPTIONS_EXPRESSION_PARSER_H
#define HT_SRC_OPTIONS_EXPRESSION_PARSER_H

#include <stdio.h>

#include "src/options/expression.h"

enum { HT_MAX_CALL_ARGUMENTS = 12 };

enum ht_value_kind { HT_VALUE_NUMBER, HT_VALUE_ARRAY, HT_VALUE_LITERAL };

/* What a subexpression evaluates to while it is parsed. */
struct ht_parsed_value {
    enum ht_value_kind kind;
    int column;
    int string_bytes; /* the length in the text, if it is a string written there */
    bool is_logical;  /* a number that a comparison gave */
    union {
        double number;
        int node;
        json_t *literal; /* a string, tuple, boolean or None, which the parser owns */
    };
};

struct ht_call {
    char name[HT_MAX_NAME_BYTES + 1];
    int column, argument_count, positional_count;
    struct ht_parsed_value arguments[HT_MAX_CALL_ARGUMENTS];
    const char *keywords[HT_MAX_CALL_ARGUMENTS]; /* from `positional_count` on */
};

struct ht_parser {
    struct ht_expression *expression;
    struct ht_error *err;
    const char *text, *next;
    int depth, operation_count, input_count;
    json_t *variables;    /* name -> the bytes of its ht_parsed_value, as a string */
    json_t *literals;     /* owns them */
    json_t *replacements; /* [offset, length, weights] for each name of a weights file */
};

/* Takes ownership of `literal`. */
struct ht_parsed_value ht_parser_add_literal(struct ht_parser *parser, json_t *literal, int column);

/* Returns the node, or an equal one. Takes ownership of its parameters and settings. `operands` has
 * `node.operand_count` values. */
struct ht_parsed_value ht_parser_add_node(struct ht_parser *parser, struct ht_expression_node node,
                                          const struct ht_parsed_value *operands);

/* Computes it at once if every operand is a number. */
struct ht_parsed_value ht_parser_apply_function(struct ht_parser *parser, enum ht_function function,
                                                int column, const struct ht_parsed_value *operands);

/* A new reference to a number or a literal as JSON; nullptr for an array. */
json_t *ht_parsed_value_to_json(struct ht_parsed_value value);

struct ht_parsed_value ht_parser_apply_call(struct ht_parser *parser, const struct ht_call *call);

/* Returns the text with its replacements, for the caller to free. */
char *ht_parser_inline_weights(const struct ht_parser *parser);

#endif

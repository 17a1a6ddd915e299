/* A recursive-descent parser of a subset of Python's grammar, with Python's precedence. */
#include "src/options/expression_parser.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/util/text.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS
#define reject(parser, column, ...) \
    (ht_reject_expression((parser)->err, column, __VA_ARGS__), (struct ht_parsed_value){})

static struct ht_parsed_value parse_comparison(struct ht_parser *parser);

/* Tokens */

static bool has_failed(const struct ht_parser *parser)
{
    return ht_get_status(parser->err) != HT_OK;
}

/* Skips white space, and returns the column of the next token. */
static int find_token(struct ht_parser *parser)
{
    parser->next += strspn(parser->next, " \t\r\n");
    return (int)(parser->next - parser->text) + 1;
}

static bool is_next(struct ht_parser *parser, const char *token)
{
    find_token(parser);
    return !has_failed(parser) && strncmp(parser->next, token, strlen(token)) == 0;
}

static bool accept_token(struct ht_parser *parser, const char *token)
{
    const bool is_found = is_next(parser, token);
    parser->next += is_found ? strlen(token) : 0;
    return is_found;
}

static size_t measure_name(const char *text)
{
    return strspn(text, DIGITS) > 0 ? 0 : strspn(text, NAME_CHARACTERS);
}

static struct ht_parsed_value reject_token(struct ht_parser *parser, const char *expected)
{
    static const char *const hints[][2] = {{"^", "use ** for a power"},
                                           {"//", "use floor(a / b)"},
                                           {"%", "use a - b * floor(a / b)"},
                                           {"&&", "use &"},
                                           {"and", "use &"},
                                           {"||", "use |"},
                                           {"or", "use |"},
                                           {"!", "use ~ or !="},
                                           {"not", "use ~"},
                                           {"if", "use where(condition, a, b)"},
                                           {"=", "use == to compare"},
                                           {"[", "arrays cannot be indexed; use --region"},
                                           {".", "functions have no module prefix"}};
    const int column = find_token(parser);
    const char *token = parser->next;
    if (*token == '\0')
        return reject(parser, column, "expected %s, but the expression ends", expected);
    if (*token < ' ' || *token > '~')
        return reject(parser, column, "expected %s, but found the byte 0x%02x; use ASCII", expected,
                      (unsigned char)*token);
    const size_t word_length = strspn(token, NAME_CHARACTERS);
    for (int i = 0; i < HT_COUNT(hints); i++)
        if (strncmp(token, hints[i][0], ht_max_size(strlen(hints[i][0]), word_length)) == 0)
            return reject(parser, column, "expected %s, but found '%s'; %s", expected, hints[i][0],
                          hints[i][1]);
    return reject(parser, column, "expected %s, but found '%.*s'", expected,
                  (int)ht_clamp((int64_t)word_length, 1, HT_MAX_NAME_BYTES), token);
}

static void expect_closing(struct ht_parser *parser, const char *token, int opening_column)
{
    char expected[64];
    snprintf(expected, sizeof expected, "'%s' to close the bracket at column %d", token,
             opening_column);
    if (!accept_token(parser, token))
        reject_token(parser, expected);
}

static void read_name(struct ht_parser *parser, char name[HT_MAX_NAME_BYTES + 1])
{
    const int column = find_token(parser);
    const size_t length = measure_name(parser->next);
    if (length > HT_MAX_NAME_BYTES)
        ht_reject_expression(parser->err, column, "a name is past the limit of %d characters",
                             HT_MAX_NAME_BYTES);
    snprintf(name, HT_MAX_NAME_BYTES + 1, "%.*s", (int)length, parser->next);
    parser->next += length;
}

/* Reads "NAME =" if it is next. */
static bool accept_assignment(struct ht_parser *parser, char name[HT_MAX_NAME_BYTES + 1])
{
    const char *start = parser->next;
    read_name(parser, name);
    if (*name && !is_next(parser, "==") && accept_token(parser, "="))
        return true;
    parser->next = start;
    return false;
}

/* Operands */

static struct ht_parsed_value parse_number(struct ht_parser *parser, int column)
{
    const char *start = parser->next, *end = start;
    char digits[400];
    size_t length = 0;
    for (; length + 1 < sizeof digits; end++) {
        const bool is_sign = (*end == '+' || *end == '-') && (end[-1] == 'e' || end[-1] == 'E');
        if (!is_sign && (*end == '\0' || !strchr(NAME_CHARACTERS ".", *end)))
            break;
        if (*end != '_' || !strchr(DIGITS, end[-1]) || strspn(end + 1, DIGITS) == 0)
            digits[length++] = *end;
    }
    digits[length] = '\0';
    parser->next = end;
    struct ht_parsed_value value = {.column = column};
    if (strspn(digits, DIGITS ".eE+-") < length || length + 1 == sizeof digits ||
        ht_parse_number(digits, &value.number) != digits + length)
        return reject(parser, column, "'%.*s' is not a decimal number",
                      (int)ht_min(end - start, 40), start);
    return value;
}

static struct ht_parsed_value parse_string(struct ht_parser *parser, int column)
{
    const char *start = parser->next + 1, *end = strchr(start, *parser->next);
    if (!end)
        return reject(parser, column, "the string has no closing quote");
    parser->next = end + 1;
    struct ht_parsed_value value =
        ht_parser_add_literal(parser, json_stringn_nocheck(start, (size_t)(end - start)), column);
    value.string_bytes = (int)(end - start) + 2;
    return value;
}

/* A value in parentheses, a tuple or a list. */
static struct ht_parsed_value parse_brackets(struct ht_parser *parser, int column)
{
    const char *closing = *parser->next++ == '(' ? ")" : "]";
    struct ht_parsed_value item = parse_comparison(parser);
    if (*closing == ')' && !is_next(parser, ",")) {
        expect_closing(parser, closing, column);
        return item;
    }
    const struct ht_parsed_value tuple = ht_parser_add_literal(parser, json_array(), column);
    while (!has_failed(parser)) {
        /* A tuple in a variable could be nested in others until it is exponentially large. */
        if (item.kind == HT_VALUE_ARRAY ||
            (item.kind == HT_VALUE_LITERAL && !strchr("(['\"", parser->text[item.column - 1])))
            return reject(parser, item.column, "a tuple holds only numbers, strings and tuples");
        if (json_array_append_new(tuple.literal, ht_parsed_value_to_json(item)) != 0)
            (void)ht_fail_out_of_memory(parser->err);
        if (!accept_token(parser, ",") || is_next(parser, closing))
            break;
        item = parse_comparison(parser);
    }
    expect_closing(parser, closing, column);
    return tuple;
}

static struct ht_parsed_value parse_call(struct ht_parser *parser, struct ht_call *call)
{
    const int opening_column = find_token(parser) - 1;
    while (!has_failed(parser) && !is_next(parser, ")")) {
        const int index = call->argument_count++, column = find_token(parser);
        char keyword[HT_MAX_NAME_BYTES + 1];
        if (index == HT_MAX_CALL_ARGUMENTS)
            return reject(parser, column, "%s has too many arguments", call->name);
        if (accept_assignment(parser, keyword)) {
            const struct ht_parsed_value name =
                ht_parser_add_literal(parser, json_string(keyword), column);
            call->keywords[index] = has_failed(parser) ? "" : json_string_value(name.literal);
        } else if (call->positional_count++ < index) {
            return reject(parser, column, "a positional argument follows a keyword argument");
        }
        call->arguments[index] = parse_comparison(parser);
        if (!accept_token(parser, ","))
            break;
    }
    expect_closing(parser, ")", opening_column);
    return has_failed(parser) ? (struct ht_parsed_value){} : ht_parser_apply_call(parser, call);
}

static const struct {
    const char *name;
    double value;
} constants[] = {{"nan", NAN}, {"pi", M_PI}, {"inf", INFINITY}};

static bool is_reserved_name(const char *name)
{
    static const char *const words[] = {"True", "False", "None", "and", "or", "not", "if", "else"};
    bool is_reserved = false;
    for (int i = 0; i < HT_COUNT(constants); i++)
        is_reserved |= strcmp(name, constants[i].name) == 0;
    for (int i = 0; i < HT_COUNT(words); i++)
        is_reserved |= strcmp(name, words[i]) == 0;
    return is_reserved;
}

static struct ht_parsed_value parse_name(struct ht_parser *parser, int column)
{
    struct ht_call call = {.column = column};
    const char *name = call.name;
    read_name(parser, call.name);
    if (!is_reserved_name(name) && accept_token(parser, "("))
        return parse_call(parser, &call);
    for (int i = 0; i < HT_COUNT(constants); i++)
        if (strcmp(name, constants[i].name) == 0)
            return (struct ht_parsed_value){.column = column, .number = constants[i].value};
    if (strcmp(name, "True") == 0 || strcmp(name, "False") == 0 || strcmp(name, "None") == 0)
        return ht_parser_add_literal(
            parser, *name == 'N' ? json_null() : json_boolean(*name == 'T'), column);
    if (is_reserved_name(name)) {
        parser->next = parser->text + column - 1;
        return reject_token(parser, "a value");
    }
    const json_t *variable = json_object_get(parser->variables, name);
    struct ht_parsed_value value;
    if (variable)
        memcpy(&value, json_string_value(variable), sizeof value);
    else
        value = ht_parser_add_node(parser,
                                   (struct ht_expression_node){.kind = HT_EXPRESSION_INPUT,
                                                               .column = column,
                                                               .parameters = json_string(name)},
                                   nullptr);
    value.column = column;
    value.string_bytes = 0;
    return value;
}

static struct ht_parsed_value parse_operand(struct ht_parser *parser)
{
    const int column = find_token(parser);
    const char *next = parser->next;
    if (strspn(next + (*next == '.'), DIGITS) > 0)
        return parse_number(parser, column);
    if (measure_name(next) > 0)
        return parse_name(parser, column);
    if (*next == '(' || *next == '[')
        return parse_brackets(parser, column);
    return *next == '"' || *next == '\'' ? parse_string(parser, column)
                                         : reject_token(parser, "a value");
}

/* Operators */

static struct ht_parsed_value apply_operator(struct ht_parser *parser, enum ht_function function,
                                             int column, struct ht_parsed_value a,
                                             struct ht_parsed_value b)
{
    return ht_parser_apply_function(parser, function, column, (struct ht_parsed_value[]){a, b});
}

/* Every recursion passes through here. */
static struct ht_parsed_value parse_unary(struct ht_parser *parser)
{
    const int column = find_token(parser);
    if (has_failed(parser) || parser->depth > HT_MAX_EXPRESSION_DEPTH)
        return reject(parser, column, "the nesting is past the limit of %d levels",
                      HT_MAX_EXPRESSION_DEPTH);
    parser->depth++;
    struct ht_parsed_value value;
    const char sign = *parser->next;
    if (sign == '-' || sign == '+' || sign == '~') {
        parser->next++;
        value = parse_unary(parser);
        if (sign != '+')
            value = apply_operator(parser, sign == '-' ? HT_FUNCTION_NEGATE : HT_FUNCTION_NOT,
                                   column, value, value);
    } else {
        value = parse_operand(parser);
        const int power_column = find_token(parser);
        if (accept_token(parser, "**"))
            value =
                apply_operator(parser, HT_FUNCTION_POWER, power_column, value, parse_unary(parser));
    }
    parser->depth--;
    return value;
}

/* The left-associative operators, from the lowest precedence. */
static const struct binary_operator {
    const char *token;
    int precedence;
    enum ht_function function;
} binary_operators[] = {{"|", 0, HT_FUNCTION_OR},       {"&", 1, HT_FUNCTION_AND},
                        {"+", 2, HT_FUNCTION_ADD},      {"-", 2, HT_FUNCTION_SUBTRACT},
                        {"*", 3, HT_FUNCTION_MULTIPLY}, {"/", 3, HT_FUNCTION_DIVIDE}};

static const struct binary_operator *accept_operator(struct ht_parser *parser, int min_precedence)
{
    if (is_next(parser, "//") || is_next(parser, "&&") || is_next(parser, "||"))
        return nullptr;
    for (int i = 0; i < HT_COUNT(binary_operators); i++)
        if (binary_operators[i].precedence >= min_precedence &&
            accept_token(parser, binary_operators[i].token))
            return &binary_operators[i];
    return nullptr;
}

static struct ht_parsed_value parse_binary(struct ht_parser *parser, int min_precedence)
{
    struct ht_parsed_value value = parse_unary(parser);
    for (;;) {
        const int column = find_token(parser);
        const struct binary_operator *found = accept_operator(parser, min_precedence);
        if (!found)
            return value;
        value = apply_operator(parser, found->function, column, value,
                               parse_binary(parser, found->precedence + 1));
    }
}

/* As in Python, a < b < c means (a < b) & (b < c). */
static struct ht_parsed_value parse_comparison(struct ht_parser *parser)
{
    static const struct {
        const char *token;
        enum ht_function function;
    } comparisons[] = {{"<=", HT_FUNCTION_LESS_EQUAL}, {">=", HT_FUNCTION_LESS_EQUAL},
                       {"<", HT_FUNCTION_LESS},        {">", HT_FUNCTION_LESS},
                       {"==", HT_FUNCTION_EQUAL},      {"!=", HT_FUNCTION_NOT_EQUAL}};
    struct ht_parsed_value left = parse_binary(parser, 0), result = left;
    for (bool is_first = true;; is_first = false) {
        const int column = find_token(parser);
        int index = 0;
        while (index < HT_COUNT(comparisons) && !accept_token(parser, comparisons[index].token))
            index++;
        if (index == HT_COUNT(comparisons))
            return result;
        const struct ht_parsed_value right = parse_binary(parser, 0);
        const bool is_swapped = *comparisons[index].token == '>';
        const struct ht_parsed_value truth =
            apply_operator(parser, comparisons[index].function, column, is_swapped ? right : left,
                           is_swapped ? left : right);
        result = is_first ? truth : apply_operator(parser, HT_FUNCTION_AND, column, result, truth);
        left = right;
    }
}

/* Statements */

static void parse_assignments(struct ht_parser *parser)
{
    char name[HT_MAX_NAME_BYTES + 1];
    for (int column = find_token(parser); accept_assignment(parser, name);
         column = find_token(parser)) {
        if (is_reserved_name(name))
            ht_reject_expression(parser->err, column, "%s cannot be assigned", name);
        const struct ht_parsed_value value = parse_comparison(parser);
        if (json_object_set_new(parser->variables, name,
                                json_stringn_nocheck((const char *)&value, sizeof value)) != 0)
            (void)ht_fail_out_of_memory(parser->err);
        if (!accept_token(parser, ";"))
            reject_token(parser, "';' and the result after an assignment");
    }
}

static void parse_statements(struct ht_parser *parser)
{
    parse_assignments(parser);
    const struct ht_parsed_value result = parse_comparison(parser);
    const bool has_semicolon = accept_token(parser, ";");
    find_token(parser);
    if (*parser->next != '\0')
        reject_token(parser, has_semicolon ? "the end after the result" : "an operator or the end");
    const struct ht_expression_node copy = {.kind = HT_EXPRESSION_FUNCTION,
                                            .column = result.column,
                                            .operand_count = 1,
                                            .function = HT_FUNCTION_COPY};
    parser->expression->root =
        (result.kind == HT_VALUE_ARRAY ? result : ht_parser_add_node(parser, copy, &result)).node;
}

int ht_expression_parse(const char *text, struct ht_expression **expression, struct ht_error *err)
{
    *expression = nullptr;
    if (strlen(text) > HT_MAX_EXPRESSION_BYTES)
        return ht_reject_expression(err, HT_MAX_EXPRESSION_BYTES + 1,
                                    "its length of %zu characters is past the limit of %d",
                                    strlen(text), HT_MAX_EXPRESSION_BYTES);
    *expression = calloc(1, sizeof **expression);
    struct ht_parser parser = {.expression = *expression,
                               .err = err,
                               .text = text,
                               .next = text,
                               .variables = json_object(),
                               .literals = json_array(),
                               .replacements = json_array()};
    if (*expression)
        (*expression)->weights_files = json_array();
    if (!*expression || !(*expression)->weights_files)
        (void)ht_fail_out_of_memory(err);
    else
        parse_statements(&parser);
    if (*expression && !has_failed(&parser) && json_array_size(parser.replacements) > 0)
        (*expression)->inlined_text = ht_parser_inline_weights(&parser);
    json_decref(parser.replacements);
    json_decref(parser.literals);
    json_decref(parser.variables);
    return ht_get_status(err);
}

int ht_check_input_name(const char *name, size_t length, struct ht_error *err)
{
    char copy[HT_MAX_NAME_BYTES + 1];
    snprintf(copy, sizeof copy, "%.*s", (int)ht_min_size(length, HT_MAX_NAME_BYTES), name);
    if (length == 0 || measure_name(copy) != length)
        return ht_fail(err, HT_USAGE,
                       "'%s' cannot name an input: a name has up to %d letters, digits and "
                       "underscores, and does not start with a digit",
                       copy, HT_MAX_NAME_BYTES);
    if (is_reserved_name(copy) || strcmp(copy, HT_MAIN_INPUT_NAME) == 0)
        return ht_fail(err, HT_USAGE, "'%s' cannot name an input: expressions reserve that name",
                       copy);
    return HT_OK;
}

/* The calls in an expression: pointwise functions, reductions, and steps, whose arguments go
 * through the parsers of the command's options. */
#include <stdlib.h>
#include <string.h>

#include "src/options/expression_parser.h"
#include "src/options/table.h"

#define reject(parser, column, ...) \
    (ht_reject_expression((parser)->err, column, __VA_ARGS__), (struct ht_parsed_value){})

/* Pointwise functions */

static const struct {
    const char *name;
    enum ht_function function;
} functions[] = {{"where", HT_FUNCTION_WHERE},     {"abs", HT_FUNCTION_ABS},
                 {"sqrt", HT_FUNCTION_SQRT},       {"exp", HT_FUNCTION_EXP},
                 {"log", HT_FUNCTION_LOG},         {"log10", HT_FUNCTION_LOG10},
                 {"sin", HT_FUNCTION_SIN},         {"cos", HT_FUNCTION_COS},
                 {"tan", HT_FUNCTION_TAN},         {"arctan", HT_FUNCTION_ARCTAN},
                 {"arctan2", HT_FUNCTION_ARCTAN2}, {"hypot", HT_FUNCTION_HYPOT},
                 {"minimum", HT_FUNCTION_MINIMUM}, {"maximum", HT_FUNCTION_MAXIMUM},
                 {"floor", HT_FUNCTION_FLOOR},     {"round", HT_FUNCTION_ROUND},
                 {"isnan", HT_FUNCTION_ISNAN}};

static bool check_pointwise_arguments(struct ht_parser *parser, const struct ht_call *call,
                                      int expected_count)
{
    if (call->argument_count > call->positional_count)
        ht_reject_expression(parser->err, call->column, "%s takes no keyword '%s'", call->name,
                             call->keywords[call->positional_count]);
    else if (call->argument_count != expected_count)
        ht_reject_expression(parser->err, call->column, "%s takes %d argument%s, not %d",
                             call->name, expected_count, expected_count == 1 ? "" : "s",
                             call->argument_count);
    return ht_get_status(parser->err) == HT_OK;
}

static bool is_none(struct ht_parsed_value value)
{
    return value.kind == HT_VALUE_LITERAL && json_is_null(value.literal);
}

static struct ht_parsed_value apply_clip(struct ht_parser *parser, const struct ht_call *call)
{
    struct ht_parsed_value value = call->arguments[0];
    for (int i = 1; i <= 2 && check_pointwise_arguments(parser, call, 3); i++)
        if (!is_none(call->arguments[i]))
            value = ht_parser_apply_function(
                parser, i == 1 ? HT_FUNCTION_MAXIMUM : HT_FUNCTION_MINIMUM, call->column,
                (struct ht_parsed_value[]){value, call->arguments[i]});
    return value;
}

/* Reductions */

static const struct ht_parsed_value *find_keyword(const struct ht_call *call, const char *keyword)
{
    for (int i = call->positional_count; i < call->argument_count; i++)
        if (strcmp(call->keywords[i], keyword) == 0)
            return &call->arguments[i];
    return nullptr;
}

/* Returns null, or a list of indices and names. */
static json_t *convert_axes(struct ht_parser *parser, const struct ht_parsed_value *value)
{
    if (!value || is_none(*value))
        return json_null();
    json_t *axes = ht_parsed_value_to_json(*value);
    axes = json_is_array(axes) ? axes : json_pack("[o]", axes);
    bool is_valid = axes != nullptr;
    for (size_t i = 0; i < json_array_size(axes); i++)
        is_valid &=
            json_is_integer(json_array_get(axes, i)) || json_is_string(json_array_get(axes, i));
    if (!is_valid)
        ht_reject_expression(parser->err, value->column,
                             "axis takes an index, a name in quotes, a tuple of those, or None");
    return axes;
}

static struct ht_parsed_value apply_reduction(struct ht_parser *parser, const struct ht_call *call,
                                              enum ht_aggregate method)
{
    const struct ht_parsed_value *axis = find_keyword(call, "axis"),
                                 *keepdims = find_keyword(call, "keepdims");
    if (call->positional_count != 1 || call->argument_count != 1 + !!axis + !!keepdims)
        return reject(parser, call->column,
                      "as a reduction, %s takes one array and the keywords axis and keepdims%s",
                      call->name,
                      method == HT_AGGREGATE_MEAN ? "; box(x, N) is the mean of a window" : "");
    if (keepdims && (keepdims->kind != HT_VALUE_LITERAL || !json_is_boolean(keepdims->literal)))
        return reject(parser, keepdims->column, "keepdims takes True or False");
    const struct ht_expression_node node = {
        .kind = HT_EXPRESSION_REDUCTION,
        .column = call->column,
        .operand_count = 1,
        .method = method,
        .parameters = json_pack("{so sb}", "axis", convert_axes(parser, axis), "keepdims",
                                keepdims && json_is_true(keepdims->literal))};
    return ht_parser_add_node(parser, node, call->arguments);
}

/* Steps */

/* Python's names have underscores where options have hyphens. */
static const struct ht_option *find_option(const char *name)
{
    char spelling[HT_MAX_NAME_BYTES + 1];
    snprintf(spelling, sizeof spelling, "%s", name);
    for (char *underscore = spelling; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    return ht_find_option(spelling);
}

/* Writes a value as on the command line. The items of the outermost list are positional arguments.
 */
static void write_option_text(FILE *stream, const json_t *value, char separator)
{
    if (json_is_string(value))
        fputs(json_string_value(value), stream);
    else if (!json_is_array(value))
        json_dumpf(value, stream, JSON_ENCODE_ANY);
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (i > 0)
            fputc(separator, stream);
        write_option_text(stream, json_array_get(value, i), ',');
    }
}

static void set_text(struct ht_settings *settings, const struct ht_option *option,
                     const json_t *values, struct ht_error *err)
{
    char *text = nullptr;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (stream)
        write_option_text(stream, values, strchr(option->usage.value, ':') ? ':' : ',');
    if (!stream || fclose(stream) != 0)
        (void)ht_fail_out_of_memory(err);
    else
        ht_settings_set_text(settings, option->usage.name, text, HT_REPEAT_REPLACES, err);
    free(text);
}

/* Appends nested lists of shape `dims` to `*next`. Returns false if they have another shape. */
static bool flatten_weights(const json_t *value, const int64_t *dims, int rank, double **next)
{
    if (rank == 0) {
        *(*next)++ = json_number_value(value);
        return json_is_number(value);
    }
    bool is_valid = (int64_t)json_array_size(value) == *dims;
    for (int64_t i = 0; is_valid && i < *dims; i++)
        is_valid = flatten_weights(json_array_get(value, (size_t)i), dims + 1, rank - 1, next);
    return is_valid;
}

static void set_weights(struct ht_settings *settings, const struct ht_option *option,
                        const json_t *weights, struct ht_error *err)
{
    int64_t dims[] = {1, 1, 1};
    int rank = 0;
    for (const json_t *list = weights; rank < 3 && json_is_array(list);
         list = json_array_get(list, 0), rank++) {
        memmove(dims, dims + 1, 2 * sizeof *dims);
        dims[2] = (int64_t)json_array_size(list);
    }
    /* The text has a character for each weight. */
    double *values = malloc(HT_MAX_EXPRESSION_BYTES * sizeof *values), *next = values;
    if (!values)
        (void)ht_fail_out_of_memory(err);
    else if (flatten_weights(weights, dims + 3 - rank, rank, &next))
        ht_settings_set_weights_3d(settings, option->usage.name, values, rank == 3 ? dims[0] : 0,
                                   dims[1], dims[2], err);
    else
        ht_record_error(err, HT_USAGE,
                        "weights are finite numbers in up to three levels of tuples, of equal "
                        "length at each level");
    free(values);
}

static json_t *nest_weights(const int64_t *dims, int rank, const double **next)
{
    if (rank == 0)
        return ht_parsed_value_to_json((struct ht_parsed_value){.number = *(*next)++});
    json_t *list = json_array();
    for (int64_t i = 0; i < *dims; i++)
        json_array_append_new(list, nest_weights(dims + 1, rank - 1, next));
    return list;
}

/* The recipe stores an expression as text, which must not depend on other files. */
static void record_weights_file(struct ht_parser *parser, const struct ht_argument *argument,
                                struct ht_parsed_value name)
{
    const struct ht_weight_matrix *weights = &argument->weights;
    const int64_t dims[] = {weights->frames, weights->rows, weights->cols};
    const double *next = weights->values;
    const int rank = weights->frames > 0 ? 3 : 2;
    if (name.string_bytes == 0)
        ht_reject_expression(parser->err, name.column,
                             "write the name of a weights file in the call, not in a variable");
    else if (json_array_append_new(parser->expression->weights_files,
                                   json_string_nocheck(argument->weights_file)) != 0 ||
             json_array_append_new(parser->replacements,
                                   json_pack("[iio]", name.column - 1, name.string_bytes,
                                             nest_weights(dims + 3 - rank, rank, &next))) != 0)
        (void)ht_fail_out_of_memory(parser->err);
}

/* Calls end in the order of their closing brackets, so a replacement may precede an earlier one. */
char *ht_parser_inline_weights(const struct ht_parser *parser)
{
    char *text = nullptr;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    for (json_int_t offset = 0; stream && parser->text[offset] != '\0';) {
        size_t index = 0;
        json_t *replacement;
        while ((replacement = json_array_get(parser->replacements, index++)) &&
               json_integer_value(json_array_get(replacement, 0)) != offset)
            continue;
        if (replacement)
            json_dumpf(json_array_get(replacement, 2), stream, JSON_COMPACT);
        else
            fputc(parser->text[offset], stream);
        offset += replacement ? json_integer_value(json_array_get(replacement, 1)) : 1;
    }
    if (!stream || fclose(stream) != 0)
        (void)ht_fail_out_of_memory(parser->err);
    else if (length > HT_MAX_EXPRESSION_BYTES)
        ht_record_error(parser->err, HT_USAGE,
                        "--expr with the weights of its files has %zu characters, past the limit "
                        "of %d; give large weights as a step of their own",
                        length, HT_MAX_EXPRESSION_BYTES);
    return text;
}

/* Gives a step its positional arguments, or an option its keyword's value. */
static void set_option(struct ht_parser *parser, struct ht_expression_node *node,
                       const struct ht_option *option, const struct ht_parsed_value *arguments,
                       int count)
{
    const char *name = option->usage.name;
    json_t *values = json_array();
    for (int i = 0; i < count; i++)
        if (json_array_append_new(values, ht_parsed_value_to_json(arguments[i])) != 0)
            ht_reject_expression(parser->err, arguments[i].column,
                                 "%s takes a constant here, not an array%s", name,
                                 strstr("min max", name) ? "; use minimum or maximum" : "");
    const json_t *first = json_array_get(values, 0);
    if (json_object_set_new(node->parameters, name, values) != 0)
        (void)ht_fail_out_of_memory(parser->err);
    if (ht_get_status(parser->err) != HT_OK)
        return;
    struct ht_settings *settings = node->settings;
    struct ht_error err = {};
    if (!option->usage.value && count > 0 && !json_is_boolean(first))
        ht_record_error(&err, HT_USAGE, "%s takes True or False", name);
    else if (!option->usage.value && !json_is_false(first))
        ht_settings_set_text(settings, name, nullptr, HT_REPEAT_REPLACES, &err);
    else if (option->usage.value && option->flags & HT_OPTION_WEIGHTS && !json_is_string(first))
        set_weights(settings, option, first, &err);
    else if (option->usage.value)
        set_text(settings, option, values, &err);
    if (ht_get_status(&err) != HT_OK)
        ht_reject_expression(parser->err, count > 0 ? arguments->column : node->column, "%s",
                             err.message + strspn(err.message, "-"));
    else if (json_is_string(first) &&
             settings->arguments[settings->argument_count - 1].weights_file)
        record_weights_file(parser, &settings->arguments[settings->argument_count - 1], *arguments);
}

/* The options that are rules of steps: those that need a step to have an effect. */
static bool is_keyword_option(const struct ht_option *option)
{
    return option && !option->usage.is_step && option->requirement &&
           option->flags & HT_OPTION_IN_RECIPE && strstr(option->usage.commands, "filter");
}

static void set_keywords(struct ht_parser *parser, struct ht_expression_node *node,
                         const struct ht_call *call)
{
    for (int i = call->positional_count; i < call->argument_count; i++) {
        const struct ht_option *option = find_option(call->keywords[i]);
        const int column = call->arguments[i].column;
        if (!is_keyword_option(option)) {
            ht_reject_expression(parser->err, column, "%s takes no keyword '%s'", call->name,
                                 call->keywords[i]);
            return;
        }
        if (json_object_get(node->parameters, option->usage.name))
            ht_reject_expression(parser->err, column, "the keyword %s is repeated",
                                 call->keywords[i]);
        set_option(parser, node, option, &call->arguments[i], 1);
    }
    struct ht_error err = {};
    if (ht_get_status(parser->err) == HT_OK &&
        ht_settings_check_usage(node->settings, "filter", &err) != HT_OK)
        ht_reject_expression(parser->err, call->column, "in %s, %s", call->name,
                             err.message + strspn(err.message, "-"));
}

/* After the array. */
static int count_step_arguments(const struct ht_option *step)
{
    if (!step->usage.value)
        return 0;
    return strchr(step->usage.value, ':') || step->step_kind == HT_STEP_SHARPEN ? 2 : 1;
}

/* scipy's names for the last positional argument. */
static struct ht_call move_size_keyword(struct ht_call call)
{
    const struct ht_parsed_value *size = find_keyword(&call, "size");
    size = size ? size : find_keyword(&call, "sigma");
    if (!size || strcmp(call.name, "sharpen") == 0)
        return call;
    const ptrdiff_t index = size - call.arguments;
    const struct ht_parsed_value value = *size;
    call.arguments[index] = call.arguments[call.positional_count];
    call.keywords[index] = call.keywords[call.positional_count];
    call.arguments[call.positional_count++] = value;
    return call;
}

static struct ht_parsed_value apply_step(struct ht_parser *parser, const struct ht_call *call,
                                         const struct ht_option *step)
{
    const int count = count_step_arguments(step);
    const enum ht_step_kind kind = step->step_kind;
    if (kind == HT_STEP_EXPR || kind == HT_STEP_BIN || kind == HT_STEP_REDUCE)
        return reject(parser, call->column, "%s is not a function; use the step --%s", call->name,
                      call->name);
    if (call->positional_count != 1 + count)
        return reject(parser, call->column,
                      "%s takes %d positional argument%s, not %d: an array%s%s", call->name,
                      1 + count, count ? "s" : "", call->positional_count, count ? ", then " : "",
                      count ? step->usage.value : "");
    const struct ht_parsed_value *input = call->arguments;
    struct ht_expression_node node = {
        .kind = HT_EXPRESSION_STEP,
        .column = call->column,
        .operand_count = 1,
        .parameters = json_object(),
        .settings = malloc(sizeof *node.settings),
        .is_logical = ht_step_selects_elements(kind) && input->kind == HT_VALUE_ARRAY &&
                      parser->expression->nodes[input->node].is_logical};
    if (node.settings) {
        ht_settings_init(node.settings);
        set_option(parser, &node, step, call->arguments + 1, count);
        set_keywords(parser, &node, call);
    } else {
        (void)ht_fail_out_of_memory(parser->err);
    }
    return ht_parser_add_node(parser, node, input);
}

struct ht_parsed_value ht_parser_apply_call(struct ht_parser *parser, const struct ht_call *call)
{
    if (strcmp(call->name, "clip") == 0)
        return apply_clip(parser, call);
    for (int i = 0; i < HT_COUNT(functions); i++) {
        const enum ht_function function = functions[i].function;
        if (strcmp(call->name, functions[i].name) == 0 &&
            check_pointwise_arguments(parser, call, ht_function_count_operands(function)))
            return ht_parser_apply_function(parser, function, call->column, call->arguments);
    }
    const struct ht_option *option = find_option(call->name);
    const bool is_step = option && option->usage.is_step;
    for (enum ht_aggregate method = 0; method < HT_AGGREGATE_METHOD_COUNT; method++)
        if (method != HT_AGGREGATE_MODE && strcmp(call->name, ht_aggregate_get_name(method)) == 0 &&
            (!is_step || find_keyword(call, "axis")))
            return apply_reduction(parser, call, method);
    const struct ht_call step_call = move_size_keyword(*call);
    return is_step ? apply_step(parser, &step_call, option)
                   : reject(parser, call->column, "there is no function named '%s'", call->name);
}

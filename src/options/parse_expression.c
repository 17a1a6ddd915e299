/* The parsers of --expr and --input. */
#include <stdlib.h>
#include <string.h>

#include "src/options/expression.h"
#include "src/options/table.h"

/* The step keeps only the text, which is parsed again when its inputs are known. */
int ht_parse_expression(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_settings *settings = target;
    struct ht_argument *stored = &settings->arguments[argument - settings->arguments];
    struct ht_expression *expression;
    struct ht_step step = {};
    int status = ht_expression_parse(argument->text, &expression, err);
    for (int i = 0; status == HT_OK && i < expression->node_count; i++) {
        const struct ht_settings *call = expression->nodes[i].settings;
        if (call)
            step.inner_kinds |= UINT64_C(1) << call->graph.steps->kind;
        if (call && call->read.are_axes_implied)
            ht_settings_imply_three_axes(settings);
        step.has_inner_auto_spacing |= call && call->graph.has_auto_spacing;
    }
    if (status == HT_OK && expression->inlined_text) {
        free(stored->text);
        stored->text = expression->inlined_text;
        expression->inlined_text = nullptr;
        stored->weights_files = json_incref(expression->weights_files);
    }
    ht_expression_free(expression);
    step.text = stored->text;
    return status == HT_OK ? ht_append_step(argument, &settings->graph, step, err) : status;
}

int ht_parse_named_input(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    const struct ht_settings *settings = target;
    const char *text = argument->text;
    const size_t length = strcspn(text, "=");
    if (text[length] == '\0' || text[length + 1] == '\0')
        return ht_reject_value(argument, "NAME=FILE[:/dataset], as dark=dark.h5", err);
    int count = 1;
    for (const struct ht_argument *other = settings->arguments; other < argument; other++) {
        count += other->option == argument->option;
        if (other->option == argument->option && strncmp(other->text, text, length + 1) == 0)
            return ht_fail(err, HT_USAGE, "--input %.*s is given twice", (int)length, text);
    }
    if (count > HT_MAX_NAMED_INPUTS)
        return ht_fail(err, HT_USAGE, "--input is past the limit of %d named inputs",
                       HT_MAX_NAMED_INPUTS);
    return ht_check_input_name(text, length, err);
}

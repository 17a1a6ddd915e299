/* Parses a run's expressions, and checks their names. */
#include <stdlib.h>
#include <string.h>

#include "scheduler/reduce/source.h"
#include "src/api/bindings_state.h"

static const char *get_input_name(const struct ht_expression_node *node)
{
    return node->kind == HT_EXPRESSION_INPUT ? json_string_value(node->parameters) : nullptr;
}

bool ht_is_main_input(const struct ht_expression_node *node)
{
    return get_input_name(node) && strcmp(get_input_name(node), HT_MAIN_INPUT_NAME) == 0;
}

int ht_find_named_array(const struct ht_bindings *bindings, const struct ht_expression_node *node)
{
    for (int i = 0; get_input_name(node) && i < bindings->array_count; i++)
        if (strcmp(bindings->arrays[i].array.name, get_input_name(node)) == 0)
            return i;
    return -1;
}

const struct ht_expression *ht_find_expression(const struct ht_bindings *bindings,
                                               const struct ht_step *step)
{
    for (int i = 0; step->kind == HT_STEP_EXPR && i < bindings->expression_count; i++)
        if (bindings->texts[i] == step->text)
            return bindings->expressions[i];
    return nullptr;
}

void ht_check_mask(const struct ht_expression_node *node, const struct ht_value_encoding *encoding,
                   struct ht_error *err)
{
    const enum ht_dtype dtype = encoding->is_widened ? encoding->stored_dtype : encoding->dtype;
    if (node->logical_use_column > 0 && (ht_dtype_get_size(dtype) > 1 || encoding->packed))
        ht_reject_expression(err, node->logical_use_column,
                             "&, | and ~ take comparisons in parentheses or boolean inputs, and %s "
                             "is neither; write (%s != 0)",
                             get_input_name(node), get_input_name(node));
}

static void check_names(const struct ht_bindings *bindings, struct ht_error *err)
{
    bool is_used[HT_MAX_NAMED_INPUTS] = {};
    for (int i = 0; i < bindings->expression_count; i++)
        for (int k = 0; k < bindings->expressions[i]->node_count; k++) {
            const struct ht_expression_node *node = &bindings->expressions[i]->nodes[k];
            const int index = ht_find_named_array(bindings, node);
            if (index >= 0) {
                is_used[index] = true;
                ht_check_mask(node, &bindings->arrays[index].array.encoding, err);
            } else if (get_input_name(node) && !ht_is_main_input(node)) {
                ht_reject_expression(err, node->column,
                                     "the name '%s' is not defined; the main input is x, and "
                                     "--input %s=FILE names another",
                                     get_input_name(node), get_input_name(node));
            }
        }
    for (int i = 0; i < bindings->array_count; i++)
        if (!is_used[i])
            ht_record_error(err, HT_USAGE, "--input %s would have no effect: no --expr uses it",
                            bindings->arrays[i].array.name);
}

int ht_bindings_create(const struct ht_settings *settings, const struct ht_bound_array *arrays,
                       int count, struct ht_bindings **result, struct ht_error *err)
{
    *result = nullptr;
    if (count == 0 && !ht_spec_has_step(&settings->graph, HT_STEP_BIT(EXPR)))
        return HT_OK;
    if (count > HT_MAX_NAMED_INPUTS)
        return ht_fail(err, HT_USAGE, "%d named inputs are past the limit of %d", count,
                       HT_MAX_NAMED_INPUTS);
    struct ht_bindings *bindings = *result = calloc(1, sizeof *bindings);
    if (!bindings)
        return ht_fail_out_of_memory(err);
    for (; bindings->array_count < count; bindings->array_count++)
        bindings->arrays[bindings->array_count].array = arrays[bindings->array_count];
    for (int i = 0; i < settings->graph.step_count; i++) {
        if (settings->graph.steps[i].kind != HT_STEP_EXPR)
            continue;
        const int index = bindings->expression_count++;
        bindings->texts[index] = settings->graph.steps[i].text;
        if (ht_expression_parse(bindings->texts[index], &bindings->expressions[index], err) !=
            HT_OK)
            return ht_get_status(err);
    }
    check_names(bindings, err);
    return ht_get_status(err);
}

int ht_bindings_load(struct ht_bindings *bindings, halotile_job *job)
{
    return bindings ? ht_bound_ports_load(&bindings->ports, job) : HT_OK;
}

void ht_bindings_free(struct ht_bindings *bindings)
{
    if (!bindings)
        return;
    ht_bound_ports_release(&bindings->ports);
    for (struct ht_bound_reduction *reduction = bindings->reductions, *next; reduction;
         reduction = next) {
        next = reduction->next;
        if (reduction->whole.original)
            ht_whole_source_release(&reduction->whole);
        ht_reduction_free(reduction->whole.original);
        free(reduction);
    }
    for (int i = 0; i < bindings->expression_count; i++)
        ht_expression_free(bindings->expressions[i]);
    free(bindings);
}

/* Parsers that append a step to the graph spec, and the loading of weights. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/input.h"
#include "io/util/text.h"
#include "io/weights/weights.h"
#include "kernels/graph/footprint.h"
#include "src/options/table.h"

int ht_append_step(const struct ht_argument *argument, struct ht_graph_spec *graph,
                   struct ht_step step, struct ht_error *err)
{
    if (graph->step_count == HT_MAX_STEPS)
        return ht_fail(err, HT_USAGE,
                       "the chain is past the limit of %d steps; split it into two runs",
                       HT_MAX_STEPS);
    step.kind = argument->option->step_kind;
    graph->steps[graph->step_count++] = step;
    return HT_OK;
}

int ht_parse_sized_step(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_step step = {};
    const int status = ht_parse_double_list(argument, step.size, err);
    return status == HT_OK ? ht_append_step(argument, target, step, err) : status;
}

int ht_parse_sobel(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_step step = {};
    const int status = ht_parse_choice(argument, &step.axis, err);
    step.axis = ht_get_index_of_position(step.axis, HT_LIST_LENGTH);
    return status == HT_OK ? ht_append_step(argument, target, step, err) : status;
}

int ht_parse_plain_step(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    return ht_append_step(argument, target, (struct ht_step){}, err);
}

/* Parses the first `length` bytes of `text` as ht_split_list does. */
static int split_list_prefix(const char *text, size_t length, struct ht_bounds bounds, double *list)
{
    char prefix[512];
    snprintf(prefix, sizeof prefix, "%.*s", (int)ht_min_size(length, sizeof prefix), text);
    return length < sizeof prefix ? ht_split_list(prefix, bounds, list) : 0;
}

int ht_parse_sharpen(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    const char *text = argument->text, *comma = strrchr(text, ',');
    struct ht_step step = {};
    if (!comma ||
        !split_list_prefix(text, (size_t)(comma - text), (struct ht_bounds){0, DBL_MAX, false},
                           step.size) ||
        !ht_split_numbers(comma + 1, ',', (struct ht_bounds){-DBL_MAX, DBL_MAX, false}, 1,
                          &step.amount))
        return ht_reject_value(argument, "a sigma from 0 up and an amount, as 2,0.5", err);
    if (fabs(step.amount) > FLT_MAX)
        return ht_reject_value(argument, "an amount within the limit of float32 (3.4e38)", err);
    return ht_append_step(argument, target, step, err);
}

/* Parses "AMOUNT:N[,N[,N]]". */
static int parse_amount_and_window(const struct ht_argument *argument, double max_amount,
                                   const char *expected, struct ht_graph_spec *graph,
                                   struct ht_error *err)
{
    const char *text = argument->text, *colon = strchr(text, ':');
    struct ht_step step = {};
    double amounts[HT_LIST_LENGTH];
    if (!colon ||
        split_list_prefix(text, (size_t)(colon - text), (struct ht_bounds){0, max_amount, false},
                          amounts) != 1 ||
        !ht_split_list(colon + 1, argument->option->bounds, step.size))
        return ht_reject_value(argument, expected, err);
    step.amount = amounts[0];
    return ht_append_step(argument, graph, step, err);
}

int ht_parse_percentile(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    return parse_amount_and_window(
        argument, 100,
        "P:N, a percentile from 0 to 100 and a window from 1 to the limit of 8193, as 10:31",
        target, err);
}

int ht_parse_despike(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    return parse_amount_and_window(
        argument, DBL_MAX,
        "T:N, a threshold from 0 up and a window from 1 to the limit of 8193, as 50:3", target,
        err);
}

/* Finds the method that the first `length` bytes of `text` name. */
static bool find_aggregate(const char *text, size_t length, enum ht_aggregate *method)
{
    for (*method = 0; *method < HT_AGGREGATE_METHOD_COUNT; ++*method)
        if (ht_find_choice(ht_aggregate_get_name(*method), text, length) == 0)
            return true;
    return false;
}

int ht_parse_bin(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    const char *text = argument->text, *end = strchrnul(text, ':');
    struct ht_step step = {.method = HT_AGGREGATE_MEAN};
    if (!split_list_prefix(text, (size_t)(end - text), argument->option->bounds, step.size) ||
        (*end && !find_aggregate(end + 1, strlen(end + 1), &step.method)) ||
        step.method > HT_AGGREGATE_MODE)
        return ht_reject_value(
            argument,
            "N[,N[,N]][:METHOD], with blocks from 1 to the limit of 2^20 and the "
            "method mean, sum, min, max, median or mode",
            err);
    return ht_append_step(argument, target, step, err);
}

int ht_parse_reduce(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    const char *text = argument->text, *end = strchrnul(text, ':');
    struct ht_step step = {.axis_name = *end ? end + 1 : end};
    if (!find_aggregate(text, (size_t)(end - text), &step.method) ||
        step.method == HT_AGGREGATE_MODE || (*end && !end[1]))
        return ht_reject_value(
            argument, "METHOD[:AXIS], with the method mean, sum, min, max, std, median or count",
            err);
    return ht_append_step(argument, target, step, err);
}

static bool is_mask_option(const struct ht_option *option)
{
    return option->parse == ht_parse_mask || option->parse == ht_parse_footprint;
}

int ht_check_weights_shape(const struct ht_option *option, const struct ht_weight_matrix *weights,
                           struct ht_error *err)
{
    const char *name = option->usage.name;
    const int64_t frames = weights->frames, rows = weights->rows, cols = weights->cols;
    const int64_t length = ht_max(frames, ht_max(rows, cols)),
                  max_length = (int64_t)option->bounds.max;
    char shape[80] = "";
    if (frames != 0)
        snprintf(shape, sizeof shape, "%" PRId64 " x ", frames);
    snprintf(shape + strlen(shape), sizeof shape - strlen(shape), "%" PRId64 " x %" PRId64, rows,
             cols);
    if (ht_min(rows, cols) < 1 || frames < 0)
        return ht_fail(err, HT_USAGE, "--%s needs at least one weight, not %s", name, shape);
    if (is_mask_option(option) && length > max_length)
        return ht_fail(err, HT_USAGE, "--%s is %s, past the limit of %" PRId64 " x %" PRId64 "%s",
                       name, shape, max_length, max_length, frames ? " in as many frames" : "");
    if (!is_mask_option(option) && (ht_min(rows, cols) > 1 || frames > 1))
        return ht_fail(err, HT_USAGE, "--%s takes one row or column, not a table of %s%s", name,
                       shape, option->usage.is_step ? "; --mask takes those" : "");
    if (length > max_length)
        return ht_fail(err, HT_USAGE, "--%s has %" PRId64 " weights, past the limit of %" PRId64,
                       name, length, max_length);
    if (ht_matrix_count_weights(weights) > HT_MAX_FOOTPRINT_ELEMENTS)
        return ht_fail(err, HT_USAGE, "--%s is %s, past the limit of %d elements", name, shape,
                       HT_MAX_FOOTPRINT_ELEMENTS);
    return HT_OK;
}

static struct ht_weight_matrix flatten_weights(struct ht_weight_matrix weights)
{
    return (struct ht_weight_matrix){weights.values, 1, weights.rows * weights.cols};
}

static bool is_all_zero(const struct ht_weight_matrix *weights)
{
    for (int64_t i = 0; i < ht_matrix_count_weights(weights); i++)
        if (weights->values[i] != 0)
            return false;
    return true;
}

int ht_parse_mask(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    if (argument->option->step_kind == HT_STEP_MAX_MASK && is_all_zero(&argument->weights))
        return ht_fail(err, HT_USAGE, "--max-mask is empty: it needs a non-zero weight");
    return ht_append_step(argument, target, (struct ht_step){.mask = argument->weights}, err);
}

static int find_footprint_keyword(const char *text)
{
    return text ? ht_find_choice("box|disk", text, strlen(text)) : -1;
}

bool ht_option_has_weights(const struct ht_option *option, const char *text)
{
    return option->flags & HT_OPTION_WEIGHTS &&
           (option->parse != ht_parse_footprint || find_footprint_keyword(text) < 0);
}

int ht_parse_footprint(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    const int keyword = find_footprint_keyword(argument->text);
    graph->footprint = argument->weights;
    graph->footprint_kind = keyword < 0 ? HT_FOOTPRINT_GIVEN : (enum ht_footprint_kind)keyword;
    if (keyword < 0 && is_all_zero(&argument->weights))
        return ht_fail(err, HT_USAGE, "--footprint is empty: it needs a non-zero element");
    return HT_OK;
}

/* Taps for one axis merge with the previous step if that has taps only for other axes. */
int ht_parse_taps(const struct ht_argument *argument, void *target, struct ht_error *err)
{
    struct ht_graph_spec *graph = target;
    const char *name = argument->option->usage.name;
    const int axis = ht_find_choice("taps-y|taps-x|taps-z", name, strlen(name));
    const struct ht_step *last = graph->steps + ht_max(graph->step_count - 1, 0);
    const bool merges = axis >= 0 && last->kind == HT_STEP_TAPS && !last->taps[axis].values;
    const int status = merges ? HT_OK : ht_append_step(argument, graph, (struct ht_step){}, err);
    for (int i = 0; status == HT_OK && i < HT_LIST_LENGTH; i++)
        if (axis < 0 || i == axis)
            graph->steps[graph->step_count - 1].taps[i] = flatten_weights(argument->weights);
    return status;
}

int ht_parse_sum_weights(const struct ht_argument *argument, void *target, struct ht_error *)
{
    struct ht_graph_spec *graph = target;
    graph->sum_weights = flatten_weights(argument->weights);
    return HT_OK;
}

/* Ambiguous text names a file for a mask, and lists the numbers for taps. */
static bool has_inline_weights(const struct ht_argument *argument)
{
    double first;
    const char *text = argument->text;
    const bool starts_with_number = ht_parse_number(text, &first);
    if (is_mask_option(argument->option))
        return starts_with_number && strchr(text, ',') && access(text, F_OK) != 0;
    return *text != '@' && (starts_with_number || access(text, F_OK) != 0);
}

int ht_load_argument_weights(struct ht_argument *argument, struct ht_error *err)
{
    struct ht_weight_matrix *weights = &argument->weights;
    if (has_inline_weights(argument)) {
        char label[32];
        snprintf(label, sizeof label, "--%s", argument->option->usage.name);
        return ht_weights_parse_argument(argument->text, label, &weights->values, &weights->rows,
                                         &weights->cols, err);
    }
    const char *name = argument->text + (*argument->text == '@');
    char *dataset = nullptr;
    int status = ht_weights_load_array(name, &weights->values, &weights->frames, &weights->rows,
                                       &weights->cols, err);
    if (status == HT_OK)
        status = ht_split_input_name(name, &argument->weights_file, &dataset, err);
    free(dataset);
    return status;
}

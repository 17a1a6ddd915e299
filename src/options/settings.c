#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "scheduler/verify/verify.h"
#include "src/options/table.h"

void ht_settings_init(struct ht_settings *settings)
{
    *settings = (struct ht_settings){.graph.pattern = {.c_real = -0.8, .c_imaginary = 0.156},
                                     .run.verify_region_count = HT_REGIONS_DEFAULT};
}

static void release_argument(const struct ht_argument *argument)
{
    json_decref(argument->weights_files);
    free(argument->weights_file);
    free(argument->weights.values);
    free(argument->text);
}

void ht_settings_release(struct ht_settings *settings)
{
    for (int i = 0; i < settings->argument_count; i++)
        release_argument(&settings->arguments[i]);
    free(settings->arguments);
}

int ht_apply_argument(const struct ht_argument *argument, struct ht_settings *settings,
                      struct ht_error *err)
{
    const struct ht_option *option = argument->option;
    return option->parse ? option->parse(argument, (char *)settings + option->offset, err) : HT_OK;
}

/* Compares two valid arguments of one option by their parsed values, so that 2 equals 2.0,2. */
static bool have_same_value(const struct ht_argument *a, const struct ht_argument *b)
{
    const int64_t weight_count = ht_matrix_count_weights(&a->weights);
    if (a->weights.values && b->weights.values)
        return weight_count == ht_matrix_count_weights(&b->weights) &&
               memcmp(a->weights.values, b->weights.values,
                      (size_t)weight_count * sizeof(double)) == 0;
    if (a->weights.values || b->weights.values)
        return false;
    if (!a->text || !b->text || strcmp(a->text, b->text) == 0)
        return true;
    struct ht_settings parsed[2];
    struct ht_error ignored = {};
    memset(parsed, 0, sizeof parsed); /* with the padding, which the comparison reads */
    ht_apply_argument(a, &parsed[0], &ignored);
    ht_apply_argument(b, &parsed[1], &ignored);
    parsed[0].write.is_default_level = parsed[1].write.is_default_level;
    return memcmp((const char *)&parsed[0], (const char *)&parsed[1], sizeof *parsed) == 0;
}

/* Removes an earlier argument of the same option as the last one. */
static int resolve_repeat(struct ht_settings *settings, enum ht_repeat_policy policy,
                          struct ht_error *err)
{
    const struct ht_argument *last = &settings->arguments[settings->argument_count - 1];
    const struct ht_option *option = last->option;
    if (option->usage.is_step || option->flags & HT_OPTION_ACCUMULATES)
        return HT_OK;
    struct ht_argument *earlier = settings->arguments;
    while (earlier->option != option)
        earlier++;
    if (earlier == last)
        return HT_OK;
    if (policy == HT_REPEAT_MUST_AGREE && !(option->flags & HT_OPTION_RESOURCE) &&
        !have_same_value(earlier, last))
        return ht_fail(err, HT_USAGE,
                       "--%s is given twice, as '%.80s' and '%.80s'; it takes one value for the "
                       "whole run",
                       option->usage.name, earlier->text ? earlier->text : "numbers", last->text);
    release_argument(earlier);
    *earlier = *last;
    settings->argument_count--;
    return HT_OK;
}

/* The number of axes that an argument has values for; 1 if it applies to all. */
static int count_argument_axes(const struct ht_argument *argument)
{
    const struct ht_option *option = argument->option;
    if (argument->weights.frames > 0 || strcmp(option->usage.name, "taps-z") == 0 ||
        (option->parse == ht_parse_sobel && tolower((unsigned char)*argument->text) == 'z'))
        return 3;
    const bool is_sharpen = option->parse == ht_parse_sharpen;
    int count = !is_sharpen;
    for (const char *text = argument->text;
         (is_sharpen || option->flags & HT_OPTION_PER_AXIS) && *text; text++)
        count += *text == ',';
    return count;
}

void ht_settings_imply_three_axes(struct ht_settings *settings)
{
    struct ht_read_options *read = &settings->read;
    if (read->axis_count > 0)
        return;
    read->axis_count = 3;
    read->are_axes_implied = true;
    memcpy(read->axes, (const int[]){-3, -2, -1}, sizeof read->axes);
}

/* Applies the last argument, whose value is complete. */
static int complete_argument(struct ht_settings *settings, enum ht_repeat_policy policy,
                             struct ht_error *err)
{
    const struct ht_argument *argument = &settings->arguments[settings->argument_count - 1];
    const int status = ht_apply_argument(argument, settings, err);
    if (status != HT_OK)
        return status;
    if (count_argument_axes(argument) == 3)
        ht_settings_imply_three_axes(settings);
    if (settings->read.are_axes_implied && !settings->read.implying_option)
        settings->read.implying_option = argument->option->usage.name;
    return resolve_repeat(settings, policy, err);
}

/* Returns an argument with no value yet, or nullptr after recording an error. */
static struct ht_argument *append_argument(struct ht_settings *settings, const char *name,
                                           struct ht_error *err)
{
    const struct ht_option *option = ht_find_option(name);
    if (!option) {
        ht_record_error(err, HT_USAGE, "there is no step or option named '%.80s'",
                        name ? name : "");
        return nullptr;
    }
    struct ht_argument *arguments =
        reallocarray(settings->arguments, (size_t)settings->argument_count + 1, sizeof *arguments);
    if (!arguments) {
        ht_record_error(err, HT_FAILED, "out of memory");
        return nullptr;
    }
    settings->arguments = arguments;
    arguments[settings->argument_count] = (struct ht_argument){.option = option};
    return &arguments[settings->argument_count++];
}

int ht_settings_set_text(struct ht_settings *settings, const char *name, const char *text,
                         enum ht_repeat_policy policy, struct ht_error *err)
{
    struct ht_argument *argument = append_argument(settings, name, err);
    if (!argument)
        return ht_get_status(err);
    const struct ht_option *option = argument->option;
    if (option->usage.value && (!text || !*text))
        return ht_fail(err, HT_USAGE, "--%s needs a value: %s", name, option->usage.value);
    argument->text = text ? strdup(text) : nullptr;
    if (text && !argument->text)
        return ht_fail_out_of_memory(err);
    if (text && !option->usage.value)
        return ht_reject_value(argument, "no value", err);
    int status = HT_OK;
    if (ht_option_has_weights(option, text)) {
        status = ht_load_argument_weights(argument, err);
        if (status == HT_OK)
            status = ht_check_weights_shape(option, &argument->weights, err);
    }
    return status == HT_OK ? complete_argument(settings, policy, err) : status;
}

int ht_settings_set_weights(struct ht_settings *settings, const char *name, const double *weights,
                            int64_t rows, int64_t cols, struct ht_error *err)
{
    return ht_settings_set_weights_3d(settings, name, weights, 0, rows, cols, err);
}

int ht_settings_set_weights_3d(struct ht_settings *settings, const char *name,
                               const double *weights, int64_t frames, int64_t rows, int64_t cols,
                               struct ht_error *err)
{
    struct ht_argument *argument = append_argument(settings, name, err);
    if (!argument)
        return ht_get_status(err);
    if (!(argument->option->flags & HT_OPTION_WEIGHTS))
        return ht_fail(err, HT_USAGE, "--%s takes no weights", name);
    argument->weights = (struct ht_weight_matrix){nullptr, rows, cols, frames};
    if (ht_check_weights_shape(argument->option, &argument->weights, err) != HT_OK)
        return HT_USAGE;
    if (!weights)
        return ht_fail(err, HT_USAGE, "the weights of --%s are NULL", name);
    const int64_t count = ht_matrix_count_weights(&argument->weights);
    double *values = calloc((size_t)count, sizeof *values);
    if (!values)
        return ht_fail_out_of_memory(err);
    argument->weights.values = values;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(weights[i]))
            return ht_fail(err, HT_USAGE, "--%s: weight %" PRId64 " is not a finite number", name,
                           i + 1);
        values[i] = weights[i];
    }
    return complete_argument(settings, HT_REPEAT_REPLACES, err);
}

bool ht_is_array_command(const char *command)
{
    return strcmp(command, HT_COMMAND_HOST_ARRAY) == 0 ||
           strcmp(command, HT_COMMAND_GPU_ARRAY) == 0;
}

static int check_argument(const struct ht_argument *argument, const struct ht_graph_spec *graph,
                          const char *command, struct ht_error *err)
{
    const struct ht_option *option = argument->option;
    const bool is_gpu_array = strcmp(command, HT_COMMAND_GPU_ARRAY) == 0;
    const bool is_array = ht_is_array_command(command);
    if (!strstr(option->usage.commands, is_array ? "filter" : command) ||
        (is_array && option->flags & HT_OPTION_FILES_ONLY) ||
        (is_gpu_array && option->flags & HT_OPTION_HOST_ONLY))
        return ht_fail(err, HT_USAGE, "%s does not take --%s, which is for%s: %s", command,
                       option->usage.name, is_array ? " the commands" : "", option->usage.commands);
    if (!option->requirement || option->requirement->is_met(graph))
        return HT_OK;
    const struct ht_argument default_argument = {.option = option,
                                                 .text = (char *)option->default_text};
    if (option->default_text && have_same_value(argument, &default_argument))
        return HT_OK;
    return ht_fail(err, HT_USAGE, "--%s would have no effect: it needs %s", option->usage.name,
                   option->requirement->description);
}

/* Without --axes, a vector accepts two values and uses the second. */
int ht_check_list_length(const struct ht_argument *argument, const struct ht_read_options *read,
                         struct ht_error *err)
{
    const int count = count_argument_axes(argument), axis_count = read->axis_count;
    const char *name = argument->option->usage.name;
    if (axis_count == 1 && strcmp(name, "taps-y") == 0)
        return ht_fail(err, HT_USAGE, "--axes names one axis, so there is no y axis; use --taps");
    if (count == 1 || axis_count == 0 || count == axis_count)
        return HT_OK;
    if (!(argument->option->flags & HT_OPTION_PER_AXIS) &&
        argument->option->parse != ht_parse_sharpen)
        return ht_fail(err, HT_USAGE, "this --%s needs three filtered axes, but --axes names %d",
                       name, axis_count);
    if (axis_count == 1)
        return ht_fail(err, HT_USAGE, "--%s has %d values, but needs 1: --axes names one axis",
                       name, count);
    return ht_fail(
        err, HT_USAGE, "--%s has %d values, but needs 1 or %d: %s %d axes", name, count, axis_count,
        read->are_axes_implied ? "another argument makes the run filter" : "--axes names",
        axis_count);
}

/* Only the commands that store a recipe or read one can check regions of an output. */
static int check_verification(int64_t region_count, const char *command, struct ht_error *err)
{
    if (region_count == 0 && strcmp(command, "verify") == 0)
        return ht_fail(err, HT_USAGE, "verify with --verify 0 would check nothing");
    if (region_count == 0 || region_count == HT_REGIONS_DEFAULT ||
        strstr("filter sum generate convert verify", command))
        return HT_OK;
    if (strcmp(command, "join") != 0)
        return ht_fail(err, HT_USAGE,
                       "%s stores no output to read back, so it takes only --verify 0", command);
    if (region_count != HT_REGIONS_ALL)
        return ht_fail(err, HT_USAGE,
                       "join checks checksums and no regions, so it takes only --verify all or 0; "
                       "run verify on the joined file");
    return HT_OK;
}

int ht_settings_check_usage(const struct ht_settings *settings, const char *command,
                            struct ht_error *err)
{
    if (settings->graph.step_count == 0 && settings->graph.slice_count == 0 &&
        strcmp(command, "filter") == 0)
        return ht_fail(err, HT_USAGE, "filter needs at least one step, such as --gaussian 2");
    if (settings->dry_run && settings->trace_file)
        return ht_fail(err, HT_USAGE, "--trace would have no effect: --dry-run processes no bands");
    for (int i = 0; i < settings->argument_count; i++)
        if (check_argument(&settings->arguments[i], &settings->graph, command, err) != HT_OK ||
            ht_check_list_length(&settings->arguments[i], &settings->read, err) != HT_OK)
            return HT_USAGE;
    return check_verification(settings->run.verify_region_count, command, err);
}

int ht_settings_check_output(const struct ht_settings *settings, int rank, enum ht_dtype dtype,
                             struct ht_error *err)
{
    const int *order = settings->graph.order;
    if (rank == 1 && order[HT_Y] != 0 && order[HT_Y] != order[HT_X])
        return ht_fail(err, HT_USAGE, "a vector has no y axis; give --order one value");
    if (settings->graph.has_fill && !ht_dtype_is_integer(dtype) && !isnan(settings->graph.fill))
        return ht_fail(err, HT_USAGE,
                       "--fill-value would have no effect: %s output marks missing values with "
                       "NaN; it needs an integer --dtype",
                       ht_dtype_get_name(dtype));
    return HT_OK;
}

int ht_settings_build_graph(const struct ht_settings *settings, const struct ht_layout *layout,
                            const struct ht_value_encoding *encodings, int input_count,
                            struct ht_graph *graph, struct ht_error *err)
{
    struct ht_graph_spec spec = settings->graph;
    const enum ht_dtype dtype = ht_graph_spec_get_output_dtype(&spec, encodings, input_count);
    /* The first --nodata value that the output can hold is a candidate for its fill value. */
    for (int i = 0; i < settings->read.nodata_count && !spec.has_nodata; i++) {
        spec.nodata = settings->read.nodata[i];
        spec.has_nodata = ht_dtype_can_represent(dtype, spec.nodata);
    }
    return ht_graph_compile(&spec, layout, encodings, input_count, graph, err);
}

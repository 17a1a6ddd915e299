#include "src/api/input_set.h"

#include <stdlib.h>
#include <string.h>

#include "src/api/stages.h"
#include "src/options/table.h"

bool ht_layouts_have_same_dims(const struct ht_layout *a, const struct ht_layout *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

bool ht_layouts_have_same_axes(const struct ht_layout *a, const struct ht_layout *b)
{
    return a->row_axis == b->row_axis && a->col_axis == b->col_axis &&
           a->filtered_axes == b->filtered_axes && (!ht_layout_has_z(a) || a->z_axis == b->z_axis);
}

static void store_input(struct ht_input_set *set, int index, struct ht_input *input)
{
    set->inputs[index] = input;
    set->encodings[index] = input->source.encoding;
}

int ht_input_set_append(struct ht_input_set *set, struct ht_input *input, const char *bound_name,
                        struct ht_error *err)
{
    if (set->count == HT_MAX_INPUTS) {
        ht_input_close(input);
        return ht_fail(err, HT_USAGE, "the run has more than the limit of %d inputs",
                       HT_MAX_INPUTS);
    }
    char *name = bound_name ? strndup(bound_name, strcspn(bound_name, "=")) : nullptr;
    set->bound_names[set->count] = name;
    set->operand_count += !bound_name;
    store_input(set, set->count++, input);
    return bound_name && !name ? ht_fail_out_of_memory(err) : HT_OK;
}

int ht_open_input_by_name(const char *name, const struct ht_read_options *options,
                          struct ht_input **input, struct ht_error *err)
{
    char *file = nullptr, *dataset = nullptr;
    int status = name ? ht_split_input_name(name, &file, &dataset, err)
                      : ht_fail(err, HT_USAGE, "an input needs a name");
    if (status == HT_OK)
        status = ht_input_open(
            &(struct ht_input_spec){.file = file, .dataset = dataset, .options = options}, input,
            err);
    free(dataset);
    free(file);
    return status;
}

int ht_input_set_open_named(struct ht_input_set *set, const struct ht_settings *settings,
                            struct ht_error *err)
{
    const struct ht_read_options options = {.memory_bytes = settings->read.memory_bytes};
    int status = HT_OK;
    for (int i = 0; status == HT_OK && i < settings->argument_count; i++) {
        const struct ht_argument *argument = &settings->arguments[i];
        struct ht_input *input = nullptr;
        if (strcmp(argument->option->usage.name, "input") != 0)
            continue;
        status = ht_open_input_by_name(strchr(argument->text, '=') + 1, &options, &input, err);
        if (status == HT_OK)
            status = ht_input_set_append(set, input, argument->text, err);
    }
    return status;
}

int ht_reopen_input(const struct ht_input *input, const struct ht_read_options *options,
                    const struct ht_layout *axes_like, struct ht_input **reopened,
                    struct ht_error *err)
{
    int axes[3];
    const struct ht_input_spec spec = {
        .file = input->file,
        .dataset = input->dataset,
        .axes = axes_like ? axes : nullptr,
        .axis_count = axes_like ? ht_layout_get_filtered_axes(axes_like, axes) : 0,
        .options = options};
    return ht_input_open(&spec, reopened, err);
}

static int reject_shapes(const struct ht_input *first, const struct ht_input *other,
                         struct ht_error *err)
{
    char first_shape[128], other_shape[128];
    ht_layout_format_dims(&first->layout, first_shape, sizeof first_shape);
    ht_layout_format_dims(&other->layout, other_shape, sizeof other_shape);
    return ht_fail(err, HT_FAILED, "sum needs inputs of one shape, but %s:%s is %s and %s:%s is %s",
                   first->file, first->dataset, first_shape, other->file, other->dataset,
                   other_shape);
}

int ht_input_set_resolve_layout(struct ht_input_set *set, const struct ht_settings *settings,
                                struct ht_error *err)
{
    if (set->count == 0 && settings->rank == 0)
        return ht_fail(err, HT_USAGE, "generate needs --shape [FRAMESx]ROWSxCOLS");
    if (set->count == 0)
        return ht_layout_init_axes(
            &set->layout, settings->rank, settings->shape, settings->read.axis_count,
            settings->read.are_axes_implied ? nullptr : settings->read.axes, err);
    set->layout = set->inputs[0]->layout;
    for (int i = 1; i < set->count; i++) {
        struct ht_input *input = set->inputs[i], *reopened = nullptr;
        const bool has_same_dims = ht_layouts_have_same_dims(&set->layout, &input->layout);
        if (!has_same_dims && i < set->operand_count)
            return reject_shapes(set->inputs[0], input, err);
        if (!has_same_dims || ht_layouts_have_same_axes(&set->layout, &input->layout))
            continue;
        const struct ht_read_options own = {.memory_bytes = settings->read.memory_bytes};
        const int status = ht_reopen_input(input, i < set->operand_count ? &settings->read : &own,
                                           &set->layout, &reopened, err);
        if (status != HT_OK)
            return status;
        ht_input_close(input);
        store_input(set, i, reopened);
    }
    return HT_OK;
}

int ht_input_set_build_graph(struct ht_input_set *set, struct ht_settings *settings,
                             struct ht_error *err)
{
    const int status = ht_spec_needs_cell_sizes(&settings->graph)
                           ? ht_input_set_find_cell_sizes(set, settings, err)
                           : HT_OK;
    return status == HT_OK ? ht_stages_build(set, settings, err) : status;
}

const struct ht_value_encoding *ht_input_set_get_output_encoding(const struct ht_input_set *set)
{
    return &set->graph.outputs[0].encoding;
}

int ht_input_set_check_unchanged(const struct ht_input_set *set, struct ht_error *err)
{
    int status = HT_OK;
    for (int i = 0; status == HT_OK && i < set->count; i++)
        status = ht_input_check_unchanged(set->inputs[i], err);
    return status;
}

void ht_input_set_release(struct ht_input_set *set)
{
    ht_stages_release(set);
    free(set->cell_size_tables);
    for (int i = set->count - 1; i >= 0; i--) {
        free(set->bound_names[i]);
        ht_input_close(set->inputs[i]);
    }
}

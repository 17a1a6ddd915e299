#include "src/api/variables.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/names.h"
#include "io/conventions/output.h"
#include "io/format.h"

struct selection {
    const struct ht_settings *settings;
    char *file, *group;                 /* of the input; the group may be nullptr */
    char *output_file, *output_dataset; /* the second may be nullptr */
    json_t *paths;                      /* the set of the selected arrays */
    json_t *extra_arrays;
    struct ht_derivation notes;
    struct ht_error *err;
};

static int add_listed_variables(struct selection *selection, const char *text)
{
    char *copy = strdup(text);
    for (char *rest = copy; rest && ht_get_status(selection->err) == HT_OK;) {
        char *name = strsep(&rest, ",");
        name += strspn(name, " ");
        char *path = ht_join_path(selection->group ? selection->group : "/", name);
        if (!*name || (path && json_object_get(selection->paths, path)))
            ht_record_error(selection->err, HT_USAGE, "--variables %s: %s", text,
                            *name ? "a variable is named twice" : "a name is empty");
        else if (json_object_set_nocheck(selection->paths, path, json_null()) != 0)
            (void)ht_fail_out_of_memory(selection->err);
        free(path);
    }
    free(copy);
    return copy ? ht_get_status(selection->err) : ht_fail_out_of_memory(selection->err);
}

/* An array that is no variable can be copied with the first one, from its group. */
static bool is_extra_array(const struct selection *selection, const json_t *entry)
{
    const struct ht_graph_spec *graph = &selection->settings->graph;
    const char *path = json_string_value(json_object_get(entry, "path"));
    const char *type = json_string_value(json_object_get(entry, "type"));
    const char *first = json_object_iter_key(json_object_iter(selection->paths));
    const size_t group_length = (size_t)(basename(path) - path);
    const bool is_scalar = json_array_size(json_object_get(entry, "shape")) == 0;
    return graph->source_kind == HT_SOURCE_COPY && graph->slice_count == 0 &&
           !selection->output_dataset && first && basename(first) == first + group_length &&
           strncmp(first, path, group_length) == 0 && type && strcmp(type, "unknown") != 0 &&
           (is_scalar || strcmp(type, "strings") == 0 ||
            json_is_true(json_object_get(entry, "is_coordinate")));
}

/* Arrays with more axes come first, since the first is the model for the others. */
static int add_all_variables(struct selection *selection)
{
    const struct ht_settings *settings = selection->settings;
    const size_t min_rank =
        settings->graph.source_kind == HT_SOURCE_COPY || settings->read.axis_count == 1 ? 1 : 2;
    struct ht_read_options options = settings->read;
    json_t *entries = nullptr, *entry;
    size_t index;
    options.axis_count = 0;
    const int status =
        ht_describe_file(selection->file, selection->group, &options, &entries, selection->err);
    for (index = json_array_size(entries); index-- > 0;) /* a pyramid's levels are no variables */
        if (json_is_true(json_object_get(json_array_get(entries, index), "is_level")))
            json_array_remove(entries, index);
    for (size_t rank = HT_MAX_RANK + 1; rank-- > 0;)
        json_array_foreach (entries, index, entry) {
            const char *path = json_string_value(json_object_get(entry, "path"));
            const char *cause = json_string_value(json_object_get(entry, "unreadable"));
            if (json_array_size(json_object_get(entry, "shape")) == rank && !cause &&
                rank >= min_rank && !json_is_true(json_object_get(entry, "is_coordinate")))
                json_object_set_nocheck(selection->paths, path, json_null());
        }
    json_array_foreach (entries, index, entry) {
        const char *path = json_string_value(json_object_get(entry, "path"));
        const char *cause = json_string_value(json_object_get(entry, "unreadable"));
        if (is_extra_array(selection, entry))
            json_object_set_nocheck(selection->extra_arrays, path, json_null());
        else if (!json_object_get(selection->paths, path) &&
                 !json_is_true(json_object_get(entry, "is_coordinate")))
            ht_record_omission(&selection->notes, "the variable %s (%.*s)", path,
                               cause ? (int)strcspn(cause, ";") : INT16_MAX,
                               cause ? cause : "it has too few axes");
    }
    json_decref(entries);
    return status;
}

/* Such arrays are carried with the variable that they describe. */
static void remove_describing_arrays(struct selection *selection)
{
    const struct ht_read_options options = {.memory_bytes = selection->settings->read.memory_bytes};
    json_t *candidates = json_copy(selection->paths), *unused;
    const char *path, *other;
    json_object_foreach (candidates, path, unused) {
        const struct ht_input_spec spec = {
            .file = selection->file, .dataset = path, .options = &options};
        struct ht_input *input = nullptr;
        if (json_object_size(selection->paths) < 2 || !json_object_get(selection->paths, path) ||
            ht_input_open(&spec, &input, &(struct ht_error){}) != HT_OK)
            continue;
        json_object_foreach (candidates, other, unused)
            if (other != path && ht_input_is_described_by(input, other))
                json_object_del(selection->paths, other);
        ht_input_close(input);
    }
    json_decref(candidates);
}

/* A file of variables is converted whole, if the output's format holds several. */
static bool converts_all_variables(const struct selection *selection)
{
    const struct ht_settings *settings = selection->settings;
    const struct ht_file_format *format;
    struct ht_error error = {};
    struct ht_input *input = nullptr;
    if (settings->graph.source_kind != HT_SOURCE_COPY || selection->group ||
        selection->output_dataset ||
        ht_choose_output_format(selection->output_file, settings->write.format, &format, &error) !=
            HT_OK ||
        format->choices >> HT_FORMAT_TIFF & 1)
        return false;
    const struct ht_input_spec spec = {.file = selection->file, .options = &settings->read};
    if (ht_input_open(&spec, &input, &error) != HT_OK)
        return error.status == HT_USAGE;
    bool has_variables = input->metadata.is_netcdf;
    for (int axis = 0; axis < input->metadata.rank; axis++)
        has_variables |= input->metadata.dimensions[axis].coordinate && !input->metadata.native &&
                         strncmp(input->metadata.convention, "nx", 2) != 0;
    has_variables &= strcmp(input->metadata.file, selection->file) == 0;
    ht_input_close(input);
    return has_variables;
}

static json_t *format_name(const char *file, const char *group, const char *dataset)
{
    char *name;
    if (asprintf(&name, "%s:%s%s%s", file, group ? group : "", group ? "/" : "", dataset) < 0)
        return nullptr;
    json_t *string = json_string_nocheck(name);
    free(name);
    return string;
}

/* The dataset of the output's name is the name of a sole variable, or the group of several. */
static int list_names(const struct selection *selection, const char *output_name, json_t *names)
{
    const size_t count = json_object_size(selection->paths);
    if (count == 0)
        return ht_fail(selection->err, HT_USAGE,
                       "%s has no variable to select; `halotile info` lists its arrays",
                       selection->file);
    if (count > HT_MAX_OUTPUT_ARRAYS)
        return ht_fail(selection->err, HT_USAGE,
                       "%zu variables of %s are selected, past the limit of %d; list some with "
                       "--variables",
                       count, selection->file, HT_MAX_OUTPUT_ARRAYS);
    const char *path;
    json_t *unused;
    json_object_foreach (selection->paths, path, unused) {
        json_t *output =
            count > 1 && selection->output_dataset
                ? format_name(selection->output_file, selection->output_dataset, basename(path))
                : json_string_nocheck(output_name);
        if (json_array_append_new(
                names, json_pack("[oo]", format_name(selection->file, nullptr, path), output)) != 0)
            return ht_fail_out_of_memory(selection->err);
    }
    return HT_OK;
}

int ht_list_variables(const struct ht_settings *settings, const char *input_name,
                      const char *output_name, json_t *omitted, struct ht_variable_list *list,
                      struct ht_error *err)
{
    const char *text = settings->variables;
    struct selection selection = {
        .settings = settings, .paths = json_object(), .notes.omitted = omitted, .err = err};
    *list = (struct ht_variable_list){json_array(), selection.extra_arrays = json_object()};
    const bool may_select = input_name && (text || settings->graph.source_kind == HT_SOURCE_COPY);
    if (may_select &&
        ht_split_input_name(input_name, &selection.file, &selection.group, err) == HT_OK &&
        ht_split_input_name(output_name, &selection.output_file, &selection.output_dataset, err) ==
            HT_OK)
        list->skips_unsuitable =
            text ? strcmp(text, "all") == 0 : converts_all_variables(&selection);
    if (!(may_select && text) && !list->skips_unsuitable) {
        json_array_append_new(list->names, json_pack("[no]", json_string_nocheck(output_name)));
    } else if (ht_get_status(err) == HT_OK &&
               (list->skips_unsuitable ? add_all_variables(&selection)
                                       : add_listed_variables(&selection, text)) == HT_OK) {
        if (list->skips_unsuitable || settings->graph.source_kind == HT_SOURCE_COPY)
            remove_describing_arrays(&selection);
        list_names(&selection, output_name, list->names);
    }
    json_decref(selection.paths);
    free(selection.output_dataset);
    free(selection.output_file);
    free(selection.group);
    free(selection.file);
    return ht_get_status(err);
}

static bool is_same_dimension(const struct ht_dimension *a, const struct ht_dimension *b)
{
    return a->size == b->size &&
           (a->name && b->name ? strcmp(a->name, b->name) == 0 : a->name == b->name);
}

static bool has_same_axes(const struct ht_metadata *a, const struct ht_metadata *b)
{
    bool is_same = a->axis_count == b->axis_count;
    for (int i = 0; is_same && i < a->axis_count; i++)
        is_same = is_same_dimension(&a->dimensions[a->axes[i]], &b->dimensions[b->axes[i]]) ||
                  !a->dimensions[a->axes[i]].name;
    return is_same;
}

/* An axis that one array lacks after a reduction needs no coordinate. */
static const char *find_conflicting_dimension(const struct ht_input_set *first,
                                              const struct ht_input_set *second)
{
    const struct ht_metadata *a = &first->inputs[0]->metadata, *b = &second->inputs[0]->metadata;
    for (int i = 0; i < a->rank; i++)
        for (int j = 0; j < b->rank; j++) {
            const struct ht_axis_map *p = &first->axis_maps[i], *q = &second->axis_maps[j];
            if (a->dimensions[i].name && is_same_dimension(&a->dimensions[i], &b->dimensions[j]) &&
                ((p->output_axis < 0) != (q->output_axis < 0) || p->start != q->start ||
                 p->step != q->step || p->end != q->end))
                return a->dimensions[i].name;
        }
    return nullptr;
}

int ht_check_variables_compatible(const struct ht_output_request *first,
                                  const struct ht_output_request *second, bool needs_same_axes,
                                  struct ht_error *err)
{
    const struct ht_input *a = first->set->inputs[0], *b = second->set->inputs[0];
    const bool is_copy = first->settings.graph.source_kind == HT_SOURCE_COPY;
    const char *dimension = find_conflicting_dimension(first->set, second->set);
    if (!is_copy && (ht_input_is_described_by(a, b->metadata.path) ||
                     ht_input_is_described_by(b, a->metadata.path)))
        return ht_fail(err, HT_USAGE,
                       "one of %s and %s describes the grid of the other; filter them into "
                       "separate files",
                       a->dataset, b->dataset);
    if (needs_same_axes && !is_copy && !has_same_axes(&a->metadata, &b->metadata))
        return ht_fail(err, HT_USAGE, "it lacks the filtered dimensions of %s", a->dataset);
    if (dimension)
        return ht_fail(err, HT_USAGE,
                       "%s and %s would get different coordinates for their dimension %s; write "
                       "them to separate files",
                       a->dataset, b->dataset, dimension);
    if (first->dataset && second->dataset && strcmp(first->dataset, second->dataset) == 0)
        return ht_fail(err, HT_USAGE, "%s and %s would both become %s; name no group in the output",
                       a->dataset, b->dataset, first->dataset);
    return HT_OK;
}

static const struct ht_dimension *find_input_dimension(const struct ht_output_spec *spec, int axis)
{
    const int input_axis = ht_output_find_input_axis(spec, axis);
    return input_axis < 0 ? nullptr : &spec->inputs[0]->metadata.dimensions[input_axis];
}

void ht_adapt_chunks(const struct ht_output_request *first, struct ht_output_request *other)
{
    const struct ht_write_options *given = &first->spec.options;
    struct ht_write_options *options = &other->spec.options;
    const int rank = other->spec.layout.rank;
    if (given->chunk_rank != first->spec.layout.rank || given->chunk_rank <= 2)
        return;
    int64_t lengths[HT_MAX_RANK] = {};
    for (int axis = 0; axis < rank; axis++) {
        const struct ht_dimension *dimension = find_input_dimension(&other->spec, axis);
        const int aligned_axis = axis + given->chunk_rank - rank;
        lengths[axis] = other->spec.layout.dims[axis];
        for (int i = 0; dimension && i < given->chunk_rank; i++) {
            const struct ht_dimension *model = find_input_dimension(&first->spec, i);
            if (dimension->name ? model && is_same_dimension(dimension, model) : i == aligned_axis)
                lengths[axis] = given->chunk_shape[i];
        }
    }
    memcpy(options->chunk_shape, lengths, sizeof lengths);
    if (rank <= 2) { /* such an array takes rows and columns */
        options->chunk_shape[0] = lengths[ht_max(other->spec.layout.row_axis, 0)];
        options->chunk_shape[1] = lengths[other->spec.layout.col_axis];
    }
    options->chunk_rank = rank;
}

#include "src/api/output_request.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "io/conventions/output.h"
#include "io/format.h"
#include "src/api/quantity.h"
#include "src/api/report.h"
#include "src/api/stages.h"

/* Returns false if the inputs' elements or axes differ under the version 1 `settings`. */
static bool reopen_as_version_1(const struct ht_input_set *set, const struct ht_settings *settings,
                                struct ht_input_set *old_set, struct ht_error *err)
{
    for (int i = 0; i < set->count; i++) {
        const struct ht_input *input = set->inputs[i];
        struct ht_input *reopened = nullptr;
        if (json_array_size(input->metadata.pixel_masks) > 0 || input->metadata.has_zero_marker ||
            ht_reopen_input(input, &settings->read, nullptr, &reopened, err) != HT_OK ||
            ht_input_set_append(old_set, reopened, nullptr, err) != HT_OK)
            return false;
    }
    return ht_input_set_resolve_layout(old_set, settings, err) == HT_OK &&
           ht_layouts_have_same_axes(&set->layout, &old_set->layout);
}

static uint64_t compute_version_1_digest(const void *user)
{
    const struct ht_output_request *request = user;
    if (request->spec.derivation.changes_grid || request->spec.derivation.keeps_encoding ||
        request->set->count > request->set->operand_count ||
        (request->set->count > 0 && !request->set->names))
        return 0;
    /* A virtual join of shards with two stored dtypes would clamp the elements of some. */
    if (request->spec.options.shard.count &&
        ht_output_get_stored_dtype(&request->spec) != request->spec.dtype)
        return 0;
    struct ht_settings settings = request->settings;
    ht_migrate_version_1_settings(&settings);
    struct ht_input_set old_set = {};
    struct ht_error ignored = {};
    char *text = nullptr;
    if (reopen_as_version_1(request->set, &settings, &old_set, &ignored) &&
        ht_input_set_build_graph(&old_set, &settings, &ignored) == HT_OK &&
        ht_graph_compute_digest(&old_set.graph) == ht_graph_compute_digest(&request->set->graph))
        text = ht_recipe_format_version_1(&settings, old_set.inputs, request->set->names,
                                          old_set.count);
    ht_input_set_release(&old_set);
    const uint64_t digest = text ? XXH3_64bits(text, strlen(text)) : 0;
    free(text);
    return digest;
}

/* netCDF readers mask the default fill of an integer variable that declares no other. The marker
 * of an input seldom fits the dtype that --pack converts it to. */
static bool find_fallback_fill(const struct ht_output_request *request, enum ht_dtype dtype,
                               long double *fill)
{
    const struct ht_input_set *set = request->set;
    const bool is_netcdf =
        ht_is_netcdf_name(request->file) || (set->count > 0 && set->inputs[0]->metadata.is_netcdf);
    if (is_netcdf && ht_get_netcdf_default_fill(dtype, fill))
        return true;
    bool has_nodata = false;
    for (int i = 0; i < set->count; i++)
        has_nodata = has_nodata || set->encodings[i].nodata_count > 0;
    *fill = ht_dtype_is_unsigned(dtype) ? ht_dtype_get_max(dtype) : ht_dtype_get_min(dtype);
    return has_nodata && request->settings.graph.has_packing;
}

static void choose_fallback_fill(struct ht_output_request *request, enum ht_dtype dtype)
{
    struct ht_graph_spec *graph = &request->settings.graph;
    graph->has_fallback_fill = graph->source_kind != HT_SOURCE_COPY && ht_dtype_is_integer(dtype) &&
                               find_fallback_fill(request, dtype, &graph->fallback_fill);
}

/* After a reduction, only the graph itself tells the output's dtype, so it may be built twice. */
static int build_graph(struct ht_output_request *request, struct ht_input_set *set,
                       struct ht_error *err)
{
    struct ht_settings *settings = &request->settings;
    const enum ht_dtype expected =
        ht_graph_spec_get_output_dtype(&settings->graph, set->encodings, set->count);
    choose_fallback_fill(request, expected);
    const bool has_reduction = ht_spec_has_step(&settings->graph, HT_STEP_BIT(REDUCE));
    if ((!has_reduction &&
         ht_settings_check_output(settings, set->layout.rank, expected, err) != HT_OK) ||
        ht_input_set_build_graph(set, settings, err) != HT_OK || !has_reduction)
        return ht_get_status(err);
    const enum ht_dtype dtype = ht_input_set_get_output_encoding(set)->dtype;
    if (ht_settings_check_output(settings, set->layout.rank, dtype, err) != HT_OK ||
        dtype == expected)
        return ht_get_status(err);
    choose_fallback_fill(request, dtype);
    ht_stages_release(set);
    return ht_stages_build(set, settings, err);
}

/* Copied integers keep netCDF's default fill without declaring it, as long as they stay netCDF. */
static bool declares_fill(const struct ht_output_request *request,
                          const struct ht_value_encoding *encoding)
{
    const struct ht_input *input = request->set->inputs[0];
    if (request->settings.graph.source_kind != HT_SOURCE_COPY)
        return encoding->has_fill && ht_dtype_is_integer(encoding->dtype);
    const json_t *origins = input->metadata.nodata_origins;
    return encoding->nodata_count > 0 &&
           !(ht_dtype_is_integer(encoding->dtype) && request->format == input->format &&
             json_object_size(origins) == 1 && json_object_get(origins, HT_DEFAULT_FILL_ORIGIN));
}

static struct ht_derivation derive_grid(const struct ht_input_set *set)
{
    struct ht_derivation derivation = {};
    for (int axis = 0; axis < set->layout.rank; axis++) {
        const struct ht_axis_map *map = &set->axis_maps[axis];
        derivation.axes[axis] = *map;
        derivation.changes_grid |= map->output_axis != axis || map->step > 1 ||
                                   map->end - map->start != set->layout.dims[axis];
    }
    return derivation;
}

static int list_weights_files(struct ht_output_request *request, struct ht_error *err)
{
    const struct ht_settings *settings = &request->settings;
    size_t capacity = 1;
    for (int i = 0; i < settings->argument_count; i++)
        capacity += 1 + json_array_size(settings->arguments[i].weights_files);
    const char **files = request->weights_files = (const char **)calloc(capacity, sizeof *files);
    if (!files)
        return ht_fail_out_of_memory(err);
    int *count = &request->spec.other_file_count;
    request->spec.other_files = files;
    for (int i = 0; i < settings->argument_count; i++) {
        const struct ht_argument *argument = &settings->arguments[i];
        if (argument->weights_file)
            files[(*count)++] = argument->weights_file;
        for (size_t j = 0; j < json_array_size(argument->weights_files); j++)
            files[(*count)++] = json_string_value(json_array_get(argument->weights_files, j));
    }
    return HT_OK;
}

static int fill_spec(struct ht_output_request *request, const halotile_job *job,
                     struct ht_error *err)
{
    const struct ht_settings *settings = &request->settings;
    const struct ht_input_set *set = request->set;
    const struct ht_value_encoding *encoding = ht_input_set_get_output_encoding(set);
    struct ht_output_spec *spec = &request->spec;
    *spec =
        (struct ht_output_spec){.file = request->file,
                                .dataset = request->dataset,
                                .layout = set->output_layout,
                                .derivation = derive_grid(set),
                                .dtype = encoding->dtype,
                                .has_fill = declares_fill(request, encoding),
                                .fill = encoding->nodata_values[0],
                                .is_packed = encoding->packed,
                                .scale = encoding->scale,
                                .offset = encoding->offset,
                                .inputs = set->inputs,
                                .input_count = set->count,

                                .recipe = request->recipe.text,
                                .history = request->recipe.history,
                                .recipe_key = request->recipe.key,
                                .reading_digest = request->recipe.reading_digest,
                                .compute_version_1_digest = compute_version_1_digest,
                                .user = request,
                                .options = settings->write,
                                .replaces_only_own = settings->graph.source_kind == HT_SOURCE_SUM,
                                .rank = {job->team.rank, job->team.size > 1 ? job->team.size : 0},
                                .threads = ht_job_get_resource_limits(job).thread_count,
                                .memory_bytes = settings->run.memory_bytes};
    spec->derivation.keeps_encoding = settings->graph.source_kind == HT_SOURCE_COPY;
    ht_describe_output_quantity(request);
    return list_weights_files(request, err);
}

void ht_output_request_report_omissions(struct ht_output_request *request, json_t *omitted)
{
    struct ht_derivation *derivation = &request->spec.derivation;
    derivation->omitted = omitted;
    if (request->set->count == 0)
        return;
    const struct ht_input *input = request->set->inputs[0];
    const struct ht_metadata *metadata = &input->metadata;
    const bool is_native = request->format == input->format;
    size_t index;
    json_t *item;
    json_array_foreach (metadata->native_features, index, item)
        if (!is_native)
            ht_record_omission(derivation, "%s", json_string_value(item));
    json_array_foreach (metadata->pixel_masks, index, item)
        if (derivation->keeps_encoding && !(is_native && metadata->native))
            ht_record_omission(derivation, "the mask %s, so its elements are no longer missing",
                               json_string_value(json_array_get(item, 1)));
    if (derivation->keeps_encoding && metadata->has_zero_marker && !is_native)
        ht_record_omission(derivation, "the marker %Lg, which means 0", metadata->zero_marker);
}

int ht_output_request_init(struct ht_output_request *request, const char *name,
                           const halotile_job *job, struct ht_input_set *set, struct ht_error *err)
{
    *request = (struct ht_output_request){.settings = job->settings, .set = set};
    int status = ht_split_input_name(name, &request->file, &request->dataset, err);
    if (status == HT_OK)
        status = ht_choose_output_format(request->file, job->settings.write.format,
                                         &request->format, err);
    if (status == HT_OK)
        status = build_graph(request, set, err);
    if (status == HT_OK)
        status = ht_report_check_distinct_paths(job->settings.report_file, request->file, err);
    if (status == HT_OK)
        status = ht_report_check_distinct_paths(job->settings.trace_file, request->file, err);
    if (status == HT_OK)
        status = ht_recipe_create(&request->settings, set->inputs, set->bound_names, set->count,
                                  request->file, &request->recipe, err);
    return status == HT_OK ? fill_spec(request, job, err) : status;
}

void ht_output_request_release(struct ht_output_request *request)
{
    ht_recipe_release(&request->recipe);
    free((void *)request->weights_files);
    json_decref(request->spec.derivation.extra_arrays);
    json_decref(request->spec.derivation.variables);
    free(request->cell_methods);
    free(request->units);
    free(request->dataset);
    free(request->file);
}

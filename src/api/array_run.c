#include "src/api/array_run.h"

#include <stdlib.h>
#include <string.h>

#include "src/api/quantity.h"
#include "src/api/variables.h"

void ht_array_runs_free(struct ht_array_run *arrays)
{
    for (struct ht_array_run *next; arrays; arrays = next) {
        next = arrays->next;
        ht_band_stream_release(&arrays->stream);
        ht_output_request_release(&arrays->request);
        ht_input_set_release(&arrays->set);
        free(arrays);
    }
}

static int open_array(struct ht_array_run *array, const halotile_job *job,
                      const char *const *input_names, int input_count, const char *output_name,
                      struct ht_error *err)
{
    struct ht_input_set *set = &array->set;
    struct ht_read_options options = job->settings.read;
    options.keeps_stored_values = job->settings.graph.source_kind == HT_SOURCE_COPY;
    int status = HT_OK;
    for (int i = 0; status == HT_OK && i < input_count; i++) {
        struct ht_input *input = nullptr;
        status = ht_open_input_by_name(input_names[i], &options, &input, err);
        if (status == HT_OK)
            status = ht_input_set_append(set, input, nullptr, err);
    }
    if (status == HT_OK)
        status = ht_input_set_open_named(set, &job->settings, err);
    if (status == HT_OK)
        status = ht_input_set_resolve_layout(set, &job->settings, err);
    if (status == HT_OK)
        status = ht_check_quantities(&job->settings, set, err);
    return status == HT_OK ? ht_output_request_init(&array->request, output_name, job, set, err)
                           : status;
}

/* Appends `array` to the list if it suits every array there. */
static int append_array(struct ht_array_run **list, struct ht_array_run *array,
                        bool needs_same_axes, struct ht_error *err)
{
    struct ht_array_run *first = *list, *last = nullptr;
    for (; *list; list = &last->next) {
        last = *list;
        if (ht_check_variables_compatible(&last->request, &array->request, needs_same_axes, err) !=
            HT_OK)
            return HT_USAGE;
    }
    *list = array;
    if (last) {
        last->request.spec.next = &array->request.spec;
        ht_adapt_chunks(&first->request, &array->request);
    }
    return HT_OK;
}

/* Tells each array of the others, and names them all in the first one's line of history. */
static void link_variables(struct ht_array_run *first, json_t *extra_arrays)
{
    struct ht_recipe *recipe = &first->request.recipe;
    first->request.spec.derivation.extra_arrays = json_incref(extra_arrays);
    json_t *paths = first->next ? json_object() : nullptr;
    for (struct ht_array_run *array = first; paths && array; array = array->next) {
        const struct ht_input *input = array->set.inputs[0];
        json_object_set_nocheck(paths, input->metadata.path, json_null());
        array->request.spec.derivation.variables = json_incref(paths);
        ht_recipe_extend_history(recipe, array == first ? " --variables " : ",", input->dataset);
    }
    first->request.spec.history = recipe->history;
    json_decref(paths);
}

int ht_array_runs_create(halotile_job *job, const char *const *input_names, int input_count,
                         const char *output_name, json_t *omitted, struct ht_array_run **arrays)
{
    struct ht_error *err = &job->error, first_rejection = {};
    struct ht_variable_list list;
    ht_list_variables(&job->settings, input_count ? input_names[0] : nullptr, output_name, omitted,
                      &list, err);
    for (size_t i = 0; ht_get_status(err) == HT_OK && i < json_array_size(list.names); i++) {
        const json_t *names = json_array_get(list.names, i);
        const char *variable = json_string_value(json_array_get(names, 0));
        struct ht_array_run *array = calloc(1, sizeof *array);
        struct ht_error error = {};
        if (!array) {
            (void)ht_fail_out_of_memory(err);
            break;
        }
        array->set.names = variable ? nullptr : input_names;
        if (open_array(array, job, variable ? &variable : input_names, variable ? 1 : input_count,
                       json_string_value(json_array_get(names, 1)), &error) == HT_OK &&
            append_array(arrays, array, list.skips_unsuitable, &error) == HT_OK) {
            ht_output_request_report_omissions(&array->request, omitted);
            continue;
        }
        ht_array_runs_free(array);
        const bool is_skipped = variable && list.skips_unsuitable && error.status == HT_USAGE;
        ht_record_error(is_skipped ? &first_rejection : err, error.status, "%s", error.message);
        if (is_skipped)
            ht_record_omission(&(struct ht_derivation){.omitted = omitted},
                               "the variable %s (%.*s)", strrchr(variable, ':') + 1,
                               (int)strcspn(error.message, ";"), error.message);
    }
    if (*arrays)
        link_variables(*arrays, list.extra_arrays);
    json_decref(list.extra_arrays);
    json_decref(list.names);
    if (!*arrays)
        ht_record_error(err, first_rejection.status ? first_rejection.status : HT_FAILED, "%s",
                        first_rejection.status ? first_rejection.message : "out of memory");
    return ht_get_status(err);
}

int ht_array_run_plan(struct ht_array_run *array, halotile_job *job, bool will_run_next)
{
    const bool is_dry_run = job->settings.dry_run;
    ht_band_stream_release(&array->stream);
    job->settings.dry_run |= !will_run_next;
    const int status = ht_band_stream_plan_output(&array->stream, job, &array->set.graph,
                                                  array->set.sources, array->output);
    job->settings.dry_run = is_dry_run;
    return status;
}

int ht_array_run_verify(struct ht_array_run *array, halotile_job *job, double run_seconds,
                        struct ht_verification_progress *progress)
{
    const struct ht_plan *plan = &array->stream.plan;
    /* Each sample of another rank's part of a reduction would read the whole stack again. */
    const bool checks_own_region = job->settings.write.shard.count ||
                                   (job->settings.run.verify_region_count == HT_REGIONS_DEFAULT &&
                                    ht_spec_has_step(&job->settings.graph, HT_STEP_BIT(REDUCE)));
    const struct ht_output_verification verification = {
        .graph = &array->set.graph,
        .inputs = array->set.sources,
        .output = array->output->read_back,
        .domain = checks_own_region
                      ? array->output->region
                      : ht_region_from_shape(ht_layout_get_shape(&array->set.output_layout)),
        .band = plan->band,
        .region_count = job->settings.run.verify_region_count,
        .run_seconds = run_seconds,
        .thread_count = plan->thread_count,
        .budget_bytes = plan->budget_bytes,
        .ceiling_bytes = ht_job_get_max_verification_bytes(job),
        .get_device_name = ht_band_stream_get_device_name,
        .user = &array->stream,
        .progress = progress};
    return ht_region_count_elements(verification.domain) == 0
               ? HT_OK
               : ht_verify_output(&verification, &array->verification, &job->error);
}

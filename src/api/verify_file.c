/* verify: checks a finished file against the recipe that it stores. */
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "src/api/job.h"
#include "src/api/recipe_inputs.h"
#include "src/api/report.h"
#include "src/api/stages.h"
#include "src/options/table.h"

static const size_t max_default_budget_bytes = (size_t)512 << 20;

struct run {
    halotile_job *job;
    struct ht_read_options output_options;
    struct ht_input *output;
    struct ht_parsed_recipe recipe;
    struct ht_input_set set;
    const char *uncertain_file; /* nullptr, or an input whose inode or ctime has changed */
    struct ht_verification_result result;
};

static int rebuild_graph(struct run *run, struct ht_error *err)
{
    char *text = nullptr;
    int status = ht_output_read_recipe(run->output, &text, err);
    if (status == HT_OK)
        status = ht_recipe_parse(text, run->output->file, &run->recipe, err);
    free(text);
    if (status == HT_OK)
        status = ht_open_recipe_inputs(&run->recipe, run->output, &run->job->settings, &run->set,
                                       &run->uncertain_file, err);
    if (status == HT_OK)
        status = ht_input_set_resolve_layout(&run->set, &run->recipe.settings, err);
    return status == HT_OK ? ht_input_set_build_graph(&run->set, &run->recipe.settings, err)
                           : status;
}

/* Only the recipe says which axes were filtered. */
static int align_output(struct run *run, struct ht_error *err)
{
    struct ht_input *output = run->output;
    const struct ht_layout *layout = &run->set.output_layout;
    if (!ht_layouts_have_same_dims(&output->layout, layout) ||
        output->source.encoding.dtype != ht_input_set_get_output_encoding(&run->set)->dtype)
        return ht_fail(err, HT_FAILED,
                       "%s does not have the shape and type that its recipe gives; make it again",
                       output->file);
    if (ht_layouts_have_same_axes(&output->layout, layout))
        return HT_OK;
    run->output = nullptr;
    const int status = ht_reopen_input(output, &run->output_options, layout, &run->output, err);
    ht_input_close(output);
    return status;
}

static int verify_regions(struct run *run, struct ht_error *err)
{
    const struct ht_run_options *options = &run->job->settings.run;
    const struct ht_resource_limits limits = ht_job_get_resource_limits(run->job);
    const struct ht_shape shape = ht_layout_get_shape(&run->set.output_layout);
    /* Samples cannot tell an edit of one element from a chmod. */
    const bool must_check_all =
        run->uncertain_file && options->verify_region_count == HT_REGIONS_DEFAULT;
    const struct ht_output_verification verification = {
        .graph = &run->set.graph,
        .inputs = run->set.sources,
        .output = &run->output->source,
        .domain = ht_region_from_shape(shape),
        .band = shape,
        .region_count = must_check_all ? HT_REGIONS_ALL : options->verify_region_count,
        .thread_count = limits.thread_count,
        .ceiling_bytes = ht_job_get_max_verification_bytes(run->job),
        .budget_bytes = options->memory_bytes
                            ? options->memory_bytes
                            : ht_min_size(max_default_budget_bytes, limits.memory_bytes / 2)};
    const int status = ht_verify_output(&verification, &run->result, err);
    if (status != HT_MISMATCH || !must_check_all)
        return status;
    __atomic_store_n(&err->status, HT_OK, __ATOMIC_SEQ_CST);
    return ht_fail(err, HT_FAILED,
                   "%s: its input %s may have changed: the inode or ctime differs, and the output "
                   "no longer agrees with it; make it again",
                   run->output->file, run->uncertain_file);
}

static struct ht_read_options get_output_options(const halotile_job *job)
{
    struct ht_read_options options = ht_cf_read_options;
    options.memory_bytes = job->settings.run.memory_bytes;
    options.keeps_stored_values = true;
    return options;
}

/* Takes ownership of `output`, and adds the counts to `total`. */
static int verify_array(halotile_job *job, struct ht_input *output,
                        struct ht_verification_result *total)
{
    struct ht_error *err = &job->error;
    struct run run = {.job = job, .output_options = get_output_options(job), .output = output};
    int status = rebuild_graph(&run, err);
    if (status == HT_OK)
        status = align_output(&run, err);
    if (status == HT_OK)
        status = ht_stages_load(&run.set, job);
    if (status == HT_OK)
        status = verify_regions(&run, err);
    if (status == HT_OK)
        ht_report_add_job(job->report, &run.recipe.settings, &run.set, run.output->file,
                          run.output->dataset);
    total->region_count += run.result.region_count;
    total->element_count += run.result.element_count;
    ht_input_set_release(&run.set);
    ht_parsed_recipe_release(&run.recipe);
    ht_input_close(run.output);
    return status;
}

/* A numeric array that cannot be opened may be a damaged variable. */
static bool may_be_variable(const json_t *entry)
{
    const json_t *shape = json_object_get(entry, "shape");
    const char *type = json_string_value(json_object_get(entry, "type"));
    bool has_elements = json_array_size(shape) > 0;
    for (size_t axis = 0; axis < json_array_size(shape); axis++)
        has_elements &= json_integer_value(json_array_get(shape, axis)) > 0;
    enum ht_dtype dtype;
    return !json_is_true(json_object_get(entry, "is_coordinate")) && type &&
           (strcmp(type, "unknown") == 0 || (has_elements && ht_find_dtype(type, &dtype)));
}

/* Verifies each array that has a recipe, and returns how many do. An array that cannot be opened
 * is an error of `open_error`. */
static int verify_variables(halotile_job *job, struct ht_input_spec spec,
                            struct ht_verification_result *total, struct ht_error *open_error)
{
    json_t *entries = nullptr;
    int count = 0;
    ht_describe_file(spec.file, spec.dataset, spec.options, &entries, &(struct ht_error){});
    for (size_t i = 0; ht_get_status(&job->error) == HT_OK && i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        struct ht_input *output = nullptr;
        spec.dataset = json_string_value(json_object_get(entry, "path"));
        struct ht_error error = {};
        if (!may_be_variable(entry))
            continue;
        if (ht_input_open(&spec, &output, &error) != HT_OK) {
            ht_record_error(open_error, error.status, "%s", error.message);
            continue;
        }
        char *recipe = ht_input_read_text(output, HT_RECIPE_ATTRIBUTE);
        count += recipe != nullptr;
        if (recipe)
            verify_array(job, output, total);
        else
            ht_input_close(output);
        free(recipe);
    }
    json_decref(entries);
    return count;
}

/* Without a dataset, the name means every variable that was written with the first. */
static int verify_file(halotile_job *job, const char *file, const char *dataset,
                       struct ht_verification_result *total)
{
    if (ht_output_is_shard(file))
        return ht_fail(&job->error, HT_USAGE,
                       "%s is a shard; join the shards, and verify that file", file);
    const struct ht_read_options options = get_output_options(job);
    const struct ht_input_spec spec = {.file = file, .dataset = dataset, .options = &options};
    struct ht_input *output = nullptr;
    struct ht_error error = {}, variable_error = {};
    const bool is_open = ht_input_open(&spec, &output, &error) == HT_OK;
    const bool may_have_variables =
        is_open ? !dataset && !output->metadata.native : dataset || error.status == HT_USAGE;
    const bool has_variables =
        may_have_variables && verify_variables(job, spec, total, &variable_error) > 0;
    if (is_open && !has_variables && ht_get_status(&job->error) == HT_OK)
        return verify_array(job, output, total);
    ht_input_close(output);
    if (!is_open && !has_variables)
        ht_record_error(&job->error, error.status, "%s", error.message);
    if (!is_open && variable_error.status != HT_OK)
        ht_record_error(&job->error, variable_error.status, "%s", variable_error.message);
    return ht_get_status(&job->error);
}

int halotile_verify(halotile_job *job, const char *target)
{
    if (!job)
        return HT_USAGE;
    const double start_time = omp_get_wtime();
    struct ht_verification_result total = {};
    char *file = nullptr, *dataset = nullptr;
    int status = ht_job_begin_run(job, "verify");
    if (status == HT_OK)
        status = target ? ht_split_input_name(target, &file, &dataset, &job->error)
                        : ht_fail(&job->error, HT_USAGE, "the output needs a name");
    if (status == HT_OK && verify_file(job, file, dataset, &total) == HT_OK)
        json_object_update_new(job->report,
                               json_pack("{so s{sf}}", "verified",
                                         ht_report_describe_verification(0, total), "seconds",
                                         "total", omp_get_wtime() - start_time));
    free(dataset);
    free(file);
    return ht_job_end_run(job);
}

/* filter, convert, sum and generate: each builds graphs and streams them into a new file. */
#include <omp.h>
#include <string.h>
#include <xxhash.h>

#include "io/util/file_set.h"
#include "io/util/text.h"
#include "src/api/array_run.h"
#include "src/api/communicator.h"
#include "src/api/report.h"
#include "src/api/stages.h"

/* After a failure, a checkpoint of less work than this is not worth the files that it leaves. */
static const double min_checkpoint_seconds = 10;

struct run {
    halotile_job *job;
    const char *const *input_names;
    int input_count;
    const char *output_name;

    struct ht_array_run *arrays;
    struct ht_array_run *current; /* the array that is being streamed */
    struct ht_output *output;
    json_t *omitted;
    double start_time, phase_start_time;
    struct {
        double write, verify, commit;
    } seconds;
};

static int check_operands(const struct run *run, struct ht_error *err)
{
    const halotile_job *job = run->job;
    if (!run->output_name)
        return ht_fail(err, HT_USAGE, "the output needs a name");
    if (job->settings.graph.source_kind == HT_SOURCE_SUM) {
        if (!run->input_names || run->input_count < 2)
            return ht_fail(err, HT_USAGE, "sum needs at least 2 inputs");
        if (run->input_count > HT_MAX_INPUTS)
            return ht_fail(err, HT_USAGE, "sum has %d inputs, past the limit of %d",
                           run->input_count, HT_MAX_INPUTS);
    }
    if (job->team.size > 1 && job->settings.write.shard.count > 0)
        return ht_fail(err, HT_USAGE, "--shard is for single processes; ranks share one file");
    return HT_OK;
}

static int prepare_run(struct run *run)
{
    halotile_job *job = run->job;
    struct ht_error *err = &job->error;
    int status = check_operands(run, err);
    if (status == HT_OK)
        status = ht_array_runs_create(job, run->input_names, run->input_count, run->output_name,
                                      run->omitted, &run->arrays);
    if (status == HT_OK)
        status = ht_output_prepare(&run->arrays->request.spec, &run->output, err);
    struct ht_output *output = run->output;
    for (struct ht_array_run *array = run->arrays; status == HT_OK && array; array = array->next) {
        array->output = output;
        output = output->next;
        status = ht_array_run_plan(array, job, array == run->arrays);
    }
    return status;
}

/* Equal on ranks that were given the same command and see the same files. */
static uint64_t compute_work_digest(const struct run *run)
{
    uint64_t digest = 0;
    for (const struct ht_array_run *array = run->arrays; array; array = array->next) {
        const struct ht_recipe *recipe = &array->request.recipe;
        digest =
            XXH3_64bits_withSeed(recipe->key, strlen(recipe->key), digest + recipe->reading_digest);
        for (int i = 0; i < array->set.count; i++) {
            const uint64_t stamp = ht_file_set_compute_stamp(array->set.inputs[i]->file_set);
            digest = XXH3_64bits_withSeed(&stamp, sizeof stamp, digest);
        }
    }
    return digest;
}

/* A stored band is in the journal, so it counts even if the process exits before it suspends. */
static void record_progress(void *user, int64_t done_count, int64_t total_count)
{
    const struct run *run = user;
    halotile_job *job = run->job;
    const struct ht_run_totals *totals = &run->current->stream.statistics.totals;
    if (!job->settings.write.no_resume && totals->element_count > totals->resumed_element_count)
        job->has_saved_progress = true;
    bool is_earlier = true;
    for (const struct ht_array_run *array = run->arrays; array; array = array->next) {
        const int64_t count = ht_region_count_elements(array->output->region);
        is_earlier &= array != run->current;
        done_count += is_earlier ? count : 0;
        total_count += array == run->current ? 0 : count;
    }
    if (job->progress)
        job->progress(job->progress_user, done_count, total_count);
}

/* The checkpoint holds the verification progress of the first array. */
static int verify_output(struct run *run)
{
    struct ht_array_run *first = run->arrays;
    struct ht_verification_progress progress;
    static_assert(sizeof progress <= sizeof run->output->verification);
    memcpy(&progress, run->output->verification, sizeof progress);
    int array_count = 1;
    for (const struct ht_array_run *array = first->next; array; array = array->next)
        array_count++;
    const double run_seconds = (omp_get_wtime() - run->start_time) / array_count;
    int status = ht_array_run_verify(first, run->job, run_seconds, &progress);
    /* The checkpoint counts any change as new work. */
    if ((status == HT_OK || status == HT_STOPPED) && first->verification.region_count > 0)
        memcpy(run->output->verification, &progress, sizeof progress);
    for (struct ht_array_run *array = first->next; status == HT_OK && array; array = array->next)
        status = ht_array_run_verify(array, run->job, run_seconds, nullptr);
    return status;
}

static int check_inputs_unchanged(const struct run *run, struct ht_error *err)
{
    int status = HT_OK;
    for (const struct ht_array_run *array = run->arrays; status == HT_OK && array;
         array = array->next)
        status = ht_input_set_check_unchanged(&array->set, err);
    return status;
}

/* Returns the seconds since the previous call. */
static double end_phase(struct run *run)
{
    const double start_time = run->phase_start_time;
    run->phase_start_time = omp_get_wtime();
    return run->phase_start_time - start_time;
}

/* A rank checkpoints before it waits for the others, as it may be killed during that wait. */
static int reduce_status(const struct run *run, int status)
{
    if (status != HT_OK)
        ht_output_suspend(run->output);
    return ht_communicator_reduce_status(run->job, status, 0);
}

static int stream_array(struct run *run, struct ht_array_run *array)
{
    int status = array == run->arrays ? HT_OK : ht_array_run_plan(array, run->job, true);
    if (status == HT_OK)
        status = ht_stages_load(&array->set, run->job);
    run->current = array;
    array->stream.pipeline.progress = record_progress;
    array->stream.pipeline.progress_user = run;
    return status == HT_OK ? ht_band_stream_run(&array->stream, run->job) : status;
}

static int write_region(struct run *run, struct ht_error *err)
{
    int status = run->job->team.rank == 0 ? HT_OK : ht_output_begin(run->output, err);
    end_phase(run);
    for (struct ht_array_run *array = run->arrays; status == HT_OK && array; array = array->next)
        status = stream_array(run, array);
    run->seconds.write = end_phase(run);
    if (status == HT_OK)
        status = ht_output_flush(run->output, err);
    return status == HT_OK ? check_inputs_unchanged(run, err) : status;
}

static int verify_and_commit(struct run *run, struct ht_error *err)
{
    const bool should_verify = run->job->settings.run.verify_region_count != 0;
    struct ht_source *written = nullptr;
    int status = ht_output_finalize(run->output, should_verify ? &written : nullptr, err);
    run->seconds.commit = end_phase(run);
    if (status == HT_OK && should_verify)
        status = verify_output(run);
    run->seconds.verify = end_phase(run);
    if (status == HT_OK)
        status = check_inputs_unchanged(run, err);
    return status == HT_OK ? ht_output_commit(run->output, err) : status;
}

/* Every rank gets the same status. */
static int produce_output(struct run *run, struct ht_error *err)
{
    const bool is_root = run->job->team.rank == 0;
    int status = reduce_status(run, is_root ? ht_output_begin(run->output, err) : HT_OK);
    if (status == HT_OK)
        status = reduce_status(run, write_region(run, err));
    if (status == HT_OK)
        status = reduce_status(run, is_root ? verify_and_commit(run, err) : HT_OK);
    if (status == HT_OK)
        run->seconds.commit += end_phase(run);
    else
        ht_output_suspend(run->output);
    return status;
}

static void report_plan(const struct run *run)
{
    const struct ht_band_stream *stream = &run->arrays->stream;
    json_t *report = run->job->report, *omitted = json_array(), *unused;
    for (const struct ht_array_run *array = run->arrays; array; array = array->next) {
        json_t *entry = ht_report_add_job(report, &array->request.settings, &array->set,
                                          run->output->file, array->output->dataset);
        if (array->request.units)
            json_object_set_new(entry, "units", ht_json_from_text(array->request.units));
    }
    const char *text;
    json_object_foreach (run->omitted, text, unused)
        json_array_append_new(omitted, ht_json_from_text(text));
    json_object_set_new(report, "not_carried", omitted);
    json_object_set_new(report, "dry_run", json_boolean(run->job->settings.dry_run));
    json_t *plan = ht_report_describe_plan(&stream->plan, &stream->devices, stream->gpus_may_join);
    json_object_set_new(plan, "stages_input", json_boolean(stream->staging));
    json_object_set_new(report, "plan", plan);
}

/* `devices` has room for HT_MAX_DEVICES. */
static struct ht_run_statistics sum_statistics(const struct run *run,
                                               struct ht_device_statistics *devices)
{
    struct ht_run_statistics sum = {.devices = devices};
    for (const struct ht_array_run *array = run->arrays; array; array = array->next) {
        const struct ht_run_statistics *statistics = &array->stream.statistics;
        ht_run_totals_add(&sum.totals, &statistics->totals);
        for (int i = 0; i < statistics->device_count; i++)
            ht_run_statistics_add_device(&sum, &statistics->devices[i]);
    }
    return sum;
}

/* The report's own counts and range are those of the first array. */
static struct ht_verification_result report_arrays(const struct run *run)
{
    json_t *report = run->job->report;
    struct ht_verification_result verified = {};
    int64_t decoded_count = 0;
    size_t index = 0;
    for (const struct ht_array_run *array = run->arrays; array; array = array->next, index++) {
        const struct ht_value_encoding *encoding = ht_input_set_get_output_encoding(&array->set);
        if (array->output->has_statistics && index == 0)
            ht_report_add_values(report, &array->output->statistics, encoding);
        if (array->output->has_statistics && run->arrays->next)
            ht_report_add_values(json_array_get(json_object_get(report, "outputs"), index),
                                 &array->output->statistics, encoding);
        verified.region_count += array->verification.region_count;
        verified.element_count += array->verification.element_count;
        for (int i = 0; i < array->set.count; i++) {
            const struct ht_source *source = &array->set.inputs[i]->source;
            decoded_count +=
                source->count_decoded_chunks ? source->count_decoded_chunks(source) : 0;
        }
    }
    /* The statistics of a reduction count the missing elements of the reduced array. */
    if (ht_spec_has_step(&run->job->settings.graph, HT_STEP_BIT(REDUCE))) {
        json_object_del(report, "missing_in");
        while (index-- > 0)
            json_object_del(json_array_get(json_object_get(report, "outputs"), index),
                            "missing_in");
    }
    json_object_set_new(report, "chunks_decoded", json_integer(decoded_count));
    return verified;
}

static void report_results(const struct run *run)
{
    const typeof(run->seconds) *seconds = &run->seconds;
    const double total_seconds = omp_get_wtime() - run->start_time;
    const char *restart_reason = run->output->restart_reason;
    struct ht_device_statistics devices[HT_MAX_DEVICES];
    const struct ht_run_statistics statistics = sum_statistics(run, devices);
    const struct ht_run_totals totals = ht_communicator_report_statistics(run->job, &statistics);
    json_object_update_new(
        run->job->report,
        json_pack("{so s{sf sf sf sf sf} so*}", "verified",
                  ht_report_describe_verification(totals.verified_band_count, report_arrays(run)),
                  "seconds", "total", total_seconds, "open",
                  total_seconds - seconds->write - seconds->verify - seconds->commit, "stream",
                  seconds->write, "verify", seconds->verify, "commit", seconds->commit,
                  "restart_reason", *restart_reason ? ht_json_from_text(restart_reason) : nullptr));
}

static int execute_run(struct run *run)
{
    halotile_job *job = run->job;
    for (struct ht_array_run *array = run->arrays; run->output->is_finished && array;
         array = array->next) {
        struct ht_run_totals *totals = &array->stream.statistics.totals;
        totals->element_count = totals->resumed_element_count =
            ht_region_count_elements(array->output->region);
    }
    const int status = run->output->is_finished ? HT_OK : produce_output(run, &job->error);
    if (status == HT_OK)
        report_results(run);
    if (status == HT_STOPPED)
        job->has_saved_progress =
            ht_communicator_reduce_any(job, ht_output_suspend(run->output) == HT_SAVED_NEW_WORK);
    return status;
}

static bool should_keep_checkpoint(const struct run *run, int status)
{
    struct ht_error ignored = {};
    bool is_worth_keeping = run->seconds.write > min_checkpoint_seconds;
    for (const struct ht_array_run *array = run->arrays; array; array = array->next)
        is_worth_keeping |= array->stream.statistics.totals.resumed_element_count > 0 ||
                            ht_run_statistics_has_failed_device(&array->stream.statistics);
    return status == HT_STOPPED || (status == HT_FAILED && is_worth_keeping &&
                                    check_inputs_unchanged(run, &ignored) == HT_OK);
}

/* `source_name` is as ht_find_source_kind takes it. */
static int write_file(halotile_job *job, const char *command, const char *source_name,
                      const char *const *input_names, int input_count, const char *output_name)
{
    if (!job)
        return HT_USAGE;
    struct run run = {.job = job,
                      .input_names = input_names,
                      .omitted = json_object(),
                      .input_count = input_count,
                      .output_name = output_name,
                      .start_time = omp_get_wtime()};
    enum ht_source_kind *kind = &job->settings.graph.source_kind;
    const bool is_known = ht_find_source_kind(source_name, kind) &&
                          (strcmp(command, "generate") == 0) == (*kind >= HT_SOURCE_RANDOM);
    int status = ht_job_begin_run(job, command);
    if (!is_known)
        status = ht_fail(&job->error, HT_USAGE, "generate makes the patterns random and julia");
    if (status == HT_OK)
        status = prepare_run(&run);
    if (status == HT_OK)
        status = ht_communicator_reduce_status(job, HT_OK, compute_work_digest(&run));
    else
        ht_communicator_reduce_status(job, status, 0);
    if (status == HT_OK)
        report_plan(&run);
    if (status == HT_OK && !job->settings.dry_run)
        status = execute_run(&run);
    job->committed = status == HT_OK;
    *kind = HT_SOURCE_INPUT;

    ht_output_free(run.output, should_keep_checkpoint(&run, status));
    ht_array_runs_free(run.arrays);
    json_decref(run.omitted);
    return ht_job_end_run(job);
}

int halotile_filter_file(halotile_job *job, const char *source, const char *target)
{
    return write_file(job, "filter", "filter", &source, 1, target);
}

int halotile_convert(halotile_job *job, const char *source, const char *target)
{
    return write_file(job, "convert", "convert", &source, 1, target);
}

int halotile_sum(halotile_job *job, const char *const *sources, int count, const char *target)
{
    return write_file(job, "sum", "sum", sources, count, target);
}

int halotile_generate(halotile_job *job, const char *pattern, const char *target)
{
    return write_file(job, "generate", pattern, nullptr, 0, target);
}

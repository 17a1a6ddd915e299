#include "src/api/job.h"

#include <stdlib.h>

#include "kernels/core/threads.h"
#include "src/api/report.h"

const char *halotile_version(void)
{
    return HALOTILE_VERSION;
}

halotile_job *halotile_new(void)
{
    halotile_job *job = calloc(1, sizeof *job);
    if (job) {
        ht_settings_init(&job->settings);
        job->team = (struct halotile_team){.size = 1, .node_size = 1, .core_sharers = 1};
    }
    return job;
}

void halotile_free(halotile_job *job)
{
    if (!job)
        return;
    free(job->report_text);
    json_decref(job->report);
    free(job->gather_buffer);
    ht_settings_release(&job->settings);
    free(job);
}

static int get_setup_status(const halotile_job *job)
{
    return job ? ht_get_status(&job->setup_error) : HT_USAGE;
}

static int set_text(halotile_job *job, const char *name, const char *value,
                    enum ht_repeat_policy policy)
{
    if (job && get_setup_status(job) == HT_OK)
        ht_settings_set_text(&job->settings, name, value, policy, &job->setup_error);
    return get_setup_status(job);
}

int halotile_set(halotile_job *job, const char *name, const char *value)
{
    return set_text(job, name, value, HT_REPEAT_REPLACES);
}

int halotile_set_once(halotile_job *job, const char *name, const char *value)
{
    return set_text(job, name, value, HT_REPEAT_MUST_AGREE);
}

int halotile_set_weights_3d(halotile_job *job, const char *name, const double *weights,
                            int64_t frames, int64_t rows, int64_t cols)
{
    if (job && get_setup_status(job) == HT_OK)
        ht_settings_set_weights_3d(&job->settings, name, weights, frames, rows, cols,
                                   &job->setup_error);
    return get_setup_status(job);
}

int halotile_set_weights(halotile_job *job, const char *name, const double *weights, int64_t rows,
                         int64_t cols)
{
    return halotile_set_weights_3d(job, name, weights, 0, rows, cols);
}

const char *halotile_message(const halotile_job *job)
{
    if (!job)
        return "the job is NULL";
    if (ht_get_status(&job->setup_error))
        return job->setup_error.message;
    if (ht_get_status(&job->error) != HT_STOPPED || job->error.message[0])
        return job->error.message;
    return job->has_saved_progress
               ? "stopped before the end; run the same command again to resume"
               : "stopped before the end, with no new work saved; run the same command again";
}

int halotile_saved_progress(const halotile_job *job)
{
    return job && job->has_saved_progress;
}

const char *halotile_report(halotile_job *job)
{
    if (job && !job->report_text)
        job->report_text = ht_report_serialize(job->report);
    return job && job->report_text ? job->report_text : "{}";
}

void halotile_on_progress(halotile_job *job, halotile_progress_fn *callback, void *user)
{
    if (job) {
        job->progress = callback;
        job->progress_user = user;
    }
}

void halotile_cancel(halotile_job *job)
{
    if (job) {
        __atomic_store_n(&job->is_cancelled, true, __ATOMIC_SEQ_CST);
        ht_request_stop(&job->error);
    }
}

int ht_job_begin_run(halotile_job *job, const char *command)
{
    const struct ht_settings *settings = &job->settings;
    struct ht_error *err = &job->error;
    ht_threads_guard_forks();
    job->caller_environment = ht_use_standard_arithmetic();
    free(job->report_text);
    json_decref(job->report);
    job->report_text = nullptr;
    job->report = ht_is_array_command(command)
                      ? nullptr
                      : json_pack("{si ss}", "report_version", 1, "command", command);
    job->committed = job->has_saved_progress = false;

    err->message[0] = '\0';
    __atomic_store_n(&err->status, HT_OK, __ATOMIC_SEQ_CST);
    if (ht_get_status(&job->setup_error)) {
        ht_record_error(err, ht_get_status(&job->setup_error), "%s", job->setup_error.message);
    } else if (ht_settings_check_usage(settings, command, err) == HT_OK) {
        ht_report_check_file(settings->report_file, err);
        ht_report_check_file(settings->trace_file, err);
        ht_report_check_distinct_paths(settings->report_file, settings->trace_file, err);
    }
    if (__atomic_load_n(&job->is_cancelled, __ATOMIC_SEQ_CST))
        ht_request_stop(err);
    return ht_get_status(err);
}

int ht_job_end_run(halotile_job *job)
{
    struct ht_error *err = &job->error;
    if (job->committed)
        __atomic_store_n(&err->status, HT_OK, __ATOMIC_SEQ_CST);
    int status = job->committed ? HT_OK : ht_get_status(err);
    if (status == HT_OK && job->report && job->settings.report_file && job->team.rank == 0)
        status = ht_report_save(job->settings.report_file, job->report, err);
    job->has_saved_progress = job->has_saved_progress && status == HT_STOPPED;
    __atomic_store_n(&job->is_cancelled, false, __ATOMIC_SEQ_CST);
    fesetenv(&job->caller_environment);
    return status;
}

int ht_job_open_input(halotile_job *job, const char *name, struct ht_input **input)
{
    return ht_open_input_by_name(name, &job->settings.read, input, &job->error);
}

struct ht_resource_limits ht_job_get_resource_limits(const halotile_job *job)
{
    struct ht_resource_limits limits = ht_get_resource_limits(
        job->team.node_size, job->team.core_sharers, job->settings.write.shard.count > 0);
    if (job->settings.run.thread_count)
        limits.thread_count = job->settings.run.thread_count;
    return limits;
}

size_t ht_job_get_max_verification_bytes(const halotile_job *job)
{
    return job->settings.run.memory_bytes ? 0 : ht_job_get_resource_limits(job).memory_bytes / 2;
}

/* The lower layers define these values themselves, since they do not include the public header. */
static_assert((int)HT_FAILED == HALOTILE_FAILED && (int)HT_USAGE == HALOTILE_USAGE &&
              (int)HT_MISMATCH == HALOTILE_MISMATCH && (int)HT_STOPPED == HALOTILE_STOPPED);

/* The state of a job, for the library's entry points. */
#ifndef HT_SRC_API_JOB_H
#define HT_SRC_API_JOB_H

#include <fenv.h>
#include <jansson.h>

#include "scheduler/device/limits.h"
#include "src/halotile.h"
#include "src/options/settings.h"

struct halotile_job {
    struct ht_settings settings;

    struct halotile_team team;
    /* Allocated with the team, so that no rank can fail to take part in a collective call. */
    void *gather_buffer;
    halotile_progress_fn *progress;
    void *progress_user;

    struct ht_error setup_error; /* from halotile_set; it fails every run */
    struct ht_error error;       /* of the current run; halotile_cancel records into it */
    bool is_cancelled;           /* atomic */
    bool committed;              /* the run's output has its final name, so a stop is too late */
    _Atomic bool has_saved_progress; /* the run has checkpointed new work */
    fenv_t caller_environment;

    json_t *report; /* an object that the run adds to */
    char *report_text;
};

/* These bracket every run. The first checks the settings against `command`, which is a command's
 * name or an HT_COMMAND_ constant. Call the second even if the first fails: it writes the report
 * file and returns the run's status. */
int ht_job_begin_run(halotile_job *job, const char *command);
int ht_job_end_run(halotile_job *job);

/* Opens "FILE" or "FILE:/dataset" under the job's read options. */
int ht_job_open_input(halotile_job *job, const char *name, struct ht_input **input);

/* The process's resource limits, with --threads applied. */
struct ht_resource_limits ht_job_get_resource_limits(const halotile_job *job);

/* The memory that verification may use if it cannot keep to its budget; 0 under --memory. */
size_t ht_job_get_max_verification_bytes(const halotile_job *job);

/* Plans and runs `graph` over `domain` on the job's devices, with progress and band verification.
 */
int ht_job_process_bands(halotile_job *job, const struct ht_graph *graph,
                         struct ht_source *const *sources, struct ht_sink *sink,
                         struct ht_region domain);

#endif

#include <omp.h>
#include <stdlib.h>

#include "io/util/text.h"
#include "src/api/job.h"
#include "src/api/report.h"

static int join_shards(halotile_job *job, const char *file, const char *dataset)
{
    const double start_time = omp_get_wtime();
    const struct ht_join_spec spec = {.file = file,
                                      .dataset = dataset,
                                      .options = job->settings.write,
                                      .memory_bytes = job->settings.run.memory_bytes,
                                      .trusts_shards = job->settings.run.verify_region_count == 0,
                                      .threads = ht_job_get_resource_limits(job).thread_count,
                                      .has_saved_progress = &job->has_saved_progress};
    struct ht_join_result result;
    const int status = ht_output_join(&spec, &result, &job->error);
    json_object_update_new(job->report,
                           json_pack("{s{so} si s{sf}}", "output", "file", ht_json_from_text(file),
                                     "shards", result.shard_count, "seconds", "total",
                                     omp_get_wtime() - start_time));
    if (result.has_statistics)
        ht_report_add_values(job->report, &result.statistics, &result.encoding);
    job->has_saved_progress = result.saved_work == HT_SAVED_NEW_WORK;
    return status;
}

int halotile_join(halotile_job *job, const char *target)
{
    if (!job)
        return HT_USAGE;
    char *file = nullptr, *dataset = nullptr;
    int status = ht_job_begin_run(job, "join");
    if (status == HT_OK)
        status = target ? ht_split_input_name(target, &file, &dataset, &job->error)
                        : ht_fail(&job->error, HT_USAGE, "the output needs a name");
    if (status == HT_OK)
        status = ht_report_check_distinct_paths(job->settings.report_file, file, &job->error);
    job->committed = status == HT_OK && join_shards(job, file, dataset) == HT_OK;
    free(dataset);
    free(file);
    return ht_job_end_run(job);
}

#include "src/bench/bench.h"
#include "src/api/job.h"

int halotile_bench(halotile_job *job, const char *study)
{
    if (!job)
        return HT_USAGE;
    if (ht_job_begin_run(job, "bench") == HT_OK)
        ht_bench_run(&job->settings, study, job->report, &job->error);
    return ht_job_end_run(job);
}

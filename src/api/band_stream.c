#include "src/api/band_stream.h"

#include <stdlib.h>

#include "scheduler/plan/time.h"
#include "scheduler/verify/verify.h"
#include "src/api/report.h"

static struct ht_gpu_partition get_gpu_partition(const halotile_job *job)
{
    /* Slurm may already have given each task GPUs of its own. */
    if (job->team.node_size > 1 && !getenv("SLURM_GPUS_PER_TASK"))
        return (struct ht_gpu_partition){ht_get_gpu_backend(), job->team.node_rank,
                                         job->team.node_size};
    return (struct ht_gpu_partition){ht_get_gpu_backend(), 0, 1};
}

static int select_devices(struct ht_band_stream *stream, halotile_job *job,
                          struct ht_plan_request *request)
{
    const char *names = job->settings.run.devices;
    const struct ht_gpu_partition partition = get_gpu_partition(job);
    const int status =
        ht_resolve_devices(names ? names : "cpu", partition, &stream->devices, &job->error);
    request->gpu_count = stream->devices.gpu_count;
    request->gpu_memory_bytes = stream->devices.gpu_memory_bytes;
    if (status != HT_OK || names ||
        !ht_plan_should_use_gpus(request, ht_estimate_gpu_startup_seconds()))
        return status;
    request->gpu_count = (int)ht_ceil_div(ht_estimate_gpu_count(), partition.rank_count);
    stream->gpus_may_join = request->gpu_count > 0;
    if (stream->gpus_may_join && !job->settings.dry_run)
        stream->gpu_initializer = ht_gpu_initializer_start(partition);
    return HT_OK;
}

static int plan_stream(struct ht_band_stream *stream, halotile_job *job,
                       const struct ht_graph *graph, struct ht_source *const *sources,
                       struct ht_sink *sink, struct ht_region domain, const char *output_file)
{
    const struct ht_run_options *options = &job->settings.run;
    const struct ht_resource_limits limits = ht_job_get_resource_limits(job);
    /* Zeroing the whole stream, with its device list, would slow calls on small arrays. */
    stream->devices.count = stream->devices.gpu_count = 0;
    stream->devices.gpu_memory_bytes = 0;
    stream->gpus_may_join = false;
    stream->gpu_initializer = nullptr;
    stream->statistics = (struct ht_run_statistics){};
    stream->staging = nullptr;
    struct ht_resources *resources = &stream->resources;
    *resources = (struct ht_resources){
        .devices = &stream->devices,
        .thread_count = limits.thread_count,
        .budget_bytes = options->memory_bytes,
        .available_bytes = limits.memory_bytes,
        .output_file = output_file,
        .verifies_bands = options->verify_region_count != 0,
        .verifies_output = output_file && options->verify_region_count != 0,
        .has_default_verification = options->verify_region_count == HT_REGIONS_DEFAULT};
    struct ht_plan_request request;
    ht_pipeline_make_request(resources, graph, sources, sink, domain, &request);
    request.band_rows = options->band_rows;
    int status = select_devices(stream, job, &request);
    resources->gpu_count = request.gpu_count;
    resources->gpu_initializer = stream->gpu_initializer;
    if (status == HT_OK)
        status = ht_plan_with_staging(resources, &request, 1, &sources, &stream->staging,
                                      &stream->plan, &job->error);
    if (status != HT_OK)
        return status;

    stream->pipeline =
        (struct ht_pipeline){.graph = graph,
                             .plan = &stream->plan,
                             .sources = sources,
                             .sinks = {sink},
                             .devices = &stream->devices,
                             .gpu_initializer = stream->gpu_initializer,
                             .max_prefault_bytes = (int64_t)(limits.memory_bytes / 16),
                             .verifies_bands = resources->verifies_bands,
                             .collects_statistics = output_file != nullptr,
                             .records_band_times = job->settings.trace_file != nullptr,
                             .progress = job->progress,
                             .progress_user = job->progress_user,
                             .resources = resources};
    return ht_pipeline_plan_sources(&stream->pipeline, &stream->plan, &job->error);
}

int ht_band_stream_plan_output(struct ht_band_stream *stream, halotile_job *job,
                               const struct ht_graph *graph, struct ht_source *const *sources,
                               struct ht_output *output)
{
    return plan_stream(stream, job, graph, sources, &output->sink, output->region, output->file);
}

int ht_band_stream_run(struct ht_band_stream *stream, halotile_job *job)
{
    int status = ht_pipeline_run(&stream->pipeline, &stream->statistics, &job->error);
    if (status == HT_OK && job->settings.trace_file && job->team.rank == 0) {
        json_t *trace = ht_report_build_trace(&stream->plan, &stream->statistics);
        status = ht_report_save(job->settings.trace_file, trace, &job->error);
        json_decref(trace);
    }
    return status;
}

void ht_band_stream_release(struct ht_band_stream *stream)
{
    ht_staging_free(stream->staging);
    stream->staging = nullptr;
    ht_run_statistics_release(&stream->statistics);
    ht_gpu_initializer_release(stream->gpu_initializer);
    stream->gpu_initializer = nullptr;
}

const char *ht_band_stream_get_device_name(const void *user, int64_t frame, int64_t row,
                                           int64_t col)
{
    const struct ht_band_stream *stream = user;
    const struct ht_region element = {{frame, 1}, {row, 1}, {col, 1}};
    if (ht_region_count_elements(ht_region_intersect(element, stream->plan.domain)) == 0)
        return "another rank";
    const int device =
        stream->statistics.band_device_numbers[ht_plan_find_band(&stream->plan, frame, row, col)];
    return device ? stream->statistics.devices[device - 1].device.name : "an earlier run";
}

int ht_job_process_bands(halotile_job *job, const struct ht_graph *graph,
                         struct ht_source *const *sources, struct ht_sink *sink,
                         struct ht_region domain)
{
    struct ht_band_stream stream;
    int status = plan_stream(&stream, job, graph, sources, sink, domain, nullptr);
    if (status == HT_OK)
        status = ht_band_stream_run(&stream, job);
    ht_band_stream_release(&stream);
    return status;
}

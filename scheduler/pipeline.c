#include "scheduler/pipeline.h"

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/core/threads.h"
#include "scheduler/segment.h"
#include "scheduler/verify/verify.h"
#include "scheduler/worker.h"

struct run {
    const struct ht_pipeline *pipeline;
    struct ht_dispatcher *dispatcher;
    struct ht_error *err;
    struct ht_segment segment;
    atomic_llong next_band, prefaulted_bytes;
    /* nullptr unless the plan has a `max_read_span`. For each worker, 1 + the band that it reads,
     * or 0. */
    atomic_llong *reading_bands;
    int64_t reported_count; /* of elements, in the last call of `progress` */
    atomic_int started_gpu_count;
    pthread_mutex_t totals_lock;
    struct ht_run_statistics *statistics;
};

static void report_progress(struct run *run, int64_t done_count)
{
    const struct ht_pipeline *pipeline = run->pipeline;
    run->reported_count = ht_max(run->reported_count, done_count);
    if (pipeline->progress)
        pipeline->progress(pipeline->progress_user, run->reported_count,
                           ht_region_count_elements(pipeline->plan->domain));
}

static void add_totals(struct run *run, const struct ht_run_totals *band)
{
    pthread_mutex_lock(&run->totals_lock);
    ht_run_totals_add(&run->statistics->totals, band);
    report_progress(run, run->statistics->totals.element_count);
    pthread_mutex_unlock(&run->totals_lock);
}

/* The earliest band that is being read never waits. */
static void begin_reading(struct run *run, struct ht_worker *worker, int64_t index)
{
    enum { SLEEP_MICROSECONDS = 100 };
    const struct ht_plan *plan = run->pipeline->plan;
    worker->read_flag = &run->reading_bands[worker->record.worker_index];
    *worker->read_flag = 1 + index;
    for (int other = 0; other < plan->worker_count; other++)
        for (int64_t band; (band = run->reading_bands[other] - 1) >= 0 &&
                           band + plan->max_read_span <= index && !ht_get_status(run->err);)
            usleep(SLEEP_MICROSECONDS);
}

static bool process_region(struct run *run, struct ht_worker *worker, int64_t index,
                           struct ht_region region)
{
    const int64_t remaining_count = ht_plan_count_bands(run->pipeline->plan) - run->next_band;
    if (run->reading_bands)
        begin_reading(run, worker, index);
    if (ht_worker_process_band(worker, region, remaining_count) != HT_OK)
        return false;
    run->statistics->band_device_numbers[index] = (uint8_t)(1 + worker->device_number);
    if (run->statistics->records)
        run->statistics->records[index] = worker->record;
    add_totals(run, &worker->totals);
    return true;
}

/* A resumed run computes only the parts of a band that the sink lacks. */
static void process_band(struct run *run, struct ht_worker *worker, int64_t index)
{
    struct ht_sink *sink = run->pipeline->sinks[0];
    const struct ht_region band = ht_plan_get_band(run->pipeline->plan, index);
    if (!sink->find_pending_region) {
        process_region(run, worker, index, band);
        return;
    }
    int64_t resumed_count = ht_region_count_elements(band);
    for (struct ht_region pending; sink->find_pending_region(sink, band, &pending);) {
        if (!process_region(run, worker, index, pending))
            return;
        resumed_count -= ht_region_count_elements(pending);
    }
    if (resumed_count > 0)
        add_totals(run, &(struct ht_run_totals){.element_count = resumed_count,
                                                .resumed_element_count = resumed_count});
}

static bool are_gpus_starting(const struct run *run)
{
    const struct ht_gpu_initializer *initializer = run->pipeline->gpu_initializer;
    return run->started_gpu_count < run->pipeline->devices->gpu_count ||
           (initializer && ht_gpu_initializer_is_running(initializer));
}

/* Driver initialization takes tenths of a second, during which the other threads prefault the sink.
 */
static void start_gpus(struct run *run, int thread)
{
    const struct ht_pipeline *pipeline = run->pipeline;
    if (pipeline->plan->forwards_input)
        return;
    for (int i = thread; i < pipeline->devices->count; i += omp_get_num_threads()) {
        const struct ht_device *device = &pipeline->devices->devices[i];
        if (device->is_gpu) {
            struct ht_error ignored = {}; /* open_slot reports the same error */
            device->backend->start_device(device->index, &ignored);
            run->started_gpu_count++;
        }
    }
    struct ht_sink *sink = pipeline->sinks[0];
    while (sink->prefault && are_gpus_starting(run) && !ht_get_status(run->err) &&
           run->prefaulted_bytes < pipeline->max_prefault_bytes) {
        const int64_t bytes = sink->prefault(sink);
        if (bytes == 0)
            break;
        run->prefaulted_bytes += bytes;
    }
}

/* Takes the next band, or the next run of bands. The count is 0 when none is left. */
static struct ht_interval take_bands(struct run *run)
{
    const struct ht_plan *plan = run->pipeline->plan;
    for (long long first = run->next_band; first < run->segment.end;) {
        const int64_t end = ht_min(ht_plan_get_run_end(plan, first), run->segment.end);
        if (atomic_compare_exchange_weak(&run->next_band, &first, end))
            return (struct ht_interval){first, end - first};
    }
    return (struct ht_interval){};
}

static void run_worker(struct run *run, int worker_index)
{
    struct ht_worker worker;
    ht_worker_open(&worker, worker_index, run->pipeline, run->dispatcher, run->err);
    for (struct ht_interval bands; !ht_get_status(run->err) && (bands = take_bands(run)).count > 0;)
        for (int64_t i = 0; i < bands.count && !ht_get_status(run->err); i++)
            process_band(run, &worker, bands.start + i);
    ht_worker_close(&worker);
}

static void run_thread(void *user, int thread)
{
    struct run *run = user;
    start_gpus(run, thread);
    if (thread < run->pipeline->plan->worker_count)
        run_worker(run, thread);
}

static void set_source_caches(const struct ht_pipeline *pipeline, bool is_enabled)
{
    for (int i = 0; i < pipeline->graph->input_count; i++)
        if (pipeline->sources[i]->set_cache)
            pipeline->sources[i]->set_cache(pipeline->sources[i],
                                            is_enabled ? pipeline->plan->cache_bytes[i] : 0);
}

/* The passes of derived sources are nearly all of a segment's work. */
static void report_pass_progress(void *user, double fraction)
{
    struct run *run = user;
    report_progress(run, run->statistics->totals.element_count +
                             (int64_t)(0.9 * fraction * (double)run->segment.pending_count));
}

static int prepare_sources(struct run *run, struct ht_run_statistics *passes)
{
    if (!passes->devices && !ht_run_statistics_allocate(passes, 1, HT_MAX_DEVICES, false))
        return ht_fail_out_of_memory(run->err);
    struct ht_resources resources = *run->pipeline->resources;
    resources.statistics = passes;
    resources.progress = report_pass_progress;
    resources.progress_user = run;
    return ht_segment_prepare_sources(run->pipeline, run->segment, resources, run->err);
}

/* The pass wrote no element of the output. Its devices are among those of `sum`. */
static void add_pass_statistics(struct ht_run_statistics *sum, const struct ht_run_statistics *pass)
{
    sum->totals.bytes_read += pass->totals.bytes_read;
    sum->totals.verified_band_count += pass->totals.verified_band_count;
    for (int phase = 0; phase < HT_PHASE_COUNT; phase++)
        sum->totals.phase_seconds[phase] += pass->totals.phase_seconds[phase];
    for (int i = 0; i < pass->device_count; i++)
        ht_run_statistics_add_device(sum, &pass->devices[i]);
}

int ht_pipeline_run(const struct ht_pipeline *pipeline, struct ht_run_statistics *statistics,
                    struct ht_error *err)
{
    const int64_t band_count = ht_plan_count_bands(pipeline->plan);
    const int max_device_count =
        pipeline->gpu_initializer ? HT_MAX_DEVICES : pipeline->devices->count;
    *statistics = (struct ht_run_statistics){};
    if (band_count == 0)
        return ht_get_status(err);
    if (!ht_run_statistics_allocate(statistics, band_count, max_device_count,
                                    pipeline->records_band_times))
        return ht_fail_out_of_memory(err);

    struct run run = {.pipeline = pipeline,
                      .dispatcher =
                          ht_dispatcher_create(pipeline->devices, pipeline->gpu_initializer,
                                               pipeline->graph, pipeline->plan),
                      .err = err,
                      .totals_lock = PTHREAD_MUTEX_INITIALIZER,
                      .statistics = statistics};
    if (!run.dispatcher)
        return ht_fail_out_of_memory(err);
    if (pipeline->plan->max_read_span > 0) /* without it, the run only decodes more */
        run.reading_bands = calloc((size_t)pipeline->plan->worker_count, sizeof *run.reading_bands);
    struct ht_run_statistics passes = {};
    while (run.segment.end < band_count && ht_get_status(err) == HT_OK) {
        run.next_band = run.segment.end;
        run.segment = ht_find_segment(pipeline, run.segment.end);
        if (run.segment.pending_count > 0 && prepare_sources(&run, &passes) != HT_OK)
            break;
        set_source_caches(pipeline, true);
        ht_threads_run(pipeline->plan->thread_count, run_thread, &run);
        set_source_caches(pipeline, false);
    }
    statistics->device_count = ht_dispatcher_close(run.dispatcher, statistics->devices);
    free(run.reading_bands);
    add_pass_statistics(statistics, &passes);
    ht_run_statistics_release(&passes);
    if (pipeline->gpu_initializer)
        ht_gpu_initializer_report_failures(pipeline->gpu_initializer, statistics);
    return ht_get_status(err);
}

size_t ht_pipeline_get_thread_bytes(const struct ht_graph *graph, struct ht_shape band)
{
    return ht_cpu_backend.get_thread_bytes(graph, band) + ht_verify_get_band_bytes(graph);
}

void ht_pipeline_make_request(const struct ht_resources *resources, const struct ht_graph *graph,
                              struct ht_source *const *sources, const struct ht_sink *sink,
                              struct ht_region domain, struct ht_plan_request *request)
{
    *request = (struct ht_plan_request){.graph = graph,
                                        .domain = domain,
                                        .order = graph->input_count ? sources[0]->order
                                                                    : (struct ht_axis_order){},
                                        .output = sink->storage,
                                        .inputs_resident = true,
                                        .output_resident = sink->is_resident,
                                        .thread_count = resources->thread_count,
                                        .gpu_count = resources->gpu_count,
                                        .gpu_memory_bytes = resources->devices->gpu_memory_bytes,
                                        .get_thread_bytes = ht_pipeline_get_thread_bytes,
                                        .budget_bytes = resources->budget_bytes,
                                        .available_bytes = resources->available_bytes};
    request->output.fixed_bytes += resources->reserved_bytes;
    request->output.reference_read_bytes *= resources->verifies_output;
    for (int i = 0; i < graph->input_count; i++) {
        struct ht_storage *storage = &request->inputs[i];
        *storage = sources[i]->storage;
        storage->reference_read_bytes *= resources->verifies_output;
        storage->fixed_bytes += ht_get_prepared_capacity(resources, sources[i]);
        request->inputs_resident = request->inputs_resident && sources[i]->resident;
    }
}

int ht_pipeline_plan_sources(const struct ht_pipeline *pipeline, struct ht_plan *plan,
                             struct ht_error *err)
{
    if (!ht_has_derived_source(pipeline) || ht_plan_count_bands(plan) == 0)
        return HT_OK;
    struct ht_pipeline unstarted = *pipeline;
    unstarted.sinks[0] = &(struct ht_sink){};
    struct ht_resources resources = *pipeline->resources;
    resources.dry_run_plan = plan;
    return ht_segment_prepare_sources(&unstarted, ht_find_segment(&unstarted, 0), resources, err);
}

static void report_fraction(void *user, int64_t done_count, int64_t total_count)
{
    const struct ht_resources *resources = user;
    if (resources->progress)
        resources->progress(resources->progress_user, (double)done_count / (double)total_count);
}

int ht_pipeline_run_pass(const struct ht_resources *resources, const struct ht_graph *graph,
                         const struct ht_plan *plan, struct ht_source *const *sources,
                         struct ht_sink *sink, struct ht_error *err)
{
    struct ht_resources nested = *resources;
    nested.reserved_bytes += sink->storage.fixed_bytes;
    const struct ht_pipeline pipeline = {
        .graph = graph,
        .plan = plan,
        .sources = sources,
        .sinks = {sink},
        .devices = resources->devices,
        .gpu_initializer = plan->feeds_gpus ? resources->gpu_initializer : nullptr,
        .verifies_bands = resources->verifies_bands,
        .verifies_every_element = resources->verifies_every_element,
        .progress = report_fraction,
        .progress_user = &nested,
        .resources = &nested};
    struct ht_plan *outer = resources->dry_run_plan;
    if (outer) {
        struct ht_plan peak = *plan;
        const int status = ht_pipeline_plan_sources(&pipeline, &peak, err);
        outer->memory_bytes = ht_max_size(outer->memory_bytes, peak.memory_bytes);
        outer->budget_bytes = ht_max_size(outer->budget_bytes, peak.budget_bytes);
        return status;
    }
    struct ht_run_statistics statistics;
    const int status = ht_pipeline_run(&pipeline, &statistics, err);
    if (resources->statistics)
        add_pass_statistics(resources->statistics, &statistics);
    ht_run_statistics_release(&statistics);
    return status;
}

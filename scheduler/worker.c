#include "scheduler/worker.h"

#include <omp.h>
#include <string.h>

#include "io/wrapped_read.h"
#include "scheduler/verify/verify.h"

/* A CPU band whose estimated or elapsed time exceeds this is cancelled and resubmitted once a GPU
 * is available. */
static constexpr double cpu_band_timeout_seconds = 0.05;

static bool has_ready_gpu(const struct ht_pipeline *pipeline)
{
    int ready_count = 0;
    if (pipeline->gpu_initializer)
        ht_gpu_initializer_get_ready_gpus(pipeline->gpu_initializer, &ready_count);
    return ready_count > 0;
}

/* Rounded up so that the next view starts on a cache line. */
static size_t get_view_bytes(const struct ht_port *port, struct ht_shape shape)
{
    return (size_t)ht_round_up(ht_shape_count_elements(shape), 64) *
           ht_dtype_get_size(port->encoding.dtype);
}

static int allocate_buffer(struct ht_worker *worker)
{
    const struct ht_graph *graph = worker->pipeline->graph;
    const struct ht_plan *plan = worker->pipeline->plan;
    struct ht_shape input_shapes[HT_MAX_INPUTS];
    ht_graph_get_input_shapes(graph, plan->band, input_shapes);
    size_t bytes = 0;
    for (int i = 0; !plan->inputs_resident && i < graph->input_count; i++) {
        worker->input_offsets[i] = bytes;
        bytes += graph->inputs[i].is_resident && worker->pipeline->sources[i]->resident
                     ? 0
                     : get_view_bytes(&graph->inputs[i], input_shapes[i]);
    }
    for (int i = 0; !plan->output_resident && !plan->forwards_input && i < graph->output_count;
         i++) {
        worker->output_offsets[i] = bytes;
        bytes +=
            get_view_bytes(&graph->outputs[i], ht_graph_get_output_shape(graph, i, plan->band));
    }
    if (bytes > 0 && !ht_host_buffer_allocate(&worker->buffer, bytes))
        return ht_fail_out_of_memory(worker->err);
    if (plan->feeds_gpus) /* pinning would fault the pages serially */
        ht_host_buffer_prefault(&worker->buffer);
    return HT_OK;
}

static int64_t count_region_bytes(struct ht_region region, enum ht_dtype dtype)
{
    return ht_region_count_elements(region) * (int64_t)ht_dtype_get_size(dtype);
}

static bool are_intervals_equal(struct ht_interval a, struct ht_interval b)
{
    return a.start == b.start && a.count == b.count;
}

/* Finds the frames of `held` with which `region` starts, as offsets in `held`. */
static struct ht_interval find_held_frames(struct ht_region held, struct ht_region region,
                                           int64_t depth)
{
    if (!are_intervals_equal(held.rows, region.rows) ||
        !are_intervals_equal(held.cols, region.cols))
        return (struct ht_interval){};
    if (are_intervals_equal(held.frames, region.frames))
        return (struct ht_interval){0, region.frames.count};
    if (depth == 0 || ht_max(held.frames.count, region.frames.count) >= depth ||
        held.frames.start / depth != region.frames.start / depth)
        return (struct ht_interval){};
    const int64_t offset = ht_interval_get_offset(held.frames, depth, region.frames.start);
    return (struct ht_interval){offset,
                                ht_clamp(held.frames.count - offset, 0, region.frames.count)};
}

/* Moves `frames` of a dense view to its start. Each task moves the same bytes of every frame, in
 * order, so the two ranges may overlap. */
static void move_frames(const struct ht_array_view *view, struct ht_interval frames)
{
    enum { TASK_BYTES = 1 << 20, MIN_COPY_BYTES = 16 << 10 };
    const int64_t frame_bytes = view->frame_stride * (int64_t)ht_dtype_get_size(view->dtype);
    const int64_t step = ht_max(TASK_BYTES / frames.count, MIN_COPY_BYTES);
    char *data = view->data;
#pragma omp taskloop num_tasks(4 * omp_get_num_threads()) if (frame_bytes > step)
    for (int64_t offset = 0; offset < frame_bytes; offset += step)
        for (int64_t frame = 0; frame < frames.count; frame++)
            memcpy(data + frame * frame_bytes + offset,
                   data + (frames.start + frame) * frame_bytes + offset,
                   (size_t)ht_min(step, frame_bytes - offset));
}

/* Frames that the buffer holds from the previous band, such as a halo in z, are not read again. */
static int read_input(struct ht_worker *worker, int index, struct ht_region region)
{
    struct ht_source *source = worker->pipeline->sources[index];
    struct ht_array_view *view = &worker->inputs[index];
    const int64_t depth = source->shape.depth;
    const struct ht_interval held =
        worker->has_inputs ? find_held_frames(view->region, region, depth) : (struct ht_interval){};
    *view = ht_view_make_dense(worker->buffer.data + worker->input_offsets[index],
                               source->encoding.dtype, region);
    if (held.start > 0 && held.count > 0)
        move_frames(view, held);
    struct ht_array_view rest = *view;
    if (held.count == region.frames.count)
        return HT_OK;
    if (held.count > 0) {
        const int64_t first = region.frames.start;
        rest.data = ht_view_get_row(view, held.count, 0);
        rest.region.frames =
            (struct ht_interval){ht_get_volume_start(first, depth) + (first + held.count) % depth,
                                 region.frames.count - held.count};
    }
    if (!source->prepare) /* its own pass has counted what it read */
        worker->totals.bytes_read += count_region_bytes(rest.region, rest.dtype);
    return ht_read_wrapped_region(source, source->read, &rest, worker->err);
}

static int read_inputs(struct ht_worker *worker, struct ht_region band)
{
    const struct ht_pipeline *pipeline = worker->pipeline;
    struct ht_region regions[HT_MAX_INPUTS];
    ht_graph_get_input_regions(pipeline->graph, band, regions);
    int status = HT_OK;
    for (int i = 0; status == HT_OK && i < pipeline->graph->input_count; i++) {
        const struct ht_source *source = pipeline->sources[i];
        const bool is_kept = pipeline->graph->inputs[i].is_resident;
        if (source->resident && (is_kept || pipeline->plan->inputs_resident)) {
            worker->inputs[i] = *source->resident;
            if (!is_kept)
                worker->totals.bytes_read += count_region_bytes(regions[i], source->encoding.dtype);
        } else {
            status = read_input(worker, i, regions[i]);
        }
    }
    worker->has_inputs = status == HT_OK;
    return status;
}

/* The CPU computes directly into a sink that can be mapped. A GPU needs the pinned buffer. */
static int prepare_outputs(struct ht_worker *worker, struct ht_region band)
{
    const struct ht_pipeline *pipeline = worker->pipeline;
    int status = HT_OK;
    for (int i = 0; status == HT_OK && i < pipeline->graph->output_count; i++) {
        struct ht_sink *sink = pipeline->sinks[i];
        struct ht_array_view *output = &worker->work.outputs[i];
        const enum ht_dtype dtype = pipeline->graph->outputs[i].encoding.dtype;
        const struct ht_region region = ht_graph_get_output_region(pipeline->graph, i, band);
        worker->totals.output_dtypes[i] = dtype;
        worker->totals.bytes_written += count_region_bytes(region, dtype);
        *output = ht_view_make_dense(nullptr, dtype, region);
        if (ht_region_count_elements(region) == 0)
            continue;
        if (sink->map_region && pipeline->plan->maps_output)
            status = sink->map_region(sink, output, worker->err);
        if (status == HT_OK && !output->data)
            *output =
                ht_view_make_dense(worker->buffer.data + worker->output_offsets[i], dtype, region);
    }
    return status;
}

/* Missing values and narrow shapes can make a CPU band take several times its estimate. */
static bool has_timed_out(const struct ht_worker *worker)
{
    const double seconds = omp_get_wtime() - worker->record.start_times[HT_PHASE_COMPUTE];
    return seconds > cpu_band_timeout_seconds &&
           ht_dispatcher_has_idle_gpu(worker->dispatcher, seconds);
}

static bool is_interrupted(void *user)
{
    const struct ht_worker *worker = user;
    return ht_get_status(worker->err) ||
           (worker->yields_to_gpu && has_ready_gpu(worker->pipeline)) ||
           (worker->pipeline->plan->feeds_gpus && has_timed_out(worker));
}

static void bind_worker_to_numa_node(struct ht_worker *worker, const struct ht_device_slot *slot)
{
    worker->has_used_gpu = true;
    worker->has_changed_affinity =
        ht_bind_thread_to_numa_node(slot->worker_numa_node, &worker->previous_affinity);
    ht_host_buffer_pin(&worker->buffer, slot->worker_numa_node, slot->device);
}

/* Returns false if the device failed or was interrupted. The inputs stay valid for a retry. */
static bool try_device(struct ht_worker *worker, struct ht_device_slot *slot)
{
    const struct ht_backend *backend = slot->device->backend;
    if (slot->device->is_gpu && !worker->has_used_gpu)
        bind_worker_to_numa_node(worker, slot);
    worker->device = slot->device;
    worker->device_number = slot->device_number;
    worker->totals.counters = (struct ht_conversion_counters){};
    for (int i = 0; i < worker->pipeline->graph->output_count; i++)
        worker->totals.output_statistics[i] = (struct ht_band_statistics){};
    const double start_time = worker->record.start_times[HT_PHASE_COMPUTE] = omp_get_wtime();

    struct ht_error outcome; /* its message is read only after a failure */
    outcome.status = HT_OK;
    int status = backend->submit_band(slot->handle, &worker->work, &outcome);
    if (status == HT_OK)
        status = backend->wait_for_band(slot->handle, &worker->totals.counters, &outcome);
    if (status == HT_STOPPED)
        ht_request_stop(&outcome);
    ht_dispatcher_release_slot(worker->dispatcher, slot, omp_get_wtime() - start_time, &outcome);
    return status == HT_OK;
}

static int compute_band(struct ht_worker *worker, int64_t remaining_band_count)
{
    const struct ht_pipeline *pipeline = worker->pipeline;
    const struct ht_plan *plan = pipeline->plan;
    const double cpu_seconds = ht_cpu_backend.estimate_element_seconds(pipeline->graph) *
                               (double)ht_shape_count_elements(plan->band) * plan->worker_count /
                               plan->thread_count;
    struct ht_device_slot *slot;
    do {
        worker->yields_to_gpu = cpu_seconds > cpu_band_timeout_seconds && !has_ready_gpu(pipeline);
        slot = ht_dispatcher_acquire_slot(worker->dispatcher, worker->record.worker_index,
                                          remaining_band_count, worker->err);
    } while (slot && !try_device(worker, slot));
    return slot ? ht_check_conversion_counters(&worker->totals.counters, worker->work.output.dtype,
                                               worker->err)
                : ht_get_status(worker->err);
}

static int verify_band(struct ht_worker *worker)
{
    bool was_verified = false;
    const int status =
        (worker->pipeline->verifies_every_element ? ht_verify_whole_band : ht_verify_band)(
            worker->pipeline->graph, worker->inputs, worker->work.outputs, worker->device->name,
            &was_verified, worker->err);
    worker->totals.verified_band_count = was_verified;
    return status;
}

/* The first output is written last, because it decides which bands a resumed run skips. */
static int write_outputs(struct ht_worker *worker)
{
    int status = HT_OK;
    for (int i = worker->pipeline->graph->output_count - 1; status == HT_OK && i >= 0; i--) {
        struct ht_sink *sink = worker->pipeline->sinks[i];
        const struct ht_array_view *output = &worker->work.outputs[i];
        if (ht_region_count_elements(output->region) == 0)
            continue;
        status = sink->write(sink, output, worker->err);
        if (status == HT_OK && sink->commit_band)
            status =
                sink->commit_band(sink, output->region, &worker->work.statistics[i], worker->err);
    }
    return status;
}

int ht_worker_process_band(struct ht_worker *worker, struct ht_region band,
                           int64_t remaining_band_count)
{
    double *start_times = worker->record.start_times;
    worker->totals = (struct ht_run_totals){.element_count = ht_region_count_elements(band)};
    start_times[HT_PHASE_READ] = omp_get_wtime();
    int status = read_inputs(worker, band);
    if (worker->read_flag)
        *worker->read_flag = 0;
    start_times[HT_PHASE_RESERVE] = omp_get_wtime();
    const bool computes = !worker->pipeline->plan->forwards_input;
    if (status == HT_OK && !computes)
        worker->work.output = ht_view_crop(worker->inputs, worker->pipeline->graph->shape, band);
    if (status == HT_OK && computes)
        status = prepare_outputs(worker, band);
    start_times[HT_PHASE_WAIT] = start_times[HT_PHASE_COMPUTE] = omp_get_wtime();
    if (status == HT_OK && computes)
        status = compute_band(worker, remaining_band_count);
    start_times[HT_PHASE_VERIFY] = omp_get_wtime();
    if (status == HT_OK && computes && worker->pipeline->verifies_bands)
        status = verify_band(worker);
    start_times[HT_PHASE_WRITE] = omp_get_wtime();
    if (status == HT_OK)
        status = write_outputs(worker);
    start_times[HT_PHASE_COUNT] = omp_get_wtime();
    for (int phase = 0; phase < HT_PHASE_COUNT; phase++)
        worker->totals.phase_seconds[phase] = start_times[phase + 1] - start_times[phase];
    return status;
}

static bool needs_statistics(const struct ht_pipeline *pipeline)
{
    bool is_needed = pipeline->collects_statistics;
    for (int i = 0; i < pipeline->graph->output_count; i++)
        is_needed |= pipeline->sinks[i]->commit_band != nullptr;
    return is_needed;
}

int ht_worker_open(struct ht_worker *worker, int index, const struct ht_pipeline *pipeline,
                   struct ht_dispatcher *dispatcher, struct ht_error *err)
{
    const struct ht_plan *plan = pipeline->plan;
    /* The other members, which are several KiB, are set before they are read. */
    worker->pipeline = pipeline;
    worker->dispatcher = dispatcher;
    worker->err = err;
    worker->buffer = (struct ht_host_buffer){};
    worker->has_inputs = worker->has_used_gpu = worker->has_changed_affinity = false;
    worker->device_number = 0;
    worker->read_flag = nullptr;
    worker->record = (struct ht_band_record){.worker_index = index};
    worker->work = (struct ht_work){
        .inputs = worker->inputs,
        .statistics = needs_statistics(pipeline) ? worker->totals.output_statistics : nullptr,
        .is_interrupted = is_interrupted,
        .user = worker,
        .thread_count = (int)ht_ceil_div(plan->thread_count, plan->worker_count)};
    return allocate_buffer(worker);
}

void ht_worker_close(struct ht_worker *worker)
{
    if (worker->has_changed_affinity)
        sched_setaffinity(0, sizeof worker->previous_affinity, &worker->previous_affinity);
    ht_host_buffer_release(&worker->buffer);
}

/* The model of a plan's run time that the search minimizes. Costs are in seconds of one core. */
#include <math.h>

#include "scheduler/plan/memory.h"
#include "scheduler/plan/planner.h"
#include "scheduler/plan/time.h"

/* For each run of adjacent bytes: a pread, or mapping and releasing its page. */
static const double read_run_seconds = 1.5e-6, write_run_seconds = 4e-6;
static const double row_seconds = 15e-9;   /* to start copying or filtering one row */
static const double chunk_seconds = 1e-6;  /* to find a chunk in the cache */
static const double band_seconds = 100e-6; /* to dispatch, verify and record a band */
static const double gpu_speedup = 100;     /* over one core */
/* Buffers leave a core's caches between these sizes, and copies then cost half as much again. */
static const double min_uncached_bytes = 1 << 20, max_cached_bytes = 32 << 20;
/* Of a band's work, such as its verification, only its worker can do this much. */
static const double serial_fraction = 0.02;
static const double fresh_byte_seconds = 0.5e-9;
static const double task_bytes = 1 << 20; /* of a task that reads, computes or writes */

/* Short runs are transferred together with their gaps, which bounds their cost. */
static double estimate_run_seconds(const struct planner *planner, const struct ht_port *port,
                                   struct ht_shape shape, double seconds_per_run)
{
    const struct ht_axis_order order = planner->request->order;
    const double run = (double)ht_count_run_elements(order, shape, port->shape);
    const int64_t line = order.is_element_interleaved ? order.inner_frames
                         : order.is_column_major      ? port->shape.rows
                                                      : port->shape.cols;
    const double line_seconds =
        (double)line * (double)ht_dtype_get_size(port->encoding.dtype) * HT_COPY_BYTE_SECONDS;
    return (double)ht_shape_count_elements(shape) / run *
           (run < (double)line ? fmin(seconds_per_run, line_seconds) : seconds_per_run);
}

/* A chunk is read as a small contiguous array, so short rows and small frames are read whole. */
static double estimate_raw_chunk_seconds(const struct planner *planner, int index,
                                         struct ht_shape shape, double byte_seconds)
{
    const struct ht_input_mapping *mapping = &planner->mappings[index];
    const struct ht_shape chunk = planner->request->inputs[index].raw_chunk_shape;
    const double element_seconds =
        (double)ht_dtype_get_size(planner->request->graph->inputs[index].encoding.dtype) *
        byte_seconds;
    const double chunk_count = ht_mapping_count_band_chunks(mapping, planner->plan);
    const double frames = (double)ht_min(shape.frames, chunk.frames),
                 rows = (double)ht_min(shape.rows, chunk.rows);
    const double row_run = fmin(read_run_seconds, (double)chunk.cols * element_seconds);
    const double frame_run = fmin(read_run_seconds + rows * row_run, (double)chunk.rows * row_run);
    return chunk_count * (read_run_seconds + frames * (frame_run + rows * row_seconds / 2));
}

/* The fraction of a band's input that its worker does not hold from the previous band. */
static double get_new_fraction(const struct ht_plan *plan, const struct ht_input_mapping *mapping,
                               struct ht_shape shape)
{
    const double run_length = plan->order.has_runs ? (double)plan->order.strip[HT_GRID_FRAMES] : 1;
    const double step = (double)(plan->band.frames * mapping->axes[HT_GRID_FRAMES].scale);
    if (mapping->axes[HT_GRID_FRAMES].scale == 0 && plan->grid.rows * plan->grid.cols == 1)
        return fmin(1, (double)plan->worker_count / (double)plan->grid.frames);
    return (1 + (run_length - 1) * fmin(1, step / (double)shape.frames)) / run_length;
}

/* Of one band, without decoding. */
static double estimate_read_seconds(const struct planner *planner, int index, struct ht_shape shape,
                                    double byte_seconds)
{
    const struct ht_plan *plan = planner->plan;
    const struct ht_port *port = &planner->request->graph->inputs[index];
    const struct ht_input_mapping *mapping = &planner->mappings[index];
    const double elements = (double)ht_shape_count_elements(shape);
    double seconds = elements * (double)ht_dtype_get_size(port->encoding.dtype) * byte_seconds;
    const double fraction = get_new_fraction(plan, mapping, shape);
    const double move_seconds =
        mapping->axes[HT_GRID_FRAMES].scale == 0 ? 0 : (1 - fraction) * seconds / 2;
    if (mapping->chunk_bytes > 0)
        seconds += ht_mapping_count_band_chunks(mapping, plan) * chunk_seconds;
    else if (planner->request->inputs[index].raw_chunk_shape.cols > 0)
        seconds += estimate_raw_chunk_seconds(planner, index, shape, byte_seconds);
    else
        seconds += estimate_run_seconds(planner, port, shape, read_run_seconds);
    return fraction * seconds + move_seconds;
}

/* Of one band. */
static double estimate_write_seconds(const struct planner *planner, double byte_seconds)
{
    const struct ht_plan_request *request = planner->request;
    const struct ht_plan *plan = planner->plan;
    const struct ht_port *port = request->graph->outputs;
    const double elements = (double)ht_shape_count_elements(plan->band);
    const double seconds = elements * request->output.element_seconds;
    if (request->accumulator_bytes > 0) /* other workers' caches hold them, except in a run */
        return seconds + (double)(plan->band.rows * plan->band.cols) *
                             (double)request->accumulator_bytes * byte_seconds *
                             (plan->order.has_runs ? 0.25 : 1);
    if (plan->output_resident || planner->is_output_chunked || plan->forwards_input)
        return seconds;
    const double bytes = elements * (double)ht_dtype_get_size(port->encoding.dtype);
    return seconds + (plan->maps_output ? 0 : bytes * byte_seconds / 2) +
           estimate_run_seconds(planner, port, plan->band, write_run_seconds);
}

static double estimate_decode_seconds(const struct planner *planner)
{
    double seconds = 0;
    for (int i = 0; i < planner->request->graph->input_count; i++) {
        const struct ht_input_mapping *mapping = &planner->mappings[i];
        double elements = mapping->chunk_bytes > 0 ? ht_mapping_count_chunks(mapping) : 0;
        for (int axis = 0; axis < HT_GRID_RANK; axis++)
            elements *= (double)mapping->axes[axis].chunk_length;
        seconds += elements * planner->request->inputs[i].element_seconds;
    }
    return seconds * planner->plan->decode_ratio;
}

/* Fresh pages are faulted in and zeroed. Those of a mapped output cost the same in any plan. */
static double estimate_allocation_seconds(const struct planner *planner, double band_bytes)
{
    const struct ht_plan *plan = planner->plan;
    const double output_bytes =
        (double)ht_shape_count_elements(plan->band) *
        (double)ht_dtype_get_size(planner->request->graph->outputs->encoding.dtype);
    const double buffer_bytes =
        (plan->inputs_resident ? 0 : band_bytes - output_bytes) +
        (plan->forwards_input || (plan->maps_output && !planner->is_output_chunked) ? 0
                                                                                    : output_bytes);
    return (plan->worker_count * buffer_bytes + (double)ht_plan_get_cache_bytes(plan)) *
           fresh_byte_seconds;
}

/* Threads beyond the workers run the tasks of their bands, and idle between those. */
static double count_busy_threads(const struct planner *planner, double band_bytes)
{
    const struct ht_plan *plan = planner->plan;
    const struct ht_input_mapping *mapping =
        planner->main_input < 0 ? nullptr : &planner->mappings[planner->main_input];
    double task_count = band_bytes / task_bytes;
    if (mapping && mapping->chunk_bytes > 0) /* only the chunks that are new to a band are tasks */
        task_count = fmin(task_count, ht_mapping_count_chunks(mapping) * plan->decode_ratio /
                                          (double)ht_plan_count_bands(plan));
    if (planner->is_output_chunked)
        task_count = fmin(task_count, (double)ht_shape_count_elements(plan->band) /
                                          (double)ht_shape_count_elements(planner->alignment));
    const double workers = fmin(plan->worker_count, plan->thread_count);
    const double helpers = plan->thread_count - workers, spare = workers * fmax(task_count - 1, 0);
    return workers + (helpers > 0 ? 0.9 * helpers * spare / hypot(helpers, spare) : 0);
}

double ht_planner_estimate_seconds(const struct planner *planner)
{
    const struct ht_plan_request *request = planner->request;
    const struct ht_plan *plan = planner->plan;
    const double band_bytes = (double)ht_plan_get_band_bytes(request, plan->band);
    const double uncached =
        log(band_bytes / min_uncached_bytes) / log(max_cached_bytes / min_uncached_bytes);
    const double byte_seconds = HT_COPY_BYTE_SECONDS * (1 + fmin(fmax(uncached, 0), 1) / 2) / 1.5;
    const double elements = (double)ht_region_count_elements(plan->domain);
    const double full_bands = elements / (double)ht_shape_count_elements(plan->band);
    const double band_count = (double)ht_plan_count_bands(plan);

    struct ht_shape shapes[HT_MAX_INPUTS];
    ht_graph_get_input_shapes(request->graph, plan->band, shapes);
    double transfer_seconds = estimate_write_seconds(planner, byte_seconds);
    for (int i = 0; !plan->inputs_resident && i < request->graph->input_count; i++)
        if (!request->graph->inputs[i].is_resident)
            transfer_seconds += estimate_read_seconds(planner, i, shapes[i], byte_seconds);
    const double row_count = (double)(plan->padded_band.frames * plan->padded_band.rows);
    transfer_seconds += row_count * row_seconds * (plan->forwards_input ? 1 : 4);
    double core_seconds = full_bands * transfer_seconds + band_count * band_seconds +
                          estimate_decode_seconds(planner) +
                          estimate_allocation_seconds(planner, band_bytes);

    /* About two thirds of the arithmetic is also spent on the halo. */
    const double compute_seconds =
        elements * planner->element_seconds * (1 + 2 * ht_plan_get_halo_ratio(plan)) / 3;
    double gpu_seconds = 0;
    if (request->gpu_count == 0)
        core_seconds += compute_seconds;
    else
        gpu_seconds =
            (compute_seconds / gpu_speedup + full_bands * band_bytes * HT_BUS_BYTE_SECONDS) /
            request->gpu_count;
    const double host_seconds = core_seconds * (1 / count_busy_threads(planner, band_bytes) +
                                                serial_fraction / plan->worker_count);
    /* A GPU needs over two bands in flight, to overlap its kernels with reads, copies and writes.
     */
    const double seconds =
        hypot(host_seconds, gpu_seconds) * fmax(1, 2.5 * request->gpu_count / plan->worker_count);

    /* Workers idle at the start and the end, for part of the time that one band or run takes. */
    const double run_length = plan->order.has_runs ? (double)plan->order.strip[HT_GRID_FRAMES] : 1;
    const double round_count = band_count / run_length / plan->worker_count;
    const double idle_rounds = plan->worker_count == 1 && request->gpu_count == 0 ? 0
                               : request->gpu_count > 0
                                   ? 1
                                   : 0.05 + (ceil(round_count) - round_count) / 3;
    /* Decoding again also reads the file again, perhaps from a shared disk. */
    const double excess_ratio = fmax(plan->decode_ratio - (HT_MAX_DECODE_RATIO - 0.03), 0);
    return seconds * (1 + idle_rounds / round_count) * (1 + 8 * fmin(excess_ratio, 0.25));
}

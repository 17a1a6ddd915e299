#include "scheduler/plan/memory.h"

#include <math.h>

#include "kernels/graph/executor.h"
#include "scheduler/plan/planner.h"

static size_t get_port_bytes(const struct ht_port *port, struct ht_shape shape)
{
    return ht_dtype_get_size(port->encoding.dtype) * (size_t)ht_shape_count_elements(shape);
}

static size_t get_input_bytes(const struct ht_graph *graph, const struct ht_shape *shapes)
{
    size_t bytes = 0;
    for (int i = 0; i < graph->input_count; i++)
        bytes += graph->inputs[i].is_resident ? 0 : get_port_bytes(&graph->inputs[i], shapes[i]);
    return bytes;
}

static size_t get_output_bytes(const struct ht_graph *graph, struct ht_shape band)
{
    size_t bytes = 0;
    for (int i = 0; i < graph->output_count; i++)
        bytes += get_port_bytes(&graph->outputs[i], ht_graph_get_output_shape(graph, i, band));
    return bytes;
}

size_t ht_plan_get_band_bytes(const struct ht_plan_request *request, struct ht_shape band)
{
    struct ht_shape shapes[HT_MAX_INPUTS];
    ht_graph_get_input_shapes(request->graph, band, shapes);
    return get_input_bytes(request->graph, shapes) + get_output_bytes(request->graph, band);
}

double ht_plan_get_element_bytes(const struct ht_plan_request *request)
{
    const struct ht_shape shape = request->graph->shape;
    return (double)ht_plan_get_band_bytes(request, shape) / (double)ht_shape_count_elements(shape);
}

/* Besides the executor's scratch, a separable pass may allocate one intermediate of doubles. */
size_t ht_plan_get_slot_bytes(const struct ht_plan_request *request, struct ht_shape band)
{
    const struct ht_shape padded = ht_graph_get_padded_shape(request->graph, band);
    size_t resident_bytes = 0;
    for (const struct ht_port *port = request->graph->inputs;
         port < request->graph->inputs + request->graph->input_count; port++)
        resident_bytes += port->is_resident ? get_port_bytes(port, port->shape) : 0;
    return resident_bytes + ht_plan_get_band_bytes(request, band) +
           ht_executor_get_scratch_bytes(request->graph, band) +
           sizeof(double) * (size_t)ht_shape_count_elements(padded);
}

struct ht_storage ht_plan_sum_storage(const struct ht_plan_request *request)
{
    const int input_count = request->graph->input_count;
    struct ht_storage total = {};
    for (int i = 0; i < input_count + request->graph->output_count; i++) {
        const struct ht_storage *storage =
            i < input_count ? &request->inputs[i] : &request->outputs[i - input_count];
        total.thread_bytes += storage->thread_bytes;
        total.fixed_bytes += storage->fixed_bytes;
        total.reference_read_bytes += storage->reference_read_bytes;
        total.element_seconds += storage->element_seconds;
    }
    return total;
}

int64_t ht_count_run_elements(struct ht_axis_order order, struct ht_shape shape,
                              struct ht_shape array)
{
    const int inner = order.is_column_major ? HT_ROWS : HT_COLS, outer = HT_ROWS + HT_COLS - inner;
    const int frame_position = order.is_element_interleaved ? 0 : order.inner_frames > 1 ? 1 : 2;
    if (order.inner_volumes > 1 && shape.frames <= array.depth)
        shape.frames = 1;
    if (frame_position < 2)
        array.frames = order.inner_frames;
    int64_t count = 1;
    for (int position = 0; position < HT_AXIS_COUNT; position++) {
        const int axis = position == frame_position          ? HT_FRAMES
                         : position == (frame_position == 0) ? inner
                                                             : outer;
        count *= ht_min(HT_ALONG(shape, axis), HT_ALONG(array, axis));
        if (HT_ALONG(shape, axis) < HT_ALONG(array, axis))
            break;
    }
    return count;
}

bool ht_plan_has_contiguous_bands(const struct ht_plan_request *request, const struct ht_plan *plan)
{
    return ht_count_run_elements(request->order, plan->band, request->graph->shape) >=
           ht_shape_count_elements(plan->band);
}

/* A mapped band that is not one byte range keeps the pages around each of its frames resident. */
static size_t get_resident_output_bytes(const struct planner *planner)
{
    const struct ht_plan *plan = planner->plan;
    const struct ht_plan_request *request = planner->request;
    const struct ht_port *port = request->graph->outputs;
    const size_t page_bytes = request->output.mapped_page_bytes;
    if (plan->output_resident || plan->forwards_input)
        return 0;
    if (!plan->maps_output || page_bytes == 0 || ht_plan_has_contiguous_bands(request, plan))
        return get_output_bytes(request->graph, plan->band);
    const size_t row_bytes = get_port_bytes(port, (struct ht_shape){1, 1, port->shape.cols});
    const size_t bytes = (size_t)plan->band.rows * row_bytes + page_bytes;
    return (size_t)plan->band.frames *
           (request->order.inner_volumes > 1
                ? bytes
                : ht_min_size(bytes, (size_t)port->shape.rows * row_bytes));
}

void ht_planner_compute_caches(const struct planner *planner, struct ht_plan *plan)
{
    double needed_bytes = 0, decoded_bytes = 0;
    for (int i = 0; i < planner->request->graph->input_count; i++) {
        const struct ht_input_mapping *mapping = &planner->mappings[i];
        if (mapping->chunk_bytes == 0)
            continue;
        const double bytes = ht_mapping_count_chunks(mapping) * (double)mapping->chunk_bytes;
        plan->cache_bytes[i] =
            (size_t)ht_mapping_count_cached_chunks(mapping, plan) * mapping->chunk_bytes;
        needed_bytes += bytes;
        decoded_bytes += bytes * ht_mapping_compute_decode_ratio(mapping, plan);
    }
    plan->decode_ratio = needed_bytes > 0 ? decoded_bytes / needed_bytes : 1;
}

void ht_planner_compute_memory(const struct planner *planner)
{
    const struct ht_plan_request *request = planner->request;
    const struct ht_graph *graph = request->graph;
    const struct ht_storage *total = &planner->total;
    struct ht_plan *plan = planner->plan;
    plan->padded_band = ht_graph_get_padded_shape(graph, plan->band);
    ht_planner_compute_caches(planner, plan);

    struct ht_shape shapes[HT_MAX_INPUTS];
    ht_graph_get_input_shapes(graph, plan->band, shapes);
    const size_t worker_bytes = (plan->inputs_resident ? 0 : get_input_bytes(graph, shapes)) +
                                get_resident_output_bytes(planner);
    size_t sink_thread_bytes = 0;
    for (int i = 0; i < graph->output_count; i++)
        sink_thread_bytes += request->outputs[i].thread_bytes;
    const size_t thread_count = (size_t)ht_max(plan->thread_count, plan->worker_count);
    /* Output verification starts after the bands, the caches and the sinks' buffers are freed. */
    const size_t streaming_bytes = ht_plan_get_cache_bytes(plan) +
                                   (size_t)plan->worker_count * worker_bytes +
                                   thread_count * sink_thread_bytes;
    /* It needs the inputs of at least one element. */
    const size_t verification_bytes =
        total->reference_read_bytes == 0
            ? 0
            : total->reference_read_bytes +
                  ht_plan_get_band_bytes(request, (struct ht_shape){1, 1, 1});
    plan->memory_bytes =
        total->fixed_bytes + ht_max_size(streaming_bytes, verification_bytes) +
        thread_count * (planner->kernel_bytes + total->thread_bytes - sink_thread_bytes);
}

double ht_planner_get_memory_ratio(const struct planner *planner, size_t budget_bytes)
{
    const struct ht_plan_request *request = planner->request;
    const double ratio = (double)planner->plan->memory_bytes / (double)budget_bytes;
    if (request->gpu_memory_bytes == 0)
        return ratio;
    return fmax(ratio, 2 * (double)ht_plan_get_slot_bytes(request, planner->plan->band) /
                           (double)request->gpu_memory_bytes);
}

bool ht_planner_fits_budget(const struct planner *planner, size_t budget_bytes)
{
    return ht_planner_get_memory_ratio(planner, budget_bytes) <= 1;
}

size_t ht_plan_get_cache_bytes(const struct ht_plan *plan)
{
    size_t bytes = 0;
    for (int i = 0; i < HT_MAX_INPUTS; i++)
        bytes += plan->cache_bytes[i];
    return bytes;
}

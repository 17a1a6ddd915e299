#include "scheduler/plan/reuse.h"

#include <math.h>

int64_t ht_compute_gcd(int64_t a, int64_t b)
{
    return b == 0 ? a : ht_compute_gcd(b, a % b);
}

/* True if a block is several chunks that lie apart, because it spans an outer stack axis. */
static bool has_strided_chunks(const struct ht_storage *storage)
{
    return storage->chunk_bytes > 0 && storage->inner_block_frames > 0 &&
           storage->block_shape.frames > storage->inner_block_frames;
}

int64_t ht_plan_choose_volume_frames(const struct ht_plan_request *request, int64_t frame_alignment)
{
    const struct ht_interval frames = request->domain.frames;
    const struct ht_graph *graph = request->graph;
    if (graph->shape.depth > 0)
        return ht_min(graph->shape.depth, frames.count);
    for (int i = 0; i < graph->input_count; i++) {
        const int64_t length = request->inputs[i].inner_frames;
        if (has_strided_chunks(&request->inputs[i]) && graph->inputs[i].shape.depth == 0 &&
            frames.start % length == 0 && frames.count % length == 0 &&
            length % frame_alignment == 0)
            return length;
    }
    return frames.count;
}

/* `first` and `second` are the input's lengths for one and for two output elements. */
static struct ht_axis_mapping map_axis(struct ht_interval extent, int64_t output_length,
                                       int64_t first, int64_t second, int64_t chunk_length)
{
    const int64_t scale =
        first >= extent.count && output_length > 1 ? 0 : ht_max(second - first, 1);
    const int64_t halo = ht_max(ht_min(first, extent.count) - scale, 0);
    return (struct ht_axis_mapping){extent, scale, halo, ht_max(chunk_length, 1),
                                    extent.start - (extent.start == 0 && scale > 0 ? halo / 2 : 0)};
}

static size_t get_block_bytes(const struct ht_port *port, const struct ht_storage *storage,
                              const struct ht_input_mapping *mapping)
{
    const struct ht_value_encoding *encoding = &port->encoding;
    size_t bytes =
        ht_dtype_get_size(encoding->is_widened ? encoding->stored_dtype : encoding->dtype);
    for (int axis = 0; axis < HT_GRID_RANK; axis++)
        bytes *= (size_t)mapping->axes[axis].chunk_length;
    const size_t chunk_bytes = storage->chunk_bytes;
    return has_strided_chunks(storage) ? ht_max_size(bytes / chunk_bytes, 1) * chunk_bytes
                                       : chunk_bytes;
}

void ht_plan_map_inputs(const struct ht_plan_request *request, int64_t volume_frames,
                        struct ht_input_mapping *mappings)
{
    const struct ht_graph *graph = request->graph;
    const struct ht_region domain = request->domain;
    const int64_t volume_count = domain.frames.count / volume_frames;
    struct ht_region extents[HT_MAX_INPUTS];
    struct ht_shape first[HT_MAX_INPUTS], second[HT_MAX_INPUTS];
    ht_graph_get_input_regions(graph, domain, extents);
    ht_graph_get_input_shapes(graph, (struct ht_shape){1, 1, 1}, first);
    ht_graph_get_input_shapes(graph, (struct ht_shape){ht_min(2, volume_frames), 2, 2}, second);
    for (int i = 0; i < graph->input_count; i++) {
        const struct ht_storage *storage = &request->inputs[i];
        const struct ht_shape shape = graph->inputs[i].shape;
        const struct ht_shape block =
            storage->raw_chunk_shape.cols > 0 ? storage->raw_chunk_shape : storage->block_shape;
        const int64_t period = shape.depth > 0 ? shape.depth
                               : volume_count > 1 && shape.frames % volume_frames == 0
                                   ? volume_frames
                                   : shape.frames;
        const struct ht_interval frames = extents[i].frames;
        const struct ht_interval volumes = {frames.start / period,
                                            ht_ceil_div(frames.count, period)};
        const int64_t chunk_frames = has_strided_chunks(storage) && storage->inner_frames == period
                                         ? storage->inner_block_frames
                                         : ht_min(block.frames, period);
        mappings[i] = (struct ht_input_mapping){
            .axes = {
                map_axis(volumes, volume_count, 1, 1 + volumes.count / volume_count,
                         block.frames / period),
                map_axis((struct ht_interval){frames.start % period, ht_min(frames.count, period)},
                         volume_frames, first[i].frames, second[i].frames, chunk_frames),
                map_axis(extents[i].rows, domain.rows.count, first[i].rows, second[i].rows,
                         block.rows),
                map_axis(extents[i].cols, domain.cols.count, first[i].cols, second[i].cols,
                         block.cols)}};
        mappings[i].chunk_bytes = get_block_bytes(&graph->inputs[i], storage, &mappings[i]);
    }
}

static int64_t count_axis_chunks(const struct ht_axis_mapping *axis)
{
    return ht_ceil_div(axis->extent.start % axis->chunk_length + axis->extent.count,
                       axis->chunk_length);
}

/* Intervals that start every `step` output elements fall on offsets in a chunk that are `*spacing`
 * apart. Returns the least of those offsets. */
static int64_t find_least_offset(const struct ht_axis_mapping *axis, int64_t step, int64_t *spacing)
{
    *spacing = ht_compute_gcd(step * axis->scale, axis->chunk_length);
    return (axis->origin % *spacing + *spacing) % *spacing;
}

/* The most chunks that the inputs of `count` consecutive bands of `length` intersect. */
static double count_intersected_chunks(const struct ht_axis_mapping *axis, int64_t length,
                                       int64_t count)
{
    int64_t spacing;
    const int64_t offset = find_least_offset(axis, length, &spacing) + axis->chunk_length - spacing;
    return (double)ht_min(
        ht_ceil_div(offset + count * length * axis->scale + axis->halo, axis->chunk_length),
        count_axis_chunks(axis));
}

/* The mean number of chunks that two adjacent intervals of `length` output elements both need. */
static double count_shared_chunks(const struct ht_axis_mapping *axis, int64_t length)
{
    if (axis->scale == 0)
        return (double)count_axis_chunks(axis);
    int64_t spacing;
    const int64_t offset = find_least_offset(axis, length, &spacing);
    const int64_t shared = axis->chunk_length + ht_round_up(offset + axis->halo, spacing) - spacing;
    return fmin((double)shared / (double)axis->chunk_length, (double)count_axis_chunks(axis));
}

double ht_mapping_count_chunks(const struct ht_input_mapping *mapping)
{
    double count = 1;
    for (int axis = 0; axis < HT_GRID_RANK; axis++)
        count *= (double)count_axis_chunks(&mapping->axes[axis]);
    return count;
}

double ht_mapping_count_band_chunks(const struct ht_input_mapping *mapping,
                                    const struct ht_plan *plan)
{
    int64_t band[HT_GRID_RANK];
    ht_plan_split_frames(plan, plan->band, band);
    double count = 1;
    for (int axis = 0; axis < HT_GRID_RANK; axis++)
        count *= count_intersected_chunks(&mapping->axes[axis], band[axis], 1);
    return count;
}

/* The cache must hold what one iteration of the outermost loop that shares chunks uses, and the
 * chunks that the bands in flight add to that. */
double ht_mapping_count_cached_chunks(const struct ht_input_mapping *mapping,
                                      const struct ht_plan *plan)
{
    const struct ht_band_order *order = &plan->order;
    int64_t band[HT_GRID_RANK], inner_bands = 1;
    ht_plan_split_frames(plan, plan->band, band);
    int shared_axis = -1;
    double layer_chunks = 1;
    for (int level = 0; level < HT_GRID_RANK; level++) {
        const int axis = order->axes[level];
        const struct ht_axis_mapping *along = &mapping->axes[axis];
        const int64_t count = shared_axis < 0 ? 1 : order->strip[axis];
        inner_bands *= count;
        if (shared_axis < 0 && order->strip[axis] > 1 && count_shared_chunks(along, band[axis]) > 0)
            shared_axis = axis;
        else
            layer_chunks *= count_intersected_chunks(along, band[axis], count);
    }
    const double total = ht_mapping_count_chunks(mapping);
    if (shared_axis < 0)
        return fmin(total, (double)ht_max(plan->thread_count, plan->worker_count));
    const struct ht_axis_mapping *along = &mapping->axes[shared_axis];
    const int64_t length = band[shared_axis], layer_count = order->strip[shared_axis];
    const int64_t workers = order->has_runs ? 1 : plan->worker_count;
    const double window = count_intersected_chunks(
        along, length, ht_min(1 + (workers - 1) / inner_bands, layer_count));
    const double advance =
        inner_bands == 1 ? 0
                         : fmin(1, (double)(workers + 2) / (double)inner_bands) *
                               (double)ht_ceil_div(length * along->scale, along->chunk_length);
    const double layers =
        fmin(window + advance, count_intersected_chunks(along, length, layer_count));
    /* Workers on different strips share nothing. While the last band of one strip is read, the
     * first of the next may already evict its chunks. */
    const double strips = order->has_runs
                              ? plan->worker_count
                              : 1 + (double)(workers - 1) / (double)(inner_bands * layer_count);
    return fmin(total, ceil(strips * layers * layer_chunks));
}

double ht_mapping_compute_decode_ratio(const struct ht_input_mapping *mapping,
                                       const struct ht_plan *plan)
{
    if (ht_mapping_count_cached_chunks(mapping, plan) >= ht_mapping_count_chunks(mapping))
        return 1;
    int64_t band[HT_GRID_RANK];
    ht_plan_split_frames(plan, plan->band, band);
    double ratio = 1;
    for (int axis = 0; axis < HT_GRID_RANK; axis++) {
        const struct ht_axis_mapping *along = &mapping->axes[axis];
        const int64_t strip = plan->order.strip[axis];
        const int64_t boundary_count = (plan->order.counts[axis] - 1) / strip;
        if (boundary_count > 0)
            ratio *= 1 + (double)boundary_count * count_shared_chunks(along, strip * band[axis]) /
                             (double)count_axis_chunks(along);
    }
    return ratio;
}

#include "scheduler/plan/planner.h"

#include <assert.h>
#include <string.h>

#include "scheduler/plan/memory.h"

static int64_t compute_lcm(int64_t a, int64_t b, int64_t max)
{
    assert(a > 0 && b > 0);
    const int64_t gcd = ht_compute_gcd(a, b);
    return a / gcd > max / b ? max : a / gcd * b;
}

/* Bands that are multiples of this shape cover whole blocks of every output. An output that is not
 * the first one divided by an integer, rounded up, has such bands only if they span the axis. */
static struct ht_shape compute_alignment(const struct ht_plan_request *request)
{
    struct ht_shape alignment = request->output.block_shape;
    for (int i = 1; i < request->graph->output_count; i++)
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
            const int64_t length = HT_ALONG(request->graph->shape, axis);
            const int64_t output_length = HT_ALONG(request->graph->outputs[i].shape, axis);
            const int64_t block = HT_ALONG(request->outputs[i].block_shape, axis);
            if (block <= 1 || length <= 0 || output_length <= 0)
                continue;
            const int64_t factor = ht_ceil_div(length, output_length);
            const int64_t unit =
                ht_ceil_div(length, factor) == output_length ? factor * block : length;
            HT_ALONG(alignment, axis) = compute_lcm(HT_ALONG(alignment, axis), unit, length);
        }
    return alignment;
}

static int find_main_input(const struct ht_graph *graph)
{
    int found = -1;
    for (int i = 0; i < graph->input_count; i++)
        if (found < 0 || ht_shape_count_elements(graph->inputs[i].shape) >
                             ht_shape_count_elements(graph->inputs[found].shape))
            found = i;
    return found;
}

/* In output elements, so that the blocks of a binning step are not counted. */
static struct ht_shape compute_halo(const struct planner *planner)
{
    const struct ht_shape window =
        ht_graph_get_padded_shape(planner->request->graph, (struct ht_shape){1, 1, 1});
    struct ht_shape halo = {};
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int64_t scale =
            planner->main_input < 0
                ? 1
                : planner->mappings[planner->main_input].axes[HT_GRID_FRAMES + axis].scale;
        HT_ALONG(halo, axis) = ht_max(ht_ceil_div(HT_ALONG(window, axis), ht_max(scale, 1)) - 1, 0);
    }
    return halo;
}

struct planner ht_planner_create(const struct ht_plan_request *request, struct ht_plan *plan,
                                 struct ht_input_mapping *mappings)
{
    const struct ht_shape alignment = compute_alignment(request);
    struct planner planner = {.request = request,
                              .plan = plan,
                              .mappings = mappings,
                              .total = ht_plan_sum_storage(request),
                              .main_input = find_main_input(request->graph),
                              .is_output_chunked = alignment.cols > 1,
                              .is_column_major = request->order.is_column_major &&
                                                 request->band_rows == 0 && !request->keeps_c_order,
                              .chunk = {1, 1, 1}};
    plan->order.volume_frames = ht_plan_choose_volume_frames(request, alignment.frames);
    ht_plan_map_inputs(request, plan->order.volume_frames, mappings);
    plan->halo = compute_halo(&planner);
    planner.domain = ht_planner_orient_shape(&planner, ht_region_get_shape(request->domain));
    planner.halo = ht_planner_orient_shape(&planner, plan->halo);
    planner.alignment = ht_planner_orient_shape(&planner, alignment);
    planner.min_rows = planner.is_column_major ? KERNEL_COLS : 1;
    planner.strip_cols = planner.domain.cols;
    for (int i = 0; i < request->graph->input_count; i++) {
        const struct ht_storage *input = &request->inputs[i];
        if (ht_shape_count_elements(input->block_shape) > ht_shape_count_elements(planner.chunk)) {
            planner.chunk = ht_planner_orient_shape(&planner, input->block_shape);
            planner.chunk_bytes = input->chunk_bytes;
        }
    }
    return planner;
}

/* Bands go across a strip and down it. A strip of full rows continues through the frames. */
void ht_planner_update_plan(struct planner *planner)
{
    const struct ht_plan_request *request = planner->request;
    struct ht_plan *plan = planner->plan;
    struct ht_band_order *order = &plan->order;
    const uint8_t across = planner->is_column_major ? HT_GRID_ROWS : HT_GRID_COLS,
                  down = planner->is_column_major ? HT_GRID_COLS : HT_GRID_ROWS;
    ht_plan_set_band(plan, ht_planner_orient_shape(planner, planner->band));
    memcpy(order->axes, (uint8_t[]){HT_GRID_VOLUMES, HT_GRID_FRAMES, down, across}, HT_GRID_RANK);
    memcpy(order->strip, order->counts, sizeof order->strip);
    order->strip[across] =
        ht_min(ht_ceil_div(planner->strip_cols, planner->band.cols), order->counts[across]);
    if (order->strip[across] < order->counts[across])
        order->strip[HT_GRID_FRAMES] = 1;
    plan->worker_count = (int)ht_min(plan->worker_count, ht_plan_count_bands(plan));
    plan->maps_output = !plan->feeds_gpus && (request->output.mapped_page_bytes == 0 ||
                                              ht_plan_has_contiguous_bands(request, plan));
    planner->kernel_bytes = request->get_thread_bytes(request->graph, plan->band);
    ht_planner_compute_memory(planner);
}

/* About `requested` elements of an axis of `length`: a multiple of `alignment`, and of `chunk` if
 * that is no larger than requested. */
static int64_t align_length(int64_t requested, int64_t length, int64_t alignment, int64_t chunk)
{
    const int64_t unit = chunk % alignment == 0 && chunk <= requested ? chunk : alignment;
    return requested >= length ? length : ht_min(ht_max(requested / unit, 1) * unit, length);
}

void ht_planner_set_band(struct planner *planner, struct ht_shape requested)
{
    const struct ht_shape domain = planner->domain, alignment = planner->alignment;
    struct ht_shape chunk = planner->chunk;
    if (planner->request->band_rows > 0) {
        requested.rows = planner->request->band_rows;
        chunk.rows = alignment.rows;
    }
    planner->band = (struct ht_shape){
        align_length(requested.frames, domain.frames, alignment.frames, chunk.frames),
        align_length(requested.rows, domain.rows, alignment.rows, chunk.rows),
        align_length(requested.cols, domain.cols, alignment.cols, chunk.cols)};
    ht_planner_update_plan(planner);
}

/* The order of a plan's bands. */
#include <assert.h>
#include <math.h>

#include "scheduler/plan/plan.h"

/* A strip, and a band in it. */
struct grid_position {
    int64_t strip_start[HT_GRID_RANK], strip_count[HT_GRID_RANK], band[HT_GRID_RANK];
};

void ht_plan_set_band(struct ht_plan *plan, struct ht_shape band)
{
    int64_t lengths[HT_GRID_RANK], band_lengths[HT_GRID_RANK], *counts = plan->order.counts;
    ht_plan_split_frames(plan, ht_region_get_shape(plan->domain), lengths);
    ht_plan_split_frames(plan, band, band_lengths);
    for (int axis = 0; axis < HT_GRID_RANK; axis++)
        counts[axis] = ht_ceil_div(lengths[axis], band_lengths[axis]);
    plan->band = band;
    plan->grid = (struct ht_shape){counts[HT_GRID_VOLUMES] * counts[HT_GRID_FRAMES],
                                   counts[HT_GRID_ROWS], counts[HT_GRID_COLS]};
}

int64_t ht_plan_count_bands(const struct ht_plan *plan)
{
    return ht_shape_count_elements(plan->grid);
}

double ht_plan_get_halo_ratio(const struct ht_plan *plan)
{
    double ratio = 1;
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int64_t length = HT_ALONG(plan->band, axis), halo = HT_ALONG(plan->halo, axis);
        const int64_t count = plan->order.counts[HT_GRID_FRAMES + axis];
        if (count > 1) /* the array's edges have no halo */
            ratio *=
                fmin(1 + (double)(halo * (count - 1)) / (double)(length * count), (double)count);
    }
    return ratio;
}

/* The bands at one index of `axis`, among those that share the position's strips on earlier axes.
 */
static int64_t count_layer_bands(const struct ht_band_order *order,
                                 const struct grid_position *position, int axis)
{
    int64_t count = 1;
    for (int other = 0; other < HT_GRID_RANK; other++)
        count *= other < axis   ? position->strip_count[other]
                 : other > axis ? order->counts[other]
                                : 1;
    return count;
}

static void select_strip(const struct ht_band_order *order, struct grid_position *position,
                         int axis, int64_t band)
{
    const int64_t start = band - band % order->strip[axis];
    position->strip_start[axis] = start;
    position->strip_count[axis] = ht_min(order->strip[axis], order->counts[axis] - start);
}

static struct grid_position locate_band(const struct ht_band_order *order, int64_t index)
{
    struct grid_position position = {};
    for (int axis = 0; axis < HT_GRID_RANK; axis++) {
        const int64_t layer_count = count_layer_bands(order, &position, axis);
        select_strip(order, &position, axis, index / layer_count);
        index -= position.strip_start[axis] * layer_count;
    }
    for (int level = HT_GRID_RANK - 1; level >= 0; level--) {
        const int axis = order->axes[level];
        position.band[axis] = position.strip_start[axis] + index % position.strip_count[axis];
        index /= position.strip_count[axis];
    }
    return position;
}

static int64_t get_volume_group_frames(const struct ht_plan *plan)
{
    return ht_max(plan->band.frames, plan->order.volume_frames);
}

struct ht_region ht_plan_get_band(const struct ht_plan *plan, int64_t index)
{
    assert(index >= 0 && index < ht_plan_count_bands(plan));
    const struct grid_position position = locate_band(&plan->order, index);
    const struct ht_interval volumes = ht_interval_get_block(
        plan->domain.frames, get_volume_group_frames(plan), position.band[HT_GRID_VOLUMES]);
    return (struct ht_region){
        ht_interval_get_block(volumes, plan->band.frames, position.band[HT_GRID_FRAMES]),
        ht_interval_get_block(plan->domain.rows, plan->band.rows, position.band[HT_GRID_ROWS]),
        ht_interval_get_block(plan->domain.cols, plan->band.cols, position.band[HT_GRID_COLS])};
}

int64_t ht_plan_get_run_end(const struct ht_plan *plan, int64_t index)
{
    if (!plan->order.has_runs)
        return index + 1;
    const struct grid_position position = locate_band(&plan->order, index);
    return index + position.strip_start[HT_GRID_FRAMES] + position.strip_count[HT_GRID_FRAMES] -
           position.band[HT_GRID_FRAMES];
}

int64_t ht_plan_find_band(const struct ht_plan *plan, int64_t frame, int64_t row, int64_t col)
{
    const struct ht_band_order *order = &plan->order;
    const int64_t offset = frame - plan->domain.frames.start, group = get_volume_group_frames(plan);
    struct grid_position position = {.band = {offset / group, offset % group / plan->band.frames,
                                              (row - plan->domain.rows.start) / plan->band.rows,
                                              (col - plan->domain.cols.start) / plan->band.cols}};
    int64_t first_index = 0, index_in_strip = 0;
    for (int axis = 0; axis < HT_GRID_RANK; axis++) {
        select_strip(order, &position, axis, position.band[axis]);
        first_index += position.strip_start[axis] * count_layer_bands(order, &position, axis);
    }
    for (int level = 0; level < HT_GRID_RANK; level++) {
        const int axis = order->axes[level];
        index_in_strip = index_in_strip * position.strip_count[axis] + position.band[axis] -
                         position.strip_start[axis];
    }
    return first_index + index_in_strip;
}

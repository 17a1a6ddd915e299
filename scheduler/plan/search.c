/* Searches for the fastest plan within a budget, by descent on the model of cost.c. Memory above
 * the budget is a penalty, which rises until the plan fits. */
#include <math.h>
#include <string.h>

#include "scheduler/plan/memory.h"
#include "scheduler/plan/planner.h"
#include "scheduler/plan/time.h"

enum {
    MAX_VALUES = 160, /* two for each power of two, and some for the chunks */
    MAX_ROUNDS = 12,
    MIN_MAPPED_RUN_BYTES = 32 << 10,
    SMALL_JOB_BYTES = 8 << 20
};

/* Bands are in the order of ht_region_axis, and strips in that of ht_grid_axis, in elements. */
enum variable {
    BAND,
    STRIP = BAND + HT_AXIS_COUNT,
    WORKERS = STRIP + HT_GRID_RANK,
    THREADS,
    MAPS_OUTPUT,
    VARIABLE_COUNT
};

struct value_list {
    int count;
    int64_t values[MAX_VALUES]; /* increasing */
};

struct candidate {
    int indices[VARIABLE_COUNT];
    bool are_frames_innermost;
    double cost;
};

struct search {
    struct planner *planner;
    size_t budget_bytes;
    double penalty; /* the exponent of the ratio of memory to budget; INFINITY rejects any excess */
    bool has_runs;  /* when the frames are innermost */
    bool are_volumes_innermost;
    struct value_list lists[VARIABLE_COUNT];
};

static void insert_value(struct value_list *list, int64_t value)
{
    int index = 0;
    while (index < list->count && list->values[index] < value)
        index++;
    if (list->count == MAX_VALUES || (index < list->count && list->values[index] == value))
        return;
    memmove(list->values + index + 1, list->values + index,
            (size_t)(list->count++ - index) * sizeof value);
    list->values[index] = value;
}

/* Adds 1, 2, 3, 4, 6, 8, 12 ... times `unit`, below `limit`. */
static void insert_multiples(struct value_list *list, int64_t unit, int64_t limit)
{
    for (int64_t value = unit; value < limit; value *= 2) {
        insert_value(list, value);
        if (value > unit && value / 2 * 3 < limit)
            insert_value(list, value / 2 * 3);
    }
}

/* The main input's chunk along an ht_grid_axis, in output elements. */
static int64_t get_chunk_length(const struct planner *planner, int axis)
{
    if (planner->main_input < 0)
        return 1;
    const struct ht_axis_mapping *along = &planner->mappings[planner->main_input].axes[axis];
    return along->chunk_length / ht_compute_gcd(along->chunk_length, ht_max(along->scale, 1));
}

/* Multiples of `alignment` that either fit in a chunk or cover whole chunks. */
static void insert_band_lengths(struct value_list *list, int64_t length, int64_t alignment,
                                int64_t chunk)
{
    const int64_t unit = ht_min(alignment / ht_compute_gcd(alignment, chunk), length) * chunk;
    insert_value(list, length);
    insert_multiples(list, unit, length);
    insert_multiples(list, alignment, ht_min(unit, length));
}

static void list_band_lengths(struct search *search, const int64_t *lengths)
{
    const struct planner *planner = search->planner;
    const struct ht_shape alignment = ht_planner_orient_shape(planner, planner->alignment);
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        insert_band_lengths(&search->lists[BAND + axis], lengths[HT_GRID_FRAMES + axis],
                            HT_ALONG(alignment, axis),
                            get_chunk_length(planner, HT_GRID_FRAMES + axis));
    const int64_t volume_frames = lengths[HT_GRID_FRAMES];
    struct value_list *frames = &search->lists[BAND + HT_FRAMES], volumes = {};
    if (alignment.frames > volume_frames)
        frames->count = 0;
    insert_band_lengths(&volumes, lengths[HT_GRID_VOLUMES],
                        ht_ceil_div(alignment.frames, volume_frames),
                        get_chunk_length(planner, HT_GRID_VOLUMES));
    for (int i = 0; i < volumes.count; i++)
        insert_value(frames, volumes.values[i] * volume_frames);
    if (planner->request->band_rows > 0) {
        const int64_t rows =
            ht_max(planner->request->band_rows / alignment.rows, 1) * alignment.rows;
        search->lists[BAND + HT_ROWS] =
            (struct value_list){1, {ht_min(rows, lengths[HT_GRID_ROWS])}};
    }
}

/* Strips of equal length, in whole chunks. */
static void insert_strip_lengths(struct value_list *list, int64_t length, int64_t chunk)
{
    const int64_t chunk_count = ht_ceil_div(length, chunk);
    for (int64_t parts = 2; parts < chunk_count; parts += 1 + parts / 4)
        insert_value(list, ht_ceil_div(chunk_count, parts) * chunk);
    insert_value(list, ht_min(chunk, length));
    insert_value(list, 1);
}

static void list_values(struct search *search, int thread_count)
{
    const struct planner *planner = search->planner;
    const struct ht_plan_request *request = planner->request;
    int64_t lengths[HT_GRID_RANK];
    ht_plan_split_frames(planner->plan, ht_region_get_shape(request->domain), lengths);
    for (int variable = 0; variable < VARIABLE_COUNT; variable++)
        search->lists[variable].count = 0;
    list_band_lengths(search, lengths);
    for (int axis = 0; axis < HT_GRID_RANK; axis++) {
        /* An accumulating sink would make the runs of one tile wait for each other. */
        const bool splits_runs = axis == HT_GRID_FRAMES && request->accumulator_bytes == 0;
        insert_value(&search->lists[STRIP + axis], lengths[axis]);
        if (!request->keeps_c_order && (splits_runs || planner->chunk_bytes > 0))
            insert_strip_lengths(&search->lists[STRIP + axis], lengths[axis],
                                 get_chunk_length(planner, axis));
    }
    const int64_t max_workers = ht_max(thread_count, 3 * (int64_t)request->gpu_count);
    insert_band_lengths(&search->lists[WORKERS], max_workers, 1, 1);
    insert_band_lengths(&search->lists[THREADS], thread_count, 1, 1);
    insert_value(&search->lists[MAPS_OUTPUT], !planner->plan->feeds_gpus);
    if (request->output.mapped_page_bytes > 0)
        insert_value(&search->lists[MAPS_OUTPUT], false);
}

static void set_order(const struct search *search, bool are_frames_innermost, const int64_t *strip)
{
    struct ht_plan *plan = search->planner->plan;
    struct ht_band_order *order = &plan->order;
    int64_t band[HT_GRID_RANK];
    ht_plan_split_frames(plan, plan->band, band);
    const bool is_transposed = search->planner->is_column_major;
    const int volumes_first = !search->are_volumes_innermost,
              tile = volumes_first + !are_frames_innermost;
    order->axes[volumes_first ? 0 : 3] = HT_GRID_VOLUMES;
    order->axes[volumes_first + 2 * are_frames_innermost] = HT_GRID_FRAMES;
    order->axes[tile + is_transposed] = HT_GRID_ROWS;
    order->axes[tile + !is_transposed] = HT_GRID_COLS;
    for (int axis = 0; axis < HT_GRID_RANK; axis++)
        order->strip[axis] = ht_min(ht_ceil_div(strip[axis], band[axis]), order->counts[axis]);
    order->has_runs = search->has_runs && are_frames_innermost && order->strip[HT_GRID_FRAMES] > 1;
}

/* Sinks map a band that is not one byte range only if its runs are long. */
static bool can_map_output(const struct ht_plan_request *request, const struct ht_plan *plan)
{
    const struct ht_port *port = request->graph->outputs;
    const size_t run_bytes =
        (size_t)ht_count_run_elements(request->order, plan->band, port->shape) *
        ht_dtype_get_size(port->encoding.dtype);
    return request->output.mapped_page_bytes == 0 ||
           (!request->order.is_column_major && request->order.inner_frames <= 1 &&
            ((run_bytes >= MIN_MAPPED_RUN_BYTES && plan->band.cols == port->shape.cols &&
              plan->band.frames <= plan->order.volume_frames) ||
             ht_plan_has_contiguous_bands(request, plan)));
}

static void apply_candidate(const struct search *search, const struct candidate *candidate)
{
    const struct ht_plan_request *request = search->planner->request;
    struct ht_plan *plan = search->planner->plan;
    int64_t values[VARIABLE_COUNT];
    for (int variable = 0; variable < VARIABLE_COUNT; variable++)
        values[variable] = search->lists[variable].values[candidate->indices[variable]];
    struct ht_shape band = {values[BAND + HT_FRAMES], values[BAND + HT_ROWS],
                            values[BAND + HT_COLS]};
    if (request->keeps_c_order && band.cols < plan->domain.cols.count)
        band.rows = 1;
    if (request->keeps_c_order &&
        (band.rows < plan->domain.rows.count || band.cols < plan->domain.cols.count))
        band.frames = 1;
    ht_plan_set_band(plan, band);
    set_order(search, candidate->are_frames_innermost, values + STRIP);
    const int64_t run_length = plan->order.has_runs ? plan->order.strip[HT_GRID_FRAMES] : 1;
    plan->thread_count = (int)values[THREADS];
    plan->worker_count = (int)ht_min(
        ht_min(values[WORKERS], ht_max(values[THREADS], 3 * (int64_t)request->gpu_count)),
        ht_ceil_div(ht_plan_count_bands(plan), run_length));
    plan->maps_output = values[MAPS_OUTPUT] && can_map_output(request, plan);
    ht_planner_compute_memory(search->planner);
}

static double compute_cost(const struct search *search, const struct candidate *candidate)
{
    apply_candidate(search, candidate);
    const double ratio = ht_planner_get_memory_ratio(search->planner, search->budget_bytes);
    return log(ht_planner_estimate_seconds(search->planner)) +
           (ratio > 1 ? search->penalty * log(ratio) : 0);
}

/* Replaces `best` if it costs more than `from` with two variables moved by these steps. */
static void try_move(const struct search *search, struct candidate from, const int variables[2],
                     const int steps[2], struct candidate *best)
{
    for (int i = 0; i < 2; i++) {
        const int index = from.indices[variables[i]] += steps[i];
        if (index < 0 || index >= search->lists[variables[i]].count)
            return;
    }
    from.cost = compute_cost(search, &from);
    if (from.cost < best->cost - 1e-4)
        *best = from;
}

/* Tries every value of each variable, and then moves two at once, as the budget couples them. */
static void descend(const struct search *search, struct candidate *best)
{
    best->cost = compute_cost(search, best);
    for (double previous_cost = INFINITY; best->cost < previous_cost;) {
        previous_cost = best->cost;
        for (int variable = 0; variable < VARIABLE_COUNT; variable++) {
            const struct candidate from = *best;
            for (int index = 0; index < search->lists[variable].count; index++)
                if (index != from.indices[variable])
                    try_move(search, from, (int[]){variable, variable},
                             (int[]){index - from.indices[variable], 0}, best);
        }
        for (int pair = 0; pair < VARIABLE_COUNT * VARIABLE_COUNT; pair++) {
            const int variables[] = {pair / VARIABLE_COUNT, pair % VARIABLE_COUNT};
            for (int step = 1; variables[0] != variables[1] && step <= 2; step++)
                try_move(search, *best, variables, (int[]){step, -step}, best);
        }
    }
}

/* The kernels' memory is slow to compute, so a descent keeps that of the band it starts from. */
static bool fits_exactly(const struct search *search, const struct candidate *candidate)
{
    struct planner *planner = search->planner;
    apply_candidate(search, candidate);
    planner->kernel_bytes =
        planner->request->get_thread_bytes(planner->request->graph, planner->plan->band);
    ht_planner_compute_memory(planner);
    return ht_planner_fits_budget(planner, search->budget_bytes);
}

static struct candidate make_largest_candidate(const struct search *search)
{
    struct candidate candidate = {};
    for (int variable = 0; variable < VARIABLE_COUNT; variable++)
        candidate.indices[variable] = search->lists[variable].count - 1;
    return candidate;
}

/* Starts from bands of about 64 x 64 x 4096. */
static struct candidate search_order(struct search *search, bool are_frames_innermost)
{
    struct candidate best = make_largest_candidate(search);
    best.are_frames_innermost = are_frames_innermost;
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        for (int *index = &best.indices[BAND + axis];
             *index > 0 &&
             search->lists[BAND + axis].values[*index] > (axis == HT_COLS ? 4096 : 64);)
            --*index;
    bool fits = false;
    search->penalty = 0.05;
    fits_exactly(search, &best);
    for (int round = 0; !fits && round < MAX_ROUNDS; round++, search->penalty *= 3) {
        descend(search, &best);
        fits = fits_exactly(search, &best);
    }
    if (!fits) { /* the smallest band, alone */
        const struct candidate smallest = {.are_frames_innermost = are_frames_innermost};
        const size_t bytes = search->planner->plan->memory_bytes;
        if (fits_exactly(search, &smallest) || search->planner->plan->memory_bytes < bytes)
            best = smallest;
    }
    /* Any plan that fits is better than any that does not. */
    best.cost = fits_exactly(search, &best) ? -1 / ht_planner_estimate_seconds(search->planner)
                                            : (double)search->planner->plan->memory_bytes;
    return best;
}

void ht_planner_search(struct planner *planner, size_t budget_bytes, int thread_count)
{
    const struct ht_plan_request *request = planner->request;
    struct search search; /* list_values fills the lists, which are large */
    search.planner = planner;
    search.budget_bytes = budget_bytes;
    search.are_volumes_innermost =
        get_chunk_length(planner, HT_GRID_VOLUMES) > 1 && !request->keeps_c_order;
    /* A cache already holds what adjacent bands share, and needs them to be read together. */
    search.has_runs =
        !search.are_volumes_innermost &&
        (planner->main_input < 0 || planner->mappings[planner->main_input].chunk_bytes == 0);
    planner->element_seconds = ht_plan_estimate_element_seconds(request);
    list_values(&search, thread_count);

    /* A small job is one band, whose tasks all threads share. A search would take longer. */
    struct candidate best = make_largest_candidate(&search);
    if (ht_plan_get_band_bytes(request, ht_region_get_shape(request->domain)) <= SMALL_JOB_BYTES &&
        request->gpu_count <= 1 && fits_exactly(&search, &best))
        return;
    best = search_order(&search, false);
    if (!request->keeps_c_order && planner->plan->order.volume_frames > 1) {
        const struct candidate other = search_order(&search, true);
        best = other.cost < best.cost ? other : best;
    }
    fits_exactly(&search, &best);
}

/* Fits the plan to its budget. A plan for single frames shrinks by the cheapest reduction first,
 * and each reduction returns whether it changed the plan. */
#include <math.h>

#include "io/util/text.h"
#include "scheduler/plan/memory.h"
#include "scheduler/plan/planner.h"
#include "scheduler/plan/time.h"

static const double min_thread_seconds = 100e-6; /* a few times the cost of starting a thread */

/* Halves the band along `axis`, to no less than `min_length`. */
static bool halve_band(struct planner *planner, enum ht_region_axis axis, int64_t min_length)
{
    const struct ht_shape previous = planner->band;
    const int64_t length = HT_ALONG(previous, axis);
    struct ht_shape band = previous;
    min_length = ht_round_up(ht_max(min_length, 1), HT_ALONG(planner->alignment, axis));
    HT_ALONG(band, axis) = ht_max(ht_ceil_div(length, 2), ht_min(min_length, length));
    ht_planner_set_band(planner, band);
    return ht_shape_count_elements(planner->band) < ht_shape_count_elements(previous);
}

static int64_t count_strip_bands(const struct planner *planner)
{
    return ht_ceil_div(planner->strip_cols, planner->band.cols);
}

/* A narrower strip needs a smaller cache, but the chunks along its sides are decoded twice. */
static bool narrow_strips(struct planner *planner, int64_t min_chunks)
{
    const int64_t band_count = count_strip_bands(planner), band_cols = planner->band.cols;
    const int64_t min_cols = min_chunks * ht_max(planner->chunk.cols, planner->halo.cols / 2);
    const int64_t reduced = ht_max(band_count * 3 / 4, ht_max(1, ht_ceil_div(min_cols, band_cols)));
    if (planner->chunk_bytes == 0 || reduced >= band_count)
        return false;
    planner->strip_cols = reduced * band_cols;
    ht_planner_update_plan(planner);
    return true;
}

/* `count` points to the plan's worker or thread count. */
static bool reduce_count(struct planner *planner, int *count, int64_t min_count)
{
    if (*count <= min_count)
        return false;
    *count -= (int)ht_max(1, (*count - min_count) / 8);
    ht_planner_update_plan(planner);
    return true;
}

/* While the cache is most of the memory, no other reduction is effective. */
static bool shrink_dominant_cache(struct planner *planner)
{
    enum { MIN_CHUNKS = 16 };
    const int64_t min_cols =
        MIN_CHUNKS *
        ht_max(ht_max(planner->chunk.cols, planner->halo.cols / 2), SHORT_ROW_COLS / 4);
    return 2 * ht_plan_get_cache_bytes(planner->plan) > planner->plan->memory_bytes &&
           (narrow_strips(planner, MIN_CHUNKS) ||
            (count_strip_bands(planner) == 1 && halve_band(planner, HT_COLS, min_cols)));
}

/* Without GPUs, one band of full rows that all threads share is faster than two narrower bands. */
static bool try_single_worker(struct planner *planner, size_t budget_bytes)
{
    const int worker_count = planner->plan->worker_count;
    if (planner->request->gpu_count > 0 || planner->is_output_chunked ||
        planner->band.cols < planner->domain.cols ||
        !reduce_count(planner, &planner->plan->worker_count, 1))
        return false;
    if (ht_planner_fits_budget(planner, budget_bytes))
        return true;
    planner->plan->worker_count = worker_count;
    ht_planner_update_plan(planner);
    return false;
}

/* The workers that keep every device busy. Each GPU needs two bands in flight. Threads share a band
 * only chunk by chunk, so bands of few chunks need more workers. */
static int64_t get_min_worker_count(const struct planner *planner)
{
    const int64_t threads = planner->plan->thread_count;
    const int64_t task_elements =
        ht_max(planner->chunk_bytes ? ht_shape_count_elements(planner->chunk) : 1,
               ht_shape_count_elements(planner->alignment));
    const int64_t band_tasks = ht_max(1, ht_shape_count_elements(planner->band) / task_elements);
    return ht_max(ht_clamp(ht_ceil_div(threads, band_tasks), ht_min(threads, 2), threads / 2),
                  2 * (int64_t)planner->request->gpu_count);
}

/* Each of these reductions costs a few per cent of the run time. */
static bool shrink_plan_at_low_cost(struct planner *planner, size_t budget_bytes)
{
    struct ht_plan *plan = planner->plan;
    const struct ht_shape halo = planner->halo, chunk = planner->chunk;
    const int64_t min_workers = get_min_worker_count(planner);
    const int64_t chunk_rows = ht_planner_uses_whole_chunks(planner) ? chunk.rows : 1;
    const int64_t chunk_cols = planner->chunk_bytes > 0 ? 8 * chunk.cols : 1;
    return shrink_dominant_cache(planner) ||
           reduce_count(planner, &plan->worker_count,
                        ht_max(min_workers, plan->thread_count / 2)) ||
           halve_band(planner, HT_FRAMES, chunk.frames) ||
           halve_band(planner, HT_ROWS,
                      ht_max(ht_max(3 * halo.rows, chunk_rows), planner->min_rows)) ||
           reduce_count(planner, &plan->worker_count, min_workers) ||
           try_single_worker(planner, budget_bytes) || narrow_strips(planner, 8) ||
           halve_band(planner, HT_COLS, ht_max(ht_max(3 * halo.cols, SHORT_ROW_COLS), chunk_cols));
}

/* Workers are reduced first, and later reductions may have freed the memory for them. */
static void restore_workers(struct planner *planner, int requested_count, size_t budget_bytes)
{
    struct ht_plan *plan = planner->plan;
    const int reduced_count = plan->worker_count;
    plan->worker_count = requested_count;
    ht_planner_update_plan(planner);
    while (!ht_planner_fits_budget(planner, budget_bytes) &&
           reduce_count(planner, &plan->worker_count, reduced_count))
        continue;
}

/* The budget that justifies a thread: its own buffers, and half as much again for bands. */
static int64_t get_thread_budget(const struct ht_plan_request *request)
{
    /* 1 MiB is for the kernels and band verification. */
    return ((int64_t)ht_plan_sum_storage(request).thread_bytes + MIB) * 3 / 2;
}

/* It grows to keep full rows, under a wide window or from tall chunks into a contiguous file, and
 * to give each thread a large chunk to decode. */
static size_t get_default_budget(const struct planner *planner)
{
    const struct ht_plan_request *request = planner->request;
    const int64_t base = HT_DEFAULT_BUDGET_BYTES, threads = planner->plan->thread_count;
    const int64_t halo_bytes = 8 * planner->halo.rows *
                               ht_min(planner->domain.cols, LONG_ROW_COLS) *
                               (int64_t)ht_plan_get_element_bytes(request);
    const int64_t chunk_bytes = 2 * (int64_t)planner->chunk_bytes * threads;
    const int64_t cache_bytes =
        planner->is_output_chunked ? 0 : (int64_t)ht_plan_get_cache_bytes(planner->plan) * 3 / 2;
    const int64_t bytes = ht_max(ht_clamp(ht_max(halo_bytes, cache_bytes), base, 2 * base),
                                 ht_clamp(chunk_bytes, base, 8 * base));
    return (size_t)(ht_max(bytes, threads * get_thread_budget(request)) +
                    request->gpu_count * base);
}

static int report_small_budget(const struct planner *planner, size_t limit, struct ht_error *err)
{
    const struct ht_plan_request *request = planner->request;
    const size_t read_bytes = ht_plan_sum_storage(request).reference_read_bytes;
    const char *cause = 2 * planner->chunk_bytes > limit ? "chunks"
                        : 2 * read_bytes > limit         ? "verification"
                        : request->band_rows             ? "--band-rows"
                                                         : "bands and halos";
    return ht_fail(err, request->budget_bytes ? HT_USAGE : HT_FAILED,
                   "a memory budget of %s is too small for this job's %s; it needs --memory %lldM",
                   ht_format_size((double)limit).text, cause,
                   (long long)ht_ceil_div((int64_t)planner->plan->memory_bytes, MIB));
}

/* Whether the rules for single frames apply: bands need no halo in z, and have the shape of their
 * inputs. */
static bool has_single_frames(const struct planner *planner)
{
    const struct ht_plan_request *request = planner->request;
    bool is_scaled = false;
    for (int axis = 0; planner->main_input >= 0 && axis < HT_GRID_RANK; axis++)
        is_scaled |= planner->mappings[planner->main_input].axes[axis].scale > 1;
    /* Bands must then follow the frames, so that a worker keeps its part of that input. */
    for (int i = 0; i < request->graph->input_count; i++)
        is_scaled |= !request->graph->inputs[i].is_resident &&
                     planner->mappings[i].axes[HT_GRID_FRAMES].scale == 0;
    return !is_scaled && request->graph->shape.depth == 0 && !request->keeps_c_order &&
           request->accumulator_bytes == 0 &&
           planner->plan->order.volume_frames == request->domain.frames.count;
}

/* Returns the default or stated budget. */
static size_t plan_single_frames(struct planner *planner, size_t limit)
{
    const struct ht_plan_request *request = planner->request;
    const int worker_count = planner->plan->worker_count;
    ht_planner_choose_band(planner);
    const size_t target =
        request->budget_bytes ? limit : ht_min_size(get_default_budget(planner), limit);
    if (!ht_planner_fits_budget(planner, target)) {
        while (shrink_plan_at_low_cost(planner, target) && !ht_planner_fits_budget(planner, target))
            continue;
        restore_workers(planner, worker_count, target);
    }
    return target;
}

/* A default budget doubles, up to `limit`, while that is needed or makes the job much faster. */
static size_t search_with_growing_budget(struct planner *planner, size_t budget, size_t limit,
                                         int thread_count)
{
    struct ht_plan *plan = planner->plan;
    const size_t staging_budget = 2 * budget;
    ht_planner_search(planner, budget, thread_count);
    while (budget < limit) {
        const struct ht_plan smaller = *plan;
        const bool fits = ht_planner_fits_budget(planner, budget);
        const bool repeats_decoding = plan->decode_ratio > HT_MAX_DECODE_RATIO;
        const double seconds = ht_planner_estimate_seconds(planner);
        if (fits && (repeats_decoding
                         ? planner->request->may_stage && budget >= staging_budget
                         : ht_plan_get_halo_ratio(plan) < 3 && plan->thread_count >= thread_count))
            break;
        ht_planner_search(planner, ht_min_size(2 * budget, limit), thread_count);
        if (fits && ht_planner_estimate_seconds(planner) > 0.8 * seconds &&
            (!repeats_decoding || plan->decode_ratio >= smaller.decode_ratio)) {
            *plan = smaller;
            break;
        }
        budget = ht_min_size(2 * budget, limit);
    }
    return budget;
}

/* Workers read at different speeds. Spare memory lets them drift apart without decoding again. */
static void allow_uneven_reads(const struct planner *planner, size_t budget)
{
    struct ht_plan *plan = planner->plan;
    if (ht_plan_get_cache_bytes(plan) == 0 || plan->worker_count == 1 || plan->order.has_runs)
        return;
    struct ht_plan wider = *plan;
    wider.worker_count *= 2;
    ht_planner_compute_caches(planner, &wider);
    wider.memory_bytes += ht_plan_get_cache_bytes(&wider) - ht_plan_get_cache_bytes(plan);
    plan->max_read_span = plan->worker_count + 1;
    if (wider.memory_bytes > budget)
        return;
    wider.max_read_span = wider.worker_count;
    wider.worker_count = plan->worker_count;
    *plan = wider;
}

static int fit_budget(struct planner *planner, struct ht_error *err)
{
    const struct ht_plan_request *request = planner->request;
    struct ht_plan *plan = planner->plan;
    const size_t limit = request->budget_bytes ? request->budget_bytes
                                               : ht_max_size(request->available_bytes / 2, 1);
    const int thread_count = plan->thread_count =
        (int)ht_clamp((int64_t)limit / get_thread_budget(request), 1, plan->thread_count);
    plan->worker_count = (int)ht_max(thread_count, 3 * (int64_t)request->gpu_count);
    const size_t initial_budget =
        request->budget_bytes ? limit : ht_min_size(get_default_budget(planner), limit);
    size_t budget = initial_budget;
    bool is_done = false;
    if (has_single_frames(planner)) {
        budget = plan_single_frames(planner, limit);
        /* Smaller bands would repeat the work of a wide window, so a default budget grows. */
        const bool has_flat_chunks = planner->chunk.frames == 1;
        is_done = (has_flat_chunks ||
                   4 * plan->worker_count >= ht_min(thread_count, ht_plan_count_bands(plan))) &&
                  plan->decode_ratio <= HT_MAX_DECODE_RATIO &&
                  ht_planner_fits_budget(planner, has_flat_chunks ? limit : budget);
    }
    if (!is_done) {
        budget = search_with_growing_budget(planner, initial_budget, limit, thread_count);
        allow_uneven_reads(planner, budget);
    }
    plan->budget_bytes = ht_max_size(plan->memory_bytes, budget);
    return plan->memory_bytes <= limit ? HT_OK : report_small_budget(planner, limit, err);
}

int ht_plan_create(const struct ht_plan_request *request, struct ht_plan *plan,
                   struct ht_error *err)
{
    const bool feeds_gpus = request->gpu_count > 0;
    *plan = (struct ht_plan){.domain = request->domain,
                             .feeds_gpus = feeds_gpus,
                             .inputs_resident = request->inputs_resident && !feeds_gpus,
                             .output_resident = request->output_resident && !feeds_gpus,
                             .forwards_input = request->forwards_input,
                             .decode_ratio = 1};
    if (ht_region_count_elements(request->domain) == 0)
        return HT_OK;
    struct ht_input_mapping mappings[HT_MAX_INPUTS];
    struct planner planner = ht_planner_create(request, plan, mappings);
    plan->thread_count = (int)fmin(
        request->thread_count, ceil(ht_plan_estimate_core_seconds(request) / min_thread_seconds));
    const int status = fit_budget(&planner, err);
    plan->thread_count = (int)ht_max(plan->thread_count, plan->worker_count);
    return status;
}

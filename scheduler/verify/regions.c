#include "scheduler/verify/regions.h"

#include <math.h>
#include <string.h>

#include "io/util/text.h"
#include "kernels/reference/reference.h"
#include "scheduler/plan/plan.h"
#include "scheduler/verify/sampling.h"

enum {
    SAMPLE_SIDE = 32,
    TARGET_SAMPLES = 8, /* samples shrink until this many are within the time budget */
    MAX_SAMPLES = 64,
    REQUIRED_SAMPLES = 4, /* two corners, a band boundary and a random position */
    TILE_SIDE = 1024,
    TILE_DEPTH = 64, /* under a window in z */
    MAX_TILE_COLS = 16384,
    MIN_BUDGET_BYTES = 4 << 20 /* part of the base memory, which is in addition to any budget */
};

/* The time budget is this fraction of the run's time, but at least min_seconds. The required
 * samples may take up to required_seconds. */
static const double run_fraction = 0.03, min_seconds = 1e-3, required_seconds = 20e-3;
static const double standalone_seconds = 1; /* the budget without a run */
static const double min_thread_seconds = 1e-3;
/* The overhead of a reference read, besides its cost for each element. */
static const double read_call_seconds = 20e-6, read_row_seconds = 1e-6;

struct cost {
    double read_seconds; /* reads are serialized */
    double check_seconds;
    size_t bytes;
};

/* The average number of elements in the whole blocks that an interval intersects. */
static double count_block_elements(int64_t count, int64_t block_length, int64_t length)
{
    return (double)ht_min(count + block_length - 1, ht_round_up(length, block_length));
}

static void add_read_cost(struct cost *cost, const struct ht_source *source, struct ht_shape shape)
{
    const struct ht_shape block = source->storage.block_shape;
    const double elements = count_block_elements(shape.frames, block.frames, source->shape.frames) *
                            count_block_elements(shape.rows, block.rows, source->shape.rows) *
                            count_block_elements(shape.cols, block.cols, source->shape.cols);
    cost->read_seconds +=
        read_call_seconds + source->storage.reference_call_seconds +
        (double)(shape.frames * shape.rows) * read_row_seconds +
        elements * source->storage.element_seconds +
        (double)ht_shape_count_elements(shape) * source->storage.reference_element_seconds;
    cost->bytes +=
        (size_t)ht_shape_count_elements(shape) *
        (ht_dtype_get_size(source->encoding.dtype) + source->storage.reference_element_bytes);
}

static struct cost add_read_costs(const struct ht_output_verification *verification,
                                  struct ht_reference_cost check, struct ht_shape shape,
                                  const struct ht_shape *input_shapes)
{
    const struct ht_graph *graph = verification->graph;
    struct cost cost = {0, check.seconds, check.bytes};
    for (int i = 0; i < graph->output_count; i++)
        add_read_cost(&cost, verification->outputs[i], ht_graph_get_output_shape(graph, i, shape));
    for (int i = 0; i < graph->input_count; i++)
        add_read_cost(&cost, verification->inputs[i], input_shapes[i]);
    return cost;
}

static struct cost estimate_cost(const struct ht_output_verification *verification,
                                 struct ht_shape shape)
{
    struct ht_shape input_shapes[HT_MAX_INPUTS];
    ht_graph_get_input_shapes(verification->graph, shape, input_shapes);
    return add_read_costs(verification,
                          ht_reference_estimate_shape_cost(verification->graph, shape), shape,
                          input_shapes);
}

/* The first sample lies in a corner, where the array's edges truncate its halo. */
static struct cost estimate_corner_cost(const struct ht_output_verification *verification,
                                        struct ht_shape shape)
{
    const struct ht_graph *graph = verification->graph;
    const struct ht_region corner =
        ht_get_verification_region(verification, &(struct ht_verification_plan){.shape = shape}, 0);
    struct ht_region inputs[HT_MAX_INPUTS];
    struct ht_shape input_shapes[HT_MAX_INPUTS];
    ht_graph_get_input_regions(graph, corner, inputs);
    for (int i = 0; i < graph->input_count; i++)
        input_shapes[i] = ht_region_get_shape(inputs[i]);
    return add_read_costs(verification, ht_reference_estimate_region_cost(graph, corner), shape,
                          input_shapes);
}

/* What the sources need for reference reads of any size, such as buffers for whole chunks. */
static size_t get_source_bytes(const struct ht_output_verification *verification)
{
    const int input_count = verification->graph->input_count;
    size_t bytes = 0;
    for (int i = 0; i < input_count + verification->graph->output_count; i++) {
        const struct ht_source *source =
            i < input_count ? verification->inputs[i] : verification->outputs[i - input_count];
        bytes += source->storage.fixed_bytes + source->storage.reference_read_bytes;
    }
    return bytes;
}

/* The memory for the regions that are checked concurrently. */
static size_t get_region_budget(const struct ht_output_verification *verification)
{
    const size_t budget = verification->budget_bytes;
    return ht_max_size(budget - ht_min_size(budget, get_source_bytes(verification)),
                       MIN_BUDGET_BYTES);
}

static bool has_frame_halo(const struct ht_graph *graph)
{
    return graph->shape.depth > 1 &&
           ht_graph_get_padded_shape(graph, (struct ht_shape){1, 1, 1}).frames > 1;
}

static int64_t count_volume_frames(const struct ht_output_verification *verification)
{
    const int64_t depth = verification->graph->shape.depth,
                  count = verification->domain.frames.count;
    return depth > 0 ? ht_min(depth, count) : count;
}

/* Returns false if the shape is a single element. Frames go first, unless they have a halo. */
static bool halve_shape(const struct ht_graph *graph, struct ht_shape *shape)
{
    const int64_t depth = graph->shape.depth;
    if (depth > 0 && shape->frames > depth) {
        shape->frames = ht_ceil_div(shape->frames / depth, 2) * depth;
        return true;
    }
    const int64_t min_frames =
        has_frame_halo(graph) ? ht_max(1, ht_max(shape->rows, shape->cols) / 2) : 1;
    int64_t *side = shape->frames > min_frames  ? &shape->frames
                    : shape->rows > shape->cols ? &shape->rows
                                                : &shape->cols;
    const bool can_halve = *side > 1;
    *side = ht_ceil_div(*side, 2);
    return can_halve;
}

/* Tiles are the bands of a plan in C order. */
static struct ht_plan make_tiling(const struct ht_output_verification *verification,
                                  struct ht_shape tile)
{
    struct ht_plan plan = {
        .domain = verification->domain,
        .order = {.volume_frames = count_volume_frames(verification),
                  .axes = {HT_GRID_VOLUMES, HT_GRID_FRAMES, HT_GRID_ROWS, HT_GRID_COLS}}};
    ht_plan_set_band(&plan, tile);
    memcpy(plan.order.strip, plan.order.counts, sizeof plan.order.strip);
    return plan;
}

static int64_t count_tiles(const struct ht_output_verification *verification, struct ht_shape tile)
{
    return ht_shape_count_elements(make_tiling(verification, tile).grid);
}

/* Smaller tiles occupy more threads, but recompute more of each other's halos. */
static bool should_shrink_tile(const struct ht_output_verification *verification,
                               struct ht_shape tile)
{
    const struct cost cost = estimate_cost(verification, tile);
    const size_t budget = get_region_budget(verification);
    const bool idles_threads = count_tiles(verification, tile) < verification->thread_count ||
                               cost.bytes > budget / (size_t)verification->thread_count;
    if (cost.bytes > budget)
        return true;
    return idles_threads && halve_shape(verification->graph, &tile) &&
           cost.check_seconds > min_thread_seconds &&
           estimate_cost(verification, tile).check_seconds < 0.75 * cost.check_seconds;
}

static struct ht_verification_plan plan_tiles(const struct ht_output_verification *verification)
{
    const struct ht_shape domain = ht_region_get_shape(verification->domain);
    const int64_t volume_frames = count_volume_frames(verification);
    const int64_t min_frames =
        has_frame_halo(verification->graph) ? ht_min(volume_frames, TILE_DEPTH) : 1;
    const int64_t elements = (int64_t)TILE_SIDE * TILE_SIDE / ht_ceil_div(min_frames, 4);
    struct ht_shape tile = {};
    tile.cols =
        ht_min(domain.cols, ht_clamp(elements / domain.rows,
                                     min_frames > 1 ? TILE_SIDE / 4 : TILE_SIDE, MAX_TILE_COLS));
    tile.rows = ht_min(domain.rows, elements / tile.cols);
    tile.frames = ht_clamp((int64_t)TILE_SIDE * TILE_SIDE / (tile.rows * tile.cols), min_frames,
                           domain.frames);
    if (tile.frames > volume_frames)
        tile.frames -= tile.frames % volume_frames;
    while (should_shrink_tile(verification, tile) && halve_shape(verification->graph, &tile))
        continue;
    const int64_t count = count_tiles(verification, tile);
    return (struct ht_verification_plan){
        .is_exhaustive = true, .shape = tile, .count = count, .required_count = count};
}

/* How many samples of `shape` fit in `seconds`. Threads share the work of one sample only if the
 * graph has a single stencil. */
static double count_samples_within(const struct ht_output_verification *verification,
                                   struct ht_shape shape, double seconds)
{
    const struct cost cost = estimate_cost(verification, shape);
    const bool is_too_slow =
        ht_graph_count_stencils(verification->graph) > 1 && cost.check_seconds > seconds;
    if (is_too_slow || cost.bytes > get_region_budget(verification))
        return 0;
    return seconds / (cost.read_seconds + cost.check_seconds / verification->thread_count);
}

/* Two frames can lie on both sides of a band boundary in z. */
static struct ht_shape get_max_sample_shape(const struct ht_output_verification *verification)
{
    const struct ht_region domain = verification->domain;
    const int64_t frames = has_frame_halo(verification->graph) ? ht_min(2, domain.frames.count) : 1;
    return (struct ht_shape){frames, ht_min(SAMPLE_SIDE, domain.rows.count),
                             ht_min(SAMPLE_SIDE, domain.cols.count)};
}

/* Samples stop shrinking once their halos, or their chunks, are nearly all of the cost. */
static struct ht_shape choose_sample_shape(const struct ht_output_verification *verification,
                                           double seconds)
{
    const double max_count =
        count_samples_within(verification, (struct ht_shape){1, 1, 1}, seconds);
    const double target_count = fmax(1, fmin(TARGET_SAMPLES, 0.7 * max_count));
    struct ht_shape shape = get_max_sample_shape(verification);
    while (count_samples_within(verification, shape, seconds) < target_count &&
           halve_shape(verification->graph, &shape))
        continue;
    return shape;
}

static bool is_much_more_expensive(struct cost cost, struct cost min)
{
    return cost.read_seconds + cost.check_seconds > 1.2 * (min.read_seconds + min.check_seconds) ||
           cost.bytes > min.bytes + MIN_BUDGET_BYTES / 4;
}

/* For a time budget that allows no sample. Every run reads something back, whatever that costs. */
static struct ht_verification_plan plan_corner(const struct ht_output_verification *verification)
{
    const struct cost min = estimate_corner_cost(verification, (struct ht_shape){1, 1, 1});
    struct ht_shape shape = get_max_sample_shape(verification);
    while (is_much_more_expensive(estimate_corner_cost(verification, shape), min) &&
           halve_shape(verification->graph, &shape))
        continue;
    return (struct ht_verification_plan){.shape = shape, .count = 1, .required_count = 1};
}

static struct ht_verification_plan plan_samples(const struct ht_output_verification *verification)
{
    const bool is_default = verification->region_count == HT_REGIONS_DEFAULT;
    const double seconds = is_default && verification->run_seconds > 0
                               ? fmax(run_fraction * verification->run_seconds, min_seconds)
                               : standalone_seconds;
    struct ht_verification_plan plan = {.shape = choose_sample_shape(verification, seconds),
                                        .count = verification->region_count,
                                        .required_count = verification->region_count,
                                        .timeout_seconds = seconds};
    const int64_t tile_count = count_tiles(verification, plan.shape);
    if (!is_default) /* more samples than would cover the domain mean all of it */
        return plan.count > ht_max(tile_count, MAX_SAMPLES) ? plan_tiles(verification) : plan;
    const double count = count_samples_within(verification, plan.shape, seconds);
    if (count < 1)
        return plan_corner(verification);
    plan.count = ht_min(tile_count, (int64_t)fmin(count, MAX_SAMPLES));
    const double required = count_samples_within(verification, plan.shape, required_seconds);
    plan.required_count = (int64_t)fmax(1, fmin(required, REQUIRED_SAMPLES));
    return plan;
}

/* A run's plan counts only the chunks of its output, which did not exist yet. The index and the
 * rounding of buffers add up to this, which the base memory covers. */
enum { PLAN_TOLERANCE_BYTES = 16 << 20 };

static int check_memory(const struct ht_output_verification *verification, size_t region_bytes,
                        struct ht_error *err)
{
    const size_t source_bytes = get_source_bytes(verification), total = source_bytes + region_bytes;
    const size_t tolerance = verification->run_seconds > 0 ? PLAN_TOLERANCE_BYTES : 0;
    const bool do_sources_fit =
        source_bytes <= verification->budget_bytes + MIN_BUDGET_BYTES + tolerance;
    if (total <= verification->ceiling_bytes ||
        (do_sources_fit && region_bytes <= get_region_budget(verification) + tolerance))
        return HT_OK;
    /* After a run this is a failure, which keeps the checkpoint for a rerun with more memory. */
    const bool is_usage_error = verification->run_seconds == 0 && verification->ceiling_bytes == 0;
    return ht_fail(err, is_usage_error ? HT_USAGE : HT_FAILED,
                   "verification needs --memory %lldM, of which %s is to %s%s",
                   (long long)ht_ceil_div((int64_t)total, 1 << 20),
                   ht_format_size((double)(do_sources_fit ? region_bytes : source_bytes)).text,
                   do_sources_fit ? "check one element of these steps" : "read the files' chunks",
                   verification->run_seconds > 0 ? "; or give --verify 0" : "");
}

int ht_plan_verification(const struct ht_output_verification *verification,
                         struct ht_verification_plan *plan, struct ht_error *err)
{
    *plan = (struct ht_verification_plan){};
    if (verification->region_count == 0 || ht_region_count_elements(verification->domain) == 0)
        return HT_OK;
    *plan =
        (verification->region_count == HT_REGIONS_ALL ? plan_tiles : plan_samples)(verification);
    const bool is_corner = plan->count == 1 && !plan->is_exhaustive;
    const struct cost cost =
        (is_corner ? estimate_corner_cost : estimate_cost)(verification, plan->shape);
    const double useful_threads = (double)plan->count * cost.check_seconds / min_thread_seconds;
    plan->thread_count = (int)fmax(1, fmin(useful_threads, verification->thread_count));
    plan->concurrent_count = (int)ht_clamp((int64_t)(get_region_budget(verification) / cost.bytes),
                                           1, plan->thread_count);
    return check_memory(verification, cost.bytes, err);
}

static struct ht_region get_sample(const struct ht_output_verification *verification,
                                   struct ht_shape shape, int64_t index)
{
    /* For rows, then columns. After these, band boundaries and random positions alternate. */
    static const enum ht_sample_position first_positions[][2] = {
        {HT_AT_END, HT_AT_END},       {HT_AT_START, HT_AT_START}, {HT_AT_BOUNDARY, HT_AT_BOUNDARY},
        {HT_AT_RANDOM, HT_AT_RANDOM}, {HT_AT_START, HT_AT_END},   {HT_AT_END, HT_AT_START}};
    const enum ht_sample_position *positions =
        first_positions[index < HT_COUNT(first_positions) ? index : 2 + index % 2];
    const struct ht_region domain = verification->domain;
    const struct ht_shape band = verification->band;
    struct ht_sampler sampler = ht_sampler_create(domain, index);
    struct ht_region sample;
    const int64_t volume_frames = count_volume_frames(verification);
    const struct ht_interval volumes = {0, domain.frames.count / volume_frames};
    const int64_t volume =
        volumes.count > 1 ? ht_sample_interval(&sampler, volumes, 1, positions[0], 0).start : 0;
    sample.frames =
        ht_sample_interval(&sampler, ht_interval_get_block(domain.frames, volume_frames, volume),
                           shape.frames, positions[0], band.frames);
    sample.rows = ht_sample_interval(&sampler, domain.rows, shape.rows, positions[0], band.rows);
    sample.cols = ht_sample_interval(&sampler, domain.cols, shape.cols, positions[1], band.cols);
    return sample;
}

struct ht_region ht_get_verification_region(const struct ht_output_verification *verification,
                                            const struct ht_verification_plan *plan, int64_t index)
{
    if (!plan->is_exhaustive)
        return get_sample(verification, plan->shape, index);
    const struct ht_plan tiling = make_tiling(verification, plan->shape);
    return ht_plan_get_band(&tiling, index);
}

/* Of the tiles of shape `tile` that intersect `region`, the index of the last. */
static int64_t find_last_tile(const struct ht_output_verification *verification,
                              struct ht_shape tile, struct ht_region region)
{
    const struct ht_plan tiling = make_tiling(verification, tile);
    return ht_plan_find_band(&tiling, ht_interval_get_end(region.frames) - 1,
                             ht_interval_get_end(region.rows) - 1,
                             ht_interval_get_end(region.cols) - 1);
}

int64_t ht_count_verified_regions(const struct ht_output_verification *verification,
                                  const struct ht_verification_plan *plan,
                                  const struct ht_verification_progress *progress)
{
    const struct ht_shape shape = {progress->region_frames, progress->region_rows,
                                   progress->region_cols};
    if (progress->is_exhaustive != plan->is_exhaustive ||
        ht_min(shape.frames, ht_min(shape.rows, shape.cols)) < 1)
        return 0;
    if (!plan->is_exhaustive)
        return ht_clamp(progress->region_count, 0, plan->count);
    int64_t count = 0;
    while (
        count < plan->count &&
        find_last_tile(verification, shape, ht_get_verification_region(verification, plan, count)) <
            progress->region_count)
        count++;
    return count;
}

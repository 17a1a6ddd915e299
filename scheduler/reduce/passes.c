/* The passes that compute a region of a reduction. The region is divided into boxes whose
 * accumulators fit the budget, and each is one pass over its terms. */
#include <stdlib.h>

#include "scheduler/pipeline.h"
#include "scheduler/reduce/reduction.h"
#include "scheduler/staging.h"
#include "scheduler/verify/sampling.h"

enum { REFERENCE_BAND_ELEMENTS = 1 << 16, CHECKED_COLS = 8, MAX_CHECK_BYTES = 4 << 20 };

/* The results of one hyperslab. */
struct computation {
    const struct ht_reduction *reduction;
    struct ht_box box;
    char *results;
    int64_t strides[HT_MAX_RANK]; /* of `results`, along the axes of the terms */
    struct ht_error *err;
};

struct progress {
    const struct ht_resources *resources;
    double done_count, pass_count, total_count; /* of results */
};

static int64_t count_results(const struct ht_reduction *reduction, const struct ht_box *box)
{
    int64_t count = 1;
    for (int axis = 0; axis < reduction->axes.layout.rank; axis++)
        count *= ht_is_axis_reduced(&reduction->axes, axis) ? 1 : box->count[axis];
    return count;
}

static struct ht_region get_domain(const struct ht_reduction *reduction, const struct ht_box *box)
{
    return ht_box_get_region(&reduction->axes, box, reduction->graph.shape.depth);
}

static char *get_box_results(const struct computation *job, const struct ht_box *box)
{
    char *results = job->results;
    for (int axis = 0; axis < job->reduction->axes.layout.rank; axis++)
        results += (box->start[axis] - job->box.start[axis]) * job->strides[axis];
    return results;
}

static int run_pass(const struct computation *job, struct ht_reducing_sink *sink,
                    const struct ht_plan *plan, struct ht_source *const *sources,
                    const struct ht_box *checked_box, const struct ht_resources *resources)
{
    const bool is_dry_run = resources->dry_run_plan != nullptr;
    int status = is_dry_run ? HT_OK : ht_reducing_sink_open(sink, plan, checked_box, job->err);
    if (status == HT_OK)
        status = ht_pipeline_run_pass(resources, &job->reduction->graph, plan, sources, &sink->sink,
                                      job->err);
    if (status == HT_OK && !is_dry_run)
        status = ht_reducing_sink_finalize(sink, get_box_results(job, &sink->box), job->strides,
                                           resources->thread_count, job->err);
    ht_reducing_sink_release(sink);
    return status;
}

/* Reference passes */

struct reference_source {
    struct ht_source source;
    struct ht_source *original;
};

static int read_through_reference(struct ht_source *source, const struct ht_array_view *view,
                                  struct ht_error *err)
{
    struct ht_source *original = ((struct reference_source *)source)->original;
    return original->read_reference(original, view, err);
}

static bool reduces_several_axes(const struct ht_reduction *reduction)
{
    return __builtin_popcount(reduction->axes.mask) > 1;
}

int64_t ht_reduction_get_reference_frames(const struct ht_reduction *reduction)
{
    if (reduction->graph.input_count == 0)
        return 1;
    const struct ht_storage *storage = &reduction->sources[0]->storage;
    return storage->inner_block_frames > 0 ? storage->inner_block_frames
                                           : storage->block_shape.frames;
}

/* Bands in C order. Reference reads have no cache, so a band spans the frames of a chunk. */
static struct ht_plan make_reference_plan(const struct ht_reduction *reduction,
                                          struct ht_region domain)
{
    const struct ht_reduced_axes *axes = &reduction->axes;
    struct ht_plan plan = {
        .domain = domain,
        .order = {.volume_frames = ht_min(ht_shape_get_period(reduction->graph.shape, HT_FRAMES),
                                          domain.frames.count),
                  .axes = {HT_GRID_VOLUMES, HT_GRID_FRAMES, HT_GRID_ROWS, HT_GRID_COLS}},
        .worker_count = 1,
        .thread_count = 1,
        .forwards_input = reduction->forwards_input};
    const int64_t chunk_rows =
        reduction->graph.input_count ? reduction->sources[0]->storage.block_shape.rows : 1;
    struct ht_shape band = ht_region_get_shape(domain);
    if (ht_is_axis_reduced(axes, axes->layout.col_axis))
        band.cols = ht_min(band.cols, REFERENCE_BAND_ELEMENTS);
    if (ht_is_axis_reduced(axes, axes->layout.row_axis) ||
        ht_is_axis_reduced(axes, axes->layout.col_axis))
        band.rows =
            ht_min(band.rows, band.cols < domain.cols.count
                                  ? 1
                                  : ht_max(REFERENCE_BAND_ELEMENTS / band.cols, chunk_rows));
    const int64_t frames = ht_max(REFERENCE_BAND_ELEMENTS / (band.rows * band.cols),
                                  ht_reduction_get_reference_frames(reduction));
    const bool has_whole_frames = band.rows == domain.rows.count && band.cols == domain.cols.count;
    band.frames = has_whole_frames ? ht_min(frames, plan.order.volume_frames) : 1;
    ht_plan_set_band(&plan, band);
    for (int axis = 0; axis < HT_GRID_RANK; axis++)
        plan.order.strip[axis] = plan.order.counts[axis];
    return plan;
}

static int compute_with_reference(const struct computation *job)
{
    const struct ht_reduction *reduction = job->reduction;
    const int count = reduction->graph.input_count;
    struct reference_source *wrappers = calloc((size_t)count + 1, sizeof *wrappers);
    struct ht_device_list *devices = calloc(1, sizeof *devices);
    struct ht_source *sources[HT_MAX_INPUTS];
    int status =
        wrappers && devices
            ? ht_resolve_devices("cpu", (struct ht_gpu_partition){nullptr, 0, 1}, devices, job->err)
            : ht_fail_out_of_memory(job->err);
    for (int i = 0; status == HT_OK && i < count; i++) {
        struct ht_source *original = reduction->sources[i];
        wrappers[i] = (struct reference_source){{.shape = original->shape,
                                                 .encoding = original->encoding,
                                                 .read = read_through_reference},
                                                original};
        sources[i] = &wrappers[i].source;
    }
    if (status == HT_OK) {
        const struct ht_resources resources = {.devices = devices,
                                               .thread_count = 1,
                                               .verifies_bands = true,
                                               .verifies_every_element = true};
        const struct ht_plan plan =
            make_reference_plan(reduction, get_domain(reduction, &job->box));
        struct ht_reducing_sink sink;
        ht_reducing_sink_init(&sink, &reduction->axes, &reduction->rules, &job->box);
        status = run_pass(job, &sink, &plan, sources, &job->box, &resources);
    }
    free(devices);
    free(wrappers);
    return status;
}

/* Planned passes */

/* The length of the first input's chunks along an axis of the terms; 1 if it is unknown. */
static int64_t get_chunk_length(const struct ht_reduction *reduction, int axis)
{
    const struct ht_layout *layout = &reduction->axes.layout;
    if (reduction->graph.input_count == 0 || reduction->sources[0]->storage.chunk_bytes == 0)
        return 1;
    const struct ht_source *source = reduction->sources[0];
    const struct ht_shape block = source->storage.block_shape;
    if (axis == layout->row_axis)
        return ht_ceil_div(block.rows, ht_ceil_div(source->shape.rows, layout->dims[axis]));
    if (axis == layout->col_axis)
        return ht_ceil_div(block.cols, ht_ceil_div(source->shape.cols, layout->dims[axis]));
    return axis == reduction->axes.frame_axes[0] ? ht_reduction_get_reference_frames(reduction) : 1;
}

/* Halves the outermost axis that has several chunks, or else the outermost that is not 1. */
static bool halve_box(const struct ht_reduction *reduction, struct ht_box *box)
{
    const int rank = reduction->axes.layout.rank;
    for (int attempt = 0; attempt < 2 * rank; attempt++) {
        const int axis = attempt % rank;
        const int64_t unit = attempt < rank ? get_chunk_length(reduction, axis) : 1;
        /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): axis is never negative */
        if (!ht_is_axis_reduced(&reduction->axes, axis) && box->count[axis] > unit) {
            box->count[axis] = ht_ceil_div(ht_ceil_div(box->count[axis], unit), 2) * unit;
            return true;
        }
    }
    return false;
}

/* How many of the boxes decode each chunk. */
static double count_chunk_repeats(const struct computation *job, const struct ht_box *box)
{
    double count = 1;
    for (int axis = 0; axis < job->reduction->axes.layout.rank; axis++)
        count *= (double)ht_ceil_div(
            ht_min(get_chunk_length(job->reduction, axis), job->box.count[axis]), box->count[axis]);
    return count;
}

/* Steps `box` to the next of those with the lengths of `first`. Returns false after the last. */
static bool advance_box(const struct computation *job, const struct ht_box *first,
                        struct ht_box *box)
{
    for (int axis = job->reduction->axes.layout.rank - 1; axis >= 0; axis--) {
        const int64_t end = job->box.start[axis] + job->box.count[axis];
        const bool has_next = box->start[axis] + box->count[axis] < end;
        box->start[axis] = has_next ? box->start[axis] + box->count[axis] : first->start[axis];
        box->count[axis] = ht_min(first->count[axis], end - box->start[axis]);
        if (has_next)
            return true;
    }
    return false;
}

static void make_request(const struct ht_reduction *reduction, const struct ht_reducing_sink *sink,
                         struct ht_source *const *sources, const struct ht_resources *resources,
                         struct ht_plan_request *request)
{
    const struct ht_reduced_axes *axes = &reduction->axes;
    ht_pipeline_make_request(resources, &reduction->graph, sources, &sink->sink,
                             get_domain(reduction, &sink->box), request);
    if (reduction->forwards_input)
        ht_plan_request_forward_input(request);
    request->keeps_c_order = reduces_several_axes(reduction);
    const bool combines_frames = !ht_is_axis_reduced(axes, axes->layout.row_axis) &&
                                 !ht_is_axis_reduced(axes, axes->layout.col_axis);
    /* A median's terms are written one cache line at a time. */
    request->accumulator_bytes =
        combines_frames
            ? ht_clamp((int64_t)ht_accumulators_get_lane_bytes(&reduction->rules), 1, 64)
            : 1;
}

/* A few adjacent results. Returns false if even one has too many terms for a sample. */
static bool choose_checked_box(const struct ht_reduction *reduction, const struct ht_box *box,
                               struct ht_box *checked)
{
    const struct ht_reduced_axes *axes = &reduction->axes;
    const int64_t result_count = count_results(reduction, box),
                  term_count = reduction->rules.term_count;
    const size_t result_bytes = ht_reduction_check_get_result_bytes(&reduction->rules);
    /* The reference takes about a hundred times as long for a term. */
    const int64_t max_count = ht_min(ht_max(result_count / 1000, (1 << 17) / term_count),
                                     (int64_t)(MAX_CHECK_BYTES / result_bytes));
    struct ht_sampler sampler = ht_sampler_create(get_domain(reduction, box), 0);
    *checked = *box;
    for (int axis = 0; axis < axes->layout.rank; axis++) {
        if (ht_is_axis_reduced(axes, axis))
            continue;
        const struct ht_interval sample = ht_sample_interval(
            &sampler, (struct ht_interval){box->start[axis], box->count[axis]},
            axis == axes->layout.col_axis ? ht_clamp(max_count, 1, CHECKED_COLS) : 1, HT_AT_RANDOM,
            0);
        checked->start[axis] = sample.start;
        checked->count[axis] = sample.count;
    }
    return max_count > 0;
}

static void report_progress(void *user, double fraction)
{
    const struct progress *progress = user;
    const struct ht_resources *resources = progress->resources;
    if (resources->progress)
        resources->progress(resources->progress_user,
                            (progress->done_count + fraction * progress->pass_count) /
                                progress->total_count);
}

/* Accumulators get a third of the free budget, or less if the bands need more. */
static struct ht_box choose_first_box(const struct computation *job,
                                      const struct ht_resources *resources)
{
    const struct ht_reduction *reduction = job->reduction;
    struct ht_box box = job->box;
    const size_t free_bytes = ht_resources_get_free_bytes(resources);
    while (ht_reducing_sink_get_bytes(&reduction->axes, &reduction->rules, &box) > free_bytes / 3 &&
           halve_box(reduction, &box))
        continue;
    while (resources->budget_bytes &&
           ht_reducing_sink_get_bytes(&reduction->axes, &reduction->rules, &box) > 1 << 16) {
        struct ht_reducing_sink sink;
        struct ht_plan_request request;
        ht_reducing_sink_init(&sink, &reduction->axes, &reduction->rules, &box);
        make_request(reduction, &sink, reduction->sources, resources, &request);
        if (ht_plan_create(&request, &(struct ht_plan){}, &(struct ht_error){}) == HT_OK ||
            !halve_box(reduction, &box))
            break;
    }
    return box;
}

/* Staged inputs hold the terms of all boxes, so that each chunk is decoded once. */
static int stage_all_boxes(const struct computation *job, struct ht_source *const *sources,
                           const struct ht_resources *resources)
{
    const struct ht_reduction *reduction = job->reduction;
    struct ht_region regions[HT_MAX_INPUTS];
    ht_graph_get_input_regions(&reduction->graph, get_domain(reduction, &job->box), regions);
    int status = HT_OK;
    for (int i = 0; status == HT_OK && i < reduction->graph.input_count; i++)
        if (sources[i] != reduction->sources[i])
            status = sources[i]->prepare(sources[i], regions[i], resources, job->err);
    return status;
}

static int compute_boxes(const struct computation *job, struct progress *progress)
{
    const struct ht_reduction *reduction = job->reduction;
    struct ht_resources resources = *progress->resources;
    resources.progress = report_progress;
    resources.progress_user = progress;
    const struct ht_box first = choose_first_box(job, &resources);
    struct ht_source *const *sources = reduction->sources;
    struct ht_staging *staging = nullptr;
    struct ht_box box = first, checked;
    int status = HT_OK;
    for (bool is_first = true; status == HT_OK && (is_first || (!resources.dry_run_plan &&
                                                                advance_box(job, &first, &box)));
         is_first = false) {
        struct ht_reducing_sink sink;
        struct ht_plan_request request;
        struct ht_plan plan;
        ht_reducing_sink_init(&sink, &reduction->axes, &reduction->rules, &box);
        make_request(reduction, &sink, sources, &resources, &request);
        progress->pass_count = (double)count_results(reduction, &box);
        status = is_first
                     ? ht_plan_with_staging(&resources, &request, count_chunk_repeats(job, &box),
                                            &sources, &staging, &plan, job->err)
                     : ht_plan_create(&request, &plan, job->err);
        if (status == HT_OK && is_first && staging)
            status = stage_all_boxes(job, sources, &resources);
        const bool is_checked =
            resources.verifies_bands && choose_checked_box(reduction, &box, &checked);
        if (status == HT_OK)
            status =
                run_pass(job, &sink, &plan, sources, is_checked ? &checked : nullptr, &resources);
        progress->done_count += progress->pass_count;
    }
    ht_staging_free(staging);
    return status;
}

static struct computation make_computation(const struct ht_reduction *reduction,
                                           const struct ht_hyperslab *slab, struct ht_error *err)
{
    const int rank = reduction->axes.layout.rank;
    struct computation job = {reduction, reduction->whole, slab->data, .err = err};
    for (int axis = 0, result_axis = 0; axis < rank; axis++) {
        if (ht_is_axis_reduced(&reduction->axes, axis)) {
            result_axis += reduction->result_layout.rank == rank;
            continue;
        }
        job.box.start[axis] = slab->start[result_axis];
        job.box.count[axis] = slab->count[result_axis];
        job.strides[axis] = slab->strides[result_axis++];
    }
    return job;
}

int ht_reduction_compute(const struct ht_reduction *reduction, const struct ht_array_view *view,
                         const struct ht_resources *resources, struct ht_error *err)
{
    struct ht_region parts[HT_MAX_WRAPPED_PARTS];
    const int part_count = ht_region_split_wrapped(view->region, reduction->source.shape, parts);
    struct progress progress = {resources,
                                .total_count = (double)ht_region_count_elements(view->region)};
    int status = HT_OK;
    for (int i = 0; i < part_count; i++) {
        const struct ht_array_view part = ht_view_crop(view, reduction->source.shape, parts[i]);
        for (int64_t frame = 0; status == HT_OK && frame < part.region.frames.count;) {
            struct ht_hyperslab slab;
            frame += ht_layout_get_hyperslab(&reduction->result_layout, &part, frame, &slab);
            const struct computation job = make_computation(reduction, &slab, err);
            status = resources ? compute_boxes(&job, &progress) : compute_with_reference(&job);
        }
    }
    return status;
}

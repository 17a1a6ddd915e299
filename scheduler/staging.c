#include "scheduler/staging.h"

#include <stdlib.h>

#include "io/tile_file.h"
#include "kernels/graph/builder.h"
#include "scheduler/segment.h"

/* Staging costs about as much as decoding once more, and needs disk space. So a stated budget
 * tolerates more repeats than the default, which promises to decode each chunk about once. */
static const double max_default_ratio = 1.3, max_stated_ratio = 2;
enum { MIN_TILE_BYTES = 256 << 10 }; /* to amortize the calls that read one */

struct staged_source {
    struct ht_source source;
    struct ht_sink sink;
    struct ht_source *original;
    struct ht_shape read_shape; /* of the bands that read it, without their halos */
    struct ht_tile_file file;
    bool is_complete;
};

struct ht_staging {
    int count;
    struct ht_source *sources[HT_MAX_INPUTS];
    struct staged_source staged[];
};

int ht_build_forwarding_graph(const struct ht_source *source, struct ht_graph *graph,
                              struct ht_error *err)
{
    const struct ht_value_encoding encoding = {.dtype = source->encoding.dtype};
    *graph = (struct ht_graph){};
    ht_graph_add_output(graph,
                        ht_graph_add_input(graph, source->shape, &source->encoding, HT_F64, err),
                        &encoding, err);
    return ht_graph_finalize(graph, err);
}

static int read_staged(struct ht_source *source, const struct ht_array_view *view,
                       struct ht_error *err)
{
    return ht_tile_file_transfer(&((struct staged_source *)source)->file, view, false, err);
}

static int write_staged(struct ht_sink *sink, const struct ht_array_view *view,
                        struct ht_error *err)
{
    const struct staged_source *staged =
        (void *)((char *)sink - offsetof(struct staged_source, sink));
    return ht_tile_file_transfer(&staged->file, view, true, err);
}

static struct ht_shape intersect_shapes(struct ht_shape a, struct ht_shape b)
{
    return (struct ht_shape){ht_min(a.frames, b.frames), ht_min(a.rows, b.rows),
                             ht_min(a.cols, b.cols)};
}

/* Whole chunks, extended where the bands that read the file are longer, so that what one of those
 * reads of a written band is large. */
static struct ht_shape choose_write_shape(const struct staged_source *staged,
                                          struct ht_shape domain,
                                          const struct ht_resources *resources)
{
    const struct ht_source *original = staged->original;
    const int64_t element_bytes = (int64_t)ht_dtype_get_size(original->encoding.dtype);
    const int64_t max_bytes = (int64_t)ht_resources_get_free_bytes(resources) / 8;
    struct ht_shape shape = intersect_shapes(original->storage.block_shape, domain);
    if (original->storage.inner_block_frames > 0)
        shape.frames = ht_min(shape.frames, original->storage.inner_block_frames);
    for (int axis = HT_COLS; axis >= HT_FRAMES; axis--)
        while (HT_ALONG(shape, axis) < HT_ALONG(staged->read_shape, axis) &&
               2 * HT_ALONG(shape, axis) <= ht_shape_get_period(original->shape, axis) &&
               ht_shape_count_elements(intersect_shapes(shape, staged->read_shape)) *
                       element_bytes <
                   MIN_TILE_BYTES &&
               2 * ht_shape_count_elements(shape) * element_bytes <= max_bytes)
            HT_ALONG(shape, axis) *= 2;
    /* A band need not hold a chunk that is large, since the cache does. */
    for (int axis = HT_FRAMES; axis <= HT_COLS; axis++)
        while (HT_ALONG(shape, axis) > 1 &&
               ht_shape_count_elements(shape) * element_bytes > max_bytes)
            HT_ALONG(shape, axis) = ht_ceil_div(HT_ALONG(shape, axis), 2);
    return shape;
}

/* Whole axes replace those that wrap, and the region starts with a chunk. */
static struct ht_region extend_region(const struct ht_source *source, struct ht_region region)
{
    struct ht_region parts[HT_MAX_WRAPPED_PARTS];
    const int count = ht_region_split_wrapped(region, source->shape, parts);
    region = ht_region_unite(parts[0], parts[count - 1], source->shape);
    struct ht_region first = region;
    first.rows.start -= first.rows.start % source->storage.block_shape.rows;
    first.cols.start -= first.cols.start % source->storage.block_shape.cols;
    return ht_region_unite(first, region, source->shape);
}

static int write_file(struct staged_source *staged, const struct ht_graph *graph,
                      struct ht_region region, const struct ht_resources *resources,
                      struct ht_error *err)
{
    staged->sink.storage.block_shape =
        choose_write_shape(staged, ht_region_get_shape(region), resources);
    struct ht_plan_request request;
    ht_pipeline_make_request(resources, graph, &staged->original, &staged->sink, region, &request);
    ht_plan_request_forward_input(&request);
    struct ht_plan plan;
    int status = ht_plan_create(&request, &plan, err);
    if (status == HT_OK && !resources->dry_run_plan) {
        const struct ht_tiling tiling = {staged->original->encoding.dtype, region,
                                         plan.order.volume_frames, plan.band,
                                         intersect_shapes(plan.band, staged->read_shape)};
        ht_tile_file_close(&staged->file);
        status = ht_tile_file_create(&staged->file, resources->output_file, tiling, err);
    }
    if (status == HT_OK)
        status =
            ht_pipeline_run_pass(resources, graph, &plan, &staged->original, &staged->sink, err);
    staged->is_complete = status == HT_OK && !resources->dry_run_plan;
    return status;
}

static int prepare_staged(struct ht_source *source, struct ht_region region,
                          const struct ht_resources *resources, struct ht_error *err)
{
    struct staged_source *staged = (struct staged_source *)source;
    if (staged->is_complete &&
        ht_region_contains(staged->file.tiling.region, region, source->shape))
        return HT_OK;
    struct ht_graph graph;
    int status = ht_build_forwarding_graph(staged->original, &graph, err);
    if (status == HT_OK)
        status =
            write_file(staged, &graph, extend_region(staged->original, region), resources, err);
    ht_graph_release(&graph);
    return status;
}

static struct ht_storage get_staged_storage(const struct ht_source *source)
{
    return (struct ht_storage){.block_shape = {1, 1, 1},
                               .thread_bytes = HT_TILE_FILE_THREAD_BYTES,
                               .element_seconds =
                                   0.3e-9 * (double)ht_dtype_get_size(source->encoding.dtype)};
}

/* An input that fits a small part of the budget is better kept in its cache. */
static bool should_stage(const struct ht_resources *resources, const struct ht_source *source)
{
    return source->storage.chunk_bytes > 0 && (size_t)ht_shape_count_elements(source->shape) *
                                                      ht_dtype_get_size(source->encoding.dtype) >
                                                  ht_resources_get_free_bytes(resources) / 16;
}

/* Leaves room for an output as large as the uncompressed one. */
static bool has_disk_space(const struct ht_resources *resources,
                           const struct ht_plan_request *request, struct ht_source *const *sources,
                           double repeat_count)
{
    const struct ht_graph *graph = request->graph;
    struct ht_region regions[HT_MAX_INPUTS];
    ht_graph_get_input_regions(graph, request->domain, regions);
    double bytes = 0;
    for (int i = 0; i < graph->input_count; i++)
        if (should_stage(resources, sources[i]))
            bytes += repeat_count * (double)ht_region_count_elements(regions[i]) *
                     (double)ht_dtype_get_size(sources[i]->encoding.dtype);
    const double output_bytes = (double)ht_region_count_elements(request->domain) *
                                (double)ht_dtype_get_size(graph->outputs->encoding.dtype);
    return bytes > 0 && bytes + output_bytes < ht_tile_file_get_free_bytes(resources->output_file);
}

static struct ht_staging *create_staging(const struct ht_resources *resources,
                                         const struct ht_graph *graph, const struct ht_plan *plan,
                                         struct ht_source *const *sources)
{
    struct ht_staging *staging =
        calloc(1, sizeof *staging + (size_t)graph->input_count * sizeof *staging->staged);
    struct ht_shape shapes[HT_MAX_INPUTS], halos[HT_MAX_INPUTS];
    ht_graph_get_input_shapes(graph, plan->band, shapes);
    ht_graph_get_input_shapes(graph, (struct ht_shape){1, 1, 1}, halos);
    for (int i = 0; staging && i < graph->input_count; i++) {
        staging->sources[i] = sources[i];
        if (!should_stage(resources, sources[i]))
            continue;
        struct staged_source *staged = &staging->staged[staging->count++];
        *staged = (struct staged_source){
            .source = {.shape = sources[i]->shape,
                       .encoding = sources[i]->encoding,
                       .order = sources[i]->order,
                       .storage = get_staged_storage(sources[i]),
                       .read = read_staged,
                       .prepare = prepare_staged},
            .sink = {.storage = get_staged_storage(sources[i]), .write = write_staged},
            .original = sources[i],
            .file.file.fd = -1};
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
            HT_ALONG(staged->read_shape, axis) =
                ht_max(HT_ALONG(shapes[i], axis) - HT_ALONG(halos[i], axis) + 1,
                       HT_ALONG(shapes[i], axis) / 2);
        staging->sources[i] = &staged->source;
    }
    return staging;
}

int ht_plan_with_staging(const struct ht_resources *resources, struct ht_plan_request *request,
                         double repeat_count, struct ht_source *const **sources,
                         struct ht_staging **staging, struct ht_plan *plan, struct ht_error *err)
{
    request->may_stage = resources->output_file != nullptr;
    const int status = ht_plan_create(request, plan, err);
    const double max_ratio = request->budget_bytes ? max_stated_ratio : max_default_ratio;
    if (status != HT_OK || !request->may_stage || plan->decode_ratio * repeat_count <= max_ratio)
        return status;
    request->may_stage = false;
    if (!has_disk_space(resources, request, *sources, repeat_count))
        return ht_plan_create(request, plan, err);

    struct ht_plan_request staged_request = *request;
    for (int i = 0; i < request->graph->input_count; i++) {
        if (!should_stage(resources, (*sources)[i]))
            continue;
        struct ht_storage *storage = &staged_request.inputs[i];
        *storage = get_staged_storage((*sources)[i]);
        storage->fixed_bytes = request->inputs[i].fixed_bytes;
        storage->reference_read_bytes = request->inputs[i].reference_read_bytes;
    }
    struct ht_plan staged_plan;
    if (ht_plan_create(&staged_request, &staged_plan, &(struct ht_error){}) != HT_OK)
        return HT_OK;
    *staging = create_staging(resources, request->graph, &staged_plan, *sources);
    if (!*staging)
        return ht_fail_out_of_memory(err);
    /* The first pass holds a chunk and a band, which the budget may not allow. */
    struct ht_pipeline pipeline = {.graph = request->graph,
                                   .plan = &staged_plan,
                                   .sources = (*staging)->sources,
                                   .resources = resources};
    if (ht_pipeline_plan_sources(&pipeline, &staged_plan, &(struct ht_error){}) != HT_OK) {
        ht_staging_free(*staging);
        *staging = nullptr;
        return HT_OK;
    }
    *plan = staged_plan;
    *sources = (*staging)->sources;
    return HT_OK;
}

void ht_staging_free(struct ht_staging *staging)
{
    for (int i = 0; staging && i < staging->count; i++)
        ht_tile_file_close(&staging->staged[i].file);
    free(staging);
}

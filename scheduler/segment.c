#include "scheduler/segment.h"

struct ht_region ht_region_unite(struct ht_region a, struct ht_region b, struct ht_shape shape)
{
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        int64_t start = ht_min(HT_ALONG(a, axis).start, HT_ALONG(b, axis).start);
        int64_t end =
            ht_max(ht_interval_get_end(HT_ALONG(a, axis)), ht_interval_get_end(HT_ALONG(b, axis)));
        if (axis == HT_FRAMES && shape.depth > 0 &&
            start / shape.depth != (end - 1) / shape.depth) {
            start = ht_get_volume_start(start, shape.depth);
            end = ht_round_up(end, shape.depth);
        }
        HT_ALONG(a, axis) = (struct ht_interval){start, end - start};
    }
    return a;
}

bool ht_region_contains(struct ht_region outer, struct ht_region inner, struct ht_shape shape)
{
    struct ht_region outer_parts[HT_MAX_WRAPPED_PARTS], inner_parts[HT_MAX_WRAPPED_PARTS];
    const int outer_count = ht_region_split_wrapped(outer, shape, outer_parts);
    const int inner_count = ht_region_split_wrapped(inner, shape, inner_parts);
    int64_t shared_count = 0;
    for (int i = 0; i < outer_count * inner_count; i++)
        shared_count += ht_region_count_elements(
            ht_region_intersect(outer_parts[i / inner_count], inner_parts[i % inner_count]));
    return shared_count == ht_region_count_elements(inner);
}

bool ht_has_derived_source(const struct ht_pipeline *pipeline)
{
    for (int i = 0; i < pipeline->graph->input_count; i++)
        if (pipeline->sources[i]->prepare)
            return true;
    return false;
}

static bool can_prepare(const struct ht_pipeline *pipeline, struct ht_region bounds)
{
    struct ht_region regions[HT_MAX_INPUTS];
    ht_graph_get_input_regions(pipeline->graph, bounds, regions);
    for (int i = 0; i < pipeline->graph->input_count; i++) {
        const struct ht_source *source = pipeline->sources[i];
        if ((size_t)ht_region_count_elements(regions[i]) * source->storage.prepared_element_bytes >
            ht_get_prepared_capacity(pipeline->resources, source))
            return false;
    }
    return true;
}

struct ht_segment ht_find_segment(const struct ht_pipeline *pipeline, int64_t first_band)
{
    const int64_t band_count = ht_plan_count_bands(pipeline->plan);
    if (!ht_has_derived_source(pipeline))
        return (struct ht_segment){.end = band_count};
    struct ht_sink *sink = pipeline->sinks[0];
    struct ht_segment segment = {.end = first_band};
    for (; segment.end < band_count; segment.end++) {
        const struct ht_region band = ht_plan_get_band(pipeline->plan, segment.end);
        if (sink->find_pending_region &&
            !sink->find_pending_region(sink, band, &(struct ht_region){}))
            continue;
        const struct ht_region bounds =
            segment.pending_count ? ht_region_unite(segment.bounds, band, pipeline->graph->shape)
                                  : band;
        if (segment.pending_count && !can_prepare(pipeline, bounds))
            break;
        segment.bounds = bounds;
        segment.pending_count += ht_region_count_elements(band);
    }
    return segment;
}

int ht_segment_prepare_sources(const struct ht_pipeline *pipeline, struct ht_segment segment,
                               struct ht_resources resources, struct ht_error *err)
{
    const int count = pipeline->graph->input_count;
    struct ht_region regions[HT_MAX_INPUTS];
    ht_graph_get_input_regions(pipeline->graph, segment.bounds, regions);
    resources.verifies_output = false;
    for (int i = 0; i < count; i++) {
        const struct ht_storage *storage = &pipeline->sources[i]->storage;
        resources.reserved_bytes +=
            storage->fixed_bytes +
            storage->prepared_element_bytes * (size_t)ht_region_count_elements(regions[i]);
    }
    int status = HT_OK;
    /* Backwards, because the pass of a later input may prepare other regions of the first. */
    for (int i = count; status == HT_OK && i-- > 0;) {
        struct ht_source *source = pipeline->sources[i];
        if (source->prepare && ht_region_count_elements(regions[i]) > 0)
            status = source->prepare(source, regions[i], &resources, err);
    }
    return status;
}

/* A run with derived sources is divided into segments: consecutive bands whose inputs those sources
 * can hold at once. Each segment is prepared and then streamed, so a stopped run keeps the earlier
 * ones. */
#ifndef HT_SCHEDULER_SEGMENT_H
#define HT_SCHEDULER_SEGMENT_H

#include "scheduler/pipeline.h"

struct ht_segment {
    int64_t end;             /* the index after its last band */
    struct ht_region bounds; /* of the bands that the sink lacks */
    int64_t pending_count;   /* their elements; 0 without a derived source */
};

bool ht_has_derived_source(const struct ht_pipeline *pipeline);

struct ht_segment ht_find_segment(const struct ht_pipeline *pipeline, int64_t first_band);

int ht_segment_prepare_sources(const struct ht_pipeline *pipeline, struct ht_segment segment,
                               struct ht_resources resources, struct ht_error *err);

/* The smallest region of an array of `shape` that contains both. Neither may wrap. */
struct ht_region ht_region_unite(struct ht_region a, struct ht_region b, struct ht_shape shape);

/* Either may wrap. */
bool ht_region_contains(struct ht_region outer, struct ht_region inner, struct ht_shape shape);

#endif

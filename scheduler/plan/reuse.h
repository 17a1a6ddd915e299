/* How a plan's bands share the chunks of one input: the cache that this needs, and the chunks that
 * are decoded again because two strips share them. */
#ifndef HT_SCHEDULER_PLAN_REUSE_H
#define HT_SCHEDULER_PLAN_REUSE_H

#include "scheduler/plan/plan.h"

/* Along one ht_grid_axis, n output elements need n * scale + halo input elements. */
struct ht_axis_mapping {
    struct ht_interval extent; /* what the whole domain needs */
    int64_t scale;             /* 0 if every band needs the whole extent */
    int64_t halo, chunk_length;
    int64_t origin; /* where the first band's interval would start if the array had no edge */
};

struct ht_input_mapping {
    struct ht_axis_mapping axes[HT_GRID_RANK];
    size_t chunk_bytes; /* 0 if the input has no cache */
};

/* The value of ht_band_order.volume_frames for a request. */
int64_t ht_plan_choose_volume_frames(const struct ht_plan_request *request,
                                     int64_t frame_alignment);

/* Fills one mapping for each input. */
void ht_plan_map_inputs(const struct ht_plan_request *request, int64_t volume_frames,
                        struct ht_input_mapping *mappings);

int64_t ht_compute_gcd(int64_t a, int64_t b);

/* The chunks that the domain needs. */
double ht_mapping_count_chunks(const struct ht_input_mapping *mapping);

/* The most chunks that one band intersects. */
double ht_mapping_count_band_chunks(const struct ht_input_mapping *mapping,
                                    const struct ht_plan *plan);

/* The capacity with which a least-recently-used cache decodes each chunk once in each strip. */
double ht_mapping_count_cached_chunks(const struct ht_input_mapping *mapping,
                                      const struct ht_plan *plan);

/* The mean number of times that such a cache decodes a chunk. */
double ht_mapping_compute_decode_ratio(const struct ht_input_mapping *mapping,
                                       const struct ht_plan *plan);

#endif

/* A union of regions. Its memory depends on its outline, not on how many regions were added. */
#ifndef HT_IO_CHECKPOINT_REGION_SET_H
#define HT_IO_CHECKPOINT_REGION_SET_H

#include "kernels/core/region.h"

/* Intervals of frames, each with a set of rows, whose intervals each have a set of columns. A
 * zeroed set is empty. */
struct ht_region_set {
    bool is_member; /* used only below the last axis */
    size_t count;
    struct ht_region_set_interval *intervals;
};

/* Returns false if out of memory; the set may then contain part of `region`. */
bool ht_region_set_add(struct ht_region_set *set, struct ht_region region);
void ht_region_set_clear(struct ht_region_set *set);

bool ht_region_set_contains(const struct ht_region_set *set, struct ht_region region);
bool ht_region_set_intersects(const struct ht_region_set *set, struct ht_region region);

/* Finds a subregion of `region` that is disjoint from the set: all of `region` if possible. Returns
 * false if the set contains `region`. */
bool ht_region_set_find_gap(const struct ht_region_set *set, struct ht_region region,
                            struct ht_region *gap);

#endif

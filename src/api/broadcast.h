/* An array as a source with the axes of another layout. */
#ifndef HT_SRC_API_BROADCAST_H
#define HT_SRC_API_BROADCAST_H

#include "io/stream.h"

/* For each axis of a target layout, the axis of an array that supplies it; -1 if the array is
 * repeated along it. The array's other axes have length 1. */
struct ht_axis_alignment {
    int axes[HT_MAX_RANK];
};

struct ht_broadcast_source {
    /* Its rows, its columns and its frames have length 1 if the array is repeated along them, so a
     * program must broadcast them. The source itself repeats along only some of the frame axes. */
    struct ht_source source;
    struct ht_layout layout;

    struct ht_source *original;
    struct ht_layout original_layout;
    struct ht_axis_alignment alignment;
    bool has_same_regions;
};

/* The target layout with length 1 along the axes that a program can broadcast. */
struct ht_layout ht_get_broadcast_layout(const struct ht_layout *target,
                                         const struct ht_axis_alignment *alignment);

/* The shape of such a layout, which has a depth only if it has the target's frames. */
struct ht_shape ht_get_broadcast_shape(const struct ht_layout *layout,
                                       const struct ht_layout *target);

/* The struct must not move afterwards, and owns nothing. */
void ht_broadcast_source_init(struct ht_broadcast_source *broadcast, struct ht_source *original,
                              const struct ht_layout *original_layout,
                              const struct ht_layout *target,
                              const struct ht_axis_alignment *alignment);

#endif

/* The elements of a window that minimum, maximum and median select from. */
#ifndef HT_KERNELS_GRAPH_FOOTPRINT_H
#define HT_KERNELS_GRAPH_FOOTPRINT_H

#include "kernels/core/status.h"
#include "kernels/graph/kernels.h"

HT_BEGIN_C

/* Limits on the elements of a window's bounding box. */
enum {
    HT_MAX_MEDIAN_ELEMENTS = 1 << 18,   /* 512 x 512, or 64 x 64 x 64 */
    HT_MAX_FOOTPRINT_ELEMENTS = 1 << 21 /* of a minimum or maximum that is not over a box */
};

/* `length` adjacent elements along x, from a position relative to the window's first corner. */
struct ht_chord {
    int16_t z, y, x, length;
};

/* The chords are disjoint, and sorted by decreasing length. They need not hold the centre. */
struct ht_footprint {
    int element_count, chord_count;
    const struct ht_chord *chords;
    int radius; /* if it is a disk or ball with the same radius along each axis; else 0 */
};

/* Returns one weight for each element of the pass's window, in C order: 1 inside the inscribed
 * ellipsoid, and 0 outside. The caller frees them. Returns nullptr after an error. */
double *ht_footprint_make_disk(const struct ht_pass *pass, struct ht_error *err);

/* Completes a minimum, maximum or median whose axes are set. Its footprint is the non-zero
 * `weights`, in C order, or the whole box if they are nullptr. free() releases `pass->footprint`.
 * The percentiles 0 and 100 become a minimum and a maximum. */
int ht_footprint_build(struct ht_pass *pass, const double *weights, struct ht_error *err);

/* These three also describe a box, with one chord for each row. */
HT_INLINE int ht_pass_count_members(const struct ht_pass *pass)
{
    return pass->footprint ? pass->footprint->element_count
                           : (int)ht_min(ht_pass_count_window_elements(pass), INT32_MAX);
}

HT_INLINE int ht_pass_count_chords(const struct ht_pass *pass)
{
    return pass->footprint ? pass->footprint->chord_count : ht_pass_get_depth(pass) * pass->y.size;
}

HT_INLINE struct ht_chord ht_pass_get_chord(const struct ht_pass *pass, int index)
{
    const struct ht_chord row = {(int16_t)(index / pass->y.size), (int16_t)(index % pass->y.size),
                                 0, (int16_t)pass->x.size};
    return pass->footprint ? pass->footprint->chords[index] : row;
}

HT_INLINE double ht_pass_get_percentile(const struct ht_pass *pass)
{
    return pass->has_percentile ? pass->percentile : 50;
}

HT_END_C
#endif

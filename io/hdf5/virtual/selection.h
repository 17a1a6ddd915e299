/* The elements that one side of a mapping selects. The two sides correspond in C order. */
#ifndef HT_IO_HDF5_VIRTUAL_SELECTION_H
#define HT_IO_HDF5_VIRTUAL_SELECTION_H

#include "io/hdf5/virtual/irregular.h"

/* `count` elements of an axis, in blocks that start `stride` apart. The last block may be short. */
struct ht_strided_selection {
    int64_t start, stride, block, count;
};

/* The index on the axis of the selected element at `position`. */
static inline int64_t ht_strided_get_index(const struct ht_strided_selection *strided,
                                           int64_t position)
{
    return strided->start + position / strided->block * strided->stride + position % strided->block;
}

/* The positions of the selected elements that lie in an interval of the axis. */
struct ht_interval ht_strided_intersect(const struct ht_strided_selection *strided, int64_t start,
                                        int64_t count);

/* Keeps the first `count` elements. */
void ht_strided_truncate(struct ht_strided_selection *strided, int64_t count);

struct ht_virtual_selection {
    int rank;
    int unlimited_axis; /* along which it extends as far as the sources do, or -1 */
    struct ht_irregular_selection *irregular; /* owned; if set, `axes` is only its bounding box */
    struct ht_strided_selection axes[HT_MAX_RANK];
};

/* Reads and closes `space`. A selection of everything gets the shape of `array`, and an unlimited
 * one ends with it. Returns false if the ranks differ. Call it under ht_hdf5_lock. */
bool ht_selection_read(struct ht_virtual_selection *selection, hid_t space,
                       const struct ht_layout *array);

int64_t ht_selection_count_elements(const struct ht_virtual_selection *selection);
bool ht_selection_is_within_array(const struct ht_virtual_selection *selection,
                                  const struct ht_layout *array);

/* Conservative: it may be false for disjoint selections. */
bool ht_selections_are_disjoint(const struct ht_virtual_selection *first,
                                const struct ht_virtual_selection *second);

/* Advances `coordinates` along their row to the first selected element at or after them, and gives
 * the run that starts there. Returns false if there is none. */
bool ht_selection_find_next_run(const struct ht_virtual_selection *selection, int64_t *coordinates,
                                struct ht_selection_run *run);

/* Gives the coordinates of the element at `position`, and returns the run that starts there. */
struct ht_selection_run ht_selection_get_run(const struct ht_virtual_selection *selection,
                                             int64_t position, int64_t *coordinates);

#endif

/* libhdf5 lists the blocks as the leaves of a tree. Each axis in turn is divided into ascending
 * intervals, and blocks that share the interval of every earlier axis are listed together. */
#include "io/hdf5/virtual/irregular.h"

#include <stdlib.h>

struct ht_irregular_selection {
    int rank;
    int64_t count;
    hsize_t *preceding_counts; /* for each block, and for the end */
    hsize_t corners[];         /* for each block, the coordinates of its first and last elements */
};

static int64_t get_first_index(const struct ht_irregular_selection *selection, int64_t block,
                               int axis)
{
    return (int64_t)selection->corners[2 * block * selection->rank + axis];
}

static int64_t get_last_index(const struct ht_irregular_selection *selection, int64_t block,
                              int axis)
{
    return (int64_t)selection->corners[(2 * block + 1) * selection->rank + axis];
}

struct ht_irregular_selection *ht_irregular_read(hid_t space, int rank)
{
    const hssize_t count = H5Sget_select_hyper_nblocks(space);
    const size_t corners = 2 * (size_t)rank * (size_t)count;
    struct ht_irregular_selection *selection =
        count > 0 ? calloc(1, sizeof *selection + (corners + count + 1) * sizeof(hsize_t))
                  : nullptr;
    if (!selection ||
        H5Sget_select_hyper_blocklist(space, 0, (hsize_t)count, selection->corners) < 0) {
        free(selection);
        return nullptr;
    }
    selection->rank = rank;
    selection->count = count;
    selection->preceding_counts = selection->corners + corners;
    for (int64_t block = 0; block < count; block++) {
        hsize_t element_count = 1;
        for (int axis = 0; axis < rank; axis++)
            element_count *= (hsize_t)get_last_index(selection, block, axis) -
                             (hsize_t)get_first_index(selection, block, axis) + 1;
        selection->preceding_counts[block + 1] = selection->preceding_counts[block] + element_count;
    }
    return selection;
}

int64_t ht_irregular_count_elements(const struct ht_irregular_selection *selection)
{
    return (int64_t)selection->preceding_counts[selection->count];
}

/* The blocks that share the intervals of the axes before `axis`. Those intervals contain
 * `copy_count` copies of one pattern of elements. */
struct subtree {
    const struct ht_irregular_selection *selection;
    int axis;
    int64_t start, end, copy_count;
};

/* Returns the first block of the subtree that ends at or after `index`. */
static int64_t find_block_at_index(const struct subtree *subtree, int64_t index)
{
    int64_t low = subtree->start;
    for (int64_t high = subtree->end; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (get_last_index(subtree->selection, middle, subtree->axis) < index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Counts within one copy of the pattern. */
static int64_t count_before(const struct subtree *subtree, int64_t block)
{
    const hsize_t *before = subtree->selection->preceding_counts;
    return (int64_t)(before[block] - before[subtree->start]) / subtree->copy_count;
}

/* Returns a block in the interval that contains the element at `position` of the pattern. */
static int64_t find_block_at_position(const struct subtree *subtree, int64_t position)
{
    const hsize_t *before = subtree->selection->preceding_counts;
    const hsize_t target = before[subtree->start] + (hsize_t)(position * subtree->copy_count);
    int64_t low = subtree->start;
    for (int64_t high = subtree->end - 1; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (before[middle + 1] <= target)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct interval {
    int64_t first, last;
    int64_t preceding_count, count_per_index; /* in the pattern */
};

/* Narrows the subtree to the blocks that share the interval of `block` on its axis. */
static struct interval descend_subtree(struct subtree *subtree, int64_t block)
{
    const int64_t first = get_first_index(subtree->selection, block, subtree->axis);
    const int64_t last = get_last_index(subtree->selection, block, subtree->axis);
    const int64_t start = find_block_at_index(subtree, first),
                  before = count_before(subtree, start);
    *subtree = (struct subtree){subtree->selection, subtree->axis + 1, start,
                                find_block_at_index(subtree, last + 1),
                                subtree->copy_count * (last - first + 1)};
    return (struct interval){first, last, before, count_before(subtree, subtree->end)};
}

bool ht_irregular_find_next_run(const struct ht_irregular_selection *selection,
                                int64_t *coordinates, struct ht_selection_run *run)
{
    struct subtree subtree = {selection, 0, 0, selection->count, 1};
    *run = (struct ht_selection_run){.stride = 1};
    for (int axis = 0; axis < selection->rank; axis++) {
        const int64_t block = find_block_at_index(&subtree, coordinates[axis]);
        if (block == subtree.end || (axis < selection->rank - 1 &&
                                     get_first_index(selection, block, axis) > coordinates[axis]))
            return false;
        const struct interval interval = descend_subtree(&subtree, block);
        coordinates[axis] = ht_max(coordinates[axis], interval.first);
        run->position += interval.preceding_count +
                         (coordinates[axis] - interval.first) * interval.count_per_index;
        run->count = interval.last - coordinates[axis] + 1;
    }
    return true;
}

struct ht_selection_run ht_irregular_get_run(const struct ht_irregular_selection *selection,
                                             int64_t position, int64_t *coordinates)
{
    struct subtree subtree = {selection, 0, 0, selection->count, 1};
    struct ht_selection_run run = {position, 0, 1};
    for (int axis = 0; axis < selection->rank; axis++) {
        const struct interval interval =
            descend_subtree(&subtree, find_block_at_position(&subtree, position));
        position -= interval.preceding_count;
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no block is empty */
        coordinates[axis] = interval.first + position / interval.count_per_index;
        position %= interval.count_per_index;
        run.count = interval.last - coordinates[axis] + 1;
    }
    return run;
}

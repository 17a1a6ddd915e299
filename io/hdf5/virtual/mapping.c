#include "io/hdf5/virtual/mapping.h"

#include <stdlib.h>

enum { MIN_LONG_RUN_ELEMENTS = 64 };

static const char too_small[] = "that dataset is smaller than its mapping says";
static const char wrong_shape[] = "that dataset has another shape than its mapping says";

/* Returns the nearest axis before `axis` with more than one element, or -1. */
static int find_previous_long_axis(const struct ht_virtual_selection *selection, int axis)
{
    do
        axis--;
    while (axis >= 0 && selection->axes[axis].count == 1);
    return axis;
}

/* The destination may be strided, so blocks of one element in `to` do not end a run. */
static bool are_runs_long(const struct ht_strided_selection *to,
                          const struct ht_strided_selection *from)
{
    const int64_t length = ht_min(from->block, to->block == 1 ? to->count : to->block);
    return length >= MIN_LONG_RUN_ELEMENTS || (length == to->count && length == from->count);
}

static void pair_axes(struct ht_virtual_mapping *mapping)
{
    const struct ht_virtual_selection *to = &mapping->to, *from = &mapping->from;
    int axis = find_previous_long_axis(to, to->rank);
    int source_axis = find_previous_long_axis(from, from->rank);
    mapping->has_long_runs =
        !to->irregular && !from->irregular &&
        (axis < 0 || source_axis < 0 || are_runs_long(&to->axes[axis], &from->axes[source_axis]));
    for (int i = 0; i < to->rank; i++)
        mapping->source_axes[i] = -1;
    for (bool are_equal = true; are_equal && axis >= 0 && source_axis >= 0;) {
        mapping->source_axes[axis] = source_axis;
        mapping->outermost_paired_axis = axis;
        are_equal = to->axes[axis].count == from->axes[source_axis].count;
        axis = find_previous_long_axis(to, axis);
        source_axis = find_previous_long_axis(from, source_axis);
    }
}

/* A mapping of a whole source does not record the source's shape. A source that has grown along its
 * first axis still starts with the same elements; growth along another axis would shift them. */
static const char *truncate_grown_source(struct ht_virtual_mapping *mapping, int64_t mapped_count,
                                         int64_t source_count)
{
    struct ht_virtual_selection *from = &mapping->from;
    int first = 0;
    while (first < from->rank - 1 && from->axes[first].count == 1)
        first++;
    const int64_t inner_count = source_count / from->axes[first].count;
    const int last = find_previous_long_axis(from, from->rank);
    const int target_last = find_previous_long_axis(&mapping->to, mapping->to.rank);
    if (from->irregular || mapped_count % inner_count ||
        (last > first &&
         (target_last < 0 || mapping->to.axes[target_last].count != from->axes[last].count)))
        return wrong_shape;
    ht_strided_truncate(&from->axes[first], mapped_count / inner_count);
    return nullptr;
}

const char *ht_mapping_resolve(struct ht_virtual_mapping *mapping)
{
    struct ht_virtual_selection *to = &mapping->to, *from = &mapping->from;
    if (!ht_selection_is_within_array(from, mapping->source->layout))
        return too_small;
    if (to->unlimited_axis >= 0 && from->unlimited_axis >= 0) {
        const int64_t count = from->axes[from->unlimited_axis].count;
        ht_strided_truncate(&from->axes[from->unlimited_axis], count);
        ht_strided_truncate(&to->axes[to->unlimited_axis], count);
    }
    const int64_t mapped_count = ht_selection_count_elements(to);
    const int64_t source_count = ht_selection_count_elements(from);
    const char *reason = source_count < mapped_count ? too_small : nullptr;
    if (source_count > mapped_count && mapped_count > 0)
        reason = truncate_grown_source(mapping, mapped_count, source_count);
    pair_axes(mapping);
    return reason;
}

void ht_mapping_release(struct ht_virtual_mapping *mapping)
{
    free(mapping->to.irregular);
    free(mapping->from.irregular);
}

#include "io/checkpoint/region_set.h"

#include <stdlib.h>
#include <string.h>

enum { AXIS_COUNT = 3 };

/* Extends to the next interval's start. Adjacent intervals differ, and the last one is empty. */
struct ht_region_set_interval {
    int64_t start;
    struct ht_region_set inner;
};

static const struct ht_region_set empty_set;

void ht_region_set_clear(struct ht_region_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        ht_region_set_clear(&set->intervals[i].inner);
    free(set->intervals);
    *set = empty_set;
}

static bool copy_set(struct ht_region_set *copy, const struct ht_region_set *set)
{
    *copy = (struct ht_region_set){.is_member = set->is_member};
    if (set->count == 0)
        return true;
    copy->intervals = malloc(set->count * sizeof *copy->intervals);
    while (copy->intervals && copy->count < set->count) {
        struct ht_region_set_interval *interval = &copy->intervals[copy->count];
        interval->start = set->intervals[copy->count].start;
        if (!copy_set(&interval->inner, &set->intervals[copy->count].inner))
            break;
        copy->count++;
    }
    if (copy->count == set->count)
        return true;
    ht_region_set_clear(copy);
    return false;
}

static bool are_sets_equal(const struct ht_region_set *a, const struct ht_region_set *b)
{
    bool is_equal = a->is_member == b->is_member && a->count == b->count;
    for (size_t i = 0; is_equal && i < a->count; i++)
        is_equal = a->intervals[i].start == b->intervals[i].start &&
                   are_sets_equal(&a->intervals[i].inner, &b->intervals[i].inner);
    return is_equal;
}

/* Returns the index of the first interval that starts after `position`. */
static size_t find_upper_bound(const struct ht_region_set *set, int64_t position)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (set->intervals[middle].start <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct ht_region_set *get_previous_inner(const struct ht_region_set *set, size_t index)
{
    return index ? &set->intervals[index - 1].inner : &empty_set;
}

/* Makes an interval start at `position`. */
static bool split_interval(struct ht_region_set *set, int64_t position)
{
    const size_t index = find_upper_bound(set, position);
    if (index && set->intervals[index - 1].start == position)
        return true;
    struct ht_region_set_interval *intervals =
        realloc(set->intervals, (set->count + 1) * sizeof *intervals);
    if (!intervals)
        return false;
    set->intervals = intervals;
    struct ht_region_set_interval added = {.start = position};
    if (!copy_set(&added.inner, get_previous_inner(set, index)))
        return false;
    memmove(intervals + index + 1, intervals + index, (set->count++ - index) * sizeof *intervals);
    intervals[index] = added;
    return true;
}

static void merge_with_previous(struct ht_region_set *set, size_t index)
{
    struct ht_region_set_interval *interval = &set->intervals[index];
    if (!are_sets_equal(&interval->inner, get_previous_inner(set, index)))
        return;
    ht_region_set_clear(&interval->inner);
    memmove(interval, interval + 1, (--set->count - index) * sizeof *interval);
}

static bool add_intervals(struct ht_region_set *set, const struct ht_interval *axes, int axis_count)
{
    if (axis_count == 0) {
        set->is_member = true;
        return true;
    }
    if (!split_interval(set, axes->start) || !split_interval(set, ht_interval_get_end(*axes)))
        return false;
    const size_t first = find_upper_bound(set, axes->start) - 1;
    const size_t end = find_upper_bound(set, ht_interval_get_end(*axes)) - 1;
    for (size_t i = first; i < end; i++)
        if (!add_intervals(&set->intervals[i].inner, axes + 1, axis_count - 1))
            return false;
    for (size_t i = end + 1; i > first; i--)
        merge_with_previous(set, i - 1);
    return true;
}

bool ht_region_set_add(struct ht_region_set *set, struct ht_region region)
{
    const struct ht_interval axes[AXIS_COUNT] = {region.frames, region.rows, region.cols};
    return ht_region_count_elements(region) == 0 || add_intervals(set, axes, AXIS_COUNT);
}

/* Narrows `axes` to their first part whose membership is `is_member`, if there is one. */
static bool find_intervals(const struct ht_region_set *set, struct ht_interval *axes,
                           int axis_count, bool is_member)
{
    if (axis_count == 0)
        return set->is_member == is_member;
    const int64_t end = ht_interval_get_end(*axes);
    const size_t last = find_upper_bound(set, end - 1);
    for (size_t i = find_upper_bound(set, axes->start); i <= last; i++) {
        if (!find_intervals(get_previous_inner(set, i), axes + 1, axis_count - 1, is_member))
            continue;
        axes->start = i ? ht_max(axes->start, set->intervals[i - 1].start) : axes->start;
        axes->count = (i < last ? set->intervals[i].start : end) - axes->start;
        return true;
    }
    return false;
}

static bool find_subregion(const struct ht_region_set *set, struct ht_region *region,
                           bool is_member)
{
    struct ht_interval axes[AXIS_COUNT] = {region->frames, region->rows, region->cols};
    const bool is_found =
        ht_region_count_elements(*region) > 0 && find_intervals(set, axes, AXIS_COUNT, is_member);
    *region = (struct ht_region){axes[0], axes[1], axes[2]};
    return is_found;
}

bool ht_region_set_contains(const struct ht_region_set *set, struct ht_region region)
{
    return !find_subregion(set, &region, false);
}

bool ht_region_set_intersects(const struct ht_region_set *set, struct ht_region region)
{
    return find_subregion(set, &region, true);
}

bool ht_region_set_find_gap(const struct ht_region_set *set, struct ht_region region,
                            struct ht_region *gap)
{
    *gap = region;
    return ht_region_set_intersects(set, region) ? find_subregion(set, gap, false)
                                                 : ht_region_count_elements(region) > 0;
}

#include "kernels/graph/footprint.h"

#include <stdio.h>
#include <stdlib.h>

static int check_window_elements(const struct ht_pass *pass, struct ht_error *err)
{
    const bool is_median = pass->kind == HT_PASS_MEDIAN;
    const int limit = is_median ? HT_MAX_MEDIAN_ELEMENTS : HT_MAX_FOOTPRINT_ELEMENTS;
    if (ht_pass_count_window_elements(pass) <= limit)
        return HT_OK;
    char depth[16] = "";
    if (ht_pass_filters_z(pass))
        snprintf(depth, sizeof depth, "%d x ", pass->z.size);
    return ht_fail(err, HT_USAGE, "a window of %s%d x %d is past the limit of %d elements for %s",
                   depth, pass->y.size, pass->x.size, limit,
                   is_median ? "a median or percentile, such as 512 x 512 or 64 x 64 x 64"
                             : "a footprint other than a box");
}

/* The test is sum((d / r)^2) <= 1, multiplied by the squares of all radii so that it is exact. */
double *ht_footprint_make_disk(const struct ht_pass *pass, struct ht_error *err)
{
    const int sizes[] = {ht_pass_get_depth(pass), pass->y.size, pass->x.size};
    int64_t scale = 1, squares[HT_AXIS_COUNT];
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        if (sizes[axis] % 2 == 0)
            ht_record_error(err, HT_USAGE, "--footprint disk needs odd window sizes, not %d",
                            sizes[axis]);
    if (ht_get_status(err) != HT_OK || check_window_elements(pass, err) != HT_OK)
        return nullptr;
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int64_t radius = ht_max(sizes[axis] / 2, 1);
        scale *= squares[axis] = radius * radius;
    }
    const int64_t count = ht_pass_count_window_elements(pass);
    double *weights = malloc((size_t)count * sizeof *weights);
    if (!weights)
        (void)ht_fail_out_of_memory(err);
    for (int64_t index = 0; weights && index < count; index++) {
        int64_t distance = 0, rest = index;
        for (int axis = HT_COLS; axis >= 0; rest /= sizes[axis--]) {
            const int64_t offset = rest % sizes[axis] - sizes[axis] / 2;
            distance += offset * offset * (scale / squares[axis]);
        }
        weights[index] = distance <= scale;
    }
    return weights;
}

/* Only counts if `chords` is nullptr. */
static struct ht_footprint find_chords(const struct ht_pass *pass, const double *weights,
                                       struct ht_chord *chords)
{
    struct ht_footprint footprint = {.chords = chords};
    const int rows = ht_pass_get_depth(pass) * pass->y.size;
    for (int row = 0; row < rows; row++, weights += pass->x.size)
        for (int col = 0, length = 0; col <= pass->x.size; col++) {
            if (col < pass->x.size && weights[col] != 0) {
                length++;
                continue;
            }
            if (length > 0 && chords)
                chords[footprint.chord_count] =
                    (struct ht_chord){(int16_t)(row / pass->y.size), (int16_t)(row % pass->y.size),
                                      (int16_t)(col - length), (int16_t)length};
            footprint.chord_count += length > 0;
            footprint.element_count += length;
            length = 0;
        }
    return footprint;
}

static int compare_chords(const void *first, const void *second)
{
    const struct ht_chord *a = first, *b = second;
    if (a->length != b->length)
        return b->length - a->length;
    return a->z != b->z ? a->z - b->z : a->y != b->y ? a->y - b->y : a->x - b->x;
}

static int find_radius(const struct ht_pass *pass, const double *weights)
{
    const int size = pass->x.size, radius = size / 2, depth = ht_pass_get_depth(pass);
    if (size % 2 == 0 || pass->y.size != size || (depth != 1 && depth != size))
        return 0;
    for (int z = -depth / 2; z <= depth / 2; z++)
        for (int y = -radius; y <= radius; y++)
            for (int x = -radius; x <= radius; x++)
                if ((*weights++ != 0) != (z * z + y * y + x * x <= radius * radius))
                    return 0;
    return radius;
}

int ht_footprint_build(struct ht_pass *pass, const double *weights, struct ht_error *err)
{
    const double percentile = ht_pass_get_percentile(pass);
    if (pass->kind == HT_PASS_MEDIAN && (percentile <= 0 || percentile >= 100))
        pass->kind = percentile <= 0 ? HT_PASS_MIN : HT_PASS_MAX;
    pass->has_percentile = pass->kind == HT_PASS_MEDIAN && percentile != 50;
    if (weights || pass->kind == HT_PASS_MEDIAN)
        check_window_elements(pass, err);
    if (!weights || ht_get_status(err) != HT_OK)
        return ht_get_status(err);
    const struct ht_footprint counts = find_chords(pass, weights, nullptr);
    if (counts.element_count == 0)
        return ht_fail(err, HT_USAGE, "the --footprint has no non-zero element");
    if (counts.element_count == ht_pass_count_window_elements(pass))
        return HT_OK;
    struct ht_footprint *footprint =
        malloc(sizeof *footprint + (size_t)counts.chord_count * sizeof(struct ht_chord));
    if (!footprint)
        return ht_fail_out_of_memory(err);
    struct ht_chord *chords = (struct ht_chord *)(footprint + 1);
    *footprint = find_chords(pass, weights, chords);
    footprint->radius = find_radius(pass, weights);
    qsort(chords, (size_t)counts.chord_count, sizeof *chords, compare_chords);
    pass->footprint = footprint;
    return HT_OK;
}

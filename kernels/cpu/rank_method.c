#include "kernels/cpu/rank_method.h"

#include <math.h>

#include "kernels/cpu/selection.h"

/* Times are nanoseconds for each output, fitted to one core with vectors of this size. */
enum { FITTED_VECTOR_BYTES = 32 };
static const double histogram_ns = 9, operations_per_ns = 35;

static bool is_rectangle(const struct ht_pass *pass)
{
    return !pass->footprint && !ht_pass_filters_z(pass);
}

static int count_network_rows(const struct ht_pass *pass)
{
    return pass->footprint ? 1 : pass->y.size;
}

/* For each byte of an element: sorting the rows of a group, and merging them. */
static double estimate_network_ns(const struct ht_pass *pass)
{
    const double rows = count_network_rows(pass), cols = ht_pass_count_members(pass) / rows;
    return 0.023 * cols * sqrt(cols) * (1 + (rows - 1) / HT_MAX_GROUP_WINDOWS) +
           (rows > 1 ? cols * fmin(0.045 * rows, 0.3 + 0.02 * rows) : 0);
}

static double estimate_ordinal_ns(const struct ht_pass *pass)
{
    if (!is_rectangle(pass))
        return ht_pass_filters_z(pass) ? 60 : 45;
    return pass->y.size > 1 && pass->x.size > 1 ? 30 : 50;
}

enum ht_rank_method ht_choose_rank_method(const struct ht_pass *pass, int vector_bytes)
{
    if (pass->kind != HT_PASS_MEDIAN)
        return pass->footprint ? HT_RANK_CHORDS : HT_RANK_SEPARABLE;
    const int size = pass->x.size;
    if (!pass->footprint && !pass->has_percentile && (size == 3 || size == 5) &&
        pass->y.size == size && (pass->z.size == size || !ht_pass_filters_z(pass)))
        return ht_pass_filters_z(pass) ? HT_RANK_CUBE : HT_RANK_SQUARE;
    const size_t bytes = ht_dtype_get_size(pass->dtype);
    const bool has_histogram =
        bytes == 1 && is_rectangle(pass) && ht_max(pass->y.size, pass->x.size) <= UINT8_MAX;
    const double network_ns = estimate_network_ns(pass) * (double)bytes * FITTED_VECTOR_BYTES /
                              (double)ht_max(vector_bytes, FITTED_VECTOR_BYTES);
    if (ht_pass_count_members(pass) <= HT_MAX_NETWORK_MEMBERS &&
        network_ns <= (has_histogram ? histogram_ns : estimate_ordinal_ns(pass)))
        return HT_RANK_NETWORK;
    return has_histogram ? HT_RANK_HISTOGRAM : HT_RANK_ORDINAL;
}

int ht_choose_group_rows(const struct ht_pass *pass)
{
    const int rows = count_network_rows(pass);
    if (rows == 1)
        return 1;
    /* The slots of many long rows would not stay in L1. */
    return ht_pass_count_members(pass) / rows > 15 ? 4 : HT_MAX_GROUP_WINDOWS;
}

/* Wider vectors only choose networks more often. */
bool ht_uses_rank_tiles(const struct ht_pass *pass)
{
    return pass->kind == HT_PASS_MEDIAN &&
           ht_choose_rank_method(pass, FITTED_VECTOR_BYTES) > HT_RANK_NETWORK;
}

/* cost.c multiplies operations by the bytes of an element over 4, which does not suit the methods
 * that process one window at a time. */
double ht_estimate_rank_operations(const struct ht_pass *pass, bool is_with_halo)
{
    const double members = ht_pass_count_members(pass), chords = ht_pass_count_chords(pass);
    const double scalar_factor = operations_per_ns * 4 / (double)ht_dtype_get_size(pass->dtype);
    switch (ht_choose_rank_method(pass, FITTED_VECTOR_BYTES)) {
    case HT_RANK_SEPARABLE:
        return is_with_halo ? fmin(pass->y.size + pass->x.size, 24) : 16;
    case HT_RANK_CHORDS:
        return is_with_halo ? 8 : 3 * chords;
    case HT_RANK_SQUARE:
        return is_with_halo ? 0 : 2 * members;
    case HT_RANK_CUBE:
        return is_with_halo ? 0 : 5 * members;
    case HT_RANK_NETWORK:
        return is_with_halo ? 0 : operations_per_ns * 4 * estimate_network_ns(pass);
    case HT_RANK_HISTOGRAM:
        return scalar_factor * histogram_ns * (is_with_halo ? 0.25 : 0.75);
    default:
        return scalar_factor * (is_with_halo ? 8 : estimate_ordinal_ns(pass) + 0.1 * chords);
    }
}

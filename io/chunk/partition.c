#include "io/chunk/partition.h"

/* Returns the mean slice length over the largest, if `axis` is split into `count` slices. */
static double compute_balance(const struct ht_storage_layout *whole, int axis, int count)
{
    if (axis < 0 || whole->layout.dims[axis] == 0)
        return 0;
    const int64_t length = whole->layout.dims[axis], block = whole->block_dims[axis];
    const int64_t largest = ht_min(length, ht_ceil_div(ht_ceil_div(length, block), count) * block);
    return (double)length / count / (double)largest;
}

/* Splitting frames needs no halos, and splitting rows keeps long byte ranges, so a later axis must
 * be clearly better balanced. */
static int choose_split_axis(const struct ht_storage_layout *whole, int count)
{
    const struct ht_layout *layout = &whole->layout;
    const int choices[] = {ht_find_frame_axis(layout, false), layout->row_axis, layout->col_axis};
    int best = -1;
    for (int i = 0; i < 3; i++)
        if (best < 0 ||
            compute_balance(whole, choices[i], count) > 1.25 * compute_balance(whole, best, count))
            best = choices[i];
    return best;
}

static int64_t get_slice_start(const struct ht_storage_layout *whole, int axis, int index,
                               int count)
{
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): col_axis is never negative */
    const int64_t length = whole->layout.dims[axis], block = whole->block_dims[axis];
    const int64_t blocks = ht_ceil_div(length, block);
    return ht_min(length, (blocks / count * index + ht_min(index, blocks % count)) * block);
}

struct ht_partition_slice ht_storage_layout_get_slice(const struct ht_storage_layout *whole,
                                                      struct ht_partition partition)
{
    const struct ht_layout *layout = &whole->layout;
    const int count = partition.count ? partition.count : 1,
              index = partition.count ? partition.index : 0;
    const int axis = choose_split_axis(whole, count);
    const int64_t start = get_slice_start(whole, axis, index, count);
    const struct ht_interval interval = {start,
                                         get_slice_start(whole, axis, index + 1, count) - start};
    const struct ht_shape shape = ht_layout_get_shape(layout);
    struct ht_partition_slice slice = {axis, interval, ht_region_from_shape(shape), shape, *whole};
    slice.storage.layout.dims[axis] = interval.count;
    if (axis == layout->row_axis) {
        slice.region.rows = interval;
    } else if (axis == layout->col_axis) {
        slice.region.cols = interval;
    } else {
        const int64_t inner_frames = slice.region.frames.count / layout->dims[axis];
        slice.region.frames =
            (struct ht_interval){interval.start * inner_frames, interval.count * inner_frames};
    }
    return slice;
}

static struct ht_region shift_region(struct ht_region region, struct ht_region origin, int sign)
{
    region.frames.start += sign * origin.frames.start;
    region.rows.start += sign * origin.rows.start;
    region.cols.start += sign * origin.cols.start;
    return region;
}

struct ht_region ht_region_make_relative(struct ht_region region, struct ht_region origin)
{
    return shift_region(region, origin, -1);
}

struct ht_region ht_region_make_absolute(struct ht_region region, struct ht_region origin)
{
    return shift_region(region, origin, 1);
}

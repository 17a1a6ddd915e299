#include "kernels/core/region.h"

struct ht_region ht_region_from_shape(struct ht_shape shape)
{
    return (struct ht_region){{0, shape.frames}, {0, shape.rows}, {0, shape.cols}};
}

struct ht_shape ht_region_get_shape(struct ht_region region)
{
    return (struct ht_shape){region.frames.count, region.rows.count, region.cols.count};
}

struct ht_interval ht_interval_intersect(struct ht_interval a, struct ht_interval b)
{
    const int64_t start = ht_max(a.start, b.start);
    return (struct ht_interval){
        start, ht_max(0, ht_min(ht_interval_get_end(a), ht_interval_get_end(b)) - start)};
}

struct ht_region ht_region_intersect(struct ht_region a, struct ht_region b)
{
    return (struct ht_region){ht_interval_intersect(a.frames, b.frames),
                              ht_interval_intersect(a.rows, b.rows),
                              ht_interval_intersect(a.cols, b.cols)};
}

/* An interval that starts at a multiple of `period` does not wrap, however long it is. */
static int split_wrapped_interval(struct ht_interval interval, int64_t period,
                                  struct ht_interval parts[2])
{
    const int64_t offset =
        interval.start < period || period == 0 ? interval.start : interval.start % period;
    parts[0] = interval;
    if (offset == 0 || offset + interval.count <= period)
        return 1;
    parts[0].count = period - offset;
    parts[1] = (struct ht_interval){interval.start - offset, interval.count - parts[0].count};
    return 2;
}

int ht_region_split_wrapped(struct ht_region region, struct ht_shape shape, struct ht_region *parts)
{
    struct ht_interval frames[2] = {region.frames}, rows[2], cols[2];
    const int frame_part_count =
        shape.depth > 0 ? split_wrapped_interval(region.frames, shape.depth, frames) : 1;
    const int row_part_count = split_wrapped_interval(region.rows, shape.rows, rows);
    const int col_part_count = split_wrapped_interval(region.cols, shape.cols, cols);
    int count = 0;
    for (int frame = 0; frame < frame_part_count; frame++)
        for (int row = 0; row < row_part_count; row++)
            for (int col = 0; col < col_part_count; col++)
                parts[count++] = (struct ht_region){frames[frame], rows[row], cols[col]};
    return count;
}

struct ht_array_view ht_view_make_dense(void *data, enum ht_dtype dtype, struct ht_region region)
{
    return (struct ht_array_view){data, dtype, region, region.cols.count,
                                  region.rows.count * region.cols.count};
}

struct ht_array_view ht_view_crop(const struct ht_array_view *view, struct ht_shape shape,
                                  struct ht_region region)
{
    char *row = ht_view_get_row(
        view, ht_interval_get_offset(view->region.frames, shape.depth, region.frames.start),
        ht_interval_get_offset(view->region.rows, shape.rows, region.rows.start));
    const int64_t col = ht_interval_get_offset(view->region.cols, shape.cols, region.cols.start);
    return (struct ht_array_view){row + col * (int64_t)ht_dtype_get_size(view->dtype), view->dtype,
                                  region, view->row_stride, view->frame_stride};
}

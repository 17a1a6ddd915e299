/* Splits and reshapes a taps pass into regions that suit its kernels: many rows, and no
 * wrapping. */
#include "kernels/cuda/taps/taps.cuh"

namespace ht
{
namespace
{

constexpr int MAX_ROWS_TO_RESHAPE = 8; /* the kernels always process 16 rows */
constexpr int MIN_RESHAPED_ROWS = 64;  /* below this, three launches cost more */

ht_shape get_array_shape(const TapsWork &work)
{
    return {ht_interval_get_end(work.in.region.frames), work.pass.y.length, work.pass.x.length};
}

TapsWork crop_work(const TapsWork &work, ht_region region)
{
    return {work.pass, work.in, ht_view_crop(&work.out, get_array_shape(work), region),
            ht_view_crop(&work.centres, get_array_shape(work), region)};
}

void launch_kernels(Launch &launch, const TapsWork &work)
{
    if (ht_region_count_elements(work.out.region) > 0 && !launch_fused(launch, work))
        launch_axes(launch, work);
}

/* Filters one row of each frame, whose windows need no padding, as rows of `width` elements with
 * overlapping inputs. */
void launch_reshaped_row(Launch &launch, const TapsWork &row, int64_t width)
{
    const ht_axis &x = row.pass.x;
    const int64_t rows = row.out.region.cols.count / width, margin = ht_round_up(x.size, WARP);
    const auto reshape_view = [&](ht_array_view view, ht_interval cols) {
        view.data =
            (char *)view.data + (cols.start - margin) * (int64_t)ht_dtype_get_size(view.dtype);
        view.region = {view.region.frames, {0, rows}, cols};
        view.row_stride = width;
        return view;
    };
    ht_pass pass = row.pass;
    pass.y.length = rows;
    pass.x.length = width + 2 * margin;
    launch_kernels(launch, {pass, reshape_view(row.centres, {0, pass.x.length}),
                            reshape_view(row.out, {margin, width}),
                            reshape_view(row.centres, {margin, width})});
}

/* Without taps along y, long rows can be reshaped. Only their ends need padding. */
void launch_unwrapped(Launch &launch, const TapsWork &work)
{
    const ht_region region = work.out.region;
    const int64_t margin = ht_round_up(work.pass.x.size, WARP), width = ht_round_up(margin, 2048);
    const int64_t reshaped_rows = (region.cols.count - 2 * margin) / width;
    if (work.pass.y.size > 1 || region.rows.count > MAX_ROWS_TO_RESHAPE ||
        reshaped_rows < MIN_RESHAPED_ROWS)
        return launch_kernels(launch, work);
    const ht_interval head = {region.cols.start, margin},
                      body = {ht_interval_get_end(head), reshaped_rows * width};
    const ht_interval tail = {ht_interval_get_end(body),
                              ht_interval_get_end(region.cols) - ht_interval_get_end(body)};
    for (const ht_interval end : {head, tail})
        launch_kernels(launch, crop_work(work, {region.frames, region.rows, end}));
    for (int64_t row = region.rows.start; row < ht_interval_get_end(region.rows); row++)
        launch_reshaped_row(launch, crop_work(work, {region.frames, {row, 1}, body}), width);
}

} // namespace

/* Splits the output where the input wraps, so that `centres` is an unwrapped view. */
void launch_taps(Launch &launch, const ht_pass &pass, const ht_array_view &in,
                 const ht_array_view &out)
{
    const TapsWork work = {pass, in, out, in};
    ht_region subregions[HT_MAX_WRAPPED_PARTS];
    for (int i = 0, count = ht_region_split_wrapped(in.region, get_array_shape(work), subregions);
         i < count; i++)
        if (const ht_region region = ht_region_intersect(subregions[i], out.region);
            ht_region_count_elements(region) > 0)
            launch_unwrapped(launch, crop_work(work, region));
}

} // namespace ht

#include "kernels/common/swap.h"

bool ht_can_swap_axes(const struct ht_pass *pass)
{
    return ht_pass_filters_z(pass) && pass->y.size == 1 && !pass->footprint &&
           (pass->kind != HT_PASS_TAPS || pass->taps_y.exact[0] == 1);
}

struct ht_pass ht_swap_pass_axes(const struct ht_pass *pass, bool merges_rows)
{
    struct ht_pass swapped = *pass;
    swapped.y = pass->z;
    swapped.taps_y = pass->taps_z;
    swapped.z = (struct ht_axis){};
    swapped.taps_z = (struct ht_weights){};
    swapped.x.length *= merges_rows ? pass->y.length : 1;
    return swapped;
}

/* The part's volumes of `view`, restricted to the rows of `output`. */
static struct ht_array_view swap_view(const struct ht_pass *pass, const struct ht_array_view *view,
                                      struct ht_region output, const struct ht_swapped_part *part)
{
    const struct ht_region region = view->region;
    const int64_t depth = pass->z.length, cols = pass->x.length;
    const int64_t start = ht_max(region.frames.start, part->first_frame);
    struct ht_array_view swapped = {
        ht_view_get_row(view, start - region.frames.start,
                        ht_interval_get_offset(region.rows, pass->y.length, output.rows.start)),
        view->dtype,
        {output.rows, {start - part->first_frame, ht_min(region.frames.count, depth)}, region.cols},
        view->frame_stride,
        view->row_stride};
    if (part->merges_rows) {
        swapped.region.frames = (struct ht_interval){0, ht_ceil_div(output.frames.count, depth)};
        swapped.region.cols =
            (struct ht_interval){output.rows.start * cols, output.rows.count * cols};
        swapped.frame_stride = depth * view->frame_stride;
    }
    return swapped;
}

static bool has_whole_rows(const struct ht_pass *pass, const struct ht_array_view *view)
{
    return view->region.cols.start == 0 && view->region.cols.count == pass->x.length &&
           view->row_stride == pass->x.length;
}

bool ht_get_swapped_part(const struct ht_pass *pass, const struct ht_array_view *in,
                         const struct ht_array_view *out, int64_t index,
                         struct ht_swapped_part *part)
{
    const int64_t depth = pass->z.length;
    part->merges_rows = pass->x.size == 1 && has_whole_rows(pass, in) && has_whole_rows(pass, out);
    if (index >= (part->merges_rows ? 1 : ht_ceil_div(out->region.frames.count, depth)))
        return false;
    part->pass = ht_swap_pass_axes(pass, part->merges_rows);
    part->first_frame = ht_get_volume_start(out->region.frames.start, depth) + index * depth;
    part->in = swap_view(pass, in, out->region, part);
    part->out = swap_view(pass, out, out->region, part);
    return true;
}

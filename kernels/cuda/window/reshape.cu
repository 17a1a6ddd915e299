#include "kernels/cuda/window/reshape.cuh"

namespace ht
{
namespace
{

/* A multiple of every tile width and of HT_BOX_BLOCK, so that box groups keep their alignment. */
constexpr int64_t RESHAPED_COLS = 1024;

/* Returns the output columns whose windows need no padding or wrapping. */
ht_interval get_interior_cols(const ht_axis &x, ht_interval in, ht_interval out)
{
    const int64_t start = ht_max(out.start, in.start + x.before);
    const int64_t end = ht_min(ht_interval_get_end(in), x.length) - (x.size - 1 - x.before);
    return {start, ht_min(end, ht_interval_get_end(out)) - start};
}

/* Returns a view of the single row `line` as `rows` rows with stride `step`. The first row has the
 * columns `cols`. */
ht_array_view reshape_view(const ht_array_view &line, ht_interval cols, int64_t rows, int64_t step)
{
    char *data =
        (char *)line.data + (cols.start - line.region.cols.start) * ht_dtype_get_size(line.dtype);
    return {data, line.dtype, {line.region.frames, {0, rows}, cols}, step, rows * step};
}

} // namespace

void launch_reshaped(PassLauncher *launcher, Launch &launch, const ht_pass &pass,
                     const ht_array_view &in, const ht_array_view &out)
{
    const int halo = pass.x.size - 1;
    const ht_interval inner = get_interior_cols(pass.x, in.region.cols, out.region.cols);
    const int64_t cols = ht_round_up(1 + 8 * halo, RESHAPED_COLS), rows = inner.count / cols;
    if (ht_pass_filters_z(&pass) || pass.y.length > 1 || pass.y.size > 1 ||
        out.region.frames.count > 1 || rows < 2)
        return launcher(launch, pass, in, out);

    ht_pass reshaped = pass;
    reshaped.y.length = rows;
    launcher(launch, reshaped,
             reshape_view(in, {inner.start - pass.x.before, cols + halo}, rows, cols),
             reshape_view(out, {inner.start, cols}, rows, cols));

    const int64_t rest = inner.start + rows * cols;
    const ht_interval ends[] = {{out.region.cols.start, inner.start - out.region.cols.start},
                                {rest, ht_interval_get_end(out.region.cols) - rest}};
    for (const ht_interval end : ends)
        if (end.count > 0)
            launcher(launch, pass, in, reshape_view(out, end, 1, end.count));
}

} // namespace ht

/* Reshapes narrow arrays. With few columns most SIMD lanes are idle and the overhead per row
 * dominates. So small frames, or row blocks of a tall frame, become the panels of one wide array.
 * Panels are interleaved: a column of the wide array holds the same element of every panel, so one
 * edge rule pads them all and no lane holds only padding. The pass runs on the wide array, and its
 * result is deinterleaved. */
#include <string.h>

#include "kernels/cpu/rank_method.h"
#include "kernels/cpu/vector/kernels.h"

enum {
    MIN_ROW_BYTES = 512, /* enough vectors to hide the latency of a multiply-add */
    ROW_BYTES = 2048,
    PADDED_ROW_BYTES = 32 << 10, /* within L1 */
    CACHED_BYTES = 512 << 10,    /* for one interleaved view */
    MAX_BUFFER_BYTES = 4 << 20,
    MIN_FRAMES = HT_DEPTH_MULTIPLE / 2
};

struct reshape {
    const struct ht_pass_call *call;
    ht_pass_kernel *kernel;
    int row_alignment;          /* panels start at multiples of this, as box means require */
    int64_t max_panels;         /* a multiple of HT_DEPTH_MULTIPLE */
    int64_t input_rows;         /* capacity of the views with `max_panels` panels */
    int64_t min_rows, max_rows; /* output rows of a panel that is a row block */
    void *in, *out;
    size_t view_bytes;
};

/* Runs the kernel with the scratch that follows the views, and returns the total scratch bytes. */
static size_t run_kernel(const struct reshape *reshape, int64_t depth,
                         const struct ht_array_view *in, const struct ht_array_view *out)
{
    const struct ht_pass_call *outer = reshape->call;
    struct ht_pass_call call = {.pass = outer->pass,
                                .cols = outer->pass->x.length * depth,
                                .depth = depth,
                                .scratch_bytes = reshape->view_bytes,
                                .context = outer->context,
                                .in = in,
                                .out = out};
    reshape->kernel(&call);
    return call.scratch_bytes;
}

/* The panels are the frames of `original`. */
static void transpose_panels(const struct ht_array_view *original,
                             const struct ht_array_view *interleaved, bool is_inverse)
{
    static ht_interleaver *const kernels[] = {HT_ALL_WIDTHS(ht_interleave_panels)};
    const struct ht_region region = original->region;
    const int64_t step = ht_has_contiguous_rows(original) ? region.rows.count : 1;
    struct ht_panels panels = {.count = region.frames.count,
                               .elements = step * region.cols.count,
                               .stride = original->frame_stride,
                               .depth = interleaved->region.cols.count / region.cols.count};
    for (int64_t row = 0; row < region.rows.count; row += step) {
        panels.original = ht_view_get_row(original, 0, row);
        panels.interleaved = ht_view_get_row(interleaved, 0, row);
        kernels[ht_get_width_index(original->dtype)](&panels, is_inverse);
    }
}

static struct ht_array_view make_interleaved_view(void *data, const struct ht_array_view *original,
                                                  int64_t depth)
{
    const struct ht_region region = {
        {0, 1}, original->region.rows, {0, original->region.cols.count * depth}};
    if (original->region.frames.count < depth) /* unused lanes must not hold NaN or nodata */
        memset(data, 0,
               (size_t)ht_region_count_elements(region) * ht_dtype_get_size(original->dtype));
    return ht_view_make_dense(data, original->dtype, region);
}

static void run_panels(const struct reshape *reshape, const struct ht_array_view *in,
                       const struct ht_array_view *out)
{
    const enum ht_epilogue epilogue = reshape->call->pass->epilogue;
    const int64_t depth = ht_round_up(out->region.frames.count, HT_DEPTH_MULTIPLE);
    const struct ht_array_view interleaved_in = make_interleaved_view(reshape->in, in, depth);
    const struct ht_array_view interleaved_out = make_interleaved_view(reshape->out, out, depth);
    transpose_panels(in, &interleaved_in, false);
    if (epilogue == HT_EPILOGUE_ADD || epilogue == HT_EPILOGUE_HYPOT)
        transpose_panels(out, &interleaved_out, false);
    run_kernel(reshape, depth, &interleaved_in, &interleaved_out);
    transpose_panels(out, &interleaved_out, true);
}

static struct ht_array_view crop_view(const struct reshape *reshape,
                                      const struct ht_array_view *view, struct ht_interval frames,
                                      struct ht_interval rows)
{
    const struct ht_pass *pass = reshape->call->pass;
    return ht_view_crop(view, (struct ht_shape){1, pass->y.length, pass->x.length},
                        (struct ht_region){frames, rows, {0, pass->x.length}});
}

static void run_without_reshape(const struct reshape *reshape, int64_t frame, int64_t start,
                                int64_t end)
{
    if (start == end)
        return;
    const struct ht_array_view out =
        crop_view(reshape, reshape->call->out, (struct ht_interval){frame, 1},
                  (struct ht_interval){start, end - start});
    run_kernel(reshape, 1, reshape->call->in, &out);
}

/* Processes `count` blocks of `rows` rows, from row `start`, as panels. */
static void reshape_row_blocks(const struct reshape *reshape, int64_t frame, int64_t start,
                               int64_t count, int64_t rows)
{
    const struct ht_pass_call *call = reshape->call;
    const struct ht_axis *y = &call->pass->y;
    const struct ht_interval frames = {frame, count};
    struct ht_array_view in = crop_view(
        reshape, call->in, frames, (struct ht_interval){start - y->before, rows + y->size - 1});
    struct ht_array_view out =
        crop_view(reshape, call->out, frames, (struct ht_interval){start, rows});
    in.frame_stride = rows * in.row_stride;
    out.frame_stride = rows * out.row_stride;
    run_panels(reshape, &in, &out);
}

/* Only rows whose windows lie inside the array are reshaped, in rounds of about equal size. */
static void reshape_rows(const struct reshape *reshape, int64_t frame)
{
    const struct ht_axis *y = &reshape->call->pass->y;
    const struct ht_interval output_rows = reshape->call->out->region.rows;
    const int64_t end =
        ht_min(ht_interval_get_end(output_rows), y->length - (y->size - 1 - y->before));
    int64_t done = ht_min(ht_max(output_rows.start, y->before), ht_interval_get_end(output_rows));
    if (reshape->max_rows < reshape->min_rows ||
        end - done < HT_DEPTH_MULTIPLE * reshape->min_rows) {
        run_without_reshape(reshape, frame, output_rows.start, ht_interval_get_end(output_rows));
        return;
    }
    run_without_reshape(reshape, frame, output_rows.start, done);
    while (end - done >= HT_DEPTH_MULTIPLE * reshape->min_rows &&
           !reshape->call->context->stopped) {
        const int64_t remaining = end - done;
        const int64_t count =
            ht_min(remaining / reshape->min_rows / HT_DEPTH_MULTIPLE * HT_DEPTH_MULTIPLE,
                   reshape->max_panels);
        const int64_t rounds = ht_ceil_div(remaining / count, reshape->max_rows);
        const int64_t rows =
            remaining / count / rounds / reshape->row_alignment * reshape->row_alignment;
        reshape_row_blocks(reshape, frame, done, count, rows);
        done += count * rows;
    }
    run_without_reshape(reshape, frame, done, ht_interval_get_end(output_rows));
}

static void reshape_frames(const struct reshape *reshape)
{
    const struct ht_array_view *in = reshape->call->in, *out = reshape->call->out;
    const int64_t end = ht_interval_get_end(out->region.frames);
    const int64_t fitting_panels =
        reshape->max_panels * reshape->input_rows / in->region.rows.count;
    const int64_t max_frames =
        ht_min(fitting_panels, reshape->max_panels) / HT_DEPTH_MULTIPLE * HT_DEPTH_MULTIPLE;
    int64_t frame = out->region.frames.start;
    while (max_frames > 0 && end - frame >= MIN_FRAMES && !reshape->call->context->stopped) {
        const struct ht_interval frames = {frame, ht_min(end - frame, max_frames)};
        const struct ht_array_view batch_in = crop_view(reshape, in, frames, in->region.rows);
        const struct ht_array_view batch_out = crop_view(reshape, out, frames, out->region.rows);
        run_panels(reshape, &batch_in, &batch_out);
        frame += frames.count;
    }
    for (; frame < end; frame++)
        reshape_rows(reshape, frame);
}

static int64_t choose_max_panels(const struct ht_pass *pass, int row_alignment)
{
    const int64_t bytes = (int64_t)ht_dtype_get_size(pass->dtype);
    const int64_t row_bytes = ht_round_up(pass->x.length, row_alignment) * bytes;
    const int64_t preferred =
        ht_min(ROW_BYTES / row_bytes, PADDED_ROW_BYTES / (row_bytes + pass->x.size * bytes));
    return ht_round_up(ht_max(preferred, ht_ceil_div(MIN_ROW_BYTES, row_bytes)), HT_DEPTH_MULTIPLE);
}

/* Returns false if no output up to `shape` has enough panels that fit in the views. */
static bool plan_reshape(struct reshape *reshape, struct ht_shape shape)
{
    const struct ht_pass *pass = reshape->call->pass;
    const int row_alignment = reshape->row_alignment = pass->kind == HT_PASS_BOX ? HT_BOX_BLOCK : 1;
    reshape->max_panels = choose_max_panels(pass, row_alignment);
    const int64_t row_bytes =
        pass->x.length * reshape->max_panels * (int64_t)ht_dtype_get_size(pass->dtype);
    const int64_t preferred = ht_max(CACHED_BYTES / row_bytes, 5 * (int64_t)pass->y.size);
    reshape->input_rows = ht_min(ht_min(preferred, MAX_BUFFER_BYTES / row_bytes), pass->y.length);
    reshape->min_rows = ht_round_up(ht_ceil_div(pass->y.size, 2), HT_BOX_BLOCK);
    reshape->max_rows =
        (reshape->input_rows - (pass->y.size - 1)) / (2 * row_alignment) * 2 * row_alignment;
    if (reshape->max_rows < reshape->min_rows)
        return shape.frames >= MIN_FRAMES && reshape->input_rows == pass->y.length;
    return shape.frames >= MIN_FRAMES || shape.rows >= HT_DEPTH_MULTIPLE * reshape->min_rows;
}

static void allocate_views(struct reshape *reshape, struct ht_pass_call *call)
{
    const struct ht_pass *pass = call->pass;
    const int64_t elements = reshape->input_rows * pass->x.length * reshape->max_panels;
    const enum ht_dtype stored = pass->decoding ? pass->decoding->from.dtype : pass->dtype;
    reshape->in = ht_allocate_scratch(call, elements, ht_dtype_get_size(stored));
    reshape->out = ht_allocate_scratch(call, elements, ht_dtype_get_size(pass->dtype));
    reshape->view_bytes = call->scratch_bytes;
}

/* Scratch is not monotonic in the depth: rows are rounded up to whole tiles, which span more
 * columns at a smaller depth. So every depth that run_panels can choose is measured. */
static size_t measure_scratch(const struct reshape *reshape)
{
    size_t bytes = run_kernel(reshape, 1, nullptr, nullptr);
    for (int64_t depth = HT_DEPTH_MULTIPLE; depth <= reshape->max_panels;
         depth += HT_DEPTH_MULTIPLE)
        bytes = ht_max_size(bytes, run_kernel(reshape, depth, nullptr, nullptr));
    return bytes;
}

void HT_FOR_ISA(ht_reshape_and_run)(struct ht_pass_call *call, struct ht_shape shape,
                                    ht_pass_kernel *kernel)
{
    struct reshape reshape = {.call = call, .kernel = kernel};
    if (!ht_is_narrow(call->pass) || ht_pass_filters_z(call->pass) || call->pass->footprint ||
        call->pass->kind == HT_PASS_STD || ht_uses_rank_tiles(call->pass) ||
        shape.cols < call->pass->x.length || !plan_reshape(&reshape, shape)) {
        kernel(call);
        return;
    }
    allocate_views(&reshape, call);
    if (call->out)
        reshape_frames(&reshape);
    else
        call->scratch_bytes = measure_scratch(&reshape);
}

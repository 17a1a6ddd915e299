#include "kernels/cpu/vector/any/strip.h"

#include <string.h>

enum {
    STRIP_BYTES = 4096,       /* a page, over which the hardware prefetches well */
    TAPS_STRIP_BYTES = 2048,  /* keeps the ring of a small radius in L1 */
    PLANE_STRIP_BYTES = 1024, /* leaves room in L2 for tall tiles; see real/frames.h */
    MAX_TAPS_FOR_WIDE_PLANES = 17,
    CACHED_BYTES = 512 << 10,   /* half of a server core's L2 */
    MAX_BUFFER_BYTES = 16 << 20 /* above this, memory costs more than recomputed halos */
};

/* Taps keep their rows in cache, since halos cost little relative to their arithmetic. For other
 * passes, halos and short rows cost more than cache misses. */
int64_t ht_strip_get_max_cols(const struct ht_pass *pass, int64_t kept_rows)
{
    const int64_t bytes = sizeof(element), column_bytes = kept_rows * bytes;
    const bool has_planes =
        ht_pass_filters_z(pass) && (pass->kind == HT_PASS_TAPS || pass->kind == HT_PASS_BOX);
    const int64_t cols =
        has_planes ? (pass->z.size <= MAX_TAPS_FOR_WIDE_PLANES ? 2 : 1) * PLANE_STRIP_BYTES / bytes
        : pass->kind == HT_PASS_TAPS
            ? ht_min(TAPS_STRIP_BYTES / bytes, CACHED_BYTES / column_bytes)
            : ht_min(ht_max(STRIP_BYTES / bytes, pass->x.size), MAX_BUFFER_BYTES / column_bytes);
    return ht_round_up(cols, TILE_COLS);
}

void ht_strip_init(struct ht_column_strip *strip, struct ht_pass_call *call, int64_t kept_rows,
                   int alignment)
{
    *strip = (struct ht_column_strip){
        .call = call, .alignment = alignment, .frame = -1, .frame_step = 1};
    const int64_t depth = call->depth;
    strip->max_cols = depth > 1 ? ht_round_up(ht_round_up(call->cols, alignment * depth), TILE_COLS)
                                : ht_min(ht_round_up(call->cols + alignment - 1, TILE_COLS),
                                         ht_strip_get_max_cols(call->pass, kept_rows));
    const int64_t width = strip->max_cols + (call->pass->x.size - 1) * depth;
    strip->padded_count = ht_round_up(width, TILE_COLS) + TILE_COLS;
    strip->padded = ht_allocate_scratch(call, strip->padded_count, sizeof(element));
    strip->sources = ht_allocate_scratch(call, width / depth, sizeof *strip->sources);
}

/* The run is the longest interval around the first output column that is contiguous in the
 * input. */
static void find_sources(struct ht_column_strip *strip)
{
    const struct ht_axis *x = &strip->call->pass->x;
    const int64_t depth = strip->call->depth;
    const struct ht_interval input_cols =
        depth > 1 ? (struct ht_interval){0, x->length} : strip->call->in->region.cols;
    const int64_t first = strip->first_col - x->before,
                  width = ht_strip_get_input_width(strip) / depth;
    const int64_t col = strip->first_col + strip->skipped_cols;
    const int64_t offset = ht_interval_get_offset(input_cols, x->length, col);
    const int64_t start = ht_max(first, col - ht_min(col, offset));
    const int64_t end =
        ht_min(first + width, col + ht_min(x->length - col, input_cols.count - offset));
    strip->run = (struct ht_interval){(start - first) * depth, (end - start) * depth};
    strip->run_source = offset - (col - start);
    for (int64_t i = 0; i < start - first; i++)
        strip->sources[i] = ht_map_edge_offset(x, input_cols, first + i);
    for (int64_t i = end - first; i < width; i++)
        strip->sources[i] = ht_map_edge_offset(x, input_cols, first + i);
}

static bool is_streamable(const struct ht_column_strip *strip)
{
    const struct ht_array_view *out = strip->call->out;
    const uintptr_t start = (uintptr_t)ht_strip_get_elements(strip, out, out->region.rows.start);
    return strip->can_stream && !strip->call->pass->encoding && strip->call->streams_output &&
           start % HT_CACHE_LINE_BYTES == 0 && out->row_stride % LINE_ELEMENTS == 0 &&
           strip->skipped_cols == 0 && strip->cols % STEP_COLS == 0;
}

bool ht_strip_advance(struct ht_column_strip *strip)
{
    const struct ht_region region = strip->call->out->region;
    const int64_t end = ht_interval_get_end(region.cols);
    if (strip->streams || strip->stages)
        fence_streaming_stores();
    strip->first_col += strip->cols;
    strip->skipped_cols = 0;
    if (strip->frame < 0 || strip->first_col == end) {
        strip->frame = strip->frame < 0 ? region.frames.start : strip->frame + strip->frame_step;
        strip->skipped_cols = region.cols.start % strip->alignment;
        strip->first_col = region.cols.start - strip->skipped_cols;
    }
    if (strip->frame == ht_interval_get_end(region.frames) || strip->call->context->stopped)
        return false;
    const int64_t remaining = end - strip->first_col,
                  strips = ht_ceil_div(remaining, strip->max_cols);
    strip->cols = ht_min(remaining, ht_round_up(ht_ceil_div(remaining, strips), TILE_COLS));
    strip->saw_missing = false;
    const bool streams = is_streamable(strip);
    strip->streams = streams && !strip->call->statistics;
    strip->stages = streams && strip->call->statistics;
    strip->prefetcher = (struct ht_prefetcher){};
    find_sources(strip);
    const int64_t width = ht_strip_get_input_width(strip);
    memset(strip->padded + width, 0, (size_t)(strip->padded_count - width) * sizeof(element));
    return true;
}

static struct ht_prefetch_stream make_prefetch_stream(const struct ht_array_view *view,
                                                      int64_t frame_offset, int64_t row_offset,
                                                      int count, struct ht_interval cols)
{
    const uintptr_t bytes = ht_dtype_get_size(view->dtype);
    const bool is_cached =
        view->region.rows.count * view->row_stride * (int64_t)bytes <= CACHED_BYTES &&
        view->region.frames.count == 1;
    if (is_cached || frame_offset == HT_PADDING || row_offset < 0 ||
        row_offset >= view->region.rows.count)
        return (struct ht_prefetch_stream){.rows = 0};
    const uintptr_t first =
        (uintptr_t)ht_view_get_row(view, frame_offset, row_offset) + (uintptr_t)cols.start * bytes;
    return (struct ht_prefetch_stream){.next = first & -(uintptr_t)HT_CACHE_LINE_BYTES,
                                       .row_end = first + (uintptr_t)cols.count * bytes,
                                       .row_bytes = (uintptr_t)cols.count * bytes,
                                       .stride_bytes = (uintptr_t)view->row_stride * bytes,
                                       .rows = ht_min(count, view->region.rows.count - row_offset)};
}

void ht_strip_set_prefetch_rows(struct ht_column_strip *strip, int64_t position, int64_t row,
                                int count)
{
    const struct ht_array_view *in = strip->call->in, *out = strip->call->out;
    if (in->row_stride < TILE_COLS) /* the hardware prefetcher handles short strides */
        return;
    const struct ht_interval in_cols = {strip->run_source, strip->run.count};
    const struct ht_interval out_cols = {strip->first_col + strip->skipped_cols -
                                             out->region.cols.start,
                                         ht_strip_count_output_cols(strip)};
    const int64_t offset =
        ht_interval_get_offset(in->region.rows, strip->call->pass->y.length, position);
    strip->prefetcher.input =
        make_prefetch_stream(in, ht_strip_get_input_frame(strip), offset, count, in_cols);
    if (!(strip->streams || strip->stages) || strip->saw_missing)
        strip->prefetcher.output =
            make_prefetch_stream(out, strip->frame - out->region.frames.start,
                                 row - out->region.rows.start, count, out_cols);
}

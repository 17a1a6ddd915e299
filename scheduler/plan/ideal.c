/* The fastest band shape if memory were unlimited. */
#include <math.h>

#include "scheduler/plan/memory.h"
#include "scheduler/plan/planner.h"
#include "scheduler/plan/time.h"

/* Inputs and output together. Smaller bands are limited by system calls, larger ones by caches. */
static const int64_t small_band_bytes = 8 * MIB, large_band_bytes = 20 * MIB;
/* A chunk up to this size, or larger in a stack, is one band, so that workers decode in parallel.
 */
static const int64_t large_chunk_bytes = 64 * MIB;

static int64_t get_band_bytes(const struct planner *planner, struct ht_shape band)
{
    return (int64_t)ht_plan_get_band_bytes(planner->request,
                                           ht_planner_orient_shape(planner, band));
}

/* Frames that are interleaved in the file share a band, as many as fit in one of `rows` rows. */
static int64_t choose_frame_count(const struct planner *planner, int64_t rows)
{
    const struct ht_axis_order order = planner->request->order;
    const int64_t cols =
        order.is_element_interleaved
            ? ht_min(planner->domain.cols, ht_max(KERNEL_COLS, 8 * planner->halo.cols))
            : planner->domain.cols;
    const int64_t max_frames =
        3 * large_band_bytes / get_band_bytes(planner, (struct ht_shape){1, rows, cols});
    const int64_t interleaved = planner->is_output_chunked || planner->chunk_bytes
                                    ? 1
                                    : ht_min(order.inner_frames, max_frames);
    return ht_min(ht_max(interleaved, ht_max(planner->alignment.frames, planner->chunk.frames)),
                  planner->domain.frames);
}

/* Full rows, eight halos tall if that fits the caches. The minimum height is two halos, and up to
 * four more as arithmetic intensity rises. */
static struct ht_shape choose_full_width_band(const struct planner *planner)
{
    const struct ht_plan_request *request = planner->request;
    const struct ht_shape domain = planner->domain;
    const int64_t halo_rows = planner->halo.rows;
    const double intensity = ht_plan_estimate_arithmetic_intensity(request);
    const int64_t min_halos = 2 + (int64_t)fmin(intensity, request->gpu_count ? 1 : 4);
    const int64_t min_rows = ht_max(min_halos * halo_rows, planner->min_rows);
    const int64_t frames = choose_frame_count(planner, ht_min(min_rows, domain.rows));
    const int64_t row_bytes =
        (int64_t)ceil(ht_plan_get_element_bytes(request) * (double)(frames * domain.cols));
    int64_t rows = ht_clamp(large_band_bytes / row_bytes - halo_rows / 2, min_rows, 8 * halo_rows);
    rows = ht_max(rows, ht_max(small_band_bytes / row_bytes, planner->alignment.rows));
    if (rows < domain.rows)
        return (struct ht_shape){frames, rows, domain.cols};
    const int64_t batch_count = ht_max(1, small_band_bytes / (row_bytes * domain.rows));
    return (struct ht_shape){frames * batch_count, domain.rows, domain.cols};
}

/* Short bands can share a row of chunks through the cache, which gives a contiguous output long
 * runs. Bands cover whole chunks instead if there is no cache, if that row has too few chunks to
 * occupy every thread, or if the output is chunked and the row would not stay in the CPU's cache.
 */
bool ht_planner_uses_whole_chunks(const struct planner *planner)
{
    const int64_t chunk_bytes = (int64_t)planner->chunk_bytes;
    const int64_t row_chunks = ht_ceil_div(planner->domain.cols, planner->chunk.cols);
    if (chunk_bytes > large_chunk_bytes)
        return planner->domain.frames > planner->chunk.frames &&
               chunk_bytes <= 8 * large_chunk_bytes;
    return chunk_bytes == 0 || row_chunks < planner->request->thread_count ||
           (planner->is_output_chunked && row_chunks * chunk_bytes > 2 * large_chunk_bytes);
}

void ht_planner_choose_band(struct planner *planner)
{
    struct ht_shape band = choose_full_width_band(planner);
    const int64_t unaligned_rows = band.rows;
    if (ht_planner_uses_whole_chunks(planner))
        band.rows = ht_min(ht_round_up(band.rows, planner->chunk.rows), planner->domain.rows);

    /* A contiguous file is fastest in full rows, so those are split only if far too large. */
    const int64_t bytes = get_band_bytes(planner, band);
    const bool is_chunked = planner->is_output_chunked;
    if (bytes > (is_chunked ? small_band_bytes : 3 * large_band_bytes)) {
        int64_t min_cols =
            is_chunked || band.rows > 2 * unaligned_rows ? SHORT_ROW_COLS : LONG_ROW_COLS;
        if (planner->request->order.is_element_interleaved) /* each column holds every frame */
            min_cols = ht_max(KERNEL_COLS, min_cols / band.frames);
        const int64_t split_count = bytes / (is_chunked ? small_band_bytes : large_band_bytes);
        band.cols = ht_max(ht_max(band.cols / split_count, min_cols),
                           ht_max(8 * planner->halo.cols, planner->chunk.cols));
    }
    ht_planner_set_band(planner, band);
}

/* Along an axis, lengths are in units that make an element `pixel_count` long and a pixel
 * `elements.count` long, so that every overlap is an integer.
 *
 * Elements are first summed in tiles that are anchored to the array. The sink's block shape keeps
 * bands from splitting a tile, and ht_mean accepts the tiles' sums in any order. */
#include "io/image/downsampler.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/core/threads.h"

enum { TILE_ROWS = 16, TILE_COLS = 256, TILES_PER_TASK = 64, MIN_PARALLEL_PIXELS = 1 << 16 };

static const double ELEMENT_SECONDS = 0.7e-9;

/* A tile's columns, summed over the rows within one row of pixels. */
struct column_sums {
    double sums[TILE_COLS], weights[TILE_COLS];
};

static int64_t compute_overlap(struct ht_axis_scale scale, int64_t element, int64_t pixel)
{
    const int64_t element_start = (element - scale.elements.start) * scale.pixel_count;
    const int64_t pixel_start = pixel * scale.elements.count;
    return ht_min(element_start + scale.pixel_count, pixel_start + scale.elements.count) -
           ht_max(element_start, pixel_start);
}

static struct ht_interval find_overlapping_pixels(struct ht_axis_scale scale,
                                                  struct ht_interval elements)
{
    const int64_t start = elements.start - scale.elements.start;
    const int64_t first = start * scale.pixel_count / scale.elements.count;
    return (struct ht_interval){
        first,
        ht_ceil_div((start + elements.count) * scale.pixel_count, scale.elements.count) - first};
}

static struct ht_interval find_overlapping_elements(struct ht_axis_scale scale,
                                                    struct ht_interval pixels)
{
    const int64_t first = pixels.start * scale.elements.count / scale.pixel_count;
    const int64_t end =
        ht_ceil_div(ht_interval_get_end(pixels) * scale.elements.count, scale.pixel_count);
    return (struct ht_interval){scale.elements.start + first, end - first};
}

static inline void add_element(struct column_sums *columns, int64_t col, double element,
                               double weight)
{
    columns->sums[col] += isnan(element) ? 0 : weight * element;
    columns->weights[col] += isnan(element) ? 0 : weight;
}

static void add_floats(struct column_sums *columns, const float *elements, int64_t count,
                       double weight)
{
#pragma omp simd
    for (int64_t col = 0; col < count; col++)
        add_element(columns, col, elements[col], weight);
}

static void add_doubles(struct column_sums *columns, const double *elements, int64_t count,
                        double weight)
{
#pragma omp simd
    for (int64_t col = 0; col < count; col++)
        add_element(columns, col, elements[col], weight);
}

static void add_columns(const struct ht_downsampler *downsampler, const struct column_sums *columns,
                        struct ht_interval cols, int64_t pixel_row)
{
    struct ht_mean *means =
        downsampler->means + (pixel_row - downsampler->strip.start) * downsampler->x.pixel_count;
    const struct ht_interval pixels = find_overlapping_pixels(downsampler->x, cols);
    int64_t col = 0;
    for (int64_t pixel = pixels.start; pixel < ht_interval_get_end(pixels); pixel++) {
        double sum = 0, weight = 0;
        /* The last column of the previous pixel may also overlap this one. */
        col -= col > 0 && compute_overlap(downsampler->x, cols.start + col - 1, pixel) > 0;
        for (; col < cols.count; col++) {
            const int64_t units = compute_overlap(downsampler->x, cols.start + col, pixel);
            if (units <= 0)
                break;
            sum += (double)units * columns->sums[col];
            weight += (double)units * columns->weights[col];
        }
        if (weight > 0)
            ht_mean_add_term(&means[pixel], sum, (int64_t)weight);
    }
}

static void add_tile(const struct ht_downsampler *downsampler, const struct ht_array_view *band,
                     struct ht_interval rows, struct ht_interval cols)
{
    const int64_t offset = cols.start - band->region.cols.start;
    const struct ht_interval pixels =
        ht_interval_intersect(find_overlapping_pixels(downsampler->y, rows), downsampler->strip);
    for (int64_t pixel = pixels.start; pixel < ht_interval_get_end(pixels); pixel++) {
        const struct ht_interval pixel_rows = ht_interval_intersect(
            rows, find_overlapping_elements(downsampler->y, (struct ht_interval){pixel, 1}));
        struct column_sums columns = {};
        for (int64_t row = pixel_rows.start; row < ht_interval_get_end(pixel_rows); row++) {
            const void *elements = ht_view_get_row(band, 0, row - band->region.rows.start);
            const double weight = (double)compute_overlap(downsampler->y, row, pixel);
            if (band->dtype == HT_F32)
                add_floats(&columns, (const float *)elements + offset, cols.count, weight);
            else
                add_doubles(&columns, (const double *)elements + offset, cols.count, weight);
        }
        add_columns(downsampler, &columns, cols, pixel);
    }
}

int64_t ht_find_center_index(int64_t index, int64_t count, int64_t other_count)
{
    return count == other_count ? index : (2 * index + 1) * other_count / (2 * count);
}

/* Returns the offset in `elements` of the element at a pixel's centre, or -1 if it is outside. */
static int64_t find_center_offset(struct ht_axis_scale scale, int64_t pixel,
                                  struct ht_interval elements)
{
    const int64_t offset = scale.elements.start - elements.start +
                           ht_find_center_index(pixel, scale.pixel_count, scale.elements.count);
    return offset >= 0 && offset < elements.count ? offset : -1;
}

static void sample_tile(const struct ht_downsampler *downsampler, const struct ht_array_view *band,
                        struct ht_interval rows, struct ht_interval cols)
{
    const struct ht_interval pixel_rows =
        ht_interval_intersect(find_overlapping_pixels(downsampler->y, rows), downsampler->strip);
    const struct ht_interval pixel_cols = find_overlapping_pixels(downsampler->x, cols);
    const int64_t offset = cols.start - band->region.cols.start;
    for (int64_t y = pixel_rows.start; y < ht_interval_get_end(pixel_rows); y++) {
        const int64_t row = find_center_offset(downsampler->y, y, rows);
        if (row < 0)
            continue;
        const void *elements = ht_view_get_row(band, 0, rows.start + row - band->region.rows.start);
        double *pixels = ht_downsampler_get_row(downsampler, y);
        for (int64_t x = pixel_cols.start; x < ht_interval_get_end(pixel_cols); x++) {
            const int64_t col = find_center_offset(downsampler->x, x, cols);
            if (col >= 0)
                pixels[x] = band->dtype == HT_F32 ? ((const float *)elements)[offset + col]
                                                  : ((const double *)elements)[offset + col];
        }
    }
}

/* Returns the part of `elements` in the `index`th tile that they overlap. */
static struct ht_interval get_tile_interval(struct ht_interval elements, int64_t tile_length,
                                            int64_t index)
{
    return ht_interval_intersect(
        elements,
        (struct ht_interval){(elements.start / tile_length + index) * tile_length, tile_length});
}

static int64_t count_tiles(struct ht_interval elements, int64_t tile_length)
{
    return ht_ceil_div(ht_interval_get_end(elements), tile_length) - elements.start / tile_length;
}

static int write_band(struct ht_sink *sink, const struct ht_array_view *band, struct ht_error *err)
{
    const struct ht_downsampler *downsampler = (struct ht_downsampler *)sink;
    const struct ht_interval rows =
        ht_interval_intersect(band->region.rows, downsampler->y.elements);
    const struct ht_interval cols =
        ht_interval_intersect(band->region.cols, downsampler->x.elements);
    const int64_t tiles_per_row = count_tiles(cols, TILE_COLS);
    const int64_t tile_count = count_tiles(rows, TILE_ROWS) * tiles_per_row;
#pragma omp taskloop grainsize(TILES_PER_TASK)
    for (int64_t tile = 0; tile < tile_count; tile++)
        if (!ht_get_status(err))
            (downsampler->means ? add_tile : sample_tile)(
                downsampler, band, get_tile_interval(rows, TILE_ROWS, tile / tiles_per_row),
                get_tile_interval(cols, TILE_COLS, tile % tiles_per_row));
    return ht_get_status(err);
}

int ht_downsampler_init(struct ht_downsampler *downsampler, struct ht_axis_scale y,
                        struct ht_axis_scale x, bool can_average, size_t budget_bytes,
                        struct ht_error *err)
{
    const bool is_averaged =
        can_average && (y.pixel_count < y.elements.count || x.pixel_count < x.elements.count);
    const size_t row_bytes =
        x.pixel_count * (sizeof(double) + (is_averaged ? sizeof(struct ht_mean) : 0));
    const int64_t rows = ht_min(ht_max((int64_t)(budget_bytes / row_bytes), 1), y.pixel_count);
    *downsampler = (struct ht_downsampler){
        .sink = {.storage = {.block_shape = {1, TILE_ROWS, TILE_COLS},
                             .fixed_bytes = rows * row_bytes,
                             .element_seconds = ELEMENT_SECONDS},
                 .write = write_band},
        .y = y,
        .x = x,
        .strip_capacity = rows,
        .means = is_averaged ? calloc(rows * x.pixel_count, sizeof(struct ht_mean)) : nullptr,
        .pixels = calloc(rows * x.pixel_count, sizeof(double)),
    };
    return downsampler->pixels && (downsampler->means || !is_averaged) ? HT_OK
                                                                       : ht_fail_out_of_memory(err);
}

void ht_downsampler_release(struct ht_downsampler *downsampler)
{
    free(downsampler->pixels);
    free(downsampler->means);
}

static struct ht_interval align_to_tiles(struct ht_interval elements, int64_t tile, int64_t length)
{
    const int64_t start = elements.start / tile * tile;
    return (struct ht_interval){
        start, ht_min(ht_round_up(ht_interval_get_end(elements), tile), length) - start};
}

struct ht_region ht_downsampler_start_strip(struct ht_downsampler *downsampler, int64_t row,
                                            struct ht_shape shape, int64_t frame)
{
    downsampler->strip = (struct ht_interval){
        row, ht_min(downsampler->strip_capacity, downsampler->y.pixel_count - row)};
    return (struct ht_region){
        .frames = {frame, 1},
        .rows = align_to_tiles(find_overlapping_elements(downsampler->y, downsampler->strip),
                               TILE_ROWS, shape.rows),
        .cols = align_to_tiles(downsampler->x.elements, TILE_COLS, shape.cols),
    };
}

static void convert_means_to_pixels(void *user, int)
{
    struct ht_downsampler *downsampler = user;
#pragma omp for
    for (int64_t pixel = 0; pixel < downsampler->strip.count * downsampler->x.pixel_count;
         pixel++) {
        downsampler->pixels[pixel] = ht_mean_get_value(&downsampler->means[pixel]);
        downsampler->means[pixel] = (struct ht_mean){};
    }
}

void ht_downsampler_finish_strip(struct ht_downsampler *downsampler, int thread_count)
{
    const bool is_large =
        downsampler->strip.count * downsampler->x.pixel_count > MIN_PARALLEL_PIXELS;
    if (downsampler->means)
        ht_threads_run(is_large ? thread_count : 1, convert_means_to_pixels, downsampler);
}

double *ht_downsampler_get_row(const struct ht_downsampler *downsampler, int64_t row)
{
    return downsampler->pixels + (row - downsampler->strip.start) * downsampler->x.pixel_count;
}

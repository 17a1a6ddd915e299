#include "kernels/reference/source.h"

#include "kernels/core/hash.h"
#include "kernels/core/prefetch.h"
#include "kernels/reference/stored.h"

enum { MAX_PREFETCH_BYTES = 2048, MAX_JULIA_ITERATIONS = 255 };

/* Short runs end before the hardware prefetcher detects them. */
static void prefetch_run(const char *stored, int64_t bytes)
{
    for (int64_t i = 0; i < ht_min(bytes, MAX_PREFETCH_BYTES); i += HT_CACHE_LINE_BYTES)
        ht_prefetch_line((uintptr_t)(stored + i));
}

bool ht_reference_read_input(const struct ht_conversion *decoding, const struct ht_array_view *view,
                             struct ht_shape shape, struct ht_row_segment segment,
                             struct ht_row values)
{
    const int64_t frame = ht_find_offset(view->region.frames, ht_shape_get_period(shape, HT_FRAMES),
                                         segment.frame, 1);
    const int64_t row = ht_find_offset(view->region.rows, shape.rows, segment.row, 1);
    const int64_t size = (int64_t)ht_dtype_get_size(view->dtype);
    for (int64_t done = 0; done < segment.cols.count;) {
        const struct ht_interval run = ht_get_contiguous_run(segment.cols, shape.cols, done);
        const int64_t col = ht_find_offset(view->region.cols, shape.cols, run.start, run.count);
        if (frame < 0 || row < 0 || col < 0)
            return false;
        const int64_t offset = frame * view->frame_stride + row * view->row_stride + col;
        const char *stored = (const char *)view->data + offset * size;
        ht_reference_decode(decoding, stored, run.count, ht_row_slice(values, done));
        if (row + 1 < view->region.rows.count)
            prefetch_run(stored + view->row_stride * size, run.count * size);
        done += run.count;
    }
    return true;
}

/* The orbit is chaotic, so the order of these operations is part of the pattern's definition. */
static double count_julia_iterations(const struct ht_generator *generator, int64_t row, int64_t col)
{
    const double rows = (double)generator->shape.rows, cols = (double)generator->shape.cols;
    const double pixel = fmax(3.2 / cols, 2.4 / rows);
    double x = ((double)col - (cols - 1) / 2) * pixel, y = ((rows - 1) / 2 - (double)row) * pixel;
    int count = 0;
    for (; count < MAX_JULIA_ITERATIONS && x * x + y * y <= 4; count++) {
        const double next_x = x * x - y * y + generator->pattern.c_real;
        y = 2 * x * y + generator->pattern.c_imaginary;
        x = next_x;
    }
    return count;
}

/* Output `index` of SplitMix64, seeded with the hash of `seed`, cut to the precision of `dtype`. */
static double compute_random_value(uint64_t seed, int64_t index, enum ht_dtype dtype)
{
    const uint64_t increment = 0x9e3779b97f4a7c15U;
    const uint64_t bits = ht_mix64(ht_mix64(seed) + increment * (uint64_t)(index + 1));
    const int precision = dtype == HT_F32 ? 24 : 53;
    return (double)(bits >> (64 - precision)) / (double)((int64_t)1 << precision);
}

void ht_reference_generate(const struct ht_generator *generator, enum ht_dtype dtype,
                           struct ht_row_segment segment, struct ht_row values)
{
    const struct ht_shape shape = generator->shape;
    const int64_t row_start = (segment.frame * shape.rows + segment.row) * shape.cols;
    for (int64_t i = 0, col = segment.cols.start; i < segment.cols.count; i++) {
        values.value[i] = generator->is_julia ? count_julia_iterations(generator, segment.row, col)
                                              : compute_random_value(generator->pattern.seed,
                                                                     row_start + col, dtype);
        col = col + 1 < shape.cols ? col + 1 : 0;
    }
    ht_row_make_exact(values, segment.cols.count);
}

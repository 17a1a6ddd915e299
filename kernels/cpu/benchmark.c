/* The CPU variants of the kernel benchmark. */
#include <string.h>

#include "kernels/graph/variants.h"

/* One element of a line whose elements are `stride` apart. */
static float convolve_element(const float *line, int64_t stride, int64_t length, int64_t position,
                              const float *taps)
{
    float sum = 0;
    for (int tap = 0; tap < HT_BENCH_TAPS; tap++) {
        const int64_t index = position + tap - HT_BENCH_RADIUS;
        if (index >= 0 && index < length)
            sum += taps[tap] * line[index * stride];
    }
    return sum;
}

/* The naive variant: one element at a time, with a bounds check at every tap. */
int ht_convolve_serial(const struct ht_variant_call *call, struct ht_error *err)
{
    const int64_t rows = call->graph->shape.rows, cols = call->graph->shape.cols;
    const float *in = call->inputs->data, *taps_y = call->taps, *taps_x = taps_y + HT_BENCH_TAPS;
    float *between = call->intermediate, *out = call->output.data;
    for (int64_t y = 0; y < rows; y++)
        for (int64_t x = 0; x < cols; x++)
            between[y * cols + x] = convolve_element(in + y * cols, 1, cols, x, taps_x);
    for (int64_t y = 0; y < rows; y++)
        for (int64_t x = 0; x < cols; x++)
            out[y * cols + x] = convolve_element(between + x, cols, rows, y, taps_y);
    return ht_get_status(err);
}

static const float THIRD = 1.0F / 3;

/* The means of three elements along input row `y`, which may be padding. */
static void blur_along_x(const struct ht_variant_call *call, int64_t y, float *out)
{
    const int64_t rows = call->graph->shape.rows, cols = call->graph->shape.cols;
    if (y < 0 || y >= rows) {
        memset(out, 0, (size_t)cols * sizeof *out);
        return;
    }
    const float *in = ht_view_get_row(call->inputs, 0, y);
    out[0] = (in[0] + in[1]) * THIRD;
#pragma omp simd
    for (int64_t x = 1; x < cols - 1; x++)
        out[x] = (in[x - 1] + in[x] + in[x + 1]) * THIRD;
    out[cols - 1] = (in[cols - 2] + in[cols - 1]) * THIRD;
}

/* Computes output row `y` from three adjacent results of blur_along_x. */
static void blur_along_y(const struct ht_variant_call *call, int64_t y, const float *above)
{
    const int64_t cols = call->graph->shape.cols;
    float *out = ht_view_get_row(&call->output, 0, y);
#pragma omp simd
    for (int64_t x = 0; x < cols; x++)
        out[x] = (above[x] + above[cols + x] + above[2 * cols + x]) * THIRD;
}

/* Computes each intermediate row once, but stores them all in main memory. */
int ht_blur_two_passes(const struct ht_variant_call *call, struct ht_error *err)
{
    const int64_t rows = call->graph->shape.rows, cols = call->graph->shape.cols;
    for (int64_t y = -1; y <= rows; y++)
        blur_along_x(call, y, call->intermediate + (y + 1) * cols);
    for (int64_t y = 0; y < rows; y++)
        blur_along_y(call, y, call->intermediate + y * cols);
    return ht_get_status(err);
}

/* Keeps row results in cache, but computes each of them three times. */
int ht_blur_three_rows(const struct ht_variant_call *call, struct ht_error *err)
{
    const int64_t rows = call->graph->shape.rows, cols = call->graph->shape.cols;
    for (int64_t y = 0; y < rows; y++) {
        for (int row = 0; row < 3; row++)
            blur_along_x(call, y - 1 + row, call->intermediate + row * cols);
        blur_along_y(call, y, call->intermediate);
    }
    return ht_get_status(err);
}

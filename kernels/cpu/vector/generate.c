/* The patterns of common/pattern.h. */
#include "kernels/common/convert.h"
#include "kernels/common/pattern.h"
#include "kernels/cpu/vector/kernels.h"

/* Enough points to hide the latency of an iteration, and few enough to diverge at similar times. */
enum { JULIA_POINTS = 32, STEPS_BETWEEN_CHECKS = 5 };
static_assert(HT_JULIA_ITERATIONS % STEPS_BETWEEN_CHECKS == 0, "steps go in whole rounds");

HT_INLINE void fill_random(enum ht_dtype dtype, uint64_t seed, int64_t index, void *elements,
                           int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        ht_store_value(dtype,
                       ht_make_real_value(ht_generate_random_element(seed, index + i, dtype)),
                       elements, i);
}

static void count_steps(struct ht_pattern pattern, double *restrict real, double first_imaginary,
                        double *restrict steps)
{
    double imaginary[JULIA_POINTS], bounded[JULIA_POINTS];
    for (int i = 0; i < JULIA_POINTS; i++) {
        imaginary[i] = first_imaginary;
        bounded[i] = 1;
        steps[i] = 0;
    }
    int any_bounded = 1;
    for (int done = 0; any_bounded && done < HT_JULIA_ITERATIONS; done += STEPS_BETWEEN_CHECKS) {
        any_bounded = 0;
#pragma omp simd reduction(| : any_bounded)
        for (int i = 0; i < JULIA_POINTS; i++) {
#pragma GCC unroll 5
            for (int step = 0; step < STEPS_BETWEEN_CHECKS; step++) {
                bounded[i] = ht_julia_is_bounded(real[i], imaginary[i]) ? bounded[i] : 0;
                steps[i] += bounded[i];
                ht_julia_iterate_point(&pattern, &real[i], &imaginary[i]);
            }
            any_bounded |= bounded[i] != 0;
        }
    }
}

static void fill_julia(const struct ht_generator *generator, int64_t row, struct ht_interval cols,
                       enum ht_dtype dtype, void *elements)
{
    const struct ht_shape shape = generator->shape;
    const double pixel = ht_julia_get_pixel_size(shape);
    for (int64_t done = 0; done < cols.count; done += JULIA_POINTS) {
        double real[JULIA_POINTS], steps[JULIA_POINTS];
        for (int i = 0; i < JULIA_POINTS; i++)
            real[i] = ht_julia_get_coordinate(cols.start + done + i, shape.cols, pixel);
        count_steps(generator->pattern, real, -ht_julia_get_coordinate(row, shape.rows, pixel),
                    steps);
        for (int i = 0; i < ht_min(JULIA_POINTS, cols.count - done); i++)
            ht_store_value(dtype == HT_F32 ? HT_F32 : HT_F64, ht_make_real_value(steps[i]),
                           elements, done + i);
    }
}

void HT_FOR_ISA(ht_generate_pattern)(void *context, const struct ht_generator *generator,
                                     const struct ht_array_view *out)
{
    const struct ht_region region = out->region;
    const struct ht_shape shape = generator->shape;
    for (int64_t i = 0; i < region.frames.count * region.rows.count; i++) {
        if (ht_cpu_should_stop(context, region.cols.count * HT_JULIA_ITERATIONS))
            return;
        const int64_t frame = i / region.rows.count, row = i % region.rows.count;
        const int64_t array_row =
            (region.frames.start + frame) * shape.rows + region.rows.start + row;
        const int64_t index = array_row * shape.cols + region.cols.start;
        void *elements = ht_view_get_row(out, frame, row);
        if (generator->is_julia)
            fill_julia(generator, region.rows.start + row, region.cols, out->dtype, elements);
        else if (out->dtype == HT_F32)
            fill_random(HT_F32, generator->pattern.seed, index, elements, region.cols.count);
        else
            fill_random(HT_F64, generator->pattern.seed, index, elements, region.cols.count);
    }
}

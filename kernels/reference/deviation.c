/* The corrected two-pass algorithm (Chan, Golub and LeVeque, 1983), one window at a time. */
#include "kernels/reference/deviation.h"

#include <float.h>

#include "kernels/graph/footprint.h"

/* Differences outside this range may overflow or underflow float64 when squared and summed. */
static const double max_difference = 1e145, min_difference = 1e-145;
static const double stated_accuracy = 1e-4;

/* Of the differences between the valid elements and a given value. */
struct moments {
    double count, sum, square_sum, max_error, max_difference;
};

HT_VECTORIZED static struct moments
sum_moments(const struct ht_pass *pass, const struct ht_row *rows, int64_t col, double centre)
{
    double count = 0, sum = 0, square_sum = 0, max_error = 0, largest = 0;
    for (int i = 0; i < ht_pass_count_chords(pass); i++) {
        const struct ht_chord chord = ht_pass_get_chord(pass, i);
        const struct ht_row row =
            ht_row_slice(rows[chord.z * pass->y.size + chord.y], col + chord.x);
        assert(row.error);
#pragma omp simd reduction(+ : count, sum, square_sum) reduction(max : max_error, largest)
        for (int x = 0; x < chord.length; x++) {
            const double value = row.value[x], difference = isnan(value) ? 0 : value - centre;
            count += isnan(value) ? 0.0 : 1.0;
            sum += difference;
            square_sum += difference * difference;
            max_error = row.error[x] > max_error ? row.error[x] : max_error;
            largest = fabs(difference) > largest ? fabs(difference) : largest;
        }
    }
    return (struct moments){count, sum, square_sum, max_error, largest};
}

/* Returns NaN if every element of the window is missing. */
static double find_valid_element(const struct ht_pass *pass, const struct ht_row *rows, int64_t col)
{
    for (int i = 0; i < ht_pass_count_chords(pass); i++) {
        const struct ht_chord chord = ht_pass_get_chord(pass, i);
        const double *values = rows[chord.z * pass->y.size + chord.y].value + col + chord.x;
        for (int x = 0; x < chord.length; x++)
            if (!isnan(values[x]))
                return values[x];
    }
    return NAN;
}

/* A deviation changes by at most the largest change of an element. The kernels sum in float64,
 * about an element of the window, so their cancellation is at most the element count. */
static struct ht_bounded_value compute_deviation(const struct ht_pass *pass,
                                                 const struct ht_row *rows, int64_t col)
{
    const double element = find_valid_element(pass, rows, col);
    const struct moments first = sum_moments(pass, rows, col, element);
    const double count = first.count;
    if (isinf(first.max_error))
        return HT_UNBOUNDED_VALUE;
    if (!isfinite(element) || (!pass->skips_missing && count < ht_pass_count_members(pass)))
        return HT_MISSING_VALUE;
    if (first.max_difference > max_difference)
        return isinf(first.max_difference) && pass->dtype == HT_F32 ? HT_MISSING_VALUE
                                                                    : HT_UNBOUNDED_VALUE;
    const struct moments second = sum_moments(pass, rows, col, element + first.sum / count);
    const double deviation =
        sqrt(fmax(0, second.square_sum - second.sum * second.sum / count) / count);
    const double merge_count =
        pass->footprint ? count + 8 : pass->z.size + pass->y.size + pass->x.size + 8;
    const double relative = (pass->dtype == HT_F32 ? FLT_EPSILON : 0) +
                            fmin(stated_accuracy / 2, 8 * merge_count * count * DBL_EPSILON);
    return (struct ht_bounded_value){.value = deviation,
                                     .error = (deviation + first.max_error) * relative +
                                              first.max_error +
                                              (first.max_difference > 0 ? min_difference : 0)};
}

void ht_reference_compute_deviations(const struct ht_pass *pass, const struct ht_row *rows,
                                     struct ht_row results, int64_t count)
{
    for (int64_t col = 0; col < count; col++)
        ht_row_set(results, col, compute_deviation(pass, rows, col));
}

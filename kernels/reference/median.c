/* For a median, each window is copied, and its element is found by Hoare's selection. Extrema are
 * computed for one chord at a time, by repeatedly doubling the width of a running maximum. */
#include "kernels/reference/median.h"

#include "kernels/graph/footprint.h"

enum { BATCH_COLS = 512 }; /* windows whose extrema are computed together */

struct window {
    const struct ht_pass *pass;
    const struct ht_row *rows;
    int64_t col;
};

static struct ht_row get_chord_elements(struct window window, struct ht_chord chord)
{
    return ht_row_slice(window.rows[chord.z * window.pass->y.size + chord.y], window.col + chord.x);
}

/* Returns sorted element `rank` of `values`, which it overwrites. None is NaN. */
HT_VECTORIZED static double select_value(double *values, int count, int rank)
{
    for (uint32_t random = 1;; random = random * 1664525 + 1013904223) {
        const double pivot = values[(uint64_t)random * (uint64_t)count >> 32];
        int below = 0, at_most = 0, kept = 0;
#pragma omp simd reduction(+ : below, at_most)
        for (int i = 0; i < count; i++) {
            below += values[i] < pivot;
            at_most += values[i] <= pivot;
        }
        if (rank >= below && rank < at_most)
            return pivot;
        const double side = rank < below ? -1 : 1;
        for (int i = 0; i < count; i++) {
            const double value = values[kept] = values[i];
            kept += side * value > side * pivot;
        }
        rank -= rank < below ? 0 : at_most;
        count = kept;
    }
}

/* Returns the number of valid elements. */
static int copy_valid_values(struct window window, double *values)
{
    int count = 0;
    for (int i = 0; i < ht_pass_count_chords(window.pass); i++) {
        const struct ht_chord chord = ht_pass_get_chord(window.pass, i);
        const double *elements = get_chord_elements(window, chord).value;
        for (int x = 0; x < chord.length; x++) {
            values[count] = elements[x];
            count += !isnan(elements[x]);
        }
    }
    return count;
}

static int compute_rank(const struct ht_pass *pass, int valid_count)
{
    if (pass->kind != HT_PASS_MEDIAN)
        return pass->kind == HT_PASS_MIN ? 0 : valid_count - 1;
    return (int)fmin(valid_count - 1, floor(valid_count * ht_pass_get_percentile(pass) / 100));
}

/* 64-bit integers with the result's value differ in their residuals, among which the one of the
 * right rank is selected. */
static double select_residual(struct window window, double value, int rank, double *residuals)
{
    int tie_count = 0;
    for (int i = 0; i < ht_pass_count_chords(window.pass); i++) {
        const struct ht_chord chord = ht_pass_get_chord(window.pass, i);
        const struct ht_row elements = get_chord_elements(window, chord);
        for (int x = 0; x < chord.length; x++) {
            rank -= elements.value[x] < value;
            if (elements.value[x] == value)
                residuals[tie_count++] = ht_row_get(elements, x).residual;
        }
    }
    return tie_count > 0 ? select_value(residuals, tie_count, rank) : 0;
}

static void select_from_window(struct window window, struct ht_row results, double *scratch)
{
    const struct ht_pass *pass = window.pass;
    const int valid_count = copy_valid_values(window, scratch);
    const int rank = compute_rank(pass, valid_count);
    double *value = &results.value[window.col];
    *value = valid_count >= (pass->skips_missing ? 1 : ht_pass_count_members(pass))
                 ? select_value(scratch, valid_count, rank)
                 : NAN;
    if (results.error && ht_dtype_is_int64(pass->dtype))
        results.residual[window.col] = select_residual(window, *value, rank, scratch);
}

/* `to` may be `a`, if `b` does not start before it. */
HT_VECTORIZED static void compute_maxima(const double *a, const double *b, double *to, int count,
                                         bool skips_nan)
{
#pragma omp simd
    for (int i = 0; i < count; i++) {
        const double first = a[i], second = b[i];
        to[i] = (first > second) | isnan(skips_nan ? second : first) ? first : second;
    }
}

/* Of the values of `count` windows or, with `of_errors`, of their errors. */
static void compute_extrema(struct window window, bool of_errors, double *extrema, int count)
{
    const struct ht_pass *pass = window.pass;
    const double sign = pass->kind == HT_PASS_MIN && !of_errors ? -1 : 1;
    const bool skips_nan = pass->skips_missing || of_errors;
    double line[BATCH_COLS + HT_MAX_WINDOW];
    for (int col = 0; col < count; col++)
        extrema[col] = of_errors ? 0 : skips_nan ? NAN : -INFINITY;
    for (int i = 0; i < ht_pass_count_chords(pass); i++) {
        const struct ht_chord chord = ht_pass_get_chord(pass, i);
        const struct ht_row row = get_chord_elements(window, chord);
        const double *elements = of_errors ? row.error : row.value;
        if (!elements)
            continue;
#pragma omp simd
        for (int x = 0; x < count + chord.length - 1; x++)
            line[x] = sign * elements[x];
        for (int width = 1, step; width < chord.length; width += step) {
            step = (int)ht_min(width, chord.length - width);
            compute_maxima(line, line + step, line, count + chord.length - width - step, skips_nan);
        }
        compute_maxima(extrema, line, extrema, count, skips_nan);
    }
    for (int col = 0; col < count; col++)
        extrema[col] *= sign;
}

static bool selects_from_copies(const struct ht_pass *pass)
{
    return pass->kind == HT_PASS_MEDIAN || ht_dtype_is_int64(pass->dtype);
}

/* A result's error is at most the largest error in its window. */
void ht_reference_select_elements(const struct ht_pass *pass, const struct ht_row *rows,
                                  struct ht_row results, int64_t count, double *scratch)
{
    ht_row_make_exact(results, count);
    for (int64_t first = 0; first < count; first += BATCH_COLS) {
        const struct window window = {pass, rows, first};
        const int batch_count = (int)ht_min(BATCH_COLS, count - first);
        if (results.error)
            compute_extrema(window, true, results.error + first, batch_count);
        if (!selects_from_copies(pass))
            compute_extrema(window, false, results.value + first, batch_count);
        for (int i = 0; selects_from_copies(pass) && i < batch_count; i++)
            select_from_window((struct window){pass, rows, first + i}, results, scratch);
    }
}

double ht_reference_estimate_median_ns(const struct ht_pass *pass, int64_t count, bool is_exact)
{
    const double members = ht_pass_count_members(pass), chords = ht_pass_count_chords(pass);
    const double halo = (double)ht_ceil_div(count, BATCH_COLS) * members / chords;
    const double extrema_ns =
        chords * (2 + log2(members / chords)) * (10 + 0.3 * ((double)count + halo));
    const double copy_ns = (ht_dtype_is_int64(pass->dtype) ? 2 : 1) * (members + 4 * chords);
    const double selection_ns = (double)count * (copy_ns + 2.5 * members + 20 * log2(members));
    return (selects_from_copies(pass) ? selection_ns : extrema_ns) + (is_exact ? 0 : extrema_ns);
}

/* The reference's plane fit: it inverts the covariance matrix by cofactors, in long double. */
#include <stdlib.h>

#include "kernels/reference/evaluator.h"
#include "kernels/reference/functions.h"

enum { Z = HT_FRAMES, Y = HT_ROWS, X = HT_COLS, ONE, BASIS_SIZE };

/* Of the kernels' sums in double, as a fraction of the sum of the magnitudes of their terms. */
static const double sum_error = 1e-12;

/* Weighted sums over the valid elements of one column of a window. */
struct column {
    double one, z, y, zz, zy, yy, value, value_z, value_y;
    double squared_error; /* of the values, with `sum_error` */
};

/* The same over a window, for the basis z, y, x and 1. */
struct moments {
    long double products[BASIS_SIZE][BASIS_SIZE], values[BASIS_SIZE], squared_error;
};

struct fitted_row {
    const struct ht_evaluator *evaluator;
    const struct ht_node *node;
    struct ht_row_segment segment;
    struct ht_interval input_cols;
    struct ht_row input;
    struct column *columns;  /* one for each position of the padded row */
    bool *is_centre_missing; /* likewise */
};

static double get_weight(const struct ht_plane_fit *fit, int axis, int64_t index)
{
    return fit->tables[ht_plane_fit_get_offset(fit, axis) + index];
}

static void add_element(struct column *column, double weight, double z, double y,
                        struct ht_bounded_value element)
{
    const double error = element.error + sum_error * fabs(element.value),
                 term = weight * element.value;
    column->one += weight;
    column->z += weight * z;
    column->y += weight * y;
    column->zz += weight * z * z;
    column->zy += weight * z * y;
    column->yy += weight * y * y;
    column->value += term;
    column->value_z += term * z;
    column->value_y += term * y;
    column->squared_error += isinf(element.error)   ? INFINITY
                             : isinf(element.value) ? 0
                                                    : weight * error * error;
}

static void add_window_row(const struct fitted_row *row, int z, int y)
{
    const struct ht_plane_fit *fit = &row->node->plane_fit;
    const struct ht_axis *axes = fit->axes;
    const int64_t first = row->segment.frame - row->segment.frame % ht_max(axes[Z].length, 1);
    const int64_t frame =
        axes[Z].size > 1
            ? ht_reference_map_index(&axes[Z], row->segment.frame - first + z - axes[Z].before)
            : row->segment.frame - first;
    const int64_t input_row =
        ht_reference_map_index(&axes[Y], row->segment.row + y - axes[Y].before);
    const bool is_padding = frame == HT_PADDING_INDEX || input_row == HT_PADDING_INDEX;
    if (!is_padding)
        ht_evaluator_read_input_row(row->evaluator, row->node, 0, first + frame, input_row,
                                    row->input_cols, row->input);
    if (ht_get_status(row->evaluator->err) != HT_OK)
        return;
    const double weight = get_weight(fit, Z, z) * get_weight(fit, Y, y);
    const int z_offset = z - axes[Z].size / 2, y_offset = y - axes[Y].size / 2;
    for (int64_t i = 0; i < row->segment.cols.count + axes[X].size - 1; i++) {
        const int64_t col =
            ht_reference_map_index(&axes[X], row->segment.cols.start + i - axes[X].before);
        struct ht_bounded_value element = {.value = axes[col == HT_PADDING_INDEX         ? X
                                                         : input_row == HT_PADDING_INDEX ? Y
                                                                                         : Z]
                                                        .pad.real};
        if (!is_padding && col != HT_PADDING_INDEX)
            element = ht_row_get(row->input,
                                 ht_interval_get_offset(row->input_cols, axes[X].length, col));
        if (z == axes[Z].before && y == axes[Y].before)
            row->is_centre_missing[i] = isnan(element.value);
        if (!isnan(element.value))
            add_element(&row->columns[i], weight, z_offset, y_offset, element);
    }
}

static struct moments sum_columns(const struct ht_plane_fit *fit, const struct column *columns)
{
    struct moments sums = {};
    for (int i = 0, x = -(fit->axes[X].size / 2); i < fit->axes[X].size; i++, x++) {
        const struct column *c = &columns[i];
        const double products[BASIS_SIZE][BASIS_SIZE] = {
            {c->zz, c->zy, c->z * x, c->z},
            {c->zy, c->yy, c->y * x, c->y},
            {c->z * x, c->y * x, c->one * x * x, c->one * x},
            {c->z, c->y, c->one * x, c->one}};
        const double values[] = {c->value_z, c->value_y, c->value * x, c->value};
        const double weight = get_weight(fit, X, i);
        for (int a = 0; a < BASIS_SIZE; a++) {
            for (int b = 0; b < BASIS_SIZE; b++)
                sums.products[a][b] += weight * products[a][b];
            sums.values[a] += weight * values[a];
        }
        sums.squared_error += isinf(c->squared_error) ? INFINITY : weight * c->squared_error;
    }
    return sums;
}

static long double get_cofactor(long double matrix[3][3], int a, int b)
{
    return matrix[(a + 1) % 3][(b + 1) % 3] * matrix[(a + 2) % 3][(b + 2) % 3] -
           matrix[(a + 1) % 3][(b + 2) % 3] * matrix[(a + 2) % 3][(b + 1) % 3];
}

/* Each pivot, as a fraction of the mean squared offset, is a ratio of leading minors. Returns the
 * least of them, or the first that is clearly too small. */
static long double find_min_pivot(const struct ht_plane_fit *fit, const struct moments *sums,
                                  const long double *minors)
{
    long double min_pivot = 1;
    for (int a = 0; a < 3 && min_pivot > HT_MIN_PLANE_PIVOT / 2; a++) {
        const long double square = sums->products[a][a] / sums->products[ONE][ONE];
        if (fit->axes[a].size > 1)
            min_pivot = square > 0 ? fminl(min_pivot, minors[a + 1] / minors[a] / square) : 0;
    }
    return min_pivot;
}

/* By the Cauchy-Schwarz inequality, errors of the values change a slope by at most their root mean
 * square times the root of its entry on the diagonal of the inverse covariance. */
static struct ht_bounded_value solve_plane(const struct ht_plane_fit *fit,
                                           const struct moments *sums, const double *scales)
{
    const long double weight = sums->products[ONE][ONE];
    if (isinf(sums->squared_error) || fabsl(weight - 0.5L) < sum_error)
        return HT_UNBOUNDED_VALUE;
    if (weight < 0.5L)
        return HT_MISSING_VALUE;
    long double covariance[3][3], trend[3];
    for (int a = 0; a < 3; a++) {
        const long double mean = sums->products[a][ONE] / weight;
        for (int b = 0; b < 3; b++)
            covariance[a][b] = (sums->products[a][b] - mean * sums->products[b][ONE]) / weight;
        covariance[a][a] += fit->axes[a].size == 1;
        trend[a] = (sums->values[a] - mean * sums->values[ONE]) / weight;
    }
    long double minors[] = {1, covariance[0][0], get_cofactor(covariance, 2, 2), 0};
    for (int b = 0; b < 3; b++)
        minors[3] += covariance[0][b] * get_cofactor(covariance, 0, b);
    const long double pivot = find_min_pivot(fit, sums, minors);
    if (pivot < 2 * HT_MIN_PLANE_PIVOT)
        return pivot > HT_MIN_PLANE_PIVOT / 2 ? HT_UNBOUNDED_VALUE : HT_MISSING_VALUE;
    long double square = 0, error = 0;
    for (int a = 0; a < 3; a++) {
        long double slope = 0;
        if (fit->axes[a].size == 1)
            continue;
        for (int b = 0; b < 3; b++)
            slope +=
                fit->axes[b].size > 1 ? get_cofactor(covariance, a, b) * trend[b] / minors[3] : 0;
        square += slope * scales[a] * slope * scales[a];
        error += fabs(scales[a]) * sqrtl(get_cofactor(covariance, a, a) / minors[3] *
                                         sums->squared_error / weight / pivot);
    }
    if (!isfinite(square))
        return HT_MISSING_VALUE;
    return (struct ht_bounded_value){.value = (double)sqrtl(square),
                                     .error = (double)(error + sqrtl(square) * sum_error / pivot)};
}

static void fit_row(const struct fitted_row *row, struct ht_row values)
{
    const struct ht_plane_fit *fit = &row->node->plane_fit;
    for (int z = 0; z < fit->axes[Z].size; z++)
        for (int y = 0; y < fit->axes[Y].size; y++)
            add_window_row(row, z, y);
    for (int64_t i = 0; i < row->segment.cols.count; i++) {
        if (!isnan(values.value[i]) ||
            (fit->keeps_missing && row->is_centre_missing[i + fit->axes[X].before]))
            continue;
        const struct moments sums = sum_columns(fit, &row->columns[i]);
        const double *scales =
            fit->tables +
            ht_plane_fit_get_scale_offset(fit, row->segment.row, row->segment.cols.start + i);
        ht_row_set(values, i,
                   ht_reference_round(row->node->dtype, solve_plane(fit, &sums, scales)));
    }
}

void ht_reference_fit_planes(const struct ht_evaluator *evaluator, const struct ht_node *node,
                             struct ht_row_segment segment, struct ht_row values)
{
    ht_evaluator_read_input_row(evaluator, node, 1, segment.frame, segment.row, segment.cols,
                                values);
    bool has_missing = false;
    for (int64_t i = 0; ht_get_status(evaluator->err) == HT_OK && i < segment.cols.count; i++)
        has_missing |= isnan(values.value[i]);
    if (!has_missing)
        return;
    const struct ht_region region = evaluator->regions[node - evaluator->graph->nodes];
    const size_t count = (size_t)(segment.cols.count + node->plane_fit.axes[X].size);
    struct fitted_row row = {evaluator, node, segment,
                             ht_node_get_input_region(evaluator->graph, node, region).cols};
    double *memory = ht_evaluator_allocate_rows(evaluator, 1, row.input_cols.count);
    char *sums = malloc(count * (sizeof *row.columns + sizeof(bool)));
    if (!sums)
        (void)ht_fail_out_of_memory(evaluator->err);
    /* The columns may wrap, and each run has its own edges. */
    for (int64_t done = 0; memory && sums && done < segment.cols.count;
         done += row.segment.cols.count) {
        row.input = ht_get_allocated_row(memory, 0, row.input_cols.count);
        row.columns = memset(sums, 0, count * (sizeof *row.columns + sizeof(bool)));
        row.is_centre_missing = (bool *)(row.columns + count);
        row.segment.cols = ht_get_contiguous_run(segment.cols, node->shape.cols, done);
        fit_row(&row, ht_row_slice(values, done));
    }
    free(sums);
    free(memory);
}

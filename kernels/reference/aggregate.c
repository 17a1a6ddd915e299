#include "kernels/reference/aggregate.h"

#include <float.h>
#include <stdlib.h>

#include "kernels/reference/functions.h"
#include "kernels/reference/source.h"

static int compare_elements(const void *a, const void *b)
{
    const double difference = ht_compare_bounded_values(*(const struct ht_bounded_value *)a,
                                                        *(const struct ht_bounded_value *)b);
    return (difference > 0) - (difference < 0);
}

void ht_aggregator_add(struct ht_aggregator *summary, struct ht_bounded_value element)
{
    if (element.error > summary->max_error)
        summary->max_error = element.error;
    if (isnan(element.value)) {
        summary->missing_count++;
        return;
    }
    if (summary->count == 0) {
        summary->min = summary->max = element;
        summary->first = element.value;
    }
    if (compare_elements(&element, &summary->min) < 0)
        summary->min = element;
    if (compare_elements(&element, &summary->max) > 0)
        summary->max = element;
    if (summary->elements)
        summary->elements[summary->count] = element;
    const long double difference = (long double)element.value - summary->first;
    summary->count++;
    summary->sum += element.value;
    summary->magnitude += fabs(element.value);
    summary->shifted_sum += difference;
    summary->shifted_squares += difference * difference;
    summary->total_error += element.error;
}

/* The kernels add in double, in any order. */
static struct ht_bounded_value divide_sum(const struct ht_aggregator *summary, double divisor)
{
    const long double magnitude = summary->magnitude + summary->total_error;
    if (!isfinite(magnitude))
        return (struct ht_bounded_value){.value = (double)summary->sum};
    if (magnitude > DBL_MAX / 2)
        return HT_UNBOUNDED_VALUE;
    const double error =
        summary->total_error + (double)(summary->count + 1) * DBL_EPSILON * (double)magnitude;
    return (struct ht_bounded_value){.value = (double)(summary->sum / divisor),
                                     .error = error / divisor + DBL_TRUE_MIN};
}

/* The kernels add the squares of differences from one of the elements. */
static struct ht_bounded_value compute_deviation(const struct ht_aggregator *summary)
{
    if (!isfinite(summary->magnitude))
        return HT_MISSING_VALUE;
    const long double count = summary->count,
                      range = (long double)summary->max.value - summary->min.value;
    if (count * count * range * range > DBL_MAX / 4)
        return HT_UNBOUNDED_VALUE;
    const long double mean = summary->shifted_sum / count;
    const long double deviation = sqrtl(fmaxl(summary->shifted_squares / count - mean * mean, 0));
    const long double error =
        range > 0 ? 4 * (count + 16) * DBL_EPSILON * range * range + 4 * DBL_TRUE_MIN : 0;
    return (struct ht_bounded_value){
        .value = (double)deviation,
        .error = (double)(fminl(sqrtl(error), error / deviation) + deviation * DBL_EPSILON) +
                 summary->max_error};
}

/* Elements with errors may be equal in any groups, so any of them is accepted. */
static struct ht_bounded_value find_mode(const struct ht_aggregator *summary,
                                         const struct ht_bounded_value *sorted)
{
    if (summary->max_error > 0) {
        const double half_range = summary->max.value / 2 - summary->min.value / 2;
        if (!isfinite(half_range))
            return HT_UNBOUNDED_VALUE;
        return (struct ht_bounded_value){.value = summary->min.value + half_range,
                                         .error = half_range * (1 + 1e-9) + 2 * summary->max_error};
    }
    int64_t mode = 0, mode_count = 0;
    for (int64_t start = 0, end = 1; start < summary->count; start = end++) {
        while (end < summary->count && compare_elements(&sorted[start], &sorted[end]) == 0)
            end++;
        if (end - start > mode_count) {
            mode = start;
            mode_count = end - start;
        }
    }
    return sorted[mode];
}

static struct ht_bounded_value find_median(const struct ht_aggregator *summary,
                                           const struct ht_bounded_value *sorted)
{
    const long double low = sorted[(summary->count - 1) / 2].value,
                      high = sorted[summary->count / 2].value;
    const double median = (double)((low + high) / 2);
    const double rounding = low == high ? 0 : fabs(median) * DBL_EPSILON + DBL_TRUE_MIN;
    return (struct ht_bounded_value){.value = median,
                                     .error = isfinite(median) ? summary->max_error + rounding : 0};
}

struct ht_bounded_value ht_aggregator_finalize(const struct ht_aggregator *summary,
                                               enum ht_aggregate method, bool spreads_missing)
{
    if (isinf(summary->max_error))
        return HT_UNBOUNDED_VALUE;
    if (method == HT_AGGREGATE_COUNT)
        return ht_make_exact_value(summary->count);
    if ((spreads_missing && summary->missing_count > 0) ||
        (summary->count == 0 && method != HT_AGGREGATE_SUM))
        return HT_MISSING_VALUE;
    if (method == HT_AGGREGATE_MEAN || method == HT_AGGREGATE_SUM)
        return divide_sum(summary, method == HT_AGGREGATE_MEAN ? (double)summary->count : 1);
    if (method == HT_AGGREGATE_STD)
        return compute_deviation(summary);
    if (ht_aggregate_sorts_elements(method)) {
        qsort(summary->elements, (size_t)summary->count, sizeof *summary->elements,
              compare_elements);
        return (method == HT_AGGREGATE_MODE ? find_mode : find_median)(summary, summary->elements);
    }
    struct ht_bounded_value extremum = method == HT_AGGREGATE_MIN ? summary->min : summary->max;
    extremum.error = isfinite(extremum.value) ? summary->max_error : 0;
    return extremum;
}

static int64_t count_sorted_elements(const struct ht_bin *bin)
{
    return ht_aggregate_sorts_elements(bin->method) ? bin->z * bin->y * bin->x : 0;
}

size_t ht_reference_get_bin_bytes(const struct ht_bin *bin, int64_t cols)
{
    return (size_t)cols *
           (sizeof(struct ht_aggregator) +
            (size_t)(bin->x + count_sorted_elements(bin)) * sizeof(struct ht_bounded_value));
}

static void add_row(const struct ht_node *node, struct ht_interval cols, struct ht_row input,
                    struct ht_interval input_cols, struct ht_aggregator *blocks)
{
    const struct ht_bin *bin = &node->bin;
    const int64_t length = bin->input_shape.cols;
    for (int64_t i = 0; i < cols.count; i++) {
        const int64_t start = (cols.start + i) % node->shape.cols * bin->x;
        const int64_t offset = ht_interval_get_offset(input_cols, length, start);
        for (int64_t col = 0; col < ht_min(bin->x, length - start); col++)
            ht_aggregator_add(&blocks[i], ht_row_get(input, offset + col));
    }
}

void ht_reference_bin_row(const struct ht_evaluator *evaluator, const struct ht_node *node,
                          struct ht_row_segment segment, struct ht_row values)
{
    const struct ht_bin *bin = &node->bin;
    const int64_t frame = segment.frame, row = segment.row;
    const struct ht_interval cols = segment.cols;
    const struct ht_interval input_cols =
        ht_node_get_input_region(evaluator->graph, node,
                                 (struct ht_region){{frame, 1}, {row, 1}, cols})
            .cols;
    const struct ht_interval frames = ht_bin_get_frames(bin, frame);
    const int64_t row_count = ht_min(bin->y, bin->input_shape.rows - row * bin->y);
    struct ht_aggregator *blocks = malloc(ht_reference_get_bin_bytes(bin, cols.count));
    if (!blocks) {
        (void)ht_fail_out_of_memory(evaluator->err);
        return;
    }
    struct ht_bounded_value *memory = (struct ht_bounded_value *)(blocks + cols.count);
    const struct ht_row input = ht_row_from_memory((double *)memory, input_cols.count, false);
    const int64_t sorted_count = count_sorted_elements(bin);
    for (int64_t i = 0; i < cols.count; i++)
        blocks[i] = (struct ht_aggregator){
            .elements = sorted_count ? memory + input_cols.count + i * sorted_count : nullptr};
    for (int64_t line = 0; line < frames.count * row_count; line++) {
        ht_evaluator_read_input_row(evaluator, node, 0, frames.start + line / row_count,
                                    row * bin->y + line % row_count, input_cols, input);
        if (ht_get_status(evaluator->err) != HT_OK)
            break;
        add_row(node, cols, input, input_cols, blocks);
    }
    for (int64_t i = 0; i < cols.count; i++) {
        const struct ht_bounded_value result =
            ht_aggregator_finalize(&blocks[i], bin->method, bin->spreads_missing);
        ht_row_set(values, i,
                   ht_aggregate_selects_elements(bin->method)
                       ? result
                       : ht_reference_round(node->dtype, result));
    }
    free(blocks);
}

/* The reference's odd edge, by repeated point reflection. */
#include <float.h>
#include <stdlib.h>

#include "kernels/reference/evaluator.h"
#include "kernels/reference/functions.h"

/* A new element is the sum of weights[i] times the element at indices[i]. */
struct reflection {
    int64_t indices[3];
    double weights[3];
};

/* Each reflection replaces f(position) with 2 f(edge) - f(2 edge - position). */
static struct reflection reflect_position(int64_t position, int64_t length)
{
    struct reflection result = {{length > 1 ? position : 0, 0, length - 1}, {1}};
    for (int64_t *index = result.indices; *index < 0 || *index >= length;) {
        const int edge = *index < 0 ? 1 : 2;
        *index = 2 * result.indices[edge] - *index;
        result.weights[edge] += 2 * result.weights[0];
        result.weights[0] = -result.weights[0];
    }
    return result;
}

/* Kernels add up to 27 products in double. */
static void add_term(struct ht_bounded_value *sum, double weight, struct ht_bounded_value term)
{
    sum->value += weight * term.value;
    if (isfinite(term.value))
        sum->error += fabs(weight) * (term.error + 32 * DBL_EPSILON * fabs(term.value));
    if (isfinite(term.value) && fabs(weight * term.value) > DBL_MAX / 32)
        sum->error = INFINITY;
}

struct padded_row {
    const struct ht_node *node;
    struct ht_interval cols, input_cols;
    struct ht_row input, values;
};

static void add_input_row(const struct padded_row *row, double weight)
{
    const struct ht_padding *padding = &row->node->padding;
    const int64_t length = padding->input_shape.cols;
    for (int64_t i = 0; i < row->cols.count; i++) {
        const int64_t col = (row->cols.start + i) % row->node->shape.cols;
        const struct reflection x = reflect_position(col - padding->before[HT_COLS], length);
        struct ht_bounded_value sum = ht_row_get(row->values, i);
        for (int term = 0; term < 3; term++)
            if (x.weights[term] != 0)
                add_term(&sum, weight * x.weights[term],
                         ht_row_get(row->input, ht_interval_get_offset(row->input_cols, length,
                                                                       x.indices[term])));
        ht_row_set(row->values, i, sum);
    }
}

void ht_reference_pad_row(const struct ht_evaluator *evaluator, const struct ht_node *node,
                          struct ht_row_segment segment, struct ht_row values)
{
    const struct ht_padding *padding = &node->padding;
    const struct ht_region region = evaluator->regions[node - evaluator->graph->nodes];
    const struct ht_interval input_cols =
        ht_node_get_input_region(evaluator->graph, node, region).cols;
    double *memory = ht_evaluator_allocate_rows(evaluator, 1, input_cols.count);
    if (!memory)
        return;
    const struct padded_row row = {node, segment.cols, input_cols,
                                   ht_get_allocated_row(memory, 0, input_cols.count), values};
    const int64_t depth = ht_max(node->shape.depth, 1),
                  input_depth = ht_max(padding->input_shape.depth, 1);
    const struct reflection z =
        reflect_position(segment.frame % depth - padding->before[HT_FRAMES], input_depth);
    const struct reflection y =
        reflect_position(segment.row - padding->before[HT_ROWS], padding->input_shape.rows);
    for (int64_t i = 0; i < segment.cols.count; i++)
        ht_row_set(values, i, (struct ht_bounded_value){});
    for (int i = 0; i < 9; i++) {
        const double weight = z.weights[i / 3] * y.weights[i % 3];
        if (weight != 0)
            ht_evaluator_read_input_row(evaluator, node, 0,
                                        segment.frame / depth * input_depth + z.indices[i / 3],
                                        y.indices[i % 3], input_cols, row.input);
        if (weight != 0 && ht_get_status(evaluator->err) == HT_OK)
            add_input_row(&row, weight);
    }
    for (int64_t i = 0; i < segment.cols.count; i++)
        ht_row_set(values, i, ht_reference_round(node->dtype, ht_row_get(values, i)));
    free(memory);
}

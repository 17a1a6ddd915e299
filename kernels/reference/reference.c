/* Compares stored outputs with the evaluator's rows. */
#include "kernels/reference/reference.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/reference/evaluator.h"
#include "kernels/reference/stored.h"

struct output_check {
    const struct ht_evaluator *evaluator;
    const struct ht_port *port;
    const struct ht_array_view *view;
    int producer_index;       /* of the node whose result the output stores */
    enum ht_dtype dtype;      /* of that result */
    struct ht_row row;        /* for the reference's values */
    bool has_unbounded_error; /* a finite result comes from a window that might have overflowed */
    bool assumes_no_overflow;
    struct ht_mismatch *mismatch;
};

static void describe_mismatch(const struct output_check *check, struct ht_bounded_value number,
                              const void *stored)
{
    const struct ht_value_encoding *encoding = &check->port->encoding;
    struct ht_mismatch *mismatch = check->mismatch;
    const int digits = ht_dtype_is_int64(encoding->dtype) ? 20 : check->dtype == HT_F32 ? 9 : 17;
    char output[24] = "", frame[40] = "", expected[80] = "a missing element";
    if (check->evaluator->graph->output_count > 1)
        snprintf(output, sizeof output, "output %d, ", mismatch->output_index);
    if (check->port->shape.frames > 1)
        snprintf(frame, sizeof frame, "frame %" PRId64 ", ", mismatch->frame);
    number = ht_reference_pack(encoding, number);
    if (!isnan(number.value))
        snprintf(expected, sizeof expected, "%.*Lg (within %.2g)", digits,
                 (long double)number.value + number.residual, number.error);
    snprintf(mismatch->text, sizeof mismatch->text,
             "%s%srow %" PRId64 ", column %" PRId64 " is %.*Lg where the reference gives %s",
             output, frame, mismatch->row, mismatch->col, digits,
             ht_reference_load_number(encoding->dtype, stored), expected);
}

/* Under `assumes_no_overflow` only finite results are checked: had the last stencil overflowed,
 * they would not be finite. In float64 the reference itself may then overflow. */
static bool is_element_correct(struct output_check *check, struct ht_bounded_value number,
                               const void *stored)
{
    const struct ht_value_encoding *encoding = &check->port->encoding;
    if (!check->assumes_no_overflow && !isinf(number.error))
        return ht_reference_is_accepted(encoding, number, stored);
    if (ht_dtype_is_integer(encoding->dtype) ||
        !isfinite(ht_reference_load_number(encoding->dtype, stored)))
        return true;
    check->has_unbounded_error = true;
    return (check->dtype == HT_F64 && !isfinite(number.value)) ||
           ht_reference_is_accepted(encoding, number, stored);
}

/* `frame` and `row` are relative to the view. */
static int check_row(struct output_check *check, int64_t frame, int64_t row)
{
    const struct ht_region region = check->view->region;
    ht_evaluator_compute_row(check->evaluator, check->port->node_index, region.frames.start + frame,
                             region.rows.start + row, check->row);
    const int status = ht_get_status(check->evaluator->err);
    const size_t size = ht_dtype_get_size(check->view->dtype);
    const char *stored = ht_view_get_row(check->view, frame, row);
    for (int64_t col = 0; status == HT_OK && col < region.cols.count; col++, stored += size) {
        if (is_element_correct(check, ht_row_get(check->row, col), stored))
            continue;
        check->mismatch->frame = region.frames.start + frame;
        check->mismatch->row = region.rows.start + row;
        check->mismatch->col = region.cols.start + col;
        describe_mismatch(check, ht_row_get(check->row, col), stored);
        return HT_MISMATCH;
    }
    return status;
}

static int check_rows(struct output_check *check)
{
    const struct ht_shape shape = ht_region_get_shape(check->view->region);
    int status = HT_OK;
    for (int64_t i = 0; status == HT_OK && i < shape.frames * shape.rows; i++)
        status = check_row(check, i / shape.rows, i % shape.rows);
    return status;
}

/* Other consumers of the last stencil need its bounds as they are, so it must have none. */
static int check_rows_without_overflow(struct output_check *check)
{
    const struct ht_node *producer = &check->evaluator->graph->nodes[check->producer_index];
    struct ht_node_state *state = &check->evaluator->states[check->producer_index];
    if (producer->operation != HT_OP_STENCIL || producer->consumer_count > 1)
        return HT_OK;
    ht_reference_stencil_assume_no_overflow(&state->stencil);
    check->assumes_no_overflow = true;
    return check_rows(check);
}

static int check_output(const struct ht_evaluator *evaluator, int index,
                        const struct ht_array_view *view, struct ht_mismatch *mismatch)
{
    const struct ht_graph *graph = evaluator->graph;
    const struct ht_port *port = &graph->outputs[index];
    const int producer_index = graph->nodes[port->node_index].inputs[0];
    const int64_t count = view->region.cols.count;
    double *memory = calloc((size_t)ht_row_count_doubles(count, false), sizeof *memory);
    if (!memory)
        return ht_fail_out_of_memory(evaluator->err);
    struct output_check check = {.evaluator = evaluator,
                                 .port = port,
                                 .view = view,
                                 .producer_index = producer_index,
                                 .dtype = graph->nodes[producer_index].dtype,
                                 .row = ht_row_from_memory(memory, count, false),
                                 .mismatch = mismatch};
    mismatch->output_index = index;
    int status = check_rows(&check);
    if (status == HT_OK && check.has_unbounded_error)
        status = check_rows_without_overflow(&check);
    free(memory);
    return status;
}

/* The graph is an input, perhaps a crop, and an output. */
static int check_copy(const struct ht_graph *graph, const struct ht_array_view *input,
                      const struct ht_array_view *output, struct ht_mismatch *mismatch)
{
    const struct ht_node *crop = &graph->nodes[1];
    const struct ht_region region = output->region;
    const size_t size = ht_dtype_get_size(output->dtype);
    for (int64_t i = 0; i < region.frames.count * region.rows.count; i++) {
        mismatch->frame = region.frames.start + i / region.rows.count;
        mismatch->row = region.rows.start + i % region.rows.count;
        int64_t frame = mismatch->frame, row = mismatch->row, col = region.cols.start;
        if (crop->operation == HT_OP_CROP) {
            frame = ht_selection_get_frame(&crop->selection, frame);
            row += crop->crop.rows.start;
            col += crop->crop.cols.start;
        }
        const char *expected = ht_view_get_row(input, frame - input->region.frames.start,
                                               row - input->region.rows.start);
        if (memcmp(expected + (size_t)(col - input->region.cols.start) * size,
                   ht_view_get_row(output, i / region.rows.count, i % region.rows.count),
                   (size_t)region.cols.count * size) != 0) {
            snprintf(mismatch->text, sizeof mismatch->text,
                     "frame %" PRId64 ", row %" PRId64 " differs from the input", mismatch->frame,
                     mismatch->row);
            return HT_MISMATCH;
        }
    }
    return HT_OK;
}

int ht_reference_check(const struct ht_graph *graph, const struct ht_array_view *inputs,
                       const struct ht_array_view *outputs, struct ht_mismatch *mismatch,
                       struct ht_error *err)
{
    *mismatch = (struct ht_mismatch){.frame = outputs->region.frames.start};
    if (graph->copies_bits)
        return check_copy(graph, inputs, outputs, mismatch);
    struct ht_evaluator evaluator;
    int status = ht_evaluator_open(&evaluator, graph, inputs, outputs->region, err);
    for (int i = 0; status == HT_OK && i < graph->output_count; i++)
        if (ht_region_count_elements(outputs[i].region) > 0)
            status = check_output(&evaluator, i, &outputs[i], mismatch);
    ht_evaluator_close(&evaluator);
    return status;
}

#include "kernels/reference/evaluator.h"

#include <inttypes.h>
#include <stdlib.h>

#include "kernels/reference/aggregate.h"
#include "kernels/reference/functions.h"
#include "kernels/reference/program.h"
#include "kernels/reference/reduce.h"

/* One row of one node. Under the wrap edge `position` is not reduced modulo the row count, so that
 * the rows of a window have consecutive positions and never collide in a ring buffer. */
struct request {
    const struct ht_evaluator *evaluator;
    const struct ht_node *node;
    struct ht_node_state *state;
    struct ht_region region;
    int64_t frame, position;
};

static struct request make_request(const struct ht_evaluator *evaluator, int index, int64_t frame,
                                   int64_t position)
{
    return (struct request){.evaluator = evaluator,
                            .node = &evaluator->graph->nodes[index],
                            .state = &evaluator->states[index],
                            .region = evaluator->regions[index],
                            .frame = frame,
                            .position = position};
}

static bool has_failed(const struct request *request)
{
    return ht_get_status(request->evaluator->err) != HT_OK;
}

static int64_t get_row_index(const struct request *request)
{
    return ht_floor_mod(request->position, request->node->shape.rows);
}

static void report_incomplete_input(const struct request *request)
{
    ht_record_error(request->evaluator->err, HT_MISMATCH,
                    "verification failed: a band's input lacks elements of row %" PRId64,
                    get_row_index(request));
}

double *ht_evaluator_allocate_rows(const struct ht_evaluator *evaluator, int64_t row_count,
                                   int64_t col_count)
{
    double *memory =
        malloc((size_t)(row_count * ht_row_count_doubles(col_count, false)) * sizeof *memory);
    if (!memory)
        (void)ht_fail_out_of_memory(evaluator->err);
    return memory;
}

/* Copies `cols` from `from`, which holds `from_cols`. Either interval may wrap. */
static void copy_cols(const struct request *request, struct ht_row from,
                      struct ht_interval from_cols, struct ht_interval cols, struct ht_row to)
{
    const int64_t length = request->node->shape.cols;
    for (int64_t done = 0; done < cols.count;) {
        const struct ht_interval run = ht_get_contiguous_run(cols, length, done);
        const int64_t offset = ht_find_offset(from_cols, length, run.start, run.count);
        if (offset < 0) {
            report_incomplete_input(request);
            return;
        }
        ht_row_copy(ht_row_slice(to, done), ht_row_slice(from, offset), run.count);
        done += run.count;
    }
}

static bool is_decoding(const struct ht_graph *graph, const struct ht_node *node)
{
    return node->operation == HT_OP_CONVERT &&
           ht_graph_get_producer(graph, node, 0)->operation == HT_OP_INPUT;
}

static void decode_row(const struct request *request, struct ht_interval cols, struct ht_row values)
{
    const struct ht_node *input =
        ht_graph_get_producer(request->evaluator->graph, request->node, 0);
    const struct ht_row_segment segment = {request->frame, get_row_index(request), cols};
    if (!ht_reference_read_input(&request->node->conversion,
                                 &request->evaluator->inputs[input->port_index], input->shape,
                                 segment, values))
        report_incomplete_input(request);
}

static int64_t count_cached_rows(const struct request *request)
{
    return request->region.rows.count *
           (request->node->shape.depth > 0 ? request->region.frames.count : 1);
}

/* Returns the row's index in the cache, or -1 if the region lacks it. */
static int64_t find_cached_row(const struct request *request)
{
    const struct ht_shape shape = request->node->shape;
    const struct ht_region region = request->region;
    const int64_t row = ht_find_offset(region.rows, shape.rows, get_row_index(request), 1);
    if (shape.depth > 0) {
        const int64_t frame = ht_find_offset(region.frames, shape.depth, request->frame, 1);
        return frame < 0 || row < 0 ? -1 : frame * region.rows.count + row;
    }
    if (request->state->frame != request->frame)
        memset(request->state->is_row_cached, 0, (size_t)region.rows.count * sizeof(bool));
    request->state->frame = request->frame;
    return row;
}

void ht_evaluator_read_input_row(const struct ht_evaluator *evaluator,
                                 const struct ht_node *consumer, int input_index, int64_t frame,
                                 int64_t position, struct ht_interval cols, struct ht_row values)
{
    const int index = consumer->inputs[input_index];
    const struct request input = make_request(evaluator, index, frame, position);
    if (is_decoding(evaluator->graph, input.node)) {
        decode_row(&input, cols, values);
        return;
    }
    if (!input.state->cached_rows) {
        ht_evaluator_compute_row(evaluator, index, frame, position, values);
        return;
    }
    const int64_t row = find_cached_row(&input);
    if (row < 0) {
        report_incomplete_input(&input);
        return;
    }
    const struct ht_row cached =
        ht_get_allocated_row(input.state->cached_rows, row, input.region.cols.count);
    if (!input.state->is_row_cached[row])
        ht_evaluator_compute_row(evaluator, index, frame, position, cached);
    input.state->is_row_cached[row] = true;
    if (!has_failed(&input))
        copy_cols(&input, cached, input.region.cols, cols, values);
}

/* For pointwise operations, whose operands broadcast. Returns false after a failure. */
static bool read_operand(const struct request *request, int input_index, struct ht_row values)
{
    const struct ht_shape shape =
        ht_graph_get_producer(request->evaluator->graph, request->node, input_index)->shape;
    const struct ht_interval cols = request->region.cols;
    ht_evaluator_read_input_row(request->evaluator, request->node, input_index,
                                shape.frames == 1 ? 0 : request->frame,
                                shape.rows == 1 ? 0 : request->position,
                                shape.cols == 1 ? (struct ht_interval){0, 1} : cols, values);
    if (has_failed(request))
        return false;
    for (int64_t col = 1; shape.cols == 1 && col < cols.count; col++)
        ht_row_set(values, col, ht_row_get(values, 0));
    return true;
}

/* Stencils */

static void read_stencil_input(const void *consumer, int64_t frame, int64_t position,
                               struct ht_interval cols, struct ht_row values)
{
    const struct request *request = consumer;
    ht_evaluator_read_input_row(request->evaluator, request->node, 0, frame, position, cols,
                                values);
}

static void compute_stencil_row(const struct request *request, struct ht_row values)
{
    const struct ht_evaluator *evaluator = request->evaluator;
    const struct ht_row_reader reader = {read_stencil_input, request,
                                         evaluator->states[request->node->inputs[0]].is_stateless,
                                         evaluator->err};
    ht_reference_stencil_compute_row(&request->state->stencil, &reader, request->frame,
                                     request->position, values);
}

/* Other operations */

static void compute_conversion_row(const struct request *request, struct ht_row_segment segment,
                                   struct ht_row values)
{
    const struct ht_node *node = request->node;
    /* An output's conversion is applied when its stored value is checked. */
    if (!read_operand(request, 0, values) || node->consumer_count == 0)
        return;
    for (int64_t i = 0; i < segment.cols.count; i++) {
        struct ht_bounded_value number = ht_row_get(values, i);
        number.residual = 0;
        ht_row_set(values, i, node->dtype == HT_F32 ? ht_reference_round(HT_F32, number) : number);
    }
}

/* A sum is one row of taps that runs across the inputs. */
static void compute_sum_row(const struct request *request, struct ht_row values)
{
    const struct ht_node *node = request->node;
    const int64_t count = request->region.cols.count;
    const struct ht_pass pass = {.kind = HT_PASS_TAPS,
                                 .dtype = node->dtype,
                                 .y.size = 1,
                                 .x.size = node->input_count,
                                 .taps_x.exact = node->sum_weights};
    const struct ht_window window = ht_make_window(&pass);
    double *memory = ht_evaluator_allocate_rows(request->evaluator, 1, count);
    if (!memory)
        return;
    const struct ht_row terms = ht_row_from_memory(memory, count, false);
    ht_initialize_totals(&window, values, count);
    for (int i = 0; i < node->input_count && read_operand(request, i, terms); i++) {
        ht_compute_terms(&window, terms, count);
        ht_reduce_terms(&window, node->sum_weights[i], terms, values, count);
    }
    ht_finalize_totals(&window, values, values, values, count); /* the centres are not used */
    free(memory);
}

static void compute_program_row(const struct request *request, struct ht_row_segment segment,
                                struct ht_row values)
{
    const struct ht_node *node = request->node;
    double *memory =
        ht_evaluator_allocate_rows(request->evaluator, node->input_count, segment.cols.count);
    struct ht_row operands[HT_MAX_PROGRAM_OPERANDS];
    bool has_operands = memory != nullptr;
    for (int i = 0; has_operands && i < node->input_count; i++) {
        operands[i] = ht_get_allocated_row(memory, i, segment.cols.count);
        has_operands = read_operand(request, i, operands[i]);
    }
    if (has_operands)
        ht_reference_evaluate_program(node->pointwise.program, operands, segment, values);
    free(memory);
}

/* Elements and medians of 64-bit integers are exact in a long double. */
static void compute_despike_row(const struct request *request, struct ht_row medians)
{
    const int64_t count = request->region.cols.count;
    double *memory = ht_evaluator_allocate_rows(request->evaluator, 1, count);
    if (memory && read_operand(request, 0, ht_get_allocated_row(memory, 0, count)) &&
        read_operand(request, 1, medians))
        for (int64_t col = 0; col < count; col++) {
            const struct ht_bounded_value element = ht_row_get(
                                              ht_get_allocated_row(memory, 0, count), col),
                                          median = ht_row_get(medians, col);
            if (fabsl(((long double)element.value + element.residual) -
                      ((long double)median.value + median.residual)) <=
                request->node->despike.threshold)
                ht_row_set(medians, col, element);
        }
    free(memory);
}

static void compute_crop_row(const struct request *request, struct ht_row values)
{
    const struct ht_region crop = request->node->crop;
    struct ht_interval cols =
        ht_node_get_input_region(request->evaluator->graph, request->node, request->region).cols;
    double *memory = ht_evaluator_allocate_rows(request->evaluator, 1, cols.count);
    if (!memory)
        return;
    const struct ht_row input = ht_row_from_memory(memory, cols.count, false);
    ht_evaluator_read_input_row(request->evaluator, request->node, 0,
                                ht_selection_get_frame(&request->node->selection, request->frame),
                                crop.rows.start + get_row_index(request), cols, input);
    cols.start -= crop.cols.start;
    if (!has_failed(request))
        copy_cols(request, input, cols, request->region.cols, values);
    free(memory);
}

void ht_evaluator_compute_row(const struct ht_evaluator *evaluator, int index, int64_t frame,
                              int64_t position, struct ht_row values)
{
    const struct request request = make_request(evaluator, index, frame, position);
    const struct ht_row_segment segment = {frame, get_row_index(&request), request.region.cols};
    if (has_failed(&request))
        return;
    switch (request.node->operation) {
    case HT_OP_INPUT: /* read by the conversion that decodes it */
        break;
    case HT_OP_GENERATE:
        ht_reference_generate(&request.node->generator, request.node->dtype, segment, values);
        break;
    case HT_OP_CONVERT:
        compute_conversion_row(&request, segment, values);
        break;
    case HT_OP_SUM:
        compute_sum_row(&request, values);
        break;
    case HT_OP_PROGRAM:
        compute_program_row(&request, segment, values);
        break;
    case HT_OP_STENCIL:
        compute_stencil_row(&request, values);
        break;
    case HT_OP_CROP:
        compute_crop_row(&request, values);
        break;
    case HT_OP_PAD:
        ht_reference_pad_row(evaluator, request.node, segment, values);
        break;
    case HT_OP_PLANE_FIT:
        ht_reference_fit_planes(evaluator, request.node, segment, values);
        break;
    case HT_OP_DESPIKE:
        compute_despike_row(&request, values);
        break;
    case HT_OP_BIN:
        ht_reference_bin_row(evaluator, request.node, segment, values);
    }
}

/* Set-up */

void ht_find_exact_nodes(const struct ht_graph *graph, bool *is_exact)
{
    for (int index = 0; index < graph->node_count; index++) {
        const struct ht_node *node = &graph->nodes[index];
        const enum ht_operation operation = node->operation;
        if (node->input_count == 0 ||
            ht_graph_get_producer(graph, node, 0)->operation == HT_OP_INPUT)
            is_exact[index] = !ht_dtype_is_int64(node->dtype);
        else
            is_exact[index] =
                is_exact[node->inputs[0]] &&
                (operation == HT_OP_CROP || (operation == HT_OP_CONVERT && node->dtype == HT_F64) ||
                 (operation == HT_OP_STENCIL && ht_pass_selects_element(node->stencil.passes)));
    }
}

static bool rereads_rows(const struct ht_node *consumer, const struct ht_node *producer)
{
    switch (consumer->operation) {
    case HT_OP_PAD:
        return true;
    case HT_OP_BIN:
        return consumer->bin.z > 1;
    case HT_OP_PROGRAM:
        return producer->shape.frames < consumer->shape.frames ||
               producer->shape.rows < consumer->shape.rows;
    default:
        return false;
    }
}

void ht_find_cached_nodes(const struct ht_graph *graph, bool *is_cached)
{
    for (int index = 0; index < graph->node_count; index++) {
        const struct ht_node *node = &graph->nodes[index];
        is_cached[index] = node->consumer_count > 1 && !is_decoding(graph, node);
        for (int i = 0; i < node->input_count; i++) {
            const struct ht_node *producer = ht_graph_get_producer(graph, node, i);
            is_cached[node->inputs[i]] |=
                rereads_rows(node, producer) && !is_decoding(graph, producer);
        }
    }
}

static void open_node(const struct ht_evaluator *evaluator, int index, const bool *is_exact,
                      bool is_cached)
{
    const struct request request = make_request(evaluator, index, -1, 0);
    const struct ht_node *node = request.node;
    const struct ht_region region = request.region;
    struct ht_node_state *state = request.state;
    state->frame = -1;
    state->is_stateless = node->operation != HT_OP_STENCIL && !is_cached;
    for (int i = 0; i < node->input_count; i++)
        state->is_stateless &= evaluator->states[node->inputs[i]].is_stateless;
    if (is_cached) {
        state->cached_rows =
            ht_evaluator_allocate_rows(evaluator, count_cached_rows(&request), region.cols.count);
        state->is_row_cached = calloc((size_t)count_cached_rows(&request), sizeof(bool));
        if (!state->is_row_cached)
            (void)ht_fail_out_of_memory(evaluator->err);
    }
    if (node->operation == HT_OP_STENCIL)
        ht_reference_stencil_open(&state->stencil, &node->stencil, region,
                                  ht_node_get_input_region(evaluator->graph, node, region),
                                  is_exact[node->inputs[0]], is_exact[index], evaluator->err);
}

int ht_evaluator_open(struct ht_evaluator *evaluator, const struct ht_graph *graph,
                      const struct ht_array_view *inputs, struct ht_region band,
                      struct ht_error *err)
{
    const size_t count = (size_t)graph->node_count;
    *evaluator = (struct ht_evaluator){graph, inputs, malloc(count * sizeof(struct ht_region)),
                                       calloc(count, sizeof(struct ht_node_state)), err};
    if (!evaluator->regions || !evaluator->states)
        return ht_fail_out_of_memory(err);
    bool is_exact[HT_MAX_NODES], is_cached[HT_MAX_NODES];
    ht_find_cached_nodes(graph, is_cached);
    ht_find_exact_nodes(graph, is_exact);
    ht_graph_get_node_regions(graph, band, evaluator->regions);
    for (int index = 0; (size_t)index < count; index++)
        if (ht_region_count_elements(evaluator->regions[index]) > 0)
            open_node(evaluator, index, is_exact, is_cached[index]);
    return ht_get_status(err);
}

void ht_evaluator_close(struct ht_evaluator *evaluator)
{
    for (int index = 0; evaluator->states && index < evaluator->graph->node_count; index++) {
        ht_reference_stencil_close(&evaluator->states[index].stencil);
        free(evaluator->states[index].cached_rows);
        free(evaluator->states[index].is_row_cached);
    }
    free(evaluator->states);
    free(evaluator->regions);
}

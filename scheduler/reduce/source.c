#include "scheduler/reduce/source.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/util/huge_pages.h"
#include "kernels/graph/backend.h"
#include "kernels/graph/spec.h"
#include "scheduler/reduce/reduction.h"
#include "scheduler/segment.h"
#include "scheduler/verify/verify.h"

/* A default verification does not repeat a pass that would take longer than this. */
static const double max_repeated_seconds = 20e-3;
static const double reference_term_seconds = 15e-9;

static int read_prepared(struct ht_source *source, const struct ht_array_view *view,
                         struct ht_error *err)
{
    const struct ht_array_view from =
        ht_view_crop(&((struct ht_reduction *)source)->prepared, source->shape, view->region);
    const size_t row_bytes = (size_t)view->region.cols.count * ht_dtype_get_size(view->dtype);
    for (int64_t frame = 0; frame < view->region.frames.count; frame++)
        for (int64_t row = 0; row < view->region.rows.count; row++)
            memcpy(ht_view_get_row(view, frame, row), ht_view_get_row(&from, frame, row),
                   row_bytes);
    return ht_get_status(err);
}

static bool is_prepared(const struct ht_reduction *reduction, struct ht_region region)
{
    return reduction->prepared.data &&
           ht_region_contains(reduction->prepared.region, region, reduction->source.shape);
}

/* One result of a compressed stack would decode all of it again, on one thread. The pass has then
 * compared samples of its bands, its results and its reads with the reference. */
static int read_reference(struct ht_source *source, const struct ht_array_view *view,
                          struct ht_error *err)
{
    const struct ht_reduction *reduction = (struct ht_reduction *)source;
    const double seconds =
        source->storage.reference_call_seconds +
        source->storage.reference_element_seconds * (double)ht_region_count_elements(view->region);
    if (reduction->is_prepared_verified && seconds > max_repeated_seconds &&
        is_prepared(reduction, view->region))
        return read_prepared(source, view, err);
    return ht_reduction_compute(reduction, view, nullptr, err);
}

/* Compares the two ways to read the last terms of the first input. */
static int check_reads(const struct ht_reduction *reduction, struct ht_error *err)
{
    enum { MAX_COLS = 64 };
    if (reduction->graph.input_count == 0 || reduction->sources[0]->prepare)
        return HT_OK;
    struct ht_source *source = reduction->sources[0];
    struct ht_region region = ht_graph_get_source_region(
        &reduction->graph,
        ht_box_get_region(&reduction->axes, &reduction->whole, reduction->graph.shape.depth));
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        struct ht_interval *interval = &HT_ALONG(region, axis);
        const int64_t count = ht_min(interval->count, axis == HT_COLS ? MAX_COLS : 1);
        *interval = (struct ht_interval){ht_interval_get_end(*interval) - count, count};
    }
    uint64_t actual[MAX_COLS] = {}, expected[MAX_COLS] = {};
    struct ht_array_view view = ht_view_make_dense(actual, source->encoding.dtype, region);
    int status = source->read(source, &view, err);
    if (source->set_cache)
        source->set_cache(source, 0);
    view.data = expected;
    if (status == HT_OK)
        status = source->read_reference(source, &view, err);
    if (status == HT_OK && memcmp(actual, expected, sizeof actual) != 0)
        return ht_fail(err, HT_MISMATCH,
                       "verification failed: the input's last elements differ from those that its "
                       "format's library reads; report this");
    return status;
}

static int prepare_results(struct ht_source *source, struct ht_region region,
                           const struct ht_resources *resources, struct ht_error *err)
{
    struct ht_reduction *reduction = (struct ht_reduction *)source;
    if (is_prepared(reduction, region))
        return HT_OK;
    const enum ht_dtype dtype = source->encoding.dtype;
    free(reduction->prepared.data);
    reduction->prepared.data = nullptr;
    const struct ht_array_view view = ht_view_make_dense(
        ht_allocate_huge_pages((size_t)ht_region_count_elements(region) * ht_dtype_get_size(dtype)),
        dtype, region);
    int status = view.data ? ht_reduction_compute(reduction, &view, resources, err)
                           : ht_fail_out_of_memory(err);
    const bool is_verified = resources->verifies_bands && resources->has_default_verification;
    if (status != HT_OK || resources->dry_run_plan) {
        free(view.data);
        return status;
    }
    if (is_verified && !reduction->is_prepared_verified)
        status = check_reads(reduction, err);
    reduction->prepared = view;
    reduction->is_prepared_verified = is_verified;
    return status;
}

bool ht_reduction_accepts(const struct ht_value_encoding *encoding)
{
    return !encoding->packed && !encoding->has_range && !encoding->is_widened &&
           encoding->nodata_count <= 1 && encoding->dtype != HT_F16;
}

static bool has_steps(const struct ht_graph *graph)
{
    for (int index = 0; index < graph->node_count; index++)
        if (graph->nodes[index].operation != HT_OP_INPUT &&
            graph->nodes[index].operation != HT_OP_CONVERT)
            return true;
    return false;
}

/* A sum of integers stays exact where float64 can hold it. */
static struct ht_value_encoding choose_result_encoding(const struct ht_reduction_rules *rules,
                                                       enum ht_dtype computed)
{
    const enum ht_dtype dtype = rules->terms.dtype;
    const bool is_integer = ht_dtype_is_integer(dtype);
    if (rules->method == HT_AGGREGATE_COUNT)
        return (struct ht_value_encoding){.dtype =
                                              rules->term_count <= UINT32_MAX ? HT_U32 : HT_U64};
    if (ht_aggregate_selects_elements(rules->method))
        return (struct ht_value_encoding){.dtype = dtype,
                                          .has_fill = is_integer && rules->terms.nodata_count > 0,
                                          .nodata_count =
                                              is_integer ? rules->terms.nodata_count : 0,
                                          .nodata_values = {rules->terms.nodata_values[0]}};
    const long double max_magnitude =
        is_integer
            ? ht_dtype_get_max(dtype) * (rules->method == HT_AGGREGATE_SUM ? rules->term_count : 1)
            : 0;
    return (struct ht_value_encoding){
        .dtype = computed == HT_F64 || max_magnitude > 0x1p24 ? HT_F64 : HT_F32};
}

static struct ht_storage estimate_costs(const struct ht_reduction *reduction)
{
    const struct ht_graph *graph = &reduction->graph;
    const double term_count = (double)reduction->rules.term_count;
    const double step_seconds =
        reduction->forwards_input ? 0 : ht_cpu_backend.estimate_element_seconds(graph);
    struct ht_storage costs = {
        .block_shape = {1, 1, 1},
        .prepared_element_bytes = ht_dtype_get_size(reduction->rules.results.dtype),
        .reference_element_bytes =
            ht_reduction_check_get_result_bytes(&reduction->rules) +
            ht_accumulators_get_lane_bytes(&reduction->rules) +
            (size_t)ht_reduction_get_reference_frames(reduction) * 2 * sizeof(double),
        .reference_element_seconds = term_count * reference_term_seconds,
        .arithmetic_seconds = term_count * step_seconds};
    /* The terms of one result, with their halos, in whole blocks. */
    struct ht_box box = reduction->whole;
    for (int axis = 0; axis < reduction->axes.layout.rank; axis++)
        box.count[axis] = ht_is_axis_reduced(&reduction->axes, axis) ? box.count[axis] : 1;
    const struct ht_shape terms = ht_region_get_shape(ht_box_get_region(&reduction->axes, &box, 0));
    struct ht_shape shapes[HT_MAX_INPUTS];
    ht_graph_get_input_shapes(graph, (struct ht_shape){1, terms.rows, terms.cols}, shapes);
    const double frame_count = term_count / (double)(terms.rows * terms.cols);
    if (!reduction->forwards_input) { /* the halo of one term, and then each further term */
        const double first =
            ht_verify_estimate_seconds(graph, (struct ht_shape){1, terms.rows, terms.cols});
        const struct ht_shape more = {1, ht_min(terms.rows + 7, graph->shape.rows),
                                      ht_min(terms.cols + 7, graph->shape.cols)};
        costs.reference_call_seconds = frame_count * first;
        costs.reference_element_seconds +=
            term_count * (ht_verify_estimate_seconds(graph, more) - first) /
            (double)ht_max(more.rows * more.cols - terms.rows * terms.cols, 1);
    }
    for (int i = 0; i < graph->input_count; i++) {
        const struct ht_storage *storage = &reduction->sources[i]->storage;
        const struct ht_shape block = storage->block_shape;
        const double elements =
            (frame_count +
             (double)(shapes[i].frames + ht_reduction_get_reference_frames(reduction) - 2)) *
            (double)(ht_round_up(shapes[i].rows, block.rows) *
                     ht_round_up(shapes[i].cols, block.cols));
        costs.reference_call_seconds +=
            storage->reference_call_seconds +
            elements * (storage->element_seconds + storage->reference_element_seconds + 1e-9);
        costs.reference_read_bytes += storage->reference_read_bytes;
        costs.arithmetic_seconds += term_count * storage->arithmetic_seconds;
    }
    return costs;
}

int ht_reduction_create(const struct ht_reduction_spec *spec, struct ht_source **result,
                        struct ht_error *err)
{
    struct ht_reduction *reduction = calloc(1, sizeof *reduction);
    struct ht_graph graph = spec->graph;
    *result = nullptr;
    if (!reduction) {
        ht_graph_release(&graph);
        return ht_fail_out_of_memory(err);
    }
    *reduction = (struct ht_reduction){
        .graph = graph,
        .forwards_input = !has_steps(&graph) && ht_reduction_accepts(&graph.inputs->encoding),
        .axes = {*spec->layout, spec->axis_mask},
        .rules = {spec->method, spec->spreads_missing, .term_count = 1},
        .result_layout = *spec->result_layout};
    memcpy((void *)reduction->sources, (const void *)spec->sources,
           (size_t)graph.input_count * sizeof(struct ht_source *));
    reduction->axes.frame_axis_count =
        ht_layout_get_frame_axes(spec->layout, reduction->axes.frame_axes);
    struct ht_reduction_rules *rules = &reduction->rules;
    for (int axis = 0; axis < spec->layout->rank; axis++) {
        const bool is_reduced = ht_is_axis_reduced(&reduction->axes, axis),
                   has_range = is_reduced && spec->ranges;
        reduction->whole.start[axis] = has_range ? spec->ranges[axis].start : 0;
        reduction->whole.count[axis] =
            has_range ? spec->ranges[axis].count : spec->layout->dims[axis];
        rules->term_count *= is_reduced ? reduction->whole.count[axis] : 1;
    }
    if (rules->term_count == 0) {
        ht_reduction_free(&reduction->source);
        return ht_fail(err, HT_USAGE, "cannot take the %s along an axis of length 0",
                       ht_aggregate_get_name(spec->method));
    }
    rules->terms = (reduction->forwards_input ? graph.inputs : graph.outputs)->encoding;
    rules->results = choose_result_encoding(rules, graph.outputs->encoding.dtype);
    reduction->source = (struct ht_source){.shape = ht_layout_get_shape(spec->result_layout),
                                           .encoding = rules->results,
                                           .order = ht_layout_get_axis_order(spec->result_layout),
                                           .storage = estimate_costs(reduction),
                                           .read = read_prepared,
                                           .read_reference = read_reference,
                                           .prepare = prepare_results};
    *result = &reduction->source;
    return HT_OK;
}

int ht_reduce_source(struct ht_source *source, const struct ht_value_encoding *encoding,
                     struct ht_reduction_spec spec, struct ht_source **result, struct ht_error *err)
{
    const int status =
        ht_graph_compile(&(struct ht_graph_spec){}, spec.layout, encoding, 1, &spec.graph, err);
    spec.sources = &source;
    if (status == HT_OK)
        return ht_reduction_create(&spec, result, err);
    ht_graph_release(&spec.graph);
    return status;
}

void ht_reduction_free(struct ht_source *source)
{
    struct ht_reduction *reduction = (struct ht_reduction *)source;
    if (!reduction)
        return;
    free(reduction->prepared.data);
    ht_graph_release(&reduction->graph);
    free(reduction);
}

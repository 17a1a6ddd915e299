#include "tests/c/support/graph_fixture.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/graph/program_builder.h"
#include "kernels/reference/reference.h"

static struct ht_array_view allocate_view(struct ht_region region)
{
    const size_t count = (size_t)ht_max(1, ht_region_count_elements(region));
    float *data = calloc(count, sizeof *data);
    assert_non_null(data);
    return ht_view_make_dense(data, HT_F32, region);
}

float *get_element(const struct ht_array_view *view, int64_t frame, int64_t row, int64_t col)
{
    return (float *)ht_view_get_row(view, frame, row) + col;
}

/* A dense copy of `region`, which may wrap, of a whole array with volumes of `depth`. */
static struct ht_array_view copy_region(const struct ht_array_view *whole, int64_t depth,
                                        struct ht_region region)
{
    const struct ht_array_view copy = allocate_view(region);
    const int64_t first = ht_get_volume_start(region.frames.start, depth);
    const bool may_wrap = depth > 0 && region.frames.count <= depth;
    float *element = copy.data;
    for (int64_t frame = region.frames.start; frame < ht_interval_get_end(region.frames); frame++)
        for (int64_t row = 0; row < region.rows.count; row++)
            for (int64_t col = 0; col < region.cols.count; col++)
                *element++ = *get_element(whole, may_wrap ? first + frame % depth : frame,
                                          (region.rows.start + row) % whole->region.rows.count,
                                          (region.cols.start + col) % whole->region.cols.count);
    return copy;
}

int add_input(struct fixture *fixture, struct ht_shape shape)
{
    fixture->inputs[fixture->graph.input_count] = allocate_view(ht_region_from_shape(shape));
    return ht_graph_add_input(&fixture->graph, shape, &float32, HT_F32, &fixture->err);
}

int add_window(struct fixture *fixture, int input, enum ht_step_kind kind, int size,
               enum ht_edge edge)
{
    return ht_graph_add_step(&fixture->graph, input, &(struct ht_graph_spec){.edge = {edge, edge}},
                             &(struct ht_step){.kind = kind, .size = {size, size}}, false, HT_F32,
                             &fixture->err);
}

int add_function(struct fixture *fixture, enum ht_function function, int a, int b)
{
    struct ht_program_builder program;
    ht_program_begin(&program, &fixture->graph, a, &fixture->err);
    const int first = ht_term_from_node(&program, a), second = ht_term_from_node(&program, b);
    return ht_graph_add_program(&program, ht_term_apply(&program, function, first, second));
}

int add_crop(struct fixture *fixture, int input, struct ht_region crop)
{
    const struct ht_node node = {
        .operation = HT_OP_CROP, .input_count = 1, .inputs = {input}, .crop = crop};
    return ht_graph_add_node(&fixture->graph, node, &fixture->err);
}

void add_output(struct fixture *fixture, int input)
{
    fixture->outputs[fixture->graph.output_count] =
        allocate_view(ht_region_from_shape(fixture->graph.nodes[input].shape));
    ht_graph_add_output(&fixture->graph, input, &float32, &fixture->err);
}

void release_fixture(struct fixture *fixture)
{
    for (int i = 0; i < MAX_PORTS; i++) {
        free(fixture->inputs[i].data);
        free(fixture->outputs[i].data);
    }
    ht_graph_release(&fixture->graph);
}

static void assert_regions_are_bounded(const struct ht_graph *graph, struct ht_region band,
                                       struct ht_shape max_band)
{
    struct ht_region regions[HT_MAX_NODES];
    struct ht_shape bounds[HT_MAX_NODES];
    ht_graph_get_node_regions(graph, band, regions);
    ht_graph_get_node_shapes(graph, max_band, bounds);
    for (int index = 0; index < graph->node_count; index++)
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
            assert_in_range(HT_ALONG(regions[index], axis).count, 0, HT_ALONG(bounds[index], axis));
}

/* The backend and the reference get copies of only the input regions that the band needs. */
static void compute_band(struct fixture *fixture, const struct ht_backend *backend, void *slot,
                         struct ht_region band)
{
    const struct ht_graph *graph = &fixture->graph;
    struct ht_region regions[MAX_PORTS];
    struct ht_array_view inputs[MAX_PORTS];
    ht_graph_get_input_regions(graph, band, regions);
    for (int i = 0; i < graph->input_count; i++)
        inputs[i] = copy_region(&fixture->inputs[i], graph->inputs[i].shape.depth, regions[i]);
    struct ht_work work = {.inputs = inputs};
    ht_graph_crop_outputs(graph, fixture->outputs, band, work.outputs);
    struct ht_conversion_counters counters = {};
    struct ht_mismatch mismatch;
    assert_int_equal(backend->submit_band(slot, &work, &fixture->err), HT_OK);
    assert_int_equal(backend->wait_for_band(slot, &counters, &fixture->err), HT_OK);
    const int status = ht_reference_check(graph, inputs, work.outputs, &mismatch, &fixture->err);
    assert_string_equal(mismatch.text, "");
    assert_string_equal(fixture->err.message, "");
    assert_int_equal(status, HT_OK);
    for (int i = 0; i < graph->input_count; i++)
        free(inputs[i].data);
}

static size_t get_output_bytes(const struct fixture *fixture, int index)
{
    return (size_t)ht_region_count_elements(fixture->outputs[index].region) * sizeof(float);
}

static void compute_in_bands(struct fixture *fixture, const struct ht_backend *backend,
                             struct ht_shape band)
{
    const struct ht_graph *graph = &fixture->graph;
    const struct ht_region whole = ht_region_from_shape(graph->shape);
    for (int i = 0; i < graph->output_count; i++)
        memset(fixture->outputs[i].data, 0x55, get_output_bytes(fixture, i));
    void *slot = nullptr;
    assert_int_equal(backend->open_slot(0, graph, band, &slot, &fixture->err), HT_OK);
    /* Bands restart at each volume, unless they hold several. */
    const int64_t period = ht_max(ht_shape_get_period(graph->shape, HT_FRAMES), band.frames);
    for (struct ht_interval frames = {}; (frames.start += frames.count) < whole.frames.count;) {
        frames.count = ht_min(
            band.frames, ht_min(period - frames.start % period, whole.frames.count - frames.start));
        for (int64_t row = 0; row * band.rows < whole.rows.count; row++)
            for (int64_t col = 0; col * band.cols < whole.cols.count; col++) {
                const struct ht_region region = {frames,
                                                 ht_interval_get_block(whole.rows, band.rows, row),
                                                 ht_interval_get_block(whole.cols, band.cols, col)};
                assert_regions_are_bounded(graph, region, band);
                compute_band(fixture, backend, slot, region);
            }
    }
    backend->close_slot(slot);
}

void compute_outputs(struct fixture *fixture, const struct ht_backend *backend,
                     struct ht_shape band)
{
    ht_graph_finalize(&fixture->graph, &fixture->err);
    assert_string_equal(fixture->err.message, "");
    compute_in_bands(fixture, &ht_cpu_backend, fixture->graph.shape);
    struct ht_array_view expected[MAX_PORTS];
    const int count = fixture->graph.output_count;
    for (int i = 0; i < count; i++)
        expected[i] = copy_region(&fixture->outputs[i], 0, fixture->outputs[i].region);
    compute_in_bands(fixture, backend, band);
    for (int i = 0; i < count; i++) {
        assert_memory_equal(fixture->outputs[i].data, expected[i].data,
                            get_output_bytes(fixture, i));
        free(expected[i].data);
    }
}

/* Graphs that no command builds, on every backend and the reference: shared nodes, several outputs,
 * nodes that change shape, and edge rules that differ between nodes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/graph/backend.h"
#include "kernels/graph/executor.h"
#include "kernels/graph/spec.h"
#include "kernels/reference/reference.h"
#include "tests/c/support/graph_fixture.h"
#include "tests/c/support/rng.h"

/* The reference must name the output and the element. */
static void assert_error_is_detected(struct fixture *fixture, int output_index, int64_t row,
                                     int64_t col)
{
    float *element = get_element(&fixture->outputs[output_index], 0, row, col);
    const float correct = *element;
    *element += 0.25f;
    struct ht_mismatch mismatch;
    assert_int_equal(ht_reference_check(&fixture->graph, fixture->inputs, fixture->outputs,
                                        &mismatch, &fixture->err),
                     HT_MISMATCH);
    assert_true(mismatch.output_index == output_index && mismatch.row == row &&
                mismatch.col == col);
    *element = correct;
}

static float get_ramp(int64_t frame, int64_t row, int64_t col)
{
    return (float)(1000 * frame + 100 * row + col);
}

static int add_ramp_input(struct fixture *fixture, struct ht_shape shape)
{
    const int node = add_input(fixture, shape);
    for (int64_t frame = 0; frame < shape.frames; frame++)
        for (int64_t row = 0; row < shape.rows; row++)
            for (int64_t col = 0; col < shape.cols; col++)
                *get_element(fixture->inputs, frame, row, col) = get_ramp(frame, row, col);
    return node;
}

static void test_diamond_reads_bounding_region_of_its_branches(void **)
{
    struct fixture fixture = {};
    const int input = add_ramp_input(&fixture, (struct ht_shape){1, 20, 90});
    const int shared = add_window(&fixture, input, HT_STEP_MAX, 3, HT_NEAREST);
    const int max = add_window(&fixture, shared, HT_STEP_MAX, 3, HT_NEAREST);
    const int min = add_window(&fixture, shared, HT_STEP_MIN, 7, HT_NEAREST);
    add_output(&fixture, add_function(&fixture, HT_FUNCTION_SUBTRACT, max, min));
    compute_outputs(&fixture, &ht_cpu_backend, (struct ht_shape){1, 3, 40});

    for (int64_t row = 0; row < 20; row++)
        for (int64_t col = 0; col < 90; col++)
            assert_true(*get_element(fixture.outputs, 0, row, col) ==
                        get_ramp(0, ht_min(row + 2, 19), ht_min(col + 2, 89)) -
                            get_ramp(0, ht_max(row - 2, 1), ht_max(col - 2, 1)));
    struct ht_region region;
    ht_graph_get_input_regions(&fixture.graph, (struct ht_region){{0, 1}, {8, 2}, {40, 10}},
                               &region);
    assert_memory_equal(&region, (&(struct ht_region){{0, 1}, {4, 10}, {36, 18}}), sizeof region);
    assert_error_is_detected(&fixture, 0, 19, 3);
    release_fixture(&fixture);
}

static void test_two_outputs_differ_in_shape(void **)
{
    struct fixture fixture = {};
    const int input = add_ramp_input(&fixture, (struct ht_shape){3, 12, 17});
    const int max = add_window(&fixture, input, HT_STEP_MAX, 3, HT_NEAREST);
    add_output(&fixture, max);
    add_output(&fixture, add_crop(&fixture, max, (struct ht_region){{1, 2}, {4, 3}, {2, 11}}));
    compute_outputs(&fixture, &ht_cpu_backend, (struct ht_shape){1, 2, 5});

    assert_true(*get_element(&fixture.outputs[0], 2, 11, 7) == get_ramp(2, 11, 8));
    for (int64_t frame = 0; frame < 2; frame++)
        for (int64_t row = 0; row < 3; row++)
            for (int64_t col = 0; col < 11; col++)
                assert_true(*get_element(&fixture.outputs[1], frame, row, col) ==
                            get_ramp(frame + 1, row + 5, col + 3));
    assert_error_is_detected(&fixture, 0, 0, 16);
    assert_error_is_detected(&fixture, 1, 2, 10);
    release_fixture(&fixture);
}

static void test_stencil_after_crop_wraps_at_cropped_edges(void **)
{
    struct fixture fixture = {};
    const int input = add_ramp_input(&fixture, (struct ht_shape){1, 30, 30});
    const int crop = add_crop(&fixture, input, (struct ht_region){{0, 1}, {10, 8}, {5, 9}});
    add_output(&fixture, add_window(&fixture, crop, HT_STEP_MAX, 3, HT_WRAP));
    compute_outputs(&fixture, &ht_cpu_backend, (struct ht_shape){1, 2, 2});

    assert_true(*get_element(fixture.outputs, 0, 0, 0) == get_ramp(0, 17, 13));
    assert_true(*get_element(fixture.outputs, 0, 3, 0) == get_ramp(0, 14, 13));
    assert_true(*get_element(fixture.outputs, 0, 3, 4) == get_ramp(0, 14, 10));
    struct ht_region region;
    ht_graph_get_input_regions(&fixture.graph, (struct ht_region){{0, 1}, {3, 1}, {4, 1}}, &region);
    assert_memory_equal(&region, (&(struct ht_region){{0, 1}, {12, 3}, {8, 3}}), sizeof region);
    assert_error_is_detected(&fixture, 0, 7, 8);
    release_fixture(&fixture);
}

/* Evaluating each path separately would take 2^60 steps. */
static void test_nested_diamonds_are_evaluated_once(void **)
{
    struct fixture fixture = {};
    int node = add_ramp_input(&fixture, (struct ht_shape){1, 4, 5});
    for (int depth = 0; depth < 60; depth++)
        node = add_function(&fixture, HT_FUNCTION_SUBTRACT, node, node);
    add_output(&fixture, node);
    compute_outputs(&fixture, &ht_cpu_backend, (struct ht_shape){1, 2, 5});
    assert_true(*get_element(fixture.outputs, 0, 3, 4) == 0);
    assert_int_equal(ht_executor_get_scratch_bytes(&fixture.graph, fixture.graph.shape), 2 * 256);
    release_fixture(&fixture);
}

static int add_random_crop(struct fixture *fixture, struct rng *rng, int input,
                           struct ht_shape shape)
{
    struct ht_region crop = ht_region_from_shape(shape);
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        HT_ALONG(crop, axis).start = rng_generate_integer(
            rng, 0, HT_ALONG(fixture->graph.nodes[input].shape, axis) - HT_ALONG(shape, axis));
    return add_crop(fixture, input, crop);
}

static int add_random_step(struct fixture *fixture, struct rng *rng, int input)
{
    static const enum ht_step_kind kinds[] = {HT_STEP_BOX, HT_STEP_MIN, HT_STEP_MEDIAN,
                                              HT_STEP_GRADIENT};
    struct ht_step step = {.kind = kinds[rng_generate_integer(rng, 0, HT_COUNT(kinds) - 1)]};
    struct ht_graph_spec spec = {.missing = rng_generate_integer(rng, HT_SKIP, HT_FILL)};
    for (int axis = HT_Y; axis <= HT_X; axis++) {
        const int size = rng_generate_integer(rng, 1, step.kind == HT_STEP_MEDIAN ? 4 : 19);
        const int max_origin = step.kind == HT_STEP_GRADIENT ? 0 : (size - 1) / 2;
        step.size[axis] = step.kind == HT_STEP_GRADIENT ? size / 16.0 : size;
        spec.origin[axis] = rng_generate_integer(rng, -max_origin, max_origin);
        spec.edge[axis] = rng_is_one_in(rng, 4)
                              ? (int)HT_WRAP
                              : rng_generate_integer(rng, HT_REFLECT, HT_CONSTANT);
    }
    return ht_graph_add_step(&fixture->graph, input, &spec, &step, false, HT_F32, &fixture->err);
}

/* The operands of a function are cropped to a common shape if they differ. */
static int add_random_node(struct fixture *fixture, struct rng *rng, int a, int b)
{
    const struct ht_shape a_shape = fixture->graph.nodes[a].shape,
                          b_shape = fixture->graph.nodes[b].shape;
    const int choice = rng_generate_integer(rng, 0, 5);
    if (choice < 3)
        return add_random_step(fixture, rng, a);
    struct ht_shape shape = {};
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int64_t length = ht_min(HT_ALONG(a_shape, axis), HT_ALONG(b_shape, axis));
        HT_ALONG(shape, axis) =
            choice == 3 ? rng_generate_integer(rng, (length + 1) / 2, length) : length;
    }
    if (memcmp(&shape, &a_shape, sizeof shape) != 0)
        a = add_random_crop(fixture, rng, a, shape);
    if (memcmp(&shape, &b_shape, sizeof shape) != 0)
        b = add_random_crop(fixture, rng, b, shape);
    return add_function(fixture, rng_generate_integer(rng, 0, HT_FUNCTION_MULTIPLY), a, b);
}

static void check_random_graph(const struct ht_backend *backend, uint64_t seed)
{
    enum { MAX_RESULTS = 9 };
    struct rng rng = {seed};
    struct fixture fixture = {};
    int results[MAX_RESULTS], count = 0;
    const int input_count = rng_generate_integer(&rng, 1, 2);
    for (; count < input_count; count++) {
        struct ht_shape shape = {};
        shape.frames = rng_generate_integer(&rng, 1, 2);
        shape.rows = rng_generate_integer(&rng, 1, 50);
        shape.cols = rng_generate_integer(&rng, 1, seed % 4 ? 60 : 200);
        results[count] = add_input(&fixture, shape);
        float *values = fixture.inputs[count].data;
        for (int64_t i = 0; i < ht_shape_count_elements(shape); i++)
            values[i] = rng_is_one_in(&rng, 300) ? NAN : (float)(rng_generate_fraction(&rng) - 0.3);
    }
    for (const int total = rng_generate_integer(&rng, 3, MAX_RESULTS); count < total; count++) {
        const int a = results[rng_generate_integer(&rng, ht_max(0, count - 2), count - 1)];
        const int b = results[rng_generate_integer(&rng, 0, count - 1)];
        results[count] = add_random_node(&fixture, &rng, a, b);
    }
    const int last = rng_generate_integer(&rng, 0, MAX_PORTS - 1);
    for (int i = 0; i <= last; i++)
        add_output(&fixture,
                   results[i == last ? count - 1 : rng_generate_integer(&rng, 0, count - 1)]);
    struct ht_shape band = fixture.graph.outputs->shape;
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        HT_ALONG(band, axis) = ht_ceil_div(HT_ALONG(band, axis), rng_generate_integer(&rng, 1, 6));
    compute_outputs(&fixture, backend, band);
    release_fixture(&fixture);
}

static int add_random_volume_step(struct fixture *fixture, struct rng *rng, int input)
{
    static const enum ht_step_kind kinds[] = {HT_STEP_BOX, HT_STEP_MAX, HT_STEP_TOPHAT,
                                              HT_STEP_GRADIENT};
    struct ht_step step = {.kind = kinds[rng_generate_integer(rng, 0, HT_COUNT(kinds) - 1)]};
    struct ht_graph_spec spec = {.missing = rng_generate_integer(rng, HT_SKIP, HT_FILL)};
    for (int index = 0; index < HT_LIST_LENGTH; index++) {
        const int size = rng_generate_integer(rng, 1, 6),
                  max_origin = step.kind == HT_STEP_GRADIENT ? 0 : (size - 1) / 2;
        step.size[index] = step.kind == HT_STEP_GRADIENT ? size / 10.0 : size;
        spec.origin[index] = rng_generate_integer(rng, -max_origin, max_origin);
        spec.edge[index] =
            rng_is_one_in(rng, 4) ? (int)HT_WRAP : rng_generate_integer(rng, HT_REFLECT, HT_ODD);
    }
    return ht_graph_add_step(&fixture->graph, input, &spec, &step, HT_FILTER_ZYX, HT_F32,
                             &fixture->err);
}

static struct ht_frame_slice generate_slice(struct rng *rng, int64_t length)
{
    const int64_t start = rng_generate_integer(rng, 0, length / 3);
    return (struct ht_frame_slice){
        length, {start, length - start - rng_generate_integer(rng, 0, length / 3)}};
}

/* A bin, or a crop of every axis. The volumes lie along two stack axes if their count is even. */
static int add_random_resizing(struct fixture *fixture, struct rng *rng, int input)
{
    const struct ht_shape shape = fixture->graph.nodes[input].shape;
    const int64_t volume_count = shape.frames / shape.depth, outer_count = 2 - volume_count % 2;
    struct ht_node node = {.operation = HT_OP_BIN, .input_count = 1, .inputs = {input}};
    if (rng_is_one_in(rng, 2)) {
        node.bin = (struct ht_bin){HT_AGGREGATE_MEAN, .y = 2, .x = 3};
        node.bin.z = rng_generate_integer(rng, 1, 3);
        return ht_graph_add_node(&fixture->graph, node, &fixture->err);
    }
    node.operation = HT_OP_CROP;
    node.crop.rows = generate_slice(rng, shape.rows).kept;
    node.crop.cols = generate_slice(rng, shape.cols).kept;
    const int64_t lengths[] = {shape.depth, volume_count / outer_count, outer_count};
    for (node.selection.count = 0; node.selection.count < HT_COUNT(lengths); node.selection.count++)
        node.selection.slices[node.selection.count] =
            generate_slice(rng, lengths[node.selection.count]);
    return ht_graph_add_node(&fixture->graph, node, &fixture->err);
}

static void check_random_volume_graph(const struct ht_backend *backend, uint64_t seed)
{
    struct rng rng = {seed};
    struct fixture fixture = {};
    struct ht_shape shape = {.depth = rng_generate_integer(&rng, 1, 23)};
    shape.frames = shape.depth * (const int[]){1, 1, 3, 8}[seed % 4];
    shape.rows = rng_generate_integer(&rng, 1, 9);
    shape.cols = rng_generate_integer(&rng, 1, 11);
    int node = add_input(&fixture, shape);
    float *values = fixture.inputs->data;
    for (int64_t i = 0; i < ht_shape_count_elements(shape); i++)
        values[i] = rng_is_one_in(&rng, 100) ? NAN : (float)rng_generate_fraction(&rng);
    for (int count = rng_generate_integer(&rng, 1, 4); count > 0; count--)
        node = (rng_is_one_in(&rng, 3) ? add_random_resizing : add_random_volume_step)(&fixture,
                                                                                       &rng, node);
    add_output(&fixture, node);
    struct ht_shape band = fixture.graph.outputs->shape;
    band.frames = rng_is_one_in(&rng, 3)
                      ? ht_min(band.frames, band.depth * rng_generate_integer(&rng, 1, 3))
                      : ht_ceil_div(band.depth, rng_generate_integer(&rng, 2, 6));
    band.rows = ht_ceil_div(band.rows, rng_generate_integer(&rng, 1, 2));
    band.cols = ht_ceil_div(band.cols, rng_generate_integer(&rng, 1, 2));
    compute_outputs(&fixture, backend, band);
    release_fixture(&fixture);
}

static void test_random_volume_graphs_on_cpu(void **)
{
    for (uint64_t seed = 0; seed < 300; seed++)
        check_random_volume_graph(&ht_cpu_backend, seed);
}

static void test_random_graphs_on_cpu(void **)
{
    for (uint64_t seed = 0; seed < 400; seed++)
        check_random_graph(&ht_cpu_backend, seed);
}

static void test_random_graphs_on_gpu(void **)
{
    const struct ht_backend *gpu = ht_get_gpu_backend();
    struct ht_error err = {};
    if (!gpu || gpu->count_devices(&err) == 0) {
        skip();
        return;
    }
    assert_int_equal(gpu->start_device(0, &err), HT_OK);
    for (uint64_t seed = 0; seed < 400; seed++)
        check_random_graph(gpu, seed);
    for (uint64_t seed = 0; seed < 100; seed++)
        check_random_volume_graph(gpu, seed);
}

static void assert_rejected(struct fixture *fixture, const char *message)
{
    assert_int_equal(ht_graph_finalize(&fixture->graph, &fixture->err), HT_USAGE);
    assert_non_null(strstr(fixture->err.message, message));
    fixture->err = (struct ht_error){};
}

static void test_invalid_nodes_are_rejected(void **)
{
    struct fixture fixture = {};
    const int a = add_input(&fixture, (struct ht_shape){1, 4, 5});
    const int b = add_input(&fixture, (struct ht_shape){1, 5, 4});
    add_function(&fixture, HT_FUNCTION_MULTIPLY, a, b);
    assert_rejected(&fixture, "operand 2 of a program has length 5 where its result has 4");
    add_crop(&fixture, a, (struct ht_region){{0, 1}, {2, 3}, {0, 5}});
    assert_rejected(&fixture, "3 elements from index 2 of an axis of length 4");
    for (int i = 0; i < HT_MAX_NODES; i++)
        add_function(&fixture, HT_FUNCTION_ABS, a, 0);
    assert_rejected(&fixture, "limit of 256 nodes");
    release_fixture(&fixture);
}

/* With windows of one element, every buffer holds the 16 x 16 band. */
static size_t count_scratch_buffers(enum ht_source_kind kind, int step_count, enum ht_dtype dtype,
                                    int input_count)
{
    const struct ht_shape shape = {1, 16, 16};
    struct ht_graph_spec spec = {.source_kind = kind, .step_count = step_count};
    struct ht_value_encoding encodings[HT_MAX_INPUTS];
    for (int i = 0; i < step_count; i++)
        spec.steps[i] = (struct ht_step){.kind = HT_STEP_BOX, .size = {1, 1}};
    for (int i = 0; i < input_count; i++)
        encodings[i] = (struct ht_value_encoding){.dtype = dtype};
    struct ht_graph graph;
    struct ht_error err = {};
    assert_int_equal(ht_graph_build(&spec, shape, false, encodings, input_count, &graph, &err),
                     HT_OK);
    const size_t bytes = ht_executor_get_scratch_bytes(&graph, shape);
    ht_graph_release(&graph);
    return bytes / (sizeof(float) * 16 * 16);
}

static void test_scratch_does_not_grow_with_node_count(void **)
{
    assert_int_equal(count_scratch_buffers(HT_SOURCE_INPUT, 1, HT_F32, 1), 0);
    assert_int_equal(count_scratch_buffers(HT_SOURCE_INPUT, 1, HT_I16, 1), 1);
    assert_int_equal(count_scratch_buffers(HT_SOURCE_INPUT, HT_MAX_STEPS, HT_I16, 1), 2);
    assert_int_equal(count_scratch_buffers(HT_SOURCE_SUM, 0, HT_F32, HT_MAX_INPUTS), 0);
    assert_int_equal(count_scratch_buffers(HT_SOURCE_SUM, 0, HT_I16, HT_MAX_INPUTS), HT_SUM_GROUP);
    assert_int_equal(count_scratch_buffers(HT_SOURCE_SUM, HT_MAX_STEPS, HT_I16, HT_MAX_INPUTS),
                     HT_SUM_GROUP + 1);
}

static uint64_t compute_digest(const struct ht_graph_spec *spec, struct ht_value_encoding encoding)
{
    struct ht_graph graph;
    struct ht_error err = {};
    assert_int_equal(
        ht_graph_build(spec, (struct ht_shape){1, 9, 9}, false, &encoding, 1, &graph, &err), HT_OK);
    const uint64_t digest = ht_graph_compute_digest(&graph);
    ht_graph_release(&graph);
    return digest;
}

static void test_digest_changes_only_with_the_result(void **)
{
    const struct ht_graph_spec base = {.step_count = 1,
                                       .steps = {{.kind = HT_STEP_GAUSSIAN, .size = {2, 2}}}};
    const uint64_t digest = compute_digest(&base, float32);
    struct ht_graph_spec spec = base;
    spec.has_fixed_precision = spec.has_negative_weight_limit = spec.sobel_ignores_spacing = true;
    spec.has_packing = true;
    spec.pack_scale = 1;
    assert_true(compute_digest(&spec, (struct ht_value_encoding){.dtype = HT_F32, .scale = 3}) ==
                digest);

    struct ht_graph_spec changed[] = {base, base, base, base, base};
    changed[0].steps->size[HT_X] = 2.01;
    changed[1].edge[HT_Y] = HT_MIRROR;
    changed[2].missing = HT_FILL;
    changed[3].origin[HT_X] = 1;
    changed[4].has_dtype = true;
    for (int i = 0; i < HT_COUNT(changed); i++)
        assert_true(compute_digest(&changed[i], float32) != digest);
    const struct ht_value_encoding encodings[] = {{.dtype = HT_I16},
                                                  {.dtype = HT_F32, .packed = true, .scale = 2},
                                                  {.dtype = HT_F32, .nodata_count = 1},
                                                  {.dtype = HT_F32, .has_range = true}};
    for (int i = 0; i < HT_COUNT(encodings); i++)
        assert_true(compute_digest(&base, encodings[i]) != digest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_diamond_reads_bounding_region_of_its_branches),
        cmocka_unit_test(test_two_outputs_differ_in_shape),
        cmocka_unit_test(test_stencil_after_crop_wraps_at_cropped_edges),
        cmocka_unit_test(test_nested_diamonds_are_evaluated_once),
        cmocka_unit_test(test_random_graphs_on_cpu),
        cmocka_unit_test(test_random_volume_graphs_on_cpu),
        cmocka_unit_test(test_random_graphs_on_gpu),
        cmocka_unit_test(test_invalid_nodes_are_rejected),
        cmocka_unit_test(test_scratch_does_not_grow_with_node_count),
        cmocka_unit_test(test_digest_changes_only_with_the_result),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

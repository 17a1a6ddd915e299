/* The pipeline on a graph whose inputs need different regions and whose outputs differ in shape. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/common/pattern.h"
#include "tests/c/support/simulated.h"

enum { ROWS = 97, COLS = 301, PORTS = 2, FILL = -5 };

/* Output i is a Gaussian filter of input i. The second is packed, and cropped so that some bands
 * miss it. */
static const struct ht_shape input_shape = {1, ROWS, COLS};
static const struct ht_region crops[PORTS] = {{{0, 1}, {0, ROWS}, {0, COLS}},
                                              {{0, 1}, {40, 5}, {7, 280}}};
static const double sigmas[PORTS] = {1, 4};
static const struct ht_value_encoding encodings[PORTS] = {{.dtype = HT_F32},
                                                          {.dtype = HT_I16,
                                                           .packed = true,
                                                           .scale = 0.3,
                                                           .offset = 7,
                                                           .has_fill = true,
                                                           .nodata_count = 1,
                                                           .nodata_values = {{.real = FILL}}}};

static float float_input[ROWS * COLS];
static int16_t integer_input[ROWS * COLS];

struct result {
    float outputs[PORTS][ROWS * COLS];
    struct ht_run_totals totals;
};

static int generate_inputs(void **)
{
    for (int i = 0; i < ROWS * COLS; i++) {
        const double value = 1000 * ht_generate_random_element(1, i, HT_F32);
        float_input[i] = value < 10 ? NAN : (float)value;
        integer_input[i] = (int16_t)(value > 990 ? FILL : value);
    }
    return 0;
}

static void build_graph(struct ht_graph *graph, struct ht_error *err)
{
    const struct ht_graph_spec spec = {.edge = {HT_WRAP, HT_WRAP}};
    for (int i = 0; i < PORTS; i++) {
        const struct ht_step step = {.kind = HT_STEP_GAUSSIAN, .size = {sigmas[i], sigmas[i]}};
        int node = ht_graph_add_input(graph, input_shape, &encodings[i], HT_F32, err);
        node = ht_graph_add_step(graph, node, &spec, &step, false, HT_F32, err);
        const struct ht_node crop = {
            .operation = HT_OP_CROP, .input_count = 1, .inputs = {(uint8_t)node}, .crop = crops[i]};
        ht_graph_add_output(graph, i > 0 ? ht_graph_add_node(graph, crop, err) : node,
                            &encodings[i], err);
    }
    assert_int_equal(ht_graph_finalize(graph, err), HT_OK);
}

static void init_array(struct ht_memory_array *array, void *data, int port, struct ht_shape shape)
{
    struct ht_layout layout;
    struct ht_error err = {};
    assert_int_equal(ht_layout_init(&layout, 2, (int64_t[]){shape.rows, shape.cols}, nullptr, &err),
                     HT_OK);
    ht_memory_array_init(array, data, encodings[port].dtype, &layout, nullptr);
}

/* Nothing is resident, so every view goes through the worker's buffer. */
static void run_pipeline(const struct ht_backend *gpu, int64_t band_rows, struct result *result)
{
    struct ht_error err = {};
    struct ht_graph graph = {};
    struct ht_device_list devices = {};
    struct ht_memory_array inputs[PORTS], outputs[PORTS];
    build_graph(&graph, &err);
    memset(result, 0, sizeof *result);
    for (int i = 0; i < PORTS; i++) {
        init_array(&inputs[i], i == 0 ? (void *)float_input : integer_input, i, input_shape);
        init_array(&outputs[i], result->outputs[i], i, ht_region_get_shape(crops[i]));
        outputs[i].sink.map_region = nullptr;
    }
    ht_resolve_devices(gpu ? "cuda:0" : "cpu", (struct ht_gpu_partition){gpu, 0, 1}, &devices,
                       &err);
    const struct ht_plan_request request = {
        .graph = &graph,
        .domain = crops[0],
        .inputs = {inputs[0].source.storage, inputs[1].source.storage},
        .output = outputs[0].sink.storage,
        .thread_count = 2,
        .gpu_count = devices.gpu_count,
        .get_thread_bytes = ht_pipeline_get_thread_bytes,
        .available_bytes = (size_t)8 << 30,
        .band_rows = band_rows};
    struct ht_plan plan;
    assert_int_equal(ht_plan_create(&request, &plan, &err), HT_OK);
    const struct ht_pipeline pipeline = {
        .graph = &graph,
        .plan = &plan,
        .sources = (struct ht_source *[]){&inputs[0].source, &inputs[1].source},
        .sinks = {&outputs[0].sink, &outputs[1].sink},
        .devices = &devices,
        .verifies_bands = true,
        .collects_statistics = true};
    struct ht_run_statistics statistics;
    ht_pipeline_run(&pipeline, &statistics, &err);
    assert_string_equal(err.message, "");
    result->totals = statistics.totals;
    ht_run_statistics_release(&statistics);
    ht_graph_release(&graph);
}

static void check_bands_match_whole_array(const struct ht_backend *gpu)
{
    static struct result expected, actual;
    run_pipeline(nullptr, ROWS, &expected);
    run_pipeline(gpu, 6, &actual);
    assert_memory_equal(actual.outputs, expected.outputs, sizeof expected.outputs);
    assert_memory_equal(actual.totals.output_statistics, expected.totals.output_statistics,
                        sizeof expected.totals.output_statistics);
    for (int i = 0; i < PORTS; i++) {
        const struct ht_band_statistics *statistics = &actual.totals.output_statistics[i];
        assert_true(statistics->missing_output_count > 0);
        assert_int_equal(statistics->valid_count + statistics->missing_output_count,
                         ht_region_count_elements(crops[i]));
    }
    assert_int_equal(actual.totals.bytes_written,
                     4 * ROWS * COLS + 2 * ht_region_count_elements(crops[1]));
    /* Bands that miss the crop read nothing of the second input. */
    assert_true(actual.totals.bytes_read < (int64_t)(4 * 3 + 2) * ROWS * COLS);
}

static void test_cpu_serves_every_output(void **)
{
    check_bands_match_whole_array(nullptr);
}

static void test_simulated_gpu_serves_every_output(void **)
{
    simulate_gpus(&(struct simulated_gpu){}, 1);
    check_bands_match_whole_array(&simulated_backend);
}

static void test_gpu_serves_every_output(void **)
{
    const struct ht_backend *gpu = ht_get_gpu_backend();
    if (!gpu || gpu->count_devices(&(struct ht_error){}) == 0)
        skip();
    check_bands_match_whole_array(gpu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_cpu_serves_every_output),
                                       cmocka_unit_test(test_simulated_gpu_serves_every_output),
                                       cmocka_unit_test(test_gpu_serves_every_output)};
    return cmocka_run_group_tests(tests, generate_inputs, nullptr);
}

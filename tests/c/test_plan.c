#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/core/hash.h"
#include "kernels/graph/spec.h"
#include "scheduler/pipeline.h"
#include "scheduler/plan/memory.h"
#include "scheduler/plan/time.h"

#define MIB ((size_t)1 << 20)

static struct ht_graph graph;

static struct ht_plan_request make_request(struct ht_shape shape, double sigma, int threads)
{
    const struct ht_graph_spec spec = {
        .step_count = 1, .steps = {{.kind = HT_STEP_GAUSSIAN, .size = {sigma, sigma}}}};
    struct ht_error err = {};
    ht_graph_release(&graph);
    assert_int_equal(ht_graph_build(&spec, shape, false,
                                    &(struct ht_value_encoding){.dtype = HT_F32}, 1, &graph, &err),
                     HT_OK);
    return (struct ht_plan_request){.graph = &graph,
                                    .domain = ht_region_from_shape(shape),
                                    .inputs = {{.block_shape = {1, 1, 1}}},
                                    .output = {.block_shape = {1, 1, 1}},
                                    .thread_count = threads,
                                    .get_thread_bytes = ht_pipeline_get_thread_bytes,
                                    .available_bytes = 128000 * MIB};
}

static struct ht_plan make_plan(struct ht_plan_request request)
{
    struct ht_plan plan;
    struct ht_error err = {};
    ht_plan_create(&request, &plan, &err);
    assert_string_equal(err.message, "");
    return plan;
}

static struct ht_plan plan_square(int64_t side, double sigma, int threads)
{
    return make_plan(make_request((struct ht_shape){1, side, side}, sigma, threads));
}

static void test_memory_does_not_grow_with_array_size(void **)
{
    for (int threads = 2; threads <= 128; threads *= 8) {
        const struct ht_plan baseline = plan_square(32768, 2, threads);
        assert_int_equal(baseline.band.cols, 32768);
        assert_true(baseline.memory_bytes < 900 * MIB);
        assert_true(plan_square(1 << 20, 2, threads).memory_bytes < 900 * MIB);
    }
    assert_true(plan_square(65536, 2, 16).memory_bytes <= plan_square(32768, 2, 16).memory_bytes);
}

/* The planner asks for 2 halos of rows, plus up to 4 with arithmetic intensity, and 8 halos of
 * columns. To fit the default budget it may reduce either to 3. */
static void test_band_size_follows_halo_size(void **)
{
    enum { SIDE = 65536 };
    for (int sigma = 1; sigma <= 1024; sigma *= 2) {
        const int64_t halo = 8 * (int64_t)sigma;
        struct ht_plan_request request = make_request((struct ht_shape){1, SIDE, SIDE}, sigma, 16);
        const int64_t row_halos =
            2 + ht_min((int64_t)ht_plan_estimate_arithmetic_intensity(&request), 4);
        struct ht_plan plan = make_plan(request);
        assert_true(plan.halo.rows == halo && plan.halo.cols == halo);
        assert_in_range(plan.band.rows, ht_min(row_halos, 3) * halo, SIDE);
        assert_in_range(plan.band.cols, sigma <= 32 ? SIDE / 4 : 3 * halo, SIDE);
        assert_int_equal(plan.padded_band.rows, plan.band.rows + halo);
        assert_true(ht_shape_count_elements(plan.padded_band) <
                    1.8 * (double)ht_shape_count_elements(plan.band));

        request.budget_bytes = request.available_bytes * 8;
        plan = make_plan(request);
        assert_in_range(plan.band.rows, row_halos * halo, SIDE);
        assert_in_range(plan.band.cols, 8 * halo, SIDE);
    }
}

static void test_budget_includes_verification_reads(void **)
{
    struct ht_plan_request request = make_request((struct ht_shape){1, 8192, 8192}, 2, 4);
    request.budget_bytes = 64 * MIB;
    request.inputs[0].reference_read_bytes = request.output.reference_read_bytes = 50 * MIB;
    struct ht_plan plan;
    struct ht_error err = {};
    assert_int_equal(ht_plan_create(&request, &plan, &err), HT_USAGE);
    assert_non_null(strstr(err.message, "verification; it needs --memory 101M"));
}

static void test_verification_reuses_encoder_memory(void **)
{
    struct ht_plan_request request = make_request((struct ht_shape){1, 8192, 8192}, 2, 1);
    request.budget_bytes = 64 * MIB;
    request.output.thread_bytes = 30 * MIB;
    request.output.reference_read_bytes = 50 * MIB;
    assert_in_range(make_plan(request).memory_bytes, 50 * MIB, 64 * MIB);
}

/* The second input is read without a halo, and the second output is a quarter of the array. */
static void test_band_bytes_follow_each_input_and_output(void **)
{
    const struct ht_shape shape = {1, 1000, 1000};
    const struct ht_value_encoding bytes = {.dtype = HT_U8}, doubles = {.dtype = HT_F64};
    const struct ht_step box = {.kind = HT_STEP_BOX, .size = {11, 11}};
    struct ht_error err = {};
    ht_graph_release(&graph);
    const int first = ht_graph_add_input(&graph, shape, &bytes, HT_F64, &err);
    const int second = ht_graph_add_input(&graph, shape, &doubles, HT_F64, &err);
    const struct ht_node crop = {.operation = HT_OP_CROP,
                                 .input_count = 1,
                                 .inputs = {second},
                                 .crop = {{0, 1}, {500, 250}, {0, 1000}}};
    ht_graph_add_output(
        &graph,
        ht_graph_add_step(&graph, first, &(struct ht_graph_spec){}, &box, false, HT_F64, &err),
        &doubles, &err);
    ht_graph_add_output(&graph, ht_graph_add_node(&graph, crop, &err), &bytes, &err);
    assert_int_equal(ht_graph_finalize(&graph, &err), HT_OK);
    const struct ht_plan_request request = {.graph = &graph};
    assert_int_equal(ht_plan_get_band_bytes(&request, (struct ht_shape){1, 100, 1000}),
                     1000 * (110 * 1 + 26 * 8 + 100 * 8 + 26 * 1));
}

static void test_small_budget_splits_columns_or_reports_required_size(void **)
{
    struct ht_plan_request request = make_request((struct ht_shape){1, 32768, 1 << 20}, 8, 4);
    request.budget_bytes = 64 * MIB;
    struct ht_plan plan = make_plan(request);
    assert_true(plan.grid.cols > 1 && plan.memory_bytes <= 64 * MIB);

    struct ht_error err = {};
    request.inputs[0] =
        (struct ht_storage){.block_shape = {1, 8192, 8192}, .chunk_bytes = 256 * MIB};
    assert_int_equal(ht_plan_create(&request, &plan, &err), HT_USAGE);
    const char *hint = strstr(err.message, "needs --memory ");
    assert_non_null(hint);
    request.budget_bytes = strtoul(hint + strlen("needs --memory "), nullptr, 10) * MIB;
    assert_in_range(make_plan(request).memory_bytes, 256 * MIB, 300 * MIB);
}

static void test_default_budget_fits_available_memory_and_grows_for_large_chunk(void **)
{
    struct ht_plan_request request = make_request((struct ht_shape){1, 32768, 32768}, 2, 64);
    request.available_bytes = 1024 * MIB;
    assert_true(make_plan(request).memory_bytes <= 512 * MIB);
    request.available_bytes = 16000 * MIB;
    request.inputs[0] =
        (struct ht_storage){.block_shape = {1, 16384, 32768}, .chunk_bytes = 2048 * MIB};
    assert_true(make_plan(request).cache_bytes[0] >= 2048 * MIB);
}

static void test_many_threads_on_small_budget_keep_full_rows(void **)
{
    for (int threads = 16; threads <= 256; threads *= 4) {
        struct ht_plan_request request = make_request((struct ht_shape){1, 8192, 8192}, 2, threads);
        request.output.thread_bytes = 4 * MIB;
        request.budget_bytes = (size_t)threads * 4 * MIB;
        const struct ht_plan plan = make_plan(request);
        assert_true(plan.grid.cols == 1 && plan.worker_count > 1);
    }
}

static void test_bands_are_contiguous_in_any_axis_order(void **)
{
    struct ht_plan_request request = make_request((struct ht_shape){1, 16384, 16384}, 2, 16);
    request.order.is_column_major = true;
    struct ht_plan plan = make_plan(request);
    assert_true(plan.grid.rows == 1 && plan.worker_count == 16);

    request = make_request((struct ht_shape){200, 5000, 500}, 2, 16);
    request.order.inner_frames = 200;
    plan = make_plan(request);
    assert_true(plan.grid.frames == 1 && plan.grid.cols == 1 && plan.worker_count == 16);
}

/* A row of these chunks is larger than the default budget. */
static void test_wide_compressed_arrays_use_all_threads_and_decode_about_once(void **)
{
    for (int64_t side = 512; side <= 2048; side *= 2) {
        struct ht_plan_request request =
            make_request((struct ht_shape){1, 1 << 18, 1 << 19}, 2, 16);
        request.inputs[0] = (struct ht_storage){.block_shape = {1, side, side},
                                                .chunk_bytes = (size_t)(4 * side * side)};
        request.output.block_shape = (struct ht_shape){1, 512, 512};
        const struct ht_plan plan = make_plan(request);
        assert_true(plan.worker_count >= 8 && plan.memory_bytes < 2048 * MIB);
        assert_true(plan.order.strip[HT_GRID_COLS] * plan.band.cols >= 8 * side);
    }
}

static void test_gpus_are_used_only_for_expensive_jobs(void **)
{
    struct ht_plan_request request = make_request((struct ht_shape){1, 32768, 32768}, 2, 16);
    assert_false(ht_plan_should_use_gpus(&request, 0.3));
    request = make_request((struct ht_shape){1, 32768, 32768}, 32, 16);
    assert_true(ht_plan_should_use_gpus(&request, 0.3));
    request = make_request((struct ht_shape){1, 2048, 2048}, 32, 16);
    assert_false(ht_plan_should_use_gpus(&request, 0.3));
}

static int64_t generate_length(uint64_t *seed, int max_bits)
{
    const uint64_t bits = ht_mix64(++*seed);
    return 1 + (int64_t)(bits >> 8 & ((1U << (bits & 255) % (unsigned)(max_bits + 1)) - 1));
}

static struct ht_shape generate_block_shape(uint64_t *seed, struct ht_shape shape)
{
    if (ht_mix64(++*seed) % 2)
        return (struct ht_shape){1, 1, 1};
    return (struct ht_shape){ht_min(generate_length(seed, 3), shape.frames),
                             ht_min(generate_length(seed, 9), shape.rows),
                             ht_min(generate_length(seed, 9), shape.cols)};
}

static void assert_bands_tile_the_array(const struct ht_plan *plan, struct ht_shape block_shape)
{
    int64_t element_count = 0;
    for (int64_t index = 0; index < ht_plan_count_bands(plan); index++) {
        const struct ht_region band = ht_plan_get_band(plan, index);
        assert_int_equal(band.frames.start % block_shape.frames +
                             band.rows.start % block_shape.rows +
                             band.cols.start % block_shape.cols,
                         0);
        assert_int_equal(
            ht_plan_find_band(plan, band.frames.start, band.rows.start, band.cols.start), index);
        assert_int_equal(ht_plan_find_band(plan, ht_interval_get_end(band.frames) - 1,
                                           ht_interval_get_end(band.rows) - 1,
                                           ht_interval_get_end(band.cols) - 1),
                         index);
        element_count += ht_region_count_elements(band);
    }
    assert_int_equal(element_count, ht_region_count_elements(plan->domain));
}

static void test_random_plans_tile_array_within_budget(void **)
{
    uint64_t seed = 0;
    for (int iteration = 0; iteration < 400; iteration++) {
        const struct ht_shape shape = {generate_length(&seed, 6), generate_length(&seed, 15),
                                       generate_length(&seed, 15)};
        const double sigma = (double)generate_length(&seed, 6) / 2;
        struct ht_plan_request request = make_request(shape, sigma, (int)generate_length(&seed, 6));
        request.inputs[0].block_shape = generate_block_shape(&seed, shape);
        request.inputs[0].chunk_bytes =
            (size_t)(iteration % 2 * 4 * ht_shape_count_elements(request.inputs[0].block_shape));
        request.output.block_shape = generate_block_shape(&seed, shape);
        request.order = (struct ht_axis_order){
            iteration % 5 < 2, iteration % 7 < 3 ? shape.frames : 1, iteration % 7 == 0};
        request.gpu_count = iteration % 3;
        request.budget_bytes = (size_t)(47 + generate_length(&seed, 10)) * MIB;
        const struct ht_plan plan = make_plan(request);
        assert_true(plan.memory_bytes <= request.budget_bytes);
        assert_true(plan.worker_count >= 1 && plan.worker_count <= plan.thread_count);
        assert_bands_tile_the_array(&plan, request.output.block_shape);
    }
}

static void test_bands_cover_whole_blocks_of_every_output(void **)
{
    const struct ht_shape shape = {1, 9001, 9001};
    const struct ht_value_encoding floats = {.dtype = HT_F32};
    /* The second output is half as tall, and its width is not a simple fraction. */
    const struct ht_shape second = {1, 4501, 7000};
    struct ht_plan_request request = make_request(shape, 1, 4);
    struct ht_error err = {};
    ht_graph_release(&graph);
    ht_graph_add_output(&graph, ht_graph_add_input(&graph, shape, &floats, HT_F32, &err), &floats,
                        &err);
    ht_graph_add_output(&graph, ht_graph_add_input(&graph, second, &floats, HT_F32, &err), &floats,
                        &err);
    request.inputs[1] = request.inputs[0];
    assert_int_equal(ht_graph_finalize(&graph, &err), HT_OK);
    request.outputs[0].block_shape = (struct ht_shape){1, 24, 100};
    request.outputs[1].block_shape = (struct ht_shape){1, 10, 64};
    const struct ht_plan plan = make_plan(request);
    assert_true(plan.grid.rows > 10);
    assert_bands_tile_the_array(&plan, request.outputs[0].block_shape);
    for (int64_t index = 0; index < ht_plan_count_bands(&plan); index++) {
        const struct ht_region region =
            ht_graph_get_output_region(&graph, 1, ht_plan_get_band(&plan, index));
        assert_true(region.rows.start % 10 == 0 && region.cols.start % 64 == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_memory_does_not_grow_with_array_size),
        cmocka_unit_test(test_band_size_follows_halo_size),
        cmocka_unit_test(test_small_budget_splits_columns_or_reports_required_size),
        cmocka_unit_test(test_default_budget_fits_available_memory_and_grows_for_large_chunk),
        cmocka_unit_test(test_many_threads_on_small_budget_keep_full_rows),
        cmocka_unit_test(test_bands_are_contiguous_in_any_axis_order),
        cmocka_unit_test(test_wide_compressed_arrays_use_all_threads_and_decode_about_once),
        cmocka_unit_test(test_gpus_are_used_only_for_expensive_jobs),
        cmocka_unit_test(test_random_plans_tile_array_within_budget),
        cmocka_unit_test(test_budget_includes_verification_reads),
        cmocka_unit_test(test_verification_reuses_encoder_memory),
        cmocka_unit_test(test_bands_cover_whole_blocks_of_every_output),
        cmocka_unit_test(test_band_bytes_follow_each_input_and_output),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

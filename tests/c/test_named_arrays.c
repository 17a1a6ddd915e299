/* halotile_filter_arrays: expressions on arrays in memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#ifdef HT_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

#include "src/halotile.h"

enum { FRAMES = 3, ROWS = 4, COLS = 6 };

static float stack[FRAMES][ROWS][COLS], result[FRAMES][ROWS][COLS];
static const int64_t shape[] = {FRAMES, ROWS, COLS};
static const struct halotile_array
    source = {.data = stack, .type = HALOTILE_FLOAT32, .rank = 3, .shape = shape},
    target = {.data = result, .type = HALOTILE_FLOAT32, .rank = 3, .shape = shape};

static int fill_stack(void **)
{
    for (int i = 0; i < FRAMES * ROWS * COLS; i++)
        stack[i / (ROWS * COLS)][i / COLS % ROWS][i % COLS] = (float)i;
    return 0;
}

/* `cause` is part of the expected message, or nullptr for success. */
static void evaluate_expression(const char *text, const struct halotile_named_array *inputs,
                                int count, const char *cause)
{
    halotile_job *job = halotile_new();
    halotile_set(job, "expr", text);
    const int status = halotile_filter_arrays(job, &source, inputs, count, &target);
    if (status != (cause ? HALOTILE_USAGE : HALOTILE_OK) ||
        (cause && !strstr(halotile_message(job), cause)))
        fail_msg("%s gives status %d: %s", text, status, halotile_message(job));
    halotile_free(job);
}

static void test_inputs_broadcast_with_any_strides(void **)
{
    uint8_t transposed[COLS][ROWS];
    int16_t gains[FRAMES] = {2, -3, 5};
    double scalar = 0.5;
    for (int i = 0; i < ROWS * COLS; i++)
        transposed[i / ROWS][i % ROWS] = (uint8_t)(7 * i);
    const struct halotile_named_array inputs[] = {
        {"dark",
         {.data = transposed,
          .type = HALOTILE_UINT8,
          .rank = 2,
          .shape = shape + 1,
          .strides = (int64_t[]){1, ROWS}}},
        {"gain",
         {.data = gains, .type = HALOTILE_INT16, .rank = 3, .shape = (int64_t[]){FRAMES, 1, 1}}},
        {"half", {.data = &scalar, .type = HALOTILE_FLOAT64}}};
    evaluate_expression("(x - dark) * gain + half", inputs, 3, nullptr);
    for (int frame = 0; frame < FRAMES; frame++)
        for (int row = 0; row < ROWS; row++)
            for (int col = 0; col < COLS; col++)
                assert_true(result[frame][row][col] ==
                            (stack[frame][row][col] - transposed[col][row]) * gains[frame] + 0.5);
}

static void test_reduction_of_the_source(void **)
{
    evaluate_expression("x - mean(x, axis=0)", nullptr, 0, nullptr);
    for (int frame = 0; frame < FRAMES; frame++)
        assert_true(result[frame][1][2] == (frame - 1) * ROWS * COLS);
}

static void test_wrong_inputs_are_rejected(void **)
{
    struct halotile_array frames = source;
    frames.rank = 1;
    evaluate_expression("a", nullptr, 0, "'a' is not defined");
    evaluate_expression("a", nullptr, 1, "`inputs` must hold");
    evaluate_expression("a", (struct halotile_named_array[]){{"a", frames}}, 1,
                        "does not broadcast");
    evaluate_expression("a", (struct halotile_named_array[]){{"a", target}}, 1, "overlaps");
    evaluate_expression("x", (struct halotile_named_array[]){{"x", source}}, 1, "reserve");
    evaluate_expression("x", (struct halotile_named_array[]){{nullptr, source}}, 1, "cannot name");
    evaluate_expression("a", (struct halotile_named_array[]){{"a", source}, {"a", source}}, 2,
                        "two inputs");
}

static void test_target_has_the_shape_of_the_region(void **)
{
    halotile_job *job = halotile_new();
    halotile_set(job, "expr", "2 * x");
    halotile_set(job, "region", "1:2,1:3,4:");
    assert_int_equal(halotile_filter_array(job, &source, &target), HALOTILE_USAGE);
    assert_non_null(strstr(halotile_message(job), "1x2x2"));
    float part[4];
    const struct halotile_array smaller = {
        .data = part, .type = HALOTILE_FLOAT32, .rank = 3, .shape = (int64_t[]){1, 2, 2}};
    assert_int_equal(halotile_filter_array(job, &source, &smaller), HALOTILE_OK);
    assert_memory_equal(part, ((float[]){68, 70, 80, 82}), sizeof part);
    halotile_free(job);
}

#ifdef HT_HAVE_CUDA
static struct halotile_array upload_array(struct halotile_array array, size_t bytes)
{
    const void *h_data = array.data;
    assert_int_equal(cudaMalloc(&array.data, bytes), cudaSuccess);
    assert_int_equal(cudaMemcpy(array.data, h_data, bytes, cudaMemcpyHostToDevice), cudaSuccess);
    array.on_gpu = 1;
    return array;
}

static int filter_volumes(const char *text, const struct halotile_array *arrays)
{
    halotile_job *job = halotile_new();
    halotile_set(job, "expr", text);
    const int status = halotile_filter_arrays(
        job, &arrays[0], &(struct halotile_named_array){"a", arrays[1]}, 1, &arrays[2]);
    halotile_free(job);
    return status;
}

/* No view has the strides of an input that is repeated along only one of two frame axes. */
static void test_gpu_arrays_give_the_bits_of_host_arrays(void **)
{
    static const int64_t volumes[] = {FRAMES, 2, ROWS / 2, COLS},
                         input_shapes[][4] = {
                             {1, 2, ROWS / 2, COLS}, {FRAMES, 1, 1, 1}, {1, 1, ROWS / 2, 1}};
    static const char *const texts[] = {"log(x + 1) - box(a, 3)", "max(x * a, (3, 3, 3))"};
    int device_count = 0;
    if (cudaGetDeviceCount(&device_count) != cudaSuccess || device_count == 0)
        skip();
    for (int i = 0; i < 6; i++) {
        const struct halotile_array host[] = {
            {.data = stack, .type = HALOTILE_FLOAT32, .rank = 4, .shape = volumes},
            {.data = stack[1], .type = HALOTILE_FLOAT32, .rank = 4, .shape = input_shapes[i / 2]},
            {.data = result, .type = HALOTILE_FLOAT32, .rank = 4, .shape = volumes}};
        const struct halotile_array device[] = {upload_array(host[0], sizeof stack),
                                                upload_array(host[1], sizeof stack[1]),
                                                upload_array(host[2], sizeof result)};
        assert_int_equal(filter_volumes(texts[i % 2], host), HALOTILE_OK);
        assert_int_equal(filter_volumes(texts[i % 2], device), HALOTILE_OK);
        typeof(result) downloaded;
        assert_int_equal(
            cudaMemcpy(downloaded, device[2].data, sizeof result, cudaMemcpyDeviceToHost),
            cudaSuccess);
        assert_memory_equal(downloaded, result, sizeof result);
        assert_int_equal(filter_volumes("x - mean(a)", device), HALOTILE_USAGE);
        for (int k = 0; k < 3; k++)
            cudaFree(device[k].data);
    }
}
#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_inputs_broadcast_with_any_strides),
        cmocka_unit_test(test_reduction_of_the_source),
#ifdef HT_HAVE_CUDA
        cmocka_unit_test(test_gpu_arrays_give_the_bits_of_host_arrays),
#endif
        cmocka_unit_test(test_wrong_inputs_are_rejected),
        cmocka_unit_test(test_target_has_the_shape_of_the_region)};
    return cmocka_run_group_tests(tests, fill_stack, nullptr);
}

/* The public header, used as a C program would use it. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "src/halotile.h"

enum { ROWS = 600, COLS = 500, ELEMENT_COUNT = ROWS * COLS, THREAD_COUNT = 4 };

static const int64_t SHAPE[] = {ROWS, COLS};
static float image[ROWS][COLS], result[ROWS][COLS];

static struct halotile_array make_array(void *elements)
{
    return (struct halotile_array){elements, HALOTILE_FLOAT32, 2, SHAPE, nullptr, 0, nullptr};
}

static halotile_job *create_job(const char *name, const char *value)
{
    halotile_job *job = halotile_new();
    halotile_set(job, name, value);
    return job;
}

static int filter_image(halotile_job *job, void *elements)
{
    const struct halotile_array source = make_array(image), target = make_array(elements);
    return halotile_filter_array(job, &source, &target);
}

/* The image rises along both axes, so a 3 x 3 maximum is the neighbour below and to the right. */
static int count_wrong_maxima(const float *elements)
{
    int wrong_count = 0;
    for (int y = 0; y < ROWS; y++)
        for (int x = 0; x < COLS; x++)
            wrong_count += elements[y * COLS + x] != image[y + (y < ROWS - 1)][x + (x < COLS - 1)];
    return wrong_count;
}

static int fill_image(void **state)
{
    (void)state;
    for (int y = 0; y < ROWS; y++)
        for (int x = 0; x < COLS; x++)
            image[y][x] = (float)(y * COLS + x);
    return 0;
}

static void test_job_serves_many_runs(void **state)
{
    (void)state;
    halotile_job *job = create_job("max", "3");
    for (int run = 0; run < 2; run++) {
        memset(result, 0, sizeof result);
        assert_int_equal(filter_image(job, result), HALOTILE_OK);
        assert_int_equal(count_wrong_maxima(result[0]), 0);
    }
    assert_int_equal(halotile_result_type(job, HALOTILE_INT16), HALOTILE_INT16);
    halotile_set(job, "gaussian", "1");
    assert_int_equal(halotile_result_type(job, HALOTILE_INT16), HALOTILE_FLOAT32);
    assert_int_equal(halotile_result_type(job, 99), -1);
    halotile_free(job);
}

static void test_strides_and_dtypes_are_applied(void **state)
{
    (void)state;
    uint8_t columns[3][2] = {{1, 10}, {2, 20}, {4, 40}};
    int16_t strided[2][6] = {{0}};
    const int64_t shape[] = {2, 3}, transposed[] = {1, 2}, backwards[] = {-12, 4};
    const struct halotile_array source = {columns, HALOTILE_UINT8, 2, shape, transposed,
                                          0,       nullptr};
    const struct halotile_array target = {strided[1], HALOTILE_INT16, 2, shape, backwards,
                                          0,          nullptr};
    halotile_job *job = halotile_new();
    halotile_set_weights(job, "taps-x", (const double[]){-1, -1, -1}, 1, 3);
    assert_int_equal(halotile_filter_array(job, &source, &target), HALOTILE_OK);
    const int16_t expected[2][6] = {{-40, 0, -70, 0, -100, 0}, {-4, 0, -7, 0, -10, 0}};
    assert_memory_equal(strided, expected, sizeof expected);
    halotile_free(job);
}

static void test_invalid_arrays_are_rejected(void **state)
{
    (void)state;
    struct halotile_array targets[8];
    for (int i = 0; i < 8; i++)
        targets[i] = make_array(result);
    targets[0].data = nullptr;
    targets[1].data = image[1];
    targets[2].type = 99;
    targets[3].rank = 1;
    targets[4].rank = HALOTILE_MAX_RANK + 1;
    targets[5].shape = (const int64_t[]){COLS, ROWS};
    targets[6].shape = nullptr;
    targets[7].on_gpu = 1;

    const struct halotile_array source = make_array(image);
    halotile_job *job = create_job("box", "3");
    for (int i = 0; i < 8; i++) {
        assert_int_equal(halotile_filter_array(job, &source, &targets[i]), HALOTILE_USAGE);
        assert_string_not_equal(halotile_message(job), "");
    }
    assert_int_equal(filter_image(job, result), HALOTILE_OK);
    halotile_free(job);
}

static void test_invalid_setting_fails_every_run(void **state)
{
    (void)state;
    halotile_job *job = halotile_new();
    assert_int_equal(halotile_set(job, "gaussian", "-1"), HALOTILE_USAGE);
    halotile_set(job, "box", "3");
    for (int run = 0; run < 2; run++) {
        assert_int_equal(filter_image(job, result), HALOTILE_USAGE);
        assert_non_null(strstr(halotile_message(job), "gaussian"));
    }
    halotile_free(job);
}

static void test_null_arguments_are_usage_errors(void **state)
{
    (void)state;
    const struct halotile_array source = make_array(image);
    halotile_job *filter = create_job("box", "3"), *plain = halotile_new();
    const int statuses[] = {
        halotile_set(nullptr, "box", "3"),
        halotile_set_once(nullptr, "box", "3"),
        halotile_set_weights(nullptr, "taps", (const double[]){1}, 1, 1),
        halotile_filter_file(nullptr, "in.h5", "out.h5"),
        halotile_filter_file(filter, nullptr, "out.h5"),
        halotile_filter_file(filter, "in.h5", nullptr),
        halotile_sum(nullptr, (const char *[]){"a.h5", "b.h5"}, 2, "out.h5"),
        halotile_sum(plain, nullptr, 2, "out.h5"),
        halotile_sum(plain, (const char *[]){nullptr, nullptr}, 2, "out.h5"),
        halotile_generate(nullptr, "random", "out.h5"),
        halotile_generate(plain, nullptr, "out.h5"),
        halotile_generate(plain, "random", nullptr),
        halotile_preview(nullptr, "in.h5", "out.png"),
        halotile_preview(plain, nullptr, "out.png"),
        halotile_preview(plain, "in.h5", nullptr),
        halotile_verify(nullptr, "out.h5"),
        halotile_verify(plain, nullptr),
        halotile_join(nullptr, "out.h5"),
        halotile_join(plain, nullptr),
        halotile_info(nullptr, nullptr),
        halotile_bench(nullptr, "blur"),
        halotile_filter_array(nullptr, &source, &source),
        halotile_filter_array(filter, nullptr, &source),
        halotile_filter_array(filter, &source, nullptr),
    };
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        assert_int_equal(statuses[i], HALOTILE_USAGE);
    assert_int_equal(halotile_set_weights(filter, "taps", nullptr, 1, 1), HALOTILE_USAGE);
    halotile_set_team(plain, nullptr);
    assert_int_equal(halotile_info(plain, nullptr), HALOTILE_USAGE);
    halotile_free(plain);
    halotile_free(filter);

    halotile_job *unnamed = create_job(nullptr, nullptr);
    assert_int_equal(filter_image(unnamed, result), HALOTILE_USAGE);
    halotile_free(unnamed);
    halotile_set_team(nullptr, nullptr);
    halotile_on_progress(nullptr, nullptr, nullptr);
    halotile_cancel(nullptr);
    halotile_free(nullptr);
    assert_int_equal(halotile_result_type(nullptr, HALOTILE_UINT8), -1);
    assert_false(halotile_saved_progress(nullptr));
    assert_string_equal(halotile_report(nullptr), "{}");
    assert_string_not_equal(halotile_message(nullptr), "");
}

static void test_set_replaces_and_set_once_rejects_other_value(void **state)
{
    (void)state;
    halotile_job *job = create_job("max", "3");
    for (int i = 0; i < 100; i++) {
        assert_int_equal(halotile_set(job, "edge", "constant=1e9"), HALOTILE_OK);
        assert_int_equal(halotile_set(job, "edge", "nearest"), HALOTILE_OK);
    }
    assert_int_equal(halotile_set_once(job, "edge", "nearest,nearest"), HALOTILE_OK);
    assert_int_equal(filter_image(job, result), HALOTILE_OK);
    assert_int_equal(count_wrong_maxima(result[0]), 0);
    assert_int_equal(halotile_set_once(job, "edge", "wrap"), HALOTILE_USAGE);
    halotile_free(job);
}

static void test_array_call_rejects_options_without_effect(void **state)
{
    (void)state;
    const char *const options[][2] = {{"compress", "gzip"}, {"force", nullptr}, {"verify", "all"},
                                      {"convention", "cf"}, {"dtype", "int16"}, {"fill-value", "0"},
                                      {"axes", "y,x"},      {"truncate", "3"},  {"seed", "1"}};
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        halotile_job *job = create_job("box", "3");
        assert_int_equal(halotile_set(job, options[i][0], options[i][1]), HALOTILE_OK);
        assert_int_equal(filter_image(job, result), HALOTILE_USAGE);
        assert_non_null(strstr(halotile_message(job), options[i][0]));
        halotile_free(job);
    }
}

static void test_array_call_applies_nodata_and_packing(void **state)
{
    (void)state;
    int16_t stored[] = {1, 2, 3, 4}, output[4];
    const int64_t shape[] = {4};
    const struct halotile_array source = {stored, HALOTILE_INT16, 1, shape, nullptr, 0, nullptr};
    const struct halotile_array target = {output, HALOTILE_INT16, 1, shape, nullptr, 0, nullptr};
    halotile_job *job = create_job("max", "1");
    halotile_set(job, "nodata", "1");
    halotile_set(job, "nodata", "3");
    halotile_set(job, "packing", "10,100");
    assert_int_equal(halotile_result_type(job, HALOTILE_INT16), HALOTILE_FLOAT32);
    assert_int_equal(halotile_filter_array(job, &source, &target), HALOTILE_OK);
    assert_memory_equal(output, ((const int16_t[]){1, 120, 1, 140}), sizeof output);
    halotile_set(job, "pack", "0.5");
    assert_int_equal(halotile_filter_array(job, &source, &target), HALOTILE_OK);
    assert_memory_equal(output, ((const int16_t[]){1, 240, 1, 280}), sizeof output);
    halotile_free(job);
}

static void test_oversized_mask_names_mask_limit(void **state)
{
    (void)state;
    static const double weights[100 * 100];
    halotile_job *job = halotile_new();
    assert_int_equal(halotile_set_weights(job, "mask", weights, 100, 100), HALOTILE_USAGE);
    assert_non_null(strstr(halotile_message(job), "63 x 63"));
    halotile_free(job);
}

struct observer {
    halotile_job *job_to_cancel;
    int64_t done, total;
    int call_count, decrease_count;
};

static void record_progress(void *user, int64_t done, int64_t total)
{
    struct observer *observer = user;
    observer->call_count++;
    observer->decrease_count += done < observer->done;
    observer->done = done;
    observer->total = total;
    if (observer->job_to_cancel)
        halotile_cancel(observer->job_to_cancel);
}

static void test_progress_increases_to_total(void **state)
{
    (void)state;
    struct observer observer = {};
    halotile_job *job = create_job("box", "3");
    halotile_set(job, "band-rows", "50");
    halotile_on_progress(job, record_progress, &observer);
    assert_int_equal(filter_image(job, result), HALOTILE_OK);
    assert_true(observer.call_count > 1);
    assert_int_equal(observer.decrease_count, 0);
    assert_int_equal(observer.done, ELEMENT_COUNT);
    assert_int_equal(observer.total, ELEMENT_COUNT);
    halotile_free(job);
}

static void test_cancel_stops_one_run(void **state)
{
    (void)state;
    halotile_job *job = create_job("max", "3");
    halotile_cancel(job);
    assert_int_equal(filter_image(job, result), HALOTILE_STOPPED);
    assert_int_equal(filter_image(job, result), HALOTILE_OK);
    assert_int_equal(count_wrong_maxima(result[0]), 0);
    halotile_free(job);
}

static void test_cancelled_file_run_resumes(void **state)
{
    (void)state;
    char directory[] = "/tmp/halotile-api-XXXXXX";
    assert_non_null(mkdtemp(directory));
    assert_int_equal(chdir(directory), 0);
    halotile_job *generator = create_job("shape", "600x500"), *job = create_job("gaussian", "2");
    assert_int_equal(halotile_generate(generator, "random", "in.h5"), HALOTILE_OK);

    struct observer observer = {.job_to_cancel = job};
    halotile_set(job, "band-rows", "20");
    halotile_set(job, "threads", "1");
    halotile_on_progress(job, record_progress, &observer);
    assert_int_equal(halotile_filter_file(job, "in.h5", "out.h5"), HALOTILE_STOPPED);
    assert_true(observer.done < ELEMENT_COUNT);
    assert_true(halotile_saved_progress(job));
    assert_int_not_equal(access("out.h5", F_OK), 0);

    halotile_cancel(job);
    assert_int_equal(halotile_filter_file(job, "in.h5", "out.h5"), HALOTILE_STOPPED);
    assert_false(halotile_saved_progress(job));

    halotile_on_progress(job, nullptr, nullptr);
    assert_int_equal(halotile_filter_file(job, "in.h5", "out.h5"), HALOTILE_OK);
    assert_non_null(strstr(halotile_report(job), "\"verified\""));
    assert_null(strstr(halotile_report(job), "\"cells_resumed\": 0"));
    assert_false(halotile_saved_progress(job));

    halotile_set(job, "no-resume", nullptr);
    halotile_on_progress(job, record_progress, &observer);
    assert_int_equal(halotile_filter_file(job, "in.h5", "other.h5"), HALOTILE_STOPPED);
    assert_false(halotile_saved_progress(job));
    assert_int_equal(unlink("in.h5") | unlink("out.h5") | rmdir(directory), 0);
    halotile_free(job);
    halotile_free(generator);
}

static void *filter_in_thread(void *failure_count)
{
    float *elements = malloc(sizeof result);
    for (int run = 0; run < 5; run++) {
        halotile_job *job = create_job("max", "3");
        *(int *)failure_count +=
            filter_image(job, elements) != HALOTILE_OK || count_wrong_maxima(elements);
        halotile_free(job);
    }
    free(elements);
    return nullptr;
}

static void test_jobs_run_in_several_threads(void **state)
{
    (void)state;
    pthread_t threads[THREAD_COUNT];
    int failure_count[THREAD_COUNT] = {};
    for (int i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_create(&threads[i], nullptr, filter_in_thread, &failure_count[i]),
                         0);
    for (int i = 0; i < THREAD_COUNT; i++) {
        assert_int_equal(pthread_join(threads[i], nullptr), 0);
        assert_int_equal(failure_count[i], 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_job_serves_many_runs),
        cmocka_unit_test(test_strides_and_dtypes_are_applied),
        cmocka_unit_test(test_invalid_arrays_are_rejected),
        cmocka_unit_test(test_invalid_setting_fails_every_run),
        cmocka_unit_test(test_null_arguments_are_usage_errors),
        cmocka_unit_test(test_set_replaces_and_set_once_rejects_other_value),
        cmocka_unit_test(test_array_call_rejects_options_without_effect),
        cmocka_unit_test(test_array_call_applies_nodata_and_packing),
        cmocka_unit_test(test_oversized_mask_names_mask_limit),
        cmocka_unit_test(test_progress_increases_to_total),
        cmocka_unit_test(test_cancel_stops_one_run),
        cmocka_unit_test(test_jobs_run_in_several_threads),
        cmocka_unit_test(test_cancelled_file_run_resumes),
    };
    return cmocka_run_group_tests(tests, fill_image, nullptr);
}

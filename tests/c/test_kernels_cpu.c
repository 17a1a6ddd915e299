/* Properties of the CPU backend other than its results: threads, cancellation and memory. */
#include <fenv.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "kernels/cpu/isa.h"
#include "src/halotile.h"
#include "tests/c/support/guarded.h"
#include "tests/c/support/kernel_case.h"

struct job {
    struct ht_graph graph;
    struct guarded input;
    bool (*is_interrupted)(void *user);
    void *user;
};

struct result {
    const struct job *job;
    struct guarded output;
    struct ht_error err;
    int status;
};

static struct ht_graph build_graph(struct kernel_case *kernel_case)
{
    struct ht_graph graph;
    struct ht_error err = {};
    assert_int_equal(ht_graph_build(&kernel_case->spec, kernel_case->shape, false,
                                    kernel_case->encodings, 1, &graph, &err),
                     HT_OK);
    return graph;
}

static struct job create_job(struct kernel_case *kernel_case)
{
    const struct job job = {.graph = build_graph(kernel_case),
                            .input =
                                guarded_create(kernel_case->encodings->dtype,
                                               ht_region_from_shape(kernel_case->shape), nullptr)};
    kernel_case_fill_input(kernel_case, 0, &job.input.view);
    kernel_case_release(kernel_case);
    return job;
}

static void release_job(struct job *job)
{
    guarded_release(&job->input);
    ht_graph_release(&job->graph);
}

static struct result run_job(const struct job *job)
{
    struct result result = {job, .output = guarded_create(job->graph.outputs[0].encoding.dtype,
                                                          job->input.view.region, nullptr)};
    const struct ht_work work = {.inputs = &job->input.view,
                                 .output = result.output.view,
                                 .is_interrupted = job->is_interrupted,
                                 .user = job->user};
    void *slot;
    result.status = ht_cpu_backend.open_slot(0, &job->graph, job->graph.shape, &slot, &result.err);
    if (result.status == HT_OK) {
        result.status = ht_cpu_backend.submit_band(slot, &work, &result.err);
        ht_cpu_backend.close_slot(slot);
    }
    return result;
}

/* Releases `actual`. */
static void assert_same_output(struct result *actual, const struct result *expected)
{
    assert_int_equal(actual->status, HT_OK);
    assert_true(memcmp(actual->output.memory, expected->output.memory, actual->output.bytes) == 0);
    guarded_release(&actual->output);
}

static void run_gaussian(int64_t rows, int64_t cols, void *in, void *out)
{
    const int64_t shape[] = {rows, cols};
    const struct halotile_array source = {in, HALOTILE_FLOAT32, 2, .shape = shape};
    const struct halotile_array target = {out, HALOTILE_FLOAT32, 2, .shape = shape};
    halotile_job *job = halotile_new();
    assert_int_equal(halotile_set(job, "gaussian", "1"), HALOTILE_OK);
    assert_int_equal(halotile_filter_array(job, &source, &target), HALOTILE_OK);
    halotile_free(job);
}

static void test_caller_floating_point_modes_are_ignored(void **)
{
    enum { ROWS = 40, COLS = 100 };
    static float input[ROWS * COLS], expected[ROWS * COLS], actual[ROWS * COLS];
    for (int i = 0; i < ROWS * COLS; i++)
        input[i] = (float)(i * i % 997) * (i < ROWS * COLS / 2 ? 0x1p-140F : 1);
    run_gaussian(ROWS, COLS, input, expected);

    fesetround(FE_UPWARD);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
    run_gaussian(ROWS, COLS, input, actual);
    const int rounding_after = fegetround();
    fesetenv(FE_DFL_ENV);

    assert_int_equal(rounding_after, FE_UPWARD);
    assert_memory_equal(actual, expected, sizeof expected);
}

static void *run_job_in_team(void *argument)
{
    struct result *result = argument;
#pragma omp parallel num_threads(3)
#pragma omp single
    *result = run_job(result->job);
    return nullptr;
}

static void test_several_openmp_teams_run_concurrently(void **)
{
    enum { TEAMS = 4 };
    struct kernel_case kernel_case = kernel_case_create(2, HT_U16, (struct ht_shape){1, 500, 2100});
    kernel_case_add_step(&kernel_case, HT_STEP_MEDIAN, 3, 3);
    kernel_case_add_step(&kernel_case, HT_STEP_GAUSSIAN, 17, 17);
    struct job job = create_job(&kernel_case);
    struct result expected = run_job(&job), results[TEAMS];
    pthread_t threads[TEAMS];
    for (int i = 0; i < TEAMS; i++) {
        results[i].job = &job;
        assert_int_equal(pthread_create(&threads[i], nullptr, run_job_in_team, &results[i]), 0);
    }
    for (int i = 0; i < TEAMS; i++) {
        assert_int_equal(pthread_join(threads[i], nullptr), 0);
        assert_same_output(&results[i], &expected);
    }
    guarded_release(&expected.output);
    release_job(&job);
}

static bool stop_at_second_poll(void *poll_count)
{
    return ++*(int *)poll_count >= 2;
}

/* The array is one block, so the second poll comes from inside a kernel. */
static void test_long_pass_polls_for_cancellation(void **)
{
    static const struct {
        enum ht_step_kind kind;
        int size;
    } steps[] = {
        {HT_STEP_TAPS, 4001}, {HT_STEP_MASK, 63}, {HT_STEP_MEDIAN, 15}, {HT_STEP_MAX, 2001}};
    for (int i = 0; i < HT_COUNT(steps); i++) {
        struct kernel_case kernel_case =
            kernel_case_create(3, HT_F32, (struct ht_shape){1, 400, 256});
        kernel_case_add_step(&kernel_case, steps[i].kind, steps[i].size, steps[i].size);
        struct job job = create_job(&kernel_case);
        int poll_count = 0;
        job.is_interrupted = stop_at_second_poll;
        job.user = &poll_count;
        struct result result = run_job(&job);
        assert_int_equal(result.status, HT_STOPPED);
        assert_int_equal(ht_get_status(&result.err), HT_OK);
        assert_int_equal(poll_count, 2);
        guarded_release(&result.output);
        release_job(&job);
    }
}

/* Releases `kernel_case`. */
static size_t get_thread_bytes(struct kernel_case *kernel_case)
{
    struct ht_graph graph = build_graph(kernel_case);
    const struct ht_shape band = {1, ht_max(4096, (1 << 20) / kernel_case->shape.cols),
                                  kernel_case->shape.cols};
    const size_t bytes = ht_cpu_backend.get_thread_bytes(&graph, band);
    ht_graph_release(&graph);
    kernel_case_release(kernel_case);
    return bytes;
}

static size_t get_step_thread_bytes(enum ht_dtype dtype, enum ht_step_kind kind, int size)
{
    struct kernel_case kernel_case =
        kernel_case_create(4, dtype, (struct ht_shape){1, 1 << 20, 1 << 20});
    kernel_case_add_step(&kernel_case, kind, size, size);
    return get_thread_bytes(&kernel_case);
}

static void test_thread_memory_is_bounded_for_any_band(void **)
{
    static const enum ht_step_kind kinds[] = {HT_STEP_GAUSSIAN, HT_STEP_BOX, HT_STEP_MAX};
    for (int i = 0; i < HT_COUNT(kinds); i++) {
        assert_in_range(get_step_thread_bytes(HT_F32, kinds[i], 17), 1, 1 << 20);
        assert_in_range(get_step_thread_bytes(HT_U16, kinds[i], 257), 1, 8 << 20);
        assert_in_range(get_step_thread_bytes(HT_F64, kinds[i], HT_MAX_WINDOW), 1, 48 << 20);
    }
}

static void test_thread_memory_is_bounded_for_narrow_arrays(void **)
{
    for (int cols = 1; cols <= 128; cols *= 2)
        for (int size = 17; size <= HT_MAX_WINDOW; size = 2 * size - 1) {
            struct kernel_case kernel_case =
                kernel_case_create(4, HT_F32, (struct ht_shape){1, 1 << 20, cols});
            kernel_case_add_step(&kernel_case, HT_STEP_GAUSSIAN, size, size);
            assert_in_range(get_thread_bytes(&kernel_case), 1, 48 << 20);
        }
}

static void test_fused_conversions_need_no_scratch(void **)
{
    struct kernel_case kernel_case =
        kernel_case_create(4, HT_I16, (struct ht_shape){1, 1 << 20, 1 << 20});
    kernel_case_add_step(&kernel_case, HT_STEP_GAUSSIAN, 17, 17);
    kernel_case.encodings->nodata_count = 1;
    kernel_case.spec.has_dtype = true;
    kernel_case.spec.dtype = HT_U8;
    assert_int_equal(get_thread_bytes(&kernel_case),
                     get_step_thread_bytes(HT_F32, HT_STEP_GAUSSIAN, 17));
}

static void test_environment_limits_instruction_set(void **)
{
    struct ht_device_info info;
    struct ht_error err = {};
    for (enum ht_isa isa = HT_BASELINE; isa < HT_ISA_COUNT && ht_isa_get_kernels(isa); isa++) {
        setenv("HALOTILE_ISA", ht_isa_get_name(isa), 1);
        assert_int_equal(ht_cpu_backend.describe_device(0, &info, &err), HT_OK);
        assert_string_equal(info.name, ht_isa_get_name(isa));
    }
    setenv("HALOTILE_ISA", "avx3", 1);
    assert_int_equal(ht_cpu_backend.describe_device(0, &info, &err), HT_USAGE);
    assert_non_null(strstr(err.message, "HALOTILE_ISA=avx3"));
    unsetenv("HALOTILE_ISA");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_caller_floating_point_modes_are_ignored),
        cmocka_unit_test(test_several_openmp_teams_run_concurrently),
        cmocka_unit_test(test_long_pass_polls_for_cancellation),
        cmocka_unit_test(test_thread_memory_is_bounded_for_any_band),
        cmocka_unit_test(test_thread_memory_is_bounded_for_narrow_arrays),
        cmocka_unit_test(test_fused_conversions_need_no_scratch),
        cmocka_unit_test(test_environment_limits_instruction_set)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

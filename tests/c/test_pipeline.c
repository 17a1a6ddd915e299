/* The scheduler on simulated GPUs: load distribution, failover, and fault detection. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/common/pattern.h"
#include "scheduler/verify/verify.h"
#include "tests/c/support/simulated.h"

enum { ROWS = 401, COLS = 257, BAND_ROWS = 8, BANDS = (ROWS + BAND_ROWS - 1) / BAND_ROWS };

static float expected[ROWS * COLS];
static struct ht_band_statistics expected_statistics;
static struct ht_source original_source;
static struct ht_sink original_sink;

static int set_up(void **state)
{
    struct pipeline_fixture *fixture = *state = pipeline_fixture_create(ROWS, COLS, 3, HT_WRAP);
    const int status = pipeline_fixture_run(fixture, "cpu", 1, ROWS);
    memcpy(expected, fixture->out.data, sizeof expected);
    expected_statistics = fixture->statistics.totals.output_statistics[0];
    original_source = fixture->in.source;
    original_sink = fixture->out.sink;
    return status || expected_statistics.valid_count != ROWS * COLS;
}

static int tear_down(void **state)
{
    pipeline_fixture_free(*state);
    return count_simulated_resources();
}

static void assert_correct_result(const struct pipeline_fixture *fixture)
{
    int64_t band_count = 0;
    for (int i = 0; i < fixture->statistics.device_count; i++)
        band_count += fixture->statistics.devices[i].band_count;
    assert_string_equal(fixture->error.message, "");
    assert_int_equal(band_count, ht_plan_count_bands(&fixture->plan));
    assert_memory_equal(fixture->out.data, expected, sizeof expected);
    assert_memory_equal(fixture->statistics.totals.output_statistics, &expected_statistics,
                        sizeof expected_statistics);
}

static void assert_error(const struct pipeline_fixture *fixture, int status, const char *substring)
{
    assert_int_equal(ht_get_status(&fixture->error), status);
    if (!strstr(fixture->error.message, substring))
        fail_msg("'%s' lacks '%s'", fixture->error.message, substring);
}

static void test_every_gpu_gets_bands_with_two_in_flight(void **state)
{
    struct pipeline_fixture *fixture = *state;
    struct simulated_gpu gpus[SIMULATED_GPUS];
    for (int count = 1; count <= SIMULATED_GPUS; count++) {
        gpus[count - 1] =
            (struct simulated_gpu){.band_seconds = 2e-3 * count, .jitter_seconds = 5e-3};
        gpus[0].initial_band_count = count == 1 ? 2 : 0;
        simulate_gpus(gpus, count);
        pipeline_fixture_run(fixture, "cuda", 1 + count % 3, BAND_ROWS);
        assert_correct_result(fixture);
        assert_true(fixture->plan.worker_count >= 2 * count);
        for (int i = 0; i < count; i++)
            assert_true(fixture->statistics.devices[i].band_count > 0);
        assert_true(count > 1 || get_peak_bands_in_flight(0) >= 2);
    }
}

static void test_every_listed_device_gets_bands(void **state)
{
    struct pipeline_fixture *fixture = *state;
    simulate_gpus(&(struct simulated_gpu){.band_seconds = 1e-3}, 1);
    pipeline_fixture_run(fixture, "cuda:0,cuda:0,cpu", 2, BAND_ROWS);
    assert_correct_result(fixture);
    for (int i = 0; i < 3; i++)
        assert_true(fixture->statistics.devices[i].band_count > 0);
}

static void test_bands_of_failed_gpus_are_resubmitted(void **state)
{
    struct pipeline_fixture *fixture = *state;
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct simulated_gpu gpus[SIMULATED_GPUS];
        const int count = 1 + (int)(seed % SIMULATED_GPUS);
        for (int i = 0; i < count; i++) {
            const uint64_t bits = ht_mix64(seed * 16 + (uint64_t)i);
            gpus[i] = (struct simulated_gpu){.jitter_seconds = 1e-3,
                                             .fault = (enum device_fault)(bits % FAILS_FATALLY),
                                             .good_band_count = (int)(bits >> 32 & 3)};
        }
        if (seed % 2)
            gpus[count - 1].fault = NO_FAULT;
        simulate_gpus(gpus, count);
        pipeline_fixture_run(fixture, seed % 2 ? "cuda" : "cuda,cpu", 2, BAND_ROWS);
        assert_correct_result(fixture);
    }
}

static void test_statistics_name_a_failed_gpu(void **state)
{
    struct pipeline_fixture *fixture = *state;
    simulate_gpus((struct simulated_gpu[]){{.fault = FAILS_WHILE_COMPUTING},
                                           {.fault = HAS_MEMORY_FOR_ONE_SLOT}},
                  2);
    pipeline_fixture_run(fixture, "cuda", 2, BAND_ROWS);
    assert_correct_result(fixture);
    assert_string_equal(fixture->statistics.devices[0].failure, "simulated fault");
    assert_string_equal(fixture->statistics.devices[1].failure, "");
}

static void test_fatal_error_retires_every_gpu_and_the_cpu_finishes(void **state)
{
    struct pipeline_fixture *fixture = *state;
    simulate_gpus((struct simulated_gpu[3]){{.fault = FAILS_FATALLY}}, 3);
    pipeline_fixture_run(fixture, "cuda,cpu", 2, BAND_ROWS);
    assert_correct_result(fixture);
    for (int i = 0; i < 3; i++)
        assert_string_equal(fixture->statistics.devices[i].failure, "simulated fault");
    assert_string_equal(fixture->statistics.devices[3].failure, "");

    simulate_gpus((struct simulated_gpu[3]){{.fault = FAILS_FATALLY}}, 3);
    pipeline_fixture_run(fixture, "cuda", 2, BAND_ROWS);
    assert_error(fixture, HT_FAILED, "no other device is left: simulated fault");
}

static void test_failure_of_every_device_is_an_error(void **state)
{
    struct pipeline_fixture *fixture = *state;
    simulate_gpus((struct simulated_gpu[]){{.fault = FAILS_TO_SUBMIT, .good_band_count = 2},
                                           {.fault = FAILS_TO_OPEN}},
                  2);
    pipeline_fixture_run(fixture, "cuda", 2, BAND_ROWS);
    assert_error(fixture, HT_FAILED,
                 "cuda:0 failed and no other device is left: the launch failed");
    pipeline_fixture_run(fixture, "cuda:2", 2, BAND_ROWS);
    assert_error(fixture, HT_FAILED, "the last GPU is cuda:1");
}

static void test_cpu_does_not_wait_for_gpu_initialization(void **state)
{
    struct pipeline_fixture *fixture = *state;
    simulate_gpus(&(struct simulated_gpu){.is_start_blocked = true}, 1);
    pipeline_fixture_run(fixture, nullptr, 2, BAND_ROWS);
    assert_correct_result(fixture);
    assert_int_equal(fixture->statistics.devices[0].band_count, BANDS);
}

static struct pipeline_fixture *current_fixture;

/* The GPU becomes ready in the middle of the run. */
static int read_and_start_gpus(struct ht_source *source, const struct ht_array_view *destination,
                               struct ht_error *err)
{
    if (destination->region.rows.start >= ROWS / 2 && destination->region.rows.start < 3 * ROWS / 4)
        finish_gpu_initialization(current_fixture->gpu_initializer);
    return original_source.read(source, destination, err);
}

static void test_gpus_are_added_once_initialized(void **state)
{
    struct pipeline_fixture *fixture = current_fixture = *state;
    simulate_gpus(&(struct simulated_gpu){.is_start_blocked = true}, 1);
    fixture->in.source.read = read_and_start_gpus;
    pipeline_fixture_run(fixture, nullptr, 2, BAND_ROWS);
    assert_correct_result(fixture);
    assert_int_equal(fixture->statistics.device_count, 2);
    assert_false(ht_run_statistics_has_failed_device(&fixture->statistics));
    assert_true(fixture->statistics.devices[0].band_count > 0);
    assert_true(fixture->statistics.devices[1].band_count > 0);
}

static void test_statistics_name_a_gpu_that_failed_to_start(void **state)
{
    struct pipeline_fixture *fixture = current_fixture = *state;
    simulate_gpus((struct simulated_gpu[]){{.fault = FAILS_TO_START}, {}}, 2);
    fixture->in.source.read = read_and_start_gpus;
    pipeline_fixture_run(fixture, nullptr, 2, BAND_ROWS);
    assert_correct_result(fixture);
    assert_int_equal(fixture->statistics.device_count, 3);
    assert_string_equal(fixture->statistics.devices[1].device.name, "cuda:1");
    assert_string_equal(fixture->statistics.devices[2].device.name, "cuda:0");
    assert_string_equal(fixture->statistics.devices[2].failure, "device is busy");
    assert_true(ht_run_statistics_has_failed_device(&fixture->statistics));
}

static bool is_interrupted(const void *argument)
{
    const struct ht_work *work = argument;
    return work->is_interrupted(work->user);
}

static int block_until_interrupted(void *, const struct ht_work *work, struct ht_error *)
{
    wait_until(is_interrupted, work);
    return HT_STOPPED;
}

static void test_timed_out_cpu_band_is_resubmitted_to_an_idle_gpu(void **state)
{
    struct pipeline_fixture *fixture = *state;
    struct ht_backend slow = ht_cpu_backend;
    slow.submit_band = block_until_interrupted;
    fixture->cpu = &slow;
    simulate_gpus(&(struct simulated_gpu){.band_seconds = 1e-3}, 1);
    pipeline_fixture_run(fixture, "cuda,cpu", 2, BAND_ROWS);
    assert_correct_result(fixture);
    assert_true(fixture->statistics.devices[1].seconds > 0);
    assert_int_equal(fixture->statistics.devices[1].band_count, 0);
}

static void test_band_verification_detects_a_faulty_device(void **state)
{
    struct pipeline_fixture *fixture = *state;
    for (enum device_fault fault = SHIFTS_ROWS; fault <= SCALES_OUTPUT; fault++) {
        simulate_gpus((struct simulated_gpu[]){{.fault = NO_FAULT}, {.fault = fault}}, 2);
        pipeline_fixture_run(fixture, "cuda", 2, BAND_ROWS);
        assert_error(fixture, HT_MISMATCH, "cuda:1");
    }
}

static int read_one_row_early(struct ht_source *source, const struct ht_array_view *destination,
                              struct ht_error *err)
{
    struct ht_array_view shifted = *destination;
    shifted.region.rows.start -= shifted.region.rows.start > 0;
    return original_source.read(source, &shifted, err);
}

static int read_first_quarter_only(struct ht_source *source,
                                   const struct ht_array_view *destination, struct ht_error *err)
{
    return destination->region.rows.start < ROWS / 4
               ? original_source.read(source, destination, err)
               : HT_OK;
}

static int write_one_row_short(struct ht_sink *sink, const struct ht_array_view *elements,
                               struct ht_error *err)
{
    struct ht_array_view shorter = *elements;
    shorter.region.rows.count -= shorter.region.rows.count == BAND_ROWS;
    return original_sink.write(sink, &shorter, err);
}

/* Band verification cannot detect faults between the files and the buffers. */
static int run_and_verify_output(struct pipeline_fixture *fixture)
{
    struct ht_verification_result result;
    fixture->out.sink.map_region = nullptr;
    fixture->out.sink.is_resident = false;
    assert_int_equal(pipeline_fixture_run(fixture, "cpu", 1, BAND_ROWS), HT_OK);
    const struct ht_output_verification verification = {
        .graph = &fixture->graph,
        .inputs = (struct ht_source *[]){&fixture->in.source},
        .output = &fixture->out.source,
        .domain = fixture->plan.domain,
        .band = fixture->plan.band,
        .region_count = HT_REGIONS_DEFAULT,
        .run_seconds = 1e-3,
        .thread_count = 1,
        .budget_bytes = fixture->plan.budget_bytes};
    return ht_verify_output(&verification, &result, &fixture->error);
}

static void test_output_verification_detects_faulty_io(void **state)
{
    struct pipeline_fixture *fixture = *state;
    assert_int_equal(run_and_verify_output(fixture), HT_OK);
    fixture->in.source.read = read_one_row_early;
    assert_int_equal(run_and_verify_output(fixture), HT_MISMATCH);
    fixture->in.source.read = read_first_quarter_only;
    assert_int_equal(run_and_verify_output(fixture), HT_MISMATCH);
    fixture->in.source.read = original_source.read;
    fixture->out.sink.write = write_one_row_short;
    assert_int_equal(run_and_verify_output(fixture), HT_MISMATCH);
}

static atomic_int write_count;

static int fail_from_the_third_write(struct ht_sink *sink, const struct ht_array_view *elements,
                                     struct ht_error *err)
{
    if (ht_get_status(err))
        return ht_fail(err, HT_USAGE, "a later error");
    return ++write_count >= 3 ? ht_fail(err, HT_FAILED, "the disk is full")
                              : original_sink.write(sink, elements, err);
}

static void test_first_error_stops_all_workers(void **state)
{
    struct pipeline_fixture *fixture = *state;
    simulate_gpus((struct simulated_gpu[]){{.jitter_seconds = 2e-3}, {.jitter_seconds = 2e-3}}, 2);
    fixture->out.sink.write = fail_from_the_third_write;
    pipeline_fixture_run(fixture, "cuda", 4, BAND_ROWS);
    assert_error(fixture, HT_FAILED, "the disk is full");
    assert_true(write_count <= 2 + fixture->plan.worker_count);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_every_gpu_gets_bands_with_two_in_flight),
        TEST(test_every_listed_device_gets_bands),
        TEST(test_bands_of_failed_gpus_are_resubmitted),
        TEST(test_statistics_name_a_failed_gpu),
        TEST(test_fatal_error_retires_every_gpu_and_the_cpu_finishes),
        TEST(test_failure_of_every_device_is_an_error),
        TEST(test_gpus_are_added_once_initialized),
        TEST(test_statistics_name_a_gpu_that_failed_to_start),
        TEST(test_timed_out_cpu_band_is_resubmitted_to_an_idle_gpu),
        TEST(test_band_verification_detects_a_faulty_device),
        TEST(test_output_verification_detects_faulty_io),
        TEST(test_first_error_stops_all_workers),
        TEST(test_cpu_does_not_wait_for_gpu_initialization),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

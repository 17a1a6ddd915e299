/* Band and output verification, on a smooth ramp whose filtered values are computed here. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/graph/spec.h"
#include "kernels/reference/reference.h"
#include "scheduler/verify/regions.h"
#include "scheduler/verify/verify.h"

enum { ROWS = 240, COLS = 1100, BAND_ROWS = 60 };

static const struct ht_shape shape = {1, ROWS, COLS};
static const struct ht_value_encoding floats = {.dtype = HT_F32};

struct array_source {
    struct ht_source source;
    /* If `result` is set, tiles from `stop_index` on stop the run once all earlier ones have
     * passed. */
    const struct ht_verification_result *result;
    struct ht_shape tile;
    int64_t stop_index;
    float elements[ROWS][COLS];
};

struct fixture {
    struct ht_graph graph;
    struct array_source input, output;
    struct ht_error err;
    struct ht_verification_result result;
    struct ht_verification_progress progress;
    size_t budget_bytes;
    int thread_count;
};

static int read_array(struct ht_source *source, const struct ht_array_view *into,
                      struct ht_error *err)
{
    const struct ht_region region = into->region;
    if (ht_interval_get_end(region.rows) > ROWS || ht_interval_get_end(region.cols) > COLS)
        return ht_fail(err, HT_FAILED, "a read wraps");
    struct array_source *array = (struct array_source *)source;
    if (array->result &&
        region.rows.start / array->tile.rows * ht_ceil_div(COLS, array->tile.cols) +
                region.cols.start / array->tile.cols >=
            array->stop_index) {
        while (__atomic_load_n(&array->result->region_count, __ATOMIC_RELAXED) < array->stop_index)
            sched_yield();
        ht_request_stop(err);
        return HT_STOPPED;
    }
    for (int64_t row = 0; row < region.rows.count; row++)
        memcpy(ht_view_get_row(into, 0, row),
               &array->elements[region.rows.start + row][region.cols.start],
               (size_t)region.cols.count * sizeof(float));
    return HT_OK;
}

/* A slope of one centimetre a row at a height of 1000 metres, under a wrapping box of 3. */
static int set_up_fixture(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    fixture->input.source = fixture->output.source =
        (struct ht_source){.shape = shape,
                           .encoding = floats,
                           .storage.block_shape = {1, 1, 1},
                           .read_reference = read_array};
    for (int row = 0; row < ROWS; row++)
        for (int col = 0; col < COLS; col++)
            fixture->input.elements[row][col] = 1000 + 0.01f * (float)row + 0.003f * (float)col;
    for (int index = 0; index < ROWS * COLS; index++) {
        double sum = 0;
        for (int tap = 0; tap < 9; tap++)
            sum += fixture->input.elements[(index / COLS + tap / 3 - 1 + ROWS) % ROWS]
                                          [(index % COLS + tap % 3 - 1 + COLS) % COLS];
        fixture->output.elements[index / COLS][index % COLS] = (float)(sum / 9);
    }
    const struct ht_graph_spec spec = {.step_count = 1,
                                       .steps = {{.kind = HT_STEP_BOX, .size = {3, 3}}},
                                       .edge = {HT_WRAP, HT_WRAP}};
    return ht_graph_build(&spec, shape, false, &floats, 1, &fixture->graph, &fixture->err);
}

static int tear_down_fixture(void **state)
{
    ht_graph_release(&((struct fixture *)*state)->graph);
    free(*state);
    return 0;
}

static void duplicate_previous_row(struct fixture *fixture, int row)
{
    memcpy(fixture->output.elements[row], fixture->output.elements[row - 1],
           sizeof *fixture->output.elements);
}

static int verify_band(struct fixture *fixture, int band)
{
    const struct ht_region region = {{0, 1}, {band * BAND_ROWS, BAND_ROWS}, {0, COLS}};
    const struct ht_array_view input =
        ht_view_make_dense(fixture->input.elements, HT_F32, ht_region_from_shape(shape));
    const struct ht_array_view output =
        ht_view_make_dense(fixture->output.elements[region.rows.start], HT_F32, region);
    bool is_checked = false;
    fixture->err = (struct ht_error){};
    const int status =
        ht_verify_band(&fixture->graph, &input, &output, "cuda:3", &is_checked, &fixture->err);
    assert_true(is_checked);
    return status;
}

static const char *get_band_device(const void *, int64_t, int64_t row, int64_t)
{
    return row / BAND_ROWS == 2 ? "cuda:1" : "cpu";
}

static int verify_output(struct fixture *fixture, int64_t regions)
{
    const struct ht_output_verification request = {
        .graph = &fixture->graph,
        .inputs = (struct ht_source *[]){&fixture->input.source},
        .output = &fixture->output.source,
        .domain = ht_region_from_shape(shape),
        .band = {1, BAND_ROWS, COLS},
        .region_count = regions,
        .run_seconds = 1e-3,
        .thread_count = fixture->thread_count ? fixture->thread_count : 3,
        .budget_bytes = fixture->budget_bytes,
        .progress = &fixture->progress,
        .get_device_name = get_band_device};
    fixture->err = (struct ht_error){};
    return ht_verify_output(&request, &fixture->result, &fixture->err);
}

static void test_correct_results_pass(void **state)
{
    struct fixture *fixture = *state;
    for (int band = 0; band < ROWS / BAND_ROWS; band++)
        assert_int_equal(verify_band(fixture, band), HT_OK);
    assert_int_equal(verify_output(fixture, HT_REGIONS_DEFAULT), HT_OK);
    assert_true(fixture->result.region_count >= 4);
    assert_int_equal(verify_output(fixture, 100), HT_OK);
    assert_int_equal(fixture->result.region_count, 100);
    assert_int_equal(verify_output(fixture, 1000000000), HT_OK);
    assert_int_equal(fixture->result.element_count, ROWS * COLS);
    fixture->progress = (struct ht_verification_progress){};
    assert_int_equal(verify_output(fixture, HT_REGIONS_ALL), HT_OK);
    assert_int_equal(fixture->result.element_count, ROWS * COLS);
}

static void test_band_verification_detects_shifted_boundary_row(void **state)
{
    struct fixture *fixture = *state;
    duplicate_previous_row(fixture, BAND_ROWS);
    assert_int_equal(verify_band(fixture, 1), HT_MISMATCH);
    assert_non_null(strstr(fixture->err.message, "on cuda:3: row 60, column"));
    duplicate_previous_row(fixture, 3 * BAND_ROWS - 1);
    assert_int_equal(verify_band(fixture, 2), HT_MISMATCH);
    assert_non_null(strstr(fixture->err.message, "row 179, column"));
}

static void test_default_verification_checks_band_boundaries(void **state)
{
    for (int row = BAND_ROWS; row < ROWS; row += BAND_ROWS)
        duplicate_previous_row(*state, row);
    assert_int_equal(verify_output(*state, HT_REGIONS_DEFAULT), HT_MISMATCH);
}

static void test_default_verification_checks_last_element(void **state)
{
    struct fixture *fixture = *state;
    fixture->output.elements[ROWS - 1][COLS - 1] = 0;
    assert_int_equal(verify_output(fixture, HT_REGIONS_DEFAULT), HT_MISMATCH);
    assert_int_equal(verify_output(fixture, 0), HT_OK);
}

static void test_exhaustive_verification_names_wrong_element_and_device(void **state)
{
    struct fixture *fixture = *state;
    fixture->output.elements[133][1077] += 0.005f;
    assert_int_equal(verify_output(fixture, HT_REGIONS_ALL), HT_MISMATCH);
    assert_non_null(strstr(fixture->err.message, "row 133, column 1077 is 1004.56"));
    assert_non_null(strstr(fixture->err.message, "cuda:1"));
}

/* The thread count determines the tiles. Each error is written after the stop, so it is found only
 * if its element is checked afterwards. */
static void test_stopped_verification_continues_with_other_tiles(void **state)
{
    struct fixture *fixture = *state;
    fixture->thread_count = 64;
    assert_int_equal(verify_output(fixture, HT_REGIONS_ALL), HT_OK);
    fixture->output.result = &fixture->result;
    fixture->output.tile =
        (struct ht_shape){fixture->progress.region_frames, fixture->progress.region_rows,
                          fixture->progress.region_cols};
    fixture->output.stop_index = fixture->progress.region_count / 2 + 1;
    fixture->progress = (struct ht_verification_progress){};
    assert_int_equal(verify_output(fixture, HT_REGIONS_ALL), HT_STOPPED);
    fixture->output.result = nullptr;
    const struct ht_verification_progress saved = fixture->progress;
    const int64_t tiles_across = ht_ceil_div(COLS, saved.region_cols);
    const int64_t row = saved.region_count / tiles_across * saved.region_rows;
    const int64_t col = saved.region_count % tiles_across * saved.region_cols;
    assert_true(saved.is_exhaustive && saved.region_count == fixture->output.stop_index &&
                row < ROWS);

    float *first_unchecked = &fixture->output.elements[ht_clamp(row, 0, ROWS - 1)][col];
    for (fixture->thread_count = 1; fixture->thread_count <= 64; fixture->thread_count *= 4) {
        fixture->progress = saved;
        *first_unchecked += 1;
        assert_int_equal(verify_output(fixture, HT_REGIONS_ALL), HT_MISMATCH);
        *first_unchecked -= 1;
    }
    fixture->thread_count = 64;
    fixture->progress = saved;
    fixture->output.elements[0][0] += 1;
    assert_int_equal(verify_output(fixture, HT_REGIONS_ALL), HT_OK);
    assert_int_equal(fixture->result.element_count, ROWS * COLS);
    assert_int_equal(verify_output(fixture, HT_REGIONS_DEFAULT), HT_MISMATCH);
    assert_int_equal(verify_output(fixture, 10), HT_MISMATCH);
}

static void test_verification_reports_required_memory(void **state)
{
    struct fixture *fixture = *state;
    fixture->input.source.storage.reference_read_bytes = 50 << 20;
    fixture->output.source.storage.fixed_bytes = 10 << 20;
    fixture->budget_bytes = 32 << 20;
    assert_int_equal(verify_output(fixture, 4), HT_FAILED);
    assert_non_null(strstr(fixture->err.message, "needs --memory 61M"));
    fixture->budget_bytes = 61 << 20;
    assert_int_equal(verify_output(fixture, 4), HT_OK);
}

/* Plans the default verification of a one-second run of `step_count` maxima, and returns the
 * estimated seconds of all its regions on one core. */
static double plan_maxima(int step_count, int radius, struct ht_verification_plan *plan)
{
    struct ht_source source = {
        .shape = {1, 32768, 32768}, .encoding = floats, .storage.block_shape = {1, 1, 1}};
    const struct ht_step max = {.kind = HT_STEP_MAX, .size = {2 * radius + 1, 2 * radius + 1}};
    const struct ht_graph_spec spec = {.step_count = step_count, .steps = {max, max, max}};
    struct ht_error err = {};
    struct ht_graph graph;
    assert_int_equal(ht_graph_build(&spec, source.shape, false, &floats, 1, &graph, &err), HT_OK);
    const struct ht_output_verification request = {.graph = &graph,
                                                   .inputs = (struct ht_source *[]){&source},
                                                   .output = &source,
                                                   .domain = ht_region_from_shape(source.shape),
                                                   .region_count = HT_REGIONS_DEFAULT,
                                                   .run_seconds = 1,
                                                   .ceiling_bytes = (size_t)4 << 30,
                                                   .thread_count = 16,
                                                   .budget_bytes = 1 << 30};
    assert_int_equal(ht_plan_verification(&request, plan, &err), HT_OK);
    assert_true(plan->count > 0 && plan->required_count > 0);
    assert_true(ht_verify_get_band_bytes(&graph) <= 16 << 20);
    const struct ht_region first = ht_get_verification_region(&request, plan, 0);
    const double seconds = ht_reference_estimate_region_cost(&graph, first).seconds;
    ht_graph_release(&graph);
    return (double)plan->count * seconds;
}

static void test_default_verification_stays_within_time_fraction(void **)
{
    struct ht_verification_plan plan;
    for (int step_count = 1; step_count <= 3; step_count++)
        for (int radius = 1; radius <= (step_count == 1 ? HT_MAX_RADIUS : 256); radius *= 4)
            assert_true(plan_maxima(step_count, radius, &plan) / 16 < 0.04);
}

/* One element of such a chain exceeds the time budget. In a corner it depends on a quarter of its
 * full footprint, and the check must cost at most 32 ns for each element of that, per step. */
static void test_chain_of_wide_windows_checks_one_corner(void **)
{
    for (int step_count = 2; step_count <= 3; step_count++)
        for (int radius = 1024; radius <= HT_MAX_RADIUS; radius *= 4) {
            struct ht_verification_plan plan;
            const double seconds = plan_maxima(step_count, radius, &plan);
            const double side = step_count * radius + 1;
            assert_true(plan.count == 1 && !plan.is_exhaustive);
            assert_true(seconds < side * side * step_count * 32e-9);
        }
}

static struct ht_step make_window_step(enum ht_step_kind kind, int size)
{
    return (struct ht_step){.kind = kind, .size = {size, size}};
}

static struct ht_step make_gaussian_step(enum ht_step_kind kind, double sigma)
{
    return (struct ht_step){.kind = kind, .size = {sigma, sigma}};
}

/* Every input row is the same row of zeros, and every output row one of ones, which is wrong. */
static void assert_every_band_fails(struct ht_graph_spec spec)
{
    enum { SIDE = 16384 };
    static float zeros[SIDE], ones[SIDE];
    for (int col = 0; col < SIDE; col++)
        ones[col] = 1;
    const struct ht_shape large = {1, SIDE, SIDE};
    struct ht_error err = {};
    struct ht_graph graph;
    spec.truncate = 4;
    assert_int_equal(ht_graph_build(&spec, large, false, &floats, 1, &graph, &err), HT_OK);
    const int64_t halo = ht_graph_get_padded_shape(&graph, (struct ht_shape){1, 1, 1}).rows - 1;
    const int64_t band_rows =
        ht_min(SIDE, ht_max(64, 3 * halo)); /* the minimum that the planner chooses */
    const struct ht_array_view input = {zeros, HT_F32, ht_region_from_shape(large), 0, 0};
    for (int64_t row = 0; row + band_rows <= SIDE; row += band_rows) {
        const struct ht_array_view output = {
            ones, HT_F32, {{0, 1}, {row, band_rows}, {0, SIDE}}, 0, 0};
        bool is_checked = false;
        err = (struct ht_error){};
        assert_int_equal(ht_verify_band(&graph, &input, &output, "cuda:0", &is_checked, &err),
                         HT_MISMATCH);
        assert_true(is_checked);
    }
    ht_graph_release(&graph);
}

static void test_every_band_of_single_step_is_checked(void **)
{
    for (int radius = 1; radius <= HT_MAX_RADIUS; radius *= 8) {
        const struct ht_step steps[] = {make_window_step(HT_STEP_MAX, 2 * radius + 1),
                                        make_window_step(HT_STEP_BOX, 2 * radius + 1),
                                        make_gaussian_step(HT_STEP_GAUSSIAN, radius / 4.0)};
        for (int i = 0; i < HT_COUNT(steps); i++)
            assert_every_band_fails((struct ht_graph_spec){.step_count = 1, .steps = {steps[i]}});
    }
}

static void test_every_band_of_ordinary_chain_is_checked(void **)
{
    for (int radius = 2; radius <= 32; radius *= 4) {
        const struct ht_step box = make_window_step(HT_STEP_BOX, 2 * radius + 1);
        const struct ht_step min = make_window_step(HT_STEP_MIN, 8 * radius + 1);
        const struct ht_step max = make_window_step(HT_STEP_MAX, 8 * radius + 1);
        const struct ht_step median = make_window_step(HT_STEP_MEDIAN, 3);
        const struct ht_step highpass = make_gaussian_step(HT_STEP_HIGHPASS, radius / 2.0);
        assert_every_band_fails((struct ht_graph_spec){.step_count = 2, .steps = {min, max}});
        assert_every_band_fails((struct ht_graph_spec){.step_count = 3, .steps = {box, box, box}});
        assert_every_band_fails(
            (struct ht_graph_spec){.step_count = 2, .steps = {median, highpass}});
    }
}

#define WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up_fixture, tear_down_fixture)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FIXTURE(test_correct_results_pass),
        WITH_FIXTURE(test_band_verification_detects_shifted_boundary_row),
        WITH_FIXTURE(test_default_verification_checks_band_boundaries),
        WITH_FIXTURE(test_default_verification_checks_last_element),
        WITH_FIXTURE(test_exhaustive_verification_names_wrong_element_and_device),
        cmocka_unit_test(test_every_band_of_single_step_is_checked),
        cmocka_unit_test(test_every_band_of_ordinary_chain_is_checked),
        WITH_FIXTURE(test_stopped_verification_continues_with_other_tiles),
        WITH_FIXTURE(test_verification_reports_required_memory),
        cmocka_unit_test(test_default_verification_stays_within_time_fraction),
        cmocka_unit_test(test_chain_of_wide_windows_checks_one_corner),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

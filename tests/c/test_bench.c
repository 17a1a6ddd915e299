/* The kernel study times no variant that is wrong. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "src/bench/case.h"

static int write_nothing(const struct ht_variant_call *kernel_case, struct ht_error *err)
{
    (void)kernel_case;
    return ht_get_status(err);
}

static int spoil_last_cell(const struct ht_variant_call *kernel_case, struct ht_error *err)
{
    const int rc = ht_blur_two_passes(kernel_case, err);
    ((float *)kernel_case->output.data)[ht_region_count_elements(kernel_case->output.region) - 1] +=
        0.001F;
    return rc;
}

/* A right variant goes first, and leaves its result for the wrong one to hide behind. */
static void is_refused(void **wrong_run)
{
    const struct ht_variant right = {"right", HT_BENCH_BLUR, false, ht_blur_two_passes};
    const struct ht_variant wrong = {"planted", HT_BENCH_BLUR, false, *wrong_run};
    const struct ht_shape shape = {1, 300, 21};
    const struct ht_thread_block block = {1, 1};
    struct ht_error err = {};
    struct ht_benchmark_case *problem = nullptr;
    double right_seconds = 0, wrong_seconds = 0;

    assert_int_equal(ht_benchmark_open(HT_BENCH_BLUR, shape, nullptr, 2, &problem, &err), HT_OK);
    assert_int_equal(ht_benchmark_time_variant(problem, &right, block, &right_seconds, &err),
                     HT_OK);
    assert_int_equal(ht_benchmark_time_variant(problem, &wrong, block, &wrong_seconds, &err),
                     HT_MISMATCH);
    assert_true(right_seconds > 0 && wrong_seconds == 0);
    assert_non_null(strstr(err.message, "planted"));
    ht_benchmark_close(problem);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(is_refused, write_nothing),
        cmocka_unit_test_prestate(is_refused, spoil_last_cell),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

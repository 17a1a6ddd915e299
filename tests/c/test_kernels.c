/* Every kernel on every backend and instruction set: the same bits, counters and statistics, and
 * agreement with the reference.
 *
 *     test_kernels [BACKEND [GROUP [STRIDE [SEED]]]]
 *
 * runs the backends and groups whose names match these patterns (such as '*avx2' and '*mask'), with
 * one case in STRIDE, and with other random choices for each SEED. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "kernels/cpu/isa.h"
#include "tests/c/support/kernel_groups.h"

/* The kernels with 64-byte vectors in portable code; see scripts/make/cpu.mk. */
extern const struct ht_cpu_kernels ht_cpu_kernels_emulated;

#ifdef __SANITIZE_ADDRESS__
enum { DEFAULT_STRIDE = 4 }; /* instrumented kernels are ten times slower */
#else
enum { DEFAULT_STRIDE = 1 };
#endif

static struct case_selection arguments = {.stride = DEFAULT_STRIDE};

static void check_backend(struct backend_under_test backend, const char *default_group_pattern)
{
    struct case_selection selection = arguments;
    if (!selection.group_pattern)
        selection.group_pattern = default_group_pattern;
    const struct case_counts counts = check_kernel_groups(backend, selection);
    assert_int_not_equal(counts.run_count, 0);
    assert_int_equal(counts.failure_count, 0);
}

static void check_instruction_set(enum ht_isa isa)
{
    if (!ht_isa_get_kernels(isa))
        skip();
    check_backend((struct backend_under_test){ht_isa_get_name(isa), &ht_cpu_backend,
                                              ht_isa_get_kernels(isa), isa == HT_BASELINE},
                  "*");
}

static void test_baseline(void **)
{
    check_instruction_set(HT_BASELINE);
}

static void test_avx2(void **)
{
    check_instruction_set(HT_AVX2);
}

static void test_avx512(void **)
{
    check_instruction_set(HT_AVX512);
}

/* Emulation is slow, so by default it runs only the shape sweeps. */
static void test_emulated_avx512(void **)
{
    check_backend(
        (struct backend_under_test){"emulated", &ht_cpu_backend, &ht_cpu_kernels_emulated, true},
        "*shape_sweep");
}

/* A GPU that has a device node must start, even if its driver reports no device. */
static void test_gpu(void **)
{
    const struct ht_backend *gpu = ht_get_gpu_backend();
    struct ht_error err = {};
    const int device_count = gpu ? gpu->count_devices(&err) : 0;
    if (device_count == 0 && ht_estimate_gpu_count() == 0)
        skip();
    else if (device_count == 0 || gpu->start_device(0, &err) != HT_OK)
        fail_msg("a GPU is present but did not start: %s", err.message);
    else
        check_backend((struct backend_under_test){.name = gpu->name, .backend = gpu}, "*");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_avx512), cmocka_unit_test(test_avx2), cmocka_unit_test(test_baseline),
        cmocka_unit_test(test_emulated_avx512), cmocka_unit_test(test_gpu)};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    if (argc > 2)
        arguments.group_pattern = argv[2];
    if (argc > 3)
        arguments.stride = (uint64_t)ht_max(1, strtoll(argv[3], nullptr, 10));
    if (argc > 4)
        arguments.first_seed = 100000 * strtoull(argv[4], nullptr, 10);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

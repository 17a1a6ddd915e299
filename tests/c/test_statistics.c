/* The checksum's stored definition and its sensitivity, and the statistics of views in memory. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/core/checksum.h"
#include "kernels/cpu/isa.h"
#include "kernels/graph/program_builder.h"
#include "tests/c/support/comparison.h"
#include "tests/c/support/guarded.h"

enum { ROWS = 8, COLS = 1024, ELEMENT_COUNT = ROWS * COLS }; /* a row is one checksum page */

static struct ht_band_statistics compute_dense_statistics(void *data, enum ht_dtype dtype,
                                                          struct ht_shape shape,
                                                          const union ht_value *fill)
{
    const struct ht_array_view view = ht_view_make_dense(data, dtype, ht_region_from_shape(shape));
    return ht_compute_view_statistics(&view, shape, fill);
}

static uint64_t compute_checksum(float *data)
{
    return compute_dense_statistics(data, HT_F32, (struct ht_shape){1, ROWS, COLS}, nullptr)
        .checksum;
}

/* The expected value comes from an independent Python implementation of the definition. */
static void test_checksum_matches_stored_definition(void **)
{
    alignas(uint64_t) uint8_t bytes[10000];
    for (int i = 0; i < HT_COUNT(bytes); i++)
        bytes[i] = (uint8_t)(i * i % 251);
    for (enum ht_dtype dtype = HT_U8; dtype < HT_DTYPE_COUNT; dtype++) {
        const struct ht_shape shape = {2, 5, 1000 / (int64_t)ht_dtype_get_size(dtype)};
        assert_int_equal(compute_dense_statistics(bytes, dtype, shape, nullptr).checksum,
                         0xb35fc3d6bb992796U);
    }
}

static void test_checksum_word_keys_are_distinct(void **)
{
    for (int i = 0; i < HT_CHECKSUM_PAGE_WORDS; i++)
        for (int j = 0; j < i; j++)
            assert_int_not_equal(ht_checksum_get_word_key(i), ht_checksum_get_word_key(j));
}

static void flip_bit(float *data, int index, int bit)
{
    ((unsigned char *)(data + index))[bit / 8] ^= 1U << bit % 8;
}

/* Changes `data`, a copy of `original`, in one of the ways that storage faults do. */
static void corrupt_array(struct rng *rng, int kind, const float *original, float *data)
{
    const int count = rng_is_one_in(rng, 2) ? COLS : 1 << rng_generate_integer(rng, 0, 9);
    const int a = count * rng_generate_integer(rng, 0, ELEMENT_COUNT / 2 / count - 1);
    const int b = a + count * rng_generate_integer(rng, 1, ELEMENT_COUNT / 2 / count);
    const size_t bytes = count * sizeof *data;
    const int bit = rng_is_one_in(rng, 2) ? 31 : rng_generate_integer(rng, 0, 30);
    if (kind == 0) {
        memset(data + a, 0, bytes);
    } else if (kind == 1) {
        memcpy(data + a, original + b, bytes);
        memcpy(data + b, original + a, bytes);
    } else if (kind == 2) {
        memcpy(data + count, original, sizeof *data * ELEMENT_COUNT - bytes);
    } else if (kind == 3) {
        flip_bit(data, a, bit);
    } else if (kind == 4) {
        flip_bit(data, a, bit);
        flip_bit(data, b, bit);
    } else { /* the corners of a rectangle, which cancel in parity checks */
        for (int i = 0; i < 4; i++)
            flip_bit(data, a % (COLS - 1) + i % 2 + i / 2 * COLS, bit);
    }
}

/* Powers of two have only exponent bits, which is the worst case for a multiplicative checksum. */
static void test_checksum_detects_corruption(void **)
{
    static float original[ELEMENT_COUNT], data[ELEMENT_COUNT];
    struct rng rng = {1};
    for (int i = 0; i < ELEMENT_COUNT; i++)
        original[i] = (float)(1 << rng_generate_integer(&rng, 0, 20));
    const uint64_t checksum = compute_checksum(original);
    for (int i = 0; i < 6000; i++) {
        memcpy(data, original, sizeof data);
        corrupt_array(&rng, i % 6, original, data);
        const bool is_changed =
            memcmp((const void *)data, (const void *)original, sizeof data) != 0;
        assert_int_equal(compute_checksum(data) != checksum, is_changed);
    }
}

static void test_range_excludes_missing_values(void **)
{
    float reals[] = {NAN, -0.0F, INFINITY, 3, -NAN};
    struct ht_band_statistics actual =
        compute_dense_statistics(reals, HT_F32, (struct ht_shape){1, 1, 5}, nullptr);
    assert_int_equal(actual.missing_output_count, 2);
    assert_int_equal(actual.valid_count, 3);
    assert_int_equal(actual.minimum.u64, 0); /* +0 */
    assert_true(actual.maximum.real == INFINITY);

    uint64_t integers[] = {UINT64_MAX, UINT64_MAX - 1, 7};
    const union ht_value fill = {.u64 = UINT64_MAX};
    actual = compute_dense_statistics(integers, HT_U64, (struct ht_shape){1, 1, 3}, &fill);
    assert_int_equal(actual.missing_output_count, 1);
    assert_int_equal(actual.minimum.u64, 7);
    assert_int_equal(actual.maximum.u64, UINT64_MAX - 1);
}

static struct ht_interval generate_interval(struct rng *rng, int64_t length)
{
    if (rng_is_one_in(rng, 2))
        return (struct ht_interval){0, length};
    const int start = rng_generate_integer(rng, 0, length - 1);
    return (struct ht_interval){start, rng_generate_integer(rng, 1, length - start)};
}

/* Includes views with only missing values, and offsets in the array above 2^32 bytes. */
static void check_random_view(uint64_t seed, enum ht_dtype dtype)
{
    static const double missing_fractions[] = {0, 0.001, 0.5, 1};
    struct kernel_case kernel_case =
        kernel_case_create(seed, dtype, (struct ht_shape){3, 4, seed % 3 ? 2111 : 5});
    struct rng *rng = &kernel_case.rng;
    const struct ht_shape shape = kernel_case.shape;
    kernel_case.has_extremes = rng_is_one_in(rng, 2);
    kernel_case.missing_fraction = missing_fractions[rng_generate_integer(rng, 0, 3)];
    struct guarded whole = guarded_create(dtype, ht_region_from_shape(shape), nullptr);
    kernel_case_fill_input(&kernel_case, 0, &whole.view);
    struct ht_region region = {generate_interval(rng, shape.frames), {}, {}};
    region.rows = generate_interval(rng, shape.rows);
    region.cols = generate_interval(rng, shape.cols);
    struct guarded part = guarded_create(dtype, region, rng);
    guarded_fill(&part, &whole.view, ht_region_get_shape(whole.view.region));
    part.view.region.frames.start += rng_is_one_in(rng, 2) ? 3000000001 : 0;

    const struct ht_shape array_shape = {4000000000, shape.rows, shape.cols};
    const union ht_value zero = {}, *fill = rng_is_one_in(rng, 3) ? nullptr : &zero;
    const struct ht_band_statistics expected =
        compute_scalar_statistics(&part.view, array_shape, fill);
    for (enum ht_isa isa = HT_BASELINE; isa < HT_ISA_COUNT && ht_isa_get_kernels(isa); isa++) {
        setenv("HALOTILE_ISA", ht_isa_get_name(isa), 1);
        const struct ht_band_statistics actual =
            ht_compute_view_statistics(&part.view, array_shape, fill);
        assert_memory_equal(&actual, &expected, sizeof expected);
    }
    guarded_release(&part);
    guarded_release(&whole);
}

static void test_view_statistics_match_scalar_definition(void **)
{
    for (int seed = 0; seed < 40 * HT_DTYPE_COUNT; seed++)
        check_random_view(seed, (enum ht_dtype)(seed % HT_DTYPE_COUNT));
    unsetenv("HALOTILE_ISA");
}

/* The outputs are the absolute value of one input, as float32 and as uint8 with the fill value 9.
 */
static void check_two_outputs(const struct ht_backend *backend)
{
    float input[] = {-2, NAN, 7, -300}, reals[4];
    uint8_t integers[4];
    const struct ht_shape shape = {1, 2, 2};
    const struct ht_value_encoding encodings[] = {
        {.dtype = HT_F32},
        {.dtype = HT_U8, .has_fill = true, .nodata_count = 1, .nodata_values = {{9}}}};
    struct ht_graph graph = {};
    struct ht_error err = {};
    struct ht_program_builder program;
    const int source = ht_graph_add_input(&graph, shape, encodings, HT_F32, &err);
    ht_program_begin(&program, &graph, source, &err);
    const int result = ht_graph_add_program(
        &program, ht_term_apply(&program, HT_FUNCTION_ABS, ht_term_from_node(&program, source)));
    for (int i = 0; i < 2; i++)
        ht_graph_add_output(&graph, result, &encodings[i], &err);
    assert_int_equal(ht_graph_finalize(&graph, &err), HT_OK);

    const struct ht_region region = ht_region_from_shape(shape);
    const struct ht_array_view input_view = ht_view_make_dense(input, HT_F32, region);
    struct ht_band_statistics actual[2] = {};
    const struct ht_work work = {.inputs = &input_view,
                                 .outputs = {ht_view_make_dense(reals, HT_F32, region),
                                             ht_view_make_dense(integers, HT_U8, region)},
                                 .statistics = actual};
    void *slot = nullptr;
    assert_int_equal(backend->open_slot(0, &graph, shape, &slot, &err), HT_OK);
    assert_int_equal(backend->submit_band(slot, &work, &err), HT_OK);
    assert_int_equal(backend->wait_for_band(slot, &(struct ht_conversion_counters){}, &err), HT_OK);
    backend->close_slot(slot);
    ht_graph_release(&graph);

    const struct ht_band_statistics expected[] = {
        {1, 1, 3, {2}, {300}, compute_scalar_statistics(&work.outputs[0], shape, nullptr).checksum},
        {0,
         1,
         3,
         {2},
         {255},
         compute_scalar_statistics(&work.outputs[1], shape, nullptr).checksum}};
    assert_memory_equal(actual, expected, sizeof expected);
}

static void test_cpu_reports_statistics_of_each_output(void **)
{
    check_two_outputs(&ht_cpu_backend);
}

static void test_gpu_reports_statistics_of_each_output(void **)
{
    const struct ht_backend *gpu = ht_get_gpu_backend();
    if (gpu && gpu->count_devices(&(struct ht_error){}) > 0)
        check_two_outputs(gpu);
    else
        skip();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_checksum_matches_stored_definition),
        cmocka_unit_test(test_checksum_word_keys_are_distinct),
        cmocka_unit_test(test_checksum_detects_corruption),
        cmocka_unit_test(test_range_excludes_missing_values),
        cmocka_unit_test(test_view_statistics_match_scalar_definition),
        cmocka_unit_test(test_cpu_reports_statistics_of_each_output),
        cmocka_unit_test(test_gpu_reports_statistics_of_each_output)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

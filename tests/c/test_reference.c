/* The reference on rows whose results are known: it accepts those, and no others. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <float.h>
#include <math.h>

#include "kernels/graph/spec.h"
#include "kernels/reference/reference.h"

enum { COLS = 5 };

#define ROW(...) ((const long double[COLS]){__VA_ARGS__})

/* The first column that the reference rejects, or COLS. */
static int find_first_mismatch(const struct ht_graph_spec *spec, struct ht_value_encoding encoding,
                               const long double *input, const long double *output)
{
    const struct ht_shape shape = {1, 1, COLS};
    struct ht_error err = {};
    struct ht_graph graph;
    assert_int_equal(ht_graph_build(spec, shape, true, &encoding, 1, &graph, &err), HT_OK);
    uint64_t elements[2][COLS];
    const struct ht_array_view views[] = {
        ht_view_make_dense(elements[0], encoding.dtype, ht_region_from_shape(shape)),
        ht_view_make_dense(elements[1], graph.outputs[0].encoding.dtype,
                           ht_region_from_shape(shape))};
    for (int i = 0; i < 2; i++)
        for (int col = 0; col < COLS; col++)
            ht_element_store(views[i].dtype,
                             ht_value_from_number(views[i].dtype, (i ? output : input)[col]),
                             (char *)elements[i] + col * ht_dtype_get_size(views[i].dtype));
    struct ht_mismatch mismatch;
    const int status = ht_reference_check(&graph, views, &views[1], &mismatch, &err);
    ht_graph_release(&graph);
    assert_int_equal(err.status, HT_OK);
    return status == HT_OK ? COLS : (int)mismatch.col;
}

/* `expected` is accepted. Replacing any one of its elements by that of `wrong` is rejected. */
static void assert_accepts_only(const struct ht_graph_spec *spec, struct ht_value_encoding encoding,
                                const long double *input, const long double *expected,
                                const long double *wrong)
{
    assert_int_equal(find_first_mismatch(spec, encoding, input, expected), COLS);
    for (int col = 0; col < COLS; col++) {
        long double output[COLS];
        for (int i = 0; i < COLS; i++)
            output[i] = (i == col ? wrong : expected)[i];
        assert_int_equal(find_first_mismatch(spec, encoding, input, output), col);
    }
}

static struct ht_graph_spec make_window_spec(enum ht_step_kind kind)
{
    return (struct ht_graph_spec){.step_count = 1, .steps = {{.kind = kind, .size = {3, 3}}}};
}

static const struct ht_value_encoding floats = {.dtype = HT_F32}, doubles = {.dtype = HT_F64};

static void test_means_meet_accuracy_of_their_dtype(void **)
{
    const struct ht_graph_spec box = make_window_spec(HT_STEP_BOX);
    const long double *input = ROW(300, 600, 900, 1200, 1500),
                      *mean = ROW(400, 600, 900, 1200, 1400);
    assert_accepts_only(&box, floats, input, mean, ROW(400.002, 599.998, NAN, INFINITY, 0));
    assert_accepts_only(&box, doubles, input, mean,
                        ROW(400 + 1e-9, 600 - 1e-9, NAN, -1200, 1400.001));
    assert_accepts_only(&box, floats, ROW(0, 0, 0, 3e-40, 0), ROW(0, 0, 1e-40, 1e-40, 1e-40),
                        ROW(1e-42, -1e-42, 0, 0, 0));
}

static void test_missing_elements_and_infinities_are_exact(void **)
{
    struct ht_graph_spec box = make_window_spec(HT_STEP_BOX);
    const long double *with_missing = ROW(3, 6, NAN, 12, 15);
    assert_accepts_only(&box, floats, with_missing, ROW(4, 4.5, NAN, 13.5, 14),
                        ROW(NAN, 3, 9, NAN, 15));
    assert_accepts_only(&box, floats, ROW(INFINITY, 0, -INFINITY, 3, 3),
                        ROW(INFINITY, NAN, -INFINITY, -INFINITY, 3),
                        ROW(FLT_MAX, 0, INFINITY, NAN, NAN));
    box.missing = HT_FILL;
    assert_accepts_only(&box, floats, ROW(NAN, NAN, NAN, 2, 4), ROW(NAN, NAN, 2, 3, 10.0 / 3),
                        ROW(0, 2, NAN, 2, 3));
    box.missing = HT_SPREAD;
    assert_accepts_only(&box, floats, with_missing, ROW(4, NAN, NAN, NAN, 14),
                        ROW(NAN, 4.5, 9, 13.5, NAN));
}

static void test_windows_that_may_overflow_are_infinite_or_correct(void **)
{
    const struct ht_graph_spec box = make_window_spec(HT_STEP_BOX);
    const long double third = -FLT_MAX / 3.0, *input = ROW(-FLT_MAX, -FLT_MAX, 3, 3, 3);
    assert_accepts_only(&box, floats, input, ROW(-INFINITY, 2 * third, third, 3, 3),
                        ROW(0, -2e38, 3, 3.1, -INFINITY));
}

static void test_selected_elements_are_exact(void **)
{
    const struct ht_graph_spec median = make_window_spec(HT_STEP_MEDIAN),
                               max = make_window_spec(HT_STEP_MAX);
    const long double top = UINT64_MAX;
    assert_accepts_only(&median, floats, ROW(5, 1, NAN, 2, 3), ROW(5, 5, NAN, 3, 3),
                        ROW(nextafterf(5, 6), 1, 2, 2, nextafterf(3, 0)));
    assert_accepts_only(
        &max, (struct ht_value_encoding){.dtype = HT_U64}, ROW(top - 4, top - 3, top - 9, top, 0),
        ROW(top - 3, top - 3, top, top, top), ROW(top - 4, top - 2, top - 1, 0, top - 1));
    assert_accepts_only(&max, (struct ht_value_encoding){.dtype = HT_F16},
                        ROW(0x1p-24, 0, -1, -2, 65504), ROW(0x1p-24, 0x1p-24, 0, 65504, 65504),
                        ROW(0, 0x1p-23, -1, INFINITY, 65472));
}

static void test_integers_are_rounded_clamped_and_avoid_fill_value(void **)
{
    struct ht_graph_spec identity = {.step_count = 1,
                                     .steps = {{.kind = HT_STEP_MAX, .size = {1, 1}}}};
    identity.has_dtype = identity.has_fill = true;
    identity.dtype = HT_U8;
    identity.fill = 9;
    assert_accepts_only(&identity, floats, ROW(0.5, 1.5, -7, 300, NAN), ROW(0, 2, 0, 255, 9),
                        ROW(1, 1, 249, 44, 0));
    assert_accepts_only(&identity, floats, ROW(8.7, 9.3, 9, 9, 12), ROW(8, 10, 8, 8, 12),
                        ROW(10, 8, 10, 9, 9));
    identity.fill = 255;
    assert_accepts_only(&identity, floats, ROW(255, 255.2, 900, INFINITY, NAN),
                        ROW(254, 254, 254, 254, 255), ROW(255, 0, 255, 253, 254));
}

static void test_stored_elements_are_masked_then_unpacked(void **)
{
    const struct ht_graph_spec identity = {.step_count = 1,
                                           .steps = {{.kind = HT_STEP_BOX, .size = {1, 1}}}};
    const struct ht_value_encoding packed = {.dtype = HT_I16,
                                             .packed = true,
                                             .scale = 0.5,
                                             .offset = 100,
                                             .has_range = true,
                                             .valid_min.real = -4,
                                             .valid_max.real = 8,
                                             .nodata_count = 1,
                                             .nodata_values = {{.real = 2}}};
    assert_accepts_only(&identity, packed, ROW(-5, -4, 2, 8, 9), ROW(NAN, 98, NAN, 104, NAN),
                        ROW(97.5, NAN, 101, 8, 104.5));
}

static void test_packed_output_is_checked_in_stored_units(void **)
{
    struct ht_graph_spec identity = {.step_count = 1,
                                     .steps = {{.kind = HT_STEP_MAX, .size = {1, 1}}}};
    identity.has_dtype = identity.has_fill = identity.has_packing = true;
    identity.dtype = HT_I8;
    identity.fill = -128;
    identity.pack_scale = -0.25;
    identity.pack_offset = 10;
    assert_accepts_only(&identity, floats, ROW(10, 11.1, 0, 1000, NAN), ROW(0, -4, 40, -127, -128),
                        ROW(10, -5, 0, -128, 0));
}

/* The valid weights of the five windows total -0.005, 0, 1.005, 0.995 and 0.005. */
static void test_window_without_positive_valid_weight_is_missing(void **)
{
    double taps[] = {1, 0.005, -0.005};
    const struct ht_graph_spec spec = {
        .step_count = 1,
        .steps = {{.kind = HT_STEP_TAPS, .taps[HT_X] = {taps, 1, 3}}},
        .correlate = true,
        .missing = HT_FILL,
        .edge[HT_X] = HT_CONSTANT,
        .pad[HT_X] = NAN};
    assert_accepts_only(&spec, floats, ROW(NAN, 2, 4, NAN, 8),
                        ROW(NAN, NAN, 2.02 / 1.005, 3.96 / 0.995, 8), ROW(2, 0, 2.02, NAN, NAN));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_means_meet_accuracy_of_their_dtype),
        cmocka_unit_test(test_missing_elements_and_infinities_are_exact),
        cmocka_unit_test(test_windows_that_may_overflow_are_infinite_or_correct),
        cmocka_unit_test(test_selected_elements_are_exact),
        cmocka_unit_test(test_integers_are_rounded_clamped_and_avoid_fill_value),
        cmocka_unit_test(test_stored_elements_are_masked_then_unpacked),
        cmocka_unit_test(test_packed_output_is_checked_in_stored_units),
        cmocka_unit_test(test_window_without_positive_valid_weight_is_missing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

/* The parts of the rank filters that do not depend on a backend. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/common/ordinal.h"
#include "kernels/cpu/radix_sort.h"
#include "kernels/cpu/rank_method.h"
#include "kernels/cpu/selection.h"
#include "tests/c/support/rng.h"

static struct ht_pass make_median(int depth, int rows, int cols)
{
    return (struct ht_pass){.kind = HT_PASS_MEDIAN,
                            .dtype = HT_U16,
                            .z = {.length = 100000, .size = depth},
                            .y = {.length = 100000, .size = rows},
                            .x = {.length = 100000, .size = cols}};
}

/* cmocka's allocator checks for writes past the end. */
static void check_network_memory(struct ht_selection_request request)
{
    void *memory = test_malloc(ht_selection_get_bytes(request));
    const struct ht_selection_network selection = ht_selection_build(request, memory);
    assert_in_range(selection.slot_count, 1, ht_selection_get_max_slots(request));
    assert_true((const void *)(selection.exchanges + selection.exchange_count) <=
                (const void *)selection.input_slots);
    test_free(memory);
}

static void test_networks_fit_their_memory(void **)
{
    for (int rows = 1; rows <= HT_MAX_NETWORK_MEMBERS; rows++) {
        check_network_memory((struct ht_selection_request){1, rows, 1, HT_ALL_RANKS});
        for (int cols = 1; rows * cols <= HT_MAX_NETWORK_MEMBERS; cols++) {
            const struct ht_pass pass = make_median(1, rows, cols);
            for (int quarter = 0; quarter <= 4; quarter++)
                check_network_memory((struct ht_selection_request){
                    rows, cols, ht_choose_group_rows(&pass), (rows * cols - 1) * quarter / 4});
        }
    }
}

static void test_radix_sort_is_stable_for_any_key_width(void **)
{
    enum { MAX_COUNT = 5000 };
    static const int counts[] = {0, 1, 32, 33, 300, MAX_COUNT};
    static uint64_t items[MAX_COUNT], spare[MAX_COUNT], keys[MAX_COUNT];
    struct rng rng = {1};
    for (int bits = 0; bits <= 32; bits++)
        for (const int *count = counts; count < counts + HT_COUNT(counts); count++) {
            for (int i = 0; i < *count; i++) {
                keys[i] = rng_generate_bits(&rng) % (1ULL << bits);
                items[i] = keys[i] << 32 | (uint64_t)i;
            }
            const uint64_t *sorted = ht_sort_items(items, spare, *count, bits);
            for (int i = 0; i < *count; i++) {
                assert_true(i == 0 || sorted[i - 1] < sorted[i]);
                assert_int_equal(sorted[i] >> 32, keys[(uint32_t)sorted[i]]);
            }
        }
}

static struct ht_footprint build_disk(int depth, int rows, int cols)
{
    struct ht_error err = {};
    struct ht_pass pass = make_median(depth, rows, cols);
    double *weights = ht_footprint_make_disk(&pass, &err);
    assert_int_equal(ht_footprint_build(&pass, weights, &err), HT_OK);
    const struct ht_footprint footprint =
        pass.footprint ? *pass.footprint : (struct ht_footprint){};
    free((void *)pass.footprint);
    free(weights);
    return footprint;
}

/* The counts are those of Gauss's circle problem. Radii 5 and 13 have points on the circle, which
 * rounding could exclude. */
static void test_disks_hold_their_lattice_points(void **)
{
    assert_int_equal(build_disk(1, 11, 11).element_count, 81);
    assert_int_equal(build_disk(1, 27, 27).element_count, 529);
    assert_int_equal(build_disk(1, 201, 201).element_count, 31417);
    assert_int_equal(build_disk(7, 7, 7).element_count, 123);
    assert_int_equal(build_disk(7, 7, 7).radius, 3);
    assert_int_equal(build_disk(1, 3, 5).element_count, 7);
    assert_int_equal(build_disk(1, 3, 5).radius, 0);
    assert_int_equal(build_disk(1, 1, 9).chord_count, 0); /* a box */
}

static void check_rejected(struct ht_pass pass, const double *weights, const char *expected_text)
{
    struct ht_error err = {};
    assert_int_equal(ht_footprint_build(&pass, weights, &err), HT_USAGE);
    assert_non_null(strstr(err.message, expected_text));
}

static void test_invalid_windows_are_rejected(void **)
{
    check_rejected(make_median(1, 513, 512), nullptr, "513 x 512 is past the limit of 262144");
    check_rejected(make_median(8193, 8193, 8193), nullptr, "8193 x 8193 x 8193 is past");
    check_rejected(make_median(1, 1, 3), (const double[3]){}, "no non-zero element");
    struct ht_error err = {};
    const struct ht_pass even = make_median(1, 5, 4);
    assert_null(ht_footprint_make_disk(&even, &err));
    assert_non_null(strstr(err.message, "odd window sizes, not 4"));
}

/* Segment indices and coordinates have 15 bits, and the spare bit of z is bit 30. */
static void test_tiles_of_extreme_windows_fit_their_fields(void **)
{
    static const int windows[][3] = {{1, 512, 512}, {64, 64, 64}, {1, 1, 8193}, {1, 8193, 31},
                                     {8193, 5, 6},  {3, 3, 8193}, {2, 2, 2}};
    for (int i = 0; i < HT_COUNT(windows); i++) {
        const struct ht_pass pass = make_median(windows[i][0], windows[i][1], windows[i][2]);
        const struct ht_rank_tile tile =
            ht_choose_ordinal_tile(&pass, (struct ht_shape){100000, 100000, 100000},
                                   (struct ht_ordinal_costs){.tile = 1e9, .col_multiple = 32},
                                   ht_get_max_tile_elements(&pass));
        assert_in_range(tile.element_count / HT_SEGMENT_ELEMENTS, 1, HT_MISSING_SEGMENT - 1);
        int last[HT_AXIS_COUNT];
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
            last[axis] = tile.outputs[axis] + tile.window[axis] - 2;
            assert_in_range(last[axis], 0, INT16_MAX);
        }
        const uint32_t position = ht_pack_position(&tile, last[0], last[1], last[2]);
        assert_in_range(position, 0, (1 << 30) - 1);
        assert_int_equal(ht_get_position_index(&tile, position), tile.element_count - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_networks_fit_their_memory),
        cmocka_unit_test(test_radix_sort_is_stable_for_any_key_width),
        cmocka_unit_test(test_disks_hold_their_lattice_points),
        cmocka_unit_test(test_invalid_windows_are_rejected),
        cmocka_unit_test(test_tiles_of_extreme_windows_fit_their_fields)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

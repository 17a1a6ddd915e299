/* Axis orders, and strided copies. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/core/layout.h"
#include "tests/c/support/rng.h"

enum { RANK = 3, MAX_LENGTH = 150, MAX_BYTES = 4 << 20 };

/* Orders the axes randomly, and pads some of them. Returns the size of the array. */
static int64_t generate_strides(struct rng *rng, const int64_t *count, int64_t bytes,
                                int64_t *strides)
{
    const int first = rng_generate_integer(rng, 0, RANK - 1),
              step = rng_generate_integer(rng, 1, RANK - 1);
    for (int i = 0; i < RANK; i++) {
        const int axis = (first + i * step) % RANK;
        strides[axis] = bytes;
        bytes *= count[axis] + rng_is_one_in(rng, 4);
    }
    return bytes;
}

static void test_strided_copy_writes_each_element_and_no_padding(void **)
{
    static char from[MAX_BYTES], to[MAX_BYTES], expected[MAX_BYTES];
    struct rng rng = {1};
    for (int i = 0; i < MAX_BYTES; i++)
        from[i] = (char)rng_generate_bits(&rng);
    for (int round = 0; round < 400; round++) {
        const size_t element_bytes = (size_t)1 << round % 4;
        const int64_t count[RANK] = {rng_generate_integer(&rng, 1, 20),
                                     rng_generate_integer(&rng, 1, MAX_LENGTH),
                                     rng_generate_integer(&rng, 1, MAX_LENGTH)};
        int64_t from_strides[RANK], to_strides[RANK];
        generate_strides(&rng, count, (int64_t)element_bytes, from_strides);
        const size_t bytes =
            (size_t)generate_strides(&rng, count, (int64_t)element_bytes, to_strides) + 64;
        memset(to, 0, bytes);
        memset(expected, 0, bytes);
        for (int64_t i = 0; i < count[0]; i++)
            for (int64_t j = 0; j < count[1]; j++)
                for (int64_t k = 0; k < count[2]; k++)
                    memcpy(expected + i * to_strides[0] + j * to_strides[1] + k * to_strides[2],
                           from + i * from_strides[0] + j * from_strides[1] + k * from_strides[2],
                           element_bytes);
        ht_copy_strided(RANK, count, element_bytes, to, to_strides, from, from_strides);
        assert_int_equal(memcmp(to, expected, bytes), 0);
    }
}

static void assert_order(int rank, int row_axis, int col_axis, struct ht_axis_order expected)
{
    struct ht_layout layout;
    struct ht_error error = {};
    assert_int_equal(
        ht_layout_init(&layout, rank, (int64_t[]){5, 6, 7, 8}, (int[]){row_axis, col_axis}, &error),
        HT_OK);
    const struct ht_axis_order order = ht_layout_get_axis_order(&layout);
    assert_int_equal(order.is_column_major, expected.is_column_major);
    assert_int_equal(order.inner_frames, expected.inner_frames);
    assert_int_equal(order.is_element_interleaved, expected.is_element_interleaved);
}

static void test_axis_order_follows_row_and_column_axes(void **)
{
    assert_order(3, 1, 2, (struct ht_axis_order){false, 1, false});
    assert_order(2, 1, 0, (struct ht_axis_order){true, 1, false});
    assert_order(3, 0, 2, (struct ht_axis_order){false, 6, false});
    assert_order(4, 2, 0, (struct ht_axis_order){true, 48, true});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_strided_copy_writes_each_element_and_no_padding),
        cmocka_unit_test(test_axis_order_follows_row_and_column_axes),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

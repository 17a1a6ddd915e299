/* Each kind of pass on two axes, over its range of window sizes. */
#include "tests/c/support/kernel_groups.h"

KERNEL_GROUP(taps)
{
    check_every_dtype(HT_STEP_TAPS, 5);
    check_every_dtype(HT_STEP_TAPS, 19);
    for (int radius = 0; radius <= 40; radius++)
        check_square_window(HT_STEP_TAPS, 2 * radius + 1);
    for (int rows = 66; rows <= 82; rows++) /* just past one block of taps, and unequal */
        check_window(HT_STEP_TAPS, rows, 148 - rows, HT_F32, (struct ht_shape){2, 190, 700});
    check_wide_windows(HT_STEP_TAPS);
    check_random_windows(HT_STEP_TAPS, 200, 140);
    check_random_windows(HT_STEP_GAUSSIAN, 60, 40);
    check_window(HT_STEP_GAUSSIAN, 17, 17, HT_F32, (struct ht_shape){1, 70, 9000});
    check_window(HT_STEP_GAUSSIAN, 17, 17, HT_F32, (struct ht_shape){1, 1, 600011});
    check_window(HT_STEP_GAUSSIAN, 17, 17, HT_F32, (struct ht_shape){1, 100003, 3});
    check_odd_shapes(HT_STEP_TAPS, 5);
}

/* Every size that the GPU corrects in one kernel. A sample of the input finds only frequent missing
 * values, and rare ones leave tiles without any. */
KERNEL_GROUP(skipping_taps)
{
    static const enum ht_step_kind kinds[] = {HT_STEP_BOX, HT_STEP_GAUSSIAN, HT_STEP_SHARPEN};
    for (int i = 0; i < 3 * 17; i++) {
        struct kernel_case kernel_case = kernel_case_create(
            get_case_seed(), HT_F32, (struct ht_shape){1 + i % 2, 120, 200 + i % 4 / 3});
        kernel_case_add_step(&kernel_case, kinds[i / 17], 17 - i % 17, 1 + i % 17);
        kernel_case_randomize_rules(&kernel_case);
        kernel_case.spec.missing = i % 5 ? HT_SKIP : HT_FILL;
        kernel_case.missing_fraction = i % 3 ? 0.0001 : 0.01;
        check_case(&kernel_case);
    }
}

KERNEL_GROUP(epilogues)
{
    static const int sizes[] = {3, 17, 49, 69, 301};
    for (enum ht_step_kind kind = HT_STEP_SOBEL; kind <= HT_STEP_SHARPEN; kind++) {
        for (int i = 0; i < HT_COUNT(sizes); i++)
            check_square_window(kind, sizes[i]);
        check_random_windows(kind, 30, 70);
    }
}

KERNEL_GROUP(box)
{
    static const int sizes[] = {3, 17, 18, 31, 32, 33, 48, 65, 272, 273, 289};
    for (int i = 0; i < HT_COUNT(sizes); i++)
        check_square_window(HT_STEP_BOX, sizes[i]);
    for (int size = 15; size <= 17; size++) {
        check_random_array(HT_STEP_BOX, size, 40);
        check_random_array(HT_STEP_BOX, 40, size);
    }
    check_window(HT_STEP_BOX, 35, 19, HT_F32, (struct ht_shape){1, 9001, 5});
    check_window(HT_STEP_BOX, 20, 3, HT_F64, (struct ht_shape){1, 9001, 2});
    check_every_dtype(HT_STEP_BOX, 21);
    check_odd_shapes(HT_STEP_BOX, 19);
    check_wide_windows(HT_STEP_BOX);
    check_random_windows(HT_STEP_BOX, 200, 150);
}

static void check_masks(enum ht_step_kind kind)
{
    static const int sizes[] = {1, 2, 3, 5, 7, 9, 15, 32, 33};
    for (int i = 0; i < HT_COUNT(sizes); i++)
        check_square_window(kind, sizes[i]);
    for (enum ht_dtype dtype = HT_F32; dtype <= HT_F64; dtype++)
        check_window(kind, HT_MAX_MASK, HT_MAX_MASK, dtype, (struct ht_shape){1, 75, 301});
    for (int i = 0; i < 24; i++)
        check_window(kind, 3 + i % 3 * 2, 3 + i % 3 * 2, HT_U8, (struct ht_shape){1, 45, 1100 + i});
    check_odd_shapes(kind, 3);
    check_odd_shapes(kind, 4);
    check_random_windows(kind, 120, 40);
}

KERNEL_GROUP(mask)
{
    check_masks(HT_STEP_MASK);
}

KERNEL_GROUP(max_mask)
{
    check_masks(HT_STEP_MAX_MASK);
}

KERNEL_GROUP(min_and_max)
{
    static const int sizes[] = {2, 3, 5, 7, 9, 16, 21, 33, 65};
    for (enum ht_step_kind kind = HT_STEP_MIN; kind <= HT_STEP_MAX; kind++) {
        for (int i = 0; i < HT_COUNT(sizes); i++)
            check_square_window(kind, sizes[i]);
        check_every_dtype(kind, 3);
        check_every_dtype(kind, 27);
        check_odd_shapes(kind, kind == HT_STEP_MIN ? 3 : 7);
        check_wide_windows(kind);
        check_random_windows(kind, 100, 150);
    }
    check_odd_shapes(HT_STEP_MAX, 131);
}

KERNEL_GROUP(median)
{
    enum { MAX_NETWORK_SIZE = 15 };
    for (int size = 3; size <= 7; size += 2) {
        for (int i = 0; i < 4; i++)
            check_square_window(HT_STEP_MEDIAN, size);
        check_every_dtype(HT_STEP_MEDIAN, size);
        check_odd_shapes(HT_STEP_MEDIAN, size);
    }
    check_square_window(HT_STEP_MEDIAN, MAX_NETWORK_SIZE);
    for (int i = 0; i < 30; i++)
        check_random_array(HT_STEP_MEDIAN, 3 + i % 2 * 2, 3 + i % 2 * 2);
    for (int rows = 1; rows <= MAX_NETWORK_SIZE; rows++)
        for (int cols = 1; cols <= MAX_NETWORK_SIZE; cols++)
            check_window(HT_STEP_MEDIAN, rows, cols, (rows + cols) % 3 ? HT_F32 : HT_I64,
                         (struct ht_shape){1, 19, 37});
}

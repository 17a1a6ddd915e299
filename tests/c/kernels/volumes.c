/* Weighted passes that filter z, and standard deviations. */
#include "tests/c/support/kernel_groups.h"

/* A shape here is a window's size, or an array's with its depth. */
static struct kernel_case create_volume_case(enum ht_step_kind kind, struct ht_shape window,
                                             enum ht_dtype dtype, struct ht_shape shape)
{
    struct kernel_case kernel_case = kernel_case_create(get_case_seed(), dtype, shape);
    kernel_case.axes = HT_FILTER_ZYX;
    kernel_case_add_volume_step(&kernel_case, kind, window);
    return kernel_case;
}

static void check_with_random_rules(struct kernel_case kernel_case)
{
    kernel_case_randomize_rules(&kernel_case);
    if (rng_is_one_in(&kernel_case.rng, 4)) {
        set_output_dtype(&kernel_case, generate_dtype(&kernel_case.rng));
        kernel_case_randomize_encodings(&kernel_case);
    }
    check_case(&kernel_case);
}

static void check_volume(enum ht_step_kind kind, struct ht_shape window, enum ht_dtype dtype,
                         struct ht_shape shape)
{
    check_with_random_rules(create_volume_case(kind, window, dtype, shape));
}

/* One frame, prime sizes, several volumes, and sizes past the tiles of both backends. */
static struct ht_shape generate_volume_shape(struct rng *rng)
{
    static const struct ht_shape shapes[] = {
        {1, 9, 11, 1},  {2, 3, 1, 2},     {37, 13, 67, 37},  {21, 53, 128, 21},
        {60, 7, 5, 5},  {38, 17, 64, 19}, {5, 101, 70, 5},   {300, 2, 3, 300},
        {9, 5, 601, 9}, {70, 1, 33, 35},  {19, 275, 12, 19}, {24, 8, 256, 24}};
    return shapes[rng_generate_integer(rng, 0, HT_COUNT(shapes) - 1)];
}

/* Each side is short, or else up to `max_size`. One window in four has a single row. */
static struct ht_shape generate_window(struct rng *rng, int max_size)
{
    struct ht_shape window = {};
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        HT_ALONG(window, axis) = rng_generate_integer(rng, 1, rng_is_one_in(rng, 2) ? max_size : 5);
    if (rng_is_one_in(rng, 4)) {
        window.rows = 1;
        window.cols = rng_is_one_in(rng, 2) ? 1 : window.cols;
    }
    return window;
}

static void check_random_volumes(enum ht_step_kind kind, int count, int max_size)
{
    for (int i = 0; i < count; i++) {
        struct rng rng = create_case_rng();
        const struct ht_shape window = generate_window(&rng, max_size);
        const enum ht_dtype dtype = generate_common_dtype(&rng);
        check_volume(kind, window, dtype, generate_volume_shape(&rng));
    }
}

/* Halos far deeper than the volume, and volumes deeper than a long window. */
static void check_deep_windows(enum ht_step_kind kind)
{
    for (enum ht_dtype dtype = HT_F32; dtype <= HT_F64; dtype++) {
        check_volume(kind, (struct ht_shape){HT_MAX_WINDOW, 2, 3}, dtype,
                     (struct ht_shape){7, 5, 9, 7});
        check_volume(kind, (struct ht_shape){300, 3, 2}, dtype, (struct ht_shape){401, 4, 21, 401});
        check_volume(kind, (struct ht_shape){365, 1, 1}, dtype, (struct ht_shape){800, 6, 10, 800});
    }
}

KERNEL_GROUP(volume_taps)
{
    /* Every size of the fused GPU kernel along each axis, with interior tiles. */
    for (int size = 1; size <= 18; size++)
        check_volume(HT_STEP_TAPS, (struct ht_shape){2 + size % 17, 19 - size, size}, HT_F32,
                     (struct ht_shape){23, 110, 200 + size % 3 / 2, 23});
    check_random_volumes(HT_STEP_TAPS, 60, 17);
    check_random_volumes(HT_STEP_TAPS, 40, 80);
    check_random_volumes(HT_STEP_GAUSSIAN, 20, 33);
    check_deep_windows(HT_STEP_TAPS);
}

KERNEL_GROUP(volume_epilogues)
{
    for (enum ht_step_kind kind = HT_STEP_SOBEL; kind <= HT_STEP_SHARPEN; kind++)
        check_random_volumes(kind, 16, 25);
}

KERNEL_GROUP(volume_box)
{
    check_random_volumes(HT_STEP_BOX, 80, 60);
    check_deep_windows(HT_STEP_BOX);
}

KERNEL_GROUP(volume_masks)
{
    static const struct ht_shape largest = {31, 31, 31};
    static const enum ht_step_kind kinds[] = {HT_STEP_MASK, HT_STEP_MAX_MASK};
    for (int i = 0; i < HT_COUNT(kinds); i++) {
        check_random_volumes(kinds[i], 40, 9);
        for (int size = 3; size <= 7; size += 2)
            check_volume(kinds[i], (struct ht_shape){size, size, size}, size == 5 ? HT_U8 : HT_F32,
                         (struct ht_shape){8, 140, 200, 8});
        check_volume(kinds[i], largest, HT_F32, (struct ht_shape){4, 9, 20, 4});
        check_volume(kinds[i], (struct ht_shape){13, 11, 31}, HT_F64,
                     (struct ht_shape){14, 3, 35, 14});
    }
}

/* Large enough for the CPU to use non-temporal stores, and to split a band into blocks. */
KERNEL_GROUP(volume_large_outputs)
{
    static const struct ht_shape windows[] = {{17, 17, 17}, {19, 3, 20}, {9, 1, 1}, {3, 3, 3}};
    static const enum ht_step_kind kinds[] = {HT_STEP_GAUSSIAN, HT_STEP_BOX, HT_STEP_TAPS,
                                              HT_STEP_MASK};
    for (int i = 0; i < 2 * HT_COUNT(kinds); i++) {
        struct kernel_case kernel_case = create_volume_case(
            kinds[i / 2], windows[i / 2], HT_F32, (struct ht_shape){36, 48, 512, i % 2 ? 18 : 36});
        kernel_case.missing_fraction = 0.000003;
        check_case(&kernel_case);
    }
}

KERNEL_GROUP(volume_sequences)
{
    for (int i = 0; i < 60; i++) {
        struct rng rng = create_case_rng();
        struct kernel_case kernel_case =
            kernel_case_create(get_case_seed(), HT_F32, generate_volume_shape(&rng));
        kernel_case.axes = i % 5 ? HT_FILTER_ZYX : HT_FILTER_Z;
        for (int steps = 2 + i % 2; steps > 0; steps--) {
            const enum ht_step_kind kind = rng_generate_integer(&rng, 0, HT_STEP_MAX);
            kernel_case_add_volume_step(&kernel_case, kind,
                                        generate_window(&rng, kind == HT_STEP_BOX ? 24 : 5));
        }
        check_with_random_rules(kernel_case);
    }
}

/* Small enough for emulated vectors, with widths around the tile sizes. */
KERNEL_GROUP(volume_shape_sweep)
{
    static const enum ht_step_kind kinds[] = {HT_STEP_TAPS, HT_STEP_BOX, HT_STEP_MASK,
                                              HT_STEP_MAX_MASK, HT_STEP_STD};
    select_whole_cases();
    for (int i = 0; i < 14 * HT_COUNT(kinds); i++) {
        struct rng rng = create_case_rng();
        const enum ht_step_kind kind = kinds[i % HT_COUNT(kinds)];
        const struct ht_shape window = generate_window(&rng, kind == HT_STEP_BOX ? 35 : 5);
        const int depth = rng_generate_integer(&rng, 1, 6), rows = rng_generate_integer(&rng, 1, 5);
        const int cols = (8 << i % 7) + rng_generate_integer(&rng, -2, 2);
        check_volume(kind, window, i % 3 ? HT_F32 : HT_F64,
                     (struct ht_shape){(int64_t)depth * (1 + i % 2), rows, cols, depth});
    }
}

KERNEL_GROUP(deviation)
{
    check_square_window(HT_STEP_STD, 5);
    check_square_window(HT_STEP_STD, 51);
    check_window(HT_STEP_STD, 7, 9, HT_F32, (struct ht_shape){1, 30, 4300});
    check_window(HT_STEP_STD, 301, 270, HT_F32, (struct ht_shape){1, 23, 67});
    check_odd_shapes(HT_STEP_STD, 3);
    check_random_windows(HT_STEP_STD, 60, 40);
    check_random_volumes(HT_STEP_STD, 40, 20);
    for (int i = 0; i < 30; i++) {
        struct rng rng = create_case_rng();
        const struct ht_shape window = {i % 2 ? 1 : 5, 3 + i % 7 * 2, 3 + i % 5 * 2};
        const enum ht_dtype dtype = generate_common_dtype(&rng);
        struct kernel_case kernel_case =
            create_volume_case(HT_STEP_STD, window, dtype, generate_volume_shape(&rng));
        kernel_case.spec.footprint_kind = HT_FOOTPRINT_DISK;
        check_with_random_rules(kernel_case);
    }
}

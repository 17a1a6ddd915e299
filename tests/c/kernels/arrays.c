/* Conversions, sources and sequences of steps, and passes on each family of arrays. */
#include "tests/c/support/kernel_groups.h"

/* A minimum over one element is the identity, and keeps 64-bit integers exact. */
KERNEL_GROUP(conversions)
{
    for (int i = 0; i < 4 * HT_DTYPE_COUNT * HT_DTYPE_COUNT; i++) {
        const int pair = i / 4;
        struct kernel_case kernel_case =
            kernel_case_create(get_case_seed(), (enum ht_dtype)(pair / HT_DTYPE_COUNT),
                               (struct ht_shape){1 + i % 2, 3, 613});
        kernel_case_add_step(&kernel_case, HT_STEP_MIN, 1, 1);
        set_output_dtype(&kernel_case, (enum ht_dtype)(pair % HT_DTYPE_COUNT));
        kernel_case_randomize_rules(&kernel_case);
        kernel_case.has_extremes = i % 2;
        if (i % 4 > 0)
            kernel_case_randomize_encodings(&kernel_case);
        check_case(&kernel_case);
    }
}

/* A step of any kind, with random encodings of the input and the output. */
static void check_random_encodings(int index, struct ht_shape shape, int max_rows, int max_cols)
{
    struct rng rng = create_case_rng();
    const enum ht_step_kind kind = (enum ht_step_kind)(index % HT_BASIC_STEP_COUNT);
    const bool has_small_limit = kind == HT_STEP_MASK || kind >= HT_STEP_MAX_MASK;
    const enum ht_dtype dtype =
        rng_is_one_in(&rng, 2) ? generate_common_dtype(&rng) : generate_dtype(&rng);
    struct kernel_case kernel_case = kernel_case_create(get_case_seed(), dtype, shape);
    const int rows = rng_generate_integer(&rng, 1, has_small_limit ? 5 : max_rows);
    kernel_case_add_step(&kernel_case, kind, rows,
                         rng_generate_integer(&rng, 1, has_small_limit ? 5 : max_cols));
    if (rng_is_one_in(&rng, 2))
        set_output_dtype(&kernel_case, rng_is_one_in(&rng, 2) ? dtype : generate_dtype(&rng));
    kernel_case_randomize_rules(&kernel_case);
    if (!rng_is_one_in(&rng, 3))
        kernel_case_randomize_encodings(&kernel_case);
    check_case(&kernel_case);
}

/* Wide enough for the CPU to read interior rows in place, until it finds a missing value. */
KERNEL_GROUP(value_encodings)
{
    for (int i = 0; i < 20 * HT_BASIC_STEP_COUNT; i++)
        check_random_encodings(i, (struct ht_shape){1, 13, 3100 + i}, 9, 25);
}

/* Tall arrays and stacks that the CPU reshapes, with windows that may be far wider than the
 * array. */
KERNEL_GROUP(narrow_arrays)
{
    static const struct ht_shape shapes[] = {{1, 9001, 1}, {1, 2503, 11}, {2, 701, 37}, {150, 8, 8},
                                             {21, 28, 28}, {17, 19, 64},  {9, 1, 5}};
    for (int i = 0; i < 3 * HT_COUNT(shapes) * HT_BASIC_STEP_COUNT; i++)
        check_random_encodings(i, shapes[i % HT_COUNT(shapes)], 45, 90);
}

KERNEL_GROUP(sum)
{
    for (int i = 0; i < 80; i++) {
        struct rng rng = create_case_rng();
        struct kernel_case kernel_case =
            kernel_case_create(get_case_seed(), HT_F32, generate_shape(&rng));
        kernel_case.spec.source_kind = HT_SOURCE_SUM;
        kernel_case.input_count = 2 + i % (KERNEL_CASE_MAX_INPUTS - 1);
        if (rng_is_one_in(&rng, 2))
            kernel_case.spec.sum_weights =
                kernel_case_generate_weights(&kernel_case, 1, kernel_case.input_count);
        const bool is_mixed = rng_is_one_in(&rng, 2);
        for (int input = 0; input < kernel_case.input_count; input++)
            kernel_case.encodings[input].dtype = is_mixed ? generate_dtype(&rng) : HT_F32;
        kernel_case_randomize_rules(&kernel_case);
        if (is_mixed)
            kernel_case_randomize_encodings(&kernel_case);
        check_case(&kernel_case);
    }
}

KERNEL_GROUP(generate)
{
    for (int i = 0; i < 4 * HT_DTYPE_COUNT; i++) {
        struct rng rng = create_case_rng();
        struct kernel_case kernel_case =
            kernel_case_create(get_case_seed(), HT_F32, generate_shape(&rng));
        kernel_case.input_count = 0;
        kernel_case.spec.source_kind = i % 2 ? HT_SOURCE_JULIA : HT_SOURCE_RANDOM;
        kernel_case.spec.pattern = (struct ht_pattern){rng_generate_bits(&rng), -0.8, 0.156};
        set_output_dtype(&kernel_case,
                         i % 4 < 2 ? generate_common_dtype(&rng) : (enum ht_dtype)(i / 4));
        check_case(&kernel_case);
    }
}

/* Large enough for the CPU to use non-temporal stores. */
KERNEL_GROUP(large_outputs)
{
    static const enum ht_step_kind kinds[] = {HT_STEP_TAPS, HT_STEP_BOX, HT_STEP_MASK, HT_STEP_MAX,
                                              HT_STEP_MEDIAN};
    for (int i = 0; i < 2 * HT_COUNT(kinds); i++) {
        struct kernel_case kernel_case =
            kernel_case_create(get_case_seed(), i % 2 ? HT_F32 : HT_F64,
                               (struct ht_shape){1, i % 2 ? 701 : 351, 3072});
        const int size = kinds[i / 2] == HT_STEP_BOX ? 19 : 3 + i % 2 * 2;
        kernel_case_add_step(&kernel_case, kinds[i / 2], size,
                             kinds[i / 2] == HT_STEP_TAPS ? 17 : size);
        kernel_case.missing_fraction = 0.00001;
        check_case(&kernel_case);
    }
}

KERNEL_GROUP(step_sequences)
{
    for (int i = 0; i < 300; i++) {
        struct rng rng = create_case_rng();
        const enum ht_dtype dtype = rng_is_one_in(&rng, 2) ? HT_F32 : generate_dtype(&rng);
        const struct ht_shape shape =
            i % 30 ? generate_shape(&rng) : (struct ht_shape){1, 400, 1500};
        struct kernel_case kernel_case = kernel_case_create(get_case_seed(), dtype, shape);
        for (int steps = rng_generate_integer(&rng, 2, 4); steps > 0; steps--) {
            const enum ht_step_kind kind =
                rng_generate_integer(&rng, i % 4 ? 0 : HT_STEP_MIN, HT_BASIC_STEP_COUNT - 1);
            const int max_cols = kind == HT_STEP_BOX ? 40 : 9,
                      rows = rng_generate_integer(&rng, 1, max_cols);
            kernel_case_add_step(&kernel_case, kind, rows, rng_generate_integer(&rng, 1, max_cols));
        }
        if (rng_is_one_in(&rng, 3))
            set_output_dtype(&kernel_case, generate_dtype(&rng));
        kernel_case_randomize_rules(&kernel_case);
        if (rng_is_one_in(&rng, 2))
            kernel_case_randomize_encodings(&kernel_case);
        check_case(&kernel_case);
    }
}

/* Stacks, tall arrays, and widths around the tile sizes of every vector width. */
static struct ht_shape generate_narrow_or_odd_shape(struct rng *rng, int family)
{
    static const int tile_cols[] = {16, 32, 64, 128, 256, 512, 1024};
    struct ht_shape shape = {1, 1, 1};
    if (family == 0) {
        shape.frames = rng_generate_integer(rng, 7, 70);
        shape.rows = rng_generate_integer(rng, 1, 9);
        shape.cols = rng_generate_integer(rng, 1, 11);
    } else if (family == 1) {
        shape.rows = rng_generate_integer(rng, 250, 1000);
        shape.cols = rng_generate_integer(rng, 1, 5);
    } else {
        shape.rows = rng_generate_integer(rng, 1, 5);
        shape.cols = tile_cols[rng_generate_integer(rng, 0, HT_COUNT(tile_cols) - 1)];
        shape.cols += rng_generate_integer(rng, -2, 2);
    }
    return shape;
}

/* Scratch sizes depend on the shape through rounding to tiles and through reshaping, and
 * AddressSanitizer checks each allocation from scratch. The cases are small, so every backend
 * computes all of each one. */
KERNEL_GROUP(shape_sweep)
{
    select_whole_cases();
    /* With 64-byte vectors these need more scratch at a smaller depth than at the largest. */
    check_window(HT_STEP_MASK, 5, 5, HT_F64, (struct ht_shape){1, 900, 4});
    check_window(HT_STEP_MASK, 5, 5, HT_F64, (struct ht_shape){45, 7, 4});
    check_window(HT_STEP_MASK, 9, 9, HT_F32, (struct ht_shape){45, 9, 8});
    for (int i = 0; i < 3 * HT_DTYPE_COUNT * HT_BASIC_STEP_COUNT; i++) {
        struct rng rng = create_case_rng();
        const enum ht_step_kind kind = (enum ht_step_kind)(i / 3 / HT_DTYPE_COUNT);
        const int max_size = kind == HT_STEP_BOX ? 40 : kind == HT_STEP_MEDIAN ? 6 : 9;
        const int rows = rng_generate_integer(&rng, 1, max_size);
        const int cols = rng_generate_integer(&rng, 1, max_size);
        check_window(kind, rows, cols, (enum ht_dtype)(i / 3 % HT_DTYPE_COUNT),
                     generate_narrow_or_odd_shape(&rng, i % 3));
    }
}

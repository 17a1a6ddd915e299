#include "tests/c/support/kernel_groups.h"

#include <fnmatch.h>
#include <stdio.h>

/* The state of the running group. */
static struct backend_under_test tested;
static uint64_t case_stride, next_seed;
static struct case_counts counts;

static struct kernel_group *groups;

void register_kernel_group(struct kernel_group *group)
{
    struct kernel_group **link = &groups;
    while (*link)
        link = &(*link)->next;
    *link = group;
}

uint64_t get_case_seed(void)
{
    return next_seed;
}

void select_whole_cases(void)
{
    case_stride = 1;
    tested.is_slow = false;
}

struct rng create_case_rng(void)
{
    return (struct rng){ht_mix64(~next_seed)};
}

void check_case(struct kernel_case *kernel_case)
{
    if (ht_mix64(next_seed++) % case_stride == 0) {
        counts.run_count++;
        counts.failure_count += !compare_backend(&tested, kernel_case);
    }
    kernel_case_release(kernel_case);
}

enum ht_dtype generate_dtype(struct rng *rng)
{
    return (enum ht_dtype)rng_generate_integer(rng, 0, HT_DTYPE_COUNT - 1);
}

enum ht_dtype generate_common_dtype(struct rng *rng)
{
    return !rng_is_one_in(rng, 3) ? HT_F32 : rng_is_one_in(rng, 2) ? HT_F64 : generate_dtype(rng);
}

struct ht_shape generate_shape(struct rng *rng)
{
    static const struct ht_shape shapes[] = {
        {1, 1, 1},  {1, 1, 2999}, {2, 3701, 1},  {1, 1500, 19}, {1, 4523, 3}, {5, 64, 64},
        {40, 5, 7}, {1, 2, 1031}, {1, 67, 1283}, {2, 131, 512}, {9, 33, 17},  {1, 300, 331}};
    if (rng_is_one_in(rng, 2))
        return shapes[rng_generate_integer(rng, 0, HT_COUNT(shapes) - 1)];
    const int frames = rng_generate_integer(rng, 1, 2), rows = rng_generate_integer(rng, 1, 90);
    return (struct ht_shape){frames, rows, rng_generate_integer(rng, 1, 300)};
}

void check_window(enum ht_step_kind kind, int rows, int cols, enum ht_dtype dtype,
                  struct ht_shape shape)
{
    struct kernel_case kernel_case = kernel_case_create(next_seed, dtype, shape);
    if (shape.frames == 1 && shape.rows == 1 && rng_is_one_in(&kernel_case.rng, 2))
        kernel_case.axes = HT_FILTER_X;
    kernel_case_add_step(&kernel_case, kind, rows, cols);
    kernel_case_randomize_rules(&kernel_case);
    if (ht_dtype_is_integer(dtype) && rng_is_one_in(&kernel_case.rng, 2))
        kernel_case_randomize_encodings(&kernel_case);
    check_case(&kernel_case);
}

void check_square_window(enum ht_step_kind kind, int size)
{
    check_window(kind, size, size, HT_F32, (struct ht_shape){1, 150 + size / 2, 1100});
    check_window(kind, size, size, HT_F32, (struct ht_shape){1, 97, 601});
    check_window(kind, size, size, HT_F64, (struct ht_shape){1, 83, 587});
}

void check_random_array(enum ht_step_kind kind, int rows, int cols)
{
    struct rng rng = create_case_rng();
    const enum ht_dtype dtype = generate_common_dtype(&rng);
    check_window(kind, rows, cols, dtype, generate_shape(&rng));
}

void check_random_windows(enum ht_step_kind kind, int count, int max_cols)
{
    for (int i = 0; i < count; i++) {
        struct rng rng = {next_seed};
        const int rows =
            rng_generate_integer(&rng, 1, rng_is_one_in(&rng, 2) ? max_cols : ht_min(max_cols, 9));
        check_random_array(
            kind, rows,
            rng_generate_integer(&rng, 1, rng_is_one_in(&rng, 2) ? max_cols : ht_min(max_cols, 9)));
    }
}

void check_wide_windows(enum ht_step_kind kind)
{
    static const int radii[] = {64, 128, 300};
    for (int i = 0; i < HT_COUNT(radii); i++)
        check_square_window(kind, 2 * radii[i] + 1);
    for (enum ht_dtype dtype = HT_F32; dtype <= HT_F64; dtype++) {
        check_window(kind, HT_MAX_WINDOW, HT_MAX_WINDOW, dtype, (struct ht_shape){1, 23, 67});
        check_window(kind, 3, HT_MAX_WINDOW, dtype, (struct ht_shape){1, 5, 9001});
        check_window(kind, HT_MAX_WINDOW, 2, dtype, (struct ht_shape){1, 8501, 9});
        check_window(kind, 1000, 1030, dtype, (struct ht_shape){1, 130, 1200});
    }
}

void check_odd_shapes(enum ht_step_kind kind, int size)
{
    check_window(kind, size, size, HT_F32, (struct ht_shape){70001, 2, 3});
    check_window(kind, size, size, HT_F32, (struct ht_shape){1, 20011, 3});
    struct kernel_case vector =
        kernel_case_create(next_seed, HT_F32, (struct ht_shape){1, 1, 20011});
    vector.axes = HT_FILTER_X;
    kernel_case_add_step(&vector, kind, 1, size);
    kernel_case_randomize_rules(&vector);
    check_case(&vector);
}

void check_every_dtype(enum ht_step_kind kind, int size)
{
    for (int i = 0; i < 2 * HT_DTYPE_COUNT; i++)
        check_window(kind, size, size, (enum ht_dtype)(i / 2), (struct ht_shape){1, 53, 541});
}

void set_output_dtype(struct kernel_case *kernel_case, enum ht_dtype dtype)
{
    kernel_case->spec.has_dtype = true;
    kernel_case->spec.dtype = dtype;
}

struct case_counts check_kernel_groups(struct backend_under_test backend,
                                       struct case_selection selection)
{
    counts = (struct case_counts){};
    for (const struct kernel_group *group = groups; group; group = group->next) {
        if (fnmatch(selection.group_pattern, group->name, 0) != 0)
            continue;
        printf("%s: %s\n", backend.name, group->name);
        tested = backend;
        case_stride = selection.stride;
        next_seed = selection.first_seed;
        group->check_cases();
    }
    return counts;
}

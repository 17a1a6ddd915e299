/* Seeded kernel cases, in one named group for each kind of kernel or of array. The groups are
 * defined in tests/c/kernels. */
#ifndef HT_TESTS_C_SUPPORT_KERNEL_GROUPS_H
#define HT_TESTS_C_SUPPORT_KERNEL_GROUPS_H

#include "tests/c/support/comparison.h"

struct case_selection {
    const char *group_pattern; /* for fnmatch */
    uint64_t stride;           /* selects one case in this many; the shape sweep ignores it */
    uint64_t first_seed;
};

struct case_counts {
    int run_count, failure_count;
};

struct case_counts check_kernel_groups(struct backend_under_test backend,
                                       struct case_selection selection);

struct kernel_group {
    const char *name;
    void (*check_cases)(void);
    struct kernel_group *next;
};

void register_kernel_group(struct kernel_group *group);

/* Begins the definition of a function that checks the cases of group `name`, and registers it. */
#define KERNEL_GROUP(name)                                        \
    static void check_##name(void);                               \
    [[gnu::constructor]] static void register_##name(void)        \
    {                                                             \
        static struct kernel_group group = {#name, check_##name}; \
        register_kernel_group(&group);                            \
    }                                                             \
    static void check_##name(void)

/* The seed for kernel_case_create. Each check_case advances it. */
uint64_t get_case_seed(void);
/* Returns the generator for a case's parameters. The case has another one for its data. */
struct rng create_case_rng(void);
/* Makes every backend compute all of each remaining case of the group, whatever the stride. */
void select_whole_cases(void);
/* Runs the case if it is selected, and releases it. */
void check_case(struct kernel_case *kernel_case);

enum ht_dtype generate_dtype(struct rng *rng);
/* Mostly float32, for which the kernels are tuned. */
enum ht_dtype generate_common_dtype(struct rng *rng);
struct ht_shape generate_shape(struct rng *rng);
void set_output_dtype(struct kernel_case *kernel_case, enum ht_dtype dtype);

/* These check one step on two axes, with random rules. */
void check_window(enum ht_step_kind kind, int rows, int cols, enum ht_dtype dtype,
                  struct ht_shape shape);
/* Uses arrays with interior tiles as well as edges, in float32 and float64. */
void check_square_window(enum ht_step_kind kind, int size);
void check_random_array(enum ht_step_kind kind, int rows, int cols);
void check_random_windows(enum ht_step_kind kind, int count, int max_cols);
/* Windows up to HT_MAX_WINDOW, both smaller and far larger than the array. */
void check_wide_windows(enum ht_step_kind kind);
/* More frames than a GPU's grid has, and narrow arrays that backends reshape. */
void check_odd_shapes(enum ht_step_kind kind, int size);
void check_every_dtype(enum ht_step_kind kind, int size);

#endif

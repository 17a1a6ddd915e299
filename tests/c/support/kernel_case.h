/* A test case for the kernels: a graph spec, its input arrays, and seeded randomization of both. */
#ifndef HT_TESTS_C_SUPPORT_KERNEL_CASE_H
#define HT_TESTS_C_SUPPORT_KERNEL_CASE_H

#include "kernels/graph/spec.h"
#include "tests/c/support/rng.h"

enum { KERNEL_CASE_MAX_INPUTS = 9 };

struct kernel_case {
    uint64_t seed;
    struct rng rng;
    struct ht_graph_spec spec; /* owns its weight matrices */
    struct ht_shape shape;
    enum ht_filtered_axes axes;
    int input_count;
    struct ht_value_encoding encodings[KERNEL_CASE_MAX_INPUTS];
    double missing_fraction;
    bool has_extremes; /* infinities, signed zeros, subnormals and the dtype's limits */

    /* If set, it builds the graph instead of ht_graph_build. The inputs and the output then have
     * the shapes of the graph's ports. */
    int (*build_graph)(const struct kernel_case *, struct ht_graph *, struct ht_error *);
    const void *parameters; /* for build_graph */
};

/* One plain input and no steps yet. */
struct kernel_case kernel_case_create(uint64_t seed, enum ht_dtype dtype, struct ht_shape shape);
void kernel_case_release(struct kernel_case *kernel_case);

/* A step with a window of exactly this size, and random weights where it takes any. */
void kernel_case_add_step(struct kernel_case *kernel_case, enum ht_step_kind kind, int rows,
                          int cols);
/* The same with `window.frames` along z. A sole filtered axis takes `window.cols`. */
void kernel_case_add_volume_step(struct kernel_case *kernel_case, enum ht_step_kind kind,
                                 struct ht_shape window);
struct ht_weight_matrix kernel_case_generate_weights(struct kernel_case *kernel_case, int rows,
                                                     int cols);

/* Randomizes edges, origins, the missing fraction and --missing. Call it after adding the steps. */
void kernel_case_randomize_rules(struct kernel_case *kernel_case);

/* Randomizes the nodata values, ranges and packing of the inputs, and the fill value. */
void kernel_case_randomize_encodings(struct kernel_case *kernel_case);

int kernel_case_build_graph(const struct kernel_case *kernel_case, struct ht_graph *graph,
                            struct ht_error *err);
void kernel_case_fill_input(struct kernel_case *kernel_case, int input,
                            const struct ht_array_view *dense);
void kernel_case_print(const struct kernel_case *kernel_case);

#endif

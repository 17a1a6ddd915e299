/* Medians, percentiles and extrema with a z window, a footprint or many elements. The windows are
 * chosen so that each kernel runs, on several tiles. */
#include <stdlib.h>

#include "tests/c/support/kernel_groups.h"

enum footprint { BOX, DISK, DENSE_RANDOM, SPARSE_RANDOM };

struct rank_case {
    int depth, rows, cols;
    enum footprint footprint;
    struct ht_shape shape;
};

/* A random footprint need not hold its centre. */
static int build_rank_graph(const struct kernel_case *kernel_case, struct ht_graph *graph,
                            struct ht_error *err)
{
    const struct rank_case *window = kernel_case->parameters;
    const bool has_z = window->shape.depth > 0;
    const int count = window->depth * window->rows * window->cols;
    struct ht_graph_spec spec = kernel_case->spec;
    struct rng rng = {kernel_case->seed};
    double *weights = nullptr;
    if (window->footprint == DISK) {
        spec.footprint_kind = HT_FOOTPRINT_DISK;
    } else if (window->footprint != BOX) {
        weights = calloc((size_t)count, sizeof *weights);
        for (int i = 0; weights && i < count; i++)
            weights[i] = rng_is_one_in(&rng, 6) == (window->footprint == SPARSE_RANDOM) || i == 1;
        spec.footprint_kind = HT_FOOTPRINT_GIVEN;
        spec.footprint = (struct ht_weight_matrix){weights, window->rows, window->cols,
                                                   has_z ? window->depth : 0};
    }
    const int status = ht_graph_build(&spec, window->shape, has_z ? HT_FILTER_ZYX : HT_FILTER_YX,
                                      kernel_case->encodings, 1, graph, err);
    free(weights);
    return status;
}

static void check_rank_case(enum ht_step_kind kind, enum ht_dtype dtype, struct rank_case window)
{
    static const double percentiles[] = {0.1, 10, 33.3, 75, 99.9};
    struct rng rng = create_case_rng();
    struct kernel_case kernel_case = kernel_case_create(get_case_seed(), dtype, window.shape);
    struct ht_graph_spec *spec = &kernel_case.spec;
    kernel_case_add_step(&kernel_case, kind, window.rows, window.cols);
    kernel_case_randomize_rules(&kernel_case);
    if (ht_dtype_is_integer(dtype) && rng_is_one_in(&rng, 2))
        kernel_case_randomize_encodings(&kernel_case);
    spec->steps->amount = percentiles[rng_generate_integer(&rng, 0, HT_COUNT(percentiles) - 1)];
    spec->steps->size[HT_Z] = window.depth;
    spec->edge[HT_Z] = (enum ht_edge)rng_generate_integer(&rng, HT_REFLECT, HT_CONSTANT);
    spec->pad[HT_Z] = 7;
    spec->origin[HT_Z] = rng_is_one_in(&rng, 4) ? (window.depth - 1) / 2 : 0;
    kernel_case.build_graph = build_rank_graph;
    kernel_case.parameters = &window;
    check_case(&kernel_case);
}

/* Each window runs with every element width. */
static void check_rank_cases(const struct rank_case *windows, int count, enum ht_step_kind kind,
                             enum ht_step_kind other_kind)
{
    for (int i = 0; i < count; i++) {
        struct rng rng = create_case_rng();
        const enum ht_dtype dtypes[] = {HT_F32, HT_F32, HT_U8,
                                        HT_U16, HT_F64, generate_dtype(&rng)};
        for (int j = 0; j < HT_COUNT(dtypes); j++)
            check_rank_case((i + j) % 2 ? kind : other_kind, dtypes[j], windows[i]);
    }
}

KERNEL_GROUP(cube_median)
{
    static const struct rank_case windows[] = {
        {3, 3, 3, BOX, {37, 19, 70, 37}}, {5, 5, 5, BOX, {35, 7, 37, 35}},
        {3, 3, 3, BOX, {6, 35, 128, 3}},  {5, 5, 5, BOX, {4, 35, 64, 2}},
        {3, 3, 3, BOX, {3, 2, 1, 1}},     {5, 5, 5, BOX, {9, 3, 5, 9}}};
    check_rank_cases(windows, HT_COUNT(windows), HT_STEP_MEDIAN, HT_STEP_MEDIAN);
    check_rank_case(HT_STEP_MEDIAN, HT_F32, (struct rank_case){5, 5, 5, BOX, {70, 13, 67, 70}});
}

KERNEL_GROUP(small_rank)
{
    static const struct rank_case windows[] = {
        {1, 3, 3, BOX, {2, 37, 70}},           {1, 6, 9, BOX, {1, 41, 67}},
        {1, 31, 1, BOX, {1, 90, 37}},          {1, 1, 40, BOX, {1, 3, 700}},
        {1, 17, 2, BOX, {20, 23, 5}},          {1, 3, 3, DISK, {2, 37, 128}},
        {1, 7, 7, DISK, {1, 41, 67}},          {1, 5, 30, SPARSE_RANDOM, {1, 21, 90}},
        {9, 1, 1, BOX, {46, 3, 41, 23}},       {2, 3, 4, BOX, {11, 19, 43, 11}},
        {3, 3, 3, BOX, {10, 13, 37, 5}},       {3, 1, 7, BOX, {7, 5, 67, 7}},
        {5, 5, 5, DISK, {13, 11, 37, 13}},     {3, 5, 5, BOX, {7, 19, 35, 7}},
        {4, 3, 2, DENSE_RANDOM, {6, 9, 40, 2}}};
    check_rank_cases(windows, HT_COUNT(windows), HT_STEP_MEDIAN, HT_STEP_PERCENTILE);
}

KERNEL_GROUP(large_rank)
{
    static const struct rank_case windows[] = {
        {1, 17, 16, BOX, {1, 90, 101}},         {1, 31, 31, BOX, {2, 19, 43}},
        {1, 201, 1, BOX, {1, 150, 19}},         {1, 1, 301, BOX, {1, 2, 1300}},
        {1, 21, 21, DISK, {1, 43, 71}},         {1, 11, 31, DISK, {1, 29, 67}},
        {1, 12, 19, DENSE_RANDOM, {1, 31, 70}}, {1, 40, 33, SPARSE_RANDOM, {1, 29, 37}},
        {7, 7, 7, BOX, {19, 17, 23, 19}},       {15, 15, 15, BOX, {8, 5, 9, 4}},
        {150, 1, 1, BOX, {70, 2, 11, 70}},      {12, 1, 13, BOX, {20, 2, 37, 20}},
        {9, 9, 9, DISK, {11, 13, 17, 11}},      {6, 5, 7, DENSE_RANDOM, {14, 11, 19, 7}},
        {1, 101, 101, BOX, {1, 7, 37}}};
    check_rank_cases(windows, HT_COUNT(windows), HT_STEP_MEDIAN, HT_STEP_PERCENTILE);
    /* The counts of these two exceed 15 and 16 bits. */
    check_rank_case(HT_STEP_PERCENTILE, HT_U8, (struct rank_case){1, 255, 255, BOX, {1, 3, 17}});
    check_rank_case(HT_STEP_MEDIAN, HT_F32, (struct rank_case){1, 300, 260, BOX, {1, 5, 7}});
}

KERNEL_GROUP(footprint_extrema)
{
    static const struct rank_case windows[] = {
        {1, 3, 3, DISK, {2, 37, 300}},          {1, 21, 21, DISK, {1, 70, 131}},
        {1, 101, 101, DISK, {1, 9, 67}},        {1, 5, 201, DISK, {1, 13, 150}},
        {1, 9, 14, DENSE_RANDOM, {3, 31, 70}},  {1, 20, 7, SPARSE_RANDOM, {1, 43, 37}},
        {7, 7, 7, DISK, {18, 17, 41, 9}},       {4, 3, 9, DENSE_RANDOM, {13, 11, 70, 13}},
        {3, 1, 1, SPARSE_RANDOM, {9, 2, 37, 9}}};
    check_rank_cases(windows, HT_COUNT(windows), HT_STEP_MIN, HT_STEP_MAX);
    check_rank_case(HT_STEP_MIN, HT_F64, (struct rank_case){1, 181, 181, DISK, {1, 5, 37}});
}

KERNEL_GROUP(volume_extrema)
{
    static const struct rank_case windows[] = {
        {3, 3, 3, BOX, {37, 41, 128, 37}}, {2, 5, 4, BOX, {15, 70, 67, 5}},
        {7, 1, 1, BOX, {46, 3, 70, 23}},   {6, 1, 9, BOX, {19, 5, 67, 19}},
        {9, 9, 9, BOX, {23, 41, 37, 23}},  {31, 27, 33, BOX, {26, 37, 43, 13}},
        {99, 3, 3, BOX, {7, 11, 13, 7}},   {5, 2, 2, BOX, {3, 9, 11, 1}}};
    check_rank_cases(windows, HT_COUNT(windows), HT_STEP_MIN, HT_STEP_MAX);
}

/* Binning, alone and between stencils, on two and three axes. */
#include "tests/c/support/kernel_groups.h"

static void add_bin(struct kernel_case *kernel_case, enum ht_aggregate method, int z, int y, int x)
{
    kernel_case->spec.steps[kernel_case->spec.step_count++] = (struct ht_step){
        .kind = HT_STEP_BIN, .method = method, .size = {[HT_Z] = z, [HT_Y] = y, [HT_X] = x}};
}

static int build_graph(const struct kernel_case *kernel_case, struct ht_graph *graph,
                       struct ht_error *err)
{
    return ht_graph_build(&kernel_case->spec, kernel_case->shape,
                          kernel_case->shape.depth ? HT_FILTER_ZYX : HT_FILTER_YX,
                          kernel_case->encodings, 1, graph, err);
}

static void check_blocks(enum ht_aggregate method, enum ht_dtype dtype, struct ht_shape shape,
                         struct ht_shape block, bool has_stencils)
{
    struct kernel_case kernel_case = kernel_case_create(get_case_seed(), dtype, shape);
    kernel_case.build_graph = build_graph;
    if (has_stencils)
        kernel_case_add_step(&kernel_case, HT_STEP_MEDIAN, 3, 3);
    add_bin(&kernel_case, method, (int)block.frames, (int)block.rows, (int)block.cols);
    if (has_stencils)
        kernel_case_add_step(&kernel_case, HT_STEP_MAX, 3, 5);
    kernel_case_randomize_rules(&kernel_case);
    if (!has_stencils) {
        kernel_case.spec.origin[HT_Z] = kernel_case.spec.origin[HT_Y] =
            kernel_case.spec.origin[HT_X] = 0;
        kernel_case_randomize_encodings(&kernel_case);
    }
    check_case(&kernel_case);
}

KERNEL_GROUP(bin)
{
    for (enum ht_aggregate method = 0; method <= HT_AGGREGATE_MODE; method++) {
        for (int side = 1; side <= 6; side++) /* wider than one tile, with short last blocks */
            check_blocks(method, side % 2 ? HT_F32 : HT_U16, (struct ht_shape){1, 13, 1103},
                         (struct ht_shape){1, side, side}, false);
        check_blocks(method, HT_F32, (struct ht_shape){1, 5, 1500}, (struct ht_shape){1, 3, 700},
                     false);
        for (int i = 0; i < 40; i++) {
            struct rng rng = create_case_rng();
            const int64_t depth = i % 2 ? rng_generate_integer(&rng, 1, 9) : 0;
            const struct ht_shape shape = {rng_generate_integer(&rng, 1, 2) * ht_max(depth, 1),
                                           rng_generate_integer(&rng, 1, 30),
                                           rng_generate_integer(&rng, 1, 150), depth};
            const struct ht_shape block = {rng_generate_integer(&rng, 1, 4),
                                           rng_generate_integer(&rng, 1, 7),
                                           rng_generate_integer(&rng, 1, 9)};
            check_blocks(method, generate_dtype(&rng), shape, block, i % 4 == 0);
        }
    }
}

/* Costs are in operations: the time of one float32 multiply-add. The factors are fitted to the
 * AVX-512 kernels on wide arrays without missing values. */
#include "kernels/cpu/cost.h"

#include <math.h>

#include "kernels/cpu/fusion.h"
#include "kernels/cpu/rank_method.h"

enum {
    MOVE_OPERATIONS = 8,      /* to load or store one element */
    ROW_START_ELEMENTS = 128, /* starting a row costs as much as moving this many */
    JULIA_OPERATIONS = 1500
};

static const double operations_per_second = 35e9; /* one server core: AVX2, or shared AVX-512 */

/* Operations for each element, by how much of the halo they are also spent on: all of it, that
 * along z and y, that along z, and none. */
struct pass_cost {
    double with_halo, with_halo_rows, with_halo_frames, without_halo;
};

/* Counts the mask's non-zero weights or, with `counts_runs`, their runs within rows. */
static double count_weights(const struct ht_pass *pass, bool counts_runs)
{
    const double *weights = pass->mask.exact;
    int count = 0;
    for (int row = 0; row < ht_pass_get_depth(pass) * pass->y.size; row++, weights += pass->x.size)
        for (int col = 0; col < pass->x.size; col++)
            count += weights[col] != 0 && !(counts_runs && col > 0 && weights[col - 1] != 0);
    return count;
}

/* Boxes and extrema need the same arithmetic at any size, but their rows outgrow the caches. */
static struct pass_cost estimate_pass_cost(const struct ht_pass *pass)
{
    const double sides = pass->y.size + pass->x.size, depth = ht_pass_get_depth(pass);
    const bool filters_z = ht_pass_filters_z(pass);
    switch (pass->kind) {
    case HT_PASS_TAPS:
        return (struct pass_cost){.with_halo_rows = pass->x.size,
                                  .with_halo_frames = pass->y.size,
                                  .without_halo = filters_z ? depth + MOVE_OPERATIONS : 0};
    case HT_PASS_BOX:
        return (struct pass_cost){.with_halo = 8,
                                  .with_halo_frames = 22 + sides / 20,
                                  .without_halo = filters_z ? 22 + depth / 10 : 0};
    case HT_PASS_MASK:
        return (struct pass_cost){.without_halo = 10 * depth + 0.7 * count_weights(pass, false) +
                                                  count_weights(pass, true)};
    case HT_PASS_MAX_MASK:
        return (struct pass_cost){.without_halo =
                                      10 * depth +
                                      (pass->flat_weight > 0
                                           ? 3 * (count_weights(pass, true) + depth * pass->y.size)
                                           : 2.5 * count_weights(pass, false))};
    case HT_PASS_STD:
        if (pass->footprint)
            return (struct pass_cost){.without_halo = 60 + 6.0 * ht_pass_count_members(pass)};
        return (struct pass_cost){.with_halo = 100 + 15 * depth, .without_halo = 80};
    default:
        if (pass->kind != HT_PASS_MEDIAN && !filters_z && !pass->footprint)
            return (struct pass_cost){.with_halo = fmin(sides, 24) + sides / 25};
        return (struct pass_cost){.with_halo = ht_estimate_rank_operations(pass, true),
                                  .without_halo = ht_estimate_rank_operations(pass, false)};
    }
}

/* For each element of the result. */
static double estimate_bin_operations(const struct ht_bin *bin)
{
    const double elements = (double)bin->z * (double)bin->y * (double)bin->x;
    if (!ht_aggregate_sorts_elements(bin->method))
        return 6 * elements;
    return elements *
           (bin->method == HT_AGGREGATE_MEDIAN && elements <= 32 ? 150 : 100 * log2(elements + 1));
}

static double estimate_node_operations(const struct ht_node *node)
{
    if (node->operation == HT_OP_GENERATE && node->generator.is_julia)
        return JULIA_OPERATIONS;
    if (node->operation == HT_OP_CONVERT || node->operation == HT_OP_SUM)
        return 0; /* included in the cost of their inputs */
    if (node->operation == HT_OP_PROGRAM)
        return MOVE_OPERATIONS + ht_program_count_operations(node->pointwise.program);
    if (node->operation == HT_OP_BIN)
        return estimate_bin_operations(&node->bin);
    if (node->operation != HT_OP_STENCIL)
        return MOVE_OPERATIONS;
    double operations = 0;
    for (int i = 0; i < node->stencil.pass_count; i++) {
        const struct pass_cost cost = estimate_pass_cost(&node->stencil.passes[i]);
        operations +=
            cost.with_halo + cost.with_halo_rows + cost.with_halo_frames + cost.without_halo;
    }
    return operations;
}

double ht_cpu_estimate_element_seconds(const struct ht_graph *graph)
{
    const bool keeps_integers = ht_can_keep_integers(graph);
    struct ht_shape shapes[HT_MAX_NODES];
    ht_graph_get_node_shapes(graph, graph->shape, shapes);
    const double band_elements = (double)ht_max(1, ht_shape_count_elements(graph->shape));
    double operation_bytes = 0;
    for (const struct ht_node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++) {
        /* The node after an input decodes it. */
        const struct ht_node *computed =
            keeps_integers ? graph->nodes : node + (node->operation == HT_OP_INPUT);
        const double share =
            (double)ht_shape_count_elements(shapes[node - graph->nodes]) / band_elements;
        operation_bytes +=
            share * estimate_node_operations(node) * (double)ht_dtype_get_size(computed->dtype);
    }
    return operation_bytes / sizeof(float) / operations_per_second;
}

static double estimate_pass_operations(const struct ht_pass *pass, struct ht_shape shape)
{
    const struct pass_cost cost = estimate_pass_cost(pass);
    const double frames = (double)shape.frames;
    const double input_frames =
        shape.frames >= pass->z.length
            ? frames
            : fmin(frames + ht_pass_get_depth(pass) - 1, (double)pass->z.length);
    const double rows = (double)shape.rows, input_rows = rows + pass->y.size - 1;
    const double cols = (double)shape.cols, input_cols = cols + pass->x.size - 1;
    return input_frames *
               ((MOVE_OPERATIONS + cost.with_halo) * input_rows *
                    (input_cols + ROW_START_ELEMENTS) +
                (cost.with_halo_rows * input_rows + cost.with_halo_frames * rows) * cols) +
           cost.without_halo * frames * rows * cols;
}

double ht_cpu_estimate_block_cost(const struct ht_graph *graph, struct ht_shape block)
{
    struct ht_shape shapes[HT_MAX_NODES];
    ht_graph_get_node_shapes(graph, block, shapes);
    double operations = MOVE_OPERATIONS * (double)(block.frames * block.rows) *
                        (double)(block.cols + ROW_START_ELEMENTS);
    for (int index = 0; index < graph->node_count; index++) {
        const struct ht_node *node = &graph->nodes[index];
        if (node->operation == HT_OP_PROGRAM || node->operation == HT_OP_PAD)
            operations +=
                estimate_node_operations(node) * (double)ht_shape_count_elements(shapes[index]);
        for (int i = 0; node->operation == HT_OP_STENCIL && i < node->stencil.pass_count; i++)
            operations += estimate_pass_operations(&node->stencil.passes[i], shapes[index]);
    }
    return operations / (double)ht_shape_count_elements(block);
}

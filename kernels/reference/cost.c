#include "kernels/reference/aggregate.h"
#include "kernels/reference/evaluator.h"
#include "kernels/reference/program.h"
#include "kernels/reference/reference.h"

/* Nanoseconds on one server core, for each check and for each element. */
static const double check_ns = 800;
static const double decode_ns = 0.4, julia_ns = 300, reduce_ns = 0.12, integer_ns = 1.5,
                    finalize_ns = 3, check_element_ns = 35, bin_ns = 12, sorted_bin_ns = 100,
                    plane_row_ns = 60, plane_term_ns = 4;

static double estimate_element_ns(const struct ht_graph *graph, const struct ht_node *node)
{
    if (node->operation == HT_OP_GENERATE)
        return node->generator.is_julia ? julia_ns : finalize_ns;
    if (node->operation == HT_OP_INPUT)
        return ht_dtype_is_int64(node->dtype) ? integer_ns
               : node->dtype == HT_F64        ? 1.5 * decode_ns
                                              : decode_ns;
    if (node->operation == HT_OP_CONVERT && node->consumer_count == 0)
        return check_element_ns;
    if (ht_graph_get_producer(graph, node, 0)->operation == HT_OP_INPUT)
        return 0;
    if (node->operation == HT_OP_PROGRAM)
        return ht_reference_estimate_program_ns(node->pointwise.program);
    return node->input_count * 8 * reduce_ns + finalize_ns;
}

/* As if every result were missing. */
static double estimate_plane_fit_ns(const struct ht_plane_fit *fit, struct ht_shape shape)
{
    const double window_rows = (double)fit->axes[HT_FRAMES].size * fit->axes[HT_ROWS].size;
    const double size = fit->axes[HT_COLS].size, cols = (double)shape.cols;
    return (double)(shape.frames * shape.rows) *
           (window_rows * (plane_row_ns + (cols + size) * plane_term_ns) +
            cols * (plane_row_ns + size * plane_term_ns));
}

/* The elements of the rows that a node holds while it computes one of its own. */
static int64_t count_temporary_elements(const struct ht_node *node, const struct ht_shape *shapes,
                                        int64_t cols)
{
    if (node->input_count == 0 || (node->operation == HT_OP_CONVERT && node->consumer_count > 0))
        return 0;
    if (node->operation == HT_OP_PLANE_FIT)
        return shapes[node->inputs[0]].cols + 5 * (cols + node->plane_fit.axes[HT_COLS].size);
    const int row_count = node->operation == HT_OP_PROGRAM ? node->input_count : 2;
    return row_count * ht_max(shapes[node->inputs[0]].cols, cols);
}

/* `shapes` are those of the nodes' regions. */
static struct ht_reference_cost estimate_cost(const struct ht_graph *graph,
                                              const struct ht_shape *shapes)
{
    bool is_exact[HT_MAX_NODES], is_cached[HT_MAX_NODES];
    ht_find_cached_nodes(graph, is_cached);
    ht_find_exact_nodes(graph, is_exact);
    double ns = check_ns;
    size_t bytes =
        (size_t)graph->node_count * (sizeof(struct ht_node_state) + sizeof(struct ht_region));
    size_t task_bytes = 0;
    for (int index = 0; index < graph->node_count; index++) {
        const struct ht_node *node = &graph->nodes[index];
        const struct ht_shape shape = shapes[index];
        const size_t row_bytes = (size_t)shape.cols * sizeof(struct ht_bounded_value);
        if (ht_shape_count_elements(shape) == 0)
            continue;
        if (is_cached[index])
            bytes += (size_t)(shape.rows * (node->shape.depth > 0 ? shape.frames : 1)) *
                     (row_bytes + sizeof(double));
        if (node->operation == HT_OP_PLANE_FIT)
            ns += estimate_plane_fit_ns(&node->plane_fit, shape);
        if (node->operation == HT_OP_BIN) {
            bytes += ht_reference_get_bin_bytes(&node->bin, shape.cols);
            ns += (ht_aggregate_sorts_elements(node->bin.method) ? sorted_bin_ns : bin_ns) *
                  (double)ht_shape_count_elements(shapes[node->inputs[0]]);
        }
        if (node->operation != HT_OP_STENCIL) {
            bytes += (size_t)count_temporary_elements(node, shapes, shape.cols) *
                     sizeof(struct ht_bounded_value);
            ns += (double)ht_shape_count_elements(shape) * estimate_element_ns(graph, node);
            continue;
        }
        /* Columns that may wrap are assumed to. */
        const struct ht_interval cols = {node->may_wrap[HT_COLS] ? node->shape.cols - 1 : 0,
                                         shape.cols};
        const struct ht_stencil_cost cost =
            ht_reference_stencil_estimate_cost(&node->stencil, shape, cols, shapes[node->inputs[0]],
                                               is_exact[node->inputs[0]], is_exact[index]);
        bytes += cost.bytes;
        task_bytes = ht_max_size(task_bytes, cost.task_bytes);
        ns += cost.ns;
    }
    return (struct ht_reference_cost){ns * 1e-9, bytes + task_bytes};
}

struct ht_reference_cost ht_reference_estimate_shape_cost(const struct ht_graph *graph,
                                                          struct ht_shape band)
{
    struct ht_shape shapes[HT_MAX_NODES];
    ht_graph_get_node_shapes(graph, band, shapes);
    return estimate_cost(graph, shapes);
}

struct ht_reference_cost ht_reference_estimate_region_cost(const struct ht_graph *graph,
                                                           struct ht_region band)
{
    struct ht_region regions[HT_MAX_NODES];
    struct ht_shape shapes[HT_MAX_NODES];
    ht_graph_get_node_regions(graph, band, regions);
    for (int index = 0; index < graph->node_count; index++)
        shapes[index] = ht_region_get_shape(regions[index]);
    return estimate_cost(graph, shapes);
}

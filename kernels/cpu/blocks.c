#include "kernels/cpu/blocks.h"

#include <math.h>

#include "kernels/cpu/cost.h"
#include "kernels/graph/executor.h"

enum {
    COLUMN_MULTIPLE = 256,      /* the kernels' widest tile */
    TASK_ELEMENTS = 256 * 1024, /* balances the threads, yet amortizes a task's overhead */
    CACHED_BYTES = 512 * 1024,  /* half of a server core's L2 */
    MAX_SCRATCH_BYTES = 6 << 20 /* above this, memory costs more than recomputed halos */

};

static const double min_task_seconds = 30e-6; /* about the latency of waking a thread */

static bool filters_z(const struct ht_graph *graph)
{
    for (const struct ht_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (int i = 0; node->operation == HT_OP_STENCIL && i < node->stencil.pass_count; i++)
            if (ht_pass_filters_z(&node->stencil.passes[i]))
                return true;
    return false;
}

/* Halves the block along the axis that adds the least redundant work. More frames than the depth
 * remain whole volumes. */
static struct ht_shape halve_block(const struct ht_graph *graph, struct ht_shape block)
{
    struct ht_shape halves[] = {block, block, block}, best = block;
    const int64_t unit = block.depth > 0 && block.frames > block.depth ? block.depth : 1;
    halves[0].frames = ht_ceil_div(block.frames / unit, 2) * unit;
    if (block.frames > 1 && (unit > 1 || !filters_z(graph)))
        return halves[0];
    halves[1].cols = ht_round_up(ht_ceil_div(block.cols, 2), COLUMN_MULTIPLE);
    halves[2].rows = ht_ceil_div(block.rows, 2);
    double best_cost = INFINITY;
    for (const struct ht_shape *half = halves; half < halves + HT_COUNT(halves); half++) {
        if (ht_shape_count_elements(*half) >= ht_shape_count_elements(block))
            continue;
        const double cost = ht_cpu_estimate_block_cost(graph, *half);
        if (cost < best_cost) {
            best = *half;
            best_cost = cost;
        }
    }
    return best;
}

/* Returns the cost, relative to an unsplit band, that is acceptable for blocks smaller than
 * this. */
static double get_max_overhead(const struct ht_graph *graph, struct ht_shape block)
{
    const size_t bytes = ht_executor_get_scratch_bytes(graph, block);
    if (bytes > MAX_SCRATCH_BYTES)
        return 2;
    if (bytes > CACHED_BYTES)
        return 1.15;
    if (ht_graph_count_stencils(graph) > 0)
        return ht_shape_count_elements(block) > TASK_ELEMENTS ? 1.04 : 0;
    /* Statistics are then computed from the whole block, which must still be in L2. */
    return ht_shape_count_elements(ht_graph_get_padded_shape(graph, block)) > TASK_ELEMENTS / 4
               ? 1.04
               : 0;
}

struct ht_shape ht_cpu_choose_block_shape(const struct ht_graph *graph, struct ht_shape band)
{
    band = (struct ht_shape){ht_max(band.frames, 1), ht_max(band.rows, 1), ht_max(band.cols, 1),
                             graph->shape.depth};
    if (band.depth > 0 && band.frames > band.depth)
        band.frames -= band.frames % band.depth;
    const double band_cost = ht_cpu_estimate_block_cost(graph, band);
    for (struct ht_shape block = band;;) {
        const struct ht_shape half = halve_block(graph, block);
        if (ht_shape_count_elements(half) == ht_shape_count_elements(block) ||
            ht_cpu_estimate_block_cost(graph, half) > get_max_overhead(graph, block) * band_cost)
            return block;
        block = half;
    }
}

static double estimate_wall_time(const struct ht_graph *graph, struct ht_shape block,
                                 struct ht_region band, int thread_count)
{
    const int64_t rounds = ht_ceil_div(ht_cpu_count_blocks(band, block), thread_count);
    return (double)(rounds * ht_shape_count_elements(block)) *
           ht_cpu_estimate_block_cost(graph, block);
}

struct ht_shape ht_cpu_balance_block_shape(const struct ht_graph *graph, struct ht_shape block,
                                           struct ht_region band, int thread_count)
{
    const double element_seconds = ht_cpu_estimate_element_seconds(graph);
    block = (struct ht_shape){ht_clamp(block.frames, 1, band.frames.count),
                              ht_clamp(block.rows, 1, band.rows.count),
                              ht_clamp(block.cols, 1, band.cols.count), block.depth};
    for (;;) {
        const struct ht_shape half = halve_block(graph, block);
        if ((double)ht_shape_count_elements(half) * element_seconds < min_task_seconds ||
            estimate_wall_time(graph, half, band, thread_count) >=
                0.9 * estimate_wall_time(graph, block, band, thread_count))
            return block;
        block = half;
    }
}

/* The frames that are divided into blocks: one volume if a block holds only a part of one. */
static int64_t get_frame_period(struct ht_region band, struct ht_shape block)
{
    return block.frames < block.depth ? ht_min(band.frames.count, block.depth) : band.frames.count;
}

int64_t ht_cpu_count_blocks(struct ht_region band, struct ht_shape block)
{
    const int64_t period = ht_max(1, get_frame_period(band, block));
    return band.frames.count / period * ht_ceil_div(period, block.frames) *
           ht_ceil_div(band.rows.count, block.rows) * ht_ceil_div(band.cols.count, block.cols);
}

/* Removes one axis's digit from the mixed-radix `index`, and returns that interval. */
static struct ht_interval extract_interval(struct ht_interval whole, int64_t step, int64_t *index)
{
    const int64_t block_count = ht_ceil_div(whole.count, step), digit = *index % block_count;
    *index /= block_count;
    return ht_interval_get_block(whole, step, digit);
}

struct ht_region ht_cpu_get_block(struct ht_region band, struct ht_shape block, int64_t index)
{
    struct ht_region region;
    region.cols = extract_interval(band.cols, block.cols, &index);
    region.rows = extract_interval(band.rows, block.rows, &index);
    const int64_t period = get_frame_period(band, block);
    region.frames =
        extract_interval((struct ht_interval){band.frames.start, period}, block.frames, &index);
    region.frames.start += index * period;
    return region;
}

#include "kernels/cpu/fusion.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/context.h"
#include "kernels/graph/executor.h"

/* Padding is valid, so it must differ from the nodata value. */
static bool can_store_padding(const struct ht_axis *axis, const struct ht_value_encoding *stored)
{
    return axis->edge != HT_CONSTANT ||
           (ht_dtype_can_represent(stored->dtype, axis->pad.real) &&
            (stored->nodata_count == 0 || stored->nodata_values[0].real != axis->pad.real));
}

static bool can_run_on_stored(const struct ht_node *node, const struct ht_value_encoding *stored)
{
    const struct ht_pass *pass = node->stencil.passes;
    return node->operation == HT_OP_STENCIL &&
           (pass->kind == HT_PASS_MIN || pass->kind == HT_PASS_MAX ||
            pass->kind == HT_PASS_MEDIAN) &&
           can_store_padding(&pass->z, stored) && can_store_padding(&pass->y, stored) &&
           can_store_padding(&pass->x, stored);
}

/* Returns the program before the encoding, such as a top-hat's subtraction, or nullptr. */
static struct ht_node *find_final_program(const struct ht_graph *graph)
{
    struct ht_node *node = &graph->nodes[graph->node_count - 2];
    return graph->node_count > 4 && node->operation == HT_OP_PROGRAM &&
                   node->dtype == graph->nodes[1].dtype
               ? node
               : nullptr;
}

/* Such a graph is an input, its decoding, stencils, perhaps a program, and the encoding of its only
 * output. */
bool ht_can_keep_integers(const struct ht_graph *graph)
{
    const int last = graph->node_count - 1;
    if (last < 3 || graph->nodes->operation != HT_OP_INPUT || graph->outputs->node_index != last)
        return false;
    const struct ht_value_encoding *stored = &graph->inputs->encoding,
                                   *output = &graph->outputs->encoding;
    const bool has_program = find_final_program(graph);
    bool can_keep = ht_dtype_is_integer(stored->dtype) && !ht_dtype_is_int64(stored->dtype) &&
                    !stored->packed && !stored->has_range && stored->nodata_count <= 1 &&
                    (has_program || (output->dtype == stored->dtype && !output->packed));
    for (int index = 2; can_keep && index < last - has_program; index++)
        can_keep = can_run_on_stored(&graph->nodes[index], stored);
    return can_keep;
}

/* A final program decodes the integers itself, with the conversion of the `original` graph. */
static void keep_integers(struct ht_graph *graph, const struct ht_graph *original)
{
    struct ht_node *program = find_final_program(graph);
    const struct ht_value_encoding stored = graph->inputs->encoding;
    struct ht_node *decoding = &graph->nodes[1], *encoding = &graph->nodes[graph->node_count - 1];
    decoding->dtype = stored.dtype;
    decoding->conversion = (struct ht_conversion){stored, stored.dtype, stored.nodata_count > 0,
                                                  stored.nodata_values[0]};
    for (struct ht_node *node = decoding + 1; node < (program ? program : encoding); node++) {
        struct ht_pass *pass = node->stencil.passes;
        node->dtype = pass->dtype = stored.dtype;
        pass->has_nodata = stored.nodata_count > 0;
        pass->nodata = stored.nodata_values[0];
    }
    for (int i = 0; program && i < program->input_count; i++)
        program->pointwise.decodings[i] = &original->nodes[1].conversion;
    if (!program)
        encoding->conversion.from = stored;
}

static bool is_fusible_conversion(const struct ht_node *node)
{
    return node->operation == HT_OP_CONVERT && !ht_conversion_is_identity(&node->conversion);
}

static void fuse_decodings(const struct ht_graph *graph, struct ht_node *node)
{
    for (int input = 0; input < node->input_count; input++) {
        struct ht_node *producer = ht_graph_get_producer(graph, node, input);
        if (!is_fusible_conversion(producer) || producer->consumer_count > 1 ||
            (node->operation == HT_OP_PROGRAM && node->pointwise.decodings[input]))
            continue;
        if (node->operation == HT_OP_PROGRAM)
            node->pointwise.decodings[input] = &producer->conversion;
        for (int i = 0; node->operation == HT_OP_STENCIL && i < node->stencil.pass_count; i++)
            node->stencil.passes[i].decoding = &producer->conversion;
        producer->is_elided = true;
    }
}

/* A second pass reads what the first wrote, and reshaping a narrow array adds elements that must
 * not be counted. */
static void fuse_encoding(const struct ht_graph *graph, struct ht_node *node)
{
    struct ht_node *producer = ht_graph_get_producer(graph, node, 0);
    if (!is_fusible_conversion(node) || producer->consumer_count > 1)
        return;
    if (producer->operation == HT_OP_PROGRAM)
        producer->pointwise.encoding = &node->conversion;
    else if (producer->operation == HT_OP_STENCIL && producer->stencil.pass_count == 1 &&
             !ht_is_narrow(producer->stencil.passes))
        producer->stencil.passes->encoding = &node->conversion;
    else
        return;
    node->is_elided = true;
}

struct ht_fused_graph ht_fuse_graph(const struct ht_graph *original)
{
    const size_t bytes = (size_t)original->node_count * sizeof *original->nodes;
    struct ht_fused_graph fused = {*original, malloc(bytes)};
    if (!fused.nodes)
        return fused;
    struct ht_graph *graph = &fused.graph;
    graph->nodes = memcpy(fused.nodes, original->nodes, bytes);
    if (ht_can_keep_integers(graph))
        keep_integers(graph, original);
    for (int index = 0; index < graph->node_count; index++)
        if (graph->nodes[index].operation == HT_OP_STENCIL ||
            graph->nodes[index].operation == HT_OP_PROGRAM)
            fuse_decodings(graph, &graph->nodes[index]);
    for (int i = 0; i < graph->output_count; i++)
        fuse_encoding(graph, &graph->nodes[graph->outputs[i].node_index]);
    ht_executor_assign_buffers(graph);
    return fused;
}

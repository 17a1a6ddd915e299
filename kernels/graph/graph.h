/* A job as a directed acyclic graph of operations, with every shape, dtype, weight and edge rule
 * resolved. The planner, the executor and the reference read it and never modify it. */
#ifndef HT_KERNELS_GRAPH_GRAPH_H
#define HT_KERNELS_GRAPH_GRAPH_H

#include "kernels/graph/bin.h"
#include "kernels/graph/crop.h"
#include "kernels/graph/kernels.h"
#include "kernels/graph/padding.h"
#include "kernels/graph/plane_fit.h"
#include "kernels/graph/program.h"

HT_BEGIN_C

enum { HT_MAX_NODES = 256 };

/* Each has a row in operations.c, and a case in the executor and in the reference. */
enum ht_operation {
    HT_OP_INPUT, /* stored elements; its only consumer is the conversion that decodes them */
    HT_OP_GENERATE,
    HT_OP_CONVERT,
    HT_OP_SUM, /* one accumulation over the node's inputs */
    HT_OP_STENCIL,
    HT_OP_CROP,
    HT_OP_PAD,
    HT_OP_BIN,
    HT_OP_PROGRAM,
    /* These two modify their second input in place, so it must have no other consumer. */
    HT_OP_PLANE_FIT,
    HT_OP_DESPIKE /* its inputs are the array and its median */
};

/* The passes read the same input, and write the same output in order. */
struct ht_stencil {
    int pass_count;
    struct ht_pass passes[3];
};

struct ht_node {
    enum ht_operation operation;
    int input_count;
    uint8_t inputs[HT_MAX_INPUTS]; /* indices of earlier nodes */
    union {
        int port_index; /* of HT_OP_INPUT, in the graph's inputs */
        struct ht_generator generator;
        struct ht_conversion conversion;
        const double *sum_weights; /* one for each input, unrounded */
        struct ht_stencil stencil;
        struct {
            /* In the input's coordinates. `selection`, if it has slices, replaces `crop.frames`. */
            struct ht_region crop;
            struct ht_frame_selection selection;
        };
        struct ht_padding padding;
        struct ht_bin bin;
        struct ht_despike despike;
        struct ht_plane_fit plane_fit;
        struct ht_pointwise pointwise;
    };

    /* The node's result. ht_graph_add_node infers it from the inputs. */
    struct ht_shape shape;
    enum ht_dtype dtype;
    bool may_have_missing;
    bool has_nodata; /* an integer dtype marks missing elements with `nodata` */
    union ht_value nodata;

    /* Set by ht_graph_finalize. */
    int consumer_count;
    bool may_wrap[HT_AXIS_COUNT]; /* a requested region may wrap along that axis */
    struct ht_shape halo; /* what its region adds to a band, if the graph `has_fixed_halos` */

    /* Set by ht_executor_assign_buffers. The result is in a scratch buffer, in an output view, or,
     * for an input or an elided conversion, in its source's view. */
    int buffer_index, output_index; /* -1 if none */
    /* A conversion that is the identity or is done by the adjacent passes, or a crop that is a
     * view. */
    bool is_elided;
    int patcher_index; /* the later node that modifies this result in place, or 0 */
    bool is_deferred;  /* a conversion that runs only when a sum reaches its term */
};

/* An input or output of the graph, as stored. An integer output marks missing elements with
 * encoding.nodata_values[0] if encoding.has_fill. */
struct ht_port {
    int node_index;
    struct ht_shape shape;
    struct ht_value_encoding encoding;
    bool is_auxiliary; /* a named input of an expression, whose missing elements are not counted */
    bool is_resident;  /* every band gets the same view, of the whole array */
};

struct ht_graph {
    struct ht_shape shape; /* that bands partition: the shape of the first output */
    int node_count, input_count, output_count;
    struct ht_node *nodes; /* in topological order */
    struct ht_port *inputs, *outputs;
    bool has_fixed_halos; /* every node has `shape`, and a halo that is independent of the band */
    bool copies_bits;     /* it only crops, and keeps even the payloads of NaNs */
};

HT_INLINE struct ht_node *ht_graph_get_producer(const struct ht_graph *graph,
                                                const struct ht_node *node, int input_index)
{
    return &graph->nodes[node->inputs[input_index]];
}

/* The part of an output that belongs to `band`. Bands that partition the graph's shape also
 * partition each output. For an output of another shape the part may be empty. */
struct ht_region ht_graph_get_output_region(const struct ht_graph *graph, int index,
                                            struct ht_region band);
/* Narrows the view of each output to that part. */
void ht_graph_crop_outputs(const struct ht_graph *graph, const struct ht_array_view *outputs,
                           struct ht_region band, struct ht_array_view *parts);
/* For each input or each node, the region that `band` needs. It may wrap, or be empty. */
void ht_graph_get_input_regions(const struct ht_graph *graph, struct ht_region band,
                                struct ht_region *regions);
void ht_graph_get_node_regions(const struct ht_graph *graph, struct ht_region band,
                               struct ht_region *regions);
/* The region that `node` needs of one input to compute `region`. Either may wrap. An operand of a
 * pointwise node broadcasts along the axes where its length is 1. */
struct ht_region ht_node_get_operand_region(const struct ht_graph *graph,
                                            const struct ht_node *node, int input_index,
                                            struct ht_region region);
/* The same for the first input. */
struct ht_region ht_node_get_input_region(const struct ht_graph *graph, const struct ht_node *node,
                                          struct ht_region region);
/* The part of the first input that `band` stands for, without halos. Disjoint bands give disjoint
 * parts. For a band of several cropped volumes it includes the frames between them. */
struct ht_region ht_graph_get_source_region(const struct ht_graph *graph, struct ht_region band);

/* Upper bounds on the shapes of those regions, for bands up to `band` at any position. */
struct ht_shape ht_graph_get_output_shape(const struct ht_graph *graph, int index,
                                          struct ht_shape band);
void ht_graph_get_input_shapes(const struct ht_graph *graph, struct ht_shape band,
                               struct ht_shape *shapes);
void ht_graph_get_node_shapes(const struct ht_graph *graph, struct ht_shape band,
                              struct ht_shape *shapes);
/* Along each axis, the maximum over the inputs and the generators: a band with its halo. */
struct ht_shape ht_graph_get_padded_shape(const struct ht_graph *graph, struct ht_shape band);

int ht_graph_count_stencils(const struct ht_graph *graph);

/* Whether an integer output without a fill value may receive a missing element. */
bool ht_graph_may_lose_missing(const struct ht_graph *graph);

/* Graphs with equal digests compute the same outputs from the same stored values. The digest may
 * change between releases, so it must not be stored. */
uint64_t ht_graph_compute_digest(const struct ht_graph *graph);

HT_END_C
#endif

/* Compiles an expression to the nodes of a graph. */
#ifndef HT_SRC_OPTIONS_EXPRESSION_GRAPH_H
#define HT_SRC_OPTIONS_EXPRESSION_GRAPH_H

#include "src/options/expression.h"

struct ht_expression_target {
    struct ht_graph *graph;
    int input; /* the node whose shape and dtype the result has */
    const struct ht_graph_spec *spec;
    const struct ht_read_options *read; /* of the run, for the number of axes that lists need */
    enum ht_filtered_axes axes;
    /* Returns the graph's node for an input or a reduction. Its axes of length 1 are broadcast. */
    int (*add_array)(void *user, int expression_node);
    /* May be nullptr. Whether `add_array` also provides the result of this step. */
    bool (*is_precomputed)(void *user, int expression_node);
    void *user;
};

/* Adds the subexpression `root`, and returns its node, as the functions of builder.h do. */
int ht_graph_add_expression(const struct ht_expression_target *target,
                            const struct ht_expression *expression, int root, struct ht_error *err);

#endif

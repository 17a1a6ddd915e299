/* What the files that implement bindings.h share. */
#ifndef HT_SRC_API_BINDINGS_STATE_H
#define HT_SRC_API_BINDINGS_STATE_H

#include "kernels/graph/geometry.h"
#include "src/api/bound_port.h"
#include "src/api/operand.h"
#include "src/api/whole_source.h"
#include "src/options/expression.h"

/* The result of a reduction, which is computed once however many graphs read it. A step that is
 * precomputed is a reduction along no axis. */
struct ht_bound_reduction {
    struct ht_bound_reduction *next;
    const struct ht_expression_node *node;
    struct ht_operand result;
    struct ht_layout layout;
    struct ht_whole_source whole; /* its `original` is nullptr after a failure */
};

struct ht_bindings {
    int expression_count, array_count;
    const char *texts[HT_MAX_STEPS]; /* which identify the steps in any copy of the settings */
    struct ht_expression *expressions[HT_MAX_STEPS];
    struct ht_operand arrays[HT_MAX_NAMED_INPUTS];
    struct ht_bound_reduction *reductions;
    struct ht_bound_ports ports;
};

/* One expression step of a graph whose main input is `main`. */
struct ht_step_scope {
    struct ht_bindings *bindings;
    const struct ht_settings *settings;
    const struct ht_operand *main;
    int step_index;
    const struct ht_expression *expression;
    struct ht_error *err;
};

/* One graph. If it computes the operand of a reduction, its last step is the subexpression `root`
 * of `scope`, and its main input is either that of the scope or the array of `main_node`. */
struct ht_graph_job {
    struct ht_step_scope scope;
    struct ht_source **sources;
    int root, main_node; /* -1 if they do not apply */
    const struct ht_operand *main;
};

/* ---- bindings.c ---- */

bool ht_is_main_input(const struct ht_expression_node *node);
/* Returns -1 unless the node is a named input. */
int ht_find_named_array(const struct ht_bindings *bindings, const struct ht_expression_node *node);
const struct ht_expression *ht_find_expression(const struct ht_bindings *bindings,
                                               const struct ht_step *step);
/* Rejects an input of &, | or ~ unless it has 8-bit integers, as which booleans are stored. */
void ht_check_mask(const struct ht_expression_node *node, const struct ht_value_encoding *encoding,
                   struct ht_error *err);

/* ---- bound_reduction.c ---- */

/* The main input as the steps before the scope's have left it. */
int ht_get_step_input(const struct ht_step_scope *scope, struct ht_geometry *geometry,
                      struct ht_operand *input);
/* Returns the node of the array that gives a subexpression its shape: -1 for x if it uses that or
 * no array, and otherwise the largest. */
int ht_find_main_node(const struct ht_step_scope *scope, int root, enum ht_dtype dtype);
const struct ht_operand *ht_get_reduction(const struct ht_step_scope *scope,
                                          const struct ht_expression_node *node,
                                          enum ht_dtype dtype);
/* Returns nullptr after a failure, and unless the node is a named input or a reduction. */
const struct ht_operand *ht_get_operand(const struct ht_step_scope *scope, int index,
                                        enum ht_dtype dtype);

/* ---- bound_graph.c ---- */

int ht_build_bound_graph(struct ht_graph_job *job, struct ht_settings *settings,
                         struct ht_graph *graph);

#endif

/* Builds program nodes from terms. A term is an index into its builder; equal terms have one index,
 * so a program computes each once. As in builder.h, nothing is added after an error. */
#ifndef HT_KERNELS_GRAPH_PROGRAM_BUILDER_H
#define HT_KERNELS_GRAPH_PROGRAM_BUILDER_H

#include "kernels/graph/builder.h"
#include "kernels/graph/program.h"

enum { HT_MAX_TERMS = 1024 };

enum ht_term_kind { HT_TERM_NODE, HT_TERM_TABLE, HT_TERM_CONSTANT, HT_TERM_FUNCTION };

struct ht_term {
    enum ht_term_kind kind;
    int parameter; /* a node's index, a table's axis, or an ht_function */
    int16_t operands[HT_MAX_OPERANDS];
    union {
        double constant;
        const double *table;
    };
};

/* It owns no memory. `dtype`, `shape` and `keeps_like_node` may be changed between programs. */
struct ht_program_builder {
    struct ht_graph *graph;
    struct ht_error *err;
    enum ht_dtype dtype;
    struct ht_shape shape;
    bool
        keeps_like_node; /* programs get it as an unused input, since every node needs a consumer */
    int like_node, term_count;
    struct ht_term terms[HT_MAX_TERMS];
};

/* Programs get the shape and the dtype, HT_F32 or HT_F64, of node `like_node`. */
void ht_program_begin(struct ht_program_builder *builder, struct ht_graph *graph, int like_node,
                      struct ht_error *err);

/* Converts a node of another dtype. Its axes of length 1 are broadcast. */
int ht_term_from_node(struct ht_program_builder *builder, int node);
int ht_term_from_constant(struct ht_program_builder *builder, double value);
/* `values` has one entry for each index along `axis`, and is copied by ht_graph_add_program. */
int ht_term_from_table(struct ht_program_builder *builder, enum ht_region_axis axis,
                       const double *values);

/* Takes one to three terms, as the function needs. */
#define ht_term_apply(builder, function, ...) \
    ht_term_apply_list(builder, function, (const int[HT_MAX_OPERANDS]){__VA_ARGS__})
int ht_term_apply_list(struct ht_program_builder *builder, enum ht_function function,
                       const int *operands);

/* Returns a node that computes `term`. */
int ht_graph_add_program(struct ht_program_builder *builder, int term);

#endif

/* Evaluates a graph in double precision, one row at a time. Each node pulls from its inputs only
 * the rows that it has not buffered. */
#ifndef HT_KERNELS_REFERENCE_EVALUATOR_H
#define HT_KERNELS_REFERENCE_EVALUATOR_H

#include "kernels/core/status.h"
#include "kernels/reference/source.h"
#include "kernels/reference/stencil.h"

struct ht_node_state {
    bool is_stateless; /* with its inputs; its rows may then be computed concurrently */
    struct ht_reference_stencil stencil;
    /* If ht_find_cached_nodes, every row of the region, so that each is computed once. Without a z
     * axis they are those of one `frame`. */
    double *cached_rows;
    bool *is_row_cached;
    int64_t frame;
};

struct ht_evaluator {
    const struct ht_graph *graph;
    const struct ht_array_view *inputs;
    struct ht_region *regions; /* one for each node, like `states` */
    struct ht_node_state *states;
    struct ht_error *err;
};

/* Sets whether each node's values are plain doubles, without an error or a residual. */
void ht_find_exact_nodes(const struct ht_graph *graph, bool *is_exact);

/* Sets whether each node keeps its rows: if it has several consumers, or one that reads rows
 * repeatedly or out of order. Decoding an input again costs less than keeping it. */
void ht_find_cached_nodes(const struct ht_graph *graph, bool *is_cached);

/* Close the evaluator even after a failure. */
int ht_evaluator_open(struct ht_evaluator *evaluator, const struct ht_graph *graph,
                      const struct ht_array_view *inputs, struct ht_region band,
                      struct ht_error *err);
void ht_evaluator_close(struct ht_evaluator *evaluator);

/* Computes one row of the region of node `index`, of which `position` is the row's index modulo the
 * node's row count. After a failure, which is recorded in `err`, `values` is undefined. */
void ht_evaluator_compute_row(const struct ht_evaluator *evaluator, int index, int64_t frame,
                              int64_t position, struct ht_row values);

/* Gets the columns `cols` of a row of one of the consumer's inputs. They must be those that the
 * consumer's region needs. */
void ht_evaluator_read_input_row(const struct ht_evaluator *evaluator,
                                 const struct ht_node *consumer, int input_index, int64_t frame,
                                 int64_t position, struct ht_interval cols, struct ht_row values);

/* Memory for `row_count` rows that are not exact, for the caller to free; nullptr after a failure.
 */
double *ht_evaluator_allocate_rows(const struct ht_evaluator *evaluator, int64_t row_count,
                                   int64_t col_count);

/* Row `index` in that memory. */
static inline struct ht_row ht_get_allocated_row(double *memory, int64_t index, int64_t col_count)
{
    return ht_row_from_memory(memory + index * ht_row_count_doubles(col_count, false), col_count,
                              false);
}

/* The operations that have files of their own. `segment` has the columns of the node's region. */
typedef void ht_row_evaluation(const struct ht_evaluator *, const struct ht_node *,
                               struct ht_row_segment segment, struct ht_row values);
ht_row_evaluation ht_reference_pad_row, ht_reference_fit_planes;

#endif

/* The cell sizes by which derivatives are divided. */
#ifndef HT_KERNELS_GRAPH_SPACING_H
#define HT_KERNELS_GRAPH_SPACING_H

#include "kernels/graph/program_builder.h"
#include "kernels/graph/stencil.h"

/* After binning. The arrays are per-axis lists. */
struct ht_spacing {
    double steps[HT_LIST_LENGTH];
    /* If `table_axis` is not -1, the steps of every axis for each index along it, padding included.
     * A cell without extent, as at a pole, has NaN. */
    int table_axis;
    int64_t table_length;
    double *tables;
    int factor_table_count; /* they follow `tables`, in the same allocation */
};

/* From --spacing, or else from the input's coordinates; it is a usage error if those give none for
 * an axis in `needed`, a set of list indices. Free `tables` even after a failure. */
void ht_spacing_resolve(const struct ht_step_builder *builder, unsigned needed,
                        const struct ht_padding *padding, struct ht_spacing *spacing);

static inline double ht_spacing_get_step(const struct ht_spacing *spacing, int index,
                                         int64_t position)
{
    return spacing->tables ? spacing->tables[index * spacing->table_length + position]
                           : spacing->steps[index];
}

/* Returns `term` times `factor`, divided by each axis's step to the power in the list `orders`. One
 * program may call it up to three times. */
int ht_term_divide_by_spacing(struct ht_program_builder *program, int term, double factor,
                              const int *orders, struct ht_spacing *spacing);

#endif

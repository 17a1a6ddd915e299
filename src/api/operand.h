/* The arrays of an expression, and the rules by which their axes correspond. */
#ifndef HT_SRC_API_OPERAND_H
#define HT_SRC_API_OPERAND_H

#include <jansson.h>

#include "src/api/bindings.h"
#include "src/api/broadcast.h"

struct ht_operand {
    struct ht_bound_array array;
    uint32_t removed_axes; /* a bit for each axis of length 1 that a reduction has removed */
};

/* Pairs the axes by name if both have names, and otherwise from the last, as NumPy does. */
struct ht_axis_alignment ht_pair_axes(const struct ht_operand *operand,
                                      const struct ht_operand *target);

/* The same for an operand that must broadcast to the shape of `target`. An error names `column`. */
int ht_align_operand(const struct ht_operand *operand, const struct ht_operand *target, int column,
                     struct ht_axis_alignment *alignment, struct ht_error *err);

/* Converts the "axis" of a reduction to a bit for each axis. */
int ht_resolve_reduced_axes(const struct ht_operand *operand, const json_t *axes, int column,
                            uint32_t *mask, struct ht_error *err);

#endif

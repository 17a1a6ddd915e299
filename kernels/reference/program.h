/* The reference's evaluation of a program, in interval arithmetic. */
#ifndef HT_KERNELS_REFERENCE_PROGRAM_H
#define HT_KERNELS_REFERENCE_PROGRAM_H

#include "kernels/graph/program.h"
#include "kernels/reference/source.h"

/* Each operand has a value for every column of `segment`, already broadcast. */
void ht_reference_evaluate_program(const struct ht_program *program, const struct ht_row *operands,
                                   struct ht_row_segment segment, struct ht_row values);

/* For one element. */
double ht_reference_estimate_program_ns(const struct ht_program *program);

#endif

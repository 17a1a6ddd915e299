/* The kernel of program nodes. */
#ifndef HT_KERNELS_CPU_VECTOR_PROGRAM_H
#define HT_KERNELS_CPU_VECTOR_PROGRAM_H

#include "kernels/cpu/vector/kernels.h"
#include "kernels/graph/program.h"

typedef void ht_program_kernel(struct ht_cpu_context *, const struct ht_pointwise *,
                               const struct ht_array_view *operands,
                               const struct ht_array_view *out);
ht_program_kernel HT_REAL_WIDTHS(ht_run_program);

static inline void HT_FOR_ISA(ht_run_program)(void *context, const struct ht_pointwise *pointwise,
                                              const struct ht_array_view *operands,
                                              const struct ht_array_view *out)
{
    static ht_program_kernel *const kernels[] = {HT_REAL_WIDTHS(ht_run_program)};
    kernels[pointwise->program->dtype == HT_F64](context, pointwise, operands, out);
}

#endif

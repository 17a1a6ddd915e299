/* The part of the CPU backend that is not in the backend table. */
#ifndef HT_KERNELS_CPU_BACKEND_H
#define HT_KERNELS_CPU_BACKEND_H

#include "kernels/cpu/context.h"

/* The `open_slot` of ht_cpu_backend, with the given kernels instead of those of ht_isa_select. */
int ht_cpu_open_slot(const struct ht_cpu_kernels *kernels, const struct ht_graph *graph,
                     struct ht_shape band, void **handle, struct ht_error *err);

#endif

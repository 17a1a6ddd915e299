/* The instruction sets that the CPU kernels are built for. */
#ifndef HT_KERNELS_CPU_ISA_H
#define HT_KERNELS_CPU_ISA_H

#include "kernels/cpu/context.h"

enum ht_isa { HT_BASELINE, HT_AVX2, HT_AVX512, HT_ISA_COUNT };

const char *ht_isa_get_name(enum ht_isa isa);

/* nullptr if this processor or this build lacks the instruction set. */
const struct ht_cpu_kernels *ht_isa_get_kernels(enum ht_isa isa);

/* Selects the best available instruction set, up to the one that HALOTILE_ISA currently names. An
 * unknown name gives the baseline and a usage error. */
int ht_isa_select(enum ht_isa *isa, struct ht_error *err);

#endif

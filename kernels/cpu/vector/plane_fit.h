#ifndef HT_KERNELS_CPU_VECTOR_PLANE_FIT_H
#define HT_KERNELS_CPU_VECTOR_PLANE_FIT_H

#include "kernels/cpu/vector/kernels.h"

void HT_FOR_ISA(ht_fit_planes)(void *context, const struct ht_plane_fit *,
                               const struct ht_array_view *in, const struct ht_array_view *out);

#endif

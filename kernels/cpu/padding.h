#ifndef HT_KERNELS_CPU_PADDING_H
#define HT_KERNELS_CPU_PADDING_H

#include "kernels/graph/padding.h"

/* The `pad` of struct ht_kernels. It mostly copies, so all instruction sets share it. */
void ht_cpu_pad(void *context, const struct ht_padding *padding, const struct ht_array_view *in,
                const struct ht_array_view *out);

#endif

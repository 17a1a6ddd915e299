/* The binning kernel of one instruction set. */
#ifndef HT_KERNELS_CPU_VECTOR_BIN_H
#define HT_KERNELS_CPU_VECTOR_BIN_H

#include "kernels/cpu/vector/kernels.h"
#include "kernels/graph/bin.h"

/* The context's scratch holds ht_bin_get_scratch_bytes. */
typedef void ht_bin_kernel(struct ht_cpu_context *, const struct ht_bin *,
                           const struct ht_array_view *in, const struct ht_array_view *out);
ht_bin_kernel HT_REAL_WIDTHS(ht_run_bin);

static inline void ht_run_bin(void *context, const struct ht_bin *bin,
                              const struct ht_array_view *in, const struct ht_array_view *out)
{
    static ht_bin_kernel *const kernels[] = {HT_REAL_WIDTHS(ht_run_bin)};
    kernels[out->dtype != HT_F32](context, bin, in, out);
}

#endif

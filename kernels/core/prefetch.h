#ifndef HT_KERNELS_CORE_PREFETCH_H
#define HT_KERNELS_CORE_PREFETCH_H

#include <stdint.h>

#include "kernels/core/portable.h"

enum { HT_CACHE_LINE_BYTES = 64 };

/* Prefetches into L2, to leave the working set in L1. The address need not be valid. */
HT_INLINE void ht_prefetch_line(uintptr_t address)
{
    __builtin_prefetch((const void *)address, 0, 2); /* NOLINT(performance-no-int-to-ptr) */
}

#endif

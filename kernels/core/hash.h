/* The integer hash behind random patterns, sampling and checksum keys. */
#ifndef HT_KERNELS_CORE_HASH_H
#define HT_KERNELS_CORE_HASH_H

#include <stdint.h>

#include "kernels/core/portable.h"

/* The finalizer of SplitMix64 (Steele, Lea and Flood, 2014). */
HT_INLINE uint64_t ht_mix64(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

#endif

#ifndef HT_KERNELS_CPU_RADIX_SORT_H
#define HT_KERNELS_CPU_RADIX_SORT_H

#include <stdint.h>

/* Sorts `items` stably by their upper halves, which are less than 2 to the power of `key_bits`.
 * `spare` has room for `count` items. Returns whichever of the two holds the result. */
uint64_t *ht_sort_items(uint64_t *items, uint64_t *spare, int count, int key_bits);

#endif

/* A pool of scratch buffers. All slots share it, so that there is about one buffer for each thread,
 * and a thread reuses the one that is in its cache. */
#ifndef HT_KERNELS_CPU_SCRATCH_H
#define HT_KERNELS_CPU_SCRATCH_H

#include <stddef.h>

/* The pool is reference-counted: the last release frees its buffers. */
void ht_scratch_retain_pool(void);
void ht_scratch_release_pool(void);

/* Returns uninitialized memory aligned to 256 bytes, or nullptr if allocation fails. */
char *ht_scratch_acquire(size_t bytes);
void ht_scratch_release(char *memory);

#endif

/* OpenMP teams that run in the default floating-point environment. */
#ifndef HT_KERNELS_CORE_THREADS_H
#define HT_KERNELS_CORE_THREADS_H

#include <fenv.h>

/* A host program may round another way or flush subnormals, which would change the bits. This sets
 * the calling thread to the default environment, and returns the previous one for fesetenv. */
fenv_t ht_use_standard_arithmetic(void);

/* Returns the size, at most `count`, of a team that the process can start now. libgomp exits the
 * process if it cannot create a thread, so every `num_threads` clause takes this result. */
int ht_threads_reserve(int count);

/* Calls `work` on each of up to `count` threads, numbered from 0. One that returns early takes the
 * OpenMP tasks of the others. */
void ht_threads_run(int count, void (*work)(void *user, int thread), void *user);

/* Registers the handler that makes fork safe. Call it before starting any team. */
void ht_threads_guard_forks(void);

#endif

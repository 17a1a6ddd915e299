/* Asynchronous GPU initialization, while the CPU computes the first bands. */
#ifndef HT_SCHEDULER_DEVICE_GPU_INITIALIZER_H
#define HT_SCHEDULER_DEVICE_GPU_INITIALIZER_H

#include "scheduler/device/statistics.h"

struct ht_gpu_initializer;

/* The partition has a backend. Returns nullptr if the thread cannot be created; the run then uses
 * no GPU. */
struct ht_gpu_initializer *ht_gpu_initializer_start(struct ht_gpu_partition partition);

/* Returns an array whose first `*count` GPUs are ready. */
const struct ht_device *
ht_gpu_initializer_get_ready_gpus(const struct ht_gpu_initializer *initializer, int *count);

/* Returns every GPU of the partition, ready or not. Call it only after one GPU is ready. */
const struct ht_device_list *
ht_gpu_initializer_get_expected_gpus(const struct ht_gpu_initializer *initializer);

/* Adds the GPUs that have failed to start so far, as ht_run_statistics_add_device does. */
void ht_gpu_initializer_report_failures(const struct ht_gpu_initializer *initializer,
                                        struct ht_run_statistics *statistics);

bool ht_gpu_initializer_is_running(const struct ht_gpu_initializer *initializer);

/* Does not wait: a thread that is still running frees `initializer` itself. Accepts nullptr. */
void ht_gpu_initializer_release(struct ht_gpu_initializer *initializer);

#endif

/* A worker's host memory, reused for every band, and its NUMA placement. */
#ifndef HT_SCHEDULER_DEVICE_HOST_BUFFER_H
#define HT_SCHEDULER_DEVICE_HOST_BUFFER_H

#include <sched.h>

#include "scheduler/device/devices.h"

/* A zeroed struct is an empty buffer. */
struct ht_host_buffer {
    char *data;
    size_t bytes;
    const struct ht_backend *pinning_backend;
};

/* Does not touch the pages. Returns false if out of memory. */
bool ht_host_buffer_allocate(struct ht_host_buffer *buffer, size_t bytes);

/* Faults in every page, in parallel. Overwrites the contents. */
void ht_host_buffer_prefault(struct ht_host_buffer *buffer);

/* Migrates the buffer to `numa_node`, unless that is -1, and page-locks it through `gpu`. */
void ht_host_buffer_pin(struct ht_host_buffer *buffer, int numa_node, const struct ht_device *gpu);

void ht_host_buffer_release(struct ht_host_buffer *buffer);

/* Restricts the calling thread's affinity to its CPUs on `node`, and saves the old mask in
 * `previous`. Returns false, and changes nothing, if that would leave none or all of them. */
bool ht_bind_thread_to_numa_node(int node, cpu_set_t *previous);

#endif

#include "scheduler/device/host_buffer.h"

#include <linux/mempolicy.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "io/util/huge_pages.h"

enum { PAGE_BYTES = 4096, PREFAULT_TASK_BYTES = 8 << 20 };

bool ht_host_buffer_allocate(struct ht_host_buffer *buffer, size_t bytes)
{
    buffer->bytes = (size_t)ht_round_up((int64_t)bytes, PAGE_BYTES);
    buffer->data = ht_allocate_huge_pages(buffer->bytes);
    return buffer->data != nullptr;
}

void ht_host_buffer_prefault(struct ht_host_buffer *buffer)
{
#pragma omp taskloop grainsize(PREFAULT_TASK_BYTES / PAGE_BYTES)
    for (size_t offset = 0; offset < buffer->bytes; offset += PAGE_BYTES)
        buffer->data[offset] = 0;
}

void ht_host_buffer_pin(struct ht_host_buffer *buffer, int numa_node, const struct ht_device *gpu)
{
    /* Both calls only affect speed, so their errors are ignored. */
    if (numa_node >= 0 && numa_node < 64) {
        const unsigned long node_mask = 1UL << numa_node;
        syscall(SYS_mbind, buffer->data, buffer->bytes, MPOL_PREFERRED, &node_mask, 65,
                MPOL_MF_MOVE);
    }
    if (gpu->backend->pin_memory(gpu->index, buffer->data, buffer->bytes))
        buffer->pinning_backend = gpu->backend;
}

void ht_host_buffer_release(struct ht_host_buffer *buffer)
{
    if (buffer->pinning_backend)
        buffer->pinning_backend->unpin_memory(buffer->data);
    free(buffer->data);
    *buffer = (struct ht_host_buffer){};
}

bool ht_bind_thread_to_numa_node(int node, cpu_set_t *previous)
{
    if (node < 0 || sched_getaffinity(0, sizeof *previous, previous) != 0)
        return false;
    cpu_set_t node_cpus;
    CPU_ZERO(&node_cpus);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, previous))
            continue;
        char path[80];
        snprintf(path, sizeof path, "/sys/devices/system/node/node%d/cpu%d", node, cpu);
        if (access(path, F_OK) == 0)
            CPU_SET(cpu, &node_cpus);
    }
    return CPU_COUNT(&node_cpus) > 0 && !CPU_EQUAL(&node_cpus, previous) &&
           sched_setaffinity(0, sizeof node_cpus, &node_cpus) == 0;
}

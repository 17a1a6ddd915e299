#include "scheduler/device/gpu_initializer.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct ht_gpu_initializer {
    struct ht_gpu_partition partition;
    struct ht_device_list expected;
    struct ht_device ready[HT_MAX_DEVICES];
    atomic_int ready_count; /* its increments publish `expected` and `ready` */
    struct ht_device_statistics failed[HT_MAX_DEVICES + 1]; /* the GPUs, and their driver */
    atomic_int failed_count;                                /* its increments publish `failed` */
    atomic_int reference_count;
};

static void record_failure(struct ht_gpu_initializer *initializer, const struct ht_device *gpu,
                           const struct ht_error *cause)
{
    struct ht_device_statistics *entry = &initializer->failed[initializer->failed_count];
    entry->device = *gpu;
    snprintf(entry->failure, sizeof entry->failure, "%.255s", cause->message);
    initializer->failed_count++;
}

/* --devices did not name these GPUs, so a failure is reported but does not stop the run. */
static void *initialize_gpus(void *argument)
{
    struct ht_gpu_initializer *initializer = argument;
    struct ht_error cause = {};
    if (initializer->partition.backend->count_devices(&cause) > 0)
        ht_resolve_devices("cuda", initializer->partition, &initializer->expected, &cause);
    if (ht_get_status(&cause) != HT_OK)
        record_failure(initializer, &(struct ht_device){.is_gpu = true, .name = "cuda"}, &cause);
    for (int i = 0; i < initializer->expected.count && initializer->reference_count > 1; i++) {
        const struct ht_device *gpu = &initializer->expected.devices[i];
        cause = (struct ht_error){};
        if (gpu->backend->start_device(gpu->index, &cause) != HT_OK) {
            record_failure(initializer, gpu, &cause);
            continue;
        }
        initializer->ready[initializer->ready_count] = *gpu;
        initializer->ready_count++;
    }
    ht_gpu_initializer_release(initializer);
    return nullptr;
}

struct ht_gpu_initializer *ht_gpu_initializer_start(struct ht_gpu_partition partition)
{
    struct ht_gpu_initializer *initializer = calloc(1, sizeof *initializer);
    if (!initializer)
        return nullptr;
    initializer->partition = partition;
    initializer->reference_count = 2;
    pthread_t thread;
    if (pthread_create(&thread, nullptr, initialize_gpus, initializer) != 0) {
        free(initializer);
        return nullptr;
    }
    pthread_detach(thread);
    return initializer;
}

const struct ht_device *
ht_gpu_initializer_get_ready_gpus(const struct ht_gpu_initializer *initializer, int *count)
{
    *count = initializer->ready_count;
    return initializer->ready;
}

const struct ht_device_list *
ht_gpu_initializer_get_expected_gpus(const struct ht_gpu_initializer *initializer)
{
    return &initializer->expected;
}

void ht_gpu_initializer_report_failures(const struct ht_gpu_initializer *initializer,
                                        struct ht_run_statistics *statistics)
{
    for (int i = 0; i < initializer->failed_count; i++)
        ht_run_statistics_add_device(statistics, &initializer->failed[i]);
}

bool ht_gpu_initializer_is_running(const struct ht_gpu_initializer *initializer)
{
    return initializer->reference_count > 1;
}

void ht_gpu_initializer_release(struct ht_gpu_initializer *initializer)
{
    if (initializer && --initializer->reference_count == 0)
        free(initializer);
}

/* What the passes of one job share. A derived source runs a pass of its own with these. */
#ifndef HT_SCHEDULER_RESOURCES_H
#define HT_SCHEDULER_RESOURCES_H

#include "scheduler/device/gpu_initializer.h"
#include "scheduler/device/statistics.h"
#include "scheduler/plan/plan.h"

struct ht_resources {
    const struct ht_device_list *devices;
    const struct ht_gpu_initializer *gpu_initializer; /* may be nullptr */
    int thread_count, gpu_count;                      /* the second includes GPUs that may join */
    size_t budget_bytes;                              /* 0 for the default */
    size_t available_bytes;
    size_t reserved_bytes;   /* of the budget, held by the passes that wait for this one */
    const char *output_file; /* temporary files go in its directory; nullptr allows none */
    bool verifies_bands, verifies_every_element, verifies_output, has_default_verification;

    /* These may be nullptr. With `dry_run_plan`, passes only raise its memory to their own. */
    struct ht_plan *dry_run_plan;
    struct ht_run_statistics *statistics;
    void (*progress)(void *user, double fraction);
    void *progress_user;
};

/* The part of the budget that no pass has reserved. */
static inline size_t ht_resources_get_free_bytes(const struct ht_resources *resources)
{
    const size_t budget = resources->budget_bytes ? resources->budget_bytes
                                                  : ht_min_size(HT_DEFAULT_BUDGET_BYTES,
                                                                resources->available_bytes / 2);
    return budget - ht_min_size(resources->reserved_bytes, budget);
}

/* The memory for the elements that a derived source has prepared. */
static inline size_t ht_get_prepared_capacity(const struct ht_resources *resources,
                                              const struct ht_source *source)
{
    return ht_min_size((size_t)ht_shape_count_elements(source->shape) *
                           source->storage.prepared_element_bytes,
                       ht_resources_get_free_bytes(resources) / 4);
}

#endif

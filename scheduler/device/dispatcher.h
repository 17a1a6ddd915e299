/* Assigns each band to a device with a free slot, and retires devices that fail. Thread-safe. */
#ifndef HT_SCHEDULER_DEVICE_DISPATCHER_H
#define HT_SCHEDULER_DEVICE_DISPATCHER_H

#include "kernels/graph/graph.h"
#include "scheduler/device/gpu_initializer.h"
#include "scheduler/device/statistics.h"
#include "scheduler/plan/plan.h"

/* A backend slot, owned by one worker from acquire until release. */
struct ht_device_slot {
    const struct ht_device *device;
    int device_number;    /* the device's index in the run statistics */
    int worker_numa_node; /* of the owner's preferred GPU; -1 if unknown */
    void *handle;
    struct ht_device_slot *next_free;
};

struct ht_dispatcher;

/* The GPUs of `gpu_initializer`, which may be nullptr, are added as they become ready. Returns
 * nullptr if out of memory. */
struct ht_dispatcher *ht_dispatcher_create(const struct ht_device_list *devices,
                                           const struct ht_gpu_initializer *gpu_initializer,
                                           const struct ht_graph *graph,
                                           const struct ht_plan *plan);

/* Waits for a free slot. Workers are assigned preferred GPUs round-robin over all expected GPUs,
 * ready or not, and get a slot on that GPU's NUMA node if one is free. Returns nullptr once `err`
 * holds an error, and records one if every device has failed. */
struct ht_device_slot *ht_dispatcher_acquire_slot(struct ht_dispatcher *dispatcher,
                                                  int worker_index, int64_t remaining_band_count,
                                                  struct ht_error *err);

/* An `outcome` of HT_OK counts a band, and HT_STOPPED does not. Any other status retires the
 * device or, after a fatal error, every device of its backend. */
void ht_dispatcher_release_slot(struct ht_dispatcher *dispatcher, struct ht_device_slot *slot,
                                double seconds, const struct ht_error *outcome);

/* True if a GPU is idle and its mean time per band is below half of `seconds`. */
bool ht_dispatcher_has_idle_gpu(struct ht_dispatcher *dispatcher, double seconds);

/* Closes every slot, frees the dispatcher, fills `statistics` and returns the device count. */
int ht_dispatcher_close(struct ht_dispatcher *dispatcher, struct ht_device_statistics *statistics);

#endif

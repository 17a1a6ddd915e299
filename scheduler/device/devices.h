/* Resolves --devices to a list of devices. */
#ifndef HT_SCHEDULER_DEVICE_DEVICES_H
#define HT_SCHEDULER_DEVICE_DEVICES_H

#include "kernels/graph/backend.h"

enum { HT_MAX_DEVICES = 64 };

struct ht_device {
    const struct ht_backend *backend;
    int index;
    bool is_gpu;
    char name[24];
    int numa_node;
};

/* The GPUs of a node, and this process's rank among the processes that divide them. */
struct ht_gpu_partition {
    const struct ht_backend *backend; /* nullptr without CUDA */
    int rank, rank_count;
};

struct ht_device_list {
    int count, gpu_count;
    struct ht_device devices[HT_MAX_DEVICES];
    size_t gpu_memory_bytes; /* of the smallest GPU */
};

/* Checks the syntax of `text`: "cpu", "cuda" or a list such as "cuda:0,cuda:1,cpu". */
int ht_validate_device_names(const char *text, struct ht_error *err);

/* Appends the devices that `text` names. Fails if one does not exist. */
int ht_resolve_devices(const char *text, struct ht_gpu_partition partition,
                       struct ht_device_list *list, struct ht_error *err);

/* The estimated time until a GPU can compute its first band. */
double ht_estimate_gpu_startup_seconds(void);

#endif

/* The interface between the scheduler and one kind of device. */
#ifndef HT_KERNELS_GRAPH_BACKEND_H
#define HT_KERNELS_GRAPH_BACKEND_H

#include "kernels/core/status.h"
#include "kernels/graph/kernels.h"

HT_BEGIN_C

struct ht_band_statistics;
struct ht_graph;

/* One band. The device owns its views from submit_band until wait_for_band returns. */
struct ht_work {
    const struct ht_array_view *inputs; /* contain the band's ht_graph_get_input_regions */
    union {
        struct ht_array_view output; /* the first; its region is the band */
        struct ht_array_view outputs[HT_MAX_OUTPUTS];
    };
    /* One for each output, into which wait_for_band merges; nullptr to collect none. */
    struct ht_band_statistics *statistics;
    /* May be nullptr. The CPU polls it at least every 0.1 s, from any thread. If it returns true,
     * submit_band returns HT_STOPPED and records no error. */
    bool (*is_interrupted)(void *user);
    void *user;
    int thread_count; /* the CPU threads expected to share this band; 0 for the whole OpenMP team */
    /* The inputs hold the same array as for the slot's previous band, so a backend may keep what it
     * has already copied. */
    bool inputs_are_unchanged;
};

struct ht_device_info {
    char name[128];
    size_t memory_bytes;
    int numa_node; /* -1 if unknown */
};

/* A slot holds one band in flight: under CUDA, a stream and its device buffers. One thread at a
 * time uses a slot, not always the same thread; different slots are used concurrently. Entries
 * marked "GPU" or "CPU" are nullptr for the other kind. */
struct ht_backend {
    const char *name;

    /* May initialize the runtime. Without a driver it returns 0 and records the reason. */
    int (*count_devices)(struct ht_error *err);
    int (*describe_device)(int device, struct ht_device_info *, struct ht_error *err);
    /* GPU: the slow part of device initialization. It needs no job, so it may outlive one. */
    int (*start_device)(int device, struct ht_error *err);

    /* Host memory that each computing thread needs for bands up to `band`, for any slot count. */
    size_t (*get_thread_bytes)(const struct ht_graph *, struct ht_shape band);
    /* CPU: seconds for one element of a band on one core. It affects plans, never results. */
    double (*estimate_element_seconds)(const struct ht_graph *);

    /* GPU: page-locks host memory for all devices. Unpinned memory also works, but is slower. */
    bool (*pin_memory)(int device, void *memory, size_t bytes);
    void (*unpin_memory)(void *memory);

    /* For bands up to the shape `band`. The graph outlives the slot. */
    int (*open_slot)(int device, const struct ht_graph *, struct ht_shape band, void **slot,
                     struct ht_error *err);
    /* A GPU queues the work. The CPU runs it as OpenMP tasks, on threads that must all have the
     * default floating-point environment (see kernels/core/threads.h). */
    int (*submit_band)(void *slot, const struct ht_work *, struct ht_error *err);
    /* Blocks until the outputs are complete, and adds to the counters. Called after every
     * successful submit_band. After either fails, the device no longer accesses the views. */
    int (*wait_for_band)(void *slot, struct ht_conversion_counters *, struct ht_error *err);
    void (*close_slot)(void *slot);
    /* GPU, may be nullptr: whether a sticky error has made every device of this backend unusable
     * until the process restarts. */
    bool (*has_fatal_error)(void);

    /* GPU: queues the graph on `stream` for views in device memory, on the device that holds them.
     * It blocks only if the counters are not nullptr. */
    int (*run_resident)(const struct ht_graph *, const struct ht_work *, void *stream,
                        struct ht_conversion_counters *, struct ht_error *err);
};

extern const struct ht_backend ht_cpu_backend;

/* nullptr in a build without CUDA. */
const struct ht_backend *ht_get_gpu_backend(void);

/* The number of GPUs that this backend is likely to find, without initializing its driver. */
int ht_estimate_gpu_count(void);

HT_END_C
#endif

/* A worker moves one band at a time from the sources through a device to the sinks. It belongs to
 * one thread. */
#ifndef HT_SCHEDULER_WORKER_H
#define HT_SCHEDULER_WORKER_H

#include <stdatomic.h>

#include "scheduler/device/host_buffer.h"
#include "scheduler/pipeline.h"

struct ht_worker {
    const struct ht_pipeline *pipeline;
    struct ht_dispatcher *dispatcher;
    struct ht_error *err;

    atomic_llong *read_flag;      /* may be nullptr; set to 0 once a band's inputs are read */
    struct ht_host_buffer buffer; /* the inputs, then the outputs */
    size_t input_offsets[HT_MAX_INPUTS], output_offsets[HT_MAX_OUTPUTS];
    bool has_used_gpu, has_changed_affinity;
    cpu_set_t previous_affinity;

    /* Of the current or last band. */
    struct ht_array_view inputs[HT_MAX_INPUTS];
    bool has_inputs; /* `inputs` hold their elements */
    struct ht_work work;
    bool yields_to_gpu;
    const struct ht_device *device;
    int device_number;
    struct ht_run_totals totals;
    struct ht_band_record record;
};

/* Close the worker even if this fails. */
int ht_worker_open(struct ht_worker *worker, int index, const struct ht_pipeline *pipeline,
                   struct ht_dispatcher *dispatcher, struct ht_error *err);

/* On success, `totals`, `record` and `device_number` describe `band`. */
int ht_worker_process_band(struct ht_worker *worker, struct ht_region band,
                           int64_t remaining_band_count);

void ht_worker_close(struct ht_worker *worker);

#endif

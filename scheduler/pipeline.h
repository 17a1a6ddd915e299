/* Runs a plan. Each worker reads, computes, verifies and writes one band at a time, so with several
 * workers those phases overlap. The other OpenMP threads run the workers' tasks. */
#ifndef HT_SCHEDULER_PIPELINE_H
#define HT_SCHEDULER_PIPELINE_H

#include "scheduler/device/dispatcher.h"
#include "scheduler/resources.h"

struct ht_pipeline {
    const struct ht_graph *graph;
    const struct ht_plan *plan;
    struct ht_source *const *sources;
    struct ht_sink *sinks[HT_MAX_OUTPUTS]; /* the first decides which bands are already stored */
    const struct ht_device_list *devices;
    const struct ht_gpu_initializer *gpu_initializer; /* may be nullptr */
    int64_t max_prefault_bytes;                       /* of the first sink, while GPUs initialize */
    bool verifies_bands, verifies_every_element, records_band_times;
    bool collects_statistics; /* fills ht_run_totals.output_statistics */
    void (*progress)(void *user, int64_t done_count, int64_t total_count);
    void *progress_user;
    const struct ht_resources *resources; /* for derived sources; else it may be nullptr */
};

/* Returns when every thread has finished, with the first error in `err`. Release `statistics` even
 * after a failure. */
int ht_pipeline_run(const struct ht_pipeline *pipeline, struct ht_run_statistics *statistics,
                    struct ht_error *err);

/* The memory per thread of the CPU backend and band verification, for ht_plan_request. */
size_t ht_pipeline_get_thread_bytes(const struct ht_graph *graph, struct ht_shape band);

/* A request for a plan that streams `domain` of the graph from `sources` into `sink`. */
void ht_pipeline_make_request(const struct ht_resources *resources, const struct ht_graph *graph,
                              struct ht_source *const *sources, const struct ht_sink *sink,
                              struct ht_region domain, struct ht_plan_request *request);

/* Runs a plan for a derived source, on the devices of `resources`, and adds to their statistics. In
 * a dry run it only plans the passes of the sources. */
int ht_pipeline_run_pass(const struct ht_resources *resources, const struct ht_graph *graph,
                         const struct ht_plan *plan, struct ht_source *const *sources,
                         struct ht_sink *sink, struct ht_error *err);

/* Plans the passes of the derived sources, without running them. Raises the plan's memory and
 * budget to theirs. */
int ht_pipeline_plan_sources(const struct ht_pipeline *pipeline, struct ht_plan *plan,
                             struct ht_error *err);

#endif

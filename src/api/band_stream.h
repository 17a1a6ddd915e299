/* One pass of bands from sources to a sink, on the devices that a job requests. */
#ifndef HT_SRC_API_BAND_STREAM_H
#define HT_SRC_API_BAND_STREAM_H

#include "scheduler/pipeline.h"
#include "scheduler/staging.h"
#include "src/api/job.h"

struct ht_band_stream {
    struct ht_pipeline pipeline;
    struct ht_plan plan;
    struct ht_device_list devices;
    bool gpus_may_join;
    struct ht_gpu_initializer *gpu_initializer;
    struct ht_resources resources;
    struct ht_staging *staging; /* nullptr unless inputs are staged in temporary files */
    struct ht_run_statistics statistics;
};

/* Selects the devices and makes the plan. GPUs that would shorten the run start to initialize now,
 * unless it is a dry run. Release the stream even after a failure. */
int ht_band_stream_plan_output(struct ht_band_stream *stream, halotile_job *job,
                               const struct ht_graph *graph, struct ht_source *const *sources,
                               struct ht_output *output);
int ht_band_stream_run(struct ht_band_stream *stream, halotile_job *job);
void ht_band_stream_release(struct ht_band_stream *stream);

/* For ht_output_verification, with the stream as `user`. */
const char *ht_band_stream_get_device_name(const void *user, int64_t frame, int64_t row,
                                           int64_t col);

#endif

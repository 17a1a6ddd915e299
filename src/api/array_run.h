/* The part of a run that concerns one array of the output file. */
#ifndef HT_SRC_API_ARRAY_RUN_H
#define HT_SRC_API_ARRAY_RUN_H

#include "scheduler/verify/verify.h"
#include "src/api/band_stream.h"
#include "src/api/output_request.h"

struct ht_array_run {
    struct ht_input_set set;
    struct ht_output_request request;
    struct ht_output *output;
    struct ht_band_stream stream;
    struct ht_verification_result verification;
    struct ht_array_run *next;
};

/* Opens the inputs, builds a graph for each selected variable, and chains their specs. What the
 * output cannot carry is added to the set `omitted`. Free `*arrays` even after a failure. */
int ht_array_runs_create(halotile_job *job, const char *const *input_names, int input_count,
                         const char *output_name, json_t *omitted, struct ht_array_run **arrays);
void ht_array_runs_free(struct ht_array_run *arrays);

/* These need `output`. Only a plan that `will_run_next` starts to initialize GPUs. */
int ht_array_run_plan(struct ht_array_run *array, halotile_job *job, bool will_run_next);
/* `progress` may be nullptr. */
int ht_array_run_verify(struct ht_array_run *array, halotile_job *job, double run_seconds,
                        struct ht_verification_progress *progress);

#endif

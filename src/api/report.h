/* Builds a run's JSON report, whose keys docs/commands.md describes. */
#ifndef HT_SRC_API_REPORT_H
#define HT_SRC_API_REPORT_H

#include "kernels/core/statistics.h"
#include "scheduler/pipeline.h"
#include "scheduler/verify/verify.h"
#include "src/api/input_set.h"

json_t *ht_report_describe_inputs(struct ht_input *const *inputs, int count);
json_t *ht_report_describe_plan(const struct ht_plan *plan, const struct ht_device_list *devices,
                                bool gpus_may_join);
json_t *ht_report_describe_verification(int64_t band_count, struct ht_verification_result result);

/* Adds "steps" and, for one array of the output, its entry in "outputs" and those of its "inputs".
 * The first array is also "output". The graph of `set` must be built. Returns the entry. */
json_t *ht_report_add_job(json_t *report, const struct ht_settings *settings,
                          const struct ht_input_set *set, const char *output_file,
                          const char *output_dataset);
/* Adds the counts and times of the pipeline. */
void ht_report_add_statistics(json_t *report, const struct ht_run_statistics *statistics);
/* Adds "missing_in", "missing_out" and "range", for an output of this encoding. */
void ht_report_add_values(json_t *report, const struct ht_band_statistics *statistics,
                          const struct ht_value_encoding *encoding);

/* In the Trace Event format, with one track for each worker. */
json_t *ht_report_build_trace(const struct ht_plan *plan,
                              const struct ht_run_statistics *statistics);

/* ---- Storing a report or a trace (report_file.c) ---- */

/* The caller frees the result, which is nullptr for no report. */
char *ht_report_serialize(const json_t *report);

/* Fails unless `file` is writable, and is absent, empty or a JSON object, so that a mistyped name
 * cannot destroy data. `file` may be nullptr. */
int ht_report_check_file(const char *file, struct ht_error *err);
/* Fails if `file` and `output` are the same path. Either may be nullptr or absent. */
int ht_report_check_distinct_paths(const char *file, const char *output, struct ht_error *err);
int ht_report_save(const char *file, const json_t *report, struct ht_error *err);

#endif

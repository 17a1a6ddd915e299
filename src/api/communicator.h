/* Collective calls among a team's ranks. Every rank makes the same calls in the same order. */
#ifndef HT_SRC_API_COMMUNICATOR_H
#define HT_SRC_API_COMMUNICATOR_H

#include "scheduler/pipeline.h"
#include "src/api/job.h"

/* Returns one status on every rank, given each rank's own, and stores its message in the job. A
 * failure takes precedence over a stop, which it will have caused. Ranks whose `work_digest`
 * differs fail. */
int ht_communicator_reduce_status(halotile_job *job, int status, uint64_t work_digest);

/* Returns true on every rank if `value` is true on any. */
bool ht_communicator_reduce_any(const halotile_job *job, bool value);

/* Adds the sum of all ranks' statistics to the job's report, and returns its totals. */
struct ht_run_totals ht_communicator_report_statistics(const halotile_job *job,
                                                       const struct ht_run_statistics *local);

#endif

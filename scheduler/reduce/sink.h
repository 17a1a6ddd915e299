/* A sink that reduces the bands of one box of an array. Bands may arrive from many workers, but
 * each result takes its terms in C order: a band waits for the earlier bands that share its
 * results. */
#ifndef HT_SCHEDULER_REDUCE_SINK_H
#define HT_SCHEDULER_REDUCE_SINK_H

#include <pthread.h>

#include "scheduler/plan/plan.h"
#include "scheduler/reduce/accumulators.h"
#include "scheduler/reduce/box.h"

struct ht_reducing_sink {
    struct ht_sink sink;
    const struct ht_reduced_axes *axes;
    struct ht_box box, checked_box;
    struct ht_shape result_shape; /* in the order of the terms' frames, rows and columns */
    struct ht_accumulators accumulators;

    int64_t band_cols, group_count; /* the latter is of column groups, over all bands */
    int task_count;                 /* for one band */
    int64_t *added_counts; /* atomic: for each row of results and column group, its terms so far */

    struct ht_reduction_check *check; /* may be nullptr */
    pthread_mutex_t check_lock;
};

/* The memory for the results of `box`. */
size_t ht_reducing_sink_get_bytes(const struct ht_reduced_axes *axes,
                                  const struct ht_reduction_rules *rules, const struct ht_box *box);

/* Sets only what planning needs. The arguments must outlive the sink. */
void ht_reducing_sink_init(struct ht_reducing_sink *sink, const struct ht_reduced_axes *axes,
                           const struct ht_reduction_rules *rules, const struct ht_box *box);

/* The results of `checked_box`, which lies in the sink's box or is
 * nullptr, are compared with the reference. Release the sink even after a failure. */
int ht_reducing_sink_open(struct ht_reducing_sink *sink, const struct ht_plan *plan,
                          const struct ht_box *checked_box, struct ht_error *err);

/* After every band. `strides` are those of `results` along each axis of the terms, in bytes. */
int ht_reducing_sink_finalize(struct ht_reducing_sink *sink, char *results, const int64_t *strides,
                              int thread_count, struct ht_error *err);

void ht_reducing_sink_release(struct ht_reducing_sink *sink);

#endif

/* The planner's state. For frames that are filtered one by one, ideal.c proposes a band and fit.c
 * shrinks it to the budget. search.c plans every other job, and those that this does not fit. */
#ifndef HT_SCHEDULER_PLAN_PLANNER_H
#define HT_SCHEDULER_PLAN_PLANNER_H

#include "scheduler/plan/reuse.h"

#define MIB ((int64_t)1 << 20)

enum {
    /* Below this length, rows of a contiguous file cost more in system calls than in bytes. */
    SHORT_ROW_COLS = 1024,
    LONG_ROW_COLS = 65536,
    KERNEL_COLS = 256 /* narrower bands do not fill the kernels' vectors */
};

struct planner {
    const struct ht_plan_request *request;
    struct ht_plan *plan;
    const struct ht_input_mapping *mappings; /* one for each input */
    struct ht_storage total;                 /* see ht_plan_sum_storage */
    int main_input;                          /* the one with the most bytes, or -1 */
    bool is_output_chunked;
    size_t kernel_bytes;    /* the request's get_thread_bytes for a recent band */
    double element_seconds; /* of the graph on one core; set by the search */

    /* "Rows" in the members below are the lines that the file stores contiguously. For a
     * column-major array, they describe the transpose. */
    bool is_column_major;
    struct ht_shape domain, halo;
    struct ht_shape alignment; /* bands must be multiples of this: whole blocks of every output */
    struct ht_shape chunk;     /* and should be multiples of this: the largest input block shape */
    size_t chunk_bytes;
    int64_t min_rows; /* that the kernels need to be efficient */
    struct ht_shape band;
    int64_t strip_cols;
};

/* Transposes `shape` if the planner works on the transpose. */
static inline struct ht_shape ht_planner_orient_shape(const struct planner *planner,
                                                      struct ht_shape shape)
{
    return planner->is_column_major ? (struct ht_shape){shape.frames, shape.cols, shape.rows}
                                    : shape;
}

/* `mappings` has room for every input. Sets the plan's halo and `volume_frames`. */
struct planner ht_planner_create(const struct ht_plan_request *request, struct ht_plan *plan,
                                 struct ht_input_mapping *mappings);

/* Sets the caches and the decode ratio of `plan`, which need not be the planner's own. */
void ht_planner_compute_caches(const struct planner *planner, struct ht_plan *plan);
/* Sets the plan's input shape, caches and memory from its band, order, workers and threads. */
void ht_planner_compute_memory(const struct planner *planner);
bool ht_planner_fits_budget(const struct planner *planner, size_t budget_bytes);
/* The plan's memory as a fraction of the budget, or of a GPU's memory if that is larger. */
double ht_planner_get_memory_ratio(const struct planner *planner, size_t budget_bytes);

/* The wall time of the plan, for comparison with other plans of the same request. */
double ht_planner_estimate_seconds(const struct planner *planner);

/* Recomputes the plan from the planner's band and strip. */
void ht_planner_update_plan(struct planner *planner);
/* Sets the band nearest to `requested` that is aligned with the files' blocks. */
void ht_planner_set_band(struct planner *planner, struct ht_shape requested);

void ht_planner_choose_band(struct planner *planner);
bool ht_planner_uses_whole_chunks(const struct planner *planner);

/* Replaces the plan with the fastest one that it finds within the budget, or else the smallest. It
 * has at most `thread_count` threads. */
void ht_planner_search(struct planner *planner, size_t budget_bytes, int thread_count);

#endif

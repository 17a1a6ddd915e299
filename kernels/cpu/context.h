/* State shared by the CPU backend and its vector kernels. */
#ifndef HT_KERNELS_CPU_CONTEXT_H
#define HT_KERNELS_CPU_CONTEXT_H

#include "kernels/cpu/statistics.h"
#include "kernels/graph/backend.h"
#include "kernels/graph/kernels.h"

struct ht_pointwise;

/* Whether the pass runs on a reshaped array (see vector/reshape.c). */
static inline bool ht_is_narrow(const struct ht_pass *pass)
{
    return pass->x.length * (int64_t)ht_dtype_get_size(pass->dtype) <= 512;
}

/* The `context` of struct ht_kernels, for one block on one thread. */
struct ht_cpu_context {
    char *scratch; /* for one pass at a time */
    size_t scratch_bytes;
    struct ht_conversion_counters counters;
    const struct ht_work *work;
    int64_t unpolled_operations;
    bool stopped;

    /* The pass that writes the final values of the first output, or nullptr. */
    const struct ht_pass *final_pass;
    const struct ht_pointwise *final_program; /* likewise, if a program writes them */
    bool streams_output;                      /* allows that pass to use non-temporal stores */
    /* May be nullptr. The final pass adds either all of its output or, if reshaped, none. */
    struct ht_statistics_accumulator *statistics;
};

/* The kernels of one instruction set. */
struct ht_cpu_kernels {
    struct ht_kernels executor_kernels;
    /* Returns the scratch bytes that a pass needs for any output up to the given shape. */
    size_t (*get_pass_bytes)(const struct ht_pass *, struct ht_shape);
    void (*add_view_statistics)(struct ht_statistics_accumulator *, const struct ht_array_view *);
    /* Returns the number of NaN and nodata elements in a stored input view. */
    int64_t (*count_missing)(const struct ht_value_encoding *, const struct ht_array_view *);
};

extern const struct ht_cpu_kernels ht_cpu_kernels_baseline, ht_cpu_kernels_avx2,
    ht_cpu_kernels_avx512;

/* Adds `operations` (multiply-adds or equivalent) to a count, and polls for cancellation whenever
 * the count reaches a threshold. */
static inline bool ht_cpu_should_stop(struct ht_cpu_context *context, int64_t operations)
{
    enum { OPERATIONS_BETWEEN_POLLS = 1 << 22 }; /* 20 ms if each is a libm call */
    const struct ht_work *work = context->work;
    context->unpolled_operations += operations;
    if (context->unpolled_operations >= OPERATIONS_BETWEEN_POLLS && !context->stopped) {
        context->unpolled_operations = 0;
        context->stopped = work->is_interrupted && work->is_interrupted(work->user);
    }
    return context->stopped;
}

#endif

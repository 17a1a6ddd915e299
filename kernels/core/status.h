/* Statuses, and the error record that a run's threads share. */
#ifndef HT_KERNELS_CORE_STATUS_H
#define HT_KERNELS_CORE_STATUS_H

#include "kernels/core/portable.h"

HT_BEGIN_C

/* The values are those of `enum halotile_status`. */
enum { HT_OK = 0, HT_FAILED = 1, HT_USAGE = 2, HT_MISMATCH = 3, HT_STOPPED = 75 };

/* Zero-initialized, it holds no error. The first error that any thread records is kept. */
struct ht_error {
    int status; /* atomic: read it with ht_get_status */
    char message[2048];
};

/* Stores a one-line message with the cause and the remedy, unless `err` already holds an error. */
void ht_record_error(struct ht_error *err, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Records an error and returns its status. A macro, so that analysers see that it is not HT_OK. */
#define ht_fail(err, status, ...) (ht_record_error(err, status, __VA_ARGS__), (status))
#define ht_fail_out_of_memory(err) ht_fail(err, HT_FAILED, "out of memory; try a smaller --memory")

/* Long loops poll this, so that a failure or a cancellation anywhere stops them. */
static inline int ht_get_status(const struct ht_error *err)
{
    return __atomic_load_n(&err->status, __ATOMIC_ACQUIRE);
}

/* Records HT_STOPPED with no message. Safe in a signal handler. */
void ht_request_stop(struct ht_error *err);

HT_END_C
#endif

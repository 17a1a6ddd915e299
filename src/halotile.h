/* halotile: filters for arrays too large for memory, with the same bits on any hardware.
 *
 *     halotile_job *job = halotile_new();
 *     halotile_set(job, "gaussian", "2");
 *     if (halotile_filter_file(job, "big.h5", "smooth.h5") != HALOTILE_OK)
 *         fprintf(stderr, "%s\n", halotile_message(job));
 *     halotile_free(job);
 *
 * The library never prints, exits or installs a signal handler. Different jobs may run in
 * different threads at once. One job belongs to one thread at a time, except for halotile_cancel.
 */
#ifndef HALOTILE_H
#define HALOTILE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HALOTILE_VERSION "0.3.0"
#define HALOTILE_MAX_RANK 32
#define HALOTILE_API __attribute__((visibility("default")))

/* What the calls return. These are also the command's exit statuses, except that it exits with 76
 * after a stop that saved no new work. A NULL argument is HALOTILE_USAGE, unless a comment allows
 * it.
 */
enum halotile_status {
    HALOTILE_OK = 0,
    HALOTILE_FAILED = 1,
    HALOTILE_USAGE = 2,
    HALOTILE_MISMATCH = 3, /* verification failed */
    HALOTILE_STOPPED = 75  /* cancelled; the same call resumes a run on files */
};

HALOTILE_API const char *halotile_version(void);

/* ---- Jobs: steps and options, reusable for any number of runs ---- */

typedef struct halotile_job halotile_job;

/* Returns NULL when memory runs out. */
HALOTILE_API halotile_job *halotile_new(void);
HALOTILE_API void halotile_free(halotile_job *job);

/* Appends a step or sets an option, with the command's names and values: ("gaussian", "2"),
 * ("edge", "wrap"), ("force", NULL). The text is copied. A repeated option keeps its last value,
 * but "nodata" and "input-path" accumulate. After a failure every run of the job fails the same
 * way, so checking the run's status is enough. A run also fails if it would ignore an option. */
HALOTILE_API int halotile_set(halotile_job *job, const char *name, const char *value);

/* Appends "taps", "taps-z", "taps-y", "taps-x" (one row), "mask" or "max-mask", or sets
 * "footprint", from row-major weights. */
HALOTILE_API int halotile_set_weights(halotile_job *job, const char *name, const double *weights,
                                      int64_t rows, int64_t cols);
/* The same for a mask or footprint of three axes, in C order. */
HALOTILE_API int halotile_set_weights_3d(halotile_job *job, const char *name, const double *weights,
                                         int64_t frames, int64_t rows, int64_t cols);

/* One line on the last failure. The job owns it until the next call. */
HALOTILE_API const char *halotile_message(const halotile_job *job);

/* The JSON report of the last successful run. The job owns it until the next run. */
HALOTILE_API const char *halotile_report(halotile_job *job);

/* Called as bands finish, from any of the run's threads but never from two at once. A NULL
 * callback removes the current one. */
typedef void halotile_progress_fn(void *user, int64_t elements_done, int64_t elements_total);
HALOTILE_API void halotile_on_progress(halotile_job *job, halotile_progress_fn *callback,
                                       void *user);

/* Makes the job's current run, or else its next one, return HALOTILE_STOPPED soon.
 * Safe from any thread and from a signal handler. */
HALOTILE_API void halotile_cancel(halotile_job *job);

/* ---- Files. An array is named "FILE" or "FILE:/path/to/dataset". ---- */

HALOTILE_API int halotile_filter_file(halotile_job *job, const char *source, const char *target);
HALOTILE_API int halotile_sum(halotile_job *job, const char *const *sources, int count,
                              const char *target);
/* Changes the format, chunks or codec, and keeps the stored values. */
HALOTILE_API int halotile_convert(halotile_job *job, const char *source, const char *target);
/* `pattern` is "random" or "julia". */
HALOTILE_API int halotile_generate(halotile_job *job, const char *pattern, const char *target);
HALOTILE_API int halotile_preview(halotile_job *job, const char *source, const char *image);
HALOTILE_API int halotile_verify(halotile_job *job, const char *target);
HALOTILE_API int halotile_join(halotile_job *job, const char *target);
/* Reports the datasets of `file` or, for NULL, the devices, limits and codecs. */
HALOTILE_API int halotile_info(halotile_job *job, const char *file);
/* Runs one kernel benchmark or, for NULL, all of them. */
HALOTILE_API int halotile_bench(halotile_job *job, const char *study);

/* ---- Arrays ---- */

enum halotile_type {
    HALOTILE_UINT8,
    HALOTILE_INT8,
    HALOTILE_UINT16,
    HALOTILE_INT16,
    HALOTILE_UINT32,
    HALOTILE_INT32,
    HALOTILE_UINT64,
    HALOTILE_INT64,
    HALOTILE_FLOAT16,
    HALOTILE_FLOAT32,
    HALOTILE_FLOAT64
};

/* Elements in native byte order. The caller keeps ownership of everything. */
struct halotile_array {
    void *data;
    int type; /* enum halotile_type */
    int rank;
    const int64_t *shape;
    const int64_t *strides; /* in bytes; NULL for C order */
    int on_gpu;             /* non-zero when `data` is CUDA device memory */
    void *stream;           /* the CUDA stream for such memory; NULL for the default stream */
};

/* The type that the job's steps give for `input_type`, or -1 if there is no such type. */
HALOTILE_API int halotile_result_type(const halotile_job *job, int input_type);

/* Filters `source` into `target`, whose type is the "dtype" option. The target has the shape of
 * the result, which is that of the source unless the job has "bin" or "region". The arrays lie in
 * the same kind of memory and do not overlap. In GPU memory the elements of a row must be adjacent,
 * and the work is queued on the source's stream without waiting or verification. */
HALOTILE_API int halotile_filter_array(halotile_job *job, const struct halotile_array *source,
                                       const struct halotile_array *target);

struct halotile_named_array {
    const char *name;
    struct halotile_array array;
};

/* As halotile_filter_array, with more arrays for the "expr" steps. They broadcast to the source's
 * shape as in NumPy. */
HALOTILE_API int halotile_filter_arrays(halotile_job *job, const struct halotile_array *source,
                                        const struct halotile_named_array *inputs, int input_count,
                                        const struct halotile_array *target);

/* ---- For front ends ---- */

struct halotile_option {
    const char *name;
    const char *value;    /* how help shows the value; NULL for a switch */
    const char *commands; /* the commands that take it, separated by spaces */
    const char *help;
    int is_step;
};

/* The steps and options that halotile_set takes, from index 0 until NULL. */
HALOTILE_API const struct halotile_option *halotile_option(int index);

/* As halotile_set, but a second, different value for an option is a usage error, unless the option
 * only sets a resource, such as "threads". */
HALOTILE_API int halotile_set_once(halotile_job *job, const char *name, const char *value);

/* Non-zero if the last run returned HALOTILE_STOPPED after it saved new work, which the same call
 * will not repeat. During a run, any thread may call it to ask whether new work is saved so far. */
HALOTILE_API int halotile_saved_progress(const halotile_job *job);

/* A call into a library that parses files, such as libhdf5, which a damaged file can crash or hang.
 */
struct halotile_parser_call {
    const char *library;   /* such as "libhdf5" */
    const char *last_file; /* the last one that it opened, or "" */
    int is_only_file;      /* non-zero if it has opened no other */
    int thread_id;         /* as gettid gives it */
    uint64_t number;       /* differs between calls */
};

/* Describes the call in progress, or returns 0 if there is none. Safe in a signal handler. */
HALOTILE_API int halotile_get_parser_call(struct halotile_parser_call *call);

/* Processes that make the same call with the same job and share its work, as under MPI. */
struct halotile_team {
    int rank, size;
    int node_rank, node_size; /* among the ranks on this machine, which share its GPUs and memory */
    int core_sharers;         /* how many ranks, this one included, may run on this rank's cores */
    void *user;
    /* Gathers `bytes` from every rank into `all`, in rank order. Called on the caller's thread.
     * When `failed` is set, ranks that are still working should be cancelled. */
    void (*gather)(void *user, int failed, const void *local, void *all, size_t bytes);
};

/* Every rank's run then returns the same status and message. */
HALOTILE_API void halotile_set_team(halotile_job *job, const struct halotile_team *team);

#ifdef __cplusplus
}
#endif
#endif

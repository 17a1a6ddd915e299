/* A backend of simulated GPUs, and a fixture that runs the real pipeline on them. */
#ifndef HT_TESTS_C_SUPPORT_SIMULATED_H
#define HT_TESTS_C_SUPPORT_SIMULATED_H

#include "io/memory.h"
#include "kernels/graph/spec.h"
#include "scheduler/pipeline.h"

enum { SIMULATED_GPUS = 8 };

enum device_fault {
    NO_FAULT,
    FAILS_TO_START,
    FAILS_TO_OPEN,
    HAS_MEMORY_FOR_ONE_SLOT,
    FAILS_TO_SUBMIT,
    FAILS_WHILE_COMPUTING,
    FAILS_FATALLY, /* as FAILS_WHILE_COMPUTING, and has_fatal_error becomes true */
    /* The remaining faults report success. */
    SHIFTS_ROWS,
    LEAVES_STALE_OUTPUT,
    SCALES_OUTPUT
};

struct simulated_gpu {
    bool is_start_blocked; /* start_device waits for unblock_simulated_gpus */
    int numa_node;
    double band_seconds, jitter_seconds; /* bands are computed one at a time */
    double element_seconds;              /* more time for each output element */
    int initial_band_count;              /* no band completes until this many are submitted */
    enum device_fault fault;
    int good_band_count; /* submitted before the fault occurs */
};

extern const struct ht_backend simulated_backend;

/* Replaces every simulated GPU. */
void simulate_gpus(const struct simulated_gpu *gpus, int count);
void unblock_simulated_gpus(void);

int get_peak_bands_in_flight(int gpu);
/* Counts the open slots and pinned buffers. */
int count_simulated_resources(void);

/* Polls until condition(argument) is true. Aborts after a minute. */
void wait_until(bool (*condition)(const void *), const void *argument);
/* Unblocks the simulated GPUs, and waits until `initializer` has started them all. */
void finish_gpu_initialization(const struct ht_gpu_initializer *initializer);

/* A Gaussian filter of seeded random float32 elements, from memory to memory. */
struct pipeline_fixture {
    struct ht_memory_array in, out;
    struct ht_graph graph;
    const struct ht_backend *cpu; /* if not nullptr, replaces the CPU backend */
    bool skips_verification;
    double run_seconds; /* of the last run, without its planning */
    struct ht_device_list devices;
    struct ht_gpu_initializer *gpu_initializer; /* during a run with automatic devices */
    struct ht_plan plan;
    struct ht_run_statistics statistics;
    struct ht_error error;
};

/* Aborts if out of memory. */
struct pipeline_fixture *pipeline_fixture_create(int64_t rows, int64_t cols, double sigma,
                                                 enum ht_edge edge);
/* Any steps. A shape with a depth is one volume. */
struct pipeline_fixture *pipeline_fixture_create_for_spec(const struct ht_graph_spec *spec,
                                                          struct ht_shape shape);
void pipeline_fixture_free(struct pipeline_fixture *fixture);

/* `devices` is a value of --devices, or nullptr to initialize the GPUs asynchronously. */
int pipeline_fixture_run(struct pipeline_fixture *fixture, const char *devices, int thread_count,
                         int64_t band_rows);

#endif

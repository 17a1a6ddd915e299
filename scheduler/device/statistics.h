/* The counters and timings of a pipeline run. */
#ifndef HT_SCHEDULER_DEVICE_STATISTICS_H
#define HT_SCHEDULER_DEVICE_STATISTICS_H

#include "kernels/core/statistics.h"
#include "scheduler/device/devices.h"

/* HT_PHASE_RESERVE maps the band's region of the sink; HT_PHASE_WAIT waits for a device slot. */
enum ht_phase {
    HT_PHASE_READ,
    HT_PHASE_RESERVE,
    HT_PHASE_WAIT,
    HT_PHASE_COMPUTE,
    HT_PHASE_VERIFY,
    HT_PHASE_WRITE,
    HT_PHASE_COUNT
};

struct ht_band_record {
    int worker_index;
    double start_times[HT_PHASE_COUNT + 1]; /* omp_get_wtime; the last is the end time */
};

struct ht_device_statistics {
    struct ht_device device;
    int64_t band_count;
    double seconds;
    char failure[256]; /* "" unless it failed */
};

/* Summed over bands and over ranks. */
struct ht_run_totals {
    int64_t element_count, resumed_element_count, bytes_read, bytes_written, verified_band_count;
    struct ht_conversion_counters counters;
    /* For each output, over the bands that this run computed, if the pipeline collects them. */
    struct ht_band_statistics output_statistics[HT_MAX_OUTPUTS];
    enum ht_dtype output_dtypes[HT_MAX_OUTPUTS];
    double phase_seconds[HT_PHASE_COUNT];
};

struct ht_run_statistics {
    struct ht_run_totals totals;
    int device_count;
    struct ht_device_statistics *devices;
    uint8_t *band_device_numbers;   /* per band: 1 + device index, or 0 if not computed */
    struct ht_band_record *records; /* per band, if times are recorded */
};

/* Returns false if out of memory. Release `statistics` in either case. */
bool ht_run_statistics_allocate(struct ht_run_statistics *statistics, int64_t band_count,
                                int device_count, bool records_band_times);
void ht_run_statistics_release(struct ht_run_statistics *statistics);

void ht_run_totals_add(struct ht_run_totals *sum, const struct ht_run_totals *part);

/* Merges devices of the same name, from any node. `sum` has capacity for HT_MAX_DEVICES. */
void ht_run_statistics_add_device(struct ht_run_statistics *sum,
                                  const struct ht_device_statistics *device);

bool ht_run_statistics_has_failed_device(const struct ht_run_statistics *statistics);

/* Fails if the output has missing elements but no fill value to mark them. */
int ht_check_conversion_counters(const struct ht_conversion_counters *counters,
                                 enum ht_dtype output, struct ht_error *err);

#endif

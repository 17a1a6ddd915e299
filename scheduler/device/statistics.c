#include "scheduler/device/statistics.h"

#include <stdlib.h>
#include <string.h>

bool ht_run_statistics_allocate(struct ht_run_statistics *statistics, int64_t band_count,
                                int device_count, bool records_band_times)
{
    *statistics = (struct ht_run_statistics){
        .devices = calloc((size_t)device_count, sizeof *statistics->devices),
        .band_device_numbers = calloc((size_t)band_count, sizeof *statistics->band_device_numbers),
        .records =
            records_band_times ? calloc((size_t)band_count, sizeof *statistics->records) : nullptr};
    return statistics->devices && statistics->band_device_numbers &&
           (statistics->records || !records_band_times);
}

void ht_run_statistics_release(struct ht_run_statistics *statistics)
{
    free(statistics->records);
    free(statistics->band_device_numbers);
    free(statistics->devices);
    *statistics = (struct ht_run_statistics){};
}

void ht_run_totals_add(struct ht_run_totals *sum, const struct ht_run_totals *part)
{
    sum->element_count += part->element_count;
    sum->resumed_element_count += part->resumed_element_count;
    sum->bytes_read += part->bytes_read;
    sum->bytes_written += part->bytes_written;
    sum->verified_band_count += part->verified_band_count;
    sum->counters.clamped += part->counters.clamped;
    sum->counters.fill_collisions += part->counters.fill_collisions;
    for (int i = 0; i < HT_MAX_OUTPUTS; i++) {
        if (part->output_statistics[i].valid_count > 0)
            sum->output_dtypes[i] = part->output_dtypes[i];
        ht_merge_statistics(&sum->output_statistics[i], &part->output_statistics[i],
                            sum->output_dtypes[i]);
    }
    for (int phase = 0; phase < HT_PHASE_COUNT; phase++)
        sum->phase_seconds[phase] += part->phase_seconds[phase];
}

void ht_run_statistics_add_device(struct ht_run_statistics *sum,
                                  const struct ht_device_statistics *device)
{
    struct ht_device_statistics *entry = sum->devices;
    while (entry < sum->devices + sum->device_count &&
           strcmp(entry->device.name, device->device.name) != 0)
        entry++;
    if (entry < sum->devices + sum->device_count) {
        entry->band_count += device->band_count;
        entry->seconds += device->seconds;
        if (*device->failure)
            memcpy(entry->failure, device->failure, sizeof entry->failure);
    } else if (sum->device_count < HT_MAX_DEVICES) {
        sum->devices[sum->device_count++] = *device;
    }
}

bool ht_run_statistics_has_failed_device(const struct ht_run_statistics *statistics)
{
    for (int i = 0; i < statistics->device_count; i++)
        if (*statistics->devices[i].failure)
            return true;
    return false;
}

int ht_check_conversion_counters(const struct ht_conversion_counters *counters,
                                 enum ht_dtype output, struct ht_error *err)
{
    if (counters->unmarked_missing > 0)
        return ht_fail(
            err, HT_FAILED,
            "the result has missing elements, and %s output has no fill value to mark them; "
            "give one with --fill-value",
            ht_dtype_get_name(output));
    return ht_get_status(err);
}

#include "src/api/report.h"

#include <math.h>
#include <stdlib.h>

#include "io/util/text.h"
#include "src/options/recipe.h"

static const char *const phase_names[HT_PHASE_COUNT] = {"read",    "reserve", "wait",
                                                        "compute", "check",   "write"};

static void set_count(json_t *object, const char *key, int64_t count)
{
    json_object_set_new(object, key, json_integer(count));
}

static json_t *describe_array(const char *file, const char *dataset, const struct ht_layout *layout,
                              enum ht_dtype dtype)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < layout->rank; axis++)
        json_array_append_new(shape, json_integer(layout->dims[axis]));
    return json_pack("{so so so ss}", "file", ht_json_from_text(file), "dataset",
                     ht_json_from_text(dataset), "shape", shape, "type", ht_dtype_get_name(dtype));
}

json_t *ht_report_describe_inputs(struct ht_input *const *inputs, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        const struct ht_input *input = inputs[i];
        json_t *entry = describe_array(input->file, input->dataset, &input->layout,
                                       input->metadata.encoding.dtype);
        json_object_set_new(entry, "reading", ht_metadata_describe(&input->metadata));
        json_array_append_new(list, entry);
    }
    return list;
}

/* A named input serves every variable, and is listed once. */
static void add_inputs(json_t *report, const struct ht_input_set *set)
{
    json_t *entries = ht_report_describe_inputs(set->inputs, set->count), *entry;
    json_t *earlier = json_object_get(report, "inputs");
    size_t index;
    json_array_foreach (entries, index, entry) {
        if (set->bound_names[index])
            json_object_set_new(entry, "name", ht_json_from_text(set->bound_names[index]));
        else
            json_array_append(earlier, entry);
    }
    json_object_set(report, "inputs", earlier ? earlier : entries);
    json_decref(entries);
}

static json_t *describe_cell_sizes(const struct ht_settings *settings,
                                   const struct ht_input_set *set)
{
    const struct ht_graph_spec *spec = &settings->graph;
    const struct ht_cell_sizes *sizes = &spec->cell_sizes;
    if (!ht_spec_needs_cell_sizes(spec) || (!spec->has_auto_spacing && spec->spacing[HT_X] != 0))
        return nullptr;
    json_t *steps = json_array();
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int index = ht_get_list_index(set->layout.filtered_axes, axis);
        if (index >= 0)
            json_array_append_new(steps, json_real(sizes->steps[index]));
    }
    return json_pack("{so so* sb}", "steps", steps, "units",
                     *set->spacing_units ? ht_json_from_text(set->spacing_units) : nullptr,
                     "varies", set->cell_size_tables != nullptr);
}

json_t *ht_report_add_job(json_t *report, const struct ht_settings *settings,
                          const struct ht_input_set *set, const char *output_file,
                          const char *output_dataset)
{
    const struct ht_value_encoding *encoding = ht_input_set_get_output_encoding(set);
    json_t *output =
        describe_array(output_file, output_dataset, &set->output_layout, encoding->dtype);
    if (encoding->has_fill)
        json_object_set_new(
            output, "fill_value",
            ht_json_from_number(ht_value_to_number(encoding->dtype, encoding->nodata_values[0])));
    if (encoding->packed)
        json_object_set_new(
            output, "packing",
            json_pack("{sf sf}", "scale", encoding->scale, "offset", encoding->offset));
    char *steps = ht_recipe_format_arguments(settings);
    add_inputs(report, set);
    if (!json_object_get(report, "output"))
        json_object_update_new(report, json_pack("{sO s[] so so*}", "output", output, "outputs",
                                                 "steps", ht_json_from_text(steps ? steps : ""),
                                                 "cell_sizes", describe_cell_sizes(settings, set)));
    free(steps);
    return json_array_append_new(json_object_get(report, "outputs"), output) == 0 ? output
                                                                                  : nullptr;
}

static json_t *describe_value(const struct ht_value_encoding *encoding, union ht_value stored)
{
    const long double number = ht_value_to_number(encoding->dtype, stored);
    return ht_json_from_number(
        encoding->packed ? (double)number * encoding->scale + encoding->offset : number);
}

void ht_report_add_values(json_t *report, const struct ht_band_statistics *statistics,
                          const struct ht_value_encoding *encoding)
{
    set_count(report, "missing_in", statistics->missing_input_count);
    set_count(report, "missing_out", statistics->missing_output_count);
    const union ht_value ends[] = {statistics->minimum, statistics->maximum};
    const bool is_reversed = encoding->packed && encoding->scale < 0;
    json_object_set_new(report, "range",
                        statistics->valid_count == 0
                            ? json_null()
                            : json_pack("[oo]", describe_value(encoding, ends[is_reversed]),
                                        describe_value(encoding, ends[!is_reversed])));
}

json_t *ht_report_describe_plan(const struct ht_plan *plan, const struct ht_device_list *devices,
                                bool gpus_may_join)
{
    json_t *report = json_object(), *names = json_array();
    set_count(report, "bands", ht_plan_count_bands(plan));
    set_count(report, "band_frames", plan->band.frames);
    set_count(report, "band_rows", plan->band.rows);
    set_count(report, "band_cols", plan->band.cols);
    set_count(report, "halo_frames", plan->halo.frames);
    set_count(report, "halo_rows", plan->halo.rows);
    set_count(report, "halo_cols", plan->halo.cols);
    set_count(report, "bands_in_flight", plan->worker_count);
    set_count(report, "threads", plan->thread_count);
    set_count(report, "budget_bytes", (int64_t)plan->budget_bytes);
    set_count(report, "memory_bytes", (int64_t)plan->memory_bytes);
    set_count(report, "cache_bytes", (int64_t)ht_plan_get_cache_bytes(plan));
    json_object_set_new(report, "halo_overhead",
                        json_real(fmax(ht_plan_get_halo_ratio(plan) - 1, 0)));
    json_object_set_new(report, "expected_decode_ratio", json_real(plan->decode_ratio));
    for (int i = 0; i < devices->count; i++)
        json_array_append_new(names, json_string(devices->devices[i].name));
    if (gpus_may_join)
        json_array_append_new(names, json_string("cuda"));
    json_object_set_new(report, "devices", names);
    return report;
}

json_t *ht_report_describe_verification(int64_t band_count, struct ht_verification_result result)
{
    return json_pack("{sI sI sI}", "bands", (json_int_t)band_count, "regions",
                     (json_int_t)result.region_count, "cells", (json_int_t)result.element_count);
}

void ht_report_add_statistics(json_t *report, const struct ht_run_statistics *statistics)
{
    const struct ht_run_totals *totals = &statistics->totals;
    set_count(report, "cells", totals->element_count);
    set_count(report, "cells_resumed", totals->resumed_element_count);
    set_count(report, "bytes_read", totals->bytes_read);
    set_count(report, "bytes_written", totals->bytes_written);
    set_count(report, "clamped", totals->counters.clamped);
    set_count(report, "moved", totals->counters.fill_collisions);

    json_t *phases = json_object(), *devices = json_array();
    for (int phase = 0; phase < HT_PHASE_COUNT; phase++)
        json_object_set_new(phases, phase_names[phase], json_real(totals->phase_seconds[phase]));
    json_object_set_new(report, "band_seconds", phases);
    for (int i = 0; i < statistics->device_count; i++) {
        const struct ht_device_statistics *device = &statistics->devices[i];
        json_array_append_new(
            devices,
            json_pack("{ss sI sf so*}", "name", device->device.name, "bands",
                      (json_int_t)device->band_count, "seconds", device->seconds, "failure",
                      *device->failure ? ht_json_from_text(device->failure) : nullptr));
    }
    json_object_set_new(report, "devices", devices);
}

json_t *ht_report_build_trace(const struct ht_plan *plan,
                              const struct ht_run_statistics *statistics)
{
    const int64_t band_count = ht_plan_count_bands(plan);
    double start_time = INFINITY;
    for (int64_t band = 0; band < band_count; band++)
        if (statistics->band_device_numbers[band])
            start_time = fmin(start_time, statistics->records[band].start_times[0]);
    json_t *events = json_array();
    for (int64_t band = 0; band < band_count; band++) {
        const struct ht_band_record *record = &statistics->records[band];
        const int device = statistics->band_device_numbers[band] - 1;
        for (int phase = 0; device >= 0 && phase < HT_PHASE_COUNT; phase++) {
            const double *times = &record->start_times[phase];
            json_array_append_new(
                events, json_pack("{ss ss si si sf sf s{sI ss}}", "name", phase_names[phase], "ph",
                                  "X", "pid", 1, "tid", record->worker_index + 1, "ts",
                                  (times[0] - start_time) * 1e6, "dur", (times[1] - times[0]) * 1e6,
                                  "args", "band", (json_int_t)band, "device",
                                  statistics->devices[device].device.name));
        }
    }
    return json_pack("{so}", "traceEvents", events);
}

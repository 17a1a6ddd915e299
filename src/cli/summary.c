#include "src/cli/summary.h"

#include "src/cli/reading.h"
#include "src/cli/report.h"

static bool is_dry_run(const json_t *report)
{
    return json_is_true(json_object_get(report, "dry_run"));
}

static void print_dataset(FILE *stream, const char *label, const json_t *dataset)
{
    print_field(stream, label, "%s:%s (%s %s)", get_text(dataset, "file"),
                get_text(dataset, "dataset"), format_shape(json_object_get(dataset, "shape")).text,
                get_text(dataset, "type"));
}

void print_inputs(FILE *stream, const json_t *report)
{
    size_t index;
    const json_t *input;
    json_array_foreach (json_object_get(report, "inputs"), index, input) {
        const char *name = get_text(input, "name");
        print_dataset(stream, *name ? format_text("input %s", name).text : "input", input);
        print_reading(stream, json_object_get(input, "reading"));
    }
    const json_t *sizes = json_object_get(report, "cell_sizes");
    if (sizes)
        print_field(
            stream, "cell size", "%s %s%s",
            format_list(json_object_get(sizes, "steps"), " x ").text,
            *get_text(sizes, "units") ? get_text(sizes, "units") : "in mixed or unstated units",
            json_is_true(json_object_get(sizes, "varies")) ? " at the centre, and varying" : "");
}

static void print_omissions(FILE *stream, const json_t *report)
{
    size_t index;
    const json_t *text;
    json_array_foreach (json_object_get(report, "not_carried"), index, text) {
        print_field(stream, "not carried", "%s", json_string_value(text));
    }
}

void print_recipe(FILE *stream, const json_t *report)
{
    print_inputs(stream, report);
    if (*get_text(report, "steps"))
        print_field(stream, "steps", "%s", get_text(report, "steps"));
}

void print_plan(const json_t *report)
{
    if (!is_dry_run(report))
        return;
    const json_t *plan = json_object_get(report, "plan");
    print_line(stdout, "Plan (nothing was written)");
    print_recipe(stdout, report);
    size_t index;
    const json_t *output;
    json_array_foreach (json_object_get(report, "outputs"), index, output) {
        print_dataset(stdout, "output", output);
    }
    print_omissions(stdout, report);
    print_field(stdout, "bands", "%.0f of %s x %s x %s, %.0f in flight", get_number(plan, "bands"),
                format_count(get_number(plan, "band_frames"), "frame").text,
                format_count(get_number(plan, "band_rows"), "row").text,
                format_count(get_number(plan, "band_cols"), "column").text,
                get_number(plan, "bands_in_flight"));
    print_field(
        stdout, "halo", "%s%s and %s, %.1f%% more to read",
        get_number(plan, "halo_frames") > 0
            ? format_text("%s, ", format_count(get_number(plan, "halo_frames"), "frame").text).text
            : "",
        format_count(get_number(plan, "halo_rows"), "row").text,
        format_count(get_number(plan, "halo_cols"), "column").text,
        100 * get_number(plan, "halo_overhead"));
    print_field(stdout, "memory", "%s of a budget of %s; chunk cache %s",
                format_size(get_number(plan, "memory_bytes")).text,
                format_size(get_number(plan, "budget_bytes")).text,
                format_size(get_number(plan, "cache_bytes")).text);
    if (json_is_true(json_object_get(plan, "stages_input")))
        print_field(stdout, "staging", "the input is first decoded into a temporary file");
    print_field(stdout, "devices", "%s; %s",
                format_list(json_object_get(plan, "devices"), ", ").text,
                format_count(get_number(plan, "threads"), "thread").text);
}

/* `values` has the counts and the range. */
static void print_result(const json_t *output, const json_t *values)
{
    const json_t *range = json_object_get(values, "range");
    if (json_object_get(output, "units"))
        print_field(stderr, "units", "%s", get_text(output, "units"));
    if (json_object_get(output, "packing"))
        print_field(stderr, "packed as", "%s",
                    format_packing(json_object_get(output, "packing")).text);
    if (!range)
        return; /* version 1 work, once resumed, has no statistics */
    if (json_object_get(values, "missing_in"))
        print_field(stderr, "missing", "%s in, %.0f out",
                    format_count(get_number(values, "missing_in"), "element").text,
                    get_number(values, "missing_out"));
    else
        print_field(stderr, "missing", "%s out",
                    format_count(get_number(values, "missing_out"), "element").text);
    print_field(stderr, "range", "%s",
                json_is_array(range) ? format_list(range, " to ").text : "no valid element");
}

static void print_results(const json_t *report)
{
    const json_t *outputs = json_object_get(report, "outputs"), *output;
    const bool has_several = json_array_size(outputs) > 1;
    size_t index;
    json_array_foreach (outputs, index, output) {
        if (has_several)
            print_dataset(stderr, "output", output);
        print_result(output, has_several ? output : report);
    }
    print_omissions(stderr, report);
}

static void print_wall_times(const json_t *seconds)
{
    print_field(stderr, "time", "open %s, stream %s, verify %s, commit %s",
                format_duration(get_number(seconds, "open")).text,
                format_duration(get_number(seconds, "stream")).text,
                format_duration(get_number(seconds, "verify")).text,
                format_duration(get_number(seconds, "commit")).text);
}

/* Bands overlap in time, so their phases are shown as shares and not as seconds. */
static void print_phase_percentages(json_t *seconds)
{
    const char *phase;
    const json_t *phase_seconds;
    double total = 0;
    json_object_foreach (seconds, phase, phase_seconds) {
        total += json_number_value(phase_seconds);
    }
    if (total <= 0)
        return;
    struct short_text percentages = {""};
    json_object_foreach (seconds, phase, phase_seconds) {
        percentages = format_text("%s%s%s %.0f%%", percentages.text, *percentages.text ? ", " : "",
                                  phase, 100 * json_number_value(phase_seconds) / total);
    }
    print_field(stderr, "stream", "%s", percentages.text);
}

static void print_devices(const json_t *report)
{
    if (get_number(report, "ranks") > 1)
        print_field(stderr, "ranks", "%.0f", get_number(report, "ranks"));
    size_t index;
    const json_t *device;
    json_array_foreach (json_object_get(report, "devices"), index, device) {
        const struct short_text bands = format_count(get_number(device, "bands"), "band");
        if (json_object_get(device, "failure"))
            print_field(stderr, get_text(device, "name"),
                        "failed after %s, and other devices took over: %s", bands.text,
                        get_text(device, "failure"));
        else
            print_field(stderr, get_text(device, "name"), "%s", bands.text);
    }
}

void print_verification(const json_t *report)
{
    const json_t *verified = json_object_get(report, "verified");
    const struct short_text regions = format_count(get_number(verified, "regions"), "region");
    const struct short_text elements = format_count(get_number(verified, "cells"), "element");
    if (get_number(verified, "bands") > 0)
        print_field(stderr, "verified", "samples in %s, and %s read back (%s)",
                    format_count(get_number(verified, "bands"), "band").text, regions.text,
                    elements.text);
    else if (get_number(verified, "regions") > 0)
        print_field(stderr, "verified", "%s read back (%s)", regions.text, elements.text);
    else
        print_field(stderr, "verified", "nothing");
}

static void print_notices(const json_t *report)
{
    const double resumed = get_number(report, "cells_resumed");
    if (resumed > 0)
        print_field(stderr, "resumed", "%.0f%% of the elements were kept from an earlier run",
                    100 * resumed / get_number(report, "cells"));
    if (*get_text(report, "restart_reason"))
        print_field(stderr, "restarted", "%s", get_text(report, "restart_reason"));
    if (get_number(report, "clamped") > 0)
        print_field(stderr, "clamped", "%s to the range of %s",
                    format_count(get_number(report, "clamped"), "element").text,
                    get_text(json_object_get(report, "output"), "type"));
    if (get_number(report, "moved") > 0)
        print_field(stderr, "moved", "%s by one, off the fill value",
                    format_count(get_number(report, "moved"), "element").text);
}

void print_run_summary(const json_t *report)
{
    if (is_dry_run(report))
        return;
    const json_t *output = json_object_get(report, "output");
    const double computed = get_number(report, "cells") - get_number(report, "cells_resumed");
    const size_t array_count = json_array_size(json_object_get(report, "outputs"));
    const struct short_text rate = format_rate(computed / get_total_seconds(report));
    if (array_count > 1)
        print_line(stderr, "Wrote %s (%zu variables) in %s, %s", get_text(output, "file"),
                   array_count, format_total_time(report).text, rate.text);
    else
        print_line(stderr, "Wrote %s:%s (%s %s) in %s, %s", get_text(output, "file"),
                   get_text(output, "dataset"), format_shape(json_object_get(output, "shape")).text,
                   get_text(output, "type"), format_total_time(report).text, rate.text);
    print_inputs(stderr, report);
    print_results(report);
    print_wall_times(json_object_get(report, "seconds"));
    print_phase_percentages(json_object_get(report, "band_seconds"));
    print_field(stderr, "data", "%s read, %s written",
                format_size(get_number(report, "bytes_read")).text,
                format_size(get_number(report, "bytes_written")).text);
    print_devices(report);
    print_verification(report);
    print_notices(report);
}

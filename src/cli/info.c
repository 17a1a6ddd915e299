#include <string.h>

#include "src/cli/command.h"
#include "src/cli/reading.h"
#include "src/cli/report.h"
#include "src/cli/table.h"
#include "src/cli/terminal.h"

enum { VALUE_DIGITS = 7 }; /* a float32 of 0.005 reads as that; --json has every digit */

static int run_command(halotile_job *job, const char *const *operands, int count)
{
    return halotile_info(job, count ? operands[0] : nullptr);
}

/* A new reference to what the table shows for `key`. */
static json_t *get_dataset_field(const json_t *dataset, const char *key)
{
    const json_t *reading = json_object_get(dataset, "reading");
    if (strcmp(key, "axes") == 0)
        return json_string(format_axes(reading).text);
    if (strcmp(key, "nodata") == 0)
        return json_string(format_markers(reading).text);
    if (strcmp(key, "values") == 0)
        return json_string(format_value_kind(reading).text);
    json_t *value = json_object_get(strcmp(key, "convention") == 0 ? reading : dataset, key);
    if (!value || json_is_false(value))
        return json_null();
    if (json_is_true(value))
        return json_string("yes");
    if (strcmp(key, "shape") == 0 || strcmp(key, "chunks") == 0)
        return json_string(format_shape(value).text);
    return json_incref(value);
}

static void print_datasets(const json_t *datasets)
{
    static const struct {
        const char *heading, *key;
    } columns[] = {
        {"dataset", "path"},
        {"shape", "shape"},
        {"type", "type"},
        {"layout", "layout"},
        {"chunks", "chunks"},
        {"codecs", "codecs"},
        {"convention", "convention"},
        {"axes", "axes"},
        {"fill", "fill_value"},
        {"nodata", "nodata"},
        {"scale", "scale_factor"},
        {"offset", "add_offset"},
        {"units", "units"},
        {"values", "values"},
        {"coordinate", "is_coordinate"},
        {"cannot be filtered", "unreadable"},
    };
    const size_t column_count = sizeof columns / sizeof *columns;
    json_t *headings = json_array(), *rows = json_array();
    for (size_t column = 0; column < column_count; column++)
        json_array_append_new(headings, json_string(columns[column].heading));

    size_t index;
    const json_t *dataset;
    json_array_foreach (datasets, index, dataset) {
        json_t *row = json_array();
        for (size_t column = 0; column < column_count; column++)
            json_array_append_new(row, get_dataset_field(dataset, columns[column].key));
        json_array_append_new(rows, row);
    }
    print_table(headings, rows, VALUE_DIGITS);
    json_decref(rows);
    json_decref(headings);
}

static void print_devices(const json_t *report)
{
    const json_t *cpu = json_object_get(report, "cpu"), *gpus = json_object_get(report, "gpus");
    print_line(stdout, "Devices");
    print_field(stdout, "cpu", "%s, %s, %s", get_text(cpu, "name"),
                format_count(get_number(cpu, "threads"), "thread").text,
                format_size(get_number(cpu, "memory_bytes")).text);
    size_t index;
    const json_t *gpu;
    json_array_foreach (gpus, index, gpu) {
        print_field(stdout, format_text("cuda:%.0f", get_number(gpu, "index")).text, "%s, %s",
                    get_text(gpu, "name"), format_size(get_number(gpu, "memory_bytes")).text);
    }
    if (!json_array_size(gpus))
        print_field(stdout, "no GPU", "%s", get_text(report, "no_gpu_reason"));
}

static void print_machine(const json_t *report)
{
    print_line(stdout, "halotile %s with HDF5 %s", get_text(report, "version"),
               get_text(report, "hdf5"));
    print_devices(report);
    print_line(stdout, "Codecs decoded on all cores");
    print_line(stdout, "  %s", format_list(json_object_get(report, "codecs"), ", ").text);
    print_line(stdout, "Limits");
    const char *name;
    const json_t *limit;
    json_object_foreach (json_object_get(report, "limits"), name, limit) {
        print_line(stdout, "  %-20s %.0f", name, json_number_value(limit));
    }
}

static void print_results(const json_t *report)
{
    const json_t *datasets = json_object_get(report, "datasets");
    if (!datasets)
        print_machine(report);
    else if (json_array_size(datasets))
        print_datasets(datasets);
    else
        print_line(stdout, "%s holds no datasets", get_text(report, "file"));
}

const struct command info_command = {
    .name = "info",
    .synopsis = "[FILE]",
    .brief = "list a file's datasets, or the devices, codecs and limits",
    .details = "A dataset's shape, type, chunks, codecs, filtered axes, nodata values and packing "
               "are shown, and the "
               "cause if it cannot be filtered.",
    .examples =
        {
            {"See what a file holds", "info sst.nc"},
            {"See what this machine offers", "info"},
        },
    .max_operands = 1,
    .run = run_command,
    .print_results = print_results,
};

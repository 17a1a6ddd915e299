#include <math.h>
#include <stdlib.h>

#include "io/util/text.h"
#include "kernels/graph/backend.h"
#include "kernels/graph/footprint.h"
#include "src/api/job.h"
#include "src/options/table.h"

static void describe_file(halotile_job *job, const char *name)
{
    char *file = nullptr, *dataset = nullptr;
    json_t *datasets = nullptr;
    if (ht_split_input_name(name, &file, &dataset, &job->error) == HT_OK &&
        ht_describe_file(file, dataset, &job->settings.read, &datasets, &job->error) == HT_OK)
        json_object_update_new(job->report, json_pack("{so so}", "file", ht_json_from_text(file),
                                                      "datasets", datasets));
    free(dataset);
    free(file);
}

static void describe_gpus(json_t *report)
{
    const struct ht_backend *backend = ht_get_gpu_backend();
    struct ht_error reason = {};
    json_t *gpus = json_array();
    const int count = backend ? backend->count_devices(&reason) : 0;
    for (int index = 0; index < count; index++) {
        struct ht_device_info gpu;
        if (backend->describe_device(index, &gpu, &reason) == HT_OK)
            json_array_append_new(gpus, json_pack("{so si sI}", "name", ht_json_from_text(gpu.name),
                                                  "index", index, "memory_bytes",
                                                  (json_int_t)gpu.memory_bytes));
    }
    ht_record_error(&reason, HT_FAILED, backend ? "none is visible" : "this build has no CUDA");
    if (json_array_size(gpus) == 0)
        json_object_set_new(report, "no_gpu_reason", ht_json_from_text(reason.message));
    json_object_set_new(report, "gpus", gpus);
}

static void describe_machine(halotile_job *job)
{
    for (int i = 0; i < job->settings.argument_count; i++) {
        const struct ht_option *option = job->settings.arguments[i].option;
        if (option->flags & HT_OPTION_IN_RECIPE) {
            ht_record_error(&job->error, HT_USAGE, "info takes --%s only with a FILE",
                            option->usage.name);
            return;
        }
    }
    const struct ht_resource_limits limits = ht_job_get_resource_limits(job);
    struct ht_device_info cpu;
    if (ht_cpu_backend.describe_device(0, &cpu, &job->error) != HT_OK)
        return;
    json_object_update_new(job->report,
                           json_pack("{ss s{ss si sI}}", "version", HALOTILE_VERSION, "cpu", "name",
                                     cpu.name, "threads", limits.thread_count, "memory_bytes",
                                     (json_int_t)limits.memory_bytes));
    describe_gpus(job->report);
    json_object_update_new(job->report, ht_describe_formats());
    json_object_set_new(job->report, "limits",
                        json_pack("{si si si si si si si si si si si}", "radius", HT_MAX_RADIUS,
                                  "window", HT_MAX_WINDOW, "mask", HT_MAX_MASK, "median",
                                  (int)sqrt(HT_MAX_MEDIAN_ELEMENTS), "median_elements",
                                  HT_MAX_MEDIAN_ELEMENTS, "footprint_elements",
                                  HT_MAX_FOOTPRINT_ELEMENTS, "steps", HT_MAX_STEPS, "inputs",
                                  HT_MAX_INPUTS, "variables", HT_MAX_OUTPUT_ARRAYS, "rank",
                                  HT_MAX_RANK, "nodata", HT_MAX_NODATA_VALUES));
}

int halotile_info(halotile_job *job, const char *file)
{
    if (!job)
        return HT_USAGE;
    if (ht_job_begin_run(job, "info") == HT_OK) {
        if (file)
            describe_file(job, file);
        else
            describe_machine(job);
    }
    return ht_job_end_run(job);
}

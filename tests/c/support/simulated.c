#include "tests/c/support/simulated.h"

#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/common/pattern.h"

static struct gpu {
    struct simulated_gpu spec;
    int band_count, slot_count, bands_in_flight, peak_in_flight;
    double busy_until;
} gpus[SIMULATED_GPUS];
static int gpu_count;
static atomic_int resource_count;
static atomic_bool is_unblocked, has_failed_fatally;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct slot {
    struct gpu *gpu;
    void *cpu_slot;
    struct ht_work work;
    enum device_fault fault;
    double completion_time;
    pthread_t thread;
    struct ht_conversion_counters counters;
};

void simulate_gpus(const struct simulated_gpu *specs, int count)
{
    pthread_mutex_lock(&lock);
    for (int i = 0; i < count; i++)
        gpus[i] = (struct gpu){.spec = specs[i]};
    gpu_count = count;
    is_unblocked = has_failed_fatally = false;
    pthread_mutex_unlock(&lock);
}

void unblock_simulated_gpus(void)
{
    is_unblocked = true;
}

void wait_until(bool (*condition)(const void *), const void *argument)
{
    for (const double deadline = omp_get_wtime() + 60; !condition(argument); usleep(200))
        if (omp_get_wtime() > deadline)
            abort();
}

static bool has_finished(const void *initializer)
{
    return !ht_gpu_initializer_is_running(initializer);
}

void finish_gpu_initialization(const struct ht_gpu_initializer *initializer)
{
    unblock_simulated_gpus();
    wait_until(has_finished, initializer);
}

int get_peak_bands_in_flight(int gpu)
{
    return gpus[gpu].peak_in_flight;
}

int count_simulated_resources(void)
{
    return resource_count;
}

static int count_devices(struct ht_error *)
{
    return gpu_count;
}

static int describe_device(int device, struct ht_device_info *info, struct ht_error *err)
{
    *info = (struct ht_device_info){"simulated", (size_t)1 << 30, gpus[device].spec.numa_node};
    return ht_get_status(err);
}

static bool can_start(const void *spec)
{
    return !((const struct simulated_gpu *)spec)->is_start_blocked || is_unblocked;
}

static int start_device(int device, struct ht_error *err)
{
    wait_until(can_start, &gpus[device].spec);
    return gpus[device].spec.fault == FAILS_TO_START ? ht_fail(err, HT_FAILED, "device is busy")
                                                     : HT_OK;
}

static bool pin_memory(int, void *, size_t)
{
    resource_count++;
    return true;
}

static void unpin_memory(void *)
{
    resource_count--;
}

static int open_slot(int device, const struct ht_graph *graph, struct ht_shape band, void **handle,
                     struct ht_error *err)
{
    struct gpu *gpu = &gpus[device];
    pthread_mutex_lock(&lock);
    const bool is_full = gpu->spec.fault == FAILS_TO_OPEN ||
                         (gpu->spec.fault == HAS_MEMORY_FOR_ONE_SLOT && gpu->slot_count > 0);
    gpu->slot_count += !is_full;
    pthread_mutex_unlock(&lock);
    struct slot *slot = is_full ? nullptr : calloc(1, sizeof *slot);
    if (!slot)
        return ht_fail(err, HT_FAILED, "out of device memory");
    resource_count++;
    slot->gpu = gpu;
    *handle = slot;
    return ht_cpu_backend.open_slot(0, graph, band, &slot->cpu_slot, err);
}

static void corrupt_output(const struct ht_array_view *out, enum device_fault fault)
{
    for (int64_t row = 0; row < out->region.rows.count; row++) {
        float *elements = ht_view_get_row(out, 0, row);
        const float *below = ht_view_get_row(out, 0, ht_min(row + 1, out->region.rows.count - 1));
        for (int64_t col = 0; col < out->region.cols.count; col++)
            elements[col] = fault == SHIFTS_ROWS     ? below[col]
                            : fault == SCALES_OUTPUT ? elements[col] * 1.0002F
                                                     : -1;
    }
}

static bool has_initial_bands(const void *argument)
{
    const struct gpu *gpu = argument;
    pthread_mutex_lock(&lock);
    const bool has_enough = gpu->band_count >= gpu->spec.initial_band_count;
    pthread_mutex_unlock(&lock);
    return has_enough;
}

static bool fails_while_computing(enum device_fault fault)
{
    return fault == FAILS_WHILE_COMPUTING || fault == FAILS_FATALLY;
}

static void *compute_band(void *argument)
{
    struct slot *slot = argument;
    struct ht_error err = {};
    wait_until(has_initial_bands, slot->gpu);
    if (slot->fault != LEAVES_STALE_OUTPUT &&
        ht_cpu_backend.submit_band(slot->cpu_slot, &slot->work, &err) == HT_OK)
        ht_cpu_backend.wait_for_band(slot->cpu_slot, &slot->counters, &err);
    if (slot->fault == SHIFTS_ROWS || slot->fault == SCALES_OUTPUT ||
        fails_while_computing(slot->fault))
        corrupt_output(&slot->work.output, slot->fault);
    usleep((useconds_t)(fmax(slot->completion_time - omp_get_wtime(), 0) *
                        1e6)); /* the modelled speed */
    return nullptr;
}

static int submit_band(void *handle, const struct ht_work *work, struct ht_error *err)
{
    struct slot *slot = handle;
    struct gpu *gpu = slot->gpu;
    pthread_mutex_lock(&lock);
    const double jitter =
        ht_generate_random_element((uint64_t)(gpu - gpus), gpu->band_count, HT_F64);
    slot->fault = gpu->band_count++ < gpu->spec.good_band_count ? NO_FAULT : gpu->spec.fault;
    slot->completion_time = gpu->busy_until =
        fmax(gpu->busy_until, omp_get_wtime()) + gpu->spec.band_seconds +
        jitter * gpu->spec.jitter_seconds +
        gpu->spec.element_seconds * (double)ht_region_count_elements(work->output.region);
    gpu->peak_in_flight = (int)ht_max(gpu->peak_in_flight, ++gpu->bands_in_flight);
    pthread_mutex_unlock(&lock);
    slot->work = *work;
    slot->work.is_interrupted = nullptr;
    slot->counters = (struct ht_conversion_counters){};
    if (slot->fault == FAILS_TO_SUBMIT ||
        pthread_create(&slot->thread, nullptr, compute_band, slot))
        return ht_fail(err, HT_FAILED, "the launch failed");
    return HT_OK;
}

static int wait_for_band(void *handle, struct ht_conversion_counters *counters,
                         struct ht_error *err)
{
    struct slot *slot = handle;
    pthread_join(slot->thread, nullptr);
    pthread_mutex_lock(&lock);
    slot->gpu->bands_in_flight--;
    pthread_mutex_unlock(&lock);
    *counters = slot->counters;
    if (slot->fault == FAILS_FATALLY)
        has_failed_fatally = true;
    return fails_while_computing(slot->fault) ? ht_fail(err, HT_FAILED, "simulated fault") : HT_OK;
}

static void close_slot(void *handle)
{
    struct slot *slot = handle;
    ht_cpu_backend.close_slot(slot->cpu_slot);
    free(slot);
    resource_count--;
}

static bool has_fatal_error(void)
{
    return has_failed_fatally;
}

const struct ht_backend simulated_backend = {.name = "cuda",
                                             .count_devices = count_devices,
                                             .describe_device = describe_device,
                                             .start_device = start_device,
                                             .pin_memory = pin_memory,
                                             .unpin_memory = unpin_memory,
                                             .open_slot = open_slot,
                                             .submit_band = submit_band,
                                             .wait_for_band = wait_for_band,
                                             .close_slot = close_slot,
                                             .has_fatal_error = has_fatal_error};

struct pipeline_fixture *pipeline_fixture_create(int64_t rows, int64_t cols, double sigma,
                                                 enum ht_edge edge)
{
    const struct ht_graph_spec spec = {
        .step_count = 1,
        .steps = {{.kind = HT_STEP_GAUSSIAN, .size = {sigma, sigma}}},
        .edge = {edge, edge}};
    return pipeline_fixture_create_for_spec(&spec, (struct ht_shape){1, rows, cols});
}

struct pipeline_fixture *pipeline_fixture_create_for_spec(const struct ht_graph_spec *spec,
                                                          struct ht_shape shape)
{
    const int64_t count = ht_shape_count_elements(shape),
                  dims[] = {shape.frames, shape.rows, shape.cols};
    struct pipeline_fixture *fixture = calloc(1, sizeof *fixture);
    float *elements = calloc((size_t)(2 * count), sizeof *elements);
    struct ht_layout layout;
    if (!fixture || !elements ||
        ht_layout_init_axes(&layout, 3, dims, shape.depth ? 3 : 2, nullptr, &fixture->error))
        abort();
    for (int64_t i = 0; i < count; i++)
        elements[i] = (float)ht_generate_random_element(1, i, HT_F32);
    ht_memory_array_init(&fixture->in, elements, HT_F32, &layout, nullptr);
    ht_memory_array_init(&fixture->out, elements + count, HT_F32, &layout, nullptr);
    if (ht_graph_compile(spec, &layout, &fixture->in.source.encoding, 1, &fixture->graph,
                         &fixture->error))
        abort();
    return fixture;
}

void pipeline_fixture_free(struct pipeline_fixture *fixture)
{
    ht_run_statistics_release(&fixture->statistics);
    ht_graph_release(&fixture->graph);
    free(fixture->in.data);
    free(fixture);
}

int pipeline_fixture_run(struct pipeline_fixture *fixture, const char *devices, int thread_count,
                         int64_t band_rows)
{
    const struct ht_gpu_partition partition = {&simulated_backend, 0, 1};
    fixture->error = (struct ht_error){};
    fixture->devices.count = fixture->devices.gpu_count = 0;
    ht_run_statistics_release(&fixture->statistics);
    memset(fixture->out.data, 0,
           (size_t)ht_shape_count_elements(fixture->graph.shape) * sizeof(float));
    if (ht_resolve_devices(devices ? devices : "cpu", partition, &fixture->devices,
                           &fixture->error) != HT_OK)
        return ht_get_status(&fixture->error);
    for (int i = 0; fixture->cpu && i < fixture->devices.count; i++)
        if (!fixture->devices.devices[i].is_gpu)
            fixture->devices.devices[i].backend = fixture->cpu;
    const struct ht_plan_request request = {.graph = &fixture->graph,
                                            .domain = ht_region_from_shape(fixture->graph.shape),
                                            .inputs = {fixture->in.source.storage},
                                            .output = fixture->out.sink.storage,
                                            .thread_count = thread_count,
                                            .gpu_count =
                                                devices ? fixture->devices.gpu_count : gpu_count,
                                            .get_thread_bytes = ht_pipeline_get_thread_bytes,
                                            .available_bytes = (size_t)8 << 30,
                                            .band_rows = band_rows};
    if (ht_plan_create(&request, &fixture->plan, &fixture->error) != HT_OK)
        return ht_get_status(&fixture->error);
    fixture->gpu_initializer = devices ? nullptr : ht_gpu_initializer_start(partition);
    const struct ht_pipeline pipeline = {.graph = &fixture->graph,
                                         .plan = &fixture->plan,
                                         .sources = (struct ht_source *[]){&fixture->in.source},
                                         .sinks = {&fixture->out.sink},
                                         .devices = &fixture->devices,
                                         .gpu_initializer = fixture->gpu_initializer,
                                         .verifies_bands = !fixture->skips_verification,
                                         .collects_statistics = true};
    const double start_time = omp_get_wtime();
    const int status = ht_pipeline_run(&pipeline, &fixture->statistics, &fixture->error);
    fixture->run_seconds = omp_get_wtime() - start_time;
    if (fixture->gpu_initializer)
        finish_gpu_initialization(fixture->gpu_initializer);
    ht_gpu_initializer_release(fixture->gpu_initializer);
    fixture->gpu_initializer = nullptr;
    return status;
}

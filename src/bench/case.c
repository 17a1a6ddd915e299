#include "src/bench/case.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/common/pattern.h"
#include "kernels/core/threads.h"
#include "kernels/graph/spec.h"
#include "kernels/reference/reference.h"

enum { STRIP_ROWS = 128, VOLUME_STRIP_ROWS = 16, MAX_BATCHES = 5, MAX_RUNS_PER_BATCH = 200 };

/* A batch is long enough to hide the wait for the GPU. Slow variants get a single one. */
static const double BATCH_SECONDS = 0.01, TIMING_SECONDS = 0.25;

struct ht_benchmark_case {
    struct ht_graph graph;
    const struct ht_gpu_memory *gpu;
    int threads;
    size_t array_bytes;
    void *h_memory, *d_memory;
    struct ht_variant_call host, device;
    void *verified_output; /* the last output that passed the reference */
    bool has_verified_output;
};

/* By the method of Box and Muller. */
static double generate_normal(int64_t index)
{
    const double length = sqrt(-2 * log(1 - ht_generate_random_element(1, index, HT_F64)));
    return length * cos(2 * M_PI * ht_generate_random_element(2, index, HT_F64));
}

enum { TAP_COUNT = 2 * HT_BENCH_TAPS }; /* those along y, then those along x */

static int build_graph(enum ht_benchmark_kind kind, struct ht_shape shape, struct ht_graph *graph,
                       struct ht_error *err)
{
    double taps[2][HT_BENCH_TAPS];
    struct ht_graph_spec spec = {
        .edge = {HT_CONSTANT, HT_CONSTANT}, .step_count = 1, .correlate = true};
    int input_count = 1;
    enum ht_filtered_axes axes = HT_FILTER_YX;
    if (kind == HT_BENCH_CONVOLUTION) {
        spec.steps->kind = HT_STEP_TAPS;
        for (int axis = HT_Y; axis <= HT_X; axis++) {
            for (int tap = 0; tap < HT_BENCH_TAPS; tap++)
                taps[axis][tap] = generate_normal(axis * HT_BENCH_TAPS + tap);
            spec.steps->taps[axis] = (struct ht_weight_matrix){taps[axis], 1, HT_BENCH_TAPS};
        }
    } else if (kind == HT_BENCH_BLUR) {
        spec.steps[0] = (struct ht_step){.kind = HT_STEP_BOX, .size = {3, 3}};
    } else if (kind >= HT_BENCH_FRAMES) {
        axes = kind == HT_BENCH_FRAMES  ? HT_FILTER_YX
               : kind == HT_BENCH_DEPTH ? HT_FILTER_Z
                                        : HT_FILTER_ZYX;
        shape.depth = kind == HT_BENCH_FRAMES ? 0 : shape.frames;
        spec = (struct ht_graph_spec){.step_count = 1,
                                      .steps = {{.kind = HT_STEP_GAUSSIAN, .size = {2, 2, 2}}}};
    } else {
        spec = (struct ht_graph_spec){.source_kind = HT_SOURCE_SUM};
        input_count = kind == HT_BENCH_ADD_TWO ? 2 : HT_BENCH_INPUTS;
    }
    struct ht_value_encoding encodings[HT_BENCH_INPUTS];
    for (int i = 0; i < input_count; i++)
        encodings[i] = (struct ht_value_encoding){.dtype = HT_F32};
    return ht_graph_build(&spec, shape, axes, encodings, input_count, graph, err);
}

/* Host and device have one layout, in slots of whole pages: between, output, inputs, taps. */
static size_t get_slot_bytes(const struct ht_benchmark_case *benchmark)
{
    const struct ht_shape shape = benchmark->graph.shape;
    return (size_t)ht_round_up(
        (shape.frames * shape.rows + 2) * shape.cols * (int64_t)sizeof(float), 4096);
}

static struct ht_variant_call assign_buffers(const struct ht_benchmark_case *benchmark,
                                             char *memory)
{
    const struct ht_graph *graph = &benchmark->graph;
    const struct ht_region whole = ht_region_from_shape(graph->shape);
    struct ht_variant_call call = {.graph = graph, .intermediate = (float *)memory};
    call.output = ht_view_make_dense(memory += get_slot_bytes(benchmark), HT_F32, whole);
    for (int i = 0; i < graph->input_count; i++)
        call.inputs[i] = ht_view_make_dense(memory += get_slot_bytes(benchmark), HT_F32, whole);
    call.taps = (float *)(memory + get_slot_bytes(benchmark));
    return call;
}

static void fill_inputs(const struct ht_benchmark_case *benchmark)
{
    const struct ht_graph *graph = &benchmark->graph;
    const int64_t count = ht_shape_count_elements(graph->shape);
    for (int i = 0; i < graph->input_count; i++) {
        float *elements = benchmark->host.inputs[i].data;
#pragma omp parallel for num_threads(ht_threads_reserve(benchmark->threads))
        for (int64_t index = 0; index < count; index++)
            elements[index] = (float)ht_generate_random_element((uint64_t)i, index, HT_F32);
    }
    for (int tap = 0; tap < TAP_COUNT; tap++)
        ((float *)benchmark->host.taps)[tap] = (float)generate_normal(tap);
}

static int copy_inputs_to_gpu(struct ht_benchmark_case *benchmark, size_t bytes,
                              struct ht_error *err)
{
    const int rc = benchmark->gpu->allocate(bytes, &benchmark->d_memory, err);
    if (rc != HT_OK)
        return rc;
    benchmark->device = assign_buffers(benchmark, benchmark->d_memory);
    return benchmark->gpu->copy(benchmark->device.inputs->data, benchmark->host.inputs->data,
                                bytes - 2 * get_slot_bytes(benchmark), err);
}

int ht_benchmark_open(enum ht_benchmark_kind kind, struct ht_shape shape,
                      const struct ht_gpu_memory *gpu, int threads,
                      struct ht_benchmark_case **result, struct ht_error *err)
{
    struct ht_benchmark_case *benchmark = *result = calloc(1, sizeof *benchmark);
    if (!benchmark)
        return ht_fail_out_of_memory(err);
    benchmark->gpu = gpu;
    benchmark->threads = threads;
    benchmark->array_bytes = (size_t)ht_shape_count_elements(shape) * sizeof(float);
    const struct ht_graph *graph = &benchmark->graph;
    const int rc = build_graph(kind, shape, &benchmark->graph, err);
    if (rc != HT_OK)
        return rc;

    const size_t bytes =
        (2 + graph->input_count) * get_slot_bytes(benchmark) + TAP_COUNT * sizeof(float);
    benchmark->verified_output = malloc(benchmark->array_bytes);
    if (!benchmark->verified_output || posix_memalign(&benchmark->h_memory, 64, bytes))
        return ht_fail(err, HT_FAILED, "out of memory; try a smaller --shape");
    benchmark->host = assign_buffers(benchmark, benchmark->h_memory);
    fill_inputs(benchmark);
    return gpu ? copy_inputs_to_gpu(benchmark, bytes, err) : HT_OK;
}

void ht_benchmark_close(struct ht_benchmark_case *benchmark)
{
    if (!benchmark)
        return;
    if (benchmark->d_memory)
        benchmark->gpu->release(benchmark->d_memory);
    free(benchmark->h_memory);
    free(benchmark->verified_output);
    ht_graph_release(&benchmark->graph);
    free(benchmark);
}

double ht_benchmark_get_bytes(const struct ht_benchmark_case *benchmark)
{
    return (double)benchmark->array_bytes * (benchmark->graph.input_count + 1);
}

static int check_against_reference(const struct ht_benchmark_case *benchmark, const char *name,
                                   struct ht_error *err)
{
    const struct ht_graph *graph = &benchmark->graph;
    /* The reference keeps every frame of a strip in memory. */
    const int strip_rows = graph->shape.depth > 0 ? VOLUME_STRIP_ROWS : STRIP_ROWS;
#pragma omp parallel for schedule(dynamic) num_threads(ht_threads_reserve(benchmark->threads))
    for (int64_t row = 0; row < graph->shape.rows; row += strip_rows) {
        struct ht_region region = ht_region_from_shape(graph->shape);
        region.rows = (struct ht_interval){row, ht_min(strip_rows, graph->shape.rows - row)};
        const struct ht_array_view strip =
            ht_view_crop(&benchmark->host.output, graph->shape, region);
        struct ht_mismatch mismatch;
        if (ht_get_status(err) == HT_OK && ht_reference_check(graph, benchmark->host.inputs, &strip,
                                                              &mismatch, err) == HT_MISMATCH)
            ht_record_error(err, HT_MISMATCH, "the variant \"%s\" is wrong: %s", name,
                            mismatch.text);
    }
    return ht_get_status(err);
}

/* Runs the variant over an output of NaN, so that another variant's result cannot pass the check.
 */
static int run_over_nan(const struct ht_benchmark_case *benchmark, const struct ht_variant *variant,
                        const struct ht_variant_call *call, struct ht_error *err)
{
    void *h_output = benchmark->host.output.data;
    memset(h_output, 0xff, benchmark->array_bytes);
    if (!variant->on_gpu)
        return variant->run(call, err);
    int rc = benchmark->gpu->copy(call->output.data, h_output, benchmark->array_bytes, err);
    if (rc == HT_OK)
        rc = variant->run(call, err);
    if (rc == HT_OK)
        rc = benchmark->gpu->copy(h_output, call->output.data, benchmark->array_bytes, err);
    return rc;
}

/* Most variants agree bit for bit, which avoids the slow reference. */
static int check_output(struct ht_benchmark_case *benchmark, const char *name, struct ht_error *err)
{
    const void *output = benchmark->host.output.data;
    if (benchmark->has_verified_output &&
        memcmp(output, benchmark->verified_output, benchmark->array_bytes) == 0)
        return HT_OK;
    const int rc = check_against_reference(benchmark, name, err);
    benchmark->has_verified_output = rc == HT_OK;
    memcpy(benchmark->verified_output, output, benchmark->array_bytes);
    return rc;
}

/* The mean time of `run_count` runs. A failure is left in `err`. */
static double time_batch(const struct ht_benchmark_case *benchmark,
                         const struct ht_variant *variant, const struct ht_variant_call *call,
                         int run_count, struct ht_error *err)
{
    const double start = omp_get_wtime();
    for (int run = 0; run < run_count && ht_get_status(err) == HT_OK; run++)
        variant->run(call, err);
    if (variant->on_gpu)
        benchmark->gpu->wait(err);
    return (omp_get_wtime() - start) / run_count;
}

int ht_benchmark_time_variant(struct ht_benchmark_case *benchmark, const struct ht_variant *variant,
                              struct ht_thread_block block, double *seconds, struct ht_error *err)
{
    struct ht_variant_call call = variant->on_gpu ? benchmark->device : benchmark->host;
    call.block = block;
    int rc = run_over_nan(benchmark, variant, &call, err);
    if (rc == HT_OK)
        rc = check_output(benchmark, variant->name, err);
    if (rc != HT_OK)
        return rc;

    const double deadline = omp_get_wtime() + TIMING_SECONDS;
    *seconds = time_batch(benchmark, variant, &call, 1, err);
    for (int batch = 0; batch < MAX_BATCHES && omp_get_wtime() < deadline; batch++) {
        const int run_count = (int)fmin(ceil(BATCH_SECONDS / *seconds), MAX_RUNS_PER_BATCH);
        *seconds = fmin(*seconds, time_batch(benchmark, variant, &call, run_count, err));
    }
    return ht_get_status(err);
}

/* The CPU backend. A band is split into blocks, and each block runs through the whole graph as one
 * OpenMP task. */
#include "kernels/cpu/backend.h"

#include <assert.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernels/common/counted_region.h"
#include "kernels/common/counters.h"
#include "kernels/cpu/blocks.h"
#include "kernels/cpu/cost.h"
#include "kernels/cpu/fusion.h"
#include "kernels/cpu/isa.h"
#include "kernels/cpu/scratch.h"
#include "kernels/graph/executor.h"

enum {
    MIN_STREAMED_BYTES = 3 << 20, /* a smaller band may stay in cache for its reader */
    MAX_TASKS_PER_THREAD = 32     /* above 64, libgomp runs the whole loop on one thread */
};

struct slot {
    const struct ht_cpu_kernels *kernels;
    struct ht_fused_graph fused;
    struct ht_shape block_shape;
    size_t executor_bytes, pass_bytes; /* the two parts of a thread's scratch */

    /* The band in flight. */
    int status;           /* atomic */
    pthread_mutex_t lock; /* for `counters` and `statistics` */
    struct ht_conversion_counters counters;
    struct ht_band_statistics statistics[HT_MAX_OUTPUTS], *requested_statistics;
};

static struct slot plan_slot(const struct ht_cpu_kernels *kernels, const struct ht_graph *original,
                             struct ht_shape band)
{
    struct slot slot = {.kernels = kernels, .fused = ht_fuse_graph(original)};
    const struct ht_graph *graph = &slot.fused.graph;
    slot.block_shape = ht_cpu_choose_block_shape(graph, band);
    slot.executor_bytes = ht_executor_get_scratch_bytes(graph, slot.block_shape);
    struct ht_shape shapes[HT_MAX_NODES];
    ht_graph_get_node_shapes(graph, slot.block_shape, shapes);
    for (const struct ht_node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++) {
        if (node->operation == HT_OP_BIN)
            slot.pass_bytes = ht_max_size(ht_bin_get_scratch_bytes(&node->bin), slot.pass_bytes);
        for (int i = 0; node->operation == HT_OP_STENCIL && i < node->stencil.pass_count; i++) {
            const size_t bytes =
                kernels->get_pass_bytes(&node->stencil.passes[i], shapes[node->inputs[0]]);
            slot.pass_bytes = ht_max_size(bytes, slot.pass_bytes);
        }
    }
    return slot;
}

static int count_devices(struct ht_error *)
{
    return 1;
}

static int describe_device(int, struct ht_device_info *info, struct ht_error *err)
{
    enum ht_isa isa;
    const int status = ht_isa_select(&isa, err);
    snprintf(info->name, sizeof info->name, "%s", ht_isa_get_name(isa));
    info->memory_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    info->numa_node = -1;
    return status;
}

static size_t get_thread_bytes(const struct ht_graph *graph, struct ht_shape band)
{
    enum ht_isa isa;
    ht_isa_select(&isa, &(struct ht_error){}); /* open_slot reports the error */
    const struct slot slot = plan_slot(ht_isa_get_kernels(isa), graph, band);
    free(slot.fused.nodes);
    return slot.executor_bytes + slot.pass_bytes;
}

int ht_cpu_open_slot(const struct ht_cpu_kernels *kernels, const struct ht_graph *graph,
                     struct ht_shape band, void **handle, struct ht_error *err)
{
    struct slot *slot = malloc(sizeof *slot);
    if (slot)
        *slot = plan_slot(kernels, graph, band);
    if (!slot || !slot->fused.nodes) {
        free(slot);
        return ht_fail_out_of_memory(err);
    }
    pthread_mutex_init(&slot->lock, nullptr);
    ht_scratch_retain_pool();
    *handle = slot;
    return HT_OK;
}

static int open_slot(int, const struct ht_graph *graph, struct ht_shape band, void **handle,
                     struct ht_error *err)
{
    enum ht_isa isa;
    const int status = ht_isa_select(&isa, err);
    return status == HT_OK ? ht_cpu_open_slot(ht_isa_get_kernels(isa), graph, band, handle, err)
                           : status;
}

static void close_slot(void *handle)
{
    struct slot *slot = handle;
    if (!slot)
        return;
    ht_scratch_release_pool();
    pthread_mutex_destroy(&slot->lock);
    free(slot->fused.nodes);
    free(slot);
}

/* Finds the pass or program that writes the first output's final values, if there is one. */
static void find_final_kernel(const struct ht_graph *graph, struct ht_cpu_context *context)
{
    for (const struct ht_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        if (node->output_index == 0 && node->operation == HT_OP_STENCIL)
            context->final_pass = &node->stencil.passes[node->stencil.pass_count - 1];
        else if (node->output_index == 0 && node->operation == HT_OP_PROGRAM)
            context->final_program = &node->pointwise;
}

/* Whether a missing element of any input of `node` is also missing in its result. */
static bool preserves_missing(const struct ht_node *node)
{
    if (node->operation == HT_OP_STENCIL)
        return node->stencil.passes->keeps_missing;
    if (node->operation == HT_OP_CROP)
        return ht_selection_get_run_length(&node->selection) == node->shape.frames;
    return node->input_count == 0 || node->operation == HT_OP_CONVERT ||
           node->operation == HT_OP_SUM || node->operation == HT_OP_PAD;
}

/* Inputs are read a second time only if they may have missing elements: usually those would also
 * appear in the output, at the same indices. */
static int64_t count_missing_inputs(const struct slot *slot, const struct ht_work *work,
                                    struct ht_region block, bool has_missing_output)
{
    const struct ht_graph *graph = &slot->fused.graph;
    bool may_have_missing = has_missing_output || graph->output_count > 1;
    for (const struct ht_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        may_have_missing |= !preserves_missing(node);
    int64_t count = 0;
    for (int i = 0; may_have_missing && i < graph->input_count; i++) {
        const struct ht_region region = ht_get_counted_region(graph, i, block);
        if (ht_region_count_elements(region) == 0)
            continue;
        const struct ht_array_view input =
            ht_view_crop(&work->inputs[i], graph->inputs[i].shape, region);
        count += slot->kernels->count_missing(&graph->inputs[i].encoding, &input);
    }
    return count;
}

static struct ht_statistics_accumulator create_accumulator(const struct ht_port *output)
{
    const struct ht_value_encoding *encoding = &output->encoding;
    return ht_statistics_create_accumulator(encoding->dtype, output->shape,
                                            encoding->has_fill ? encoding->nodata_values : nullptr);
}

/* Computes the statistics that no pass has computed, while the block is still in cache. */
static void complete_statistics(const struct slot *slot, const struct ht_cpu_context *context,
                                const struct ht_array_view *outputs,
                                struct ht_band_statistics *statistics)
{
    const struct ht_graph *graph = &slot->fused.graph;
    for (int i = 0; i < graph->output_count; i++) {
        struct ht_statistics_accumulator accumulator =
            i == 0 ? *context->statistics : create_accumulator(&graph->outputs[i]);
        if (accumulator.element_count == 0)
            slot->kernels->add_view_statistics(&accumulator, &outputs[i]);
        statistics[i] = ht_statistics_reduce_lanes(&accumulator);
        if (i == 0)
            statistics->missing_input_count = count_missing_inputs(
                slot, context->work, outputs->region,
                statistics->missing_output_count + context->counters.unmarked_missing > 0);
    }
}

static void merge_statistics(const struct ht_graph *graph, struct ht_band_statistics *totals,
                             const struct ht_band_statistics *parts)
{
    for (int i = 0; i < graph->output_count; i++)
        ht_merge_statistics(&totals[i], &parts[i], graph->outputs[i].encoding.dtype);
}

static void record_block(struct slot *slot, const struct ht_cpu_context *context,
                         const struct ht_array_view *outputs)
{
    struct ht_band_statistics statistics[HT_MAX_OUTPUTS];
    if (context->statistics)
        complete_statistics(slot, context, outputs, statistics);
    pthread_mutex_lock(&slot->lock);
    ht_add_counters(&slot->counters, &context->counters);
    if (context->statistics)
        merge_statistics(&slot->fused.graph, slot->statistics, statistics);
    pthread_mutex_unlock(&slot->lock);
}

static int compute_block(struct slot *slot, const struct ht_work *work, struct ht_region block)
{
    if (work->is_interrupted && work->is_interrupted(work->user))
        return HT_STOPPED;
    char *scratch = ht_scratch_acquire(slot->executor_bytes + slot->pass_bytes);
    if (!scratch)
        return HT_FAILED;
    const struct ht_graph *graph = &slot->fused.graph;
    assert(graph->output_count > 0);
    assert(ht_executor_get_scratch_bytes(graph, ht_region_get_shape(block)) <=
           slot->executor_bytes);
    struct ht_array_view outputs[HT_MAX_OUTPUTS];
    for (int i = 0; i < graph->output_count; i++)
        outputs[i] = ht_view_crop(&work->outputs[i], graph->outputs[i].shape,
                                  ht_graph_get_output_region(graph, i, block));
    const size_t band_bytes =
        ht_region_count_elements(work->output.region) * ht_dtype_get_size(work->output.dtype);
    struct ht_cpu_context context = {.scratch = scratch + slot->executor_bytes,
                                     .scratch_bytes = slot->pass_bytes,
                                     .work = work,
                                     .streams_output = band_bytes >= MIN_STREAMED_BYTES};
    find_final_kernel(graph, &context);
    struct ht_statistics_accumulator accumulator;
    if (work->statistics) {
        accumulator = create_accumulator(&graph->outputs[0]);
        context.statistics = &accumulator;
    }

    ht_execute_graph(graph, &slot->kernels->executor_kernels, &context, work->inputs, outputs,
                     scratch);
    ht_scratch_release(scratch);
    if (context.stopped)
        return HT_STOPPED;
    record_block(slot, &context, outputs);
    return HT_OK;
}

static void run_block(struct slot *slot, const struct ht_work *work, struct ht_region block)
{
    if (__atomic_load_n(&slot->status, __ATOMIC_RELAXED) != HT_OK)
        return;
    const int status = compute_block(slot, work, block);
    if (status != HT_OK)
        __atomic_store_n(&slot->status, status, __ATOMIC_RELAXED);
}

static int submit_band(void *handle, const struct ht_work *work, struct ht_error *err)
{
    struct slot *slot = handle;
    const struct ht_graph *graph = &slot->fused.graph;
    slot->status = HT_OK;
    slot->counters = (struct ht_conversion_counters){};
    for (int i = 0; i < graph->output_count; i++)
        slot->statistics[i] = (struct ht_band_statistics){};
    slot->requested_statistics = work->statistics;

    const int thread_count = work->thread_count > 0 ? work->thread_count : omp_get_num_threads();
    const struct ht_region band = work->output.region;
    const struct ht_shape shape =
        ht_cpu_balance_block_shape(graph, slot->block_shape, band, thread_count);
    const int64_t block_count = ht_cpu_count_blocks(band, shape);
    const int64_t task_count = ht_clamp(block_count, 1, MAX_TASKS_PER_THREAD * thread_count);
#pragma omp taskloop num_tasks(task_count) if (block_count > 1)
    for (int64_t index = 0; index < block_count; index++)
        run_block(slot, work, ht_cpu_get_block(band, shape, index));
    return slot->status == HT_FAILED ? ht_fail_out_of_memory(err) : slot->status;
}

static int wait_for_band(void *handle, struct ht_conversion_counters *counters, struct ht_error *)
{
    const struct slot *slot = handle;
    ht_add_counters(counters, &slot->counters);
    if (slot->requested_statistics)
        merge_statistics(&slot->fused.graph, slot->requested_statistics, slot->statistics);
    return HT_OK;
}

const struct ht_backend ht_cpu_backend = {.name = "cpu",
                                          .count_devices = count_devices,
                                          .describe_device = describe_device,
                                          .get_thread_bytes = get_thread_bytes,
                                          .estimate_element_seconds =
                                              ht_cpu_estimate_element_seconds,
                                          .open_slot = open_slot,
                                          .submit_band = submit_band,
                                          .wait_for_band = wait_for_band,
                                          .close_slot = close_slot};

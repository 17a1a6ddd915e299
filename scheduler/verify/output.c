/* Output verification: checks regions end to end, from reference reads of inputs and outputs. */
#include <omp.h>
#include <stdlib.h>

#include "io/wrapped_read.h"
#include "kernels/core/threads.h"
#include "kernels/reference/reference.h"
#include "scheduler/verify/regions.h"

/* The caller frees the view's data, even after a failure. */
static int read_region(struct ht_source *source, struct ht_region region,
                       struct ht_array_view *view, struct ht_error *err)
{
    const enum ht_dtype dtype = source->encoding.dtype;
    const size_t bytes = (size_t)ht_region_count_elements(region) * ht_dtype_get_size(dtype);
    *view = ht_view_make_dense(bytes > 0 ? malloc(bytes) : nullptr, dtype, region);
    if (bytes == 0)
        return HT_OK;
    return view->data ? ht_read_wrapped_region(source, source->read_reference, view, err)
                      : ht_fail_out_of_memory(err);
}

static void record_mismatch(const struct ht_output_verification *verification,
                            const struct ht_mismatch *mismatch, struct ht_error *err)
{
    const char *device = verification->get_device_name && mismatch->output_index == 0
                             ? verification->get_device_name(verification->user, mismatch->frame,
                                                             mismatch->row, mismatch->col)
                             : nullptr;
    if (device)
        ht_record_error(err, HT_MISMATCH,
                        "verification failed: as stored, %s (computed on %s); check the disk, or "
                        "try other --devices",
                        mismatch->text, device);
    else
        ht_record_error(err, HT_MISMATCH,
                        "verification failed: as stored, %s; compute the output again",
                        mismatch->text);
}

static int check_region(const struct ht_output_verification *verification, struct ht_region region,
                        struct ht_error *err)
{
    const struct ht_graph *graph = verification->graph;
    struct ht_region input_regions[HT_MAX_INPUTS];
    struct ht_array_view inputs[HT_MAX_INPUTS], outputs[HT_MAX_OUTPUTS];
    ht_graph_get_input_regions(graph, region, input_regions);
    int status = HT_OK, input_count = 0, output_count = 0;
    for (; status == HT_OK && output_count < graph->output_count; output_count++)
        status = read_region(verification->outputs[output_count],
                             ht_graph_get_output_region(graph, output_count, region),
                             &outputs[output_count], err);
    for (; status == HT_OK && input_count < graph->input_count; input_count++)
        status = read_region(verification->inputs[input_count], input_regions[input_count],
                             &inputs[input_count], err);
    if (status == HT_OK) {
        struct ht_mismatch mismatch;
        status = ht_reference_check(graph, inputs, outputs, &mismatch, err);
        if (status == HT_MISMATCH)
            record_mismatch(verification, &mismatch, err);
    }
    while (input_count > 0)
        free(inputs[--input_count].data);
    while (output_count > 0)
        free(outputs[--output_count].data);
    return status;
}

struct region_queue {
    const struct ht_output_verification *verification;
    const struct ht_verification_plan *plan;
    double start_seconds;
    int64_t next_index;   /* atomic, like `first_failed` and the result's counts */
    int64_t first_failed; /* the least index of a region that was started and did not pass */
    struct ht_verification_result *result;
    struct ht_error *err;
};

static void add_to_result(struct ht_verification_result *result, struct ht_region region)
{
    __atomic_fetch_add(&result->region_count, 1, __ATOMIC_RELAXED);
    __atomic_fetch_add(&result->element_count, ht_region_count_elements(region), __ATOMIC_RELAXED);
}

static void record_failed_index(struct region_queue *queue, int64_t index)
{
    int64_t first = __atomic_load_n(&queue->first_failed, __ATOMIC_RELAXED);
    while (index < first && !__atomic_compare_exchange_n(&queue->first_failed, &first, index, true,
                                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
}

/* Threads beyond `concurrent_count` only run the reference's OpenMP tasks. */
static void check_regions(void *user, int thread_index)
{
    struct region_queue *queue = user;
    const struct ht_verification_plan *plan = queue->plan;
    while (thread_index < plan->concurrent_count && ht_get_status(queue->err) == HT_OK) {
        const int64_t index = __atomic_fetch_add(&queue->next_index, 1, __ATOMIC_RELAXED);
        const bool has_timed_out = omp_get_wtime() - queue->start_seconds > plan->timeout_seconds;
        if (index >= plan->count || (index >= plan->required_count && has_timed_out))
            return;
        const struct ht_region region =
            ht_get_verification_region(queue->verification, plan, index);
        if (check_region(queue->verification, region, queue->err) != HT_OK) {
            record_failed_index(queue, index);
            return;
        }
        add_to_result(queue->result, region);
    }
}

int ht_verify_output(const struct ht_output_verification *verification,
                     struct ht_verification_result *result, struct ht_error *err)
{
    *result = (struct ht_verification_result){};
    struct ht_verification_plan plan;
    const int status = ht_plan_verification(verification, &plan, err);
    if (status != HT_OK || plan.count == 0)
        return status;
    struct ht_verification_progress *progress =
        verification->region_count == HT_REGIONS_DEFAULT ? nullptr : verification->progress;
    const int64_t first = progress ? ht_count_verified_regions(verification, &plan, progress) : 0;
    for (int64_t index = 0; index < first; index++)
        add_to_result(result, ht_get_verification_region(verification, &plan, index));

    struct region_queue queue = {verification, &plan, omp_get_wtime(), first, plan.count,
                                 result,       err};
    ht_threads_run(plan.thread_count, check_regions, &queue);
    const int64_t passed_count = ht_min(queue.next_index, queue.first_failed);
    if (progress && passed_count > first)
        *progress = (struct ht_verification_progress){
            plan.shape.frames, plan.shape.rows, plan.shape.cols, plan.is_exhaustive, passed_count};
    return ht_get_status(err);
}

/* halotile's own kernels as benchmark variants, called through the backend table. */
#include "kernels/graph/variants.h"

/* For a blur, a sliding window: each row result is computed once and stays in cache. */
int ht_run_cpu_backend(const struct ht_variant_call *call, struct ht_error *err)
{
    const struct ht_backend *cpu = &ht_cpu_backend;
    const struct ht_work work = {.inputs = call->inputs, .output = call->output};
    struct ht_conversion_counters counters = {};
    void *slot = nullptr;
    int rc = cpu->open_slot(0, call->graph, call->graph->shape, &slot, err);
    if (rc != HT_OK)
        return rc;
    rc = cpu->submit_band(slot, &work, err);
    if (rc == HT_OK)
        rc = cpu->wait_for_band(slot, &counters, err);
    cpu->close_slot(slot);
    return rc;
}

/* For a convolution, fused: row results never leave the chip. For a sum, coarsened: each thread
 * adds several vectors of elements. */
int ht_run_gpu_backend(const struct ht_variant_call *call, struct ht_error *err)
{
    const struct ht_work work = {.inputs = call->inputs, .output = call->output};
    return ht_get_gpu_backend()->run_resident(call->graph, &work, nullptr, nullptr, err);
}

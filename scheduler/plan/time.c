#include "scheduler/plan/time.h"

#include <math.h>

#include "kernels/graph/backend.h"
#include "scheduler/plan/memory.h"

double ht_plan_estimate_element_seconds(const struct ht_plan_request *request)
{
    return request->forwards_input ? 0 : ht_cpu_backend.estimate_element_seconds(request->graph);
}

double ht_plan_estimate_core_seconds(const struct ht_plan_request *request)
{
    const double seconds =
        ht_plan_estimate_element_seconds(request) + ht_plan_sum_storage(request).element_seconds;
    return (seconds + ht_plan_get_element_bytes(request) * HT_COPY_BYTE_SECONDS / 2) *
           (double)ht_region_count_elements(request->domain);
}

double ht_plan_estimate_arithmetic_intensity(const struct ht_plan_request *request)
{
    return ht_plan_estimate_element_seconds(request) /
           (ht_plan_get_element_bytes(request) * HT_COPY_BYTE_SECONDS);
}

bool ht_plan_should_use_gpus(const struct ht_plan_request *request, double startup_seconds)
{
    /* A GPU relieves the cores of the arithmetic, but they must copy each element once more. */
    double derived_seconds = 0;
    for (int i = 0; i < request->graph->input_count; i++)
        derived_seconds += request->inputs[i].arithmetic_seconds *
                           (double)ht_min(ht_shape_count_elements(request->graph->inputs[i].shape),
                                          ht_region_count_elements(request->domain));
    if (derived_seconds / request->thread_count > 2 * startup_seconds)
        return true;
    const double compute_seconds =
        ht_plan_estimate_element_seconds(request) / request->thread_count;
    const double transfer_seconds =
        ht_plan_get_element_bytes(request) *
        fmax(HT_COPY_BYTE_SECONDS / request->thread_count,
             HT_BUS_BYTE_SECONDS / (double)ht_max(request->gpu_count, 1));
    return (compute_seconds - transfer_seconds) *
               (double)ht_region_count_elements(request->domain) >
           startup_seconds;
}

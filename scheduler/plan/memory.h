/* The memory that a candidate plan needs. */
#ifndef HT_SCHEDULER_PLAN_MEMORY_H
#define HT_SCHEDULER_PLAN_MEMORY_H

#include "scheduler/plan/plan.h"

/* The sums of the memory and time members over all inputs and outputs. */
struct ht_storage ht_plan_sum_storage(const struct ht_plan_request *request);

/* A band's inputs with their halos and its outputs, as if all were buffered. */
size_t ht_plan_get_band_bytes(const struct ht_plan_request *request, struct ht_shape band);
/* The same for one element, without a halo. */
double ht_plan_get_element_bytes(const struct ht_plan_request *request);

/* The device memory of one GPU slot. */
size_t ht_plan_get_slot_bytes(const struct ht_plan_request *request, struct ht_shape band);

/* The elements of a region of `shape` that are adjacent in a contiguous file of `array`. */
int64_t ht_count_run_elements(struct ht_axis_order order, struct ht_shape shape,
                              struct ht_shape array);

/* Whether each band is one byte range of a contiguous output. */
bool ht_plan_has_contiguous_bands(const struct ht_plan_request *request,
                                  const struct ht_plan *plan);

#endif

/* Estimates of a job's run time. */
#ifndef HT_SCHEDULER_PLAN_TIME_H
#define HT_SCHEDULER_PLAN_TIME_H

#include "scheduler/plan/plan.h"

/* One core moves about 4 GB/s through the page cache, and PCIe 25 GB/s each way. */
#define HT_COPY_BYTE_SECONDS 0.25e-9
#define HT_BUS_BYTE_SECONDS 0.02e-9

/* The graph's arithmetic for one output element, on one core. */
double ht_plan_estimate_element_seconds(const struct ht_plan_request *request);

/* All of the job's work, on one core. */
double ht_plan_estimate_core_seconds(const struct ht_plan_request *request);

/* The time for a core to compute an element, divided by the time to copy it in and out. */
double ht_plan_estimate_arithmetic_intensity(const struct ht_plan_request *request);

/* Whether GPUs that take `startup_seconds` to initialize would finish sooner than the CPU. */
bool ht_plan_should_use_gpus(const struct ht_plan_request *request, double startup_seconds);

#endif

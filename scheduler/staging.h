/* Staging: when the chunks of an input and the bands conflict, so that no plan within the budget
 * decodes each chunk about once, a first pass decodes the input into a temporary file. */
#ifndef HT_SCHEDULER_STAGING_H
#define HT_SCHEDULER_STAGING_H

#include "scheduler/resources.h"

struct ht_staging;

/* ht_plan_create, with staging if that is needed and the disk has room for it. `*sources` then
 * points to derived sources, which last until `*staging` is freed; otherwise that stays nullptr.
 * The caller decodes each chunk `repeat_count` times for reasons of its own. */
int ht_plan_with_staging(const struct ht_resources *resources, struct ht_plan_request *request,
                         double repeat_count, struct ht_source *const **sources,
                         struct ht_staging **staging, struct ht_plan *plan, struct ht_error *err);

void ht_staging_free(struct ht_staging *staging); /* accepts nullptr */

/* A graph that only describes the elements of `source`, for a plan that `forwards_input`. Release
 * it even after a failure. */
int ht_build_forwarding_graph(const struct ht_source *source, struct ht_graph *graph,
                              struct ht_error *err);

#endif

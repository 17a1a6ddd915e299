/* Compiles a job's steps for an input set. */
#ifndef HT_SRC_API_STAGES_H
#define HT_SRC_API_STAGES_H

#include "src/api/input_set.h"

/* Sets the graph, its sources, the output layout and the axis maps of a set with a layout. */
int ht_stages_build(struct ht_input_set *set, const struct ht_settings *settings,
                    struct ht_error *err);
/* Does the work that must precede the first band, or verification. */
int ht_stages_load(struct ht_input_set *set, halotile_job *job);
/* Accepts a set for which ht_stages_build has failed, or was not called. */
void ht_stages_release(struct ht_input_set *set);

#endif

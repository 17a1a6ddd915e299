/* The shards of one output. */
#ifndef HT_IO_CHECKPOINT_SHARD_SET_H
#define HT_IO_CHECKPOINT_SHARD_SET_H

#include "io/checkpoint/shard.h"

struct ht_shard_set {
    int count;
    char **names;
    struct ht_shard *shards;
    int representative_index;     /* a shard of the latest version in the set */
    struct ht_output_spec *specs; /* the storage settings of each array, from shard 0 */
};

/* Fails, and names the shards at fault, unless all exist and are from one job. `max_difference` is
 * the largest that is accepted. Call ht_shard_set_release even if this fails. */
int ht_shard_set_open(const char *output_name, enum ht_job_difference max_difference,
                      struct ht_shard_set *set, struct ht_error *err);
void ht_shard_set_release(struct ht_shard_set *set);

bool ht_has_shards(const char *output_name);

/* Removes those of `count` shards that are from this job, and their checkpoint directories. */
int ht_remove_shards(const char *output_name, int count, const struct ht_job_identity *identity,
                     struct ht_error *err);

#endif

/* Digests that distinguish one job's work from another's. Checkpoints and shards store them. */
#ifndef HT_IO_CHECKPOINT_IDENTITY_H
#define HT_IO_CHECKPOINT_IDENTITY_H

#include "io/chunk/storage_layout.h"
#include "io/util/fingerprint.h"

/* Version 1 stored only `inputs.stamp`, `storage` and `version_1_recipe`; the rest is then 0. */
struct ht_job_identity {
    struct ht_fingerprint inputs; /* combined over all inputs */
    uint64_t recipe, reading, storage;
    uint64_t version_1_recipe; /* 0 if it was not computed, or version 1 gave other results */
};

enum ht_job_difference {
    HT_JOB_SAME,
    /* Equal in every digest but the inodes and ctimes of inputs that were only sampled. */
    HT_JOB_UNCERTAIN_INPUT,
    HT_JOB_OTHER_INPUT,
    HT_JOB_OTHER_RECIPE,
    HT_JOB_OTHER_READING,
    HT_JOB_OTHER_STORAGE
};

struct ht_writer;

uint64_t ht_compute_storage_digest(const struct ht_writer *writer);

/* Sets every digest but `version_1_recipe`. */
int ht_job_identity_compute(const struct ht_writer *writer, struct ht_job_identity *identity,
                            struct ht_error *err);

HT_INLINE bool ht_job_identity_is_version_1(const struct ht_job_identity *identity)
{
    return identity->recipe == 0;
}

enum ht_job_difference ht_job_identity_compare(const struct ht_job_identity *a,
                                               const struct ht_job_identity *b);

#endif

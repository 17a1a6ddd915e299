/* The file "state" of a checkpoint directory. */
#ifndef HT_IO_CHECKPOINT_STATE_H
#define HT_IO_CHECKPOINT_STATE_H

#include "io/checkpoint/identity.h"
#include "io/checkpoint/journal.h"
#include "io/checkpoint/names.h"

/* Stored as it is, so a change needs a new HT_CHECKPOINT_VERSION. Runs are numbered by their start
 * time in microseconds. */
struct ht_checkpoint_state {
    char magic[8];
    int64_t version;
    struct ht_job_identity identity;
    int64_t run;          /* the latest, which owns the directory */
    int64_t main_run;     /* its rank 0 created the payload that becomes the output */
    uint64_t host_digest; /* of the owner's host name; 0 if it has no lock */
    /* 0, or the ht_file_get_identity of the main payload just before it is renamed. */
    uint64_t output_identity;
    int64_t shard_count;        /* the number of shards that a join then removes */
    int64_t last_version_1_run; /* journals up to this run are of version 1 */
    /* This run and each later one stopped cleanly, and no payload was modified between them. */
    int64_t first_trusted_run;
    /* 0, or ht_checkpoint_compute_payload_digest after the latest run stopped cleanly. */
    uint64_t stop_digest;
    int64_t verification[HT_VERIFICATION_WORDS];
    uint64_t checksum; /* XXH3 of the members above */
};

/* Reads a state of any version, and migrates it to the current one. */
void ht_checkpoint_state_read(struct ht_checkpoint_state *state, const struct ht_file *file);
bool ht_checkpoint_state_is_valid(const struct ht_checkpoint_state *state);
/* Sets the magic, the version and the checksum, and writes the state. */
int ht_checkpoint_state_write(struct ht_checkpoint_state *state, const struct ht_file *file,
                              struct ht_error *err);

#endif

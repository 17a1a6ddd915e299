/* The checkpoint directory beside an output: its lock, its owner, and the job that it is for. */
#ifndef HT_IO_CHECKPOINT_DIRECTORY_H
#define HT_IO_CHECKPOINT_DIRECTORY_H

#include "io/checkpoint/state.h"

struct ht_checkpoint {
    char *path;
    const char *label; /* the output's name in messages */
    bool is_private;   /* only the owner may access it, because the output replaces a file */
    int directory_fd;
    struct ht_file state_file; /* also holds the lock */
    struct ht_checkpoint_state state;
    bool is_owned, is_locked;
    bool has_started; /* `state` describes this run */
};

#define HT_CHECKPOINT_INITIALIZER {.directory_fd = -1, .state_file.fd = -1}

/* Reads the state of the directory at `path` without locking it. Returns false if it has none. */
bool ht_checkpoint_read_state(const char *path, struct ht_checkpoint_state *state);

/* Creates or opens the directory at `checkpoint->path`. Fails if a live run owns it. */
int ht_checkpoint_acquire(struct ht_checkpoint *checkpoint, struct ht_error *err);

/* Returns nullptr if the acquired directory has work of this job, "" if it has no work, and
 * otherwise the reason why its work cannot be used. */
const char *ht_checkpoint_get_restart_reason(const struct ht_checkpoint *checkpoint,
                                             const struct ht_job_identity *identity);

/* Each starts a run in the acquired directory: after emptying it, or on the work that it has. */
int ht_checkpoint_restart(struct ht_checkpoint *checkpoint, const struct ht_job_identity *identity,
                          struct ht_error *err);
int ht_checkpoint_resume(struct ht_checkpoint *checkpoint, const struct ht_job_identity *identity,
                         bool is_chunked, struct ht_error *err);

/* Opens the directory in which rank 0 has started the run. */
int ht_checkpoint_attach(struct ht_checkpoint *checkpoint, const struct ht_job_identity *identity,
                         struct ht_error *err);

/* Opens a payload or a journal, and creates it with the directory's permissions if `flags` ask. */
int ht_checkpoint_open_file(const struct ht_checkpoint *checkpoint, const char *name, int flags,
                            struct ht_file *file, struct ht_error *err);

/* Fails if another run has taken the directory over, which happens only where locks do not work. */
int ht_checkpoint_check_owner(struct ht_checkpoint *checkpoint, struct ht_error *err);
int ht_checkpoint_save_state(struct ht_checkpoint *checkpoint, struct ht_error *err);

/* If this run owns the directory, either removes it or records a clean stop in it. By then every
 * rank must have stopped writing. */
void ht_checkpoint_release(struct ht_checkpoint *checkpoint, bool should_keep);

#endif

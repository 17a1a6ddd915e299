/* An output's final name: which existing file may be replaced, and the atomic rename. */
#ifndef HT_IO_CHECKPOINT_TARGET_H
#define HT_IO_CHECKPOINT_TARGET_H

#include "io/output.h"

struct ht_target {
    const struct ht_output_spec *spec;
    const char *name;       /* for messages */
    char *path, *directory; /* absolute, with symbolic links resolved */
    /* The file whose permissions the output takes: `path` or, for a shard, the joined output. */
    const char *permission_source;
    bool is_replacing;          /* that file exists, so create temporary files with mode 0600 */
    uint64_t approved_identity; /* the ht_file_get_identity of a file that may be replaced */
};

/* `spec` and `name` must outlive the target. */
int ht_target_init(struct ht_target *target, const struct ht_output_spec *spec, const char *name,
                   struct ht_error *err);
void ht_target_release(struct ht_target *target);

/* Fails if `path` is, or contains, a file that the run reads. */
int ht_target_check_not_input(const struct ht_output_spec *spec, const char *path,
                              struct ht_error *err);
/* Fails if the name belongs to a file that may not be replaced. */
int ht_target_check(struct ht_target *target, struct ht_error *err);
/* Fails if an output of `bytes` cannot fit. Files in `checkpoint_path` count as free space. */
int ht_target_check_space(const struct ht_target *target, int64_t bytes, bool is_one_file,
                          const char *checkpoint_path, struct ht_error *err);

/* Gives the file `name` its permissions and the final name. `name` may still exist afterwards, for
 * the caller to remove. */
int ht_target_publish(struct ht_target *target, int directory_fd, const char *name,
                      struct ht_error *err);
/* Waits until the final name is on the disk. */
int ht_target_sync(const struct ht_target *target, struct ht_error *err);

#endif

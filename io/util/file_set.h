/* The files that an input's elements come from, with their status when the input was opened. */
#ifndef HT_IO_UTIL_FILE_SET_H
#define HT_IO_UTIL_FILE_SET_H

#include <sys/stat.h>

#include "io/util/fingerprint.h"
#include "kernels/core/status.h"

/* The files below a directory whose relative paths `is_member` accepts. There may be millions, so
 * the set lists only a sample of them, and keeps digests of the rest. */
struct ht_file_tree {
    char *path;
    bool (*is_member)(const char *relative_path);
    struct ht_tree_digests {
        int64_t count;
        uint64_t stamp, truncated_stamp, inodes, modes;
    } digests;
    struct ht_file_tree *next;
};

/* A zeroed set is empty. A directory in it counts only by its inode. */
struct ht_file_set {
    int count;
    const char **paths; /* absolute and unique */
    struct stat *stats;
    struct ht_file_tree *trees;
    json_t *path_index;                /* a set, which owns the paths */
    struct ht_fingerprint fingerprint; /* cached; `content` is 0 until it is computed */
};

/* Returns the absolute path, which the set owns, or nullptr after recording an error. The order of
 * the calls is part of the fingerprint. */
const char *ht_file_set_add(struct ht_file_set *files, const char *path, struct ht_error *err);
/* Follows symbolic links. */
int ht_file_set_add_tree(struct ht_file_set *files, const char *path,
                         bool (*is_member)(const char *relative_path), struct ht_error *err);
void ht_file_set_clear(struct ht_file_set *files);

/* The `stamp` of the fingerprint, which needs no I/O. */
uint64_t ht_file_set_compute_stamp(const struct ht_file_set *files);
/* The stamp of a copy whose mtimes are truncated to seconds, as by tar or scp -p. */
uint64_t ht_file_set_compute_truncated_stamp(const struct ht_file_set *files);
/* The first call reads at most 4 MiB. */
int ht_file_set_get_fingerprint(struct ht_file_set *files, struct ht_fingerprint *fingerprint,
                                struct ht_error *err);
/* Fails if a file may have been modified or replaced since it was added. */
int ht_file_set_check_unchanged(const struct ht_file_set *files, struct ht_error *err);

#endif

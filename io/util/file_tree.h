/* Directory trees. Each function also accepts a single file as the root. */
#ifndef HT_IO_UTIL_FILE_TREE_H
#define HT_IO_UTIL_FILE_TREE_H

#include <sys/stat.h>

#include "io/util/file.h"

struct ht_tree_entry {
    int directory_fd;
    const char *path; /* relative to `directory_fd`, starting with the root's name */
    struct stat status;
};

/* Returns false to end the walk. */
typedef bool ht_tree_visitor(void *user, const struct ht_tree_entry *entry);

/* Visits the entries of each directory in the order of strcmp, and then the directory. `flags` are
 * those of fstatat(2). Returns false if the visitor does, or with errno set if an entry cannot be
 * read. */
bool ht_walk_file_tree(int directory_fd, const char *name, int flags, ht_tree_visitor *visit,
                       void *user);

ht_tree_visitor ht_remove_tree_entry;

/* Follows no symbolic link. */
void ht_remove_file_tree(int directory_fd, const char *name);

/* Opens `path` below `directory` for writing, and creates it and its parents if they are absent. */
int ht_file_create_with_parents(struct ht_file *file, const struct ht_file *directory,
                                const char *path, int flags, struct ht_error *err);

#endif

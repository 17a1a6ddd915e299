#include "io/util/file_tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct walk {
    int directory_fd, flags;
    ht_tree_visitor *visit;
    void *user;
    char path[PATH_MAX];
};

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int compare_names(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* Appends `name` to the first `length` bytes of the path, and visits that tree. */
static bool walk_entry(struct walk *walk, size_t length, const char *name)
{
    length += (size_t)snprintf(walk->path + length, PATH_MAX - length, length ? "/%s" : "%s", name);
    struct ht_tree_entry entry = {walk->directory_fd, walk->path};
    errno = ENAMETOOLONG;
    if (length >= PATH_MAX ||
        fstatat(walk->directory_fd, walk->path, &entry.status, walk->flags) != 0)
        return false;
    struct dirent **children = nullptr;
    const int count = S_ISDIR(entry.status.st_mode) ? scandirat(walk->directory_fd, walk->path,
                                                                &children, is_child, compare_names)
                                                    : 0;
    bool succeeded = count >= 0;
    for (int i = 0; i < count; i++) {
        succeeded = succeeded && walk_entry(walk, length, children[i]->d_name);
        free(children[i]);
    }
    free((void *)children);
    walk->path[length] = '\0';
    return succeeded && walk->visit(walk->user, &entry);
}

bool ht_walk_file_tree(int directory_fd, const char *name, int flags, ht_tree_visitor *visit,
                       void *user)
{
    struct walk walk = {directory_fd, flags, visit, user};
    return walk_entry(&walk, 0, name);
}

bool ht_remove_tree_entry([[maybe_unused]] void *user, const struct ht_tree_entry *entry)
{
    unlinkat(entry->directory_fd, entry->path, S_ISDIR(entry->status.st_mode) ? AT_REMOVEDIR : 0);
    return true;
}

void ht_remove_file_tree(int directory_fd, const char *name)
{
    ht_walk_file_tree(directory_fd, name, AT_SYMLINK_NOFOLLOW, ht_remove_tree_entry, nullptr);
}

int ht_file_create_with_parents(struct ht_file *file, const struct ht_file *directory,
                                const char *path, int flags, struct ht_error *err)
{
    flags |= O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
    *file = (struct ht_file){openat(directory->fd, path, flags, DEFFILEMODE), directory->label};
    if (file->fd >= 0)
        return HT_OK;
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char parent[PATH_MAX];
        snprintf(parent, sizeof parent, "%.*s", (int)(slash - path), path);
        mkdirat(directory->fd, parent, ACCESSPERMS);
    }
    return ht_file_open(file, directory->fd, path, flags, DEFFILEMODE, directory->label, err);
}

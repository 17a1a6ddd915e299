#include "io/util/path.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

char *ht_get_parent_directory(const char *path)
{
    const char *base = basename(path);
    return base == path ? strdup(".") : strndup(path, (size_t)(base - path));
}

char *ht_resolve_path(const char *name)
{
    char *path = realpath(name, nullptr);
    if (path || errno != ENOENT || !*basename(name))
        return path;
    char *parent = ht_get_parent_directory(name);
    char *directory = parent ? realpath(parent, nullptr) : nullptr;
    if (directory && asprintf(&path, "%s/%s", directory[1] ? directory : "", basename(name)) < 0)
        path = nullptr;
    free(directory);
    free(parent);
    return path;
}

bool ht_is_same_path(const char *a, const char *b)
{
    char *first = ht_resolve_path(a), *second = ht_resolve_path(b);
    const bool is_same = first && second && strcmp(first, second) == 0;
    free(second);
    free(first);
    return is_same;
}

bool ht_is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

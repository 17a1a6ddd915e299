/* Patterns that name a stack of files. */
#ifndef HT_IO_UTIL_GLOB_H
#define HT_IO_UTIL_GLOB_H

#include <glob.h>

#include "kernels/core/status.h"

/* A zeroed list is empty. */
struct ht_path_list {
    char **paths;
    int count;
    glob_t matches;
};

/* True if `name` has *, ? or [, and is not itself the name of a file. */
bool ht_is_glob(const char *name);

/* Lists the matches in natural order, in which numbers compare by value. Fails if there is none.
 * Release the list even after a failure. */
int ht_expand_glob(const char *pattern, struct ht_path_list *list, struct ht_error *err);
void ht_path_list_release(struct ht_path_list *list);

#endif

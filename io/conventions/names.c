#include "io/conventions/names.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

/* Copies as much as fits, in lower case and without separators. Returns the end of the copy. */
static char *normalize_name(char *normalized, size_t capacity, const char *name)
{
    for (const char *last = normalized + capacity - 1; *name && normalized < last; name++)
        if (*name != '_' && *name != ' ') /* tolower would depend on the caller's locale */
            *normalized++ = (char)(*name >= 'A' && *name <= 'Z' ? *name - 'A' + 'a' : *name);
    *normalized = '\0';
    return normalized;
}

bool ht_name_matches(const char *name, const char *pattern)
{
    char normalized[256], alternatives[256] = "@(";
    if (!name)
        return false;
    normalize_name(normalized, sizeof normalized, name);
    memcpy(normalize_name(alternatives + 2, sizeof alternatives - 3, pattern), ")", 2);
    return fnmatch(alternatives, normalized, FNM_EXTMATCH) == 0;
}

static void append_components(char *result, const char *path)
{
    for (const char *end; *path; path = end + (*end == '/')) {
        end = strchrnul(path, '/');
        const size_t length = (size_t)(end - path);
        char *last_slash = strrchr(result, '/');
        if (length == 2 && strncmp(path, "..", 2) == 0)
            *(last_slash ? last_slash : result) = '\0';
        else if (length > 1 || (length == 1 && *path != '.'))
            *(char *)mempcpy(stpcpy(strchr(result, '\0'), "/"), path, length) = '\0';
    }
}

char *ht_join_path(const char *path, const char *relative)
{
    char *result = calloc(strlen(path) + strlen(relative) + 3, 1);
    if (!result)
        return nullptr;
    if (*relative != '/')
        append_components(result, path);
    append_components(result, relative);
    return *result ? result : memcpy(result, "/", 2);
}

bool ht_is_path_within(const char *path, const char *ancestor)
{
    const size_t length = ancestor[1] ? strlen(ancestor) : 0;
    return strncmp(path, ancestor, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

/* A relative path that does not resolve from the array's group is sought from each group above it
 * too, since tools move variables between groups without rewriting such paths. */
char *ht_resolve_cf_name(const char *referrer, const char *name,
                         bool (*node_exists)(void *context, const char *path), void *context)
{
    char *group = ht_join_path(referrer, "..");
    for (char *slash = group; slash;) {
        char *path = ht_join_path(group, name);
        if (path && node_exists(context, path)) {
            free(group);
            return path;
        }
        free(path);
        slash = strrchr(group, '/');
        if (slash)
            *slash = '\0';
    }
    free(group);
    return nullptr;
}

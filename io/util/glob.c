#include "io/util/glob.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define DIGITS "0123456789"

bool ht_is_glob(const char *name)
{
    struct stat status;
    return strpbrk(name, "*?[") && lstat(name, &status) != 0;
}

/* strverscmp differs: it takes digits after a leading zero as a fraction, so 010 precedes 09. */
static int compare_naturally(const void *first, const void *second)
{
    const char *a = *(char *const *)first, *b = *(char *const *)second;
    while (*a && *b) {
        if (!strspn(a, DIGITS) || !strspn(b, DIGITS)) {
            if (*a != *b)
                break;
            a++, b++;
            continue;
        }
        a += strspn(a, "0");
        b += strspn(b, "0");
        const size_t length = strspn(a, DIGITS), other_length = strspn(b, DIGITS);
        const int order = length == other_length  ? memcmp(a, b, length)
                          : length < other_length ? -1
                                                  : 1;
        if (order)
            return order;
        a += length;
        b += length;
    }
    return *a != *b ? (unsigned char)*a - (unsigned char)*b
                    : strcmp(*(char *const *)first, *(char *const *)second);
}

/* A directory that cannot be listed would leave a gap in the stack. */
static int is_fatal_error(const char *, int number)
{
    return number != ENOENT && number != ENOTDIR;
}

int ht_expand_glob(const char *pattern, struct ht_path_list *list, struct ht_error *err)
{
    const int result = glob(pattern, GLOB_NOSORT, is_fatal_error, &list->matches);
    if (result == GLOB_NOMATCH)
        return ht_fail(err, HT_FAILED, "no file matches %s", pattern);
    if (result != 0)
        return ht_fail(err, HT_FAILED, "cannot list the files that match %s: %s", pattern,
                       strerror(errno));
    list->paths = list->matches.gl_pathv;
    list->count = (int)list->matches.gl_pathc;
    qsort((void *)list->paths, (size_t)list->count, sizeof *list->paths, compare_naturally);
    return HT_OK;
}

void ht_path_list_release(struct ht_path_list *list)
{
    globfree(&list->matches);
}

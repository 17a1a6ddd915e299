/* The `halotile` that pip puts on the PATH. It executes the command in the package's directory,
 * whose path depends on the version of Python, without the start-up time of an interpreter. */
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "src/halotile.h"

#define DIST_INFO "/halotile-" HALOTILE_VERSION ".dist-info"

int main(int, char **argv)
{
    /* Relative to this program's directory: under a prefix, and under pip's --target. */
    static const char *const patterns[] = {"/../lib*/python3*/*-packages" DIST_INFO,
                                           "/.." DIST_INFO};
    char own_path[PATH_MAX] = "", escaped[2 * PATH_MAX], path[3 * PATH_MAX];
    if (readlink("/proc/self/exe", own_path, sizeof own_path - 1) < 0) {
        perror("halotile: /proc/self/exe");
        return HALOTILE_FAILED;
    }
    const char *directory = dirname(own_path);
    char *end = escaped;
    for (const char *character = directory; *character; character++) {
        if (*character != '/')
            *end++ = '\\';
        *end++ = *character;
    }
    *end = '\0';
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        glob_t matches = {};
        snprintf(path, sizeof path, "%s%s", escaped, patterns[i]);
        if (glob(path, 0, nullptr, &matches) == 0) {
            snprintf(path, sizeof path, "%s/halotile/halotile", dirname(matches.gl_pathv[0]));
            execv(path, argv);
            perror(path);
            return HALOTILE_FAILED;
        }
    }
    fprintf(stderr,
            "halotile: the Python package is not installed beside %s; use: python -m halotile\n",
            directory);
    return HALOTILE_FAILED;
}

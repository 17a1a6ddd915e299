/* A user's C program, on the shared library.
 *
 * usage: call_library OUT IN... -- [NAME VALUE]...
 *
 * It filters one input, or sums several. */
#include <stdio.h>
#include <string.h>

#include "src/halotile.h"

int main(int argc, char **argv)
{
    int dashes = 1;
    while (dashes < argc && strcmp(argv[dashes], "--") != 0)
        dashes++;
    const int input_count = dashes - 2;
    if (input_count < 1)
        return HALOTILE_USAGE;

    halotile_job *job = halotile_new();
    halotile_set(job, "no-sync", nullptr);
    for (int i = dashes + 1; i + 1 < argc; i += 2)
        halotile_set(job, argv[i], argv[i + 1]);
    const int status = input_count == 1
                           ? halotile_filter_file(job, argv[2], argv[1])
                           : halotile_sum(job, (const char *const *)argv + 2, input_count, argv[1]);
    if (status != HALOTILE_OK)
        fprintf(stderr, "%s\n", halotile_message(job));
    halotile_free(job);
    return status;
}

/* The commands. Each has a file of its own, and help, the man page and completion read this table.
 */
#ifndef CLI_COMMAND_H
#define CLI_COMMAND_H

#include <jansson.h>

#include "src/halotile.h"

enum { MAX_EXAMPLES = 4 };

struct example {
    const char *purpose;
    const char *arguments;
};

struct command {
    const char *name;
    const char *synopsis; /* what follows the name */
    const char *brief, *details;
    const char *keywords; /* may be nullptr; what completion offers for the first operand */
    struct example examples[MAX_EXAMPLES + 1];
    int min_operands, max_operands;
    bool supports_mpi;

    /* `operands` ends with nullptr. */
    int (*run)(halotile_job *job, const char *const *operands, int count);
    /* Either may be nullptr. Results are what was asked for, and go to stdout. */
    void (*print_results)(const json_t *report);
    void (*print_summary)(const json_t *report);
};

extern const struct command filter_command, convert_command, sum_command, generate_command,
    preview_command, info_command, verify_command, join_command, bench_command;

/* Ends with nullptr. */
extern const struct command *const commands[];

/* nullptr if there is none. */
const struct command *find_command(const char *name);

bool command_accepts_option(const struct command *command, const struct halotile_option *option);

#endif

/* The command line, read into a job and a request. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "src/cli/command.h"
#include "src/cli/terminal.h"

/* The options that belong to the command and not to the library. */
enum cli_option { OPTION_QUIET, OPTION_JSON, OPTION_HELP, OPTION_VERSION, CLI_OPTION_COUNT };
extern const struct halotile_option cli_options[CLI_OPTION_COUNT];

/* The command's own options and then the library's, from index 0 until nullptr. */
const struct halotile_option *get_option(int index);

struct request {
    const struct command *command; /* nullptr if none was named */
    const char **operands;         /* ends with nullptr */
    int operand_count;
    bool given[CLI_OPTION_COUNT];
    const char *help_format;       /* of --help=FORMAT, or nullptr */
    struct short_text usage_error; /* the first usage error, or "" */
};

/* Returns false when memory runs out. A value that the library rejects does not set
 * `usage_error`: it fails the job's run, so that all MPI ranks exit with one status. */
bool parse_arguments(int argc, char **argv, halotile_job *job, struct request *request);

#endif

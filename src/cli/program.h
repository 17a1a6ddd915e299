/* The life cycle that halotile and halotile-mpi share, from argument parsing to exit. */
#ifndef CLI_PROGRAM_H
#define CLI_PROGRAM_H

#include "src/cli/arguments.h"
#include "src/cli/progress.h"

struct program {
    halotile_job *job;
    struct request request;
    struct progress progress;
    _Atomic bool is_silent; /* only rank 0 prints */
};

/* Reads the arguments and installs signal handlers. It prints nothing unless memory runs out. */
void program_init(struct program *program, int argc, char **argv);

/* Runs the command, if the arguments ask for one, and returns the status so far. */
int program_run(struct program *program);

/* Prints the help, the error or the results, and returns the final status. */
int program_print(struct program *program, int status);

/* Skips exit handlers, which would wait for CUDA to start and then tear it down. */
[[noreturn]] void program_exit(int status);

#endif

/* The halotile-mpi command. Every rank runs the same job, and rank 0 prints the results. */
#include "src/cli/mpi_communicator.h"
#include "src/cli/program.h"

int main(int argc, char **argv)
{
    struct program program;
    program_init(&program, argc, argv);
    struct request *request = &program.request;
    if (request->command && !request->command->supports_mpi)
        request->usage_error =
            format_text("%s does not run under MPI; use plain halotile", request->command->name);

    struct communicator communicator;
    if (!communicator_init(&communicator, program.job,
                           request->given[OPTION_QUIET] ? nullptr : &program.progress)) {
        print_line(stderr, "halotile: out of memory or threads, or this MPI forbids threads");
        MPI_Abort(MPI_COMM_WORLD, HALOTILE_FAILED);
    }
    program.is_silent = communicator.ranks.rank > 0;
    int status = program_run(&program);
    communicator_stop_polling(&communicator);
    if (communicator.ranks.rank == 0)
        status = program_print(&program, status);
    program_exit(communicator_finalize(&communicator, status));
}

/* The ranks of MPI_COMM_WORLD as a `struct halotile_team`. An MPI failure ends the job. */
#ifndef CLI_MPI_TEAM_H
#define CLI_MPI_TEAM_H

#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "src/cli/progress.h"
#include "src/halotile.h"

struct communicator {
    struct halotile_team ranks;
    halotile_job *job;
    struct progress *progress; /* nullptr where none is shown */

    pthread_mutex_t mpi_lock; /* serializes MPI calls of the caller and poll_thread */
    pthread_t poll_thread;
    MPI_Comm poll_channel; /* separates poll_thread's collectives from the caller's */
    sem_t wakeup;          /* wakes poll_thread early */
    atomic_bool failed, finished;
    _Atomic int64_t done_count, total_count;
};

/* Starts MPI and assigns `job` its rank. Rank 0 shows the total progress. Returns false if
 * poll_thread could not start. */
bool communicator_init(struct communicator *communicator, halotile_job *job,
                       struct progress *progress);
/* Call when the run has returned. */
void communicator_stop_polling(struct communicator *communicator);
/* Returns the status of rank 0, after that rank has printed, and finalizes MPI. */
int communicator_finalize(struct communicator *communicator, int status);

#endif

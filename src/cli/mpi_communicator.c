#include "src/cli/mpi_communicator.h"

#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "src/cli/signals.h"

enum {
    MIN_SLEEP_NANOSECONDS = 20 * 1000,
    MAX_SLEEP_NANOSECONDS = 2 * 1000 * 1000,
    POLL_INTERVAL_NANOSECONDS = 100 * 1000 * 1000,
    NANOSECONDS_PER_SECOND = 1000 * 1000 * 1000
};

/* Starts a non-blocking collective, whose last argument is left out, and waits for it. */
#define COLLECTIVE(communicator, start, ...)             \
    do {                                                 \
        MPI_Request request;                             \
        pthread_mutex_lock(&(communicator)->mpi_lock);   \
        start(__VA_ARGS__, &request);                    \
        sleep_until_complete(communicator, request);     \
        MPI_Wait(&request, MPI_STATUS_IGNORE);           \
        pthread_mutex_unlock(&(communicator)->mpi_lock); \
    } while (0)

/* MPI's own waits spin, on cores that other ranks may need. */
static void sleep_until_complete(struct communicator *communicator, MPI_Request request)
{
    struct timespec interval = {.tv_nsec = MIN_SLEEP_NANOSECONDS};
    for (int done; MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE), !done;) {
        pthread_mutex_unlock(&communicator->mpi_lock);
        nanosleep(&interval, nullptr);
        pthread_mutex_lock(&communicator->mpi_lock);
        if (interval.tv_nsec < MAX_SLEEP_NANOSECONDS)
            interval.tv_nsec += interval.tv_nsec / 2;
    }
}

static void gather_from_ranks(void *user, int failed, const void *local, void *all, size_t bytes)
{
    struct communicator *communicator = user;
    if (failed)
        communicator->failed = true;
    COLLECTIVE(communicator, MPI_Iallgather, local, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
               MPI_COMM_WORLD);
}

static void record_progress(void *user, int64_t done_count, int64_t total_count)
{
    struct communicator *communicator = user;
    communicator->total_count = total_count;
    communicator->done_count = done_count;
}

static void wait_for_poll_interval(struct communicator *communicator)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += POLL_INTERVAL_NANOSECONDS;
    deadline.tv_sec += deadline.tv_nsec / NANOSECONDS_PER_SECOND;
    deadline.tv_nsec %= NANOSECONDS_PER_SECOND;
    if (!communicator->finished)
        sem_timedwait(&communicator->wakeup, &deadline);
}

/* Sums the status of all ranks periodically, until every rank has finished. */
static void *poll_status(void *user)
{
    enum { SIGNALLED, FAILED, RUNNING, DONE_COUNT, TOTAL_COUNT, FIELD_COUNT };
    struct communicator *communicator = user;
    for (bool is_running = true; is_running;) {
        wait_for_poll_interval(communicator);
        int64_t sums[FIELD_COUNT] = {
            [SIGNALLED] = was_signalled(),
            [FAILED] = communicator->failed,
            [RUNNING] = !communicator->finished,
            [DONE_COUNT] = communicator->done_count,
            [TOTAL_COUNT] = communicator->total_count,
        };
        COLLECTIVE(communicator, MPI_Iallreduce, MPI_IN_PLACE, sums, FIELD_COUNT, MPI_INT64_T,
                   MPI_SUM, communicator->poll_channel);
        if (sums[SIGNALLED])
            request_stop();
        else if (sums[FAILED])
            halotile_cancel(communicator->job);
        else if (communicator->progress)
            progress_update(communicator->progress, sums[DONE_COUNT], sums[TOTAL_COUNT]);
        is_running = sums[RUNNING] > 0;
    }
    return nullptr;
}

static int count_core_sharers(MPI_Comm node, int node_size)
{
    cpu_set_t local, *masks = calloc(node_size, sizeof *masks);
    if (!masks)
        return 0;
    /* A machine with more cores than a cpu_set_t holds counts as shared by all. */
    if (sched_getaffinity(0, sizeof local, &local) != 0) {
        CPU_ZERO(&local);
        CPU_SET(0, &local);
    }
    MPI_Allgather(&local, sizeof local, MPI_BYTE, masks, sizeof local, MPI_BYTE, node);
    int sharers = 0;
    for (cpu_set_t *mask = masks; mask < masks + node_size; mask++) {
        CPU_AND(mask, mask, &local);
        sharers += CPU_COUNT(mask) > 0;
    }
    free(masks);
    return sharers;
}

static void query_ranks(struct halotile_team *ranks)
{
    MPI_Comm node;
    MPI_Comm_rank(MPI_COMM_WORLD, &ranks->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks->size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &ranks->node_rank);
    MPI_Comm_size(node, &ranks->node_size);
    ranks->core_sharers = count_core_sharers(node, ranks->node_size);
    MPI_Comm_free(&node);
}

bool communicator_init(struct communicator *communicator, halotile_job *job,
                       struct progress *progress)
{
    int thread_support;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_support);
    *communicator = (struct communicator){
        .ranks = {.user = communicator, .gather = gather_from_ranks},
        .job = job,
        .mpi_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    query_ranks(&communicator->ranks);
    communicator->progress = communicator->ranks.rank == 0 ? progress : nullptr;
    halotile_set_team(job, &communicator->ranks);
    halotile_on_progress(job, record_progress, communicator);

    MPI_Comm_dup(MPI_COMM_WORLD, &communicator->poll_channel);
    sem_init(&communicator->wakeup, 0, 0);
    return communicator->ranks.core_sharers && thread_support >= MPI_THREAD_SERIALIZED &&
           pthread_create(&communicator->poll_thread, nullptr, poll_status, communicator) == 0;
}

void communicator_stop_polling(struct communicator *communicator)
{
    communicator->finished = true;
    sem_post(&communicator->wakeup);
    pthread_join(communicator->poll_thread, nullptr);
}

int communicator_finalize(struct communicator *communicator, int status)
{
    COLLECTIVE(communicator, MPI_Ibcast, &status, 1, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Comm_free(&communicator->poll_channel);
    MPI_Finalize();
    return status;
}

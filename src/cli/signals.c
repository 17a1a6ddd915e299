#include "src/cli/signals.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "src/cli/parser_guard.h"

/* Half of the documented limit. The kernel may need the rest to tear down a large process. */
enum { STOP_TIMEOUT_SECONDS = 1 };

static struct {
    halotile_job *job;
    void (*exit_after_timeout)(void *user);
    void *user;
    atomic_bool signalled;
    sem_t wake;
    pthread_mutex_t exit_lock; /* never unlocked: whichever thread takes it ends the process */
} stop = {.exit_lock = PTHREAD_MUTEX_INITIALIZER};

void request_stop(void)
{
    stop.signalled = true;
    halotile_cancel(stop.job);
    sem_post(&stop.wake);
}

static void handle_stop_signal(int number)
{
    (void)number;
    request_stop();
}

/* Some library calls cannot be interrupted. A checkpoint survives a kill at any instant, so
 * exiting during one loses nothing. Until a stop is requested, this thread watches for hangs. */
static void *run_watchdog(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    for (struct timespec deadline = {}; sem_timedwait(&stop.wake, &deadline) != 0;) {
        exit_if_parser_hangs();
        clock_gettime(CLOCK_REALTIME, &deadline); /* glibc 2.28 has no sem_clockwait */
        deadline.tv_sec++;
    }
    sleep(STOP_TIMEOUT_SECONDS);
    pthread_mutex_lock(&stop.exit_lock);
    stop.exit_after_timeout(stop.user);
    return unused;
}

bool install_stop_handlers(halotile_job *job, void (*exit_after_timeout)(void *user), void *user)
{
    stop.job = job;
    stop.exit_after_timeout = exit_after_timeout;
    stop.user = user;
    sem_init(&stop.wake, 0, 0);
    const struct sigaction action = {.sa_handler = handle_stop_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, nullptr);
    sigaction(SIGTERM, &action, nullptr);
    sigaction(SIGUSR1, &action, nullptr);
    /* The write that would raise these then fails, and is reported. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    pthread_t thread;
    return pthread_create(&thread, nullptr, run_watchdog, nullptr) == 0;
}

bool was_signalled(void)
{
    return stop.signalled;
}

void disable_timeouts(void)
{
    pthread_mutex_lock(&stop.exit_lock);
}

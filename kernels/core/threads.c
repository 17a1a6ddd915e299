#include "kernels/core/threads.h"

#include <omp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The size of the calling thread's last team of several threads, which libgomp keeps for reuse. */
static thread_local int pooled_thread_count = 1;

fenv_t ht_use_standard_arithmetic(void)
{
    fenv_t previous;
    fegetenv(&previous);
    fesetenv(FE_DFL_ENV);
    return previous;
}

/* OMP_STACKSIZE is a number with an optional unit of B, K (the default), M or G. */
static void set_openmp_stack_size(pthread_attr_t *attributes)
{
    static const char units[] = "bBkKmMgG";
    const char *setting = getenv("OMP_STACKSIZE");
    if (!setting)
        return;
    char *suffix;
    const size_t size = strtoul(setting, &suffix, 10);
    while (*suffix == ' ')
        suffix++;
    const char *unit = strchr(units, *suffix ? *suffix : 'K');
    if (unit)
        pthread_attr_setstacksize(attributes, size << (10 * ((unit - units) / 2)));
}

static void *wait_for_probe_end(void *lock)
{
    pthread_rwlock_rdlock(lock);
    pthread_rwlock_unlock(lock);
    return nullptr;
}

/* Returns how many of `count` more threads can exist at once. */
static int probe_thread_count(int count)
{
    pthread_t *threads = calloc((size_t)count, sizeof *threads);
    pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    set_openmp_stack_size(&attributes);
    pthread_rwlock_wrlock(&lock);
    int started_count = 0;
    while (threads && started_count < count &&
           pthread_create(&threads[started_count], &attributes, wait_for_probe_end, &lock) == 0)
        started_count++;
    pthread_rwlock_unlock(&lock);
    for (int i = 0; i < started_count; i++)
        pthread_join(threads[i], nullptr);
    pthread_attr_destroy(&attributes);
    free(threads);
    return started_count;
}

int ht_threads_reserve(int count)
{
    if (count > pooled_thread_count) {
        /* One spare covers a joined thread that the kernel still counts. At a limit, half of the
         * threads are used, since their stacks and the run's buffers may share that limit. */
        const int probe_count = count - pooled_thread_count + 1;
        const int started_count = probe_thread_count(probe_count);
        if (started_count < probe_count)
            count = pooled_thread_count + started_count / 2;
    }
    if (count > 1)
        pooled_thread_count = count;
    return count;
}

void ht_threads_run(int count, void (*work)(void *user, int thread), void *user)
{
#pragma omp parallel num_threads(ht_threads_reserve(count))
    {
        const fenv_t previous = ht_use_standard_arithmetic();
        work(user, omp_get_thread_num());
#pragma omp barrier /* idle threads execute tasks here */
        fesetenv(&previous);
    }
}

/* A forked child would wait forever for the parent's OpenMP threads. */
static void release_thread_pool(void)
{
    omp_pause_resource_all(omp_pause_soft);
    pooled_thread_count = 1;
}

static void register_fork_handler(void)
{
    pthread_atfork(release_thread_pool, nullptr, nullptr);
}

void ht_threads_guard_forks(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
}

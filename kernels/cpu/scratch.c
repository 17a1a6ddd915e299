#include "kernels/cpu/scratch.h"

#include <pthread.h>
#include <stdlib.h>

enum { ALIGNMENT = 256 };

/* A header; the caller's memory starts ALIGNMENT bytes after it. */
struct buffer {
    struct buffer *next;
    size_t bytes;
    pthread_t last_thread;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *free_list;
static int reference_count;

static void lock_pool(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_pool(void)
{
    pthread_mutex_unlock(&lock);
}

/* A child must not inherit the mutex from a thread that does not exist in it. */
[[gnu::constructor]] static void register_fork_handlers(void)
{
    pthread_atfork(lock_pool, unlock_pool, unlock_pool);
}

void ht_scratch_retain_pool(void)
{
    lock_pool();
    reference_count++;
    unlock_pool();
}

void ht_scratch_release_pool(void)
{
    lock_pool();
    for (reference_count--; reference_count == 0 && free_list;) {
        struct buffer *buffer = free_list;
        free_list = buffer->next;
        free(buffer);
    }
    unlock_pool();
}

/* Returns the buffer that this thread used last, or else any free one, or else nullptr. */
static struct buffer *pop_free_buffer(void)
{
    lock_pool();
    struct buffer **link = &free_list;
    while (*link && (*link)->next && !pthread_equal((*link)->last_thread, pthread_self()))
        link = &(*link)->next;
    struct buffer *buffer = *link;
    if (buffer)
        *link = buffer->next;
    unlock_pool();
    return buffer;
}

char *ht_scratch_acquire(size_t bytes)
{
    struct buffer *buffer = pop_free_buffer();
    if (!buffer || buffer->bytes < bytes) {
        free(buffer);
        void *memory;
        if (posix_memalign(&memory, ALIGNMENT, ALIGNMENT + bytes) != 0)
            return nullptr;
        buffer = memory;
        buffer->bytes = bytes;
    }
    return (char *)buffer + ALIGNMENT;
}

void ht_scratch_release(char *memory)
{
    struct buffer *buffer = (struct buffer *)(memory - ALIGNMENT);
    buffer->last_thread = pthread_self();
    lock_pool();
    buffer->next = free_list;
    free_list = buffer;
    unlock_pool();
}

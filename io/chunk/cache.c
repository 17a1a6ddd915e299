#include "io/chunk/cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/queue.h>

#define NO_KEY UINT64_MAX

struct ht_cache_slot {
    uint64_t key;
    int pin_count;
    enum ht_cache_slot_state state;
    LIST_ENTRY(ht_cache_slot) in_bucket;
    TAILQ_ENTRY(ht_cache_slot) in_unpinned;
    LIST_HEAD(bucket, ht_cache_slot) bucket; /* each slot holds one bucket of the hash table */
};

struct shared_loop {
    const struct ht_parallel_loop *loop;
    int started_count, finished_count;
    LIST_ENTRY(shared_loop) in_shared_loops;
};

struct ht_block_cache {
    size_t block_bytes;
    int64_t slot_count;
    struct ht_cache_slot *slots;
    char *memory;

    pthread_mutex_t mutex;
    pthread_cond_t loaded, freed;
    TAILQ_HEAD(, ht_cache_slot) unpinned;  /* least recently used first */
    LIST_HEAD(, shared_loop) shared_loops; /* those with iterations that have not started */
};

static void release_slots(struct ht_block_cache *cache)
{
    if (cache->memory)
        munmap(cache->memory, (size_t)cache->slot_count * cache->block_bytes);
    free(cache->slots);
    cache->slot_count = 0;
    cache->slots = nullptr;
    cache->memory = nullptr;
}

void ht_block_cache_resize(struct ht_block_cache *cache, int64_t slot_count)
{
    const size_t bytes = (size_t)slot_count * cache->block_bytes;
    release_slots(cache);
    struct ht_cache_slot *slots = slot_count ? calloc((size_t)slot_count, sizeof *slots) : nullptr;
    char *memory = slots ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                         : MAP_FAILED;
    if (memory == MAP_FAILED) {
        free(slots);
        return;
    }
    /* Small page faults would cost as much as the copy into them. */
    madvise(memory, bytes, MADV_HUGEPAGE);
    cache->slot_count = slot_count;
    cache->slots = slots;
    cache->memory = memory;
    TAILQ_INIT(&cache->unpinned);
    for (struct ht_cache_slot *slot = slots; slot < slots + slot_count; slot++) {
        slot->key = NO_KEY;
        TAILQ_INSERT_TAIL(&cache->unpinned, slot, in_unpinned);
    }
}

struct ht_block_cache *ht_block_cache_create(size_t block_bytes)
{
    struct ht_block_cache *cache = malloc(sizeof *cache);
    if (!cache)
        return nullptr;
    *cache = (struct ht_block_cache){.block_bytes = block_bytes,
                                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                                     .loaded = PTHREAD_COND_INITIALIZER,
                                     .freed = PTHREAD_COND_INITIALIZER};
    return cache;
}

void ht_block_cache_free(struct ht_block_cache *cache)
{
    if (cache)
        release_slots(cache);
    free(cache);
}

char *ht_block_cache_get_data(const struct ht_block_cache *cache, const struct ht_cache_slot *slot)
{
    return cache->memory + (size_t)(slot - cache->slots) * cache->block_bytes;
}

/* Releases the mutex during the iteration. */
static void run_next_iteration(struct ht_block_cache *cache, struct shared_loop *shared_loop)
{
    const int index = shared_loop->started_count++;
    if (shared_loop->started_count == shared_loop->loop->iteration_count)
        LIST_REMOVE(shared_loop, in_shared_loops);
    pthread_mutex_unlock(&cache->mutex);
    shared_loop->loop->run_iteration(shared_loop->loop->context, index);
    pthread_mutex_lock(&cache->mutex);
    if (++shared_loop->finished_count == shared_loop->loop->iteration_count)
        pthread_cond_broadcast(&cache->loaded);
}

static void run_iteration_or_wait(struct ht_block_cache *cache, pthread_cond_t *condition)
{
    if (LIST_EMPTY(&cache->shared_loops))
        pthread_cond_wait(condition, &cache->mutex);
    else
        run_next_iteration(cache, LIST_FIRST(&cache->shared_loops));
}

static void run_parallel_loop(void *owner, const struct ht_parallel_loop *loop)
{
    struct ht_block_cache *cache = owner;
    struct shared_loop shared_loop = {.loop = loop};
    pthread_mutex_lock(&cache->mutex);
    LIST_INSERT_HEAD(&cache->shared_loops, &shared_loop, in_shared_loops);
    pthread_cond_broadcast(&cache->loaded);
    pthread_cond_broadcast(&cache->freed);
    while (shared_loop.started_count < loop->iteration_count)
        run_next_iteration(cache, &shared_loop);
    while (shared_loop.finished_count < loop->iteration_count)
        pthread_cond_wait(&cache->loaded, &cache->mutex);
    pthread_mutex_unlock(&cache->mutex);
}

struct ht_parallel_for ht_block_cache_get_parallel_for(struct ht_block_cache *cache)
{
    return (struct ht_parallel_for){run_parallel_loop, cache};
}

/* Returns the slot of `key`, evicting a block if necessary, or nullptr if all are pinned. */
static struct ht_cache_slot *find_slot(struct ht_block_cache *cache, uint64_t key)
{
    const uint64_t hash = key * 0x9e3779b97f4a7c15U >> 32; /* the golden ratio */
    struct bucket *bucket = &cache->slots[hash % (uint64_t)cache->slot_count].bucket;
    struct ht_cache_slot *slot;
    LIST_FOREACH(slot, bucket, in_bucket)
    if (slot->key == key)
        return slot;
    slot = TAILQ_FIRST(&cache->unpinned);
    if (!slot)
        return nullptr;
    if (slot->key != NO_KEY)
        LIST_REMOVE(slot, in_bucket);
    LIST_INSERT_HEAD(bucket, slot, in_bucket);
    slot->key = key;
    slot->state = HT_SLOT_EMPTY;
    return slot;
}

struct ht_cache_slot *ht_block_cache_pin(struct ht_block_cache *cache, uint64_t key, bool may_wait)
{
    struct ht_cache_slot *slot = nullptr;
    pthread_mutex_lock(&cache->mutex);
    if (cache->slot_count == 0)
        ht_block_cache_resize(cache, 1);
    while (cache->slot_count > 0 && !(slot = find_slot(cache, key)) && may_wait)
        run_iteration_or_wait(cache, &cache->freed);
    if (slot && slot->pin_count++ == 0)
        TAILQ_REMOVE(&cache->unpinned, slot, in_unpinned);
    pthread_mutex_unlock(&cache->mutex);
    return slot;
}

void ht_block_cache_unpin(struct ht_block_cache *cache, struct ht_cache_slot *slot)
{
    pthread_mutex_lock(&cache->mutex);
    if (--slot->pin_count == 0) {
        TAILQ_INSERT_TAIL(&cache->unpinned, slot, in_unpinned);
        pthread_cond_broadcast(&cache->freed);
    }
    pthread_mutex_unlock(&cache->mutex);
}

enum ht_cache_slot_state ht_block_cache_begin_load(struct ht_block_cache *cache,
                                                   struct ht_cache_slot *slot, bool may_wait)
{
    pthread_mutex_lock(&cache->mutex);
    while (slot->state == HT_SLOT_LOADING && may_wait)
        run_iteration_or_wait(cache, &cache->loaded);
    const enum ht_cache_slot_state state = slot->state;
    if (state == HT_SLOT_EMPTY)
        slot->state = HT_SLOT_LOADING;
    pthread_mutex_unlock(&cache->mutex);
    return state;
}

void ht_block_cache_end_load(struct ht_block_cache *cache, struct ht_cache_slot *slot,
                             bool has_succeeded)
{
    pthread_mutex_lock(&cache->mutex);
    slot->state = has_succeeded ? HT_SLOT_READY : HT_SLOT_EMPTY;
    pthread_cond_broadcast(&cache->loaded);
    pthread_mutex_unlock(&cache->mutex);
}

/* A least-recently-used cache of decoded blocks, shared by threads.
 *
 * It cannot deadlock if a thread waits in ht_block_cache_pin only while it has no slot pinned, and
 * calls nothing here that waits between beginning and ending a load. */
#ifndef HT_IO_CHUNK_CACHE_H
#define HT_IO_CHUNK_CACHE_H

#include <stddef.h>
#include <stdint.h>

#include "io/codec/parallel_for.h"

struct ht_block_cache;
struct ht_cache_slot;

/* Allocates no blocks yet. Returns nullptr without memory. */
struct ht_block_cache *ht_block_cache_create(size_t block_bytes);
void ht_block_cache_free(struct ht_block_cache *cache); /* accepts nullptr */

/* Discards every block, and reserves `slot_count` slots, which become resident on use. No slot may
 * be pinned. If the count is 0 or the reservation fails, the first use reserves one slot. */
void ht_block_cache_resize(struct ht_block_cache *cache, int64_t slot_count);

/* Returns the slot for `key`, which is not evicted until it is unpinned. Returns nullptr if every
 * slot is pinned and `may_wait` is false, or without memory. */
struct ht_cache_slot *ht_block_cache_pin(struct ht_block_cache *cache, uint64_t key, bool may_wait);
void ht_block_cache_unpin(struct ht_block_cache *cache, struct ht_cache_slot *slot);

enum ht_cache_slot_state {
    HT_SLOT_EMPTY,   /* the caller must load the block, then call ht_block_cache_end_load */
    HT_SLOT_LOADING, /* by another thread; never returned if `may_wait` is true */
    HT_SLOT_READY
};

enum ht_cache_slot_state ht_block_cache_begin_load(struct ht_block_cache *cache,
                                                   struct ht_cache_slot *slot, bool may_wait);
void ht_block_cache_end_load(struct ht_block_cache *cache, struct ht_cache_slot *slot,
                             bool has_succeeded);

/* Lets a loading thread run a loop on the threads that are waiting in this cache. OpenMP tasks
 * cannot do that, because a thread that waits on a condition variable runs none. */
struct ht_parallel_for ht_block_cache_get_parallel_for(struct ht_block_cache *cache);

char *ht_block_cache_get_data(const struct ht_block_cache *cache, const struct ht_cache_slot *slot);

#endif

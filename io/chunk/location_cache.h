/* Chunk locations, requested from the format in pages and cached, so that threads rarely contend
 * for the format's index. */
#ifndef HT_IO_CHUNK_LOCATION_CACHE_H
#define HT_IO_CHUNK_LOCATION_CACHE_H

#include "io/chunk/store.h"

enum { HT_PAGE_CHUNKS = 256 };

/* The locations of consecutive chunks of one store. A zeroed page is empty. */
struct ht_location_page {
    const struct ht_chunk_store *store;
    struct ht_interval indices;
    struct ht_chunk_location locations[HT_PAGE_CHUNKS];
};

/* For stores that have `page_count` pages in total. Returns nullptr without memory. */
struct ht_location_cache *ht_location_cache_create(uint64_t page_count, int store_count);
void ht_location_cache_free(struct ht_location_cache *cache); /* accepts nullptr */

size_t ht_location_cache_get_bytes(const struct ht_location_cache *cache);

/* Returns the location of a chunk within `page`, or nullptr after recording an error. `page` is the
 * calling task's own copy, which serves neighbouring chunks without a lock. */
const struct ht_chunk_location *ht_locate_chunk(const struct ht_chunk_store *store,
                                                struct ht_location_page *page, int64_t index,
                                                struct ht_error *error);

#endif

#include "io/chunk/location_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "io/chunk/store_group.h"

/* A prime, so that no regular stride maps to only a few entries. */
enum { DEFAULT_ENTRY_COUNT = 251 };

struct entry {
    pthread_mutex_t mutex; /* held while the page is loaded, so that only one thread loads it */
    struct ht_location_page page;
};

/* A direct-mapped cache. */
struct ht_location_cache {
    size_t entry_count;
    struct entry entries[];
};

struct ht_location_cache *ht_location_cache_create(uint64_t page_count, int store_count)
{
    const size_t count = ht_min_size(page_count, (size_t)ht_max(DEFAULT_ENTRY_COUNT, store_count));
    struct ht_location_cache *cache = calloc(1, sizeof *cache + count * sizeof *cache->entries);
    if (!cache)
        return nullptr;
    cache->entry_count = count;
    for (size_t i = 0; i < count; i++)
        pthread_mutex_init(&cache->entries[i].mutex, nullptr);
    return cache;
}

void ht_location_cache_free(struct ht_location_cache *cache)
{
    for (size_t i = 0; cache && i < cache->entry_count; i++)
        pthread_mutex_destroy(&cache->entries[i].mutex);
    free(cache);
}

size_t ht_location_cache_get_bytes(const struct ht_location_cache *cache)
{
    return cache->entry_count * sizeof *cache->entries;
}

static bool contains_chunk(const struct ht_location_page *page, const struct ht_chunk_store *store,
                           int64_t index)
{
    return page->store == store && page->indices.start <= index &&
           index < ht_interval_get_end(page->indices);
}

static bool load_page(const struct ht_chunk_store *store, int64_t page_index,
                      struct ht_location_page *page, struct ht_error *error)
{
    const struct ht_interval all = {0, ht_chunk_grid_count_chunks(&store->grid)};
    page->indices = ht_interval_get_block(all, HT_PAGE_CHUNKS, page_index);
    const bool is_loaded = store->locate_chunks(store, page->indices, page->locations, error);
    page->store = is_loaded ? store : nullptr;
    return is_loaded;
}

static bool fetch_page(const struct ht_chunk_store *store, int64_t index,
                       struct ht_location_page *page, struct ht_error *error)
{
    struct ht_location_cache *cache = store->group->location_cache;
    const int64_t page_index = index / HT_PAGE_CHUNKS;
    struct entry *entry =
        &cache->entries[(store->first_page + (uint64_t)page_index) % cache->entry_count];
    pthread_mutex_lock(&entry->mutex);
    const bool is_found = contains_chunk(&entry->page, store, index) ||
                          load_page(store, page_index, &entry->page, error);
    if (is_found)
        memcpy(page, &entry->page,
               offsetof(struct ht_location_page, locations) +
                   (size_t)entry->page.indices.count * sizeof *page->locations);
    pthread_mutex_unlock(&entry->mutex);
    return is_found;
}

const struct ht_chunk_location *ht_locate_chunk(const struct ht_chunk_store *store,
                                                struct ht_location_page *page, int64_t index,
                                                struct ht_error *error)
{
    if (!contains_chunk(page, store, index) && !fetch_page(store, index, page, error))
        return nullptr;
    return &page->locations[index - page->indices.start];
}

/* The stores behind one input, and the resources that they share. An input may have thousands of
 * stores, so nothing large belongs to a single one. */
#ifndef HT_IO_CHUNK_STORE_GROUP_H
#define HT_IO_CHUNK_STORE_GROUP_H

#include "io/chunk/store.h"
#include "io/stream.h"

/* A zeroed group is empty. */
struct ht_store_group {
    struct ht_chunk_store *last; /* of a list through `previous` */
    int store_count;
    uint64_t page_count, block_count; /* the keys that its stores have in the two caches */

    struct ht_codec_pool *codec_pool;
    struct ht_location_cache *location_cache;
    struct ht_block_cache *block_cache; /* nullptr if no store needs one */
    int64_t decoded_chunk_count;        /* atomic */
    size_t slot_bytes;                  /* the memory that one cached block accounts for */
};

void ht_store_group_add(struct ht_store_group *group, struct ht_chunk_store *store);

/* Creates the shared resources, after the last store has been initialised. */
int ht_store_group_start(struct ht_store_group *group, struct ht_error *error);

/* Frees the shared resources. The format releases the stores. */
void ht_store_group_release(struct ht_store_group *group);

/* The `storage` of a source that reads `root`, and through it the rest of its group. */
struct ht_storage ht_store_group_estimate_costs(const struct ht_chunk_store *root);

/* The `set_cache` of that source. */
void ht_store_group_resize_cache(struct ht_store_group *group, size_t bytes);

#endif

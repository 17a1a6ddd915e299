#include "io/chunk/store_group.h"

#include "io/chunk/cache.h"
#include "io/chunk/location_cache.h"
#include "io/chunk/read.h"

enum { CODEC_STATE_BYTES = 1 << 18 }; /* the decoders' tables, and one run of small chunks */

/* The maxima over the stores of a group. */
struct memory_needs {
    size_t thread_bytes, staging_bytes, block_bytes, large_loading_bytes;
    size_t reference_bytes; /* of reference reads during verification */
    size_t fallback_bytes;  /* of reference reads that also serve `read` */
};

static void raise_to(size_t *maximum, size_t bytes)
{
    *maximum = ht_max_size(*maximum, bytes);
}

static void add_memory_needs(struct memory_needs *needs, const struct ht_chunk_store *store)
{
    const struct ht_read_costs *costs = &store->costs;
    const bool is_fallback =
        store->read == store->read_reference || store->load_block == store->read_reference;
    raise_to(&needs->staging_bytes, costs->staging_bytes);
    raise_to(is_fallback ? &needs->fallback_bytes : &needs->reference_bytes,
             store->reference_read_bytes);
    if (!store->load_block) {
        raise_to(&needs->thread_bytes, is_fallback        ? HT_FALLBACK_BLOCK_BYTES
                                       : store->main_file ? 2 * HT_STAGING_BYTES
                                                          : 0);
        return;
    }
    raise_to(&needs->block_bytes, costs->block_bytes);
    /* The cache bounds the number of concurrent loads, so the temporary memory for a large chunk is
     * accounted to its cache slot rather than to every thread. */
    const bool is_large = store->chunk_bytes > HT_MAX_SMALL_CHUNK_BYTES;
    raise_to(&needs->large_loading_bytes, is_large ? costs->loading_bytes : 0);
    raise_to(&needs->thread_bytes, CODEC_STATE_BYTES + (is_large ? 0 : costs->loading_bytes));
}

static struct memory_needs compute_memory_needs(const struct ht_store_group *group)
{
    struct memory_needs needs = {};
    for (const struct ht_chunk_store *store = group->last; store; store = store->previous)
        add_memory_needs(&needs, store);
    return needs;
}

void ht_store_group_add(struct ht_store_group *group, struct ht_chunk_store *store)
{
    store->group = group;
    store->previous = group->last;
    group->last = store;
    group->store_count++;
}

int ht_store_group_start(struct ht_store_group *group, struct ht_error *error)
{
    const struct memory_needs needs = compute_memory_needs(group);
    group->slot_bytes = needs.block_bytes + needs.large_loading_bytes;
    group->codec_pool = ht_codec_pool_create();
    group->location_cache = ht_location_cache_create(group->page_count, group->store_count);
    group->block_cache = needs.block_bytes ? ht_block_cache_create(needs.block_bytes) : nullptr;
    if (!group->codec_pool || !group->location_cache || (needs.block_bytes && !group->block_cache))
        return ht_fail_out_of_memory(error);
    return HT_OK;
}

void ht_store_group_release(struct ht_store_group *group)
{
    ht_block_cache_free(group->block_cache);
    ht_location_cache_free(group->location_cache);
    ht_codec_pool_free(group->codec_pool);
}

struct ht_storage ht_store_group_estimate_costs(const struct ht_chunk_store *root)
{
    const struct ht_store_group *group = root->group;
    const struct memory_needs needs = compute_memory_needs(group);
    int axes[HT_MAX_RANK];
    const bool has_frames = ht_layout_get_frame_axes(root->layout, axes) > 0;
    const int64_t *chunk = root->costs.block_bytes == 0 ? root->chunk_shape : nullptr;
    const int row_axis = root->layout->row_axis;
    struct ht_shape raw_chunk_shape = {};
    if (chunk)
        raw_chunk_shape =
            (struct ht_shape){has_frames ? chunk[axes[0]] : 1, row_axis < 0 ? 1 : chunk[row_axis],
                              chunk[root->layout->col_axis]};
    return (struct ht_storage){
        .raw_chunk_shape = raw_chunk_shape,
        .inner_frames = has_frames ? root->layout->dims[axes[0]] : 0,
        .inner_block_frames = has_frames ? root->costs.access_shape[axes[0]] : 0,
        .block_shape = ht_layout_get_block_shape(root->layout, root->costs.access_shape),
        .chunk_bytes = group->slot_bytes * (size_t)root->costs.access_block_count,
        .thread_bytes = needs.thread_bytes + needs.staging_bytes,
        .fixed_bytes = needs.fallback_bytes + ht_location_cache_get_bytes(group->location_cache),
        .reference_read_bytes = needs.reference_bytes + needs.staging_bytes,
        .element_seconds = root->costs.element_seconds};
}

void ht_store_group_resize_cache(struct ht_store_group *group, size_t bytes)
{
    ht_block_cache_resize(group->block_cache,
                          (int64_t)ht_min_size(bytes / group->slot_bytes, group->block_count));
    ht_codec_pool_clear(group->codec_pool);
}

int64_t ht_chunk_store_count_decoded(const struct ht_chunk_store *store)
{
    return __atomic_load_n(&store->group->decoded_chunk_count, __ATOMIC_RELAXED);
}

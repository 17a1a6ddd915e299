/* Reading through the cache of decoded blocks. Neighbouring bands need the same blocks at the same
 * time, so a thread defers a block that another thread is loading, and loads the next one. */
#include <omp.h>

#include "io/chunk/cache.h"
#include "io/chunk/read.h"

enum { MAX_DEFERRED_BLOCKS = 64 };

struct cached_read {
    const struct ht_chunk_store *store;
    struct ht_block_cache *cache;
    const struct ht_hyperslab *slab;
    struct ht_error *error;
    int64_t overlap_count; /* the blocks that overlap `slab` */
    int64_t next_overlap;  /* atomic: the first that no worker has started */
};

struct pinned_block {
    int64_t overlap_index;
    struct ht_cache_slot *slot;
};

struct worker {
    struct cached_read *read;
    int deferred_count;
    struct pinned_block deferred[MAX_DEFERRED_BLOCKS];
};

/* The part of a block that lies inside the array, at `data`. */
static struct ht_hyperslab get_block_hyperslab(const struct ht_chunk_store *store, int64_t index,
                                               char *data)
{
    const struct ht_layout *layout = store->layout;
    const int64_t *shape = store->block_grid.chunk_shape;
    struct ht_hyperslab block = {.data = data};
    ht_chunk_grid_get_origin(&store->block_grid, index, block.start);
    ht_compute_dense_strides(layout->rank, shape, ht_dtype_get_size(store->dtype), block.strides);
    for (int axis = 0; axis < layout->rank; axis++)
        block.count[axis] = ht_min(shape[axis], layout->dims[axis] - block.start[axis]);
    return block;
}

/* Loads the block if necessary, copies its overlap, and unpins it. Returns false, and does nothing,
 * if another thread is loading it and `may_wait` is false. */
static bool copy_block(const struct cached_read *read, struct pinned_block pinned, bool may_wait)
{
    const struct ht_chunk_store *store = read->store;
    const enum ht_cache_slot_state state =
        ht_block_cache_begin_load(read->cache, pinned.slot, may_wait);
    if (state == HT_SLOT_LOADING)
        return false;
    struct ht_hyperslab overlap;
    const int64_t index =
        ht_chunk_grid_get_overlap(&store->block_grid, read->slab, pinned.overlap_index, &overlap);
    struct ht_hyperslab block =
        get_block_hyperslab(store, index, ht_block_cache_get_data(read->cache, pinned.slot));
    if (state == HT_SLOT_EMPTY) {
        store->load_block(store, &block, read->error);
        __atomic_add_fetch(&store->group->decoded_chunk_count,
                           ht_chunk_grid_count_overlaps(&store->grid, &block), __ATOMIC_RELAXED);
        ht_block_cache_end_load(read->cache, pinned.slot, ht_get_status(read->error) == HT_OK);
    }
    for (int axis = 0; axis < store->layout->rank; axis++)
        block.data += overlap.start[axis] * block.strides[axis];
    if (ht_get_status(read->error) == HT_OK)
        ht_hyperslab_copy(store->layout->rank, ht_dtype_get_size(store->dtype), &overlap, &block);
    ht_block_cache_unpin(read->cache, pinned.slot);
    return true;
}

static void copy_deferred_blocks(struct worker *worker, bool may_wait)
{
    int remaining_count = 0;
    for (int i = 0; i < worker->deferred_count; i++)
        if (!copy_block(worker->read, worker->deferred[i], may_wait))
            worker->deferred[remaining_count++] = worker->deferred[i];
    worker->deferred_count = remaining_count;
}

static void process_block(struct worker *worker, int64_t overlap_index)
{
    const struct cached_read *read = worker->read;
    struct ht_hyperslab overlap;
    const uint64_t key = read->store->first_block +
                         (uint64_t)ht_chunk_grid_get_overlap(&read->store->block_grid, read->slab,
                                                             overlap_index, &overlap);
    struct pinned_block pinned = {overlap_index, ht_block_cache_pin(read->cache, key, false)};
    if (!pinned.slot) {
        copy_deferred_blocks(worker, true);
        pinned.slot = ht_block_cache_pin(read->cache, key, true);
    }
    if (!pinned.slot)
        (void)ht_fail_out_of_memory(read->error);
    else if (!copy_block(read, pinned, worker->deferred_count == MAX_DEFERRED_BLOCKS))
        worker->deferred[worker->deferred_count++] = pinned;
    copy_deferred_blocks(worker, false);
}

static void run_worker(struct cached_read *read)
{
    struct worker worker = {.read = read};
    while (ht_get_status(read->error) == HT_OK) {
        const int64_t overlap_index = __atomic_fetch_add(&read->next_overlap, 1, __ATOMIC_RELAXED);
        if (overlap_index >= read->overlap_count)
            break;
        process_block(&worker, overlap_index);
    }
    copy_deferred_blocks(&worker, true);
}

void ht_read_cached(const struct ht_chunk_store *store, const struct ht_hyperslab *slab,
                    struct ht_error *error)
{
    struct cached_read read = {store, store->group->block_cache, slab, error,
                               .overlap_count =
                                   ht_chunk_grid_count_overlaps(&store->block_grid, slab)};
    const int64_t task_count = ht_min(read.overlap_count, omp_get_num_threads()) - 1;
#pragma omp taskgroup
    {
        for (int64_t i = 0; i < task_count; i++) {
#pragma omp task shared(read)
            run_worker(&read);
        }
        run_worker(&read);
    }
}

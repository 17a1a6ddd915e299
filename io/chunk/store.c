/* Choosing the read method of a store, and estimating its costs. */
#include "io/chunk/store.h"

#include <stdlib.h>

#include "io/chunk/location_cache.h"
#include "io/chunk/read.h"

enum {
    MIN_PREAD_BYTES = 1 << 10,  /* a shorter pread is dominated by the system call */
    BLOCK_ROW_BYTES = 256,      /* a few cache lines */
    MIN_BLOCK_BYTES = 64 << 10, /* amortises the lock of the block cache */
    MAX_TRACKED_CHUNKS = 1 << 24
};

constexpr double copy_byte_seconds = 0.3e-9;
constexpr double chunk_seconds = 3e-6;

/* The method that fetches elements from the files, before any caching. */
static ht_read_method *choose_fetch_method(const struct ht_chunk_store *store)
{
    if (store->extents)
        return ht_read_contiguous;
    if (!store->locate_chunks || !ht_codec_chain_can_decode(store->codecs))
        return store->read_reference;
    return store->codecs->count ? ht_read_encoded_block : ht_read_raw_chunks;
}

/* Unencoded elements can be read from any position, but a region should cover whole runs. */
static void set_raw_access_shape(struct ht_chunk_store *store)
{
    const int64_t *dims = store->chunk_shape ? store->chunk_shape : store->layout->dims;
    int64_t *shape = store->costs.access_shape;
    int64_t run_length = MIN_PREAD_BYTES / (int64_t)ht_dtype_get_size(store->dtype);
    for (int axis = store->layout->rank - 1; axis >= 0; axis--) {
        shape[axis] = ht_clamp(run_length, 1, dims[axis]);
        run_length = ht_max(1, run_length / shape[axis]);
    }
    if (!store->chunk_shape) /* neighbours along a row are read together in any case */
        for (int axis = 0; axis <= store->layout->col_axis; axis++)
            shape[axis] = 1;
}

/* Extends a block along one axis by up to `factor`, in whole chunks. */
static void extend_block(int64_t *shape, const int64_t *dims, int axis, int64_t factor)
{
    shape[axis] *= ht_clamp(factor, 1, ht_ceil_div(dims[axis], shape[axis]));
}

static void choose_block_shape(struct ht_chunk_store *store, int64_t min_bytes)
{
    const struct ht_layout *layout = store->layout;
    const int64_t element_bytes = (int64_t)ht_dtype_get_size(store->dtype);
    int64_t *shape = store->costs.access_shape;
    for (int axis = 0; axis < layout->rank; axis++)
        shape[axis] = store->chunk_shape[axis];
    const int64_t chunk_bytes = ht_compute_product(layout->rank, shape) * element_bytes;
    extend_block(shape, layout->dims, layout->col_axis,
                 ht_min(BLOCK_ROW_BYTES / (shape[layout->col_axis] * element_bytes),
                        HT_MAX_SMALL_CHUNK_BYTES / chunk_bytes));
    for (int i = 0; i < layout->rank; i++)
        extend_block(shape, layout->dims, store->grid.axes[i],
                     min_bytes / (ht_compute_product(layout->rank, shape) * element_bytes));
    ht_chunk_grid_init(&store->block_grid, layout, shape);
}

static void enable_caching(struct ht_chunk_store *store)
{
    struct ht_read_costs *costs = &store->costs;
    const bool is_fallback = store->read == store->read_reference;
    choose_block_shape(store, is_fallback ? HT_FALLBACK_BLOCK_BYTES : MIN_BLOCK_BYTES);
    store->load_block = store->read;
    store->read = ht_read_cached;
    store->first_block = store->group->block_count;
    store->group->block_count += (uint64_t)ht_chunk_grid_count_chunks(&store->block_grid);
    costs->block_bytes = (size_t)ht_compute_product(store->layout->rank, costs->access_shape) *
                         ht_dtype_get_size(store->dtype);
    /* A chunk whose shape may differ from its block's is decoded into a temporary buffer. */
    const size_t buffer_count =
        (size_t)ht_codec_chain_count_decoder_buffers(store->codecs) +
        (costs->block_bytes > store->chunk_bytes || store->clips_edge_chunks);
    costs->loading_bytes =
        is_fallback ? HT_FALLBACK_BLOCK_BYTES : buffer_count * store->chunk_bytes;
}

static void init_chunks(struct ht_chunk_store *store)
{
    ht_chunk_grid_init(&store->grid, store->layout, store->chunk_shape);
    const int64_t chunk_count = ht_chunk_grid_count_chunks(&store->grid);
    store->first_page = store->group->page_count;
    store->group->page_count += (uint64_t)ht_ceil_div(chunk_count, HT_PAGE_CHUNKS);
    store->costs.element_seconds +=
        chunk_seconds / ht_compute_product(store->layout->rank, store->chunk_shape);
    if (store->codecs->count == 0)
        return;
    if (chunk_count <= MAX_TRACKED_CHUNKS)
        store->validated_chunks = calloc((size_t)chunk_count / 8 + 1, 1);
    enable_caching(store);
}

int ht_chunk_store_init(struct ht_chunk_store *store, struct ht_error *error)
{
    store->read = choose_fetch_method(store);
    store->costs.access_block_count = 1;
    store->costs.element_seconds =
        (double)ht_dtype_get_size(store->dtype) *
        (copy_byte_seconds + ht_codec_chain_estimate_decode_seconds(store->codecs));
    set_raw_access_shape(store);
    if (store->chunk_shape)
        init_chunks(store);
    store->main_file = ht_shared_file_create();
    return store->main_file ? HT_OK : ht_fail_out_of_memory(error);
}

void ht_chunk_store_release(struct ht_chunk_store *store)
{
    ht_shared_file_free(store->main_file);
    free(store->validated_chunks);
}

int ht_chunk_store_read_view(const struct ht_chunk_store *store, ht_read_method *read,
                             const struct ht_array_view *view, struct ht_error *error)
{
    if (ht_region_count_elements(view->region) == 0 || !ht_chunk_store_open_file(store, error))
        return ht_get_status(error);
    for (int64_t frame = 0; frame < view->region.frames.count && ht_get_status(error) == HT_OK;) {
        struct ht_hyperslab slab;
        frame += ht_layout_get_hyperslab(store->layout, view, frame, &slab);
        read(store, &slab, error);
    }
    ht_chunk_store_close_file(store);
    return ht_get_status(error);
}

#include "io/hdf5/read/validate.h"

/* A chunk that libhdf5 cannot find is absent, or H5Dread will fail on it too. */
static bool validate_chunk(const struct ht_hdf5_reader *reader, hid_t dataset, int64_t index,
                           struct ht_codec_context *context, struct ht_error *error)
{
    const struct ht_chunk_store *store = &reader->store;
    const int rank = reader->dataset.rank;
    int64_t origin[HT_MAX_RANK];
    uint32_t filter_mask = 0;
    ht_chunk_grid_get_origin(&store->grid, index, origin);
    const size_t bytes = ht_hdf5_get_chunk_size(dataset, rank, origin);
    if (bytes == 0 || !ht_chunk_check_size(store, index, bytes, error))
        return bytes == 0;
    if (store->codecs->count == 0 || !ht_codec_chain_can_decode(store->codecs))
        return true;
    char *decoded = ht_codec_context_reserve_scratch(context, store->chunk_bytes + bytes);
    if (!decoded)
        return !ht_fail_out_of_memory(error);
    char *encoded = decoded + store->chunk_bytes;
    if (!ht_hdf5_read_chunk(dataset, rank, origin, &filter_mask, encoded, bytes))
        return ht_chunk_record_error(store, index, ht_hdf5_get_error_message(), error);
    return ht_chunk_decode(
        store, index, context, (struct ht_bytes){encoded, bytes},
        ht_hdf5_dataset_get_skipped_filters(&reader->dataset, origin, filter_mask), decoded, error);
}

bool ht_hdf5_validate_chunks(const struct ht_hdf5_reader *reader, hid_t dataset,
                             const struct ht_hyperslab *slab, struct ht_error *error)
{
    const struct ht_chunk_store *store = &reader->store;
    if (!store->chunk_shape)
        return true;
    if (!ht_hdf5_validate_chunk_index(reader, error))
        return false;
    /* A separate pool frees its buffers before H5Dread allocates its own. */
    struct ht_codec_pool *pool = ht_codec_pool_create();
    struct ht_codec_context *context = pool ? ht_codec_pool_acquire(pool) : nullptr;
    bool is_valid = context || !ht_fail_out_of_memory(error);
    const int64_t count = ht_chunk_grid_count_overlaps(&store->grid, slab);
    for (int64_t i = 0; is_valid && i < count; i++) {
        struct ht_hyperslab overlap;
        const int64_t index = ht_chunk_grid_get_overlap(&store->grid, slab, i, &overlap);
        is_valid = ht_get_status(error) == HT_OK &&
                   (ht_chunk_is_validated(store, index) ||
                    validate_chunk(reader, dataset, index, context, error));
    }
    ht_codec_context_release(context);
    ht_codec_pool_free(pool);
    return is_valid;
}

/* Checking and decoding one chunk of a store. */
#include <inttypes.h>
#include <stdio.h>

#include "io/chunk/store.h"

bool ht_chunk_record_error(const struct ht_chunk_store *store, int64_t index, const char *message,
                           struct ht_error *error)
{
    int64_t origin[HT_MAX_RANK];
    char text[HT_MAX_RANK * 24] = "", *end = text;
    ht_chunk_grid_get_origin(&store->grid, index, origin);
    for (int axis = 0; axis < store->grid.rank; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? "," : "", origin[axis]);
    ht_record_error(error, HT_FAILED, "cannot read the chunk at [%s] of %s: %s", text, store->label,
                    message);
    return false;
}

size_t ht_chunk_get_stored_shape(const struct ht_chunk_store *store, int64_t index, int64_t *shape)
{
    const int rank = store->grid.rank;
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = store->chunk_shape[axis];
    if (!store->clips_edge_chunks)
        return store->chunk_bytes;
    int64_t origin[HT_MAX_RANK];
    ht_chunk_grid_get_origin(&store->grid, index, origin);
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = ht_min(shape[axis], store->layout->dims[axis] - origin[axis]);
    return (size_t)ht_compute_product(rank, shape) * ht_dtype_get_size(store->dtype);
}

static size_t get_decoded_bytes(const struct ht_chunk_store *store, int64_t index)
{
    int64_t shape[HT_MAX_RANK];
    return store->clips_edge_chunks ? ht_chunk_get_stored_shape(store, index, shape)
                                    : store->chunk_bytes;
}

bool ht_chunk_check_size(const struct ht_chunk_store *store, int64_t index, size_t stored_bytes,
                         struct ht_error *error)
{
    const size_t bytes = get_decoded_bytes(store, index);
    return (store->codecs->count ? stored_bytes <= ht_get_max_stored_bytes(bytes)
                                 : stored_bytes == bytes) ||
           ht_chunk_record_error(store, index, "it is stored with the wrong size", error);
}

bool ht_chunk_decode(const struct ht_chunk_store *store, int64_t index,
                     struct ht_codec_context *context, struct ht_bytes encoded,
                     uint32_t skipped_codecs, void *decoded, struct ht_error *error)
{
    const char *message = ht_codec_chain_decode(context, store->codecs, skipped_codecs, encoded,
                                                decoded, get_decoded_bytes(store, index));
    if (message)
        return ht_chunk_record_error(store, index, message, error);
    if (store->validated_chunks)
        __atomic_fetch_or(&store->validated_chunks[index / 8], 1 << index % 8, __ATOMIC_RELAXED);
    return true;
}

bool ht_chunk_is_validated(const struct ht_chunk_store *store, int64_t index)
{
    return store->validated_chunks &&
           __atomic_load_n(&store->validated_chunks[index / 8], __ATOMIC_RELAXED) >> index % 8 & 1;
}

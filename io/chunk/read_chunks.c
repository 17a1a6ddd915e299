/* Reading chunks with pread. Small chunks are grouped into runs along a row. A run takes one pread
 * if its chunks are adjacent in the file, and one copy to the destination. */
#include "io/chunk/cache.h"
#include "io/chunk/location_cache.h"
#include "io/chunk/read.h"

enum {
    TASK_BYTES = 1 << 20,
    MAX_DECODED_RUN_BYTES = 128 << 10 /* unless one chunk is larger */
};

/* The state of one task that iterates over the chunks of a hyperslab. */
struct chunk_cursor {
    const struct ht_chunk_store *store;
    struct ht_error *error;
    struct ht_codec_context *context;
    size_t element_bytes;
    struct ht_location_page page;

    /* The current run. Its chunks have equal shapes, and equal overlaps with the hyperslab. */
    int64_t index, count;
    const struct ht_chunk_location *locations;
    struct ht_hyperslab overlap; /* of the first chunk */
    int64_t shape[HT_MAX_RANK], strides[HT_MAX_RANK];
    int64_t skipped_bytes, used_bytes; /* the byte range of each decoded chunk that is needed */
};

/* Of an unencoded chunk, only the range that holds the overlap is read, if that saves enough.
 * Returns false if the overlap is too sparse within that range. */
static bool choose_byte_range(struct chunk_cursor *cursor)
{
    const struct ht_chunk_store *store = cursor->store;
    const int rank = store->layout->rank;
    const int64_t element_bytes = (int64_t)cursor->element_bytes;
    cursor->skipped_bytes = 0;
    cursor->used_bytes = (int64_t)ht_chunk_get_stored_shape(store, cursor->index, cursor->shape);
    ht_compute_dense_strides(rank, cursor->shape, cursor->element_bytes, cursor->strides);
    if (store->codecs->count)
        return true;
    int64_t offset = 0, range_bytes = element_bytes;
    for (int axis = 0; axis < rank; axis++) {
        offset += cursor->overlap.start[axis] * cursor->strides[axis];
        range_bytes += (cursor->overlap.count[axis] - 1) * cursor->strides[axis];
    }
    if (cursor->used_bytes - range_bytes > HT_SYSCALL_BYTES) {
        cursor->skipped_bytes = offset;
        cursor->used_bytes = range_bytes;
    }
    const int64_t overlap_bytes = ht_compute_product(rank, cursor->overlap.count) * element_bytes;
    return range_bytes <= HT_SYSCALL_BYTES + 4 * overlap_bytes;
}

/* The number of chunks, from the current one, that the geometry allows in a run. */
static int64_t compute_max_run_length(struct chunk_cursor *cursor, const struct ht_hyperslab *slab)
{
    const struct ht_chunk_store *store = cursor->store;
    const int axis = store->layout->col_axis;
    const int64_t width = store->chunk_shape[axis];
    const int64_t start = cursor->index % store->grid.counts[axis] * width;
    if (!choose_byte_range(cursor) || cursor->overlap.count[axis] < width ||
        store->layout->rank == HT_MAX_RANK)
        return 1;
    const int64_t max_bytes = store->codecs->count ? MAX_DECODED_RUN_BYTES : 2 * HT_STAGING_BYTES;
    return ht_min(ht_min((slab->start[axis] + slab->count[axis] - start) / width,
                         ht_interval_get_end(cursor->page.indices) - cursor->index),
                  ht_max(1, max_bytes / cursor->used_bytes));
}

/* Finds a run of at most `max_count` chunks that are all stored or all absent. */
static bool find_run(struct chunk_cursor *cursor, const struct ht_hyperslab *slab,
                     int64_t max_count)
{
    cursor->locations = ht_locate_chunk(cursor->store, &cursor->page, cursor->index, cursor->error);
    if (!cursor->locations)
        return false;
    const bool is_absent = cursor->locations->byte_count == 0;
    max_count = ht_min(max_count, compute_max_run_length(cursor, slab));
    for (cursor->count = 0; cursor->count < max_count; cursor->count++) {
        const size_t byte_count = cursor->locations[cursor->count].byte_count;
        if ((byte_count == 0) != is_absent)
            break;
        if (!is_absent && !ht_chunk_check_size(cursor->store, cursor->index + cursor->count,
                                               byte_count, cursor->error))
            return false;
    }
    return true;
}

/* Concatenates the needed bytes of each chunk in `buffer`. */
static bool fetch_run(const struct chunk_cursor *cursor, char *buffer)
{
    const bool is_encoded = cursor->store->codecs->count;
    const struct ht_chunk_location *next = cursor->locations, *end = next + cursor->count;
    while (next < end) {
        const struct ht_chunk_location *first = next;
        int64_t bytes = 0;
        for (; next < end && next->file_index == first->file_index &&
               next->offset == first->offset + bytes;
             next++)
            bytes += is_encoded ? (int64_t)next->byte_count : cursor->used_bytes;
        if (!ht_chunk_store_read_bytes(cursor->store, first->file_index,
                                       first->offset + cursor->skipped_bytes, buffer, (size_t)bytes,
                                       cursor->error))
            return false;
        buffer += bytes;
    }
    return true;
}

static bool decode_run(const struct chunk_cursor *cursor, const char *encoded, char *decoded)
{
    ht_codec_context_set_parallel_for(
        cursor->context, ht_block_cache_get_parallel_for(cursor->store->group->block_cache));
    for (int64_t i = 0; i < cursor->count; i++) {
        const struct ht_chunk_location *location = &cursor->locations[i];
        if (!ht_chunk_decode(cursor->store, cursor->index + i, cursor->context,
                             (struct ht_bytes){encoded, location->byte_count},
                             location->skipped_codecs, decoded + i * cursor->used_bytes,
                             cursor->error))
            return false;
        encoded += location->byte_count;
    }
    return true;
}

/* The chunks of the run are one more axis of the copy. */
static void copy_run(struct chunk_cursor *cursor, const char *decoded)
{
    const int rank = cursor->store->layout->rank, col_axis = cursor->store->layout->col_axis;
    struct ht_hyperslab *to = &cursor->overlap;
    int64_t offset = -cursor->skipped_bytes;
    for (int axis = 0; axis < rank; axis++)
        offset += to->start[axis] * cursor->strides[axis];
    if (cursor->count > 1) {
        to->count[rank] = cursor->count;
        to->strides[rank] = to->count[col_axis] * to->strides[col_axis];
        cursor->strides[rank] = cursor->used_bytes;
    }
    ht_copy_strided(rank + (cursor->count > 1), to->count, cursor->element_bytes, to->data,
                    to->strides, decoded + offset, cursor->strides);
}

/* True for an encoded chunk that is a whole block, and has the same strides. */
static bool can_decode_in_place(const struct chunk_cursor *cursor)
{
    const struct ht_chunk_store *store = cursor->store;
    return store->costs.block_bytes == store->chunk_bytes &&
           cursor->strides[0] == cursor->overlap.strides[0];
}

static void read_stored_run(struct chunk_cursor *cursor)
{
    const struct ht_chunk_store *store = cursor->store;
    const bool is_encoded = store->codecs->count, is_in_place = can_decode_in_place(cursor);
    const size_t decoded_bytes = (size_t)(cursor->count * cursor->used_bytes);
    const size_t temporary_bytes = is_in_place ? 0 : decoded_bytes;
    size_t encoded_bytes = 0;
    for (int64_t i = 0; is_encoded && i < cursor->count; i++)
        encoded_bytes += cursor->locations[i].byte_count;
    char *scratch =
        ht_codec_context_reserve_scratch(cursor->context, temporary_bytes + encoded_bytes);
    if (!scratch) {
        (void)ht_fail_out_of_memory(cursor->error);
        return;
    }
    char *decoded = is_in_place ? cursor->overlap.data : scratch;
    char *fetched = is_encoded ? scratch + temporary_bytes : decoded;
    if (!fetch_run(cursor, fetched) || (is_encoded && !decode_run(cursor, fetched, decoded)))
        return;
    ht_normalize_elements(&store->element_format, store->dtype, decoded, decoded_bytes);
    if (!is_in_place)
        copy_run(cursor, decoded);
}

static void read_run(struct chunk_cursor *cursor)
{
    const struct ht_chunk_store *store = cursor->store;
    const struct ht_chunk_location *first = cursor->locations;
    if (first->byte_count == 0) {
        cursor->overlap.count[store->layout->col_axis] *= cursor->count;
        ht_hyperslab_fill(store->layout->rank, cursor->element_bytes, &cursor->overlap,
                          &store->fill_element);
    } else if (cursor->count == 1 && store->codecs->count == 0) {
        const struct ht_file_extent extent = {0, (int64_t)first->byte_count, first->offset,
                                              first->file_index};
        ht_read_dense(store, &extent, 1, cursor->shape, &cursor->overlap, cursor->context,
                      cursor->error);
    } else {
        read_stored_run(cursor);
    }
}

/* `overlaps` counts among the chunks that overlap `slab`. */
static void read_chunks(const struct ht_chunk_store *store, const struct ht_hyperslab *slab,
                        struct ht_interval overlaps, struct ht_error *error)
{
    struct chunk_cursor cursor = {store, error, ht_codec_pool_acquire(store->group->codec_pool),
                                  .element_bytes = ht_dtype_get_size(store->dtype)};
    const int64_t end = ht_interval_get_end(overlaps);
    if (!cursor.context)
        (void)ht_fail_out_of_memory(error);
    for (int64_t i = overlaps.start; i < end && ht_get_status(error) == HT_OK; i += cursor.count) {
        cursor.index = ht_chunk_grid_get_overlap(&store->grid, slab, i, &cursor.overlap);
        if (find_run(&cursor, slab, end - i))
            read_run(&cursor);
    }
    ht_codec_context_release(cursor.context);
}

void ht_read_raw_chunks(const struct ht_chunk_store *store, const struct ht_hyperslab *slab,
                        struct ht_error *error)
{
    const int64_t count = ht_chunk_grid_count_overlaps(&store->grid, slab);
    const int64_t bytes = ht_compute_product(store->layout->rank, slab->count) *
                          (int64_t)ht_dtype_get_size(store->dtype);
    const int64_t task_chunks = ht_ceil_div(count, ht_ceil_div(bytes, TASK_BYTES));
#pragma omp taskloop grainsize(1)
    for (int64_t first = 0; first < count; first += task_chunks)
        read_chunks(store, slab, (struct ht_interval){first, ht_min(task_chunks, count - first)},
                    error);
}

void ht_read_encoded_block(const struct ht_chunk_store *store, const struct ht_hyperslab *block,
                           struct ht_error *error)
{
    read_chunks(store, block,
                (struct ht_interval){0, ht_chunk_grid_count_overlaps(&store->grid, block)}, error);
}

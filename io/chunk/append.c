#include "io/chunk/append.h"

#include <fcntl.h>
#include <string.h>

#include "io/util/checksum.h"
#include "io/util/file_tree.h"

int64_t ht_payload_allocate(struct ht_payload *payload, struct ht_region chunk, int64_t bytes)
{
    const struct ht_chunk_files *files = payload->files;
    if (files && !files->ends)
        return 0;
    int64_t *end = files ? &files->ends[ht_payload_find_file(payload, chunk)] : payload->append_end;
    return __atomic_fetch_add(end, bytes, __ATOMIC_RELAXED);
}

void ht_payload_extend(struct ht_payload *payload, const struct ht_stored_block *block)
{
    const struct ht_chunk_files *files = payload->files;
    int64_t *end = files && files->ends && block->bytes > 0
                       ? &files->ends[ht_payload_find_file(payload, block->region)]
                       : &payload->end;
    *end = ht_max(*end, block->offset + block->bytes);
}

int ht_payload_write(struct ht_payload *payload, struct ht_region chunk, int64_t offset,
                     const void *data, int64_t bytes, struct ht_error *err)
{
    const struct ht_chunk_files *files = payload->files;
    if (!files)
        return ht_file_append(&payload->file, offset, data, (size_t)bytes, err);
    char path[PATH_MAX];
    struct ht_file file;
    ht_payload_get_file_path(payload, ht_payload_find_file(payload, chunk), path);
    int status = ht_file_create_with_parents(&file, &payload->file, path,
                                             !files->ends && offset == 0 ? O_TRUNC : 0, err);
    if (status == HT_OK)
        status = ht_file_write(&file, offset, data, (size_t)bytes, err);
    if (status == HT_OK && files->starts_writeback) /* advisory */
        sync_file_range(file.fd, offset, bytes, SYNC_FILE_RANGE_WRITE);
    return ht_file_close(&file, err) == HT_OK ? status : HT_FAILED;
}

/* A chunk at the array's edge is padded with zeros to its full size. */
static void gather_chunk(const struct ht_storage_layout *storage, const struct ht_array_view *band,
                         struct ht_region region, char *data, struct ht_hyperslab *chunk)
{
    const struct ht_layout *layout = &storage->layout;
    const size_t element_bytes = ht_dtype_get_size(band->dtype);
    const size_t chunk_bytes = (size_t)ht_storage_layout_get_block_bytes(storage);
    if ((size_t)ht_region_count_elements(region) * element_bytes < chunk_bytes)
        memset(data, 0, chunk_bytes);
    ht_storage_layout_locate_chunk(storage, region, chunk);
    chunk->data = data;
    ht_compute_dense_strides(layout->rank, storage->block_dims, element_bytes, chunk->strides);

    int64_t strides[HT_MAX_RANK], frame = 0, frame_stride = 1;
    int axes[HT_MAX_RANK];
    for (int i = 0, count = ht_layout_get_frame_axes(layout, axes); i < count; i++) {
        frame += chunk->start[axes[i]] * frame_stride;
        strides[axes[i]] = frame_stride * band->frame_stride * (int64_t)element_bytes;
        frame_stride *= layout->dims[axes[i]];
    }
    if (layout->row_axis >= 0)
        strides[layout->row_axis] = band->row_stride * (int64_t)element_bytes;
    strides[layout->col_axis] = (int64_t)element_bytes;
    const char *row = ht_view_get_row(band, frame - band->region.frames.start,
                                      region.rows.start - band->region.rows.start);
    ht_copy_strided(layout->rank, chunk->count, element_bytes, data, chunk->strides,
                    row + (region.cols.start - band->region.cols.start) * (int64_t)element_bytes,
                    strides);
}

/* Sets the block's size and checksum. `*encoded` is valid until the context's next use. */
static int encode_chunk(const struct ht_storage_layout *storage, const void *chunk,
                        struct ht_codec_context *context, struct ht_stored_block *block,
                        struct ht_bytes *encoded, struct ht_error *err)
{
    const struct ht_bytes decoded = {chunk, (size_t)ht_storage_layout_get_block_bytes(storage)};
    const int status = ht_codec_chain_encode(context, &storage->codecs, decoded, encoded, err);
    if (status == HT_OK) {
        block->bytes = (int64_t)encoded->size;
        block->checksum = XXH3_64bits(encoded->data, encoded->size);
    }
    return status;
}

int ht_payload_write_chunk(struct ht_payload *payload, const void *chunk,
                           struct ht_codec_context *context, struct ht_stored_block *block,
                           struct ht_error *err)
{
    struct ht_bytes encoded;
    const int status = encode_chunk(&payload->storage, chunk, context, block, &encoded, err);
    if (status != HT_OK)
        return status;
    block->offset = ht_payload_allocate(payload, block->region, block->bytes);
    return ht_payload_write(payload, block->region, block->offset, encoded.data, block->bytes, err);
}

struct batch {
    struct ht_payload *payload;
    const struct ht_array_view *band;
    struct ht_codec_context *context;
    struct ht_chunk_observer observer;
    struct ht_stored_block *blocks; /* of one file */
    size_t count;
};

/* Concatenates the encoded chunks in `buffer`, and returns their size. Unless `buffer` is their
 * destination, a single chunk stays where its codec left it. */
static struct ht_bytes encode_batch(const struct batch *batch, char *buffer, struct ht_error *err)
{
    const struct ht_storage_layout *storage = &batch->payload->storage;
    size_t bytes = 0;
    for (size_t i = 0; i < batch->count; i++) {
        struct ht_hyperslab chunk;
        struct ht_bytes encoded;
        gather_chunk(storage, batch->band, batch->blocks[i].region, buffer + bytes, &chunk);
        if (batch->observer.observe)
            batch->observer.observe(batch->observer.user, &chunk, err);
        if (encode_chunk(storage, chunk.data, batch->context, &batch->blocks[i], &encoded, err) !=
            HT_OK)
            return (struct ht_bytes){};
        if (batch->count == 1)
            return encoded;
        if (encoded.data != chunk.data)
            memcpy(chunk.data, encoded.data, encoded.size);
        bytes += encoded.size;
    }
    return (struct ht_bytes){buffer, bytes};
}

static int write_mapped_batch(const struct batch *batch, char *mapped, struct ht_interval range,
                              struct ht_error *err)
{
    const struct ht_file *file = &batch->payload->file;
    const int status = ht_file_populate_pages(file, range.start, range.count, true, err);
    if (status == HT_OK)
        encode_batch(batch, mapped, err);
    ht_file_release_pages(file, range.start, range.count);
    ht_file_mark_appended(file, range.start, range.count);
    return status;
}

/* `*offset` is negative unless it has been claimed. */
static int write_buffered_batch(const struct batch *batch, int64_t capacity, int64_t *offset,
                                struct ht_error *err)
{
    const struct ht_region first = batch->blocks->region;
    char *buffer = ht_codec_context_reserve_scratch(batch->context, (size_t)capacity);
    if (!buffer)
        return ht_fail_out_of_memory(err);
    const struct ht_bytes encoded = encode_batch(batch, buffer, err);
    if (!encoded.data)
        return ht_get_status(err);
    if (*offset < 0)
        *offset = ht_payload_allocate(batch->payload, first, (int64_t)encoded.size);
    return ht_payload_write(batch->payload, first, *offset, encoded.data, (int64_t)encoded.size,
                            err);
}

/* Without codecs the size is known, so chunks can be gathered straight into the file's mapping. */
static int write_batch(const struct batch *batch, struct ht_error *err)
{
    struct ht_payload *payload = batch->payload;
    const int64_t capacity =
        (int64_t)(batch->count * ht_get_max_encoded_chunk_bytes(&payload->storage));
    int64_t offset = payload->storage.codecs.count == 0
                         ? ht_payload_allocate(payload, batch->blocks->region, capacity)
                         : -1;
    char *mapped = offset < 0 ? nullptr : ht_file_reserve_mapped(&payload->file, offset, capacity);
    const int status =
        mapped ? write_mapped_batch(batch, mapped, (struct ht_interval){offset, capacity}, err)
               : write_buffered_batch(batch, capacity, &offset, err);
    for (size_t i = 0; i < batch->count; offset += batch->blocks[i++].bytes)
        batch->blocks[i].offset = offset;
    return status;
}

int ht_payload_write_chunks(struct ht_payload *payload, const struct ht_array_view *band,
                            struct ht_codec_context *context, struct ht_chunk_observer observer,
                            struct ht_stored_block *blocks, size_t count, struct ht_error *err)
{
    int status = HT_OK;
    for (size_t first = 0, end = 0; status == HT_OK && first < count; first = end) {
        const int64_t file_index = ht_payload_find_file(payload, blocks[end++].region);
        while (end < count && ht_payload_find_file(payload, blocks[end].region) == file_index)
            end++;
        status = write_batch(
            &(struct batch){payload, band, context, observer, blocks + first, end - first}, err);
    }
    return status;
}

/* Stored at offset 0, until the file format's header replaces it. */
struct shared_header {
    int64_t run, end;
};

int64_t *ht_join_shared_append(struct ht_file *file, int64_t run)
{
    struct shared_header stored = {};
    ht_file_read(file, 0, &stored, sizeof stored);
    struct shared_header *shared = stored.run == run ? ht_file_map_first_page(file) : nullptr;
    return shared ? &shared->end : nullptr;
}

int ht_start_shared_append(struct ht_file *file, int64_t run, int64_t **end, struct ht_error *err)
{
    const struct shared_header header = {run, **end}, empty = {};
    const int status = ht_file_write(file, 0, &header, sizeof header, err);
    int64_t *shared_end = status == HT_OK ? ht_join_shared_append(file, run) : nullptr;
    if (shared_end)
        *end = shared_end;
    return status != HT_OK || shared_end ? status
                                         : ht_file_write(file, 0, &empty, sizeof empty, err);
}

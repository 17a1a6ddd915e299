#include "io/chunk/payload.h"

#include <fcntl.h>
#include <stdlib.h>

#include "kernels/cpu/statistics.h"

/* The elements of a large file start on a huge page, so that bands of a round size share none. */
enum { HEADER_BYTES = 4096, LARGE_FILE_BYTES = 128 * HT_HUGE_PAGE_BYTES };

/* A format may pad a contiguous array that exceeds a huge page by up to that much. */
struct ht_payload ht_payload_create(const struct ht_partition_slice *slice,
                                    const struct ht_payload *previous)
{
    const struct ht_storage_layout *storage = &slice->storage;
    const int64_t bytes = storage->is_chunked ? 0 : ht_storage_layout_get_total_bytes(storage);
    const bool has_padding = previous && previous->end - previous->start > HT_HUGE_PAGE_BYTES;
    const int64_t start =
        ht_round_up(previous ? previous->end + (has_padding ? HT_HUGE_PAGE_BYTES : 0) : 1,
                    bytes >= LARGE_FILE_BYTES ? HT_HUGE_PAGE_BYTES : HEADER_BYTES);
    return (struct ht_payload){.storage = *storage,
                               .region = slice->region,
                               .array_shape = slice->array_shape,
                               .slice_axis = slice->axis,
                               .slice_start = slice->interval.start,
                               .file.fd = -1,
                               .start = start,
                               .end = start + bytes};
}

int64_t ht_payload_get_max_bytes(const struct ht_payload *payload)
{
    const struct ht_storage_layout *storage = &payload->storage;
    const int64_t bytes = ht_storage_layout_get_total_bytes(storage);
    if (!storage->is_chunked)
        return bytes;
    const int64_t chunk_count = bytes / ht_storage_layout_get_block_bytes(storage);
    return chunk_count * (int64_t)ht_get_max_encoded_chunk_bytes(storage);
}

void ht_payload_locate_chunk(const struct ht_payload *payload, struct ht_region region,
                             struct ht_hyperslab *chunk)
{
    ht_storage_layout_locate_chunk(&payload->storage, region, chunk);
    chunk->start[payload->slice_axis] += payload->slice_start;
}

struct ht_chunk_files *ht_chunk_files_create(const struct ht_storage_layout *whole, char *prefix)
{
    struct ht_chunk_files *files = prefix ? calloc(1, sizeof *files) : nullptr;
    if (!files) {
        free(prefix);
        return nullptr;
    }
    const int rank = whole->layout.rank;
    files->prefix = prefix;
    ht_chunk_grid_init_c_order(&files->grid, &whole->layout, whole->file_dims);
    if (ht_compute_product(rank, whole->file_dims) == ht_compute_product(rank, whole->block_dims))
        return files;
    files->ends = calloc((size_t)ht_chunk_grid_count_chunks(&files->grid) + 1, sizeof(int64_t));
    if (files->ends)
        return files;
    ht_chunk_files_free(files);
    return nullptr;
}

void ht_chunk_files_free(struct ht_chunk_files *files)
{
    if (!files)
        return;
    free(files->ends);
    free(files->prefix);
    free(files);
}

int64_t ht_payload_find_file(const struct ht_payload *payload, struct ht_region chunk)
{
    if (!payload->files)
        return 0;
    struct ht_hyperslab hyperslab;
    ht_payload_locate_chunk(payload, chunk, &hyperslab);
    return ht_chunk_grid_get_index(&payload->files->grid, hyperslab.start);
}

void ht_payload_get_file_path(const struct ht_payload *payload, int64_t index, char path[PATH_MAX])
{
    ht_chunk_grid_format_key(&payload->files->grid, index, payload->files->prefix,
                             payload->storage.key_separator, path);
}

bool ht_payload_read(const struct ht_payload *payload, struct ht_region chunk, int64_t offset,
                     void *data, int64_t bytes)
{
    if (!payload->files)
        return ht_file_read(&payload->file, offset, data, (size_t)bytes) == bytes;
    char path[PATH_MAX];
    ht_payload_get_file_path(payload, ht_payload_find_file(payload, chunk), path);
    struct ht_file file = {.fd = openat(payload->file.fd, path, O_RDONLY | O_CLOEXEC)};
    const bool is_read = ht_file_read(&file, offset, data, (size_t)bytes) == bytes;
    ht_file_close_unchecked(&file);
    return is_read;
}

uint64_t ht_payload_compute_checksum(const struct ht_payload *payload,
                                     const struct ht_array_view *view)
{
    struct ht_array_view absolute = *view;
    absolute.region = ht_region_make_absolute(view->region, payload->region);
    return ht_compute_view_statistics(&absolute, payload->array_shape, nullptr).checksum;
}

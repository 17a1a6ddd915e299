/* Locates the chunks of a Zarr array for the chunk store. File i + 1 is file i of `files`. */
#include "io/zarr/reader.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "io/chunk/location_cache.h"
#include "io/util/file.h"

enum { ENTRY_BYTES = 2 * sizeof(uint64_t), CHECKSUM_BYTES = 4 };

/* Opening and closing a file, on a local file system. */
static constexpr double file_seconds = 5e-6;

static void get_file_path(const struct ht_chunk_store *store, uint32_t file_index,
                          char path[PATH_MAX])
{
    const struct ht_zarr_reader *reader = (const struct ht_zarr_reader *)store;
    ht_chunk_grid_format_key(&reader->files, file_index - 1, reader->key_prefix,
                             reader->array->key_separator, path);
}

static bool report_file(const char *path, const char *cause, struct ht_error *err)
{
    ht_record_error(err, HT_FAILED, "cannot read %s: %s", path, cause);
    return false;
}

/* Sets `*bytes` to 0 if the file is absent. */
static bool measure_file(const char *path, int64_t *bytes, struct ht_error *err)
{
    struct stat status;
    *bytes = 0;
    if (stat(path, &status) != 0)
        return (errno == ENOENT && *path) || report_file(path, strerror(errno), err);
    *bytes = status.st_size;
    if (!S_ISREG(status.st_mode))
        return report_file(path, "it is not an ordinary file", err);
    return *bytes > 0 || report_file(path, "the file is empty, so it was truncated", err);
}

static int64_t count_index_entries(const struct ht_zarr_array *array)
{
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++)
        count *= array->file_dims[axis] / array->chunk_dims[axis];
    return count;
}

static int64_t find_index_entry(const struct ht_zarr_array *array, const int64_t *origin)
{
    int64_t entry = 0;
    for (int i = 0; i < array->rank; i++) {
        const int axis = array->index_order[i];
        entry = entry * (array->file_dims[axis] / array->chunk_dims[axis]) +
                origin[axis] % array->file_dims[axis] / array->chunk_dims[axis];
    }
    return entry;
}

struct zarr_shard {
    char path[PATH_MAX];
    int64_t index, bytes;
    struct ht_interval data;    /* the byte range beside the index */
    struct ht_interval entries; /* those that are loaded */
    uint64_t *words;
};

/* Loads at least `shard->entries`; the first time all of them, to check them. */
static bool load_index(const struct ht_zarr_reader *reader, struct zarr_shard *shard,
                       struct ht_error *err)
{
    const struct ht_zarr_array *array = reader->array;
    const int64_t entry_count = count_index_entries(array);
    const int64_t index_bytes =
        entry_count * ENTRY_BYTES + (array->has_index_checksum ? CHECKSUM_BYTES : 0);
    shard->data =
        (struct ht_interval){array->is_index_first ? index_bytes : 0, shard->bytes - index_bytes};
    if (shard->data.count < 0)
        return report_file(shard->path, "the file is truncated: it is shorter than its index", err);
    uint8_t *validated = &reader->validated_indexes[shard->index / 8];
    const bool should_validate =
        array->has_index_checksum &&
        !(__atomic_load_n(validated, __ATOMIC_RELAXED) >> shard->index % 8 & 1);
    if (should_validate)
        shard->entries = (struct ht_interval){0, entry_count};
    const int64_t bytes = should_validate ? index_bytes : shard->entries.count * ENTRY_BYTES;
    const int64_t offset =
        (array->is_index_first ? 0 : shard->data.count) + shard->entries.start * ENTRY_BYTES;
    shard->words = malloc((size_t)bytes);
    struct ht_file file = {.fd = open(shard->path, O_RDONLY | O_CLOEXEC)};
    const bool is_read = (shard->words && file.fd >= 0 &&
                          ht_file_read(&file, offset, shard->words, (size_t)bytes) == bytes) ||
                         report_file(shard->path, strerror(errno), err);
    ht_file_close_unchecked(&file);
    if (!is_read || !should_validate)
        return is_read;
    if (ht_compute_crc32c(shard->words, (size_t)(bytes - CHECKSUM_BYTES)) !=
        ht_load_little_endian((const uint8_t *)(shard->words + 2 * entry_count), CHECKSUM_BYTES))
        return report_file(shard->path,
                           "the checksum of its index is wrong; the file is truncated or damaged",
                           err);
    __atomic_fetch_or(validated, 1 << shard->index % 8, __ATOMIC_RELAXED);
    return true;
}

static bool read_entry(const struct ht_zarr_array *array, const struct zarr_shard *shard,
                       int64_t entry, struct ht_chunk_location *location, struct ht_error *err)
{
    const uint64_t *words = shard->words + 2 * (entry - shard->entries.start);
    const uint64_t offset = array->is_index_big_endian ? be64toh(words[0]) : le64toh(words[0]);
    const uint64_t bytes = array->is_index_big_endian ? be64toh(words[1]) : le64toh(words[1]);
    const uint64_t end = (uint64_t)ht_interval_get_end(shard->data);
    if (offset == ht_zarr_absent && bytes == ht_zarr_absent)
        return true;
    if (bytes == 0 || offset < (uint64_t)shard->data.start || offset > end || bytes > end - offset)
        return report_file(shard->path,
                           "its index points outside its data; the file is truncated or damaged",
                           err);
    location->offset = (int64_t)offset;
    location->byte_count = bytes;
    return true;
}

/* Fills those of `count` locations that are in the file of the first, and sets their entries to -1.
 */
static bool locate_in_file(const struct ht_zarr_reader *reader, struct ht_chunk_location *locations,
                           int64_t *entries, int64_t count, struct ht_error *err)
{
    const uint32_t file_index = locations->file_index;
    struct zarr_shard shard;
    shard.index = file_index - 1;
    shard.words = nullptr;
    get_file_path(&reader->store, file_index, shard.path);
    bool succeeded = measure_file(shard.path, &shard.bytes, err);
    if (!reader->array->is_sharded) {
        locations->byte_count = (size_t)shard.bytes;
        return succeeded;
    }
    int64_t first = *entries, last = *entries;
    for (int64_t i = 0; i < count; i++) {
        first = locations[i].file_index == file_index ? ht_min(first, entries[i]) : first;
        last = locations[i].file_index == file_index ? ht_max(last, entries[i]) : last;
    }
    shard.entries = (struct ht_interval){first, last - first + 1};
    succeeded = succeeded && (shard.bytes == 0 || load_index(reader, &shard, err));
    for (int64_t i = 0; succeeded && i < count; i++) {
        if (locations[i].file_index != file_index)
            continue;
        succeeded =
            !shard.words || read_entry(reader->array, &shard, entries[i], &locations[i], err);
        entries[i] = -1;
    }
    free(shard.words);
    return succeeded;
}

static bool locate_chunks(const struct ht_chunk_store *store, struct ht_interval indices,
                          struct ht_chunk_location *locations, struct ht_error *err)
{
    const struct ht_zarr_reader *reader = (const struct ht_zarr_reader *)store;
    int64_t entries[HT_PAGE_CHUNKS];
    for (int64_t i = 0; i < indices.count; i++) {
        int64_t origin[HT_MAX_RANK];
        ht_chunk_grid_get_origin(&store->grid, indices.start + i, origin);
        locations[i] = (struct ht_chunk_location){
            .file_index = (uint32_t)ht_chunk_grid_get_index(&reader->files, origin) + 1};
        entries[i] = find_index_entry(reader->array, origin);
    }
    for (int64_t i = 0; i < indices.count; i++)
        if (entries[i] >= 0 &&
            !locate_in_file(reader, locations + i, entries + i, indices.count - i, err))
            return false;
    return true;
}

int ht_zarr_reader_init(struct ht_zarr_reader *reader, const struct ht_zarr_array *array,
                        const struct ht_layout *layout, const char *directory, const char *label,
                        struct ht_error *err)
{
    const size_t chunk_bytes = ht_zarr_array_get_chunk_bytes(array);
    const size_t index_bytes = (size_t)count_index_entries(array) * ENTRY_BYTES;
    *reader = (struct ht_zarr_reader){
        .store = {.label = label,
                  .layout = layout,
                  .dtype = array->dtype,
                  .element_format.is_byte_swapped =
                      array->is_big_endian && array->element_bytes > 1,
                  .fill_element = array->fill_element,
                  .get_file_path = get_file_path,
                  .chunk_shape = array->chunk_dims,
                  .chunk_bytes = chunk_bytes,
                  .codecs = &array->codecs,
                  .locate_chunks = locate_chunks,
                  .read_reference = ht_zarr_read_reference,
                  .reference_read_bytes =
                      index_bytes + chunk_bytes * (size_t)(1 + ht_codec_chain_count_decoder_buffers(
                                                                   &array->codecs))},
        .array = array,
        .directory = directory};
    ht_chunk_grid_init_c_order(&reader->files, layout, array->file_dims);
    reader->validated_indexes =
        calloc((size_t)ht_chunk_grid_count_chunks(&reader->files) / 8 + 1, 1);
    if (asprintf(&reader->key_prefix, "%s/%s", directory, array->key_prefix) < 0)
        reader->key_prefix = nullptr;
    if (!reader->validated_indexes || !reader->key_prefix)
        return ht_fail_out_of_memory(err);
    ht_store_group_add(&reader->group, &reader->store);
    const int status = ht_chunk_store_init(&reader->store, err);
    reader->store.costs.element_seconds +=
        file_seconds * (double)array->element_bytes / (double)chunk_bytes;
    return status == HT_OK ? ht_store_group_start(&reader->group, err) : status;
}

void ht_zarr_reader_release(struct ht_zarr_reader *reader)
{
    ht_chunk_store_release(&reader->store);
    ht_store_group_release(&reader->group);
    free(reader->validated_indexes);
    free(reader->key_prefix);
}

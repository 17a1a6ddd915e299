#include "io/checkpoint/import.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "io/chunk/append.h"
#include "io/chunk/block_grid.h"
#include "io/chunk/contiguous.h"
#include "io/util/checksum.h"
#include "kernels/core/threads.h"

/* Data moves through one buffer per thread, however large a chunk or a band is. A thread may also
 * have a mapped window, and a second buffer in which contiguous elements are transposed. */
enum {
    BUFFER_BYTES = HT_MAX_CONTIGUOUS_BLOCK_BYTES,
    THREAD_BYTES = 2 * BUFFER_BYTES + HT_WINDOW_RESIDENT_BYTES
};

struct transfer {
    const struct ht_payload *source;
    struct ht_payload *destination; /* nullptr to validate only */
    char **buffers;                 /* by thread number; allocated on first use */
    struct ht_error *err;
};

int ht_limit_import_threads(int thread_count, size_t memory_bytes)
{
    return memory_bytes ? (int)ht_clamp((int64_t)(memory_bytes / THREAD_BYTES), 1, thread_count)
                        : thread_count;
}

/* Returns nullptr once the import has failed or been stopped. */
static char *get_thread_buffer(const struct transfer *transfer)
{
    char **buffer = &transfer->buffers[omp_get_thread_num()];
    if (!*buffer)
        *buffer = malloc(BUFFER_BYTES);
    if (!*buffer)
        (void)ht_fail_out_of_memory(transfer->err);
    return ht_get_status(transfer->err) == HT_OK ? *buffer : nullptr;
}

static struct ht_region translate_region(struct ht_region region, const struct ht_payload *source,
                                         const struct ht_payload *destination)
{
    return ht_region_make_relative(ht_region_make_absolute(region, source->region),
                                   destination->region);
}

/* The last part is validated before it is copied, so a damaged chunk of one part adds nothing to
 * the destination. */
static bool transfer_chunk(const struct transfer *transfer, struct ht_stored_block *block)
{
    const int64_t source_offset = block->offset;
    XXH3_state_t *state = XXH3_createState();
    if (!state)
        (void)ht_fail_out_of_memory(transfer->err);
    bool is_intact =
        state && XXH3_64bits_reset(state) == XXH_OK && block->bytes > 0 &&
        (size_t)block->bytes <= ht_get_max_encoded_chunk_bytes(&transfer->source->storage);
    for (int64_t offset = 0; is_intact && offset < block->bytes; offset += BUFFER_BYTES) {
        const int64_t bytes = ht_min(BUFFER_BYTES, block->bytes - offset);
        char *buffer = get_thread_buffer(transfer);
        is_intact = buffer &&
                    ht_payload_read(transfer->source, block->region, source_offset + offset, buffer,
                                    bytes) &&
                    XXH3_64bits_update(state, buffer, (size_t)bytes) == XXH_OK &&
                    (offset + bytes < block->bytes || XXH3_64bits_digest(state) == block->checksum);
        if (!is_intact || !transfer->destination)
            continue;
        const struct ht_region region =
            translate_region(block->region, transfer->source, transfer->destination);
        if (offset == 0)
            block->offset = ht_payload_allocate(transfer->destination, region, block->bytes);
        is_intact = ht_payload_write(transfer->destination, region, block->offset + offset, buffer,
                                     bytes, transfer->err) == HT_OK;
    }
    XXH3_freeState(state);
    return is_intact;
}

/* Transfers one block of a contiguous record, and adds its checksum to `*checksum` atomically. */
static bool transfer_elements(const struct transfer *transfer, enum ht_record_kind kind,
                              struct ht_region region, uint64_t *checksum)
{
    const struct ht_payload *source = transfer->source;
    const enum ht_dtype dtype = source->storage.dtype;
    struct ht_error read_error = {}; /* unreadable data counts as damaged */
    struct ht_interval range;
    const bool is_mapped = ht_contiguous_is_mapped(source, region, &range);
    char *buffer = get_thread_buffer(transfer);
    struct ht_array_view view =
        ht_view_make_dense(is_mapped ? source->file.map + range.start : buffer, dtype, region);
    bool succeeded =
        buffer && (is_mapped ? ht_file_populate_pages(&source->file, range.start, range.count,
                                                      false, &read_error)
                             : ht_contiguous_read(source, &view, &read_error)) == HT_OK;
    if (succeeded) {
        const size_t bytes = (size_t)ht_region_count_elements(region) * ht_dtype_get_size(dtype);
        const uint64_t term = kind == HT_RECORD_VERSION_1
                                  ? XXH3_64bits(view.data, bytes)
                                  : ht_payload_compute_checksum(source, &view);
        __atomic_add_fetch(checksum, term, __ATOMIC_RELAXED);
    }
    if (succeeded && transfer->destination) {
        view.region = translate_region(region, source, transfer->destination);
        succeeded = ht_contiguous_write(transfer->destination, &view, transfer->err) == HT_OK;
    }
    if (is_mapped)
        ht_file_release_pages(&source->file, range.start, range.count);
    return succeeded;
}

/* A version 1 record is always one block. */
static bool transfer_contiguous(const struct transfer *transfer,
                                const struct ht_journal_record *record)
{
    const struct ht_block_grid grid =
        ht_block_grid_create(&transfer->source->storage, record->block.region);
    const int64_t count = ht_shape_count_elements(grid.counts);
    uint64_t checksum = 0;
    bool has_failed = false;
#pragma omp taskloop num_tasks(4 * omp_get_num_threads()) shared(grid, checksum, has_failed)
    for (int64_t i = 0; i < count; i++)
        if (!transfer_elements(transfer, record->kind, ht_block_grid_get_region(&grid, i),
                               &checksum))
            __atomic_store_n(&has_failed, true, __ATOMIC_RELAXED);
    return !has_failed &&
           checksum == (record->kind == HT_RECORD_VERSION_1 ? record->block.checksum
                                                            : record->statistics.checksum);
}

static bool has_data(const struct ht_payload *source, const struct ht_journal_record *record)
{
    return !source->storage.is_chunked || record->kind != HT_RECORD_BAND;
}

/* Empties the region of each record that is damaged or, after a stop, was not read. */
static void transfer_records(const struct ht_import *import, struct ht_journal_record *records,
                             size_t count, struct ht_error *err)
{
    const int thread_count = ht_threads_reserve(import->store->thread_count);
    const struct transfer transfer = {
        import->source, import->mode == HT_IMPORT_COPY ? &import->store->payload : nullptr,
        (char **)calloc((size_t)thread_count, sizeof(char *)), err};
    if (!transfer.buffers)
        (void)ht_fail_out_of_memory(err);
#pragma omp parallel for schedule(dynamic) num_threads(thread_count)
    for (size_t i = 0; i < count; i++) {
        struct ht_journal_record *record = &records[i];
        if (has_data(import->source, record) &&
            !(transfer.buffers &&
              (import->source->storage.is_chunked ? transfer_chunk(&transfer, &record->block)
                                                  : transfer_contiguous(&transfer, record))))
            record->block.region = (struct ht_region){};
    }
    for (int i = 0; transfer.buffers && i < thread_count; i++)
        free(transfer.buffers[i]);
    free((void *)transfer.buffers);
}

/* Moves the records that the store lacks to the front, and returns their count. */
static size_t select_records(struct ht_import *import, struct ht_journal_record *records,
                             size_t count)
{
    const struct ht_region bounds =
        ht_region_from_shape(ht_region_get_shape(import->source->region));
    size_t selected_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct ht_region region = ht_region_intersect(records[i].block.region, bounds);
        const struct ht_region required = ht_region_intersect(
            translate_region(region, import->source, &import->store->payload), import->region);
        if (memcmp(&region, &records[i].block.region, sizeof region) != 0)
            import->damaged_count++;
        else if (!ht_journal_contains(&import->store->journal, records[i].kind, required))
            records[selected_count++] = records[i];
    }
    return selected_count;
}

int ht_import_records(struct ht_import *import, struct ht_journal_record *records, size_t count,
                      struct ht_error *err)
{
    struct ht_store *store = import->store;
    count = select_records(import, records, count);
    if (count > 0 && import->mode != HT_IMPORT_TRUST)
        transfer_records(import, records, count, err);
    size_t intact_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct ht_journal_record record = records[i];
        if (ht_region_count_elements(record.block.region) == 0) {
            import->damaged_count++;
            continue;
        }
        import->read_count += import->mode != HT_IMPORT_TRUST && has_data(import->source, &record);
        record.block.region =
            translate_region(record.block.region, import->source, &store->payload);
        if (import->mode == HT_IMPORT_COPY)
            record.block.writer_id = store->payload.writer_id;
        records[intact_count++] = record;
    }
    store->has_new_records |= import->mode == HT_IMPORT_COPY && intact_count > 0;
    ht_journal_add(&store->journal, records, intact_count, err);
    return ht_get_status(err);
}

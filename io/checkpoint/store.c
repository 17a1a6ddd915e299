#include "io/checkpoint/store.h"

#include <omp.h>

#include "io/chunk/block_grid.h"
#include "io/chunk/contiguous.h"

/* One task encodes, writes and records as many small chunks as take about `task_seconds`. */
enum { MAX_TASK_CHUNKS = 256 };
static constexpr double task_seconds = 1.5e-3;

/* One core fills new pages of a file at about 1.5 GB/s. */
static constexpr double file_byte_seconds = 0.7e-9;

static double estimate_byte_seconds(const struct ht_storage_layout *storage)
{
    return file_byte_seconds + ht_codec_chain_estimate_encode_seconds(&storage->codecs);
}

static int64_t count_task_blocks(const struct ht_storage_layout *storage)
{
    if (!storage->is_chunked)
        return 1;
    const int64_t bytes = (int64_t)(task_seconds / estimate_byte_seconds(storage));
    return ht_clamp(bytes / ht_storage_layout_get_block_bytes(storage), 1, MAX_TASK_CHUNKS);
}

struct ht_storage ht_store_estimate_costs(const struct ht_storage_layout *storage)
{
    const int64_t total_bytes = ht_storage_layout_get_total_bytes(storage);
    struct ht_storage costs = {.thread_bytes =
                                   (size_t)ht_min(HT_WINDOW_RESIDENT_BYTES, total_bytes),
                               .element_seconds = estimate_byte_seconds(storage) *
                                                  (double)ht_dtype_get_size(storage->dtype)};
    costs.mapped_page_bytes = storage->is_chunked ? 0 : HT_HUGE_PAGE_BYTES;
    if (storage->is_chunked) {
        const int64_t chunk_bytes = ht_storage_layout_get_block_bytes(storage);
        const int64_t batch_count =
            ht_clamp(total_bytes / chunk_bytes, 1, count_task_blocks(storage));
        costs.thread_bytes +=
            ht_codec_chain_get_encoder_bytes(&storage->codecs, (size_t)chunk_bytes) +
            (size_t)(batch_count - 1) * ht_get_max_encoded_chunk_bytes(storage);
    }
    return costs;
}

/* libgomp runs a whole loop on one thread if it would queue more than 64 tasks per thread. */
static int get_max_task_count(void)
{
    return 4 * omp_get_num_threads();
}

int ht_store_map_region(struct ht_store *store, struct ht_array_view *view, struct ht_error *err)
{
    const struct ht_file *file = &store->payload.file;
    struct ht_mapped_runs runs;
    view->data = nullptr;
    if (!ht_contiguous_map_view(&store->payload, view, &runs))
        return HT_OK;
    const int64_t run_pages = ht_ceil_div(runs.first.count, HT_HUGE_PAGE_BYTES) + 1;
#pragma omp taskloop num_tasks(get_max_task_count())
    for (int64_t i = 0; i < runs.count * run_pages; i++) {
        const struct ht_interval run = {runs.first.start + i / run_pages * runs.stride,
                                        runs.first.count};
        const int64_t page = run.start / HT_HUGE_PAGE_BYTES + i % run_pages;
        const struct ht_interval part = ht_interval_intersect(
            run, (struct ht_interval){page * HT_HUGE_PAGE_BYTES, HT_HUGE_PAGE_BYTES});
        if (part.count > 0 && ht_get_status(err) == HT_OK)
            ht_file_populate_pages(file, part.start, part.count, true, err);
    }
    return ht_get_status(err);
}

int64_t ht_store_prefault(struct ht_store *store, struct ht_region region)
{
    const struct ht_file *file = &store->payload.file;
    struct ht_interval range;
    /* In a resumed run, this would read pages that are already written. */
    if (store->is_resumed || !ht_contiguous_is_mapped(&store->payload, region, &range))
        return 0;
    const int64_t offset =
        __atomic_fetch_add(&store->prefaulted_bytes, HT_HUGE_PAGE_BYTES, __ATOMIC_RELAXED);
    const int64_t bytes = ht_min(range.count - offset, HT_HUGE_PAGE_BYTES);
    if (bytes <= 0)
        return 0;
    /* An ordinary fault, because madvise holds a lock that an initializing GPU driver contends for.
     * It reads nothing from the disk, since the space is only reserved. */
    (void)*(volatile char *)(file->map + range.start + offset);
    ht_file_release_pages(file, range.start + offset, bytes);
    return bytes;
}

static int add_new_records(struct ht_store *store, struct ht_journal_record *records, size_t count,
                           struct ht_error *err)
{
    __atomic_store_n(&store->has_new_records, true, __ATOMIC_RELAXED);
    return ht_journal_add(&store->journal, records, count, err);
}

/* Skips chunks that an earlier run stored, so that the file never has two copies of one. */
static int write_chunks(struct ht_store *store, const struct ht_array_view *view,
                        const struct ht_block_grid *grid, struct ht_interval indices,
                        struct ht_error *err)
{
    struct ht_stored_block blocks[MAX_TASK_CHUNKS];
    struct ht_journal_record records[MAX_TASK_CHUNKS];
    size_t count = 0;
    for (int64_t i = indices.start; i < ht_interval_get_end(indices); i++) {
        const struct ht_region region = ht_block_grid_get_region(grid, i);
        if (!store->is_resumed || !ht_journal_contains(&store->journal, HT_RECORD_CHUNK, region))
            blocks[count++] =
                (struct ht_stored_block){.region = region, .writer_id = store->payload.writer_id};
    }
    if (count == 0)
        return HT_OK;
    struct ht_codec_context *context = ht_codec_pool_acquire(store->codecs);
    const int status = context ? ht_payload_write_chunks(&store->payload, view, context,
                                                         store->observer, blocks, count, err)
                               : ht_fail_out_of_memory(err);
    ht_codec_context_release(context);
    for (size_t i = 0; i < count; i++)
        records[i] = (struct ht_journal_record){.block = blocks[i], .kind = HT_RECORD_CHUNK};
    return status == HT_OK ? add_new_records(store, records, count, err) : status;
}

int ht_store_write_chunk(struct ht_store *store, struct ht_region region, const void *chunk,
                         struct ht_error *err)
{
    struct ht_journal_record record = {.block = {region, store->payload.writer_id},
                                       .kind = HT_RECORD_CHUNK};
    struct ht_codec_context *context = ht_codec_pool_acquire(store->codecs);
    const int status =
        context ? ht_payload_write_chunk(&store->payload, chunk, context, &record.block, err)
                : ht_fail_out_of_memory(err);
    ht_codec_context_release(context);
    return status == HT_OK ? add_new_records(store, &record, 1, err) : status;
}

static int write_blocks(struct ht_store *store, const struct ht_array_view *view,
                        const struct ht_block_grid *grid, struct ht_interval indices,
                        struct ht_error *err)
{
    const struct ht_payload *payload = &store->payload;
    if (ht_get_status(err) != HT_OK)
        return ht_get_status(err);
    if (payload->storage.is_chunked)
        return write_chunks(store, view, grid, indices, err);
    const struct ht_array_view block = ht_view_crop(view, ht_region_get_shape(payload->region),
                                                    ht_block_grid_get_region(grid, indices.start));
    return ht_contiguous_write(payload, &block, err);
}

/* Returns whether every block was written. */
static bool write_band(struct ht_store *store, const struct ht_array_view *view,
                       struct ht_error *err)
{
    const struct ht_block_grid grid = ht_block_grid_create(&store->payload.storage, view->region);
    const int64_t count = ht_shape_count_elements(grid.counts);
    const int64_t step = count_task_blocks(&store->payload.storage);
    bool has_failed = false;
#pragma omp taskloop num_tasks(get_max_task_count()) shared(grid, has_failed)
    for (int64_t first = 0; first < count; first += step) {
        const struct ht_interval indices = {first, ht_min(step, count - first)};
        if (write_blocks(store, view, &grid, indices, err) != HT_OK)
            __atomic_store_n(&has_failed, true, __ATOMIC_RELAXED);
    }
    return !has_failed;
}

int ht_store_write(struct ht_store *store, const struct ht_array_view *view, struct ht_error *err)
{
    const struct ht_payload *payload = &store->payload;
    struct ht_array_view mapped = *view;
    struct ht_mapped_runs runs;
    if (!ht_contiguous_map_view(payload, &mapped, &runs) || view->data != mapped.data)
        return write_band(store, view, err) ? HT_OK : ht_get_status(err);
    for (int64_t i = 0; i < runs.count; i++) {
        const int64_t start = runs.first.start + i * runs.stride;
        ht_file_release_pages(&payload->file, start, runs.first.count);
        ht_file_mark_written(&payload->file, start, runs.first.count);
    }
    return HT_OK;
}

int ht_store_commit_band(struct ht_store *store, struct ht_region band,
                         const struct ht_band_statistics *statistics, struct ht_error *err)
{
    struct ht_journal_record record = {
        .block = {.region = band, .writer_id = store->payload.writer_id},
        .kind = HT_RECORD_BAND,
        .statistics = *statistics};
    return add_new_records(store, &record, 1, err);
}

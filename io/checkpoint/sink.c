/* An array of an output as a sink, in the coordinates of the whole array. */
#include <string.h>

#include "io/checkpoint/writer.h"

static struct ht_store *get_store(struct ht_sink *sink)
{
    return &ht_output_get_writer((struct ht_output *)sink)->store;
}

/* Returns the first part of `frames` that lies within one volume or consists of whole volumes. */
static struct ht_interval align_to_volumes(struct ht_interval frames, int64_t depth)
{
    if (depth == 0 || frames.start % depth + frames.count <= depth)
        return frames;
    frames.count =
        frames.start % depth ? depth - frames.start % depth : frames.count / depth * depth;
    return frames;
}

static bool find_pending_region(struct ht_sink *sink, struct ht_region band,
                                struct ht_region *pending)
{
    struct ht_store *store = get_store(sink);
    const bool is_found = ht_journal_find_pending(
        &store->journal, ht_region_make_relative(band, store->payload.region), pending);
    *pending = ht_region_make_absolute(*pending, store->payload.region);
    pending->frames = align_to_volumes(pending->frames, store->payload.array_shape.depth);
    return is_found;
}

static int map_region(struct ht_sink *sink, struct ht_array_view *view, struct ht_error *err)
{
    struct ht_store *store = get_store(sink);
    const struct ht_region region = view->region;
    view->region = ht_region_make_relative(region, store->payload.region);
    const int status = ht_store_map_region(store, view, err);
    view->region = region;
    return status;
}

static int64_t prefault_pages(struct ht_sink *sink)
{
    struct ht_store *store = get_store(sink);
    const struct ht_region region = ((struct ht_output *)sink)->region;
    return ht_store_prefault(store, ht_region_make_relative(region, store->payload.region));
}

static int write_band(struct ht_sink *sink, const struct ht_array_view *view, struct ht_error *err)
{
    struct ht_store *store = get_store(sink);
    struct ht_array_view relative = *view;
    relative.region = ht_region_make_relative(view->region, store->payload.region);
    return ht_store_write(store, &relative, err);
}

static int commit_band(struct ht_sink *sink, struct ht_region band,
                       const struct ht_band_statistics *statistics, struct ht_error *err)
{
    struct ht_store *store = get_store(sink);
    return ht_store_commit_band(store, ht_region_make_relative(band, store->payload.region),
                                statistics, err);
}

/* Only one rank may append to each file of a directory. Rank 0 has the levels of a pyramid. */
static struct ht_region choose_own_region(const struct ht_writer *array)
{
    const struct ht_payload *payload = &array->store.payload;
    if (array->level > 0)
        return array->spec.rank.index == 0 ? payload->region : (struct ht_region){};
    struct ht_storage_layout units = payload->storage;
    if (ht_storage_layout_is_directory(&units))
        memcpy(units.block_dims, units.file_dims, sizeof units.block_dims);
    return ht_region_make_absolute(ht_storage_layout_get_slice(&units, array->spec.rank).region,
                                   payload->region);
}

void ht_writer_init_sink(struct ht_writer *array)
{
    const struct ht_storage_layout *whole = &array->whole;
    struct ht_output *output = &array->output;
    output->region = choose_own_region(array);
    output->sink =
        (struct ht_sink){.storage = ht_store_estimate_costs(&array->store.payload.storage),
                         .find_pending_region = find_pending_region,
                         .map_region = whole->is_chunked ? nullptr : map_region,
                         .prefault = prefault_pages,
                         .write = write_band,
                         .commit_band = commit_band};
    output->sink.storage.block_shape = ht_storage_layout_get_block_shape(whole);
    if (whole->is_chunked)
        output->sink.storage.reference_read_bytes =
            (size_t)(array->format->read_back_chunk_count *
                     ht_storage_layout_get_block_bytes(whole));
}

#include "src/api/whole_source.h"

#include <stdlib.h>

#include "scheduler/resources.h"

static size_t get_block_bytes(const struct ht_whole_source *whole)
{
    return (size_t)ht_shape_count_elements(whole->block) *
           ht_dtype_get_size(whole->source.encoding.dtype);
}

static bool is_one_block(const struct ht_whole_source *whole)
{
    return ht_shape_count_elements(whole->block) == ht_shape_count_elements(whole->source.shape);
}

/* Blocks restart at each volume. */
static struct ht_region get_block(const struct ht_whole_source *whole, int64_t index)
{
    struct ht_region region;
    for (int axis = HT_COLS; axis >= HT_FRAMES; axis--) {
        const int64_t period = ht_shape_get_period(whole->source.shape, axis);
        const int64_t length = HT_ALONG(whole->block, axis), count = ht_ceil_div(period, length);
        const struct ht_interval interval = {axis == HT_FRAMES ? index / count * period : 0,
                                             period};
        HT_ALONG(region, axis) = ht_interval_get_block(interval, length, index % count);
        index /= count;
    }
    return region;
}

static int write_file(struct ht_whole_source *whole, const struct ht_resources *resources,
                      struct ht_error *err)
{
    struct ht_source *original = whole->original;
    const struct ht_shape shape = original->shape;
    const struct ht_tiling tiling = {original->encoding.dtype, ht_region_from_shape(shape),
                                     ht_shape_get_period(shape, HT_FRAMES), whole->block,
                                     whole->block};
    void *buffer = malloc(get_block_bytes(whole));
    int status = buffer ? ht_tile_file_create(&whole->file, resources->output_file, tiling, err)
                        : ht_fail_out_of_memory(err);
    for (int64_t index = 0; status == HT_OK; index++) {
        const struct ht_array_view view =
            ht_view_make_dense(buffer, tiling.dtype, get_block(whole, index));
        if (view.region.frames.start >= shape.frames)
            break;
        status = original->prepare(original, view.region, resources, err);
        if (status == HT_OK)
            status = original->read(original, &view, err);
        if (status == HT_OK)
            status = ht_tile_file_transfer(&whole->file, &view, true, err);
    }
    free(buffer);
    return status;
}

static int prepare_whole(struct ht_source *source, struct ht_region,
                         const struct ht_resources *resources, struct ht_error *err)
{
    struct ht_whole_source *whole = (struct ht_whole_source *)source;
    struct ht_source *original = whole->original;
    if (whole->is_prepared)
        return HT_OK;
    if (!resources->output_file)
        whole->block = source->shape;
    const struct ht_region first =
        is_one_block(whole) ? ht_region_from_shape(source->shape) : get_block(whole, 0);
    const int status = is_one_block(whole) || resources->dry_run_plan
                           ? original->prepare(original, first, resources, err)
                           : write_file(whole, resources, err);
    whole->is_prepared = status == HT_OK && !resources->dry_run_plan;
    return status;
}

static int read_region(struct ht_source *source, const struct ht_array_view *into,
                       struct ht_error *err)
{
    const struct ht_whole_source *whole = (struct ht_whole_source *)source;
    return is_one_block(whole) ? whole->original->read(whole->original, into, err)
                               : ht_tile_file_transfer(&whole->file, into, false, err);
}

static int read_reference_region(struct ht_source *source, const struct ht_array_view *into,
                                 struct ht_error *err)
{
    struct ht_source *original = ((struct ht_whole_source *)source)->original;
    return original->read_reference(original, into, err);
}

void ht_whole_source_init(struct ht_whole_source *whole, struct ht_source *original,
                          size_t max_bytes)
{
    *whole = (struct ht_whole_source){
        .source = *original, .original = original, .block = original->shape, .file.file.fd = -1};
    struct ht_source *source = &whole->source;
    source->prepare = prepare_whole;
    source->read = read_region;
    source->read_reference = read_reference_region;
    source->storage.prepared_element_bytes = 0;
    if (get_block_bytes(whole) > max_bytes) {
        whole->block.frames = ht_shape_get_period(source->shape, HT_FRAMES);
        for (int axis = HT_FRAMES; axis <= HT_COLS; axis++)
            while (HT_ALONG(whole->block, axis) > 1 && 2 * get_block_bytes(whole) > max_bytes)
                HT_ALONG(whole->block, axis) = ht_ceil_div(HT_ALONG(whole->block, axis), 2);
        source->storage.fixed_bytes += get_block_bytes(whole); /* the buffer of write_file */
        source->storage.thread_bytes += HT_TILE_FILE_THREAD_BYTES;
    }
    source->storage.fixed_bytes += get_block_bytes(whole);
}

void ht_whole_source_release(struct ht_whole_source *whole)
{
    ht_tile_file_close(&whole->file);
}

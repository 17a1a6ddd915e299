#include "io/chunk/block_grid.h"

/* Extends the block along the file's innermost axes first. */
static struct ht_shape choose_contiguous_shape(const struct ht_storage_layout *storage,
                                               struct ht_shape band)
{
    const struct ht_layout *layout = &storage->layout;
    const int frames = ht_find_frame_axis(layout, true);
    int64_t capacity = HT_MAX_CONTIGUOUS_BLOCK_BYTES / (int64_t)ht_dtype_get_size(storage->dtype);
    struct ht_shape size = {1, 1, 1};
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        if (axis == layout->col_axis)
            capacity /= size.cols = ht_min(band.cols, capacity);
        else if (axis == layout->row_axis)
            capacity /= size.rows = ht_min(band.rows, capacity);
        else if (axis == frames)
            capacity /= size.frames = ht_min(band.frames, capacity);
    }
    return size;
}

static int64_t find_chunk(const struct ht_block_grid *grid, struct ht_region region)
{
    struct ht_hyperslab chunk;
    ht_storage_layout_locate_chunk(grid->storage, region, &chunk);
    return ht_chunk_grid_get_index(&grid->chunks, chunk.start);
}

static void count_chunk_frames(struct ht_block_grid *grid)
{
    const struct ht_layout *layout = &grid->storage->layout;
    ht_chunk_grid_init(&grid->chunks, layout, grid->storage->block_dims);
    grid->frame_chunk_count = grid->chunks.counts[layout->col_axis] *
                              (layout->row_axis < 0 ? 1 : grid->chunks.counts[layout->row_axis]);
    struct ht_region last = grid->band;
    last.frames.start += last.frames.count - 1;
    grid->first_chunk = find_chunk(grid, grid->band);
    grid->counts.frames =
        (find_chunk(grid, last) - grid->first_chunk) / grid->frame_chunk_count + 1;
}

struct ht_block_grid ht_block_grid_create(const struct ht_storage_layout *storage,
                                          struct ht_region band)
{
    struct ht_block_grid grid = {.band = band, .storage = storage->is_chunked ? storage : nullptr};
    if (ht_region_count_elements(band) == 0)
        return grid;
    grid.size = storage->is_chunked ? ht_storage_layout_get_block_shape(storage)
                                    : choose_contiguous_shape(storage, ht_region_get_shape(band));
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        HT_ALONG(grid.counts, axis) =
            ht_ceil_div(HT_ALONG(band, axis).count, HT_ALONG(grid.size, axis));
    if (storage->is_chunked)
        count_chunk_frames(&grid);
    return grid;
}

struct ht_region ht_block_grid_get_region(const struct ht_block_grid *grid, int64_t index)
{
    const int64_t line = index / grid->counts.cols, layer = line / grid->counts.rows;
    struct ht_region region = {
        ht_interval_get_block(grid->band.frames, grid->size.frames, layer),
        ht_interval_get_block(grid->band.rows, grid->size.rows, line % grid->counts.rows),
        ht_interval_get_block(grid->band.cols, grid->size.cols, index % grid->counts.cols)};
    if (grid->storage) {
        int64_t origin[HT_MAX_RANK];
        ht_chunk_grid_get_origin(&grid->chunks, grid->first_chunk + layer * grid->frame_chunk_count,
                                 origin);
        region.frames = ht_storage_layout_get_chunk_region(grid->storage, origin).frames;
    }
    return region;
}

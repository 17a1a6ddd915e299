#include "io/chunk/grid.h"

#include <inttypes.h>
#include <stdio.h>

void ht_chunk_grid_init(struct ht_chunk_grid *grid, const struct ht_layout *layout,
                        const int64_t *chunk_shape)
{
    int ordered_count = 0;
    grid->rank = layout->rank;
    grid->axes[ordered_count++] = layout->col_axis;
    if (layout->row_axis >= 0)
        grid->axes[ordered_count++] = layout->row_axis;
    int frame_axes[HT_MAX_RANK];
    for (int i = 0, count = ht_layout_get_frame_axes(layout, frame_axes); i < count; i++)
        grid->axes[ordered_count++] = frame_axes[i];
    for (int axis = 0; axis < layout->rank; axis++) {
        grid->chunk_shape[axis] = chunk_shape[axis];
        grid->counts[axis] = ht_ceil_div(layout->dims[axis], chunk_shape[axis]);
    }
}

void ht_chunk_grid_init_c_order(struct ht_chunk_grid *grid, const struct ht_layout *layout,
                                const int64_t *chunk_shape)
{
    ht_chunk_grid_init(grid, layout, chunk_shape);
    for (int i = 0; i < layout->rank; i++)
        grid->axes[i] = layout->rank - 1 - i;
}

int64_t ht_chunk_grid_get_index(const struct ht_chunk_grid *grid, const int64_t *coordinates)
{
    int64_t index = 0;
    for (int i = grid->rank - 1; i >= 0; i--) {
        const int axis = grid->axes[i];
        index = index * grid->counts[axis] + coordinates[axis] / grid->chunk_shape[axis];
    }
    return index;
}

void ht_chunk_grid_get_origin(const struct ht_chunk_grid *grid, int64_t index, int64_t *origin)
{
    for (int i = 0; i < grid->rank; i++) {
        const int axis = grid->axes[i];
        origin[axis] = index % grid->counts[axis] * grid->chunk_shape[axis];
        index /= grid->counts[axis];
    }
}

void ht_chunk_grid_format_key(const struct ht_chunk_grid *grid, int64_t index, const char *prefix,
                              char separator, char key[PATH_MAX])
{
    int64_t origin[HT_MAX_RANK];
    ht_chunk_grid_get_origin(grid, index, origin);
    int length = snprintf(key, PATH_MAX, "%s", prefix);
    for (int axis = 0; axis < grid->rank && length < PATH_MAX; axis++)
        length += snprintf(key + length, (size_t)(PATH_MAX - length), "%.*s%" PRId64, axis > 0,
                           &separator, origin[axis] / grid->chunk_shape[axis]);
    if (length >= PATH_MAX)
        *key = '\0';
}

int64_t ht_chunk_grid_count_overlaps(const struct ht_chunk_grid *grid,
                                     const struct ht_hyperslab *slab)
{
    int64_t count = 1;
    for (int axis = 0; axis < grid->rank; axis++)
        count *= ht_hyperslab_count_units(slab, axis, grid->chunk_shape[axis]);
    return count;
}

int64_t ht_chunk_grid_get_overlap(const struct ht_chunk_grid *grid, const struct ht_hyperslab *slab,
                                  int64_t overlap_index, struct ht_hyperslab *overlap)
{
    int64_t index = 0, index_stride = 1;
    overlap->data = slab->data;
    for (int i = 0; i < grid->rank; i++) {
        const int axis = grid->axes[i];
        const int64_t length = grid->chunk_shape[axis];
        const int64_t count = ht_hyperslab_count_units(slab, axis, length);
        const int64_t position = slab->start[axis] / length + overlap_index % count;
        const int64_t origin = position * length, start = ht_max(slab->start[axis], origin);
        overlap->start[axis] = start - origin;
        overlap->count[axis] =
            ht_min(slab->start[axis] + slab->count[axis], origin + length) - start;
        overlap->strides[axis] = slab->strides[axis];
        overlap->data += (start - slab->start[axis]) * slab->strides[axis];
        index += position * index_stride;
        index_stride *= grid->counts[axis];
        overlap_index /= count;
    }
    return index;
}

#include "io/tile_file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "kernels/core/layout.h"

static const char label[] = "the temporary copy of the input";

static const char *get_directory(const char *path, char buffer[PATH_MAX])
{
    snprintf(buffer, PATH_MAX, "%s", path);
    return dirname(buffer);
}

double ht_tile_file_get_free_bytes(const char *neighbor_path)
{
    struct statvfs status;
    if (statvfs(get_directory(neighbor_path, (char[PATH_MAX]){}), &status) != 0)
        return 0;
    return (double)status.f_bavail * (double)status.f_frsize;
}

int ht_tile_file_create(struct ht_tile_file *file, const char *neighbor_path,
                        struct ht_tiling tiling, struct ht_error *err)
{
    const int64_t element_bytes = (int64_t)ht_dtype_get_size(tiling.dtype);
    tiling.band.frames = ht_min(tiling.band.frames, tiling.volume_frames);
    tiling.tile.frames = ht_min(tiling.tile.frames, tiling.band.frames);
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        while (HT_ALONG(tiling.tile, axis) > 1 &&
               ht_shape_count_elements(tiling.tile) * element_bytes > HT_MAX_TILE_BYTES)
            HT_ALONG(tiling.tile, axis) = ht_ceil_div(HT_ALONG(tiling.tile, axis), 2);
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/.halotile-XXXXXX",
             get_directory(neighbor_path, (char[PATH_MAX]){}));
    *file = (struct ht_tile_file){{.fd = mkostemp(path, O_CLOEXEC), .label = label}, tiling};
    if (file->file.fd < 0 || unlink(path) != 0)
        return ht_file_report_errno(label, "create", err);
    const int64_t bytes = ht_region_count_elements(tiling.region) * element_bytes;
    const int status = ht_file_reserve(&file->file, bytes, err);
    if (status == HT_OK)
        ht_file_map(&file->file, bytes);
    return status;
}

void ht_tile_file_close(struct ht_tile_file *file)
{
    ht_file_close_unchecked(&file->file);
}

/* The band and the tile that contain an index, on one axis. */
struct axis_position {
    struct ht_interval band, tile;
};

static struct axis_position locate_index(const struct ht_tiling *tiling, int axis, int64_t index)
{
    struct ht_interval whole = HT_ALONG(tiling->region, axis);
    if (axis == HT_FRAMES)
        whole = ht_interval_get_block(whole, tiling->volume_frames,
                                      (index - whole.start) / tiling->volume_frames);
    const int64_t band_length = HT_ALONG(tiling->band, axis),
                  tile_length = HT_ALONG(tiling->tile, axis);
    const struct ht_interval band =
        ht_interval_get_block(whole, band_length, (index - whole.start) / band_length);
    return (struct axis_position){
        band, ht_interval_get_block(band, tile_length, (index - band.start) / tile_length)};
}

/* In elements. Boxes that partition `whole` as a grid are stored one after another, in C order. */
static int64_t get_box_offset(struct ht_region whole, struct ht_region box)
{
    return (box.frames.start - whole.frames.start) * whole.rows.count * whole.cols.count +
           box.frames.count * ((box.rows.start - whole.rows.start) * whole.cols.count +
                               box.rows.count * (box.cols.start - whole.cols.start));
}

static void copy_part(const struct ht_array_view *view, struct ht_region part, char *stored,
                      const int64_t *stored_strides, bool is_write)
{
    const int64_t size = (int64_t)ht_dtype_get_size(view->dtype);
    const int64_t counts[] = {part.frames.count, part.rows.count, part.cols.count};
    const int64_t strides[] = {view->frame_stride * size, view->row_stride * size, size};
    char *data = ht_view_crop(view, (struct ht_shape){}, part).data;
    if (is_write)
        ht_copy_strided(3, counts, (size_t)size, stored, stored_strides, data, strides);
    else
        ht_copy_strided(3, counts, (size_t)size, data, strides, stored, stored_strides);
}

/* A write covers the whole tile. */
static void transfer_tile(const struct ht_tile_file *tile_file, const struct ht_array_view *view,
                          struct ht_region band, struct ht_region tile, bool is_write,
                          struct ht_error *err)
{
    const struct ht_file *file = &tile_file->file;
    const struct ht_region part = ht_region_intersect(tile, view->region);
    const int64_t size = (int64_t)ht_dtype_get_size(view->dtype);
    const int64_t strides[] = {tile.rows.count * tile.cols.count * size, tile.cols.count * size,
                               size};
    int64_t offset =
        (get_box_offset(tile_file->tiling.region, band) + get_box_offset(band, tile)) * size;
    int64_t bytes = size;
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        offset += (HT_ALONG(part, axis).start - HT_ALONG(tile, axis).start) * strides[axis];
        bytes += (HT_ALONG(part, axis).count - 1) * strides[axis];
    }
    if (file->map) {
        if (ht_file_populate_pages(file, offset, bytes, is_write, err) == HT_OK)
            copy_part(view, part, file->map + offset, strides, is_write);
        ht_file_release_pages(file, offset, bytes);
        return;
    }
    char *buffer = malloc((size_t)bytes);
    errno = ENODATA;
    if (!buffer)
        (void)ht_fail_out_of_memory(err);
    else if (!is_write && ht_file_read(file, offset, buffer, (size_t)bytes) != bytes)
        ht_file_report_errno(label, "read", err);
    else
        copy_part(view, part, buffer, strides, is_write);
    if (buffer && is_write)
        ht_file_write(file, offset, buffer, (size_t)bytes, err);
    free(buffer);
}

/* Visits the tiles along `axis` and the later axes. */
static void transfer_tiles(const struct ht_tile_file *file, const struct ht_array_view *view,
                           int axis, struct ht_region band, struct ht_region tile, bool is_write,
                           struct ht_error *err)
{
    const struct ht_interval interval = HT_ALONG(view->region, axis);
    for (int64_t index = interval.start;
         index < ht_interval_get_end(interval) && !ht_get_status(err);) {
        const struct axis_position position = locate_index(&file->tiling, axis, index);
        HT_ALONG(band, axis) = position.band;
        HT_ALONG(tile, axis) = position.tile;
        index = ht_interval_get_end(position.tile);
        if (axis < HT_COLS) {
            transfer_tiles(file, view, axis + 1, band, tile, is_write, err);
        } else {
#pragma omp task firstprivate(file, view, band, tile, is_write, err)
            transfer_tile(file, view, band, tile, is_write, err);
        }
    }
}

int ht_tile_file_transfer(const struct ht_tile_file *file, const struct ht_array_view *view,
                          bool is_write, struct ht_error *err)
{
#pragma omp taskgroup
    transfer_tiles(file, view, HT_FRAMES, view->region, view->region, is_write, err);
    return ht_get_status(err);
}

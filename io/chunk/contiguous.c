#include "io/chunk/contiguous.h"

#include <errno.h>
#include <stdlib.h>

enum {
    WINDOW_BYTES = HT_HUGE_PAGE_BYTES,
    /* Mapping a huge page costs about as much as a pwrite of this size. */
    MIN_MAPPED_BYTES = 64 << 10,
    /* For shorter runs, the system calls cost more than the bytes. */
    LONG_RUN_BYTES = 4 << 10,
    /* Shorter runs are computed in a buffer, and copied. */
    MIN_VIEW_RUN_BYTES = 32 << 10
};

/* A hyperslab being read or written. It is split along its outermost axes until each part can be
 * transferred in one step. */
struct transfer {
    const struct ht_file *file;
    bool is_write;
    int rank;
    int64_t element_bytes;
    int64_t file_strides[HT_MAX_RANK];
    struct ht_hyperslab hyperslab;
    struct ht_error *err;
};

/* The distance from the hyperslab's first byte in the file to its last, including gaps. */
static int64_t get_extent_bytes(const struct transfer *transfer)
{
    int64_t bytes = transfer->element_bytes;
    for (int axis = 0; axis < transfer->rank; axis++)
        bytes += (transfer->hyperslab.count[axis] - 1) * transfer->file_strides[axis];
    return bytes;
}

static int64_t get_data_bytes(const struct transfer *transfer)
{
    int64_t bytes = transfer->element_bytes;
    for (int axis = 0; axis < transfer->rank; axis++)
        bytes *= transfer->hyperslab.count[axis];
    return bytes;
}

/* The length of each contiguous byte range of the hyperslab in the file. */
static int64_t get_run_bytes(const struct transfer *transfer)
{
    int64_t bytes = transfer->element_bytes;
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): rank is at most HT_MAX_RANK */
    for (int axis = transfer->rank - 1; axis >= 0 && transfer->file_strides[axis] == bytes; axis--)
        bytes *= transfer->hyperslab.count[axis];
    return bytes;
}

static bool has_file_order(const struct transfer *transfer)
{
    for (int axis = 0; axis < transfer->rank; axis++)
        if (transfer->hyperslab.count[axis] > 1 &&
            transfer->hyperslab.strides[axis] != transfer->file_strides[axis])
            return false;
    return true;
}

static void copy_elements(const struct transfer *transfer, char *stored, char *data)
{
    const struct ht_hyperslab *hyperslab = &transfer->hyperslab;
    const size_t element_bytes = (size_t)transfer->element_bytes;
    if (transfer->is_write)
        ht_copy_strided(transfer->rank, hyperslab->count, element_bytes, stored,
                        transfer->file_strides, data, hyperslab->strides);
    else
        ht_copy_strided(transfer->rank, hyperslab->count, element_bytes, data, hyperslab->strides,
                        stored, transfer->file_strides);
}

static int transfer_mapped(const struct transfer *transfer, int64_t offset, char *data)
{
    const struct ht_file *file = transfer->file;
    const int64_t extent_bytes = get_extent_bytes(transfer);
    const int status =
        ht_file_populate_pages(file, offset, extent_bytes, transfer->is_write, transfer->err);
    if (status == HT_OK)
        copy_elements(transfer, file->map + offset, data);
    ht_file_release_pages(file, offset, extent_bytes);
    /* A window with gaps may be counted in the wrong block, which only affects when writeback
     * starts. */
    if (transfer->is_write)
        ht_file_mark_written(file, offset, get_data_bytes(transfer));
    return status;
}

static int transfer_bytes(const struct transfer *transfer, int64_t offset, char *data,
                          int64_t bytes)
{
    const struct ht_file *file = transfer->file;
    if (transfer->is_write) {
        const int status = ht_file_write(file, offset, data, (size_t)bytes, transfer->err);
        ht_file_mark_written(file, offset, bytes);
        return status;
    }
    errno = ENODATA;
    if (ht_file_read(file, offset, data, (size_t)bytes) != bytes)
        return ht_file_report_errno(file->label, "read", transfer->err);
    return HT_OK;
}

/* Requires a hyperslab that is contiguous in the file. */
static int transfer_run(const struct transfer *transfer, int64_t offset, char *data)
{
    const int64_t bytes = get_data_bytes(transfer);
    if (has_file_order(transfer))
        return transfer_bytes(transfer, offset, data, bytes);
    char *stored = malloc((size_t)bytes);
    if (!stored)
        return ht_fail_out_of_memory(transfer->err);
    if (transfer->is_write)
        copy_elements(transfer, stored, data);
    const int status = transfer_bytes(transfer, offset, stored, bytes);
    if (status == HT_OK && !transfer->is_write)
        copy_elements(transfer, stored, data);
    free(stored);
    return status;
}

static int transfer_hyperslab(struct transfer *transfer, int64_t offset, char *data);

/* Splits the outermost axis longer than 1: into windows if the hyperslab spans several, else into
 * single indices. */
static int transfer_in_parts(struct transfer *transfer, int64_t offset, char *data)
{
    int axis = 0;
    while (transfer->hyperslab.count[axis] == 1)
        axis++;
    const int64_t count = transfer->hyperslab.count[axis], stride = transfer->file_strides[axis];
    const int64_t step =
        get_extent_bytes(transfer) > WINDOW_BYTES ? ht_max(1, WINDOW_BYTES / stride) : 1;
    int status = HT_OK;
    for (int64_t i = 0; status == HT_OK && i < count; i += step) {
        transfer->hyperslab.count[axis] = ht_min(step, count - i);
        status = transfer_hyperslab(transfer, offset + i * stride,
                                    data + i * transfer->hyperslab.strides[axis]);
    }
    transfer->hyperslab.count[axis] = count;
    return status;
}

static int transfer_hyperslab(struct transfer *transfer, int64_t offset, char *data)
{
    const int64_t extent_bytes = get_extent_bytes(transfer), data_bytes = get_data_bytes(transfer);
    if (extent_bytes > WINDOW_BYTES)
        return transfer_in_parts(transfer, offset, data);
    const bool has_short_runs =
        data_bytes < extent_bytes && get_run_bytes(transfer) < LONG_RUN_BYTES;
    if (transfer->file->map && (data_bytes >= MIN_MAPPED_BYTES || has_short_runs))
        return transfer_mapped(transfer, offset, data);
    return data_bytes == extent_bytes ? transfer_run(transfer, offset, data)
                                      : transfer_in_parts(transfer, offset, data);
}

/* Selects the view's hyperslab that starts at `*frame`, advances `*frame`, and returns the
 * hyperslab's file offset. */
static int64_t select_next_hyperslab(const struct ht_payload *payload,
                                     const struct ht_array_view *view, int64_t *frame,
                                     struct transfer *transfer)
{
    const struct ht_layout *layout = &payload->storage.layout;
    transfer->file = &payload->file;
    transfer->rank = layout->rank;
    transfer->element_bytes = (int64_t)ht_dtype_get_size(view->dtype);
    ht_compute_dense_strides(layout->rank, layout->dims, ht_dtype_get_size(view->dtype),
                             transfer->file_strides);
    *frame += ht_layout_get_hyperslab(layout, view, *frame, &transfer->hyperslab);
    int64_t offset = payload->start;
    for (int axis = 0; axis < layout->rank; axis++)
        offset += transfer->hyperslab.start[axis] * transfer->file_strides[axis];
    return offset;
}

static int transfer_view(const struct ht_payload *payload, const struct ht_array_view *view,
                         bool is_write, struct ht_error *err)
{
    struct transfer transfer = {.is_write = is_write, .err = err};
    int status = HT_OK;
    for (int64_t frame = 0; status == HT_OK && frame < view->region.frames.count;) {
        const int64_t offset = select_next_hyperslab(payload, view, &frame, &transfer);
        status = transfer_hyperslab(&transfer, offset, transfer.hyperslab.data);
    }
    return status;
}

int ht_contiguous_write(const struct ht_payload *payload, const struct ht_array_view *view,
                        struct ht_error *err)
{
    return transfer_view(payload, view, true, err);
}

int ht_contiguous_read(const struct ht_payload *payload, const struct ht_array_view *view,
                       struct ht_error *err)
{
    return transfer_view(payload, view, false, err);
}

bool ht_contiguous_is_mapped(const struct ht_payload *payload, struct ht_region region,
                             struct ht_interval *range)
{
    if (!payload->file.map || payload->storage.is_chunked || ht_region_count_elements(region) == 0)
        return false;
    const struct ht_array_view dense =
        ht_view_make_dense(payload->file.map, payload->storage.dtype, region);
    struct transfer transfer;
    *range = (struct ht_interval){};
    for (int64_t frame = 0; frame < region.frames.count;
         range->count += get_data_bytes(&transfer)) {
        const int64_t offset = select_next_hyperslab(payload, &dense, &frame, &transfer);
        if (range->count == 0)
            range->start = offset;
        if (offset != ht_interval_get_end(*range) || !has_file_order(&transfer))
            return false;
    }
    return true;
}

bool ht_contiguous_map_view(const struct ht_payload *payload, struct ht_array_view *view,
                            struct ht_mapped_runs *runs)
{
    const struct ht_layout *layout = &payload->storage.layout;
    const struct ht_region region = view->region;
    *runs = (struct ht_mapped_runs){.count = 1};
    if (!ht_contiguous_is_mapped(payload, region, &runs->first)) {
        struct ht_region first_frame = region;
        first_frame.frames.count = 1;
        const int axis = ht_find_frame_axis(layout, true);
        if (axis < 0 ||
            region.frames.start % layout->dims[axis] + region.frames.count > layout->dims[axis] ||
            !ht_contiguous_is_mapped(payload, first_frame, &runs->first) ||
            runs->first.count < MIN_VIEW_RUN_BYTES)
            return false;
        int64_t strides[HT_MAX_RANK];
        ht_compute_dense_strides(layout->rank, layout->dims,
                                 ht_dtype_get_size(payload->storage.dtype), strides);
        runs->count = region.frames.count;
        runs->stride = strides[axis];
    }
    *view =
        ht_view_make_dense(payload->file.map + runs->first.start, payload->storage.dtype, region);
    if (runs->count > 1)
        view->frame_stride = runs->stride / (int64_t)ht_dtype_get_size(view->dtype);
    return true;
}

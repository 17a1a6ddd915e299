#include "io/memory.h"

#include <string.h>

enum { TASK_ELEMENTS = 1 << 18 };

#define GET_ARRAY(pointer, member) \
    ((struct ht_memory_array *)((char *)(pointer) - offsetof(struct ht_memory_array, member)))

static char *get_slab_origin(const struct ht_memory_array *array, const struct ht_hyperslab *slab)
{
    char *origin = array->data;
    for (int axis = 0; axis < array->layout.rank; axis++)
        origin += slab->start[axis] * array->strides[axis];
    return origin;
}

static void copy_serially(const struct ht_memory_array *array, const struct ht_array_view *view,
                          bool is_read)
{
    const int rank = array->layout.rank;
    const size_t element_bytes = ht_dtype_get_size(view->dtype);
    for (int64_t frame = 0; frame < view->region.frames.count;) {
        struct ht_hyperslab slab;
        frame += ht_layout_get_hyperslab(&array->layout, view, frame, &slab);
        char *origin = get_slab_origin(array, &slab);
        if (is_read)
            ht_copy_strided(rank, slab.count, element_bytes, slab.data, slab.strides, origin,
                            array->strides);
        else
            ht_copy_strided(rank, slab.count, element_bytes, origin, array->strides, slab.data,
                            slab.strides);
    }
}

static void copy_in_parallel(const struct ht_memory_array *array, const struct ht_array_view *view,
                             bool is_read)
{
    const struct ht_interval rows = view->region.rows;
    const int64_t task_rows = ht_round_up(
        ht_ceil_div(TASK_ELEMENTS * rows.count, ht_region_count_elements(view->region)), 16);
#pragma omp taskloop grainsize(1)
    for (int64_t row = 0; row < rows.count; row += task_rows) {
        struct ht_region region = view->region;
        region.rows = (struct ht_interval){rows.start + row, ht_min(task_rows, rows.count - row)};
        const struct ht_array_view part = ht_view_crop(view, array->source.shape, region);
        copy_serially(array, &part, is_read);
    }
}

static int read_elements(struct ht_source *source, const struct ht_array_view *view,
                         struct ht_error *error)
{
    copy_in_parallel(GET_ARRAY(source, source), view, true);
    return ht_get_status(error);
}

static int map_region(struct ht_sink *sink, struct ht_array_view *view, struct ht_error *error)
{
    const struct ht_memory_array *array = GET_ARRAY(sink, sink);
    *view = ht_view_crop(&array->view, array->source.shape, view->region);
    return ht_get_status(error);
}

static int write_elements(struct ht_sink *sink, const struct ht_array_view *view,
                          struct ht_error *error)
{
    const struct ht_memory_array *array = GET_ARRAY(sink, sink);
    if (!sink->is_resident ||
        ht_view_crop(&array->view, array->source.shape, view->region).data != view->data)
        copy_in_parallel(array, view, false);
    return ht_get_status(error);
}

/* Creates a view of `frames`. Returns false if no view has the array's strides. */
static bool create_view(const struct ht_memory_array *array, struct ht_interval frames,
                        struct ht_array_view *view)
{
    const struct ht_layout *layout = &array->layout;
    const int64_t element_bytes = (int64_t)ht_dtype_get_size(array->source.encoding.dtype);
    struct ht_region region = ht_region_from_shape(array->source.shape);
    region.frames = frames;
    *view = ht_view_make_dense(array->data, array->source.encoding.dtype, region);
    for (int axis = 0; axis < layout->rank; axis++) {
        if (layout->dims[axis] > 1 && axis == layout->row_axis)
            view->row_stride = array->strides[axis] / element_bytes;
        else if (layout->dims[axis] > 1 && axis != layout->col_axis && frames.count > 1)
            view->frame_stride = array->strides[axis] / element_bytes;
    }
    struct ht_hyperslab slab;
    ht_layout_get_hyperslab(layout, view, 0, &slab);
    view->data = get_slab_origin(array, &slab);
    bool are_strides_equal = (uintptr_t)view->data % (uintptr_t)element_bytes == 0 &&
                             ht_min(view->row_stride, view->frame_stride) >= 0;
    for (int axis = 0; axis < layout->rank; axis++)
        are_strides_equal = are_strides_equal &&
                            (slab.count[axis] == 1 || slab.strides[axis] == array->strides[axis]);
    return are_strides_equal;
}

bool ht_memory_array_get_frame(const struct ht_memory_array *array, int64_t frame,
                               struct ht_array_view *view)
{
    return create_view(array, (struct ht_interval){frame, 1}, view);
}

void ht_memory_array_init(struct ht_memory_array *array, void *data, enum ht_dtype dtype,
                          const struct ht_layout *layout, const int64_t *strides)
{
    const struct ht_storage storage = {.block_shape = {1, 1, 1}};
    *array = (struct ht_memory_array){.source = {.shape = ht_layout_get_shape(layout),
                                                 .encoding = {.dtype = dtype},
                                                 .storage = storage,
                                                 .read = read_elements,
                                                 .read_reference = read_elements},
                                      .sink = {.storage = storage, .write = write_elements},
                                      .layout = *layout,
                                      .data = data};
    if (strides)
        memcpy(array->strides, strides, (size_t)layout->rank * sizeof *strides);
    else
        ht_compute_dense_strides(layout->rank, layout->dims, ht_dtype_get_size(dtype),
                                 array->strides);
    if (!create_view(array, (struct ht_interval){0, array->source.shape.frames}, &array->view)) {
        array->view.data = nullptr;
        return;
    }
    array->source.resident = &array->view;
    array->sink.is_resident = true;
    array->sink.map_region = map_region;
}

static struct ht_interval get_address_range(const struct ht_memory_array *array)
{
    struct ht_interval range = {(int64_t)(intptr_t)array->data,
                                (int64_t)ht_dtype_get_size(array->source.encoding.dtype)};
    for (int axis = 0; axis < array->layout.rank; axis++) {
        const int64_t last_offset = (array->layout.dims[axis] - 1) * array->strides[axis];
        range.start += ht_min(last_offset, 0);
        range.count += ht_max(last_offset, -last_offset);
    }
    return range;
}

bool ht_memory_arrays_overlap(const struct ht_memory_array *a, const struct ht_memory_array *b)
{
    const struct ht_interval first = get_address_range(a), second = get_address_range(b);
    return first.start < ht_interval_get_end(second) && second.start < ht_interval_get_end(first);
}

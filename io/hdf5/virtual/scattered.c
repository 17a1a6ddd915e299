/* Reading a mapping that is irregular, or whose runs are short. For each part of the hyperslab, the
 * bounding hyperslab of the source is read into a buffer, and the elements are gathered from it. */
#include <stdlib.h>

#include "io/hdf5/virtual/mapping.h"

/* Elements that lie in one row of the destination and in one row of the source. */
struct segment {
    char *to;
    int64_t from[HT_MAX_RANK]; /* the source coordinates of the first */
    int64_t count, to_byte_stride, from_stride;
};

struct scattered_read {
    struct ht_mapping_request request;
    size_t element_bytes;
    struct ht_hyperslab *bounds; /* in the source, of the current part; its data is the buffer */
};

typedef void segment_callback(const struct scattered_read *read, const struct segment *segment);

/* `coordinates` are those of the row's first element, which is at `data`. */
static void visit_row(const struct scattered_read *read, const struct ht_hyperslab *slab,
                      int64_t *coordinates, char *data, segment_callback *visit)
{
    const struct ht_virtual_mapping *mapping = read->request.mapping;
    const int last = mapping->to.rank - 1;
    const int64_t end = slab->start[last] + slab->count[last];
    struct ht_selection_run to;
    struct segment segment;
    while (ht_selection_find_next_run(&mapping->to, coordinates, &to) && coordinates[last] < end) {
        const struct ht_selection_run from =
            ht_selection_get_run(&mapping->from, to.position, segment.from);
        segment.to = data + (coordinates[last] - slab->start[last]) * slab->strides[last];
        segment.count =
            ht_min(ht_min(to.count, from.count), ht_ceil_div(end - coordinates[last], to.stride));
        segment.to_byte_stride = to.stride * slab->strides[last];
        segment.from_stride = from.stride;
        visit(read, &segment);
        coordinates[last] += (segment.count - 1) * to.stride + 1;
    }
}

static void visit_rows(const struct scattered_read *read, const struct ht_hyperslab *slab, int axis,
                       int64_t *coordinates, char *data, segment_callback *visit)
{
    const struct ht_virtual_selection *to = &read->request.mapping->to;
    coordinates[axis] = slab->start[axis];
    if (axis == to->rank - 1) {
        visit_row(read, slab, coordinates, data, visit);
        return;
    }
    const struct ht_interval positions =
        ht_strided_intersect(&to->axes[axis], slab->start[axis], slab->count[axis]);
    for (int64_t i = positions.start; i < ht_interval_get_end(positions); i++) {
        coordinates[axis] = ht_strided_get_index(&to->axes[axis], i);
        visit_rows(read, slab, axis + 1, coordinates,
                   data + (coordinates[axis] - slab->start[axis]) * slab->strides[axis], visit);
    }
}

static void extend_bounds(const struct scattered_read *read, const struct segment *segment)
{
    struct ht_hyperslab *bounds = read->bounds;
    const int last = read->request.mapping->from.rank - 1;
    const bool is_first = bounds->count[last] == 0;
    for (int axis = 0; axis <= last; axis++) {
        int64_t start = segment->from[axis];
        int64_t end = start + 1 + (axis == last ? (segment->count - 1) * segment->from_stride : 0);
        if (!is_first) {
            end = ht_max(end, bounds->start[axis] + bounds->count[axis]);
            start = ht_min(start, bounds->start[axis]);
        }
        bounds->start[axis] = start;
        bounds->count[axis] = end - start;
    }
}

static void gather_segment(const struct scattered_read *read, const struct segment *segment)
{
    const struct ht_hyperslab *bounds = read->bounds;
    const int64_t from_byte_stride = segment->from_stride * (int64_t)read->element_bytes;
    const char *from = bounds->data;
    for (int axis = 0; axis < read->request.mapping->from.rank; axis++)
        from += (segment->from[axis] - bounds->start[axis]) * bounds->strides[axis];
    ht_copy_strided(1, &segment->count, read->element_bytes, segment->to, &segment->to_byte_stride,
                    from, &from_byte_stride);
}

static void read_part(const void *context, const struct ht_hyperslab *slab);

static void read_in_parts(const struct scattered_read *read, const struct ht_hyperslab *slab,
                          int64_t max_elements)
{
    const struct ht_chunk_store *target = read->request.target;
    const struct ht_hyperslab_visitor visitor = {
        target->layout->rank, target->costs.access_shape, max_elements, read_part, read,
        read->request.error};
    ht_hyperslab_subdivide(&visitor, slab);
}

static int64_t get_buffer_capacity(const struct scattered_read *read)
{
    return HT_MAPPING_STAGING_BYTES / (int64_t)read->element_bytes;
}

static void read_part(const void *context, const struct ht_hyperslab *slab)
{
    const struct scattered_read *read = context;
    const struct ht_virtual_mapping *mapping = read->request.mapping;
    const int rank = mapping->from.rank;
    struct ht_hyperslab *bounds = read->bounds;
    int64_t coordinates[HT_MAX_RANK];
    bounds->count[rank - 1] = 0;
    visit_rows(read, slab, 0, coordinates, slab->data, extend_bounds);
    if (bounds->count[rank - 1] == 0)
        return;
    if (ht_compute_product(rank, bounds->count) > get_buffer_capacity(read)) {
        read_in_parts(read, slab, ht_compute_product(mapping->to.rank, slab->count) - 1);
        return;
    }
    ht_compute_dense_strides(rank, bounds->count, read->element_bytes, bounds->strides);
    ht_mapping_read_source(&read->request, bounds);
    visit_rows(read, slab, 0, coordinates, slab->data, gather_segment);
}

void ht_mapping_read_scattered(const struct ht_mapping_request *request,
                               const struct ht_hyperslab *slab)
{
    struct ht_hyperslab bounds = {.data = malloc(HT_MAPPING_STAGING_BYTES)};
    const struct scattered_read read = {*request, ht_dtype_get_size(request->target->dtype),
                                        &bounds};
    if (bounds.data)
        read_in_parts(&read, slab, get_buffer_capacity(&read));
    else
        (void)ht_fail_out_of_memory(request->error);
    free(bounds.data);
}

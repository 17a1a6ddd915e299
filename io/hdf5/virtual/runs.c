/* Reading a mapping directly to its destination, in the largest parts that are hyperslabs of both
 * the virtual dataset and the source. */
#include "io/hdf5/virtual/mapping.h"

/* Sets one axis of `source_slab` to the longest run at the start of `positions`, and returns its
 * length. For the outermost paired axis, `position` also counts over the preceding axes, and so
 * determines their start. */
static int64_t select_run(const struct ht_virtual_mapping *mapping, const struct ht_hyperslab *slab,
                          int axis, struct ht_interval positions, int64_t position,
                          struct ht_hyperslab *source_slab)
{
    const int source_axis = mapping->source_axes[axis];
    const struct ht_strided_selection *to = &mapping->to.axes[axis];
    const struct ht_strided_selection *from = &mapping->from.axes[source_axis];
    const int64_t offset = position % from->count;
    int64_t length =
        ht_min(positions.count, ht_min(from->block - offset % from->block, from->count - offset));
    if (to->block > 1)
        length = ht_min(length, to->block - positions.start % to->block);
    source_slab->count[source_axis] = length;
    source_slab->strides[source_axis] = slab->strides[axis] * (to->block > 1 ? 1 : to->stride);
    const int first_axis = axis == mapping->outermost_paired_axis ? 0 : source_axis;
    for (int i = source_axis; i >= first_axis; i--) {
        const struct ht_strided_selection *selection = &mapping->from.axes[i];
        source_slab->start[i] = ht_strided_get_index(selection, position % selection->count);
        position /= selection->count;
    }
    return length;
}

/* The axes before `axis` are fixed: in `source_slab`, and as `outer_position` in C order. */
static void read_from_axis(const struct ht_mapping_request *request,
                           const struct ht_hyperslab *slab, int axis, int64_t outer_position,
                           char *data, struct ht_hyperslab *source_slab)
{
    const struct ht_virtual_mapping *mapping = request->mapping;
    if (axis == mapping->to.rank) {
        source_slab->data = data;
        ht_mapping_read_source(request, source_slab);
        return;
    }
    const struct ht_strided_selection *to = &mapping->to.axes[axis];
    struct ht_interval positions = ht_strided_intersect(to, slab->start[axis], slab->count[axis]);
    while (positions.count > 0 && ht_get_status(request->error) == HT_OK) {
        const int64_t position =
            (axis <= mapping->outermost_paired_axis ? outer_position * to->count : 0) +
            positions.start;
        const int64_t length =
            mapping->source_axes[axis] < 0
                ? 1
                : select_run(mapping, slab, axis, positions, position, source_slab);
        const int64_t offset = ht_strided_get_index(to, positions.start) - slab->start[axis];
        read_from_axis(request, slab, axis + 1, position, data + offset * slab->strides[axis],
                       source_slab);
        positions = (struct ht_interval){positions.start + length, positions.count - length};
    }
}

void ht_mapping_read_runs(const struct ht_mapping_request *request, const struct ht_hyperslab *slab)
{
    const struct ht_virtual_selection *from = &request->mapping->from;
    struct ht_hyperslab source_slab;
    for (int axis = 0; axis < from->rank; axis++) {
        source_slab.start[axis] = from->axes[axis].start;
        source_slab.count[axis] = 1;
        source_slab.strides[axis] = (int64_t)ht_dtype_get_size(request->target->dtype);
    }
    read_from_axis(request, slab, 0, 0, slab->data, &source_slab);
}

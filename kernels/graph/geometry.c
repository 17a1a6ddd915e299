#include "kernels/graph/geometry.h"

#include <inttypes.h>

static int64_t resolve_index(int64_t index, int64_t length)
{
    return ht_clamp(index < 0 ? index + length : index, 0, length);
}

int ht_resolve_slice(const struct ht_graph_spec *spec, const struct ht_layout *input, int axis,
                     struct ht_interval *kept, struct ht_error *err)
{
    const int64_t length = input->dims[axis];
    const int index = axis - (input->rank - spec->slice_count);
    *kept = (struct ht_interval){0, length};
    if (spec->slice_count > input->rank)
        return ht_fail(err, HT_USAGE, "--region has %d slices, but the array has %d ax%s",
                       spec->slice_count, input->rank, input->rank == 1 ? "is" : "es");
    if (index < 0)
        return HT_OK;
    const struct ht_slice *slice = &spec->slices[index];
    kept->start = slice->has_start ? resolve_index(slice->start, length) : 0;
    kept->count = (slice->has_stop ? resolve_index(slice->stop, length) : length) - kept->start;
    if (kept->count > 0)
        return HT_OK;
    return ht_fail(err, HT_USAGE,
                   "--region: slice %d selects no element of axis %d, whose length is %" PRId64,
                   index + 1, axis, length);
}

int ht_compute_geometry(const struct ht_graph_spec *spec, const struct ht_layout *input,
                        struct ht_geometry *geometry, struct ht_error *err)
{
    geometry->layout = *input;
    for (int axis = 0; axis < input->rank; axis++)
        geometry->steps[axis] = 1;
    for (int region_axis = 0; region_axis < HT_AXIS_COUNT; region_axis++) {
        const int index = ht_get_list_index(input->filtered_axes, region_axis);
        const int axis = ht_layout_get_array_axis(input, region_axis);
        /* A block that exceeds the axis holds all of it, so the product need not grow further. */
        for (int i = 0; index >= 0 && i < spec->step_count; i++)
            if (spec->steps[i].kind == HT_STEP_BIN && geometry->steps[axis] < input->dims[axis])
                geometry->steps[axis] *= (int64_t)spec->steps[i].size[index];
    }
    for (int axis = 0; axis < input->rank; axis++) {
        struct ht_interval kept;
        if (ht_resolve_slice(spec, input, axis, &kept, err) != HT_OK)
            return HT_USAGE;
        const int64_t step = geometry->steps[axis];
        geometry->starts[axis] = kept.start - kept.start % step;
        geometry->layout.dims[axis] =
            ht_ceil_div(ht_interval_get_end(kept) - geometry->starts[axis], step);
    }
    return HT_OK;
}

static struct ht_frame_slice get_slice(const struct ht_layout *input,
                                       const struct ht_geometry *geometry, int axis)
{
    if (axis < 0)
        return (struct ht_frame_slice){1, {0, 1}};
    const int64_t step = geometry->steps[axis];
    return (struct ht_frame_slice){ht_ceil_div(input->dims[axis], step),
                                   {geometry->starts[axis] / step, geometry->layout.dims[axis]}};
}

int ht_graph_add_region(struct ht_graph *graph, int input, const struct ht_layout *input_layout,
                        const struct ht_geometry *geometry, struct ht_error *err)
{
    if (ht_get_status(err) != HT_OK ||
        ht_shape_count_elements(graph->nodes[input].shape) ==
            ht_shape_count_elements(ht_layout_get_shape(&geometry->layout)))
        return input;
    struct ht_node node = {
        .operation = HT_OP_CROP,
        .input_count = 1,
        .inputs = {(uint8_t)input},
        .crop = {{0, 1},
                 get_slice(input_layout, geometry, input_layout->row_axis).kept,
                 get_slice(input_layout, geometry, input_layout->col_axis).kept}};
    int axes[HT_MAX_RANK];
    node.selection.count = ht_layout_get_frame_axes(input_layout, axes);
    for (int i = 0; i < node.selection.count; i++)
        node.selection.slices[i] = get_slice(input_layout, geometry, axes[i]);
    return ht_graph_add_node(graph, node, err);
}

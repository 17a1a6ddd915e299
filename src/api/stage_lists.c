#include "src/api/stage_lists.h"

#include <stdlib.h>
#include <string.h>

/* The index into per-axis lists for an axis of the array, or -1. */
static int find_list_index(const struct ht_layout *layout, int axis)
{
    for (int along = 0; along < HT_AXIS_COUNT; along++)
        if (ht_layout_get_array_axis(layout, along) == axis)
            return ht_get_list_index(layout->filtered_axes, along);
    return -1;
}

/* Entry i of the list takes the value of entry `from[i]`, or zero for -1. */
static void move_entries(void *list, size_t size, const int *from)
{
    char previous[HT_LIST_LENGTH * sizeof(struct ht_weight_matrix)];
    memcpy(previous, list, HT_LIST_LENGTH * size);
    memset(list, 0, HT_LIST_LENGTH * size);
    for (int i = 0; i < HT_LIST_LENGTH; i++)
        if (from[i] >= 0)
            memcpy((char *)list + (size_t)i * size, previous + (size_t)from[i] * size, size);
}

#define MOVE_ENTRIES(list, from) move_entries((void *)(list), sizeof(list) / HT_LIST_LENGTH, from)

/* Makes the spacing that of the binned elements, which are the next stage's input. */
static void bin_cell_sizes(struct ht_graph_spec *rest, const struct ht_stage_change *change,
                           double **tables, struct ht_error *err)
{
    const struct ht_geometry *geometry = change->terms;
    struct ht_cell_sizes *sizes = &rest->cell_sizes;
    for (int axis = 0; axis < change->input->rank; axis++) {
        const int index = find_list_index(change->input, axis);
        if (index < 0)
            continue;
        const double factor = (double)geometry->steps[axis], *table = sizes->tables[index];
        rest->spacing[index] *= factor;
        sizes->steps[index] *= factor;
        if (!table)
            continue;
        const int table_axis = ht_layout_get_array_axis(change->input, sizes->table_axis);
        const int64_t length = change->input->dims[table_axis], step = geometry->steps[table_axis];
        double *binned = calloc((size_t)ht_ceil_div(length, step) + 1, sizeof *binned);
        sizes->tables[index] = tables[index] = binned;
        if (!binned)
            (void)ht_fail_out_of_memory(err);
        for (int64_t i = 0; binned && i < length; i++)
            binned[i / step] += table[i] * factor / (double)ht_min(step, length - i / step * step);
    }
}

/* Sizes that vary along the removed axis become unknown, so a step that needs them is refused. */
static void move_cell_sizes(struct ht_cell_sizes *sizes, const struct ht_layout *terms, int removed,
                            const struct ht_layout *layout, const int *from)
{
    MOVE_ENTRIES(sizes->steps, from);
    MOVE_ENTRIES(sizes->tables, from);
    const int previous = ht_layout_get_array_axis(terms, sizes->table_axis),
              axis = previous - (previous > removed);
    sizes->table_axis = axis == layout->row_axis ? HT_ROWS : HT_COLS;
    const bool has_table_axis =
        previous != removed && (axis == layout->row_axis || axis == layout->col_axis);
    for (int index = 0; !has_table_axis && index < HT_LIST_LENGTH; index++) {
        sizes->steps[index] = sizes->tables[index] ? 0 : sizes->steps[index];
        sizes->tables[index] = nullptr;
    }
}

void ht_move_stage_lists(struct ht_graph_spec *rest, const struct ht_stage_change *change,
                         double **tables, struct ht_error *err)
{
    const struct ht_layout *terms = &change->terms->layout, *layout = change->result;
    const int removed = change->removed_axis;
    bin_cell_sizes(rest, change, tables, err);
    int from[] = {-1, -1, -1};
    for (int axis = 0; axis < terms->rank - 1; axis++) {
        const int index = find_list_index(layout, axis);
        if (index >= 0)
            from[index] = find_list_index(terms, axis + (axis >= removed));
    }
    move_cell_sizes(&rest->cell_sizes, terms, removed, layout, from);
    if (change->has_default_axes)
        return;
    MOVE_ENTRIES(rest->edge, from);
    MOVE_ENTRIES(rest->pad, from);
    MOVE_ENTRIES(rest->origin, from);
    MOVE_ENTRIES(rest->spacing, from);
    MOVE_ENTRIES(rest->radius, from);
    MOVE_ENTRIES(rest->order, from);
    for (struct ht_step *step = rest->steps; step < rest->steps + rest->step_count; step++) {
        MOVE_ENTRIES(step->size, from);
        MOVE_ENTRIES(step->taps, from);
        if (step->kind != HT_STEP_SOBEL)
            continue;
        const int previous = step->axis;
        step->axis = from[HT_X] == previous ? HT_X : from[HT_Y] == previous ? HT_Y : HT_Z;
        if (from[step->axis] != previous)
            ht_record_error(err, HT_USAGE, "--reduce removes the axis of a later --sobel");
    }
}

#include "io/hdf5/virtual/selection.h"

static int64_t count_before(const struct ht_strided_selection *strided, int64_t index)
{
    const int64_t distance = ht_max(0, index - strided->start);
    return ht_min(strided->count, distance / strided->stride * strided->block +
                                      ht_min(distance % strided->stride, strided->block));
}

struct ht_interval ht_strided_intersect(const struct ht_strided_selection *strided, int64_t start,
                                        int64_t count)
{
    const int64_t first = count_before(strided, start);
    return (struct ht_interval){first, count_before(strided, start + count) - first};
}

static struct ht_strided_selection make_contiguous(int64_t start, int64_t count)
{
    return (struct ht_strided_selection){start, ht_max(count, 1), ht_max(count, 1), count};
}

void ht_strided_truncate(struct ht_strided_selection *strided, int64_t count)
{
    strided->count = count;
    if (strided->stride <= strided->block || count <= strided->block)
        *strided = make_contiguous(strided->start, count);
}

/* Clamps to a value that exceeds any axis length, but cannot overflow in a sum. */
static int64_t clamp_size(hsize_t size)
{
    const hsize_t limit = (hsize_t)1 << 60;
    return (int64_t)(size < limit ? size : limit);
}

static bool read_regular(struct ht_virtual_selection *selection, hid_t space, const int64_t *dims)
{
    hsize_t start[HT_MAX_RANK], stride[HT_MAX_RANK], count[HT_MAX_RANK], block[HT_MAX_RANK];
    if (H5Sget_regular_hyperslab(space, start, stride, count, block) < 0)
        return false;
    for (int axis = 0; axis < selection->rank; axis++) {
        struct ht_strided_selection *strided = &selection->axes[axis];
        hsize_t element_count;
        if (__builtin_mul_overflow(count[axis], block[axis], &element_count))
            element_count = H5S_UNLIMITED;
        const int64_t length = ht_max(1, clamp_size(block[axis]));
        *strided = (struct ht_strided_selection){clamp_size(start[axis]),
                                                 ht_max(length, clamp_size(stride[axis])), length,
                                                 clamp_size(element_count)};
        if (count[axis] == H5S_UNLIMITED || block[axis] == H5S_UNLIMITED) {
            selection->unlimited_axis = axis;
            strided->count = count_before(strided, dims[axis]);
        } else {
            ht_strided_truncate(strided, strided->count);
        }
    }
    return true;
}

static bool read_irregular(struct ht_virtual_selection *selection, hid_t space)
{
    hsize_t first[HT_MAX_RANK], last[HT_MAX_RANK];
    if (H5Sget_select_bounds(space, first, last) < 0)
        return false;
    selection->irregular = ht_irregular_read(space, selection->rank);
    if (!selection->irregular)
        return false;
    for (int axis = 0; axis < selection->rank; axis++)
        selection->axes[axis] =
            make_contiguous(clamp_size(first[axis]), clamp_size(last[axis] - first[axis] + 1));
    return true;
}

bool ht_selection_read(struct ht_virtual_selection *selection, hid_t space,
                       const struct ht_layout *array)
{
    const H5S_sel_type kind = H5Sget_select_type(space);
    *selection = (struct ht_virtual_selection){array->rank, -1, .irregular = nullptr};
    for (int axis = 0; axis < array->rank; axis++)
        selection->axes[axis] = make_contiguous(0, kind == H5S_SEL_ALL ? array->dims[axis] : 0);
    const bool is_read =
        kind == H5S_SEL_ALL || kind == H5S_SEL_NONE ||
        (kind == H5S_SEL_HYPERSLABS && H5Sget_simple_extent_ndims(space) == array->rank &&
         (H5Sis_regular_hyperslab(space) > 0 ? read_regular(selection, space, array->dims)
                                             : read_irregular(selection, space)));
    ht_hdf5_close(space);
    return is_read;
}

/* The selection lies within its array, so the product cannot overflow. */
int64_t ht_selection_count_elements(const struct ht_virtual_selection *selection)
{
    if (selection->irregular)
        return ht_irregular_count_elements(selection->irregular);
    int64_t element_count = 1;
    for (int axis = 0; axis < selection->rank; axis++)
        element_count *= selection->axes[axis].count;
    return element_count;
}

bool ht_selection_is_within_array(const struct ht_virtual_selection *selection,
                                  const struct ht_layout *array)
{
    for (int axis = 0; axis < selection->rank; axis++)
        if (count_before(&selection->axes[axis], array->dims[axis]) < selection->axes[axis].count)
            return false;
    return true;
}

static int64_t get_end(const struct ht_strided_selection *strided)
{
    return strided->block == strided->count ? strided->start + strided->count
                                            : ht_strided_get_index(strided, strided->count - 1) + 1;
}

/* `second` does not start before `first`. */
static bool are_strided_disjoint(const struct ht_strided_selection *first,
                                 const struct ht_strided_selection *second)
{
    if (second->start >= get_end(first))
        return true;
    const int64_t phase = (second->start - first->start) % first->stride;
    return first->stride == second->stride && phase >= first->block &&
           phase + second->block <= first->stride;
}

bool ht_selections_are_disjoint(const struct ht_virtual_selection *first,
                                const struct ht_virtual_selection *second)
{
    for (int axis = 0; axis < first->rank; axis++) {
        const struct ht_strided_selection *a = &first->axes[axis], *b = &second->axes[axis];
        if (a->start <= b->start ? are_strided_disjoint(a, b) : are_strided_disjoint(b, a))
            return true;
    }
    return false;
}

/* The run from `axis_position`. Blocks of one element form one strided run. */
static struct ht_selection_run make_run(const struct ht_strided_selection *strided,
                                        int64_t axis_position, int64_t position)
{
    if (strided->block == 1)
        return (struct ht_selection_run){position, strided->count - axis_position, strided->stride};
    return (struct ht_selection_run){
        position,
        ht_min(strided->count - axis_position, strided->block - axis_position % strided->block), 1};
}

bool ht_selection_find_next_run(const struct ht_virtual_selection *selection, int64_t *coordinates,
                                struct ht_selection_run *run)
{
    if (selection->irregular)
        return ht_irregular_find_next_run(selection->irregular, coordinates, run);
    *run = (struct ht_selection_run){0, 0, 1};
    for (int axis = 0; axis < selection->rank; axis++) {
        const struct ht_strided_selection *strided = &selection->axes[axis];
        const int64_t axis_position = count_before(strided, coordinates[axis]),
                      index = ht_strided_get_index(strided, axis_position);
        if (axis_position == strided->count ||
            (axis < selection->rank - 1 && index != coordinates[axis]))
            return false;
        coordinates[axis] = index;
        *run = make_run(strided, axis_position, run->position * strided->count + axis_position);
    }
    return true;
}

struct ht_selection_run ht_selection_get_run(const struct ht_virtual_selection *selection,
                                             int64_t position, int64_t *coordinates)
{
    if (selection->irregular)
        return ht_irregular_get_run(selection->irregular, position, coordinates);
    const struct ht_strided_selection *last = &selection->axes[selection->rank - 1];
    const struct ht_selection_run run = make_run(last, position % last->count, position);
    for (int axis = selection->rank - 1; axis >= 0; axis--) {
        coordinates[axis] =
            ht_strided_get_index(&selection->axes[axis], position % selection->axes[axis].count);
        position /= selection->axes[axis].count;
    }
    return run;
}

#include "io/chunk/hyperslab.h"

struct ht_hyperslab ht_hyperslab_from_layout(const struct ht_layout *layout)
{
    static char placeholder;
    struct ht_hyperslab whole = {.data = &placeholder};
    for (int axis = 0; axis < layout->rank; axis++)
        whole.count[axis] = layout->dims[axis];
    return whole;
}

void ht_hyperslab_split(struct ht_hyperslab *slab, int axis, int64_t index,
                        struct ht_hyperslab *remainder)
{
    const int64_t first_count = index - slab->start[axis];
    *remainder = *slab;
    remainder->start[axis] = index;
    remainder->count[axis] -= first_count;
    remainder->data += first_count * slab->strides[axis];
    slab->count[axis] = first_count;
}

struct ht_hyperslab ht_hyperslab_make_dense(int rank, const struct ht_hyperslab *slab,
                                            size_t element_bytes, void *data)
{
    struct ht_hyperslab dense = *slab;
    dense.data = data;
    ht_compute_dense_strides(rank, slab->count, element_bytes, dense.strides);
    return dense;
}

void ht_hyperslab_copy(int rank, size_t element_bytes, const struct ht_hyperslab *to,
                       const struct ht_hyperslab *from)
{
    ht_copy_strided(rank, to->count, element_bytes, to->data, to->strides, from->data,
                    from->strides);
}

void ht_hyperslab_fill(int rank, size_t element_bytes, const struct ht_hyperslab *slab,
                       const void *element)
{
    int inner_axis = 0;
    while (inner_axis < rank &&
           (slab->strides[inner_axis] != (int64_t)element_bytes || slab->count[inner_axis] == 1))
        inner_axis++;
    /* Replicating a row is many times faster than replicating one element. */
    int64_t strides[HT_MAX_RANK] = {};
    uint64_t row[512];
    if (inner_axis == rank) {
        ht_copy_strided(rank, slab->count, element_bytes, slab->data, slab->strides, element,
                        strides);
        return;
    }
    const int64_t length = ht_min(slab->count[inner_axis], (int64_t)(sizeof row / element_bytes));
    ht_copy_strided(1, &length, element_bytes, (char *)row, &slab->strides[inner_axis], element,
                    strides);
    strides[inner_axis] = (int64_t)element_bytes;
    struct ht_hyperslab part = *slab;
    for (int64_t offset = 0; offset < slab->count[inner_axis]; offset += length) {
        part.count[inner_axis] = ht_min(length, slab->count[inner_axis] - offset);
        ht_copy_strided(rank, part.count, element_bytes,
                        slab->data + offset * (int64_t)element_bytes, slab->strides, (char *)row,
                        strides);
    }
}

/* `slab` has more than one element. */
static void bisect_hyperslab(const struct ht_hyperslab_visitor *visitor, struct ht_hyperslab *slab,
                             struct ht_hyperslab *remainder)
{
    int axis = 0;
    while (axis < visitor->rank && ht_hyperslab_count_units(slab, axis, visitor->units[axis]) == 1)
        axis++;
    const int64_t unit = axis < visitor->rank ? visitor->units[axis] : 1;
    if (axis == visitor->rank)
        for (axis = 0; slab->count[axis] == 1;)
            axis++;
    const int64_t middle =
        slab->start[axis] / unit + ht_hyperslab_count_units(slab, axis, unit) / 2;
    ht_hyperslab_split(slab, axis, middle * unit, remainder);
}

void ht_hyperslab_subdivide(const struct ht_hyperslab_visitor *visitor,
                            const struct ht_hyperslab *slab)
{
    if (ht_get_status(visitor->error) != HT_OK)
        return;
    if (ht_compute_product(visitor->rank, slab->count) <= visitor->max_elements) {
        visitor->visit(visitor->context, slab);
        return;
    }
    struct ht_hyperslab first = *slab, remainder;
    bisect_hyperslab(visitor, &first, &remainder);
    ht_hyperslab_subdivide(visitor, &first);
    ht_hyperslab_subdivide(visitor, &remainder);
}

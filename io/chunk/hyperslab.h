/* Splitting, copying and filling hyperslabs. */
#ifndef HT_IO_CHUNK_HYPERSLAB_H
#define HT_IO_CHUNK_HYPERSLAB_H

#include "kernels/core/layout.h"

static inline int64_t ht_compute_product(int rank, const int64_t *factors)
{
    int64_t product = 1;
    for (int axis = 0; axis < rank; axis++)
        product *= factors[axis];
    return product;
}

/* Counts the aligned intervals of length `unit` that `slab` overlaps along `axis`. */
static inline int64_t ht_hyperslab_count_units(const struct ht_hyperslab *slab, int axis,
                                               int64_t unit)
{
    return ht_ceil_div(slab->start[axis] + slab->count[axis], unit) - slab->start[axis] / unit;
}

/* Selects the whole array. The result has no memory, and its strides are 0. */
struct ht_hyperslab ht_hyperslab_from_layout(const struct ht_layout *layout);

/* Moves the elements from `index` onwards along `axis` from `slab` to `remainder`. */
void ht_hyperslab_split(struct ht_hyperslab *slab, int axis, int64_t index,
                        struct ht_hyperslab *remainder);

/* Returns the same selection as a C-order array at `data`. */
struct ht_hyperslab ht_hyperslab_make_dense(int rank, const struct ht_hyperslab *slab,
                                            size_t element_bytes, void *data);

/* Copies between two hyperslabs of equal shape. */
void ht_hyperslab_copy(int rank, size_t element_bytes, const struct ht_hyperslab *to,
                       const struct ht_hyperslab *from);

void ht_hyperslab_fill(int rank, size_t element_bytes, const struct ht_hyperslab *slab,
                       const void *element);

struct ht_hyperslab_visitor {
    int rank;
    const int64_t *units; /* splits fall on multiples of these where possible, outer axes first */
    int64_t max_elements;
    void (*visit)(const void *context, const struct ht_hyperslab *slab);
    const void *context;
    const struct ht_error *error; /* any status in it ends the traversal */
};

/* Bisects `slab` until each part has at most `max_elements`, and visits the parts in order. */
void ht_hyperslab_subdivide(const struct ht_hyperslab_visitor *visitor,
                            const struct ht_hyperslab *slab);

#endif

/* The reference's values for nodes that read no other result: decoded inputs and patterns. */
#ifndef HT_KERNELS_REFERENCE_SOURCE_H
#define HT_KERNELS_REFERENCE_SOURCE_H

#include "kernels/graph/kernels.h"
#include "kernels/reference/row.h"

/* Consecutive columns of one row of an array. They may wrap. */
struct ht_row_segment {
    int64_t frame, row;
    struct ht_interval cols;
};

/* `view` is part of an array of `shape`. Returns false if it lacks an element of the segment. */
bool ht_reference_read_input(const struct ht_conversion *decoding, const struct ht_array_view *view,
                             struct ht_shape shape, struct ht_row_segment segment,
                             struct ht_row values);

void ht_reference_generate(const struct ht_generator *generator, enum ht_dtype dtype,
                           struct ht_row_segment segment, struct ht_row values);

/* The offset of `count` elements from `index` in an interval that may wrap; -1 if it lacks any. */
static inline int64_t ht_find_offset(struct ht_interval interval, int64_t length, int64_t index,
                                     int64_t count)
{
    const int64_t offset = ht_interval_get_offset(interval, length, index);
    return offset + count <= interval.count ? offset : -1;
}

/* The columns of `cols` from `offset` on, up to where they wrap. */
static inline struct ht_interval ht_get_contiguous_run(struct ht_interval cols, int64_t length,
                                                       int64_t offset)
{
    const int64_t start = (cols.start + offset) % length;
    return (struct ht_interval){start, ht_min(cols.count - offset, length - start)};
}

#endif

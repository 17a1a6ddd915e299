/* An array in memory, with any strides, as a source or a sink. */
#ifndef HT_IO_MEMORY_H
#define HT_IO_MEMORY_H

#include "io/stream.h"
#include "kernels/core/layout.h"

struct ht_memory_array {
    struct ht_source source;
    struct ht_sink sink;
    struct ht_layout layout;
    char *data;
    int64_t strides[HT_MAX_RANK]; /* in bytes */
    struct ht_array_view view;    /* its `data` is nullptr if no view has these strides */
};

/* `strides` may be nullptr for C order. The struct must not move afterwards, and owns nothing. */
void ht_memory_array_init(struct ht_memory_array *array, void *data, enum ht_dtype dtype,
                          const struct ht_layout *layout, const int64_t *strides);

/* Gives a view of one frame. Returns false if no view has its strides. */
bool ht_memory_array_get_frame(const struct ht_memory_array *array, int64_t frame,
                               struct ht_array_view *view);

/* True if the address ranges of two arrays overlap. */
bool ht_memory_arrays_overlap(const struct ht_memory_array *a, const struct ht_memory_array *b);

#endif

/* Reads a region that may wrap from a source, whose calls accept only regions that do not. */
#ifndef HT_IO_WRAPPED_READ_H
#define HT_IO_WRAPPED_READ_H

#include "io/stream.h"

/* `read` is the source's `read` or `read_reference`. */
static inline int ht_read_wrapped_region(
    struct ht_source *source,
    int (*read)(struct ht_source *, const struct ht_array_view *, struct ht_error *),
    const struct ht_array_view *destination, struct ht_error *err)
{
    struct ht_region subregions[HT_MAX_WRAPPED_PARTS];
    const int count = ht_region_count_elements(destination->region) == 0
                          ? 0
                          : ht_region_split_wrapped(destination->region, source->shape, subregions);
    int status = HT_OK;
    for (int i = 0; status == HT_OK && i < count; i++) {
        const struct ht_array_view subview =
            ht_view_crop(destination, source->shape, subregions[i]);
        status = read(source, &subview, err);
    }
    return status;
}

#endif

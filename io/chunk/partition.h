/* How an array is partitioned among shards or ranks. Stored shards depend on these boundaries. */
#ifndef HT_IO_CHUNK_PARTITION_H
#define HT_IO_CHUNK_PARTITION_H

#include "io/chunk/storage_layout.h"

/* A slice of whole blocks along one axis. */
struct ht_partition_slice {
    int axis;
    struct ht_interval interval; /* along `axis` */
    struct ht_region region;
    struct ht_shape array_shape;      /* of the whole array */
    struct ht_storage_layout storage; /* of the slice as an array of its own */
};

/* A pure function, so that every process computes the same slices. */
struct ht_partition_slice ht_storage_layout_get_slice(const struct ht_storage_layout *whole,
                                                      struct ht_partition partition);

/* Convert `region` to and from coordinates relative to the start of `origin`. */
struct ht_region ht_region_make_relative(struct ht_region region, struct ht_region origin);
struct ht_region ht_region_make_absolute(struct ht_region region, struct ht_region origin);

#endif

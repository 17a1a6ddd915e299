/* One mapping of a virtual dataset: a selection of its elements, and the source's that they equal.
 */
#ifndef HT_IO_HDF5_VIRTUAL_MAPPING_H
#define HT_IO_HDF5_VIRTUAL_MAPPING_H

#include "io/chunk/store.h"
#include "io/hdf5/virtual/selection.h"

/* The size of each buffer in which elements are converted or gathered. */
enum { HT_MAPPING_STAGING_BYTES = 512 << 10 };

struct ht_virtual_mapping {
    struct ht_virtual_selection to, from;
    const struct ht_chunk_store *source;

    /* For each axis of `to`, the corresponding axis of `from`, or -1. Axes longer than 1 are paired
     * from the last, up to and including the first pair of unequal lengths. */
    int source_axes[HT_MAX_RANK];
    int outermost_paired_axis; /* of `to` */
    bool has_long_runs;        /* selects ht_mapping_read_runs over ht_mapping_read_scattered */
};

/* Makes the selections equal in size, where one is unlimited or covers a source that has grown, and
 * pairs their axes. Returns nullptr or the reason why the source does not match. */
const char *ht_mapping_resolve(struct ht_virtual_mapping *mapping);

void ht_mapping_release(struct ht_virtual_mapping *mapping);

/* A read of one mapping of the virtual dataset `target`. */
struct ht_mapping_request {
    const struct ht_chunk_store *target;
    const struct ht_virtual_mapping *mapping;
    ht_read_method *read_source;
    struct ht_error *error;
};

/* These write only the elements of `slab` that the mapping covers. */
void ht_mapping_read_runs(const struct ht_mapping_request *request,
                          const struct ht_hyperslab *slab);
void ht_mapping_read_scattered(const struct ht_mapping_request *request,
                               const struct ht_hyperslab *slab);

/* Reads a hyperslab of the source, converted to the dtype of the target. */
void ht_mapping_read_source(const struct ht_mapping_request *request,
                            const struct ht_hyperslab *slab);

#endif

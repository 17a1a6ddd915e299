/* Virtual datasets, read through the chunk stores of their sources. libhdf5 would read the sources
 * on one core, keep them all open, and read a missing or short one as the fill value. */
#ifndef HT_IO_HDF5_VIRTUAL_VIRTUAL_H
#define HT_IO_HDF5_VIRTUAL_VIRTUAL_H

#include "io/hdf5/virtual/mapping.h"

/* Where mappings overlap, the later one takes precedence. None is empty. */
struct ht_mapping_list {
    size_t count, capacity;
    struct ht_virtual_mapping *items;
};

/* Takes ownership of the mapping's selections, unless it returns false for lack of memory. */
bool ht_mapping_list_append(struct ht_mapping_list *list, const struct ht_virtual_mapping *mapping);
void ht_mapping_list_free(struct ht_mapping_list *list); /* accepts nullptr */

/* The costs of `target` are those of its most expensive source. */
struct ht_read_costs ht_virtual_estimate_costs(const struct ht_chunk_store *target,
                                               const struct ht_mapping_list *mappings);

/* Fill a hyperslab of `target` with `read` or `read_reference` of each source. Elements that no
 * mapping covers receive the target's fill value. */
void ht_virtual_read(const struct ht_chunk_store *target, const struct ht_mapping_list *mappings,
                     const struct ht_hyperslab *slab, struct ht_error *error);
void ht_virtual_read_reference(const struct ht_chunk_store *target,
                               const struct ht_mapping_list *mappings,
                               const struct ht_hyperslab *slab, struct ht_error *error);

#endif

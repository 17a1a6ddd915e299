/* The costs of reading a virtual dataset, derived from those of its sources. */
#include <math.h>

#include "io/hdf5/virtual/virtual.h"

/* The minimum budget must cache the access shape, so a shape of more blocks is not used, and its
 * blocks may be decoded repeatedly. */
enum { MAX_ACCESS_BLOCKS = 4 };

/* Transforms the access shape of a source to the axes of the virtual dataset. */
static void map_access_shape(struct ht_read_costs *costs, const struct ht_virtual_mapping *mapping)
{
    const struct ht_read_costs *source = &mapping->source->costs;
    costs->block_bytes = source->block_bytes;
    costs->access_block_count = source->access_block_count;
    for (int axis = 0; axis < mapping->to.rank; axis++) {
        const int source_axis = mapping->source_axes[axis];
        const struct ht_strided_selection *to = &mapping->to.axes[axis];
        const int64_t length =
            source_axis < 0 ? 1 : ht_min(source->access_shape[source_axis], to->count);
        /* Interleaved sources each have one block in the interval that one of them spans. */
        int64_t interleaved_count = length > to->block ? to->stride / to->block : 1;
        if (interleaved_count > MAX_ACCESS_BLOCKS / costs->access_block_count ||
            source->block_bytes > HT_MAX_SMALL_CHUNK_BYTES)
            interleaved_count = 1;
        costs->access_shape[axis] = length * interleaved_count;
        costs->access_block_count *= interleaved_count;
    }
}

static bool has_larger_blocks(const struct ht_chunk_store *store,
                              const struct ht_chunk_store *other)
{
    if (store->costs.block_bytes != other->costs.block_bytes)
        return store->costs.block_bytes > other->costs.block_bytes;
    return ht_compute_product(store->layout->rank, store->costs.access_shape) >
           ht_compute_product(other->layout->rank, other->costs.access_shape);
}

struct ht_read_costs ht_virtual_estimate_costs(const struct ht_chunk_store *target,
                                               const struct ht_mapping_list *mappings)
{
    struct ht_read_costs costs = {.access_block_count = 1};
    const struct ht_virtual_mapping *largest = nullptr;
    bool needs_conversion = false, needs_gather = false;
    for (int axis = 0; axis < target->layout->rank; axis++)
        costs.access_shape[axis] = 1;
    for (size_t i = 0; i < mappings->count; i++) {
        const struct ht_virtual_mapping *mapping = &mappings->items[i];
        costs.element_seconds = fmax(costs.element_seconds, mapping->source->costs.element_seconds);
        needs_conversion |= mapping->source->dtype != target->dtype;
        needs_gather |= !mapping->has_long_runs;
        if (!largest || has_larger_blocks(mapping->source, largest->source))
            largest = mapping;
    }
    if (largest)
        map_access_shape(&costs, largest);
    costs.staging_bytes = (size_t)(needs_conversion + needs_gather) * HT_MAPPING_STAGING_BYTES;
    return costs;
}

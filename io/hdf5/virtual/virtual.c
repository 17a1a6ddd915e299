#include "io/hdf5/virtual/virtual.h"

#include <omp.h>
#include <stdlib.h>

enum { MAX_BATCH_MAPPINGS = 512 }; /* every pair in a batch is compared */

bool ht_mapping_list_append(struct ht_mapping_list *list, const struct ht_virtual_mapping *mapping)
{
    if (list->count == list->capacity) {
        const size_t capacity = 2 * list->capacity + 1;
        struct ht_virtual_mapping *items = reallocarray(list->items, capacity, sizeof *items);
        if (!items)
            return false;
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = *mapping;
    return true;
}

void ht_mapping_list_free(struct ht_mapping_list *list)
{
    if (!list)
        return;
    for (size_t i = 0; i < list->count; i++)
        ht_mapping_release(&list->items[i]);
    free(list->items);
    free(list);
}

static bool overlaps_hyperslab(const struct ht_virtual_mapping *mapping,
                               const struct ht_hyperslab *slab)
{
    for (int axis = 0; axis < mapping->to.rank; axis++) {
        const struct ht_strided_selection *to = &mapping->to.axes[axis];
        const int64_t start = slab->start[axis], count = slab->count[axis];
        /* The first two tests avoid a division for most mappings. */
        if (to->start >= start + count ||
            (to->block == to->count && to->start + to->count <= start) ||
            ht_strided_intersect(to, start, count).count == 0)
            return false;
    }
    return true;
}

/* If the mapping covers a prefix of `uncovered` along one axis, and all of it along the others,
 * removes that prefix. Returns false if nothing remains. */
static bool subtract_mapping(const struct ht_virtual_mapping *mapping,
                             struct ht_hyperslab *uncovered)
{
    int split_axis = -1;
    int64_t split_index = 0;
    if (mapping->to.irregular)
        return true;
    for (int axis = 0; axis < mapping->to.rank; axis++) {
        const struct ht_strided_selection *to = &mapping->to.axes[axis];
        const int64_t start = uncovered->start[axis];
        const int64_t covered_count = ht_strided_intersect(to, start, uncovered->count[axis]).count;
        if (covered_count == uncovered->count[axis])
            continue;
        if (split_axis >= 0 || ht_strided_intersect(to, start, covered_count).count < covered_count)
            return true;
        split_axis = axis;
        split_index = start + covered_count;
    }
    struct ht_hyperslab covered = *uncovered;
    if (split_axis >= 0)
        ht_hyperslab_split(&covered, split_axis, split_index, uncovered);
    return split_axis >= 0;
}

/* Fills a superset of the elements that no mapping covers. */
static void fill_gaps(const struct ht_chunk_store *target, const struct ht_mapping_list *mappings,
                      const struct ht_hyperslab *slab)
{
    struct ht_hyperslab uncovered = *slab;
    for (size_t i = 0; i < mappings->count; i++)
        if (overlaps_hyperslab(&mappings->items[i], &uncovered) &&
            !subtract_mapping(&mappings->items[i], &uncovered))
            return;
    ht_hyperslab_fill(target->layout->rank, ht_dtype_get_size(target->dtype), &uncovered,
                      &target->fill_element);
}

static void read_mapping(const struct ht_mapping_request *request, const struct ht_hyperslab *slab)
{
    const struct ht_virtual_mapping *mapping = request->mapping;
    if (ht_get_status(request->error) != HT_OK ||
        !ht_chunk_store_open_file(mapping->source, request->error))
        return;
    (mapping->has_long_runs ? ht_mapping_read_runs : ht_mapping_read_scattered)(request, slab);
    ht_chunk_store_close_file(mapping->source);
}

void ht_virtual_read_reference(const struct ht_chunk_store *target,
                               const struct ht_mapping_list *mappings,
                               const struct ht_hyperslab *slab, struct ht_error *error)
{
    fill_gaps(target, mappings, slab);
    for (size_t i = 0; i < mappings->count; i++) {
        const struct ht_virtual_mapping *mapping = &mappings->items[i];
        const struct ht_mapping_request request = {target, mapping, mapping->source->read_reference,
                                                   error};
        if (overlaps_hyperslab(mapping, slab))
            read_mapping(&request, slab);
    }
}

/* Disjoint mappings that overlap a hyperslab, and so may be read in any order. */
struct batch {
    const struct ht_chunk_store *target;
    const struct ht_hyperslab *slab;
    struct ht_error *error;
    int count, first_index;
    int started_count; /* atomic */
    const struct ht_virtual_mapping *mappings[MAX_BATCH_MAPPINGS];
};

static bool can_add_to_batch(const struct batch *batch, const struct ht_virtual_mapping *mapping)
{
    for (int i = 0; i < batch->count; i++)
        if (!ht_selections_are_disjoint(&batch->mappings[i]->to, &mapping->to))
            return false;
    return batch->count < MAX_BATCH_MAPPINGS;
}

static void run_worker(struct batch *batch)
{
    for (int i;
         (i = __atomic_fetch_add(&batch->started_count, 1, __ATOMIC_RELAXED)) < batch->count;) {
        const struct ht_virtual_mapping *mapping =
            batch->mappings[(batch->first_index + i) % batch->count];
        const struct ht_mapping_request request = {batch->target, mapping, mapping->source->read,
                                                   batch->error};
        read_mapping(&request, batch->slab);
    }
}

/* Reads and empties the batch. Neighbouring bands need the same sources at the same time, so each
 * thread starts at a different source; otherwise all would wait while one decodes. */
static void read_batch(struct batch *batch)
{
    const int thread_count = omp_get_num_threads();
    batch->first_index = (int)((int64_t)batch->count * omp_get_thread_num() / thread_count);
#pragma omp taskgroup
    {
        for (int64_t i = 1; i < ht_min(batch->count, thread_count); i++) {
#pragma omp task
            run_worker(batch);
        }
        run_worker(batch);
    }
    batch->count = batch->started_count = 0;
}

void ht_virtual_read(const struct ht_chunk_store *target, const struct ht_mapping_list *mappings,
                     const struct ht_hyperslab *slab, struct ht_error *error)
{
    struct batch batch = {target, slab, error, .count = 0};
    fill_gaps(target, mappings, slab);
    for (size_t i = 0; i < mappings->count; i++) {
        const struct ht_virtual_mapping *mapping = &mappings->items[i];
        if (!overlaps_hyperslab(mapping, slab))
            continue;
        if (!can_add_to_batch(&batch, mapping))
            read_batch(&batch);
        batch.mappings[batch.count++] = mapping;
    }
    read_batch(&batch);
}

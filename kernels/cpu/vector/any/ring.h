/* The indexing of a ring buffer along y or z. It has a row for each of `capacity` slots, and one
 * more slot for constant padding. With a validity layer, an all-valid row follows, and then a
 * validity row for each slot. */
#ifndef HT_KERNELS_CPU_VECTOR_ANY_RING_H
#define HT_KERNELS_CPU_VECTOR_ANY_RING_H

#include "kernels/common/edge.h"

enum { HT_ALL_VALID = -1 }; /* the slot of the all-valid row */

struct ht_ring_slot {
    int64_t key;
    bool has_missing;
};

HT_INLINE int64_t ht_ring_count_rows(int capacity, int layer_count)
{
    return layer_count * ((int64_t)capacity + 2) - 1;
}

HT_INLINE int ht_ring_get_validity_row(int capacity, int slot)
{
    return capacity + 2 + slot;
}

HT_INLINE void ht_ring_clear_slots(struct ht_ring_slot *slots, int capacity)
{
    for (int slot = 0; slot <= capacity; slot++)
        slots[slot].key = INT64_MIN;
}

/* Slots are keyed by array index, so an index that the edge rule repeats is prepared once. On a
 * wrapped axis longer than the ring that could collide within a group, so the key is the position.
 */
HT_INLINE int ht_ring_find_slot(const struct ht_axis *axis, int capacity, int64_t position,
                                int64_t *key)
{
    const int64_t index = ht_map_edge_index(axis, position);
    *key = axis->edge == HT_WRAP && axis->length > capacity ? position : index;
    return index == HT_PADDING ? capacity
                               : (int)((*key + (int64_t)capacity * HT_MAX_WINDOW) % capacity);
}

#endif

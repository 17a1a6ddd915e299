/* A node is a header, then keys and child addresses in turn, and a final key. Child i holds the
 * chunks from key i up to but excluding key i + 1. A key is a chunk's size, its filter mask, and
 * its origin with one more coordinate, a byte offset within the element. */
#include "io/hdf5/read/btree.h"

#include <stdlib.h>
#include <string.h>

#include "io/codec/bytes.h"

static const char signature[] = "TREE\1"; /* with the node type of a chunk index */

enum { SIGNATURE_BYTES = 5, LEVEL_OFFSET = 5, ENTRY_COUNT_OFFSET = 6, LEFT_SIBLING_OFFSET = 8 };
enum { MAX_LEVEL = 63, MIN_SUPERBLOCK_BYTES = 24 };

/* Bounds the memory of the overlap check. Adjacent ranges merge, so most files need only a few.
 * Beyond the limit, chunks are compared with their neighbours in the index only. */
enum { MAX_RANGES = 1 << 16 };

struct key {
    uint64_t chunk_bytes;
    uint64_t position[HT_MAX_RANK + 1]; /* in units of chunks, as libhdf5 compares */
    bool is_origin;                     /* of a chunk, in the grid or beyond it */
    bool is_in_grid;
};

struct byte_range {
    uint64_t start, end;
};

struct traversal {
    const struct ht_btree *tree;
    struct ht_error *error;
    size_t header_bytes, key_bytes, max_entry_count;
    int64_t chunk_count; /* of those in the grid */
    bool has_chunk_outside_grid;
    int64_t *last_origin;
    struct byte_range *ranges;
    size_t range_count;
};

static const char overlap_reason[] = "two chunks or nodes overlap";

static int compare_ranges(const void *a, const void *b)
{
    const struct byte_range *first = a, *second = b;
    return (first->start > second->start) - (first->start < second->start);
}

/* Sorts the ranges and merges adjacent ones. Returns false if two overlap. */
static bool merge_ranges(struct traversal *traversal)
{
    struct byte_range *ranges = traversal->ranges, *last = ranges;
    qsort(ranges, traversal->range_count, sizeof *ranges, compare_ranges);
    for (size_t i = 1; i < traversal->range_count; i++) {
        if (ranges[i].start < last->end)
            return false;
        if (ranges[i].start == last->end)
            last->end = ranges[i].end;
        else
            *++last = ranges[i];
    }
    traversal->range_count = (size_t)(last - ranges) + 1;
    return true;
}

static bool is_in_file(const struct ht_btree *tree, uint64_t address, uint64_t bytes)
{
    return address >= MIN_SUPERBLOCK_BYTES && address <= tree->end_address &&
           bytes <= tree->end_address - address;
}

static const char *add_range(struct traversal *traversal, uint64_t address, uint64_t bytes)
{
    if (!is_in_file(traversal->tree, address, bytes))
        return "a chunk or node lies outside the file";
    if (traversal->range_count > 0 &&
        traversal->ranges[traversal->range_count - 1].end == address) {
        traversal->ranges[traversal->range_count - 1].end += bytes;
        return nullptr;
    }
    if (traversal->range_count == MAX_RANGES) {
        if (!merge_ranges(traversal))
            return overlap_reason;
        if (traversal->range_count > MAX_RANGES / 2)
            traversal->range_count = 0;
    }
    traversal->ranges[traversal->range_count++] = (struct byte_range){address, address + bytes};
    return nullptr;
}

static void parse_key(const struct ht_btree *tree, const uint8_t *data, struct key *key)
{
    const struct ht_chunk_grid *grid = tree->grid;
    const uint64_t byte_offset = ht_load_little_endian(data + 8 + 8 * grid->rank, 8);
    key->chunk_bytes = ht_load_little_endian(data, 4);
    key->position[grid->rank] = byte_offset / tree->element_bytes;
    key->is_origin = byte_offset == 0;
    key->is_in_grid = true;
    for (int axis = 0; axis < grid->rank; axis++) {
        const uint64_t coordinate = ht_load_little_endian(data + 8 + 8 * axis, 8);
        key->position[axis] = coordinate / (uint64_t)grid->chunk_shape[axis];
        key->is_origin &= coordinate % (uint64_t)grid->chunk_shape[axis] == 0;
        key->is_in_grid &= key->position[axis] < (uint64_t)grid->counts[axis];
    }
}

static bool is_key_less(const struct ht_btree *tree, const struct key *a, const struct key *b)
{
    int axis = 0;
    while (axis < tree->grid->rank && a->position[axis] == b->position[axis])
        axis++;
    return a->position[axis] < b->position[axis];
}

/* The keys that a search can follow to a node: from `lower`, up to but excluding `upper`. Either
 * may be nullptr for no bound. */
struct key_bounds {
    const struct key *lower, *upper;
};

static bool is_below_upper_bound(const struct ht_btree *tree, const struct key *key,
                                 struct key_bounds bounds)
{
    return !bounds.upper || is_key_less(tree, key, bounds.upper);
}

static bool is_below_lower_bound(const struct ht_btree *tree, const struct key *key,
                                 struct key_bounds bounds)
{
    return bounds.lower && is_key_less(tree, key, bounds.lower);
}

static const char *validate_chunk(struct traversal *traversal, const struct key *key,
                                  uint64_t address, struct key_bounds bounds)
{
    const struct ht_btree *tree = traversal->tree;
    if (!key->is_origin)
        return "a key is not the origin of a chunk";
    if (key->chunk_bytes == 0)
        return "a chunk has size 0";
    if (is_below_lower_bound(tree, key, bounds) || !is_below_upper_bound(tree, key, bounds))
        return "a key lies outside the range of its node";
    traversal->chunk_count += key->is_in_grid;
    traversal->has_chunk_outside_grid |= !key->is_in_grid;
    for (int axis = 0; key->is_in_grid && axis < tree->grid->rank; axis++)
        traversal->last_origin[axis] = (int64_t)key->position[axis] * tree->grid->chunk_shape[axis];
    return add_range(traversal, address, key->chunk_bytes);
}

static const char *validate_node(struct traversal *traversal, uint64_t address, int level,
                                 struct key_bounds bounds);

static const char *validate_entries(struct traversal *traversal, const uint8_t *data, int level,
                                    size_t entry_count, struct key_bounds bounds)
{
    const struct ht_btree *tree = traversal->tree;
    struct key keys[2];
    parse_key(tree, data, &keys[0]);
    for (size_t i = 0; i < entry_count; i++) {
        struct key *key = &keys[i % 2], *next = &keys[(i + 1) % 2];
        const uint64_t child =
            ht_load_little_endian(data + traversal->key_bytes, tree->address_bytes);
        data += traversal->key_bytes + tree->address_bytes;
        parse_key(tree, data, next);
        if (!is_key_less(tree, key, next))
            return "the keys of a node are out of order";
        const struct key_bounds child_bounds = {
            is_below_lower_bound(tree, key, bounds) ? bounds.lower : key,
            is_below_upper_bound(tree, next, bounds) ? next : bounds.upper};
        const char *reason = level == 0 ? validate_chunk(traversal, key, child, bounds)
                                        : validate_node(traversal, child, level - 1, child_bounds);
        if (reason)
            return reason;
    }
    /* The final key equals the upper bound, or describes no chunk. If the entry count is too small,
     * it is the key of the first lost entry, and that entry's address follows. */
    const struct key *final = &keys[entry_count % 2];
    if (entry_count < traversal->max_entry_count && final->chunk_bytes > 0 && final->is_origin &&
        final->is_in_grid && is_below_upper_bound(tree, final, bounds) &&
        is_in_file(tree, ht_load_little_endian(data + traversal->key_bytes, tree->address_bytes),
                   1))
        return "a node has more entries than its count";
    return nullptr;
}

/* True for the header of the first node of a level, whose left sibling's address is undefined. */
static bool is_leftmost_node(const uint8_t *header)
{
    return memcmp(header, signature, SIGNATURE_BYTES) == 0 && header[LEFT_SIBLING_OFFSET] == 0xff &&
           header[LEFT_SIBLING_OFFSET + 1] == 0xff;
}

/* No parent states the root's level. If that was zeroed, its children would be read as chunks. */
static bool is_root_level_valid(const struct traversal *traversal, const uint8_t *root,
                                size_t entry_count)
{
    const struct ht_btree *tree = traversal->tree;
    if (root[LEVEL_OFFSET] > 0)
        return root[LEVEL_OFFSET] <= MAX_LEVEL && entry_count > 0;
    if (entry_count == 0) /* every chunk was deleted, unless the whole header was zeroed */
        return is_leftmost_node(root);
    uint8_t child[LEFT_SIBLING_OFFSET + 2] = {};
    const uint64_t address = ht_load_little_endian(
        root + traversal->header_bytes + traversal->key_bytes, tree->address_bytes);
    if (is_in_file(tree, address, sizeof child))
        ht_file_read(tree->file, (int64_t)(tree->base_offset + address), child, sizeof child);
    return !is_leftmost_node(child);
}

/* `level` is negative for the root. */
static const char *parse_node(struct traversal *traversal, const uint8_t *node, int level,
                              struct key_bounds bounds)
{
    const size_t entry_count = ht_load_little_endian(node + ENTRY_COUNT_OFFSET, 2);
    if (memcmp(node, signature, SIGNATURE_BYTES) != 0)
        return "a node has the wrong signature or type";
    if (entry_count > traversal->max_entry_count || (entry_count == 0 && level >= 0))
        return "a node has an invalid entry count";
    if (level < 0 ? !is_root_level_valid(traversal, node, entry_count)
                  : node[LEVEL_OFFSET] != level)
        return "a node has the wrong level";
    return validate_entries(traversal, node + traversal->header_bytes, node[LEVEL_OFFSET],
                            entry_count, bounds);
}

static const char *validate_node(struct traversal *traversal, uint64_t address, int level,
                                 struct key_bounds bounds)
{
    const struct ht_btree *tree = traversal->tree;
    const char *reason = add_range(traversal, address, tree->node_bytes);
    if (reason)
        return reason;
    uint8_t *node = malloc(tree->node_bytes);
    if (!node)
        (void)ht_fail_out_of_memory(traversal->error);
    if (!node || ht_get_status(traversal->error) != HT_OK)
        reason = "stopped";
    else if (ht_file_read(tree->file, (int64_t)(tree->base_offset + address), node,
                          tree->node_bytes) != (int64_t)tree->node_bytes)
        reason = "a node cannot be read";
    else
        reason = parse_node(traversal, node, level, bounds);
    free(node);
    return reason;
}

const char *ht_btree_validate(const struct ht_btree *tree, int64_t *last_origin,
                              struct ht_error *error)
{
    struct traversal traversal = {.tree = tree,
                                  .error = error,
                                  .header_bytes = LEFT_SIBLING_OFFSET + 2 * tree->address_bytes,
                                  .key_bytes = 8 + 8 * ((size_t)tree->grid->rank + 1),
                                  .last_origin = last_origin};
    last_origin[0] = -1;
    if (tree->node_bytes < traversal.header_bytes + traversal.key_bytes)
        return "its nodes are too small for the rank of the dataset";
    traversal.max_entry_count = (tree->node_bytes - traversal.header_bytes - traversal.key_bytes) /
                                (traversal.key_bytes + tree->address_bytes);
    traversal.ranges = malloc(MAX_RANGES * sizeof *traversal.ranges);
    if (!traversal.ranges) {
        (void)ht_fail_out_of_memory(error);
        return "out of memory";
    }
    const char *reason = validate_node(&traversal, tree->root_address, -1, (struct key_bounds){});
    if (!reason && !merge_ranges(&traversal))
        reason = overlap_reason;
    free(traversal.ranges);
    /* H5Dwrite_chunk can store a chunk just past the end. That is harmless if none is missing. */
    if (!reason && traversal.has_chunk_outside_grid &&
        traversal.chunk_count < ht_chunk_grid_count_chunks(tree->grid))
        return "a key lies outside the shape of the dataset";
    return reason;
}

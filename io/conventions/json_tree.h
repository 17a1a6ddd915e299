/* A tree of JSON nodes, for a format that keeps its attributes as JSON or has no tree of its own.
 * A node is an object:
 *
 *     "attributes"   an object of any values; may be absent
 *     "shape"        a list of integers; absent in a group
 *     "dtype"        an enum ht_dtype; absent unless the array is numeric
 *     "dimensions"   a list of names or nulls; may be absent
 *     "values"       the flat list of the elements of a scalar or of strings; may be absent
 *     "children"     of a group, as `list_children` returns them; may be absent
 *
 * As in xarray, the coordinate of a dimension is the vector of that name in the array's group. The
 * value encoding is stated by CF's attributes: _FillValue, scale_factor and add_offset. */
#ifndef HT_IO_CONVENTIONS_JSON_TREE_H
#define HT_IO_CONVENTIONS_JSON_TREE_H

#include "io/conventions/tree.h"

struct ht_json_tree {
    struct ht_tree tree; /* first, so that it can be converted to this */
    json_t *nodes;       /* path -> a node, or null if it is absent; the format adds to it */
    /* Each may be nullptr, and returns a new reference or nullptr. The first is called once for a
     * path that is not in `nodes`, and the second for a small array that has no "values". */
    json_t *(*load_node)(struct ht_json_tree *, const char *path);
    json_t *(*load_values)(struct ht_json_tree *, const char *path, struct ht_error *);
};

/* Borrows `file`. Release the tree even after a failure; a zeroed one can be released too. */
int ht_json_tree_init(struct ht_json_tree *tree, const char *file, struct ht_error *err);
void ht_json_tree_release(struct ht_json_tree *tree);

/* A borrowed reference; nullptr if the node is absent. */
json_t *ht_json_tree_find_node(struct ht_json_tree *tree, const char *path);

/* The inverse of ht_json_from_number, which also takes a boolean. False for any other value. */
bool ht_json_get_number(const json_t *value, long double *number);

#endif

/* A file as the conventions see it: a tree of groups and arrays that have attributes. Each format
 * implements this interface. Paths are absolute, and follow links. */
#ifndef HT_IO_CONVENTIONS_TREE_H
#define HT_IO_CONVENTIONS_TREE_H

#include <jansson.h>

#include "kernels/core/layout.h"

struct ht_number_list {
    enum ht_dtype dtype; /* as stored */
    bool is_boolean;
    int count;
    long double values[HT_MAX_NODATA_VALUES];
};

enum ht_tree_node_kind { HT_TREE_ABSENT, HT_TREE_GROUP, HT_TREE_ARRAY };

struct ht_tree_node {
    enum ht_tree_node_kind kind;
    uint64_t identity[2]; /* equal for all paths to one node, while that node is open */
    bool is_numeric;
    enum ht_dtype dtype; /* if it is numeric */
    int rank;
    int64_t dims[HT_MAX_RANK];
    bool is_unlimited[HT_MAX_RANK];
};

struct ht_tree {
    const char *file;
    json_t *cache; /* an object in which conventions keep what serves all arrays of the file */

    struct ht_tree_node (*get_node)(struct ht_tree *, const char *path);

    /* A new object that maps at most `limit` names to true for a group, false for an array, and
     * null for a link, which is not followed. */
    json_t *(*list_children)(struct ht_tree *, const char *path, size_t limit);

    /* A new reference to the set of names; nullptr if the node is absent, or after a failure. */
    json_t *(*list_attributes)(struct ht_tree *, const char *path, struct ht_error *);

    /* These two read an attribute or, if `attribute` is nullptr, a small array. Text is for the
     * caller to free, with a newline between strings; it is nullptr if the value is not text.
     * `read_numbers` fails if the value is not numeric, or has more numbers than fit. */
    char *(*read_text)(struct ht_tree *, const char *path, const char *attribute,
                       struct ht_error *);
    bool (*read_numbers)(struct ht_tree *, const char *path, const char *attribute,
                         struct ht_number_list *, struct ht_error *);

    /* The path of the array that stands for a dimension, or nullptr. It lasts as long as the tree.
     */
    const char *(*find_dimension_scale)(struct ht_tree *, const char *path, int axis);

    /* The name of a dimension, or nullptr. It lasts as long as the tree. */
    const char *(*get_dimension_name)(struct ht_tree *, const char *path, int axis);

    /* A new reference to an attribute or, if `attribute` is nullptr, to the flat list of a small
     * array's elements. Numbers are as ht_json_from_number gives them. nullptr if JSON cannot hold
     * the value. */
    json_t *(*read_value)(struct ht_tree *, const char *path, const char *attribute,
                          struct ht_error *);

    /* Both may be nullptr. Calls of the functions above lie between these two, which nest. */
    void (*lock)(void), (*unlock)(void);
    const char *format_name; /* shown for an array of no known convention; nullptr for HDF5 */
};

#endif

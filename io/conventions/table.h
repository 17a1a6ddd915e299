/* A row of the table of conventions. Internal to this directory. */
#ifndef HT_IO_CONVENTIONS_TABLE_H
#define HT_IO_CONVENTIONS_TABLE_H

#include "io/conventions/reading.h"

/* A node that exists, has an attribute, or has an attribute whose text matches. Without a node,
 * `value` is a pattern for the array's path. */
struct ht_signature {
    const char *node, *attribute, *value;
};

enum ht_encoding_role {
    HT_ROLE_SCALE,
    HT_ROLE_DIVISOR,
    HT_ROLE_OFFSET,
    HT_ROLE_FORMULA,
    HT_ROLE_NODATA,
    HT_ROLE_UNUSED_MARKER,
    HT_ROLE_COUNT
};

/* Where the convention's readers look for the value encoding. These get an output's values. */
struct ht_encoding_attributes {
    const char *group; /* the name of the group that has them; nullptr for the array */
    bool are_required; /* written even if the input lacks them */
    const char *patterns[HT_ROLE_COUNT];
};

struct ht_convention {
    const char *name;
    struct ht_signature signatures[2]; /* either identifies it; with none, `read` decides */
    bool (*read)(struct ht_reading *);
    enum ht_packing_formula formula;
    bool ignores_fill_property;
    /* Nodes that an output needs. A relative path is sought in every group above the array. */
    const char *georeferencing[3];
    const char *positions; /* a pattern for those that describe the spatial grid */
    struct ht_encoding_attributes encoding;
};

/* nullptr if no row has this name, which may be nullptr. */
const struct ht_convention *ht_find_convention(const char *name);

#endif

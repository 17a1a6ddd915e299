/* Interprets an array by the conventions that its file follows. */
#ifndef HT_IO_CONVENTIONS_CONVENTIONS_H
#define HT_IO_CONVENTIONS_CONVENTIONS_H

#include "io/conventions/tree.h"
#include "io/input.h"

struct ht_tree_location {
    struct ht_tree *tree;
    const char *path;
};

/* A numeric array, and what its format says of it apart from attributes. */
struct ht_stored_array {
    const char *label; /* for messages */
    enum ht_dtype dtype;
    bool is_boolean, is_enumeration; /* a boolean is also an enumeration */
    bool has_explicit_fill;
    long double fill; /* what elements that were never written read as */

    /* Each may be nullptr. A dimension gives its name, role, origin, spacing and units where it has
     * them. The mask is an array that ht_input_open can open in the same file, of the shape of the
     * array's last axes; it is not 0 where an element is missing. */
    const struct ht_dimension *dimensions;
    const struct ht_geotransform *geotransform;
    const char *crs, *mask_path;

    /* Links give an array several paths, in several files. An output takes its metadata from the
     * first; the nodes around any of them may describe it. */
    int location_count;
    struct ht_tree_location locations[3];
};

/* Rejects what it cannot interpret. `metadata` must be released, even after a failure. */
int ht_read_metadata(const struct ht_stored_array *array, const struct ht_read_options *options,
                     struct ht_metadata *metadata, struct ht_error *err);

/* Completes an input whose format has set `layout`, `metadata`, `file`, `dataset`, `file_set`,
 * `tree`, and the source's `storage` and functions. Even after a failure, `input->correction` must
 * be freed. */
int ht_input_complete(struct ht_input *input, struct ht_error *err);

/* Adds "type", "units", "fill_value", "scale_factor", "add_offset" and "reading" to an entry of
 * ht_describe_file. */
void ht_metadata_add_to_entry(const struct ht_metadata *metadata, json_t *entry);

/* True for an array that serves others: a palette, a pixel mask, or part of the georeferencing. */
bool ht_is_auxiliary_array(struct ht_tree *tree, const char *path);

#endif

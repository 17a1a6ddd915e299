/* The parts of a Zarr output. */
#ifndef HT_IO_ZARR_WRITER_H
#define HT_IO_ZARR_WRITER_H

#include "io/checkpoint/writer.h"
#include "io/conventions/description.h"
#include "io/zarr/format.h"
#include "io/zarr/hierarchy.h"

/* ---- storage.c ---- */

/* A member of the first input's native metadata, or nullptr if that input is not Zarr. */
json_t *ht_zarr_get_native(const struct ht_output_spec *spec, const char *key);
enum ht_zarr_structure ht_zarr_choose_structure(const struct ht_output_spec *spec);
const char *ht_zarr_choose_dataset(const struct ht_output_spec *spec);
int ht_zarr_choose_storage(const struct ht_output_spec *spec, struct ht_storage_layout *storage,
                           struct ht_error *err);
/* The path of a level in the store, without a leading slash; "" for the root. A JSON string. */
json_t *ht_zarr_get_level_path(const struct ht_output_spec *spec, int level);
char *ht_zarr_get_chunk_prefix(const struct ht_writer *array);

/* ---- nodes.c ---- */

/* The metadata of a store, which is collected and then written at once. */
struct ht_zarr_nodes {
    const struct ht_file *directory;
    int version;
    json_t *documents; /* path -> the node's metadata, with its "attributes" as in version 3 */
    struct ht_error *err;
};

/* An array's elements and their storage. */
struct ht_zarr_node {
    int rank;
    const int64_t *dims, *chunk_dims;
    const int64_t *file_dims; /* nullptr unless it is sharded */
    enum ht_dtype dtype;
    bool has_strings;
    bool has_fill; /* a marker of missing elements */
    long double fill;
    bool is_xarray; /* in version 2, fill_value is then the marker */
    char key_separator;
    const struct ht_codec_chain *codecs;
    json_t *dimension_names; /* borrowed; may be nullptr */
};

/* The path of `name` in the group at `group`, as a JSON string. */
json_t *ht_zarr_join_path(const char *group, const char *name);
/* Adds the group and its ancestors if they are new. Returns its attributes, borrowed. */
json_t *ht_zarr_add_group(struct ht_zarr_nodes *nodes, const char *path);
/* Returns the array's attributes, which start as a copy of `attributes`. */
json_t *ht_zarr_add_array(struct ht_zarr_nodes *nodes, const char *path,
                          const struct ht_zarr_node *node, json_t *attributes);
/* Adds the array, and writes its elements. */
void ht_zarr_write_auxiliary_array(struct ht_zarr_nodes *nodes, const char *path,
                                   const struct ht_description *description,
                                   const struct ht_auxiliary_array *array);
int ht_zarr_write_nodes(const struct ht_zarr_nodes *nodes);

/* ---- overwrite.c ---- */

int ht_zarr_check_overwrite(const struct ht_output_spec *spec, const char *path, const char *name,
                            struct ht_error *err);

#endif

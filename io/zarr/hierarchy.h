/* The groups and arrays of a Zarr store, as a tree for the conventions. Beside the members that
 * io/conventions/json_tree.h lists, an array's node has its "metadata", and a group's may have
 * "ome", the attributes of OME-Zarr. A store that is one array has it at HT_ZARR_UNNAMED_PATH. */
#ifndef HT_IO_ZARR_HIERARCHY_H
#define HT_IO_ZARR_HIERARCHY_H

#include "io/conventions/json_tree.h"
#include "io/zarr/array.h"

#define HT_ZARR_UNNAMED_PATH "/data"

/* An output's list of the other arrays that were written with it. */
#define HT_ZARR_COMPANIONS_ATTRIBUTE "halotile_arrays"

struct ht_zarr_hierarchy {
    struct ht_json_tree tree; /* first, so that it can be converted to this */
    char *directory;          /* absolute */
    const char *label;
    bool is_bare;
    json_t *consolidated;    /* loaded when a node has no metadata of its own */
    struct ht_error failure; /* the first node that could not be loaded */
};

/* An array, and how it belongs to its store. */
struct ht_zarr_location {
    char *path;
    const json_t *node;
    /* For a level of an OME-Zarr image; otherwise nullptr. */
    const json_t *ome, *multiscale, *level;
    size_t image_path_length; /* of the prefix of `path` that is the image's group */
};

bool ht_zarr_identify_file(const char *path);

/* Whether a path below an array's directory is that of its metadata or of a chunk. */
bool ht_zarr_is_array_file(const char *path);

/* Borrows `file`. Close the hierarchy even after a failure; a zeroed one can be closed too. */
int ht_zarr_hierarchy_open(struct ht_zarr_hierarchy *hierarchy, const char *file,
                           struct ht_error *err);
void ht_zarr_hierarchy_close(struct ht_zarr_hierarchy *hierarchy);

/* For the caller to free; nullptr without memory. */
char *ht_zarr_get_node_directory(const struct ht_zarr_hierarchy *hierarchy, const char *path);

/* ---- lookup.c ---- */

/* Whether the image is an xarray group that halotile also described as OME-Zarr. */
bool ht_zarr_is_xarray_image(const json_t *multiscale);

/* Finds the array that `dataset`, which may be nullptr, means. The caller frees `location->path`.
 */
int ht_zarr_locate_array(struct ht_zarr_hierarchy *hierarchy, const char *dataset,
                         struct ht_zarr_location *location, struct ht_error *err);

/* A new object that maps each array at or below `path` to whether it serves another, as a
 * coordinate or a reduced level does. */
json_t *ht_zarr_list_arrays(struct ht_zarr_hierarchy *hierarchy, const char *path);

#endif

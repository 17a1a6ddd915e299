/* An HDF5 file as the tree that conventions read. Call these under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_READ_TREE_H
#define HT_IO_HDF5_READ_TREE_H

#include "io/conventions/conventions.h"
#include "io/hdf5/read/dataset.h"

struct ht_hdf5_tree {
    struct ht_tree tree; /* first, so that it can be converted to this */
    hid_t file, access;
    char *file_name;
    size_t memory_bytes;

    char *open_path; /* of the object that was used last, which stays open */
    hid_t open_object;
    json_t *attribute_names; /* path -> a set, or null for an absent object */
    json_t *scale_paths;     /* address -> path, and the path of a scale -> its name */
};

/* Of the file that holds `object`. `memory_bytes` is the limit of --memory, or 0. */
void ht_hdf5_tree_open(struct ht_hdf5_tree *tree, hid_t object, size_t memory_bytes);
void ht_hdf5_tree_close(struct ht_hdf5_tree *tree);

/* As ht_read_metadata, for the numeric dataset that is open at `path` of the tree. */
int ht_hdf5_read_metadata(struct ht_hdf5_tree *tree, const char *path,
                          const struct ht_hdf5_dataset *dataset, const char *label,
                          const struct ht_read_options *options, struct ht_metadata *metadata,
                          struct ht_error *err);

#endif

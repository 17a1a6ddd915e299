/* An HDF5 dataset as a chunk store. libhdf5 locates its chunks, and io/chunk reads them outside the
 * HDF5 lock. H5Dread serves verification, and the datasets that io/chunk cannot read. */
#ifndef HT_IO_HDF5_READ_READER_H
#define HT_IO_HDF5_READ_READER_H

#include "io/chunk/store_group.h"
#include "io/hdf5/read/dataset.h"
#include "io/util/file_set.h"

/* A second handle to the dataset of one reader at a time, so that few files are open. */
struct ht_hdf5_open_dataset {
    const struct ht_hdf5_reader *reader; /* nullptr if `id` is not open */
    hid_t id;
};

/* The reader of an input, and the readers of its virtual sources. A zeroed set is empty. */
struct ht_hdf5_reader_set {
    struct ht_hdf5_reader *root;
    struct ht_store_group stores;
    struct ht_file_set files;
    struct ht_hdf5_open_dataset for_reference_read, for_chunk_lookup; /* under ht_hdf5_lock */
};

struct ht_hdf5_reader {
    struct ht_chunk_store store; /* first, so that a store is also its reader */
    struct ht_hdf5_reader_set *set;
    char *label;                    /* "file:/dataset", for messages */
    struct ht_hdf5_dataset dataset; /* only the root's stays open */
    struct ht_layout layout;
    const char *file; /* the absolute path of the file that holds the dataset */
    hobj_ref_t reference;

    struct ht_mapping_list *mappings; /* nullptr unless it is virtual */
    struct ht_file_extent *extents;   /* of contiguous or external storage */
    const char **external_paths;      /* one for each external extent */
    bool needs_external_prefix; /* libhdf5 must be told to seek those in the directory of `file` */
    bool has_unvalidated_index; /* under ht_hdf5_lock */
};

/* ---- Under ht_hdf5_lock ---- */

/* Takes ownership of `root`, and checks it and every file behind it. `layout` may be
 * nullptr for the last two axes. `set` must be closed even after a failure. */
int ht_hdf5_reader_set_open(struct ht_hdf5_reader_set *set, struct ht_hdf5_dataset *root,
                            const char *label, const struct ht_layout *layout,
                            struct ht_error *error);
void ht_hdf5_reader_set_close(struct ht_hdf5_reader_set *set);

/* The same for one more dataset, without its virtual sources. Returns nullptr on failure. */
struct ht_hdf5_reader *ht_hdf5_reader_set_add(struct ht_hdf5_reader_set *set,
                                              struct ht_hdf5_dataset *dataset, const char *label,
                                              const struct ht_layout *layout,
                                              struct ht_error *error);

/* Creates the mappings of a virtual root, and a reader for each source at any depth. */
int ht_hdf5_open_virtual_sources(struct ht_hdf5_reader *root, struct ht_error *error);

/* Sets the extents of a dataset with external storage. libhdf5 reads a short file as zeros, so this
 * checks the size of each. */
int ht_hdf5_find_external_extents(struct ht_hdf5_reader *reader, struct ht_error *error);

/* Returns the handle for `reader`, which `open_dataset` creates unless `cached` holds it. It is
 * negative on failure. */
hid_t ht_hdf5_get_open_dataset(struct ht_hdf5_open_dataset *cached,
                               const struct ht_hdf5_reader *reader,
                               hid_t (*open_dataset)(const struct ht_hdf5_reader *));

/* One H5Dread of any type into a dense hyperslab, after validating the chunks or sources that it
 * needs. Returns false after recording an error. */
bool ht_hdf5_read_as_type(const struct ht_hdf5_reader *reader, hid_t type,
                          const struct ht_hyperslab *slab, struct ht_error *error);

/* ---- On any thread ---- */

/* Reads with H5Dread, from the dataset or from each virtual source. It starts no task. */
void ht_hdf5_read_reference(const struct ht_hdf5_reader *reader, const struct ht_hyperslab *slab,
                            struct ht_error *error);

/* The peak memory of a reference read or of chunk validation. */
size_t ht_hdf5_get_reference_read_bytes(const struct ht_hdf5_reader *reader);

/* The `storage`, `read`, `read_reference` and `set_cache` of a source. */
struct ht_storage ht_hdf5_reader_set_estimate_costs(const struct ht_hdf5_reader_set *set);
int ht_hdf5_read_view(const struct ht_hdf5_reader_set *set, const struct ht_array_view *view,
                      struct ht_error *error);
int ht_hdf5_read_view_reference(const struct ht_hdf5_reader_set *set,
                                const struct ht_array_view *view, struct ht_error *error);
void ht_hdf5_reader_set_resize_cache(struct ht_hdf5_reader_set *set, size_t bytes);

#endif

/* The HDF5 file around a payload, and the dataset that exposes the payload's elements. Call these
 * under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_WRITE_CONTAINER_H
#define HT_IO_HDF5_WRITE_CONTAINER_H

#include "io/checkpoint/writer.h"
#include "io/hdf5/write/driver.h"

struct ht_container {
    struct ht_payload_driver driver;
    hid_t file;

    /* The rest describes the array that was selected last. */
    const struct ht_payload *payload;
    enum ht_dtype stored_dtype;
    bool has_fill;
    uint64_t fill; /* one element, in the first bytes */
    bool is_unlimited[HT_MAX_RANK];
    /* Only chunked datasets can grow. So if an axis is unlimited, a contiguous payload is indexed
     * as unfiltered chunks of this shape, which lie end to end, and the last is padded. */
    bool is_appendable;
    hsize_t chunk_dims[HT_MAX_RANK];
    int64_t padding_bytes;
};

/* For the arrays of `writer` and of those after it. Call ht_container_close even if this fails. */
int ht_container_open(struct ht_container *container, const struct ht_writer *writer,
                      struct ht_error *err);
/* Makes the functions below create datasets for this array. */
void ht_container_select_array(struct ht_container *container, const struct ht_writer *array);
/* Returns the first failure of any operation on the file, including `status`. */
int ht_container_close(struct ht_container *container, int status);

/* Records the latest libhdf5 error as a failure to write the file. */
int ht_container_record_failure(const struct ht_container *container);

/* Returns creation properties of a file, a group or a dataset, for the caller to close. */
hid_t ht_hdf5_create_ordered_properties(hid_t class);

/* These create the missing groups of an absolute path. False on failure. */
bool ht_hdf5_create_group(hid_t file, const char *path);
bool ht_hdf5_create_parent_groups(hid_t file, const char *path);

/* Creates a dataset of the store's elements, which are all or part of `whole`. Call it before
 * anything frees space in the file. The caller closes `*dataset`. */
int ht_container_create_dataset(struct ht_container *container, const char *path,
                                struct ht_store *store, const struct ht_storage_layout *whole,
                                hid_t *dataset);

/* One source of a virtual dataset. */
struct ht_shard_mapping {
    const char *file, *dataset;
    struct ht_partition partition;
};

int ht_container_create_virtual_dataset(struct ht_container *container, const char *path,
                                        const struct ht_storage_layout *whole,
                                        const struct ht_shard_mapping *mappings, int count,
                                        hid_t *dataset);

#endif

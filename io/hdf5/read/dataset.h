/* The storage properties of a dataset. Call these under ht_hdf5_lock. */
#ifndef HT_IO_HDF5_READ_DATASET_H
#define HT_IO_HDF5_READ_DATASET_H

#include "io/chunk/hyperslab.h"
#include "io/hdf5/base/filters.h"
#include "io/hdf5/base/types.h"

struct ht_hdf5_dataset {
    hid_t id, creation;
    int rank;
    int64_t dims[HT_MAX_RANK];

    /* nullptr for numbers. Otherwise it names the values, and the rest of this group is unset. */
    const char *non_numeric_class;
    enum ht_dtype dtype; /* as stored, before _Unsigned */
    struct ht_element_format element_format;
    size_t element_bytes;
    uint64_t fill_element;  /* the value of unwritten and unmapped elements, in its first bytes */
    bool has_explicit_fill; /* the creation properties set `fill_element`; otherwise it is 0 */

    H5D_layout_t layout;
    bool is_external;
    size_t stored_element_bytes, chunk_bytes; /* in the file, before any filter */
    int64_t chunk_dims[HT_MAX_RANK];          /* ones unless it is chunked */
    struct ht_codec_chain filters;
    bool has_unfiltered_edge_chunks; /* chunks that extend past the dataset skip every filter */
};

/* Both return false on failure, with nothing to close. The second sets a chunk cache for H5Dread.
 */
bool ht_hdf5_dataset_open(struct ht_hdf5_dataset *dataset, hid_t file, const char *path);
bool ht_hdf5_dataset_open_for_reading(struct ht_hdf5_dataset *dataset, hid_t file,
                                      const char *path);

/* Does nothing if the dataset is closed, or failed to open. */
void ht_hdf5_dataset_close(struct ht_hdf5_dataset *dataset);

/* Sets that chunk cache in a dataset access property list. */
void ht_hdf5_dataset_set_chunk_cache(const struct ht_hdf5_dataset *dataset, hid_t access);

/* Changes the dtype in which elements are read, and converts the fill value. False on failure. */
bool ht_hdf5_dataset_set_dtype(struct ht_hdf5_dataset *dataset, enum ht_dtype dtype);

/* The size of all elements in the file, before any filter. */
static inline int64_t ht_hdf5_dataset_get_stored_bytes(const struct ht_hdf5_dataset *dataset)
{
    return ht_compute_product(dataset->rank, dataset->dims) *
           (int64_t)dataset->stored_element_bytes;
}

/* The filters that the chunk at `origin` skips, given its stored mask. */
uint32_t ht_hdf5_dataset_get_skipped_filters(const struct ht_hdf5_dataset *dataset,
                                             const int64_t *origin, uint32_t filter_mask);

/* These reject anything but a non-empty numeric array, and a filter that is not available. */
int ht_hdf5_dataset_check_numeric(const struct ht_hdf5_dataset *dataset, const char *label,
                                  struct ht_error *error);
int ht_hdf5_dataset_check_filters(const struct ht_hdf5_dataset *dataset, const char *label,
                                  struct ht_error *error);

/* Gives the name of the built-in codec, or else the name in the file, or else "filter ID". */
void ht_hdf5_dataset_get_filter_name(const struct ht_hdf5_dataset *dataset, int index, char *name,
                                     size_t capacity);

#endif

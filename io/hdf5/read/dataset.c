#include "io/hdf5/read/dataset.h"

#include <stdio.h>
#include <string.h>

#include "io/hdf5/base/attribute.h"

/* MATLAB stores text and handles to its objects as integers. */
static const char *get_matlab_class(hid_t dataset)
{
    if (ht_hdf5_attribute_equals(dataset, "MATLAB_class", "char"))
        return "strings (MATLAB characters)";
    if (ht_hdf5_has_attribute(dataset, "MATLAB_empty"))
        return "an empty MATLAB array";
    return ht_hdf5_has_attribute(dataset, "MATLAB_object_decode") ? "a MATLAB object" : nullptr;
}

static bool read_type(struct ht_hdf5_dataset *dataset)
{
    const hid_t stored = H5Dget_type(dataset->id);
    if (stored < 0)
        return false;
    dataset->non_numeric_class =
        ht_hdf5_find_dtype(stored, &dataset->dtype, &dataset->element_format);
    dataset->stored_element_bytes = ht_hdf5_get_stored_size(dataset->id, stored);
    ht_hdf5_close(stored);
    if (!dataset->non_numeric_class)
        dataset->non_numeric_class = get_matlab_class(dataset->id);
    return true;
}

bool ht_hdf5_dataset_set_dtype(struct ht_hdf5_dataset *dataset, enum ht_dtype dtype)
{
    H5D_fill_value_t status;
    dataset->dtype = dtype;
    dataset->element_bytes = ht_dtype_get_size(dtype);
    if (H5Pfill_value_defined(dataset->creation, &status) < 0)
        return false;
    dataset->has_explicit_fill =
        !dataset->non_numeric_class && status == H5D_FILL_VALUE_USER_DEFINED;
    if (!dataset->has_explicit_fill)
        return true;
    const hid_t memory_type = ht_hdf5_create_type(dtype);
    const bool is_read =
        H5Pget_fill_value(dataset->creation, memory_type, &dataset->fill_element) >= 0;
    ht_hdf5_close(memory_type);
    return is_read;
}

static bool read_layout(struct ht_hdf5_dataset *dataset)
{
    hsize_t chunk[HT_MAX_RANK];
    unsigned options = 0;
    dataset->layout = H5Pget_layout(dataset->creation);
    const bool is_chunked = dataset->layout == H5D_CHUNKED;
    if (is_chunked && (H5Pget_chunk(dataset->creation, HT_MAX_RANK, chunk) != dataset->rank ||
                       H5Pget_chunk_opts(dataset->creation, &options) < 0))
        return false;
    int64_t bytes = (int64_t)dataset->stored_element_bytes;
    for (int axis = 0; axis < dataset->rank; axis++) {
        dataset->chunk_dims[axis] = is_chunked ? (int64_t)chunk[axis] : 1;
        if (__builtin_mul_overflow(bytes, dataset->chunk_dims[axis], &bytes) || bytes <= 0 ||
            bytes > INT64_MAX / 64)
            return false;
    }
    dataset->chunk_bytes = (size_t)bytes;
    dataset->has_unfiltered_edge_chunks = options & H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS;
    dataset->is_external = H5Pget_external_count(dataset->creation) > 0;
    return dataset->layout != H5D_LAYOUT_ERROR &&
           ht_hdf5_get_filters(dataset->creation, &dataset->filters);
}

/* Closes `access`. */
static bool open_with_access(struct ht_hdf5_dataset *dataset, hid_t file, const char *path,
                             hid_t access)
{
    *dataset =
        (struct ht_hdf5_dataset){.id = H5Dopen2(file, path, access), .creation = H5I_INVALID_HID};
    ht_hdf5_close(access);
    if (dataset->id < 0)
        return false;
    dataset->creation = H5Dget_create_plist(dataset->id);
    dataset->rank = ht_hdf5_get_dims(dataset->id, dataset->dims);
    if (dataset->creation >= 0 && dataset->rank >= 0 && read_type(dataset) &&
        ht_hdf5_dataset_set_dtype(dataset, dataset->dtype) && read_layout(dataset))
        return true;
    ht_hdf5_dataset_close(dataset);
    return false;
}

bool ht_hdf5_dataset_open(struct ht_hdf5_dataset *dataset, hid_t file, const char *path)
{
    return open_with_access(dataset, file, path, ht_hdf5_create_dataset_access(file));
}

/* libhdf5 caches one filtered chunk, so that small regions of a large one decode it once. Without
 * a cache, it reads only the selected elements of an unfiltered chunk. */
void ht_hdf5_dataset_set_chunk_cache(const struct ht_hdf5_dataset *dataset, hid_t access)
{
    H5Pset_chunk_cache(access, 1, dataset->filters.count ? dataset->chunk_bytes : 0, 0);
}

/* The cache cannot change while the dataset is open, so this opens it twice. */
bool ht_hdf5_dataset_open_for_reading(struct ht_hdf5_dataset *dataset, hid_t file, const char *path)
{
    if (!ht_hdf5_dataset_open(dataset, file, path))
        return false;
    if (dataset->layout != H5D_CHUNKED)
        return true;
    const hid_t access = ht_hdf5_create_dataset_access(file);
    ht_hdf5_dataset_set_chunk_cache(dataset, access);
    ht_hdf5_dataset_close(dataset);
    return open_with_access(dataset, file, path, access);
}

void ht_hdf5_dataset_close(struct ht_hdf5_dataset *dataset)
{
    ht_hdf5_close(dataset->creation);
    ht_hdf5_close(dataset->id);
    dataset->creation = dataset->id = H5I_INVALID_HID;
}

uint32_t ht_hdf5_dataset_get_skipped_filters(const struct ht_hdf5_dataset *dataset,
                                             const int64_t *origin, uint32_t filter_mask)
{
    for (int axis = 0; dataset->has_unfiltered_edge_chunks && axis < dataset->rank; axis++)
        if (origin[axis] + dataset->chunk_dims[axis] > dataset->dims[axis])
            return UINT32_MAX;
    return filter_mask;
}

static H5Z_filter_t get_filter(const struct ht_hdf5_dataset *dataset, int index, char *name,
                               size_t capacity)
{
    size_t parameter_count = 0;
    name[0] = '\0';
    const H5Z_filter_t id = H5Pget_filter2(dataset->creation, (unsigned)index, nullptr,
                                           &parameter_count, nullptr, capacity, name, nullptr);
    name[strcspn(name, ";")] = '\0'; /* a URL often follows */
    return id;
}

void ht_hdf5_dataset_get_filter_name(const struct ht_hdf5_dataset *dataset, int index, char *name,
                                     size_t capacity)
{
    const H5Z_filter_t id = get_filter(dataset, index, name, capacity);
    const char *codec_name = ht_codec_get_name(dataset->filters.codecs[index].kind);
    if (codec_name)
        snprintf(name, capacity, "%s", codec_name);
    else if (!name[0])
        snprintf(name, capacity, "filter %d", id);
}

int ht_hdf5_dataset_check_filters(const struct ht_hdf5_dataset *dataset, const char *label,
                                  struct ht_error *error)
{
    for (int i = 0; i < dataset->filters.count; i++) {
        char name[64];
        const H5Z_filter_t id = get_filter(dataset, i, name, sizeof name);
        if (ht_hdf5_is_filter_available(id))
            continue;
        return ht_fail(error, HT_FAILED,
                       "%s needs the codec with filter id %d (%s); set HDF5_PLUGIN_PATH to a "
                       "directory that holds its plugin or, if pip installed halotile, run `pip "
                       "install hdf5plugin`",
                       label, id, name[0] ? name : "unnamed");
    }
    return HT_OK;
}

int ht_hdf5_dataset_check_numeric(const struct ht_hdf5_dataset *dataset, const char *label,
                                  struct ht_error *error)
{
    if (dataset->non_numeric_class)
        return ht_fail(error, HT_FAILED, "%s holds %s; name a dataset of integers or floats", label,
                       dataset->non_numeric_class);
    if (dataset->rank == 0)
        return ht_fail(error, HT_FAILED,
                       "%s is a scalar with no axes; name a dataset with at least one axis", label);
    for (int axis = 0; axis < dataset->rank; axis++)
        if (dataset->dims[axis] == 0)
            return ht_fail(error, HT_FAILED, "%s is empty: its axis %d has length 0", label, axis);
    return HT_OK;
}

#include "io/hdf5/read/reader.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/hdf5/read/chunk_index.h"
#include "io/hdf5/virtual/virtual.h"

/* The memory that libhdf5 keeps. */
enum {
    OPEN_FILE_BYTES = 620 << 10,
    MAPPING_BYTES = 40 << 10,    /* for each mapping of a virtual dataset */
    INDEX_BASE_BYTES = 1 << 20,  /* for chunk lookups */
    INDEX_PAGE_BYTES = 128 << 10 /* and for each further page of chunks, up to 16 */
};

static const struct ht_hdf5_reader *get_reader(const struct ht_chunk_store *store)
{
    return (const struct ht_hdf5_reader *)store;
}

static void read_store_reference(const struct ht_chunk_store *store,
                                 const struct ht_hyperslab *slab, struct ht_error *error)
{
    ht_hdf5_read_reference(get_reader(store), slab, error);
}

static bool locate_chunks(const struct ht_chunk_store *store, struct ht_interval indices,
                          struct ht_chunk_location *locations, struct ht_error *error)
{
    ht_hdf5_lock();
    const bool is_found = ht_hdf5_locate_chunks(get_reader(store), indices, locations, error);
    ht_hdf5_unlock();
    return is_found;
}

static void get_external_path(const struct ht_chunk_store *store, uint32_t file_index,
                              char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s", get_reader(store)->external_paths[file_index]);
}

/* False if the host program has the file open for writing, or through another driver. The data in
 * libhdf5's caches may then be newer than the file. */
static bool is_file_current(const struct ht_hdf5_dataset *dataset)
{
    unsigned intent;
    const hid_t file = H5Iget_file_id(dataset->id), access = H5Fget_access_plist(file);
    const bool is_current = H5Pget_driver(access) == H5FD_SEC2 &&
                            H5Fget_intent(file, &intent) >= 0 && intent == H5F_ACC_RDONLY;
    ht_hdf5_close(access);
    ht_hdf5_close(file);
    return is_current;
}

/* Sets the extent of contiguous or compact storage, if it has an offset. */
static int find_contiguous_extent(struct ht_hdf5_reader *reader, struct ht_error *error)
{
    const struct ht_hdf5_dataset *dataset = &reader->dataset;
    H5D_space_status_t status;
    /* The offset of unallocated storage is not always HADDR_UNDEF. */
    if (H5Dget_space_status(dataset->id, &status) < 0 || status != H5D_SPACE_STATUS_ALLOCATED)
        return HT_OK;
    const int64_t bytes = ht_hdf5_dataset_get_stored_bytes(dataset);
    const hsize_t allocated_bytes = H5Dget_storage_size(dataset->id);
    /* H5Dread would read past the end of the storage. */
    if (allocated_bytes > 0 && allocated_bytes < (hsize_t)bytes)
        return ht_fail(error, HT_FAILED,
                       "%s is corrupt: its storage has %" PRIu64
                       " bytes, and its shape needs %" PRId64,
                       reader->label, (uint64_t)allocated_bytes, bytes);
    const int64_t offset =
        dataset->layout == H5D_CONTIGUOUS ? (int64_t)H5Dget_offset(dataset->id) : -1;
    if (offset < 0 || offset > INT64_MAX - bytes)
        return HT_OK;
    reader->extents = malloc(sizeof *reader->extents);
    if (!reader->extents)
        return ht_fail_out_of_memory(error);
    *reader->extents = (struct ht_file_extent){.end = bytes, .offset = offset};
    reader->store.extent_count = 1;
    return HT_OK;
}

/* A corrupt length would add chunks that read as the fill value. */
static int check_maximum_shape(const struct ht_hdf5_reader *reader, struct ht_error *error)
{
    hsize_t dims[H5S_MAX_RANK], max_dims[H5S_MAX_RANK];
    const hid_t space = H5Dget_space(reader->dataset.id);
    const int rank = H5Sget_simple_extent_dims(space, dims, max_dims);
    ht_hdf5_close(space);
    for (int axis = 0; axis < rank; axis++)
        if (dims[axis] > max_dims[axis])
            return ht_fail(error, HT_FAILED,
                           "%s is corrupt: axis %d is longer than its maximum length of %" PRIu64,
                           reader->label, axis, (uint64_t)max_dims[axis]);
    return HT_OK;
}

/* For a dataset that is not virtual. */
static int init_storage(struct ht_hdf5_reader *reader, struct ht_error *error)
{
    struct ht_hdf5_dataset *dataset = &reader->dataset;
    struct ht_chunk_store *store = &reader->store;
    const bool is_chunked = dataset->layout == H5D_CHUNKED, is_current = is_file_current(dataset);
    const int status = is_chunked             ? check_maximum_shape(reader, error)
                       : dataset->is_external ? ht_hdf5_find_external_extents(reader, error)
                                              : find_contiguous_extent(reader, error);
    if (status != HT_OK)
        return status;
    ht_hdf5_load_plugins(dataset->creation, &dataset->filters);
    reader->has_unvalidated_index = is_chunked && is_current && ht_hdf5_has_v1_btree(dataset->id);
    store->main_path = reader->external_paths ? reader->external_paths[0] : reader->file;
    store->get_file_path = get_external_path;
    store->chunk_shape = is_chunked ? dataset->chunk_dims : nullptr;
    store->chunk_bytes = dataset->chunk_bytes;
    store->reference_read_bytes = ht_hdf5_get_reference_read_bytes(reader);
    if (is_current && !dataset->non_numeric_class && !dataset->element_format.needs_conversion) {
        store->extents = reader->extents;
        store->locate_chunks = is_chunked ? locate_chunks : nullptr;
    }
    return ht_chunk_store_init(store, error);
}

/* Records the file and the object reference by which the dataset is opened again. */
static int find_containing_file(struct ht_hdf5_reader *reader, struct ht_error *error)
{
    struct ht_file_set *files = &reader->set->files;
    const int known_count = files->count;
    char *path = ht_hdf5_get_file_name(reader->dataset.id);
    if (path && H5Rcreate(&reader->reference, reader->dataset.id, ".", H5R_OBJECT, -1) >= 0)
        reader->file = ht_file_set_add(files, path, error);
    else
        ht_record_error(error, HT_FAILED, "cannot open %s: %s", reader->label,
                        ht_hdf5_get_error_message());
    free(path);
    if (!reader->file)
        return HT_FAILED;
    /* libhdf5 opens the target of an external link without the checks of ht_hdf5_open. */
    return files->count > known_count ? ht_hdf5_check_no_writer(reader->file, error) : HT_OK;
}

static int init_reader(struct ht_hdf5_reader *reader, const struct ht_layout *layout,
                       struct ht_error *error)
{
    struct ht_hdf5_dataset *dataset = &reader->dataset;
    if (dataset->rank == 0)
        dataset->dims[0] = dataset->chunk_dims[0] = dataset->rank = 1;
    int status = HT_OK;
    if (layout)
        reader->layout = *layout;
    else
        status =
            ht_layout_init_axes(&reader->layout, dataset->rank, dataset->dims, 0, nullptr, error);
    if (status == HT_OK)
        status = find_containing_file(reader, error);
    if (status == HT_OK)
        status = ht_hdf5_dataset_check_filters(dataset, reader->label, error);
    return status != HT_OK || dataset->layout == H5D_VIRTUAL ? status : init_storage(reader, error);
}

struct ht_hdf5_reader *ht_hdf5_reader_set_add(struct ht_hdf5_reader_set *set,
                                              struct ht_hdf5_dataset *dataset, const char *label,
                                              const struct ht_layout *layout,
                                              struct ht_error *error)
{
    struct ht_hdf5_reader *reader = malloc(sizeof *reader);
    if (!reader) {
        ht_hdf5_dataset_close(dataset);
        (void)ht_fail_out_of_memory(error);
        return nullptr;
    }
    *reader = (struct ht_hdf5_reader){.set = set, .label = strdup(label), .dataset = *dataset};
    reader->store = (struct ht_chunk_store){.label = reader->label,
                                            .layout = &reader->layout,
                                            .dtype = dataset->dtype,
                                            .element_format = dataset->element_format,
                                            .fill_element = dataset->fill_element,
                                            .codecs = &reader->dataset.filters,
                                            .read_reference = read_store_reference};
    ht_store_group_add(&set->stores, &reader->store);
    const int status =
        reader->label ? init_reader(reader, layout, error) : ht_fail_out_of_memory(error);
    return status == HT_OK ? reader : nullptr;
}

int ht_hdf5_reader_set_open(struct ht_hdf5_reader_set *set, struct ht_hdf5_dataset *root,
                            const char *label, const struct ht_layout *layout,
                            struct ht_error *error)
{
    set->root = ht_hdf5_reader_set_add(set, root, label, layout, error);
    if (!set->root ||
        (root->layout == H5D_VIRTUAL && ht_hdf5_open_virtual_sources(set->root, error) != HT_OK) ||
        ht_store_group_start(&set->stores, error) != HT_OK)
        return ht_get_status(error);
    /* The root's file stays open. Virtual sources are opened for each read. */
    return ht_chunk_store_open_file(&set->root->store, error) ? HT_OK : HT_FAILED;
}

static void close_open_dataset(const struct ht_hdf5_open_dataset *cached)
{
    if (cached->reader)
        ht_hdf5_close(cached->id);
}

hid_t ht_hdf5_get_open_dataset(struct ht_hdf5_open_dataset *cached,
                               const struct ht_hdf5_reader *reader,
                               hid_t (*open_dataset)(const struct ht_hdf5_reader *))
{
    if (cached->reader != reader) {
        close_open_dataset(cached);
        *cached = (struct ht_hdf5_open_dataset){reader, open_dataset(reader)};
    }
    return cached->id;
}

static void free_reader(struct ht_hdf5_reader *reader)
{
    ht_chunk_store_release(&reader->store);
    ht_mapping_list_free(reader->mappings);
    ht_hdf5_free_plugins(&reader->dataset.filters);
    ht_hdf5_dataset_close(&reader->dataset);
    free(reader->extents);
    free((void *)reader->external_paths);
    free(reader->label);
    free(reader);
}

void ht_hdf5_reader_set_close(struct ht_hdf5_reader_set *set)
{
    ht_store_group_release(&set->stores);
    close_open_dataset(&set->for_chunk_lookup);
    close_open_dataset(&set->for_reference_read);
    for (struct ht_chunk_store *store = set->stores.last, *previous; store; store = previous) {
        previous = store->previous;
        free_reader((struct ht_hdf5_reader *)store);
    }
    ht_file_set_clear(&set->files);
    *set = (struct ht_hdf5_reader_set){};
}

static size_t estimate_library_bytes(const struct ht_hdf5_reader_set *set)
{
    size_t bytes = (size_t)ht_min(set->files.count, 2) * OPEN_FILE_BYTES;
    if (set->stores.page_count > 0)
        bytes += INDEX_BASE_BYTES + ht_min_size(set->stores.page_count - 1, 16) * INDEX_PAGE_BYTES;
    for (const struct ht_chunk_store *store = set->stores.last; store; store = store->previous) {
        const struct ht_mapping_list *mappings = get_reader(store)->mappings;
        bytes += sizeof(struct ht_hdf5_reader);
        /* libhdf5 keeps the source of an unlimited mapping open, to track its length. */
        for (size_t i = 0; mappings && i < mappings->count; i++)
            bytes +=
                MAPPING_BYTES + (mappings->items[i].from.unlimited_axis >= 0) * OPEN_FILE_BYTES;
    }
    return bytes;
}

struct ht_storage ht_hdf5_reader_set_estimate_costs(const struct ht_hdf5_reader_set *set)
{
    struct ht_storage storage = ht_store_group_estimate_costs(&set->root->store);
    storage.fixed_bytes += estimate_library_bytes(set);
    return storage;
}

int ht_hdf5_read_view(const struct ht_hdf5_reader_set *set, const struct ht_array_view *view,
                      struct ht_error *error)
{
    return ht_chunk_store_read_view(&set->root->store, set->root->store.read, view, error);
}

int ht_hdf5_read_view_reference(const struct ht_hdf5_reader_set *set,
                                const struct ht_array_view *view, struct ht_error *error)
{
    return ht_chunk_store_read_view(&set->root->store, read_store_reference, view, error);
}

void ht_hdf5_reader_set_resize_cache(struct ht_hdf5_reader_set *set, size_t bytes)
{
    ht_store_group_resize_cache(&set->stores, bytes);
}

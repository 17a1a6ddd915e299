#include "io/hdf5/write/container.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/chunk/partition.h"
#include "io/conventions/output.h"
#include "io/hdf5/base/filters.h"
#include "io/hdf5/base/types.h"
#include "io/hdf5/read/input.h"

/* Indexing a chunk takes microseconds, and libhdf5 counts its bytes in 32 bits. */
enum { TARGET_CHUNK_BYTES = 2 << 20, MAX_CHUNK_BYTES = 1 << 30 };

/* netCDF can append only to files that track creation order. */
hid_t ht_hdf5_create_ordered_properties(hid_t class)
{
    const unsigned order = H5P_CRT_ORDER_TRACKED | H5P_CRT_ORDER_INDEXED;
    const hid_t creation = H5Pcreate(class);
    if (H5Pset_obj_track_times(creation, false) >= 0 &&
        H5Pset_attr_creation_order(creation, order) >= 0 &&
        (class == H5P_DATASET_CREATE || H5Pset_link_creation_order(creation, order) >= 0))
        return creation;
    ht_hdf5_close(creation);
    return H5I_INVALID_HID;
}

int ht_container_record_failure(const struct ht_container *container)
{
    return ht_fail(container->driver.err, HT_FAILED, "cannot write %s: %s",
                   container->driver.file->label, ht_hdf5_get_error_message());
}

/* Returns the divisor of `length`, up to `max`, whose ratio to `target` is closest to 1. */
static int64_t find_nearest_divisor(int64_t length, int64_t target, int64_t max)
{
    int64_t below = 1, above = length;
    for (int64_t small = 1; small * small <= length; small++)
        for (int i = 0; i < 2 && length % small == 0; i++) {
            const int64_t divisor = i ? length / small : small;
            below = divisor <= target ? ht_max(below, divisor) : below;
            above = divisor >= target ? ht_min(above, divisor) : above;
        }
    return above <= max && above * below < target * target ? above : below;
}

/* Chunks lie end to end if they span the inner axes, divide one axis evenly and are 1 along the
 * outer ones. Only the last chunk may be partial. Returns the bytes that it lacks. */
static int64_t choose_contiguous_chunks(const struct ht_storage_layout *storage,
                                        hsize_t *chunk_dims)
{
    const struct ht_layout *layout = &storage->layout;
    int64_t bytes = (int64_t)ht_dtype_get_size(storage->dtype), padding_bytes = 0;
    int outermost = 0;
    while (outermost < layout->rank - 1 && layout->dims[outermost] == 1)
        outermost++;
    bool is_split = false;
    for (int axis = layout->rank - 1; axis >= 0; axis--) {
        const int64_t length = layout->dims[axis];
        int64_t size = is_split ? 1 : ht_min(length, ht_ceil_div(TARGET_CHUNK_BYTES, bytes));
        if (!is_split && axis > outermost)
            size = find_nearest_divisor(length, size, MAX_CHUNK_BYTES / bytes);
        padding_bytes += (ht_round_up(length, size) - length) * bytes;
        is_split |= size < length;
        bytes *= size;
        chunk_dims[axis] = (hsize_t)size;
    }
    return padding_bytes;
}

/* Records that a later append skips then read as the fill value. */
static int write_padding(const struct ht_container *container)
{
    const struct ht_payload_driver *driver = &container->driver;
    const size_t bytes = (size_t)container->padding_bytes;
    const size_t element_bytes = ht_dtype_get_size(container->payload->storage.dtype);
    char *padding = calloc(bytes + 1, 1);
    if (!padding)
        return ht_fail_out_of_memory(driver->err);
    for (size_t offset = 0; container->has_fill && offset < bytes; offset += element_bytes)
        memcpy(padding + offset, &container->fill, element_bytes);
    const int status =
        ht_file_write(driver->file, container->payload->end, padding, bytes, driver->err);
    free(padding);
    return status;
}

void ht_container_select_array(struct ht_container *container, const struct ht_writer *array)
{
    const struct ht_output_spec *spec = &array->spec;
    const struct ht_payload *payload = &array->store.payload;
    *container = (struct ht_container){container->driver, container->file, payload,
                                       ht_output_get_stored_dtype(spec)};
    container->has_fill = ht_output_get_fill_value(spec, &container->fill);
    for (int axis = 0; axis < spec->layout.rank; axis++) {
        const int input_axis = ht_output_find_input_axis(spec, axis);
        container->is_unlimited[axis] =
            input_axis >= 0 && spec->inputs[0]->metadata.dimensions[input_axis].is_unlimited &&
            spec->inputs[0]->format == &ht_hdf5_format;
        container->is_appendable |= container->is_unlimited[axis] && !spec->options.shard.count;
    }
    if (container->is_appendable && !payload->storage.is_chunked && payload->end > payload->start)
        container->padding_bytes =
            choose_contiguous_chunks(&payload->storage, container->chunk_dims);
}

int ht_container_open(struct ht_container *container, const struct ht_writer *writer,
                      struct ht_error *err)
{
    const struct ht_payload *first = &writer->store.payload;
    *container = (struct ht_container){.driver = {&first->file, err}, .file = H5I_INVALID_HID};
    int64_t start = first->start, end = first->end;
    for (const struct ht_writer *array = writer; array; array = array->next) {
        ht_container_select_array(container, array);
        start = ht_min(start, container->payload->start);
        end = ht_max(end, container->payload->end + container->padding_bytes);
        write_padding(container);
    }
    container->driver.payloads = (struct ht_interval){start, end - start};
    const hid_t creation = ht_hdf5_create_ordered_properties(H5P_FILE_CREATE);
    container->file = ht_payload_driver_create_file(&container->driver, creation);
    ht_hdf5_close(creation);
    return container->file < 0 ? ht_container_record_failure(container) : ht_get_status(err);
}

int ht_container_close(struct ht_container *container, int status)
{
    struct ht_payload_driver *driver = &container->driver;
    if (!ht_payload_driver_close_file(driver, container->file))
        return ht_container_record_failure(container);
    if (status == HT_OK)
        status = ht_get_status(driver->err);
    return status == HT_OK ? ht_file_resize(driver->file, driver->allocated_end, driver->err)
                           : status;
}

/* Creates the groups of the first `length` bytes of `path`. */
static bool create_groups(hid_t file, const char *path, size_t length)
{
    const hid_t creation = ht_hdf5_create_ordered_properties(H5P_GROUP_CREATE);
    bool succeeded = true;
    for (size_t end = 0; succeeded && end + 1 < length;) {
        end += 1 + strcspn(path + end + 1, "/");
        char *name = strndup(path, end);
        succeeded = name;
        if (name && H5Lexists(file, name, H5P_DEFAULT) <= 0) {
            const hid_t group = H5Gcreate2(file, name, H5P_DEFAULT, creation, H5P_DEFAULT);
            succeeded = group >= 0 && ht_hdf5_close(group);
        }
        free(name);
    }
    ht_hdf5_close(creation);
    return succeeded;
}

bool ht_hdf5_create_group(hid_t file, const char *path)
{
    return create_groups(file, path, strlen(path));
}

bool ht_hdf5_create_parent_groups(hid_t file, const char *path)
{
    return create_groups(file, path, (size_t)(basename(path) - path));
}

/* `is_unlimited` may be nullptr. */
static hid_t create_dataspace(const struct ht_layout *layout, const struct ht_layout *max_layout,
                              const bool *is_unlimited)
{
    hsize_t dims[HT_MAX_RANK], max_dims[HT_MAX_RANK];
    ht_hdf5_convert_to_hsize(layout->rank, layout->dims, dims);
    for (int axis = 0; axis < layout->rank; axis++)
        max_dims[axis] =
            is_unlimited && is_unlimited[axis] ? H5S_UNLIMITED : (hsize_t)max_layout->dims[axis];
    return H5Screate_simple(layout->rank, dims, max_dims);
}

static hid_t create_dataset(const struct ht_container *container, const char *path, hid_t space,
                            hid_t creation)
{
    const hid_t type = ht_hdf5_create_type(container->stored_dtype);
    hid_t dataset = H5I_INVALID_HID;
    if (ht_hdf5_create_parent_groups(container->file, path) &&
        (!container->has_fill || H5Pset_fill_value(creation, type, &container->fill) >= 0))
        dataset =
            H5Dcreate2(container->file, path, type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    ht_hdf5_close(type);
    return dataset;
}

static bool set_storage_properties(const struct ht_container *container, hid_t creation)
{
    const struct ht_storage_layout *storage = &container->payload->storage;
    const int rank = storage->layout.rank;
    if (!container->is_appendable && H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER) < 0)
        return false;
    if (!storage->is_chunked)
        return (container->is_appendable ? H5Pset_chunk(creation, rank, container->chunk_dims)
                                         : H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY)) >= 0;
    hsize_t chunk_dims[HT_MAX_RANK];
    ht_hdf5_convert_to_hsize(rank, storage->block_dims, chunk_dims);
    return H5Pset_chunk(creation, rank, chunk_dims) >= 0 &&
           ht_hdf5_set_filters(creation, &storage->codecs);
}

static int check_allocation_used(const struct ht_container *container)
{
    if (container->driver.next_allocation.count == 0)
        return ht_get_status(container->driver.err);
    return ht_fail(container->driver.err, HT_FAILED,
                   "cannot write %s: this libhdf5 allocates space in an unknown way; build "
                   "halotile with HDF5 1.10, 1.14 or 2",
                   container->driver.file->label);
}

struct chunk_index {
    struct ht_container *container;
    hid_t dataset;
};

static int index_chunk(const struct chunk_index *index, const hsize_t *origin,
                       struct ht_interval bytes)
{
    const char placeholder = 0; /* the driver discards the write without reading this */
    index->container->driver.next_allocation = bytes;
    return H5Dwrite_chunk(index->dataset, H5P_DEFAULT, 0, origin, bytes.count, &placeholder) < 0
               ? ht_container_record_failure(index->container)
               : check_allocation_used(index->container);
}

static int index_journal_chunks(void *user, struct ht_journal_record *records, size_t count,
                                struct ht_error *err)
{
    const struct chunk_index *index = user;
    const struct ht_storage_layout *storage = &index->container->payload->storage;
    int status = ht_get_status(err);
    for (size_t i = 0; status == HT_OK && i < count; i++) {
        if (records[i].kind == HT_RECORD_BAND)
            continue;
        struct ht_hyperslab hyperslab;
        hsize_t origin[HT_MAX_RANK];
        ht_storage_layout_locate_chunk(storage, records[i].block.region, &hyperslab);
        ht_hdf5_convert_to_hsize(storage->layout.rank, hyperslab.start, origin);
        status = index_chunk(index, origin,
                             (struct ht_interval){records[i].block.offset, records[i].block.bytes});
    }
    return status;
}

static int index_contiguous_chunks(const struct chunk_index *index)
{
    const struct ht_container *container = index->container;
    const struct ht_payload *payload = container->payload;
    const struct ht_layout *layout = &payload->storage.layout;
    int64_t chunk_bytes = (int64_t)ht_dtype_get_size(payload->storage.dtype);
    for (int axis = 0; axis < layout->rank; axis++)
        chunk_bytes *= (int64_t)container->chunk_dims[axis];
    int status = ht_get_status(container->driver.err);
    for (int64_t start = payload->start; status == HT_OK && start < payload->end;
         start += chunk_bytes) {
        hsize_t origin[HT_MAX_RANK];
        hsize_t element = (start - payload->start) / ht_dtype_get_size(payload->storage.dtype);
        for (int axis = 0; axis < layout->rank; axis++) {
            const int inner_axis = layout->rank - 1 - axis;
            origin[inner_axis] = element % layout->dims[inner_axis];
            element /= layout->dims[inner_axis];
        }
        status = index_chunk(index, origin, (struct ht_interval){start, chunk_bytes});
    }
    return status;
}

int ht_container_create_dataset(struct ht_container *container, const char *path,
                                struct ht_store *store, const struct ht_storage_layout *whole,
                                hid_t *dataset)
{
    const struct ht_payload *payload = &store->payload;
    const struct ht_storage_layout *storage = &payload->storage;
    /* A shard may be shorter than a chunk, which libhdf5 allows only if it could grow. */
    const hid_t space =
        create_dataspace(&storage->layout, storage->is_chunked ? &whole->layout : &storage->layout,
                         container->is_appendable ? container->is_unlimited : nullptr);
    const hid_t creation = ht_hdf5_create_ordered_properties(H5P_DATASET_CREATE);
    if (!storage->is_chunked && !container->is_appendable)
        container->driver.next_allocation =
            (struct ht_interval){payload->start, payload->end - payload->start};
    *dataset = set_storage_properties(container, creation)
                   ? create_dataset(container, path, space, creation)
                   : H5I_INVALID_HID;
    ht_hdf5_close(creation);
    ht_hdf5_close(space);
    if (*dataset < 0)
        return ht_container_record_failure(container);
    struct chunk_index index = {container, *dataset};
    if (storage->is_chunked)
        return ht_journal_reread(&store->journal, index_journal_chunks, &index,
                                 container->driver.err);
    return container->is_appendable ? index_contiguous_chunks(&index)
                                    : check_allocation_used(container);
}

/* In the file name of a virtual dataset's source, a single % starts a pattern. */
static char *escape_percent_signs(const char *name)
{
    char *escaped = calloc(2 * strlen(name) + 1, 1);
    for (char *end = escaped; end && *name; *end++ = *name++)
        if (*name == '%')
            *end++ = '%';
    return escaped;
}

static bool add_mapping(hid_t creation, hid_t space, const struct ht_storage_layout *whole,
                        const struct ht_shard_mapping *mapping)
{
    const struct ht_partition_slice slice = ht_storage_layout_get_slice(whole, mapping->partition);
    const struct ht_layout *layout = &slice.storage.layout;
    if (ht_region_count_elements(slice.region) == 0)
        return true;
    hsize_t start[HT_MAX_RANK] = {}, count[HT_MAX_RANK];
    start[slice.axis] = (hsize_t)slice.interval.start;
    ht_hdf5_convert_to_hsize(layout->rank, layout->dims, count);
    const hid_t source = create_dataspace(layout, layout, nullptr);
    char *file = escape_percent_signs(mapping->file);
    const bool is_added =
        file && H5Sselect_hyperslab(space, H5S_SELECT_SET, start, nullptr, count, nullptr) >= 0 &&
        H5Pset_virtual(creation, space, file, mapping->dataset, source) >= 0;
    free(file);
    ht_hdf5_close(source);
    return is_added;
}

int ht_container_create_virtual_dataset(struct ht_container *container, const char *path,
                                        const struct ht_storage_layout *whole,
                                        const struct ht_shard_mapping *mappings, int count,
                                        hid_t *dataset)
{
    /* Later shards may be empty, and a dataset with no mapping is contiguous and cannot grow. */
    const hid_t space =
        create_dataspace(&whole->layout, &whole->layout,
                         mappings->partition.index ? nullptr : container->is_unlimited);
    const hid_t creation = ht_hdf5_create_ordered_properties(H5P_DATASET_CREATE);
    /* Elements whose source file is absent read as missing, not as zeros. */
    bool succeeded = ht_dtype_is_integer(whole->dtype) ||
                     H5Pset_fill_value(creation, H5T_NATIVE_DOUBLE, &(double){NAN}) >= 0;
    for (int i = 0; succeeded && i < count; i++)
        succeeded = add_mapping(creation, space, whole, &mappings[i]);
    *dataset = succeeded && H5Sselect_all(space) >= 0
                   ? create_dataset(container, path, space, creation)
                   : H5I_INVALID_HID;
    ht_hdf5_close(creation);
    ht_hdf5_close(space);
    return *dataset < 0 ? ht_container_record_failure(container) : HT_OK;
}

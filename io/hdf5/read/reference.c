/* Reading through H5Dread. */
#include <stdlib.h>
#include <sys/resource.h>

#include "io/hdf5/read/paths.h"
#include "io/hdf5/read/validate.h"
#include "io/hdf5/virtual/virtual.h"
#include "io/util/file.h"

enum {
    STAGING_BYTES = 1 << 20,
    MAX_CALL_CHUNKS = 256,    /* libhdf5 allocates a few KiB for each chunk of one H5Dread */
    RESERVED_DESCRIPTORS = 64 /* for everything except virtual sources */
};

struct reference_read {
    const struct ht_hdf5_reader *reader;
    struct ht_error *error;
};

/* The most that one H5Dread covers. */
static size_t get_max_call_bytes(const struct ht_hdf5_dataset *dataset)
{
    const size_t chunk_bytes =
        (size_t)ht_compute_product(dataset->rank, dataset->chunk_dims) * dataset->element_bytes;
    if (dataset->layout == H5D_CHUNKED && chunk_bytes < STAGING_BYTES / MAX_CALL_CHUNKS)
        return chunk_bytes * MAX_CALL_CHUNKS;
    return ht_max_size(STAGING_BYTES, dataset->filters.count ? chunk_bytes : 0);
}

/* The memory for filtered chunks. H5Dread holds the input and the output of a filter, and may copy
 * the output as it grows. Validation holds the decoded chunk and the decoder's buffers. Meanwhile
 * libhdf5 may still cache the previous chunk. */
static size_t estimate_decoding_bytes(const struct ht_hdf5_dataset *dataset)
{
    bool has_several_chunks = false;
    for (int axis = 0; axis < dataset->rank; axis++)
        has_several_chunks |= dataset->dims[axis] > dataset->chunk_dims[axis];
    const int copy_count =
        1 + ht_codec_chain_count_decoder_buffers(&dataset->filters) + has_several_chunks;
    /* A large buffer is rounded up to huge pages. */
    const size_t copy_bytes =
        dataset->chunk_bytes +
        (dataset->chunk_bytes > HT_MAX_SMALL_CHUNK_BYTES) * HT_HUGE_PAGE_BYTES;
    return dataset->filters.count ? (size_t)ht_max(3, copy_count) * copy_bytes : 0;
}

size_t ht_hdf5_get_reference_read_bytes(const struct ht_hdf5_reader *reader)
{
    size_t bytes = ht_min_size(get_max_call_bytes(&reader->dataset), STAGING_BYTES) +
                   estimate_decoding_bytes(&reader->dataset);
    /* The sources of a virtual dataset were added after it. */
    for (const struct ht_chunk_store *source = reader->set->stores.last;
         reader->mappings && source != &reader->store; source = source->previous)
        bytes = ht_max_size(bytes, source->reference_read_bytes);
    return bytes;
}

/* libhdf5 seeks external files in the working directory. A dataset with another prefix cannot be
 * opened twice, even to list its attributes, so the prefix is set on a separate copy of the file,
 * which another driver opens. */
static hid_t reopen_dataset(const struct ht_hdf5_reader *reader)
{
    const hid_t file_access = ht_hdf5_create_file_access(), access = H5Pcreate(H5P_DATASET_ACCESS);
    hid_t file = H5I_INVALID_HID;
    ht_hdf5_dataset_set_chunk_cache(&reader->dataset, access);
    if (reader->needs_external_prefix) {
        H5Pset_fapl_stdio(file_access);
        H5Pset_efile_prefix(access, ht_path_get_directory(reader->file).text);
        file = H5Fopen(reader->file, H5F_ACC_RDONLY, file_access);
    } else {
        ht_hdf5_open(reader->file, &file, &(struct ht_error){});
    }
    const hid_t id =
        file < 0 ? file : H5Rdereference2(file, access, H5R_OBJECT, &reader->reference);
    ht_hdf5_close(file);
    ht_hdf5_close(access);
    ht_hdf5_close(file_access);
    return id;
}

/* Valid until the next call for another reader; negative on failure. */
static hid_t get_dataset_id(const struct ht_hdf5_reader *reader)
{
    if (reader->dataset.id >= 0 && !reader->needs_external_prefix)
        return reader->dataset.id;
    return ht_hdf5_get_open_dataset(&reader->set->for_reference_read, reader, reopen_dataset);
}

/* For a virtual dataset of strings or records, whose sources libhdf5 opens by itself. It keeps them
 * all open, and treats a source that it cannot open as missing. */
static bool validate_sources(const struct ht_hdf5_reader *root, struct ht_error *error)
{
    struct rlimit limit;
    const int required_count = root->set->files.count + RESERVED_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < (rlim_t)required_count)
        ht_record_error(error, HT_FAILED,
                        "the virtual sources of %s exceed the limit of %d open files; run "
                        "`ulimit -n %d` first",
                        root->label, (int)limit.rlim_cur, required_count);
    for (const struct ht_chunk_store *store = root->set->stores.last;
         store != &root->store && ht_get_status(error) == HT_OK; store = store->previous) {
        const struct ht_hdf5_reader *source = (const struct ht_hdf5_reader *)store;
        const struct ht_hyperslab whole = ht_hyperslab_from_layout(&source->layout);
        if (ht_hdf5_can_open_linked_file(root->dataset.id, source->file))
            ht_hdf5_validate_chunks(source, get_dataset_id(source), &whole, error);
        else
            ht_record_error(error, HT_FAILED,
                            "libhdf5 cannot lock %s; set HDF5_USE_FILE_LOCKING=FALSE",
                            source->label);
    }
    return ht_get_status(error) == HT_OK;
}

bool ht_hdf5_read_as_type(const struct ht_hdf5_reader *reader, hid_t type,
                          const struct ht_hyperslab *slab, struct ht_error *error)
{
    const hid_t id = get_dataset_id(reader);
    hid_t file_space = H5I_INVALID_HID, memory_space = H5I_INVALID_HID;
    const bool is_read = id >= 0 &&
                         (reader->mappings ? validate_sources(reader, error)
                                           : ht_hdf5_validate_chunks(reader, id, slab, error)) &&
                         ht_hdf5_select_hyperslab(id, slab, &file_space, &memory_space) &&
                         H5Dread(id, type, memory_space, file_space, H5P_DEFAULT, slab->data) >= 0;
    if (!is_read)
        ht_record_error(error, HT_FAILED, "cannot read %s: %s", reader->label,
                        ht_hdf5_get_error_message());
    ht_hdf5_close(memory_space);
    ht_hdf5_close(file_space);
    return is_read;
}

static void read_dense(const struct reference_read *read, const struct ht_hyperslab *slab)
{
    const struct ht_hdf5_dataset *dataset = &read->reader->dataset;
    /* With H5D_FILL_TIME_NEVER, H5Dread skips the elements that were never written. */
    ht_hyperslab_fill(dataset->rank, dataset->element_bytes, slab, &dataset->fill_element);
    ht_hdf5_lock();
    const hid_t type = ht_hdf5_create_type(dataset->dtype);
    ht_hdf5_read_as_type(read->reader, type, slab, read->error);
    ht_hdf5_close(type);
    ht_hdf5_unlock();
}

static void read_staged(const void *context, const struct ht_hyperslab *slab)
{
    const struct reference_read *read = context;
    const int rank = read->reader->dataset.rank;
    const size_t element_bytes = read->reader->dataset.element_bytes;
    void *buffer = malloc((size_t)ht_compute_product(rank, slab->count) * element_bytes);
    if (!buffer) {
        (void)ht_fail_out_of_memory(read->error);
        return;
    }
    const struct ht_hyperslab staged = ht_hyperslab_make_dense(rank, slab, element_bytes, buffer);
    read_dense(read, &staged);
    ht_hyperslab_copy(rank, element_bytes, slab, &staged);
    free(buffer);
}

static void subdivide_read(const struct reference_read *read, const struct ht_hyperslab *slab,
                           size_t max_bytes,
                           void (*visit)(const void *, const struct ht_hyperslab *))
{
    const struct ht_hdf5_dataset *dataset = &read->reader->dataset;
    const struct ht_hyperslab_visitor visitor = {
        dataset->rank, dataset->chunk_dims, (int64_t)(max_bytes / dataset->element_bytes), visit,
        read,          read->error};
    ht_hyperslab_subdivide(&visitor, slab);
}

static bool is_dense(const struct ht_hdf5_dataset *dataset, const struct ht_hyperslab *slab)
{
    int64_t strides[HT_MAX_RANK];
    ht_compute_dense_strides(dataset->rank, slab->count, dataset->element_bytes, strides);
    for (int axis = 0; axis < dataset->rank; axis++)
        if (slab->count[axis] > 1 && slab->strides[axis] != strides[axis])
            return false;
    return true;
}

static void read_strided(const void *context, const struct ht_hyperslab *slab)
{
    const struct reference_read *read = context;
    const struct ht_hdf5_dataset *dataset = &read->reader->dataset;
    if (is_dense(dataset, slab)) {
        read_dense(read, slab);
        return;
    }
    /* The lock keeps other threads from evicting a large chunk between the reads of its parts. */
    const bool has_large_chunks = get_max_call_bytes(dataset) > STAGING_BYTES;
    if (has_large_chunks)
        ht_hdf5_lock();
    subdivide_read(read, slab, STAGING_BYTES, read_staged);
    if (has_large_chunks)
        ht_hdf5_unlock();
}

void ht_hdf5_read_reference(const struct ht_hdf5_reader *reader, const struct ht_hyperslab *slab,
                            struct ht_error *error)
{
    if (reader->mappings)
        ht_virtual_read_reference(&reader->store, reader->mappings, slab, error);
    else
        subdivide_read(&(struct reference_read){reader, error}, slab,
                       get_max_call_bytes(&reader->dataset), read_strided);
}

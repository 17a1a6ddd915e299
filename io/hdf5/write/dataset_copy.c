#include "io/hdf5/write/dataset_copy.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/chunk/hyperslab.h"
#include "io/hdf5/read/validate.h"
#include "io/hdf5/write/attributes.h"
#include "io/hdf5/write/container.h"
#include "io/util/text.h"

enum {
    BLOCK_BYTES = 4 << 20,
    MAX_VALIDATED_BYTES = 64 << 20, /* one core decodes this much in a tenth of a second */
    BASE_MEMORY_BYTES = 24 << 20,   /* of the allowance on top of --memory */
    APPENDABLE_CHUNK_ELEMENTS = 1 << 14
};

/* Close `readers` even after a failure. */
static int open_dataset(hid_t input, const char *path, struct ht_hdf5_reader_set *readers,
                        struct ht_error *err)
{
    char label[sizeof err->message / 2], *file = ht_hdf5_get_file_name(input);
    snprintf(label, sizeof label, "the coordinate %s:%s", file ? file : "", path);
    free(file);
    struct ht_hdf5_dataset dataset;
    if (ht_hdf5_dataset_open_for_reading(&dataset, input, path))
        return ht_hdf5_reader_set_open(readers, &dataset, label, nullptr, err);
    return ht_fail(err, HT_FAILED,
                   "cannot open %s (%s); it is missing, damaged or too new for HDF5 %d.%d, so "
                   "restore it, save it in an older format, or build halotile with a newer HDF5",
                   label, ht_hdf5_get_error_message(), H5_VERS_MAJOR, H5_VERS_MINOR);
}

static bool is_within_limit(size_t bytes, size_t memory_bytes)
{
    return memory_bytes == 0 || bytes <= memory_bytes + BASE_MEMORY_BYTES;
}

/* H5Ocopy moves one stored chunk at a time, without decoding it. It cannot take other types than
 * numbers: the fill value of a string, for example, would still point into the input. */
static bool can_copy_as_stored(const struct ht_hdf5_dataset *dataset, size_t memory_bytes)
{
    const hid_t stored = H5Dget_type(dataset->id);
    const H5T_class_t class = H5Tget_class(stored);
    ht_hdf5_close(stored);
    return (class == H5T_INTEGER || class == H5T_FLOAT) && dataset->layout != H5D_VIRTUAL &&
           !dataset->is_external &&
           (is_within_limit(dataset->chunk_bytes, memory_bytes) ||
            is_within_limit(H5Dget_storage_size(dataset->id), memory_bytes));
}

static int check_decoding_memory(const struct ht_hdf5_reader *reader, size_t memory_bytes,
                                 struct ht_error *err)
{
    const size_t bytes = ht_hdf5_get_reference_read_bytes(reader);
    if (is_within_limit(bytes, memory_bytes))
        return HT_OK;
    return ht_fail(err, HT_USAGE, "copying %s needs %s for one chunk; raise --memory to that",
                   reader->label, ht_format_size((double)bytes).text);
}

int ht_hdf5_check_dataset_copy(hid_t input, const char *from, size_t memory_bytes,
                               struct ht_error *err)
{
    struct ht_hdf5_reader_set readers = {};
    int status = open_dataset(input, from, &readers, err);
    if (status == HT_OK && !can_copy_as_stored(&readers.root->dataset, memory_bytes))
        status = check_decoding_memory(readers.root, memory_bytes, err);
    ht_hdf5_reader_set_close(&readers);
    return status;
}

struct block_copy {
    const struct ht_hdf5_reader *from;
    const int64_t *origin; /* of the copy in the original */
    hid_t to, memory_type;
    char *buffer;
    struct ht_error *err;
    struct ht_error *stop; /* ends the copy after a write error, which `err` does not record */
};

/* Numbers in a virtual dataset take the reference read path, which opens few sources at once. */
static bool is_numeric_virtual(const struct ht_hdf5_reader *reader)
{
    return reader->mappings && !reader->dataset.non_numeric_class;
}

static void copy_block(const void *context, const struct ht_hyperslab *block)
{
    const struct block_copy *copy = context;
    const struct ht_hdf5_reader *from = copy->from;
    const size_t element_bytes = H5Tget_size(copy->memory_type);
    struct ht_hyperslab dense =
        ht_hyperslab_make_dense(from->dataset.rank, block, element_bytes, copy->buffer);
    hid_t file_space, memory_space;
    memset(dense.data, 0, ht_compute_product(from->dataset.rank, dense.count) * element_bytes);
    if (is_numeric_virtual(from))
        ht_hdf5_read_reference(from, &dense, copy->err);
    else
        ht_hdf5_read_as_type(from, copy->memory_type, &dense, copy->err);
    for (int axis = 0; axis < from->dataset.rank; axis++)
        dense.start[axis] -= copy->origin[axis];
    if (!ht_hdf5_select_hyperslab(copy->to, &dense, &file_space, &memory_space) ||
        ht_get_status(copy->err) ||
        H5Dwrite(copy->to, copy->memory_type, memory_space, file_space, H5P_DEFAULT, dense.data) <
            0)
        ht_request_stop(copy->stop);
    ht_hdf5_free_variable_length_values(copy->memory_type, memory_space, dense.data);
    ht_hdf5_close(memory_space);
    ht_hdf5_close(file_space);
}

static bool copy_in_blocks(const struct ht_hdf5_reader *from, const struct ht_hyperslab *part,
                           hid_t to, hid_t memory_type, struct ht_error *err)
{
    const size_t element_bytes = H5Tget_size(memory_type);
    const int64_t max_elements = ht_ceil_div(BLOCK_BYTES, (int64_t)element_bytes);
    struct ht_error stop = {};
    const struct block_copy copy = {
        from, part->start, to, memory_type, calloc(max_elements, element_bytes), err, &stop};
    const struct ht_hyperslab_visitor visitor = {
        from->dataset.rank, from->dataset.chunk_dims, max_elements, copy_block, &copy, &stop};
    if (!copy.buffer)
        return !ht_fail_out_of_memory(err);
    ht_hyperslab_subdivide(&visitor, part);
    free(copy.buffer);
    return ht_get_status(&stop) == HT_OK;
}

/* An unlimited axis requires chunks. */
hid_t ht_hdf5_create_auxiliary_dataset(hid_t location, const char *path, hid_t type, int rank,
                                       const int64_t *dims, const bool *is_unlimited)
{
    rank = (int)ht_clamp(rank, -1, H5S_MAX_RANK); /* -1 is a null dataspace */
    hsize_t lengths[H5S_MAX_RANK], max_lengths[H5S_MAX_RANK], chunk_dims[H5S_MAX_RANK];
    int64_t budget = APPENDABLE_CHUNK_ELEMENTS;
    bool has_unlimited = false;
    for (int axis = rank - 1; axis >= 0; axis--) {
        has_unlimited |= is_unlimited && is_unlimited[axis];
        lengths[axis] = (hsize_t)dims[axis];
        max_lengths[axis] = is_unlimited && is_unlimited[axis] ? H5S_UNLIMITED : lengths[axis];
        chunk_dims[axis] = (hsize_t)ht_clamp(dims[axis], 1, budget);
        budget /= (int64_t)chunk_dims[axis];
    }
    const hid_t space =
        rank < 0 ? H5Screate(H5S_NULL) : H5Screate_simple(rank, lengths, max_lengths);
    const hid_t creation = ht_hdf5_create_ordered_properties(H5P_DATASET_CREATE);
    const hid_t dataset =
        !has_unlimited || H5Pset_chunk(creation, rank, chunk_dims) >= 0
            ? H5Dcreate2(location, path, type, space, H5P_DEFAULT, creation, H5P_DEFAULT)
            : H5I_INVALID_HID;
    ht_hdf5_close(creation);
    ht_hdf5_close(space);
    return dataset;
}

/* The copy has no filters, whatever the original's storage. */
static bool copy_by_value(const struct ht_hdf5_reader *from, const struct ht_resampling *crop,
                          hid_t file, const char *path, struct ht_error *err)
{
    const hid_t stored = H5Dget_type(from->dataset.id), type = ht_hdf5_create_portable_type(stored);
    const hid_t memory_type = is_numeric_virtual(from) && H5Tget_class(type) != H5T_ENUM
                                  ? ht_hdf5_create_type(from->dataset.dtype)
                                  : H5Tcopy(type);
    const hid_t space = H5Dget_space(from->dataset.id);
    struct ht_hyperslab part = ht_hyperslab_from_layout(&from->layout);
    hsize_t max_dims[H5S_MAX_RANK];
    bool is_unlimited[H5S_MAX_RANK] = {};
    const int rank = H5Sget_simple_extent_type(space) == H5S_NULL
                         ? -1
                         : H5Sget_simple_extent_dims(space, nullptr, max_dims);
    for (int axis = 0; axis < rank; axis++) {
        is_unlimited[axis] = max_dims[axis] == H5S_UNLIMITED;
        part.start[axis] = crop ? crop->maps[axis].start : 0;
        part.count[axis] = crop ? crop->dims[axis] : part.count[axis];
    }
    const hid_t to =
        ht_hdf5_create_auxiliary_dataset(file, path, type, rank, part.count, is_unlimited);
    const bool is_copied = to >= 0 && (H5Sget_simple_extent_npoints(space) == 0 ||
                                       copy_in_blocks(from, &part, to, memory_type, err));
    const hid_t ids[] = {space, memory_type, type, stored};
    for (int i = 0; i < HT_COUNT(ids); i++)
        ht_hdf5_close(ids[i]);
    return ht_hdf5_close(to) && is_copied;
}

/* H5Ocopy also fails, with nothing recorded, on a dataset in a newer format than the output's. */
static bool copy_as_stored(const struct ht_hdf5_reader *from, hid_t file, const char *path,
                           size_t memory_bytes, struct ht_error *err)
{
    const struct ht_hdf5_dataset *dataset = &from->dataset;
    const struct ht_hyperslab whole = ht_hyperslab_from_layout(&from->layout);
    const bool can_decode = ht_compute_product(dataset->rank, dataset->dims) <=
                                MAX_VALIDATED_BYTES / (int64_t)dataset->stored_element_bytes &&
                            is_within_limit(ht_hdf5_get_reference_read_bytes(from), memory_bytes);
    if (!(can_decode ? ht_hdf5_validate_chunks(from, dataset->id, &whole, err)
                     : ht_hdf5_validate_chunk_index(from, err)))
        return false;
    const hid_t options = H5Pcreate(H5P_OBJECT_COPY);
    const bool is_copied = H5Pset_copy_object(options, H5O_COPY_WITHOUT_ATTR_FLAG) >= 0 &&
                           H5Ocopy(dataset->id, ".", file, path, options, H5P_DEFAULT) >= 0;
    ht_hdf5_close(options);
    return is_copied;
}

bool ht_hdf5_copy_dataset(hid_t input, const char *from, const struct ht_resampling *crop,
                          hid_t file, const char *to, size_t memory_bytes, struct ht_error *err)
{
    struct ht_hdf5_reader_set readers = {};
    const bool is_copied = open_dataset(input, from, &readers, err) == HT_OK &&
                           ((!crop && can_copy_as_stored(&readers.root->dataset, memory_bytes) &&
                             copy_as_stored(readers.root, file, to, memory_bytes, err)) ||
                            (ht_get_status(err) == HT_OK &&
                             check_decoding_memory(readers.root, memory_bytes, err) == HT_OK &&
                             copy_by_value(readers.root, crop, file, to, err)));
    ht_hdf5_reader_set_close(&readers);
    return is_copied;
}

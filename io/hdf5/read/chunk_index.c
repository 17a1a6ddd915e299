#include "io/hdf5/read/chunk_index.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

#include "io/hdf5/read/btree.h"

/* ---- The lookup driver ---- */

struct lookup_file {
    H5FD_t base;
    struct ht_file file;
    haddr_t allocated_bytes, file_bytes;
};

/* Where the driver records the reads of the current H5Dread_chunk. */
static struct {
    struct ht_chunk_location *location; /* also the buffer of that call */
    struct ht_btree *tree;              /* if set, the call stops at the root of the B-tree */
} request;

static H5FD_t *open_file(const char *name, unsigned, hid_t, haddr_t)
{
    const int fd = open(name, O_RDONLY | O_CLOEXEC);
    struct stat status;
    struct lookup_file *file = fd >= 0 && fstat(fd, &status) == 0 ? malloc(sizeof *file) : nullptr;
    if (file)
        *file = (struct lookup_file){.file = {.fd = fd}, .file_bytes = (haddr_t)status.st_size};
    else if (fd >= 0)
        close(fd);
    return (H5FD_t *)file;
}

static herr_t close_file(H5FD_t *file)
{
    close(((struct lookup_file *)file)->file.fd);
    free(file);
    return 0;
}

static haddr_t get_allocated_bytes(const H5FD_t *file, H5FD_mem_t)
{
    return ((const struct lookup_file *)file)->allocated_bytes;
}

static herr_t set_allocated_bytes(H5FD_t *file, H5FD_mem_t, haddr_t bytes)
{
    ((struct lookup_file *)file)->allocated_bytes = bytes;
    return 0;
}

static haddr_t get_file_bytes(const H5FD_t *file, H5FD_mem_t)
{
    return ((const struct lookup_file *)file)->file_bytes;
}

/* Reads metadata, and never raw data. */
static herr_t read_file(H5FD_t *base, H5FD_mem_t kind, hid_t, haddr_t offset, size_t bytes,
                        void *buffer)
{
    const struct lookup_file *file = (struct lookup_file *)base;
    if (kind == H5FD_MEM_DRAW) {
        if (buffer != request.location)
            return -1;
        request.location->offset = (int64_t)offset;
        request.location->byte_count = bytes;
        return 0;
    }
    if (kind == H5FD_MEM_BTREE && request.tree) {
        request.tree->file = &file->file;
        request.tree->base_offset = base->base_addr;
        request.tree->end_address = file->file_bytes - base->base_addr;
        request.tree->root_address = offset - base->base_addr;
        request.tree->node_bytes = bytes;
        return -1;
    }
    /* libhdf5 guesses the size of some structures, and so may read past the end of the file. */
    const int64_t read_bytes = ht_file_read(&file->file, (int64_t)offset, buffer, bytes);
    if (read_bytes < 0 || ((size_t)read_bytes < bytes && offset + read_bytes < file->file_bytes))
        return -1;
    memset((char *)buffer + read_bytes, 0, bytes - (size_t)read_bytes);
    return 0;
}

static herr_t reject_write(H5FD_t *, H5FD_mem_t, hid_t, haddr_t, size_t, const void *)
{
    return -1;
}

static hid_t get_driver(void)
{
    static const H5FD_class_t description = {
#if H5_VERSION_GE(1, 13, 0)
        .version = H5FD_CLASS_VERSION,
        .value = 491, /* 256 to 511 are for private use */
#endif
        .name = "halotile",
        .maxaddr = INT64_MAX,
        .fc_degree = H5F_CLOSE_WEAK,
        .open = open_file,
        .close = close_file,
        .get_eoa = get_allocated_bytes,
        .set_eoa = set_allocated_bytes,
        .get_eof = get_file_bytes,
        .read = read_file,
        .write = reject_write,
        .fl_map = H5FD_FLMAP_DICHOTOMY};
    static hid_t id = H5I_INVALID_HID;
    if (id < 0)
        id = H5FDregister(&description);
    return id;
}

/* Index nodes take several times their stored size in memory, and are visited in order. */
static void limit_metadata_cache(hid_t access)
{
    H5AC_cache_config_t cache = {.version = H5AC__CURR_CACHE_CONFIG_VERSION};
    H5Pget_mdc_config(access, &cache);
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = cache.max_size = 256 << 10;
    H5Pset_mdc_config(access, &cache);
}

static hid_t open_lookup_dataset(const struct ht_hdf5_reader *reader)
{
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    limit_metadata_cache(access);
    const hid_t file = H5Pset_driver(access, get_driver(), nullptr) < 0
                           ? H5I_INVALID_HID
                           : H5Fopen(reader->file, H5F_ACC_RDONLY, access);
    const hid_t dataset =
        file < 0 ? file : H5Rdereference2(file, H5P_DEFAULT, H5R_OBJECT, &reader->reference);
    ht_hdf5_close(file);
    ht_hdf5_close(access);
    return dataset;
}

static hid_t get_lookup_dataset(const struct ht_hdf5_reader *reader)
{
    return ht_hdf5_get_open_dataset(&reader->set->for_chunk_lookup, reader, open_lookup_dataset);
}

/* ---- Lookups ---- */

/* Returns false if the chunk is absent, or if the index cannot be read. */
static bool find_chunk(hid_t dataset, int rank, const int64_t *origin,
                       struct ht_chunk_location *location)
{
    *location = (struct ht_chunk_location){};
    request.location = location;
    const bool is_found =
        ht_hdf5_read_chunk(dataset, rank, origin, &location->skipped_codecs, location, SIZE_MAX);
    request.location = nullptr;
    return is_found && location->byte_count > 0;
}

/* H5Dread_chunk fails for an absent chunk as it does for a corrupt index. H5Dread succeeds through
 * the lookup driver only for an absent chunk. */
static bool is_chunk_absent(hid_t dataset, int rank, const int64_t *origin)
{
    static char absent_message[256]; /* the error of this libhdf5 for that, once it is known */
    char message[sizeof absent_message];
    if (strcmp(ht_hdf5_get_error_message(), absent_message) == 0)
        return true;
    snprintf(message, sizeof message, "%s", ht_hdf5_get_error_message());
    struct ht_hyperslab first_element;
    for (int axis = 0; axis < rank; axis++) {
        first_element.start[axis] = origin[axis];
        first_element.count[axis] = 1;
    }
    hid_t file_space, memory_space;
    double value;
    const bool is_absent =
        ht_hdf5_select_hyperslab(dataset, &first_element, &file_space, &memory_space) &&
        H5Dread(dataset, H5T_NATIVE_DOUBLE, memory_space, file_space, H5P_DEFAULT, &value) >= 0;
    ht_hdf5_close(memory_space);
    ht_hdf5_close(file_space);
    if (is_absent)
        memcpy(absent_message, message, sizeof message);
    return is_absent;
}

static bool reject_index(const struct ht_hdf5_reader *reader, const char *reason,
                         struct ht_error *error)
{
    ht_record_error(error, HT_FAILED,
                    "cannot read %s: the file is truncated, or its chunk index is corrupt (%s)",
                    reader->label, reason);
    return false;
}

bool ht_hdf5_locate_chunks(const struct ht_hdf5_reader *reader, struct ht_interval indices,
                           struct ht_chunk_location *locations, struct ht_error *error)
{
    if (!ht_hdf5_validate_chunk_index(reader, error))
        return false;
    const hid_t dataset = get_lookup_dataset(reader);
    const int rank = reader->dataset.rank;
    for (int64_t i = 0; i < indices.count; i++) {
        int64_t origin[HT_MAX_RANK];
        ht_chunk_grid_get_origin(&reader->store.grid, indices.start + i, origin);
        if (dataset < 0 || !(find_chunk(dataset, rank, origin, &locations[i]) ||
                             is_chunk_absent(dataset, rank, origin)))
            return reject_index(reader, ht_hdf5_get_error_message(), error);
        locations[i].skipped_codecs = ht_hdf5_dataset_get_skipped_filters(
            &reader->dataset, origin, locations[i].skipped_codecs);
    }
    return true;
}

/* ---- Validation ---- */

bool ht_hdf5_has_v1_btree(hid_t dataset)
{
    H5D_chunk_index_t kind;
    return H5Dget_chunk_index_type(dataset, &kind) >= 0 && kind == H5D_CHUNK_IDX_BTREE;
}

/* Returns nullptr or the reason why the tree is invalid. */
static const char *validate_btree(const struct ht_hdf5_reader *reader, struct ht_error *error)
{
    const hid_t dataset = get_lookup_dataset(reader);
    const int rank = reader->dataset.rank;
    if (dataset < 0)
        return ht_hdf5_get_error_message();
    struct ht_btree tree = {.address_bytes = ht_hdf5_get_address_size(dataset),
                            .grid = &reader->store.grid,
                            .element_bytes = reader->dataset.stored_element_bytes};
    struct ht_chunk_location location;
    int64_t origin[HT_MAX_RANK] = {};
    request.tree = &tree;
    find_chunk(dataset, rank, origin, &location);
    request.tree = nullptr;
    /* No chunk was ever written, or the root's address is invalid and every read will fail. */
    if (!tree.file)
        return nullptr;
    const char *reason = ht_btree_validate(&tree, origin, error);
    /* The layout message states the element size again, and the search of the last key uses it. */
    if (!reason && origin[0] >= 0 && !find_chunk(dataset, rank, origin, &location))
        return "libhdf5 cannot find the last chunk";
    return reason;
}

bool ht_hdf5_validate_chunk_index(const struct ht_hdf5_reader *reader, struct ht_error *error)
{
    if (!reader->has_unvalidated_index)
        return true;
    const char *reason = ht_get_status(error) ? "stopped" : validate_btree(reader, error);
    if (reason)
        return reject_index(reader, reason, error);
    ((struct ht_hdf5_reader *)reader)->has_unvalidated_index = false;
    return true;
}

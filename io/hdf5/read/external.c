/* Datasets whose elements are stored in raw external files. */
#include <stdlib.h>
#include <sys/stat.h>

#include "io/hdf5/read/paths.h"
#include "io/hdf5/read/reader.h"

static int reject_file(const struct ht_hdf5_reader *reader, const char *name, const char *reason,
                       struct ht_error *error)
{
    return ht_fail(error, HT_FAILED, "%s stores its elements in the external file %s, which is %s",
                   reader->label, name, reason);
}

int ht_hdf5_find_external_extents(struct ht_hdf5_reader *reader, struct ht_error *error)
{
    const struct ht_hdf5_dataset *dataset = &reader->dataset;
    const int count = H5Pget_external_count(dataset->creation);
    const int64_t total_bytes = ht_hdf5_dataset_get_stored_bytes(dataset);
    reader->extents = calloc((size_t)count, sizeof *reader->extents);
    reader->external_paths = (const char **)calloc((size_t)count, sizeof *reader->external_paths);
    if (!reader->extents || !reader->external_paths)
        return ht_fail_out_of_memory(error);
    struct ht_path directory = ht_hdf5_get_external_prefix(dataset->id), name = {""}, path;
    int64_t start = 0;
    for (int i = 0; i < count && start < total_bytes; i++) {
        off_t offset = 0;
        hsize_t bytes = 0;
        struct stat status;
        H5Pget_external(dataset->creation, (unsigned)i, PATH_MAX - 1, name.text, &offset, &bytes);
        if (i == 0 && !directory.text[0] && !ht_find_external_file("", name.text, &path)) {
            reader->needs_external_prefix = true;
            directory = ht_path_get_directory(reader->file);
        }
        if (!ht_find_external_file(directory.text, name.text, &path) || stat(path.text, &status))
            return reject_file(reader, name.text, "missing", error);
        bytes = ht_min_size(bytes, (size_t)(total_bytes - start));
        if (!S_ISREG(status.st_mode) || offset < 0 || (uint64_t)status.st_size < offset + bytes)
            return reject_file(reader, path.text, "truncated", error);
        reader->external_paths[i] = ht_file_set_add(&reader->set->files, path.text, error);
        if (!reader->external_paths[i])
            return HT_FAILED;
        reader->extents[reader->store.extent_count++] =
            (struct ht_file_extent){start, start + (int64_t)bytes, offset, (uint32_t)i};
        start += (int64_t)bytes;
    }
    return start < total_bytes ? reject_file(reader, name.text, "too small for it", error) : HT_OK;
}

/* What `halotile info` says of a file, and of the build. */
#include <stdlib.h>

#include "io/conventions/names.h"
#include "io/hdf5/base/attribute.h"
#include "io/hdf5/base/catalog.h"
#include "io/hdf5/read/input.h"
#include "io/hdf5/read/lookup.h"
#include "io/util/text.h"

static json_t *describe_dims(int rank, const int64_t *dims)
{
    json_t *list = json_array();
    for (int axis = 0; axis < rank; axis++)
        json_array_append_new(list, json_integer(dims[axis]));
    return list;
}

static json_t *describe_codecs(const struct ht_hdf5_dataset *dataset)
{
    json_t *list = json_array();
    for (int i = 0; i < dataset->filters.count; i++) {
        char name[64];
        ht_hdf5_dataset_get_filter_name(dataset, i, name, sizeof name);
        json_array_append_new(list, ht_json_from_text(name));
    }
    return list;
}

static const char *get_layout_name(const struct ht_hdf5_dataset *dataset)
{
    switch (dataset->layout) {
    case H5D_COMPACT:
        return "compact";
    case H5D_CHUNKED:
        return "chunked";
    case H5D_VIRTUAL:
        return "virtual";
    default:
        return dataset->is_external ? "external" : "contiguous";
    }
}

static void describe_storage(const struct ht_hdf5_dataset *dataset, json_t *entry)
{
    json_object_set_new(entry, "shape", describe_dims(dataset->rank, dataset->dims));
    json_object_set_new(entry, "type",
                        json_string(dataset->non_numeric_class
                                        ? dataset->non_numeric_class
                                        : ht_dtype_get_name(dataset->dtype)));
    json_object_set_new(entry, "layout", json_string(get_layout_name(dataset)));
    if (dataset->layout == H5D_CHUNKED)
        json_object_set_new(entry, "chunks", describe_dims(dataset->rank, dataset->chunk_dims));
    if (dataset->filters.count)
        json_object_set_new(entry, "codecs", describe_codecs(dataset));
    char *units = ht_hdf5_read_text_attribute(dataset->id, "units");
    if (units)
        json_object_set_new(entry, "units", ht_json_from_text(units));
    free(units);
}

/* nullptr for a link whose target is not a dataset. */
static json_t *describe_dataset(struct ht_hdf5_tree *tree, const char *path,
                                const struct ht_read_options *options, struct ht_error *cause)
{
    struct ht_hdf5_dataset dataset;
    const bool is_open = ht_hdf5_dataset_open(&dataset, tree->file, path);
    if (!is_open) {
        const H5O_type_t type = ht_hdf5_get_object_info(tree->file, path).type;
        if (type == H5O_TYPE_GROUP || type == H5O_TYPE_NAMED_DATATYPE)
            return nullptr;
        ht_hdf5_report_open_failure(tree->file, tree->tree.file, path, cause);
    }
    json_t *entry =
        json_pack("{so s[] ss}", "path", ht_json_from_text(path), "shape", "type", "unknown");
    if (is_open) {
        struct ht_metadata metadata = {};
        struct ht_hdf5_reader_set readers = {};
        describe_storage(&dataset, entry);
        ht_hdf5_interpret_dataset(tree, path, &dataset, "it", options, &metadata, &readers, cause);
        if (readers.root && metadata.convention)
            ht_metadata_add_to_entry(&metadata, entry);
        ht_hdf5_reader_set_close(&readers);
        ht_metadata_release(&metadata);
    }
    if (cause->status != HT_OK)
        json_object_set_new(entry, "unreadable", ht_json_from_text(cause->message));
    return entry;
}

/* The set of the paths to describe; nullptr after a failure. */
static json_t *select_paths(hid_t file, const char *file_name, const char *dataset,
                            struct ht_error *err)
{
    if (!dataset) {
        json_t *paths = ht_hdf5_list_datasets(file);
        if (json_object_update_new(paths, ht_hdf5_list_links(file)) == 0)
            return paths;
        json_decref(paths);
        return nullptr;
    }
    char *path = ht_join_path("/", dataset);
    if (!path)
        return nullptr;
    const H5O_type_t type = ht_hdf5_get_object_info(file, path).type;
    json_t *paths = nullptr;
    if (type == H5O_TYPE_DATASET)
        json_object_set_nocheck(paths = json_object(), path, json_null());
    else if (type != H5O_TYPE_GROUP)
        ht_hdf5_report_open_failure(file, file_name, path, err);
    else
        paths = select_paths(file, file_name, nullptr, err);
    const char *other;
    json_t *unused;
    void *next;
    json_object_foreach_safe(paths, next, other, unused)
    {
        if (!ht_is_path_within(other, path))
            json_object_del(paths, other);
    }
    free(path);
    return paths;
}

static json_t *describe_datasets(hid_t file, json_t *paths, const struct ht_read_options *options)
{
    json_t *coordinates = paths ? ht_hdf5_list_coordinates(file) : nullptr, *unused;
    if (!coordinates)
        return nullptr;
    json_t *list = json_array();
    struct ht_hdf5_tree tree;
    ht_hdf5_tree_open(&tree, file, options->memory_bytes);
    const char *path;
    json_object_foreach (paths, path, unused) {
        json_t *entry = describe_dataset(&tree, path, options, &(struct ht_error){});
        if (json_object_get(coordinates, path))
            json_object_set_new(entry, "is_coordinate", json_true());
        json_array_append_new(list, entry);
    }
    ht_hdf5_tree_close(&tree);
    json_decref(coordinates);
    return list;
}

int ht_hdf5_describe_file(const char *file, const char *dataset,
                          const struct ht_read_options *options, json_t **datasets,
                          struct ht_error *err)
{
    static const struct ht_read_options defaults;
    hid_t id;
    *datasets = nullptr;
    ht_hdf5_lock();
    if (ht_hdf5_open(file, &id, err) == HT_OK) {
        json_t *paths = select_paths(id, file, dataset, err);
        *datasets = describe_datasets(id, paths, options ? options : &defaults);
        if (!*datasets)
            ht_record_error(err, HT_FAILED, "cannot list the datasets of %s: %s", file,
                            ht_hdf5_get_error_message());
        json_decref(paths);
    }
    ht_hdf5_close(id);
    ht_hdf5_unlock();
    return *datasets ? HT_OK : ht_get_status(err);
}

json_t *ht_hdf5_describe_library(void)
{
    unsigned major = 0, minor = 0, release = 0;
    ht_hdf5_lock();
    H5get_libversion(&major, &minor, &release);
    ht_hdf5_unlock();
    return json_pack("{so so}", "hdf5", json_sprintf("%u.%u.%u", major, minor, release), "codecs",
                     ht_list_codec_names());
}

#include "io/hdf5/write/overwrite.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "io/conventions/names.h"
#include "io/hdf5/base/attribute.h"
#include "io/hdf5/base/catalog.h"
#include "io/hdf5/write/shard.h"

bool ht_hdf5_identify_file(const char *path)
{
    struct ht_file file = {.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    unsigned char signature[8];
    struct stat status;
    const bool is_hdf5 = file.fd < 0 || fstat(file.fd, &status) != 0 ||
                         (S_ISREG(status.st_mode) &&
                          (ht_file_read(&file, 0, signature, sizeof signature) < 0 ||
                           ht_hdf5_read_superblock(file.fd, signature, sizeof signature)));
    ht_file_close_unchecked(&file);
    return is_hdf5;
}

/* Removes from `paths` a dataset that the run writes, and the objects that describe it. */
static bool remove_own_objects(hid_t file, const char *dataset_path, json_t *paths)
{
    const hid_t dataset = H5Dopen2(file, dataset_path, H5P_DEFAULT);
    if (dataset < 0)
        return true;
    char *path = ht_join_path("/", dataset_path);
    json_t *objects = path ? ht_hdf5_find_output_objects(dataset) : nullptr, *unused;
    const bool succeeded = objects;
    const char *name;
    json_object_foreach (objects, name, unused)
        json_object_del(paths, name);
    json_object_del(paths, path);
    json_decref(objects);
    free(path);
    ht_hdf5_close(dataset);
    return succeeded;
}

/* Includes links, by which a detector's master file holds its datasets. nullptr on failure. */
static json_t *list_other_datasets(const struct ht_output_spec *spec, hid_t file, bool has_dataset)
{
    json_t *paths = ht_hdf5_list_datasets(file), *unused;
    bool succeeded = json_object_update_new(paths, ht_hdf5_list_links(file)) == 0;
    for (const struct ht_output_spec *array = spec; succeeded && array; array = array->next)
        succeeded = remove_own_objects(file, array->dataset, paths);
    const char *path;
    void *next;
    json_object_foreach_safe(paths, next, path, unused)
    {
        if (has_dataset && spec->options.shard.count && ht_is_path_within(path, HT_SHARD_GROUP))
            json_object_del(paths, path);
    }
    if (succeeded)
        return paths;
    json_decref(paths);
    return nullptr;
}

static int check_contents(const struct ht_output_spec *spec, const char *path, const char *name,
                          bool *has_recipe, struct ht_error *err)
{
    struct ht_error ignored = {};
    hid_t file = H5I_INVALID_HID;
    const bool is_open = ht_hdf5_open(path, &file, &ignored) == HT_OK;
    const hid_t dataset = is_open ? H5Dopen2(file, spec->dataset, H5P_DEFAULT) : H5I_INVALID_HID;
    json_t *others = is_open ? list_other_datasets(spec, file, dataset >= 0) : nullptr;
    int status = HT_OK;
    if (!others)
        status = ht_fail(err, HT_FAILED,
                         "cannot tell what %s holds (%s); remove it, or name another output", name,
                         ht_hdf5_get_error_message());
    else if (json_object_size(others) > 0)
        status = ht_fail(err, HT_FAILED,
                         "%s holds the dataset %s, which replacing it would lose; name another "
                         "output, or remove the file",
                         name, json_object_iter_key(json_object_iter(others)));
    *has_recipe = dataset >= 0 && ht_hdf5_has_attribute(dataset, HT_RECIPE_ATTRIBUTE);
    json_decref(others);
    ht_hdf5_close(dataset);
    ht_hdf5_close(file);
    return status;
}

int ht_hdf5_check_overwrite(const struct ht_output_spec *spec, const char *path, const char *name,
                            struct ht_error *err)
{
    bool has_recipe = false;
    int status = HT_OK;
    if (ht_hdf5_identify_file(path)) {
        ht_hdf5_lock();
        status = check_contents(spec, path, name, &has_recipe, err);
        ht_hdf5_unlock();
    }
    if (status == HT_OK && spec->replaces_only_own && !has_recipe)
        return ht_fail(err, HT_FAILED,
                       "%s has no halotile recipe, so it may be an input; name the output last, "
                       "or remove that file",
                       name);
    return status;
}

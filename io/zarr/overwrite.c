/* Whether replacing a Zarr store loses nothing but an earlier output of the same name. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "io/checkpoint/shard.h"
#include "io/conventions/names.h"
#include "io/util/file_tree.h"
#include "io/zarr/writer.h"

struct inspection {
    size_t root_length;
    json_t *arrays; /* the set of the paths of the output's arrays; "/" if it is the root */
    char other_file[PATH_MAX];
};

/* Adds the array that the spec names, and those written with it, if it is an output. */
static void add_output_arrays(struct ht_zarr_hierarchy *hierarchy, const char *dataset,
                              json_t *arrays)
{
    struct ht_zarr_location location;
    ht_zarr_locate_array(hierarchy, dataset, &location, &(struct ht_error){});
    const json_t *attributes = json_object_get(location.node, "attributes");
    const json_t *companions = json_object_get(attributes, HT_ZARR_COMPANIONS_ATTRIBUTE);
    if (json_object_get(attributes, HT_RECIPE_ATTRIBUTE)) {
        json_object_set_nocheck(arrays, hierarchy->is_bare ? "/" : location.path, json_null());
        for (size_t i = 0; i < json_array_size(companions); i++)
            json_object_set(arrays, json_string_value(json_array_get(companions, i)), json_null());
    }
    free(location.path);
}

/* `path` starts with a slash. */
static bool is_output_file(json_t *arrays, const char *path)
{
    static const char *const group_files[] = {"zarr.json", ".zgroup", ".zattrs", ".zmetadata",
                                              HT_SHARD_TRAILER_NAME};
    const char *name = basename(path), *array;
    bool is_group_file = false;
    for (int i = 0; i < HT_COUNT(group_files); i++)
        is_group_file |= strcmp(name, group_files[i]) == 0;
    json_t *unused;
    json_object_foreach (arrays, array, unused) {
        if (is_group_file && strncmp(array, path, (size_t)(name - path)) == 0)
            return true;
        if (ht_is_path_within(path, array) && strcmp(path, array) != 0 &&
            ht_zarr_is_array_file(path + strlen(array) + (array[1] != '\0')))
            return true;
    }
    return false;
}

static bool inspect_entry(void *user, const struct ht_tree_entry *entry)
{
    struct inspection *inspection = user;
    const char *path = entry->path + inspection->root_length;
    if (S_ISDIR(entry->status.st_mode) ||
        (S_ISREG(entry->status.st_mode) && is_output_file(inspection->arrays, path)))
        return true;
    snprintf(inspection->other_file, sizeof inspection->other_file, "%s", path + 1);
    return false;
}

int ht_zarr_check_overwrite(const struct ht_output_spec *spec, const char *path, const char *name,
                            struct ht_error *err)
{
    const char *dataset = spec->dataset ? spec->dataset : "";
    struct inspection inspection = {strlen(path), json_object()};
    struct ht_zarr_hierarchy hierarchy;
    const bool is_open = ht_zarr_hierarchy_open(&hierarchy, path, &(struct ht_error){}) == HT_OK;
    for (const struct ht_output_spec *array = spec; is_open && array; array = array->next)
        add_output_arrays(&hierarchy, array->dataset, inspection.arrays);
    ht_zarr_hierarchy_close(&hierarchy);
    int status = HT_OK;
    if (json_object_size(inspection.arrays) == 0)
        status = ht_fail(err, HT_FAILED,
                         "%s is a Zarr store without an output %s of halotile, so it is not "
                         "replaced; name another output, or remove it",
                         name, dataset);
    else if (!ht_walk_file_tree(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, inspect_entry, &inspection))
        status =
            *inspection.other_file
                ? ht_fail(err, HT_FAILED,
                          "%s holds %s, which replacing it would lose; name another output, "
                          "or remove the store",
                          name, inspection.other_file)
                : ht_fail(err, HT_FAILED, "cannot tell what %s holds: %s", name, strerror(errno));
    json_decref(inspection.arrays);
    return status;
}

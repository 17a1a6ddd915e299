#include "io/zarr/hierarchy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/conventions/names.h"
#include "io/util/file.h"
#include "io/zarr/reader.h"

bool ht_zarr_identify_file(const char *path)
{
    static const char *const names[] = {"zarr.json", ".zarray", ".zgroup", ".zmetadata"};
    struct ht_file directory = {.fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    bool is_store = false;
    for (int i = 0; directory.fd >= 0 && !is_store && i < HT_COUNT(names); i++)
        is_store = faccessat(directory.fd, names[i], F_OK, 0) == 0;
    ht_file_close_unchecked(&directory);
    return is_store;
}

bool ht_zarr_is_array_file(const char *path)
{
    if (strcmp(path, "zarr.json") == 0 || strcmp(path, ".zarray") == 0 ||
        strcmp(path, ".zattrs") == 0)
        return true;
    const char *key = path + (*path == 'c');
    return !key[strspn(key, "0123456789./")];
}

char *ht_zarr_get_node_directory(const struct ht_zarr_hierarchy *hierarchy, const char *path)
{
    char *directory;
    const bool is_root = hierarchy->is_bare || strcmp(path, "/") == 0;
    return asprintf(&directory, "%s%s", hierarchy->directory, is_root ? "" : path) < 0 ? nullptr
                                                                                       : directory;
}

/* Consolidated metadata may be stale, so it serves only a directory that has none of its own. */
static json_t *find_consolidated(struct ht_zarr_hierarchy *hierarchy, const char *path,
                                 const char *name)
{
    if (!hierarchy->consolidated) {
        struct ht_error ignored = {};
        json_t *root = ht_zarr_load_json(hierarchy->directory, "zarr.json", &ignored);
        root = root ? root : ht_zarr_load_json(hierarchy->directory, ".zmetadata", &ignored);
        const json_t *member = json_object_get(root, "consolidated_metadata");
        json_t *entries = json_object_get(member ? member : root, "metadata");
        hierarchy->consolidated = entries ? json_incref(entries) : json_null();
        json_decref(root);
    }
    char key[PATH_MAX];
    snprintf(key, sizeof key, "%s%s%s", path + 1, path[1] && *name ? "/" : "", name);
    return json_incref(json_object_get(hierarchy->consolidated, key));
}

/* Returns a node's metadata, with the attributes in it as in version 3, or nullptr. */
static json_t *load_metadata(struct ht_zarr_hierarchy *hierarchy, const char *path,
                             struct ht_error *err)
{
    static const char *const names[] = {"zarr.json", ".zarray", ".zgroup"};
    char *directory = ht_zarr_get_node_directory(hierarchy, path);
    struct stat status;
    const bool exists = directory && stat(directory, &status) == 0 && S_ISDIR(status.st_mode);
    json_t *metadata = nullptr;
    int i = 0;
    for (struct ht_error failure = {}; exists && !metadata && i < 2 * HT_COUNT(names); i++) {
        const int name = i % HT_COUNT(names);
        metadata = i < HT_COUNT(names)
                       ? ht_zarr_load_json(directory, names[name], &failure)
                       : find_consolidated(hierarchy, path, name ? names[name] : "");
        if (failure.status != HT_OK) {
            ht_record_error(err, HT_FAILED, "%s", failure.message);
            break;
        }
    }
    const int found = (i - 1) % HT_COUNT(names);
    if (metadata && found > 0) {
        json_object_set_new(metadata, "node_type", json_string(found == 1 ? "array" : "group"));
        json_object_set_new(metadata, "attributes",
                            i <= HT_COUNT(names) ? ht_zarr_load_json(directory, ".zattrs", err)
                                                 : find_consolidated(hierarchy, path, ".zattrs"));
    }
    free(directory);
    return metadata;
}

/* A child whose metadata is damaged counts as an array, so that using it reports the damage. */
static json_t *list_children(struct ht_zarr_hierarchy *hierarchy, const char *path)
{
    json_t *children = json_object();
    char *directory = ht_zarr_get_node_directory(hierarchy, path);
    struct dirent **entries = nullptr;
    const int count = directory ? scandir(directory, &entries, nullptr, versionsort) : 0;
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *child = *name == '.' ? nullptr : ht_join_path(path, name);
        struct ht_error failure = {};
        json_t *metadata = child ? load_metadata(hierarchy, child, &failure) : nullptr;
        const bool is_group = ht_json_has_text(metadata, "node_type", "group");
        if (metadata || failure.status != HT_OK)
            json_object_set_new_nocheck(
                children, name,
                is_group && entries[i]->d_type == DT_LNK ? json_null() : json_boolean(is_group));
        json_decref(metadata);
        free(child);
        free(entries[i]);
    }
    free((void *)entries);
    free(directory);
    return children;
}

/* Version 0.5 has these under "ome", and earlier versions among the other attributes. */
static json_t *extract_ome(json_t *attributes)
{
    static const char *const names[] = {
        "multiscales", "omero", "image-label", "labels",
        "plate",       "well",  "series",      "bioformats2raw.layout"};
    json_t *ome = json_copy(json_object_get(attributes, "ome"));
    if (json_is_object(ome)) {
        json_object_del(attributes, "ome");
        return ome;
    }
    json_decref(ome);
    ome = json_object();
    if (!json_object_get(attributes, names[0]) &&
        !json_object_get(attributes, names[HT_COUNT(names) - 1]))
        return ome;
    for (int i = 0; i < HT_COUNT(names); i++)
        if (json_object_set(ome, names[i], json_object_get(attributes, names[i])) == 0)
            json_object_del(attributes, names[i]);
    return ome;
}

static bool has_ome_ancestor(struct ht_zarr_hierarchy *hierarchy, const char *path)
{
    bool is_found = false;
    char *group = ht_join_path(path, "..");
    for (bool is_root = false; group && !is_root && !is_found;) {
        const json_t *ome = json_object_get(ht_json_tree_find_node(&hierarchy->tree, group), "ome");
        const json_t *multiscale = json_array_get(json_object_get(ome, "multiscales"), 0);
        is_found = multiscale && !ht_zarr_is_xarray_image(multiscale);
        is_root = !group[1];
        char *slash = strrchr(group, '/');
        slash[slash == group] = '\0';
    }
    free(group);
    return is_found;
}

/* States xarray's marker as CF's _FillValue. Returns whether the array is one of xarray's. */
static bool translate_fill_value(struct ht_zarr_hierarchy *hierarchy, const char *path,
                                 const struct ht_zarr_array *array, const json_t *names,
                                 json_t *attributes)
{
    double number;
    if (array->version == 3 &&
        ht_zarr_decode_base64_number(ht_json_get_text(attributes, "_FillValue", nullptr), &number))
        json_object_set_new(attributes, "_FillValue", ht_zarr_describe_fill(HT_F64, number));
    const bool is_xarray =
        names && (array->version == 2 || !hierarchy->is_bare) && !has_ome_ancestor(hierarchy, path);
    if (is_xarray && array->version == 2 && array->has_fill && !array->is_boolean)
        json_object_set_new(attributes, "_FillValue",
                            ht_zarr_describe_fill(
                                array->dtype, ht_element_load(array->dtype, &array->fill_element)));
    return is_xarray;
}

static void describe_array(struct ht_zarr_hierarchy *hierarchy, const char *path, json_t *metadata,
                           json_t *node)
{
    json_t *attributes = json_object_get(node, "attributes");
    struct ht_zarr_array array;
    ht_zarr_array_parse(&array, metadata, path, &(struct ht_error){});
    json_t *names = array.version == 2 ? json_object_get(attributes, "_ARRAY_DIMENSIONS")
                                       : json_object_get(metadata, "dimension_names");
    if (!json_is_array(names) || json_array_size(names) != (size_t)array.rank)
        names = nullptr;
    json_object_update_new(
        node,
        json_pack("{sO so sO* sb}", "metadata", metadata, "shape",
                  ht_json_from_integers(array.rank, array.dims), "dimensions", names, "is_xarray",
                  translate_fill_value(hierarchy, path, &array, names, attributes)));
    json_object_del(attributes, "_ARRAY_DIMENSIONS");
    if (array.element == HT_ZARR_NUMBER && array.element_bytes > 0)
        json_object_set_new(node, "dtype", json_integer(array.dtype));
}

static json_t *load_node(struct ht_json_tree *tree, const char *path)
{
    struct ht_zarr_hierarchy *hierarchy = (struct ht_zarr_hierarchy *)tree;
    if (hierarchy->is_bare && strcmp(path, HT_ZARR_UNNAMED_PATH) != 0)
        return path[1] ? nullptr
                       : json_pack("{s{sb}}", "children", &HT_ZARR_UNNAMED_PATH[1], false);
    json_t *metadata =
        load_metadata(hierarchy, hierarchy->is_bare ? "/" : path, &hierarchy->failure);
    if (!metadata)
        return nullptr;
    json_t *stored = json_object_get(metadata, "attributes");
    json_t *attributes = json_is_object(stored) ? json_copy(stored) : json_object();
    json_t *node = json_pack("{so}", "attributes", attributes);
    if (node && ht_json_has_text(metadata, "node_type", "group"))
        json_object_update_new(node,
                               json_pack("{so so}", "children", list_children(hierarchy, path),
                                         "ome", extract_ome(attributes)));
    else if (node)
        describe_array(hierarchy, path, metadata, node);
    json_decref(metadata);
    return node;
}

static json_t *load_values(struct ht_json_tree *tree, const char *path, struct ht_error *)
{
    struct ht_zarr_array array;
    const json_t *metadata = json_object_get(ht_json_tree_find_node(tree, path), "metadata");
    char *directory = ht_zarr_get_node_directory((struct ht_zarr_hierarchy *)tree, path);
    json_t *values =
        directory && ht_zarr_array_parse(&array, metadata, path, &(struct ht_error){}) == HT_OK
            ? ht_zarr_read_values(&array, directory)
            : nullptr;
    free(directory);
    return values;
}

int ht_zarr_hierarchy_open(struct ht_zarr_hierarchy *hierarchy, const char *file,
                           struct ht_error *err)
{
    *hierarchy = (struct ht_zarr_hierarchy){.directory = realpath(file, nullptr), .label = file};
    if (!hierarchy->directory)
        return ht_fail(err, HT_FAILED, "cannot open %s: %s", file, strerror(errno));
    const int status = ht_json_tree_init(&hierarchy->tree, hierarchy->directory, err);
    hierarchy->tree.load_node = load_node;
    hierarchy->tree.load_values = load_values;
    json_t *root = status == HT_OK ? load_metadata(hierarchy, "/", err) : nullptr;
    if (!root)
        return ht_fail(err, HT_FAILED, "%s has no Zarr metadata", file);
    hierarchy->is_bare = !ht_json_has_text(root, "node_type", "group");
    json_decref(root);
    return ht_get_status(err);
}

void ht_zarr_hierarchy_close(struct ht_zarr_hierarchy *hierarchy)
{
    ht_json_tree_release(&hierarchy->tree);
    json_decref(hierarchy->consolidated);
    free(hierarchy->directory);
}

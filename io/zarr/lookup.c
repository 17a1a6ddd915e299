/* Which array of a Zarr store a name means. */
#include <stdio.h>
#include <stdlib.h>

#include "io/conventions/conventions.h"
#include "io/conventions/names.h"
#include "io/zarr/hierarchy.h"

static json_t *get_member(struct ht_zarr_hierarchy *hierarchy, const char *path, const char *name)
{
    return json_object_get(ht_json_tree_find_node(&hierarchy->tree, path), name);
}

static const json_t *get_multiscales(struct ht_zarr_hierarchy *hierarchy, const char *path)
{
    return json_object_get(get_member(hierarchy, path, "ome"), "multiscales");
}

bool ht_zarr_is_xarray_image(const json_t *multiscale)
{
    return json_is_true(json_object_get(json_object_get(multiscale, "metadata"), "xarray"));
}

/* For the caller to free; nullptr if there is no such level. */
static char *get_level_path(const char *group, const json_t *multiscale, size_t index)
{
    const char *name = ht_json_get_text(
        json_array_get(json_object_get(multiscale, "datasets"), index), "path", nullptr);
    return name ? ht_join_path(group, name + strspn(name, "/")) : nullptr;
}

static void find_level_in_group(struct ht_zarr_hierarchy *hierarchy, const char *group,
                                struct ht_zarr_location *location)
{
    const json_t *multiscales = get_multiscales(hierarchy, group);
    for (size_t i = 0; i < json_array_size(multiscales); i++) {
        const json_t *multiscale = json_array_get(multiscales, i);
        char *path;
        for (size_t level = 0;
             !location->level && (path = get_level_path(group, multiscale, level)); level++) {
            if (strcmp(path, location->path) == 0) {
                location->ome = get_member(hierarchy, group, "ome");
                location->multiscale = multiscale;
                location->level = json_array_get(json_object_get(multiscale, "datasets"), level);
                location->image_path_length = strlen(group);
            }
            free(path);
        }
    }
}

static void find_level(struct ht_zarr_hierarchy *hierarchy, struct ht_zarr_location *location)
{
    const char *path = location->path;
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        char *group = strndup(path, (size_t)(slash - path) + (slash == path));
        if (group)
            find_level_in_group(hierarchy, group, location);
        free(group);
    }
}

/* ---- Listing ---- */

struct listing {
    struct ht_zarr_hierarchy *hierarchy;
    json_t *arrays, *secondary_arrays; /* sets of paths */
};

static bool is_array(void *hierarchy, const char *path)
{
    return get_member(hierarchy, path, "shape") != nullptr;
}

static void add_secondary_array(const struct listing *listing, const char *referrer,
                                const char *name)
{
    char *path = ht_resolve_cf_name(referrer, name, is_array, listing->hierarchy);
    if (path && strcmp(path, referrer) != 0)
        json_object_set_nocheck(listing->secondary_arrays, path, json_null());
    free(path);
}

/* Adds the arrays that the node's attributes and dimensions name. */
static void add_named_arrays(const struct listing *listing, const char *path, const char *referrer)
{
    static const char *const lists[] = {"coordinates",  "bounds",        "climatology",
                                        "grid_mapping", "cell_measures", "formula_terms"};
    const json_t *attributes = get_member(listing->hierarchy, path, "attributes");
    for (int i = 0; i < HT_COUNT(lists); i++) {
        char *words = strdup(ht_json_get_text(attributes, lists[i], "")), *rest = words;
        for (const char *word; (word = strsep(&rest, " ,:"));)
            if (*word)
                add_secondary_array(listing, referrer, word);
        free(words);
    }
    const json_t *name_lists[] = {get_member(listing->hierarchy, path, "dimensions"),
                                  json_object_get(attributes, HT_ZARR_COMPANIONS_ATTRIBUTE)};
    for (int i = 0; i < HT_COUNT(name_lists); i++)
        for (size_t index = 0; index < json_array_size(name_lists[i]); index++)
            if (json_string_length(json_array_get(name_lists[i], index)) > 0)
                add_secondary_array(listing, referrer,
                                    json_string_value(json_array_get(name_lists[i], index)));
}

static void list_node(const struct listing *listing, const char *path)
{
    struct ht_zarr_hierarchy *hierarchy = listing->hierarchy;
    json_t *children = get_member(hierarchy, path, "children"), *is_group;
    if (!children) {
        struct ht_zarr_location location = {(char *)path};
        find_level(hierarchy, &location);
        if (location.level &&
            location.level != json_array_get(json_object_get(location.multiscale, "datasets"), 0))
            json_object_set_nocheck(listing->secondary_arrays, path, json_null());
        json_object_set_nocheck(listing->arrays, path, json_false());
        add_named_arrays(listing, path, path);
    }
    const char *name;
    bool is_first = true;
    json_object_foreach (children, name, is_group) {
        char *child = json_is_null(is_group) ? nullptr : ht_join_path(path, name);
        if (child && is_first) /* xarray lists unattached coordinates on the group */
            add_named_arrays(listing, path, child);
        is_first &= !child;
        if (child)
            list_node(listing, child);
        free(child);
    }
}

json_t *ht_zarr_list_arrays(struct ht_zarr_hierarchy *hierarchy, const char *path)
{
    const struct listing listing = {hierarchy, json_object(), json_object()};
    list_node(&listing, path);
    const char *secondary_path;
    json_t *unused;
    json_object_foreach (listing.secondary_arrays, secondary_path, unused)
        if (json_object_get(listing.arrays, secondary_path))
            json_object_set_nocheck(listing.arrays, secondary_path, json_true());
    json_decref(listing.secondary_arrays);
    return listing.arrays;
}

/* ---- Selection ---- */

/* A group means its only array of the first of these kinds that it has. */
enum array_kind { MATRIX, VECTOR, OTHER };

static enum array_kind classify_array(struct ht_zarr_hierarchy *hierarchy, const char *path,
                                      bool is_secondary)
{
    const struct ht_tree_node node = hierarchy->tree.tree.get_node(&hierarchy->tree.tree, path);
    if (is_secondary || ht_is_auxiliary_array(&hierarchy->tree.tree, path))
        return OTHER;
    return node.rank >= 2 ? MATRIX : node.rank == 1 && node.is_numeric ? VECTOR : OTHER;
}

struct selection {
    size_t count;
    const char *first;
    char list[1200]; /* as many paths as fit one line */
};

/* OTHER selects every array. */
static struct selection select_arrays(struct ht_zarr_hierarchy *hierarchy, json_t *arrays,
                                      enum array_kind kind)
{
    struct selection selection = {.list = "none"};
    size_t length = 0;
    const char *path;
    json_t *is_secondary;
    json_object_foreach (arrays, path, is_secondary) {
        if (kind != OTHER && classify_array(hierarchy, path, json_is_true(is_secondary)) != kind)
            continue;
        selection.first = selection.count++ ? selection.first : path;
        if (length + strlen(path) + 64 < sizeof selection.list)
            length += (size_t)sprintf(selection.list + length, "%s%s", length ? ", " : "", path);
        else
            sprintf(selection.list + length, " and more, which `halotile info` lists");
    }
    return selection;
}

static int select_only_array(struct ht_zarr_hierarchy *hierarchy, const char *group, char **path,
                             struct ht_error *err)
{
    json_t *arrays = ht_zarr_list_arrays(hierarchy, group);
    enum array_kind kind = MATRIX;
    struct selection selection;
    while ((selection = select_arrays(hierarchy, arrays, kind)).count == 0 && kind < OTHER)
        kind++;
    const char *label = hierarchy->label;
    int status = HT_OK;
    if (hierarchy->failure.status != HT_OK)
        status = ht_fail(err, HT_FAILED, "%s", hierarchy->failure.message);
    else if (selection.count == 1)
        *path = strdup(selection.first);
    else if (kind == OTHER)
        status = ht_fail(err, HT_FAILED, "%s has no matrix or vector to filter; its arrays: %s",
                         label, selection.list);
    else
        status = ht_fail(err, HT_USAGE, "%s has several %s; name one as %s:/PATH, from %s", label,
                         kind == VECTOR ? "vectors" : "matrices", label, selection.list);
    json_decref(arrays);
    return status;
}

/* The full resolution of the OME-Zarr image at `group`, or of the only one that bioformats2raw put
 * there; for the caller to free. nullptr if there is none. */
static char *find_image(struct ht_zarr_hierarchy *hierarchy, const char *group)
{
    const json_t *multiscale = json_array_get(get_multiscales(hierarchy, group), 0);
    if (multiscale)
        return ht_zarr_is_xarray_image(multiscale) ? nullptr : get_level_path(group, multiscale, 0);
    if (!json_object_get(get_member(hierarchy, group, "ome"), "bioformats2raw.layout") ||
        json_object_get(get_member(hierarchy, group, "children"), "1"))
        return nullptr;
    char *series = ht_join_path(group, "0");
    char *path =
        series && get_multiscales(hierarchy, series) ? find_image(hierarchy, series) : nullptr;
    free(series);
    return path;
}

static int report_absent_array(struct ht_zarr_hierarchy *hierarchy, const char *path,
                               struct ht_error *err)
{
    if (hierarchy->failure.status != HT_OK)
        return ht_fail(err, HT_FAILED, "%s", hierarchy->failure.message);
    json_t *arrays = ht_zarr_list_arrays(hierarchy, "/");
    ht_record_error(err, HT_FAILED, "%s has no array %s; its arrays: %s", hierarchy->label, path,
                    select_arrays(hierarchy, arrays, OTHER).list);
    json_decref(arrays);
    return HT_FAILED;
}

int ht_zarr_locate_array(struct ht_zarr_hierarchy *hierarchy, const char *dataset,
                         struct ht_zarr_location *location, struct ht_error *err)
{
    char *path = ht_join_path("/", dataset ? dataset : ".");
    *location = (struct ht_zarr_location){};
    if (!path)
        return ht_fail_out_of_memory(err);
    const bool exists = ht_json_tree_find_node(&hierarchy->tree, path);
    int status = HT_OK;
    if (exists || strcmp(path, HT_ZARR_UNNAMED_PATH) == 0)
        location->path = find_image(hierarchy, exists ? path : "/");
    if (!location->path && get_member(hierarchy, path, "children"))
        status = select_only_array(hierarchy, path, &location->path, err);
    else if (!location->path)
        location->path = strdup(path);
    free(path);
    if (status != HT_OK || !location->path)
        return status != HT_OK ? status : ht_fail_out_of_memory(err);
    if (!is_array(hierarchy, location->path))
        return report_absent_array(hierarchy, location->path, err);
    location->node = ht_json_tree_find_node(&hierarchy->tree, location->path);
    find_level(hierarchy, location);
    return HT_OK;
}

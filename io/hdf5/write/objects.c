#include "io/hdf5/write/objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/names.h"
#include "io/conventions/output.h"
#include "io/hdf5/base/catalog.h"
#include "io/hdf5/read/input.h"
#include "io/hdf5/write/attributes.h"
#include "io/hdf5/write/shard.h"

size_t ht_hdf5_get_group_length(const char *path)
{
    return (size_t)(basename(path) - path);
}

hid_t ht_object_plan_open_input(const struct ht_object_plan *plan, const char *path)
{
    const hid_t access = ht_hdf5_create_dataset_access(plan->input_file);
    const hid_t object = H5Oopen(plan->input_file, path, access);
    ht_hdf5_close(access);
    return object;
}

/* Does nothing if `input_path` is already listed. */
static bool add_path(json_t *paths, const char *input_path, const char *output_path)
{
    return json_object_get(paths, input_path) ||
           json_object_set_new_nocheck(paths, input_path, json_string_nocheck(output_path)) == 0;
}

/* Adds the groups above `input_path` that are also above `output_path`. */
static bool add_shared_ancestors(struct ht_object_plan *plan, const char *input_path,
                                 const char *output_path)
{
    bool succeeded = true;
    for (size_t i = 0; succeeded && input_path[i] && input_path[i] == output_path[i]; i++) {
        if (input_path[i] != '/')
            continue;
        char *group = strndup(input_path, i + (i == 0));
        succeeded = group && add_path(plan->groups, group, group);
        free(group);
    }
    return succeeded;
}

static bool is_visible_from(const char *path, const char *viewer_path)
{
    return strncmp(path, viewer_path, ht_hdf5_get_group_length(path)) == 0;
}

/* Adds an object that must be visible from the output's group. It keeps its path, unless the output
 * has moved to a group that is not at or below the object's; then it goes beside the output.
 * NeXus axes must be in the output's own group. */
static bool add_visible(const struct ht_object_plan *plan, json_t *paths, const char *path)
{
    const char *from = plan->metadata->path, *to = plan->output_path;
    const bool is_same_group = is_visible_from(from, to) && is_visible_from(to, from);
    const char *group = is_same_group || (!plan->is_nexus && is_visible_from(path, to)) ? path : to;
    char *output_path;
    if (asprintf(&output_path, "%.*s%s", (int)ht_hdf5_get_group_length(group), group,
                 basename(path)) < 0)
        return false;
    const bool succeeded = add_path(paths, path, output_path);
    free(output_path);
    return succeeded;
}

static bool add_coordinates(struct ht_object_plan *plan, hid_t dataset)
{
    json_t *coordinates = ht_hdf5_find_coordinates(dataset), *unused;
    bool succeeded = coordinates;
    const char *path;
    json_object_foreach (coordinates, path, unused)
        succeeded &= dataset == plan->input ? add_visible(plan, plan->datasets, path)
                                            : add_path(plan->datasets, path, path);
    json_decref(coordinates);
    return succeeded;
}

/* netCDF cannot open a file in which a variable lacks one of its dimension scales. */
static bool add_dataset(struct ht_object_plan *plan, const char *path, hid_t dataset)
{
    const hid_t type = H5Dget_type(dataset);
    const bool is_portable = ht_hdf5_is_portable_type(type);
    ht_hdf5_close(type);
    const bool needs_scales = !plan->is_verbatim &&
                              ht_hdf5_is_in_same_file(dataset, plan->input_file) &&
                              ht_hdf5_has_attribute(dataset, "DIMENSION_LIST");
    return !is_portable || (add_path(plan->datasets, path, path) &&
                            (!needs_scales || add_coordinates(plan, dataset)));
}

/* An object that cannot be opened counts as a dataset, so that the check of datasets reports it. */
static bool add_object(struct ht_object_plan *plan, const char *path, bool is_hard_link)
{
    const hid_t object = ht_object_plan_open_input(plan, path);
    const H5I_type_t kind = object < 0 ? H5I_BADID : H5Iget_type(object);
    bool succeeded = true;
    if (kind == H5I_DATASET)
        succeeded = add_dataset(plan, path, object);
    else if (is_hard_link)
        succeeded = add_path(kind == H5I_GROUP      ? plan->groups
                             : kind == H5I_DATATYPE ? plan->types
                                                    : plan->datasets,
                             path, path);
    ht_hdf5_close(object);
    return succeeded;
}

struct group_visit {
    struct ht_object_plan *plan;
    const char *path;
    bool only_types;
};

static herr_t add_link(hid_t group, const char *name, const H5L_info_t *link, void *user)
{
    const struct group_visit *visit = user;
    const bool is_hard_link = link->type == H5L_TYPE_HARD;
    char *path = ht_join_path(visit->path, name);
    if (!path)
        return -1;
    bool succeeded = true;
    if (visit->only_types) {
        const hid_t type = is_hard_link ? H5Topen2(group, name, H5P_DEFAULT) : H5I_INVALID_HID;
        succeeded = type < 0 || add_visible(visit->plan, visit->plan->types, path);
        ht_hdf5_close(type);
    } else if (!ht_is_path_within(path, HT_SHARD_GROUP)) {
        succeeded = add_object(visit->plan, path, is_hard_link);
    }
    free(path);
    return succeeded ? 0 : -1;
}

/* Adds an object at its own path, with the groups above it and the objects below it. */
static bool add_tree(struct ht_object_plan *plan, const char *path)
{
    if (json_object_get(plan->datasets, path))
        return true;
    if (!add_shared_ancestors(plan, path, path) || !add_object(plan, path, true))
        return false;
    if (!json_object_get(plan->groups, path))
        return true;
    const hid_t group = ht_object_plan_open_input(plan, path);
    struct group_visit visit = {plan, path, false};
    const bool succeeded = H5Lvisit(group, H5_INDEX_CRT_ORDER, H5_ITER_INC, add_link, &visit) >= 0;
    ht_hdf5_close(group);
    return succeeded;
}

/* netCDF recognizes an enum or a compound type only if an equal type was named earlier, in its own
 * group or one above. */
static bool add_netcdf_types(struct ht_object_plan *plan)
{
    const char *path = plan->metadata->path;
    bool succeeded = true;
    for (const char *slash = path; succeeded && (slash = strchr(slash, '/')); slash++) {
        char *group = strndup(path, (size_t)(slash - path) + (slash == path));
        struct group_visit visit = {plan, group, true};
        succeeded =
            group && (H5Literate_by_name(plan->input_file, group, H5_INDEX_CRT_ORDER, H5_ITER_INC,
                                         nullptr, add_link, &visit, H5P_DEFAULT) >= 0 ||
                      H5Literate_by_name(plan->input_file, group, H5_INDEX_NAME, H5_ITER_INC,
                                         nullptr, add_link, &visit, H5P_DEFAULT) >= 0);
        free(group);
    }
    return succeeded;
}

json_t *ht_object_plan_list_palettes(const struct ht_object_plan *plan)
{
    json_t *paths = json_array();
    if (!ht_hdf5_has_attribute(plan->input, "PALETTE"))
        return paths;
    const hid_t attribute = H5Aopen(plan->input, "PALETTE", H5P_DEFAULT);
    const hid_t space = H5Aget_space(attribute);
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    hobj_ref_t *references = count > 0 ? calloc((size_t)count, sizeof *references) : nullptr;
    const bool is_read = references && H5Aread(attribute, H5T_STD_REF_OBJ, references) >= 0;
    for (hssize_t i = 0; is_read && i < count; i++) {
        const hid_t palette = H5Rdereference2(plan->input, H5P_DEFAULT, H5R_OBJECT, &references[i]);
        char *path = palette < 0 ? nullptr : ht_hdf5_get_path(palette);
        if (path && *path == '/' && H5Iget_type(palette) == H5I_DATASET)
            json_array_append_new(paths, json_string_nocheck(path));
        free(path);
        ht_hdf5_close(palette);
    }
    free(references);
    ht_hdf5_close(space);
    ht_hdf5_close(attribute);
    return paths;
}

static bool add_palettes(struct ht_object_plan *plan)
{
    json_t *palettes = ht_object_plan_list_palettes(plan), *path;
    bool succeeded = palettes;
    size_t index;
    json_array_foreach (palettes, index, path)
        succeeded &= add_tree(plan, json_string_value(path));
    json_decref(palettes);
    return succeeded;
}

/* An NXdata group moves with its signal, unless the output's group is another copied group. */
static bool add_nexus_group(struct ht_object_plan *plan)
{
    const char *from = plan->metadata->path, *to = plan->output_path;
    char *input_group = strndup(from, ht_hdf5_get_group_length(from) - 1);
    char *output_group = strndup(to, ht_hdf5_get_group_length(to) - 1);
    const bool succeeded =
        input_group && output_group &&
        (!*input_group || !*output_group || json_object_get(plan->groups, output_group) ||
         add_path(plan->groups, input_group, output_group));
    free(output_group);
    free(input_group);
    return succeeded;
}

static bool add_georeferencing(struct ht_object_plan *plan)
{
    json_t *georeferencing = plan->metadata->georeferencing, *unused;
    bool succeeded = !plan->is_nexus || add_nexus_group(plan);
    const char *path;
    json_object_foreach (georeferencing, path, unused) {
        const bool is_stale = !ht_output_keeps_georeferencing(plan->spec, path);
        plan->drops_positions |= is_stale;
        if (is_stale)
            ht_record_omission(&plan->spec->derivation, "the metadata in %s", path);
        else if (plan->is_nexus) /* its fields move with their group */
            succeeded &= add_visible(plan, plan->datasets, path);
        else
            succeeded &= add_tree(plan, path);
    }
    return succeeded;
}

enum ht_array_outcome ht_object_plan_resample(const struct ht_object_plan *plan, const char *path,
                                              struct ht_resampling *resampling)
{
    const struct ht_output_spec *spec = plan->spec;
    if (!spec->derivation.changes_grid || strcmp(path, plan->metadata->path) == 0)
        return HT_ARRAY_UNCHANGED;
    ht_resampling_init(resampling, spec->inputs[0], &spec->derivation, path, &(struct ht_error){});
    return resampling->outcome;
}

static void remove_stale_datasets(struct ht_object_plan *plan)
{
    const char *path;
    json_t *unused;
    void *next;
    json_object_foreach_safe(plan->datasets, next, path, unused)
    {
        struct ht_resampling resampling;
        const enum ht_array_outcome outcome = ht_object_plan_resample(plan, path, &resampling);
        if (outcome == HT_ARRAY_OMITTED)
            ht_record_omission(&plan->spec->derivation, "the array %s", path);
        if (outcome >= HT_ARRAY_REMOVED)
            json_object_del(plan->datasets, path);
    }
}

static bool add_extra_arrays(struct ht_object_plan *plan)
{
    const char *path;
    json_t *unused;
    bool succeeded = true;
    json_object_foreach (plan->spec->derivation.extra_arrays, path, unused)
        succeeded &= add_object(plan, path, false);
    return succeeded;
}

static bool add_objects(struct ht_object_plan *plan)
{
    const char *path = plan->metadata->path;
    if (!add_path(plan->datasets, path, plan->output_path) ||
        !add_shared_ancestors(plan, path, plan->output_path))
        return false;
    if (plan->is_verbatim)
        return add_tree(plan, "/");
    return (!plan->metadata->is_netcdf || add_netcdf_types(plan)) &&
           add_coordinates(plan, plan->input) && add_georeferencing(plan) &&
           add_extra_arrays(plan) && (!ht_output_has_categories(plan->spec) || add_palettes(plan));
}

/* Returns the input path of an object whose output path another needs, or nullptr. */
static const char *find_collision(const struct ht_object_plan *plan)
{
    json_t *const lists[] = {plan->groups, plan->datasets}, *used = json_object(), *value;
    const char *collision = nullptr, *from;
    for (int i = 0; i < HT_COUNT(lists); i++)
        json_object_foreach (lists[i], from, value) {
            const char *to = json_string_value(value);
            const bool is_dataset = lists[i] == plan->datasets;
            if (strcmp(from, plan->metadata->path) != 0 &&
                (json_object_get(used, to) || ht_is_path_within(to, plan->output_path) ||
                 (is_dataset && ht_is_path_within(plan->output_path, to))))
                collision = from;
            json_object_set_nocheck(used, to, value);
        }
    json_decref(used);
    return collision;
}

int ht_object_plan_init(struct ht_object_plan *plan, const struct ht_output_spec *spec,
                        const char *output_path, struct ht_error *err)
{
    *plan = (struct ht_object_plan){.spec = spec,
                                    .metadata = &spec->inputs[0]->metadata,
                                    .input = ht_hdf5_get_dataset_id(spec->inputs[0]),
                                    .input_file = ht_hdf5_get_metadata_file_id(spec->inputs[0]),
                                    .output_path = output_path,
                                    .is_verbatim = !spec->history,
                                    .is_nexus =
                                        strcmp(spec->inputs[0]->metadata.convention, "nxdata") == 0,
                                    .groups = json_object(),
                                    .types = json_object(),
                                    .datasets = json_object()};
    if (!add_objects(plan))
        return ht_fail(err, HT_FAILED, "cannot list the coordinates and georeferencing of %s: %s",
                       spec->inputs[0]->file, ht_hdf5_get_error_message());
    remove_stale_datasets(plan);
    const char *collision = find_collision(plan);
    return collision ? ht_fail(err, HT_USAGE,
                               "the output dataset %s conflicts with %s, which describes it and is "
                               "copied from the input; name another dataset",
                               output_path, collision)
                     : HT_OK;
}

void ht_object_plan_release(struct ht_object_plan *plan)
{
    json_decref(plan->datasets);
    json_decref(plan->types);
    json_decref(plan->groups);
}

/* The part of the catalog that follows attributes and references to coordinates. */
#include <stdlib.h>
#include <string.h>

#include "io/conventions/names.h"
#include "io/hdf5/base/attribute.h"
#include "io/hdf5/base/catalog.h"

/* An object has many paths but one address, so a search records addresses, each with the path by
 * which an attribute named it, or null. */
struct search {
    hid_t file;
    json_t *addresses;
    json_t *paths; /* the result; at first, datasets in other files or that cannot be opened */
    bool is_transitive;
};

static bool is_dimension_scale(hid_t dataset)
{
    return ht_hdf5_attribute_equals(dataset, "CLASS", "DIMENSION_SCALE");
}

static void add_named_coordinates(struct search *search, hid_t dataset, const char *path);
static void add_scale(void *search, int axis, hobj_ref_t scale);
static void add_numbered_scales(struct search *search, hid_t dataset);

/* A dataset that cannot be opened is added too, so that it is not dropped silently. `path` may be
 * nullptr. */
static void add_coordinate(struct search *search, hid_t dataset, hobj_ref_t address,
                           const char *path)
{
    const struct ht_hdf5_address_key key = ht_hdf5_format_address(address);
    const json_t *earlier = json_object_get(search->addresses, key.text);
    const bool is_new = !earlier;
    if (!json_is_string(earlier))
        json_object_set_new(search->addresses, key.text,
                            path ? json_string_nocheck(path) : json_null());
    if (!is_new || !search->is_transitive || dataset < 0 || H5Iget_type(dataset) != H5I_DATASET)
        return;
    ht_hdf5_visit_scales(dataset, add_scale, search);
    add_numbered_scales(search, dataset);
    char *own_path = path ? nullptr : ht_hdf5_find_own_path(dataset);
    if (path || own_path)
        add_named_coordinates(search, dataset, path ? path : own_path);
    free(own_path);
}

static void add_scale(void *search, int, hobj_ref_t scale)
{
    const hid_t file = ((struct search *)search)->file;
    const hid_t dataset = H5Rdereference2(file, H5P_DEFAULT, H5R_OBJECT, &scale);
    add_coordinate(search, dataset, scale, nullptr);
    ht_hdf5_close(dataset);
}

static void add_path(struct search *search, const char *path)
{
    const hid_t access = ht_hdf5_create_dataset_access(search->file);
    const hid_t object = H5Oopen(search->file, path, access);
    const bool may_be_dataset = object < 0 || H5Iget_type(object) == H5I_DATASET;
    if (may_be_dataset && object >= 0 && ht_hdf5_is_in_same_file(object, search->file)) {
        add_coordinate(search, object, ht_hdf5_get_object_info(object, ".").address, path);
    } else if (may_be_dataset && search->is_transitive && !json_object_get(search->paths, path)) {
        json_object_set_nocheck(search->paths, path, json_null());
        if (object >= 0)
            add_named_coordinates(search, object, path);
    }
    ht_hdf5_close(object);
    ht_hdf5_close(access);
}

/* Adds the datasets that an attribute lists. With `has_keys`, as in "area: cell_area", the keys are
 * not names; otherwise they are, as in "crs: x y". */
static void add_listed(struct search *search, hid_t object, const char *attribute,
                       const char *referrer_path, bool has_keys)
{
    char *names = ht_hdf5_read_text_attribute(object, attribute);
    const char *separators = has_keys ? " \t\n," : " \t\n,:";
    for (char *name, *rest = names; names && (name = strtok_r(rest, separators, &rest));) {
        const char *colon = strchr(name, ':');
        char *path = colon && !colon[1] ? nullptr
                                        : ht_hdf5_resolve_name(search->file, referrer_path,
                                                               colon ? colon + 1 : name);
        if (path)
            add_path(search, path);
        free(path);
    }
    free(names);
}

/* In NeXus, a group names one of its datasets as the signal, and others as the signal's axes. With
 * a `dataset_name`, that must be the signal. */
static void add_nexus_axes(struct search *search, const char *group_path, const char *dataset_name)
{
    const hid_t group = H5Gopen2(search->file, group_path, H5P_DEFAULT);
    char *signal = ht_hdf5_read_text_attribute(group, "signal");
    char *signal_path = signal ? ht_join_path(group_path, signal) : nullptr;
    if (signal_path && (!dataset_name || strcmp(signal, dataset_name) == 0))
        add_listed(search, group, "axes", signal_path, false);
    free(signal_path);
    free(signal);
    ht_hdf5_close(group);
}

static void add_named_coordinates(struct search *search, hid_t dataset, const char *path)
{
    static const char *const lists[] = {"coordinates", "bounds", "climatology", "grid_mapping"};
    for (int i = 0; i < HT_COUNT(lists); i++)
        add_listed(search, dataset, lists[i], path, false);
    if (!search->is_transitive)
        return;
    /* An output needs these too, but they may be worth filtering by themselves. */
    add_listed(search, dataset, "cell_measures", path, true);
    add_listed(search, dataset, "formula_terms", path, true);
    add_listed(search, dataset, "axes", path, false); /* as in early NeXus files */
    char *group_path = ht_join_path(path, "..");
    if (group_path)
        add_nexus_axes(search, group_path, basename(path));
    free(group_path);
}

/* Returns how many lists of references were read. H5DS would trust the attribute's length. */
static int read_dimension_list(hid_t dataset, hvl_t lists[H5S_MAX_RANK])
{
    if (!ht_hdf5_has_attribute(dataset, "DIMENSION_LIST"))
        return 0;
    const hid_t attribute = H5Aopen(dataset, "DIMENSION_LIST", H5P_DEFAULT);
    const hid_t space = H5Aget_space(attribute), type = H5Tvlen_create(H5T_STD_REF_OBJ);
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    const bool is_read = count <= H5S_MAX_RANK && H5Aread(attribute, type, lists) >= 0;
    ht_hdf5_close(type);
    ht_hdf5_close(space);
    ht_hdf5_close(attribute);
    return is_read ? (int)count : 0;
}

void ht_hdf5_visit_scales(hid_t dataset, void (*visit)(void *context, int axis, hobj_ref_t scale),
                          void *context)
{
    hvl_t lists[H5S_MAX_RANK] = {};
    int64_t dims[H5S_MAX_RANK];
    const int count = read_dimension_list(dataset, lists);
    const int rank = count ? ht_hdf5_get_dims(dataset, dims) : 0;
    for (int axis = 0; axis < count; axis++) {
        for (size_t i = 0; axis < rank && i < lists[axis].len; i++)
            visit(context, axis, ((const hobj_ref_t *)lists[axis].p)[i]);
        H5free_memory(lists[axis].p);
    }
}

static bool has_dimension_id(hid_t scale, const struct ht_number_list *ids)
{
    struct ht_number_list own;
    if (!is_dimension_scale(scale) ||
        !ht_hdf5_read_numeric_attribute(scale, "_Netcdf4Dimid", &own) || own.count != 1)
        return false;
    for (int i = 0; i < ids->count; i++)
        if (ids->values[i] == own.values[0])
            return true;
    return false;
}

/* A scale can have no scales, so netCDF gives the other dimensions of one by their ids. */
static void add_numbered_scales(struct search *search, hid_t dataset)
{
    struct ht_number_list ids;
    if (!is_dimension_scale(dataset) ||
        !ht_hdf5_read_numeric_attribute(dataset, "_Netcdf4Coordinates", &ids) || ids.count < 2)
        return;
    json_t *datasets = ht_hdf5_list_datasets(search->file), *unused;
    const char *path;
    json_object_foreach (datasets, path, unused) {
        const hid_t other = H5Dopen2(search->file, path, H5P_DEFAULT);
        if (has_dimension_id(other, &ids))
            add_coordinate(search, other, ht_hdf5_get_object_info(other, ".").address, nullptr);
        ht_hdf5_close(other);
    }
    json_decref(datasets);
}

static bool collect_path(void *context, const char *path, const struct ht_hdf5_object_info *info)
{
    const struct search *search = context;
    const json_t *named =
        json_object_get(search->addresses, ht_hdf5_format_address(info->address).text);
    if (!named || info->type != H5O_TYPE_DATASET)
        return true;
    const bool keeps_name = search->is_transitive && json_is_string(named);
    return json_object_set_nocheck(search->paths, keeps_name ? json_string_value(named) : path,
                                   json_null()) == 0;
}

/* Turns the addresses into paths, and releases the search. */
static json_t *finish_search(struct search *search, bool has_succeeded)
{
    has_succeeded = has_succeeded && (json_object_size(search->addresses) == 0 ||
                                      ht_hdf5_visit_objects(search->file, collect_path, search));
    json_decref(search->addresses);
    if (has_succeeded)
        return search->paths;
    json_decref(search->paths);
    return nullptr;
}

json_t *ht_hdf5_find_coordinates(hid_t dataset)
{
    struct search search = {H5Iget_file_id(dataset), json_object(), json_object(), true};
    const hobj_ref_t address = ht_hdf5_get_object_info(dataset, ".").address;
    add_coordinate(&search, dataset, address, nullptr);
    json_object_del(search.addresses, ht_hdf5_format_address(address).text);
    json_t *paths = finish_search(&search, true);
    ht_hdf5_close(search.file);
    return paths;
}

json_t *ht_hdf5_find_output_objects(hid_t dataset)
{
    json_t *paths = ht_hdf5_find_coordinates(dataset);
    char *objects = ht_hdf5_read_text_attribute(dataset, HT_OBJECTS_ATTRIBUTE);
    for (char *rest = objects; rest;)
        json_object_set_nocheck(paths, strsep(&rest, "\n"), json_null());
    free(objects);
    return paths;
}

static bool search_object(void *context, const char *path, const struct ht_hdf5_object_info *info)
{
    struct search *search = context;
    if (info->has_attributes && info->type == H5O_TYPE_GROUP)
        add_nexus_axes(search, path, nullptr);
    const hid_t dataset = info->has_attributes && info->type == H5O_TYPE_DATASET
                              ? H5Dopen2(search->file, path, H5P_DEFAULT)
                              : H5I_INVALID_HID;
    if (dataset < 0)
        return true;
    if (is_dimension_scale(dataset))
        add_coordinate(search, dataset, info->address, nullptr);
    const struct ht_hdf5_address_key key = ht_hdf5_format_address(info->address);
    const bool is_coordinate = json_object_get(search->addresses, key.text);
    add_named_coordinates(search, dataset, path);
    if (!is_coordinate) /* naming itself does not make it one */
        json_object_del(search->addresses, key.text);
    ht_hdf5_close(dataset);
    return true;
}

json_t *ht_hdf5_list_coordinates(hid_t file)
{
    struct search search = {file, json_object(), json_object(), false};
    return finish_search(&search, ht_hdf5_visit_objects(file, search_object, &search));
}

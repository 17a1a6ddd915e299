#include "io/hdf5/read/tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/names.h"
#include "io/hdf5/base/attribute.h"
#include "io/hdf5/base/catalog.h"
#include "io/hdf5/read/reader.h"

enum {
    MAX_SMALL_ARRAY_BYTES = 1 << 20,
    MAX_CACHED_OBJECTS = 64,
    MAX_SOFT_LINKS = 16 /* as in libhdf5 */
};

/* Valid until the next call; negative if there is no such object. */
static hid_t open_object(struct ht_tree *base, const char *path)
{
    struct ht_hdf5_tree *tree = (struct ht_hdf5_tree *)base;
    if (!tree->open_path || strcmp(tree->open_path, path) != 0) {
        ht_hdf5_close(tree->open_object);
        free(tree->open_path);
        tree->open_path = strdup(path);
        tree->open_object = H5Oopen(tree->file, path, tree->access);
    }
    return tree->open_object;
}

static void read_array_node(hid_t dataset, struct ht_tree_node *node)
{
    hsize_t dims[H5S_MAX_RANK], max_dims[H5S_MAX_RANK];
    const hid_t space = H5Dget_space(dataset), type = H5Dget_type(dataset);
    node->kind = HT_TREE_ARRAY;
    node->is_numeric = !ht_hdf5_find_dtype(type, &node->dtype, nullptr);
    node->rank = (int)ht_max(H5Sget_simple_extent_dims(space, dims, max_dims), 0);
    for (int axis = 0; axis < node->rank; axis++) {
        node->dims[axis] = (int64_t)dims[axis];
        node->is_unlimited[axis] = max_dims[axis] == H5S_UNLIMITED;
    }
    ht_hdf5_close(type);
    ht_hdf5_close(space);
}

static struct ht_tree_node get_node(struct ht_tree *tree, const char *path)
{
    const hid_t object = open_object(tree, path);
    if (object < 0)
        return (struct ht_tree_node){.kind = HT_TREE_ABSENT};
    const struct ht_hdf5_object_info info = ht_hdf5_get_object_info(object, ".");
    struct ht_tree_node node = {.kind =
                                    info.type == H5O_TYPE_GROUP ? HT_TREE_GROUP : HT_TREE_ABSENT,
                                .identity = {info.file_number, info.address}};
    if (info.type == H5O_TYPE_DATASET)
        read_array_node(object, &node);
    return node;
}

struct child_list {
    json_t *children;
    size_t limit;
};

static herr_t add_child(hid_t group, const char *name, const H5L_info_t *link, void *context)
{
    const struct child_list *list = context;
    if (json_object_size(list->children) >= list->limit)
        return 1;
    return json_object_set_nocheck(
        list->children, name,
        link->type == H5L_TYPE_HARD
            ? json_boolean(ht_hdf5_get_object_info(group, name).type == H5O_TYPE_GROUP)
            : json_null());
}

static json_t *list_children(struct ht_tree *tree, const char *path, size_t limit)
{
    struct child_list list = {json_object(), limit};
    H5Literate(open_object(tree, path), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add_child, &list);
    return list.children;
}

static json_t *list_attributes(struct ht_tree *base, const char *path, struct ht_error *err)
{
    struct ht_hdf5_tree *tree = (struct ht_hdf5_tree *)base;
    json_t *names = json_incref(json_object_get(tree->attribute_names, path));
    if (names)
        return json_is_null(names) ? nullptr : names;
    const hid_t object = open_object(base, path);
    names = object < 0 ? nullptr : ht_hdf5_list_attributes(object, tree->memory_bytes, err);
    if (object >= 0 && !names)
        return nullptr;
    if (json_object_size(tree->attribute_names) >= MAX_CACHED_OBJECTS)
        json_object_clear(tree->attribute_names);
    json_object_set_nocheck(tree->attribute_names, path, names ? names : json_null());
    return names;
}

struct small_array {
    struct ht_hdf5_tree *tree;
    const char *path;
    struct ht_error *err;
};

/* Through a reader, which validates the chunks before libhdf5 decodes them. */
static bool read_small_array(const void *context, hid_t memory_type, void *buffer)
{
    const struct small_array *array = context;
    char label[sizeof array->err->message / 2];
    snprintf(label, sizeof label, "%s:%s", array->tree->tree.file, array->path);
    struct ht_hdf5_dataset dataset;
    struct ht_hdf5_reader_set readers = {};
    bool is_read =
        ht_hdf5_dataset_open(&dataset, array->tree->file, array->path) &&
        ht_hdf5_reader_set_open(&readers, &dataset, label, nullptr, array->err) == HT_OK &&
        readers.root->dataset.chunk_bytes <= 4 * MAX_SMALL_ARRAY_BYTES;
    if (is_read) {
        const struct ht_hyperslab whole = ht_hyperslab_from_layout(&readers.root->layout);
        const struct ht_hyperslab hyperslab = ht_hyperslab_make_dense(
            readers.root->layout.rank, &whole, H5Tget_size(memory_type), buffer);
        is_read = ht_hdf5_read_as_type(readers.root, memory_type, &hyperslab, array->err);
    }
    ht_hdf5_reader_set_close(&readers);
    return is_read;
}

/* The type, which the caller closes, is negative unless the object is a small dataset. */
static struct ht_hdf5_values open_small_array(const struct small_array *array)
{
    const hid_t object = open_object(&array->tree->tree, array->path);
    struct ht_hdf5_values values = {H5I_INVALID_HID, 0, read_small_array, array, true};
    if (object < 0 || H5Iget_type(object) != H5I_DATASET)
        return values;
    const hid_t space = H5Dget_space(object), type = H5Dget_type(object);
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    ht_hdf5_close(space);
    if (count >= 0 && (double)count * (double)H5Tget_size(type) <= MAX_SMALL_ARRAY_BYTES) {
        values.type = type;
        values.count = (size_t)count;
    } else {
        ht_hdf5_close(type);
    }
    return values;
}

static char *read_text(struct ht_tree *tree, const char *path, const char *attribute,
                       struct ht_error *err)
{
    if (attribute)
        return ht_hdf5_read_text_attribute(open_object(tree, path), attribute);
    const struct small_array array = {(struct ht_hdf5_tree *)tree, path, err};
    const struct ht_hdf5_values values = open_small_array(&array);
    char *text = values.type < 0 ? nullptr : ht_hdf5_read_text(&values);
    ht_hdf5_close(values.type);
    return text;
}

static bool read_numbers(struct ht_tree *tree, const char *path, const char *attribute,
                         struct ht_number_list *numbers, struct ht_error *err)
{
    if (attribute)
        return ht_hdf5_read_numeric_attribute(open_object(tree, path), attribute, numbers);
    const struct small_array array = {(struct ht_hdf5_tree *)tree, path, err};
    const struct ht_hdf5_values values = open_small_array(&array);
    const bool is_read = ht_hdf5_read_numbers(&values, numbers);
    ht_hdf5_close(values.type);
    return is_read;
}

static void keep_first_scale(void *context, int axis, hobj_ref_t scale)
{
    hobj_ref_t *scales = context;
    scales[axis] = scales[axis] ? scales[axis] : scale;
}

/* Finding the path of a reference searches the file, so the result is kept. */
static const char *find_dimension_scale(struct ht_tree *base, const char *path, int axis)
{
    struct ht_hdf5_tree *tree = (struct ht_hdf5_tree *)base;
    hobj_ref_t scales[H5S_MAX_RANK] = {};
    ht_hdf5_visit_scales(open_object(base, path), keep_first_scale, scales);
    if (!scales[axis])
        return nullptr;
    const struct ht_hdf5_address_key key = ht_hdf5_format_address(scales[axis]);
    if (!json_object_get(tree->scale_paths, key.text)) {
        char *scale = ht_hdf5_find_path(tree->file, scales[axis]);
        json_object_set_new(tree->scale_paths, key.text,
                            scale ? json_string_nocheck(scale) : json_null());
        free(scale);
    }
    return json_string_value(json_object_get(tree->scale_paths, key.text));
}

/* A scale is its own first dimension. */
static const char *get_dimension_name(struct ht_tree *base, const char *path, int axis)
{
    struct ht_hdf5_tree *tree = (struct ht_hdf5_tree *)base;
    const char *scale = find_dimension_scale(base, path, axis);
    if (scale)
        return basename(scale);
    if (axis > 0 || !ht_hdf5_attribute_equals(open_object(base, path), "CLASS", "DIMENSION_SCALE"))
        return nullptr;
    if (!json_object_get(tree->scale_paths, path))
        json_object_set_new_nocheck(tree->scale_paths, path, json_string_nocheck(basename(path)));
    return json_string_value(json_object_get(tree->scale_paths, path));
}

static json_t *read_value(struct ht_tree *tree, const char *path, const char *attribute,
                          struct ht_error *err)
{
    if (attribute)
        return ht_hdf5_read_json_attribute(open_object(tree, path), attribute);
    const struct small_array array = {(struct ht_hdf5_tree *)tree, path, err};
    const struct ht_hdf5_values values = open_small_array(&array);
    json_t *list = values.type < 0 ? nullptr : ht_hdf5_read_json(&values);
    ht_hdf5_close(values.type);
    return list;
}

void ht_hdf5_tree_open(struct ht_hdf5_tree *tree, hid_t object, size_t memory_bytes)
{
    char *file_name = ht_hdf5_get_file_name(object);
    *tree = (struct ht_hdf5_tree){.tree = {file_name ? file_name : "", json_object(), get_node,
                                           list_children, list_attributes, read_text, read_numbers,
                                           find_dimension_scale, get_dimension_name, read_value,
                                           ht_hdf5_lock, ht_hdf5_unlock},
                                  .file = H5Iget_file_id(object),
                                  .access = ht_hdf5_create_dataset_access(object),
                                  .file_name = file_name,
                                  .memory_bytes = memory_bytes,
                                  .open_object = H5I_INVALID_HID,
                                  .attribute_names = json_object(),
                                  .scale_paths = json_object()};
}

void ht_hdf5_tree_close(struct ht_hdf5_tree *tree)
{
    json_decref(tree->scale_paths);
    json_decref(tree->attribute_names);
    json_decref(tree->tree.cache);
    ht_hdf5_close(tree->open_object);
    ht_hdf5_close(tree->access);
    ht_hdf5_close(tree->file);
    free(tree->open_path);
    free(tree->file_name);
}

/* `path` with its first soft link replaced by the target, for the caller to free; nullptr if it has
 * none. */
static char *expand_soft_link(hid_t file, const char *path)
{
    char *expanded = nullptr;
    for (const char *end = path; !expanded && *end;) {
        end += 1 + strcspn(end + 1, "/");
        char *prefix = strndup(path, (size_t)(end - path)), *target = nullptr, *relative;
        H5L_info_t link;
        if (prefix && H5Lget_info(file, prefix, &link, H5P_DEFAULT) >= 0 &&
            link.type == H5L_TYPE_SOFT)
            target = calloc(link.u.val_size + 1, 1);
        if (target && H5Lget_val(file, prefix, target, link.u.val_size, H5P_DEFAULT) >= 0 &&
            asprintf(&relative, "%s%s%s", *target == '/' ? "" : "../", target, end) >= 0) {
            expanded = ht_join_path(prefix, relative);
            free(relative);
        }
        free(target);
        free(prefix);
    }
    return expanded;
}

/* For the caller to free; nullptr if `path` has no soft link. */
static char *resolve_soft_links(hid_t file, const char *path)
{
    char *resolved = nullptr, *next;
    for (int i = 0;
         i < MAX_SOFT_LINKS && (next = expand_soft_link(file, resolved ? resolved : path)); i++) {
        free(resolved);
        resolved = next;
    }
    return resolved;
}

/* An NXdata group that links to frames in another file still gives their axes. A dataset with
 * coordinates or a palette of its own refers to those in its own file. */
static bool is_described_by_link(struct ht_hdf5_tree *tree, const char *path, hid_t dataset)
{
    char *group = ht_join_path(path, "..");
    const bool is_nexus = group &&
                          ht_hdf5_has_attribute(open_object(&tree->tree, group), "NX_class") &&
                          !ht_hdf5_is_in_same_file(tree->open_object, dataset) &&
                          !ht_hdf5_has_attribute(dataset, "PALETTE");
    json_t *coordinates = is_nexus ? ht_hdf5_find_coordinates(dataset) : nullptr;
    const bool is_described = coordinates && json_object_size(coordinates) == 0;
    json_decref(coordinates);
    free(group);
    return is_described;
}

int ht_hdf5_read_metadata(struct ht_hdf5_tree *tree, const char *path,
                          const struct ht_hdf5_dataset *dataset, const char *label,
                          const struct ht_read_options *options, struct ht_metadata *metadata,
                          struct ht_error *err)
{
    char *own_path = ht_hdf5_find_own_path(dataset->id);
    if (!own_path)
        return ht_fail(err, HT_FAILED, "cannot open %s: %s", label, ht_hdf5_get_error_message());
    struct ht_hdf5_tree linked_tree, *own_tree = tree;
    if (!ht_hdf5_is_in_same_file(tree->file, dataset->id)) {
        own_tree = &linked_tree;
        ht_hdf5_tree_open(own_tree, dataset->id, tree->memory_bytes);
    }
    char *target_path = resolve_soft_links(own_tree->file, own_path);
    const hid_t type = H5Dget_type(dataset->id);
    struct ht_stored_array array = {.label = label,
                                    .dtype = dataset->dtype,
                                    .is_boolean = ht_hdf5_is_boolean_type(type),
                                    .is_enumeration = H5Tget_class(type) == H5T_ENUM,
                                    .has_explicit_fill = dataset->has_explicit_fill,
                                    .fill = ht_element_load(dataset->dtype, &dataset->fill_element),
                                    .location_count = 1,
                                    .locations = {{&own_tree->tree, own_path}}};
    ht_hdf5_close(type);
    if (target_path)
        array.locations[array.location_count++] =
            (struct ht_tree_location){&own_tree->tree, target_path};
    if (own_tree != tree || strcmp(own_path, path) != 0)
        array.locations[array.location_count++] = (struct ht_tree_location){&tree->tree, path};
    if (own_tree != tree && is_described_by_link(tree, path, dataset->id)) {
        array.locations[array.location_count - 1] = array.locations[0];
        array.locations[0] = (struct ht_tree_location){&tree->tree, path};
    }
    const int status = ht_read_metadata(&array, options, metadata, err);
    if (own_tree != tree)
        ht_hdf5_tree_close(own_tree);
    free(target_path);
    free(own_path);
    return status;
}

/* NeXus: the scaling and axes of NXdata, and the pixel masks of NXdetector. Either kind of group
 * may link to the array from elsewhere, so the file is searched for them. */
#include <string.h>

#include "io/conventions/reading.h"

/* The search of a file that need not be NeXus ends after MAX_FILE_LINKS, which takes milliseconds.
 * The array's own entry is always searched in full. */
enum { MAX_FILE_LINKS = 1000, MAX_GROUP_DEPTH = 8 };

struct search {
    struct ht_reading reading;
    json_t *groups;  /* path -> {"is_detector", and "children" if they may scale or mask arrays} */
    json_t *visited; /* the set of node identities */
    size_t remaining_links;
};

static const char *get_child_path(struct ht_reading *reading, const char *group, const char *name)
{
    return ht_format_string(reading, "%s/%s", group[1] ? group : "", name);
}

static bool has_class(struct ht_reading *reading, const char *node, const char *pattern)
{
    return ht_name_matches(ht_read_text(reading, node, "NX_class"), pattern);
}

bool ht_is_pixel_mask_name(const char *name)
{
    const size_t length = strlen("pixel_mask");
    return strncasecmp(name, "pixel_mask", length) == 0 &&
           name[length + strspn(name + length, "_0123456789")] == '\0';
}

static bool is_scaling_field(const char *name)
{
    return ht_name_matches(name, "*scaling_factor|*scale_factor|*offset");
}

static bool has_scaling_field(json_t *children)
{
    const char *name;
    json_t *unused;
    json_object_foreach (children, name, unused)
        if (is_scaling_field(name))
            return true;
    return false;
}

static void search_group(struct search *search, const char *path, int depth)
{
    struct ht_reading *reading = &search->reading;
    const struct ht_tree_node node = ht_inspect_node(reading, path);
    const char *identity =
        ht_format_string(reading, "%llx/%llx", (unsigned long long)node.identity[0],
                         (unsigned long long)node.identity[1]);
    if (node.kind != HT_TREE_GROUP || json_object_get(search->visited, identity))
        return;
    json_object_set(search->visited, identity, json_null());
    const char *class = ht_read_text(reading, path, "NX_class");
    const bool is_detector = ht_name_matches(class, "NXdetector");
    const bool is_data = ht_name_matches(class, "NXdata");
    json_t *children = reading->tree->list_children(
        reading->tree, path, is_detector || is_data ? SIZE_MAX : search->remaining_links);
    search->remaining_links -= ht_min_size(json_object_size(children), search->remaining_links);
    if (is_detector || is_data)
        json_object_set_new_nocheck(
            search->groups, path,
            json_pack("{sb sO*}", "is_detector", is_detector, "children",
                      is_detector || has_scaling_field(children) ? children : nullptr));
    /* Links elsewhere lead to frames, which may lie in thousands of files. */
    const bool follows_links = ht_name_matches(class, "NXentry|NXsubentry|NXinstrument");
    const char *name;
    json_t *is_group;
    json_object_foreach (children, name, is_group)
        if ((json_is_true(is_group) || (json_is_null(is_group) && follows_links)) &&
            depth < MAX_GROUP_DEPTH)
            search_group(search, get_child_path(reading, path, name), depth + 1);
    json_decref(children);
}

/* Adds to `groups` those below `root`, searching once for all arrays of the file. False if the
 * search ended at `max_links`. Damage to a group that may be unrelated is no error. */
static bool add_groups(struct ht_reading *reading, const char *root, size_t max_links,
                       json_t *groups)
{
    const char *key = ht_format_string(reading, "NeXus%s", root);
    if (!json_object_get(reading->tree->cache, key)) {
        struct ht_error ignored = {};
        struct search search = {*reading, json_object(), json_object(), max_links};
        search.reading.err = &ignored;
        search.reading.pool = json_array();
        search_group(&search, root, 0);
        json_object_set_new_nocheck(reading->tree->cache, key,
                                    json_pack("[ob]", search.groups, search.remaining_links > 0));
        json_decref(search.visited);
        json_decref(search.reading.pool);
    }
    const json_t *result = json_object_get(reading->tree->cache, key);
    if (json_object_update(groups, json_array_get(result, 0)) != 0)
        (void)ht_fail_out_of_memory(reading->err);
    return json_is_true(json_array_get(result, 1));
}

static const char *get_entry_path(struct ht_reading *reading)
{
    return ht_format_string(reading, "%.*s", (int)strcspn(reading->path + 1, "/") + 1,
                            reading->path);
}

/* For the caller to release. */
static json_t *find_groups(struct ht_reading *reading)
{
    json_t *groups = json_object();
    const bool is_nexus =
        has_class(reading, get_entry_path(reading), "*") || has_class(reading, "..", "*");
    if (reading->metadata->is_netcdf && !is_nexus)
        return groups;
    if (!add_groups(reading, "/", MAX_FILE_LINKS, groups) && is_nexus)
        add_groups(reading, get_entry_path(reading), SIZE_MAX, groups);
    return groups;
}

static bool links_to_array(struct ht_reading *reading, const char *group, const char *name)
{
    const struct ht_tree_node array = ht_inspect_node(reading, ".");
    const struct ht_tree_node node = ht_inspect_node(reading, get_child_path(reading, group, name));
    return node.kind == HT_TREE_ARRAY &&
           memcmp(node.identity, array.identity, sizeof node.identity) == 0;
}

static bool is_axis(struct ht_reading *reading, const char *group, const char *name)
{
    json_t *axes = ht_split_text(reading, ht_read_text(reading, group, "axes"), " \n,:[]"), *axis;
    size_t index;
    json_array_foreach (axes, index, axis)
        if (strcmp(json_string_value(axis), name) == 0)
            return true;
    return false;
}

/* The path of NAME_SUFFIX, or else of the deprecated SUFFIX, which scales only the signal. */
static const char *find_scaling_field(struct ht_reading *reading, const char *group,
                                      json_t *children, const char *name, const char *suffix)
{
    const char *field = ht_format_string(reading, "%s_%s", name, suffix);
    if (!json_object_get(children, field))
        field = nullptr;
    const char *signal = ht_read_text(reading, group, "signal");
    const bool is_signal = signal ? strcmp(signal, name) == 0 : !is_axis(reading, group, name);
    if (!field && is_signal && json_object_get(children, suffix) && !is_scaling_field(name))
        field = suffix;
    /* A scan may be taken along a motor named "offset". */
    return field && !is_axis(reading, group, field) ? get_child_path(reading, group, field)
                                                    : nullptr;
}

static bool read_scaling(struct ht_reading *reading, const char *group, json_t *children)
{
    bool is_found = false;
    const char *name;
    json_t *unused;
    json_object_foreach (children, name, unused) {
        const char *scale_path =
            find_scaling_field(reading, group, children, name, "scaling_factor");
        if (!scale_path) /* ignoring this spelling would apply the offset alone */
            scale_path = find_scaling_field(reading, group, children, name, "scale_factor");
        const char *offset_path = find_scaling_field(reading, group, children, name, "offset");
        if ((!scale_path && !offset_path) || !links_to_array(reading, group, name))
            continue;
        const double scale = scale_path ? ht_read_coefficient(reading, scale_path, nullptr, 1) : 1;
        const double offset =
            offset_path ? ht_read_coefficient(reading, offset_path, nullptr, 0) : 0;
        ht_set_packing(reading, scale, offset * scale, scale_path ? scale_path : offset_path);
        is_found = true;
    }
    return is_found;
}

/* An output takes only the axes of the array's own group. */
static void read_axes(struct ht_reading *reading, const char *group)
{
    const bool is_own_group = strcmp(group, "..") == 0;
    struct ht_metadata *metadata = reading->metadata;
    const char *text = ht_read_text(reading, group, "axes");
    json_t *names =
        ht_split_text(reading, text ? text : ht_read_text(reading, ".", "axes"), " \n,:[]");
    if (json_array_size(names) != (size_t)metadata->rank)
        return;
    ht_name_dimensions(reading, names);
    for (int axis = 0; axis < metadata->rank; axis++) {
        const char *name = json_string_value(json_array_get(names, (size_t)axis));
        const char *path = ht_resolve_node(reading, get_child_path(reading, group, name));
        if (ht_inspect_node(reading, path).kind != HT_TREE_ARRAY)
            continue;
        if (is_own_group)
            ht_add_georeferencing(reading, path);
        ht_set_coordinate(reading, &metadata->dimensions[axis], path);
        for (int i = 0; i < 2; i++) {
            const char *field =
                ht_format_string(reading, "%s_%s", path, i ? "offset" : "scaling_factor");
            if (is_own_group)
                ht_add_georeferencing(reading, field);
            ht_add_grid_values(reading, field, nullptr);
        }
    }
}

/* A detector's frames have the axes of the first NXdata group of their entry that plots them. */
static bool is_plotted_by(struct ht_reading *reading, const char *group)
{
    const char *signal = ht_is_path_within(group, get_entry_path(reading))
                             ? ht_read_text(reading, group, "signal")
                             : nullptr;
    return signal && links_to_array(reading, group, signal);
}

bool ht_read_nxdata(struct ht_reading *reading)
{
    bool applies = has_class(reading, "..", "NXdata");
    bool needs_axes = has_class(reading, "..", "NXdetector") &&
                      strcmp(reading->path, reading->metadata->path) == 0;
    if (applies)
        read_axes(reading, "..");
    json_t *groups = find_groups(reading), *group;
    const char *path;
    json_object_foreach (groups, path, group) {
        if (json_is_true(json_object_get(group, "is_detector")))
            continue;
        applies |= read_scaling(reading, path, json_object_get(group, "children"));
        if (needs_axes && is_plotted_by(reading, path)) {
            read_axes(reading, path);
            needs_axes = false;
        }
    }
    json_decref(groups);
    return applies;
}

/* True if the mask has the shape of a frame or of the stack, apart from leading sizes of 1. */
static bool has_mask_shape(const struct ht_metadata *metadata, const struct ht_tree_node *mask)
{
    bool matches = mask->rank >= 2 || (mask->rank == 1 && metadata->rank <= 2);
    for (int mask_axis = 0; mask_axis < mask->rank; mask_axis++) {
        const int64_t size = mask->dims[mask_axis];
        const int axis = mask_axis + metadata->rank - mask->rank;
        const bool is_shared = axis >= 0 && axis < HT_MAX_RANK;
        matches &= size == (is_shared ? metadata->dimensions[axis].size : 1) ||
                   (size == 1 && mask_axis < mask->rank - 2);
    }
    return matches;
}

static bool add_pixel_mask(struct ht_reading *reading, const char *path, bool is_required)
{
    struct ht_metadata *metadata = reading->metadata;
    const struct ht_tree_node mask = ht_inspect_node(reading, path);
    struct ht_number_list numbers;
    if (mask.kind == HT_TREE_ARRAY && has_mask_shape(metadata, &mask)) {
        json_t *entry =
            json_pack("[oo]", json_string_nocheck(reading->tree->file), json_string_nocheck(path));
        bool is_new = true;
        for (size_t i = 0; i < json_array_size(metadata->pixel_masks); i++)
            is_new &= !json_equal(json_array_get(metadata->pixel_masks, i), entry);
        if (is_new && json_array_append(metadata->pixel_masks, entry) != 0)
            (void)ht_fail_out_of_memory(reading->err);
        json_decref(entry);
        return true;
    }
    /* Some writers store a single 0 for "no mask". */
    if (is_required && !(ht_read_numbers(reading, path, nullptr, &numbers) && numbers.count <= 1 &&
                         (numbers.count == 0 || numbers.values[0] == 0)))
        ht_record_error(reading->err, HT_FAILED,
                        "%s: its mask %s %s; give --nodata none to filter without masks",
                        reading->array->label, path,
                        mask.kind == HT_TREE_ARRAY
                            ? "has the shape of neither a frame nor the stack"
                            : "cannot be opened as a dataset");
    return false;
}

static bool add_pixel_masks(struct ht_reading *reading, const char *detector, json_t *children,
                            bool is_required)
{
    bool is_found = false;
    const char *name;
    json_t *unused;
    if (reading->options->ignores_file_nodata)
        return false;
    json_object_foreach (children, name, unused)
        if (ht_is_pixel_mask_name(name))
            is_found |=
                add_pixel_mask(reading, get_child_path(reading, detector, name), is_required);
    /* Where Eiger detectors keep it. */
    return is_found ||
           add_pixel_mask(reading, get_child_path(reading, detector, "detectorSpecific/pixel_mask"),
                          false);
}

/* In NXmx, and in the master file of an Eiger, the detector need not link to its frames. */
static bool is_unlinked_frame_stack(struct ht_reading *reading)
{
    const char *name = basename(reading->path);
    if (!has_class(reading, "..", "NXdata"))
        return false;
    return ht_name_matches(name, "data_0*") ||
           (ht_name_matches(name, "data") &&
            ht_name_matches(ht_read_text(reading, "../../definition", nullptr), "NXmx"));
}

bool ht_read_nxdetector(struct ht_reading *reading)
{
    json_t *groups = find_groups(reading), *group, *unlinked_children = nullptr;
    const char *path, *unlinked = nullptr;
    int entry_detector_count = 0;
    bool applies = false;
    json_object_foreach (groups, path, group) {
        json_t *children = json_object_get(group, "children");
        if (!json_is_true(json_object_get(group, "is_detector")))
            continue;
        const bool is_in_entry = ht_is_path_within(path, get_entry_path(reading));
        entry_detector_count += is_in_entry;
        if (!json_object_get(children, "data") && is_in_entry) {
            unlinked = path;
            unlinked_children = children;
        } else if (links_to_array(reading, path, "data")) {
            add_pixel_masks(reading, path, children, true);
            applies = true;
        }
    }
    if (unlinked && entry_detector_count == 1 && is_unlinked_frame_stack(reading))
        applies |= add_pixel_masks(reading, unlinked, unlinked_children, false);
    json_decref(groups);
    return applies;
}

#include "io/hdf5/write/references.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/names.h"
#include "io/hdf5/base/catalog.h"
#include "io/hdf5/write/attributes.h"

/* What happens to a name that does not resolve in the input either. Outside netCDF it may be
 * ordinary text, and CF allows the terms and measures of a variable to be in another file. */
enum unresolved { KEEP, DROP, DROP_IN_NETCDF };

/* The attributes of a dataset that list other datasets. Keys are as in "area: cell_area". */
static const struct name_list {
    const char *attribute;
    enum unresolved unresolved;
    bool has_keys;
} name_lists[] = {
    {"coordinates", DROP_IN_NETCDF, false},
    {"bounds", DROP_IN_NETCDF, false},
    {"climatology", DROP_IN_NETCDF, false},
    {"grid_mapping", DROP_IN_NETCDF, false},
    {"geometry", DROP_IN_NETCDF, false},
    {"mesh", DROP_IN_NETCDF, false},
    {"ancillary_variables", DROP, false},
    {"cell_measures", KEEP, true},
    {"formula_terms", KEEP, true},
    {"axes", KEEP, false},
    {"depends_on", KEEP, false},
    {"target", KEEP, false},
    {"uncertainties", KEEP, false},
};

/* CF searches the groups above only for a name without a slash. */
static bool resolves_to(const struct ht_object_pair *pair, const char *name, const char *path)
{
    char *group = ht_join_path(pair->output_path, "..");
    char *resolved = !strchr(name, '/')
                         ? ht_hdf5_resolve_name(pair->output, pair->output_path, name)
                     : group ? ht_join_path(group, name)
                             : nullptr;
    free(group);
    const bool is_equal = resolved && strcmp(resolved, path) == 0;
    free(resolved);
    return is_equal;
}

/* Returns what replaces `name` in the output, or nullptr to remove it. */
static const char *translate_name(const struct ht_object_pair *pair, enum unresolved unresolved,
                                  const char *name)
{
    char *input_path = ht_hdf5_resolve_name(pair->plan->input_file, pair->input_path, name);
    if (!input_path)
        return unresolved == DROP ||
                       (unresolved == DROP_IN_NETCDF && pair->plan->metadata->is_netcdf)
                   ? nullptr
                   : name;
    const char *path = json_string_value(json_object_get(pair->plan->datasets, input_path));
    const bool is_variable = json_object_get(pair->plan->spec->derivation.variables, input_path);
    free(input_path);
    if (!path && is_variable)
        return name;
    if (!path || resolves_to(pair, name, path))
        return path ? name : nullptr;
    return *name != '/' && resolves_to(pair, basename(path), path) ? basename(path) : path;
}

/* Prints `text` with translated names. A key or separator stays with the name after it. */
static void print_name_list(const struct ht_object_pair *pair, const struct name_list *list,
                            char *text, FILE *stream)
{
    static const char separators[] = " \t\n,:";
    const char *prefix = text;
    for (char *name = text; *(name += strspn(name, separators));) {
        char *end = name + strcspn(name, separators);
        const char separator = *end;
        if (!list->has_keys || separator != ':') {
            *end = '\0';
            const char *translated = translate_name(pair, list->unresolved, name);
            if (ftell(stream) == 0 && prefix != text)
                prefix += strspn(prefix + 1, separators) + 1;
            if (translated)
                fprintf(stream, "%.*s%s", (int)(name - prefix), prefix, translated);
            *end = separator;
            prefix = end;
        }
        name = end;
    }
    if (ftell(stream) > 0)
        fputs(prefix, stream);
}

/* Writes `new_text` in the form of the input's attribute, or nothing if it is empty. */
static bool write_changed_text(const struct ht_object_pair *pair, const char *name,
                               const char *text, const char *new_text)
{
    if (strcmp(text, new_text) == 0)
        return ht_hdf5_copy_attribute(pair->input, pair->output, name, false);
    const bool is_fixed = ht_hdf5_get_attribute_form(pair->input, name).is_fixed_string;
    return !*new_text || ht_hdf5_write_text_attribute(pair->output, name, new_text, is_fixed);
}

static bool copy_name_list(const struct ht_object_pair *pair, const struct name_list *list,
                           char *text)
{
    char *new_text = nullptr;
    size_t length;
    FILE *stream = open_memstream(&new_text, &length);
    if (!stream)
        return false;
    print_name_list(pair, list, text, stream);
    const bool succeeded =
        fclose(stream) == 0 && write_changed_text(pair, list->attribute, text, new_text);
    free(new_text);
    return succeeded;
}

static bool has_link(hid_t group, const char *name, size_t length)
{
    char *link = strndup(name, length);
    const bool exists = link && H5Lexists(group, link, H5P_DEFAULT) > 0;
    free(link);
    return exists;
}

static bool is_member(const char *path, const char *group)
{
    return path[1] && ht_is_path_within(path, group) &&
           ht_hdf5_get_group_length(path) == strlen(group) + (group[1] != '\0');
}

static bool is_in_detector(const struct ht_object_plan *plan)
{
    char *path = ht_join_path(plan->metadata->path, "..");
    const hid_t group = path ? ht_object_plan_open_input(plan, path) : H5I_INVALID_HID;
    const bool is_detector = ht_hdf5_attribute_equals(group, "NX_class", "NXdetector");
    ht_hdf5_close(group);
    free(path);
    return is_detector;
}

/* Returns the name of the copied group within `pair` that leads to the output dataset, or "". A
 * default must lead to an NXdata group, which a detector is not. */
static const char *find_default_group(const struct ht_object_pair *pair)
{
    const char *input_path;
    json_t *value;
    json_object_foreach (pair->plan->groups, input_path, value) {
        const char *path = json_string_value(value);
        if (is_member(path, pair->output_path) && ht_is_path_within(pair->plan->output_path, path))
            return is_in_detector(pair->plan) ? "" : basename(path);
    }
    return "";
}

/* Returns the output's value of a NeXus group's attribute, or "" to remove it. */
static const char *translate_nexus_attribute(const struct ht_object_pair *pair, const char *name,
                                             const char *text)
{
    const char *dataset_name = basename(pair->plan->output_path);
    const bool is_parent = is_member(pair->plan->output_path, pair->output_path);
    if (strcmp(name, "default") == 0)
        return has_link(pair->output, text, strlen(text)) ? text : find_default_group(pair);
    if (strcmp(name, "signal") == 0)
        return is_parent ? dataset_name : "";
    if (strcmp(name, "axes") == 0 || strcmp(name, "default_slice") == 0)
        return is_parent ? text : "";
    return strcmp(name, "auxiliary_signals") == 0 ? "" : text;
}

/* NeXus writes "." for an axis that has no field. */
static bool copy_nexus_axes(const struct ht_object_pair *pair, char *text)
{
    const char *names[H5S_MAX_RANK];
    const struct ht_derivation *derivation = &pair->plan->spec->derivation;
    hsize_t count = 0;
    bool is_changed = false;
    char *name;
    for (int axis = 0; axis < H5S_MAX_RANK && (name = strtok_r(text, "\n:,[]", &text)); axis++) {
        if (derivation->changes_grid && derivation->axes[axis].output_axis < 0) {
            is_changed = true;
            continue;
        }
        name += strspn(name, " ");
        const bool is_absent =
            strcmp(name, ".") != 0 && !has_link(pair->output, name, strlen(name));
        names[count++] = is_absent ? "." : name;
        is_changed |= is_absent;
    }
    if (!is_changed)
        return ht_hdf5_copy_attribute(pair->input, pair->output, "axes", false);
    const hid_t type = H5Tcopy(H5T_C_S1), space = H5Screate_simple(1, &count, nullptr);
    const bool succeeded =
        H5Tset_size(type, H5T_VARIABLE) >= 0 && H5Tset_cset(type, H5T_CSET_UTF8) >= 0 &&
        ht_hdf5_write_attribute(pair->output, "axes", type, space, (const void *)names);
    ht_hdf5_close(space);
    ht_hdf5_close(type);
    return succeeded;
}

static bool copy_nexus_attribute(const struct ht_object_pair *pair, const char *name, char *text)
{
    const char *new_text = translate_nexus_attribute(pair, name, text);
    return *new_text && strcmp(name, "axes") == 0 ? copy_nexus_axes(pair, text)
                                                  : write_changed_text(pair, name, text, new_text);
}

/* Some writers omit NX_class, but name a member as the group's signal or default. */
static bool is_nexus_group(hid_t group)
{
    static const char *const attributes[] = {"signal", "default"};
    bool is_nexus = ht_hdf5_has_attribute(group, "NX_class");
    for (int i = 0; !is_nexus && i < HT_COUNT(attributes); i++) {
        char *member = ht_hdf5_read_text_attribute(group, attributes[i]);
        is_nexus = member && has_link(group, member, strlen(member));
        free(member);
    }
    return is_nexus;
}

static bool is_index_of_absent_axis(const struct ht_object_pair *pair, const char *name)
{
    const char *suffix = strrchr(name, '_');
    return suffix && strcmp(suffix, "_indices") == 0 &&
           !has_link(pair->output, name, (size_t)(suffix - name));
}

bool ht_hdf5_copy_attribute_with_names(const struct ht_object_pair *pair, const char *name)
{
    const bool is_dataset = H5Iget_type(pair->input) == H5I_DATASET;
    const bool is_nexus = !is_dataset && is_nexus_group(pair->input);
    const struct name_list *list = nullptr;
    /* xarray lists at the root the coordinates that no variable names. */
    const bool has_lists = is_dataset || (!pair->input_path[1] && strcmp(name, "coordinates") == 0);
    for (int i = 0; has_lists && i < HT_COUNT(name_lists); i++)
        if (strcmp(name, name_lists[i].attribute) == 0)
            list = &name_lists[i];
    if (is_nexus && is_index_of_absent_axis(pair, name))
        return true;
    char *text = list || is_nexus ? ht_hdf5_read_text_attribute(pair->input, name) : nullptr;
    const bool succeeded = !text  ? ht_hdf5_copy_attribute(pair->input, pair->output, name, false)
                           : list ? copy_name_list(pair, list, text)
                                  : copy_nexus_attribute(pair, name, text);
    free(text);
    return succeeded;
}

struct scale_attachment {
    const json_t *scales;           /* maps addresses in the input to output paths */
    const char *path;               /* of the dataset in the output */
    const struct ht_axis_map *maps; /* nullptr unless it has other axes than in the input */
    hid_t file;
    bool has_failed;
};

/* A reference that dangles in the input is omitted. */
static void attach_scale(void *user, int axis, hobj_ref_t address)
{
    struct scale_attachment *attachment = user;
    const char *path = json_string_value(
        json_object_get(attachment->scales, ht_hdf5_format_address(address).text));
    axis = attachment->maps ? attachment->maps[axis].output_axis : axis;
    if (!path || axis < 0 || strcmp(path, attachment->path) == 0)
        return;
    const hid_t dataset = H5Dopen2(attachment->file, attachment->path, H5P_DEFAULT);
    const hid_t scale = H5Dopen2(attachment->file, path, H5P_DEFAULT);
    attachment->has_failed |= !ht_hdf5_attach_scale(dataset, scale, axis);
    attachment->has_failed |= !ht_hdf5_close(scale);
    attachment->has_failed |= !ht_hdf5_close(dataset);
}

/* The first pass maps the datasets' addresses, and the second attaches their scales. */
static bool attach_scales(const struct ht_object_plan *plan, hid_t file)
{
    json_t *scales = json_object(), *output_path;
    struct scale_attachment attachment = {.scales = scales, .file = file, .has_failed = !scales};
    const char *input_path;
    for (int pass = 0; pass < 2; pass++)
        json_object_foreach (plan->datasets, input_path, output_path) {
            const hid_t dataset = ht_object_plan_open_input(plan, input_path);
            hobj_ref_t address = 0;
            attachment.path = json_string_value(output_path);
            attachment.maps =
                plan->spec->derivation.changes_grid && strcmp(input_path, plan->metadata->path) == 0
                    ? plan->spec->derivation.axes
                    : nullptr;
            if (ht_hdf5_is_in_same_file(plan->input_file, dataset))
                H5Rcreate(&address, dataset, ".", H5R_OBJECT, -1);
            if (address && pass == 0)
                attachment.has_failed |=
                    json_object_set(scales, ht_hdf5_format_address(address).text, output_path) != 0;
            else if (address)
                ht_hdf5_visit_scales(dataset, attach_scale, &attachment);
            ht_hdf5_close(dataset);
        }
    json_decref(scales);
    return !attachment.has_failed;
}

static bool attach_palettes(const struct ht_object_plan *plan, hid_t file, hid_t dataset)
{
    json_t *palettes = ht_object_plan_list_palettes(plan), *palette;
    hobj_ref_t *references = calloc(json_array_size(palettes) + 1, sizeof *references);
    bool succeeded = references;
    hsize_t count = 0;
    size_t index;
    json_array_foreach (palettes, index, palette) {
        const char *path =
            json_string_value(json_object_get(plan->datasets, json_string_value(palette)));
        if (succeeded && path)
            succeeded = H5Rcreate(&references[count++], file, path, H5R_OBJECT, -1) >= 0;
    }
    if (succeeded && count > 0) {
        const bool is_vector = ht_hdf5_get_attribute_form(plan->input, "PALETTE").is_vector;
        const hid_t space = H5Screate_simple(is_vector, &count, nullptr);
        succeeded = ht_hdf5_write_attribute(dataset, "PALETTE", H5T_STD_REF_OBJ, space, references);
        ht_hdf5_close(space);
    }
    free(references);
    json_decref(palettes);
    return succeeded;
}

bool ht_hdf5_attach_references(const struct ht_object_plan *plan, hid_t file, hid_t dataset)
{
    return attach_scales(plan, file) && attach_palettes(plan, file, dataset);
}

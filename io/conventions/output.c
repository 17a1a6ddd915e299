#include "io/conventions/output.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "io/conventions/table.h"
#include "io/format.h"
#include "io/util/number_text.h"
#include "io/util/text.h"

enum scope { ARRAY = 1, ANCESTORS = 2, OTHER_OBJECTS = 4 };
enum condition {
    ALWAYS,
    VALUES_CHANGE,
    UNITS_CHANGE,
    QUANTITY_CHANGES,
    NAME_CHANGES,
    CATEGORIES_CHANGE,
    GRID_CHANGES,
    RANK_CHANGES,
    METHODS_CHANGE
};

/* Attributes that describe only the input, besides those that its reading consumed. */
static const struct {
    const char *pattern;
    unsigned scopes;
    enum condition condition;
} stale_attributes[] = {
    /* Storage */
    {"@(fill|missing|data_ignore|nodata|null|bad)_value?(s)|nodata", ARRAY | ANCESTORS, ALWAYS},
    {"image_bytes_per_pixel", ANCESTORS, ALWAYS},
    {"scale_factor|add_offset|_Unsigned|_ChunkSizes|least_significant_digit|_Quantize*|"
     "quantization|quantization_nsb|quantization_nsd",
     ARRAY, ALWAYS},
    {"valid_@(range|min|max|minimum|maximum)", ARRAY | ANCESTORS, ALWAYS},
    /* Statistics */
    {"@(unpacked_valid|actual|data|value|image_minmax)_range", ARRAY | ANCESTORS, VALUES_CHANGE},
    {"?(v|actual|data|value|pixel)_@(min|max)?(imum)", ARRAY | ANCESTORS, VALUES_CHANGE},
    {"?(data|pixel)_@(mean|median|variance|std|stdev|std_dev|standard_deviation)",
     ARRAY | ANCESTORS, VALUES_CHANGE},
    {"?(stat|data)_@(min|max|mean|median)@(val|*value)|statistics*|checksum", ARRAY | ANCESTORS,
     VALUES_CHANGE},
    {"range|histogram*|percent*qf", ARRAY, VALUES_CHANGE},
    /* Provenance */
    {"halotile_*|MATLAB_*", ARRAY | ANCESTORS | OTHER_OBJECTS, ALWAYS},
    /* Readers of the classic model fail if dimensions that the array does not use are absent. */
    {"_nc3_strict", ANCESTORS, ALWAYS},
    /* The quantity */
    {"units|unit", ARRAY, UNITS_CHANGE},
    {"standard_name", ARRAY, QUANTITY_CHANGES},
    {"flag_values|flag_masks|flag_meanings", ARRAY, CATEGORIES_CHANGE},
    {"long_name", ARRAY, NAME_CHANGES},
    {"cell_methods", ARRAY, METHODS_CHANGE},
    /* The grid */
    {"geospatial_@(lat|lon|vertical)_@(min|max|resolution)|geospatial_bounds*|"
     "@(north|south|east|west)ernmost_*|time_coverage_@(start|end|duration|resolution)",
     ARRAY | ANCESTORS, GRID_CHANGES},
    {"spatial_resolution|@(lat|long)itude_step|element_size_um|@(pixel|voxel)_size*|transform|res",
     ARRAY | ANCESTORS, GRID_CHANGES},
    {"DIMENSION_LABELS|DimensionNames|_Netcdf4Coordinates|CLASS|IMAGE_*|INTERLACE_MODE|axes|"
     "interpretation",
     ARRAY, RANK_CHANGES},
    {"*_indices|default_slice", ANCESTORS, RANK_CHANGES},
};

/* Without a _FillValue, netCDF readers mask their own default, which may be a valid result. */
bool ht_output_get_fill_value(const struct ht_output_spec *spec, void *element)
{
    ht_element_store(spec->dtype,
                     spec->has_fill || ht_dtype_is_integer(spec->dtype)
                         ? spec->fill
                         : (union ht_value){.real = NAN},
                     element);
    bool has_missing = spec->input_count > 0 && spec->inputs[0]->metadata.is_netcdf;
    for (int i = 0; i < spec->input_count; i++)
        has_missing |= spec->inputs[i]->metadata.marks_missing;
    return spec->has_fill || (has_missing && !ht_dtype_is_integer(spec->dtype));
}

enum ht_dtype ht_output_get_stored_dtype(const struct ht_output_spec *spec)
{
    const struct ht_metadata *input = spec->input_count ? &spec->inputs[0]->metadata : nullptr;
    return spec->dtype +
           (input && input->needs_signed_storage && spec->dtype == input->encoding.dtype);
}

bool ht_output_has_categories(const struct ht_output_spec *spec)
{
    const struct ht_metadata *input = &spec->inputs[0]->metadata;
    const struct ht_value_encoding *encoding = &input->encoding;
    return spec->keeps_categories && input->has_categories && spec->is_packed == encoding->packed &&
           (!spec->is_packed ||
            (spec->scale == encoding->scale && spec->offset == encoding->offset));
}

int ht_output_check_dtype(const struct ht_output_spec *spec, struct ht_error *err)
{
    const struct ht_metadata *input = spec->input_count ? &spec->inputs[0]->metadata : nullptr;
    const bool is_netcdf = ht_is_netcdf_name(spec->file) ||
                           (input && input->is_netcdf && input->encoding.dtype != HT_F16);
    if (spec->dtype != HT_F16 || !is_netcdf)
        return HT_OK;
    return ht_fail(err, HT_USAGE,
                   "%s would be a netCDF file, and netCDF has no float16; use --dtype float32, or "
                   "--dtype int16 with --pack",
                   spec->file);
}

static bool is_condition_met(const struct ht_output_spec *spec, enum condition condition)
{
    switch (condition) {
    case VALUES_CHANGE:
        return !spec->derivation.keeps_encoding || spec->derivation.changes_grid;
    case NAME_CHANGES:
        return spec->derivation.changes_quantity;
    case GRID_CHANGES:
        return spec->derivation.changes_grid;
    case RANK_CHANGES:
        return spec->layout.rank != spec->inputs[0]->metadata.rank;
    case METHODS_CHANGE:
        return spec->derivation.cell_methods != nullptr;
    case UNITS_CHANGE:
        return !spec->keeps_units;
    case QUANTITY_CHANGES:
        return !spec->keeps_standard_name;
    case CATEGORIES_CHANGE:
        return !ht_output_has_categories(spec);
    default:
        return true;
    }
}

/* The convention's attributes for the value encoding, if they belong on the object at `path`. */
static const struct ht_encoding_attributes *
find_encoding_attributes(const struct ht_metadata *input, const char *path)
{
    const struct ht_convention *convention = ht_find_convention(input->convention);
    if (!convention)
        return nullptr;
    const char *group = convention->encoding.group;
    return (group ? strcmp(basename(path), group) : strcmp(path, input->path)) == 0
               ? &convention->encoding
               : nullptr;
}

/* Returns the end of the text. */
static char *append_number(char *text, const char *prefix, double number)
{
    return stpcpy(stpcpy(text, prefix), ht_format_number(number).text);
}

struct ht_attribute_value ht_format_geotransform(const struct ht_geotransform *geotransform)
{
    struct ht_attribute_value value = {};
    char *end = value.text;
    for (int i = 0; i < HT_COUNT(geotransform->t); i++)
        end = append_number(end, i ? " " : "", geotransform->t[i]);
    return value;
}

/* NaN is the marker that matches no element. */
static enum ht_attribute_action compute_value(const struct ht_output_spec *spec,
                                              enum ht_encoding_role role,
                                              struct ht_attribute_value *value)
{
    const double scale = spec->is_packed ? spec->scale : 1;
    const double offset = spec->is_packed ? spec->offset : 0;
    const bool has_fill = spec->has_fill && ht_dtype_is_integer(spec->dtype);
    const double numbers[] = {
        [HT_ROLE_SCALE] = scale,
        [HT_ROLE_DIVISOR] = 1 / scale,
        [HT_ROLE_OFFSET] = offset,
        [HT_ROLE_NODATA] = has_fill ? (double)ht_value_to_number(spec->dtype, spec->fill) : NAN,
        [HT_ROLE_UNUSED_MARKER] = NAN};
    *value = (struct ht_attribute_value){.number = numbers[role]};
    if (role == HT_ROLE_FORMULA)
        append_number(append_number(value->text, "GEO=", scale), "*PV+", offset);
    return role == HT_ROLE_DIVISOR && offset != 0 ? HT_ATTRIBUTE_DROP : HT_ATTRIBUTE_REPLACE;
}

enum ht_attribute_action ht_output_select_attribute(const struct ht_output_spec *spec,
                                                    const char *path, const char *name,
                                                    struct ht_attribute_value *value)
{
    const struct ht_metadata *input = &spec->inputs[0]->metadata;
    const struct ht_encoding_attributes *encoding = find_encoding_attributes(input, path);
    for (int role = 0; encoding && role < HT_ROLE_COUNT; role++)
        if (encoding->patterns[role] && ht_name_matches(name, encoding->patterns[role]))
            return role == HT_ROLE_UNUSED_MARKER && spec->derivation.keeps_encoding &&
                           json_object_get(json_object_get(input->consumed_attributes, path), name)
                       ? HT_ATTRIBUTE_COPY
                       : compute_value(spec, role, value);
    if (json_object_get(json_object_get(input->consumed_attributes, path), name))
        return HT_ATTRIBUTE_DROP;
    const enum scope scope = strcmp(path, input->path) == 0         ? ARRAY
                             : ht_is_path_within(input->path, path) ? ANCESTORS
                                                                    : OTHER_OBJECTS;
    for (int i = 0; i < HT_COUNT(stale_attributes); i++)
        if (stale_attributes[i].scopes & scope &&
            ht_name_matches(name, stale_attributes[i].pattern))
            return is_condition_met(spec, stale_attributes[i].condition) ? HT_ATTRIBUTE_DROP
                                                                         : HT_ATTRIBUTE_COPY;
    return HT_ATTRIBUTE_COPY;
}

/* Attributes are inherited from outer groups, so only the innermost one needs them. */
const char *ht_output_get_required_attribute(const struct ht_output_spec *spec, const char *path,
                                             int index)
{
    const struct ht_metadata *input = &spec->inputs[0]->metadata;
    const char *other;
    json_t *unused;
    json_object_foreach (input->georeferencing, other, unused)
        if (strlen(other) > strlen(path) && strcmp(basename(other), basename(path)) == 0)
            return nullptr;
    const struct ht_encoding_attributes *encoding = find_encoding_attributes(input, path);
    for (int role = 0; encoding && encoding->are_required && role < HT_ROLE_COUNT; role++)
        if (encoding->patterns[role] && index-- == 0)
            return encoding->patterns[role];
    return nullptr;
}

static json_t *list_values(const struct ht_value_encoding *encoding, const union ht_value *values,
                           int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        const long double number = ht_value_to_number(encoding->dtype, values[i]);
        json_t *value = ht_dtype_is_integer(encoding->dtype) || !isfinite(number)
                            ? ht_json_from_number(number)
                            : json_real((double)number);
        if (count == 1) {
            json_decref(list);
            return value;
        }
        json_array_append_new(list, value);
    }
    return list;
}

/* States every marker in CF's terms, and the range in stored values, whatever the input's form. */
static void add_markers(const struct ht_metadata *input, json_t *attributes)
{
    const struct ht_value_encoding *encoding = &input->encoding;
    const json_t *consumed = json_object_get(input->consumed_attributes, input->path);
    const union ht_value range[] = {encoding->valid_min, encoding->valid_max};
    const int count = encoding->nodata_count;
    if (count > 1 || (count == 1 && json_object_get(consumed, "missing_value")))
        json_object_set_new(
            attributes, "missing_value",
            list_values(encoding, encoding->nodata_values + (count > 1), count - (count > 1)));
    if (encoding->has_range && json_object_get(consumed, "valid_range")) {
        json_object_set_new(attributes, "valid_range", list_values(encoding, range, 2));
        return;
    }
    for (int i = 0; encoding->has_range && i < 2; i++)
        if (isfinite(ht_value_to_number(encoding->dtype, range[i])))
            json_object_set_new(attributes, i ? "valid_max" : "valid_min",
                                list_values(encoding, &range[i], 1));
}

json_t *ht_output_create_attributes(const struct ht_output_spec *spec)
{
    const struct ht_derivation *derivation = &spec->derivation;
    json_t *attributes = json_object();
    if (derivation->units)
        json_object_set_new(attributes, "units", ht_json_from_text(derivation->units));
    if (derivation->cell_methods && *derivation->cell_methods)
        json_object_set_new(attributes, "cell_methods",
                            ht_json_from_text(derivation->cell_methods));
    if (derivation->keeps_encoding)
        add_markers(&spec->inputs[0]->metadata, attributes);
    return attributes;
}

char *ht_output_extend_history(const char *earlier, const char *line)
{
    const time_t now = time(nullptr);
    struct tm utc;
    char timestamp[32], *text;
    strftime(timestamp, sizeof timestamp, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));
    earlier = earlier ? earlier : "";
    const char *newline = *earlier && earlier[strlen(earlier) - 1] != '\n' ? "\n" : "";
    return asprintf(&text, "%s%s%s %s", earlier, newline, timestamp, line) < 0 ? nullptr : text;
}

int ht_output_find_input_axis(const struct ht_output_spec *spec, int output_axis)
{
    if (spec->input_count == 0 || !spec->derivation.changes_grid)
        return spec->input_count ? output_axis : -1;
    int axis = spec->inputs[0]->metadata.rank - 1;
    while (axis >= 0 && spec->derivation.axes[axis].output_axis != output_axis)
        axis--;
    return axis;
}

bool ht_output_changes_axis(const struct ht_output_spec *spec, int input_axis)
{
    if (!spec->derivation.changes_grid || input_axis < 0)
        return false;
    const struct ht_axis_map *map = &spec->derivation.axes[input_axis];
    return map->output_axis < 0 || map->step > 1 ||
           map->end - map->start != spec->inputs[0]->metadata.dimensions[input_axis].size;
}

bool ht_output_keeps_georeferencing(const struct ht_output_spec *spec, const char *path)
{
    const struct ht_metadata *input = &spec->inputs[0]->metadata;
    const struct ht_convention *convention = ht_find_convention(input->convention);
    if (!convention || !convention->positions || !ht_name_matches(path, convention->positions))
        return true;
    return !ht_output_changes_axis(spec, input->spatial_axes[0]) &&
           !ht_output_changes_axis(spec, input->spatial_axes[1]);
}

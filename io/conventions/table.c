/* The table of conventions, and the order in which an array is interpreted. */
#include "io/conventions/table.h"

#include <stdio.h>
#include <string.h>

static bool is_netcdf_variable(struct ht_reading *reading)
{
    return reading->metadata->is_netcdf;
}

/* Every row that identifies an array applies, and the first names the reading. */
static const struct ht_convention conventions[] = {
    {.name = "odim",
     .signatures = {{"/", "Conventions", "ODIM_H5*"}, {"/what", "version", "H5rad*"}},
     .read = ht_read_odim,
     .ignores_fill_property = true,
     .georeferencing = {"what", "where", "how"},
     .positions = "*/where",
     .encoding = {.group = "what",
                  .are_required = true,
                  .patterns = {[HT_ROLE_SCALE] = "gain",
                               [HT_ROLE_OFFSET] = "offset",
                               [HT_ROLE_NODATA] = "nodata",
                               [HT_ROLE_UNUSED_MARKER] = "undetect"}}},
    {.name = "knmi",
     .signatures = {{"/overview", "hdftag_version_number"}},
     .read = ht_read_knmi,
     .ignores_fill_property = true,
     .georeferencing = {"/overview", "/geographic", "calibration"},
     .positions = "/geographic",
     .encoding = {.group = "calibration",
                  .patterns = {[HT_ROLE_FORMULA] = "calibration*formulas",
                               [HT_ROLE_NODATA] =
                                   "calibration_missing_data|calibration_out_of_image"}}},
    {.name = "bag",
     .signatures = {{"/BAG_root", "Bag Version"}},
     .read = ht_read_bag,
     .georeferencing = {"/BAG_root/metadata"},
     .positions = "/BAG_root/metadata"},
    {.name = "neon",
     .signatures = {{.value = "/*/Reflectance/Reflectance_Data"}},
     .read = ht_read_neon,
     .formula = HT_FORMULA_DIVISOR,
     .georeferencing = {"Metadata/Coordinate_System", "Metadata/Spectral_Data"},
     .positions = "*/Coordinate_System",
     .encoding.patterns = {[HT_ROLE_DIVISOR] = "Scale_Factor",
                           [HT_ROLE_NODATA] = "Data_Ignore_Value"}},
    {.name = "modis",
     .signatures = {{"/", "Slope_and_Offset_Usage*"}},
     .formula = HT_FORMULA_OFFSET_FIRST},
    {.name = "hdf-eos5",
     .signatures = {{"/HDFEOS INFORMATION/StructMetadata.0"}},
     .read = ht_read_hdf_eos,
     .formula = HT_FORMULA_MULTIPLIER,
     .georeferencing = {"/HDFEOS INFORMATION", "/HDFEOS/ADDITIONAL", "Geolocation Fields"},
     .positions = "/HDFEOS INFORMATION",
     .encoding.patterns = {[HT_ROLE_SCALE] = "ScaleFactor",
                           [HT_ROLE_OFFSET] = "Offset",
                           [HT_ROLE_NODATA] = "MissingValue"}},
    {.name = "nxdata", .read = ht_read_nxdata},
    {.name = "nxdetector", .read = ht_read_nxdetector},
    {.name = "image", .signatures = {{".", "CLASS", "IMAGE"}}, .read = ht_read_image},
    {.name = "netcdf", .read = is_netcdf_variable, .ignores_fill_property = true},
    {.name = "hdf5"},
};

const struct ht_read_options ht_cf_read_options = {.convention = HT_CONVENTION_CF};

const struct ht_convention *ht_find_convention(const char *name)
{
    for (int i = 0; name && i < HT_COUNT(conventions); i++)
        if (strcmp(conventions[i].name, name) == 0)
            return &conventions[i];
    return nullptr;
}

int ht_check_convention_name(const char *name, struct ht_error *err)
{
    if (strcmp(name, "auto") == 0 || strcmp(name, HT_CONVENTION_CF) == 0 ||
        ht_find_convention(name))
        return HT_OK;
    char names[HT_COUNT(conventions) * 32] = "auto, " HT_CONVENTION_CF;
    for (int i = 0; i < HT_COUNT(conventions); i++)
        snprintf(names + strlen(names), sizeof names - strlen(names), ", %s", conventions[i].name);
    return ht_fail(err, HT_USAGE, "--convention %s: expected one of %s", name, names);
}

static bool matches_signature(struct ht_reading *reading, const struct ht_signature *signature)
{
    if (!signature->node)
        return signature->value && ht_name_matches(reading->path, signature->value);
    if (!signature->attribute)
        return ht_inspect_node(reading, signature->node).kind != HT_TREE_ABSENT;
    if (!signature->value)
        return ht_find_attribute(reading, signature->node, signature->attribute);
    return ht_name_matches(ht_read_text(reading, signature->node, signature->attribute),
                           signature->value);
}

static bool matches_signatures(struct ht_reading *reading, const struct ht_convention *convention)
{
    const struct ht_signature *signatures = convention->signatures;
    return (!signatures[0].node && !signatures[0].value) ||
           matches_signature(reading, &signatures[0]) || matches_signature(reading, &signatures[1]);
}

static void add_georeferencing(struct ht_reading *reading, const struct ht_convention *convention)
{
    const char *const *names = convention->georeferencing;
    for (int i = 0; i < HT_COUNT(convention->georeferencing) && names[i]; i++) {
        if (names[i][0] == '/') {
            ht_add_georeferencing(reading, names[i]);
            continue;
        }
        for (const char *slash = reading->path; (slash = strchr(slash, '/')); slash++)
            ht_add_georeferencing(reading,
                                  ht_format_string(reading, "%.*s/%s", (int)(slash - reading->path),
                                                   reading->path, names[i]));
    }
}

static void select_location(struct ht_reading *reading, int index)
{
    reading->tree = reading->array->locations[index].tree;
    reading->path = reading->array->locations[index].path;
}

static bool apply_convention(struct ht_reading *reading, const struct ht_convention *convention,
                             bool is_stated)
{
    bool applies = is_stated;
    for (int i = 0; i < reading->array->location_count; i++) {
        select_location(reading, i);
        if ((is_stated || matches_signatures(reading, convention)) &&
            (!convention->read || convention->read(reading))) {
            add_georeferencing(reading, convention);
            applies = true;
        }
    }
    select_location(reading, 0);
    return applies;
}

/* A stated row applies without its signature, and the rows before it do not apply. Returns the
 * rules of those that did, combined. */
static struct ht_convention apply_conventions(struct ht_reading *reading)
{
    const struct ht_convention *stated = ht_find_convention(reading->options->convention);
    struct ht_convention combined = {};
    for (const struct ht_convention *convention = stated ? stated : conventions;
         convention < conventions + HT_COUNT(conventions); convention++) {
        if (!apply_convention(reading, convention, convention == stated))
            continue;
        combined.name = combined.name ? combined.name : convention->name;
        combined.formula = combined.formula ? combined.formula : convention->formula;
        combined.ignores_fill_property |= convention->ignores_fill_property;
    }
    return combined;
}

/* Some continuous fields list as flags the codes outside their valid range, such as land in a map
 * of sea ice. */
static bool has_valid_flag_value(struct ht_reading *reading, const char *attribute)
{
    struct ht_number_list flags;
    const struct ht_value_encoding *encoding = &reading->metadata->encoding;
    bool is_valid = !ht_read_numbers(reading, ".", attribute, &flags);
    for (int i = 0; i < flags.count; i++)
        is_valid |= !ht_dtype_can_represent(encoding->dtype, flags.values[i]) ||
                    !ht_is_stored_value_missing(encoding, flags.values[i]);
    return is_valid;
}

static void read_quantity(struct ht_reading *reading)
{
    struct ht_metadata *metadata = reading->metadata;
    const char *flag_values = ht_find_attribute(reading, ".", "flag_values");
    const char *flag_masks = ht_find_attribute(reading, ".", "flag_masks");
    const char *standard_name = ht_read_text(reading, ".", "standard_name");
    if (flag_values && has_valid_flag_value(reading, flag_values))
        metadata->category_attribute = flag_values;
    else if (flag_masks)
        metadata->category_attribute = flag_masks;
    else if (reading->array->is_enumeration && !reading->array->is_boolean)
        metadata->category_attribute = "an enum type";
    if (ht_name_matches(standard_name, "*_from_direction|*_to_direction"))
        metadata->angle_attribute = ht_format_string(reading, "standard_name %s", standard_name);
    metadata->has_categories = metadata->category_attribute != nullptr;
    if (reading->options->packing == HT_PACKING_NONE)
        metadata->category_attribute = metadata->angle_attribute = nullptr;
}

static void read_encoding(struct ht_reading *reading, const struct ht_convention *rules)
{
    const struct ht_read_options *options = reading->options;
    struct ht_metadata *metadata = reading->metadata;
    struct ht_value_encoding *encoding = &metadata->encoding;
    ht_read_packing(reading, rules->formula);
    /* A range in unpacked units is converted with the file's packing, if that is known. */
    if (reading->is_packing_unknown)
        ht_apply_packing_option(options, encoding);
    ht_read_valid_range(reading);
    ht_read_other_markers(reading, !rules->ignores_fill_property);
    metadata->is_in_stored_units =
        options->packing == HT_PACKING_NONE &&
        (reading->is_packing_unknown || encoding->scale != 1 || encoding->offset != 0);
    ht_apply_packing_option(options, encoding);
    if (options->packing != HT_PACKING_AUTO)
        metadata->packing_origin = "--packing";
    if (metadata->has_zero_marker)
        metadata->has_zero_marker =
            !options->ignores_file_nodata &&
            !ht_is_stored_value_missing(encoding, metadata->zero_marker) &&
            (double)metadata->zero_marker * encoding->scale + encoding->offset != 0;
    metadata->marks_missing |= encoding->nodata_count > 0 || encoding->has_range ||
                               json_array_size(metadata->pixel_masks) > 0;
}

static int begin_reading(struct ht_reading *reading)
{
    struct ht_metadata *metadata = reading->metadata;
    json_t **objects[] = {&metadata->nodata_origins, &metadata->georeferencing,
                          &metadata->consumed_attributes, &metadata->auxiliary_coordinates,
                          &metadata->grid};
    *metadata = (struct ht_metadata){.pixel_masks = json_array(), .strings = json_array()};
    bool is_allocated = metadata->pixel_masks && metadata->strings;
    for (int i = 0; i < HT_COUNT(objects); i++)
        is_allocated &= (*objects[i] = json_object()) != nullptr;
    reading->pool = metadata->strings;
    select_location(reading, 0);
    metadata->file = ht_format_string(reading, "%s", reading->tree->file);
    metadata->path = ht_format_string(reading, "%s", reading->path);
    return is_allocated ? HT_OK : ht_fail_out_of_memory(reading->err);
}

int ht_read_metadata(const struct ht_stored_array *array, const struct ht_read_options *options,
                     struct ht_metadata *metadata, struct ht_error *err)
{
    struct ht_reading reading = {.array = array,
                                 .options = options,
                                 .metadata = metadata,
                                 .err = err,
                                 .is_cf_only = options->convention &&
                                               strcmp(options->convention, HT_CONVENTION_CF) == 0};
    if (begin_reading(&reading) != HT_OK)
        return ht_get_status(err);
    reading.is_packed_output = ht_has_exact_attribute(&reading, ".", HT_RECIPE_ATTRIBUTE) &&
                               ht_has_exact_attribute(&reading, ".", "scale_factor");
    metadata->keeps_stored_values = options->keeps_stored_values;
    metadata->units = ht_read_text(&reading, ".", "units");
    ht_read_dimensions(&reading);
    ht_resolve_dtype(&reading);
    ht_read_cf_markers(&reading);

    struct ht_convention rules = {.name = HT_CONVENTION_CF, .ignores_fill_property = true};
    if (!reading.is_cf_only) {
        rules = apply_conventions(&reading);
        ht_read_cf_coordinates(&reading);
    }
    metadata->convention = rules.name;
    metadata->format_name = reading.tree->format_name;
    read_encoding(&reading, &rules);
    if (!reading.is_cf_only)
        read_quantity(&reading);
    return ht_select_axes(metadata, options, array->label, err);
}

static bool is_georeferencing_path(const char *path, const struct ht_convention *convention)
{
    const char *const *names = convention->georeferencing;
    for (int i = 0; i < HT_COUNT(convention->georeferencing) && names[i]; i++)
        for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
            if (ht_is_path_within(names[i][0] == '/' ? path : slash + 1, names[i]))
                return true;
    return false;
}

bool ht_is_auxiliary_array(struct ht_tree *tree, const char *path)
{
    struct ht_error ignored = {};
    struct ht_reading reading = {.err = &ignored, .pool = json_array(), .tree = tree, .path = path};
    bool is_auxiliary = ht_name_matches(ht_read_text(&reading, ".", "CLASS"), "PALETTE") ||
                        (ht_is_pixel_mask_name(basename(path)) &&
                         ht_name_matches(ht_read_text(&reading, "..", "NX_class"), "NXdetector"));
    for (int i = 0; i < HT_COUNT(conventions); i++) {
        const struct ht_convention *convention = &conventions[i];
        /* A signature that is the main array's path cannot match another array. */
        is_auxiliary |=
            is_georeferencing_path(path, convention) &&
            (!convention->signatures[0].node || matches_signatures(&reading, convention));
    }
    json_decref(reading.pool);
    return is_auxiliary;
}

#include "io/zarr/ome.h"

#include <math.h>

#include "io/conventions/names.h"
#include "io/util/text.h"

enum { MAX_AXES = 5 };

static const char transformations_key[] = "coordinateTransformations";

/* ---- Reading ---- */

static bool is_known_version(const char *version)
{
    return strncmp(version, "0.", 2) == 0 && version[2] >= '1' && version[2] <= '6' &&
           (version[3] < '0' || version[3] > '9');
}

/* From version 0.6, the axes are those of the coordinate system that the level is mapped to. */
static const json_t *find_axes(const struct ht_zarr_location *location)
{
    const json_t *systems = json_object_get(location->multiscale, "coordinateSystems");
    const json_t *output = json_object_get(
        json_array_get(json_object_get(location->level, transformations_key), 0), "output");
    for (size_t i = 0; i < json_array_size(systems); i++)
        if (!output || ht_json_has_text(json_array_get(systems, i), "name",
                                        ht_zarr_get_extension_name(output)))
            return json_object_get(json_array_get(systems, i), "axes");
    return json_object_get(location->multiscale, "axes");
}

static char find_role(const json_t *axis, const char *name)
{
    const char *type = ht_json_get_text(axis, "type", nullptr);
    if (type ? strcmp(type, "time") == 0 : ht_name_matches(name, "t"))
        return 'T';
    if (type ? strcmp(type, "channel") == 0 : ht_name_matches(name, "c"))
        return 'C';
    return (char)(ht_name_matches(name, "x|y|z") ? *name & ~0x20 : 0);
}

/* Returns the type of a transformation that is not a scale or a translation, or nullptr. */
static const char *apply_transformations(const json_t *list, int rank,
                                         struct ht_dimension *dimensions)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *step = json_array_get(list, i);
        const char *type = ht_json_get_text(step, "type", "");
        const json_t *values = json_object_get(step, type);
        const bool is_scale = strcmp(type, "scale") == 0;
        if (strcmp(type, "sequence") == 0)
            type =
                apply_transformations(json_object_get(step, "transformations"), rank, dimensions);
        if (!type || strcmp(type, "identity") == 0)
            continue;
        if ((!is_scale && strcmp(type, "translation") != 0) ||
            json_array_size(values) != (size_t)rank)
            return type;
        for (int axis = 0; axis < rank; axis++) {
            const json_t *value = json_array_get(values, (size_t)axis);
            const double number = json_number_value(value);
            if (!json_is_number(value))
                return type;
            dimensions[axis].spacing *= is_scale ? number : 1;
            dimensions[axis].origin =
                is_scale ? dimensions[axis].origin * number : dimensions[axis].origin + number;
        }
    }
    return nullptr;
}

static void list_features(const struct ht_zarr_location *location, json_t *features)
{
    if (json_object_get(location->ome, "omero"))
        json_array_append_new(features, json_string("the channel settings of OME-Zarr (omero)"));
    if (json_object_get(location->ome, "image-label"))
        json_array_append_new(features, json_string("the label colours of OME-Zarr"));
}

int ht_ome_read_dimensions(const struct ht_zarr_location *location, int rank, const char *label,
                           struct ht_dimension *dimensions, json_t *features, struct ht_error *err)
{
    const char *version = ht_json_get_text(
        location->ome, "version", ht_json_get_text(location->multiscale, "version", "0.4"));
    if (!is_known_version(version))
        return ht_fail(err, HT_FAILED, "%s is OME-Zarr %s; halotile reads versions up to 0.6",
                       label, version);
    const json_t *axes = find_axes(location);
    if (axes && json_array_size(axes) != (size_t)rank)
        return ht_fail(err, HT_FAILED, "%s has %d axes, but its OME-Zarr metadata lists %zu", label,
                       rank, json_array_size(axes));
    const json_t *own = json_object_get(location->level, transformations_key);
    for (int axis = 0; axis < rank; axis++) {
        const json_t *entry = json_array_get(axes, (size_t)axis);
        const char *name =
            entry ? ht_zarr_get_extension_name(entry) : ht_ome_get_default_name(rank, axis);
        const char role = find_role(entry, name);
        dimensions[axis] = (struct ht_dimension){.name = name,
                                                 .role = role,
                                                 .spacing = own && role != 'C',
                                                 .units = ht_json_get_text(entry, "unit", nullptr)};
    }
    /* From version 0.6, the image's own transformations lead to other coordinate systems. */
    const json_t *shared = json_object_get(location->multiscale, transformations_key);
    const char *unknown = apply_transformations(own, rank, dimensions);
    if (!unknown && !json_object_get(location->multiscale, "coordinateSystems"))
        unknown = apply_transformations(shared, rank, dimensions);
    if (unknown)
        return ht_fail(err, HT_FAILED,
                       "%s has an OME-Zarr transformation \"%s\" that is not a scale or a "
                       "translation of %d numbers",
                       label, unknown, rank);
    list_features(location, features);
    return HT_OK;
}

/* ---- Writing ---- */

const char *ht_ome_get_default_name(int rank, int axis)
{
    static const char *const names[MAX_AXES] = {"t", "c", "z", "y", "x"};
    return rank > MAX_AXES ? nullptr : names[MAX_AXES - rank + axis];
}

enum axis_type { TIME, CHANNEL, SPACE };

/* An axis without a role is what its name says, or else what its position says. */
static enum axis_type find_axis_type(const struct ht_description *description, int axis)
{
    const struct ht_dimension *dimension = &description->dimensions[axis];
    const int from_end = description->rank - 1 - axis;
    if (dimension->role)
        return dimension->role == 'T' ? TIME : dimension->role == 'C' ? CHANNEL : SPACE;
    if (ht_name_matches(dimension->name, "t|time"))
        return TIME;
    if (ht_name_matches(dimension->name, "c|s|band?(s)|channel?(s)|sample?(s)"))
        return CHANNEL;
    if (from_end < 3)
        return SPACE;
    const bool has_inner_channel = find_axis_type(description, axis + 1) == CHANNEL;
    return has_inner_channel ? TIME : CHANNEL;
}

bool ht_ome_has_valid_axes(const struct ht_description *description)
{
    int counts[SPACE + 1] = {};
    bool is_ordered = true;
    for (int axis = 0; axis < description->rank; axis++) {
        counts[find_axis_type(description, axis)]++;
        is_ordered &=
            axis == 0 || find_axis_type(description, axis - 1) <= find_axis_type(description, axis);
    }
    return is_ordered && counts[TIME] <= 1 && counts[CHANNEL] <= 1 && counts[SPACE] >= 2 &&
           counts[SPACE] <= 3;
}

/* OME-Zarr spells units out, in the singular. Symbols differ by case. */
static const char *spell_units(const char *units)
{
    static const char *const spellings[][2] = {
        {"Å", "angstrom"},    {"pm", "picometer"},   {"nm", "nanometer"},   {"um", "micrometer"},
        {"µm", "micrometer"}, {"μm", "micrometer"},  {"mm", "millimeter"},  {"cm", "centimeter"},
        {"m", "meter"},       {"km", "kilometer"},   {"in", "inch"},        {"ft", "foot"},
        {"ns", "nanosecond"}, {"us", "microsecond"}, {"µs", "microsecond"}, {"ms", "millisecond"},
        {"s", "second"},      {"sec", "second"},     {"min", "minute"},     {"h", "hour"},
        {"d", "day"}};
    for (int i = 0; i < HT_COUNT(spellings); i++)
        if (strcmp(units, spellings[i][0]) == 0)
            return spellings[i][1];
    return ht_name_matches(units, "micron?(s)|micromet@(er|re)?(s)") ? "micrometer"
           : ht_name_matches(units, "met@(er|re)?(s)")               ? "meter"
           : ht_name_matches(units, "*since*")                       ? nullptr
                                                                     : units;
}

static json_t *describe_axes(const struct ht_description *description)
{
    static const char *const types[] = {[TIME] = "time", [CHANNEL] = "channel", [SPACE] = "space"};
    json_t *axes = json_array();
    for (int axis = 0; axis < description->rank; axis++) {
        const struct ht_dimension *dimension = &description->dimensions[axis];
        const char *units =
            dimension->units && dimension->spacing != 0 ? spell_units(dimension->units) : nullptr;
        json_array_append_new(axes,
                              json_pack("{so ss so*}", "name", ht_json_from_text(dimension->name),
                                        "type", types[find_axis_type(description, axis)], "unit",
                                        units ? ht_json_from_text(units) : nullptr));
    }
    return axes;
}

/* Positions are those of centres, so halving an axis also moves its first element. */
static json_t *describe_transformations(const struct ht_description *description, int level)
{
    json_t *scale = json_array(), *translation = json_array();
    bool is_translated = false;
    for (int axis = 0; axis < description->rank; axis++) {
        const struct ht_dimension *dimension = &description->dimensions[axis];
        const double factor = axis >= description->rank - 2 ? ldexp(1, level) : 1;
        const bool is_known = isnormal(dimension->spacing) && isfinite(dimension->origin);
        const double spacing = is_known ? dimension->spacing : 1;
        const double origin = (is_known ? dimension->origin : 0) + (factor - 1) / 2 * spacing;
        json_array_append_new(scale, json_real(spacing * factor));
        json_array_append_new(translation, json_real(origin));
        is_translated |= origin != 0;
    }
    json_t *list = json_pack("[{ss so} {ss so}]", "type", "scale", "scale", scale, "type",
                             "translation", "translation", translation);
    if (!is_translated)
        json_array_remove(list, 1);
    return list;
}

json_t *ht_ome_describe_multiscale(const struct ht_description *description, const json_t *paths,
                                   int zarr_version)
{
    json_t *levels = json_array();
    for (size_t level = 0; level < json_array_size(paths); level++)
        json_array_append_new(levels, json_pack("{sO so}", "path", json_array_get(paths, level),
                                                transformations_key,
                                                describe_transformations(description, (int)level)));
    return json_pack("{ss* so so}", "version", zarr_version == 2 ? "0.4" : nullptr, "axes",
                     describe_axes(description), "datasets", levels);
}

/* Each channel must have a display window, so a stale one becomes the output's range. */
json_t *ht_ome_derive_omero(const json_t *omero, const struct ht_description *description,
                            const double range[2])
{
    int64_t channel_count = 1;
    for (int axis = 0; axis < description->rank; axis++)
        if (description->dimensions[axis].role == 'C')
            channel_count = description->dimensions[axis].size;
    const struct ht_derivation *derivation = &description->spec->derivation;
    if (json_array_size(json_object_get(omero, "channels")) != (size_t)channel_count)
        return nullptr;
    json_t *derived = json_deep_copy(omero);
    for (size_t i = 0; !derivation->keeps_encoding && i < (size_t)channel_count; i++) {
        const double min = range ? range[0] : 0, max = range ? range[1] : 1;
        json_object_set_new(
            json_array_get(json_object_get(derived, "channels"), i), "window",
            json_pack("{sf sf sf sf}", "min", min, "max", max, "start", min, "end", max));
    }
    if (derivation->changes_grid) {
        json_object_del(json_object_get(derived, "rdefs"), "defaultT");
        json_object_del(json_object_get(derived, "rdefs"), "defaultZ");
    }
    return derived;
}

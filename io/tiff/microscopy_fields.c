/* The fields that give an output's axes and voxel sizes to ImageJ, OME readers and tifffile. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/names.h"
#include "io/tiff/fields.h"
#include "io/tiff/units.h"
#include "io/util/number_text.h"
#include "io/util/xml.h"

#define ROLES "TZC"

/* The axis of each of the roles, or -1, and the roles of the page axes in order. */
struct role_map {
    int axes[3];
    char order[HT_MAX_RANK + 1];
};

static char get_role(const struct ht_dimension *dimension)
{
    return dimension->role                                 ? dimension->role
           : ht_name_matches(dimension->name, "t|time")    ? 'T'
           : ht_name_matches(dimension->name, "z")         ? 'Z'
           : ht_name_matches(dimension->name, "c|channel") ? 'C'
                                                           : 0;
}

/* Axes without a role take the free ones. Returns false if there are too few. */
static bool assign_roles(const struct ht_tiff_fields *fields, struct role_map *map)
{
    *map = (struct role_map){{-1, -1, -1}};
    const int count = fields->page_axis_count;
    for (int axis = 0; axis < count; axis++) {
        const char role = get_role(&fields->description.dimensions[axis]);
        if (role && strchr(ROLES, role) && !memchr(map->order, role, (size_t)count))
            map->order[axis] = role;
    }
    for (int axis = count; axis-- > 0;) {
        for (const char *role = "ZTC"; !map->order[axis] && *role; role++)
            if (!memchr(map->order, *role, (size_t)count))
                map->order[axis] = *role;
        if (!map->order[axis])
            return false;
        map->axes[strchr(ROLES, map->order[axis]) - ROLES] = axis;
    }
    return true;
}

/* An absent axis has one element and no spacing. */
static struct ht_dimension get_dimension(const struct ht_tiff_fields *fields, int axis)
{
    return axis < 0 ? (struct ht_dimension){.size = 1} : fields->description.dimensions[axis];
}

/* The nearest fraction of 32-bit integers, from the continued fraction. */
static json_t *create_rational(double value)
{
    double numerators[2] = {0, 1}, denominators[2] = {1, 0};
    /* NOLINTNEXTLINE(bugprone-float-loop-counter): the denominators grow until the loop ends */
    for (double rest = value; isfinite(rest); rest = 1 / (rest - floor(rest))) {
        const double numerator = floor(rest) * numerators[1] + numerators[0];
        const double denominator = floor(rest) * denominators[1] + denominators[0];
        if (fmax(numerator, denominator) > UINT32_MAX)
            break;
        numerators[0] = numerators[1], numerators[1] = numerator;
        denominators[0] = denominators[1], denominators[1] = denominator;
    }
    return denominators[1] > 0 && numerators[1] > 0
               ? json_pack("[ff]", numerators[1], denominators[1])
               : nullptr;
}

static void set_resolution(const struct ht_tiff_fields *fields, double x, double y, int unit)
{
    ht_tiff_set_field(fields->common, TIFFTAG_XRESOLUTION, TIFF_RATIONAL, create_rational(x));
    ht_tiff_set_field(fields->common, TIFFTAG_YRESOLUTION, TIFF_RATIONAL, create_rational(y));
    ht_tiff_set_field(fields->common, TIFFTAG_RESOLUTIONUNIT, TIFF_SHORT, json_integer(unit));
}

/* Returns 0 unless the axis has a spacing in a unit of length. */
static double get_spacing_metres(const struct ht_dimension *dimension)
{
    const struct ht_tiff_unit *unit = ht_tiff_find_unit(dimension->units);
    return unit ? fabs(dimension->spacing) * unit->metres : 0;
}

/* ---- ImageJ ---- */

static void print_unit(FILE *stream, const char *key, const char *units)
{
    const struct ht_tiff_unit *unit = ht_tiff_find_unit(units);
    if (units)
        fprintf(stream, "%s=%.*s\n", key, (int)strcspn(unit ? unit->imagej_name : units, "\r\n"),
                unit ? unit->imagej_name : units);
}

static void print_number(FILE *stream, const char *key, double number)
{
    if (number != 0 && isfinite(number))
        fprintf(stream, "%s=%s\n", key, ht_format_number(number).text);
}

static void print_imagej_positions(FILE *stream, const struct ht_dimension *dimension,
                                   const char *x_units, const char *unit_key,
                                   const char *origin_key)
{
    if (dimension->units && (!x_units || strcmp(dimension->units, x_units) != 0))
        print_unit(stream, unit_key, dimension->units);
    print_number(stream, origin_key, -dimension->origin / dimension->spacing);
}

static char *format_imagej(const struct ht_tiff_fields *fields, const struct role_map *map)
{
    static const char *const count_keys[] = {"frames", "slices", "channels"};
    const json_t *native = json_object_get(fields->native, "imagej");
    const struct ht_dimension *cols = &fields->description.dimensions[fields->description.rank - 1],
                              *rows = cols - 1;
    const struct ht_dimension time = get_dimension(fields, map->axes[0]),
                              z = get_dimension(fields, map->axes[1]);
    char *text = nullptr;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return nullptr;
    fprintf(stream, "ImageJ=1.11a\nimages=%" PRId64 "\n", fields->page_count);
    for (int i = 2; i >= 0; i--)
        if (map->axes[i] >= 0)
            print_number(stream, count_keys[i], (double)get_dimension(fields, map->axes[i]).size);
    for (const char *const *key =
             (const char *const[]){"hyperstack", "mode", "loop", "fps", nullptr};
         *key; key++)
        if (ht_json_get_text(native, *key))
            fprintf(stream, "%s=%s\n", *key, ht_json_get_text(native, *key));
    /* The input's spelling of the unit is kept. */
    const char *stated_unit = ht_json_get_text(native, "unit");
    if (stated_unit && cols->units && strcmp(ht_tiff_normalize_unit(stated_unit), cols->units) == 0)
        fprintf(stream, "unit=%s\n", stated_unit);
    else
        print_unit(stream, "unit", cols->units);
    print_imagej_positions(stream, cols, cols->units, "unit", "xorigin");
    print_imagej_positions(stream, rows, cols->units, "yunit", "yorigin");
    print_imagej_positions(stream, &z, cols->units, "zunit", "zorigin");
    print_number(stream, "spacing", z.spacing);
    print_number(stream, "finterval", time.spacing);
    if (time.units && strcmp(time.units, "second") != 0)
        print_unit(stream, "tunit", time.units);
    if (fields->spec->is_packed)
        fprintf(stream, "cf=0\nc0=%s\nc1=%s\n", ht_format_number(fields->spec->offset).text,
                ht_format_number(fields->spec->scale).text);
    fclose(stream);
    if (cols->spacing != 0 && rows->spacing != 0)
        set_resolution(fields, 1 / fabs(cols->spacing), 1 / fabs(rows->spacing), RESUNIT_NONE);
    return text;
}

/* ---- OME ---- */

static const char *const ome_types[HT_DTYPE_COUNT] = {
    [HT_U8] = "uint8",   [HT_I8] = "int8",   [HT_U16] = "uint16", [HT_I16] = "int16",
    [HT_U32] = "uint32", [HT_I32] = "int32", [HT_F32] = "float",  [HT_F64] = "double"};

static void remove_children(json_t *parent, const char *name, const json_t *kept)
{
    json_t *remaining = json_array(), *child;
    size_t i;
    json_array_foreach (json_object_get(parent, "children"), i, child)
        if (child == kept || !ht_xml_has_name(child, name))
            json_array_append(remaining, child);
    json_object_set_new(parent, "children", remaining);
}

static void set_ome_spacing(json_t *attributes, const char *name,
                            const struct ht_dimension *dimension)
{
    char unit_name[32];
    const struct ht_tiff_unit *unit = ht_tiff_find_unit(dimension->units);
    snprintf(unit_name, sizeof unit_name, "%sUnit", name);
    if (dimension->spacing != 0 && unit && (unit->metres == 0) == (*name == 'T'))
        json_object_update_new(
            attributes, json_pack("{ss ss}", name, ht_format_number(fabs(dimension->spacing)).text,
                                  unit_name, unit->symbol));
}

static json_t *create_pixels_attributes(const struct ht_tiff_fields *fields,
                                        const struct role_map *map)
{
    const struct ht_dimension *cols = &fields->description.dimensions[fields->description.rank - 1],
                              *rows = cols - 1;
    const struct ht_dimension time = get_dimension(fields, map->axes[0]),
                              z = get_dimension(fields, map->axes[1]);
    char order[6] = "XY";
    for (int axis = fields->page_axis_count; axis-- > 0;)
        order[strlen(order)] = map->order[axis];
    for (const char *role = "CZT"; *role; role++)
        if (!strchr(order, *role))
            order[strlen(order)] = *role;
    json_t *attributes = json_pack(
        "{ss ss ss ss ss ss ss ss}", "ID", "Pixels:0", "DimensionOrder", order, "Type",
        ome_types[fields->spec->dtype], "SizeX", ht_format_number(cols->size).text, "SizeY",
        ht_format_number(rows->size).text, "SizeZ", ht_format_number(z.size).text, "SizeT",
        ht_format_number(time.size).text, "SizeC",
        ht_format_number(get_dimension(fields, map->axes[2]).size * fields->samples).text);
    set_ome_spacing(attributes, "PhysicalSizeX", cols);
    set_ome_spacing(attributes, "PhysicalSizeY", rows);
    set_ome_spacing(attributes, "PhysicalSizeZ", &z);
    set_ome_spacing(attributes, "TimeIncrement", &time);
    return attributes;
}

/* The input's channels are kept if there are as many, and its planes if the grid is the same. */
static void rebuild_pixels(const struct ht_tiff_fields *fields, const struct role_map *map,
                           json_t *pixels)
{
    json_t *channels = ht_xml_list_children(pixels, "Channel"),
           *planes = ht_xml_list_children(pixels, "Plane");
    json_t *attributes = create_pixels_attributes(fields, map);
    const int64_t channel_count = get_dimension(fields, map->axes[2]).size;
    const json_t *labels = ht_tiff_find_labels(fields, map->axes[2]);
    const bool keeps_channels =
        fields->keeps_bands && (int64_t)json_array_size(channels) == channel_count;
    /* An axis of one element has no dimension that could carry its spacing. */
    for (const char *const *name =
             (const char *const[]){"PhysicalSizeZ", "PhysicalSizeZUnit", nullptr};
         *name && map->axes[1] < 0 && !fields->spec->derivation.changes_grid; name++)
        json_object_set_new(attributes, *name, json_string(ht_xml_get_attribute(pixels, *name)));
    json_object_set_new(pixels, "attributes", attributes);
    json_object_set_new(pixels, "children", keeps_channels ? json_incref(channels) : json_array());
    json_object_del(pixels, "text");
    for (int64_t i = 0; !keeps_channels && i < channel_count; i++)
        ht_xml_add_element(pixels, "Channel",
                           json_pack("{so ss sO*}", "ID", json_sprintf("Channel:0:%" PRId64, i),
                                     "SamplesPerPixel", ht_format_number(fields->samples).text,
                                     "Name", json_array_get(labels, (size_t)i)));
    ht_xml_add_element(
        pixels, "TiffData",
        json_pack("{ss ss}", "IFD", "0", "PlaneCount", ht_format_number(fields->page_count).text));
    if (!fields->spec->derivation.changes_grid &&
        (int64_t)json_array_size(planes) == fields->page_count)
        json_array_extend(json_object_get(pixels, "children"), planes);
    json_decref(channels);
    json_decref(planes);
}

static char *format_ome(const struct ht_tiff_fields *fields, const struct role_map *map)
{
    json_t *root = json_deep_copy(json_object_get(fields->native, "ome"));
    if (!root) {
        root = ht_xml_add_element(
            nullptr, "OME",
            json_pack("{ss}", "xmlns", "http://www.openmicroscopy.org/Schemas/OME/2016-06"));
        ht_xml_add_element(ht_xml_add_element(root, "Image", json_pack("{ss}", "ID", "Image:0")),
                           "Pixels", nullptr);
    }
    json_t *images = ht_xml_list_children(root, "Image");
    json_t *image = json_array_get(
        images, (size_t)json_integer_value(json_object_get(fields->native, "image_index")));
    if (json_array_size(images) > 1)
        remove_children(root, "Plate", nullptr); /* it refers to the other images */
    remove_children(root, "Image", image);
    json_object_del(json_object_get(root, "attributes"), "UUID");
    rebuild_pixels(fields, map, ht_xml_find_child(image, "Pixels"));
    char *body = ht_xml_format(root), *text = nullptr;
    if (body && asprintf(&text, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>%.*s",
                         (int)strlen(body) - 1, body) < 0)
        text = nullptr;
    free(body);
    json_decref(images);
    json_decref(root);
    return text;
}

/* ---- tifffile ---- */

static char *format_shape(const struct ht_tiff_fields *fields)
{
    json_t *shape = json_array();
    for (int axis = 0; axis < fields->description.rank; axis++)
        json_array_append_new(shape, json_integer(fields->spec->layout.dims[axis]));
    json_t *root = json_pack("{so}", "shape", shape);
    char *text = json_dumps(root, 0);
    json_decref(root);
    return text;
}

void ht_tiff_add_microscopy_fields(struct ht_tiff_fields *fields)
{
    const struct ht_output_spec *spec = fields->spec;
    const struct ht_dimension *cols = &fields->description.dimensions[fields->description.rank - 1],
                              *rows = cols - 1;
    const json_t *resolution = json_object_get(fields->native, "resolution");
    const char *kind = ht_json_get_text(fields->native, "kind");
    const bool has_pixel_size =
        !fields->is_georeferenced && get_spacing_metres(cols) > 0 && get_spacing_metres(rows) > 0;
    if (has_pixel_size)
        set_resolution(fields, 0.01 / get_spacing_metres(cols), 0.01 / get_spacing_metres(rows),
                       RESUNIT_CENTIMETER);
    else if (resolution && !spec->derivation.changes_grid)
        set_resolution(fields, ht_json_get_real_at(resolution, 0),
                       ht_json_get_real_at(resolution, 1), (int)ht_json_get_real_at(resolution, 2));

    struct role_map map;
    const bool is_requested = kind || (has_pixel_size && !fields->native);
    const bool has_roles =
        is_requested && spec->options.format != HT_FORMAT_COG && assign_roles(fields, &map);
    bool is_imagej = has_roles && kind && strcmp(kind, "imagej") == 0;
    for (int axis = 1; is_imagej && axis < fields->page_axis_count; axis++)
        is_imagej = strchr(ROLES, map.order[axis - 1]) < strchr(ROLES, map.order[axis]);
    fields->is_ome = has_roles && !is_imagej && ome_types[spec->dtype];
    if (is_requested && !is_imagej && !fields->is_ome)
        ht_record_omission(&spec->derivation,
                           "the axes and voxel sizes, for ImageJ and OME readers");
    char *text = is_imagej                     ? format_imagej(fields, &map)
                 : fields->is_ome              ? format_ome(fields, &map)
                 : fields->page_axis_count > 0 ? format_shape(fields)
                                               : nullptr;
    ht_tiff_set_field(fields->first, TIFFTAG_IMAGEDESCRIPTION, TIFF_ASCII, json_string(text));
    free(text);
}

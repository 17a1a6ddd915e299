/* HDF-EOS5 grids and swaths, which StructMetadata describes in lines of KEY=VALUE. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/reading.h"

static const char grid_keys[] = "UpperLeftPointMtrs|LowerRightMtrs|Projection|ProjParams|ZoneCode|"
                                "SphereCode|GridOrigin|PixelRegistration";

/* What StructMetadata says of one grid or swath. */
struct structure {
    json_t *dimension_lists; /* field -> the names of its dimensions */
    json_t *dimension_map;   /* data dimension -> geolocation dimension */
    json_t *grid;            /* key -> value */
};

/* The library continues the text in StructMetadata.1 and so on, every 32000 bytes. */
static const char *read_struct_metadata(struct ht_reading *reading)
{
    const char *text = "";
    for (int i = 0;; i++) {
        const char *path = ht_format_string(reading, "/HDFEOS INFORMATION/StructMetadata.%d", i);
        char *part = reading->tree->read_text(reading->tree, path, nullptr, reading->err);
        if (!part)
            return text;
        text = ht_format_string(reading, "%s%s", text, part);
        free(part);
    }
}

/* `name_key` is GridName, SwathName or ZaName. */
static void parse_structure(struct ht_reading *reading, const char *name_key, const char *name,
                            const struct structure *structure)
{
    json_t *lines = ht_split_text(reading, read_struct_metadata(reading), "\r\n\t"), *item;
    const char *field = "", *geolocation_dimension = "";
    bool is_inside = false;
    size_t index;
    json_array_foreach (lines, index, item) {
        const char *line = json_string_value(item), *equals = strchr(line, '=');
        if (!equals)
            continue;
        line += strspn(line, " ");
        const char *key = ht_format_string(reading, "%.*s", (int)(equals - line), line);
        const char *quote = strchr(equals, '"');
        const char *value =
            quote ? ht_format_string(reading, "%.*s", (int)strcspn(quote + 1, "\""), quote + 1)
                  : equals + 1;
        if (ht_name_matches(key, "GridName|SwathName|ZaName|PointName"))
            is_inside = ht_name_matches(key, name_key) && strcmp(value, name) == 0;
        else if (!is_inside)
            continue;
        else if (ht_name_matches(key, "*FieldName"))
            field = value;
        else if (ht_name_matches(key, "DimList"))
            json_object_set_nocheck(structure->dimension_lists, field,
                                    ht_split_text(reading, equals + 1, "(\", )"));
        else if (ht_name_matches(key, "GeoDimension"))
            geolocation_dimension = value;
        else if (ht_name_matches(key, "DataDimension"))
            json_object_set_new_nocheck(structure->dimension_map, value,
                                        json_string_nocheck(geolocation_dimension));
        else if (ht_name_matches(key, grid_keys))
            json_object_set_new_nocheck(structure->grid, key, json_string_nocheck(value));
    }
}

/* Parses each structure once for all its fields. `components` are those of a field's path. */
static struct structure load_structure(struct ht_reading *reading, const json_t *components)
{
    const char *kind = json_string_value(json_array_get(components, 1));
    const char *name = json_string_value(json_array_get(components, 2));
    const char *key = ht_format_string(reading, "StructMetadata/%s/%s", kind, name);
    const bool is_cached = json_object_get(reading->tree->cache, key);
    if (!is_cached)
        json_object_set_new_nocheck(reading->tree->cache, key, json_pack("[{}{}{}]"));
    const json_t *entry = json_object_get(reading->tree->cache, key);
    const struct structure structure = {json_array_get(entry, 0), json_array_get(entry, 1),
                                        json_array_get(entry, 2)};
    if (!is_cached) {
        struct ht_reading parser = *reading;
        parser.pool = json_array();
        parse_structure(&parser,
                        strcmp(kind, "GRIDS") == 0    ? "GridName"
                        : strcmp(kind, "SWATHS") == 0 ? "SwathName"
                                                      : "ZaName",
                        name, &structure);
        json_decref(parser.pool);
    }
    return structure;
}

/* The axis that has the dimension, or one that is mapped to it; else -1. */
static int find_axis(const struct structure *structure, const json_t *names, const char *dimension)
{
    for (size_t axis = 0; axis < json_array_size(names); axis++) {
        const char *name = json_string_value(json_array_get(names, axis));
        const char *mapped = json_string_value(json_object_get(structure->dimension_map, name));
        if (strcmp(name, dimension) == 0 || (mapped && strcmp(mapped, dimension) == 0))
            return (int)axis;
    }
    return -1;
}

static void add_geolocation(struct ht_reading *reading, const char *role, const char *node)
{
    const char *path = ht_resolve_node(reading, node);
    if (ht_is_in_own_file(reading) && ht_inspect_node(reading, path).is_numeric)
        json_object_set_new(reading->metadata->auxiliary_coordinates, role,
                            json_string_nocheck(path));
}

/* An angle is packed as DDDMMMSSS.SS. */
static double unpack_degrees(double packed)
{
    return trunc(packed / 1e6) + trunc(fmod(packed, 1e6) / 1e3) / 60 + fmod(packed, 1e3) / 3600;
}

/* Of a grid of latitudes and longitudes that starts at its upper left corner. */
static void read_geographic_grid(struct ht_reading *reading, const json_t *grid, int y_axis,
                                 int x_axis)
{
    const char *origin = json_string_value(json_object_get(grid, "GridOrigin"));
    double first[2], last[2], steps[2];
    if (!ht_name_matches(json_string_value(json_object_get(grid, "Projection")), "*GCTP_GEO") ||
        (origin && !ht_name_matches(origin, "*_UL")) || y_axis < 0 || x_axis < 0 ||
        ht_extract_numbers(reading, json_string_value(json_object_get(grid, "UpperLeftPointMtrs")),
                           2, first) != 2 ||
        ht_extract_numbers(reading, json_string_value(json_object_get(grid, "LowerRightMtrs")), 2,
                           last) != 2)
        return;
    for (int i = 0; i < 2; i++) {
        first[i] = unpack_degrees(first[i]);
        steps[i] = (unpack_degrees(last[i]) - first[i]) /
                   (double)reading->metadata->dimensions[i ? y_axis : x_axis].size;
    }
    ht_set_geotransform(reading, y_axis, x_axis, first, steps, "EPSG:4326");
}

bool ht_read_hdf_eos(struct ht_reading *reading)
{
    const json_t *components = ht_split_text(reading, reading->path, "/");
    if (!ht_name_matches(reading->path, "/HDFEOS/*") || json_array_size(components) != 5)
        return true;
    const struct structure structure = load_structure(reading, components);
    const char *key;
    json_t *value;
    json_object_foreach (structure.grid, key, value)
        ht_add_grid_text(reading, key, json_string_value(value));
    if (json_object_size(structure.grid) > 0)
        ht_add_grid_text(reading, "GridOrigin", "HE5_HDFE_GD_UL");
    add_geolocation(reading, "Y", "../../Geolocation Fields/Latitude");
    add_geolocation(reading, "X", "../../Geolocation Fields/Longitude");

    json_t *names = json_object_get(structure.dimension_lists, basename(reading->path));
    if (json_array_size(names) != (size_t)reading->metadata->rank)
        return true;
    if (json_array_append(reading->pool, names) == 0)
        ht_name_dimensions(reading, names);
    const int y_axis = find_axis(&structure, names, "YDim"),
              x_axis = find_axis(&structure, names, "XDim");
    ht_set_spatial_axes(reading, y_axis, x_axis, "DimList");
    read_geographic_grid(reading, structure.grid, y_axis, x_axis);
    /* A swath's spatial dimensions are those of its latitudes. */
    const json_t *swath = json_object_get(structure.dimension_lists, "Latitude");
    if (json_array_size(swath) == 2)
        ht_set_spatial_axes(
            reading, find_axis(&structure, names, json_string_value(json_array_get(swath, 0))),
            find_axis(&structure, names, json_string_value(json_array_get(swath, 1))), "DimList");
    return true;
}

/* Raster products: BAG bathymetry, NEON reflectance and HDF5 images. */
#include <string.h>

#include "io/conventions/reading.h"
#include "io/util/text.h"

/* The text from the first tag whose name ends in `tag` to the next; nullptr if there is none. */
static const char *find_xml_element(struct ht_reading *reading, const char *xml, const char *tag)
{
    const char *start = strstr(xml, tag);
    const char *end = start ? strstr(start + 1, tag) : nullptr;
    return end ? ht_format_string(reading, "%.*s", (int)(end - start), start) : nullptr;
}

/* The corner points are the centres of the first and the last element, and rows run north. */
static void read_bag_grid(struct ht_reading *reading, const char *corners, const char *system)
{
    const struct ht_dimension *dimensions = reading->metadata->dimensions;
    double points[4];
    if (reading->metadata->rank != 2 || ht_extract_numbers(reading, corners, 4, points) != 4)
        return;
    const double steps[] = {(points[2] - points[0]) / (double)(dimensions[1].size - 1),
                            (points[3] - points[1]) / (double)(dimensions[0].size - 1)};
    const char *wkt = system ? strstr(system, "PROJCS[") : nullptr;
    wkt = wkt || !system ? wkt : strstr(system, "GEOGCS[");
    wkt = wkt ? ht_format_string(reading, "%.*s", (int)strcspn(wkt, "<"), wkt) : nullptr;
    ht_set_geotransform(reading, 0, 1,
                        (const double[]){points[0] - steps[0] / 2, points[1] - steps[1] / 2}, steps,
                        wkt && !strchr(wkt, '&') ? wkt : nullptr);
}

bool ht_read_bag(struct ht_reading *reading)
{
    ht_add_marker(reading, 1e6, "BAG's nodata value");
    ht_consume_attributes(reading, ".", "Maximum * Value|Minimum * Value");
    /* The rest of the XML holds dates and lineage, which differ between surveys of one grid. */
    const char *xml = ht_read_text(reading, "/BAG_root/metadata", nullptr);
    if (!xml)
        return true;
    const char *corners = find_xml_element(reading, xml, "cornerPoints>");
    ht_add_grid_text(reading, "cornerPoints of /BAG_root/metadata", corners ? corners : xml);
    const char *system = find_xml_element(reading, xml, "referenceSystemInfo>");
    ht_add_grid_text(reading, "referenceSystemInfo of /BAG_root/metadata", system);
    read_bag_grid(reading, corners, system);
    return true;
}

/* ENVI's map info: a column and a row from 1, the position of their corner, and the two steps. */
static void read_neon_grid(struct ht_reading *reading)
{
    static const char code_path[] = "../Metadata/Coordinate_System/EPSG Code";
    const char *text = ht_read_text(reading, "../Metadata/Coordinate_System/Map_Info", nullptr);
    const char *rotation = text ? strcasestr(text, "rotation=") : nullptr;
    struct ht_number_list code;
    double n[6], angle = 0;
    if (rotation)
        ht_parse_number(rotation + strlen("rotation="), &angle);
    if (ht_extract_numbers(reading, text, 6, n) != 6 || angle != 0)
        return;
    const bool has_code = ht_read_numbers(reading, code_path, nullptr, &code) && code.count == 1;
    ht_set_geotransform(
        reading, 0, 1, (const double[]){n[2] - (n[0] - 1) * n[4], n[3] + (n[1] - 1) * n[5]},
        (const double[]){n[4], -n[5]},
        has_code ? ht_format_string(reading, "EPSG:%.0Lf", code.values[0]) : nullptr);
}

bool ht_read_neon(struct ht_reading *reading)
{
    ht_add_grid_values(reading, "../Metadata/Coordinate_System/Map_Info", nullptr);
    ht_add_grid_values(reading, "../Metadata/Coordinate_System/EPSG Code", nullptr);
    if (reading->metadata->rank == 3) {
        ht_name_dimensions(reading, ht_split_text(reading, "y x band", " "));
        ht_set_spatial_axes(reading, 0, 1, "NEON's (y, x, band) order");
        read_neon_grid(reading);
    }
    return true;
}

bool ht_read_image(struct ht_reading *reading)
{
    struct ht_metadata *metadata = reading->metadata;
    /* Radar products attach a palette to measurements, only to display them. */
    if (ht_name_matches(ht_read_text(reading, ".", "IMAGE_SUBCLASS"), "IMAGE_INDEXED") &&
        !reading->is_measurement)
        metadata->category_attribute = "IMAGE_SUBCLASS IMAGE_INDEXED";
    if (metadata->rank != 3)
        return true;
    /* An image of one component has no interlace mode, and may be 1 x height x width. */
    const char *mode = ht_read_text(reading, ".", "INTERLACE_MODE");
    const bool is_planar =
        mode ? ht_name_matches(mode, "INTERLACE_PLANE")
             : metadata->dimensions[0].size == 1 && metadata->dimensions[2].size > 4;
    ht_name_dimensions(reading,
                       ht_split_text(reading, is_planar ? "channel y x" : "y x channel", " "));
    ht_set_spatial_axes(reading, is_planar, is_planar + 1, "INTERLACE_MODE");
    return true;
}

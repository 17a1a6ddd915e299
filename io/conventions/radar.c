/* Weather radar products: ODIM_H5 and KNMI HDF5. */
#include <string.h>

#include "io/conventions/reading.h"
#include "io/util/text.h"

struct attribute {
    const char *node, *name; /* `name` is nullptr if there is none */
};

/* An array inherits from the `what` group of each group above it, and the nearest holds. A quality
 * field does not: those groups describe the data that it rates. */
static struct attribute find_odim_attribute(struct ht_reading *reading, const char *pattern,
                                            bool describes_encoding)
{
    const char *path = reading->path;
    const char *quality = strstr(path, "/quality");
    struct attribute nearest = {};
    for (const char *slash = quality ? quality + 1 : path; (slash = strchr(slash, '/')); slash++) {
        const char *node = ht_format_string(reading, "%.*s/what", (int)(slash - path), path);
        const json_t *names = describes_encoding ? ht_consume_attributes(reading, node, pattern)
                                                 : ht_find_attributes(reading, node, pattern);
        if (names)
            nearest = (struct attribute){node, ht_get_first_name(names)};
    }
    return nearest;
}

static void read_odim_packing(struct ht_reading *reading)
{
    const struct attribute gain = find_odim_attribute(reading, "gain", true);
    const struct attribute offset = find_odim_attribute(reading, "offset", true);
    const struct attribute origin = gain.name ? gain : offset;
    if (origin.name)
        ht_set_packing(reading,
                       gain.name ? ht_read_coefficient(reading, gain.node, gain.name, 1) : 1,
                       offset.name ? ht_read_coefficient(reading, offset.node, offset.name, 0) : 0,
                       ht_describe_attribute(reading, origin.node, origin.name));
}

/* `undetect` marks an element where the radar measured no echo, which in rain is a valid 0. */
static void read_odim_markers(struct ht_reading *reading, bool is_rain)
{
    const struct attribute nodata = find_odim_attribute(reading, "nodata", true);
    const struct attribute undetect = find_odim_attribute(reading, "undetect", true);
    struct ht_number_list numbers;
    ht_read_markers(reading, nodata.node, nodata.name);
    if (is_rain && undetect.name &&
        ht_read_numbers(reading, undetect.node, undetect.name, &numbers) && numbers.count == 1) {
        reading->metadata->has_zero_marker = true;
        reading->metadata->zero_marker = numbers.values[0];
    } else {
        ht_read_markers(reading, undetect.node, undetect.name);
    }
}

bool ht_read_odim(struct ht_reading *reading)
{
    const struct attribute attribute = find_odim_attribute(reading, "quantity", false);
    const char *quantity =
        attribute.name ? ht_read_text(reading, attribute.node, attribute.name) : nullptr;
    reading->is_measurement = true;
    read_odim_packing(reading);
    read_odim_markers(reading, ht_name_matches(quantity, "RATE|ACRR"));
    if (ht_name_matches(quantity, "CLASS"))
        reading->metadata->category_attribute = "quantity CLASS";

    /* The quantity implies the units, which all reflectivities share. `a1gate` is left out of the
     * grid: it says which ray was measured first, and rays are always stored from north. */
    ht_add_grid_text(reading, "units or quantity",
                     ht_name_matches(quantity, "DBZ*|TH|TV") ? "dBZ" : quantity);
    const char *path = reading->path;
    for (int end = (int)strlen(path); end-- > 0;)
        if (path[end] == '/')
            ht_add_grid_values(reading, ht_format_string(reading, "%.*s/where", end, path),
                               "projdef|*_lon|*_lat|*scale|height|elangle|rstart|startaz|stopaz");
    return true;
}

/* Parses "GEO=a*PV+b". Spaces may be anywhere, and either "a*" or "+b" may be absent. */
static bool parse_knmi_formula(const char *formula, double *scale, double *offset)
{
    char text[128] = "";
    size_t length = 0;
    for (; *formula && length + 1 < sizeof text; formula++)
        if (*formula != ' ')
            text[length++] = *formula;
    if (*formula || strncasecmp(text, "GEO=", 4) != 0)
        return false;
    *scale = 1;
    *offset = 0;
    const char *rest = text + 4;
    if (strncasecmp(rest, "PV", 2) != 0) {
        rest = ht_parse_number(rest, scale);
        if (!rest || strncasecmp(rest, "*PV", 3) != 0)
            return false;
        rest++;
    }
    rest += 2;
    if (*rest == '+' || *rest == '-')
        rest = ht_parse_number(rest + (*rest == '+'), offset);
    return rest && *rest == '\0';
}

/* In a volume, scan_Z_data has its own formula, calibration_Z_formulas. */
static const char *get_knmi_formula_name(struct ht_reading *reading)
{
    const char *name = basename(reading->path);
    const int length = (int)strlen(name) - (int)strlen("scan__data");
    if (length > 0 && ht_name_matches(name, "scan_*_data"))
        return ht_format_string(reading, "calibration_%.*s_formulas", length,
                                name + strlen("scan_"));
    return "calibration_formulas";
}

bool ht_read_knmi(struct ht_reading *reading)
{
    static const char *const markers[] = {"calibration_missing_data", "calibration_out_of_image"};
    static const char group[] = "../calibration";
    reading->is_measurement = true;
    for (int i = 0; i < HT_COUNT(markers); i++)
        ht_read_markers(reading, group,
                        ht_get_first_name(ht_consume_attributes(reading, group, markers[i])));

    const char *name =
        ht_get_first_name(ht_consume_attributes(reading, group, get_knmi_formula_name(reading)));
    const char *formula = name ? ht_read_text(reading, group, name) : nullptr;
    double scale, offset;
    if (formula && parse_knmi_formula(formula, &scale, &offset))
        ht_set_packing(reading, scale, offset, ht_describe_attribute(reading, group, name));
    else if (name && !ht_name_matches(ht_read_text(reading, group, "calibration_flag"), "N"))
        ht_reject_packing(reading, ht_describe_attribute(reading, group, name),
                          "is not of the form GEO=a*PV+b");

    ht_add_grid_values(reading, "/geographic", "geo_*");
    ht_add_grid_values(reading, "/geographic/map_projection", "projection_proj4_params");
    ht_add_grid_values(reading, "..", "image_geo_parameter|scan_elevation|scan_range_bin");
    return true;
}

/* CF grid mappings (appendix F of the conventions), to and from a CRS. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/crs/projections.h"

/* The CF attribute of each PROJ parameter whose name does not depend on the projection. */
static const char *const common_parameters[][2] = {{"lat_0", "latitude_of_projection_origin"},
                                                   {"alpha", "azimuth_of_central_line"},
                                                   {"h", "perspective_point_height"},
                                                   {"sweep", "sweep_angle_axis"},
                                                   {"o_lat_p", "grid_north_pole_latitude"},
                                                   {"o_lon_p", "north_pole_grid_longitude"},
                                                   {"x_0", "false_easting"},
                                                   {"y_0", "false_northing"}};

static bool is_projection(const struct ht_projection *projection, const char *name)
{
    return strcmp(projection->name, name) == 0;
}

static double get_number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

/* Does nothing if `from` lacks the member. */
static void copy_member(json_t *to, const char *to_name, const json_t *from, const char *from_name)
{
    json_object_set(to, to_name, json_object_get(from, from_name));
}

static const char *get_scale_attribute(const struct ht_projection *projection)
{
    return is_projection(projection, "tmerc") ? "scale_factor_at_central_meridian"
                                              : "scale_factor_at_projection_origin";
}

static const char *get_longitude_parameter(const struct ht_projection *projection)
{
    return is_projection(projection, "omerc") ? "lonc" : "lon_0";
}

/* PROJ writes transverse Mercator as UTM where it can. */
static void expand_utm_zone(json_t *parameters)
{
    if (json_object_get(parameters, "zone"))
        json_object_update_new(
            parameters, json_pack("{ss sf sf sf sf sf}", "proj", "tmerc", "lat_0", 0.0, "lon_0",
                                  6 * get_number(parameters, "zone") - 183, "k", 0.9996, "x_0", 5e5,
                                  "y_0", json_object_get(parameters, "south") ? 1e7 : 0.0));
}

/* Returns nullptr unless CF's parameters describe the projection exactly. */
static const struct ht_projection *find_cf_projection(const json_t *parameters)
{
    const char *name = json_string_value(json_object_get(parameters, "proj"));
    if (!name || json_object_get(parameters, "axis") || json_object_get(parameters, "no_uoff") ||
        json_object_get(parameters, "nadgrids") ||
        get_number(parameters, "gamma") != get_number(parameters, "alpha") ||
        (strcmp(name, "lcc") == 0 && json_object_get(parameters, "k_0") &&
         get_number(parameters, "k_0") != 1))
        return nullptr;
    const bool is_polar = strcmp(name, "stere") == 0 && fabs(get_number(parameters, "lat_0")) == 90;
    for (auto projection = ht_projections; projection->name; projection++)
        if (projection->cf_name && is_projection(projection, name))
            return projection + is_polar;
    return nullptr;
}

static void set_projection_attributes(json_t *attributes, const struct ht_projection *projection,
                                      json_t *parameters, double unit_metres)
{
    json_object_set_new(attributes, "grid_mapping_name", json_string(projection->cf_name));
    if (is_projection(projection, "geos") && !json_object_get(parameters, "sweep"))
        json_object_set_new(parameters, "sweep", json_string("y"));
    for (int i = 0; i < HT_COUNT(common_parameters); i++) {
        const char *name = common_parameters[i][0];
        if (json_object_get(parameters, name) && strchr("xy", *name))
            json_object_set_new(parameters, name,
                                json_real(get_number(parameters, name) / unit_metres));
        copy_member(attributes, common_parameters[i][1], parameters, name);
    }
    copy_member(attributes, get_scale_attribute(projection), parameters, "k");
    if (projection->cf_longitude)
        copy_member(attributes, projection->cf_longitude, parameters,
                    get_longitude_parameter(projection));
    if (is_projection(projection, "ob_tran"))
        json_object_set_new(attributes, "grid_north_pole_longitude",
                            json_real(remainder(get_number(parameters, "lon_0") - 180, 360)));
    if (json_object_get(parameters, "lat_2"))
        json_object_set_new(
            attributes, "standard_parallel",
            json_pack("[ff]", get_number(parameters, "lat_1"), get_number(parameters, "lat_2")));
    else if (projection->parallel)
        copy_member(attributes, "standard_parallel", parameters, projection->parallel);
}

static void set_grid_mapping(struct ht_proj *proj, PJ *crs, json_t *attributes)
{
    const PJ *horizontal = ht_proj_get_horizontal_crs(proj, crs);
    json_t *parameters = ht_proj_get_parameters(proj, horizontal);
    expand_utm_zone(parameters);
    const struct ht_projection *projection = find_cf_projection(parameters);
    if (projection) {
        struct ht_crs_properties properties;
        double meridian = 0, meridian_radians = 0, inverse_flattening = 0;
        ht_proj_get_properties(proj, crs, &properties);
        set_projection_attributes(attributes, projection, parameters, properties.unit_size);
        proj->ellipsoid_get_parameters(proj->context, HT_PROJ_CALL(proj, get_ellipsoid, horizontal),
                                       nullptr, nullptr, nullptr, &inverse_flattening);
        proj->prime_meridian_get_parameters(proj->context,
                                            HT_PROJ_CALL(proj, get_prime_meridian, horizontal),
                                            &meridian, &meridian_radians, nullptr);
        json_object_update_new(attributes,
                               json_pack("{sf sf sf sf}", "semi_major_axis",
                                         properties.semi_major_metres, "semi_minor_axis",
                                         properties.semi_minor_metres, "inverse_flattening",
                                         inverse_flattening, "longitude_of_prime_meridian",
                                         meridian * meridian_radians * 180 / M_PI));
    }
    json_decref(parameters);
}

int ht_crs_get_cf_attributes(const char *definition, json_t **attributes, struct ht_error *err)
{
    char *wkt;
    *attributes = nullptr;
    if (ht_crs_get_wkt(definition, &wkt, err) != HT_OK)
        return HT_FAILED;
    *attributes = json_pack("{ss ss}", "crs_wkt", wkt, "spatial_ref", wkt);
    free(wkt);
    if (!*attributes)
        return ht_fail(err, HT_FAILED, "the WKT of the coordinate system is not UTF-8");
    /* WKT alone places the grid, so a failure from here on only omits the parameters. */
    struct ht_error ignored = {};
    struct ht_proj *proj = ht_proj_begin(&ignored);
    if (!proj)
        return HT_OK;
    PJ *crs = ht_proj_parse_crs(proj, definition, &ignored);
    if (crs)
        set_grid_mapping(proj, crs, *attributes);
    ht_proj_end(proj);
    return HT_OK;
}

/* A file may store a number as a list of one. */
static json_t *unwrap_numbers(const json_t *attributes)
{
    json_t *result = json_object(), *value;
    const char *name;
    json_object_foreach ((json_t *)attributes, name, value)
        json_object_set(result, name,
                        json_array_size(value) == 1 ? json_array_get(value, 0) : value);
    return result;
}

/* Without an ellipsoid, GDAL and pyproj assume WGS 84. */
static void set_ellipsoid_parameters(json_t *parameters, const json_t *attributes)
{
    const double radius = get_number(attributes, "earth_radius");
    const double major = radius > 0 ? radius : get_number(attributes, "semi_major_axis");
    const double inverse_flattening = get_number(attributes, "inverse_flattening");
    const double minor = get_number(attributes, "semi_minor_axis");
    const bool is_wgs84 = major == 6378137 && fabs(inverse_flattening - 298.257223563) < 1e-8;
    json_object_update_new(parameters,
                           major <= 0 || is_wgs84 ? json_pack("{ss}", "datum", "WGS84")
                           : inverse_flattening > 0
                               ? json_pack("{sf sf}", "a", major, "rf", inverse_flattening)
                           : minor > 0 ? json_pack("{sf sf}", "a", major, "b", minor)
                                       : json_pack("{sf}", "R", major));
    if (get_number(attributes, "longitude_of_prime_meridian") != 0)
        copy_member(parameters, "pm", attributes, "longitude_of_prime_meridian");
    copy_member(parameters, "towgs84", attributes, "towgs84");
}

static json_t *get_projection_parameters(const struct ht_projection *projection,
                                         const json_t *attributes)
{
    json_t *parameters = json_pack("{ss}", "proj", projection->name);
    if (projection->flag)
        json_object_set_new(parameters, projection->flag, json_true());
    for (int i = 0; i < HT_COUNT(common_parameters); i++)
        copy_member(parameters, common_parameters[i][0], attributes, common_parameters[i][1]);
    if (get_number(parameters, "lat_0") == 0)
        json_object_del(parameters, "lat_0");
    copy_member(parameters, "k", attributes, get_scale_attribute(projection));
    /* Files use the names of the central longitude interchangeably. */
    for (auto other = ht_projections; other->name; other++)
        if (projection->cf_longitude && other->cf_longitude)
            copy_member(parameters, get_longitude_parameter(projection), attributes,
                        other->cf_longitude);
    if (projection->cf_longitude)
        copy_member(parameters, get_longitude_parameter(projection), attributes,
                    projection->cf_longitude);
    const json_t *parallels = json_object_get(attributes, "standard_parallel");
    if (projection->parallel && json_is_array(parallels)) {
        json_object_set(parameters, projection->parallel, json_array_get(parallels, 0));
        json_object_set(parameters, "lat_2", json_array_get(parallels, 1));
    } else if (projection->parallel) {
        copy_member(parameters, projection->parallel, attributes, "standard_parallel");
        if (strcmp(projection->parallel, "lat_1") == 0)
            copy_member(parameters, "lat_2", attributes, "standard_parallel");
    }
    if (strcmp(projection->cf_name, "polar_stereographic") == 0 &&
        !json_object_get(parameters, "lat_0"))
        json_object_set_new(parameters, "lat_0",
                            json_real(copysign(90, get_number(parameters, "lat_ts"))));
    const char *fixed_axis = json_string_value(json_object_get(attributes, "fixed_angle_axis"));
    if (fixed_axis)
        json_object_set_new(parameters, "sweep", json_string(*fixed_axis == 'y' ? "x" : "y"));
    if (is_projection(projection, "ob_tran")) {
        json_object_set_new(parameters, "lon_0",
                            json_real(180 + get_number(attributes, "grid_north_pole_longitude")));
        json_object_update_missing_new(parameters, json_pack("{sf}", "o_lon_p", 0.0));
    }
    set_ellipsoid_parameters(parameters, attributes);
    return parameters;
}

static int build_from_parameters(const json_t *attributes, char **definition, struct ht_error *err)
{
    const char *name = json_string_value(json_object_get(attributes, "grid_mapping_name"));
    auto projection = ht_projections;
    while (name && projection->name &&
           !(projection->cf_name && strcmp(projection->cf_name, name) == 0))
        projection++;
    if (!name || !projection->name)
        return HT_OK;
    json_t *parameters = get_projection_parameters(projection, attributes);
    int status = HT_FAILED;
    if (is_projection(projection, "longlat") && json_object_size(parameters) == 2 &&
        json_object_get(parameters, "datum")) {
        *definition = strdup("EPSG:4326");
        status = *definition ? HT_OK : ht_fail_out_of_memory(err);
    } else {
        struct ht_proj *proj = ht_proj_begin(err);
        if (proj) {
            status = ht_proj_format_wkt(proj, ht_proj_create_from_parameters(proj, parameters),
                                        definition, err);
            ht_proj_end(proj);
        }
    }
    json_decref(parameters);
    return status;
}

/* Returns a new reference to the first of the attributes that holds a definition, or nullptr. */
static json_t *find_definition(const json_t *attributes, const char *const *names)
{
    for (; *names; names++) {
        json_t *value = json_object_get(attributes, *names);
        if (json_string_length(value) > 0 && !strchr("0123456789", *json_string_value(value)))
            return json_incref(value);
        const long code = json_is_string(value) ? strtol(json_string_value(value), nullptr, 10)
                                                : lrint(json_number_value(value));
        if (code > 0)
            return json_sprintf("EPSG:%ld", code);
    }
    return nullptr;
}

int ht_crs_from_cf_attributes(const json_t *attributes, char **definition, struct ht_error *err)
{
    static const char *const wkt_names[] = {"crs_wkt", "spatial_ref", "esri_pe_string", nullptr};
    static const char *const other_names[] = {"epsg_code", "EPSG_code",    "epsg",        "proj4",
                                              "proj4text", "proj4_params", "proj4string", nullptr};
    json_t *unwrapped = unwrap_numbers(attributes), *text = find_definition(unwrapped, wkt_names);
    if (!text)
        text = find_definition(unwrapped, other_names);
    *definition = text ? strdup(json_string_value(text)) : nullptr;
    int status = text ? HT_OK : build_from_parameters(unwrapped, definition, err);
    if (text && !*definition)
        status = ht_fail_out_of_memory(err);
    json_decref(text);
    json_decref(unwrapped);
    return status;
}

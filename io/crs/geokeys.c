#include "io/crs/geokeys.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/crs/projections.h"

#define WKT_PREFIX "ESRI PE String = "

enum { METRE = 9001, DEGREE = 9102, LCC_ONE_PARALLEL = 9, POLAR_STEREOGRAPHIC = 15 };

struct code_text {
    char text[16];
};

static struct code_text format_code(int code)
{
    struct code_text result;
    snprintf(result.text, sizeof result.text, "%d", code);
    return result;
}

json_t *ht_geokeys_get(const json_t *keys, int key)
{
    return json_object_get(keys, format_code(key).text);
}

void ht_geokeys_set(json_t *keys, int key, json_t *value)
{
    json_object_set_new(keys, format_code(key).text, value);
}

static double get_number(const json_t *keys, int key)
{
    return json_number_value(ht_geokeys_get(keys, key));
}

/* Returns 0 if the key is absent or user-defined. */
static int get_code(const json_t *keys, int key)
{
    const json_int_t code = json_integer_value(ht_geokeys_get(keys, key));
    return code == HT_USER_DEFINED ? 0 : (int)code;
}

static PJ *look_up(struct ht_proj *proj, const json_t *keys, int key, PJ_CATEGORY category)
{
    const int code = get_code(keys, key);
    return code ? HT_PROJ_CALL(proj, create_from_database, "EPSG", format_code(code).text, category,
                               0, nullptr)
                : nullptr;
}

struct unit {
    const char *name;
    double size;
};

/* The key after `key` holds the size of a user-defined unit. */
static struct unit get_unit(struct ht_proj *proj, const json_t *keys, int key, int default_code)
{
    struct unit unit = {"unknown", get_number(keys, key + 1)};
    const int code = get_code(keys, key);
    if (code || unit.size <= 0)
        proj->uom_get_info_from_database(proj->context, "EPSG",
                                         format_code(code ? code : default_code).text, &unit.name,
                                         &unit.size, nullptr);
    return unit;
}

/* GDAL writes the names of a user-defined CRS as "GCS Name = a|Datum = b|Ellipsoid = c|". */
static const char *get_cited_name(const json_t *keys, const char *label, char name[128])
{
    const char *citation = json_string_value(ht_geokeys_get(keys, HT_KEY_GEOGRAPHIC_CITATION));
    const char *start = citation ? strstr(citation, label) : nullptr;
    start = start ? start + strlen(label) : "unknown";
    snprintf(name, 128, "%.*s", (int)strcspn(start, "|"), start);
    return name;
}

static PJ *build_geographic_crs(struct ht_proj *proj, const json_t *keys)
{
    if (get_code(keys, HT_KEY_GEOGRAPHIC_CRS))
        return look_up(proj, keys, HT_KEY_GEOGRAPHIC_CRS, PJ_CATEGORY_CRS);
    char names[3][128];
    const struct unit unit = get_unit(proj, keys, HT_KEY_ANGULAR_UNIT, DEGREE);
    const char *name = get_cited_name(keys, "GCS Name = ", names[0]);
    PJ *axes = HT_PROJ_CALL(proj, create_ellipsoidal_2D_cs, PJ_ELLPS2D_LATITUDE_LONGITUDE,
                            unit.name, unit.size);
    PJ *datum = look_up(proj, keys, HT_KEY_DATUM, PJ_CATEGORY_DATUM);
    if (datum)
        return HT_PROJ_CALL(proj, create_geographic_crs_from_datum, name, datum, axes);
    double major = get_number(keys, HT_KEY_SEMI_MAJOR_AXIS);
    double inverse_flattening = get_number(keys, HT_KEY_INVERSE_FLATTENING);
    const double minor = get_number(keys, HT_KEY_SEMI_MINOR_AXIS);
    const PJ *ellipsoid = look_up(proj, keys, HT_KEY_ELLIPSOID, PJ_CATEGORY_ELLIPSOID);
    if (ellipsoid)
        proj->ellipsoid_get_parameters(proj->context, ellipsoid, &major, nullptr, nullptr,
                                       &inverse_flattening);
    else if (major <= 0) /* GDAL assumes the same */
        return HT_PROJ_CALL(proj, create, "EPSG:4326");
    else if (inverse_flattening == 0 && minor > 0 && minor != major)
        inverse_flattening = major / (major - minor);
    double meridian = get_number(keys, HT_KEY_PRIME_MERIDIAN_LONGITUDE);
    struct unit meridian_unit = unit;
    const PJ *registered = look_up(proj, keys, HT_KEY_PRIME_MERIDIAN, PJ_CATEGORY_PRIME_MERIDIAN);
    if (registered)
        proj->prime_meridian_get_parameters(proj->context, registered, &meridian,
                                            &meridian_unit.size, &meridian_unit.name);
    return HT_PROJ_CALL(
        proj, create_geographic_crs, name, get_cited_name(keys, "Datum = ", names[1]),
        ellipsoid ? proj->get_name(ellipsoid) : get_cited_name(keys, "Ellipsoid = ", names[2]),
        major, inverse_flattening, meridian == 0 ? "Greenwich" : "unknown", meridian,
        meridian_unit.name, meridian_unit.size, axes);
}

static json_t *get_projection_parameters(const struct ht_projection *projection, const json_t *keys,
                                         double unit_metres)
{
    const struct {
        const char *name;
        int keys[4]; /* writers choose among these freely */
    } sources[] = {
        {"lat_0", {3081, 3085, 3089}},
        {strcmp(projection->name, "omerc") == 0 ? "lonc" : "lon_0", {3095, 3080, 3084, 3088}},
        {"k", {3092, 3093}},
        {"x_0", {3082, 3086, 3090}},
        {"y_0", {3083, 3087, 3091}},
        {projection->parallel, {3078}},
        {"lat_2", {3079}},
        {"alpha", {3094}},
        {"gamma", {3096}}};
    json_t *parameters = json_pack("{ss}", "proj", projection->name);
    for (int i = 0; i < HT_COUNT(sources); i++)
        for (int j = 3; sources[i].name && j >= 0; j--)
            if (ht_geokeys_get(keys, sources[i].keys[j]))
                json_object_set_new(parameters, sources[i].name,
                                    json_real(get_number(keys, sources[i].keys[j]) *
                                              (strchr("xy", *sources[i].name) ? unit_metres : 1)));
    const double latitude = json_number_value(json_object_get(parameters, "lat_0"));
    if (projection->geotiff_code == LCC_ONE_PARALLEL)
        json_object_set_new(parameters, "lat_1", json_real(latitude));
    if (projection->geotiff_code == POLAR_STEREOGRAPHIC && fabs(latitude) != 90)
        json_object_update_new(
            parameters, json_pack("{sf sf}", "lat_ts", latitude, "lat_0", copysign(90, latitude)));
    if (json_object_get(parameters, "lat_ts") &&
        json_number_value(json_object_get(parameters, "k")) == 1)
        json_object_del(parameters, "k");
    if (projection->flag)
        json_object_set_new(parameters, projection->flag, json_true());
    return parameters;
}

static PJ *build_conversion(struct ht_proj *proj, const json_t *keys, double unit_metres)
{
    if (get_code(keys, HT_KEY_CONVERSION))
        return look_up(proj, keys, HT_KEY_CONVERSION, PJ_CATEGORY_COORDINATE_OPERATION);
    const int code = get_code(keys, HT_KEY_PROJECTION_METHOD);
    auto projection = ht_projections;
    while (projection->name && projection->geotiff_code != code)
        projection++;
    if (!projection->name) {
        snprintf(proj->message, sizeof proj->message, "GeoTIFF projection %d is not known", code);
        return nullptr;
    }
    json_t *parameters = get_projection_parameters(projection, keys, unit_metres);
    const PJ *crs = ht_proj_create_from_parameters(proj, parameters);
    json_decref(parameters);
    return HT_PROJ_CALL(proj, crs_get_coordoperation, crs);
}

static PJ *build_projected_crs(struct ht_proj *proj, const json_t *keys)
{
    const struct unit unit = get_unit(proj, keys, HT_KEY_LINEAR_UNIT, METRE);
    char unit_name[64];
    snprintf(unit_name, sizeof unit_name, "%s", unit.name); /* PROJ reuses that string */
    const char *name = json_string_value(ht_geokeys_get(keys, HT_KEY_CITATION));
    if (!get_code(keys, HT_KEY_CONVERSION) && !get_code(keys, HT_KEY_PROJECTION_METHOD))
        return HT_PROJ_CALL(proj, crs_alter_cs_linear_unit,
                            HT_PROJ_CALL(proj, create_engineering_crs, name ? name : "unknown"),
                            unit_name, unit.size, nullptr, nullptr);
    const PJ *geographic = build_geographic_crs(proj, keys);
    const PJ *conversion = build_conversion(proj, keys, unit.size);
    const bool is_south_oriented = get_code(keys, HT_KEY_PROJECTION_METHOD) == 27;
    return HT_PROJ_CALL(
        proj, create_projected_crs, name ? name : "unknown", geographic, conversion,
        HT_PROJ_CALL(proj, create_cartesian_2D_cs,
                     is_south_oriented ? PJ_CART2D_WESTING_SOUTHING : PJ_CART2D_EASTING_NORTHING,
                     unit_name, unit.size));
}

static int build_crs(const json_t *keys, bool is_geographic, char **definition,
                     struct ht_error *err)
{
    struct ht_proj *proj = ht_proj_begin(err);
    if (!proj)
        return HT_FAILED;
    PJ *crs = is_geographic ? build_geographic_crs(proj, keys) : build_projected_crs(proj, keys);
    crs = ht_proj_bind_to_wgs84(proj, crs, ht_geokeys_get(keys, HT_KEY_TO_WGS84));
    PJ *vertical = look_up(proj, keys, HT_KEY_VERTICAL_CRS, PJ_CATEGORY_CRS);
    if (crs && vertical)
        crs = HT_PROJ_CALL(proj, create_compound_crs, proj->get_name(crs), crs, vertical);
    const int status = ht_proj_format_wkt(proj, crs, definition, err);
    ht_proj_end(proj);
    return status;
}

int ht_crs_from_geokeys(const json_t *keys, char **definition, struct ht_error *err)
{
    const int model = get_code(keys, HT_KEY_MODEL_TYPE);
    const bool has_projection =
        ht_geokeys_get(keys, HT_KEY_PROJECTED_CRS) || ht_geokeys_get(keys, HT_KEY_LINEAR_UNIT);
    const bool is_geographic = model == HT_MODEL_GEOGRAPHIC ||
                               (!model && !has_projection && get_code(keys, HT_KEY_GEOGRAPHIC_CRS));
    const int code = get_code(keys, is_geographic ? HT_KEY_GEOGRAPHIC_CRS : HT_KEY_PROJECTED_CRS);
    /* The codes 5001 to 5033 of GeoTIFF 1.0 are ellipsoids, and 5101 to 5106 are datums. */
    const int vertical_code = get_code(keys, HT_KEY_VERTICAL_CRS);
    const bool has_vertical =
        vertical_code && vertical_code != 4979 && (vertical_code < 5001 || vertical_code > 5106);
    const char *citation = json_string_value(ht_geokeys_get(keys, HT_KEY_PROJECTED_CITATION));
    const char *wkt = citation ? strstr(citation, WKT_PREFIX) : nullptr;
    *definition = nullptr;
    if (!code && !wkt)
        return is_geographic || has_projection ? build_crs(keys, is_geographic, definition, err)
                                               : HT_OK;
    const int length = !code          ? asprintf(definition, "%s", wkt + strlen(WKT_PREFIX))
                       : has_vertical ? asprintf(definition, "EPSG:%d+%d", code, vertical_code)
                                      : asprintf(definition, "EPSG:%d", code);
    if (length < 0)
        *definition = nullptr;
    return *definition ? HT_OK : ht_fail_out_of_memory(err);
}

int ht_crs_add_geokeys(const char *definition, json_t *keys, struct ht_error *err)
{
    struct ht_crs_properties crs;
    if (ht_crs_get_properties(definition, &crs, err) != HT_OK)
        return HT_FAILED;
    if (crs.epsg_code > 0 && crs.epsg_code < HT_USER_DEFINED &&
        crs.has_vertical_crs == (crs.vertical_epsg_code > 0)) {
        ht_geokeys_set(keys, HT_KEY_MODEL_TYPE,
                       json_integer(crs.is_geographic ? HT_MODEL_GEOGRAPHIC : HT_MODEL_PROJECTED));
        ht_geokeys_set(keys, crs.is_geographic ? HT_KEY_GEOGRAPHIC_CRS : HT_KEY_PROJECTED_CRS,
                       json_integer(crs.epsg_code));
        if (crs.has_vertical_crs)
            ht_geokeys_set(keys, HT_KEY_VERTICAL_CRS, json_integer(crs.vertical_epsg_code));
        return HT_OK;
    }
    struct ht_proj *proj = ht_proj_begin(err);
    char *wkt = nullptr;
    if (!proj)
        return HT_FAILED;
    /* WKT 1 is shorter than WKT 2, and GDAL reads at most 2400 bytes. */
    const int status =
        ht_proj_format_wkt(proj, ht_proj_parse_crs(proj, definition, err), &wkt, err);
    ht_proj_end(proj);
    if (status == HT_OK) {
        ht_geokeys_set(keys, HT_KEY_MODEL_TYPE, json_integer(HT_USER_DEFINED));
        ht_geokeys_set(keys, HT_KEY_PROJECTED_CITATION, json_sprintf(WKT_PREFIX "%s", wkt));
    }
    free(wkt);
    return status;
}

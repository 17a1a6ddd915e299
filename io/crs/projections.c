#include "io/crs/projections.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/util/number_text.h"
#include "io/util/text.h"

#define ORIGIN "longitude_of_projection_origin"
#define MERIDIAN "longitude_of_central_meridian"

/* A lookup takes the first row that matches. */
const struct ht_projection ht_projections[] = {
    {"longlat", 0, "latitude_longitude"},
    {"tmerc", 27, .flag = "axis=wsu"},
    {"tmerc", 1, "transverse_mercator", MERIDIAN},
    {"omerc", 3, .flag = "no_uoff"},
    {"omerc", 9815, "oblique_mercator", ORIGIN},
    {"merc", 7, "mercator", ORIGIN, "lat_ts"},
    {"lcc", 8, "lambert_conformal_conic", MERIDIAN, "lat_1"},
    {"lcc", 9, .parallel = "lat_1"},
    {"laea", 10, "lambert_azimuthal_equal_area", ORIGIN},
    {"aea", 11, "albers_conical_equal_area", MERIDIAN, "lat_1"},
    {"aeqd", 12, "azimuthal_equidistant", ORIGIN},
    {"eqdc", 13, .parallel = "lat_1"},
    {"stere", 14, "stereographic", ORIGIN},
    {"stere", 15, "polar_stereographic", "straight_vertical_longitude_from_pole", "lat_ts"},
    {"sterea", 16},
    {"eqc", 17, .parallel = "lat_ts"},
    {"cass", 18},
    {"gnom", 19},
    {"mill", 20, .flag = "R_A"},
    {"ortho", 21, "orthographic", ORIGIN},
    {"poly", 22},
    {"robin", 23},
    {"sinu", 24, "sinusoidal", ORIGIN},
    {"vandg", 25, .flag = "R_A"},
    {"nzmg", 26},
    {"cea", 28, "lambert_cylindrical_equal_area", MERIDIAN, "lat_ts"},
    {"geos", 0, "geostationary", ORIGIN},
    {"nsper", 0, "vertical_perspective", ORIGIN},
    {"ob_tran", 0, "rotated_latitude_longitude", .flag = "o_proj=longlat"},
    {}};

static void print_value(FILE *stream, const json_t *value)
{
    if (json_is_string(value))
        fprintf(stream, "%.*s", (int)strcspn(json_string_value(value), " +"),
                json_string_value(value));
    else if (json_is_number(value))
        fputs(ht_format_number(json_number_value(value)).text, stream);
    for (size_t i = 0; i < json_array_size(value); i++) {
        fputs(i ? "," : "", stream);
        print_value(stream, json_array_get(value, i));
    }
}

PJ *ht_proj_create_from_parameters(struct ht_proj *proj, const json_t *parameters)
{
    char *text = nullptr;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return nullptr;
    const char *name;
    const json_t *value;
    json_object_foreach ((json_t *)parameters, name, value) {
        fprintf(stream, "+%s%s", name, json_is_true(value) ? "" : "=");
        print_value(stream, value);
        fputc(' ', stream);
    }
    fputs("+type=crs", stream);
    PJ *crs = fclose(stream) == 0 ? HT_PROJ_CALL(proj, create, text) : nullptr;
    free(text);
    return crs;
}

json_t *ht_proj_get_parameters(struct ht_proj *proj, const PJ *crs)
{
    static const char *const options[] = {"USE_APPROX_TMERC=NO", nullptr};
    const char *string = proj->as_proj_string(proj->context, crs, PJ_PROJ_5, options);
    json_t *parameters = json_object();
    char *text = string ? strdup(string) : nullptr;
    for (char *rest = text, *word; (word = strsep(&rest, " "));) {
        const char *name = strsep(&word, "="), *end;
        double number;
        json_object_set_new(parameters, name + (*name == '+'),
                            !word                                             ? json_true()
                            : (end = ht_parse_number(word, &number)) && !*end ? json_real(number)
                                                                              : json_string(word));
    }
    free(text);
    return parameters;
}

PJ *ht_proj_bind_to_wgs84(struct ht_proj *proj, PJ *crs, const json_t *transformation)
{
    if (!json_is_array(transformation))
        return crs;
    json_t *parameters =
        json_pack("{ss ss sO}", "proj", "longlat", "ellps", "GRS80", "towgs84", transformation);
    const PJ *bound = ht_proj_create_from_parameters(proj, parameters);
    json_decref(parameters);
    return HT_PROJ_CALL(proj, crs_create_bound_crs, crs, HT_PROJ_CALL(proj, get_target_crs, bound),
                        HT_PROJ_CALL(proj, crs_get_coordoperation, bound));
}

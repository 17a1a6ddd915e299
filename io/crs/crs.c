/* Parsing, describing and comparing coordinate reference systems. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/crs/library.h"
#include "kernels/core/region.h"

/* From this confidence, proj_identify has found an equivalent CRS with a similar name. */
enum { MIN_CONFIDENCE = 70 };

PJ *ht_proj_parse_crs(struct ht_proj *proj, const char *definition, struct ht_error *err)
{
    /* Without this, a PROJ string is a coordinate operation. */
    const bool needs_type = *definition == '+' && !strstr(definition, "type=crs");
    char *text;
    if (asprintf(&text, "%s%s", definition, needs_type ? " +type=crs" : "") < 0)
        text = nullptr;
    PJ *crs = text ? HT_PROJ_CALL(proj, create, text) : nullptr;
    free(text);
    if (!crs)
        ht_record_error(err, HT_FAILED, "PROJ cannot read the coordinate system %.*s: %s",
                        (int)ht_min_size(strcspn(definition, "\n"), 80), definition, proj->message);
    return crs;
}

PJ *ht_proj_get_horizontal_crs(struct ht_proj *proj, PJ *crs)
{
    const PJ_TYPE type = proj->get_type(crs);
    PJ *part = type == PJ_TYPE_BOUND_CRS      ? HT_PROJ_CALL(proj, get_source_crs, crs)
               : type == PJ_TYPE_COMPOUND_CRS ? HT_PROJ_CALL(proj, crs_get_sub_crs, crs, 0)
                                              : nullptr;
    return part ? ht_proj_get_horizontal_crs(proj, part) : crs;
}

static int get_stated_epsg_code(const struct ht_proj *proj, const PJ *crs)
{
    const char *authority = crs ? proj->get_id_auth_name(crs, 0) : nullptr;
    return authority && strcmp(authority, "EPSG") == 0
               ? (int)strtol(proj->get_id_code(crs, 0), nullptr, 10)
               : 0;
}

static bool is_equivalent(struct ht_proj *proj, const PJ *a, const PJ *b)
{
    const PJ *normalized_a = HT_PROJ_CALL(proj, normalize_for_visualization, a);
    const PJ *normalized_b = HT_PROJ_CALL(proj, normalize_for_visualization, b);
    return proj->is_equivalent_to_with_ctx(proj->context, normalized_a ? normalized_a : a,
                                           normalized_b ? normalized_b : b,
                                           PJ_COMP_EQUIVALENT_EXCEPT_AXIS_ORDER_GEOGCRS);
}

/* A stated code is checked too, since WKT may have been edited without removing it. The search of
 * the database for a CRS without a code may take a second, so it is made only for a named one. */
static int find_epsg_code(struct ht_proj *proj, const PJ *crs)
{
    const int stated_code = get_stated_epsg_code(proj, crs);
    if (stated_code) {
        const PJ *registered = HT_PROJ_CALL(proj, create_from_database, "EPSG",
                                            proj->get_id_code(crs, 0), PJ_CATEGORY_CRS, 0, nullptr);
        return registered && is_equivalent(proj, crs, registered) ? stated_code : 0;
    }
    const char *name = crs ? proj->get_name(crs) : nullptr;
    if (!name || strcmp(name, "unknown") == 0 || strcmp(name, "unnamed") == 0)
        return 0;
    int *confidences = nullptr, code = 0;
    PJ_OBJ_LIST *matches = proj->identify(proj->context, crs, "EPSG", nullptr, &confidences);
    if (matches && proj->list_get_count(matches) > 0 && confidences[0] >= MIN_CONFIDENCE) {
        const PJ *match = HT_PROJ_CALL(proj, list_get, matches, 0);
        code = match && is_equivalent(proj, crs, match) ? get_stated_epsg_code(proj, match) : 0;
    }
    proj->int_list_destroy(confidences);
    proj->list_destroy(matches);
    return code;
}

void ht_proj_get_properties(struct ht_proj *proj, PJ *crs, struct ht_crs_properties *properties)
{
    const PJ *horizontal = ht_proj_get_horizontal_crs(proj, crs);
    const PJ_TYPE type = proj->get_type(horizontal);
    const char *unit_name = "";
    *properties = (struct ht_crs_properties){
        .is_geographic = type == PJ_TYPE_GEOGRAPHIC_2D_CRS || type == PJ_TYPE_GEOGRAPHIC_3D_CRS,
        .has_vertical_crs = proj->get_type(crs) == PJ_TYPE_COMPOUND_CRS};
    properties->is_rotated =
        properties->is_geographic && proj->is_derived_crs(proj->context, horizontal);
    proj->cs_get_axis_info(proj->context, HT_PROJ_CALL(proj, crs_get_coordinate_system, horizontal),
                           0, nullptr, nullptr, nullptr, &properties->unit_size, &unit_name,
                           nullptr, nullptr);
    snprintf(properties->unit_name, sizeof properties->unit_name, "%s", unit_name);
    proj->ellipsoid_get_parameters(proj->context, HT_PROJ_CALL(proj, get_ellipsoid, horizontal),
                                   &properties->semi_major_metres, &properties->semi_minor_metres,
                                   nullptr, nullptr);
}

int ht_crs_get_properties(const char *definition, struct ht_crs_properties *properties,
                          struct ht_error *err)
{
    struct ht_proj *proj = ht_proj_begin(err);
    if (!proj)
        return HT_FAILED;
    PJ *crs = ht_proj_parse_crs(proj, definition, err);
    if (crs) {
        ht_proj_get_properties(proj, crs, properties);
        properties->epsg_code = find_epsg_code(proj, ht_proj_get_horizontal_crs(proj, crs));
        if (properties->has_vertical_crs)
            properties->vertical_epsg_code =
                find_epsg_code(proj, HT_PROJ_CALL(proj, crs_get_sub_crs, crs, 1));
    }
    ht_proj_end(proj);
    return crs ? HT_OK : HT_FAILED;
}

int ht_proj_format_wkt(struct ht_proj *proj, const PJ *crs, char **wkt, struct ht_error *err)
{
    static const char *const options[] = {"MULTILINE=NO", nullptr};
    const char *text = crs ? proj->as_wkt(proj->context, crs, PJ_WKT1_GDAL, options) : nullptr;
    if (crs && !text)
        text = proj->as_wkt(proj->context, crs, PJ_WKT2_2019, options);
    if (!text)
        return ht_fail(err, HT_FAILED, "PROJ cannot build the coordinate system: %s",
                       proj->message);
    *wkt = strdup(text);
    return *wkt ? HT_OK : ht_fail_out_of_memory(err);
}

int ht_crs_get_wkt(const char *definition, char **wkt, struct ht_error *err)
{
    *wkt = nullptr;
    if (isupper((unsigned char)*definition) && strchr(definition, '[')) {
        *wkt = strdup(definition);
        return *wkt ? HT_OK : ht_fail_out_of_memory(err);
    }
    struct ht_proj *proj = ht_proj_begin(err);
    if (!proj)
        return HT_FAILED;
    const int status = ht_proj_format_wkt(proj, ht_proj_parse_crs(proj, definition, err), wkt, err);
    ht_proj_end(proj);
    return status;
}

bool ht_crs_is_equivalent(const char *a, const char *b)
{
    struct ht_error ignored = {};
    if (strcmp(a, b) == 0)
        return true;
    struct ht_proj *proj = ht_proj_begin(&ignored);
    if (!proj)
        return false;
    const PJ *first = ht_proj_parse_crs(proj, a, &ignored);
    const PJ *second = ht_proj_parse_crs(proj, b, &ignored);
    const bool result = first && second && is_equivalent(proj, first, second);
    ht_proj_end(proj);
    return result;
}

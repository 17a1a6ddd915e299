/* Coordinate reference systems, through PROJ, which is loaded on first use. Thread-safe.
 *
 * A `definition` is "EPSG:32633", WKT, a PROJ string, PROJJSON or an OGC URL. The caller frees each
 * returned string and object. */
#ifndef HT_IO_CRS_CRS_H
#define HT_IO_CRS_CRS_H

#include <jansson.h>

#include "kernels/core/status.h"

/* Of the horizontal part of a CRS. */
struct ht_crs_properties {
    bool is_geographic;
    bool is_rotated; /* geographic, about a pole other than the Earth's */
    char unit_name[64];
    double unit_size;                            /* in metres, or in radians if it is geographic */
    double semi_major_metres, semi_minor_metres; /* 0 without an ellipsoid */
    int epsg_code, vertical_epsg_code;           /* of an equivalent CRS, or 0 */
    bool has_vertical_crs;
};

int ht_crs_get_properties(const char *definition, struct ht_crs_properties *properties,
                          struct ht_error *err);

/* WKT 1 as GDAL writes it if that can express the CRS, else WKT 2. A definition that is WKT is
 * returned unchanged, without loading PROJ. */
int ht_crs_get_wkt(const char *definition, char **wkt, struct ht_error *err);

/* Ignores the order of the axes. False also if either definition is invalid. */
bool ht_crs_is_equivalent(const char *a, const char *b);

/* The attributes of a CF grid mapping variable: "crs_wkt" and "spatial_ref", and where CF has the
 * projection, "grid_mapping_name" and its parameters. Values are strings, reals or lists of reals.
 */
int ht_crs_get_cf_attributes(const char *definition, json_t **attributes, struct ht_error *err);

/* The reverse, from WKT, an EPSG code or a PROJ string among the attributes, or else from the CF
 * parameters. `*definition` is nullptr if they state no CRS. */
int ht_crs_from_cf_attributes(const json_t *attributes, char **definition, struct ht_error *err);

#endif

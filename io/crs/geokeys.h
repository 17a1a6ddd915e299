/* The GeoTIFF keys that define a CRS (OGC 19-008r4). */
#ifndef HT_IO_CRS_GEOKEYS_H
#define HT_IO_CRS_GEOKEYS_H

#include "io/crs/crs.h"

enum ht_geokey {
    HT_KEY_MODEL_TYPE = 1024,
    HT_KEY_RASTER_TYPE = 1025,
    HT_KEY_CITATION = 1026,
    HT_KEY_GEOGRAPHIC_CRS = 2048,
    HT_KEY_GEOGRAPHIC_CITATION = 2049,
    HT_KEY_DATUM = 2050,
    HT_KEY_PRIME_MERIDIAN = 2051,
    HT_KEY_ANGULAR_UNIT = 2054,
    HT_KEY_ANGULAR_UNIT_SIZE = 2055,
    HT_KEY_ELLIPSOID = 2056,
    HT_KEY_SEMI_MAJOR_AXIS = 2057,
    HT_KEY_SEMI_MINOR_AXIS = 2058,
    HT_KEY_INVERSE_FLATTENING = 2059,
    HT_KEY_PRIME_MERIDIAN_LONGITUDE = 2061,
    HT_KEY_TO_WGS84 = 2062,
    HT_KEY_PROJECTED_CRS = 3072,
    HT_KEY_PROJECTED_CITATION = 3073,
    HT_KEY_CONVERSION = 3074,
    HT_KEY_PROJECTION_METHOD = 3075,
    HT_KEY_LINEAR_UNIT = 3076,
    HT_KEY_LINEAR_UNIT_SIZE = 3077,
    HT_KEY_VERTICAL_CRS = 4096
};

enum {
    HT_MODEL_PROJECTED = 1,
    HT_MODEL_GEOGRAPHIC = 2,
    HT_PIXEL_IS_POINT = 2,
    HT_USER_DEFINED = 32767
};

/* `keys` maps each key's number, as text, to an integer, a real, a list of reals or a string. */
json_t *ht_geokeys_get(const json_t *keys, int key);
void ht_geokeys_set(json_t *keys, int key, json_t *value); /* takes ownership of `value` */

/* `*definition` is nullptr if the keys state no CRS. An EPSG code does not load PROJ. */
int ht_crs_from_geokeys(const json_t *keys, char **definition, struct ht_error *err);

/* Adds the keys of a CRS: its EPSG code if it has one, else its WKT, which GDAL reads. */
int ht_crs_add_geokeys(const char *definition, json_t *keys, struct ht_error *err);

#endif

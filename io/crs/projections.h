/* The names that PROJ, GeoTIFF and CF give to the same projections and parameters. Every datum,
 * ellipsoid, unit and registered CRS comes from PROJ's database. */
#ifndef HT_IO_CRS_PROJECTIONS_H
#define HT_IO_CRS_PROJECTIONS_H

#include "io/crs/library.h"

struct ht_projection {
    const char *name; /* in PROJ */
    int geotiff_code; /* 0 if GeoTIFF lacks it */
    const char *cf_name, *cf_longitude;
    const char *parallel; /* PROJ's name for the first standard parallel, if it has one */
    const char *flag;     /* a PROJ parameter without a value that selects this variant */
};

extern const struct ht_projection ht_projections[]; /* ends with a nullptr name */

/* Parameters are a JSON object under PROJ's names, in degrees and metres. A true value is a flag.
 * Returns a CRS on WGS 84 unless they state an ellipsoid, or nullptr. */
PJ *ht_proj_create_from_parameters(struct ht_proj *proj, const json_t *parameters);
/* The reverse. The object is empty if the CRS has no PROJ string. */
json_t *ht_proj_get_parameters(struct ht_proj *proj, const PJ *crs);

/* Returns `crs` with the 3 or 7 parameters of a transformation to WGS 84, if that is a list. */
PJ *ht_proj_bind_to_wgs84(struct ht_proj *proj, PJ *crs, const json_t *transformation);

#endif

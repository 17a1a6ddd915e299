/* The functions of PROJ, loaded at run time, and a session that owns what they create. */
#ifndef HT_IO_CRS_LIBRARY_H
#define HT_IO_CRS_LIBRARY_H

#include <proj.h>
#include <proj_experimental.h>

#include "io/crs/crs.h"

// clang-format off
#define HT_PROJ_FUNCTIONS(X)                                                                        \
    X(context_create) X(log_func) X(create) X(destroy) X(get_type) X(get_name) X(as_wkt)            \
    X(as_proj_string) X(get_id_auth_name) X(get_id_code) X(identify) X(list_get_count) X(list_get)  \
    X(list_destroy) X(int_list_destroy) X(is_equivalent_to_with_ctx) X(normalize_for_visualization) \
    X(get_source_crs) X(crs_get_sub_crs) X(crs_get_coordinate_system) X(cs_get_axis_info)           \
    X(get_ellipsoid) X(ellipsoid_get_parameters) X(is_derived_crs) X(crs_get_coordoperation)        \
    X(create_from_database) X(uom_get_info_from_database) X(prime_meridian_get_parameters)          \
    X(get_prime_meridian) X(create_ellipsoidal_2D_cs) X(create_cartesian_2D_cs)                     \
    X(create_geographic_crs) X(create_geographic_crs_from_datum) X(create_projected_crs)            \
    X(create_compound_crs) X(create_engineering_crs) X(crs_alter_cs_linear_unit)                    \
    X(get_target_crs) X(crs_create_bound_crs)
// clang-format on

enum { HT_MAX_PROJ_OBJECTS = 32 };

/* Each function has its name in PROJ without the prefix. */
struct ht_proj {
#define HT_DECLARE(name) typeof(proj_##name) *(name);
    HT_PROJ_FUNCTIONS(HT_DECLARE)
#undef HT_DECLARE
    PJ_CONTEXT *context;
    char message[256]; /* the session's first error in PROJ */
    int object_count;
    PJ *objects[HT_MAX_PROJ_OBJECTS];
};

/* Takes the lock. Returns nullptr, without the lock, after recording that PROJ cannot be loaded. */
struct ht_proj *ht_proj_begin(struct ht_error *err);
/* Destroys the session's objects, and releases the lock. */
void ht_proj_end(struct ht_proj *proj);

/* Returns `object`, which may be nullptr, after making the session its owner. */
PJ *ht_proj_adopt(struct ht_proj *proj, PJ *object);
/* Calls a function that creates an object. PROJ returns nullptr if an argument is nullptr. */
#define HT_PROJ_CALL(proj, function, ...) \
    ht_proj_adopt(proj, (proj)->function((proj)->context, __VA_ARGS__))

/* Returns nullptr after recording an error. */
PJ *ht_proj_parse_crs(struct ht_proj *proj, const char *definition, struct ht_error *err);
/* Strips a vertical CRS and a transformation to WGS 84. */
PJ *ht_proj_get_horizontal_crs(struct ht_proj *proj, PJ *crs);
void ht_proj_get_properties(struct ht_proj *proj, PJ *crs, struct ht_crs_properties *properties);
/* As ht_crs_get_wkt. `crs` may be nullptr, which is an error. */
int ht_proj_format_wkt(struct ht_proj *proj, const PJ *crs, char **wkt, struct ht_error *err);

#endif

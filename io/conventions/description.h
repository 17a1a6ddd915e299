/* The metadata of an output in no format's terms, derived from its first input in any format. It
 * follows crops, bins and reductions, and lacks the attributes that describe only the input. A
 * writer creates it in `check_metadata` and again in `finalize`, and names what it cannot store
 * with ht_record_omission, in `check_metadata`. */
#ifndef HT_IO_CONVENTIONS_DESCRIPTION_H
#define HT_IO_CONVENTIONS_DESCRIPTION_H

#include "io/output.h"

/* A coordinate, its bounds, a grid mapping or another array that describes the output. All belong
 * in the output's own group, and attributes refer to them by `name`. */
struct ht_auxiliary_array {
    const char *name;
    enum ht_dtype dtype;
    json_t *strings; /* if not nullptr, the flat list of its elements, which are text */
    int rank;        /* 0 for a scalar */
    int64_t dims[HT_MAX_RANK];
    const char *dimension_names[HT_MAX_RANK]; /* none is nullptr */
    json_t *attributes;                       /* without _FillValue */
    bool has_fill;
    union ht_value fill;

    const char *input_path; /* nullptr if it is computed from a geotransform or a spacing */
    bool is_resampled;      /* its elements differ from those at `input_path` */
    struct ht_resampling *resampling;
};

/* Attributes are plain JSON, with numbers as ht_json_from_number gives them. */
struct ht_description {
    json_t *global_attributes; /* with `history` extended */
    /* Without the recipe, and without _FillValue, scale_factor and add_offset, which the writer
     * takes from the spec and from ht_output_get_fill_value. */
    json_t *attributes;

    int rank;
    /* Each has a name, such as "dim_0" if `is_named` is false. `coordinate` is the name of an
     * auxiliary array. Evenly spaced coordinates also give `origin` and `spacing`. */
    struct ht_dimension dimensions[HT_MAX_RANK];
    bool is_named[HT_MAX_RANK];
    int spatial_axes[2];                 /* in the output; either may be -1 */
    struct ht_geotransform geotransform; /* stated by the input, or from geographic coordinates */
    const char *crs;                     /* a definition that io/crs/crs.h accepts, or nullptr */

    int array_count;
    struct ht_auxiliary_array *arrays;

    const struct ht_output_spec *spec;
    json_t *pool; /* owns the strings */
};

enum ht_description_form {
    /* Only the arrays that the input has. For TIFF and OME-Zarr, which store the geotransform, the
     * spacing and the CRS by their own means. */
    HT_DESCRIBE_AS_STORED,
    /* Adds coordinates for a geotransform or a spacing, and a grid mapping with `crs_wkt` and
     * `GeoTransform`, so that xarray and GDAL find every position. */
    HT_DESCRIBE_AS_CF
};

/* Accepts a spec without inputs. Release the description even after a failure. */
int ht_description_create(const struct ht_output_spec *spec, enum ht_description_form form,
                          struct ht_description *description, struct ht_error *err);
void ht_description_release(struct ht_description *description);

/* Fills `elements` with the indices `leading` of a numeric array's first axis, densely, in its
 * dtype. A scalar has the one index 0. */
int ht_description_read_array(const struct ht_description *description,
                              const struct ht_auxiliary_array *array, struct ht_interval leading,
                              void *elements, struct ht_error *err);

#endif

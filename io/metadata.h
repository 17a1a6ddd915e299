/* What an input's stored values mean, in no file format's terms. io/conventions fills it in, and
 * docs/conventions.md is its manual. */
#ifndef HT_IO_METADATA_H
#define HT_IO_METADATA_H

#include <jansson.h>

#include "kernels/core/layout.h"

/* The reading of halotile 0.2: CF attributes in their exact spelling, and nothing else. Version 1
 * recipes migrate to it, and outputs are read back with it. */
#define HT_CONVENTION_CF "cf"

/* The attribute that makes an array an output of halotile. */
#define HT_RECIPE_ATTRIBUTE "halotile_recipe"

/* An output's spatial axes, where its input's convention may no longer identify them. */
#define HT_AXES_ATTRIBUTE "halotile_spatial_axes"

#define HT_VOXEL_SIZE_ATTRIBUTE "element_size_um"

/* Among the origins of nodata values, that of a netCDF variable without a _FillValue. */
#define HT_DEFAULT_FILL_ORIGIN "netCDF's default fill"

enum ht_packing_mode { HT_PACKING_AUTO, HT_PACKING_NONE, HT_PACKING_EXPLICIT };

/* What the user states about an input. Zeroed, the file decides everything. Strings are borrowed.
 */
struct ht_read_options {
    int axis_count;              /* of filtered axes, 1 to 3; 0 for the file's two spatial axes */
    int axes[3];                 /* x; y, x; or z, y, x. Negative from the end */
    const char *axis_names[3];   /* a name that is not nullptr replaces the index */
    bool are_axes_implied;       /* by a list of three values, and not given by --axes */
    const char *implying_option; /* the option that implied them, without dashes, or nullptr */

    bool ignores_file_nodata; /* --nodata none: the file's markers, range and masks do not apply */
    int nodata_count;
    long double nodata[HT_MAX_NODATA_VALUES];

    enum ht_packing_mode packing;
    double scale, offset; /* under HT_PACKING_EXPLICIT */

    bool
        keeps_stored_values; /* pixel masks and a marker that means 0 are listed, but not applied */
    const char *convention;  /* nullptr for "auto" */
    size_t memory_bytes;     /* the limit of --memory, or 0 */
};

/* For an output of halotile that is read back. */
extern const struct ht_read_options ht_cf_read_options;

struct ht_dimension {
    const char *name;       /* may be nullptr, as may `coordinate` */
    const char *coordinate; /* the path of its numeric coordinate array */
    char role;              /* 'X', 'Y', 'Z', 'T', 'C' (channel), or 0 if the file does not say */
    bool is_unlimited;
    int64_t size;
    /* Positions that the format states without an array, such as voxel sizes: the centre of element
     * i is at origin + i * spacing. A spacing of 0 means that there are none. */
    double origin, spacing;
    const char *units; /* of the positions or the coordinate; may be nullptr */
};

/* As in GDAL, the corner of the element in row r and column c is at
 * (t[0] + c * t[1] + r * t[2], t[3] + c * t[4] + r * t[5]). */
struct ht_geotransform {
    bool is_known;
    int row_axis, col_axis;
    double t[6];
};

/* Element i of an output's axis covers elements start + i * step to start + (i + 1) * step - 1 of
 * the input's axis, but none from `end`. */
struct ht_axis_map {
    int64_t start, step, end;
    int output_axis; /* -1 if a reduction removes the axis */
};

/* How an output derives from its first input, apart from its values. Zeroed, it has that input's
 * grid. */
struct ht_derivation {
    bool changes_grid;
    struct ht_axis_map axes[HT_MAX_RANK]; /* by the input's axis, if `changes_grid` */
    const char *units;                    /* if not nullptr, replaces the input's */
    const char *cell_methods; /* if not nullptr, replaces that CF attribute; "" drops it */
    bool changes_quantity;    /* the input's long_name no longer applies */
    bool keeps_encoding;      /* stored values are unchanged, so every marker applies */
    /* Sets of input paths, each of which may be nullptr: of all the output's variables, and of the
     * arrays in this one's group that are copied with it, though it does not name them. */
    json_t *variables, *extra_arrays;
    json_t *omitted; /* the set of what the output cannot carry; may be nullptr */
};

/* Names in the summary something of the input that the output cannot carry, as a noun phrase. */
[[gnu::format(printf, 2, 3)]] void ht_record_omission(const struct ht_derivation *derivation,
                                                      const char *format, ...);

/* Paths are absolute, in `file`. JSON "sets" are objects with null values, whose keys need not be
 * UTF-8. Any string or JSON member after `convention` may be nullptr. */
struct ht_metadata {
    const char *file, *path; /* of the array, in the file that describes it */
    const char *convention;  /* given to --convention, it reproduces this reading */
    const char *format_name; /* as in the tree */
    bool is_netcdf;
    bool
        needs_signed_storage; /* unsigned, in netCDF's classic model, which has only signed types */

    int rank;
    struct ht_dimension dimensions[HT_MAX_RANK];
    int axis_count;                      /* 1 to 3 */
    int axes[3];                         /* filtered: x; y, x; or z, y, x */
    const char *axes_origin;             /* what chose them, for the summary */
    int spatial_axes[2];                 /* the file's default for `axes`; -1 and 0 for a vector */
    struct ht_geotransform geotransform; /* if the file states one; coordinates take precedence */
    const char *crs;          /* a definition that io/crs/crs.h accepts, if the format states one */
    const char *grid_mapping; /* the path of CF's description of the CRS, or nullptr */

    struct ht_value_encoding encoding; /* as stored; a source's encoding may be widened */
    const char *packing_origin;        /* the attributes or the option that gave the packing */
    json_t *nodata_origins;            /* the same for missing values, as a set */
    json_t *pixel_masks;               /* an array of [file, path] */
    bool has_zero_marker;              /* the stored `zero_marker` means 0, whatever the packing */
    long double zero_marker;
    bool keeps_stored_values; /* as in the options */
    bool marks_missing;       /* by a nodata value, a range, a _FillValue of NaN or a pixel mask */

    const char *units;
    bool is_in_stored_units;        /* --packing none left packed values as stored */
    bool has_categories;            /* the values are classes, which have no mean */
    const char *category_attribute; /* what says so; nullptr under --packing none, as is the next */
    const char *angle_attribute;    /* what makes them directions, as "standard_name NAME" */

    json_t *georeferencing;        /* the set of groups and arrays that an output needs, whole */
    json_t *consumed_attributes;   /* path -> the set of its attributes that an output must lack */
    json_t *auxiliary_coordinates; /* role or name -> the path of an array of positions */
    json_t *grid;                  /* name -> a value that two inputs on one grid agree on */
    json_t *varying_arrays;        /* of a stack, the set of the arrays that differ between files */

    /* The format may set these two. Only its own writer reads the first, and the second lists as
     * noun phrases what the other writers cannot carry. */
    json_t *native, *native_features;

    json_t *strings; /* owns every string above */
};

/* Accepts zeroed metadata, and leaves it so. */
void ht_metadata_release(struct ht_metadata *metadata);

/* Describes `count` arrays like `member` along a new first axis, and selects the filtered axes.
 * The member must have its default axes. Release the result even after a failure. */
int ht_metadata_stack(const struct ht_metadata *member, int64_t count, const char *label,
                      const struct ht_read_options *options, struct ht_metadata *stack,
                      struct ht_error *err);

/* Finds a dimension by name. Otherwise it is a usage error of `option`, which lists the names. */
int ht_metadata_find_axis(const struct ht_metadata *metadata, const char *name, const char *option,
                          const char *label, int *axis, struct ht_error *err);

/* The layout of the array under its filtered axes. */
int ht_metadata_get_layout(const struct ht_metadata *metadata, struct ht_layout *layout,
                           struct ht_error *err);

/* The reading, for `info` and reports: "convention", "axes" and "axes_from" always; "dimensions",
 * "packing" {"scale", "offset", "from"}, "nodata", "nodata_from", "valid_range", "pixel_masks",
 * "zero_marker", "categorical" and "angular" where they apply. */
json_t *ht_metadata_describe(const struct ht_metadata *metadata);

/* The value that one stored element means; NaN if it is missing. */
double ht_decode_element(const struct ht_value_encoding *encoding, const void *element);

/* What netCDF readers mask in a variable without _FillValue. False for a dtype that has none. */
bool ht_get_netcdf_default_fill(enum ht_dtype dtype, long double *fill);

/* A usage error, which lists the names, unless --convention accepts `name`. */
int ht_check_convention_name(const char *name, struct ht_error *err);

/* Applies --nodata and --packing to the encoding of an array that has no file. `label` names the
 * array in messages. */
int ht_apply_read_options(const struct ht_read_options *options, const char *label,
                          struct ht_value_encoding *encoding, struct ht_error *err);

#endif

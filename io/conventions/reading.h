/* The state of one array's interpretation, and the functions with which conventions build it up.
 * Internal to this directory.
 *
 * A `node` argument is a path, absolute or relative to the array: "." is the array and ".." its
 * group. A `pattern` is as for ht_name_matches. Failures are recorded in `err`, and every function
 * may still be called afterwards. Returned strings and arrays belong to `pool`. */
#ifndef HT_IO_CONVENTIONS_READING_H
#define HT_IO_CONVENTIONS_READING_H

#include "io/conventions/conventions.h"
#include "io/conventions/names.h"

/* What the array's own `scale_factor` attribute means, in any spelling. */
enum ht_packing_formula {
    HT_FORMULA_CF,           /* s * scale_factor + add_offset, unless the factor may be a divisor */
    HT_FORMULA_MULTIPLIER,   /* s * scale_factor + offset */
    HT_FORMULA_OFFSET_FIRST, /* scale_factor * (s - add_offset) */
    HT_FORMULA_DIVISOR       /* s / scale_factor */
};

struct ht_reading {
    const struct ht_stored_array *array;
    const struct ht_read_options *options;
    struct ht_metadata *metadata;
    struct ht_error *err;
    json_t *pool;

    struct ht_tree *tree; /* with `path`, the location that is being read */
    const char *path;

    bool is_cf_only;       /* --convention cf */
    bool is_packed_output; /* of halotile: its CF packing holds, and any other only repeats that */
    bool is_measurement;   /* a convention defines the quantity, so a palette only displays it */
    bool has_marker_attribute;
    bool is_packed_by_float32;
    bool is_packing_unknown;
};

/* ---- reading.c: nodes and attributes ---- */

/* A reading of an open input's tree, which stays locked until it is closed. It has no `array`,
 * `options` or `metadata`. With an `input` of nullptr it has only a pool. */
struct ht_reading ht_reading_open(const struct ht_input *input, struct ht_error *err);
void ht_reading_close(struct ht_reading *reading);

[[gnu::format(printf, 2, 3)]] const char *ht_format_string(struct ht_reading *reading,
                                                           const char *format, ...);
const char *ht_resolve_node(struct ht_reading *reading, const char *node);
struct ht_tree_node ht_inspect_node(struct ht_reading *reading, const char *node);
/* False outside the file of the first location, since an output takes nothing from there. */
bool ht_is_in_own_file(const struct ht_reading *reading);

/* The array of the names that match; one that equals `pattern` is first. The second function also
 * records that they describe only the input. */
json_t *ht_find_attributes(struct ht_reading *reading, const char *node, const char *pattern);
json_t *ht_consume_attributes(struct ht_reading *reading, const char *node, const char *pattern);
const char *ht_get_first_name(const json_t *names); /* nullptr if there is none */
const char *ht_find_attribute(struct ht_reading *reading, const char *node, const char *pattern);
bool ht_has_exact_attribute(struct ht_reading *reading, const char *node, const char *name);

/* The text of the first attribute that matches, or of a small array if `pattern` is nullptr,
 * without surrounding white space. nullptr if there is none. */
const char *ht_read_text(struct ht_reading *reading, const char *node, const char *pattern);

/* Of the attribute with exactly this name, or of a small array if that is nullptr. Numbers may be
 * written as text, and a boolean or text such as "N/A" has none. False if the value is anything
 * else. */
bool ht_read_numbers(struct ht_reading *reading, const char *node, const char *attribute,
                     struct ht_number_list *numbers);

/* An object of all attributes. One that JSON cannot hold is null. */
json_t *ht_read_json_attributes(struct ht_reading *reading, const char *node);

/* The numbers among the words of `text`, which may be nullptr. Returns how many it stored. */
int ht_extract_numbers(struct ht_reading *reading, const char *text, int capacity, double *numbers);

/* The array of the words of `text`, which may be nullptr. */
json_t *ht_split_text(struct ht_reading *reading, const char *text, const char *separators);

/* Whether a CF attribute of the array, such as "area: cell_area", has the name of `path`. */
bool ht_lists_array(struct ht_reading *reading, const char *attribute, const char *path);

/* As "gain" on the array itself, and as "gain of /dataset1/what" elsewhere. */
const char *ht_describe_attribute(struct ht_reading *reading, const char *node,
                                  const char *attribute);

/* Adds a node to the metadata's georeferencing, if it exists. */
void ht_add_georeferencing(struct ht_reading *reading, const char *node);

/* Each adds to the metadata's grid, where an earlier value of the same name stays. The second adds
 * the attributes of a node that match, or with a `pattern` of nullptr a small array. */
void ht_add_grid_text(struct ht_reading *reading, const char *name, const char *text);
void ht_add_grid_values(struct ht_reading *reading, const char *node, const char *pattern);

/* ---- packing.c ---- */

/* Rejects the packing, unless --packing states it. */
void ht_reject_packing(struct ht_reading *reading, const char *origin, const char *problem);

/* The one finite number of an attribute or a small array; `fallback` if it has none. */
double ht_read_coefficient(struct ht_reading *reading, const char *node, const char *attribute,
                           double fallback);

/* States that an element means s * scale + offset. Two different statements are rejected. */
void ht_set_packing(struct ht_reading *reading, double scale, double offset, const char *origin);

/* Reads the array's own attributes. Call it after the conventions. */
void ht_read_packing(struct ht_reading *reading, enum ht_packing_formula formula);

void ht_apply_packing_option(const struct ht_read_options *options,
                             struct ht_value_encoding *encoding);

/* ---- missing.c ---- */

/* These start the encoding: its dtype, then the markers of CF and of --nodata. */
void ht_resolve_dtype(struct ht_reading *reading);
void ht_read_cf_markers(struct ht_reading *reading);

void ht_add_marker(struct ht_reading *reading, long double number, const char *origin);
/* Adds the numbers of one attribute, whose name may be nullptr. */
void ht_read_markers(struct ht_reading *reading, const char *node, const char *attribute);

/* These finish it, after the conventions and the packing. */
void ht_read_other_markers(struct ht_reading *reading, bool uses_fill_property);
void ht_read_valid_range(struct ht_reading *reading);

bool ht_is_stored_value_missing(const struct ht_value_encoding *encoding, long double stored);

/* ---- axes.c ---- */

void ht_read_dimensions(struct ht_reading *reading);
/* True for the scale of a netCDF dimension that has no coordinate. */
bool ht_is_bare_dimension(struct ht_reading *reading, const char *scale);
/* The array, of numbers or text, that gives the positions along an axis of `path`; or nullptr. */
const char *ht_find_coordinate_array(struct ht_reading *reading, const char *path, int axis);
/* A coordinate of text becomes part of the metadata's grid instead. */
void ht_set_coordinate(struct ht_reading *reading, struct ht_dimension *dimension,
                       const char *path);
/* Takes an array of names, and ignores it unless there is one for each axis. */
void ht_name_dimensions(struct ht_reading *reading, const json_t *names);
/* The first statement holds. */
void ht_set_spatial_axes(struct ht_reading *reading, int first, int second, const char *origin);
/* Of a grid without rotation, from the corner of its first element. It is ignored if a number is
 * not finite or a step is 0. `crs` may be nullptr. */
void ht_set_geotransform(struct ht_reading *reading, int y_axis, int x_axis, const double corner[2],
                         const double steps[2], const char *crs);
void ht_read_cf_coordinates(struct ht_reading *reading);
int ht_select_axes(struct ht_metadata *metadata, const struct ht_read_options *options,
                   const char *label, struct ht_error *err);

/* ---- The code of the table's rows. Each returns whether its convention applies. ---- */

bool ht_read_odim(struct ht_reading *reading);
bool ht_read_knmi(struct ht_reading *reading);
bool ht_read_bag(struct ht_reading *reading);
bool ht_read_neon(struct ht_reading *reading);
bool ht_read_image(struct ht_reading *reading);
bool ht_read_hdf_eos(struct ht_reading *reading);
bool ht_read_nxdata(struct ht_reading *reading);
bool ht_read_nxdetector(struct ht_reading *reading);

bool ht_is_pixel_mask_name(const char *name);

#endif

/* Which of the first input's attributes hold for an output, and how each convention states the
 * output's value encoding. docs/metadata.md is the manual. */
#ifndef HT_IO_CONVENTIONS_OUTPUT_H
#define HT_IO_CONVENTIONS_OUTPUT_H

#include "io/output.h"

/* Returns true if the output declares a fill value, and stores that in `element`. */
bool ht_output_get_fill_value(const struct ht_output_spec *spec, void *element);

/* The dtype that the file declares. Where it is not the spec's, it is the signed dtype of the same
 * size, and the attribute _Unsigned says so. */
enum ht_dtype ht_output_get_stored_dtype(const struct ht_output_spec *spec);

/* True if the output's stored values are the first input's classes. */
bool ht_output_has_categories(const struct ht_output_spec *spec);

/* Rejects a dtype that the output's readers cannot read. */
int ht_output_check_dtype(const struct ht_output_spec *spec, struct ht_error *err);

/* A new object of the attributes that an output states anew, besides its value encoding: derived
 * units, CF's cell_methods and, if it keeps the input's stored values, their other markers. */
json_t *ht_output_create_attributes(const struct ht_output_spec *spec);

/* Appends `line`, with the time, to a history that may be nullptr. For the caller to free. */
char *ht_output_extend_history(const char *earlier, const char *line);

/* The input's axis that an axis of the output derives from, or -1. */
int ht_output_find_input_axis(const struct ht_output_spec *spec, int output_axis);

/* Whether an output crops, bins or reduces an axis of its first input. */
bool ht_output_changes_axis(const struct ht_output_spec *spec, int input_axis);

/* False for an object of the input's georeferencing that states positions, if those change. */
bool ht_output_keeps_georeferencing(const struct ht_output_spec *spec, const char *path);

/* The new value of an attribute: `text` unless that is empty, else `number`. */
struct ht_attribute_value {
    double number;
    char text[160];
};

/* As GDAL's attribute GeoTransform. */
struct ht_attribute_value ht_format_geotransform(const struct ht_geotransform *geotransform);

enum ht_attribute_action { HT_ATTRIBUTE_COPY, HT_ATTRIBUTE_DROP, HT_ATTRIBUTE_REPLACE };

/* Decides on the attribute `name` of the first input's object at `path`. Sets `value` for
 * HT_ATTRIBUTE_REPLACE. */
enum ht_attribute_action ht_output_select_attribute(const struct ht_output_spec *spec,
                                                    const char *path, const char *name,
                                                    struct ht_attribute_value *value);

/* Returns the name of the `index`th attribute that the convention's readers require of the object
 * at `path`, whether or not the input has it; nullptr after the last. */
const char *ht_output_get_required_attribute(const struct ht_output_spec *spec, const char *path,
                                             int index);

#endif

/* The parts of io/metadata.h that need no file. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/correction.h"
#include "io/conventions/reading.h"
#include "io/util/file_set.h"
#include "io/util/text.h"

static void visit_json_members(const struct ht_metadata *metadata, bool is_retained)
{
    json_t *values[] = {metadata->nodata_origins,        metadata->pixel_masks,
                        metadata->georeferencing,        metadata->consumed_attributes,
                        metadata->auxiliary_coordinates, metadata->grid,
                        metadata->varying_arrays,        metadata->native,
                        metadata->native_features,       metadata->strings};
    for (int i = 0; i < HT_COUNT(values); i++)
        if (is_retained)
            json_incref(values[i]);
        else
            json_decref(values[i]);
}

void ht_metadata_release(struct ht_metadata *metadata)
{
    visit_json_members(metadata, false);
    *metadata = (struct ht_metadata){};
}

int ht_metadata_stack(const struct ht_metadata *member, int64_t count, const char *label,
                      const struct ht_read_options *options, struct ht_metadata *stack,
                      struct ht_error *err)
{
    *stack = *member;
    visit_json_members(stack, true);
    if (member->rank == HT_MAX_RANK)
        return ht_fail(err, HT_FAILED, "%s would have more than the limit of %d axes", label,
                       HT_MAX_RANK);
    stack->rank++;
    memcpy(stack->dimensions + 1, member->dimensions, member->rank * sizeof *member->dimensions);
    stack->dimensions[0] = (struct ht_dimension){.size = count};
    stack->spatial_axes[0]++;
    stack->spatial_axes[1]++;
    stack->geotransform.row_axis++;
    stack->geotransform.col_axis++;
    return ht_select_axes(stack, options, label, err);
}

int ht_input_complete(struct ht_input *input, struct ht_error *err)
{
    input->source.shape = ht_layout_get_shape(&input->layout);
    input->source.order = ht_layout_get_axis_order(&input->layout);
    input->source.encoding = input->metadata.encoding;
    const int status = input->metadata.keeps_stored_values ? HT_OK : ht_correct_input(input, err);
    input->file_count = input->file_set->count;
    input->files = input->file_set->paths;
    return status;
}

char *ht_input_read_text(const struct ht_input *input, const char *attribute)
{
    struct ht_error ignored = {};
    struct ht_reading reading = ht_reading_open(input, &ignored);
    const char *text = ht_read_text(&reading, ".", attribute);
    char *copy = text ? strdup(text) : nullptr;
    ht_reading_close(&reading);
    return copy;
}

bool ht_input_is_described_by(const struct ht_input *input, const char *path)
{
    const struct ht_metadata *metadata = &input->metadata;
    struct ht_error ignored = {};
    struct ht_reading reading = ht_reading_open(input, &ignored);
    bool is_described = ht_lists_array(&reading, "coordinates", path) ||
                        ht_lists_array(&reading, "cell_measures", path) ||
                        ht_lists_array(&reading, "formula_terms", path);
    ht_reading_close(&reading);
    for (int axis = 0; axis < metadata->rank; axis++)
        is_described |= metadata->dimensions[axis].coordinate &&
                        strcmp(metadata->dimensions[axis].coordinate, path) == 0;
    return is_described;
}

void ht_record_omission(const struct ht_derivation *derivation, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_object_set_nocheck(derivation->omitted, text, json_null());
}

static void set_text(json_t *object, const char *key, const char *text)
{
    if (text)
        json_object_set_new(object, key, ht_json_from_text(text));
}

/* Appends to the array under `key`, which it creates if need be. */
static void append_value(json_t *object, const char *key, json_t *value)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    json_array_append_new(json_object_get(object, key), value);
}

static void describe_axes(const struct ht_metadata *metadata, json_t *reading)
{
    bool has_names = false;
    for (int i = 0; i < metadata->axis_count; i++)
        append_value(reading, "axes", json_integer(metadata->axes[i]));
    set_text(reading, "axes_from", metadata->axes_origin);
    for (int axis = 0; axis < metadata->rank; axis++)
        has_names |= metadata->dimensions[axis].name != nullptr;
    for (int axis = 0; has_names && axis < metadata->rank; axis++) {
        const char *name = metadata->dimensions[axis].name;
        append_value(reading, "dimensions", name ? ht_json_from_text(name) : json_null());
    }
}

static json_t *describe_value(const struct ht_value_encoding *encoding, union ht_value value)
{
    return ht_json_from_number(ht_value_to_number(encoding->dtype, value));
}

static void describe_missing_values(const struct ht_metadata *metadata, json_t *reading)
{
    const struct ht_value_encoding *encoding = &metadata->encoding;
    const char *origin;
    json_t *value;
    size_t index;
    for (int i = 0; i < encoding->nodata_count; i++)
        append_value(reading, "nodata", describe_value(encoding, encoding->nodata_values[i]));
    json_object_foreach (metadata->nodata_origins, origin, value)
        append_value(reading, "nodata_from", ht_json_from_text(origin));
    if (encoding->has_range) {
        append_value(reading, "valid_range", describe_value(encoding, encoding->valid_min));
        append_value(reading, "valid_range", describe_value(encoding, encoding->valid_max));
    }
    json_array_foreach (metadata->pixel_masks, index, value)
        append_value(reading, "pixel_masks",
                     ht_json_from_text(json_string_value(json_array_get(value, 1))));
}

json_t *ht_metadata_describe(const struct ht_metadata *metadata)
{
    const struct ht_value_encoding *encoding = &metadata->encoding;
    json_t *reading = json_object();
    const bool is_plain = metadata->format_name && strcmp(metadata->convention, "hdf5") == 0;
    set_text(reading, "convention", is_plain ? metadata->format_name : metadata->convention);
    describe_axes(metadata, reading);
    if (encoding->packed)
        json_object_set_new(reading, "packing",
                            json_pack("{so so so}", "scale", ht_json_from_number(encoding->scale),
                                      "offset", ht_json_from_number(encoding->offset), "from",
                                      ht_json_from_text(metadata->packing_origin)));
    describe_missing_values(metadata, reading);
    if (metadata->has_zero_marker)
        json_object_set_new(reading, "zero_marker", ht_json_from_number(metadata->zero_marker));
    set_text(reading, "categorical", metadata->category_attribute);
    set_text(reading, "angular", metadata->angle_attribute);
    return reading;
}

void ht_metadata_add_to_entry(const struct ht_metadata *metadata, json_t *entry)
{
    const struct ht_value_encoding *encoding = &metadata->encoding;
    json_object_set_new(entry, "type", json_string(ht_dtype_get_name(encoding->dtype)));
    if (metadata->units)
        json_object_set_new(entry, "units", ht_json_from_text(metadata->units));
    if (encoding->has_fill)
        json_object_set_new(
            entry, "fill_value",
            ht_json_from_number(ht_value_to_number(encoding->dtype, encoding->nodata_values[0])));
    if (encoding->packed) {
        json_object_set_new(entry, "scale_factor", ht_json_from_number(encoding->scale));
        json_object_set_new(entry, "add_offset", ht_json_from_number(encoding->offset));
    }
    json_object_set_new(entry, "reading", ht_metadata_describe(metadata));
}

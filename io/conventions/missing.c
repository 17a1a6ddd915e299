/* Which stored values are missing: markers and the valid range. */
#include <math.h>

#include "io/conventions/reading.h"

/* Names that mean a marker in every product that uses them, and names that need not. */
static const char marker_names[] =
    "Data_Ignore_Value|nodata|nodata_value|nodata_values|nodatavals|GDAL_NODATA|missing_values|"
    "fill_values|missing_data_value|miss_value|CodeMissingValue|bad_value|bad_value_scaled|"
    "invalid_value|null_value|Error_DN";
static const char ambiguous_marker_names[] = "undetect|missing|missing_data|fill|blank|undef";

/* From netcdf.h; 0 where there is none, and for bytes, whose whole range is data. */
static const long double netcdf_fills[HT_DTYPE_COUNT] = {[HT_U16] = 65535,
                                                         [HT_I16] = -32767,
                                                         [HT_U32] = 4294967295U,
                                                         [HT_I32] = -2147483647,
                                                         [HT_U64] = 18446744073709551614U,
                                                         [HT_I64] = -9223372036854775806,
                                                         [HT_F32] = 0x1.ep122,
                                                         [HT_F64] = 0x1.ep122};

bool ht_get_netcdf_default_fill(enum ht_dtype dtype, long double *fill)
{
    *fill = netcdf_fills[dtype];
    return *fill != 0;
}

/* Rejects an attribute, unless --nodata states the missing values. */
static void reject_marker(struct ht_reading *reading, const char *origin, const char *problem)
{
    if (!reading->options->ignores_file_nodata && reading->options->nodata_count == 0)
        ht_record_error(reading->err, HT_FAILED,
                        "%s: %s %s; state the missing values with --nodata VALUE[,VALUE...] or "
                        "--nodata none",
                        reading->array->label, origin, problem);
}

/* netCDF's classic model has no unsigned byte, so a valid range such as 0 to 255 declares one,
 * unless it is in unpacked units. HDF4 files store that range as the signed bytes 0 and -1. */
static bool has_unsigned_byte_range(struct ht_reading *reading)
{
    const char *range_name = ht_find_attribute(reading, ".", "valid_range");
    const char *min_name = range_name ? range_name : ht_find_attribute(reading, ".", "valid_min");
    const char *max_name = range_name ? range_name : ht_find_attribute(reading, ".", "valid_max");
    struct ht_number_list min, max;
    if (!min_name || !max_name || !ht_read_numbers(reading, ".", min_name, &min) ||
        !ht_read_numbers(reading, ".", max_name, &max) || min.count == 0 || max.count == 0 ||
        min.values[0] < 0)
        return false;
    if (!ht_dtype_is_integer(max.dtype) &&
        ht_find_attribute(reading, ".", "scale_factor|add_offset"))
        return false;
    const long double upper = max.values[max.count - 1];
    return (upper > INT8_MAX && upper <= UINT8_MAX) || (max.dtype == HT_I8 && upper == -1);
}

void ht_resolve_dtype(struct ht_reading *reading)
{
    enum ht_dtype dtype = reading->array->dtype;
    const char *is_unsigned = ht_read_text(reading, ".", "_Unsigned");
    ht_consume_attributes(reading, ".", "_Unsigned");
    if (!is_unsigned && dtype == HT_I8 && !reading->is_cf_only && has_unsigned_byte_range(reading))
        is_unsigned = "true";
    if (ht_dtype_is_unsigned(dtype))
        dtype += ht_name_matches(is_unsigned, "false");
    else if (ht_dtype_is_integer(dtype))
        dtype -= ht_name_matches(is_unsigned, "true");
    reading->metadata->encoding = (struct ht_value_encoding){.dtype = dtype, .scale = 1};
}

/* Applies _Unsigned to a number that an element of the `stored` dtype could hold. */
static long double reinterpret_sign(enum ht_dtype stored, enum ht_dtype dtype, long double number)
{
    if (stored == dtype || !ht_dtype_can_represent(stored, number))
        return number;
    uint64_t element;
    ht_element_store(stored, ht_value_from_number(stored, number), &element);
    return ht_element_load(dtype, &element);
}

/* False for a number that no element can equal, which is ignored. */
static bool add_nodata_value(struct ht_value_encoding *encoding, long double number,
                             const char *label, struct ht_error *err)
{
    if (isnan(number) || !ht_dtype_can_represent(encoding->dtype, number))
        return false;
    const union ht_value value = ht_value_from_number(encoding->dtype, number);
    for (int i = 0; i < encoding->nodata_count; i++)
        if (encoding->nodata_values[i].u64 == value.u64)
            return true;
    if (encoding->nodata_count < HT_MAX_NODATA_VALUES)
        encoding->nodata_values[encoding->nodata_count++] = value;
    else
        ht_record_error(err, HT_FAILED, "%s has more than the limit of %d nodata values", label,
                        HT_MAX_NODATA_VALUES);
    encoding->has_fill = true;
    return true;
}

static int apply_nodata_option(const struct ht_read_options *options, enum ht_dtype stored,
                               const char *label, struct ht_value_encoding *encoding,
                               struct ht_error *err)
{
    for (int i = 0; i < options->nodata_count; i++) {
        const long double number = reinterpret_sign(stored, encoding->dtype, options->nodata[i]);
        if (!ht_dtype_can_represent(encoding->dtype, number))
            return ht_fail(err, HT_USAGE,
                           "--nodata %.20Lg: %s is stored as %s, which cannot hold that value",
                           options->nodata[i], label, ht_dtype_get_name(encoding->dtype));
        add_nodata_value(encoding, number, label, err);
    }
    return ht_get_status(err);
}

int ht_apply_read_options(const struct ht_read_options *options, const char *label,
                          struct ht_value_encoding *encoding, struct ht_error *err)
{
    ht_apply_packing_option(options, encoding);
    return apply_nodata_option(options, encoding->dtype, label, encoding, err);
}

static void add_origin(struct ht_reading *reading, const char *origin)
{
    json_object_set_nocheck(reading->metadata->nodata_origins, origin, json_null());
}

void ht_add_marker(struct ht_reading *reading, long double number, const char *origin)
{
    struct ht_value_encoding *encoding = &reading->metadata->encoding;
    if (!reading->options->ignores_file_nodata &&
        add_nodata_value(encoding, reinterpret_sign(reading->array->dtype, encoding->dtype, number),
                         reading->array->label, reading->err))
        add_origin(reading, origin);
}

void ht_read_markers(struct ht_reading *reading, const char *node, const char *attribute)
{
    if (!attribute)
        return;
    const char *origin = ht_describe_attribute(reading, node, attribute);
    struct ht_number_list numbers;
    reading->has_marker_attribute = true;
    if (!ht_read_numbers(reading, node, attribute, &numbers) &&
        !(reading->is_cf_only && ht_read_text(reading, node, attribute)))
        reject_marker(reading, origin,
                      ht_format_string(reading, "must be 1 to %d numbers", HT_MAX_NODATA_VALUES));
    for (int i = 0; i < numbers.count; i++)
        ht_add_marker(reading, numbers.values[i], origin);
}

static void read_marker_attributes(struct ht_reading *reading, const char *node,
                                   const char *pattern, bool applies)
{
    json_t *names = ht_consume_attributes(reading, node, pattern), *name;
    size_t index;
    json_array_foreach (names, index, name)
        if (applies)
            ht_read_markers(reading, node, json_string_value(name));
}

static void identify_netcdf(struct ht_reading *reading, bool has_fill_attribute)
{
    const struct ht_stored_array *array = reading->array;
    struct ht_metadata *metadata = reading->metadata;
    const bool is_classic = ht_has_exact_attribute(reading, "/", "_nc3_strict");
    /* An output lacks _nc3_strict, and is signed only if its input needed that. */
    metadata->needs_signed_storage =
        ht_dtype_is_unsigned(metadata->encoding.dtype) &&
        metadata->encoding.dtype != array->dtype &&
        (is_classic || ht_has_exact_attribute(reading, ".", HT_RECIPE_ATTRIBUTE));
    /* Before 4.4.1, netCDF may leave no trace but its dimensions and its fill value. */
    metadata->is_netcdf =
        is_classic || ht_has_exact_attribute(reading, "/", "_NCProperties") ||
        ht_has_exact_attribute(reading, ".", "_Netcdf4Coordinates") ||
        ht_has_exact_attribute(reading, ".", "_Netcdf4Dimid") ||
        (ht_has_exact_attribute(reading, ".", "DIMENSION_LIST") &&
         (has_fill_attribute || (array->fill != 0 && array->fill == netcdf_fills[array->dtype])));
}

/* The order matters, since an integer output inherits the first nodata value. */
void ht_read_cf_markers(struct ht_reading *reading)
{
    const struct ht_stored_array *array = reading->array;
    struct ht_metadata *metadata = reading->metadata;
    const bool has_fill_attribute = ht_has_exact_attribute(reading, ".", "_FillValue");
    metadata->marks_missing = has_fill_attribute && !reading->options->ignores_file_nodata;
    identify_netcdf(reading, has_fill_attribute);
    read_marker_attributes(reading, ".", "_FillValue", true);
    read_marker_attributes(reading, ".", "missing_value", true);
    apply_nodata_option(reading->options, array->dtype, array->label, &metadata->encoding,
                        reading->err);
    if (reading->options->nodata_count > 0)
        add_origin(reading, "--nodata");
    if (metadata->is_netcdf && !has_fill_attribute && netcdf_fills[array->dtype] != 0)
        ht_add_marker(reading, netcdf_fills[array->dtype], HT_DEFAULT_FILL_ORIGIN);
}

static void check_ambiguous_markers(struct ht_reading *reading)
{
    json_t *names = ht_find_attributes(reading, ".", ambiguous_marker_names), *item;
    size_t index;
    json_array_foreach (names, index, item) {
        const char *name = json_string_value(item);
        struct ht_number_list numbers;
        if (!ht_read_numbers(reading, ".", name, &numbers) || numbers.count != 1)
            continue;
        ht_consume_attributes(reading, ".", name);
        if (!ht_is_stored_value_missing(&reading->metadata->encoding, numbers.values[0]))
            reject_marker(reading, name,
                          "looks like a nodata value, but no known convention defines it");
    }
}

void ht_read_other_markers(struct ht_reading *reading, bool uses_fill_property)
{
    const struct ht_stored_array *array = reading->array;
    read_marker_attributes(reading, ".", marker_names, true);
    const bool uses_root = !reading->has_marker_attribute;
    read_marker_attributes(reading, "/", "_FillValue|missing_value", uses_root);
    read_marker_attributes(reading, "/", marker_names, uses_root);
    /* Writers give 0 and 1, and any byte, as initial values of data too. */
    if (uses_fill_property && array->has_explicit_fill && array->fill != 0 && array->fill != 1 &&
        ht_dtype_get_size(array->dtype) > 1 && !ht_find_attribute(reading, ".", "_FillValue"))
        ht_add_marker(reading, array->fill, "the fill property");
    check_ambiguous_markers(reading);
}

bool ht_is_stored_value_missing(const struct ht_value_encoding *encoding, long double stored)
{
    const enum ht_dtype dtype = encoding->dtype;
    if (isnan(stored) || !ht_dtype_can_represent(dtype, stored))
        return true;
    stored = ht_value_to_number(dtype, ht_value_from_number(dtype, stored));
    bool is_missing =
        encoding->has_range && (stored < ht_value_to_number(dtype, encoding->valid_min) ||
                                stored > ht_value_to_number(dtype, encoding->valid_max));
    for (int i = 0; i < encoding->nodata_count; i++)
        is_missing |= stored == ht_value_to_number(dtype, encoding->nodata_values[i]);
    return is_missing;
}

double ht_decode_element(const struct ht_value_encoding *encoding, const void *element)
{
    const long double stored = ht_element_load(encoding->dtype, element);
    if (ht_is_stored_value_missing(encoding, stored))
        return NAN;
    return encoding->packed ? (double)stored * encoding->scale + encoding->offset : (double)stored;
}

/* One end of the valid range. A value is within it if sign * value >= sign * number. */
struct bound {
    long double number;
    enum ht_dtype dtype;
    int sign;
};

/* Where attributes have only float32's digits, 100 x 0.1 must not exceed 10. */
static bool is_within_unpacked_bound(const struct ht_reading *reading, struct bound bound,
                                     long double stored)
{
    const struct ht_value_encoding *encoding = &reading->metadata->encoding;
    const double value = (double)stored * encoding->scale + encoding->offset;
    if (ht_dtype_get_size(encoding->dtype) <= 2 &&
        (reading->is_packed_by_float32 || bound.dtype == HT_F32))
        return bound.sign * (float)value >= bound.sign * (float)bound.number;
    return bound.sign * value >= bound.sign * bound.number;
}

/* Unpacking is monotonic, so bisection finds the last stored integer within the bound. */
static struct bound pack_bound(const struct ht_reading *reading, struct bound bound)
{
    const enum ht_dtype dtype = reading->metadata->encoding.dtype;
    const int sign = reading->metadata->encoding.scale < 0 ? -bound.sign : bound.sign;
    long double inner = sign > 0 ? ht_dtype_get_max(dtype) : ht_dtype_get_min(dtype);
    long double outer = sign > 0 ? ht_dtype_get_min(dtype) : ht_dtype_get_max(dtype);
    if (!is_within_unpacked_bound(reading, bound, inner))
        return (struct bound){sign * INFINITY, dtype, sign};
    while (inner != outer) {
        const long double middle = outer + truncl((inner - outer) / 2);
        if (is_within_unpacked_bound(reading, bound, middle))
            inner = middle;
        else
            outer = middle + sign;
    }
    return (struct bound){inner, dtype, sign};
}

static void apply_bound(const struct ht_reading *reading, struct bound bound, long double range[2])
{
    const struct ht_value_encoding *encoding = &reading->metadata->encoding;
    const bool is_integer = ht_dtype_is_integer(encoding->dtype);
    if (isnan(bound.number))
        return;
    if (is_integer && encoding->packed && !ht_dtype_is_integer(bound.dtype))
        bound = pack_bound(reading, bound);
    else if (is_integer)
        bound.number =
            bound.sign * ceill(bound.sign * reinterpret_sign(reading->array->dtype, encoding->dtype,
                                                             bound.number));
    if (bound.sign > 0)
        range[0] = fmaxl(range[0], bound.number);
    else
        range[1] = fminl(range[1], bound.number);
}

/* Narrows `range` by an attribute that holds the minimum, the maximum or both. */
static bool read_bounds(struct ht_reading *reading, const char *name, bool has_min, bool has_max,
                        long double range[2])
{
    struct ht_number_list bounds = {};
    if (name && (!ht_read_numbers(reading, ".", name, &bounds) ||
                 (bounds.count != 0 && bounds.count != has_min + has_max))) {
        reject_marker(reading, name,
                      has_min && has_max ? "must be two numbers" : "must be one number");
        return false;
    }
    if (bounds.count && has_min)
        apply_bound(reading, (struct bound){bounds.values[0], bounds.dtype, 1}, range);
    if (bounds.count && has_max)
        apply_bound(reading, (struct bound){bounds.values[has_min], bounds.dtype, -1}, range);
    if (range[0] > range[1])
        reject_marker(reading, name, "leaves no valid value");
    return bounds.count > 0;
}

void ht_read_valid_range(struct ht_reading *reading)
{
    struct ht_value_encoding *encoding = &reading->metadata->encoding;
    const bool is_integer = ht_dtype_is_integer(encoding->dtype);
    const long double min = is_integer ? ht_dtype_get_min(encoding->dtype) : -INFINITY;
    const long double max = is_integer ? ht_dtype_get_max(encoding->dtype) : INFINITY;
    const char *range_name = ht_get_first_name(ht_consume_attributes(reading, ".", "valid_range"));
    const char *min_name = ht_get_first_name(ht_consume_attributes(reading, ".", "valid_min"));
    const char *max_name = ht_get_first_name(ht_consume_attributes(reading, ".", "valid_max"));
    long double range[2] = {min, max};
    if (!read_bounds(reading, range_name, true, true, range)) {
        read_bounds(reading, min_name, true, false, range);
        if (range[0] <= range[1])
            read_bounds(reading, max_name, false, true, range);
    }
    if (range[0] > range[1] || reading->options->ignores_file_nodata)
        return;
    encoding->has_range = range[0] > min || range[1] < max;
    encoding->valid_min = ht_value_from_number(encoding->dtype, range[0]);
    encoding->valid_max = ht_value_from_number(encoding->dtype, range[1]);
}

/* Scale and offset. */
#include <math.h>
#include <string.h>

#include "io/conventions/reading.h"

/* Names that some products use for packing, with formulas that differ between them. */
static const struct {
    const char *pattern;
    bool is_scale;
    bool has_other_uses; /* as a list or as text, such as a voxel size or a gain of "high" */
} ambiguous_names[] = {
    {"slope|rescale_slope|scaling_factor|scale_factors|multiplier|bscale|radiance_scales|"
     "reflectance_scales|corrected_counts_scales",
     true, false},
    {"intercept|rescale_intercept|bzero|radiance_offsets|reflectance_offsets|"
     "corrected_counts_offsets",
     false, false},
    {"gain|scale|scales|scaling|data_scale", true, true},
    {"offset|offsets", false, true},
};

void ht_reject_packing(struct ht_reading *reading, const char *origin, const char *problem)
{
    reading->is_packing_unknown = true;
    if (reading->options->packing == HT_PACKING_AUTO)
        ht_record_error(reading->err, HT_FAILED,
                        "%s: %s %s; state the packing with --packing SCALE[,OFFSET], or read the "
                        "stored values with --packing none",
                        reading->array->label, origin, problem);
}

double ht_read_coefficient(struct ht_reading *reading, const char *node, const char *attribute,
                           double fallback)
{
    struct ht_number_list numbers;
    const bool is_numeric = ht_read_numbers(reading, node, attribute, &numbers);
    if (is_numeric && numbers.count == 0)
        return fallback;
    if (numbers.count == 1 && isfinite((double)numbers.values[0])) {
        reading->is_packed_by_float32 |= numbers.dtype == HT_F32;
        return (double)numbers.values[0];
    }
    ht_reject_packing(reading, ht_describe_attribute(reading, node, attribute),
                      "must be one finite number");
    return fallback;
}

/* One of the two may have been rounded to float32. */
static bool are_coefficients_equal(double a, double b)
{
    return fabs(a - b) <= 0x1p-22 * fabs(a);
}

static void store_packing(struct ht_reading *reading, double scale, double offset,
                          const char *origin)
{
    struct ht_metadata *metadata = reading->metadata;
    struct ht_value_encoding *encoding = &metadata->encoding;
    if (!encoding->packed) {
        encoding->packed = true;
        encoding->scale = scale;
        encoding->offset = offset;
        metadata->packing_origin = origin;
    } else if (!are_coefficients_equal(encoding->scale, scale) ||
               !are_coefficients_equal(encoding->offset, offset)) {
        ht_reject_packing(reading, origin,
                          ht_format_string(reading, "contradicts %s", metadata->packing_origin));
    }
}

void ht_set_packing(struct ht_reading *reading, double scale, double offset, const char *origin)
{
    if (reading->is_packed_output || (scale == 1 && offset == 0))
        return;
    if (scale != 0 && isfinite(scale) && isfinite(offset))
        store_packing(reading, scale, offset, origin);
    else
        ht_reject_packing(reading, origin, "must give a finite scale other than 0");
}

/* All spellings of one attribute must agree. NaN if none has a value. */
static double read_spellings(struct ht_reading *reading, const json_t *names)
{
    double result = NAN;
    for (size_t i = 0; i < json_array_size(names) && (i == 0 || !reading->is_packed_output); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const double value = ht_read_coefficient(reading, ".", name, NAN);
        if (isnan(result))
            result = value;
        else if (!isnan(value) && !are_coefficients_equal(result, value))
            ht_reject_packing(
                reading, name,
                ht_format_string(reading, "contradicts %s", ht_get_first_name(names)));
    }
    return result;
}

/* NEON spells its divisor Scale_Factor, and MODIS land products, which have HDF4's calibrated_nt,
 * divide by their scale_factor. */
static bool is_scale_ambiguous(struct ht_reading *reading, enum ht_packing_formula formula,
                               const char *name, double scale)
{
    if (formula == HT_FORMULA_DIVISOR)
        return scale < 1;
    if (formula != HT_FORMULA_CF || scale <= 1 || reading->is_cf_only || reading->is_packed_output)
        return false;
    return (strcmp(name, "scale_factor") != 0 && ht_dtype_is_integer(reading->array->dtype)) ||
           ht_find_attribute(reading, ".", "calibrated_nt");
}

static void read_scale_factor(struct ht_reading *reading, enum ht_packing_formula formula)
{
    const json_t *scale_names = ht_consume_attributes(reading, ".", "scale_factor");
    const json_t *offset_names = ht_consume_attributes(
        reading, ".", formula == HT_FORMULA_MULTIPLIER ? "add_offset|offset" : "add_offset");
    double scale = read_spellings(reading, scale_names);
    double offset = read_spellings(reading, offset_names);
    const char *scale_name = isnan(scale) ? "" : ht_get_first_name(scale_names);
    const char *offset_name = isnan(offset) ? "" : ht_get_first_name(offset_names);
    const char *origin = ht_format_string(reading, "%s%s%s", scale_name,
                                          *scale_name && *offset_name ? " and " : "", offset_name);
    scale = isnan(scale) ? 1 : scale;
    offset = isnan(offset) ? 0 : offset;
    const bool is_cf_spelling =
        strcmp(scale_name, "scale_factor") == 0 || strcmp(offset_name, "add_offset") == 0;

    if (is_scale_ambiguous(reading, formula, scale_name, scale))
        ht_reject_packing(
            reading, scale_name,
            ht_format_string(reading, "is %g, which may be a multiplier or a divisor", scale));
    else if (formula == HT_FORMULA_OFFSET_FIRST)
        ht_set_packing(reading, scale, 0 - scale * offset, origin);
    else if (formula == HT_FORMULA_DIVISOR)
        ht_set_packing(reading, 1 / scale, offset, origin);
    else if (!is_cf_spelling)
        ht_set_packing(reading, scale, offset, origin);
    /* In CF, these attributes make integers stand for floating-point values even if neutral. */
    else if (scale != 1 || offset != 0 ||
             (ht_dtype_is_integer(reading->array->dtype) && !reading->metadata->encoding.packed))
        store_packing(reading, scale, offset, origin);
}

/* A single attribute is ordinary metadata on floating-point elements, which are rarely packed, and
 * so is a camera's gain or offset on any elements. It stays in the output, which it describes too,
 * whatever that one's dtype. */
static bool is_ordinary_attribute(struct ht_reading *reading, const char *name, bool is_scale)
{
    for (int i = 0; i < HT_COUNT(ambiguous_names); i++)
        if (ambiguous_names[i].is_scale != is_scale &&
            ht_find_attribute(reading, ".", ambiguous_names[i].pattern))
            return false;
    return !ht_dtype_is_integer(reading->array->dtype) || ht_name_matches(name, "gain|offset") ||
           ht_has_exact_attribute(reading, ".", HT_RECIPE_ATTRIBUTE);
}

/* An ambiguous attribute is redundant if it is neutral, or repeats the packing that is known. */
static void check_ambiguous_attribute(struct ht_reading *reading, const char *name, bool is_scale,
                                      bool has_other_uses)
{
    const struct ht_value_encoding *encoding = &reading->metadata->encoding;
    const double known = is_scale ? encoding->scale : encoding->offset;
    struct ht_number_list numbers;
    bool is_redundant = ht_read_numbers(reading, ".", name, &numbers);
    const bool is_packed = (encoding->packed && !reading->is_packed_output) ||
                           reading->options->packing == HT_PACKING_EXPLICIT;
    if ((has_other_uses && numbers.count != 1) ||
        (!is_packed && is_ordinary_attribute(reading, name, is_scale)))
        return;
    for (int i = 0; i < numbers.count; i++)
        is_redundant &= numbers.values[i] == (is_scale ? 1 : 0) ||
                        are_coefficients_equal(known, (double)numbers.values[i]);
    ht_consume_attributes(reading, ".", name);
    if (!is_redundant && !reading->is_packed_output)
        ht_reject_packing(reading, name, "looks like packing, but no known convention defines it");
}

void ht_read_packing(struct ht_reading *reading, enum ht_packing_formula formula)
{
    read_scale_factor(reading, reading->is_packed_output ? HT_FORMULA_CF : formula);
    ht_consume_attributes(reading, ".", "calibrated_nt|scale_factor_err|add_offset_err");
    if (formula == HT_FORMULA_OFFSET_FIRST)
        ht_consume_attributes(reading, "/", "Slope_and_Offset_Usage*");
    for (int i = 0; i < HT_COUNT(ambiguous_names); i++) {
        json_t *names = ht_find_attributes(reading, ".", ambiguous_names[i].pattern), *name;
        size_t index;
        json_array_foreach (names, index, name)
            check_ambiguous_attribute(reading, json_string_value(name), ambiguous_names[i].is_scale,
                                      ambiguous_names[i].has_other_uses);
    }
}

void ht_apply_packing_option(const struct ht_read_options *options,
                             struct ht_value_encoding *encoding)
{
    if (options->packing == HT_PACKING_AUTO)
        return;
    const bool is_explicit = options->packing == HT_PACKING_EXPLICIT;
    encoding->scale = is_explicit ? options->scale : 1;
    encoding->offset = is_explicit ? options->offset : 0;
    encoding->packed = encoding->scale != 1 || encoding->offset != 0;
}

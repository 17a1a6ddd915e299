#include "io/tiff/fields.h"

#include <inttypes.h>
#include <string.h>

#include "io/chunk/hyperslab.h"
#include "io/conventions/output.h"
#include "io/format.h"
#include "io/tiff/input.h"
#include "io/tiff/units.h"
#include "io/util/number_text.h"

const json_t *ht_tiff_get_native_tags(const struct ht_output_spec *spec)
{
    const struct ht_input *input = spec->input_count ? spec->inputs[0] : nullptr;
    return input && input->format->open_input == ht_tiff_open_input ? input->metadata.native
                                                                    : nullptr;
}

bool ht_tiff_carries_mask(const struct ht_output_spec *spec)
{
    return spec->derivation.keeps_encoding &&
           json_is_true(json_object_get(ht_tiff_get_native_tags(spec), "has_one_mask")) &&
           json_array_size(spec->inputs[0]->metadata.pixel_masks) > 0;
}

json_t *ht_tiff_find_labels(const struct ht_tiff_fields *fields, int axis)
{
    const struct ht_description *description = &fields->description;
    for (int i = 0; axis >= 0 && i < description->array_count; i++) {
        const struct ht_auxiliary_array *array = &description->arrays[i];
        if (array->strings && array->rank == 1 &&
            strcmp(array->dimension_names[0], description->dimensions[axis].name) == 0)
            return array->strings;
    }
    return nullptr;
}

/* GDAL reads only the first page, and microscopy readers expect a page for each plane. */
static bool prefers_pages(const struct ht_tiff_fields *fields)
{
    const struct ht_layout *layout = &fields->spec->layout;
    const struct ht_dimension *dimensions = fields->description.dimensions;
    const struct ht_tiff_unit *unit = ht_tiff_find_unit(dimensions[layout->rank - 1].units);
    if (fields->spec->options.format == HT_FORMAT_COG)
        return false;
    if (fields->native)
        return json_is_true(json_object_get(fields->native, "is_paged"));
    return !fields->is_georeferenced &&
           (layout->rank > 3 || layout->filtered_axes == HT_FILTER_ZYX ||
            dimensions[0].role == 'Z' || (unit && unit->metres > 0));
}

static int arrange_planes(struct ht_tiff_fields *fields, struct ht_error *err)
{
    const struct ht_layout *layout = &fields->spec->layout;
    const int leading_count = layout->rank - 2;
    const int64_t plane_count = ht_compute_product(leading_count, layout->dims);
    const int64_t input_samples = json_integer_value(json_object_get(fields->native, "samples"));
    const bool has_band_axis =
        leading_count > 0 && input_samples > 1 && layout->dims[leading_count - 1] == input_samples;
    if (plane_count > UINT16_MAX && fields->spec->options.format == HT_FORMAT_COG)
        return ht_fail(err, HT_USAGE,
                       "a COG of %" PRId64 " bands exceeds the limit of %d; use --format tiff",
                       plane_count, UINT16_MAX);
    fields->page_axis_count =
        prefers_pages(fields) || plane_count > UINT16_MAX ? leading_count - has_band_axis : 0;
    fields->page_count = ht_compute_product(fields->page_axis_count, layout->dims);
    fields->samples = plane_count / fields->page_count;
    fields->keeps_bands = fields->samples == input_samples;
    return HT_OK;
}

static json_t *repeat_integer(json_int_t value, int64_t count)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(value));
    return list;
}

/* The table has an entry for each value of the dtype, which may be wider than the input's bits. */
static json_t *pad_colormap(const json_t *channels, enum ht_dtype dtype)
{
    json_t *list = json_array();
    for (size_t channel = 0; channel < 3; channel++)
        for (size_t i = 0; i <= (size_t)ht_dtype_get_max(dtype); i++)
            json_array_append_new(list, json_integer(json_integer_value(
                                            json_array_get(json_array_get(channels, channel), i))));
    return list;
}

static void add_color_fields(struct ht_tiff_fields *fields)
{
    const struct ht_output_spec *spec = fields->spec;
    const json_t *native = fields->keeps_bands ? fields->native : nullptr;
    const json_t *colormap = json_object_get(native, "colormap");
    const json_t *stated = json_object_get(native, "photometric");
    const bool keeps_dtype = native && spec->dtype == spec->inputs[0]->metadata.encoding.dtype;
    const bool keeps_colormap = colormap && keeps_dtype &&
                                (spec->dtype == HT_U8 || spec->dtype == HT_U16) &&
                                (json_object_get(native, "kind") ||
                                 ht_output_has_categories(spec) || spec->derivation.keeps_encoding);
    json_int_t photometric = stated ? json_integer_value(stated) : PHOTOMETRIC_MINISBLACK;
    int64_t color_count = photometric == PHOTOMETRIC_RGB         ? 3
                          : photometric == PHOTOMETRIC_SEPARATED ? 4
                                                                 : 1;
    if (color_count > fields->samples || (photometric == PHOTOMETRIC_PALETTE && !keeps_colormap) ||
        (photometric > PHOTOMETRIC_PALETTE &&
         (photometric != PHOTOMETRIC_SEPARATED || !keeps_dtype))) {
        photometric = PHOTOMETRIC_MINISBLACK;
        color_count = 1;
    }
    ht_tiff_set_field(fields->common, TIFFTAG_PHOTOMETRIC, TIFF_SHORT, json_integer(photometric));
    if (keeps_colormap)
        ht_tiff_set_field(fields->common, TIFFTAG_COLORMAP, TIFF_SHORT,
                          pad_colormap(colormap, spec->dtype));
    else if (json_object_get(fields->native, "colormap"))
        ht_record_omission(&spec->derivation, "the colour map");
    const int64_t extra_count = fields->samples - color_count;
    json_t *extra = json_object_get(native, "extra_samples");
    if (extra_count > 0)
        ht_tiff_set_field(fields->common, TIFFTAG_EXTRASAMPLES, TIFF_SHORT,
                          (int64_t)json_array_size(extra) == extra_count
                              ? json_incref(extra)
                              : repeat_integer(EXTRASAMPLE_UNSPECIFIED, extra_count));
}

static void add_sample_fields(struct ht_tiff_fields *fields)
{
    const enum ht_dtype dtype = fields->spec->dtype;
    const int format = !ht_dtype_is_integer(dtype)   ? SAMPLEFORMAT_IEEEFP
                       : ht_dtype_is_unsigned(dtype) ? SAMPLEFORMAT_UINT
                                                     : SAMPLEFORMAT_INT;
    json_t *common = fields->common;
    ht_tiff_set_field(common, TIFFTAG_SAMPLESPERPIXEL, TIFF_SHORT, json_integer(fields->samples));
    ht_tiff_set_field(
        common, TIFFTAG_PLANARCONFIG, TIFF_SHORT,
        json_integer(fields->samples > 1 ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG));
    ht_tiff_set_field(common, TIFFTAG_BITSPERSAMPLE, TIFF_SHORT,
                      repeat_integer(8 * (json_int_t)ht_dtype_get_size(dtype), fields->samples));
    ht_tiff_set_field(common, TIFFTAG_SAMPLEFORMAT, TIFF_SHORT,
                      repeat_integer(format, fields->samples));
    uint64_t fill;
    if (ht_output_get_fill_value(fields->spec, &fill))
        ht_tiff_set_field(common, HT_TAG_GDAL_NODATA, TIFF_ASCII,
                          json_string(ht_format_number(ht_element_load(dtype, &fill)).text));
    else if (ht_tiff_carries_mask(fields->spec)) /* under a mask it marks nothing */
        ht_tiff_set_field(common, HT_TAG_GDAL_NODATA, TIFF_ASCII,
                          json_incref(json_object_get(fields->native, "nodata")));
}

static void record_omissions(const struct ht_tiff_fields *fields)
{
    const struct ht_output_spec *spec = fields->spec;
    const json_t *phrase;
    size_t i;
    json_array_foreach (json_object_get(fields->native, "omitted"), i, phrase)
        ht_record_omission(&spec->derivation, "%s", json_string_value(phrase));
    if (json_object_get(fields->native, "has_overviews") && spec->derivation.keeps_encoding &&
        !spec->options.has_pyramid && spec->options.format != HT_FORMAT_COG)
        ht_record_omission(&spec->derivation, "the overviews, which --pyramid adds");
    if (spec->derivation.keeps_encoding && json_object_get(fields->native, "has_one_mask") &&
        !ht_tiff_carries_mask(spec))
        ht_record_omission(&spec->derivation, "the mask");
}

int ht_tiff_fields_create(const struct ht_output_spec *spec, struct ht_tiff_fields *fields,
                          struct ht_error *err)
{
    *fields = (struct ht_tiff_fields){spec, .native = ht_tiff_get_native_tags(spec),
                                      .common = json_object(), .first = json_object()};
    int status = ht_description_create(spec, HT_DESCRIBE_AS_STORED, &fields->description, err);
    if (status == HT_OK)
        status = ht_tiff_add_geo_fields(fields, err);
    if (status == HT_OK)
        status = arrange_planes(fields, err);
    if (status != HT_OK)
        return status;
    add_sample_fields(fields);
    add_color_fields(fields);
    ht_tiff_add_microscopy_fields(fields);
    record_omissions(fields);
    ht_tiff_set_field(fields->first, TIFFTAG_SOFTWARE, TIFF_ASCII, json_string("halotile"));
    return ht_tiff_add_gdal_fields(fields, err);
}

void ht_tiff_fields_release(struct ht_tiff_fields *fields)
{
    ht_description_release(&fields->description);
    json_decref(fields->common);
    json_decref(fields->first);
}

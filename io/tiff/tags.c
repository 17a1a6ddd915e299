#include "io/tiff/tags.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/crs/geokeys.h"
#include "io/util/number_text.h"
#include "io/util/xml.h"

const struct ht_tiff_text_tag ht_tiff_text_tags[] = {{TIFFTAG_DOCUMENTNAME, "TIFFTAG_DOCUMENTNAME"},
                                                     {TIFFTAG_MAKE, "TIFFTAG_MAKE"},
                                                     {TIFFTAG_MODEL, "TIFFTAG_MODEL"},
                                                     {TIFFTAG_DATETIME, "TIFFTAG_DATETIME"},
                                                     {TIFFTAG_ARTIST, "TIFFTAG_ARTIST"},
                                                     {TIFFTAG_COPYRIGHT, "TIFFTAG_COPYRIGHT"},
                                                     {}};

json_t *ht_json_ensure_object(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

json_t *ht_tiff_find_tag(const json_t *tags, int tag)
{
    return json_object_get(json_object_get(tags, "tags"), ht_format_number(tag).text);
}

json_t *ht_tiff_find_band(json_t *tags, long sample, bool should_add)
{
    const struct ht_number_text key = ht_format_number(sample);
    return should_add ? ht_json_ensure_object(ht_json_ensure_object(tags, "bands"), key.text)
                      : json_object_get(json_object_get(tags, "bands"), key.text);
}

const char *ht_tiff_get_band_text(json_t *tags, long sample, const char *key)
{
    const char *text = json_object_get(tags, "bands")
                           ? ht_json_get_text(ht_tiff_find_band(tags, sample, false), key)
                           : nullptr;
    text = text ? text : ht_json_get_text(json_object_get(tags, "every_band"), key);
    return text ? text : ht_json_get_text(tags, key);
}

/* Text that is not UTF-8 is taken as Latin-1. Accepts nullptr. */
static json_t *convert_text(const char *text, size_t length)
{
    json_t *string = text ? json_stringn(text, length) : nullptr;
    char *converted = text && !string ? malloc(2 * length + 1) : nullptr, *end = converted;
    if (!converted)
        return string;
    for (size_t i = 0; i < length; i++) {
        const unsigned char c = (unsigned char)text[i];
        if (c >= 0x80)
            *end++ = (char)(0xc0 | c >> 6);
        *end++ = (char)(c >= 0x80 ? c & 0xbf : c);
    }
    string = json_stringn(converted, (size_t)(end - converted));
    free(converted);
    return string;
}

static json_t *get_text(const struct ht_tiff_handle *handle, uint32_t tag)
{
    const char *text = ht_tiff_get_text(handle, tag);
    return convert_text(text, text ? strlen(text) : 0);
}

/* GDAL escapes the text of an item twice, and the XML parser has undone one of those. */
static json_t *unescape_text(const char *text)
{
    char *document = nullptr;
    const bool is_escaped = strchr(text, '&') && asprintf(&document, "<a>%s</a>", text) >= 0;
    json_t *root = is_escaped ? ht_xml_parse(document) : nullptr;
    json_t *result = json_string(ht_xml_get_text(root) ? ht_xml_get_text(root) : text);
    json_decref(root);
    free(is_escaped ? document : nullptr);
    return result;
}

static int read_gdal_metadata(const struct ht_tiff_handle *handle, json_t *tags,
                              struct ht_error *err)
{
    const char *text = ht_tiff_get_text(handle, HT_TAG_GDAL_METADATA);
    json_t *root = text && *text ? ht_xml_parse(text) : nullptr, *item;
    if (text && *text && !root)
        return ht_tiff_report_error(handle, "its GDAL_METADATA tag is not well-formed XML", err);
    size_t i;
    json_array_foreach (json_object_get(root, "children"), i, item) {
        const char *name = ht_xml_get_attribute(item, "name"),
                   *role = ht_xml_get_attribute(item, "role");
        const char *sample = ht_xml_get_attribute(item, "sample");
        const char *domain = ht_xml_get_attribute(item, "domain");
        if (!name || !ht_xml_get_text(item) || (sample && domain && *domain))
            continue;
        json_t *owner = sample ? ht_tiff_find_band(tags, strtol(sample, nullptr, 10), true) : tags;
        const bool has_role = sample && role && strcmp(role, "items") != 0;
        json_t *items = has_role ? owner
                        : domain && *domain
                            ? ht_json_ensure_object(ht_json_ensure_object(tags, "domains"), domain)
                            : ht_json_ensure_object(owner, "items");
        json_object_set_new(items, has_role ? role : name, unescape_text(ht_xml_get_text(item)));
    }
    json_decref(root);
    return HT_OK;
}

/* Returns nullptr if the value lies outside its tag. */
static json_t *get_geokey_value(const json_t *tags, const char *text, int location, size_t count,
                                size_t offset)
{
    const json_t *values = ht_tiff_find_tag(tags, location);
    if (location == 0)
        return json_integer((json_int_t)offset);
    if (location == HT_TAG_GEOKEY_TEXT && text && offset < strlen(text)) {
        count = strnlen(text + offset, count);
        return convert_text(text + offset, count - (count > 0 && text[offset + count - 1] == '|'));
    }
    if (offset + count > json_array_size(values))
        return nullptr;
    if (count == 1)
        return json_copy(json_array_get(values, offset));
    json_t *list = json_array();
    for (size_t i = 0; i < ht_min_size(count, 16); i++)
        json_array_append(list, json_array_get(values, offset + i));
    return list;
}

static void read_geokeys(const struct ht_tiff_handle *handle, json_t *tags)
{
    json_t *raw = json_object_get(tags, "tags");
    const json_t *directory = ht_tiff_find_tag(tags, HT_TAG_GEOKEYS);
    const char *text = ht_tiff_get_text(handle, HT_TAG_GEOKEY_TEXT);
    const size_t key_count = (size_t)json_integer_value(json_array_get(directory, 3));
    for (size_t i = 1; i <= key_count && 4 * i + 4 <= json_array_size(directory); i++) {
        json_int_t entry[4];
        for (size_t j = 0; j < 4; j++)
            entry[j] = json_integer_value(json_array_get(directory, 4 * i + j)) & UINT16_MAX;
        ht_geokeys_set(
            ht_json_ensure_object(tags, "geokeys"), (int)entry[0],
            get_geokey_value(tags, text, (int)entry[1], (size_t)entry[2], (size_t)entry[3]));
    }
    json_object_set(tags, "geokey_revision", json_array_get(directory, 2));
    json_object_del(raw, "34735");
    json_object_del(raw, "34736");
}

static void read_geotransform(json_t *tags)
{
    const json_t *scale = ht_tiff_find_tag(tags, HT_TAG_PIXEL_SCALE);
    const json_t *tiepoint = ht_tiff_find_tag(tags, HT_TAG_TIEPOINTS);
    const json_t *matrix = ht_tiff_find_tag(tags, HT_TAG_TRANSFORMATION);
    const double width = ht_json_get_real_at(scale, 0), height = ht_json_get_real_at(scale, 1);
    double t[6] = {0, width, 0, 0, 0, -fabs(height)}; /* GDAL ignores the sign */
    if (width != 0 && height != 0 && json_array_size(tiepoint) >= 6) {
        t[0] = ht_json_get_real_at(tiepoint, 3) - ht_json_get_real_at(tiepoint, 0) * t[1];
        t[3] = ht_json_get_real_at(tiepoint, 4) - ht_json_get_real_at(tiepoint, 1) * t[5];
    } else if (json_array_size(matrix) == 16) {
        for (size_t i = 0; i < 6; i++)
            t[i] = ht_json_get_real_at(matrix, (size_t[]){3, 0, 1, 7, 4, 5}[i]);
    } else {
        return;
    }
    if (json_integer_value(ht_geokeys_get(json_object_get(tags, "geokeys"), HT_KEY_RASTER_TYPE)) ==
        HT_PIXEL_IS_POINT) {
        t[0] -= t[1] * 0.5 + t[2] * 0.5;
        t[3] -= t[4] * 0.5 + t[5] * 0.5;
    }
    json_object_set_new(tags, "geotransform",
                        json_pack("[ffffff]", t[0], t[1], t[2], t[3], t[4], t[5]));
}

static json_t *list_shorts(const uint16_t *values, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(values[i]));
    return list;
}

static void read_baseline_tags(const struct ht_tiff_handle *handle, json_t *tags)
{
    TIFF *tiff = handle->tiff;
    uint16_t photometric, compression = 0, bits = 0, count, unit = 0, *values[3];
    float x, y;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &compression);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_BITSPERSAMPLE, &bits);
    TIFFGetFieldDefaulted(tiff, TIFFTAG_RESOLUTIONUNIT, &unit);
    if (TIFFGetField(tiff, TIFFTAG_PHOTOMETRIC, &photometric))
        json_object_set_new(
            tags, "photometric",
            json_integer(photometric == PHOTOMETRIC_YCBCR && compression == COMPRESSION_JPEG
                             ? PHOTOMETRIC_RGB
                             : photometric));
    if (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, values) && count)
        json_object_set_new(tags, "extra_samples", list_shorts(values[0], count));
    if (bits <= 16 && TIFFGetField(tiff, TIFFTAG_COLORMAP, values, values + 1, values + 2))
        json_object_set_new(tags, "colormap",
                            json_pack("[ooo]", list_shorts(values[0], 1U << bits),
                                      list_shorts(values[1], 1U << bits),
                                      list_shorts(values[2], 1U << bits)));
    if (TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &x) &&
        TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &y) && x > 0 && y > 0)
        json_object_set_new(tags, "resolution", json_pack("[ffi]", x, y, unit));
}

int ht_tiff_read_tags(const struct ht_tiff_handle *handle, json_t **tags, struct ht_error *err)
{
    static const int numeric_tags[] = {HT_TAG_PIXEL_SCALE,    HT_TAG_TIEPOINTS,
                                       HT_TAG_TRANSFORMATION, HT_TAG_GEOKEYS,
                                       HT_TAG_GEOKEY_DOUBLES, HT_TAG_RPC};
    static const struct {
        uint32_t tag;
        const char *phrase;
    } omissions[] = {{HT_TAG_IMAGEJ_METADATA, "ImageJ's labels, lookup tables and overlays"},
                     {TIFFTAG_ICCPROFILE, "the ICC profile"},
                     {TIFFTAG_XMLPACKET, "the XMP metadata"}};
    *tags = json_pack("{s{} s[] s[]}", "tags", "sidecars", "omitted");
    if (!*tags)
        return ht_fail_out_of_memory(err);
    json_t *raw = json_object_get(*tags, "tags");
    for (int i = 0; i < HT_COUNT(numeric_tags); i++)
        json_object_set_new(raw, ht_format_number(numeric_tags[i]).text,
                            ht_tiff_get_numbers(handle, (uint32_t)numeric_tags[i]));
    for (auto text_tag = ht_tiff_text_tags; text_tag->name; text_tag++)
        json_object_set_new(ht_json_ensure_object(*tags, "items"), text_tag->name,
                            get_text(handle, text_tag->tag));
    for (int i = 0; i < HT_COUNT(omissions); i++)
        if (ht_tiff_count_values(handle, omissions[i].tag))
            json_array_append_new(json_object_get(*tags, "omitted"),
                                  json_string(omissions[i].phrase));
    json_object_set_new(*tags, "description", get_text(handle, TIFFTAG_IMAGEDESCRIPTION));
    json_object_set_new(*tags, "nodata", get_text(handle, HT_TAG_GDAL_NODATA));
    json_object_set_new(*tags, "plane_count",
                        json_integer(ht_tiff_count_values(handle, HT_TAG_METAMORPH_PLANES)));
    read_baseline_tags(handle, *tags);
    read_geokeys(handle, *tags);
    read_geotransform(*tags);
    return read_gdal_metadata(handle, *tags, err);
}

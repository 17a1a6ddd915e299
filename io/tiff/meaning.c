#include "io/tiff/meaning.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/conventions.h"
#include "io/crs/geokeys.h"
#include "io/util/text.h"

/* Also accepts a decimal comma, and the infinities and NaNs of Microsoft's printf. */
static bool parse_gdal_number(const char *text, long double *number)
{
    char copy[64];
    if (!text || snprintf(copy, sizeof copy, "%s", text) < 0)
        return false;
    if (strchr(copy, ','))
        *strchr(copy, ',') = '.';
    if (!strchr(copy, '#'))
        return ht_parse_exact_number(copy, number) != nullptr;
    *number = !strstr(copy, "#INF") ? NAN : strchr(copy, '-') ? -INFINITY : INFINITY;
    return true;
}

static bool get_band_nodata(const struct ht_tiff_series *series, long sample, long double *nodata)
{
    const enum ht_dtype dtype = series->planes.pages->dtype;
    if (!parse_gdal_number(ht_tiff_get_band_text(series->tags, sample, "nodata"), nodata))
        return false;
    if (dtype == HT_F32 && fabsl(fabsl(*nodata) / FLT_MAX - 1) < 1e-10L)
        *nodata = copysignl(FLT_MAX, *nodata);
    return (!ht_dtype_is_integer(dtype) && !isfinite(*nodata)) ||
           ht_dtype_can_represent(dtype, *nodata);
}

bool ht_tiff_get_nodata(const struct ht_tiff_series *series, long double *nodata)
{
    return get_band_nodata(series, 0, nodata);
}

enum ht_tiff_mask_source ht_tiff_find_mask_source(const struct ht_tiff_series *series)
{
    const struct ht_tiff_page *page = series->planes.pages;
    const json_t *extra = json_object_get(series->tags, "extra_samples");
    const json_int_t last = json_integer_value(json_array_get(extra, json_array_size(extra) - 1));
    if (series->masks.count > 0)
        return HT_TIFF_MASK_PAGES;
    return !ht_tiff_get_nodata(series, &(long double){}) &&
                   (page->samples == 2 || page->samples == 4) &&
                   (page->dtype == HT_U8 || page->dtype == HT_U16) &&
                   (last == EXTRASAMPLE_ASSOCALPHA || last == EXTRASAMPLE_UNASSALPHA)
               ? HT_TIFF_ALPHA
               : HT_TIFF_NO_MASK;
}

static struct ht_value_encoding get_band_encoding(const struct ht_tiff_series *series, long sample)
{
    const enum ht_dtype dtype = series->planes.pages->dtype;
    struct ht_value_encoding encoding = {dtype};
    long double nodata, scale = 1, offset = 0;
    if (series->masks.count == 0 && get_band_nodata(series, sample, &nodata)) {
        encoding.nodata_values[encoding.nodata_count++] = ht_value_from_number(dtype, nodata);
        /* Writers shorten the text of the extreme, as to -3.40282e+38, and GDAL then masks both. */
        const long double extreme = dtype == HT_F32 ? FLT_MAX : DBL_MAX;
        if (dtype >= HT_F32 && fabsl(nodata) < extreme && fabsl(nodata) > extreme * (1 - 1e-5L))
            encoding.nodata_values[encoding.nodata_count++].real =
                (double)copysignl(extreme, nodata);
    }
    const char *scale_text = ht_tiff_get_band_text(series->tags, sample, "scale");
    const char *offset_text = ht_tiff_get_band_text(series->tags, sample, "offset");
    /* With a vertical CRS, the Z terms of the pixel scale and the tiepoint pack the heights, and
     * GDAL prefers them. Writers also leave a Z scale of 1 that states nothing. */
    const json_t *tiepoint = ht_tiff_find_tag(series->tags, HT_TAG_TIEPOINTS);
    const double z_scale =
        ht_json_get_real_at(ht_tiff_find_tag(series->tags, HT_TAG_PIXEL_SCALE), 2);
    if (z_scale != 0 && series->planes.pages->samples == 1 &&
        (z_scale != 1 || (!scale_text && !offset_text)) &&
        ht_geokeys_get(json_object_get(series->tags, "geokeys"), HT_KEY_VERTICAL_CRS)) {
        scale_text = offset_text = nullptr;
        scale = z_scale;
        offset = ht_json_get_real_at(tiepoint, 5) - ht_json_get_real_at(tiepoint, 2) * z_scale;
    }
    encoding.scale = scale_text && !parse_gdal_number(scale_text, &scale) ? NAN : (double)scale;
    encoding.offset =
        offset_text && !parse_gdal_number(offset_text, &offset) ? NAN : (double)offset;
    encoding.packed = encoding.scale != 1 || encoding.offset != 0;
    return encoding;
}

static int list_band_encodings(const struct ht_tiff_series *series, const char *label,
                               const struct ht_read_options *options,
                               struct ht_value_encoding **bands, struct ht_error *err)
{
    *bands = calloc((size_t)series->planes.pages->samples, sizeof **bands);
    int status = *bands ? HT_OK : ht_fail_out_of_memory(err);
    for (long sample = 0; status == HT_OK && sample < series->planes.pages->samples; sample++) {
        (*bands)[sample] = get_band_encoding(series, sample);
        status = ht_apply_read_options(options, label, &(*bands)[sample], err);
    }
    return status;
}

/* Sets the attributes of the encoding that all bands share, or else lists the bands' own. */
static int set_encoding(const struct ht_tiff_series *series, const char *label,
                        const struct ht_read_options *options, json_t *attributes,
                        struct ht_value_encoding **bands, struct ht_error *err)
{
    const struct ht_value_encoding first = get_band_encoding(series, 0);
    bool has_band_packing = false, has_band_nodata = false;
    for (long sample = 0; sample < series->planes.pages->samples; sample++) {
        const struct ht_value_encoding band = get_band_encoding(series, sample);
        if ((!isnormal(band.scale) || !isfinite(band.offset)) &&
            options->packing == HT_PACKING_AUTO)
            return ht_fail(err, HT_FAILED,
                           "band %ld of %s has the scale %g and the offset %g; give --packing",
                           sample + 1, series->files->name, band.scale, band.offset);
        has_band_packing |= band.scale != first.scale || band.offset != first.offset;
        has_band_nodata |= band.nodata_count != first.nodata_count ||
                           band.nodata_values[0].u64 != first.nodata_values[0].u64;
    }
    json_object_set_new(series->tags, "has_band_packing",
                        json_boolean(has_band_packing && options->keeps_stored_values));
    if (!options->keeps_stored_values &&
        ((has_band_packing && options->packing == HT_PACKING_AUTO) ||
         (has_band_nodata && !options->ignores_file_nodata))) {
        json_object_set_new(attributes, "_FillValue",
                            first.nodata_count ? json_string("nan") : nullptr);
        return list_band_encodings(series, label, options, bands, err);
    }
    if (has_band_nodata && options->keeps_stored_values)
        json_array_append_new(json_object_get(series->tags, "omitted"),
                              json_string("the no-data value of each band"));
    for (int i = 0; !has_band_nodata && i < first.nodata_count; i++)
        json_object_set_new(
            attributes, i ? "missing_value" : "_FillValue",
            ht_json_from_number(ht_value_to_number(first.dtype, first.nodata_values[i])));
    if (first.packed && !has_band_packing)
        json_object_update_new(attributes, json_pack("{sf sf}", "scale_factor", first.scale,
                                                     "add_offset", first.offset));
    return HT_OK;
}

static void set_units(const struct ht_tiff_series *series, json_t *attributes)
{
    const char *units = ht_tiff_get_band_text(series->tags, 0, "unittype");
    for (long sample = 1; units && sample < series->planes.pages->samples; sample++) {
        const char *other = ht_tiff_get_band_text(series->tags, sample, "unittype");
        units = other && strcmp(other, units) == 0 ? units : nullptr;
    }
    if (units && *units)
        json_object_set_new(attributes, "units", json_string(units));
}

/* The items of the file and, if there is only one band, those of the band. */
static void list_items(const struct ht_tiff_series *series, json_t *attributes, json_t *global)
{
    json_t *value;
    const char *name;
    json_object_foreach (json_object_get(series->tags, "items"), name, value)
        if (strncmp(name, HT_TIFF_GLOBAL_PREFIX, strlen(HT_TIFF_GLOBAL_PREFIX)) == 0)
            json_object_set(global, name + strlen(HT_TIFF_GLOBAL_PREFIX), value);
        else
            json_object_set(strcmp(name, "history") == 0 ? global : attributes, name, value);
    json_object_del(attributes, "AREA_OR_POINT");
    if (!json_object_get(series->tags, "kind"))
        json_object_set(attributes, HT_TIFF_DESCRIPTION_ITEM,
                        json_object_get(series->tags, "description"));
    const json_t *band = ht_tiff_find_band(series->tags, 0, false);
    if (series->planes.pages->samples == 1 && band) {
        json_object_set(attributes, "long_name", json_object_get(band, "description"));
        json_object_update(attributes, json_object_get(band, "items"));
    }
}

static void add_node(struct ht_json_tree *tree, const char *name, json_t *node)
{
    json_t *path = json_sprintf("/%s", name);
    json_t *root = ht_json_ensure_object(tree->nodes, "/");
    if (node && !strchr(name, '/') && *name &&
        !json_object_get(tree->nodes, json_string_value(path))) {
        json_object_set(tree->nodes, json_string_value(path), node);
        json_object_set_new(ht_json_ensure_object(root, "children"), name, json_false());
    }
    json_decref(path);
    json_decref(node);
}

static json_t *create_node(const struct ht_tiff_series *series, enum ht_dtype dtype)
{
    json_t *shape = json_array(), *names = json_array();
    for (int axis = 0; axis < series->rank; axis++) {
        const struct ht_dimension *dimension = &series->dimensions[axis];
        json_array_append_new(shape, json_integer(dimension->size));
        json_array_append_new(names, dimension->name ? json_string(dimension->name) : json_null());
    }
    return json_pack("{so so si s{}}", "shape", shape, "dimensions", names, "dtype", dtype,
                     "attributes");
}

/* The nodes come from the file, so their shapes are checked against their values. */
static bool is_valid_node(const json_t *node)
{
    const json_t *shape = json_object_get(node, "shape"), *dtype = json_object_get(node, "dtype");
    double count = json_is_array(shape) && json_array_size(shape) <= HT_MAX_RANK;
    for (size_t i = 0; i < json_array_size(shape); i++)
        count *= (double)ht_max(json_integer_value(json_array_get(shape, i)), 0);
    return count > 0 && count == (double)json_array_size(json_object_get(node, "values")) &&
           (uint64_t)json_integer_value(dtype) < HT_DTYPE_COUNT;
}

static void add_labels(struct ht_json_tree *tree, const struct ht_dimension *dimension,
                       json_t *labels)
{
    if (dimension->name && (int64_t)json_array_size(labels) == dimension->size)
        add_node(tree, dimension->name,
                 json_pack("{s[I] s[s] sO}", "shape", (json_int_t)dimension->size, "dimensions",
                           dimension->name, "values", labels));
}

void ht_tiff_add_auxiliary_nodes(const struct ht_tiff_series *series, struct ht_json_tree *tree)
{
    json_t *node, *descriptions = json_array();
    const char *name;
    if (ht_tiff_find_mask_source(series) != HT_TIFF_NO_MASK)
        add_node(tree, basename(HT_TIFF_MASK_PATH), create_node(series, HT_U8));
    json_object_foreach (json_object_get(json_object_get(series->tags, "own"), "arrays"), name,
                         node)
        if (is_valid_node(node))
            add_node(tree, name, json_incref(node));
    const int64_t samples = series->planes.pages->samples;
    bool has_descriptions = false;
    for (long sample = 0; samples > 1 && sample < samples; sample++) {
        const char *text =
            ht_json_get_text(ht_tiff_find_band(series->tags, sample, false), "description");
        has_descriptions |= text != nullptr;
        json_array_append_new(descriptions, json_string(text ? text : ""));
    }
    if (has_descriptions)
        add_labels(tree, &series->dimensions[series->rank - 3], descriptions);
    json_decref(descriptions);
    for (int axis = 0; axis < series->rank; axis++)
        if (series->dimensions[axis].role == 'C')
            add_labels(tree, &series->dimensions[axis], json_object_get(series->tags, "labels"));
}

static bool has_band_items(const struct ht_tiff_series *series)
{
    const char *number, *name;
    json_t *band, *value;
    json_object_foreach (json_object_get(series->tags, "bands"), number, band)
        json_object_foreach (json_object_get(band, "items"), name, value)
            if (strncmp(name, "STATISTICS_", 11) != 0 && series->planes.pages->samples > 1)
                return true;
    return false;
}

/* Lists what only a TIFF output carries, if even that. */
static json_t *list_features(const struct ht_tiff_series *series)
{
    const json_t *tags = series->tags, *domains = json_object_get(tags, "domains");
    const bool is_map = json_object_get(tags, "geotransform") != nullptr;
    const struct {
        bool is_present;
        const char *phrase;
    } features[] = {
        {!is_map && ht_tiff_find_tag(tags, HT_TAG_TIEPOINTS), "the ground control points"},
        {ht_tiff_find_tag(tags, HT_TAG_RPC), "the rational polynomial coefficients"},
        {json_object_get(tags, "colormap"), "the colour map"},
        {json_object_get(tags, "ome") && !json_object_get(tags, "own"),
         "the OME-XML, apart from axes, voxel sizes and channel names"},
        {json_object_size(domains) > (json_object_get(domains, HT_TIFF_DOMAIN) != nullptr),
         "GDAL's metadata in other domains"},
        {json_is_true(json_object_get(tags, "has_band_packing")),
         "the scale and offset of each band"},
        {has_band_items(series), "the metadata of each band"}};
    json_t *list = json_copy(json_object_get(tags, "omitted"));
    for (int i = 0; i < HT_COUNT(features); i++)
        if (features[i].is_present)
            json_array_append_new(list, json_string(features[i].phrase));
    return list;
}

/* A CRS that cannot be built still passes from TIFF to TIFF, so that is no error. */
static const char *find_crs(struct ht_tiff_series *series, json_t *features)
{
    struct ht_error cause = {};
    char *definition = nullptr;
    if (json_object_get(series->tags, "crs"))
        return ht_json_get_text(series->tags, "crs");
    if (ht_crs_from_geokeys(json_object_get(series->tags, "geokeys"), &definition, &cause) != HT_OK)
        json_array_append_new(features, json_sprintf("the coordinate system (%s)", cause.message));
    const char *kept = ht_tiff_series_keep(series, json_string(definition));
    free(definition);
    return kept;
}

/* GDAL gives items no meaning, so most are added only after the array has been interpreted. An
 * output's own description has the attributes that are not text. */
int ht_tiff_read_metadata(struct ht_tiff_series *series, struct ht_json_tree *tree,
                          const char *path, const char *label,
                          const struct ht_read_options *options, struct ht_metadata *metadata,
                          struct ht_value_encoding **bands, struct ht_error *err)
{
    static const char *const interpreted_items[] = {"units", "standard_name", "flag_meanings",
                                                    HT_RECIPE_ATTRIBUTE, HT_AXES_ATTRIBUTE};
    json_t *own = json_object_get(series->tags, "own"), *items = json_object();
    json_t *node = create_node(series, series->planes.pages->dtype);
    json_t *attributes = json_object_get(node, "attributes");
    json_t *global = ht_json_ensure_object(ht_json_ensure_object(tree->nodes, "/"), "attributes");
    json_object_set_new(tree->nodes, path, node);
    list_items(series, items, global);
    json_object_update_existing(global, json_object_get(own, "global_attributes"));
    json_object_update(attributes, json_object_get(own, "attributes"));
    for (int i = 0; i < HT_COUNT(interpreted_items); i++)
        json_object_set(attributes, interpreted_items[i],
                        json_object_get(items, interpreted_items[i]));
    set_units(series, attributes);
    int status = set_encoding(series, label, options, attributes, bands, err);
    struct ht_read_options remaining_options = *options;
    enum ht_dtype dtype = series->planes.pages->dtype;
    if (*bands) {
        remaining_options.nodata_count = 0;
        remaining_options.packing = HT_PACKING_AUTO;
        dtype = dtype == HT_F32 || ht_dtype_get_size(dtype) <= 2 ? HT_F32 : HT_F64;
        json_object_set_new(node, "dtype", json_integer(dtype));
    }

    json_t *features = list_features(series);
    const json_t *numbers = json_object_get(series->tags, "geotransform");
    struct ht_geotransform geotransform = {numbers != nullptr, series->rank - 2, series->rank - 1};
    for (size_t i = 0; i < 6; i++)
        geotransform.t[i] = ht_json_get_real_at(numbers, i);
    const bool has_control_points = !numbers && ht_tiff_find_tag(series->tags, HT_TAG_TIEPOINTS);
    const struct ht_stored_array array = {
        .label = label,
        .dtype = dtype,
        .dimensions = series->dimensions,
        .geotransform = numbers ? &geotransform : nullptr,
        .crs = has_control_points ? nullptr : find_crs(series, features),
        .mask_path = ht_tiff_find_mask_source(series) ? HT_TIFF_MASK_PATH : nullptr,
        .location_count = 1,
        .locations = {{&tree->tree, path}}};

    if (status == HT_OK)
        status = ht_read_metadata(&array, &remaining_options, metadata, err);
    json_object_update_missing_new(attributes, items);
    if (json_object_del(metadata->nodata_origins, "_FillValue") == 0)
        json_object_set_new(metadata->nodata_origins, "GDAL_NODATA", json_null());
    metadata->native = json_incref(series->tags);
    metadata->native_features = features;
    /* ImageJ stores the lookup table of an 8-bit image as a colour map. */
    if (json_object_get(series->tags, "colormap") && !json_object_get(series->tags, "kind") &&
        json_integer_value(json_object_get(series->tags, "photometric")) == PHOTOMETRIC_PALETTE) {
        metadata->has_categories = true;
        metadata->category_attribute =
            options->packing == HT_PACKING_NONE ? nullptr : "a colour map";
    }
    return status;
}

/* The GeoTIFF fields of an output. */
#include <stdlib.h>
#include <string.h>

#include "io/crs/geokeys.h"
#include "io/tiff/fields.h"
#include "io/tiff/units.h"

/* Coordinates in units below a metre are a microscope's, not a map's. */
static bool has_map_coordinates(const struct ht_dimension *dimension)
{
    const struct ht_tiff_unit *unit = ht_tiff_find_unit(dimension->units);
    return dimension->coordinate && dimension->spacing != 0 && (!unit || unit->metres >= 1) &&
           dimension->role != 'T' && dimension->role != 'Z';
}

/* Gives the geotransform of the last two axes, which may be the transpose of the description's. */
static bool find_geotransform(const struct ht_tiff_fields *fields, double t[6])
{
    const struct ht_description *description = &fields->description;
    const struct ht_geotransform *stated = &description->geotransform;
    const int row_axis = description->rank - 2, col_axis = row_axis + 1;
    const struct ht_dimension *rows = &description->dimensions[row_axis], *cols = rows + 1;
    if (!stated->is_known) {
        if (!has_map_coordinates(rows) || !has_map_coordinates(cols))
            return false;
        const double row_edge = rows->origin - rows->spacing / 2,
                     col_edge = cols->origin - cols->spacing / 2;
        memcpy(t,
               rows->role == 'X'
                   ? (double[]){row_edge, 0, rows->spacing, col_edge, cols->spacing, 0}
                   : (double[]){col_edge, cols->spacing, 0, row_edge, 0, rows->spacing},
               sizeof stated->t);
        return true;
    }
    const bool is_transposed = stated->row_axis == col_axis && stated->col_axis == row_axis;
    for (int i = 0; i < 6; i++)
        t[i] = stated->t[is_transposed ? (int[]){0, 2, 1, 3, 5, 4}[i] : i];
    return is_transposed || (stated->row_axis == row_axis && stated->col_axis == col_axis);
}

/* A south-up or rotated grid needs the matrix, since GDAL ignores the sign of a pixel scale. */
static void add_geotransform(json_t *fields, double t[6], bool is_point)
{
    if (is_point) {
        t[0] += t[1] * 0.5 + t[2] * 0.5;
        t[3] += t[4] * 0.5 + t[5] * 0.5;
    }
    if (t[2] == 0 && t[4] == 0 && t[1] > 0 && t[5] < 0) {
        ht_tiff_set_field(fields, HT_TAG_PIXEL_SCALE, TIFF_DOUBLE,
                          json_pack("[ffi]", t[1], -t[5], 0));
        ht_tiff_set_field(fields, HT_TAG_TIEPOINTS, TIFF_DOUBLE,
                          json_pack("[iiiffi]", 0, 0, 0, t[0], t[3], 0));
    } else {
        ht_tiff_set_field(fields, HT_TAG_TRANSFORMATION, TIFF_DOUBLE,
                          json_pack("[ffif ffif iiii iiii]", t[1], t[2], 0, t[0], t[4], t[5], 0,
                                    t[3], 0, 0, 0, 0, 0, 0, 0, 1));
    }
}

/* The Z terms are reset, because GDAL's metadata states the output's packing. */
static void copy_geotransform(const struct ht_tiff_fields *fields)
{
    json_t *scale = json_copy(ht_tiff_find_tag(fields->native, HT_TAG_PIXEL_SCALE));
    json_t *tiepoints = json_copy(ht_tiff_find_tag(fields->native, HT_TAG_TIEPOINTS));
    json_array_set_new(scale, 2, json_integer(0));
    json_array_set_new(tiepoints, 2, json_integer(0));
    json_array_set_new(tiepoints, 5, json_integer(0));
    ht_tiff_set_field(fields->first, HT_TAG_PIXEL_SCALE, TIFF_DOUBLE, scale);
    ht_tiff_set_field(fields->first, HT_TAG_TIEPOINTS, TIFF_DOUBLE, tiepoints);
    ht_tiff_set_field(fields->first, HT_TAG_TRANSFORMATION, TIFF_DOUBLE,
                      json_incref(ht_tiff_find_tag(fields->native, HT_TAG_TRANSFORMATION)));
}

/* Converts a position in the input's pixels, where a pixel's corner is at `-shift`. */
static void map_position(json_t *list, size_t index, struct ht_axis_map map, double shift)
{
    const double position = ht_json_get_real_at(list, index) + shift - (double)map.start;
    json_array_set_new(list, index, json_real(position / (double)map.step - shift));
}

/* Control points and RPCs refer to pixels. Returns whether there are control points. */
static bool add_pixel_models(const struct ht_tiff_fields *fields, bool is_point)
{
    enum { RPC_COUNT = 92, RPC_OFFSETS = 2, RPC_SCALES = 7 };
    const struct ht_derivation *derivation = &fields->spec->derivation;
    const int rank = fields->description.rank, input_rank = fields->spec->inputs[0]->layout.rank;
    json_t *points = json_object_get(fields->native, "geotransform")
                         ? nullptr
                         : json_copy(ht_tiff_find_tag(fields->native, HT_TAG_TIEPOINTS));
    json_t *rpc = json_copy(ht_tiff_find_tag(fields->native, HT_TAG_RPC));
    bool keeps_axes = true;
    for (size_t i = 0; derivation->changes_grid && i < 2; i++) { /* rows, then columns */
        const struct ht_axis_map map = derivation->axes[input_rank - 2 + (int)i];
        keeps_axes &= map.output_axis == rank - 2 + (int)i;
        for (size_t point = 0; keeps_axes && point + 6 <= json_array_size(points); point += 6)
            map_position(points, point + 1 - i, map, is_point ? 0.5 : 0);
        if (keeps_axes && json_array_size(rpc) == RPC_COUNT) {
            map_position(rpc, RPC_OFFSETS + i, map, 0.5);
            json_array_set_new(
                rpc, RPC_SCALES + i,
                json_real(ht_json_get_real_at(rpc, RPC_SCALES + i) / (double)map.step));
        }
    }
    ht_tiff_set_field(keeps_axes ? fields->first : nullptr, HT_TAG_TIEPOINTS, TIFF_DOUBLE, points);
    ht_tiff_set_field(keeps_axes ? fields->first : nullptr, HT_TAG_RPC, TIFF_DOUBLE, rpc);
    return keeps_axes && points;
}

static void add_geokeys(json_t *fields, const json_t *keys, json_int_t revision)
{
    json_t *directory = json_pack("[iiIi]", 1, 1, revision, 0), *doubles = json_array(),
           *text = json_string("");
    int first = UINT16_MAX, last = 0;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)keys, name, value) {
        first = (int)ht_min(first, strtol(name, nullptr, 10));
        last = (int)ht_max(last, strtol(name, nullptr, 10));
    }
    for (int key = first; key <= last; key++) {
        value = ht_geokeys_get(keys, key);
        if (!value)
            continue;
        json_int_t location = 0, count = 1, offset = json_integer_value(value);
        if (json_is_string(value)) {
            location = HT_TAG_GEOKEY_TEXT, offset = (json_int_t)json_string_length(text);
            count = (json_int_t)json_string_length(value) + 1;
            json_t *extended =
                json_sprintf("%s%s|", json_string_value(text), json_string_value(value));
            json_decref(text);
            text = extended;
        } else if (!json_is_integer(value)) {
            location = HT_TAG_GEOKEY_DOUBLES, offset = (json_int_t)json_array_size(doubles);
            (json_is_array(value) ? json_array_extend : json_array_append)(doubles, value);
            count = (json_int_t)json_array_size(doubles) - offset;
        }
        json_t *entry = json_pack("[iIII]", key, location, count, offset);
        json_array_extend(directory, entry);
        json_decref(entry);
    }
    json_array_set_new(directory, 3, json_integer((json_int_t)json_object_size(keys)));
    ht_tiff_set_field(fields, HT_TAG_GEOKEYS, TIFF_SHORT, directory);
    ht_tiff_set_field(json_array_size(doubles) ? fields : nullptr, HT_TAG_GEOKEY_DOUBLES,
                      TIFF_DOUBLE, doubles);
    ht_tiff_set_field(json_string_length(text) ? fields : nullptr, HT_TAG_GEOKEY_TEXT, TIFF_ASCII,
                      text);
}

int ht_tiff_add_geo_fields(struct ht_tiff_fields *fields, struct ht_error *err)
{
    const struct ht_description *description = &fields->description;
    const struct ht_derivation *derivation = &fields->spec->derivation;
    const json_t *native = fields->native, *native_keys = json_object_get(native, "geokeys");
    json_t *raster_type = ht_geokeys_get(native_keys, HT_KEY_RASTER_TYPE);
    const bool is_point = json_integer_value(raster_type) == HT_PIXEL_IS_POINT;
    double t[6];
    fields->is_georeferenced = find_geotransform(fields, t);
    if (fields->is_georeferenced && json_object_get(native, "geotransform") &&
        !derivation->changes_grid && !json_object_get(native, "has_sidecar_geotransform"))
        copy_geotransform(fields);
    else if (fields->is_georeferenced)
        add_geotransform(fields->first, t, is_point);
    const bool has_control_points = native && add_pixel_models(fields, is_point);
    const bool has_map_axes =
        description->spatial_axes[0] >= 0 && description->spatial_axes[1] >= 0;
    if (!fields->is_georeferenced && !has_control_points && !native && has_map_axes &&
        (description->crs || description->geotransform.is_known))
        ht_record_omission(derivation, "the georeferencing, for which the last two axes must be an "
                                       "evenly spaced grid");
    if (native_keys && !json_object_get(native, "crs")) {
        if (has_map_axes)
            add_geokeys(fields->first, native_keys,
                        json_integer_value(json_object_get(native, "geokey_revision")));
        return HT_OK;
    }
    if (!description->crs || !has_map_axes || (!fields->is_georeferenced && !native))
        return HT_OK;
    json_t *keys = json_object();
    ht_geokeys_set(keys, HT_KEY_RASTER_TYPE, json_integer(is_point ? HT_PIXEL_IS_POINT : 1));
    const int status = ht_crs_add_geokeys(description->crs, keys, err);
    /* GDAL reads a vertical CRS only in GeoTIFF 1.1. */
    add_geokeys(fields->first, keys, ht_geokeys_get(keys, HT_KEY_VERTICAL_CRS) != nullptr);
    json_decref(keys);
    return status;
}

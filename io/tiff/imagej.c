/* ImageJ's description of a hyperstack: lines of KEY=VALUE. Its pages are in the order t, z, c. */
#include <math.h>
#include <string.h>

#include "io/tiff/series.h"
#include "io/tiff/units.h"
#include "io/util/number_text.h"
#include "io/util/text.h"

static json_t *parse_lines(const char *text)
{
    json_t *values = json_object();
    for (size_t length; *text; text += length + (text[length] != '\0')) {
        length = strcspn(text, "\r\n");
        const char *equals = memchr(text, '=', length);
        if (equals)
            json_object_setn_new(values, text, (size_t)(equals - text),
                                 json_stringn(equals + 1, (size_t)(text + length - equals - 1)));
    }
    return values;
}

static double get_number(const json_t *values, const char *key, double default_value)
{
    const char *text = ht_json_get_text(values, key);
    double number;
    return text && ht_parse_number(text, &number) && isfinite(number) ? number : default_value;
}

static int64_t get_count(const json_t *values, const char *key)
{
    return (int64_t)fmin(fmax(get_number(values, key, 1), 1), 0x1p40);
}

/* An origin is stored as the index at which the position is 0. */
static void set_positions(struct ht_dimension *dimension, const json_t *values, double spacing,
                          const char *unit_key, const char *origin_key)
{
    const char *unit = ht_json_get_text(values, unit_key);
    unit = unit ? unit : ht_json_get_text(values, "unit");
    if (!dimension || !isnormal(spacing))
        return;
    dimension->spacing = spacing;
    dimension->origin = 0 - get_number(values, origin_key, 0) * spacing;
    dimension->units =
        unit && strncmp(unit, "pixel", 5) != 0 ? ht_tiff_normalize_unit(unit) : nullptr;
}

/* Function 0 is the straight line c0 + c1 x, which also marks int16 that is stored as uint16. */
static void read_calibration(const json_t *values, json_t *tags)
{
    const double function = get_number(values, "cf", -1);
    const char *unit = ht_json_get_text(values, "vunit");
    if (function > 0)
        json_array_append_new(json_object_get(tags, "omitted"),
                              json_string("ImageJ's non-linear calibration of values"));
    if (function != 0)
        return;
    json_object_update_missing_new(
        ht_json_ensure_object(tags, "every_band"),
        json_pack("{ss ss ss*}", "scale", ht_format_number(get_number(values, "c1", 1)).text,
                  "offset", ht_format_number(get_number(values, "c0", 0)).text, "unittype",
                  unit && strcmp(unit, "Gray Value") != 0 ? unit : nullptr));
}

void ht_tiff_read_imagej(struct ht_tiff_series *series, struct ht_tiff_axes *axes)
{
    const char *description = ht_json_get_text(series->tags, "description");
    if (!description || strncmp(description, "ImageJ=", 7) != 0)
        return;
    json_t *values = parse_lines(description);
    json_object_set_new(series->tags, "imagej", values);
    json_object_set_new(series->tags, "kind", json_string("imagej"));
    /* For colour pages, some writers count the samples as channels. */
    const int64_t samples = series->files->directories->samples;
    const int64_t images = get_count(values, "images"), frames = get_count(values, "frames");
    int64_t channels = get_count(values, "channels"), slices = get_count(values, "slices");
    if (samples > 1 && channels == samples && (double)frames * (double)slices == (double)images)
        channels = 1;
    if (frames == 1 && channels == 1 && slices == 1)
        slices = images;
    struct ht_dimension *time = ht_tiff_axes_add(axes, 'T', frames);
    if (time && get_number(values, "finterval", 0) > 0) {
        const char *unit = ht_json_get_text(values, "tunit");
        time->spacing = get_number(values, "finterval", 0);
        time->units = ht_tiff_normalize_unit(unit ? unit : "sec");
    }
    const json_t *resolution = json_object_get(series->tags, "resolution");
    const bool has_unit = ht_json_get_text(values, "unit") != nullptr;
    set_positions(ht_tiff_axes_add(axes, 'Z', slices), values,
                  get_number(values, "spacing", has_unit), "zunit", "zorigin");
    ht_tiff_axes_add(axes, 'C', channels);
    const double x = ht_json_get_real_at(resolution, 0), y = ht_json_get_real_at(resolution, 1);
    if (has_unit || x != 1 || y != 1) {
        set_positions(&axes->cols, values, resolution ? 1 / x : has_unit, "unit", "xorigin");
        set_positions(&axes->rows, values, resolution ? 1 / y : has_unit, "yunit", "yorigin");
    }
    read_calibration(values, series->tags);
}

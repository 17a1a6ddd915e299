/* Maps run through evenly spaced stops in OKLCh, the polar form of the OKLab colour space. Their
 * lightness changes at a constant rate, so equal steps in value look equal, also in greyscale. */
#include "io/image/palette.h"

#include <math.h>
#include <string.h>

enum { STOP_COUNT = 5 };

struct stop {
    double lightness, chroma, hue_degrees;
};

static const struct map {
    const char *name;
    bool is_centred;
    struct ht_color missing;
    struct stop stops[STOP_COUNT];
} maps[] = {
    {"aurora",
     false,
     {200, 200, 200},
     {{0.24, 0.11, 300},
      {0.415, 0.10, 258},
      {0.59, 0.10, 205},
      {0.765, 0.145, 152},
      {0.94, 0.18, 106}}},
    {"heat",
     false,
     {110, 150, 170},
     {{0.12, 0.04, 280},
      {0.335, 0.15, 315},
      {0.55, 0.19, 375},
      {0.765, 0.16, 422},
      {0.98, 0.08, 465}}},
    {"gray",
     false,
     {214, 60, 160},
     {{0, 0, 0}, {0.25, 0, 0}, {0.5, 0, 0}, {0.75, 0, 0}, {1, 0, 0}}},
    {"diverging",
     true,
     {90, 90, 90},
     {{0.40, 0.14, 260}, {0.685, 0.12, 242}, {0.97, 0, 225}, {0.685, 0.14, 38}, {0.40, 0.15, 22}}},
};

static uint8_t encode_srgb(double linear)
{
    const double encoded =
        linear <= 0.0031308 ? 12.92 * linear : 1.055 * pow(linear, 1 / 2.4) - 0.055;
    return (uint8_t)lround(255 * fmin(fmax(encoded, 0), 1));
}

/* The matrices are those that define OKLab. */
static struct ht_color convert_to_srgb(struct stop color)
{
    const double a = color.chroma * cos(color.hue_degrees * M_PI / 180);
    const double b = color.chroma * sin(color.hue_degrees * M_PI / 180);
    const double l = pow(color.lightness + 0.3963377774 * a + 0.2158037573 * b, 3);
    const double m = pow(color.lightness - 0.1055613458 * a - 0.0638541728 * b, 3);
    const double s = pow(color.lightness - 0.0894841775 * a - 1.2914855480 * b, 3);
    return (struct ht_color){
        encode_srgb(4.0767416621 * l - 3.3077115913 * m + 0.2309699292 * s),
        encode_srgb(-1.2684380046 * l + 2.6097574011 * m - 0.3413193965 * s),
        encode_srgb(-0.0041960863 * l - 0.7034186147 * m + 1.7076147010 * s),
    };
}

static double interpolate_linearly(double from, double to, double fraction)
{
    return from + (to - from) * fraction;
}

static struct stop interpolate_color(const struct map *map, int level)
{
    const double position = (double)level * (STOP_COUNT - 1) / (HT_LEVEL_COUNT - 1);
    const int index = (int)fmin(position, STOP_COUNT - 2);
    struct stop from = map->stops[index], to = map->stops[index + 1];
    /* Grey has no hue of its own. */
    if (from.chroma == 0)
        from.hue_degrees = to.hue_degrees;
    if (to.chroma == 0)
        to.hue_degrees = from.hue_degrees;
    return (struct stop){interpolate_linearly(from.lightness, to.lightness, position - index),
                         interpolate_linearly(from.chroma, to.chroma, position - index),
                         interpolate_linearly(from.hue_degrees, to.hue_degrees, position - index)};
}

int ht_palette_init(struct ht_palette *palette, const char *name, struct ht_error *err)
{
    for (const struct map *map = maps; map < maps + HT_COUNT(maps); map++) {
        if (name && strcmp(name, map->name) != 0)
            continue;
        *palette = (struct ht_palette){.name = map->name, .is_centred = map->is_centred};
        for (int level = 0; level < HT_LEVEL_COUNT; level++)
            palette->colors[level] = convert_to_srgb(interpolate_color(map, level));
        palette->colors[HT_MISSING_LEVEL] = map->missing;
        return HT_OK;
    }
    return ht_fail(err, HT_USAGE, "--colors takes aurora, heat, gray or diverging, not '%s'", name);
}

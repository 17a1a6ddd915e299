#include "io/tiff/units.h"

#include <string.h>

#include "kernels/core/portable.h"

static const struct ht_tiff_unit units[] = {
    {"kilometer", "km", "km", "kilometre", 1e3},
    {"meter", "m", "meter", "metre meters metres", 1},
    {"centimeter", "cm", "cm", "centimetre", 1e-2},
    {"millimeter", "mm", "mm", "millimetre", 1e-3},
    {"micrometer", "\u00B5m", "um", "micrometre micron microns \u03BCm \\u00B5m \\u00b5m", 1e-6},
    {"nanometer", "nm", "nm", "nanometre", 1e-9},
    {"angstrom", "\u00C5", "\\u00C5", "Angstrom \u212B", 1e-10},
    {"picometer", "pm", "pm", "picometre", 1e-12},
    {"inch", "in", "inch", "inches", 0.0254},
    {"day", "d", "day", "days"},
    {"hour", "h", "hr", "hours"},
    {"minute", "min", "min", "minutes"},
    {"second", "s", "sec", "seconds"},
    {"millisecond", "ms", "ms", "msec"},
    {"microsecond", "\u00B5s", "us", "usec \\u00B5s"},
    {"nanosecond", "ns", "ns", "nsec"}};

static bool contains_word(const char *words, const char *word)
{
    for (const char *found = words; *word && (found = strstr(found, word)); found++)
        if ((found == words || found[-1] == ' ') && strchr(" ", found[strlen(word)]))
            return true;
    return false;
}

const struct ht_tiff_unit *ht_tiff_find_unit(const char *text)
{
    for (const struct ht_tiff_unit *unit = units; text && unit < units + HT_COUNT(units); unit++)
        if (strcmp(text, unit->name) == 0 || strcmp(text, unit->symbol) == 0 ||
            strcmp(text, unit->imagej_name) == 0 || contains_word(unit->aliases, text))
            return unit;
    return nullptr;
}

const char *ht_tiff_normalize_unit(const char *text)
{
    return ht_tiff_find_unit(text) ? ht_tiff_find_unit(text)->name : text;
}

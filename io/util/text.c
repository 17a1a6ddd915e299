#include "io/util/text.h"

#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static locale_t c_locale;

static void create_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

static locale_t get_c_locale(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_c_locale);
    return c_locale;
}

const char *ht_parse_number(const char *text, double *number)
{
    char *end;
    *number = strtod_l(text, &end, get_c_locale());
    return end == text ? nullptr : end;
}

const char *ht_parse_exact_number(const char *text, long double *number)
{
    char *end;
    double rounded_once;
    *number = strtold_l(text, &end, get_c_locale());
    if (*number != rintl(*number) && ht_parse_number(text, &rounded_once))
        *number = rounded_once;
    return end == text ? nullptr : end;
}

json_t *ht_json_from_text(const char *text)
{
    json_t *string = json_string(text);
    char *escaped = string ? nullptr : malloc(4 * strlen(text) + 1);
    if (!escaped)
        return string;
    char *end = escaped;
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        end += sprintf(end, *c < 0x80 ? "%c" : "\\x%02x", *c);
    string = json_string(escaped);
    free(escaped);
    return string;
}

json_t *ht_json_from_number(long double number)
{
    if (!isfinite(number))
        return json_string(isnan(number) ? "nan" : number < 0 ? "-inf" : "inf");
    if (number != rintl(number) || number < INT64_MIN || number > UINT64_MAX)
        return json_real((double)number);
    return number > INT64_MAX ? json_sprintf("%.0Lf", number) : json_integer((json_int_t)number);
}

struct ht_size_text ht_format_size(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct ht_size_text size;
    int unit = 0;
    for (; bytes >= 1024 && unit < 6; unit++)
        bytes /= 1024;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit && bytes < 100, bytes, units[unit]);
    return size;
}

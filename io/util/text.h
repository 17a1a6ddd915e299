/* Numbers and names as text, whatever the caller's locale. */
#ifndef HT_IO_UTIL_TEXT_H
#define HT_IO_UTIL_TEXT_H

#include <jansson.h>
#include <stddef.h>

/* Parses the number at the start of `text`. Returns the rest, or nullptr if there is none. */
const char *ht_parse_number(const char *text, double *number);
/* The same, exact for every 64-bit integer. */
const char *ht_parse_exact_number(const char *text, long double *number);

/* A JSON string. Bytes that are not UTF-8 are escaped as \xNN, since JSON cannot hold them. */
json_t *ht_json_from_text(const char *text);
/* A JSON number, or a string for NaN, an infinity or an integer above INT64_MAX. */
json_t *ht_json_from_number(long double number);

struct ht_size_text {
    char text[32];
};

/* As "1.5 GiB". */
struct ht_size_text ht_format_size(double bytes);

#endif

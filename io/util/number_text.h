/* A number as text that parses to the same value, whatever the caller's locale. */
#ifndef HT_IO_UTIL_NUMBER_TEXT_H
#define HT_IO_UTIL_NUMBER_TEXT_H

struct ht_number_text {
    char text[32];
};

/* Exact for every double and every 64-bit integer. */
struct ht_number_text ht_format_number(long double number);

#endif

/* Human-readable output. Names from files and arguments are escaped, so that they cannot inject
 * terminal control sequences. */
#ifndef CLI_TERMINAL_H
#define CLI_TERMINAL_H

#include <stdio.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

/* Call first, while there is one thread. */
void terminal_init(void);

/* Writes `text`, with \xNN for what is not printable, and returns its width in columns. A nullptr
 * stream only measures. */
int print_text(FILE *stream, const char *text);

void print_line(FILE *stream, const char *format, ...) PRINTF_LIKE(2);

/* An indented line with its label in a column of its own. */
void print_field(FILE *stream, const char *label, const char *format, ...) PRINTF_LIKE(3);

/* A string returned by value, which needs no freeing. */
struct short_text {
    char text[512];
};

struct short_text format_text(const char *format, ...) PRINTF_LIKE(1);
struct short_text format_count(double count, const char *noun); /* "1 band", "2 bands" */
struct short_text format_size(double bytes);
struct short_text format_duration(double seconds);
struct short_text format_rate(double elements_per_second);

#endif

/* Accessors for the library's JSON report. An absent key reads as 0 or "". */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <jansson.h>

#include "src/cli/terminal.h"

double get_number(const json_t *object, const char *key);
const char *get_text(const json_t *object, const char *key);

/* Of a string, a number, or a list of those. */
struct short_text format_value(const json_t *value);
struct short_text format_list(const json_t *list, const char *separator);
struct short_text format_shape(const json_t *shape);

double get_total_seconds(const json_t *report);
struct short_text format_total_time(const json_t *report);

#endif

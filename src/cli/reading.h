/* The report's description of how stored values were read, as text. */
#ifndef CLI_READING_H
#define CLI_READING_H

#include <jansson.h>

#include "src/cli/terminal.h"

/* Each takes a "reading" object, and returns "" if it has nothing to say. */
struct short_text format_axes(const json_t *reading);
struct short_text format_markers(const json_t *reading);
struct short_text format_value_kind(const json_t *reading);

/* Takes a "packing" object. */
struct short_text format_packing(const json_t *packing);

/* One field for each of the convention, the axes, the packing and the markers. */
void print_reading(FILE *stream, const json_t *reading);

#endif

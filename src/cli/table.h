/* Aligned tables on stdout. */
#ifndef CLI_TABLE_H
#define CLI_TABLE_H

#include <jansson.h>

/* A row is a list of strings, numbers, lists of strings and nulls. Fractions keep `digits`
 * significant digits. Columns that hold nothing are left out. */
void print_table(const json_t *headings, const json_t *rows, int digits);

#endif

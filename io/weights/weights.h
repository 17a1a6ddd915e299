/* Weight matrices from option values, text files and datasets. docs/arithmetic.md lists the forms.
 *
 * Each function returns finite numbers in row-major order, for the caller to free, or an error with
 * the line and the cause. `origin` names the text in messages. */
#ifndef HT_IO_WEIGHTS_WEIGHTS_H
#define HT_IO_WEIGHTS_WEIGHTS_H

#include <stdint.h>

#include "kernels/core/status.h"

enum { HT_MAX_WEIGHTS_BYTES = 4 << 20 }; /* ten times the longest list of taps, in UTF-16 */

/* A semicolon ends a row. */
int ht_weights_parse_argument(const char *text, const char *origin, double **values, int64_t *rows,
                              int64_t *cols, struct ht_error *err);
/* A semicolon separates the numbers of a row, unless the text has brackets. */
int ht_weights_parse_file_text(const char *text, const char *origin, double **values, int64_t *rows,
                               int64_t *cols, struct ht_error *err);
/* `name` is a text file, a file with one dataset, or "FILE:/dataset". `*frames` is 0 unless that
 * has three axes and several frames. */
int ht_weights_load_array(const char *name, double **values, int64_t *frames, int64_t *rows,
                          int64_t *cols, struct ht_error *err);

#endif

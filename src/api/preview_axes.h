/* The two axes that a preview shows: which they are, their direction, and their positions. */
#ifndef HT_SRC_API_PREVIEW_AXES_H
#define HT_SRC_API_PREVIEW_AXES_H

#include "io/image/ticks.h"
#include "src/api/job.h"

/* Opens the input so that its frames are the slices to show, with a map's north along the rows.
 * Sets
 * `*is_transposed` if that exchanged the file's two spatial axes. Close the input even after a
 * failure. */
int ht_preview_open_input(halotile_job *job, const char *name, struct ht_input **input,
                          int64_t *frame, bool *is_transposed);

/* The positions of `elements` along the input's rows or columns, or else their indices. Sets
 * `*is_reversed` if the image must show them in reverse order for north to be up and east right. */
int ht_preview_describe_axis(halotile_job *job, const struct ht_input *input, bool is_row_axis,
                             struct ht_interval elements, struct ht_scale *scale,
                             bool *is_reversed);

#endif

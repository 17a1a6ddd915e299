/* The arithmetic of a line buffer: along x into lines, then along y and z into output rows. */
#ifndef HT_KERNELS_REFERENCE_LINE_H
#define HT_KERNELS_REFERENCE_LINE_H

#include "kernels/reference/line_buffer.h"

/* The part of `scratch` that receives the input row. */
struct ht_row ht_get_input_row(const struct ht_line_buffer *buffer, double *scratch);

void ht_fill_input_row_with_z_padding(const struct ht_line_buffer *buffer, double *scratch);

/* From that input row, or from a row of constant padding. */
__attribute__((nonnull)) void ht_compute_line(const struct ht_line_buffer *buffer, bool is_padding,
                                              double *scratch, double *line);

/* Reduces the buffer's `lines`, the first of which is at row position `top`, into one of its
 * `frame_lines`. */
void ht_reduce_lines_along_y(const struct ht_line_buffer *buffer, int64_t top, double *frame_line);

/* From the buffer's `frame_lines` if it has any, and otherwise from its `lines`. */
void ht_combine_lines(const struct ht_line_buffer *buffer, int64_t top, struct ht_row row);

/* For regions of these shapes. */
double ht_estimate_lines_ns(const struct ht_line_buffer *buffer, struct ht_shape output,
                            struct ht_shape input);

#endif

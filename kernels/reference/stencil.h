/* Evaluates one stencil node of the reference, an output row at a time. */
#ifndef HT_KERNELS_REFERENCE_STENCIL_H
#define HT_KERNELS_REFERENCE_STENCIL_H

#include "kernels/reference/line_buffer.h"

/* The stencil's input. Under the wrap edge `position` is not reduced modulo the row count. */
struct ht_row_reader {
    void (*read_row)(const void *user, int64_t frame, int64_t position, struct ht_interval cols,
                     struct ht_row values);
    const void *user;
    bool is_stateless;    /* rows may then be read concurrently */
    struct ht_error *err; /* records a failure of the reader or of the stencil */
};

/* A stencil that filters z reads each frame of its input region once, row by row, into a "plane" of
 * lines: one for each output row, reduced along y, or else the terms of each input row. */
struct ht_reference_stencil {
    struct ht_line_buffer buffer;
    int64_t frame; /* of the buffered lines; -1 if there are none */
    struct ht_interval rows, input_frames, input_rows;
    int64_t plane_count, plane_lines; /* each includes one for constant padding */
    double *planes;
    int64_t *plane_frames; /* the frame in each plane */
};

/* For the node's `region`, which needs `input` of the node's producer. Close the stencil even after
 * a failure; closing a zeroed struct does nothing. */
void ht_reference_stencil_open(struct ht_reference_stencil *self, const struct ht_stencil *stencil,
                               struct ht_region region, struct ht_region input,
                               bool has_exact_input, bool has_exact_output, struct ht_error *err);
void ht_reference_stencil_close(struct ht_reference_stencil *self);

/* Discards all buffered results, and from then on assumes that no partial sum overflows. */
void ht_reference_stencil_assume_no_overflow(struct ht_reference_stencil *self);

void ht_reference_stencil_compute_row(struct ht_reference_stencil *self,
                                      const struct ht_row_reader *reader, int64_t frame,
                                      int64_t position, struct ht_row values);

struct ht_stencil_cost {
    double ns;
    size_t bytes;
    size_t task_bytes; /* needed only during a call */
};

/* The cost of evaluating a region with the shape `output` and the columns `cols`. */
struct ht_stencil_cost
ht_reference_stencil_estimate_cost(const struct ht_stencil *stencil, struct ht_shape output,
                                   struct ht_interval cols, struct ht_shape input,
                                   bool has_exact_input, bool has_exact_output);

#endif

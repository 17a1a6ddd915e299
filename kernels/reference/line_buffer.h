/* The state of one stencil of the reference, for a range of columns. Each input row is reduced
 * along x into a "line". A ring buffer keeps the lines of one window, which are reduced along y
 * into an output row. */
#ifndef HT_KERNELS_REFERENCE_LINE_BUFFER_H
#define HT_KERNELS_REFERENCE_LINE_BUFFER_H

#include "kernels/core/status.h"
#include "kernels/graph/graph.h"
#include "kernels/reference/window.h"

enum {
    HT_PADDING_INDEX = -1, /* the index of a row or column that is constant padding */
    HT_LINE_BLOCK = 16 /* lines in a block whose partial result is kept, if all weights are equal */
};

/* How the totals of a line are computed. */
enum ht_line_method {
    HT_LINE_TERMS,     /* no totals: a window that is not separable keeps its terms */
    HT_LINE_BY_WINDOW, /* for few columns */
    HT_LINE_BY_TAP,
    HT_LINE_BY_DOUBLING /* if all weights are equal */
};

struct ht_line_buffer {
    const struct ht_stencil *stencil;
    struct ht_axis z, y, x; /* a window that contains the windows of all passes */
    struct ht_window windows[3];
    enum ht_line_method method;
    bool has_exact_input, has_exact_output;
    struct ht_interval cols, input_cols; /* either may wrap */
    /* Under any edge but HT_WRAP, the two parts of wrapping columns are padded separately. `cols`
     * then includes this gap of unused results between them. */
    struct ht_interval gap;
    int64_t padded_count;        /* of the columns that the windows cover */
    struct ht_interval unpadded; /* those of them that are contiguous in an input row */
    int64_t part_count;          /* totals or terms of one pass in a line */
    int64_t line_doubles, scratch_doubles;
    int slot_count, block_count;

    /* One allocation, which starts at `slots`. */
    double *slots;              /* lines: the windows' centres, then one part for each pass */
    double *blocks;             /* each is one part */
    double *scratch;            /* an input row, then two temporary rows */
    double *uniform_weights;    /* of one row of a box */
    double **lines;             /* the line for each row of the current window */
    double **frame_lines;       /* of a separable window with several frames: a line for each */
    struct ht_row *window_rows; /* of a median, a deviation or a footprint: the parts of `lines` */
    double *window_elements;    /* scratch for selecting from those rows */
    int64_t *first_rows;        /* the row in each slot, then the first row of each block */
    int64_t *sources;           /* the offset of each padded column in an input row */
    int *stale_rows;            /* rows of the current window whose lines must be computed */
};

/* Sets only the sizes, and returns the bytes that opening allocates. */
size_t ht_line_buffer_set_sizes(struct ht_line_buffer *buffer, const struct ht_stencil *stencil,
                                struct ht_interval cols, bool has_exact_input,
                                bool has_exact_output);
/* `input_cols` are the columns that each input row will hold. */
void ht_line_buffer_open(struct ht_line_buffer *buffer, size_t bytes, struct ht_interval input_cols,
                         struct ht_error *err);
void ht_line_buffer_close(struct ht_line_buffer *buffer);

/* Invalidates the slots and blocks, which each new frame requires. */
void ht_line_buffer_invalidate(const struct ht_line_buffer *buffer);

/* The array index that `position` maps to, or HT_PADDING_INDEX. */
int64_t ht_reference_map_index(const struct ht_axis *axis, int64_t position);

static inline int64_t ht_floor_mod(int64_t number, int64_t period)
{
    return number >= 0 && number < period ? number : (number % period + period) % period;
}

#endif

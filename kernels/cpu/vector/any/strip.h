/* Every pass processes one strip of columns at a time, so that its rows stay in cache. */
#ifndef HT_KERNELS_CPU_VECTOR_ANY_STRIP_H
#define HT_KERNELS_CPU_VECTOR_ANY_STRIP_H

#include "kernels/common/edge.h"
#include "kernels/cpu/vector/prefetcher.h"
#include "kernels/cpu/vector/simd.h"

#define ht_strip_get_max_cols HT_FOR_WIDTH(ht_strip_get_max_cols)
#define ht_strip_init HT_FOR_WIDTH(ht_strip_init)
#define ht_strip_advance HT_FOR_WIDTH(ht_strip_advance)
#define ht_strip_set_prefetch_rows HT_FOR_WIDTH(ht_strip_set_prefetch_rows)

/* Kernels may round a row of scratch up to whole tiles, and a row of the output up to whole
 * steps. */
enum { TILE_COLS = 16 * LANES, STEP_VECTORS = 4, STEP_COLS = STEP_VECTORS * LANES };

struct ht_column_strip {
    struct ht_pass_call *call;
    int64_t max_cols; /* whole tiles */
    int alignment;    /* strips start at multiples of this in the array */

    bool can_stream; /* set by a kernel that writes whole cache lines of the output directly */

    int64_t frame;           /* of the output, in the array */
    int64_t frame_step;      /* the frames that a kernel processes with each strip; 1 at first */
    int64_t frame_shift;     /* from `frame` to the position along z that rows are loaded from */
    int64_t first_col, cols; /* in the array */
    int64_t skipped_cols;    /* leading columns that precede the output region */
    bool saw_missing;
    /* How a kernel that writes final values stores them: with non-temporal stores, or to scratch
     * for ht_row_add_statistics, which then streams them. With neither, it stores them normally. */
    bool streams, stages;

    struct ht_prefetcher prefetcher;

    /* Buffer for one input row: ht_strip_get_input_width elements, then zeros up to
     * `padded_count`. */
    element *padded;
    int64_t padded_count;
    /* The input columns of `padded`: the interval `run` is contiguous from input offset
     * `run_source`, and `sources` has the offset of each other column. */
    struct ht_interval run;
    int64_t run_source, *sources;
};

/* The widest strip for a kernel that buffers `kept_rows` rows. */
int64_t ht_strip_get_max_cols(const struct ht_pass *pass, int64_t kept_rows);

/* Chooses the strip width for a kernel that buffers `kept_rows` rows, and allocates scratch. */
void ht_strip_init(struct ht_column_strip *strip, struct ht_pass_call *call, int64_t kept_rows,
                   int alignment);

/* Moves to the first or next strip. Returns false after the last one, or after cancellation. */
bool ht_strip_advance(struct ht_column_strip *strip);

/* Sets the prefetcher to `count` rows of the input from `position`, and of the output from
 * `row`. */
void ht_strip_set_prefetch_rows(struct ht_column_strip *strip, int64_t position, int64_t row,
                                int count);

HT_INLINE int64_t ht_strip_get_input_width(const struct ht_column_strip *strip)
{
    return strip->cols + (strip->call->pass->x.size - 1) * strip->call->depth;
}

HT_INLINE int64_t ht_strip_count_output_cols(const struct ht_column_strip *strip)
{
    return strip->cols - strip->skipped_cols;
}

/* Returns the offset in the input view of the frame that rows are loaded from, or HT_PADDING. */
HT_INLINE int64_t ht_strip_get_input_frame(const struct ht_column_strip *strip)
{
    return ht_map_frame_offset(&strip->call->pass->z, strip->call->in->region.frames, strip->frame,
                               strip->frame_shift);
}

/* Returns the element of `view` at the strip's first output column and the array's `row`. */
HT_INLINE void *ht_strip_get_elements(const struct ht_column_strip *strip,
                                      const struct ht_array_view *view, int64_t row)
{
    const struct ht_pass *pass = strip->call->pass;
    const int64_t col = ht_interval_get_offset(view->region.cols, pass->x.length,
                                               strip->first_col + strip->skipped_cols);
    char *elements = ht_view_get_row(
        view, ht_interval_get_offset(view->region.frames, pass->z.length, strip->frame),
        ht_interval_get_offset(view->region.rows, pass->y.length, row));
    return elements + col * (int64_t)ht_dtype_get_size(view->dtype);
}

#endif

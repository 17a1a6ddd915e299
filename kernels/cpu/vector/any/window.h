/* The sliding window: each input row of a strip is prepared once and kept in a ring buffer, and
 * groups of output rows are combined from the ring. A kernel supplies those two operations. */
#ifndef HT_KERNELS_CPU_VECTOR_ANY_WINDOW_H
#define HT_KERNELS_CPU_VECTOR_ANY_WINDOW_H

#include "kernels/cpu/vector/any/ring.h"
#include "kernels/cpu/vector/any/rows.h"

#define ht_window_init HT_FOR_WIDTH(ht_window_init)
#define ht_window_allocate_ring HT_FOR_WIDTH(ht_window_allocate_ring)
#define ht_window_run_rows HT_FOR_WIDTH(ht_window_run_rows)
#define ht_window_run HT_FOR_WIDTH(ht_window_run)

/* A weighted pass that skips missing values runs on two layers: the values, and 1 where valid. */
enum ht_layer { HT_VALUES, HT_VALIDITY, HT_LAYER_COUNT };

struct ht_result_rows {
    element *elements;
    int64_t pitch;
    bool is_output; /* the rows need final values, since `write_row` is bypassed */
    bool streams;   /* see store_output */
};

struct ht_sliding_window;

/* Each kernel's struct starts with the window, so these functions can cast it to that struct. */
struct ht_window_operations {
    /* Computes a ring row from a padded input row. */
    void (*prepare_row)(struct ht_sliding_window *, const element *padded, element *row);
    /* Fills at least `rows` rows of results, rounded up to whole vectors. */
    void (*combine_rows)(struct ht_sliding_window *, enum ht_layer, struct ht_result_rows);
    /* Writes the array's `row` from results; `validity` is nullptr if no input was missing. */
    void (*write_row)(const struct ht_column_strip *, int64_t row, element *values,
                      const element *validity);
    bool is_weighted, can_write_output;
    bool is_column_major; /* writes one vector of each row in turn */
    /* A ring row holds a prepared row for each frame of the window, `frame_pitch` apart. */
    bool stacks_frames;
};

struct ht_sliding_window {
    struct ht_column_strip strip;
    const struct ht_window_operations *operations;
    int group_rows;
    int64_t element_operations; /* estimated operations for one output element */

    /* The current group. Its input row i is at `ring + offsets[layer][i]` for every i below `y.size
     * + group_rows - 1`, even in a short group. */
    int64_t first_row;
    int rows;
    bool is_first, has_missing;
    element *ring;
    ptrdiff_t *offsets[HT_LAYER_COUNT];
    int64_t frame_pitch;

    /* The rest is private to window.c. */
    int capacity;
    element *results[HT_LAYER_COUNT];
    int64_t ring_pitch, result_pitch;
    struct ht_ring_slot *slots;
    element *padded_validity;
    int64_t last_missing_row;
    bool has_valid_row;
    struct ht_interval pending_rows; /* final values that are not yet in the statistics */
    const element *staged_row;       /* the first of them if they are in scratch, else nullptr */
};

/* Strips and groups start at array indices that are multiples of `alignment`. */
void ht_window_init(struct ht_sliding_window *window, struct ht_pass_call *call,
                    const struct ht_window_operations *operations, int group_rows, int alignment);

/* Call this after ht_window_init, with the element count of a prepared row. */
void ht_window_allocate_ring(struct ht_sliding_window *window, int64_t element_count);

void ht_window_run(struct ht_sliding_window *window);

/* Slides over `rows` of the current strip, and calls `use_group` once each group is loaded. */
void ht_window_run_rows(struct ht_sliding_window *window, struct ht_interval rows,
                        void (*use_group)(struct ht_sliding_window *));

/* Whether the kernel's final values could fill whole cache lines of the output. */
HT_INLINE bool ht_can_stream_results(const struct ht_sliding_window *window)
{
    return window->strip.call->pass->epilogue == HT_EPILOGUE_STORE &&
           (!window->operations->is_column_major || VECTOR_BYTES == HT_CACHE_LINE_BYTES);
}

/* Whether, without missing values, `write_row` would only copy the results, and whole vectors fit
 * in the output rows. */
HT_INLINE bool ht_can_bypass_write_row(const struct ht_column_strip *strip)
{
    return strip->call->pass->epilogue == HT_EPILOGUE_STORE && !strip->call->pass->encoding &&
           strip->skipped_cols == 0 && strip->cols % STEP_COLS == 0;
}

HT_INLINE const element *ht_window_get_row(const struct ht_sliding_window *window,
                                           enum ht_layer layer, int row)
{
    return window->ring + window->offsets[layer][row];
}

#endif

/* The third axis of a separable weighted pass. For one tile of rows and columns at a time, the
 * sliding window filters each input frame into a "plane". A ring buffer keeps the planes in cache,
 * and groups of output frames are combined from it. */
#ifndef HT_KERNELS_CPU_VECTOR_REAL_FRAMES_H
#define HT_KERNELS_CPU_VECTOR_REAL_FRAMES_H

#include "kernels/cpu/vector/any/window.h"

#define ht_frame_ring_init HT_FOR_WIDTH(ht_frame_ring_init)
#define ht_frame_ring_run HT_FOR_WIDTH(ht_frame_ring_run)

/* The inputs of `count` consecutive outputs along y or z, from index `first` of that axis. Input i
 * is at `elements + offsets[i]`. */
struct ht_line_group {
    const element *elements;
    const ptrdiff_t *offsets;
    int64_t first;
    int count;
    int tile_row;  /* 0 along y */
    bool is_first; /* no group of this tile precedes it */
};

HT_INLINE struct ht_line_group ht_window_get_group(const struct ht_sliding_window *window,
                                                   enum ht_layer layer)
{
    return (struct ht_line_group){
        window->ring, window->offsets[layer], window->first_row, window->rows, 0, window->is_first};
}

/* A kernel's struct starts with the ring, which starts with the window. */
struct ht_frame_ring {
    struct ht_sliding_window window;
    /* Like `combine_rows`, for one row of the tile; the result rows belong to successive frames. */
    void (*combine_frames)(struct ht_frame_ring *, enum ht_layer, struct ht_line_group,
                           struct ht_result_rows);
    bool can_write_output;
    element frame_weight; /* the result along x and y for a window of ones */
    int tile_rows;        /* at most */
    int64_t row_pitch;

    /* The rest is private to frames.c. */
    int group_frames, capacity;
    int64_t plane_pitch;
    element *planes, *results[HT_LAYER_COUNT];
    struct ht_ring_slot *slots;
    ptrdiff_t *offsets[HT_LAYER_COUNT];
    struct ht_interval rows; /* of the tile */
    int64_t first_row;       /* of a plane: `rows.start`, rounded down to the strip's alignment */
    int slot;                /* that is being filled */
    bool has_valid_plane;
};

/* Call this after ht_window_init. If the pass does not filter z, it allocates nothing, and
 * ht_frame_ring_run only runs the window. */
void ht_frame_ring_init(struct ht_frame_ring *ring, int group_frames);
void ht_frame_ring_run(struct ht_frame_ring *ring);

#endif

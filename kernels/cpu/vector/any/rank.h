/* The kernels behind ht_run_median and ht_run_extremum; see cpu/rank_method.h. */
#ifndef HT_KERNELS_CPU_VECTOR_ANY_RANK_H
#define HT_KERNELS_CPU_VECTOR_ANY_RANK_H

#include "kernels/cpu/rank_method.h"
#include "kernels/cpu/vector/any/keys.h"
#include "kernels/cpu/vector/any/window.h"

#define ht_prepare_key_row HT_FOR_WIDTH(ht_prepare_key_row)

ht_pass_kernel HT_FOR_WIDTH(ht_run_ordinal), HT_FOR_WIDTH(ht_run_chords),
    HT_FOR_ISA(ht_run_histogram);

/* The `prepare_row` of a struct ht_window_operations. */
void ht_prepare_key_row(struct ht_sliding_window *window, const element *padded, element *row);

HT_INLINE vkey ht_select_extremum(bool is_max, vkey a, vkey b)
{
    return is_max ? select_max(a, b) : select_min(a, b);
}

/* The offset in the ring of a chord's first element, for row `row` of the current group. */
HT_INLINE ptrdiff_t ht_get_chord_offset(const struct ht_sliding_window *window, int row,
                                        struct ht_chord chord)
{
    return window->offsets[HT_VALUES][row + chord.y] + chord.z * window->frame_pitch +
           chord.x * window->strip.call->depth;
}

/* Returns up to `max_count` frames of the output from `first`, all in one volume. */
HT_INLINE struct ht_interval ht_get_next_frames(const struct ht_pass_call *call, int64_t first,
                                                int64_t max_count)
{
    const int64_t depth = call->pass->z.length;
    const int64_t count = ht_min(ht_interval_get_end(call->out->region.frames) - first, max_count);
    return (struct ht_interval){first, depth > 0 ? ht_min(count, depth - first % depth) : count};
}

#endif

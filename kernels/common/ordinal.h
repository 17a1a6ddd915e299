/* Selection in windows of any size and shape (after Weiss, "Fast isotropic median filtering",
 * 2025).
 *
 * A tile and its halo are sorted once. The sorted elements form segments of HT_SEGMENT_ELEMENTS,
 * and each element is replaced by the index of its segment. A window keeps a pivot, which is a
 * segment index, and the count of its members below the pivot. When the window moves by one
 * element, only its edges change that count. The pivot then moves, by testing which elements of a
 * segment lie in the window, until its segment holds the requested rank. */
#ifndef HT_KERNELS_COMMON_ORDINAL_H
#define HT_KERNELS_COMMON_ORDINAL_H

#include "kernels/graph/footprint.h"

HT_BEGIN_C

enum {
    HT_SEGMENT_ELEMENTS = 64,
    HT_MISSING_SEGMENT = INT16_MAX /* the segment index of missing elements, which are not sorted */
};

/* The index of the result among `valid_count` sorted elements; -1 if there is none. */
HT_INLINE int ht_get_rank(double percentile, int valid_count)
{
    return (int)ht_min(valid_count - 1, (int)(valid_count * percentile / 100));
}

/* Arrays are indexed by ht_region_axis. The inputs of a tile are dense, in C order. */
struct ht_rank_tile {
    int outputs[HT_AXIS_COUNT], window[HT_AXIS_COUNT];
    int strides[HT_AXIS_COUNT], element_count; /* of the inputs */
    int shifts[HT_AXIS_COUNT];                 /* of the coordinates in a packed position */
};

struct ht_rank_tile ht_make_rank_tile(const struct ht_pass *pass, int frames, int rows, int cols);

/* Costs are relative to that of loading and sorting one element. */
struct ht_ordinal_costs {
    double segment, row, tile; /* of testing a segment; of starting a row, and a tile */
    int col_multiple;
};

/* Returns the tile, with outputs within `shape` and at most `max_elements` inputs, that has the
 * least estimated cost for each output. It has one output if the window alone exceeds the limit. */
struct ht_rank_tile ht_choose_ordinal_tile(const struct ht_pass *pass, struct ht_shape shape,
                                           struct ht_ordinal_costs costs, int max_elements);

/* The limit for a tile in main memory. */
HT_INLINE int ht_get_max_tile_elements(const struct ht_pass *pass)
{
    return (int)ht_max(1 << 18, 4 * ht_pass_count_window_elements(pass));
}

/* Shrinks `tile` so that as many tiles cover `shape`, but all have about the same size. */
struct ht_rank_tile ht_balance_rank_tile(const struct ht_pass *pass,
                                         const struct ht_rank_tile *tile, struct ht_shape shape,
                                         int col_multiple);

/* A position holds an element's coordinates in its tile, each followed by a spare bit. */
HT_INLINE uint32_t ht_pack_position(const struct ht_rank_tile *tile, int z, int y, int x)
{
    return (uint32_t)(z << tile->shifts[HT_FRAMES] | y << tile->shifts[HT_ROWS] | x);
}

HT_INLINE int ht_get_coordinate(const struct ht_rank_tile *tile, uint32_t position, int axis)
{
    const uint32_t field =
        axis == HT_FRAMES ? position : position & ((1U << tile->shifts[axis - 1]) - 1);
    return (int)(axis == HT_COLS ? field : field >> tile->shifts[axis]);
}

HT_INLINE int ht_get_tile_index(const struct ht_rank_tile *tile, int z, int y, int x)
{
    return z * tile->strides[HT_FRAMES] + y * tile->strides[HT_ROWS] + x;
}

HT_INLINE int ht_get_position_index(const struct ht_rank_tile *tile, uint32_t position)
{
    return ht_get_tile_index(tile, ht_get_coordinate(tile, position, HT_FRAMES),
                             ht_get_coordinate(tile, position, HT_ROWS),
                             ht_get_coordinate(tile, position, HT_COLS));
}

/* One more than the offset of a window's last corner from its first. */
HT_INLINE int ht_get_window_span(const struct ht_rank_tile *tile)
{
    return ht_get_tile_index(tile, tile->window[HT_FRAMES] - 1, tile->window[HT_ROWS] - 1,
                             tile->window[HT_COLS]);
}

/* Sets `is_member[offset]` for each offset from 0 to the window's span, inclusive. */
void ht_mark_members(const struct ht_pass *pass, const struct ht_rank_tile *tile,
                     uint8_t *is_member);

/* Two elements that enter and leave a window when it advances along an axis, as offsets from its
 * first corner before the move. */
struct ht_window_edge {
    int entering, leaving;
};

/* An upper bound on the result of ht_find_window_edges. */
int ht_get_max_window_edges(const struct ht_pass *pass, const struct ht_rank_tile *tile, int axis);

/* Returns the number of edges, which is 0 if the tile has one output along `axis`. */
int ht_find_window_edges(const struct ht_pass *pass, const struct ht_rank_tile *tile,
                         const uint8_t *is_member, int axis, struct ht_window_edge *edges);

HT_END_C
#endif

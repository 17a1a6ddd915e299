/* Binning: one result for each block of elements. docs/reductions.md specifies the results. */
#ifndef HT_KERNELS_GRAPH_BIN_H
#define HT_KERNELS_GRAPH_BIN_H

#include "kernels/core/region.h"

HT_BEGIN_C

/* Binning has all but HT_AGGREGATE_STD and HT_AGGREGATE_COUNT; a reduction all but the mode. */
enum ht_aggregate {
    HT_AGGREGATE_MEAN,
    HT_AGGREGATE_SUM,
    HT_AGGREGATE_MIN,
    HT_AGGREGATE_MAX,
    HT_AGGREGATE_MEDIAN, /* of an even count, the mean of the two middle elements */
    HT_AGGREGATE_MODE,   /* the least of the most frequent elements */
    HT_AGGREGATE_STD,
    HT_AGGREGATE_COUNT,
    HT_AGGREGATE_METHOD_COUNT
};

/* Blocks start at index 0 of each axis, and the last may be short. The input and the result have
 * one dtype: HT_F32, HT_F64 or, if the method selects elements, a 64-bit integer. */
struct ht_bin {
    enum ht_aggregate method;
    int64_t z, y, x;      /* the lengths of a block, at least 1 */
    bool spreads_missing; /* a missing element makes its block missing, instead of being skipped */

    /* Inferred from the input node. */
    struct ht_shape input_shape;
    bool has_nodata; /* of an integer dtype */
    union ht_value nodata;
};

/* The elements of the blocks `output`, on an axis of `length` elements. */
HT_INLINE struct ht_interval ht_bin_get_blocks(struct ht_interval output, int64_t block_length,
                                               int64_t length)
{
    const int64_t start = output.start * block_length;
    const struct ht_interval blocks = {start, ht_min(output.count * block_length, length - start)};
    return blocks;
}

/* The input frames of the blocks in frame `frame` of the result. */
HT_INLINE struct ht_interval ht_bin_get_frames(const struct ht_bin *bin, int64_t frame)
{
    struct ht_interval frames = {frame, 1};
    if (bin->z > 1) {
        const int64_t depth = bin->input_shape.depth, result_depth = ht_ceil_div(depth, bin->z);
        frames.start = frame % result_depth;
        frames = ht_bin_get_blocks(frames, bin->z, depth);
        frames.start += frame / result_depth * depth;
    }
    return frames;
}

HT_INLINE bool ht_aggregate_sorts_elements(enum ht_aggregate method)
{
    return method == HT_AGGREGATE_MEDIAN || method == HT_AGGREGATE_MODE;
}

/* The memory in which a kernel sorts one block. */
HT_INLINE size_t ht_bin_get_scratch_bytes(const struct ht_bin *bin)
{
    return ht_aggregate_sorts_elements(bin->method)
               ? (size_t)(bin->z * bin->y * bin->x) * sizeof(int64_t)
               : 0;
}

/* Whether every result is one of the input elements. */
HT_INLINE bool ht_aggregate_selects_elements(enum ht_aggregate method)
{
    return method == HT_AGGREGATE_MIN || method == HT_AGGREGATE_MAX || method == HT_AGGREGATE_MODE;
}

/* For example, "mean". */
HT_INLINE const char *ht_aggregate_get_name(enum ht_aggregate method)
{
    const char *const names[] = {"mean", "sum", "min", "max", "median", "mode", "std", "count"};
    return names[method];
}

HT_END_C
#endif

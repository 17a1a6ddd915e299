/* The arithmetic of binning. A sum is in double: each column of a block is added in the order of
 * its frames and rows, and then the columns in order. The other methods work on the keys of
 * order.h. */
#ifndef HT_KERNELS_COMMON_BIN_H
#define HT_KERNELS_COMMON_BIN_H

#include <math.h>
#include <string.h>

#include "kernels/common/order.h"
#include "kernels/graph/bin.h"

/* One block, or a row of blocks, in a view. */
struct ht_bin_block {
    const char *data;
    int64_t frame_count, row_count, col_count;
    int64_t frame_bytes, row_bytes;
};

/* The blocks of `cols` in one row of the result. They do not wrap, though `in` may. */
HT_INLINE struct ht_bin_block ht_bin_locate_blocks(const struct ht_bin *bin,
                                                   const struct ht_array_view *in, int64_t frame,
                                                   int64_t row, struct ht_interval cols)
{
    const struct ht_shape shape = bin->input_shape;
    const struct ht_interval frames = ht_bin_get_frames(bin, frame), result_row = {row, 1};
    const struct ht_interval rows = ht_bin_get_blocks(result_row, bin->y, shape.rows);
    const int64_t size = (int64_t)ht_dtype_get_size(in->dtype);
    cols = ht_bin_get_blocks(cols, bin->x, shape.cols);
    const char *first_row = (const char *)ht_view_get_row(
        in, ht_interval_get_offset(in->region.frames, shape.depth, frames.start),
        ht_interval_get_offset(in->region.rows, shape.rows, rows.start));
    const struct ht_bin_block block = {
        first_row + ht_interval_get_offset(in->region.cols, shape.cols, cols.start) * size,
        frames.count,
        rows.count,
        cols.count,
        in->frame_stride * size,
        in->row_stride * size};
    return block;
}

HT_INLINE const void *ht_bin_get_row(const struct ht_bin_block *block, int64_t frame, int64_t row)
{
    return block->data + frame * block->frame_bytes + row * block->row_bytes;
}

/* From the sum of a block's `valid_count` valid elements, of `count` in all. */
HT_INLINE double ht_bin_finalize_sum(const struct ht_bin *bin, double sum, double valid_count,
                                     double count)
{
    const double result = bin->method == HT_AGGREGATE_MEAN ? sum / valid_count : sum;
    return bin->spreads_missing && valid_count < count ? __builtin_nan("") : result;
}

/* The mean or the sum of one block. */
HT_INLINE double ht_bin_sum_block(const struct ht_bin *bin, enum ht_dtype dtype,
                                  const struct ht_bin_block *block)
{
    double sum = 0;
    int64_t valid_count = 0;
    for (int64_t col = 0; col < block->col_count; col++) {
        double column = 0;
        for (int64_t frame = 0; frame < block->frame_count; frame++)
            for (int64_t row = 0; row < block->row_count; row++) {
                const void *elements = ht_bin_get_row(block, frame, row);
                const double value = dtype == HT_F32 ? ((const float *)elements)[col]
                                                     : ((const double *)elements)[col];
                column += value == value ? value : 0.0;
                valid_count += value == value;
            }
        sum += column;
    }
    return ht_bin_finalize_sum(bin, sum, (double)valid_count,
                               (double)(block->frame_count * block->row_count * block->col_count));
}

/* The extreme key of a block is then its result. Sorted keys end with the missing ones. */
HT_INLINE struct ht_sort_order ht_bin_get_sort_order(const struct ht_bin *bin, enum ht_dtype dtype)
{
    struct ht_sort_order order;
    order.missing_is_lowest = !ht_aggregate_sorts_elements(bin->method) &&
                              (bin->method == HT_AGGREGATE_MAX) != bin->spreads_missing;
    order.is_integer = ht_dtype_is_integer(dtype);
    order.has_missing_value = !order.is_integer || bin->has_nodata;
    order.sign_flip = dtype == HT_U64 ? INT64_MIN : 0;
    order.missing_key = bin->nodata.i64 ^ order.sign_flip;
    return order;
}

/* Float32 elements are ordered as the doubles that equal them. */
HT_INLINE int64_t ht_bin_load_key(struct ht_sort_order order, enum ht_dtype dtype, const void *row,
                                  int64_t col)
{
    int64_t bits;
    if (dtype == HT_F32) {
        const double value = ((const float *)row)[col];
        memcpy(&bits, &value, sizeof bits);
    } else {
        bits = ((const int64_t *)row)[col];
    }
    return ht_encode_key64(order, bits);
}

HT_INLINE double ht_bin_decode_real(struct ht_sort_order order, int64_t key)
{
    const int64_t bits = ht_decode_key64(order, key);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

HT_INLINE void ht_bin_store_real(enum ht_dtype dtype, double value, void *row, int64_t col)
{
    if (dtype == HT_F32)
        ((float *)row)[col] = value != value ? __builtin_nanf("") : (float)value;
    else
        ((double *)row)[col] = value != value ? __builtin_nan("") : value;
}

HT_INLINE void ht_bin_store_key(struct ht_sort_order order, enum ht_dtype dtype, int64_t key,
                                void *row, int64_t col)
{
    if (order.is_integer)
        ((int64_t *)row)[col] = ht_decode_key64(order, key);
    else
        ht_bin_store_real(dtype, ht_bin_decode_real(order, key), row, col);
}

/* Halving first cannot overflow, and is exact unless the sum is tiny. */
HT_INLINE double ht_bin_compute_midpoint(double low, double high)
{
    const double sum = low + high;
    return isfinite(sum) ? sum / 2 : low / 2 + high / 2;
}

/* Heapsort needs no more memory, which suits a GPU thread. */
HT_INLINE void ht_bin_sort_keys(int64_t *keys, int64_t stride, int64_t count)
{
    for (int64_t start = count / 2, end = count; end > 1;) {
        int64_t key;
        if (start > 0) {
            key = keys[--start * stride];
        } else {
            key = keys[--end * stride];
            keys[end * stride] = keys[0];
        }
        int64_t parent = start;
        for (int64_t child; (child = 2 * parent + 1) < end; parent = child) {
            child += child + 1 < end && keys[child * stride] < keys[(child + 1) * stride];
            if (key >= keys[child * stride])
                break;
            keys[parent * stride] = keys[child * stride];
        }
        keys[parent * stride] = key;
    }
}

/* The first key of the longest run among sorted keys. The two zeros count as one value, +0. */
HT_INLINE int64_t ht_bin_find_mode(struct ht_sort_order order, const int64_t *keys, int64_t stride,
                                   int64_t count)
{
    int64_t mode = 0, mode_count = 0, previous = 0, run_count = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t key = !order.is_integer && keys[i * stride] == -1 ? 0 : keys[i * stride];
        run_count = key == previous ? run_count + 1 : 1;
        previous = key;
        mode = run_count > mode_count ? key : mode;
        mode_count = ht_max(mode_count, run_count);
    }
    return mode;
}

/* Stores the median or the mode of one block. `keys` has room for it, at intervals of `stride`. */
HT_INLINE void ht_bin_sort_block(const struct ht_bin *bin, enum ht_dtype dtype,
                                 const struct ht_bin_block *block, int64_t *keys, int64_t stride,
                                 void *out_row, int64_t out_col)
{
    const struct ht_sort_order order = ht_bin_get_sort_order(bin, dtype);
    int64_t count = 0;
    for (int64_t frame = 0; frame < block->frame_count; frame++)
        for (int64_t row = 0; row < block->row_count; row++)
            for (int64_t col = 0; col < block->col_count; col++) {
                const int64_t key =
                    ht_bin_load_key(order, dtype, ht_bin_get_row(block, frame, row), col);
                keys[count * stride] = key;
                count += !order.has_missing_value || key != INT64_MAX;
            }
    if (count == 0 || (bin->spreads_missing &&
                       count < block->frame_count * block->row_count * block->col_count)) {
        ht_bin_store_key(order, dtype, INT64_MAX, out_row, out_col);
        return;
    }
    ht_bin_sort_keys(keys, stride, count);
    if (bin->method == HT_AGGREGATE_MODE) {
        ht_bin_store_key(order, dtype, ht_bin_find_mode(order, keys, stride, count), out_row,
                         out_col);
        return;
    }
    const double low = ht_bin_decode_real(order, keys[(count - 1) / 2 * stride]);
    const double high = ht_bin_decode_real(order, keys[count / 2 * stride]);
    ht_bin_store_real(dtype, ht_bin_compute_midpoint(low, high), out_row, out_col);
}

#endif

/* What the selection networks share. Each lane holds one column of windows.
 *
 * The missing values of a box's median use the same networks. In the order of loading they
 * alternate between the lowest and the highest key, so those of a window cancel except for at most
 * one. Two runs with opposite parity put that one on either side, and one of their results is the
 * median. */
#ifndef HT_KERNELS_CPU_VECTOR_ANY_COLUMN_H
#define HT_KERNELS_CPU_VECTOR_ANY_COLUMN_H

#include "kernels/common/network.h"
#include "kernels/cpu/vector/any/rank.h"

#define ht_select_cube_medians HT_FOR_WIDTH(ht_select_cube_medians)

enum run { PLAIN, HIGH_FIRST, LOW_FIRST };

/* One vector's width of a group, copied from the window so that stores cannot alias it. */
struct column {
    vkey turn; /* set where the next missing value gets the lowest key */
    const element *ring;
    const ptrdiff_t *offsets;
    int64_t depth, frame_pitch;
    struct ht_result_rows out;
    struct ht_sort_order order;
    int rows;
    enum run run;
    bool is_even; /* whether a window has an even element count */
};

HT_INLINE struct column offset_column(struct column column, int64_t col)
{
    column.ring += col;
    column.out.elements += col;
    return column;
}

/* `offset` is relative to the ring. */
HT_INLINE vkey load_next_keys(struct column *column, bool balances, ptrdiff_t offset)
{
    const vkey keys = (vkey)load_once(column->ring + offset);
    if (!balances)
        return keys;
    const vkey is_missing = (vkey)(keys == KEY_MAX), balanced = keys ^ (is_missing & column->turn);
    column->turn ^= is_missing;
    return balanced;
}

HT_INLINE void store_median(const struct column *column, bool balances, int row, vkey median)
{
    element *result = column->out.elements + row * column->out.pitch;
    if (balances && column->run == LOW_FIRST)
        median = column->is_even ? select_min(median, load_keys(result))
                                 : select_max(median, load_keys(result));
    if (!balances && column->out.is_output)
        median = ht_decode_valid_keys(column->order, median);
    store_output(result, (velement)median, !balances && column->out.streams);
}

/* Intel's AVX-512 has one unit for minima and maxima, but two for logic. */
HT_INLINE void sort_pair(vkey *low, vkey *high)
{
    const vkey a = *low, b = *high;
    *low = select_min(a, b);

    if (VECTOR_BYTES == 64)
        *high = a ^ b ^ *low;
    else
        *high = select_max(a, b);
}

/* SPARSE_EXCHANGE suits networks with many unused results. */
#define EXCHANGE(v, i, j) sort_pair(&(v)[i], &(v)[j]);
#define SPARSE_EXCHANGE(v, i, j)                     \
    {                                                \
        const vkey low = select_min((v)[i], (v)[j]); \
        (v)[j] = select_max((v)[i], (v)[j]);         \
        (v)[i] = low;                                \
    }

HT_INLINE void copy_keys(vkey *to, const vkey *from, int count)
{
    unrolled_for (int i = 0; i < count; i++)
        to[i] = from[i];
}

/* `size` is 3 or 5. */
void ht_select_cube_medians(const struct column *column, int size);

#endif

/* Medians of cubes. They slide along y, so a plane is the elements of one row in every frame. */
#include "kernels/cpu/vector/any/column.h"

/* The stages for 5 x 5 x 5 exceed the registers, so they lose nothing as functions on memory. */
#define STAGE __attribute__((noinline)) static void

HT_INLINE void load_plane(struct column *column, int row, int size, vkey *plane)
{
    const ptrdiff_t corner = column->offsets[row];
    if (column->run == PLAIN)
        unrolled_for (int i = 0; i < size * size; i++)
            plane[i] =
                load_next_keys(column, false, corner + i / size * column->frame_pitch + i % size);
    else
        unrolled_for (int i = 0; i < size * size; i++)
            plane[i] =
                load_next_keys(column, true, corner + i / size * column->frame_pitch + i % size);
}

HT_INLINE void store_cube_median(const struct column *column, int row, int count,
                                 const vkey *candidates, const vkey *plane)
{
    vkey median;
    HT_SELECT_MEDIAN(select_min, select_max, count, candidates, plane, median)
    store_median(column, column->run != PLAIN, row, median);
}

HT_INLINE void sort_plane_of_9(struct column *column, int row, vkey *plane)
{
    load_plane(column, row, 3, plane);
    HT_SORT_9(EXCHANGE, plane)
}

/* The two windows from row r on share planes r + 1 and r + 2. The first round only sorts. */
static void select_medians_of_27(struct column column)
{
    vkey top[9] = {}, upper[9] = {}, shared[18];
    const vkey *candidates = shared + HT_FIRST_CANDIDATE_OF_27;
    for (int row = -2; row < column.rows; row += 2) {
        vkey lower[9];
        sort_plane_of_9(&column, row + 2, lower);
        copy_keys(shared, upper, 9);
        copy_keys(shared + 9, lower, 9);
        HT_MERGE(SPARSE_EXCHANGE, shared, 0, 9, 9, 4)
        if (row >= 0)
            store_cube_median(&column, row, 9, candidates, top);
        copy_keys(top, lower, 9);
        sort_plane_of_9(&column, row + 3, upper);
        if (row >= 0)
            store_cube_median(&column, row + 1, 9, candidates, upper);
    }
}

STAGE sort_plane_of_25(struct column *restrict column, int row, vkey *restrict sorted)
{
    vkey plane[25];
    load_plane(column, row, 5, plane);
    HT_SORT_25(EXCHANGE, plane)
    copy_keys(sorted, plane, 25);
}

STAGE merge_planes(const vkey *restrict upper, const vkey *restrict lower, vkey *restrict pair)
{
    vkey keys[50];
    copy_keys(keys, upper, 25);
    copy_keys(keys + 25, lower, 25);
    HT_MERGE(EXCHANGE, keys, 0, 25, 25, 5)
    copy_keys(pair, keys, 25);
    copy_keys(pair + 25, keys + 25, 25);
}

STAGE merge_pairs(const vkey *restrict pairs, vkey *restrict candidates)
{
    vkey keys[100];
    unrolled_for (int i = 0; i < 100; i += 25)
        copy_keys(keys + i, pairs + i, 25);
    HT_MERGE(SPARSE_EXCHANGE, keys, 0, 50, 50, 6)
    copy_keys(candidates, keys + HT_FIRST_CANDIDATE_OF_125, 26);
}

/* The two windows from row r on share planes r + 1 to r + 4, which come as two merged pairs. */
static void select_medians_of_125(struct column column)
{
    enum { RING = 6 };
    vkey planes[RING][25], pairs[100], candidates[26];
    for (int row = 0; row < 4; row++)
        sort_plane_of_25(&column, row, planes[row]);
    merge_planes(planes[1], planes[2], pairs + 50);
    for (int row = 0; row < column.rows; row += 2) {
        sort_plane_of_25(&column, row + 4, planes[(row + 4) % RING]);
        merge_planes(planes[(row + 3) % RING], planes[(row + 4) % RING], pairs + row % 4 * 25);
        merge_pairs(pairs, candidates);
        store_cube_median(&column, row, 25, candidates, planes[row % RING]);
        sort_plane_of_25(&column, row + 5, planes[(row + 5) % RING]);
        store_cube_median(&column, row + 1, 25, candidates, planes[(row + 5) % RING]);
    }
}

void ht_select_cube_medians(const struct column *column, int size)
{
    if (size == 3)
        select_medians_of_27(*column);
    else
        select_medians_of_125(*column);
}

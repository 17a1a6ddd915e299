/* Selection networks for the medians of squares and cubes of 3 and 5.
 *
 * A window is a few parallel lines (rows or columns). Each line is sorted once, for all the windows
 * that hold it. For 5 x 5, lines are also merged in twos, and two neighbouring windows share the
 * merge of their four common lines: about 60 minima and maxima for each output. A cube is
 * treated in the same way, with planes for lines: about 100 for 3 x 3 x 3, and 640 for 5 x 5 x 5.
 *
 * X(v, i, j) is a statement that leaves the lesser of v[i] and v[j] in v[i], and the greater in
 * v[j]. The compiler drops the operations whose results go unused. */
#ifndef HT_KERNELS_COMMON_NETWORK_H
#define HT_KERNELS_COMMON_NETWORK_H

/* clang-format off */
#define HT_SORT_3(X, v) \
    X(v, 0, 2) X(v, 0, 1) X(v, 1, 2)

#define HT_SORT_5(X, v) \
    X(v, 0, 3) X(v, 1, 4) X(v, 0, 2) X(v, 1, 3) X(v, 0, 1) X(v, 2, 4) X(v, 1, 2) \
    X(v, 3, 4) X(v, 2, 3)

/* Batcher's odd-even merges: the two halves of v are sorted, and then all of it is. */
#define HT_MERGE_5_5(X, v) \
    X(v, 0, 8) X(v, 1, 9) X(v, 1, 5) X(v, 2, 6) X(v, 3, 7) X(v, 4, 8) X(v, 0, 2) \
    X(v, 3, 5) X(v, 4, 6) X(v, 7, 9) X(v, 0, 1) X(v, 2, 3) X(v, 4, 5) X(v, 6, 7) \
    X(v, 8, 9)

#define HT_MERGE_10_10(X, v) \
    X(v, 0, 16) X(v, 1, 17) X(v, 2, 18) X(v, 3, 19) X(v, 2, 10) X(v, 3, 11) X(v, 4, 12) \
    X(v, 5, 13) X(v, 6, 14) X(v, 7, 15) X(v, 8, 16) X(v, 9, 17) X(v, 0, 4) X(v, 1, 5) \
    X(v, 6, 10) X(v, 7, 11) X(v, 8, 12) X(v, 9, 13) X(v, 14, 18) X(v, 15, 19) X(v, 0, 2) \
    X(v, 1, 3) X(v, 4, 6) X(v, 5, 7) X(v, 8, 10) X(v, 9, 11) X(v, 12, 14) X(v, 13, 15) \
    X(v, 16, 18) X(v, 17, 19) X(v, 1, 2) X(v, 3, 4) X(v, 5, 6) X(v, 7, 8) X(v, 9, 10) \
    X(v, 11, 12) X(v, 13, 14) X(v, 15, 16) X(v, 17, 18)
/* clang-format on */

#define HT_MEDIAN_OF_3(MIN, MAX, a, b, c) MAX(MIN(a, b), MIN(MAX(a, b), c))

/* The median of three sorted lines of 3. Neighbouring windows share the work on `a` and `b`. */
#define HT_MEDIAN_OF_9(MIN, MAX, a, b, c)                            \
    HT_MEDIAN_OF_3(MIN, MAX, MAX(MAX((a)[0], (b)[0]), (c)[0]),       \
                   HT_MEDIAN_OF_3(MIN, MAX, (a)[1], (b)[1], (c)[1]), \
                   MIN(MIN((a)[2], (b)[2]), (c)[2]))

/* Element `rank` (5 to 19; the median is 12) of 20 sorted elements and a sorted line of 5. */
#define HT_RANK_OF_25(MIN, MAX, rank, twenty, line)                                           \
    MIN(MIN(MIN((twenty)[rank], MAX((twenty)[(rank) - 1], (line)[0])),                        \
            MIN(MAX((twenty)[(rank) - 2], (line)[1]), MAX((twenty)[(rank) - 3], (line)[2]))), \
        MIN(MAX((twenty)[(rank) - 4], (line)[3]), MAX((twenty)[(rank) - 5], (line)[4])))

#ifdef __CUDACC__
#define HT_UNROLL _Pragma("unroll")
#elif defined HT_EMULATED_VECTOR_BYTES
#define HT_UNROLL
#else
#define HT_UNROLL _Pragma("GCC unroll 128")
#endif

/* Batcher's odd-even merge of the `a` sorted elements from v[first] and the `b` that follow, as if
 * both were padded outwards to 2 to the power of `levels` elements. */
#define HT_MERGE(X, v, first, a, b, levels)                                            \
    HT_UNROLL for (int level = (levels); level >= 0; level--)                          \
    {                                                                                  \
        HT_UNROLL for (int index = 0; index < (a) + (b); index++)                      \
        {                                                                              \
            if (index + (1 << level) < (a) + (b) &&                                    \
                (level == (levels) || (index + (1 << (levels)) - (a)) >> level & 1)) { \
                X(v, (first) + index, (first) + index + (1 << level))                  \
            }                                                                          \
        }                                                                              \
    }

/* clang-format off */
#define HT_SORT_9(X, v) \
    HT_SORT_3(X, v) HT_SORT_3(X, (v) + 3) HT_SORT_3(X, (v) + 6) \
    HT_MERGE(X, v, 0, 3, 3, 2) HT_MERGE(X, v, 0, 6, 3, 3)

#define HT_SORT_25(X, v) \
    HT_SORT_5(X, v) HT_SORT_5(X, (v) + 5) HT_MERGE_5_5(X, v) HT_SORT_5(X, (v) + 10) \
    HT_MERGE(X, v, 0, 10, 5, 4) HT_SORT_5(X, (v) + 15) HT_SORT_5(X, (v) + 20) \
    HT_MERGE_5_5(X, (v) + 15) HT_MERGE(X, v, 0, 15, 10, 4)
/* clang-format on */

/* The planes that two cubes share have `count` + 1 candidates for a median, from these indices. */
enum { HT_FIRST_CANDIDATE_OF_27 = 4, HT_FIRST_CANDIDATE_OF_125 = 37 };

/* Sets `median` to that of `count` + 1 sorted candidates and a sorted plane of `count`. */
#define HT_SELECT_MEDIAN(MIN, MAX, count, candidates, plane, median)                    \
    (median) = (candidates)[count];                                                     \
    HT_UNROLL for (int taken = 0; taken < (count); taken++)                             \
    {                                                                                   \
        (median) = MIN(median, MAX((candidates)[(count) - 1 - taken], (plane)[taken])); \
    }

#endif

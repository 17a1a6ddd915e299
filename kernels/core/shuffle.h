/* Lane permutations of GCC vector types. */
#ifndef HT_KERNELS_CORE_SHUFFLE_H
#define HT_KERNELS_CORE_SHUFFLE_H

/* Selects lanes by index from the concatenation of `a` and `b`. */
#ifdef __clang__
#define HT_SHUFFLE(a, b, lanes)                                                           \
    ({                                                                                    \
        auto selected = (a);                                                              \
        const int lane_count = sizeof(selected) / sizeof(selected[0]);                    \
        for (int n = 0; n < lane_count; n++)                                              \
            selected[n] =                                                                 \
                (lanes)[n] < lane_count ? (a)[(lanes)[n]] : (b)[(lanes)[n] - lane_count]; \
        selected;                                                                         \
    })
#else
#define HT_SHUFFLE __builtin_shuffle
#endif

/* Interleaves the elements of an array of `count` vectors, a constant power of two up to 16. If
 * each vector has `count` elements, that transposes the square. Every round zips the first half of
 * the vectors with the second; `low_lanes` is the shuffle that zips the low halves of two. */
/* clang-format off */
#define HT_ZIP_VECTORS(vectors, count, low_lanes) \
    _Pragma("GCC unroll 4") for (int round = 0; round < __builtin_ctz(count); round++) { \
        enum { HALF_LANES = sizeof(low_lanes) / sizeof((low_lanes)[0]) / 2 }; \
        const typeof(low_lanes) halves[] = { \
            (low_lanes), (low_lanes) + (typeof((low_lanes)[0]))HALF_LANES}; \
        typeof((vectors)[0]) zipped[16]; \
        _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++) \
            zipped[i] = HT_SHUFFLE((vectors)[i / 2], (vectors)[(i + (count)) / 2], halves[i % 2]); \
        _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++) \
            (vectors)[i] = zipped[i]; \
    }
/* clang-format on */

#endif

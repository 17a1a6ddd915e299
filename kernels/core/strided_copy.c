/* Copying elements between two strided arrays in memory. */
#include <stdlib.h>
#include <string.h>

#include "kernels/core/layout.h"
#include "kernels/core/prefetch.h"
#include "kernels/core/shuffle.h"

struct copy_axis {
    int64_t count, to, from;
};

/* Every supported processor has vectors of this width. Wider ones would not help, because a
 * transposing copy is limited by memory. */
enum { VECTOR_BYTES = 16 };
typedef uint8_t byte_vector __attribute__((vector_size(VECTOR_BYTES)));

/* The shuffle that interleaves the elements of the low halves of two vectors. It folds to a
 * constant. */
HT_INLINE byte_vector make_zip_lanes(int element_bytes)
{
#define FROM(i)                                                                         \
    ((i) / element_bytes % 2 * VECTOR_BYTES + (i) / element_bytes / 2 * element_bytes + \
     (i) % element_bytes)
    return (byte_vector){FROM(0),  FROM(1),  FROM(2),  FROM(3), FROM(4),  FROM(5),
                         FROM(6),  FROM(7),  FROM(8),  FROM(9), FROM(10), FROM(11),
                         FROM(12), FROM(13), FROM(14), FROM(15)};
#undef FROM
}

/* Transposes a square of vectors with log2(side) perfect shuffles. */
HT_INLINE void transpose_square(int element_bytes, char *to, int64_t to_stride, const char *from,
                                int64_t from_stride)
{
    const int side = VECTOR_BYTES / element_bytes;
    const byte_vector lanes = make_zip_lanes(element_bytes);
    byte_vector rows[VECTOR_BYTES];
#pragma GCC unroll 16
    for (int i = 0; i < side; i++)
        memcpy(&rows[i], from + i * from_stride, VECTOR_BYTES);
    /* The analyser does not model vector arithmetic, and so takes the lanes for uninitialised. */
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult) */
    HT_ZIP_VECTORS(rows, side, lanes);
#pragma GCC unroll 16
    for (int i = 0; i < side; i++)
        memcpy(to + i * to_stride, &rows[i], VECTOR_BYTES);
}

HT_INLINE void copy_elements(struct copy_axis outer, struct copy_axis inner, int element_bytes,
                             char *to, const char *from)
{
    if (inner.count < outer.count &&
        inner.count < VECTOR_BYTES / 2) { /* too short for the inner loop */
        const struct copy_axis longer = outer;
        outer = inner;
        inner = longer;
    }
    for (int64_t i = 0; i < outer.count; i++)
#pragma GCC unroll 4
        for (int64_t j = 0; j < inner.count; j++)
            memcpy(to + i * outer.to + j * inner.to, from + i * outer.from + j * inner.from,
                   (size_t)element_bytes);
}

/* If a side is not a multiple of a square's, the last square overlaps the previous one. */
HT_INLINE void copy_tile(struct copy_axis outer, struct copy_axis inner, int element_bytes,
                         char *to, const char *from)
{
    const int side = VECTOR_BYTES / element_bytes;
    if (inner.to != element_bytes || outer.from != element_bytes ||
        ht_min(outer.count, inner.count) < side) {
        copy_elements(outer, inner, element_bytes, to, from);
        return;
    }
    for (int64_t top = 0; top < outer.count; top += side) {
        const int64_t i = ht_min(top, outer.count - side);
        for (int64_t left = 0; left < inner.count; left += side) {
            const int64_t j = ht_min(left, inner.count - side);
            transpose_square(element_bytes, to + i * outer.to + j * element_bytes, outer.to,
                             from + i * element_bytes + j * inner.from, inner.from);
        }
    }
}

/* Hardware prefetchers do not follow cache lines that are `stride` apart. */
HT_INLINE void prefetch_lines(const char *first, int64_t stride, int64_t count)
{
    for (int64_t i = 0; i < count && llabs(stride) > HT_CACHE_LINE_BYTES; i++)
        ht_prefetch_line((uintptr_t)(first + i * stride));
}

/* Copies tile by tile, so that a transposition uses whole cache lines of both arrays. */
HT_INLINE void copy_2d(struct copy_axis outer, struct copy_axis inner, int element_bytes, char *to,
                       const char *from)
{
    const int64_t side = HT_CACHE_LINE_BYTES / element_bytes;
    const int64_t height = inner.count < side ? 16 * side : side,
                  width = outer.count < side ? 16 * side : side;
    const int64_t prefetch_distance = 2 * width;
    for (int64_t top = 0; top < outer.count; top += height) {
        const struct copy_axis tile_outer = {ht_min(height, outer.count - top), outer.to,
                                             outer.from};
        for (int64_t left = 0; left < inner.count; left += width) {
            const struct copy_axis tile_inner = {ht_min(width, inner.count - left), inner.to,
                                                 inner.from};
            char *tile = to + top * outer.to + left * inner.to;
            const char *source = from + top * outer.from + left * inner.from;
            if (left + prefetch_distance + width <= inner.count) {
                prefetch_lines(source + prefetch_distance * inner.from, inner.from, width);
                prefetch_lines(tile + prefetch_distance * inner.to, outer.to, tile_outer.count);
            } else if (top + prefetch_distance + height <= outer.count) {
                prefetch_lines(source + prefetch_distance * outer.from, inner.from,
                               tile_inner.count);
                prefetch_lines(tile + prefetch_distance * outer.to, outer.to, tile_outer.count);
            }
            copy_tile(tile_outer, tile_inner, element_bytes, tile, source);
        }
    }
}

static void copy_axes(const struct copy_axis *axes, int rank, size_t element_bytes, char *to,
                      const char *from)
{
    if (rank > 2) {
        for (int64_t i = 0; i < axes->count; i++)
            copy_axes(axes + 1, rank - 1, element_bytes, to + i * axes->to, from + i * axes->from);
    } else if (axes[1].to == (int64_t)element_bytes && axes[1].from == (int64_t)element_bytes) {
        for (int64_t i = 0; i < axes->count; i++)
            memcpy(to + i * axes->to, from + i * axes->from, (size_t)axes[1].count * element_bytes);
    } else if (element_bytes == 1) {
        copy_2d(axes[0], axes[1], 1, to, from);
    } else if (element_bytes == 2) {
        copy_2d(axes[0], axes[1], 2, to, from);
    } else if (element_bytes == 4) {
        copy_2d(axes[0], axes[1], 4, to, from);
    } else {
        copy_2d(axes[0], axes[1], 8, to, from);
    }
}

static int compare_descending_strides(const void *a, const void *b)
{
    const int64_t first = llabs(((const struct copy_axis *)a)->to);
    const int64_t second = llabs(((const struct copy_axis *)b)->to);
    return (first < second) - (first > second);
}

void ht_copy_strided(int rank, const int64_t *count, size_t element_bytes, char *to,
                     const int64_t *to_strides, const char *from, const int64_t *from_strides)
{
    /* Two leading axes of length 1 ensure a rank of at least 2. */
    struct copy_axis axes[HT_MAX_RANK + 2] = {{1, 0, 0}, {1, 0, 0}};
    int axis_count = 2;
    for (int axis = 0; axis < rank; axis++)
        if (count[axis] != 1)
            axes[axis_count++] =
                (struct copy_axis){count[axis], to_strides[axis], from_strides[axis]};
    qsort(axes + 2, (size_t)axis_count - 2, sizeof *axes, compare_descending_strides);
    /* The destination's fastest axis is last. Move the source's fastest axis next to it. */
    for (int i = 2; i < axis_count - 2; i++) {
        if (llabs(axes[i].from) < llabs(axes[axis_count - 2].from)) {
            const struct copy_axis faster = axes[i];
            axes[i] = axes[axis_count - 2];
            axes[axis_count - 2] = faster;
        }
    }
    copy_axes(axes, axis_count, element_bytes, to, from);
}

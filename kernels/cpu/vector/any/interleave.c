/* Transposes panels into the interleaved rows of reshape.c, and back. */
#include "kernels/cpu/vector/prefetcher.h"
#include "kernels/cpu/vector/simd.h"

enum { SIDE = (int)LANES < (int)HT_DEPTH_MULTIPLE ? (int)LANES : (int)HT_DEPTH_MULTIPLE };

typedef element_key line __attribute__((vector_size(SIDE * sizeof(element))));
typedef line __attribute__((aligned(1), may_alias)) unaligned_line;

HT_INLINE void transpose_square(const element *from, int64_t from_stride, element *to,
                                int64_t to_stride)
{
    static const element_key indices[] = {0, SIDE,     1, SIDE + 1, 2, SIDE + 2, 3, SIDE + 3,
                                          4, SIDE + 4, 5, SIDE + 5, 6, SIDE + 6, 7, SIDE + 7};
    const line lanes = *(const unaligned_line *)indices;
    line lines[SIDE];
    unrolled_for (int i = 0; i < SIDE; i++)
        lines[i] = *(const unaligned_line *)(from + i * from_stride);
    HT_ZIP_VECTORS(lines, SIDE, lanes)
    unrolled_for (int i = 0; i < SIDE; i++)
        *(unaligned_line *)(to + i * to_stride) = lines[i];
}

/* The hardware prefetcher does not track this many streams. */
HT_INLINE void prefetch_panels(const element *original, int64_t stride)
{
    enum { BYTES_AHEAD = 6 * HT_CACHE_LINE_BYTES };
    unrolled_for (int i = 0; i < SIDE; i++)
        ht_prefetch_line((uintptr_t)(original + i * stride) + BYTES_AHEAD);
}

static void copy_panels_scalar(const struct ht_panels *panels, bool is_inverse)
{
    for (int64_t panel = 0; panel < panels->count; panel++) {
        element *original = (element *)panels->original + panel * panels->stride;
        element *interleaved = (element *)panels->interleaved + panel;
        for (int64_t i = 0; i < panels->elements; i++)
            if (is_inverse)
                original[i] = interleaved[i * panels->depth];
            else
                interleaved[i * panels->depth] = original[i];
    }
}

/* Along each axis, the last square overlaps the one before it. */
void HT_FOR_WIDTH(ht_interleave_panels)(const struct ht_panels *arguments, bool is_inverse)
{
    const struct ht_panels panels = *arguments;
    if (panels.count < SIDE || panels.elements < SIDE) {
        copy_panels_scalar(arguments, is_inverse);
        return;
    }
    for (int64_t next_panel = 0; next_panel < panels.count; next_panel += SIDE)
        for (int64_t next_element = 0; next_element < panels.elements; next_element += SIDE) {
            const int64_t panel = ht_min(next_panel, panels.count - SIDE);
            const int64_t i = ht_min(next_element, panels.elements - SIDE);
            element *original = (element *)panels.original + panel * panels.stride + i;
            element *interleaved = (element *)panels.interleaved + i * panels.depth + panel;
            if (next_element % LINE_ELEMENTS == 0)
                prefetch_panels(original, panels.stride);
            if (is_inverse)
                transpose_square(interleaved, panels.depth, original, panels.stride);
            else
                transpose_square(original, panels.stride, interleaved, panels.depth);
        }
}

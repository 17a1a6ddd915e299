/* Deinterleaves a row into phases: element i goes to column i / phases of row i % phases.
 * Neighbours along x are then in the same lane of different rows, so the code for y also applies to
 * x. */
#ifndef HT_KERNELS_CPU_VECTOR_REAL_PHASES_H
#define HT_KERNELS_CPU_VECTOR_REAL_PHASES_H

#include "kernels/cpu/vector/simd.h"

enum { MAX_PHASES = 16 };

HT_INLINE vkey get_lane_indices(void)
{
    static const element_key numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_keys(numbers);
}

/* Moves the even elements of `count` vectors to the first half and the odd ones to the second. */
HT_INLINE void unzip_vectors(velement *vectors, int count)
{
    velement moved[MAX_PHASES];
    unrolled_for (int i = 0; i < count; i++)
        moved[i / 2 + i % 2 * count / 2] =
            HT_SHUFFLE(vectors[i & ~1], vectors[i | 1], 2 * get_lane_indices() + i % 2);
    unrolled_for (int i = 0; i < count; i++)
        vectors[i] = moved[i];
}

/* Converts one vector of each phase to consecutive vectors of the row. */
HT_INLINE void zip_phases(velement *vectors, int phases)
{
    const vkey lanes = (get_lane_indices() >> 1) + (get_lane_indices() & 1) * (element_key)LANES;
    HT_ZIP_VECTORS(vectors, phases, lanes)
}

/* These two round `elements` up to one vector for each phase. `phases` is a constant power of
 * two. */
HT_INLINE void deinterleave_phases(int phases, const element *row, int64_t elements,
                                   element *phase_rows, int64_t pitch)
{
    for (int64_t phase_col = 0; phase_col * phases < elements; phase_col += LANES) {
        velement vectors[MAX_PHASES];
        unrolled_for (int i = 0; i < phases; i++)
            vectors[i] = load_once(row + phase_col * phases + i * LANES);
        unrolled_for (int round = 0; round < __builtin_ctz((unsigned)phases); round++)
            unzip_vectors(vectors, phases);
        unrolled_for (int i = 0; i < phases; i++)
            store_vector(phase_rows + i * pitch + phase_col, vectors[i]);
    }
}

HT_INLINE void interleave_phases(int phases, const element *phase_rows, int64_t pitch, element *row,
                                 int64_t elements)
{
    for (int64_t phase_col = 0; phase_col * phases < elements; phase_col += LANES) {
        velement vectors[MAX_PHASES];
        unrolled_for (int i = 0; i < phases; i++)
            vectors[i] = load_vector(phase_rows + i * pitch + phase_col);
        zip_phases(vectors, phases);
        unrolled_for (int i = 0; i < phases; i++)
            store_vector(row + phase_col * phases + i * LANES, vectors[i]);
    }
}

/* Returns the offsets of the first `count` columns of a deinterleaved row. `phases` may be 1. */
HT_INLINE ptrdiff_t *allocate_phase_offsets(struct ht_pass_call *call, int phases, int64_t pitch,
                                            int count)
{
    ptrdiff_t *offsets = ht_allocate_scratch(call, count, sizeof *offsets);
    for (int i = 0; offsets && i < count; i++)
        offsets[i] =
            (i & (phases - 1)) * pitch + (i >> __builtin_ctz((unsigned)phases)) * call->depth;
    return offsets;
}

#endif

/* The inner loops of every weighted pass: one FMA accumulation for each element of some rows. */
#ifndef HT_KERNELS_CPU_VECTOR_REAL_ACCUMULATE_H
#define HT_KERNELS_CPU_VECTOR_REAL_ACCUMULATE_H

#include "kernels/cpu/vector/prefetcher.h"
#include "kernels/cpu/vector/simd.h"

#define ht_accumulate_row HT_FOR_WIDTH(ht_accumulate_row)
#define ht_accumulate_phases HT_FOR_WIDTH(ht_accumulate_phases)
#define ht_accumulate_rows HT_FOR_WIDTH(ht_accumulate_rows)

enum { HT_TILE_ROWS = 4 };

/* Part of an accumulation: weight k multiplies the row at `elements + offsets[k]`. */
struct ht_terms {
    const element *elements;
    const ptrdiff_t *offsets;
    const element *weights;
    int count;
};

struct ht_accumulation {
    const struct ht_terms *parts;
    int part_count;
    bool adds;       /* adds the sums to the existing contents of `out` */
    bool is_partial; /* another accumulation follows, so phases stay deinterleaved */
    bool is_final;   /* NaN must be canonical */
    bool streams;    /* see store_output */
    struct ht_prefetcher *prefetcher;
};

/* `cols` is rounded up to whole vectors. */
void ht_accumulate_row(const struct ht_accumulation *accumulation, element *out, int64_t cols);

/* Computes HT_TILE_ROWS rows, `pitch` apart. For row r, weight k multiplies `offsets[k + r]`, so
 * they share each load. */
void ht_accumulate_rows(const struct ht_accumulation *accumulation, element *out, int64_t pitch,
                        int64_t cols);

/* Computes one row from input deinterleaved into HT_TILE_ROWS phases, and interleaves the result.
 * `cols` is rounded up to one vector for each phase. */
void ht_accumulate_phases(const struct ht_accumulation *accumulation, element *out, int64_t cols);

#endif

#include "kernels/cpu/vector/real/accumulate.h"

#include "kernels/cpu/vector/real/phases.h"

/* A tile is the sums that fit in registers beside their operands: AVX-512 has 32, the others 16. */
enum { ROWS = HT_TILE_ROWS, TILE_VECTORS = VECTOR_BYTES == 64 ? 4 : 2, ROW_TILE_VECTORS = 8 };

struct tile {
    velement sums[ROWS][ROW_TILE_VECTORS];
    velement weights[ROWS];
};

/* Loads the elements at `offsets[step]`, and adds them to rows `first` to `last` of the tile. */
HT_INLINE void add_elements(struct tile *tile, int vectors, struct ht_terms terms, int step,
                            int first, int last)
{
    const element *from = terms.elements + terms.offsets[step];
    unrolled_for (int j = 0; j < vectors; j++) {
        const velement elements = load_once(from + j * LANES);
        unrolled_for (int row = first; row <= last; row++)
            tile->sums[row][j] = multiply_add(tile->weights[row], elements, tile->sums[row][j]);
    }
}

/* Each row uses the weight that the previous row used in the previous step. */
HT_INLINE void add_step(struct tile *tile, int vectors, struct ht_terms terms, int step, int first,
                        int last)
{
    unrolled_for (int row = last; row >= first; row--)
        tile->weights[row] = row > 0 ? tile->weights[row - 1] : splat_element(terms.weights[step]);
    add_elements(tile, vectors, terms, step, first, last);
}

HT_INLINE void add_terms(struct tile *tile, int rows, int vectors, struct ht_terms terms)
{
    if (terms.count < rows - 1) {
        for (int k = 0; k < terms.count; k++)
            unrolled_for (int row = 0; row < rows; row++) {
                tile->weights[row] = splat_element(terms.weights[k]);
                add_elements(tile, vectors, terms, k + row, row, row);
            }
        return;
    }
    unrolled_for (int step = 0; step < rows - 1; step++)
        add_step(tile, vectors, terms, step, 0, step);
    for (int step = rows - 1; step < terms.count; step++)
        add_step(tile, vectors, terms, step, 0, rows - 1);
    unrolled_for (int row = 1; row < rows; row++)
        add_step(tile, vectors, terms, terms.count + row - 1, row, rows - 1);
}

HT_INLINE void accumulate_tile(const struct ht_accumulation *accumulation, struct tile *tile,
                               int rows, int vectors, int64_t col)
{
    /* The accumulations along x and along y each prefetch slightly more than half of a row. */
    ht_prefetcher_advance(accumulation->prefetcher, rows * vectors * VECTOR_BYTES * 9 / 16);
    unrolled_for (int i = 0; i < rows * vectors; i++)
        tile->sums[i / vectors][i % vectors] = splat_element((element)-0.0);
    for (int part = 0; part < accumulation->part_count; part++) {
        struct ht_terms terms = accumulation->parts[part];
        terms.elements += col;
        add_terms(tile, rows, vectors, terms);
    }
}

HT_INLINE void add_previous_sums(struct ht_accumulation accumulation, velement *sums, int count,
                                 const element *out)
{
    if (accumulation.adds)
        unrolled_for (int i = 0; i < count; i++)
            sums[i] += load_vector(out + i * LANES);
}

HT_INLINE void store_sums(struct ht_accumulation accumulation, velement *sums, int count,
                          element *out)
{
    if (accumulation.is_final)
        unrolled_for (int i = 0; i < count; i++)
            sums[i] = canonicalize_nans(sums[i]);
    unrolled_for (int i = 0; i < count; i++)
        store_output(out + i * LANES, sums[i], accumulation.streams);
}

HT_INLINE void run_tile(const struct ht_accumulation *accumulation, int rows, int vectors,
                        element *out, int64_t pitch, int64_t col)
{
    struct tile tile;
    accumulate_tile(accumulation, &tile, rows, vectors, col);
    const struct ht_accumulation flags = *accumulation;
    unrolled_for (int row = 0; row < rows; row++) {
        add_previous_sums(flags, tile.sums[row], vectors, out + row * pitch + col);
        store_sums(flags, tile.sums[row], vectors, out + row * pitch + col);
    }
}

HT_INLINE void run_phase_tile(const struct ht_accumulation *accumulation, int vectors, element *out,
                              int64_t phase_col)
{
    struct tile tile;
    accumulate_tile(accumulation, &tile, ROWS, vectors, phase_col);
    const struct ht_accumulation flags = *accumulation;
    unrolled_for (int j = 0; j < vectors; j++) {
        velement sums[ROWS];
        unrolled_for (int phase = 0; phase < ROWS; phase++)
            sums[phase] = tile.sums[phase][j];
        add_previous_sums(flags, sums, ROWS, out + ROWS * (phase_col + j * LANES));
        if (!flags.is_partial)
            zip_phases(sums, ROWS);
        store_sums(flags, sums, ROWS, out + ROWS * (phase_col + j * LANES));
    }
}

void ht_accumulate_row(const struct ht_accumulation *accumulation, element *out, int64_t cols)
{
    int64_t col = 0;
    for (; cols - col > (ROW_TILE_VECTORS - 1) * LANES; col += ROW_TILE_VECTORS * LANES)
        run_tile(accumulation, 1, ROW_TILE_VECTORS, out, 0, col);
    for (; cols - col > 3 * LANES; col += 4 * LANES)
        run_tile(accumulation, 1, 4, out, 0, col);
    for (; col < cols; col += LANES)
        run_tile(accumulation, 1, 1, out, 0, col);
}

void ht_accumulate_rows(const struct ht_accumulation *accumulation, element *out, int64_t pitch,
                        int64_t cols)
{
    int64_t col = 0;
    for (; cols - col > (TILE_VECTORS - 1) * LANES; col += TILE_VECTORS * LANES)
        run_tile(accumulation, ROWS, TILE_VECTORS, out, pitch, col);
    for (; TILE_VECTORS > 2 && cols - col > LANES; col += 2 * LANES)
        run_tile(accumulation, ROWS, 2, out, pitch, col);
    for (; col < cols; col += LANES)
        run_tile(accumulation, ROWS, 1, out, pitch, col);
}

void ht_accumulate_phases(const struct ht_accumulation *accumulation, element *out, int64_t cols)
{
    const int64_t phase_cols = ht_ceil_div(cols, ROWS);
    int64_t phase_col = 0;
    for (; phase_cols - phase_col > (TILE_VECTORS - 1) * LANES; phase_col += TILE_VECTORS * LANES)
        run_phase_tile(accumulation, TILE_VECTORS, out, phase_col);
    for (; TILE_VECTORS > 2 && phase_cols - phase_col > LANES; phase_col += 2 * LANES)
        run_phase_tile(accumulation, 2, out, phase_col);
    for (; phase_col < phase_cols; phase_col += LANES)
        run_phase_tile(accumulation, 1, out, phase_col);
}

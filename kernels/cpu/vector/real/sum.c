/* Pointwise weighted sums of views. */
#include "kernels/common/real.h"
#include "kernels/cpu/vector/simd.h"

HT_INLINE void add_rows(int count, bool continues, const element *const *rows,
                        const element *weights, element *out, int64_t cols)
{
#pragma omp simd
    for (int64_t col = 0; col < cols; col++) {
        element sum = continues ? out[col] : (element)-0.0;
        unrolled_for (int i = 0; i < count; i++)
            sum = MATH(fma)(weights[i], rows[i][col], sum);
        out[col] = TYPED(ht_canonicalize_nan)(sum);
    }
}

HT_INLINE void add_views(int count, const struct ht_sum_terms *terms,
                         const struct ht_array_view *out)
{
    element weights[HT_SUM_GROUP];
    bool is_contiguous = ht_has_contiguous_rows(out);
    for (int i = 0; i < count; i++) {
        weights[i] = (element)terms->weights[i];
        is_contiguous &= ht_has_contiguous_rows(&terms->views[i]);
    }
    const int64_t step = is_contiguous ? out->region.rows.count : 1,
                  cols = step * out->region.cols.count;
    for (int64_t frame = 0; frame < out->region.frames.count; frame++)
        for (int64_t row = 0; row < out->region.rows.count; row += step) {
            const element *rows[HT_SUM_GROUP];
            for (int i = 0; i < count; i++)
                rows[i] = ht_view_get_row(&terms->views[i], frame, row);
            if (terms->continues)
                add_rows(count, true, rows, weights, ht_view_get_row(out, frame, row), cols);
            else
                add_rows(count, false, rows, weights, ht_view_get_row(out, frame, row), cols);
        }
}

void HT_FOR_WIDTH(ht_run_sum)(const struct ht_sum_terms *terms, const struct ht_array_view *out)
{
    static_assert(HT_SUM_GROUP == 4, "each count has its own loop");
    if (terms->count == 1)
        add_views(1, terms, out);
    else if (terms->count == 2)
        add_views(2, terms, out);
    else if (terms->count == 3)
        add_views(3, terms, out);
    else
        add_views(4, terms, out);
}

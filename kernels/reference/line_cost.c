/* The time that the arithmetic of line.c takes. */
#include "kernels/graph/footprint.h"
#include "kernels/reference/line.h"
#include "kernels/reference/median.h"

/* Nanoseconds on one server core, for each row or call. */
static const double line_ns = 100, window_ns = 15, reduce_call_ns = 4;
/* For each element. Reducing and copying are for each of its three members. */
static const double pad_ns = 0.8, row_sum_ns = 0.25, row_extremum_ns = 0.15, reduce_ns = 0.12,
                    integer_ns = 1.5, deviation_ns = 1, finalize_ns = 3;

enum { CACHE_DOUBLES = 1 << 19 };

/* Of one call that reduces or copies `count` elements. */
static double estimate_run_ns(const struct ht_line_buffer *buffer, int64_t count)
{
    const double ns_per_element =
        ht_dtype_is_int64(buffer->stencil->passes->dtype) ? integer_ns / 3 : reduce_ns;
    const bool is_cached = buffer->slot_count * buffer->line_doubles < CACHE_DOUBLES;
    return (buffer->has_exact_output ? 1 : 3) *
           (reduce_call_ns + (double)count * ns_per_element * (is_cached ? 1 : 2));
}

static double estimate_part_ns(const struct ht_line_buffer *buffer, const struct ht_pass *pass)
{
    const double terms_ns = 3 * estimate_run_ns(buffer, buffer->padded_count);
    const double element_ns = ht_dtype_is_int64(pass->dtype)  ? integer_ns
                              : ht_pass_is_weighted_sum(pass) ? row_sum_ns
                                                              : row_extremum_ns;
    switch (buffer->method) {
    case HT_LINE_BY_WINDOW:
        return (double)buffer->cols.count * (window_ns + pass->x.size * element_ns);
    case HT_LINE_BY_TAP:
        return terms_ns + pass->x.size * estimate_run_ns(buffer, buffer->cols.count);
    case HT_LINE_BY_DOUBLING:
        return terms_ns + (2 + log2(pass->x.size)) * estimate_run_ns(buffer, buffer->padded_count);
    default:
        return terms_ns;
    }
}

static double estimate_totals_ns(const struct ht_line_buffer *buffer, const struct ht_pass *pass)
{
    const int64_t count = buffer->cols.count;
    if (pass->kind == HT_PASS_STD)
        return (double)count * (ht_pass_count_members(pass) * deviation_ns +
                                ht_pass_count_chords(pass) * window_ns);
    if (pass->kind == HT_PASS_MEDIAN || pass->footprint)
        return ht_reference_estimate_median_ns(pass, count, buffer->has_exact_output);
    const int64_t reductions = buffer->block_count > 0  ? HT_LINE_BLOCK + buffer->block_count
                               : ht_pass_has_mask(pass) ? ht_pass_count_window_elements(pass)
                                                        : pass->y.size;
    return (double)reductions * estimate_run_ns(buffer, count);
}

double ht_estimate_lines_ns(const struct ht_line_buffer *buffer, struct ht_shape output,
                            struct ht_shape input)
{
    const bool has_planes = buffer->z.size > 1, has_terms = buffer->method == HT_LINE_TERMS;
    const int64_t frames =
        has_planes ? input.frames + (buffer->z.edge == HT_CONSTANT) : output.frames;
    double ns_per_line = line_ns + (double)ht_max(0, buffer->padded_count - input.cols) * pad_ns;
    double ns_per_total = buffer->y.size * (has_terms ? buffer->z.size : 1) * reduce_call_ns;
    double ns_per_row = has_planes ? buffer->z.size * window_ns : 0;
    for (int i = 0; i < buffer->stencil->pass_count; i++) {
        const struct ht_pass *pass = &buffer->stencil->passes[i];
        ns_per_line += estimate_part_ns(buffer, pass);
        ns_per_total += estimate_totals_ns(buffer, pass);
        ns_per_row += (double)buffer->cols.count * finalize_ns;
        if (has_planes && !has_terms)
            ns_per_row += ht_pass_get_depth(pass) * estimate_run_ns(buffer, buffer->cols.count);
    }
    return (double)(frames * input.rows) * ns_per_line +
           (double)((has_terms ? output.frames : frames) * output.rows) * ns_per_total +
           (double)(output.frames * output.rows) * ns_per_row;
}

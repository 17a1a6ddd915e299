#include "kernels/reference/window.h"

#include <float.h>

/* The stated accuracies. Most float32 passes have a tighter bound of their own. */
static const double float_accuracy = 1e-5, double_accuracy = 1e-12;
/* Replaces the smallest double, so that the bounds themselves are never slow subnormals. */
static const double tiny_double = 1e-290;

/* Along one axis of the widest box: in a block, a run, the sum of runs, and the mean. */
enum { BOX_ROUNDINGS = 2 * HT_BOX_BLOCK + HT_MAX_WINDOW / (HT_BOX_BLOCK * HT_BOX_BLOCK) + 8 };

static double get_unit_roundoff(const struct ht_pass *pass)
{
    return pass->dtype == HT_F32 ? FLT_EPSILON / 2 : DBL_EPSILON / 2;
}

struct weight_statistics {
    double sum, negative;    /* `negative` sums the magnitudes of the negative weights */
    double gain, min_weight; /* the sum of magnitudes, at least 1; the least but 0, at most 1 */
    int roundings;           /* the most roundings of any term in the kernels' sum */
};

static struct weight_statistics compute_weight_statistics(const double *weights, int count,
                                                          int block_length)
{
    struct weight_statistics statistics = {.sum = weights ? 0 : 1, .min_weight = 1, .roundings = 3};
    for (int i = 0; weights && i < count; i++) {
        const double size = fabs(weights[i]);
        statistics.sum += weights[i];
        statistics.negative += weights[i] < 0 ? size : 0;
        statistics.gain += size;
        if (size > 0 && size < statistics.min_weight)
            statistics.min_weight = size;
    }
    statistics.gain = fmax(statistics.gain, 1);
    statistics.roundings += (int)(ht_min(count, HT_TAP_BLOCK) + ht_ceil_div(count, block_length));
    if (!weights)
        statistics.roundings = (int)ht_min(statistics.roundings, BOX_ROUNDINGS);
    return statistics;
}

/* Of the products of the weights of two axes. */
static struct weight_statistics multiply_statistics(struct weight_statistics a,
                                                    struct weight_statistics b)
{
    return (struct weight_statistics){.sum = a.sum * b.sum,
                                      .negative = a.negative * (b.sum + b.negative) +
                                                  b.negative * (a.sum + a.negative),
                                      .gain = a.gain * b.gain,
                                      .min_weight = a.min_weight * b.min_weight,
                                      .roundings = a.roundings + b.roundings};
}

static struct weight_statistics compute_separable_statistics(const struct ht_pass *pass)
{
    const struct weight_statistics frame = multiply_statistics(
        compute_weight_statistics(pass->taps_y.exact, pass->y.size, HT_TAP_BLOCK),
        compute_weight_statistics(pass->taps_x.exact, pass->x.size, HT_TAP_BLOCK));
    if (!ht_pass_filters_z(pass) && !pass->taps_z.exact)
        return frame;
    return multiply_statistics(
        compute_weight_statistics(pass->taps_z.exact, pass->z.size, HT_TAP_BLOCK), frame);
}

static struct weight_statistics compute_mask_statistics(const struct ht_pass *pass)
{
    struct weight_statistics statistics = compute_weight_statistics(
        pass->mask.exact, (int)ht_pass_count_window_elements(pass), HT_TAP_BLOCK / 2);
    statistics.roundings += 5; /* as a second axis of one tap would add */
    return statistics;
}

/* The classical forward bound of a sum (Higham, Accuracy and Stability of Numerical Algorithms,
 * chapter 3) holds for any data, and is tighter than the stated accuracy for ordinary windows.
 * Past about a thousand taps it is not, and the kernels are held to the stated one. */
struct ht_window ht_make_window(const struct ht_pass *pass)
{
    const bool is_float = pass->dtype == HT_F32;
    const bool is_mask = ht_pass_has_mask(pass);
    const int count = is_mask ? (int)ht_pass_count_window_elements(pass)
                              : ht_pass_get_depth(pass) + pass->y.size + pass->x.size;
    const struct weight_statistics weights =
        is_mask ? compute_mask_statistics(pass) : compute_separable_statistics(pass);
    const double gain = weights.gain, largest = is_float ? FLT_MAX : DBL_MAX;
    const double headroom = 4 * gain * (1 + fabs(pass->amount)); /* includes the epilogue */
    const int roundings = ht_pass_is_weighted_sum(pass) ? weights.roundings : 3;
    return (struct ht_window){
        .pass = pass,
        .relative = is_float ? fmin(roundings * get_unit_roundoff(pass), float_accuracy)
                             : double_accuracy + (count + 1) * DBL_EPSILON,
        .absolute = (is_float ? FLT_TRUE_MIN : tiny_double) * 4 * (count + 1) * gain,
        .min_normal_weight = is_float ? FLT_MIN : 0,
        .zero_weight = is_float ? FLT_TRUE_MIN / 2.0 : 0,
        .max_magnitude = gain < largest / 2 ? largest / headroom : -1,
        .full_weight = weights.sum,
        .negative_weight = weights.negative,
        .may_lose_weights = weights.min_weight < (is_float ? FLT_MIN : tiny_double)};
}

/* The magnitude that rounding errors scale with; an infinity contributes none. */
static inline double bound_magnitude(struct ht_bounded_value element)
{
    return fabs(element.value) < INFINITY ? fabs(element.value) + element.error : element.error;
}

static inline struct ht_bounded_value rescale_sum(const struct ht_window *window,
                                                  struct ht_bounded_value sum)
{
    const double full = window->full_weight;
    if (fabs(sum.weight - full) <= full * double_accuracy / 10)
        return sum;
    /* The kernels' valid weight is a rounded sum too, in which negative weights may cancel. */
    const double min_weight = window->pass->min_valid_weight;
    const double weight_error = window->relative * (fabs(sum.weight) + 2 * window->negative_weight);
    const double underflow = window->may_lose_weights ? window->absolute : 0;
    if (sum.weight + weight_error + underflow <= min_weight)
        return (struct ht_bounded_value){.value = NAN, .error = sum.error};
    if (sum.weight - weight_error - underflow <= min_weight || sum.weight < 16 * window->absolute)
        return HT_UNBOUNDED_VALUE;
    const double rounding_error = 3 * (weight_error + window->absolute) / sum.weight;
    struct ht_bounded_value element = {.value = sum.value / sum.weight * full,
                                       .error = sum.error / sum.weight * full};
    element.error += rounding_error * bound_magnitude(element) + window->absolute;
    return element;
}

/* Adds the error of a few roundings in the pass's dtype. */
static inline struct ht_bounded_value add_rounding_error(const struct ht_window *window,
                                                         double value, double error)
{
    struct ht_bounded_value element = {.value = value, .error = error};
    element.error +=
        4 * get_unit_roundoff(window->pass) * bound_magnitude(element) + window->absolute;
    return element;
}

static inline struct ht_bounded_value apply_epilogue(const struct ht_window *window,
                                                     struct ht_bounded_value result,
                                                     struct ht_bounded_value centre,
                                                     struct ht_bounded_value previous)
{
    const struct ht_pass *pass = window->pass;
    if (pass->epilogue == HT_EPILOGUE_STORE)
        return result;
    if (pass->epilogue == HT_EPILOGUE_ADD)
        return add_rounding_error(window, previous.value + result.value,
                                  previous.error + result.error);
    if (pass->epilogue == HT_EPILOGUE_HYPOT) {
        const bool is_missing = isnan(previous.value) || isnan(result.value);
        return add_rounding_error(window, is_missing ? NAN : hypot(previous.value, result.value),
                                  previous.error + result.error);
    }
    const struct ht_bounded_value detail =
        add_rounding_error(window, centre.value - result.value, centre.error + result.error);
    if (pass->epilogue == HT_EPILOGUE_HIGHPASS)
        return detail;
    const double amount = pass->dtype == HT_F32 ? (float)pass->amount : pass->amount;
    return add_rounding_error(window, centre.value + amount * detail.value,
                              centre.error + fabs(amount) * detail.error);
}

static inline struct ht_bounded_value finalize_total(const struct ht_window *window,
                                                     struct ht_bounded_value total,
                                                     struct ht_bounded_value centre,
                                                     struct ht_bounded_value previous)
{
    const struct ht_pass *pass = window->pass;
    if (pass->keeps_missing && (isnan(centre.value) || isinf(centre.error)))
        return centre;
    if (!ht_pass_selects_element(pass)) {
        total.error += window->absolute;
        if (pass->skips_missing && ht_pass_is_weighted_sum(pass))
            total = rescale_sum(window, total);
        total.residual = 0;
        total = apply_epilogue(window, total, centre, previous);
    }
    if (!isfinite(total.error))
        return HT_UNBOUNDED_VALUE;
    return isfinite(total.value) ? total : (struct ht_bounded_value){.value = total.value};
}

void ht_finalize_totals(const struct ht_window *window, struct ht_row totals, struct ht_row centres,
                        struct ht_row elements, int64_t count)
{
    const enum ht_epilogue epilogue = window->pass->epilogue;
    const bool has_previous = epilogue == HT_EPILOGUE_ADD || epilogue == HT_EPILOGUE_HYPOT;
    for (int64_t i = 0; i < count; i++)
        ht_row_set(elements, i,
                   finalize_total(window, ht_row_get(totals, i), ht_row_get(centres, i),
                                  has_previous ? ht_row_get(elements, i) : HT_MISSING_VALUE));
}

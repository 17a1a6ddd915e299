#include "kernels/reference/reduce.h"

/* The errors of exact elements. Never written; `const` would store them in the binary. */
static double zero_errors[HT_MAX_WINDOW];

/* A pass's rules for one term, as numbers, since vectorized loops cannot branch. */
struct term_rules {
    double relative, max_magnitude;
    double infinite_error;                /* of an infinite element */
    double missing_value, missing_weight; /* of a missing element */
};

static struct term_rules get_term_rules(const struct ht_window *window)
{
    const bool zeroes_missing =
        window->pass->skips_missing && ht_pass_is_weighted_sum(window->pass);
    return (struct term_rules){window->relative, window->max_magnitude,
                               window->may_lose_weights ? INFINITY : 0, zeroes_missing ? 0 : NAN,
                               zeroes_missing ? 0 : 1};
}

static inline double bound_term_error(struct term_rules rules, double value, double error)
{
    const double size = (fabs(value) < INFINITY ? fabs(value) : 0) + error;
    const double rounding_error =
        fabs(value) == INFINITY ? rules.infinite_error : rules.relative * size;
    return size > rules.max_magnitude ? INFINITY : error + rounding_error;
}

HT_VECTORIZED static void compute_terms(const struct ht_window *window, double *values,
                                        double *errors, double *weights, int64_t count)
{
    const struct term_rules rules = get_term_rules(window);
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        const double value = values[i];
        errors[i] = bound_term_error(rules, value, errors[i]);
        weights[i] = isnan(value) ? rules.missing_weight : 1;
        values[i] = isnan(value) ? rules.missing_value : value;
    }
}

void ht_compute_terms(const struct ht_window *window, struct ht_row elements, int64_t count)
{
    if (!ht_pass_selects_element(window->pass) && window->pass->kind != HT_PASS_STD)
        compute_terms(window, elements.value, elements.error, elements.weight, count);
}

HT_VECTORIZED static void fill_values(double *values, double value, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        values[i] = value;
}

static double get_initial_total(const struct ht_pass *pass)
{
    const double identity = pass->kind == HT_PASS_MIN ? INFINITY : -INFINITY;
    return ht_pass_is_weighted_sum(pass) ? 0 : pass->skips_missing ? NAN : identity;
}

void ht_initialize_totals(const struct ht_window *window, struct ht_row totals, int64_t count)
{
    fill_values(totals.value, get_initial_total(window->pass), count);
    ht_row_make_exact(totals, count);
}

HT_VECTORIZED static void add_weighted(double weight, double error_weight,
                                       const struct ht_row *terms, const struct ht_row *totals,
                                       int64_t count)
{
    const struct ht_row from = *terms, to = *totals;
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        to.value[i] += weight * from.value[i];
        to.error[i] += error_weight * from.error[i];
        to.weight[i] += weight * from.weight[i];
    }
}

/* Keeps the maximum for a `sign` of 1, and the minimum for -1. */
HT_VECTORIZED static void update_extrema(double sign, bool skips_missing, double weight,
                                         const double *terms, double *totals, int64_t count)
{
    if (skips_missing) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++) {
            const double candidate = weight * terms[i], extremum = totals[i];
            totals[i] = isnan(extremum)                      ? candidate
                        : sign * candidate > sign * extremum ? candidate
                                                             : extremum;
        }
        return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        const double candidate = weight * terms[i], extremum = totals[i];
        totals[i] = isnan(candidate)                     ? candidate
                    : sign * candidate > sign * extremum ? candidate
                                                         : extremum;
    }
}

static double get_extremum_sign(const struct ht_pass *pass)
{
    return pass->kind == HT_PASS_MIN ? -1 : 1;
}

/* For 64-bit integers, which have residuals but no errors. */
static inline struct ht_bounded_value select_integer(const struct ht_pass *pass,
                                                     struct ht_bounded_value extremum,
                                                     struct ht_bounded_value candidate)
{
    const double difference =
        get_extremum_sign(pass) * ht_compare_bounded_values(candidate, extremum);
    return difference > 0 || isnan(pass->skips_missing ? extremum.value : candidate.value)
               ? candidate
               : extremum;
}

void ht_reduce_terms(const struct ht_window *window, double weight, struct ht_row terms,
                     struct ht_row totals, int64_t count)
{
    const struct ht_pass *pass = window->pass;
    const double error_weight = fabs(weight) + window->min_normal_weight;
    const bool selects = ht_pass_selects_element(pass);
    if (ht_pass_has_mask(pass) && fabs(weight) <= window->zero_weight)
        return;
    if (ht_pass_is_weighted_sum(pass)) {
        add_weighted(weight, error_weight, &terms, &totals, count);
    } else if (ht_dtype_is_int64(pass->dtype)) {
        for (int64_t i = 0; i < count; i++)
            ht_row_set(totals, i,
                       select_integer(pass, ht_row_get(totals, i), ht_row_get(terms, i)));
    } else {
        update_extrema(get_extremum_sign(pass), pass->skips_missing, selects ? 1 : weight,
                       terms.value, totals.value, count);
        if (totals.error) /* an extremum's error is at most the largest error of its terms */
            update_extrema(1, false, selects ? 1 : error_weight, terms.error, totals.error, count);
    }
}

HT_VECTORIZED static struct ht_bounded_value sum_window_row(const struct ht_window *window,
                                                            const double *weights,
                                                            const double *values,
                                                            const double *errors)
{
    const struct term_rules rules = get_term_rules(window);
    const double min_normal_weight = window->min_normal_weight;
    const int size = window->pass->x.size;
    double sum = 0, error = 0, valid = 0;
#pragma omp simd reduction(+ : sum, error, valid)
    for (int k = 0; k < size; k++) {
        const double value = values[k];
        sum += weights[k] * (isnan(value) ? rules.missing_value : value);
        error += (fabs(weights[k]) + min_normal_weight) * bound_term_error(rules, value, errors[k]);
        valid += weights[k] * (isnan(value) ? rules.missing_weight : 1);
    }
    return (struct ht_bounded_value){.value = sum, .error = error, .weight = valid};
}

HT_VECTORIZED static double find_row_extremum(double sign, bool skips_missing, const double *values,
                                              int size)
{
    double extremum = -INFINITY, missing_count = 0;
#pragma omp simd reduction(max : extremum) reduction(+ : missing_count)
    for (int k = 0; k < size; k++) {
        const double candidate = sign * values[k];
        extremum = candidate > extremum ? candidate : extremum;
        missing_count += isnan(candidate) ? 1.0 : 0.0;
    }
    return missing_count >= (skips_missing ? size : 1) ? NAN : sign * extremum;
}

struct ht_bounded_value ht_reduce_window_row(const struct ht_window *window, const double *weights,
                                             struct ht_row elements)
{
    const struct ht_pass *pass = window->pass;
    if (ht_pass_is_weighted_sum(pass))
        return sum_window_row(window, weights, elements.value,
                              elements.error ? elements.error : zero_errors);
    if (!ht_dtype_is_int64(pass->dtype))
        return (struct ht_bounded_value){
            .value = find_row_extremum(get_extremum_sign(pass), pass->skips_missing, elements.value,
                                       pass->x.size),
            .error =
                elements.error ? find_row_extremum(1, false, elements.error, pass->x.size) : 0};
    struct ht_bounded_value extremum = {.value = get_initial_total(pass)};
    for (int k = 0; k < pass->x.size; k++)
        extremum = select_integer(pass, extremum, ht_row_get(elements, k));
    return extremum;
}

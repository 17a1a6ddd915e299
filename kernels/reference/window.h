/* The reference's arithmetic on one window. Elements become terms, terms are reduced to a total
 * along each axis, and the total is finalized into a result. */
#ifndef HT_KERNELS_REFERENCE_WINDOW_H
#define HT_KERNELS_REFERENCE_WINDOW_H

#include "kernels/graph/kernels.h"
#include "kernels/reference/row.h"

/* A pass, with the bounds on rounding errors in its dtype. */
struct ht_window {
    const struct ht_pass *pass;
    double relative;          /* error, as a fraction of the sum of |weight * element| */
    double absolute;          /* error from underflow */
    double min_normal_weight; /* smaller weights are rounded as coarsely as this one */
    double zero_weight;       /* weights up to this round to zero, and so are not part of a mask */
    double max_magnitude;     /* above this magnitude, a partial sum may overflow */
    double full_weight;
    double negative_weight; /* the sum of the magnitudes of the negative weights */
    bool may_lose_weights;  /* some weight, or product of two, may round to zero */
};

struct ht_window ht_make_window(const struct ht_pass *pass);

static inline bool ht_pass_selects_element(const struct ht_pass *pass)
{
    return pass->kind == HT_PASS_MIN || pass->kind == HT_PASS_MAX || pass->kind == HT_PASS_MEDIAN;
}

static inline bool ht_pass_is_weighted_sum(const struct ht_pass *pass)
{
    return pass->kind == HT_PASS_TAPS || pass->kind == HT_PASS_BOX || pass->kind == HT_PASS_MASK;
}

static inline bool ht_pass_has_mask(const struct ht_pass *pass)
{
    return pass->kind == HT_PASS_MASK || pass->kind == HT_PASS_MAX_MASK;
}

/* Finalizes totals into `elements`, which hold the results of the stencil's previous pass, if any.
 * `centres` are the input elements at the same positions. */
void ht_finalize_totals(const struct ht_window *window, struct ht_row totals, struct ht_row centres,
                        struct ht_row elements, int64_t count);

#endif

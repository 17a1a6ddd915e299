#include "kernels/graph/weights.h"

#include <math.h>
#include <stdlib.h>

static double round_to_dtype(enum ht_dtype dtype, double value)
{
    return dtype == HT_F32 ? (float)value : value;
}

double *ht_allocate_weights(int64_t count, struct ht_error *err)
{
    double *weights = calloc((size_t)ht_max(count, 1), sizeof(double) + sizeof(float));
    if (!weights)
        (void)ht_fail_out_of_memory(err);
    return weights;
}

void ht_check_weight(double weight, enum ht_dtype dtype, struct ht_error *err)
{
    if (!isfinite(round_to_dtype(dtype, weight)))
        ht_record_error(err, HT_USAGE, "the weight %g overflows %s; scale it%s", weight,
                        ht_dtype_get_name(dtype),
                        dtype == HT_F32 ? ", or use --dtype float64" : "");
}

double ht_sum_weights(const double *weights, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += weights[i];
    return sum;
}

static void round_weights(struct ht_weights *weights, int count, enum ht_dtype dtype,
                          struct ht_error *err)
{
    if (!weights->exact)
        return;
    float *floats = (float *)(weights->exact + count);
    for (int i = 0; i < count; i++) {
        ht_check_weight(weights->exact[i], dtype, err);
        floats[i] = (float)weights->exact[i];
    }
    weights->rounded = dtype == HT_F32 ? (const void *)floats : weights->exact;
}

/* The kernels' accumulations (see kernels.h) over elements that all equal `element`. */
static double accumulate_constant(enum ht_dtype dtype, const double *weights, int count,
                                  int block_length, double element)
{
    double sum = 0, partial = 0;
    for (int i = 0; i < count; i++) {
        partial = dtype == HT_F32 ? fmaf((float)weights[i], (float)element, (float)partial)
                                  : fma(weights[i], element, partial);
        if ((i + 1) % block_length == 0 || i + 1 == count) {
            sum = round_to_dtype(dtype, sum + partial);
            partial = 0;
        }
    }
    return sum;
}

static int count_mask_weights(const struct ht_pass *pass)
{
    return pass->mask.exact ? (int)ht_pass_count_window_elements(pass) : 0;
}

static double compute_full_mask_weight(const struct ht_pass *pass)
{
    const int count = count_mask_weights(pass);
    const int block_length = pass->x.size * (int)ht_max(1, HT_TAP_BLOCK / pass->x.size);
    const int run_length = HT_TAP_BLOCK * block_length;
    double sum = 0;
    for (int first = 0; first < count; first += run_length)
        sum = round_to_dtype(pass->dtype,
                             sum + accumulate_constant(pass->dtype, pass->mask.exact + first,
                                                       (int)ht_min(run_length, count - first),
                                                       block_length, 1));
    return sum;
}

static double compute_full_weight(const struct ht_pass *pass)
{
    if (pass->kind == HT_PASS_MASK)
        return compute_full_mask_weight(pass);
    double weight = 1;
    for (int axis = HT_COLS; pass->kind == HT_PASS_TAPS && axis >= HT_FRAMES; axis--)
        if (HT_PASS_TAPS_ALONG(pass, axis).exact)
            weight = accumulate_constant(pass->dtype, HT_PASS_TAPS_ALONG(pass, axis).exact,
                                         HT_PASS_AXIS(pass, axis).size, HT_TAP_BLOCK, weight);
    return weight;
}

static bool is_mask_empty(const struct ht_pass *pass)
{
    for (int i = 0; i < count_mask_weights(pass); i++)
        if (round_to_dtype(pass->dtype, pass->mask.exact[i]) != 0)
            return false;
    return true;
}

static double compute_flat_weight(const struct ht_pass *pass)
{
    double flat = 0;
    for (int i = 0; i < count_mask_weights(pass); i++) {
        const double weight = round_to_dtype(pass->dtype, pass->mask.exact[i]);
        if (weight < 0 || (weight > 0 && flat > 0 && weight != flat))
            return 0;
        flat = fmax(flat, weight);
    }
    return flat;
}

void ht_pass_round_weights(struct ht_pass *pass, struct ht_error *err)
{
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        round_weights(&HT_PASS_TAPS_ALONG(pass, axis), HT_PASS_AXIS(pass, axis).size, pass->dtype,
                      err);
    round_weights(&pass->mask, count_mask_weights(pass), pass->dtype, err);
    if (pass->kind == HT_PASS_MAX_MASK && is_mask_empty(pass))
        ht_record_error(err, HT_USAGE, "--max-mask is empty in float32; use --dtype float64");
    pass->full_weight = compute_full_weight(pass);
    pass->flat_weight = compute_flat_weight(pass);
}

static struct ht_weight_summary summarize_weights(const double *weights, int count, int centre)
{
    struct ht_weight_summary summary = {.smallest = INFINITY, .centre = weights[centre]};
    for (int i = 0; i < count; i++) {
        const double magnitude = fabs(weights[i]);
        *(weights[i] < 0 ? &summary.negative : &summary.positive) += magnitude;
        if (magnitude > 0 && magnitude < summary.smallest)
            summary.smallest = magnitude;
    }
    summary.has_negative = summary.negative > 0;
    return summary;
}

struct ht_weight_summary ht_pass_summarize_weights(const struct ht_pass *pass)
{
    if (pass->kind == HT_PASS_MASK)
        return summarize_weights(pass->mask.exact, count_mask_weights(pass),
                                 (pass->z.before * pass->y.size + pass->y.before) * pass->x.size +
                                     pass->x.before);
    struct ht_weight_summary total = {
        .positive = 1, .smallest = 1, .centre = pass->kind == HT_PASS_TAPS};
    for (int axis = 0; pass->kind == HT_PASS_TAPS && axis < HT_AXIS_COUNT; axis++) {
        const struct ht_axis *window = &HT_PASS_AXIS(pass, axis);
        const struct ht_weight_summary own =
            summarize_weights(HT_PASS_TAPS_ALONG(pass, axis).exact, window->size, window->before);
        total = (struct ht_weight_summary){
            .positive = total.positive * own.positive + total.negative * own.negative,
            .negative = total.positive * own.negative + total.negative * own.positive,
            .smallest = total.smallest * own.smallest,
            .centre = total.centre * own.centre,
            .has_negative = total.has_negative || own.has_negative};
    }
    return total;
}

double ht_stencil_compute_constant_gain(const struct ht_stencil *stencil)
{
    const struct ht_pass *pass = stencil->passes;
    /* Several passes are derivatives. */
    if (stencil->pass_count > 1 || pass->epilogue == HT_EPILOGUE_HIGHPASS ||
        pass->kind == HT_PASS_STD)
        return 0;
    if (pass->kind == HT_PASS_MAX_MASK) {
        double max = -INFINITY;
        for (int i = 0; i < count_mask_weights(pass); i++)
            max = pass->mask.exact[i] == 0 ? max : fmax(max, pass->mask.exact[i]);
        return max;
    }
    const struct ht_weight_summary weights = ht_pass_summarize_weights(pass);
    return weights.positive - weights.negative;
}

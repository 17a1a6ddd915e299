#include "kernels/cpu/vector/real/epilogue.h"

#include "kernels/common/real.h"

static void rescale_sums(const struct ht_pass *pass, element *sums, const element *validity,
                         int64_t count)
{
    const element full_weight = (element)pass->full_weight,
                  min_valid_weight = (element)pass->min_valid_weight;
#pragma omp simd
    for (int64_t i = 0; i < ht_round_up(count, LANES); i++)
        sums[i] = TYPED(ht_rescale_sum)(sums[i], validity[i], full_weight, min_valid_weight);
}

static void restore_missing(element *sums, const element *input, int64_t count)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        sums[i] = isnan(input[i]) ? input[i] : sums[i];
}

HT_INLINE bool reads_input(enum ht_epilogue epilogue)
{
    return epilogue == HT_EPILOGUE_HIGHPASS || epilogue == HT_EPILOGUE_SHARPEN;
}

HT_INLINE void apply_row_epilogue(enum ht_epilogue epilogue, element amount, const element *sums,
                                  const element *input, element *output, int64_t count)
{
    const bool reads_output = epilogue != HT_EPILOGUE_STORE && !reads_input(epilogue);
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        output[i] = TYPED(ht_apply_epilogue)(epilogue, amount, sums[i],
                                             reads_input(epilogue) ? input[i] : 0,
                                             reads_output ? output[i] : 0);
}

static void apply_pass_epilogue(const struct ht_pass *pass, const element *sums,
                                const element *input, element *output, int64_t count)
{
    if (pass->epilogue == HT_EPILOGUE_STORE)
        apply_row_epilogue(HT_EPILOGUE_STORE, 0, sums, input, output, count);
    else if (pass->epilogue == HT_EPILOGUE_ADD)
        apply_row_epilogue(HT_EPILOGUE_ADD, 0, sums, input, output, count);
    else if (pass->epilogue == HT_EPILOGUE_HYPOT)
        apply_row_epilogue(HT_EPILOGUE_HYPOT, 0, sums, input, output, count);
    else if (pass->epilogue == HT_EPILOGUE_HIGHPASS)
        apply_row_epilogue(HT_EPILOGUE_HIGHPASS, 0, sums, input, output, count);
    else
        apply_row_epilogue(HT_EPILOGUE_SHARPEN, (element)pass->amount, sums, input, output, count);
}

void ht_write_sums(const struct ht_column_strip *strip, int64_t row, element *sums,
                   const element *validity)
{
    const struct ht_pass *pass = strip->call->pass;
    const int64_t count = ht_strip_count_output_cols(strip);
    const bool keeps_missing = strip->saw_missing && pass->keeps_missing;
    const element *input =
        keeps_missing || reads_input(pass->epilogue) ? ht_row_get_input(strip, row) : sums;
    if (validity)
        rescale_sums(pass, sums, validity, count);
    if (keeps_missing)
        restore_missing(sums, input, count);
    element *output = ht_row_get_output(strip, row, sums);
    if (pass->epilogue != HT_EPILOGUE_STORE ||
        output != sums) /* an encoding canonicalizes NaN itself */
        apply_pass_epilogue(pass, sums, input, output, count);
    ht_row_commit(strip, row, output);
}

#include "scheduler/verify/reduction.h"

#include <stdlib.h>

#include "kernels/reference/aggregate.h"
#include "kernels/reference/stored.h"

struct ht_reduction_check {
    const struct ht_reduction_rules *rules;
    struct ht_conversion decoding;
    struct ht_aggregator results[];
};

static int64_t count_sorted_terms(const struct ht_reduction_rules *rules)
{
    return ht_aggregate_sorts_elements(rules->method) ? rules->term_count : 0;
}

size_t ht_reduction_check_get_result_bytes(const struct ht_reduction_rules *rules)
{
    return sizeof(struct ht_aggregator) +
           (size_t)count_sorted_terms(rules) * sizeof(struct ht_bounded_value);
}

struct ht_reduction_check *ht_reduction_check_create(const struct ht_reduction_rules *rules,
                                                     int64_t result_count)
{
    struct ht_reduction_check *check = calloc(
        1, sizeof *check + (size_t)result_count * ht_reduction_check_get_result_bytes(rules));
    if (!check)
        return nullptr;
    const enum ht_dtype dtype = rules->terms.dtype;
    const bool keeps_integers =
        ht_dtype_is_int64(dtype) && ht_aggregate_selects_elements(rules->method);
    check->rules = rules;
    check->decoding =
        (struct ht_conversion){.from = rules->terms, .to = keeps_integers ? dtype : HT_F64};
    struct ht_bounded_value *elements = (struct ht_bounded_value *)(check->results + result_count);
    for (int64_t i = 0; count_sorted_terms(rules) > 0 && i < result_count; i++)
        check->results[i].elements = elements + i * rules->term_count;
    return check;
}

void ht_reduction_check_add(struct ht_reduction_check *check, int64_t index, int64_t step,
                            const void *terms, int64_t count)
{
    enum { BATCH = 128 };
    double memory[3 * BATCH];
    const struct ht_row row = ht_row_from_memory(memory, BATCH, false);
    const int64_t size = (int64_t)ht_dtype_get_size(check->rules->terms.dtype);
    for (int64_t first = 0; first < count; first += BATCH) {
        const int64_t batch_count = ht_min(BATCH, count - first);
        ht_reference_decode(&check->decoding, (const char *)terms + first * size, batch_count, row);
        for (int64_t i = 0; i < batch_count; i++)
            ht_aggregator_add(&check->results[index + (first + i) * step], ht_row_get(row, i));
    }
}

int ht_reduction_check_result(const struct ht_reduction_check *check, int64_t index,
                              const void *stored, struct ht_error *err)
{
    const struct ht_reduction_rules *rules = check->rules;
    const struct ht_aggregator *terms = &check->results[index];
    const struct ht_bounded_value expected =
        ht_aggregator_finalize(terms, rules->method, rules->spreads_missing);
    if (terms->count + terms->missing_count == rules->term_count &&
        ht_reference_is_accepted(&rules->results, expected, stored))
        return HT_OK;
    return ht_fail(err, HT_MISMATCH,
                   "verification failed: a %s of %lld elements is %.17Lg where the reference gives "
                   "%.17g (within %.2g) from %lld; report this",
                   ht_aggregate_get_name(rules->method), (long long)rules->term_count,
                   ht_reference_load_number(rules->results.dtype, stored), expected.value,
                   expected.error, (long long)(terms->count + terms->missing_count));
}

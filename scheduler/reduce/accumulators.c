#include "scheduler/reduce/accumulators.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>

enum { TILE_LANES = 512, TILE_TERMS = 16 };

struct tile {
    const struct ht_accumulators *accumulators;
    struct ht_terms terms;
    bool has_nodata;
};

struct dtype_methods {
    void (*add_tile)(const struct tile *);
    void (*initialize_extrema)(void *values, bool is_max, int64_t count);
    void (*store_extremum)(const struct ht_accumulators *, int64_t index, bool is_missing,
                           void *results);
    double (*find_median)(const struct ht_reduction_rules *, void *terms); /* reorders them */
};

static double get_nan(void)
{
    return NAN;
}

/* Adding zero drops the sign of a zero, which depends on the order of a vector's lanes. */
static double compute_midpoint(double low, double high)
{
    return (isfinite(low + high) ? (low + high) / 2 : low / 2 + high / 2) + 0.0;
}

#ifdef __x86_64__
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORIZED
#endif
#define PASTE(name, type) name##_##type
#define JOIN(name, type) PASTE(name, type)
#define TYPED(name) JOIN(name, TERM)

#define TERM uint8_t
#define TERM_MIN 0
#define TERM_MAX UINT8_MAX
#define COUNTER uint8_t
#include "scheduler/reduce/terms.inc"

#define TERM int8_t
#define TERM_MIN INT8_MIN
#define TERM_MAX INT8_MAX
#define COUNTER uint8_t
#include "scheduler/reduce/terms.inc"

#define TERM uint16_t
#define TERM_MIN 0
#define TERM_MAX UINT16_MAX
#define COUNTER uint16_t
#include "scheduler/reduce/terms.inc"

#define TERM int16_t
#define TERM_MIN INT16_MIN
#define TERM_MAX INT16_MAX
#define COUNTER uint16_t
#include "scheduler/reduce/terms.inc"

#define TERM uint32_t
#define TERM_MIN 0
#define TERM_MAX UINT32_MAX
#define COUNTER uint32_t
#include "scheduler/reduce/terms.inc"

#define TERM int32_t
#define TERM_MIN INT32_MIN
#define TERM_MAX INT32_MAX
#define COUNTER uint32_t
#include "scheduler/reduce/terms.inc"

#define TERM uint64_t
#define TERM_MIN 0
#define TERM_MAX UINT64_MAX
#define COUNTER uint64_t
#include "scheduler/reduce/terms.inc"

#define TERM int64_t
#define TERM_MIN INT64_MIN
#define TERM_MAX INT64_MAX
#define COUNTER uint64_t
#include "scheduler/reduce/terms.inc"

#define TERM float
#define TERM_MIN (-INFINITY)
#define TERM_MAX INFINITY
#define COUNTER uint32_t
#include "scheduler/reduce/terms.inc"

#define TERM double
#define TERM_MIN (-INFINITY)
#define TERM_MAX INFINITY
#define COUNTER uint64_t
#include "scheduler/reduce/terms.inc"

static const struct dtype_methods *get_methods(const struct ht_reduction_rules *rules)
{
    static const struct dtype_methods *const methods[] = {
        [HT_U8] = &methods_uint8_t,   [HT_I8] = &methods_int8_t,    [HT_U16] = &methods_uint16_t,
        [HT_I16] = &methods_int16_t,  [HT_U32] = &methods_uint32_t, [HT_I32] = &methods_int32_t,
        [HT_U64] = &methods_uint64_t, [HT_I64] = &methods_int64_t,  [HT_F32] = &methods_float,
        [HT_F64] = &methods_double};
    return methods[rules->terms.dtype];
}

static int count_sum_arrays(enum ht_aggregate method)
{
    return method == HT_AGGREGATE_STD ? 3
                                      : method == HT_AGGREGATE_MEAN || method == HT_AGGREGATE_SUM;
}

static bool counts_missing(const struct ht_reduction_rules *rules)
{
    return rules->method != HT_AGGREGATE_MEDIAN &&
           (!ht_dtype_is_integer(rules->terms.dtype) || rules->terms.nodata_count > 0);
}

size_t ht_accumulators_get_lane_bytes(const struct ht_reduction_rules *rules)
{
    const int64_t value_count = rules->method == HT_AGGREGATE_MEDIAN
                                    ? rules->term_count
                                    : ht_aggregate_selects_elements(rules->method);
    return (size_t)(count_sum_arrays(rules->method) + counts_missing(rules)) * sizeof(double) +
           (size_t)value_count * ht_dtype_get_size(rules->terms.dtype);
}

bool ht_accumulators_allocate(struct ht_accumulators *accumulators, int64_t result_count)
{
    const struct ht_reduction_rules *rules = accumulators->rules;
    const int64_t count = result_count * accumulators->lane_count;
    accumulators->memory_bytes = (size_t)count * ht_accumulators_get_lane_bytes(rules) + 1;
    double *next = mmap(nullptr, accumulators->memory_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (next == MAP_FAILED)
        return false;
    madvise(next, accumulators->memory_bytes, MADV_HUGEPAGE);
    accumulators->memory = next;
    double **const arrays[] = {&accumulators->sums, &accumulators->squares, &accumulators->shifts};
    for (int i = 0; i < count_sum_arrays(rules->method); i++, next += count)
        *arrays[i] = next;
    accumulators->missing_counts = counts_missing(rules) ? (int64_t *)next : nullptr;
    accumulators->values = (char *)(next + count * counts_missing(rules));
    if (ht_aggregate_selects_elements(rules->method))
        get_methods(rules)->initialize_extrema(accumulators->values,
                                               rules->method == HT_AGGREGATE_MAX, count);
    for (int64_t i = 0; accumulators->shifts && i < count; i++)
        accumulators->shifts[i] = NAN;
    return true;
}

void ht_accumulators_release(struct ht_accumulators *accumulators)
{
    if (accumulators->memory)
        munmap(accumulators->memory, accumulators->memory_bytes);
    accumulators->memory = nullptr;
}

void ht_accumulators_add(const struct ht_accumulators *accumulators, struct ht_terms terms)
{
    const struct ht_reduction_rules *rules = accumulators->rules;
    const int64_t size = (int64_t)ht_dtype_get_size(rules->terms.dtype);
    const int64_t tile_terms =
        terms.lane_count * TILE_TERMS < TILE_LANES * 4 ? UINT8_MAX : TILE_TERMS;
    struct tile tile = {accumulators, terms, rules->terms.nodata_count > 0};
    for (int64_t lane = 0; lane < terms.lane_count; lane += TILE_LANES)
        for (int64_t term = 0; term < terms.count; term += tile_terms) {
            tile.terms = (struct ht_terms){
                (const char *)terms.data + (term * terms.stride + lane) * size,
                terms.first_lane + lane, ht_min(TILE_LANES, terms.lane_count - lane),
                ht_min(tile_terms, terms.count - term), terms.stride};
            get_methods(rules)->add_tile(&tile);
        }
}

static int64_t count_valid_terms(const struct ht_accumulators *accumulators, int64_t index,
                                 int64_t lane)
{
    const int64_t lane_count = accumulators->lane_count, length = accumulators->line_length;
    const int64_t total = accumulators->rules->term_count;
    return (lane_count == 1 ? total : total / length * ht_ceil_div(length - lane, lane_count)) -
           (accumulators->missing_counts ? accumulators->missing_counts[index * lane_count + lane]
                                         : 0);
}

/* The lanes' means differ from their shifts, and those from each other, by little. */
static double compute_deviation(const struct ht_accumulators *accumulators, int64_t index)
{
    double count = 0, mean = 0, squares = 0, origin = NAN;
    for (int64_t lane = 0; lane < accumulators->lane_count; lane++) {
        const int64_t i = index * accumulators->lane_count + lane;
        const double lane_count = (double)count_valid_terms(accumulators, index, lane);
        if (lane_count == 0)
            continue;
        origin = count == 0 ? accumulators->shifts[i] : origin;
        const double lane_mean = accumulators->sums[i] / lane_count;
        const double difference = accumulators->shifts[i] - origin + lane_mean - mean;
        const double fraction = lane_count / (count + lane_count);
        squares += accumulators->squares[i] - accumulators->sums[i] * lane_mean +
                   difference * difference * count * fraction;
        mean += difference * fraction;
        count += lane_count;
    }
    return squares < 0 ? 0 : sqrt(squares / count);
}

static double compute_result(const struct ht_accumulators *accumulators, int64_t index,
                             int64_t valid_count)
{
    const enum ht_aggregate method = accumulators->rules->method;
    if (method == HT_AGGREGATE_STD)
        return compute_deviation(accumulators, index);
    double sum = 0;
    for (int64_t lane = 0; lane < accumulators->lane_count; lane++)
        sum += accumulators->sums[index * accumulators->lane_count + lane];
    return method == HT_AGGREGATE_MEAN ? sum / (double)valid_count : sum;
}

static void store_real(enum ht_dtype dtype, double value, void *results, int64_t index)
{
    if (dtype == HT_F32)
        ((float *)results)[index] = isnan(value) ? NAN : (float)value;
    else
        ((double *)results)[index] = isnan(value) ? NAN : value;
}

/* The common case, in which results have one lane and no missing term. Returns false for another.
 */
VECTORIZED static bool finalize_complete_results(const struct ht_accumulators *accumulators,
                                                 struct ht_interval indices, void *results)
{
    const struct ht_reduction_rules *rules = accumulators->rules;
    const int64_t first = indices.start, end = ht_interval_get_end(indices);
    const size_t size = ht_dtype_get_size(rules->results.dtype);
    const bool selects = ht_aggregate_selects_elements(rules->method);
    int64_t missing = 0;
#pragma omp simd reduction(| : missing)
    for (int64_t i = accumulators->missing_counts ? first : end; i < end; i++)
        missing |= accumulators->missing_counts[i];
    if (missing || accumulators->lane_count > 1 ||
        (!selects && count_sum_arrays(rules->method) != 1))
        return false;
    if (selects) {
        memcpy((char *)results + (size_t)first * size, accumulators->values + (size_t)first * size,
               (size_t)indices.count * size);
        return true;
    }
    const double *sums = accumulators->sums;
    const double divisor = rules->method == HT_AGGREGATE_MEAN ? (double)rules->term_count : 1;
    /* NOLINTNEXTLINE(bugprone-branch-clone): the check does not look inside OpenMP loops */
    if (size == sizeof(float)) {
#pragma omp simd
        for (int64_t i = first; i < end; i++)
            ((float *)results)[i] = isnan(sums[i]) ? NAN : (float)(sums[i] / divisor);
    } else {
#pragma omp simd
        for (int64_t i = first; i < end; i++)
            ((double *)results)[i] = isnan(sums[i]) ? NAN : sums[i] / divisor;
    }
    return true;
}

void ht_accumulators_finalize(const struct ht_accumulators *accumulators,
                              struct ht_interval indices, void *results)
{
    const struct ht_reduction_rules *rules = accumulators->rules;
    const enum ht_dtype dtype = rules->results.dtype;
    const int64_t median_bytes = rules->term_count * (int64_t)ht_dtype_get_size(rules->terms.dtype);
    if (finalize_complete_results(accumulators, indices, results))
        return;
    for (int64_t index = indices.start; index < ht_interval_get_end(indices); index++) {
        int64_t count = 0;
        for (int64_t lane = 0; lane < accumulators->lane_count; lane++)
            count += count_valid_terms(accumulators, index, lane);
        const bool is_missing = (count == 0 && rules->method != HT_AGGREGATE_SUM) ||
                                (rules->spreads_missing && count < rules->term_count);
        if (rules->method == HT_AGGREGATE_MEDIAN)
            store_real(
                dtype,
                get_methods(rules)->find_median(rules, accumulators->values + index * median_bytes),
                results, index);
        else if (ht_aggregate_selects_elements(rules->method))
            get_methods(rules)->store_extremum(accumulators, index, is_missing, results);
        else if (rules->method != HT_AGGREGATE_COUNT)
            store_real(dtype, is_missing ? NAN : compute_result(accumulators, index, count),
                       results, index);
        else if (dtype == HT_U32)
            ((uint32_t *)results)[index] = (uint32_t)count;
        else
            ((int64_t *)results)[index] = count;
    }
}

/* Bounded values of adjacent elements, as a structure of arrays so that loops are vectorized. */
#ifndef HT_KERNELS_REFERENCE_ROW_H
#define HT_KERNELS_REFERENCE_ROW_H

#include <assert.h>
#include <string.h>

#include "kernels/core/region.h"
#include "kernels/reference/bounded_value.h"

#ifdef __x86_64__
#define HT_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define HT_VECTORIZED
#endif

/* An "exact" row has only values: its other members are nullptr, and stand for zeros. */
struct ht_row {
    double *value, *error;
    union {
        double *residual, *weight;
    };
};

static inline int64_t ht_row_count_doubles(int64_t count, bool is_exact)
{
    return is_exact ? count : 3 * count;
}

static inline struct ht_row ht_row_from_memory(double *memory, int64_t count, bool is_exact)
{
    if (is_exact)
        return (struct ht_row){.value = memory};
    return (struct ht_row){
        .value = memory, .error = memory + count, .residual = memory + 2 * count};
}

static inline struct ht_row ht_row_slice(struct ht_row row, int64_t first)
{
    assert(row.value);
    if (!row.error)
        return (struct ht_row){.value = row.value + first};
    return (struct ht_row){
        .value = row.value + first, .error = row.error + first, .residual = row.residual + first};
}

static inline struct ht_bounded_value ht_row_get(struct ht_row row, int64_t i)
{
    assert(row.value);
    if (!row.error)
        return (struct ht_bounded_value){.value = row.value[i]};
    return (struct ht_bounded_value){
        .value = row.value[i], .error = row.error[i], .residual = row.residual[i]};
}

static inline void ht_row_set(struct ht_row row, int64_t i, struct ht_bounded_value element)
{
    row.value[i] = element.value;
    if (row.error) {
        row.error[i] = element.error;
        row.residual[i] = element.residual;
    }
}

/* Zeroes the errors and residuals. */
static inline void ht_row_make_exact(struct ht_row row, int64_t count)
{
    if (row.error) {
        memset(row.error, 0, (size_t)count * sizeof(double));
        memset(row.residual, 0, (size_t)count * sizeof(double));
    }
}

static inline void ht_row_copy(struct ht_row to, struct ht_row from, int64_t count)
{
    const size_t bytes = (size_t)count * sizeof(double);
    memcpy(to.value, from.value, bytes);
    if (!from.error) {
        ht_row_make_exact(to, count);
    } else if (to.error) {
        memcpy(to.error, from.error, bytes);
        memcpy(to.residual, from.residual, bytes);
    }
}

#endif

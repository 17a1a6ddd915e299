#include "kernels/cpu/statistics.h"

#include <pthread.h>

#include "kernels/common/convert.h"
#include "kernels/core/checksum.h"
#include "kernels/cpu/isa.h"

static pthread_once_t word_keys_once = PTHREAD_ONCE_INIT;
alignas(HT_MAX_VECTOR_BYTES) static uint32_t word_keys[HT_CHECKSUM_PAGE_WORDS];

static void compute_word_keys(void)
{
    for (int i = 0; i < HT_CHECKSUM_PAGE_WORDS; i++)
        word_keys[i] = ht_checksum_get_word_key(i);
}

static void fill_lanes(enum ht_dtype dtype, bool is_maximum, unsigned char *lanes)
{
    const union ht_value value = ht_dtype_is_integer(dtype)
                                     ? ht_get_integer_limit(dtype, is_maximum)
                                     : ht_make_real_value(is_maximum ? INFINITY : -INFINITY);
    ht_element_store(dtype, value, lanes);
    for (size_t filled = ht_dtype_get_size(dtype); filled < HT_MAX_VECTOR_BYTES; filled *= 2)
        memcpy(lanes + filled, lanes, filled);
}

struct ht_statistics_accumulator ht_statistics_create_accumulator(enum ht_dtype dtype,
                                                                  struct ht_shape array_shape,
                                                                  const union ht_value *fill)
{
    pthread_once(&word_keys_once, compute_word_keys);
    struct ht_statistics_accumulator accumulator = {
        .dtype = dtype, .fill = fill, .array_shape = array_shape, .word_keys = word_keys};
    fill_lanes(dtype, true, accumulator.minima);
    fill_lanes(dtype, false, accumulator.maxima);
    return accumulator;
}

static union ht_value reduce_lanes(enum ht_dtype dtype, bool is_maximum, const unsigned char *lanes)
{
    union ht_value best = ht_load_value(dtype, lanes, 0);
    for (int i = 1; i * ht_dtype_get_size(dtype) < HT_MAX_VECTOR_BYTES; i++) {
        const union ht_value value = ht_load_value(dtype, lanes, i);
        if (ht_value_is_less(dtype, is_maximum ? best : value, is_maximum ? value : best))
            best = value;
    }
    return ht_dtype_is_int64(dtype) ? best : ht_make_real_value(best.real + 0.0); /* -0 to +0 */
}

struct ht_band_statistics
ht_statistics_reduce_lanes(const struct ht_statistics_accumulator *accumulator)
{
    struct ht_band_statistics statistics = {.missing_output_count = accumulator->missing_count,
                                            .valid_count = accumulator->element_count -
                                                           accumulator->missing_count,
                                            .checksum = accumulator->checksum};
    if (statistics.valid_count > 0) {
        statistics.minimum = reduce_lanes(accumulator->dtype, false, accumulator->minima);
        statistics.maximum = reduce_lanes(accumulator->dtype, true, accumulator->maxima);
    }
    return statistics;
}

struct ht_band_statistics ht_compute_view_statistics(const struct ht_array_view *view,
                                                     struct ht_shape array_shape,
                                                     const union ht_value *fill)
{
    struct ht_statistics_accumulator accumulator =
        ht_statistics_create_accumulator(view->dtype, array_shape, fill);
    enum ht_isa isa;
    ht_isa_select(&isa, &(struct ht_error){}); /* every instruction set gives the same result */
    ht_isa_get_kernels(isa)->add_view_statistics(&accumulator, view);
    return ht_statistics_reduce_lanes(&accumulator);
}

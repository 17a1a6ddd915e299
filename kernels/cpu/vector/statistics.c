/* Band statistics of contiguous elements and of views. The range kernels are in any/range.c. */
#include "kernels/core/checksum.h"
#include "kernels/cpu/vector/simd.h"

enum {
    WORD_BYTES = sizeof(uint32_t),
    PAGE_BYTES = HT_CHECKSUM_PAGE_WORDS * WORD_BYTES,
    BATCH_ELEMENTS = 2048 /* small enough to stay in L1 between the checksum and the range */
};

typedef uint64_t vsums __attribute__((vector_size(VECTOR_BYTES)));

#ifdef INTRINSIC
/* Returns the 64-bit products of the even words of two vectors. */
HT_INLINE vsums multiply_even_words(native_floats a, native_floats b)
{
    return (vsums)INTRINSIC(mul_epu32)((native_integers)a, (native_integers)b);
}

/* Loads the odd words into the even lanes. With a memory operand that needs no ALU port, so the
 * address is hidden from GCC, which would otherwise shuffle the result of an earlier load. */
HT_INLINE native_floats load_odd_words(const void *from)
{
    __asm__("" : "+r"(from));
    return INTRINSIC(movehdup_ps)(load_vector(from));
}
#endif

/* Returns the sum of each word times its key. */
HT_INLINE uint64_t sum_keyed_words(const char *data, const uint32_t *keys, size_t word_count)
{
    uint64_t sum = 0;
    size_t i = 0;
#ifdef INTRINSIC
    vsums even_sums = {}, odd_sums = {};
#pragma GCC unroll 4
    for (; i + LANES <= word_count; i += LANES) {
        const char *words = data + i * WORD_BYTES;
        even_sums += multiply_even_words(load_vector(words), load_vector(keys + i));
        odd_sums += multiply_even_words(load_odd_words(words), load_odd_words(keys + i));
    }
    even_sums += odd_sums;
    for (int lane = 0; lane < LANES / 2; lane++)
        sum += even_sums[lane];
#endif
    for (; i < word_count; i++) {
        uint32_t word;
        memcpy(&word, data + i * WORD_BYTES, sizeof word);
        sum += (uint64_t)word * keys[i];
    }
    return sum;
}

/* Returns the checksum of `byte_count` bytes that are at `offset` in the array. */
static uint64_t compute_checksum(const uint32_t *word_keys, const char *data, uint64_t offset,
                                 size_t byte_count)
{
    uint64_t checksum = 0;
    for (size_t step; byte_count > 0; data += step, offset += step, byte_count -= step) {
        const size_t in_word = offset % WORD_BYTES, in_page = offset % PAGE_BYTES;
        if (in_word > 0 || byte_count < WORD_BYTES) {
            step = ht_min_size(byte_count, WORD_BYTES - in_word);
            uint32_t word = 0;
            memcpy((char *)&word + in_word, data, step);
            checksum += ht_checksum_word(offset / WORD_BYTES, word);
        } else {
            step = ht_min_size(byte_count / WORD_BYTES * WORD_BYTES, PAGE_BYTES - in_page);
            checksum += ht_checksum_get_page_key(offset / PAGE_BYTES) *
                        sum_keyed_words(data, word_keys + in_page / WORD_BYTES, step / WORD_BYTES);
        }
    }
    return checksum;
}

static void update_range(struct ht_statistics_accumulator *accumulator, const void *data,
                         int64_t count)
{
    static ht_range_kernel *const kernels[] = {HT_ALL_WIDTHS(ht_update_range)};
    kernels[ht_get_width_index(accumulator->dtype)](accumulator, data, count);
}

void ht_add_statistics(struct ht_statistics_accumulator *accumulator, const void *data,
                       int64_t array_index, int64_t count)
{
    const size_t size = ht_dtype_get_size(accumulator->dtype);
    for (int64_t i = 0; i < count; i += BATCH_ELEMENTS) {
        const char *batch = (const char *)data + i * size;
        const int64_t batch_count = ht_min(BATCH_ELEMENTS, count - i);
        accumulator->checksum += compute_checksum(accumulator->word_keys, batch,
                                                  (array_index + i) * size, batch_count * size);
        update_range(accumulator, batch, batch_count);
    }
    accumulator->element_count += count;
}

/* Returns how many rows at a time, counted through all frames, are contiguous both in the view and
 * in an array of this shape. */
static int64_t count_contiguous_rows(const struct ht_array_view *view, struct ht_shape array_shape)
{
    const struct ht_shape shape = ht_region_get_shape(view->region);
    if (!ht_has_contiguous_rows(view) || shape.cols < array_shape.cols)
        return 1;
    const bool spans_frames =
        shape.rows == array_shape.rows && view->frame_stride == shape.rows * shape.cols;
    return spans_frames ? shape.frames * shape.rows : shape.rows;
}

void HT_FOR_ISA(ht_add_view_statistics)(struct ht_statistics_accumulator *accumulator,
                                        const struct ht_array_view *view)
{
    const struct ht_region region = view->region;
    const struct ht_shape shape = accumulator->array_shape;
    const int64_t step = count_contiguous_rows(view, shape);
    for (int64_t i = 0; i < region.frames.count * region.rows.count; i += step) {
        const int64_t frame = i / region.rows.count, row = i % region.rows.count;
        const int64_t array_row =
            (region.frames.start + frame) * shape.rows + region.rows.start + row;
        ht_add_statistics(accumulator, ht_view_get_row(view, frame, row),
                          array_row * shape.cols + region.cols.start, step * region.cols.count);
    }
}

/* The range kernels recognize NaN or one integer value. Elements of other encodings are decoded
 * first, which turns every missing value into NaN. */
static int64_t count_missing_elements(const struct ht_value_encoding *encoding, const char *data,
                                      int64_t count)
{
    struct ht_statistics_accumulator accumulator = {.dtype = encoding->dtype};
    if (!encoding->has_range && encoding->nodata_count == ht_dtype_is_integer(encoding->dtype)) {
        accumulator.fill = encoding->nodata_values;
        update_range(&accumulator, data, count);
        return accumulator.missing_count;
    }
    const size_t size = ht_dtype_get_size(encoding->dtype);
    struct ht_conversion decoding = {.from = *encoding, .to = size < 8 ? HT_F32 : HT_F64};
    decoding.from.packed = false;
    accumulator.dtype = decoding.to;
    for (int64_t i = 0; i < count; i += BATCH_ELEMENTS) {
        alignas(VECTOR_BYTES) char decoded[BATCH_ELEMENTS * sizeof(double)];
        const int64_t batch_count = ht_min(BATCH_ELEMENTS, count - i);
        ht_convert_elements(&decoding, data + i * size, decoded, batch_count,
                            &(struct ht_conversion_counters){});
        update_range(&accumulator, decoded, batch_count);
    }
    return accumulator.missing_count;
}

int64_t HT_FOR_ISA(ht_count_missing)(const struct ht_value_encoding *encoding,
                                     const struct ht_array_view *view)
{
    const struct ht_shape shape = ht_region_get_shape(view->region);
    const int64_t step = count_contiguous_rows(view, shape);
    if (ht_dtype_is_integer(encoding->dtype) && encoding->nodata_count == 0 && !encoding->has_range)
        return 0;
    int64_t count = 0;
    for (int64_t i = 0; i < shape.frames * shape.rows; i += step)
        count += count_missing_elements(
            encoding, ht_view_get_row(view, i / shape.rows, i % shape.rows), step * shape.cols);
    return count;
}

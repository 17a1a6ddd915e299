#include "io/chunk/halve.h"

#include <math.h>
#include <string.h>

struct halving {
    const struct ht_value_encoding *encoding;
    enum ht_halving_method method;
    size_t element_bytes;
};

static bool is_valid(const struct ht_value_encoding *encoding, long double number)
{
    const enum ht_dtype dtype = encoding->dtype;
    for (int i = 0; i < encoding->nodata_count; i++)
        if (number == ht_value_to_number(dtype, encoding->nodata_values[i]))
            return false;
    return !isnan(number) &&
           (!encoding->has_range || (number >= ht_value_to_number(dtype, encoding->valid_min) &&
                                     number <= ht_value_to_number(dtype, encoding->valid_max)));
}

static int find_mode(const long double *values, int count)
{
    int mode = 0;
    for (int i = 0, max_frequency = 0; i < count; i++) {
        int frequency = 0;
        for (int other = 0; other < count; other++)
            frequency += values[other] == values[i];
        mode = frequency > max_frequency ? i : mode;
        max_frequency = frequency > max_frequency ? frequency : max_frequency;
    }
    return mode;
}

/* A short block repeats its elements, which changes neither the mean nor the mode. */
static void reduce_block(const struct halving *halving, const char *const elements[4], char *to)
{
    const enum ht_dtype dtype = halving->encoding->dtype;
    long double values[4], sum = 0;
    const char *valid[4] = {elements[0]};
    int count = 0;
    for (int i = 0; i < 4; i++) {
        values[count] = ht_element_load(dtype, elements[i]);
        if (is_valid(halving->encoding, values[count])) {
            sum += values[count];
            valid[count++] = elements[i];
        }
    }
    if (count > 0 && halving->method == HT_HALVE_MEAN) {
        ht_element_store(dtype, ht_value_from_number(dtype, sum / count), to);
        if (is_valid(halving->encoding, ht_element_load(dtype, to)))
            return;
    }
    memcpy(to, valid[halving->method == HT_HALVE_MODE ? find_mode(values, count) : 0],
           halving->element_bytes);
}

/* Adding and subtracting this rounds a double of up to 51 bits to an integer, half to even. */
static constexpr double rounding_constant = 0x1.8p52;

/* Computes blocks from `col` that are constant, or have a valid mean of four valid elements.
 * Returns the first that is neither, or `count`. Only NaN and `nodata` may be missing. */
#define DEFINE_AVERAGE(name, type, rounding)                                                  \
    static int64_t name(const char *top_row, const char *bottom_row, char *to, double nodata, \
                        int64_t col, int64_t count)                                           \
    {                                                                                         \
        for (; col < count; col++) {                                                          \
            typeof(type) block[4];                                                            \
            memcpy(block, top_row + 2 * col * sizeof(type), 2 * sizeof(type));                \
            memcpy(block + 2, bottom_row + 2 * col * sizeof(type), 2 * sizeof(type));         \
            const double a = block[0], b = block[1], c = block[2], d = block[3];              \
            typeof(type) mean = (type)(((a + b) + (c + d)) / 4 + (rounding) - (rounding));    \
            if (!isfinite((double)mean) | (mean == nodata) | (a == nodata) | (b == nodata) |  \
                (c == nodata) | (d == nodata)) {                                              \
                if (memcmp((char *)block, (char *)(block + 1), 3 * sizeof(type)) != 0)        \
                    break;                                                                    \
                mean = block[0];                                                              \
            }                                                                                 \
            memcpy(to + col * sizeof(type), &mean, sizeof mean);                              \
        }                                                                                     \
        return col;                                                                           \
    }

DEFINE_AVERAGE(average_u8, uint8_t, rounding_constant)
DEFINE_AVERAGE(average_i8, int8_t, rounding_constant)
DEFINE_AVERAGE(average_u16, uint16_t, rounding_constant)
DEFINE_AVERAGE(average_i16, int16_t, rounding_constant)
DEFINE_AVERAGE(average_u32, uint32_t, rounding_constant)
DEFINE_AVERAGE(average_i32, int32_t, rounding_constant)
DEFINE_AVERAGE(average_f32, float, 0)
DEFINE_AVERAGE(average_f64, double, 0)

static typeof(average_u8) *const averages[HT_DTYPE_COUNT] = {
    [HT_U8] = average_u8,   [HT_I8] = average_i8,   [HT_U16] = average_u16, [HT_I16] = average_i16,
    [HT_U32] = average_u32, [HT_I32] = average_i32, [HT_F32] = average_f32, [HT_F64] = average_f64};

static void halve_rows(const struct halving *halving, const char *top, const char *bottom, char *to,
                       int64_t cols)
{
    const struct ht_value_encoding *encoding = halving->encoding;
    const bool is_plain =
        halving->method == HT_HALVE_MEAN && encoding->nodata_count <= 1 && !encoding->has_range;
    typeof(average_u8) *const average = is_plain ? averages[encoding->dtype] : nullptr;
    const double nodata = average && encoding->nodata_count ? encoding->nodata_values[0].real : NAN;
    const int64_t size = (int64_t)halving->element_bytes;
    for (int64_t col = 0;; col++) {
        if (average)
            col = average(top, bottom, to, nodata, col, cols / 2);
        if (2 * col >= cols)
            return;
        const int64_t left = 2 * col * size, right = ht_min(2 * col + 1, cols - 1) * size;
        reduce_block(halving,
                     (const char *[]){top + left, top + right, bottom + left, bottom + right},
                     to + col * size);
    }
}

static void halve_axes(const struct halving *halving, int rank, const int64_t *count,
                       const int64_t *strides, const char *from, char *to)
{
    for (int64_t i = 0; rank > 2 && i < *count; i++)
        halve_axes(halving, rank - 1, count + 1, strides + 1, from + i * *strides,
                   to + i * *strides);
    for (int64_t row = 0; rank == 2 && row < *count; row += 2)
        halve_rows(halving, from + row * *strides, from + ht_min(row + 1, *count - 1) * *strides,
                   to + row / 2 * *strides, count[1]);
}

void ht_halve_hyperslab(int rank, const struct ht_value_encoding *encoding,
                        enum ht_halving_method method, const struct ht_hyperslab *from, char *to)
{
    const struct halving halving = {encoding, method, ht_dtype_get_size(encoding->dtype)};
    halve_axes(&halving, rank, from->count, from->strides, from->data, to);
}

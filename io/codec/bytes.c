#include "io/codec/bytes.h"

#include <string.h>

#ifdef __x86_64__
#define CLONED __attribute__((target_clones("avx2", "default")))
#else
#define CLONED
#endif

HT_INLINE void deinterleave_bytes(uint8_t *restrict to, const uint8_t *restrict from, size_t count,
                                  size_t width)
{
#pragma omp simd
    for (size_t element = 0; element < count; element++)
#pragma GCC unroll 8
        for (size_t byte = 0; byte < width; byte++)
            to[byte * count + element] = from[element * width + byte];
}

HT_INLINE void interleave_bytes(uint8_t *restrict to, const uint8_t *restrict from, size_t count,
                                size_t width)
{
#pragma omp simd
    for (size_t element = 0; element < count; element++)
#pragma GCC unroll 8
        for (size_t byte = 0; byte < width; byte++)
            to[element * width + byte] = from[byte * count + element];
}

CLONED static void deinterleave_elements(uint8_t *to, const uint8_t *from, size_t count,
                                         size_t width)
{
    HT_FOR_WIDTH(width, deinterleave_bytes, to, from, count);
}

CLONED static void interleave_elements(uint8_t *to, const uint8_t *from, size_t count, size_t width)
{
    HT_FOR_WIDTH(width, interleave_bytes, to, from, count);
}

void ht_shuffle_bytes(uint8_t *to, const uint8_t *from, size_t bytes, size_t element_bytes)
{
    const size_t count = element_bytes > 1 ? bytes / element_bytes : 0,
                 moved_bytes = count * element_bytes;
    deinterleave_elements(to, from, count, element_bytes);
    memcpy(to + moved_bytes, from + moved_bytes, bytes - moved_bytes);
}

void ht_unshuffle_bytes(uint8_t *to, const uint8_t *from, size_t bytes, size_t element_bytes)
{
    const size_t count = element_bytes > 1 ? bytes / element_bytes : 0,
                 moved_bytes = count * element_bytes;
    interleave_elements(to, from, count, element_bytes);
    memcpy(to + moved_bytes, from + moved_bytes, bytes - moved_bytes);
}

/* Exchanges the bits of `low` outside `mask` with the bits of `high` inside it. */
HT_INLINE void exchange_bits(uint8_t *low, uint8_t *high, int distance, uint8_t mask)
{
    const uint8_t differing = (uint8_t)((*low >> distance ^ *high) & mask);
    *high ^= differing;
    *low ^= (uint8_t)(differing << distance);
}

/* Transposes each 8 x 8 bit matrix that consists of one byte from each of 8 rows. */
CLONED static void transpose_bits(uint8_t *restrict to, const uint8_t *restrict from, size_t length)
{
#pragma omp simd
    for (size_t i = 0; i < length; i++) {
        uint8_t a = from[i], b = from[length + i], c = from[2 * length + i];
        uint8_t d = from[3 * length + i], e = from[4 * length + i], f = from[5 * length + i];
        uint8_t g = from[6 * length + i], h = from[7 * length + i];
        exchange_bits(&a, &b, 1, 0x55), exchange_bits(&c, &d, 1, 0x55);
        exchange_bits(&e, &f, 1, 0x55), exchange_bits(&g, &h, 1, 0x55);
        exchange_bits(&a, &c, 2, 0x33), exchange_bits(&b, &d, 2, 0x33);
        exchange_bits(&e, &g, 2, 0x33), exchange_bits(&f, &h, 2, 0x33);
        exchange_bits(&a, &e, 4, 0x0f), exchange_bits(&b, &f, 4, 0x0f);
        exchange_bits(&c, &g, 4, 0x0f), exchange_bits(&d, &h, 4, 0x0f);
        to[i] = a, to[length + i] = b, to[2 * length + i] = c, to[3 * length + i] = d;
        to[4 * length + i] = e, to[5 * length + i] = f, to[6 * length + i] = g;
        to[7 * length + i] = h;
    }
}

void ht_unshuffle_bits(uint8_t *to, const uint8_t *from, size_t bytes, size_t element_bytes,
                       uint8_t *scratch)
{
    const size_t count = bytes / element_bytes;
    uint8_t *shuffled = scratch, *transposed = scratch + bytes;
    for (size_t byte = 0; byte < element_bytes; byte++) {
        transpose_bits(transposed, from + byte * count, count / 8);
        interleave_elements(shuffled + byte * count, transposed, count / 8, 8);
    }
    ht_unshuffle_bytes(to, shuffled, bytes, element_bytes);
}

#define DEFINE_SWAP(bits)                                                    \
    CLONED static void swap_##bits(uint##bits##_t *elements, size_t count)   \
    {                                                                        \
        _Pragma("omp simd") for (size_t i = 0; i < count; i++) elements[i] = \
            __builtin_bswap##bits(elements[i]);                              \
    }
DEFINE_SWAP(16)
DEFINE_SWAP(32)
DEFINE_SWAP(64)

void ht_swap_bytes(void *elements, size_t bytes, size_t element_bytes)
{
    if (element_bytes == 2)
        swap_16(elements, bytes / 2);
    else if (element_bytes == 4)
        swap_32(elements, bytes / 4);
    else if (element_bytes == 8)
        swap_64(elements, bytes / 8);
}

HT_INLINE void extract_bits(uint8_t *elements, size_t bytes, int offset, uint64_t mask,
                            uint64_t sign, size_t width)
{
    const size_t low = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? 0 : sizeof(uint64_t) - width;
    for (uint8_t *element = elements; element < elements + bytes; element += width) {
        uint64_t word = 0;
        memcpy((uint8_t *)&word + low, element, width);
        word = ((word >> offset & mask) ^ sign) - sign;
        memcpy(element, (uint8_t *)&word + low, width);
    }
}

void ht_normalize_elements(const struct ht_element_format *format, enum ht_dtype dtype,
                           void *elements, size_t bytes)
{
    const size_t element_bytes = ht_dtype_get_size(dtype);
    if (format->is_byte_swapped)
        ht_swap_bytes(elements, bytes, element_bytes);
    if (format->precision == 0)
        return;
    const uint64_t top_bit = (uint64_t)1 << (format->precision - 1);
    HT_FOR_WIDTH(element_bytes, extract_bits, elements, bytes, format->offset,
                 top_bit | (top_bit - 1), ht_dtype_is_unsigned(dtype) ? 0 : top_bit);
}

struct fletcher_sums {
    uint64_t sum, sum_of_sums;
};

/* 65535 * (1 + 2 + ... + 256) is under 2^32. */
enum { FLETCHER_RUN_WORDS = 256 };

CLONED static void add_words(struct fletcher_sums *sums, const uint8_t *data, uint32_t words)
{
    uint32_t sum = 0, weighted = 0;
#pragma omp simd reduction(+ : sum, weighted)
    for (uint32_t i = 0; i < words; i++) {
        const uint32_t word = (uint32_t)data[2 * (size_t)i] << 8 | data[2 * (size_t)i + 1];
        sum += word;
        weighted += (words - i) * word;
    }
    sums->sum_of_sums += words * sums->sum + weighted;
    sums->sum += sum;
}

/* `sum` modulo 65535, except that a non-zero multiple gives 65535. */
static uint64_t reduce_sum(uint64_t sum)
{
    return sum ? (sum - 1) % 65535 + 1 : 0;
}

uint32_t ht_compute_fletcher32(const uint8_t *data, size_t bytes)
{
    struct fletcher_sums sums = {0, 0};
    for (size_t offset = 0; offset < bytes / 2; offset += FLETCHER_RUN_WORDS) {
        const size_t remaining = bytes / 2 - offset;
        add_words(&sums, data + 2 * offset,
                  remaining < FLETCHER_RUN_WORDS ? remaining : FLETCHER_RUN_WORDS);
        sums = (struct fletcher_sums){reduce_sum(sums.sum), reduce_sum(sums.sum_of_sums)};
    }
    if (bytes % 2)
        add_words(&sums, (const uint8_t[]){data[bytes - 1], 0}, 1);
    return (uint32_t)(reduce_sum(sums.sum_of_sums) << 16 | reduce_sum(sums.sum));
}

/* Byte permutations and checksums, in loops that the compiler vectorises. No buffers overlap. */
#ifndef HT_IO_CODEC_BYTES_H
#define HT_IO_CODEC_BYTES_H

#include <endian.h>
#include <string.h>

#include "kernels/core/region.h"

/* Passes the common widths as constants, which lets `loop` vectorise. */
#define HT_FOR_WIDTH(width, loop, ...)     \
    ((width) == 1   ? loop(__VA_ARGS__, 1) \
     : (width) == 2 ? loop(__VA_ARGS__, 2) \
     : (width) == 4 ? loop(__VA_ARGS__, 4) \
     : (width) == 8 ? loop(__VA_ARGS__, 8) \
                    : loop(__VA_ARGS__, width))

/* Of a value wider than 8 bytes, returns the low 8. */
static inline uint64_t ht_load_little_endian(const uint8_t *data, size_t width)
{
    uint64_t value = 0;
    if (width >= sizeof value)
        memcpy(&value, data, sizeof value);
    else
        memcpy(&value, data, width);
    return le64toh(value);
}

/* Returns the address after the value. */
static inline uint8_t *ht_store_big_endian(uint8_t *output, uint64_t value, int width)
{
    for (int i = width - 1; i >= 0; i--)
        *output++ = (uint8_t)(value >> 8 * i);
    return output;
}

/* Stores byte 0 of every element, then byte 1 of every element, and so on. Bytes after the last
 * whole element stay at the end. */
void ht_shuffle_bytes(uint8_t *to, const uint8_t *from, size_t bytes, size_t element_bytes);
void ht_unshuffle_bytes(uint8_t *to, const uint8_t *from, size_t bytes, size_t element_bytes);

/* Inverts the same permutation of bits, for a multiple of 8 elements. `scratch` holds 2 * bytes. */
void ht_unshuffle_bits(uint8_t *to, const uint8_t *from, size_t bytes, size_t element_bytes,
                       uint8_t *scratch);

/* Reverses the byte order of each element. */
void ht_swap_bytes(void *elements, size_t bytes, size_t element_bytes);

/* How stored elements differ from those of their dtype. A zeroed format means that they do not. */
struct ht_element_format {
    bool is_byte_swapped;
    int offset, precision; /* unless `precision` is 0, the significant bits of an integer */
    bool needs_conversion; /* another width or encoding, which only the format's library converts */
};

/* Converts stored elements to their dtype in place, unless they have `needs_conversion`. */
void ht_normalize_elements(const struct ht_element_format *format, enum ht_dtype dtype,
                           void *elements, size_t bytes);

/* The variant that libhdf5 computes. */
uint32_t ht_compute_fletcher32(const uint8_t *data, size_t bytes);

#endif

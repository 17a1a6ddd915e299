/* The checksum of a region of an array. Journals store it, so its definition must not change.
 *
 * Take the stored elements of the whole array as little-endian bytes in C order (frames, rows,
 * columns), with the bytes outside the region as 0, and split them into 32-bit words w[i]. Then,
 * modulo 2^64,
 *
 *     checksum = sum of w[i] * word_key(i % 1024) * page_key(i / 1024)
 *
 * The sum is linear, so the checksums of disjoint regions add up to that of their union, whatever
 * the tiling or device. Keys are odd, so a change within one word is always detected; word keys
 * are distinct, so a swap of two words of a page is too. Other accidental changes go undetected
 * with a probability of about 2^-31 at most. All-zero data has the checksum 0. */
#ifndef HT_KERNELS_CORE_CHECKSUM_H
#define HT_KERNELS_CORE_CHECKSUM_H

#include <stddef.h>

#include "kernels/core/hash.h"

enum { HT_CHECKSUM_PAGE_WORDS = 1024 };

HT_INLINE uint32_t ht_checksum_get_word_key(uint64_t index_in_page)
{
    return (uint32_t)ht_mix64(index_in_page + 1) | 1;
}

HT_INLINE uint64_t ht_checksum_get_page_key(uint64_t page_index)
{
    return ht_mix64((page_index + 1) * 0x9e3779b97f4a7c15U) | 1;
}

/* Returns the term of w[word_index]. */
HT_INLINE uint64_t ht_checksum_word(uint64_t word_index, uint32_t word)
{
    return (uint64_t)word * ht_checksum_get_word_key(word_index % HT_CHECKSUM_PAGE_WORDS) *
           ht_checksum_get_page_key(word_index / HT_CHECKSUM_PAGE_WORDS);
}

/* Returns the term of the element at `index` in C order. `bits` is zero-extended. */
HT_INLINE uint64_t ht_checksum_element(int64_t index, uint64_t bits, size_t element_size)
{
    const uint64_t offset = (uint64_t)index * element_size;
    const uint64_t low = ht_checksum_word(offset / 4, (uint32_t)bits << offset % 4 * 8);
    return element_size < 8 ? low : low + ht_checksum_word(offset / 4 + 1, (uint32_t)(bits >> 32));
}

#endif

#include "kernels/cpu/radix_sort.h"

#include <string.h>

#include "kernels/core/portable.h"

enum { MAX_PASSES = 4, MAX_DIGIT_BITS = 12, MAX_INSERTION_COUNT = 32 };

static void sort_by_insertion(uint64_t *items, int count)
{
    for (int i = 1; i < count; i++) {
        const uint64_t item = items[i];
        int to = i;
        for (; to > 0 && items[to - 1] >> 32 > item >> 32; to--)
            items[to] = items[to - 1];
        items[to] = item;
    }
}

HT_INLINE uint64_t *sort_by_digits(uint64_t *items, uint64_t *spare, int count, int key_bits,
                                   int pass_count)
{
    const int digit_bits = (key_bits + pass_count - 1) / pass_count;
    const uint32_t digit_count = 1U << digit_bits, mask = digit_count - 1;
    uint32_t offsets[2 << MAX_DIGIT_BITS]; /* for 2 digits of 12 bits, or up to 4 of 11 */
    memset(offsets, 0, (size_t)pass_count * digit_count * sizeof *offsets);
    for (int i = 0; i < count; i++) {
        uint64_t key = items[i] >> 32;
#pragma GCC unroll 4
        for (int pass = 0; pass < pass_count; pass++, key >>= digit_bits)
            offsets[(size_t)pass * digit_count + (key & mask)]++;
    }
    for (int pass = 0; pass < pass_count; pass++) {
        uint32_t *next = offsets + (size_t)pass * digit_count;
        for (uint32_t digit = 0, total = 0; digit < digit_count; digit++) {
            const uint32_t size = next[digit];
            next[digit] = total;
            total += size;
        }
        const int shift = 32 + pass * digit_bits;
#pragma GCC unroll 4
        for (int i = 0; i < count; i++)
            spare[next[items[i] >> shift & mask]++] = items[i];
        uint64_t *sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

/* A digit has at most about as many values as there are items. */
uint64_t *ht_sort_items(uint64_t *items, uint64_t *spare, int count, int key_bits)
{
    if (key_bits == 0)
        return items;
    if (count <= MAX_INSERTION_COUNT) {
        sort_by_insertion(items, count);
        return items;
    }
    const int count_bits = 31 - __builtin_clz((unsigned)count);
    const int digit_bits = count_bits < MAX_DIGIT_BITS ? count_bits : MAX_DIGIT_BITS;
    if (key_bits <= digit_bits)
        return sort_by_digits(items, spare, count, key_bits, 1);
    if (key_bits <= 2 * digit_bits)
        return sort_by_digits(items, spare, count, key_bits, 2);
    if (key_bits <= 3 * digit_bits)
        return sort_by_digits(items, spare, count, key_bits, 3);
    return sort_by_digits(items, spare, count, key_bits, MAX_PASSES);
}

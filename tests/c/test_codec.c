/* The codecs: byte permutations against their definitions, round trips, and corrupt input. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "io/codec/bytes.h"
#include "io/codec/table.h"
#include "tests/c/support/rng.h"

enum { MAX_BYTES = 1 << 19 };

static uint8_t original[MAX_BYTES], shuffled[MAX_BYTES], decoded[MAX_BYTES];

static void fill_with_noise(uint8_t *data, size_t bytes, uint64_t seed)
{
    struct rng rng = {seed};
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)rng_generate_bits(&rng);
}

static void test_shuffle_groups_bytes_by_index(void **)
{
    fill_with_noise(original, 1000, 1);
    for (size_t width = 1; width <= 9; width++) {
        for (size_t bytes = 0; bytes < 1000; bytes += 37) {
            const size_t count = bytes / width;
            ht_shuffle_bytes(shuffled, original, bytes, width);
            for (size_t i = 0; i < bytes; i++)
                assert_int_equal(shuffled[i < count * width ? i % width * count + i / width : i],
                                 original[i]);
            ht_unshuffle_bytes(decoded, shuffled, bytes, width);
            assert_memory_equal(decoded, original, bytes);
        }
    }
}

static void test_bitshuffle_groups_bits_by_index(void **)
{
    static uint8_t scratch[2 * 8192];
    fill_with_noise(shuffled, 8192, 2);
    for (size_t width = 1; width <= 8; width++) {
        for (size_t count = 8; count < 1024; count += 168) {
            ht_unshuffle_bits(decoded, shuffled, count * width, width, scratch);
            for (size_t bit = 0; bit < 8 * width * count; bit++) {
                const size_t stored_bit = bit % (8 * width) * count + bit / (8 * width);
                assert_int_equal(decoded[bit / 8] >> bit % 8 & 1,
                                 shuffled[stored_bit / 8] >> stored_bit % 8 & 1);
            }
        }
    }
}

static void test_fletcher32_distinguishes_multiple_of_65535_from_zero(void **)
{
    memset(original, 0, MAX_BYTES);
    assert_int_equal(ht_compute_fletcher32(original, MAX_BYTES), 0);
    memset(original, 0xff, MAX_BYTES);
    assert_int_equal(ht_compute_fletcher32(original, MAX_BYTES), 0xffffffff);
    assert_int_equal(ht_compute_fletcher32((const uint8_t[]){1, 2, 3}, 3), 0x05040402);
}

/* Returns the encoded size. */
static size_t check_round_trip(const struct ht_codec_chain *chain, size_t bytes)
{
    struct ht_codec_context encoder = {}, decoder = {};
    struct ht_error error = {};
    struct ht_bytes encoded;
    assert_int_equal(ht_codec_chain_encode(&encoder, chain, (struct ht_bytes){original, bytes},
                                           &encoded, &error),
                     HT_OK);
    assert_in_range(encoded.size, 1, ht_codec_chain_get_max_encoded_bytes(chain, bytes));
    assert_null(ht_codec_chain_decode(&decoder, chain, 0, encoded, decoded, bytes));
    assert_memory_equal(decoded, original, bytes);
    assert_non_null(ht_codec_chain_decode(&decoder, chain, 0, encoded, decoded, bytes - 1));
    assert_non_null(ht_codec_chain_decode(&decoder, chain, 0, encoded, decoded, bytes + 1));
    ht_codec_context_clear(&decoder);
    ht_codec_context_clear(&encoder);
    return encoded.size;
}

static void test_noise_round_trips_within_size_bound(void **)
{
    const struct ht_codec_chain chains[] = {
        {},
        ht_codec_chain_create_compressor(HT_CODEC_ZLIB, 0, 4),
        ht_codec_chain_create_compressor(HT_CODEC_ZLIB, 1, 1),
        ht_codec_chain_create_compressor(HT_CODEC_ZLIB, 4, 4),
        ht_codec_chain_create_compressor(HT_CODEC_ZLIB, 9, 8),
        ht_codec_chain_create_compressor(HT_CODEC_ZSTD, 3, 2),
        ht_codec_chain_create_compressor(HT_CODEC_LZ4, 0, 4),
        {3,
         {{.kind = HT_CODEC_LZ4}, {HT_CODEC_SHUFFLE, .parameters = {3}}, {.kind = HT_CODEC_ZSTD}}}};
    static const size_t sizes[] = {8, 4095, 4096, 65535, 65536, 2 * 65535, 300001};
    fill_with_noise(original, MAX_BYTES, 3);
    for (int i = 0; i < HT_COUNT(chains); i++)
        for (int j = 0; j < HT_COUNT(sizes); j++)
            check_round_trip(&chains[i], sizes[j]);
}

static void test_zlib_stores_only_incompressible_bytes(void **)
{
    const struct ht_codec_chain chain = ht_codec_chain_create_compressor(HT_CODEC_ZLIB, 4, 4);
    const size_t bytes = MAX_BYTES / 2;
    fill_with_noise(original, bytes, 4);
    for (size_t i = 2048; i < bytes; i++) /* equal rows: high entropy, but with matches */
        original[i] = original[i - 2048];
    assert_in_range(check_round_trip(&chain, bytes), 1, bytes / 20);
    fill_with_noise(original, bytes, 5);
    for (size_t i = 0; i < bytes; i++) /* no matches, but only 7 bits of entropy */
        original[i] &= 0x7f;
    assert_in_range(check_round_trip(&chain, bytes), 1, bytes * 0.9);
    fill_with_noise(original, bytes, 6);
    for (size_t i = 0; i < bytes; i += 4) /* noise in the low bytes only */
        original[i + 2] = original[i + 3] = 0;
    assert_in_range(check_round_trip(&chain, bytes), bytes / 2, bytes * 0.51);
}

static void test_incremental_zstd_equals_one_call_and_can_stop(void **)
{
    const struct ht_codec_chain chain = ht_codec_chain_create_compressor(HT_CODEC_ZSTD, 3, 1);
    const struct ht_bytes input = {original, MAX_BYTES - 1};
    static uint8_t expected[MAX_BYTES];
    struct ht_codec_context context = {};
    struct ht_error stopped = {.status = HT_STOPPED}, error = {};
    struct ht_bytes encoded;
    fill_with_noise(original, MAX_BYTES, 7);
    for (size_t i = 0; i < MAX_BYTES; i++)
        original[i] &= 3;
    assert_int_equal(ht_codec_chain_encode(&context, &chain, input, &encoded, &stopped),
                     HT_STOPPED);
    assert_int_equal(ht_codec_chain_encode(&context, &chain, input, &encoded, &error), HT_OK);
    assert_int_equal(
        ZSTD_compress2(context.zstd_encoder, expected, MAX_BYTES, input.data, input.size),
        encoded.size);
    assert_memory_equal(encoded.data, expected, encoded.size);
    ht_codec_context_clear(&context);
}

struct framing_case {
    struct ht_codec_spec codec;
    size_t size;
    uint8_t encoded[24];
};

static void test_invalid_framing_is_rejected(void **)
{
    const struct ht_codec_spec lz4 = {.kind = HT_CODEC_LZ4};
    const struct ht_codec_spec bitshuffle = {HT_CODEC_BITSHUFFLE, .parameters = {0, 0, 1, 0, 2}};
    const struct framing_case cases[] = {
        {lz4, 11, {[7] = 8}},                                 /* truncated header */
        {lz4, 24, {[7] = 8, [15] = 8}},                       /* block size 0 */
        {lz4, 24, {[0] = 0x80, [7] = 8, [11] = 8, [15] = 8}}, /* total size 2^63 */
        {lz4, 23, {[7] = 8, [11] = 8, [15] = 8}},             /* truncated block */
        {lz4, 24, {[7] = 8, [11] = 8, 0xff, 0xff, 0xff, 0xff}},
        {bitshuffle, 24, {[7] = 8, [11] = 7, [15] = 8}}, /* blocks of 7 elements */
        {bitshuffle, 16, {[7] = 8, 0xff, 0xff, 0xff, 0xf8}},
        {{.kind = HT_CODEC_BITSHUFFLE}, 8, {}},                        /* element size 0 */
        {{HT_CODEC_BITSHUFFLE, .parameters = {0, 0, 1, 0, 9}}, 8, {}}, /* unknown compressor */
        {{HT_CODEC_BITSHUFFLE, .parameters = {0, 0, 2, 0, 2}}, 19, {[7] = 8}}, /* short tail */
        {{.kind = HT_CODEC_FLETCHER32}, 3, {}},
        {{.kind = HT_CODEC_BLOSC}, 15, {2, 1}},
        {{.kind = HT_CODEC_LZF}, 0, {}},
        {{.kind = HT_CODEC_EXTERNAL}, 8, {}},
    };
    struct ht_codec_context context = {};
    for (int i = 0; i < HT_COUNT(cases); i++) {
        const struct ht_codec_chain chain = {1, {cases[i].codec}};
        const struct ht_bytes encoded = {cases[i].encoded, cases[i].size};
        if (!ht_codec_chain_decode(&context, &chain, 0, encoded, decoded, 8))
            fail_msg("case %d was accepted", i);
    }
    ht_codec_context_clear(&context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_shuffle_groups_bytes_by_index),
        cmocka_unit_test(test_bitshuffle_groups_bits_by_index),
        cmocka_unit_test(test_fletcher32_distinguishes_multiple_of_65535_from_zero),
        cmocka_unit_test(test_noise_round_trips_within_size_bound),
        cmocka_unit_test(test_zlib_stores_only_incompressible_bytes),
        cmocka_unit_test(test_incremental_zstd_equals_one_call_and_can_stop),
        cmocka_unit_test(test_invalid_framing_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

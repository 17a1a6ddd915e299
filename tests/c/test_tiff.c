/* TIFF's codecs, the default deflate level, and BigTIFF, which small files never reach. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/codec/tiff_codecs.h"
#include "io/tiff/directory.h"
#include "io/tiff/input.h"

enum { MAX_BYTES = 300000 };

/* Each byte is random in its low `bits`. */
static const uint8_t *make_bytes(int bits)
{
    static uint8_t bytes[MAX_BYTES];
    uint64_t state = 1;
    for (size_t i = 0; i < MAX_BYTES; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        bytes[i] = (uint8_t)(state >> 56 >> (8 - bits));
    }
    return bytes;
}

/* Returns the encoded size. */
static size_t check_round_trip(const struct ht_codec_chain *chain, struct ht_bytes input)
{
    static uint8_t stored[2 * MAX_BYTES], decoded[MAX_BYTES];
    struct ht_codec_context context = {};
    struct ht_bytes encoded;
    assert_int_equal(ht_codec_chain_encode(&context, chain, input, &encoded, &(struct ht_error){}),
                     HT_OK);
    assert_true(encoded.size <= ht_codec_chain_get_max_encoded_bytes(chain, input.size));
    encoded.data = memcpy(stored, encoded.data, encoded.size);
    assert_null(ht_codec_chain_decode(&context, chain, 0, encoded, decoded, input.size));
    assert_memory_equal(decoded, input.data, input.size);
    assert_non_null(ht_codec_chain_decode(
        &context, chain, 0, (struct ht_bytes){stored, encoded.size / 3}, decoded, input.size));
    ht_codec_context_clear(&context);
    return encoded.size;
}

/* The lengths end a stream at each change of the code width, and as the table is cleared. */
static void test_lzw_round_trips(void **)
{
    const struct ht_codec_chain chain = {1, {{HT_CODEC_LZW}}};
    const uint8_t *noise = make_bytes(8);
    for (size_t length = 1; length < 4100;
         length += length % 256 > 230 || length % 256 < 40 ? 1 : 16)
        check_round_trip(&chain, (struct ht_bytes){noise, length});
    for (int bits = 0; bits <= 8; bits++)
        check_round_trip(&chain, (struct ht_bytes){make_bytes(bits), MAX_BYTES});
}

static void test_predictors_round_trip(void **)
{
    const uint8_t *noise = make_bytes(8);
    for (unsigned predictor = 2; predictor <= 3; predictor++)
        for (unsigned width = 1; width <= 8; width *= 2)
            for (unsigned count = 3; count < 60; count += 3)
                for (unsigned stride = 1; stride <= 3; stride += 2)
                    check_round_trip(
                        &(struct ht_codec_chain){
                            1, {{HT_CODEC_PREDICTOR, {predictor, width, count, stride}}}},
                        (struct ht_bytes){noise, (size_t)2 * width * count});
}

/* ISA-L writes up to twice as much for data that compresses well, so it must not get that. */
static void test_default_deflate_level_costs_little_space(void **)
{
    for (int bits = 0; bits <= 8; bits++) {
        const struct ht_bytes input = {make_bytes(bits), MAX_BYTES};
        const size_t explicit_bytes =
            check_round_trip(&(struct ht_codec_chain){1, {{HT_CODEC_ZLIB, {6}}}}, input);
        const size_t default_bytes =
            check_round_trip(&(struct ht_codec_chain){1, {{HT_CODEC_ZLIB, {6, 1}}}}, input);
        assert_true(default_bytes <= explicit_bytes + explicit_bytes / 20);
    }
}

static void test_bigtiff_offsets_pass_4_gib(void **)
{
    enum { TILE_BYTES = 16 * 16, CAPACITY = 4096 };
    const int64_t start = (int64_t)5 << 30;
    const uint8_t *noise = make_bytes(8);
    const struct ht_interval tiles[] = {{start - TILE_BYTES, TILE_BYTES}, {}};
    const int tags[][2] = {{TIFFTAG_IMAGEWIDTH, 16},
                           {TIFFTAG_IMAGELENGTH, 32},
                           {TIFFTAG_TILEWIDTH, 16},
                           {TIFFTAG_TILELENGTH, 16},
                           {TIFFTAG_BITSPERSAMPLE, 8}};
    json_t *fields = json_object();
    for (int i = 0; i < HT_COUNT(tags); i++)
        ht_tiff_set_field(fields, tags[i][0], TIFF_SHORT, json_integer(tags[i][1]));
    ht_tiff_set_field(fields, HT_TAG_GDAL_NODATA, TIFF_ASCII, json_string("7.000000000"));
    uint8_t data[CAPACITY] = {}, header[16], elements[2][2][TILE_BYTES];
    struct ht_tiff_index index = {true, start, data, start, start + CAPACITY / 2};
    for (int page = 0; page < 2; page++)
        ht_tiff_index_append(&index, fields, tiles, HT_COUNT(tiles), false);
    json_decref(fields);
    char path[] = "/tmp/halotile-test-XXXXXX";
    const int fd = mkstemp(path);
    assert_int_equal(pwrite(fd, header, ht_tiff_format_header(&index, header), 0), 16);
    assert_int_equal(pwrite(fd, noise, TILE_BYTES, tiles[0].start), TILE_BYTES);
    assert_int_equal(pwrite(fd, data, CAPACITY, start), CAPACITY);
    close(fd);

    struct ht_input *input;
    struct ht_error err = {};
    assert_int_equal(ht_input_open(&(struct ht_input_spec){.file = path}, &input, &err), HT_OK);
    struct ht_source *source = &input->source;
    const struct ht_array_view view =
        ht_view_make_dense(elements, HT_U8, ht_region_from_shape(source->shape));
    assert_int_equal(ht_region_count_elements(view.region), sizeof elements);
    for (int i = 0; i < 2; i++) {
        memset(elements, 0, sizeof elements);
        assert_int_equal((i ? source->read_reference : source->read)(source, &view, &err), HT_OK);
        assert_memory_equal(elements[1][0], noise, TILE_BYTES);
        assert_int_equal(elements[1][1][9], 7);
    }
    ht_input_close(input);
    unlink(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lzw_round_trips), cmocka_unit_test(test_predictors_round_trip),
        cmocka_unit_test(test_default_deflate_level_costs_little_space),
        cmocka_unit_test(test_bigtiff_offsets_pass_4_gib)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}

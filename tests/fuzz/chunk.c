/* A libFuzzer target. The first bytes of the input select codecs and a size. The rest is decoded as
 * a chunk, and also used for a round trip. */
#include <stdlib.h>
#include <string.h>

#include "io/codec/table.h"

struct fuzz_header {
    uint8_t kinds[2], codec_count, skipped_codecs, compressor;
    uint8_t parameters[HT_MAX_CODEC_PARAMETERS];
    uint16_t decoded_bytes;
};

static void decode_arbitrary_bytes(const struct fuzz_header *header, struct ht_bytes encoded)
{
    struct ht_codec_context context = {};
    struct ht_codec_chain chain = {.count = 1 + header->codec_count % 2};
    for (int i = 0; i < chain.count; i++) {
        chain.codecs[i].kind = header->kinds[i] % HT_CODEC_EXTERNAL;
        for (int j = 0; j < HT_MAX_CODEC_PARAMETERS; j++)
            chain.codecs[i].parameters[j] = header->parameters[j];
    }
    const size_t bytes = 1 + (size_t)header->decoded_bytes;
    void *decoded = malloc(bytes);
    if (decoded)
        ht_codec_chain_decode(&context, &chain, header->skipped_codecs, encoded, decoded, bytes);
    free(decoded);
    ht_codec_context_clear(&context);
}

static void check_round_trip(const struct fuzz_header *header, struct ht_bytes original)
{
    static const enum ht_codec_kind compressors[] = {HT_CODEC_ZLIB, HT_CODEC_ZSTD, HT_CODEC_LZ4};
    const struct ht_codec_chain chain =
        ht_codec_chain_create_compressor(compressors[header->compressor % HT_COUNT(compressors)], 1,
                                         1U << header->parameters[0] % 4);
    struct ht_codec_context encoder = {}, decoder = {};
    struct ht_error error = {};
    struct ht_bytes encoded;
    void *decoded = malloc(original.size);
    if (!decoded || ht_codec_chain_encode(&encoder, &chain, original, &encoded, &error) != HT_OK ||
        ht_codec_chain_decode(&decoder, &chain, 0, encoded, decoded, original.size) ||
        memcmp(decoded, original.data, original.size) != 0)
        abort();
    free(decoded);
    ht_codec_context_clear(&decoder);
    ht_codec_context_clear(&encoder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fuzz_header header;
    if (size <= sizeof header)
        return 0;
    memcpy(&header, data, sizeof header);
    const struct ht_bytes payload = {data + sizeof header, size - sizeof header};
    decode_arbitrary_bytes(&header, payload);
    if (header.compressor < 12) /* rarely, because encoders are slow to initialise */
        check_round_trip(&header, payload);
    return 0;
}

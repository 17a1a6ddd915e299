/* The Blosc codec, in the format of version 1 of its library.
 *
 * The library compresses all bytes of an element at one level, with a new zstd context for each
 * block. At a default level, the encoder here gives each byte plane a stream of its own instead, so
 * that the planes of noise cost little. */
#include <blosc.h>

#include "io/codec/bytes.h"
#include "io/codec/table.h"

enum {
    PLANE_BYTES = 256 << 10,
    MIN_PLANE_BYTES = 4 << 10,
    HEADER_BYTES = 16,
    /* Level 5 of Blosc is level 9 of zstd. This one is up to 3 times as fast, and within about 2%.
     */
    MAX_DEFAULT_LEVEL = 5,
    MAX_ZSTD_LEVEL = 5
};

const char *ht_decode_blosc(struct ht_codec_call *call)
{
    static const char corrupt[] = "its Blosc data is corrupt";
    if (blosc_cbuffer_validate(call->input.data, call->input.size, &call->size) != 0)
        return corrupt;
    if (call->size > call->capacity)
        return ht_chunk_too_large;
    const int result = blosc_decompress_ctx(call->input.data, call->output, call->size, 1);
    return result >= 0 && (size_t)result == call->size ? nullptr : corrupt;
}

static uint8_t *store_word(uint8_t *output, size_t value)
{
    const uint32_t word = htole32((uint32_t)value);
    return mempcpy(output, &word, sizeof word);
}

/* A stream is its size and its bytes, which are not compressed if that size is the plane's. Returns
 * its end, or nullptr on failure. */
static uint8_t *write_stream(const struct ht_codec_call *call, struct ht_bytes plane,
                             uint8_t *output)
{
    const unsigned level = 2 * call->codec->parameters[HT_BLOSC_LEVEL] - 1;
    const struct ht_codec_spec zstd = {HT_CODEC_ZSTD,
                                       {level < MAX_ZSTD_LEVEL ? level : MAX_ZSTD_LEVEL, true}};
    uint8_t *data = output + sizeof(uint32_t);
    struct ht_codec_call stream = {
        call->context,       &zstd, plane, data, call->capacity - (size_t)(data - call->output),
        .error = call->error};
    if (ht_encode_zstd(&stream))
        return nullptr;
    if (stream.size >= plane.size)
        memcpy(data, plane.data, stream.size = plane.size);
    return store_word(output, stream.size) + stream.size;
}

/* Each block but a shorter last one is split into its planes. */
static const char *encode_planes(struct ht_codec_call *call)
{
    const size_t element_bytes = call->codec->parameters[HT_BLOSC_ELEMENT_BYTES];
    const size_t bytes = call->input.size,
                 block_bytes = ht_min_size(bytes, PLANE_BYTES * element_bytes);
    const size_t block_count = (bytes + block_bytes - 1) / block_bytes;
    uint8_t *shuffled = ht_codec_buffer_reserve(&call->context->block, block_bytes);
    uint8_t *end =
        shuffled ? call->output + HEADER_BYTES + block_count * sizeof(uint32_t) : nullptr;
    for (size_t i = 0; end && i < block_count; i++) {
        const size_t size = ht_min_size(block_bytes, bytes - i * block_bytes);
        const size_t plane_bytes = size == block_bytes ? size / element_bytes : size;
        store_word(call->output + HEADER_BYTES + i * sizeof(uint32_t),
                   (size_t)(end - call->output));
        ht_shuffle_bytes(shuffled, (const uint8_t *)call->input.data + i * block_bytes, size,
                         element_bytes);
        for (size_t offset = 0; end && offset < size; offset += plane_bytes)
            end = write_stream(call, (struct ht_bytes){shuffled + offset, plane_bytes}, end);
    }
    if (!end)
        return ht_chunk_no_memory;
    const uint8_t header[] = {BLOSC_VERSION_FORMAT, BLOSC_ZSTD_VERSION_FORMAT,
                              BLOSC_DOSHUFFLE | BLOSC_ZSTD_FORMAT << 5, (uint8_t)element_bytes};
    call->size = (size_t)(end - call->output);
    store_word(
        store_word(store_word(mempcpy(call->output, header, sizeof header), bytes), block_bytes),
        call->size);
    return nullptr;
}

/* Some readers reject a result that is larger than the library's can be. */
const char *ht_encode_blosc(struct ht_codec_call *call)
{
    const unsigned *parameters = call->codec->parameters;
    const unsigned level = parameters[HT_BLOSC_LEVEL],
                   element_bytes = parameters[HT_BLOSC_ELEMENT_BYTES];
    const size_t max_bytes = call->input.size + BLOSC_MAX_OVERHEAD;
    if (parameters[HT_BLOSC_IS_DEFAULT_LEVEL] && parameters[HT_BLOSC_COMPRESSOR] == BLOSC_ZSTD &&
        level >= 1 && level <= MAX_DEFAULT_LEVEL &&
        call->input.size >= (size_t)MIN_PLANE_BYTES * element_bytes &&
        (parameters[HT_BLOSC_SHUFFLE] == BLOSC_SHUFFLE ||
         (parameters[HT_BLOSC_SHUFFLE] == BLOSC_NOSHUFFLE && element_bytes == 1))) {
        const char *message = encode_planes(call);
        if (message || call->size <= max_bytes)
            return message;
    }
    const char *compressor = nullptr;
    blosc_compcode_to_compname((int)parameters[HT_BLOSC_COMPRESSOR], &compressor);
    const int size = blosc_compress_ctx((int)level, (int)parameters[HT_BLOSC_SHUFFLE],
                                        element_bytes, call->input.size, call->input.data,
                                        call->output, max_bytes, compressor, 0, 1);
    call->size = (size_t)size;
    return size > 0 ? nullptr : ht_chunk_no_memory;
}

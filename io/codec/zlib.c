/* The zlib and gzip codecs, which are two containers of a deflate stream.
 *
 * The low bytes of computed values are noise, and searching noise for matches is the slowest part
 * of deflate. A shuffle puts those bytes first, so the encoder emits them as stored blocks, and a
 * library ends the same stream with the rest.
 *
 * ISA-L is four to six times as fast as libdeflate, and writes about 2 more bytes for each 100 of
 * input. That is little unless the chunk compresses well, so the default level chooses by a sample.
 *
 * Parameters: the level; whether it is the default; whether the input is predicted floating point,
 * whose rows each end in noise.
 */
#include <isa-l/igzip_lib.h>
#include <lz4.h>
#include <math.h>
#include <string.h>

#include "io/codec/bytes.h"
#include "io/codec/table.h"

enum {
    STORED_BLOCK_BYTES = 65535,
    MIN_SAMPLED_BYTES = 4096,
    TRIAL_BYTES = 8 << 10,
    TRIAL_STRIDE = 16 * TRIAL_BYTES
};

/* The compressed fractions of a chunk from which a faster encoder is within about 5% of level 6.
 * ISA-L reaches that sooner if much of the output is noise, which costs every encoder the same. */
static constexpr double min_isal_ratio = 0.6;
static constexpr double min_noisy_isal_ratio = 0.38;
static constexpr double min_fast_level_ratio = 0.335;

static const char *decode_container(struct ht_codec_call *call,
                                    typeof(libdeflate_gzip_decompress_ex) *decompress,
                                    bool has_members)
{
    struct ht_codec_context *context = call->context;
    if (!context->zlib_decoder)
        context->zlib_decoder = libdeflate_alloc_decompressor();
    if (!context->zlib_decoder)
        return ht_chunk_no_memory;
    size_t offset = 0, consumed_bytes, size;
    call->size = 0;
    do {
        const enum libdeflate_result result =
            decompress(context->zlib_decoder, (const char *)call->input.data + offset,
                       call->input.size - offset, call->output + call->size,
                       call->capacity - call->size, &consumed_bytes, &size);
        if (result != LIBDEFLATE_SUCCESS)
            return result == LIBDEFLATE_INSUFFICIENT_SPACE ? ht_chunk_too_large
                                                           : "its gzip data is corrupt";
        offset += consumed_bytes;
        call->size += size;
    } while (has_members && offset < call->input.size);
    return nullptr;
}

const char *ht_decode_zlib(struct ht_codec_call *call)
{
    return decode_container(call, libdeflate_zlib_decompress_ex, false);
}

const char *ht_decode_gzip(struct ht_codec_call *call)
{
    return decode_container(call, libdeflate_gzip_decompress_ex, true);
}

/* True if Huffman coding could save at most about 1%. */
static bool has_high_entropy(const uint8_t *data, size_t bytes)
{
    /* An odd step avoids sampling the same columns in every row of a chunk. */
    const size_t step = bytes / MIN_SAMPLED_BYTES / 2 | 1;
    double counts[256] = {}, sample_count = 0, bits = 0;
    for (size_t i = 0; i < bytes; i += step)
        counts[data[i]]++;
    for (int value = 0; value < 256; value++)
        sample_count += counts[value];
    for (int value = 0; value < 256; value++)
        if (counts[value] > 0)
            bits -= counts[value] * log2(counts[value] / sample_count);
    return bits > 7.9 * sample_count;
}

/* LZ4 skips quickly over data without matches, so it is a cheap test for them. */
static bool has_matches(const uint8_t *data, int bytes, uint8_t *scratch)
{
    return LZ4_compress_default((const char *)data, (char *)scratch, bytes,
                                LZ4_compressBound(bytes)) < bytes;
}

static size_t measure_incompressible_prefix(struct ht_bytes input, uint8_t *scratch)
{
    size_t prefix_bytes = 0;
    while (input.size - prefix_bytes >= MIN_SAMPLED_BYTES) {
        const uint8_t *block = (const uint8_t *)input.data + prefix_bytes;
        const size_t bytes = ht_min_size(input.size - prefix_bytes, STORED_BLOCK_BYTES);
        if (!has_high_entropy(block, bytes) || has_matches(block, (int)bytes, scratch))
            break;
        prefix_bytes += bytes;
    }
    return prefix_bytes;
}

/* Writes non-final deflate blocks, which end on a byte boundary. Returns their end. */
static uint8_t *write_stored_blocks(uint8_t *output, const uint8_t *input, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += STORED_BLOCK_BYTES) {
        const size_t size = ht_min_size(bytes - offset, STORED_BLOCK_BYTES);
        const uint8_t header[] = {0, size & 0xff, size >> 8, ~size & 0xff, ~size >> 8 & 0xff};
        output = mempcpy(mempcpy(output, header, sizeof header), input + offset, size);
    }
    return output;
}

static struct libdeflate_compressor *get_encoder(struct ht_codec_context *context, int level)
{
    if (!context->zlib_encoder || context->zlib_level != level) {
        libdeflate_free_compressor(context->zlib_encoder);
        context->zlib_encoder = libdeflate_alloc_compressor(level);
        context->zlib_level = level;
    }
    return context->zlib_encoder;
}

/* Returns the size, or 0 without memory or capacity. */
static size_t deflate_with_isal(struct ht_codec_context *context, struct ht_bytes input,
                                uint8_t *output, size_t capacity)
{
    struct isal_zstream *stream = (struct isal_zstream *)ht_codec_buffer_reserve(
        &context->isal_encoder, sizeof *stream + ISAL_DEF_LVL2_DEFAULT);
    if (!stream)
        return 0;
    isal_deflate_stateless_init(stream);
    stream->level = 2;
    stream->level_buf = (uint8_t *)(stream + 1);
    stream->level_buf_size = ISAL_DEF_LVL2_DEFAULT;
    stream->next_in = (uint8_t *)input.data;
    stream->avail_in = (uint32_t)input.size;
    stream->next_out = output;
    stream->avail_out = (uint32_t)capacity;
    stream->end_of_stream = 1;
    return isal_deflate_stateless(stream) == COMP_OK ? stream->total_out : 0;
}

/* Estimates the size of `input` under ISA-L, from evenly spaced samples. */
static double estimate_isal_bytes(struct ht_codec_context *context, struct ht_bytes input,
                                  uint8_t *scratch)
{
    const size_t trial_count = input.size / TRIAL_STRIDE + 1, stride = input.size / trial_count;
    const size_t trial_bytes = ht_min_size(stride, TRIAL_BYTES);
    size_t bytes = 0;
    for (size_t i = 0; trial_bytes > 0 && i < trial_count; i++) {
        const char *trial = (const char *)input.data + i * stride + (stride - trial_bytes) / 2;
        bytes += deflate_with_isal(context, (struct ht_bytes){trial, trial_bytes}, scratch,
                                   ht_get_max_compressed_bytes(trial_bytes));
    }
    return (double)bytes * (double)stride / (double)ht_max_size(trial_bytes, 1);
}

/* Writes the stream at `output`, with room for a trailer after it. Returns its end, or nullptr. */
static uint8_t *write_stream(struct ht_codec_call *call, uint8_t *output)
{
    enum { TRAILER_BYTES = 8 };
    const unsigned level = call->codec->parameters[0], is_default = call->codec->parameters[1];
    const size_t prefix_bytes = measure_incompressible_prefix(call->input, output);
    const struct ht_bytes rest = {(const char *)call->input.data + prefix_bytes,
                                  call->input.size - prefix_bytes};
    output = write_stored_blocks(output, call->input.data, prefix_bytes);
    const size_t capacity = call->capacity - (size_t)(output - call->output) - TRAILER_BYTES;
    const double ratio =
        is_default && rest.size >= 4 * (size_t)TRIAL_BYTES
            ? ((double)prefix_bytes + estimate_isal_bytes(call->context, rest, output)) /
                  (double)call->input.size
            : 0;
    const bool is_noisy = prefix_bytes > 0 || call->codec->parameters[2];
    size_t size = ratio >= (is_noisy ? min_noisy_isal_ratio : min_isal_ratio)
                      ? deflate_with_isal(call->context, rest, output, capacity)
                      : 0;
    const int64_t max_level = ratio < min_fast_level_ratio ? level : is_noisy ? 1 : 4;
    struct libdeflate_compressor *encoder =
        size ? nullptr : get_encoder(call->context, (int)ht_min(level, max_level));
    if (encoder)
        size = libdeflate_deflate_compress(encoder, rest.data, rest.size, output, capacity);
    return size ? output + size : nullptr;
}

const char *ht_encode_zlib(struct ht_codec_call *call)
{
    enum { ZLIB_HEADER = 0x789c }; /* deflate, with a window of 32 KiB */
    uint8_t *end = write_stream(call, ht_store_big_endian(call->output, ZLIB_HEADER, 2));
    if (!end)
        return ht_chunk_no_memory;
    end = ht_store_big_endian(end, libdeflate_adler32(1, call->input.data, call->input.size), 4);
    call->size = (size_t)(end - call->output);
    return nullptr;
}

const char *ht_encode_gzip(struct ht_codec_call *call)
{
    static const uint8_t header[10] = {0x1f, 0x8b, 8, [9] = 0xff}; /* no name, time or system */
    uint8_t *end = write_stream(call, mempcpy(call->output, header, sizeof header));
    if (!end)
        return ht_chunk_no_memory;
    const uint32_t trailer[] = {htole32(libdeflate_crc32(0, call->input.data, call->input.size)),
                                htole32((uint32_t)call->input.size)};
    call->size = (size_t)((uint8_t *)mempcpy(end, trailer, sizeof trailer) - call->output);
    return nullptr;
}

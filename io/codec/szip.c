/* The szip codec: the decoded size in 4 little-endian bytes, then a CCSDS 121 stream. This calls
 * libaec directly, because its szip wrapper accepts a truncated stream. */
#include <libaec.h>
#include <string.h>

#include "io/codec/bytes.h"
#include "io/codec/table.h"

enum { OPTIONS_INDEX, BLOCK_SAMPLES_INDEX, BITS_INDEX, LINE_SAMPLES_INDEX };
enum { BIG_ENDIAN_OPTION = 16, NEAREST_NEIGHBOUR_OPTION = 32 };
enum { HEADER_BYTES = 4, MAX_BLOCK_SAMPLES = 64, MAX_LINE_BLOCKS = 4096 };

static const char corrupt[] = "its szip data is corrupt";

struct szip_format {
    struct aec_stream stream;
    size_t shuffle_bytes;            /* elements of 32 or 64 bits are shuffled and coded as bytes */
    size_t line_bytes, padded_bytes; /* each line is padded to whole blocks */
};

static bool parse_parameters(const unsigned *parameters, struct szip_format *format)
{
    const unsigned bits = parameters[BITS_INDEX], block = parameters[BLOCK_SAMPLES_INDEX];
    const unsigned options = parameters[OPTIONS_INDEX];
    const int64_t line = parameters[LINE_SAMPLES_INDEX];
    const bool is_shuffled = bits == 32 || bits == 64;
    if (bits == 0 || (bits > 32 && !is_shuffled) || block == 0 || block % 2 ||
        block > MAX_BLOCK_SAMPLES || line == 0 || ht_ceil_div(line, block) > MAX_LINE_BLOCKS)
        return false;
    const size_t sample_bytes = is_shuffled || bits <= 8 ? 1 : bits <= 16 ? 2 : 4;
    *format = (struct szip_format){
        {.bits_per_sample = is_shuffled ? 8 : bits,
         .block_size = block,
         .rsi = (unsigned)ht_ceil_div(line, block),
         .flags = AEC_NOT_ENFORCE | (options & BIG_ENDIAN_OPTION ? AEC_DATA_MSB : 0) |
                  (options & NEAREST_NEIGHBOUR_OPTION ? AEC_DATA_PREPROCESS : 0)},
        is_shuffled ? bits / 8 : 1,
        (size_t)line * sample_bytes,
        (size_t)ht_round_up(line, block) * sample_bytes};
    return true;
}

static void remove_padding(const struct szip_format *format, uint8_t *lines, size_t bytes)
{
    const uint8_t *padded_line = lines;
    for (size_t offset = 0; offset < bytes; offset += format->line_bytes) {
        memmove(lines + offset, padded_line, ht_min_size(format->line_bytes, bytes - offset));
        padded_line += format->padded_bytes;
    }
}

const char *ht_decode_szip(struct ht_codec_call *call)
{
    struct szip_format format;
    if (call->input.size < HEADER_BYTES || !parse_parameters(call->codec->parameters, &format))
        return corrupt;
    call->size = ht_load_little_endian(call->input.data, HEADER_BYTES);
    if (call->size > call->capacity)
        return ht_chunk_too_large;
    const size_t coded_bytes =
        call->size / format.line_bytes * format.padded_bytes + call->size % format.line_bytes;
    uint8_t *lines = ht_codec_buffer_reserve(&call->context->block, coded_bytes);
    if (!lines)
        return ht_chunk_no_memory;
    format.stream.next_in = (const uint8_t *)call->input.data + HEADER_BYTES;
    format.stream.avail_in = call->input.size - HEADER_BYTES;
    format.stream.next_out = lines;
    format.stream.avail_out = coded_bytes;
    if (aec_buffer_decode(&format.stream) != AEC_OK || format.stream.avail_out > 0)
        return corrupt;
    if (format.padded_bytes > format.line_bytes)
        remove_padding(&format, lines, call->size);
    ht_unshuffle_bytes(call->output, lines, call->size, format.shuffle_bytes);
    return nullptr;
}

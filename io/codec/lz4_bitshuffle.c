/* The LZ4 and bitshuffle codecs. Both store the decoded size in 8 bytes and the block size in 4,
 * then each compressed block after its length in 4, all big-endian. */
#include <lz4.h>
#include <string.h>

#include "io/codec/bytes.h"
#include "io/codec/table.h"

/* The parse functions advance `input`, and return false if it is too short. */
static bool parse_bytes(struct ht_bytes *input, size_t size, struct ht_bytes *result)
{
    if (size > input->size)
        return false;
    *result = (struct ht_bytes){input->data, size};
    *input = (struct ht_bytes){(const uint8_t *)input->data + size, input->size - size};
    return true;
}

static bool parse_integer(struct ht_bytes *input, size_t width, size_t *value)
{
    struct ht_bytes digits;
    if (!parse_bytes(input, width, &digits))
        return false;
    *value = 0;
    for (size_t i = 0; i < width; i++)
        *value = *value << 8 | ((const uint8_t *)digits.data)[i];
    return true;
}

static bool parse_header(struct ht_bytes *input, size_t *total_bytes, size_t *block_bytes)
{
    return parse_integer(input, 8, total_bytes) && parse_integer(input, 4, block_bytes);
}

static bool parse_block(struct ht_bytes *input, struct ht_bytes *block)
{
    size_t size;
    return parse_integer(input, 4, &size) && parse_bytes(input, size, block);
}

static bool decompress_lz4_block(struct ht_bytes block, uint8_t *output, size_t bytes)
{
    return block.size <= INT32_MAX && bytes <= INT32_MAX &&
           LZ4_decompress_safe(block.data, (char *)output, (int)block.size, (int)bytes) ==
               (int)bytes;
}

const char *ht_decode_lz4(struct ht_codec_call *call)
{
    static const char corrupt[] = "its LZ4 data is corrupt";
    struct ht_bytes input = call->input, block;
    size_t block_bytes;
    if (!parse_header(&input, &call->size, &block_bytes) || block_bytes == 0)
        return corrupt;
    if (call->size > call->capacity)
        return ht_chunk_too_large;
    for (size_t offset = 0; offset < call->size; offset += block_bytes) {
        const size_t bytes = ht_min_size(block_bytes, call->size - offset);
        if (!parse_block(&input, &block))
            return corrupt;
        if (block.size == bytes) /* an incompressible block is stored unchanged */
            memcpy(call->output + offset, block.data, bytes);
        else if (!decompress_lz4_block(block, call->output + offset, bytes))
            return corrupt;
    }
    return nullptr;
}

const char *ht_encode_lz4(struct ht_codec_call *call)
{
    constexpr size_t block_bytes = 1 << 30; /* the default of the HDF5 filter */
    const size_t total_bytes = call->input.size;
    uint8_t *end = ht_store_big_endian(call->output, total_bytes, 8);
    end = ht_store_big_endian(end, ht_min_size(total_bytes, block_bytes), 4);
    for (size_t offset = 0; offset < total_bytes; offset += block_bytes) {
        const char *block = (const char *)call->input.data + offset;
        const int bytes = (int)ht_min_size(total_bytes - offset, block_bytes);
        int size = LZ4_compress_default(block, (char *)end + 4, bytes, LZ4_compressBound(bytes));
        if (size <= 0 || size >= bytes) {
            size = bytes;
            memcpy(end + 4, block, (size_t)bytes);
        }
        end = ht_store_big_endian(end, (uint64_t)size, 4) + size;
    }
    call->size = (size_t)(end - call->output);
    return nullptr;
}

/* Indices of bitshuffle's parameters, after two that hold its version. */
enum { ELEMENT_BYTES_INDEX = 2, BLOCK_ELEMENTS_INDEX, COMPRESSOR_INDEX };
enum { UNCOMPRESSED = 0, WITH_LZ4 = 2, WITH_ZSTD = 3 };

static const char bitshuffle_corrupt[] = "its bitshuffle data is corrupt";

struct bitshuffle_format {
    unsigned compressor;
    size_t element_bytes, block_bytes;
};

/* Consecutive blocks, which decode to a multiple of 8 elements. */
struct block_run {
    struct ht_bytes input;
    uint8_t *output;
    size_t decoded_bytes;
};

static bool parse_shuffled_block(const struct bitshuffle_format *format, struct ht_bytes *input,
                                 size_t decoded_bytes, struct ht_bytes *block)
{
    return format->compressor == UNCOMPRESSED ? parse_bytes(input, decoded_bytes, block)
                                              : parse_block(input, block);
}

static bool decompress_block(struct ht_codec_context *context, unsigned compressor,
                             struct ht_bytes block, uint8_t *output, size_t bytes)
{
    if (compressor == WITH_LZ4)
        return decompress_lz4_block(block, output, bytes);
    struct ht_codec_call call = {context, nullptr, block, output, .capacity = bytes};
    return !ht_decode_zstd(&call) && call.size == bytes;
}

static const char *decode_run(struct ht_codec_context *context,
                              const struct bitshuffle_format *format, struct block_run *run)
{
    const size_t max_bytes = ht_min_size(format->block_bytes, run->decoded_bytes);
    uint8_t *shuffled = ht_codec_buffer_reserve(&context->block, 3 * max_bytes);
    if (!shuffled)
        return ht_chunk_no_memory;
    for (size_t offset = 0; offset < run->decoded_bytes; offset += max_bytes) {
        const size_t bytes = ht_min_size(max_bytes, run->decoded_bytes - offset);
        struct ht_bytes block;
        if (!parse_shuffled_block(format, &run->input, bytes, &block))
            return bitshuffle_corrupt;
        if (format->compressor != UNCOMPRESSED) {
            if (!decompress_block(context, format->compressor, block, shuffled, bytes))
                return bitshuffle_corrupt;
            block.data = shuffled;
        }
        ht_unshuffle_bits(run->output + offset, block.data, bytes, format->element_bytes,
                          shuffled + max_bytes);
    }
    return nullptr;
}

enum { MAX_RUNS = 64, MIN_PARALLEL_BYTES = 4 << 20 };

struct parallel_runs {
    const struct bitshuffle_format *format;
    struct block_run runs[MAX_RUNS];
    const char *messages[MAX_RUNS];
};

static void decode_run_at_index(void *argument, int index)
{
    struct parallel_runs *parallel = argument;
    struct ht_codec_context context = {};
    parallel->messages[index] = decode_run(&context, parallel->format, &parallel->runs[index]);
    ht_codec_context_clear(&context);
}

/* Equivalent to decode_run. Only the block lengths must be parsed sequentially. */
static const char *decode_run_in_parallel(struct ht_parallel_for parallel_for,
                                          const struct bitshuffle_format *format,
                                          struct block_run *whole)
{
    const size_t block_bytes = format->block_bytes;
    const size_t run_bytes = (whole->decoded_bytes / MAX_RUNS / block_bytes + 1) * block_bytes;
    struct parallel_runs parallel = {.format = format};
    struct ht_parallel_loop loop = {0, decode_run_at_index, &parallel};
    for (size_t offset = 0; offset < whole->decoded_bytes; offset += block_bytes) {
        const size_t remaining = whole->decoded_bytes - offset;
        struct ht_bytes block;
        if (offset % run_bytes == 0)
            parallel.runs[loop.iteration_count++] = (struct block_run){
                whole->input, whole->output + offset, ht_min_size(run_bytes, remaining)};
        if (!parse_shuffled_block(format, &whole->input, ht_min_size(block_bytes, remaining),
                                  &block))
            return bitshuffle_corrupt;
    }
    parallel_for.run_loop(parallel_for.owner, &loop);
    for (int i = 0; i < loop.iteration_count; i++)
        if (parallel.messages[i])
            return parallel.messages[i];
    return nullptr;
}

/* Parses the header, if there is one, and sets `call->size`. */
static bool parse_bitshuffle_format(struct ht_codec_call *call, struct ht_bytes *input,
                                    struct bitshuffle_format *format)
{
    const unsigned *parameters = call->codec->parameters;
    const size_t element_bytes = parameters[ELEMENT_BYTES_INDEX];
    *format = (struct bitshuffle_format){parameters[COMPRESSOR_INDEX], element_bytes,
                                         parameters[BLOCK_ELEMENTS_INDEX] * element_bytes};
    call->size = input->size;
    if (format->compressor == WITH_LZ4 || format->compressor == WITH_ZSTD) {
        if (!parse_header(input, &call->size, &format->block_bytes))
            return false;
    } else if (format->compressor != UNCOMPRESSED) {
        return false;
    }
    if (element_bytes == 0 || call->size % element_bytes)
        return false;
    if (format->block_bytes == 0) /* the default: 8 KiB, and at least 128 elements */
        format->block_bytes =
            (size_t)ht_max(8192 / (int64_t)element_bytes / 8 * 8, 128) * element_bytes;
    return format->block_bytes % (8 * element_bytes) == 0;
}

const char *ht_decode_bitshuffle(struct ht_codec_call *call)
{
    struct bitshuffle_format format;
    struct block_run whole = {call->input, call->output, 0};
    if (!parse_bitshuffle_format(call, &whole.input, &format))
        return bitshuffle_corrupt;
    if (call->size > call->capacity)
        return ht_chunk_too_large;
    /* Elements after the last multiple of 8 follow the blocks unchanged. */
    const size_t tail_bytes = call->size % (8 * format.element_bytes);
    const struct ht_parallel_for parallel_for = call->context->parallel_for;
    whole.decoded_bytes = call->size - tail_bytes;
    const char *message = parallel_for.run_loop && whole.decoded_bytes >= MIN_PARALLEL_BYTES
                              ? decode_run_in_parallel(parallel_for, &format, &whole)
                              : decode_run(call->context, &format, &whole);
    if (message || whole.input.size < tail_bytes)
        return message ? message : bitshuffle_corrupt;
    memcpy(call->output + whole.decoded_bytes, whole.input.data, tail_bytes);
    return nullptr;
}

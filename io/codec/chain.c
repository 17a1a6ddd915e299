/* The table of codecs, and the functions that apply a chain of them. */
#include <string.h>

#include "io/codec/table.h"
#include "io/codec/tiff_codecs.h"
#include "kernels/core/region.h"

const char ht_chunk_too_large[] = "it decodes to the wrong size (too large)";
const char ht_chunk_too_small[] = "it decodes to the wrong size (too small)";
const char ht_chunk_no_memory[] = "there is not enough memory for its codec";

static const char *decode_external(struct ht_codec_call *call)
{
    return call->codec->external ? call->codec->external->decode(call) : "its codec is unknown";
}

const struct ht_codec_info ht_codec_table[] = {
    [HT_CODEC_ZLIB] = {"gzip", ht_decode_zlib, ht_encode_zlib, 1.5e-9, 0},
    [HT_CODEC_ZSTD] = {"zstd", ht_decode_zstd, ht_encode_zstd, 0.8e-9, 0},
    [HT_CODEC_LZ4] = {"lz4", ht_decode_lz4, ht_encode_lz4, 0.3e-9, 0},
    [HT_CODEC_BLOSC] = {"blosc", ht_decode_blosc, ht_encode_blosc, 0.5e-9, 0},
    [HT_CODEC_LZF] = {"lzf", ht_decode_lzf, nullptr, 1.5e-9, 0},
    [HT_CODEC_SHUFFLE] = {"shuffle", ht_decode_shuffle, ht_encode_shuffle, 0.1e-9, 0},
    [HT_CODEC_BITSHUFFLE] = {"bitshuffle", ht_decode_bitshuffle, nullptr, 0.5e-9, 0},
    [HT_CODEC_FLETCHER32] = {"fletcher32", ht_decode_fletcher32, nullptr, 0.2e-9, 0},
    [HT_CODEC_SZIP] = {"szip", ht_decode_szip, nullptr, 4e-9, 1},
    [HT_CODEC_NBIT] = {"nbit", ht_decode_nbit, nullptr, 0.5e-9, 0},
    [HT_CODEC_SCALE_OFFSET] = {"scaleoffset", ht_decode_scale_offset, nullptr, 0.5e-9, 0},
    [HT_CODEC_LZW] = {"lzw", ht_decode_lzw, ht_encode_lzw, 4e-9, 0},
    [HT_CODEC_PREDICTOR] = {"predictor", ht_decode_predictor, ht_encode_predictor, 0.5e-9, 0},
    [HT_CODEC_GZIP] = {nullptr, ht_decode_gzip, ht_encode_gzip, 1.5e-9, 0},
    [HT_CODEC_LZ4_BLOCK] = {nullptr, ht_decode_lz4_block, nullptr, 0.3e-9, 0},
    [HT_CODEC_CHECKSUM] = {"crc32c", ht_decode_checksum, nullptr, 0.2e-9, 0},
    [HT_CODEC_EXTERNAL] = {nullptr, decode_external, nullptr, 5e-9, 2},
};

const char *ht_codec_get_name(enum ht_codec_kind kind)
{
    return ht_codec_table[kind].name;
}

json_t *ht_list_codec_names(void)
{
    json_t *names = json_array();
    for (int kind = 0; kind < HT_CODEC_EXTERNAL; kind++)
        if (ht_codec_table[kind].name)
            json_array_append_new(names, json_string(ht_codec_table[kind].name));
    return names;
}

/* ---- Decoding ---- */

bool ht_codec_chain_can_decode(const struct ht_codec_chain *chain)
{
    for (int i = 0; i < chain->count; i++) {
        const struct ht_codec_spec *codec = &chain->codecs[i];
        if ((codec->kind == HT_CODEC_NBIT && !ht_is_nbit_numeric(codec)) ||
            (codec->kind == HT_CODEC_EXTERNAL && !codec->external))
            return false;
    }
    return true;
}

int ht_codec_chain_count_decoder_buffers(const struct ht_codec_chain *chain)
{
    int buffer_count = (int)ht_min(chain->count, 3); /* the input and two stages */
    for (int i = 0; i < chain->count; i++)
        buffer_count += ht_codec_table[chain->codecs[i].kind].temporary_buffer_count;
    return buffer_count;
}

double ht_codec_chain_estimate_decode_seconds(const struct ht_codec_chain *chain)
{
    double seconds = 0;
    for (int i = 0; i < chain->count; i++)
        seconds += ht_codec_table[chain->codecs[i].kind].decode_byte_seconds;
    return seconds;
}

size_t ht_get_max_stored_bytes(size_t decoded_bytes)
{
    /* Compressors expand noise by a few percent; bitshuffle by up to 4 + 9 bytes for each 8. */
    return 3 * decoded_bytes + 4096;
}

const char *ht_codec_chain_decode_unsized(struct ht_codec_context *context,
                                          const struct ht_codec_chain *chain,
                                          uint32_t skipped_codecs, struct ht_bytes encoded,
                                          void *decoded, size_t *decoded_bytes)
{
    const uint32_t applied = ~skipped_codecs & (uint32_t)(((uint64_t)1 << chain->count) - 1);
    if (!applied && encoded.size > *decoded_bytes)
        return "it is stored with the wrong size";
    if (!applied)
        memcpy(decoded, encoded.data, encoded.size);
    const int last = applied ? __builtin_ctz(applied) : chain->count;
    for (int i = chain->count - 1, stage = 0; i >= last; i--) {
        if (!(applied >> i & 1))
            continue;
        struct ht_codec_call call = {context, &chain->codecs[i], encoded, decoded,
                                     .capacity = *decoded_bytes};
        if (i > last) {
            call.capacity = ht_get_max_stored_bytes(*decoded_bytes);
            call.output = ht_codec_buffer_reserve(&context->stages[stage++ % 2], call.capacity);
        }
        const char *message =
            call.output ? ht_codec_table[call.codec->kind].decode(&call) : ht_chunk_no_memory;
        if (message)
            return message;
        encoded = (struct ht_bytes){call.output, call.size};
    }
    *decoded_bytes = encoded.size;
    return nullptr;
}

const char *ht_codec_chain_decode(struct ht_codec_context *context,
                                  const struct ht_codec_chain *chain, uint32_t skipped_codecs,
                                  struct ht_bytes encoded, void *decoded, size_t decoded_bytes)
{
    size_t bytes = decoded_bytes;
    const char *message =
        ht_codec_chain_decode_unsized(context, chain, skipped_codecs, encoded, decoded, &bytes);
    return message || bytes == decoded_bytes ? message : ht_chunk_too_small;
}

/* ---- Encoding ---- */

struct ht_codec_chain ht_codec_chain_create_compressor(enum ht_codec_kind compressor, int level,
                                                       size_t element_bytes)
{
    return (struct ht_codec_chain){
        2,
        {{HT_CODEC_SHUFFLE, .parameters = {(unsigned)element_bytes}},
         {compressor, .parameters = {compressor == HT_CODEC_LZ4 ? 0 : (unsigned)level}}}};
}

static size_t get_max_output_bytes(const struct ht_codec_spec *codec, size_t bytes)
{
    if (codec->kind == HT_CODEC_SHUFFLE || codec->kind == HT_CODEC_PREDICTOR)
        return bytes;
    return codec->kind == HT_CODEC_LZW ? ht_get_max_lzw_bytes(bytes)
                                       : ht_get_max_compressed_bytes(bytes);
}

size_t ht_codec_chain_get_max_encoded_bytes(const struct ht_codec_chain *chain,
                                            size_t decoded_bytes)
{
    size_t bytes = decoded_bytes;
    for (int i = 0; i < chain->count; i++)
        bytes = get_max_output_bytes(&chain->codecs[i], bytes);
    return bytes;
}

static size_t estimate_encoder_state_bytes(const struct ht_codec_spec *codec, size_t chunk_bytes)
{
    constexpr size_t table_bytes = 1 << 20;
    const unsigned level = codec->parameters[0];
    if (codec->kind == HT_CODEC_BLOSC) /* its blocks have at most 1 MiB */
        return (level > 5 ? 16 : 6) * table_bytes;
    if (codec->kind != HT_CODEC_ZSTD)
        return codec->kind == HT_CODEC_SHUFFLE ? 0 : table_bytes;
    if (level <= 3)
        return 2 * table_bytes;
    /* Up to 17 bytes for each byte of the window, which is at most 128 MiB, rounded up. */
    return table_bytes + (level > 12 ? 34 : 12) * (size_t)ht_min((int64_t)chunk_bytes, 1 << 25);
}

size_t ht_codec_chain_get_encoder_bytes(const struct ht_codec_chain *chain, size_t chunk_bytes)
{
    size_t bytes = (size_t)ht_min(chain->count, 2) * chunk_bytes +
                   ht_codec_chain_get_max_encoded_bytes(chain, chunk_bytes);
    for (int i = 0; i < chain->count; i++)
        bytes += estimate_encoder_state_bytes(&chain->codecs[i], chunk_bytes);
    return bytes;
}

double ht_codec_chain_estimate_encode_seconds(const struct ht_codec_chain *chain)
{
    double seconds = 0;
    for (int i = 0; i < chain->count; i++) {
        const unsigned level = chain->codecs[i].parameters[0];
        if (chain->codecs[i].kind == HT_CODEC_ZLIB || chain->codecs[i].kind == HT_CODEC_GZIP)
            seconds += level <= 6 ? 4e-9 : 20e-9;
        else if (chain->codecs[i].kind == HT_CODEC_ZSTD)
            seconds += level <= 4 ? 2e-9 : level <= 12 ? 10e-9 : 100e-9;
        else if (chain->codecs[i].kind == HT_CODEC_LZ4)
            seconds += 1e-9;
        else if (chain->codecs[i].kind == HT_CODEC_BLOSC)
            seconds += 2e-9;
        else if (chain->codecs[i].kind == HT_CODEC_LZW)
            seconds += 8e-9;
    }
    return seconds;
}

int ht_codec_chain_encode(struct ht_codec_context *context, const struct ht_codec_chain *chain,
                          struct ht_bytes decoded, struct ht_bytes *encoded, struct ht_error *error)
{
    *encoded = decoded;
    for (int i = 0; i < chain->count; i++) {
        struct ht_codec_call call = {
            context, &chain->codecs[i], *encoded,
            .capacity = get_max_output_bytes(&chain->codecs[i], encoded->size), .error = error};
        call.output = ht_codec_buffer_reserve(&context->stages[i % 2], call.capacity);
        if (!call.output || ht_codec_table[call.codec->kind].encode(&call))
            return ht_get_status(error) ? ht_get_status(error) : ht_fail_out_of_memory(error);
        *encoded = (struct ht_bytes){call.output, call.size};
    }
    return HT_OK;
}

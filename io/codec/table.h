/* The table of codecs, and the interface that each implements. No decoder trusts its input. */
#ifndef HT_IO_CODEC_TABLE_H
#define HT_IO_CODEC_TABLE_H

#include "io/codec/context.h"

/* The arguments of one codec for one chunk. */
struct ht_codec_call {
    struct ht_codec_context *context;
    const struct ht_codec_spec *codec;
    struct ht_bytes input;
    uint8_t *output;
    size_t capacity; /* of `output`; for an encoder, at least its largest result */
    size_t size;     /* result: the bytes written or, if known, the capacity that was required */
    const struct ht_error *error; /* may be nullptr; an encoder may stop once it holds a status */
};

/* Returns nullptr or an error message. */
typedef const char *ht_codec_function(struct ht_codec_call *call);

/* Messages that callers may compare by address. */
extern const char ht_chunk_too_large[], ht_chunk_too_small[], ht_chunk_no_memory[];

/* The first member of a file format's own decoder. */
struct ht_external_codec {
    ht_codec_function *decode;
};

struct ht_codec_info {
    const char *name;
    ht_codec_function *decode, *encode; /* `encode` may be nullptr */
    double decode_byte_seconds;
    int temporary_buffer_count; /* chunk-sized buffers that `decode` uses internally */
};

extern const struct ht_codec_info ht_codec_table[HT_CODEC_EXTERNAL + 1];

ht_codec_function ht_decode_identity, ht_decode_zlib, ht_decode_zstd, ht_decode_lz4,
    ht_decode_blosc, ht_decode_lzf, ht_decode_shuffle, ht_decode_bitshuffle, ht_decode_fletcher32,
    ht_decode_szip, ht_decode_nbit, ht_decode_scale_offset;
ht_codec_function ht_decode_gzip, ht_encode_gzip, ht_decode_lz4_block, ht_decode_checksum,
    ht_encode_blosc;
ht_codec_function ht_encode_zlib, ht_encode_zstd, ht_encode_lz4, ht_encode_shuffle;

/* Exceeds the bounds that libdeflate, zstd and LZ4 state, plus the framing. */
static inline size_t ht_get_max_compressed_bytes(size_t bytes)
{
    return bytes + bytes / 128 + 256;
}

/* False for n-bit parameters that describe records or arrays, which have no decoder here. */
bool ht_is_nbit_numeric(const struct ht_codec_spec *codec);

#endif

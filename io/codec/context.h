/* The members of a codec context, for the implementations of codecs. */
#ifndef HT_IO_CODEC_CONTEXT_H
#define HT_IO_CODEC_CONTEXT_H

#include <libdeflate.h>
#include <zstd.h>

#include "io/codec/codec.h"

struct ht_codec_buffer {
    uint8_t *data;
    size_t capacity;
};

/* A zeroed context is valid. Each member is allocated on first use. */
struct ht_codec_context {
    struct ht_codec_pool *pool; /* nullptr outside any pool */
    struct ht_codec_context *next_idle;
    struct ht_parallel_for parallel_for; /* zeroed for serial decoding */
    struct ht_codec_buffer scratch;
    struct ht_codec_buffer stages[2]; /* alternating outputs of the codecs of a chain */
    struct ht_codec_buffer block;     /* temporary storage within one codec */
    struct libdeflate_decompressor *zlib_decoder;
    struct libdeflate_compressor *zlib_encoder;
    int zlib_level;
    struct ht_codec_buffer isal_encoder;
    ZSTD_DCtx *zstd_decoder;
    ZSTD_CCtx *zstd_encoder;
};

/* Returns the buffer's memory, with undefined contents, or nullptr if it cannot grow. */
uint8_t *ht_codec_buffer_reserve(struct ht_codec_buffer *buffer, size_t bytes);

/* Frees the members of a context that is outside any pool. */
void ht_codec_context_clear(struct ht_codec_context *context);

#endif

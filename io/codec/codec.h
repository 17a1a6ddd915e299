/* Codec chains: the bytes of a chunk to and from their stored form, on any number of threads. */
#ifndef HT_IO_CODEC_CODEC_H
#define HT_IO_CODEC_CODEC_H

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

#include "io/codec/parallel_for.h"
#include "kernels/core/status.h"

struct ht_bytes {
    const void *data;
    size_t size;
};

/* ---- Contexts ---- */

/* Buffers and library state, used by one task at a time. */
struct ht_codec_context;

/* Reuses contexts, so that their count is the peak number of concurrent tasks. */
struct ht_codec_pool;

struct ht_codec_pool *ht_codec_pool_create(void);    /* nullptr without memory */
void ht_codec_pool_free(struct ht_codec_pool *pool); /* accepts nullptr */

/* Frees the memory of every context. None may be acquired, here or in ht_codec_pool_free. */
void ht_codec_pool_clear(struct ht_codec_pool *pool);

/* Returns nullptr without memory. */
struct ht_codec_context *ht_codec_pool_acquire(struct ht_codec_pool *pool);
void ht_codec_context_release(struct ht_codec_context *context); /* accepts nullptr */

/* Returns a buffer that no codec uses, with undefined contents, or nullptr without memory. */
void *ht_codec_context_reserve_scratch(struct ht_codec_context *context, size_t bytes);

/* Lets the context decode one large chunk on several threads. */
void ht_codec_context_set_parallel_for(struct ht_codec_context *context,
                                       struct ht_parallel_for parallel_for);

/* ---- Chains ---- */

/* Up to HT_CODEC_SCALE_OFFSET, the stream formats and parameters are those of the HDF5 filters of
 * the same names. Shards and checkpoints store digests of these values. */
enum ht_codec_kind {
    HT_CODEC_ZLIB, /* parameter 0: the level, 0 to 9 */
    HT_CODEC_ZSTD, /* parameter 0: the level, 1 to 22; 1: whether noise may get a lower one */
    HT_CODEC_LZ4,
    HT_CODEC_BLOSC, /* to encode, the parameters of enum ht_blosc_parameter */
    HT_CODEC_LZF,
    HT_CODEC_SHUFFLE, /* parameter 0: the element size */
    HT_CODEC_BITSHUFFLE,
    HT_CODEC_FLETCHER32,
    HT_CODEC_SZIP,
    HT_CODEC_NBIT,
    HT_CODEC_SCALE_OFFSET,
    HT_CODEC_LZW, /* these two are TIFF's; see io/codec/tiff_codecs.h */
    HT_CODEC_PREDICTOR,
    HT_CODEC_GZIP,      /* as HT_CODEC_ZLIB, in the container of RFC 1952 */
    HT_CODEC_LZ4_BLOCK, /* a little-endian size of 4 bytes, and one block */
    HT_CODEC_CHECKSUM,  /* parameter 0: an ht_checksum_kind; 1: whether it precedes the data */
    HT_CODEC_EXTERNAL /* supplied by the file format; last, so it also counts the built-in kinds */
};

enum ht_checksum_kind { HT_CRC32C, HT_CRC32, HT_ADLER32 };

/* The compressor and the shuffle have the numbers of blosc.h. */
enum ht_blosc_parameter {
    HT_BLOSC_LEVEL,
    HT_BLOSC_IS_DEFAULT_LEVEL,
    HT_BLOSC_COMPRESSOR,
    HT_BLOSC_SHUFFLE,
    HT_BLOSC_ELEMENT_BYTES
};

enum { HT_MAX_CODECS = 32, HT_MAX_CODEC_PARAMETERS = 10 };

struct ht_codec_spec {
    enum ht_codec_kind kind;
    unsigned parameters[HT_MAX_CODEC_PARAMETERS];
    struct ht_external_codec *external; /* for HT_CODEC_EXTERNAL; nullptr if there is no decoder */
};

/* Codecs in encoding order. A zeroed chain stores bytes unchanged. */
struct ht_codec_chain {
    int count;
    struct ht_codec_spec codecs[HT_MAX_CODECS];
};

const char *
ht_codec_get_name(enum ht_codec_kind kind); /* nullptr for a variant, or HT_CODEC_EXTERNAL */
json_t *ht_list_codec_names(void);          /* of the built-in kinds */

/* ---- Decoding ---- */

bool ht_codec_chain_can_decode(const struct ht_codec_chain *chain);

/* The number of chunk-sized buffers that decoding needs: the input counts, the output does not. */
int ht_codec_chain_count_decoder_buffers(const struct ht_codec_chain *chain);

/* Per decoded byte, on one core. */
double ht_codec_chain_estimate_decode_seconds(const struct ht_codec_chain *chain);

/* The maximum size of a valid chunk of `decoded_bytes` at any stage of any chain. */
size_t ht_get_max_stored_bytes(size_t decoded_bytes);

/* Applies the decoder of each codec whose bit in `skipped_codecs` is clear. The result must be
 * exactly `decoded_bytes` long. Returns nullptr or an error message; any input is safe. */
const char *ht_codec_chain_decode(struct ht_codec_context *context,
                                  const struct ht_codec_chain *chain, uint32_t skipped_codecs,
                                  struct ht_bytes encoded, void *decoded, size_t decoded_bytes);

/* The same for a result of unknown size, up to `*decoded_bytes`, which receives that size. */
const char *ht_codec_chain_decode_unsized(struct ht_codec_context *context,
                                          const struct ht_codec_chain *chain,
                                          uint32_t skipped_codecs, struct ht_bytes encoded,
                                          void *decoded, size_t *decoded_bytes);

uint32_t ht_compute_crc32c(const void *data, size_t bytes);

/* ---- Encoding, for chains whose codecs all have encoders ---- */

/* Returns a chain of a shuffle and `compressor`. LZ4 ignores `level`. */
struct ht_codec_chain ht_codec_chain_create_compressor(enum ht_codec_kind compressor, int level,
                                                       size_t element_bytes);

size_t ht_codec_chain_get_max_encoded_bytes(const struct ht_codec_chain *chain,
                                            size_t decoded_bytes);

/* The memory of a context that encodes chunks of this size, with one chunk of scratch. */
size_t ht_codec_chain_get_encoder_bytes(const struct ht_codec_chain *chain, size_t chunk_bytes);

/* Per decoded byte, on one core. */
double ht_codec_chain_estimate_encode_seconds(const struct ht_codec_chain *chain);

/* Applies every codec, deterministically. `encoded` is valid until the context's next use. */
int ht_codec_chain_encode(struct ht_codec_context *context, const struct ht_codec_chain *chain,
                          struct ht_bytes decoded, struct ht_bytes *encoded,
                          struct ht_error *error);

#endif

/* The zstd codec: one frame for each chunk. */
#include <zstd_errors.h>

#include "io/codec/table.h"

/* The input between two checks for a stop: about 0.1 s at level 22. */
enum { STEP_BYTES = 256 << 10, SAMPLE_BYTES = 8 << 10 };

/* Data that level 1 cannot compress below this share of its size is mostly noise. */
static constexpr double noise_ratio = 0.65;

/* With this parameter zstd reads its input in place, and its output does not depend on the steps.
 * Before 1.5.4 it allows only one step. */
#define ZSTD_STABLE_INPUT ZSTD_c_experimentalParam9

const char *ht_decode_zstd(struct ht_codec_call *call)
{
    struct ht_codec_context *context = call->context;
    if (!context->zstd_decoder)
        context->zstd_decoder = ZSTD_createDCtx();
    if (!context->zstd_decoder)
        return ht_chunk_no_memory;
    const size_t result = ZSTD_decompressDCtx(context->zstd_decoder, call->output, call->capacity,
                                              call->input.data, call->input.size);
    if (ZSTD_getErrorCode(result) == ZSTD_error_dstSize_tooSmall) {
        const uint64_t size = ZSTD_getFrameContentSize(call->input.data, call->input.size);
        call->size = size < ZSTD_CONTENTSIZE_ERROR ? size : 0;
        return ht_chunk_too_large;
    }
    call->size = result;
    return ZSTD_isError(result) ? "its zstd data is corrupt" : nullptr;
}

static ZSTD_CCtx *start_frame(struct ht_codec_context *context, int level, size_t bytes)
{
    if (!context->zstd_encoder)
        context->zstd_encoder = ZSTD_createCCtx();
    if (!context->zstd_encoder)
        return nullptr;
    ZSTD_CCtx_reset(context->zstd_encoder, ZSTD_reset_session_only);
    ZSTD_CCtx_setPledgedSrcSize(context->zstd_encoder, bytes);
    ZSTD_CCtx_setParameter(context->zstd_encoder, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(context->zstd_encoder, ZSTD_STABLE_INPUT, 1);
    /* Without a checksum, damaged incompressible data would decode to other values silently. */
    ZSTD_CCtx_setParameter(context->zstd_encoder, ZSTD_c_checksumFlag, 1);
    return context->zstd_encoder;
}

/* In noise a higher level takes up to five times as long, and saves about 1%. Samples at one and
 * three quarters must both be noise. */
static int choose_level(struct ht_codec_call *call)
{
    const int level = (int)call->codec->parameters[0];
    ZSTD_CCtx *encoder = start_frame(call->context, level, 0);
    bool is_noise =
        encoder && call->codec->parameters[1] && level > 1 && call->input.size >= 4 * SAMPLE_BYTES;
    for (size_t quarter = 1; is_noise && quarter < 4; quarter += 2) {
        const char *sample = (const char *)call->input.data + call->input.size / 4 * quarter;
        const size_t bytes =
            ZSTD_compressCCtx(encoder, call->output, call->capacity, sample, SAMPLE_BYTES, 1);
        is_noise = (double)bytes > noise_ratio * SAMPLE_BYTES;
    }
    return is_noise ? 1 : level;
}

const char *ht_encode_zstd(struct ht_codec_call *call)
{
    const size_t total_bytes = call->input.size;
    const size_t step_bytes = ZSTD_versionNumber() >= 10504 ? STEP_BYTES : total_bytes;
    ZSTD_CCtx *encoder = start_frame(call->context, choose_level(call), total_bytes);
    ZSTD_inBuffer input = {call->input.data, 0, 0};
    ZSTD_outBuffer output = {call->output, call->capacity, 0};
    if (!encoder)
        return ht_chunk_no_memory;
    while (!call->error || ht_get_status(call->error) == HT_OK) {
        const bool is_last = total_bytes - input.size <= step_bytes;
        input.size = is_last ? total_bytes : input.size + step_bytes;
        const size_t unflushed_bytes =
            ZSTD_compressStream2(encoder, &output, &input, is_last ? ZSTD_e_end : ZSTD_e_continue);
        call->size = output.pos;
        if (is_last || ZSTD_isError(unflushed_bytes))
            return unflushed_bytes == 0 ? nullptr : ht_chunk_no_memory;
    }
    return "its encoding was stopped";
}

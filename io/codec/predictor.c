/* TIFF's predictors, which restart on each row. Predictor 2 subtracts neighbouring elements as
 * wrapping integers. Predictor 3 splits a row into byte planes, most significant first, and
 * subtracts neighbouring bytes. */
#include "io/codec/bytes.h"
#include "io/codec/tiff_codecs.h"

#ifdef __x86_64__
#define CLONED __attribute__((target_clones("avx2", "default")))
#else
#define CLONED
#endif

typedef uint8_t byte_vector __attribute__((vector_size(16)));

/* Moves each byte `n` positions up, and inserts zeros. */
#define SHIFT_BYTES(vector, n)                                                                    \
    __builtin_shufflevector((byte_vector){}, (byte_vector)(vector), 16 - (n), 17 - (n), 18 - (n), \
                            19 - (n), 20 - (n), 21 - (n), 22 - (n), 23 - (n), 24 - (n), 25 - (n), \
                            26 - (n), 27 - (n), 28 - (n), 29 - (n), 30 - (n), 31 - (n))

/* With a stride of 1, sums are computed 16 bytes at a time, in a logarithmic number of steps. */
#define DEFINE_DIFFERENCES(bits)                                                               \
    CLONED static void accumulate_##bits(void *output, const void *input, size_t count,        \
                                         size_t stride)                                        \
    {                                                                                          \
        typedef uint##bits##_t vector __attribute__((vector_size(16), aligned(1), may_alias)); \
        constexpr size_t lane_count = 128 / (bits);                                            \
        uint##bits##_t *to = output;                                                           \
        const uint##bits##_t *from = input;                                                    \
        size_t i = 0;                                                                          \
        for (vector carry = {}; stride == 1 && i + lane_count <= count; i += lane_count) {     \
            vector sums = *(const vector *)(from + i);                                         \
            sums += lane_count > 8 ? (vector)SHIFT_BYTES(sums, 1) : (vector){};                \
            sums += lane_count > 4 ? (vector)SHIFT_BYTES(sums, 2) : (vector){};                \
            sums += lane_count > 2 ? (vector)SHIFT_BYTES(sums, 4) : (vector){};                \
            sums += (vector)SHIFT_BYTES(sums, 8);                                              \
            *(vector *)(to + i) = sums + carry;                                                \
            carry += sums[lane_count - 1];                                                     \
        }                                                                                      \
        for (; i < count; i++)                                                                 \
            to[i] = from[i] + (i < stride ? 0 : to[i - stride]);                               \
    }                                                                                          \
    CLONED static void subtract_##bits(void *output, const void *input, size_t count,          \
                                       size_t stride)                                          \
    {                                                                                          \
        uint##bits##_t *restrict to = output;                                                  \
        const uint##bits##_t *restrict from = input;                                           \
        memcpy(to, from, stride * sizeof *to);                                                 \
        _Pragma("omp simd") for (size_t i = stride; i < count; i++) to[i] =                    \
            from[i] - from[i - stride];                                                        \
    }
DEFINE_DIFFERENCES(8)
DEFINE_DIFFERENCES(16)
DEFINE_DIFFERENCES(32)
DEFINE_DIFFERENCES(64)

HT_INLINE void move_plane_bytes(uint8_t *restrict to, const uint8_t *restrict from, size_t count,
                                bool is_splitting, size_t width)
{
#pragma omp simd
    for (size_t element = 0; element < count; element++)
#pragma GCC unroll 8
        for (size_t byte = 0; byte < width; byte++) {
            const size_t planar = (width - 1 - byte) * count + element;
            const size_t packed = element * width + byte;
            to[is_splitting ? planar : packed] = from[is_splitting ? packed : planar];
        }
}

CLONED static void split_planes(uint8_t *to, const uint8_t *from, size_t count, size_t width)
{
    HT_FOR_WIDTH(width, move_plane_bytes, to, from, count, true);
}

CLONED static void merge_planes(uint8_t *to, const uint8_t *from, size_t count, size_t width)
{
    HT_FOR_WIDTH(width, move_plane_bytes, to, from, count, false);
}

static const char *apply_predictor(struct ht_codec_call *call, bool is_encoding)
{
    static typeof(accumulate_8) *const functions[2][4] = {
        {accumulate_8, accumulate_16, accumulate_32, accumulate_64},
        {subtract_8, subtract_16, subtract_32, subtract_64}};
    const unsigned *parameters = call->codec->parameters;
    const size_t width = parameters[1], count = parameters[2], stride = parameters[3];
    const size_t row_bytes = width * count;
    const bool has_odd_integers = parameters[0] == 2 && (width & (width - 1));
    if (width == 0 || width > 8 || has_odd_integers || stride == 0 || stride > count)
        return "its predictor has invalid parameters";
    call->size = call->input.size;
    if (call->size > call->capacity)
        return ht_chunk_too_large;
    if (call->size % row_bytes)
        return ht_chunk_too_small;
    uint8_t *planes = ht_codec_buffer_reserve(&call->context->block, row_bytes);
    if (!planes)
        return ht_chunk_no_memory;
    for (size_t offset = 0; offset < call->size; offset += row_bytes) {
        const uint8_t *from = (const uint8_t *)call->input.data + offset;
        uint8_t *to = call->output + offset;
        if (parameters[0] == 2) {
            functions[is_encoding][__builtin_ctzl(width)](to, from, count, stride);
        } else if (is_encoding) {
            split_planes(planes, from, count, width);
            subtract_8(to, planes, row_bytes, stride);
        } else {
            accumulate_8(planes, from, row_bytes, stride);
            merge_planes(to, planes, count, width);
        }
    }
    return nullptr;
}

const char *ht_decode_predictor(struct ht_codec_call *call)
{
    return apply_predictor(call, false);
}

const char *ht_encode_predictor(struct ht_codec_call *call)
{
    return apply_predictor(call, true);
}

/* The n-bit and scale-offset codecs. Both store each element as a bit field of fixed width, packed
 * without gaps, most significant bit first. */
#include <endian.h>
#include <math.h>
#include <string.h>

#include "io/codec/bytes.h"
#include "io/codec/table.h"

enum { RUN_ELEMENTS = 512 }; /* a multiple of 8, so that each run starts on a byte boundary */

struct field_format {
    size_t element_count, element_bytes;
    unsigned bits;
    bool is_big_endian; /* of the decoded elements */
    /* Replaces a run of fields by the bit patterns of their elements. */
    void (*convert_run)(const void *context, uint64_t *run, size_t count);
    const void *context;
};

static void unpack_fields(const uint8_t *input, unsigned bits, uint64_t *run, size_t count)
{
    uint8_t padded[(RUN_ELEMENTS + 2) * sizeof(uint64_t)];
    const size_t bytes = (count * bits + 7) / 8;
    memset(mempcpy(padded, input, bytes), 0, 2 * sizeof(uint64_t));
    for (size_t i = 0, bit = 0; i < count; i++, bit += bits) {
        uint64_t word;
        memcpy(&word, padded + bit / 8, sizeof word);
        word = be64toh(word) << bit % 8;
        if (bits > 56)
            word |= padded[bit / 8 + 8] >> (8 - bit % 8);
        run[i] = bits ? word >> (64 - bits) : 0;
    }
}

HT_INLINE void store_elements(uint8_t *output, const uint64_t *run, size_t count,
                              bool is_big_endian, size_t width)
{
    for (size_t i = 0; i < count; i++) {
        const uint64_t word = is_big_endian ? htobe64(run[i] << (64 - 8 * width)) : htole64(run[i]);
        memcpy(output + i * width, &word, width);
    }
}

static const char *decode_fields(struct ht_codec_call *call, const struct field_format *format,
                                 size_t header_bytes)
{
    call->size = format->element_count * format->element_bytes;
    if (call->size > call->capacity)
        return ht_chunk_too_large;
    if (call->input.size < header_bytes + (format->element_count * format->bits + 7) / 8)
        return ht_chunk_too_small;
    const uint8_t *input = (const uint8_t *)call->input.data + header_bytes;
    for (size_t first = 0; first < format->element_count; first += RUN_ELEMENTS) {
        uint64_t run[RUN_ELEMENTS];
        const size_t count = ht_min_size(RUN_ELEMENTS, format->element_count - first);
        unpack_fields(input + first / 8 * format->bits, format->bits, run, count);
        format->convert_run(format->context, run, count);
        HT_FOR_WIDTH(format->element_bytes, store_elements,
                     call->output + first * format->element_bytes, run, count,
                     format->is_big_endian);
    }
    return nullptr;
}

/* ---- N-bit: a field holds the significant bits of the element's type ---- */

/* Indices of the parameters. */
enum { NBIT_BYPASS = 1, NBIT_COUNT, NBIT_CLASS, NBIT_BYTES, NBIT_ORDER, NBIT_BITS, NBIT_OFFSET };

bool ht_is_nbit_numeric(const struct ht_codec_spec *codec)
{
    enum { ATOMIC_CLASS = 1 };
    const unsigned *parameters = codec->parameters;
    return parameters[NBIT_BYPASS] ||
           (parameters[NBIT_CLASS] == ATOMIC_CLASS && parameters[NBIT_BYTES] <= 8);
}

static void shift_fields(const void *offset, uint64_t *run, size_t count)
{
    const unsigned distance = *(const unsigned *)offset;
    for (size_t i = 0; i < count; i++)
        run[i] <<= distance;
}

const char *ht_decode_nbit(struct ht_codec_call *call)
{
    const unsigned *parameters = call->codec->parameters, bits = parameters[NBIT_BITS];
    if (parameters[NBIT_BYPASS])
        return ht_decode_identity(call);
    if (!ht_is_nbit_numeric(call->codec) || bits == 0 ||
        (uint64_t)bits + parameters[NBIT_OFFSET] > 8 * parameters[NBIT_BYTES])
        return "its n-bit parameters are corrupt";
    const struct field_format format = {
        parameters[NBIT_COUNT], parameters[NBIT_BYTES], bits,
        parameters[NBIT_ORDER], shift_fields,           &parameters[NBIT_OFFSET]};
    return decode_fields(call, &format, 0);
}

/* ---- Scale-offset: a field is the element minus the chunk's minimum, scaled for floats ---- */

/* Indices of the parameters. */
enum { METHOD, FACTOR, ELEMENT_COUNT, IS_FLOAT, ELEMENT_BYTES, IS_SIGNED, ORDER, HAS_FILL, FILL };
enum { DECIMAL_METHOD = 0, INTEGER_METHOD = 2 };
/* The header holds the field width in 4 bytes, the size of the minimum in 1, and the minimum. */
enum { SCALED_HEADER_BYTES = 21 };

struct scaling {
    uint64_t minimum, fill; /* bit patterns of elements */
    bool has_fill;
    uint64_t fill_field;
    int decimal_digits;
};

static void add_minimum(const void *context, uint64_t *run, size_t count)
{
    const struct scaling scaling = *(const struct scaling *)context;
    for (size_t i = 0; i < count; i++)
        run[i] = scaling.has_fill && run[i] == scaling.fill_field ? scaling.fill
                                                                  : run[i] + scaling.minimum;
}

/* These round after each operation exactly as libhdf5 does. */
#define DEFINE_UNSCALE(real, width, power)                                                       \
    static void unscale_##real(const void *context, uint64_t *run, size_t count)                 \
    {                                                                                            \
        union element {                                                                          \
            uint##width##_t bits;                                                                \
            real value;                                                                          \
        };                                                                                       \
        const struct scaling scaling = *(const struct scaling *)context;                         \
        const real minimum = (union element){scaling.minimum}.value;                             \
        const real divisor = power(10, scaling.decimal_digits);                                  \
        for (size_t i = 0; i < count; i++) {                                                     \
            const union element result = {.value =                                               \
                                              (real)(int##width##_t)run[i] / divisor + minimum}; \
            run[i] =                                                                             \
                scaling.has_fill && run[i] == scaling.fill_field ? scaling.fill : result.bits;   \
        }                                                                                        \
    }
DEFINE_UNSCALE(float, 32, powf)
DEFINE_UNSCALE(double, 64, pow)

/* Elements that need their full width are stored unscaled and little-endian. */
static const char *decode_full_width(struct ht_codec_call *call, const struct field_format *format)
{
    const size_t bytes = format->element_count * format->element_bytes;
    if (call->input.size < SCALED_HEADER_BYTES + bytes)
        return ht_chunk_too_small;
    call->input = (struct ht_bytes){(const uint8_t *)call->input.data + SCALED_HEADER_BYTES, bytes};
    const char *message = ht_decode_identity(call);
    if (!message && format->is_big_endian)
        ht_swap_bytes(call->output, bytes, format->element_bytes);
    return message;
}

static bool is_scaling_supported(const unsigned *parameters)
{
    const unsigned bytes = parameters[ELEMENT_BYTES];
    if (parameters[IS_FLOAT])
        return parameters[METHOD] == DECIMAL_METHOD && (bytes == 4 || bytes == 8);
    return parameters[METHOD] == INTEGER_METHOD && __builtin_popcount(bytes) == 1 && bytes <= 8;
}

const char *ht_decode_scale_offset(struct ht_codec_call *call)
{
    const unsigned *parameters = call->codec->parameters;
    const unsigned element_bits = 8 * parameters[ELEMENT_BYTES];
    const uint8_t *header = call->input.data;
    if (!is_scaling_supported(parameters))
        return "its scale-offset parameters are corrupt";
    if (!parameters[IS_FLOAT] && parameters[FACTOR] == element_bits)
        return ht_decode_identity(call);
    if (call->input.size < SCALED_HEADER_BYTES || ht_load_little_endian(header, 4) > element_bits)
        return "its scale-offset data is corrupt";
    struct field_format format = {.element_count = parameters[ELEMENT_COUNT],
                                  .element_bytes = parameters[ELEMENT_BYTES],
                                  .bits = (unsigned)ht_load_little_endian(header, 4),
                                  .is_big_endian = parameters[ORDER],
                                  .convert_run = add_minimum};
    if (format.bits == element_bits)
        return decode_full_width(call, &format);
    if (parameters[IS_FLOAT])
        format.convert_run = element_bits == 32 ? unscale_float : unscale_double;
    const struct scaling scaling = {ht_load_little_endian(header + 5, ht_min_size(header[4], 8)),
                                    parameters[FILL] | (uint64_t)parameters[FILL + 1] << 32,
                                    parameters[HAS_FILL], ((uint64_t)1 << format.bits) - 1,
                                    (int)parameters[FACTOR]};
    format.context = &scaling;
    return decode_fields(call, &format, SCALED_HEADER_BYTES);
}

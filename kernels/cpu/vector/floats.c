/* Fast paths for conversions between float32 and the dtypes that it represents exactly. The general
 * loops of convert.c go through double, and take several times as long. */
#include "kernels/common/convert.h"
#include "kernels/cpu/vector/simd.h"

#define VECTOR_OF(dtype) \
    dtype __attribute__((vector_size(LANES * sizeof(dtype)), aligned(1), may_alias))
typedef VECTOR_OF(uint8_t) vbytes;
typedef VECTOR_OF(uint16_t) vwords;
typedef VECTOR_OF(double) vdoubles;

/* GCC widens and narrows its own vector types in several steps. */
#if NATIVE_BYTES == 64
#define WIDEN_BYTES(kind, from) INTRINSIC(kind##8_epi32)(_mm_loadu_si128(from))
#define LOAD_WORDS(from) _mm256_loadu_si256(from)
#elif NATIVE_BYTES == 32
#define WIDEN_BYTES(kind, from) INTRINSIC(kind##8_epi32)(_mm_loadl_epi64(from))
#define LOAD_WORDS(from) _mm_loadu_si128(from)
#endif

HT_INLINE velement load_as_floats(enum ht_dtype dtype, const void *from)
{
    if (dtype == HT_F32)
        return load_vector(from);
#ifdef INTRINSIC
    if (dtype == HT_F16)
        return INTRINSIC(cvtph_ps)(LOAD_WORDS(from));
    return INTRINSIC(cvtepi32_ps)(dtype == HT_U8    ? WIDEN_BYTES(cvtepu, from)
                                  : dtype == HT_I8  ? WIDEN_BYTES(cvtepi, from)
                                  : dtype == HT_U16 ? INTRINSIC(cvtepu16_epi32)(LOAD_WORDS(from))
                                                    : INTRINSIC(cvtepi16_epi32)(LOAD_WORDS(from)));
#else
    velement elements;
    for (int i = 0; i < LANES; i++)
        elements[i] = (float)ht_load_value(dtype, from, i).real;
    return elements;
#endif
}

HT_INLINE void store_halves(void *to, velement elements)
{
#ifdef INTRINSIC
    *(vwords *)to =
        (vwords)INTRINSIC(cvtps_ph)(canonicalize_nans(elements), _MM_FROUND_TO_NEAREST_INT);
#else
    for (int i = 0; i < LANES; i++)
        ht_store_value(HT_F16, ht_make_real_value(elements[i]), to, i);
#endif
}

HT_INLINE void store_integers(enum ht_dtype dtype, void *to, vkey integers)
{
    if (ht_dtype_get_size(dtype) == 2)
        *(vwords *)to = __builtin_convertvector(integers, vwords);
    else
        *(vbytes *)to = __builtin_convertvector(__builtin_convertvector(integers, vwords), vbytes);
}

/* The common fields of a value encoding, copied so that they stay in registers. */
struct parameters {
    velement nodata, lowest, highest;
    double scale, offset;
    bool has_nodata, has_range, is_packed;
};

HT_INLINE velement decode_vector(enum ht_dtype from, struct parameters parameters, const void *in)
{
    const velement stored = load_as_floats(from, in);
    velement elements = stored;
    if (parameters.is_packed)
        elements = __builtin_convertvector(
            __builtin_convertvector(stored, vdoubles) * parameters.scale + parameters.offset,
            velement);
    if (parameters.has_nodata)
        elements = NAN_WHERE(stored, EQ_UQ, parameters.nodata, elements);
    if (parameters.has_range)
        elements = NAN_WHERE(stored, NLE_UQ, parameters.highest,
                             NAN_WHERE(stored, NGE_UQ, parameters.lowest, elements));
    return parameters.is_packed || !ht_dtype_is_integer(from) ? canonicalize_nans(elements)
                                                              : elements;
}

HT_INLINE bool decode_batch(enum ht_dtype from, struct ht_conversion_batch batch)
{
    const struct ht_value_encoding *encoding = &batch.conversion->from;
    const struct parameters parameters = {splat_element((float)encoding->nodata_values[0].real),
                                          splat_element((float)encoding->valid_min.real),
                                          splat_element((float)encoding->valid_max.real),
                                          encoding->scale,
                                          encoding->offset,
                                          encoding->nodata_count > 0,
                                          encoding->has_range,
                                          encoding->packed};
    const char *in = batch.in;
    float *out = batch.out;
    const size_t last = (size_t)batch.count - LANES, bytes = ht_dtype_get_size(from);
    store_vector(out, decode_vector(from, parameters, in));
    for (size_t i = (size_t)count_to_alignment(out); i < last; i += LANES)
        store_vector(out + i, decode_vector(from, parameters, in + i * bytes));
    store_vector(out + last, decode_vector(from, parameters, in + last * bytes));
    return true;
}

/* Adding this rounds a float to an integer, which is then in the low bits of the mantissa. */
static const float rounding_bias = 0x1.8p23F;

/* Returns false if a valid element collides with the fill value; the general loop handles that. */
HT_INLINE bool encode_integers(enum ht_dtype to, struct ht_conversion_batch batch)
{
    const bool has_fill = batch.conversion->has_fill;
    const vkey lowest =
        (vkey)splat_element(rounding_bias + (float)ht_get_integer_limit(to, false).real);
    const vkey highest =
        (vkey)splat_element(rounding_bias + (float)ht_get_integer_limit(to, true).real);
    const vkey fill =
        (vkey)splat_element(rounding_bias + (has_fill ? (float)batch.conversion->fill.real : 0));
    vkey clamped = {}, missing = {}, collisions = {};
    for (int i = 0; i < batch.count; i += LANES) {
        const velement elements = load_vector((const float *)batch.in + i);
        const vkey rounded = (vkey)(elements + rounding_bias);
        vkey integers = select_min(select_max(rounded, lowest), highest);
        if (REAL_FLAGS((velement)integers, NEQ_UQ, (velement)rounded) ||
            (has_fill && has_equal_lane(integers, fill))) {
            const vkey is_missing = find_nan_lanes(elements);
            clamped -= (integers != rounded) & ~is_missing;
            missing -= is_missing;
            collisions |= (integers == fill) & ~is_missing;
            integers = select_lanes(is_missing, fill, integers);
        }
        store_integers(to, (char *)batch.out + (size_t)i * ht_dtype_get_size(to), integers);
    }
    if (has_fill && has_set_lane(collisions))
        return false;
    if (has_set_lane(clamped | missing)) {
        batch.counters->clamped += sum_lanes(clamped);
        batch.counters->unmarked_missing += has_fill ? 0 : sum_lanes(missing);
    }
    return true;
}

HT_INLINE bool encode_batch(enum ht_dtype to, struct ht_conversion_batch batch)
{
    if (ht_dtype_is_integer(to))
        return encode_integers(to, batch);
    for (int i = 0; i < batch.count; i += LANES)
        store_halves((uint16_t *)batch.out + i, load_vector((const float *)batch.in + i));
    return true;
}

/* Calls `function` with `dtype` as a constant first argument; false for a wider dtype. */
#define WITH_NARROW_DTYPE(dtype, function, batch)  \
    ((dtype) == HT_U8    ? function(HT_U8, batch)  \
     : (dtype) == HT_I8  ? function(HT_I8, batch)  \
     : (dtype) == HT_U16 ? function(HT_U16, batch) \
     : (dtype) == HT_I16 ? function(HT_I16, batch) \
                         : (dtype) == HT_F16 && function(HT_F16, batch))

int HT_FOR_ISA(ht_convert_floats)(struct ht_conversion_batch batch)
{
    const struct ht_value_encoding *from = &batch.conversion->from;
    const enum ht_dtype to = batch.conversion->to;
    if (batch.count < LANES || from->nodata_count > 1)
        return 0;
    if (to == HT_F32) {
        const bool done = from->dtype == HT_F32
                              ? decode_batch(HT_F32, batch)
                              : WITH_NARROW_DTYPE(from->dtype, decode_batch, batch);
        return done ? batch.count : 0;
    }
    batch.count -= batch.count % LANES; /* overlapping vectors would be counted twice */
    const bool is_plain = from->dtype == HT_F32 && ht_value_encoding_is_identity(from);
    return is_plain && WITH_NARROW_DTYPE(to, encode_batch, batch) ? batch.count : 0;
}

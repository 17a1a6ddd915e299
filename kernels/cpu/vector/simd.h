/* Elements of HT_BITS bits and vectors of them: GCC's vector types, and the operations that those
 * lack. An `element` is floating-point at 32 and 64 bits, and an `element_key` is a signed
 * integer. */
#ifndef HT_KERNELS_CPU_VECTOR_SIMD_H
#define HT_KERNELS_CPU_VECTOR_SIMD_H

#include <math.h>
#include <string.h>

#include "kernels/core/shuffle.h"
#include "kernels/cpu/vector/kernels.h"

/* Tests define HT_EMULATED_VECTOR_BYTES to run the tile sizes of AVX-512 on any processor. Forced
 * inlining and unrolling of emulated vectors would take minutes to compile. */
#ifdef HT_EMULATED_VECTOR_BYTES
#define VECTOR_BYTES HT_EMULATED_VECTOR_BYTES
#undef HT_INLINE
#define HT_INLINE static __attribute__((noinline, unused))
#elif defined __AVX512F__
#include <immintrin.h>
#define VECTOR_BYTES 64
#define INTRINSIC(name) HT_JOIN(_mm512, name)
typedef __m512i native_integers;
typedef __m512 native_floats;
#elif defined __AVX2__
#include <immintrin.h>
#define VECTOR_BYTES 32
#define INTRINSIC(name) HT_JOIN(_mm256, name)
typedef __m256i native_integers;
typedef __m256 native_floats;
#else
#define VECTOR_BYTES 16
#endif

#ifdef INTRINSIC
#define NATIVE_BYTES VECTOR_BYTES
#else
#define NATIVE_BYTES 0
#endif

#if HT_BITS == 64
typedef double element;
typedef int64_t __attribute__((may_alias)) element_key;
typedef uint64_t element_bits;
#define KEY_SUFFIX epi64
#define REAL_SUFFIX pd
#define TYPED(name) name##_f64
#define MATH(name) name
#elif HT_BITS == 32
typedef float element;
typedef int32_t __attribute__((may_alias)) element_key;
typedef uint32_t element_bits;
#define KEY_SUFFIX epi32
#define REAL_SUFFIX ps
#define TYPED(name) name##_f32
#define MATH(name) name##f
#elif HT_BITS == 16
typedef int16_t element, element_key;
typedef uint16_t element_bits;
#define KEY_SUFFIX epi16
#else
typedef int8_t element, element_key;
typedef uint8_t element_bits;
#define KEY_SUFFIX epi8
#endif

#define ELEMENTS_ARE_REAL (HT_BITS >= 32)
#define KEY_MAX ((element_key)(INT64_MAX >> (64 - HT_BITS)))
#define KEY_MIN ((element_key)(-KEY_MAX - 1))

/* A loop with a small constant count, so that the arrays it indexes can live in registers. */
#ifdef HT_EMULATED_VECTOR_BYTES
#define unrolled_for for
#else
#define unrolled_for(...) _Pragma("GCC unroll 32") for (__VA_ARGS__)
#endif

enum {
    LANES = VECTOR_BYTES / sizeof(element),
    LINE_ELEMENTS = HT_CACHE_LINE_BYTES / sizeof(element)
};

typedef element velement __attribute__((vector_size(VECTOR_BYTES)));
typedef element_key vkey __attribute__((vector_size(VECTOR_BYTES)));
typedef velement __attribute__((aligned(1), may_alias)) unaligned_velement;

HT_INLINE velement load_vector(const void *from)
{
    return *(const unaligned_velement *)from;
}

HT_INLINE void store_vector(void *to, velement elements)
{
    *(unaligned_velement *)to = elements;
}

/* Returns the number of elements before the next aligned vector, from 1 to LANES. */
HT_INLINE int64_t count_to_alignment(const element *elements)
{
    return LANES - (int64_t)((uintptr_t)elements / sizeof(element) % LANES);
}

/* If `streams` is set, `to` must be aligned and the store is non-temporal. */
HT_INLINE void store_output(void *to, velement elements, bool streams)
{
#ifdef INTRINSIC
    if (streams) {
        INTRINSIC(stream_ps)(to, (native_floats)elements);
        return;
    }
#endif
    (void)streams;
    store_vector(to, elements);
}

/* Non-temporal stores are not ordered by the locks that pass a band to another thread. */
HT_INLINE void fence_streaming_stores(void)
{
#ifdef INTRINSIC
    _mm_sfence();
#endif
}

/* Prevents GCC from reloading the vector for each use, which is slow if it spans two cache
 * lines. */
HT_INLINE velement load_once(const void *from)
{
    velement elements = load_vector(from);
#ifdef INTRINSIC
    __asm__("" : "+v"(elements));
#endif
    return elements;
}

HT_INLINE vkey load_keys(const void *from)
{
    return (vkey)load_vector(from);
}

HT_INLINE void store_keys(void *to, vkey keys)
{
    store_vector(to, (velement)keys);
}

HT_INLINE velement splat_element(element value)
{
    return value - (velement){}; /* unlike a sum, this keeps -0 */
}

HT_INLINE element_key get_bits(element value)
{
    element_key bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Unlike splat_element, this preserves an integer whose bits are a signaling NaN. */
HT_INLINE velement splat_bits(element value)
{
    return (velement)((vkey){} + get_bits(value));
}

HT_INLINE vkey find_nan_lanes(velement elements)
{
    const velement same = elements;
    return (vkey)(elements != same);
}

/* Each lane of `mask` is all ones or all zeros, as comparisons give. */
HT_INLINE vkey select_lanes(vkey mask, vkey if_set, vkey if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

HT_INLINE bool has_set_lane(vkey mask)
{
#if NATIVE_BYTES == 64
    return _mm512_test_epi64_mask((__m512i)mask, (__m512i)mask) != 0;
#elif NATIVE_BYTES == 32
    return !_mm256_testz_si256((__m256i)mask, (__m256i)mask);
#else
    const uint64_t __attribute__((vector_size(VECTOR_BYTES))) words = (typeof(words))mask;
    uint64_t bits = 0;
    unrolled_for (int i = 0; i < VECTOR_BYTES / 8; i++)
        bits |= words[i];
    return bits != 0;
#endif
}

HT_INLINE bool has_equal_lane(vkey a, vkey b)
{
#if NATIVE_BYTES == 64
    return INTRINSIC(HT_JOIN(HT_JOIN(cmpeq, KEY_SUFFIX), mask))((__m512i)a, (__m512i)b) != 0;
#else
    return has_set_lane((vkey)(a == b));
#endif
}

/* Comparisons of real elements, named as in the intrinsics. REAL_FLAGS is non-zero if one holds in
 * some lane, and NAN_WHERE gives `elements` with NaN in those lanes. */
#if NATIVE_BYTES == 64
#define REAL_FLAGS(a, test, b) \
    INTRINSIC(HT_JOIN(HT_JOIN(cmp, REAL_SUFFIX), mask))(a, b, _CMP_##test)
#define NAN_WHERE(a, test, b, elements) \
    INTRINSIC(HT_JOIN(mask_mov, REAL_SUFFIX))(elements, REAL_FLAGS(a, test, b), splat_element(NAN))
#else
#if NATIVE_BYTES == 32
#define REAL_LANES(a, test, b) (vkey) INTRINSIC(HT_JOIN(cmp, REAL_SUFFIX))(a, b, _CMP_##test)
#define REAL_FLAGS(a, test, b) (unsigned)_mm256_movemask_ps((__m256)REAL_LANES(a, test, b))
#else
#define LANES_UNORD_Q(a, b) (find_nan_lanes(a) | find_nan_lanes(b))
#define LANES_EQ_UQ(a, b) ~((vkey)((a) < (b)) | (vkey)((a) > (b)))
#define LANES_NEQ_UQ(a, b) (vkey)((a) != (b))
#define LANES_NGE_UQ(a, b) ~(vkey)((a) >= (b))
#define LANES_NLE_UQ(a, b) ~(vkey)((a) <= (b))
#define REAL_LANES(a, test, b) LANES_##test(a, b)
#define REAL_FLAGS(a, test, b) (unsigned)has_set_lane(REAL_LANES(a, test, b))
#endif
#define NAN_WHERE(a, test, b, elements) \
    (velement) select_lanes(REAL_LANES(a, test, b), (vkey)splat_element(NAN), (vkey)(elements))
#endif

#if NATIVE_BYTES == 64 || (NATIVE_BYTES == 32 && HT_BITS < 64)
#define MIN_OR_MAX(name, comparison, a, b) \
    (vkey) INTRINSIC(HT_JOIN(name, KEY_SUFFIX))((native_integers)(a), (native_integers)(b))
#else
#define MIN_OR_MAX(name, comparison, a, b) select_lanes((vkey)((a)comparison(b)), a, b)
#endif

HT_INLINE vkey select_min(vkey a, vkey b)
{
    return MIN_OR_MAX(min, <, a, b);
}

HT_INLINE vkey select_max(vkey a, vkey b)
{
    return MIN_OR_MAX(max, >, a, b);
}

#if ELEMENTS_ARE_REAL
/* ht_canonicalize_nan of common/real.h. */
HT_INLINE velement canonicalize_nans(velement elements)
{
    return NAN_WHERE(elements, UNORD_Q, elements, elements);
}

#ifdef INTRINSIC
HT_INLINE velement multiply_add(velement a, velement b, velement addend)
{
    return INTRINSIC(HT_JOIN(fmadd, REAL_SUFFIX))(a, b, addend);
}
#else
/* Without an FMA instruction each lane calls libm, so inlining would only enlarge the code. */
#ifdef __FP_FAST_FMA
HT_INLINE
#else
static __attribute__((noinline, unused))
#endif
velement multiply_add(velement a, velement b, velement addend)
{
    for (int lane = 0; lane < LANES; lane++)
        addend[lane] = MATH(fma)(a[lane], b[lane], addend[lane]);
    return addend;
}
#endif
#endif

HT_INLINE int64_t sum_lanes(vkey counts)
{
    int64_t sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += counts[i];
    return sum;
}

/* Converts a value of the pass's dtype. A floating-point `element` holds an integer bit for bit. */
HT_INLINE element make_element(const struct ht_pass *pass, union ht_value value)
{
    if (HT_BITS == 64 || !ht_dtype_is_integer(pass->dtype))
        return (element)value.real;
    const element_key bits = (element_key)(int64_t)value.real;
    element carrier;
    memcpy(&carrier, &bits, sizeof carrier);
    return carrier;
}

/* Returns a row pitch for scratch. An odd number of cache lines avoids cache set conflicts. */
HT_INLINE int64_t choose_pitch(int64_t elements)
{
    return (ht_ceil_div(elements, LINE_ELEMENTS) | 1) * LINE_ELEMENTS;
}

#endif

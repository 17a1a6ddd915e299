/* The kernels of one instruction set. Sources in real/ and any/ are also compiled for each element
 * width (see scripts/make/cpu.mk), so their symbols have two suffixes, as in
 * ht_run_taps_avx2_32. */
#ifndef HT_KERNELS_CPU_VECTOR_KERNELS_H
#define HT_KERNELS_CPU_VECTOR_KERNELS_H

#include <assert.h>

#include "kernels/core/prefetch.h"
#include "kernels/cpu/context.h"

#ifndef HT_BITS
#define HT_BITS 32
#endif

#define HT_PASTE(a, b) a##_##b
#define HT_JOIN(a, b) HT_PASTE(a, b)
#define HT_FOR_ISA(name) HT_JOIN(name, HT_ISA)
#define HT_FOR_BITS(name, bits) HT_JOIN(HT_FOR_ISA(name), bits)
#define HT_FOR_WIDTH(name) HT_FOR_BITS(name, HT_BITS)

enum { HT_DEPTH_MULTIPLE = 16 };

/* One invocation of a pass. If `out` is nullptr, the kernel only computes `scratch_bytes`. */
struct ht_pass_call {
    const struct ht_pass *pass;
    int64_t cols;
    /* Elements per column of the pass: 1, or a multiple of HT_DEPTH_MULTIPLE in a reshaped array.
     * Reshaped views hold whole rows, and their regions, `cols` and strips count elements. */
    int64_t depth;
    size_t scratch_bytes;
    struct ht_cpu_context *context;
    const struct ht_array_view *in, *out;
    /* These two are set only if the call writes the final values of the band's output. */
    struct ht_statistics_accumulator *statistics;
    bool streams_output;
    /* Column 0 of a row has the index `first_index + frame * frame_index_step + row *
     * row_index_step` in the output array. */
    int64_t first_index, frame_index_step, row_index_step;
};

/* Under AddressSanitizer a poisoned gap follows each allocation from scratch. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { HT_RED_ZONE_BYTES = 2 * HT_CACHE_LINE_BYTES };
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
enum { HT_RED_ZONE_BYTES = 0 };
#endif

/* Returns scratch aligned to a cache line, or nullptr if the call only measures. */
HT_INLINE void *ht_allocate_scratch(struct ht_pass_call *call, int64_t count, size_t item_bytes)
{
    const size_t start = call->scratch_bytes;
    const size_t bytes = (size_t)ht_round_up(count * (int64_t)item_bytes, HT_CACHE_LINE_BYTES);
    call->scratch_bytes += bytes + HT_RED_ZONE_BYTES;
    if (!call->out)
        return nullptr;
    assert(call->scratch_bytes <= call->context->scratch_bytes);
    char *memory = call->context->scratch + start;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    ASAN_POISON_MEMORY_REGION(memory + bytes, HT_RED_ZONE_BYTES);
    return memory;
}

/* Element i of panel p is `original[p * stride + i]`, and `interleaved[i * depth + p]`. */
struct ht_panels {
    void *original, *interleaved;
    int64_t count, elements, stride, depth;
};

typedef void ht_pass_kernel(struct ht_pass_call *);
typedef void ht_interleaver(const struct ht_panels *, bool is_inverse);
typedef void ht_range_kernel(struct ht_statistics_accumulator *, const void *data, int64_t count);
typedef void ht_sum_kernel(const struct ht_sum_terms *, const struct ht_array_view *out);

#define HT_REAL_WIDTHS(name) HT_FOR_BITS(name, 32), HT_FOR_BITS(name, 64)
#define HT_ALL_WIDTHS(name) HT_FOR_BITS(name, 8), HT_FOR_BITS(name, 16), HT_REAL_WIDTHS(name)

/* Returns the index of a dtype's kernel in HT_ALL_WIDTHS. */
HT_INLINE int ht_get_width_index(enum ht_dtype dtype)
{
    return __builtin_ctzl(ht_dtype_get_size(dtype));
}

ht_pass_kernel HT_REAL_WIDTHS(ht_run_taps), HT_REAL_WIDTHS(ht_run_box), HT_REAL_WIDTHS(ht_run_mask),
    HT_REAL_WIDTHS(ht_run_max_mask), HT_REAL_WIDTHS(ht_run_deviation),
    HT_ALL_WIDTHS(ht_run_extremum), HT_ALL_WIDTHS(ht_run_median);
ht_interleaver HT_ALL_WIDTHS(ht_interleave_panels);
ht_sum_kernel HT_REAL_WIDTHS(ht_run_sum);
ht_range_kernel HT_ALL_WIDTHS(ht_update_range);

/* Runs the kernel for an output of the given shape, on a reshaped array if that is faster. */
void HT_FOR_ISA(ht_reshape_and_run)(struct ht_pass_call *, struct ht_shape, ht_pass_kernel *);
/* The same, after exchanging y and z if that is faster. */
void HT_FOR_ISA(ht_swap_and_run)(struct ht_pass_call *, struct ht_shape, ht_pass_kernel *);

void HT_FOR_ISA(ht_generate_pattern)(void *context, const struct ht_generator *,
                                     const struct ht_array_view *out);
void HT_FOR_ISA(ht_convert_view)(void *context, const struct ht_conversion *,
                                 const struct ht_array_view *in, const struct ht_array_view *out);

/* Contiguous elements to convert. */
struct ht_conversion_batch {
    const struct ht_conversion *conversion;
    const void *in;
    void *out;
    int count;
    struct ht_conversion_counters *counters;
};

/* Converts a prefix of the batch, and returns its length, which may be 0. */
int HT_FOR_ISA(ht_convert_floats)(struct ht_conversion_batch);

#define ht_convert_elements HT_FOR_ISA(ht_convert_elements)
void ht_convert_elements(const struct ht_conversion *, const void *in, void *out, int64_t count,
                         struct ht_conversion_counters *);

/* Adds `count` contiguous output elements, the first of which has `array_index` in C order. */
#define ht_add_statistics HT_FOR_ISA(ht_add_statistics)
void ht_add_statistics(struct ht_statistics_accumulator *, const void *data, int64_t array_index,
                       int64_t count);

void HT_FOR_ISA(ht_add_view_statistics)(struct ht_statistics_accumulator *,
                                        const struct ht_array_view *);
int64_t HT_FOR_ISA(ht_count_missing)(const struct ht_value_encoding *,
                                     const struct ht_array_view *);

/* Pointwise kernels process contiguous rows as a single row. */
HT_INLINE bool ht_has_contiguous_rows(const struct ht_array_view *view)
{
    return view->row_stride == view->region.cols.count;
}

#endif

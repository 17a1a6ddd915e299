/* The kernels that a backend provides, and their arguments. docs/arithmetic.md specifies their
 * results. Every vector and CUDA kernel includes this header, so it must not depend on the graph.
 */
#ifndef HT_KERNELS_GRAPH_KERNELS_H
#define HT_KERNELS_GRAPH_KERNELS_H

#include "kernels/core/region.h"

HT_BEGIN_C

enum {
    HT_MAX_RADIUS = 4096,
    HT_MAX_WINDOW = 2 * HT_MAX_RADIUS + 1,
    HT_MAX_MASK = 63,
    HT_MAX_INPUTS = 64,
    HT_MAX_OUTPUTS = 16,
    HT_TAP_BLOCK = 64, /* taps in one accumulation; longer ones would exceed the error bound */
    HT_BOX_BLOCK = 16,
    HT_SUM_GROUP = 4
};

/* No pass has the edge HT_ODD: the graph pads the pass's input with an HT_OP_PAD node instead. */
enum ht_edge { HT_REFLECT, HT_MIRROR, HT_NEAREST, HT_WRAP, HT_CONSTANT, HT_ODD };

/* The window of output element i is [i - before, i - before + size), padded according to `edge`. */
struct ht_axis {
    int64_t length; /* of the whole array; along z, its depth */
    int size, before;
    enum ht_edge edge;
    union ht_value pad; /* for HT_CONSTANT, in the pass's dtype; may be NaN or the pass's nodata */
};

/* Weights in window order, so already flipped for a convolution. */
struct ht_weights {
    const double *exact;
    const void *rounded; /* to the pass's dtype */
};

/* An "accumulation" starts from -0 and applies acc = fma(weight, element, acc) to its terms in
 * order. Accumulations are then added in order. Separable passes run along x, round, then run along
 * y, round, then run along z, over an input that is padded once. Where several axes give constant
 * padding, the value of the innermost applies. */
enum ht_pass_kind {
    /* For each axis, the sum of one accumulation per HT_TAP_BLOCK taps. Zero weights count as taps.
     * An unfiltered axis has the single tap 1. */
    HT_PASS_TAPS,
    /* The mean over a wide window; common/box.h specifies each axis. */
    HT_PASS_BOX,
    /* The z.size * y.size rows of the mask in C order, without zero weights: one accumulation per
     * max(1, HT_TAP_BLOCK / x.size) rows. Those are summed in runs of HT_TAP_BLOCK, and the runs
     * in order. With dtype HT_F32 the input
     * view may be HT_U8, even without `decoding`. */
    HT_PASS_MASK,
    /* The maximum rounded product of weight and element over the non-zero weights. A product that
     * is NaN counts as missing. */
    HT_PASS_MAX_MASK,
    /* These three select an element, in the sort order of common/order.h. */
    HT_PASS_MIN,
    HT_PASS_MAX,
    HT_PASS_MEDIAN, /* of n valid elements, sorted element n / 2, or that of `percentile` */
    HT_PASS_STD     /* the population standard deviation of the valid elements */
};

/* What a taps pass does with its result; see ht_apply_epilogue. Other passes always store it. */
enum ht_epilogue {
    HT_EPILOGUE_STORE,
    HT_EPILOGUE_ADD,   /* to the output's previous value */
    HT_EPILOGUE_HYPOT, /* with the output's previous value */
    HT_EPILOGUE_HIGHPASS,
    HT_EPILOGUE_SHARPEN
};

struct ht_footprint; /* see footprint.h */

struct ht_pass {
    enum ht_pass_kind kind;
    enum ht_dtype dtype; /* HT_F32 or HT_F64; for min, max and median also an integer dtype */
    struct ht_axis y, x;
    struct ht_weights taps_y, taps_x, mask;
    /* The length is 0 without a z axis. With a size of 1, frames are filtered separately. The wrap
     * edge wraps within a volume; see ht_shape. */
    struct ht_axis z;
    struct ht_weights taps_z;

    /* Of min, max, median and std: the elements of the window that count; nullptr for all of them.
     */
    const struct ht_footprint *footprint;
    /* Of median: it selects sorted element min(n - 1, (int)(n * percentile / 100)) instead. */
    bool has_percentile;
    double percentile;

    /* If set, missing elements are excluded from each window. A weighted pass then returns
     * ht_rescale_sum of two runs of its arithmetic: one with missing elements as 0, and one with
     * valid elements as 1 and missing ones as 0. For a window without missing elements that equals
     * the plain result bit for bit, so a backend may try the plain run first. The epilogue of such
     * a pass never reads the output. If clear, a missing element makes its windows missing. */
    bool skips_missing;
    bool keeps_missing;      /* a missing element stays missing; always set if not skips_missing */
    double full_weight;      /* the result of the pass's own arithmetic for a window of ones */
    double min_valid_weight; /* a window whose valid weight is at most this is missing */
    double flat_weight; /* of a mask whose non-zero weights round to one positive value; else 0 */

    enum ht_epilogue epilogue;
    double amount; /* for HT_EPILOGUE_SHARPEN; rounded to the pass's dtype before use */

    /* Floating-point views mark missing elements with NaN, and integer views with `nodata`. */
    bool has_nodata;
    union ht_value nodata;

    /* nullptr unless a backend has fused the adjacent conversion into its own copy of the pass. The
     * pass then applies it while it reads its input or writes its output. */
    const struct ht_conversion *decoding, *encoding;
};

/* The member of a pass for an ht_region_axis, as an lvalue. */
#define HT_PASS_AXIS(pass, axis) \
    (*((axis) == HT_FRAMES ? &(pass)->z : (axis) == HT_ROWS ? &(pass)->y : &(pass)->x))
#define HT_PASS_TAPS_ALONG(pass, axis)       \
    (*((axis) == HT_FRAMES ? &(pass)->taps_z \
       : (axis) == HT_ROWS ? &(pass)->taps_y \
                           : &(pass)->taps_x))

HT_INLINE bool ht_pass_filters_z(const struct ht_pass *pass)
{
    return pass->z.size > 1;
}

/* The window's length along z, which is at least 1. */
HT_INLINE int ht_pass_get_depth(const struct ht_pass *pass)
{
    return pass->z.size > 1 ? pass->z.size : 1;
}

HT_INLINE int64_t ht_pass_count_window_elements(const struct ht_pass *pass)
{
    return (int64_t)ht_pass_get_depth(pass) * pass->y.size * pass->x.size;
}

/* For each element: nodata and out-of-range values become missing, `from.scale` and `from.offset`
 * are applied (a product then a sum, both in double), and the value is rounded once to `to`.
 * Integers round half to even and are clamped. A valid element that equals `fill` moves by one
 * towards its unrounded value (if that is `fill` itself, towards zero, and up from zero; inwards at
 * the dtype's limits). Between integer dtypes the conversion is exact. A conversion that packs an
 * output holds the inverse of that packing in `from`. */
struct ht_conversion {
    struct ht_value_encoding from;
    enum ht_dtype to;
    bool has_fill; /* for integer `to`; without it a missing element is written as 0 and counted */
    union ht_value fill;
};

bool ht_conversion_is_identity(const struct ht_conversion *conversion);

struct ht_conversion_counters {
    int64_t clamped, fill_collisions, unmarked_missing;
};

/* Up to HT_SUM_GROUP terms of a sum's accumulation, with the output's dtype and region. */
struct ht_sum_terms {
    int count;
    bool continues; /* the accumulation starts from the output's value instead of from -0 */
    struct ht_array_view views[HT_SUM_GROUP];
    double weights[HT_SUM_GROUP]; /* already rounded to the dtype */
};

struct ht_pattern {
    uint64_t seed;
    double c_real, c_imaginary;
};

/* See common/pattern.h. */
struct ht_generator {
    bool is_julia; /* otherwise uniform random values in [0, 1) */
    struct ht_pattern pattern;
    struct ht_shape shape; /* of the whole array */
};

/* Despiking of 64-bit integers, which a program cannot hold exactly. */
struct ht_despike {
    uint64_t threshold;
    bool has_nodata;
    union ht_value nodata;
};

struct ht_bin;       /* defined in bin.h */
struct ht_pointwise; /* in program.h */
struct ht_padding;   /* in padding.h */
struct ht_plane_fit; /* in plane_fit.h */

/* Each kernel writes exactly the elements of `out`, which is not empty, does not wrap and overlaps
 * no input. Every NaN that it writes is canonical. Errors and counters are kept in `context`. */
struct ht_kernels {
    void (*generate)(void *context, const struct ht_generator *, const struct ht_array_view *out);
    /* `in` has the region of `out`. */
    void (*convert)(void *context, const struct ht_conversion *, const struct ht_array_view *in,
                    const struct ht_array_view *out);
    void (*sum)(void *context, const struct ht_sum_terms *, const struct ht_array_view *out);
    /* `in` holds at least the elements of the windows of `out`, and may wrap. */
    void (*run_pass)(void *context, const struct ht_pass *, const struct ht_array_view *in,
                     const struct ht_array_view *out);
    /* One view for each operand, with the region of `out` or, where it broadcasts, length 1. */
    void (*run_program)(void *context, const struct ht_pointwise *,
                        const struct ht_array_view *operands, const struct ht_array_view *out);
    /* For these three, `in` holds at least the elements that `out` needs, and may wrap. */
    void (*bin)(void *context, const struct ht_bin *, const struct ht_array_view *in,
                const struct ht_array_view *out);
    void (*pad)(void *context, const struct ht_padding *, const struct ht_array_view *in,
                const struct ht_array_view *out);
    /* Replaces only the missing elements of `out`. */
    void (*fit_planes)(void *context, const struct ht_plane_fit *, const struct ht_array_view *in,
                       const struct ht_array_view *out);
    /* `in` has the region of `out`, which holds the medians. See common/despike.h. */
    void (*despike)(void *context, const struct ht_despike *, const struct ht_array_view *in,
                    const struct ht_array_view *out);
};

HT_END_C
#endif

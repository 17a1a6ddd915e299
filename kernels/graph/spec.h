/* A job's steps and rules as the user states them, and their compilation to a graph. */
#ifndef HT_KERNELS_GRAPH_SPEC_H
#define HT_KERNELS_GRAPH_SPEC_H

#include "kernels/graph/builder.h"

HT_BEGIN_C

enum { HT_MAX_STEPS = 32 };

enum ht_source_kind {
    HT_SOURCE_INPUT,
    HT_SOURCE_SUM,
    HT_SOURCE_COPY,
    HT_SOURCE_RANDOM,
    HT_SOURCE_JULIA
};
enum ht_missing { HT_SKIP, HT_SPREAD, HT_FILL };

enum ht_step_kind {
    HT_STEP_GAUSSIAN,
    HT_STEP_BOX,
    HT_STEP_TAPS,
    HT_STEP_MASK,
    HT_STEP_SOBEL,
    HT_STEP_GRADIENT,
    HT_STEP_LAPLACIAN,
    HT_STEP_HIGHPASS,
    HT_STEP_SHARPEN,
    HT_STEP_MIN,
    HT_STEP_MAX,
    HT_STEP_MAX_MASK,
    HT_STEP_MEDIAN,
    HT_BASIC_STEP_COUNT, /* the kinds above are one stencil each, with no other parameter */
    HT_STEP_PERCENTILE = HT_BASIC_STEP_COUNT,
    HT_STEP_STD,
    HT_STEP_OPEN,
    HT_STEP_CLOSE,
    HT_STEP_TOPHAT,
    HT_STEP_DESPIKE,
    HT_STEP_FILL_MISSING,
    HT_STEP_SLOPE,
    HT_STEP_ASPECT,
    HT_STEP_HILLSHADE,
    HT_STEP_EXPR,
    HT_STEP_BIN,
    HT_STEP_REDUCE /* not part of any graph: a run is split there */
};

/* Sets of kinds. */
#define HT_STEP_BIT(kind) (UINT64_C(1) << HT_STEP_##kind)
#define HT_TERRAIN_STEPS (HT_STEP_BIT(SLOPE) | HT_STEP_BIT(ASPECT) | HT_STEP_BIT(HILLSHADE))
/* Every result of these is one of the input elements. */
#define HT_SELECTING_STEPS                                                                 \
    (HT_STEP_BIT(MIN) | HT_STEP_BIT(MAX) | HT_STEP_BIT(MEDIAN) | HT_STEP_BIT(PERCENTILE) | \
     HT_STEP_BIT(OPEN) | HT_STEP_BIT(CLOSE) | HT_STEP_BIT(DESPIKE))
#define HT_FOOTPRINT_STEPS \
    (HT_SELECTING_STEPS | HT_STEP_BIT(BOX) | HT_STEP_BIT(STD) | HT_STEP_BIT(TOPHAT))

/* Indices into every per-axis list below. A sole filtered axis takes HT_X. */
enum { HT_Y, HT_X, HT_Z, HT_LIST_LENGTH };

struct ht_weight_matrix {
    double *values; /* in C order; nullptr if absent */
    int64_t rows, cols;
    int64_t frames; /* 0 unless it has three axes */
};

HT_INLINE int64_t ht_matrix_count_weights(const struct ht_weight_matrix *matrix)
{
    return ht_max(matrix->frames, 1) * matrix->rows * matrix->cols;
}

struct ht_step {
    enum ht_step_kind kind;
    double size[HT_LIST_LENGTH]; /* sigma, or the length of a window or a block */
    int axis;                    /* of the Sobel derivative */
    double amount;               /* of sharpening; the percentile; the threshold of despiking */
    struct ht_weight_matrix
        taps[HT_LIST_LENGTH]; /* one row each; an axis without is not filtered */
    struct ht_weight_matrix mask;
    enum ht_aggregate method;    /* of binning or a reduction */
    const char *axis_name;       /* of a reduction, as typed; "" for the first */
    const char *text;            /* of an expression */
    uint64_t inner_kinds;        /* the set of steps that the expression calls */
    bool has_inner_auto_spacing; /* one of them has spacing="auto" */
};

enum ht_footprint_kind { HT_FOOTPRINT_BOX, HT_FOOTPRINT_DISK, HT_FOOTPRINT_GIVEN };

/* The steps of an input's coordinates, signed. On a map, y grows northwards and x eastwards. */
struct ht_cell_sizes {
    double steps[HT_LIST_LENGTH]; /* 0 where unknown */
    /* A table that is not nullptr replaces the step. It has one entry for each index of the input
     * along `table_axis`, which is HT_ROWS or HT_COLS. */
    const double *tables[HT_LIST_LENGTH];
    int table_axis;
    bool is_transposed; /* the list's y axis runs east, and its x axis north */
};

/* As Python's start:stop. */
struct ht_slice {
    bool has_start, has_stop;
    int64_t start, stop;
};

/* Everything but the inputs that determines the output's values. Zeroed, it holds the defaults. */
struct ht_graph_spec {
    enum ht_source_kind source_kind;
    struct ht_weight_matrix sum_weights; /* all ones if absent */
    struct ht_pattern pattern;

    int step_count;
    struct ht_step steps[HT_MAX_STEPS];

    bool has_edge; /* otherwise the terrain steps take HT_ODD */
    enum ht_edge edge[HT_LIST_LENGTH];
    double pad[HT_LIST_LENGTH];
    enum ht_missing missing;
    bool correlate;
    int origin[HT_LIST_LENGTH];     /* shifts windows as scipy's argument does */
    double truncate;                /* 0 for 4 */
    double spacing[HT_LIST_LENGTH]; /* signed; 0 if not given */
    bool is_spacing_signed; /* it was given with a sign; otherwise terrain takes only its magnitude
                             */
    bool has_auto_spacing;  /* `cell_sizes` replace it */
    struct ht_cell_sizes cell_sizes;   /* the caller sets them if ht_spec_needs_cell_sizes */
    int64_t bin_sizes[HT_LIST_LENGTH]; /* of the steps so far, by which both grow; 0 for 1 */
    bool sobel_ignores_spacing;
    bool gradient_spreads_missing; /* instead of fitting planes beside missing elements */
    bool has_radius;               /* instead of `truncate` */
    int radius[HT_LIST_LENGTH];    /* of Gaussians */
    int order[HT_LIST_LENGTH];     /* of the derivative that HT_STEP_GAUSSIAN takes */
    bool uses_sampled_derivatives; /* scipy's derivative taps instead of the exact ones */
    enum ht_footprint_kind footprint_kind;
    struct ht_weight_matrix footprint; /* non-zero weights are members */
    bool has_light;
    double light_azimuth, light_altitude; /* in degrees; by default 315 and 45 */

    /* --region: the part of the input's last axes for which results are computed. */
    int slice_count;
    struct ht_slice slices[HT_MAX_RANK];

    /* Adds the nodes and named inputs of an HT_STEP_EXPR, and returns the last node. */
    int (*add_expression)(void *user, struct ht_graph *, int input, const struct ht_graph_spec *,
                          int step_index, enum ht_filtered_axes, struct ht_error *);
    void *expression_user;

    /* A weighted step skips missing elements if its negative weights total at most this fraction of
     * its positive weights. The default is 0.01. */
    bool has_negative_weight_limit;
    double negative_weight_limit;
    /* Only dtypes determine the precision: float32 is not promoted to float64 to resolve a packing
     * or to prevent underflow of the valid weight. */
    bool has_fixed_precision;

    bool has_dtype;
    enum ht_dtype dtype;
    /* Of an integer output. By default it inherits the inputs' packing; {1, 0} is unpacked. */
    bool has_packing;
    double pack_scale, pack_offset;
    /* An integer output's fill value is the first that it can represent of `fill`, the inputs' fill
     * values, `nodata` and `fallback_fill`. */
    bool has_fill, has_nodata, has_fallback_fill;
    long double fill, nodata, fallback_fill;
};

/* Compiles `spec` for inputs of `layout` and `encodings`. Under HT_SOURCE_INPUT, encodings after
 * the first are those of the expressions' named inputs. The graph copies what it needs; release it
 * even after a failure. */
int ht_graph_compile(const struct ht_graph_spec *spec, const struct ht_layout *layout,
                     const struct ht_value_encoding *encodings, int input_count,
                     struct ht_graph *graph, struct ht_error *err);
/* The same for an array of (volumes, z, rows, columns). */
int ht_graph_build(const struct ht_graph_spec *spec, struct ht_shape shape,
                   enum ht_filtered_axes axes, const struct ht_value_encoding *encodings,
                   int input_count, struct ht_graph *graph, struct ht_error *err);

/* Adds the nodes for one step that keeps the shape, with the rules of `spec`, and returns the last,
 * as the functions of builder.h do. Constant padding is rounded to `pad_dtype`. */
int ht_graph_add_step(struct ht_graph *graph, int input, const struct ht_graph_spec *spec,
                      const struct ht_step *step, enum ht_filtered_axes axes,
                      enum ht_dtype pad_dtype, struct ht_error *err);

/* The index into a per-axis list for an ht_region_axis, or -1 if that axis is not filtered. */
int ht_get_list_index(enum ht_filtered_axes axes, int region_axis);

/* Whether a step, or a function in an expression, is in the set `kinds`. */
bool ht_spec_has_step(const struct ht_graph_spec *spec, uint64_t kinds);
/* Under --spacing auto, and for the terrain steps, which also take north from them. */
bool ht_spec_needs_cell_sizes(const struct ht_graph_spec *spec);

enum ht_dtype ht_graph_spec_get_output_dtype(const struct ht_graph_spec *spec,
                                             const struct ht_value_encoding *encodings,
                                             int input_count);

const char *ht_step_get_name(enum ht_step_kind kind);

bool ht_step_selects_elements(enum ht_step_kind kind);

HT_END_C
#endif

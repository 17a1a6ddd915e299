/* Steps of several nodes: the odd edge, plane fits, despiking, terrain and regions. */
#include <math.h>

#include "tests/c/support/kernel_groups.h"

/* One, two or three filtered axes, with shapes from one element to several tiles. */
static struct kernel_case create_case(struct rng *rng, enum ht_dtype dtype,
                                      enum ht_filtered_axes axes)
{
    static const struct ht_shape shapes[] = {{1, 1, 1, 1},    {2, 2, 3, 2},    {1, 37, 301, 1},
                                             {7, 19, 131, 7}, {18, 11, 13, 6}, {3, 70, 5, 3},
                                             {23, 3, 40, 23}};
    struct ht_shape shape = shapes[rng_generate_integer(rng, 0, HT_COUNT(shapes) - 1)];
    shape.depth *= axes >= HT_FILTER_Z;
    struct kernel_case kernel_case = kernel_case_create(get_case_seed(), dtype, shape);
    kernel_case.axes = axes;
    return kernel_case;
}

static struct kernel_case create_step_case(enum ht_step_kind kind, enum ht_dtype dtype,
                                           int max_size)
{
    struct rng rng = create_case_rng();
    const enum ht_filtered_axes axes = rng_is_one_in(&rng, 2)
                                           ? rng_generate_integer(&rng, HT_FILTER_YX, HT_FILTER_ZYX)
                                       : rng_is_one_in(&rng, 2) ? HT_FILTER_YX
                                                                : HT_FILTER_ZYX;
    struct kernel_case kernel_case = create_case(&rng, dtype, axes);
    struct ht_shape window = {};
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        HT_ALONG(window, axis) = rng_generate_integer(&rng, 1, max_size);
    kernel_case_add_volume_step(&kernel_case, kind, window);
    kernel_case_randomize_rules(&kernel_case);
    return kernel_case;
}

static enum ht_dtype generate_case_dtype(void)
{
    struct rng rng = {~get_case_seed()};
    return generate_common_dtype(&rng);
}

KERNEL_GROUP(odd_edge)
{
    static const enum ht_step_kind kinds[] = {HT_STEP_TAPS, HT_STEP_BOX, HT_STEP_MIN,
                                              HT_STEP_MEDIAN, HT_STEP_GRADIENT};
    for (int i = 0; i < 100; i++) {
        const enum ht_step_kind kind = kinds[i % HT_COUNT(kinds)];
        struct kernel_case kernel_case =
            create_step_case(kind, generate_case_dtype(), kind == HT_STEP_BOX ? 21 : 6);
        for (int index = 0; index < HT_LIST_LENGTH; index++)
            if (!rng_is_one_in(&kernel_case.rng, 4))
                kernel_case.spec.edge[index] = HT_ODD;
        check_case(&kernel_case);
    }
}

KERNEL_GROUP(plane_fits)
{
    for (int i = 0; i < 90; i++) {
        struct kernel_case kernel_case =
            create_step_case(HT_STEP_GRADIENT, i % 3 ? HT_F32 : HT_F64, 13);
        kernel_case.missing_fraction = (const double[]){0.002, 0.05, 0.3, 0.55}[i % 4];
        kernel_case.spec.missing = i % 5 ? HT_SKIP : HT_FILL;
        check_case(&kernel_case);
    }
    for (int cols = 127; cols < 300; cols += 86) { /* around the kernels' blocks of taps */
        struct kernel_case kernel_case =
            kernel_case_create(get_case_seed(), HT_F32, (struct ht_shape){1, 5, 333});
        kernel_case_add_step(&kernel_case, HT_STEP_GRADIENT, 5, cols + 2);
        kernel_case.missing_fraction = 0.1;
        check_case(&kernel_case);
    }
}

KERNEL_GROUP(despiking)
{
    static const enum ht_dtype dtypes[] = {HT_I64, HT_U64, HT_F32, HT_U16, HT_F64};
    for (int i = 0; i < 50; i++) {
        struct kernel_case kernel_case =
            create_step_case(HT_STEP_MEDIAN, dtypes[i % HT_COUNT(dtypes)], 3);
        kernel_case.spec.steps->kind = i % 7 ? HT_STEP_DESPIKE : HT_STEP_TOPHAT;
        kernel_case.spec.steps->amount = (const double[]){0, 0.3, 20.5, 1e18}[i % 4];
        kernel_case_randomize_encodings(&kernel_case);
        check_case(&kernel_case);
    }
}

KERNEL_GROUP(varying_cell_sizes)
{
    static const enum ht_step_kind kinds[] = {HT_STEP_SLOPE, HT_STEP_ASPECT, HT_STEP_HILLSHADE,
                                              HT_STEP_GRADIENT, HT_STEP_LAPLACIAN};
    double table[301];
    for (int i = 0; i < HT_COUNT(table); i++)
        table[i] = 3 * cos(i / 250.0);
    for (int i = 0; i < 60; i++) {
        struct rng rng = create_case_rng();
        struct kernel_case kernel_case =
            create_case(&rng, generate_common_dtype(&rng), HT_FILTER_YX);
        kernel_case_add_step(&kernel_case, HT_STEP_GRADIENT, 7, 9);
        kernel_case_randomize_rules(&kernel_case);
        struct ht_graph_spec *spec = &kernel_case.spec;
        spec->steps->kind = kinds[i % HT_COUNT(kinds)];
        spec->origin[HT_Y] = spec->origin[HT_X] = 0;
        spec->has_edge = i % 2;
        spec->has_auto_spacing = true;
        spec->cell_sizes = (struct ht_cell_sizes){.steps = {-2, 0.5},
                                                  .tables[HT_X] = i % 3 ? table : nullptr,
                                                  .table_axis = i % 4 ? HT_ROWS : HT_COLS};
        check_case(&kernel_case);
    }
}

KERNEL_GROUP(regions)
{
    for (int i = 0; i < 60; i++) {
        struct kernel_case kernel_case =
            create_step_case(i % 2 ? HT_STEP_TAPS : HT_STEP_MAX, generate_case_dtype(), 5);
        const struct ht_shape shape = kernel_case.shape;
        const int64_t depth = ht_shape_get_period(shape, HT_FRAMES),
                      dims[] = {shape.frames / depth, depth, shape.rows, shape.cols};
        kernel_case.spec.slice_count = HT_COUNT(dims);
        for (int axis = 0; axis < HT_COUNT(dims); axis++) {
            const int64_t start = rng_generate_integer(&kernel_case.rng, 0, dims[axis] / 2);
            kernel_case.spec.slices[axis] = (struct ht_slice){
                true, true, start, rng_generate_integer(&kernel_case.rng, start + 1, dims[axis])};
        }
        check_case(&kernel_case);
    }
}

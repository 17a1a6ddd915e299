#include "kernels/graph/stencil.h"

#include <math.h>
#include <stdlib.h>

#include "kernels/graph/footprint.h"
#include "kernels/graph/gaussian.h"
#include "kernels/graph/weights.h"

/* Up to this size, plain taps are faster than the block sums of common/box.h. */
enum { MAX_BOX_TAPS = 17 };

/* Every `axis` in this file is an ht_region_axis. */
static int get_index(const struct ht_step_builder *builder, int axis)
{
    return ht_get_list_index(builder->axes, axis);
}

static void reject_absent_axis(const struct ht_step_builder *builder, int index, const char *remedy)
{
    ht_record_error(builder->err, HT_USAGE, "%s has no %c axis; use %s",
                    builder->axes == HT_FILTER_YX ? "a frame" : "a vector", "yxz"[index], remedy);
}

static bool has_list_index(const struct ht_step_builder *builder, int index)
{
    return index == HT_X || ht_count_filtered_axes(builder->axes) > (index == HT_Y ? 1 : 2);
}

/* Centres a window as scipy does, where flipping one of even size also moves its centre. */
static void set_window(const struct ht_step_builder *builder, struct ht_pass *pass, int axis,
                       int64_t size, bool is_flipped)
{
    const int index = get_index(builder, axis),
              origin = index < 0 ? 0 : builder->spec->origin[index];
    const int64_t before = is_flipped ? (size - 1) / 2 - origin : size / 2 + origin;
    if (before < 0 || before >= size)
        ht_record_error(builder->err, HT_USAGE, "--origin %d lies outside a window of %d elements",
                        origin, (int)size);
    HT_PASS_AXIS(pass, axis) = (struct ht_axis){.size = (int)size, .before = (int)before};
}

/* nullptr if out of memory. */
static double *allocate_taps(const struct ht_step_builder *builder, struct ht_pass *pass, int axis,
                             int64_t size, bool is_flipped)
{
    double *taps = ht_allocate_weights(size, builder->err);
    set_window(builder, pass, axis, size, is_flipped);
    HT_PASS_TAPS_ALONG(pass, axis).exact = taps;
    return taps;
}

/* Reversing an array in C order flips all of its axes. */
static double *copy_weights(double *to, const double *from, int64_t count, bool is_flipped)
{
    for (int64_t i = 0; to && i < count; i++)
        to[i] = from[is_flipped ? count - 1 - i : i];
    return to;
}

/* Without `values`, the axis is not filtered. */
static void set_taps(const struct ht_step_builder *builder, struct ht_pass *pass, int axis,
                     const double *values, int64_t size, bool is_flipped)
{
    static const double identity = 1;
    if (!values || get_index(builder, axis) < 0) {
        values = &identity;
        size = 1;
    }
    copy_weights(allocate_taps(builder, pass, axis, size, is_flipped), values, size, is_flipped);
}

static double get_spacing(const struct ht_step_builder *builder, int index)
{
    return builder->spec->spacing[index] != 0 ? builder->spec->spacing[index] : 1;
}

int ht_compute_gaussian_radius(const struct ht_step_builder *builder, int index)
{
    const struct ht_graph_spec *spec = builder->spec;
    const double sigma = builder->step->size[index];
    const double radius = (spec->truncate > 0 ? spec->truncate : 4) * sigma + 0.5;
    if (spec->has_radius)
        return spec->radius[index];
    if (radius < HT_MAX_RADIUS + 1)
        return (int)radius;
    ht_record_error(builder->err, HT_USAGE,
                    "--%s %g needs a radius of %.6g, past the limit of %d; lower it or --truncate",
                    builder->name, sigma, floor(radius), HT_MAX_RADIUS);
    return 0;
}

static void set_gaussian_taps(const struct ht_step_builder *builder, struct ht_pass *pass, int axis,
                              int order)
{
    const int index = get_index(builder, axis);
    const double sigma = index < 0 ? 0 : builder->step->size[index];
    const bool is_exact = order > 0 && !builder->spec->uses_sampled_derivatives;
    if (index < 0 || (!is_exact && sigma <= 1e-15)) { /* scipy's threshold */
        set_taps(builder, pass, axis, nullptr, 1, false);
        return;
    }
    if (is_exact && order > HT_MAX_EXACT_ORDER) {
        ht_record_error(builder->err, HT_USAGE, "--order %d needs --derivative-taps scipy", order);
        return;
    }
    const int radius = (int)ht_max(ht_compute_gaussian_radius(builder, index), is_exact);
    double *taps = allocate_taps(builder, pass, axis, 2 * radius + 1, false);
    if (!taps)
        return;
    (is_exact ? ht_gaussian_compute_exact_taps : ht_gaussian_compute_sampled_taps)(sigma, radius,
                                                                                   order, taps);
    for (int power = 0; power < order; power++)
        for (int i = 0; i <= 2 * radius; i++)
            taps[i] /= get_spacing(builder, index);
}

static void build_gaussian(const struct ht_step_builder *builder, struct ht_pass *pass)
{
    const enum ht_step_kind kind = builder->step->kind;
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int index = get_index(builder, axis);
        set_gaussian_taps(builder, pass, axis,
                          kind == HT_STEP_GAUSSIAN && index >= 0 ? builder->spec->order[index] : 0);
    }
    if (kind != HT_STEP_GAUSSIAN)
        pass->epilogue = kind == HT_STEP_HIGHPASS ? HT_EPILOGUE_HIGHPASS : HT_EPILOGUE_SHARPEN;
    pass->amount = builder->step->amount;
}

/* One pass for the derivative along each axis; the epilogues of the later passes combine them. A
 * sole axis is combined with a derivative of 0. */
static void build_derivatives(const struct ht_step_builder *builder, struct ht_stencil *stencil)
{
    const bool is_gradient = builder->step->kind == HT_STEP_GRADIENT;
    stencil->pass_count = ht_count_filtered_axes(builder->axes) == 1;
    for (int axis = 0; stencil->pass_count > 0 && axis < HT_AXIS_COUNT; axis++)
        set_taps(builder, stencil->passes, axis, &(const double){0}, 1, false);
    for (int along = 0; along < HT_AXIS_COUNT; along++) {
        if (get_index(builder, along) < 0)
            continue;
        struct ht_pass *pass = &stencil->passes[stencil->pass_count++];
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
            set_gaussian_taps(builder, pass, axis, axis != along ? 0 : is_gradient ? 1 : 2);
        if (pass != stencil->passes)
            pass->epilogue = is_gradient ? HT_EPILOGUE_HYPOT : HT_EPILOGUE_ADD;
    }
}

static void build_sobel(const struct ht_step_builder *builder, struct ht_pass *pass)
{
    const int along = builder->step->axis;
    const double spacing = builder->spec->sobel_ignores_spacing ? 1 : get_spacing(builder, along);
    const double difference[] = {-1 / spacing, 0, 1 / spacing}, smoothing[] = {1, 2, 1};
    if (!has_list_index(builder, along))
        reject_absent_axis(builder, along, "--sobel x");
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
        set_taps(builder, pass, axis, get_index(builder, axis) == along ? difference : smoothing, 3,
                 false);
}

static void build_taps(const struct ht_step_builder *builder, struct ht_pass *pass)
{
    const struct ht_weight_matrix *taps = builder->step->taps;
    for (int index = 0; index < HT_LIST_LENGTH; index++)
        if (taps[index].values && !taps[HT_X].values && !has_list_index(builder, index))
            reject_absent_axis(builder, index, "--taps or --taps-x");
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const struct ht_weight_matrix *own = &taps[ht_max(get_index(builder, axis), 0)];
        set_taps(builder, pass, axis, own->values, own->cols, !builder->spec->correlate);
    }
}

/* Sets the window of a mask or a footprint, and returns a copy of its weights in window order. A
 * sole filtered axis takes one row. */
static double *set_matrix_window(const struct ht_step_builder *builder, struct ht_pass *pass,
                                 const struct ht_weight_matrix *matrix, const char *name,
                                 bool is_flipped)
{
    const int64_t sizes[] = {
        [HT_Y] = matrix->rows, [HT_X] = matrix->cols, [HT_Z] = ht_max(matrix->frames, 1)};
    if (sizes[HT_Z] > 1 && !has_list_index(builder, HT_Z))
        ht_record_error(builder->err, HT_USAGE, "a --%s of three axes needs three --axes", name);
    if (sizes[HT_Y] > 1 && !has_list_index(builder, HT_Y))
        ht_record_error(builder->err, HT_USAGE, "a vector takes a --%s of one row, not %d", name,
                        (int)matrix->rows);
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int index = get_index(builder, axis);
        set_window(builder, pass, axis, index < 0 ? 1 : sizes[index], is_flipped);
    }
    const int64_t count = ht_matrix_count_weights(matrix);
    return copy_weights(ht_allocate_weights(count, builder->err), matrix->values, count,
                        is_flipped);
}

/* A given footprint sets the window, so the step must state its shape, or its longest side. */
static void check_footprint_size(const struct ht_step_builder *builder, const struct ht_pass *pass)
{
    const int64_t longest = ht_max(pass->z.size, ht_max(pass->y.size, pass->x.size));
    bool is_shape = true, is_longest = true;
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int index = get_index(builder, axis);
        is_shape &= index < 0 || (int)builder->step->size[index] == HT_PASS_AXIS(pass, axis).size;
        is_longest &= index < 0 || (int)builder->step->size[index] == longest;
    }
    if (!is_shape && !is_longest)
        ht_record_error(builder->err, HT_USAGE,
                        "the window of --%s differs from the --footprint; give its shape, or its "
                        "longest side, %d",
                        builder->name, (int)longest);
}

/* Returns the footprint's weights for the caller to free, or nullptr for a box. */
static double *set_footprint_window(const struct ht_step_builder *builder, struct ht_pass *pass)
{
    const struct ht_graph_spec *spec = builder->spec;
    if (spec->footprint_kind == HT_FOOTPRINT_GIVEN) {
        double *weights =
            set_matrix_window(builder, pass, &spec->footprint, "footprint", builder->is_flipped);
        check_footprint_size(builder, pass);
        return weights;
    }
    for (int axis = 0; axis < HT_AXIS_COUNT; axis++) {
        const int index = get_index(builder, axis);
        set_window(builder, pass, axis,
                   index < 0 ? 1 : ht_max((int64_t)builder->step->size[index], 1),
                   builder->is_flipped);
    }
    return spec->footprint_kind == HT_FOOTPRINT_DISK ? ht_footprint_make_disk(pass, builder->err)
                                                     : nullptr;
}

static void build_window(const struct ht_step_builder *builder, struct ht_pass *pass,
                         enum ht_pass_kind kind)
{
    pass->kind = kind;
    pass->has_percentile = builder->step->kind == HT_STEP_PERCENTILE;
    pass->percentile = builder->step->amount;
    double *weights = set_footprint_window(builder, pass);
    if (ht_get_status(builder->err) == HT_OK)
        ht_footprint_build(pass, weights, builder->err);
    free(weights);
}

static void build_footprint_mean(const struct ht_step_builder *builder, struct ht_pass *pass,
                                 const double *members)
{
    const int64_t count = ht_pass_count_window_elements(pass);
    if (ht_max(pass->z.size, ht_max(pass->y.size, pass->x.size)) > HT_MAX_MASK)
        ht_record_error(builder->err, HT_USAGE,
                        "--box with a --footprint is past the limit of %d elements a side",
                        HT_MAX_MASK);
    double *weights = ht_allocate_weights(count, builder->err), member_count = 0;
    for (int64_t i = 0; i < count; i++)
        member_count += members[i] != 0;
    for (int64_t i = 0; weights && i < count; i++)
        weights[i] = members[i] != 0 ? 1 / member_count : 0;
    pass->kind = HT_PASS_MASK;
    pass->mask.exact = weights;
}

static void build_box(const struct ht_step_builder *builder, struct ht_pass *pass)
{
    double *members = set_footprint_window(builder, pass);
    if (members && ht_get_status(builder->err) == HT_OK)
        build_footprint_mean(builder, pass, members);
    else if (ht_max(pass->z.size, ht_max(pass->y.size, pass->x.size)) > MAX_BOX_TAPS)
        pass->kind = HT_PASS_BOX;
    free(members);
    for (int axis = 0; pass->kind == HT_PASS_TAPS && axis < HT_AXIS_COUNT; axis++) {
        const int size = HT_PASS_AXIS(pass, axis).size;
        double *taps = allocate_taps(builder, pass, axis, size, false);
        for (int i = 0; taps && i < size; i++)
            taps[i] = 1.0 / size;
    }
}

static void build_mask(const struct ht_step_builder *builder, struct ht_pass *pass)
{
    const bool is_sum = builder->step->kind == HT_STEP_MASK;
    pass->kind = is_sum ? HT_PASS_MASK : HT_PASS_MAX_MASK;
    pass->mask.exact = set_matrix_window(builder, pass, &builder->step->mask, builder->name,
                                         is_sum && !builder->spec->correlate);
}

/* Kernels skip a z axis with one tap, so the y axis takes its factor. */
static void move_single_z_tap(const struct ht_pass *pass)
{
    double *z_taps = (double *)pass->taps_z.exact, *y_taps = (double *)pass->taps_y.exact;
    if (!z_taps || !y_taps || pass->z.size > 1)
        return;
    for (int i = 0; i < pass->y.size; i++)
        y_taps[i] *= *z_taps;
    *z_taps = 1;
}

int ht_stencil_build(const struct ht_step_builder *builder, struct ht_stencil *stencil)
{
    *stencil = (struct ht_stencil){.pass_count = 1};
    struct ht_pass *pass = stencil->passes;
    switch (builder->step->kind) {
    case HT_STEP_GAUSSIAN:
    case HT_STEP_HIGHPASS:
    case HT_STEP_SHARPEN:
        build_gaussian(builder, pass);
        break;
    case HT_STEP_GRADIENT:
    case HT_STEP_LAPLACIAN:
        build_derivatives(builder, stencil);
        break;
    case HT_STEP_SOBEL:
        build_sobel(builder, pass);
        break;
    case HT_STEP_TAPS:
        build_taps(builder, pass);
        break;
    case HT_STEP_BOX:
        build_box(builder, pass);
        break;
    case HT_STEP_MASK:
    case HT_STEP_MAX_MASK:
        build_mask(builder, pass);
        break;
    case HT_STEP_MIN:
        build_window(builder, pass, HT_PASS_MIN);
        break;
    case HT_STEP_MAX:
        build_window(builder, pass, HT_PASS_MAX);
        break;
    case HT_STEP_STD:
        build_window(builder, pass, HT_PASS_STD);
        break;
    default:
        build_window(builder, pass, HT_PASS_MEDIAN);
    }
    for (int i = 0; i < stencil->pass_count; i++)
        move_single_z_tap(&stencil->passes[i]);
    return ht_get_status(builder->err);
}

void ht_stencil_release(const struct ht_stencil *stencil)
{
    for (const struct ht_pass *pass = stencil->passes; pass < stencil->passes + stencil->pass_count;
         pass++) {
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
            free((void *)HT_PASS_TAPS_ALONG(pass, axis).exact);
        free((void *)pass->footprint);
        free((void *)pass->mask.exact);
    }
}

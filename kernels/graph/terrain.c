/* Slope, aspect and hillshade, from Horn's derivatives: Sobel's, divided by 8 cell sizes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/graph/spacing.h"

static constexpr long double radians_per_degree = 0.017453292519943295769236907684886L;

/* Terms for the rise of the terrain per unit of distance. */
struct rise {
    int east, north;
};

static int scale_term(struct ht_program_builder *program, int term, long double factor)
{
    return ht_term_apply(program, HT_FUNCTION_MULTIPLY, term,
                         ht_term_from_constant(program, (double)factor));
}

static int compute_slope(struct ht_program_builder *program, struct rise rise)
{
    const int tangent = ht_term_apply(program, HT_FUNCTION_HYPOT, rise.east, rise.north);
    return scale_term(program, ht_term_apply(program, HT_FUNCTION_ARCTAN, tangent),
                      1 / radians_per_degree);
}

/* From 0 up to but excluding 360. */
static int compute_aspect(struct ht_program_builder *program, struct rise rise)
{
    const int zero = ht_term_from_constant(program, 0), full = ht_term_from_constant(program, 360);
    const int uphill =
        scale_term(program, ht_term_apply(program, HT_FUNCTION_ARCTAN2, rise.east, rise.north),
                   1 / radians_per_degree);
    const int downhill =
        ht_term_apply(program, HT_FUNCTION_ADD, uphill, ht_term_from_constant(program, 180));
    const int aspect = ht_term_apply(
        program, HT_FUNCTION_WHERE, ht_term_apply(program, HT_FUNCTION_LESS, downhill, full),
        ht_term_apply(program, HT_FUNCTION_MAXIMUM, downhill, zero), zero);
    return ht_term_apply(program, HT_FUNCTION_WHERE,
                         ht_term_apply(program, HT_FUNCTION_OR, rise.east, rise.north), aspect,
                         ht_term_from_constant(program, NAN));
}

/* C libraries differ in the last bit of a long double, which the rounding to double removes. A
 * multiple of 90 degrees gives exactly 0 or 1. */
static double compute_sine(double degrees)
{
    return fmod(degrees, 180) == 0 ? 0 : (double)sinl(degrees * radians_per_degree);
}

/* The cosine of the angle between the light and the surface's normal, (-east, -north, 1). */
static int compute_hillshade(struct ht_program_builder *program, struct rise rise,
                             const struct ht_graph_spec *spec)
{
    const double azimuth = spec->has_light ? spec->light_azimuth : 315,
                 altitude = spec->has_light ? spec->light_altitude : 45;
    const double horizontal = compute_sine(90 - altitude);
    const int one = ht_term_from_constant(program, 1);
    const int towards_light =
        ht_term_apply(program, HT_FUNCTION_ADD,
                      scale_term(program, rise.east, horizontal * compute_sine(azimuth)),
                      scale_term(program, rise.north, horizontal * compute_sine(90 - azimuth)));
    const int product =
        ht_term_apply(program, HT_FUNCTION_SUBTRACT,
                      ht_term_from_constant(program, compute_sine(altitude)), towards_light);
    const int length =
        ht_term_apply(program, HT_FUNCTION_HYPOT,
                      ht_term_apply(program, HT_FUNCTION_HYPOT, rise.east, rise.north), one);
    const int cosine = ht_term_apply(program, HT_FUNCTION_DIVIDE, product, length);
    return ht_term_apply(
        program, HT_FUNCTION_MINIMUM,
        ht_term_apply(program, HT_FUNCTION_MAXIMUM, cosine, ht_term_from_constant(program, 0)),
        one);
}

/* A --spacing without signs gives only sizes. The directions are then those of the coordinates, or
 * else north is up. */
static void orient_spacing(struct ht_graph_spec *spec)
{
    const struct ht_cell_sizes *sizes = &spec->cell_sizes;
    spec->has_auto_spacing |= spec->spacing[HT_X] == 0;
    for (int index = HT_Y; !spec->is_spacing_signed && index <= HT_X; index++) {
        const double step = sizes->steps[index] == 0 && sizes->tables[index] ? *sizes->tables[index]
                                                                             : sizes->steps[index];
        spec->spacing[index] = copysign(spec->spacing[index], step != 0       ? step
                                                              : index == HT_Y ? -1
                                                                              : 1);
    }
}

static int combine_derivatives(const struct ht_step_builder *builder, int input,
                               const int *derivatives, struct ht_spacing *spacing)
{
    struct ht_program_builder program;
    ht_program_begin(&program, builder->graph, input, builder->err);
    int terms[2];
    for (int index = HT_Y; index <= HT_X; index++)
        terms[index] = ht_term_divide_by_spacing(
            &program, ht_term_from_node(&program, derivatives[index]), 0.125,
            (const int[HT_LIST_LENGTH]){index == HT_Y, index == HT_X}, spacing);
    const bool is_transposed = builder->spec->cell_sizes.is_transposed;
    const struct rise rise = {terms[is_transposed ? HT_Y : HT_X],
                              terms[is_transposed ? HT_X : HT_Y]};
    const enum ht_step_kind kind = builder->step->kind;
    return ht_graph_add_program(&program, kind == HT_STEP_SLOPE ? compute_slope(&program, rise)
                                          : kind == HT_STEP_ASPECT
                                              ? compute_aspect(&program, rise)
                                              : compute_hillshade(&program, rise, builder->spec));
}

int ht_add_terrain_step(const struct ht_step_builder *builder, int input)
{
    if (builder->axes != HT_FILTER_YX) {
        ht_record_error(builder->err, HT_USAGE, "--%s needs two filtered axes, not %d",
                        builder->name, ht_count_filtered_axes(builder->axes));
        return 0;
    }
    struct ht_graph_spec spec = *builder->spec;
    struct ht_step sobel = {.kind = HT_STEP_SOBEL};
    struct ht_step_builder inner = *builder;
    inner.spec = &spec;
    inner.step = &sobel;
    orient_spacing(&spec);
    spec.sobel_ignores_spacing = true;
    if (!spec.has_edge)
        spec.edge[HT_Y] = spec.edge[HT_X] = HT_ODD;
    struct ht_spacing spacing;
    struct ht_padded_input padded;
    ht_spacing_resolve(&inner, 1U << HT_Y | 1U << HT_X, &(struct ht_padding){}, &spacing);
    ht_add_odd_padding(&inner, input, &padded);
    inner.spec = &padded.spec;
    int derivatives[2];
    for (sobel.axis = HT_Y; sobel.axis <= HT_X; sobel.axis++)
        derivatives[sobel.axis] =
            ht_remove_odd_padding(&inner, &padded, ht_add_stencil_step(&inner, padded.node));
    const int result = combine_derivatives(builder, input, derivatives, &spacing);
    free(spacing.tables);
    return result;
}

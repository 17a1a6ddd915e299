#include "tests/c/support/kernel_case.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct kernel_case kernel_case_create(uint64_t seed, enum ht_dtype dtype, struct ht_shape shape)
{
    return (struct kernel_case){.seed = seed,
                                .rng = {ht_mix64(seed)},
                                .shape = shape,
                                .input_count = 1,
                                .encodings = {{.dtype = dtype}}};
}

void kernel_case_release(struct kernel_case *kernel_case)
{
    free(kernel_case->spec.sum_weights.values);
    for (int i = 0; i < kernel_case->spec.step_count; i++) {
        for (int axis = 0; axis < HT_LIST_LENGTH; axis++)
            free(kernel_case->spec.steps[i].taps[axis].values);
        free(kernel_case->spec.steps[i].mask.values);
    }
}

struct ht_weight_matrix kernel_case_generate_weights(struct kernel_case *kernel_case, int rows,
                                                     int cols)
{
    struct rng *rng = &kernel_case->rng;
    const int count = rows * cols;
    const double min_weight = rng_is_one_in(rng, 3) ? -0.5 : 0.05,
                 zero_fraction = rng_is_one_in(rng, 3) ? 0.3 : 0;
    double *values = malloc((size_t)count * sizeof *values);
    if (!values)
        abort();
    const bool is_flat = rng_is_one_in(rng, 4);
    for (int i = 0; i < count; i++) {
        const double weight = is_flat ? 1 : min_weight + rng_generate_fraction(rng);
        values[i] = rng_generate_fraction(rng) < zero_fraction ? 0 : weight / count;
    }
    values[rng_generate_integer(rng, 0, count - 1)] = 1.0 / count;
    return (struct ht_weight_matrix){values, rows, cols};
}

void kernel_case_add_volume_step(struct kernel_case *kernel_case, enum ht_step_kind kind,
                                 struct ht_shape window)
{
    const int axis_count = ht_count_filtered_axes(kernel_case->axes);
    const int sizes[] = {
        [HT_Y] = (int)window.rows, [HT_X] = (int)window.cols, [HT_Z] = (int)window.frames};
    const bool takes_sigma =
        kind == HT_STEP_GAUSSIAN || (kind >= HT_STEP_GRADIENT && kind <= HT_STEP_SHARPEN);
    struct ht_step *step = &kernel_case->spec.steps[kernel_case->spec.step_count++];
    *step = (struct ht_step){.kind = kind, .amount = 1.7};
    step->axis =
        axis_count == 1 ? HT_X : rng_generate_integer(&kernel_case->rng, 0, axis_count - 1);
    for (int axis = 0; axis < ht_max(axis_count, 2); axis++) {
        step->size[axis] = takes_sigma ? (sizes[axis] - 1) / 8.0 : sizes[axis];
        if (kind == HT_STEP_TAPS)
            step->taps[axis] = kernel_case_generate_weights(kernel_case, 1, sizes[axis]);
    }
    if (kind != HT_STEP_MASK && kind != HT_STEP_MAX_MASK)
        return;
    const int frames = axis_count == 3 ? sizes[HT_Z] : 1, rows = axis_count > 1 ? sizes[HT_Y] : 1;
    step->mask = kernel_case_generate_weights(kernel_case, frames * rows, sizes[HT_X]);
    step->mask.rows = rows;
    step->mask.frames = axis_count == 3 ? frames : 0;
}

void kernel_case_add_step(struct kernel_case *kernel_case, enum ht_step_kind kind, int rows,
                          int cols)
{
    kernel_case_add_volume_step(kernel_case, kind, (struct ht_shape){1, rows, cols});
}

/* The largest origin that lies inside the window of every step. */
static int get_max_origin(const struct ht_graph_spec *spec, int axis)
{
    const struct ht_step *step = spec->steps;
    const int64_t mask_sizes[] = {
        [HT_Y] = step->mask.rows, [HT_X] = step->mask.cols, [HT_Z] = step->mask.frames};
    if (spec->step_count != 1)
        return 0;
    if (step->mask.values)
        return (int)(mask_sizes[axis] - 1) / 2;
    return step->kind == HT_STEP_SOBEL ? 1 : (int)fmax(0, step->size[axis] - 1) / 2;
}

void kernel_case_randomize_rules(struct kernel_case *kernel_case)
{
    static const double pads[] = {0, 3, 100.25, NAN},
                        missing_fractions[] = {0, 0, 0.001, 0.3, 0.95};
    struct rng *rng = &kernel_case->rng;
    struct ht_graph_spec *spec = &kernel_case->spec;
    const bool can_pad_with_missing = !ht_dtype_is_int64(kernel_case->encodings->dtype);
    for (int axis = HT_Y; axis <= (kernel_case->axes == HT_FILTER_ZYX ? HT_Z : HT_X); axis++) {
        const int max_origin = rng_is_one_in(rng, 4) ? get_max_origin(spec, axis) : 0;
        spec->origin[axis] = rng_generate_integer(rng, -max_origin, max_origin);
        spec->edge[axis] = (enum ht_edge)rng_generate_integer(rng, HT_REFLECT, HT_CONSTANT);
        spec->pad[axis] =
            pads[rng_generate_integer(rng, 0, HT_COUNT(pads) - 2 + can_pad_with_missing)];
    }
    spec->missing = (enum ht_missing)rng_generate_integer(rng, HT_SKIP, HT_FILL);
    spec->correlate = rng_is_one_in(rng, 2);
    kernel_case->missing_fraction =
        missing_fractions[rng_generate_integer(rng, 0, HT_COUNT(missing_fractions) - 1)];
    kernel_case->has_extremes = rng_is_one_in(rng, 4);
}

/* Either small enough to collide with nodata and fill values, or from the whole range of the dtype.
 */
static union ht_value generate_value(struct rng *rng, enum ht_dtype dtype, bool is_small)
{
    const long double fraction = (long double)rng_generate_bits(rng) * 0x1p-64L;
    if (is_small)
        return ht_value_from_number(dtype, rng_generate_integer(rng, -16, 240) / 2.0L);
    if (!ht_dtype_is_integer(dtype))
        return ht_value_from_number(dtype, 400 * fraction - 100);
    return ht_value_from_number(dtype,
                                ht_dtype_get_min(dtype) +
                                    fraction * (ht_dtype_get_max(dtype) - ht_dtype_get_min(dtype)));
}

static union ht_value generate_extreme_value(struct rng *rng, enum ht_dtype dtype)
{
    const long double extremes[] = {0,        INFINITY,  ht_dtype_get_max(dtype),
                                    0x1p-20L, 0x1p-140L, 0x1p-1060L,
                                    0x1p31L,  0x1p63L,   65520};
    const long double size = extremes[rng_generate_integer(rng, 0, HT_COUNT(extremes) - 1)];
    return ht_value_from_number(dtype, rng_is_one_in(rng, 2) ? size : -size);
}

static void randomize_encoding(struct rng *rng, struct ht_value_encoding *encoding)
{
    encoding->nodata_count = rng_is_one_in(rng, 3) ? 0 : rng_is_one_in(rng, 3) ? 3 : 1;
    for (int i = 0; i < encoding->nodata_count; i++)
        encoding->nodata_values[i] = generate_value(rng, encoding->dtype, rng_is_one_in(rng, 2));
    encoding->has_fill = encoding->nodata_count > 0 && rng_is_one_in(rng, 2);
    encoding->has_range = rng_is_one_in(rng, 5);
    encoding->valid_min = ht_value_from_number(encoding->dtype, 2);
    encoding->valid_max =
        ht_value_from_number(encoding->dtype, 0.75L * ht_dtype_get_max(encoding->dtype));
    encoding->packed = rng_is_one_in(rng, 4);
    encoding->scale = 0.37;
    encoding->offset = -11.5;
}

void kernel_case_randomize_encodings(struct kernel_case *kernel_case)
{
    struct ht_graph_spec *spec = &kernel_case->spec;
    for (int i = 0; i < kernel_case->input_count; i++)
        randomize_encoding(&kernel_case->rng, &kernel_case->encodings[i]);
    const enum ht_dtype dtype =
        ht_graph_spec_get_output_dtype(spec, kernel_case->encodings, kernel_case->input_count);
    const long double fills[] = {0, 7, ht_dtype_get_min(dtype), ht_dtype_get_max(dtype)};
    spec->has_fill = ht_dtype_is_integer(dtype) && rng_is_one_in(&kernel_case->rng, 2);
    spec->fill = fills[rng_generate_integer(&kernel_case->rng, 0, HT_COUNT(fills) - 1)];
}

static union ht_value generate_missing_value(struct rng *rng,
                                             const struct ht_value_encoding *encoding)
{
    if (!ht_dtype_is_integer(encoding->dtype) &&
        (encoding->nodata_count == 0 || rng_is_one_in(rng, 2)))
        return (union ht_value){.u64 = rng_generate_bits(rng) | 0x7ff8000000000000}; /* any NaN */
    return encoding
        ->nodata_values[rng_generate_integer(rng, 0, ht_max(encoding->nodata_count, 1) - 1)];
}

int kernel_case_build_graph(const struct kernel_case *kernel_case, struct ht_graph *graph,
                            struct ht_error *err)
{
    if (kernel_case->build_graph)
        return kernel_case->build_graph(kernel_case, graph, err);
    return ht_graph_build(&kernel_case->spec, kernel_case->shape, kernel_case->axes,
                          kernel_case->encodings, kernel_case->input_count, graph, err);
}

/* Values come from a pool, since long double arithmetic is slow. */
void kernel_case_fill_input(struct kernel_case *kernel_case, int input,
                            const struct ht_array_view *dense)
{
    enum { POOL = 1024 };
    struct rng *rng = &kernel_case->rng;
    const enum ht_dtype dtype = dense->dtype;
    const bool is_small = rng_is_one_in(rng, 3);
    union ht_value pool[POOL];
    for (int i = 0; i < POOL; i++)
        pool[i] = kernel_case->has_extremes && i < 12 ? generate_extreme_value(rng, dtype)
                                                      : generate_value(rng, dtype, is_small);
    for (int64_t i = 0; i < ht_region_count_elements(dense->region); i++) {
        const union ht_value value =
            rng_generate_fraction(rng) < kernel_case->missing_fraction
                ? generate_missing_value(rng, &kernel_case->encodings[input])
                : pool[rng_generate_bits(rng) % POOL];
        ht_element_store(dtype, value, (char *)dense->data + (size_t)i * ht_dtype_get_size(dtype));
    }
}

void kernel_case_print(const struct kernel_case *kernel_case)
{
    const struct ht_graph_spec *spec = &kernel_case->spec;
    const struct ht_value_encoding *encoding = kernel_case->encodings;
    printf("case %llu: %lldx%lldx%lld, depth %lld, axes %d, source %d, %d of %s (%d nodata "
           "values%s%s) to %s,",
           (unsigned long long)kernel_case->seed, (long long)kernel_case->shape.frames,
           (long long)kernel_case->shape.rows, (long long)kernel_case->shape.cols,
           (long long)kernel_case->shape.depth, kernel_case->axes, spec->source_kind,
           kernel_case->input_count, ht_dtype_get_name(encoding->dtype), encoding->nodata_count,
           encoding->has_range ? ", range" : "", encoding->packed ? ", packed" : "",
           ht_dtype_get_name(
               ht_graph_spec_get_output_dtype(spec, encoding, kernel_case->input_count)));
    for (int i = 0; i < spec->step_count; i++)
        printf(" %s %g,%g,%g", ht_step_get_name(spec->steps[i].kind), spec->steps[i].size[HT_Z],
               spec->steps[i].size[HT_Y], spec->steps[i].size[HT_X]);
    printf(", edges %d,%d,%d, pads %g,%g,%g, origin %d,%d,%d, missing %d, missing fraction %g%s\n",
           spec->edge[HT_Z], spec->edge[HT_Y], spec->edge[HT_X], spec->pad[HT_Z], spec->pad[HT_Y],
           spec->pad[HT_X], spec->origin[HT_Z], spec->origin[HT_Y], spec->origin[HT_X],
           spec->missing, kernel_case->missing_fraction,
           kernel_case->has_extremes ? ", extremes" : "");
}

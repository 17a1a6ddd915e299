#include "src/api/quantity.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/options/expression.h"

/* Weights that are typed with two or three decimals sum to 1 only this closely. */
static const double unit_gain_tolerance = 0.02;

static bool is_identity_step(const struct ht_step *step)
{
    return (ht_step_selects_elements(step->kind) || step->kind == HT_STEP_BOX ||
            (step->kind == HT_STEP_BIN && step->method != HT_AGGREGATE_STD)) &&
           step->size[HT_Y] == 1 && step->size[HT_X] == 1 && step->size[HT_Z] <= 1;
}

static bool is_aggregate(const struct ht_step *step)
{
    return step->kind == HT_STEP_BIN || step->kind == HT_STEP_REDUCE;
}

/* After such a step, the values are no longer the input's classes or angles. */
static bool replaces_quantity(const struct ht_step *step)
{
    return step->kind == HT_STEP_EXPR || (is_aggregate(step) && step->method == HT_AGGREGATE_COUNT);
}

/* Returns the first step that is not the identity, nor one that selects elements if
 * `allows_selection`. The mode needs no order of the values. */
static const struct ht_step *find_mixing_step(const struct ht_graph_spec *graph,
                                              bool allows_selection)
{
    for (const struct ht_step *step = graph->steps; step < graph->steps + graph->step_count;
         step++) {
        const bool selects = is_aggregate(step) ? ht_aggregate_selects_elements(step->method)
                                                : ht_step_selects_elements(step->kind);
        const bool is_mode = is_aggregate(step) && step->method == HT_AGGREGATE_MODE;
        if (!is_identity_step(step) && !is_mode && !(allows_selection && selects))
            return step;
    }
    return nullptr;
}

static int check_operation(const struct ht_graph_spec *graph, const struct ht_input *input,
                           struct ht_error *err)
{
    const struct ht_metadata *metadata = &input->metadata;
    const struct ht_step *step = find_mixing_step(graph, !metadata->angle_attribute);
    step = step && replaces_quantity(step) ? nullptr : step;
    const bool is_sum = graph->source_kind == HT_SOURCE_SUM;
    if (!(metadata->category_attribute || metadata->angle_attribute) || !(step || is_sum))
        return HT_OK;
    char operation[32] = "sum";
    if (step)
        snprintf(operation, sizeof operation, "--%s", ht_step_get_name(step->kind));
    if (metadata->angle_attribute)
        return ht_fail(err, HT_USAGE,
                       "%s:%s holds angles (%s), which wrap around, so %s would be wrong near "
                       "north; filter the vector's components, or give --convention cf to treat "
                       "the angles as plain numbers",
                       input->file, input->dataset, metadata->angle_attribute, operation);
    return ht_fail(
        err, HT_USAGE,
        "%s:%s holds classes (%s), which %s would mix; filter with --median, --min, "
        "--max or --bin N:mode, or give --packing none to treat the classes as plain numbers",
        input->file, input->dataset, metadata->category_attribute, operation);
}

static bool has_georeferencing(const struct ht_metadata *metadata)
{
    bool has_coordinate = false;
    for (int axis = 0; axis < metadata->rank; axis++)
        has_coordinate = has_coordinate || metadata->dimensions[axis].coordinate;
    return has_coordinate || metadata->geotransform.is_known ||
           json_object_size(metadata->auxiliary_coordinates) > 0 ||
           json_object_size(metadata->grid) > 0;
}

/* An input that states no units or no grid agrees with any. So each input is compared with the
 * first, with the first that has units, and with the first that has georeferencing. */
static int check_grids(const struct ht_input_set *set, size_t memory_bytes, struct ht_error *err)
{
    const struct ht_input *references[3];
    int reference_count = 0, status = HT_OK;
    bool has_units = false, has_grid = false;
    for (int i = set->operand_count; status == HT_OK && i < set->count; i++)
        status = ht_check_shared_dimensions(set->inputs[0], set->inputs[i], memory_bytes, err);
    for (int i = 0; status == HT_OK && i < set->operand_count; i++) {
        const struct ht_input *input = set->inputs[i];
        for (int j = 0; status == HT_OK && j < reference_count; j++)
            status = ht_check_same_grid(references[j], input, memory_bytes, err);
        const bool adds_units = !has_units && input->metadata.units;
        const bool adds_grid = !has_grid && has_georeferencing(&input->metadata);
        if (i == 0 || adds_units || adds_grid)
            references[reference_count++] = input;
        has_units |= adds_units;
        has_grid |= adds_grid;
    }
    return status;
}

int ht_check_quantities(const struct ht_settings *settings, const struct ht_input_set *set,
                        struct ht_error *err)
{
    int status = HT_OK;
    for (int i = 0; status == HT_OK && i < set->operand_count; i++)
        status = check_operation(&settings->graph, set->inputs[i], err);
    return status == HT_OK && !settings->ignores_grid
               ? check_grids(set, settings->run.memory_bytes, err)
               : status;
}

/* Absent weights leave their axis alone. */
static double sum_weights(const struct ht_weight_matrix *weights)
{
    if (!weights->values)
        return 1;
    double sum = 0;
    for (int64_t i = 0; i < ht_matrix_count_weights(weights); i++)
        sum += weights->values[i];
    return sum;
}

static double find_max_weight(const struct ht_weight_matrix *weights)
{
    double max = -INFINITY;
    for (int64_t i = 0; i < ht_matrix_count_weights(weights); i++)
        max = fmax(max, weights->values[i]);
    return max;
}

/* The factor by which a step other than a derivative multiplies a constant positive field. */
static double compute_gain(const struct ht_step *step)
{
    if (step->kind == HT_STEP_HIGHPASS || step->kind == HT_STEP_TOPHAT ||
        step->kind == HT_STEP_STD || step->kind == HT_STEP_EXPR ||
        (is_aggregate(step) && step->method >= HT_AGGREGATE_STD))
        return 0;
    if (step->kind == HT_STEP_MAX_MASK)
        return find_max_weight(&step->mask);
    return sum_weights(&step->mask) * sum_weights(&step->taps[HT_Y]) *
           sum_weights(&step->taps[HT_X]) * sum_weights(&step->taps[HT_Z]);
}

/* A difference, a residual or a multiple of a quantity is not that quantity. A total may be. */
static bool preserves_quantity(const struct ht_graph_spec *graph)
{
    double gain = 1;
    for (int i = 0; i < graph->step_count; i++)
        gain *= compute_gain(&graph->steps[i]);
    bool is_total = true;
    for (int64_t i = 0; i < graph->sum_weights.cols; i++)
        is_total = is_total && graph->sum_weights.values[i] == 1;
    if (!is_total)
        gain *= sum_weights(&graph->sum_weights);
    return fabs(gain - 1) <= unit_gain_tolerance;
}

/* The output is in base / spacing^order. A base of nullptr is unknown. */
struct units {
    const char *base;
    int order;
};

static struct units apply_step(const struct ht_graph_spec *graph, const struct ht_step *step,
                               enum ht_filtered_axes axes, struct units units)
{
    switch (step->kind) {
    case HT_STEP_SLOPE:
    case HT_STEP_ASPECT:
        return (struct units){"degree"};
    case HT_STEP_HILLSHADE:
        return (struct units){"1"};
    case HT_STEP_SOBEL: /* a multiple of the derivative */
        return (struct units){};
    case HT_STEP_EXPR:
        return ht_expression_keeps_units(step->text) ? units : (struct units){};
    case HT_STEP_GRADIENT:
    case HT_STEP_LAPLACIAN:
        return (struct units){units.base, units.order + (step->kind == HT_STEP_GRADIENT ? 1 : 2)};
    case HT_STEP_GAUSSIAN:
        for (int axis = 0; axis < HT_AXIS_COUNT; axis++)
            if (ht_get_list_index(axes, axis) >= 0)
                units.order += graph->order[ht_get_list_index(axes, axis)];
        return units;
    default:
        return replaces_quantity(step) ? (struct units){"1"} : units;
    }
}

static void derive_units(struct ht_output_request *request)
{
    const struct ht_graph_spec *graph = &request->settings.graph;
    const struct ht_input_set *set = request->set;
    static const char unstated[] = "";
    const char *stated =
        set->count && set->inputs[0]->metadata.units ? set->inputs[0]->metadata.units : unstated;
    struct units units = {stated};
    for (int i = 0; i < set->operand_count; i++)
        units.base =
            set->inputs[i]->metadata.is_in_stored_units && graph->source_kind != HT_SOURCE_COPY
                ? nullptr
                : units.base;
    for (int i = 0; i < graph->step_count; i++)
        units = apply_step(graph, &graph->steps[i], set->layout.filtered_axes, units);
    request->spec.keeps_units = units.base == stated && units.order == 0;
    if (request->spec.keeps_units || !units.base || !*units.base ||
        (units.order > 0 && (!graph->has_auto_spacing || !*set->spacing_units)))
        return;
    const bool is_quotient = strchr(units.base, '/');
    if ((units.order == 0 ? asprintf(&request->units, "%s", units.base)
                          : asprintf(&request->units, is_quotient ? "(%s) %s-%d" : "%s %s-%d",
                                     units.base, set->spacing_units, units.order)) < 0)
        request->units = nullptr;
    request->spec.derivation.units = request->units;
}

/* Extends the input's cell_methods, if it has one, by a sole binning or reduction. */
static void derive_cell_methods(struct ht_output_request *request)
{
    static const char *const names[HT_AGGREGATE_METHOD_COUNT] = {
        "mean", "sum", "minimum", "maximum", "median", "mode", "standard_deviation"};
    const struct ht_graph_spec *graph = &request->settings.graph;
    const struct ht_input_set *set = request->set;
    const char *method = nullptr;
    int count = 0;
    for (int i = 0; i < graph->step_count; i++)
        if (is_aggregate(&graph->steps[i]) && !is_identity_step(&graph->steps[i]))
            method = count++ ? nullptr : names[graph->steps[i].method];
    char *earlier =
        count && set->count ? ht_input_read_text(set->inputs[0], "cell_methods") : nullptr;
    size_t length;
    FILE *stream = earlier && method ? open_memstream(&request->cell_methods, &length) : nullptr;
    if (stream) {
        fputs(earlier, stream);
        for (int axis = 0; axis < set->layout.rank; axis++) {
            const char *name = set->inputs[0]->metadata.dimensions[axis].name;
            if (name && (set->axis_maps[axis].step > 1 || set->axis_maps[axis].output_axis < 0))
                fprintf(stream, " %s:", name);
        }
        fprintf(stream, " %s", method);
        fclose(stream);
    }
    if (earlier)
        request->spec.derivation.cell_methods = request->cell_methods ? request->cell_methods : "";
    free(earlier);
}

void ht_describe_output_quantity(struct ht_output_request *request)
{
    const struct ht_graph_spec *graph = &request->settings.graph;
    const struct ht_input_set *set = request->set;
    struct ht_output_spec *spec = &request->spec;
    derive_units(request);
    derive_cell_methods(request);
    if (request->settings.units) {
        free(request->units);
        spec->derivation.units = request->units =
            *request->settings.units ? strdup(request->settings.units) : nullptr;
        spec->keeps_units = false;
    }
    spec->keeps_standard_name = spec->keeps_units && preserves_quantity(graph);
    spec->keeps_categories =
        (graph->source_kind == HT_SOURCE_INPUT || graph->source_kind == HT_SOURCE_COPY) &&
        !find_mixing_step(graph, true);
    bool *changes_quantity = &spec->derivation.changes_quantity;
    *changes_quantity = ht_spec_has_step(graph, HT_TERRAIN_STEPS | HT_STEP_BIT(STD));
    spec->is_angular = set->count > 0 && set->inputs[0]->metadata.angle_attribute;
    for (const struct ht_step *step = graph->steps; step < graph->steps + graph->step_count;
         step++) {
        *changes_quantity |=
            replaces_quantity(step) || (is_aggregate(step) && step->method == HT_AGGREGATE_STD);
        spec->is_angular =
            step->kind == HT_STEP_ASPECT || (spec->is_angular && !replaces_quantity(step));
    }
}

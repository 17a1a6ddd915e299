/* Restores settings from a stored recipe of any version. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/util/text.h"
#include "kernels/graph/footprint.h"
#include "src/options/recipe.h"
#include "src/options/table.h"

void ht_migrate_version_1_settings(struct ht_settings *settings)
{
    settings->read.convention = HT_CONVENTION_CF;
    settings->read.packing = HT_PACKING_AUTO;
    struct ht_graph_spec *graph = &settings->graph;
    graph->has_packing = true;
    graph->pack_scale = 1;
    graph->pack_offset = 0;
    graph->has_negative_weight_limit = true;
    graph->negative_weight_limit = 0;
    graph->has_fixed_precision = true;
    graph->sobel_ignores_spacing = true;
    graph->gradient_spreads_missing = true;
    graph->has_fallback_fill = false;
}

/* The inverse of ht_json_from_number. Returns NaN for anything else. */
static long double parse_number(const json_t *json)
{
    long double number = NAN;
    if (json_is_integer(json))
        number = json_integer_value(json);
    else if (json_is_real(json))
        number = json_real_value(json);
    else if (json_is_string(json) && !ht_parse_exact_number(json_string_value(json), &number))
        number = NAN;
    return number;
}

/* A malformed matrix gives NaN weights, which the settings reject. */
static int set_weights(struct ht_settings *settings, const char *name, const json_t *list,
                       struct ht_error *err)
{
    const bool has_frames = json_is_array(json_array_get(json_array_get(list, 0), 0));
    const json_t *first = has_frames ? json_array_get(list, 0) : list;
    const size_t frame_count = has_frames ? json_array_size(list) : 0;
    const size_t row_count = json_array_size(first),
                 col_count = json_array_size(json_array_get(first, 0));
    const size_t count = ht_max_size(frame_count, 1) * row_count * col_count;
    double *weights =
        count <= HT_MAX_FOOTPRINT_ELEMENTS ? calloc(count + 1, sizeof *weights) : nullptr;
    for (size_t i = 0; weights && i < count; i++) {
        const json_t *rows = has_frames ? json_array_get(list, i / col_count / row_count) : list;
        weights[i] = (double)parse_number(
            json_array_get(json_array_get(rows, i / col_count % row_count), i % col_count));
    }
    const int status = ht_settings_set_weights_3d(settings, name, weights, (int64_t)frame_count,
                                                  (int64_t)row_count, (int64_t)col_count, err);
    free(weights);
    return status;
}

/* A recipe holds weights only as numbers: as text they could name any file for verify to open. */
static int set_text(struct ht_settings *settings, const char *name, const json_t *value,
                    struct ht_error *err)
{
    const struct ht_option *option = ht_find_option(name);
    if (option && ht_option_has_weights(option, json_string_value(value)))
        return HT_USAGE;
    return ht_settings_set_text(settings, name, json_string_value(value), HT_REPEAT_REPLACES, err);
}

static bool parse_settings(json_t *json, struct ht_settings *settings)
{
    const char *command, *name;
    json_t *steps, *options, *item;
    size_t index;
    struct ht_error ignored = {};
    if (json_unpack(json, "{ss so so}", "command", &command, "steps", &steps, "options",
                    &options) != 0 ||
        !ht_find_source_kind(command, &settings->graph.source_kind))
        return false;
    json_array_foreach (steps, index, item) {
        name = json_string_value(json_object_get(item, "name"));
        const json_t *weights = json_object_get(item, "weights");
        if ((weights ? set_weights(settings, name, weights, &ignored)
                     : set_text(settings, name, json_object_get(item, "value"), &ignored)) != HT_OK)
            return false;
    }
    json_object_foreach (options, name, item)
        if (set_text(settings, name, item, &ignored) != HT_OK)
            return false;
    const json_t *fill = json_object_get(json, "fallback_fill");
    settings->graph.has_fallback_fill = fill != nullptr;
    settings->graph.fallback_fill = fill ? parse_number(fill) : 0;
    return true;
}

/* The caller frees the result. */
static char *parse_name(const json_t *name)
{
    if (json_is_string(name))
        return strdup(json_string_value(name));
    char *text = json_is_array(name) ? calloc(json_array_size(name) + 1, 1) : nullptr;
    for (size_t i = 0; text && i < json_array_size(name); i++)
        text[i] = (char)json_integer_value(json_array_get(name, i));
    return text;
}

/* Returns the length of `list`, or -1 if it is over `max_count` or `dtype` cannot hold a value. */
static int parse_values(const json_t *list, enum ht_dtype dtype, size_t max_count,
                        union ht_value *values)
{
    const size_t count = json_array_size(list);
    for (size_t i = 0; i < count; i++) {
        const long double number = parse_number(json_array_get(list, i));
        if (i == max_count || !ht_dtype_can_represent(dtype, number))
            return -1;
        values[i] = ht_value_from_number(dtype, number);
    }
    return (int)count;
}

static bool parse_axes(const json_t *list, struct ht_recipe_input *input)
{
    for (const json_t *axis; (axis = json_array_get(list, (size_t)input->axis_count));) {
        if (input->axis_count == HT_COUNT(input->axes) || !json_is_integer(axis))
            return false;
        input->axes[input->axis_count++] = (int)json_integer_value(axis);
    }
    return input->axis_count > 0;
}

static bool parse_reading(json_t *reading, struct ht_recipe_input *input)
{
    struct ht_value_encoding *encoding = &input->encoding;
    const char *dtype_name;
    json_t *axes = nullptr, *packing = nullptr, *nodata = nullptr, *range = nullptr;
    int has_fill;
    if (json_unpack(reading, "{ss s?o ss s?o s?o s?o sb}", "convention", &input->convention, "axes",
                    &axes, "type", &dtype_name, "packing", &packing, "nodata", &nodata,
                    "valid_range", &range, "has_fill", &has_fill) != 0 ||
        (axes && !parse_axes(axes, input)) ||
        (packing && json_unpack(packing, "[FF]", &encoding->scale, &encoding->offset) != 0) ||
        !ht_find_dtype(dtype_name, &encoding->dtype))
        return false;
    union ht_value limits[2] = {};
    const int limit_count = parse_values(range, encoding->dtype, 2, limits);
    encoding->nodata_count =
        parse_values(nodata, encoding->dtype, HT_MAX_NODATA_VALUES, encoding->nodata_values);
    encoding->packed = packing != nullptr;
    encoding->has_range = range != nullptr;
    encoding->has_fill = has_fill;
    encoding->valid_min = limits[0];
    encoding->valid_max = limits[1];
    input->has_encoding = true;
    return limit_count == (range ? 2 : 0) && encoding->nodata_count >= has_fill;
}

static bool parse_inputs(struct ht_parsed_recipe *recipe, json_int_t version)
{
    const json_t *entries = json_object_get(recipe->json, "inputs");
    const size_t count = json_array_size(entries);
    const enum ht_source_kind kind = recipe->settings.graph.source_kind;
    const bool has_named_inputs = ht_spec_has_step(&recipe->settings.graph, HT_STEP_BIT(EXPR));
    if (count >
            (kind == HT_SOURCE_SUM || has_named_inputs ? HT_MAX_INPUTS : kind < HT_SOURCE_RANDOM) ||
        (count == 0 && kind < HT_SOURCE_RANDOM))
        return false;
    recipe->input_count = (int)count;
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(entries, i);
        struct ht_recipe_input *input = &recipe->inputs[i];
        input->file = parse_name(json_object_get(entry, "file"));
        input->dataset = parse_name(json_object_get(entry, "dataset"));
        input->name = i ? json_string_value(json_object_get(entry, "name")) : nullptr;
        input->directory_hashes = json_object_get(entry, "directory_hashes");
        input->convention = recipe->settings.read.convention;
        if (!input->file || !input->dataset ||
            (i > 0 && (kind == HT_SOURCE_SUM) == (input->name != nullptr)) ||
            !ht_fingerprint_from_json(entry, &input->fingerprint) ||
            !ht_parse_digest(entry, "truncated_stamp", &input->truncated_stamp) ||
            (version > 1 && !parse_reading(json_object_get(entry, "reading"), input)))
            return false;
    }
    return true;
}

int ht_recipe_parse(const char *text, const char *label, struct ht_parsed_recipe *recipe,
                    struct ht_error *err)
{
    ht_settings_init(&recipe->settings);
    recipe->json = json_loads(text, 0, nullptr);
    const json_int_t version = json_integer_value(json_object_get(recipe->json, "version"));
    if (version > HT_RECIPE_VERSION)
        return ht_fail(err, HT_FAILED,
                       "%s: its recipe has version %lld; upgrade halotile to read it", label,
                       (long long)version);
    const bool has_settings = version >= 1 && parse_settings(recipe->json, &recipe->settings);
    if (version == 1)
        ht_migrate_version_1_settings(&recipe->settings);
    if (!has_settings || !parse_inputs(recipe, version))
        return ht_fail(err, HT_FAILED, "%s: its recipe is damaged, so it cannot be verified",
                       label);
    return HT_OK;
}

void ht_parsed_recipe_release(struct ht_parsed_recipe *recipe)
{
    for (int i = 0; i < recipe->input_count; i++) {
        free(recipe->inputs[i].dataset);
        free(recipe->inputs[i].file);
    }
    ht_settings_release(&recipe->settings);
    json_decref(recipe->json);
}

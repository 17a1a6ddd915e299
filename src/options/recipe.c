/* Serializes settings and inputs as a recipe. */
#include "src/options/recipe.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "io/util/file_set.h"
#include "io/util/path.h"
#include "io/util/text.h"
#include "src/options/table.h"

static const char *const source_kind_names[] = {[HT_SOURCE_INPUT] = "filter",
                                                [HT_SOURCE_SUM] = "sum",
                                                [HT_SOURCE_COPY] = "convert",
                                                [HT_SOURCE_RANDOM] = "random",
                                                [HT_SOURCE_JULIA] = "julia"};

bool ht_find_source_kind(const char *name, enum ht_source_kind *kind)
{
    for (int i = 0; name && i < HT_COUNT(source_kind_names); i++) {
        if (strcmp(name, source_kind_names[i]) == 0) {
            *kind = (enum ht_source_kind)i;
            return true;
        }
    }
    return false;
}

static json_t *describe_frame(const double *values, int64_t row_count, int64_t col_count)
{
    json_t *rows = json_array();
    for (int64_t y = 0; y < row_count; y++) {
        json_t *row = json_array();
        for (int64_t x = 0; x < col_count; x++)
            json_array_append_new(row, json_real(values[y * col_count + x]));
        json_array_append_new(rows, row);
    }
    return rows;
}

static json_t *describe_weights(const struct ht_weight_matrix *weights)
{
    const int64_t rows = weights->rows, cols = weights->cols;
    json_t *list = weights->frames ? json_array() : describe_frame(weights->values, rows, cols);
    for (int64_t z = 0; z < weights->frames; z++)
        json_array_append_new(list, describe_frame(weights->values + z * rows * cols, rows, cols));
    return list;
}

/* The values of a repeated option are joined with commas. */
static json_t *describe_option(const struct ht_argument *argument, const json_t *earlier)
{
    if (earlier)
        return json_sprintf("%s,%s", json_string_value(earlier), argument->text);
    return argument->text ? ht_json_from_text(argument->text) : json_null();
}

/* Returns the recipe without its inputs. The weights of a sum are listed among the steps. */
static json_t *describe_settings(const struct ht_settings *settings, int version)
{
    json_t *steps = json_array(), *options = json_object();
    for (int i = 0; i < settings->argument_count; i++) {
        const struct ht_argument *argument = &settings->arguments[i];
        const char *name = argument->option->usage.name;
        if (argument->weights.values)
            json_array_append_new(steps, json_pack("{ss so}", "name", name, "weights",
                                                   describe_weights(&argument->weights)));
        else if (argument->option->usage.is_step)
            json_array_append_new(steps, json_pack("{ss so}", "name", name, "value",
                                                   describe_option(argument, nullptr)));
        else if (argument->option->flags & HT_OPTION_IN_RECIPE)
            json_object_set_new(options, name,
                                describe_option(argument, json_object_get(options, name)));
    }
    return json_pack("{si ss so so}", "version", version, "command",
                     source_kind_names[settings->graph.source_kind], "steps", steps, "options",
                     options);
}

static json_t *describe_name(const char *name)
{
    json_t *string = json_string(name);
    if (string)
        return string;
    json_t *bytes = json_array();
    for (; *name; name++)
        json_array_append_new(bytes, json_integer((unsigned char)*name));
    return bytes;
}

static json_t *describe_values(enum ht_dtype dtype, const union ht_value *values, int count)
{
    json_t *list = count > 0 ? json_array() : nullptr;
    for (int i = 0; i < count; i++)
        json_array_append_new(list, ht_json_from_number(ht_value_to_number(dtype, values[i])));
    return list;
}

static json_t *describe_reading(const struct ht_input *input)
{
    const struct ht_layout *layout = &input->layout;
    const struct ht_value_encoding *encoding = &input->source.encoding;
    const union ht_value range[] = {encoding->valid_min, encoding->valid_max};
    int axes[3];
    json_t *axis_list = layout->rank > 1 ? json_array() : nullptr;
    for (int i = 0; axis_list && i < ht_layout_get_filtered_axes(layout, axes); i++)
        json_array_append_new(axis_list, json_integer(axes[i]));
    return json_pack(
        "{ss so* ss so* so* so* sb}", "convention", input->metadata.convention, "axes", axis_list,
        "type", ht_dtype_get_name(encoding->dtype), "packing",
        encoding->packed ? json_pack("[ff]", encoding->scale, encoding->offset) : nullptr, "nodata",
        describe_values(encoding->dtype, encoding->nodata_values, encoding->nodata_count),
        "valid_range", describe_values(encoding->dtype, range, encoding->has_range ? 2 : 0),
        "has_fill", encoding->has_fill);
}

int ht_hash_directory_name(const char *name, size_t length)
{
    return (int)(XXH3_64bits(name, length) & UINT8_MAX);
}

static json_t *hash_directories(const char *file)
{
    json_t *hashes = json_array();
    for (const char *name = file + 1, *end; (end = strchr(name, '/')); name = end + 1)
        json_array_append_new(hashes,
                              json_integer(ht_hash_directory_name(name, (size_t)(end - name))));
    return hashes;
}

/* Returns the length of the longest directory that two absolute paths share, with its slash. */
static size_t measure_common_directory(const char *a, const char *b)
{
    size_t length = 1;
    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        if (a[i] == '/')
            length = i + 1;
    return length;
}

/* Both arguments are relative to one directory. The caller frees the result. */
static char *make_relative_path(const char *output_path, const char *file)
{
    char *path = nullptr;
    size_t size;
    FILE *stream = open_memstream(&path, &size);
    if (!stream)
        return nullptr;
    for (const char *slash = output_path; (slash = strchr(slash, '/')); slash++)
        fputs("../", stream);
    fputs(file, stream);
    fclose(stream);
    return path;
}

static char *format_json(json_t *json)
{
    return json ? json_dumps(json, JSON_SORT_KEYS | JSON_ENCODE_ANY) : nullptr;
}

/* A pattern may have wildcards in its directories, which then cannot be resolved. */
static char *resolve_input_path(const char *name)
{
    char *path = realpath(name, nullptr);
    const size_t length = strcspn(name, "*?[");
    const char *slash = memrchr(name, '/', length);
    char *prefix = slash ? strndup(name, (size_t)(slash + 1 - name)) : strdup(".");
    char *directory = !path && prefix ? realpath(prefix, nullptr) : nullptr;
    if (directory &&
        asprintf(&path, "%s/%s", directory[1] ? directory : "", slash ? slash + 1 : name) < 0)
        path = nullptr;
    free(directory);
    free(prefix);
    return path;
}

/* Appends the input's entry to `entries` and its name to `history`. */
static int add_input(const struct ht_input *input, const char *name, const char *output_path,
                     json_t *entries, FILE *history, struct ht_error *err)
{
    struct ht_fingerprint fingerprint;
    const int status = ht_file_set_get_fingerprint(input->file_set, &fingerprint, err);
    if (status != HT_OK)
        return status;
    char *file = resolve_input_path(input->file);
    if (!file)
        return ht_fail(err, HT_FAILED, "cannot resolve %s: %s", input->file, strerror(errno));
    const size_t common_length = measure_common_directory(output_path, file);
    const bool shares_only_root = common_length == 1;
    char *path = shares_only_root
                     ? strdup(basename(file))
                     : make_relative_path(output_path + common_length, file + common_length);
    json_t *hashes = shares_only_root ? hash_directories(file) : nullptr;
    free(file);
    if (!path) {
        json_decref(hashes);
        return ht_fail_out_of_memory(err);
    }
    if (name)
        fprintf(history, " --input %s=%s:%s", name, path, input->dataset);
    else
        fprintf(history, " %s:%s", path, input->dataset);
    json_t *entry = json_pack("{so so* so so ss*}", "file", describe_name(path), "directory_hashes",
                              hashes, "dataset", describe_name(input->dataset), "reading",
                              describe_reading(input), "name", name);
    free(path);
    json_object_set_new(
        entry, "truncated_stamp",
        json_sprintf("%016" PRIx64, ht_file_set_compute_truncated_stamp(input->file_set)));
    const bool failed = json_object_update_new(entry, ht_fingerprint_to_json(&fingerprint)) != 0;
    return json_array_append_new(entries, entry) != 0 || failed ? ht_fail_out_of_memory(err)
                                                                : HT_OK;
}

/* Returns a list of each entry's value for `key`. */
static json_t *collect_values(const json_t *entries, const char *key)
{
    json_t *values = json_array();
    for (size_t i = 0; i < json_array_size(entries); i++)
        json_array_append(values, json_object_get(json_array_get(entries, i), key));
    return values;
}

static int serialize_recipe(const struct ht_settings *settings, json_t *entries,
                            struct ht_recipe *recipe, struct ht_error *err)
{
    const struct ht_graph_spec *graph = &settings->graph;
    json_t *json = describe_settings(settings, HT_RECIPE_VERSION);
    json_object_set_new(json, "inputs", collect_values(entries, "dataset"));
    if (json_object_get(json_array_get(entries, 1), "name"))
        json_object_set_new(json, "names", collect_values(entries, "name"));
    recipe->key = format_json(json);
    json_object_del(json, "names");

    json_t *readings = collect_values(entries, "reading");
    if (graph->has_fallback_fill) {
        json_object_set_new(json, "fallback_fill", ht_json_from_number(graph->fallback_fill));
        json_array_append(readings, json_object_get(json, "fallback_fill"));
    }
    char *readings_text = format_json(readings);
    json_object_set(json, "inputs", entries);
    recipe->text = format_json(json);
    const bool is_complete = recipe->key && recipe->text && recipe->history && readings_text;
    if (is_complete)
        recipe->reading_digest = XXH3_64bits(readings_text, strlen(readings_text));
    free(readings_text);
    json_decref(readings);
    json_decref(json);
    return is_complete ? HT_OK : ht_fail_out_of_memory(err);
}

static void print_weights(FILE *stream, const struct ht_weight_matrix *weights)
{
    enum { MAX_PRINTED_COUNT = 9 };
    if (weights->frames > 0 || weights->rows > 1 || weights->cols > MAX_PRINTED_COUNT) {
        fputs(" (", stream);
        if (weights->frames > 0)
            fprintf(stream, "%" PRId64 " x ", weights->frames);
        fprintf(stream, "%" PRId64 " x %" PRId64 " weights)", weights->rows, weights->cols);
        return;
    }
    for (int64_t i = 0; i < weights->cols; i++)
        fprintf(stream, "%c%g", i ? ',' : ' ', weights->values[i]);
}

/* Prints the steps, and then the options. */
static void print_arguments(FILE *stream, const struct ht_settings *settings)
{
    for (int is_step = 1; is_step >= 0; is_step--) {
        for (int i = 0; i < settings->argument_count; i++) {
            const struct ht_argument *argument = &settings->arguments[i];
            const struct ht_option *option = argument->option;
            if (option->usage.is_step != is_step ||
                !(is_step || option->flags & HT_OPTION_IN_RECIPE))
                continue;
            fprintf(stream, "%s--%s", ftell(stream) > 0 ? " " : "", option->usage.name);
            if (argument->weights.values)
                print_weights(stream, &argument->weights);
            else if (argument->text)
                fprintf(stream, " %s", argument->text);
        }
    }
}

char *ht_recipe_format_arguments(const struct ht_settings *settings)
{
    char *text = nullptr;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (stream) {
        print_arguments(stream, settings);
        fclose(stream);
    }
    return text;
}

/* Returns the byte length of the control character or Unicode line break at `text`, or 0. */
static size_t measure_line_break(const char *text)
{
    if ((unsigned char)*text < ' ')
        return 1;
    if (strncmp(text, "\xc2\x85", 2) == 0)
        return 2;
    return strncmp(text, "\u2028", 3) == 0 || strncmp(text, "\u2029", 3) == 0 ? 3 : 0;
}

/* Replaces `*line` with one line of UTF-8, in which the bytes that prevent that are \xNN. */
static void escape_line(char **line)
{
    json_t *string = *line ? ht_json_from_text(*line) : nullptr;
    const char *text = json_string_value(string);
    free(*line);
    *line = text ? calloc(4 * strlen(text) + 1, 1) : nullptr;
    size_t escape_count = 0;
    for (char *end = *line; end && *text; text++) {
        escape_count = escape_count > 1 ? escape_count - 1 : measure_line_break(text);
        end += sprintf(end, escape_count ? "\\x%02x" : "%c", (unsigned char)*text);
    }
    json_decref(string);
}

int ht_recipe_create(const struct ht_settings *settings, struct ht_input *const *inputs,
                     char *const *names, int input_count, const char *output_file,
                     struct ht_recipe *recipe, struct ht_error *err)
{
    size_t size;
    FILE *history = open_memstream(&recipe->history, &size);
    if (!history)
        return ht_fail_out_of_memory(err);
    fprintf(history, "halotile %s %s%s", HALOTILE_VERSION, input_count ? "" : "generate ",
            source_kind_names[settings->graph.source_kind]);
    /* If the output's directory is absent, preparing the output reports that. */
    char *output_path = ht_resolve_path(output_file);
    json_t *entries = json_array();
    int status = HT_OK;
    for (int i = 0; status == HT_OK && i < input_count; i++)
        status =
            add_input(inputs[i], names[i], output_path ? output_path : "/", entries, history, err);
    free(output_path);
    print_arguments(history, settings);
    fclose(history);
    escape_line(&recipe->history);
    if (status == HT_OK)
        status = serialize_recipe(settings, entries, recipe, err);
    json_decref(entries);
    return status;
}

void ht_recipe_extend_history(struct ht_recipe *recipe, const char *separator, const char *text)
{
    char *line;
    if (asprintf(&line, "%s%s%s", recipe->history, separator, text) < 0)
        return;
    escape_line(&line);
    if (!line)
        return;
    free(recipe->history);
    recipe->history = line;
}

void ht_recipe_release(struct ht_recipe *recipe)
{
    free(recipe->history);
    free(recipe->key);
    free(recipe->text);
}

char *ht_recipe_format_version_1(const struct ht_settings *settings, struct ht_input *const *inputs,
                                 const char *const *input_names, int input_count)
{
    static const char *const later_options[] = {"convention", "packing", "pack"};
    json_t *json = describe_settings(settings, 1), *entries = json_array();
    for (int i = 0; i < HT_COUNT(later_options); i++)
        json_object_del(json_object_get(json, "options"), later_options[i]);
    for (int i = 0; i < input_count; i++) {
        const uint64_t stamp = ht_file_set_compute_stamp(inputs[i]->file_set);
        /* Version 1 stored the dataset's path as it was given, without normalizing it. */
        const char *suffix = input_names[i] + strlen(inputs[i]->file);
        const char *dataset = *suffix ? suffix + 1 : inputs[i]->dataset;
        json_array_append_new(entries,
                              json_pack("{so so so}", "file", describe_name(inputs[i]->files[0]),
                                        "dataset", describe_name(dataset), "stamp",
                                        json_sprintf("%016" PRIx64, stamp)));
    }
    json_object_set_new(json, "inputs", entries);
    char *text = format_json(json);
    json_decref(json);
    return text;
}

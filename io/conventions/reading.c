#include "io/conventions/reading.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/util/text.h"

static const char white_space[] = " \t\r\n";

/* Takes over `value`. Returns nullptr without memory. */
static json_t *add_to_pool(struct ht_reading *reading, json_t *value)
{
    if (json_array_append_new(reading->pool, value) == 0)
        return value;
    (void)ht_fail_out_of_memory(reading->err);
    return nullptr;
}

/* Frees `text`. Returns "" without memory. */
static const char *intern_string(struct ht_reading *reading, char *text)
{
    const json_t *string = add_to_pool(reading, json_string_nocheck(text));
    free(text);
    return string ? json_string_value(string) : "";
}

struct ht_reading ht_reading_open(const struct ht_input *input, struct ht_error *err)
{
    if (input && input->tree->lock)
        input->tree->lock();
    return (struct ht_reading){.err = err,
                               .pool = json_array(),
                               .tree = input ? input->tree : nullptr,
                               .path = input ? input->metadata.path : nullptr};
}

void ht_reading_close(struct ht_reading *reading)
{
    json_decref(reading->pool);
    if (reading->tree && reading->tree->unlock)
        reading->tree->unlock();
}

const char *ht_format_string(struct ht_reading *reading, const char *format, ...)
{
    va_list arguments;
    char *text;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return intern_string(reading, length < 0 ? nullptr : text);
}

const char *ht_resolve_node(struct ht_reading *reading, const char *node)
{
    if (strcmp(node, ".") == 0)
        return reading->path;
    return *node == '/' ? node : intern_string(reading, ht_join_path(reading->path, node));
}

struct ht_tree_node ht_inspect_node(struct ht_reading *reading, const char *node)
{
    return reading->tree->get_node(reading->tree, ht_resolve_node(reading, node));
}

bool ht_is_in_own_file(const struct ht_reading *reading)
{
    return reading->tree == reading->array->locations[0].tree;
}

json_t *ht_find_attributes(struct ht_reading *reading, const char *node, const char *pattern)
{
    json_t *names =
        reading->tree->list_attributes(reading->tree, ht_resolve_node(reading, node), reading->err);
    json_t *matches = nullptr, *unused;
    const char *name;
    json_object_foreach (names, name, unused) {
        const bool is_exact = strcmp(name, pattern) == 0;
        if (!is_exact && (reading->is_cf_only || !ht_name_matches(name, pattern)))
            continue;
        matches = matches ? matches : add_to_pool(reading, json_array());
        if (json_array_insert_new(matches, is_exact ? 0 : json_array_size(matches),
                                  json_string_nocheck(name)) != 0)
            (void)ht_fail_out_of_memory(reading->err);
    }
    json_decref(names);
    return matches;
}

json_t *ht_consume_attributes(struct ht_reading *reading, const char *node, const char *pattern)
{
    json_t *names = ht_find_attributes(reading, node, pattern), *name;
    if (!names || !ht_is_in_own_file(reading))
        return names;
    json_t *consumed = reading->metadata->consumed_attributes;
    const char *path = ht_resolve_node(reading, node);
    if (!json_object_get(consumed, path))
        json_object_set_new_nocheck(consumed, path, json_object());
    size_t index;
    json_array_foreach (names, index, name)
        json_object_set_nocheck(json_object_get(consumed, path), json_string_value(name),
                                json_null());
    return names;
}

const char *ht_get_first_name(const json_t *names)
{
    return json_string_value(json_array_get(names, 0));
}

const char *ht_find_attribute(struct ht_reading *reading, const char *node, const char *pattern)
{
    return ht_get_first_name(ht_find_attributes(reading, node, pattern));
}

bool ht_has_exact_attribute(struct ht_reading *reading, const char *node, const char *name)
{
    const char *found = ht_find_attribute(reading, node, name);
    return found && strcmp(found, name) == 0;
}

static const char *read_trimmed_text(struct ht_reading *reading, const char *node,
                                     const char *attribute)
{
    char *text = reading->tree->read_text(reading->tree, ht_resolve_node(reading, node), attribute,
                                          reading->err);
    if (!text)
        return nullptr;
    for (size_t end = strlen(text); end > 0 && strchr(white_space, text[end - 1]);)
        text[--end] = '\0';
    const char *interned = intern_string(reading, text);
    return interned + strspn(interned, white_space);
}

const char *ht_read_text(struct ht_reading *reading, const char *node, const char *pattern)
{
    const char *attribute = pattern ? ht_find_attribute(reading, node, pattern) : nullptr;
    return pattern && !attribute ? nullptr : read_trimmed_text(reading, node, attribute);
}

/* Accepts lists such as "-999" and "0.f, 1.f". */
static bool parse_numbers(const char *text, struct ht_number_list *numbers)
{
    *numbers = (struct ht_number_list){.dtype = strchr(text, '.') ? HT_F64 : HT_I64};
    if (ht_name_matches(text, "N/A|NA|none|null|not applicable"))
        return true;
    while (*(text += strspn(text, " \t\n,[]"))) {
        if (numbers->count == HT_MAX_NODATA_VALUES)
            return false;
        text = ht_parse_exact_number(text, &numbers->values[numbers->count++]);
        if (!text)
            return false;
        text += *text == 'f';
    }
    return true;
}

bool ht_read_numbers(struct ht_reading *reading, const char *node, const char *attribute,
                     struct ht_number_list *numbers)
{
    const char *text = read_trimmed_text(reading, node, attribute);
    const bool is_numeric =
        text ? parse_numbers(text, numbers)
             : reading->tree->read_numbers(reading->tree, ht_resolve_node(reading, node), attribute,
                                           numbers, reading->err);
    /* A flag such as nodata = False is no element of an array that is not boolean itself. */
    if (!is_numeric || (numbers->is_boolean && reading->array && !reading->array->is_boolean))
        *numbers = (struct ht_number_list){.dtype = HT_F64};
    return is_numeric;
}

json_t *ht_read_json_attributes(struct ht_reading *reading, const char *node)
{
    struct ht_tree *tree = reading->tree;
    const char *path = ht_resolve_node(reading, node), *name;
    json_t *names = tree->list_attributes(tree, path, reading->err), *unused;
    json_t *attributes = add_to_pool(reading, json_object());
    json_object_foreach (names, name, unused) {
        json_t *value = tree->read_value(tree, path, name, reading->err);
        json_object_set_new_nocheck(attributes, name, value ? value : json_null());
    }
    json_decref(names);
    return attributes;
}

json_t *ht_split_text(struct ht_reading *reading, const char *text, const char *separators)
{
    json_t *words = text ? add_to_pool(reading, json_array()) : nullptr;
    while (words && *(text += strspn(text, separators))) {
        const size_t length = strcspn(text, separators);
        json_array_append_new(words, json_stringn_nocheck(text, length));
        text += length;
    }
    return words;
}

int ht_extract_numbers(struct ht_reading *reading, const char *text, int capacity, double *numbers)
{
    json_t *words = ht_split_text(reading, text, " \t\r\n,()<>");
    int count = 0;
    for (size_t i = 0; count < capacity && i < json_array_size(words); i++) {
        const char *end =
            ht_parse_number(json_string_value(json_array_get(words, i)), &numbers[count]);
        count += end && !*end;
    }
    return count;
}

bool ht_lists_array(struct ht_reading *reading, const char *attribute, const char *path)
{
    json_t *words = ht_split_text(reading, ht_read_text(reading, ".", attribute), " \t\n,"), *word;
    size_t index;
    json_array_foreach (words, index, word)
        if (strcmp(basename(json_string_value(word)), basename(path)) == 0)
            return true;
    return false;
}

const char *ht_describe_attribute(struct ht_reading *reading, const char *node,
                                  const char *attribute)
{
    const char *path = ht_resolve_node(reading, node);
    if (attribute && strcmp(path, reading->path) == 0)
        return attribute;
    return ht_format_string(reading, "%s%s%s", attribute ? attribute : "", attribute ? " of " : "",
                            path);
}

void ht_add_georeferencing(struct ht_reading *reading, const char *node)
{
    const char *path = ht_resolve_node(reading, node);
    if (ht_is_in_own_file(reading) && ht_inspect_node(reading, path).kind != HT_TREE_ABSENT &&
        !ht_is_path_within(reading->path, path))
        json_object_set_nocheck(reading->metadata->georeferencing, path, json_null());
}

void ht_add_grid_text(struct ht_reading *reading, const char *name, const char *text)
{
    if (text && !json_object_get(reading->metadata->grid, name))
        json_object_set_new_nocheck(reading->metadata->grid, name, ht_json_from_text(text));
}

static void add_grid_value(struct ht_reading *reading, const char *node, const char *attribute)
{
    const char *name = attribute ? attribute : basename(ht_resolve_node(reading, node));
    struct ht_number_list numbers;
    if (!ht_read_numbers(reading, node, attribute, &numbers)) {
        ht_add_grid_text(reading, name, read_trimmed_text(reading, node, attribute));
    } else if (numbers.count > 0 && !json_object_get(reading->metadata->grid, name)) {
        json_t *values = json_array();
        for (int i = 0; i < numbers.count; i++)
            json_array_append_new(values, ht_json_from_number(numbers.values[i]));
        json_object_set_new_nocheck(reading->metadata->grid, name, values);
    }
}

void ht_add_grid_values(struct ht_reading *reading, const char *node, const char *pattern)
{
    json_t *names = pattern ? ht_find_attributes(reading, node, pattern) : nullptr, *name;
    size_t index;
    json_array_foreach (names, index, name)
        add_grid_value(reading, node, json_string_value(name));
    if (!pattern)
        add_grid_value(reading, node, nullptr);
}

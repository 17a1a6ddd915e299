#include "io/conventions/json_tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/names.h"
#include "io/format.h"
#include "io/util/text.h"

json_t *ht_json_tree_find_node(struct ht_json_tree *tree, const char *path)
{
    if (!json_object_get(tree->nodes, path) && tree->load_node) {
        json_t *loaded = tree->load_node(tree, path);
        json_object_set_new_nocheck(tree->nodes, path, loaded ? loaded : json_null());
    }
    json_t *node = json_object_get(tree->nodes, path);
    return json_is_object(node) ? node : nullptr;
}

static json_t *get_member(struct ht_tree *tree, const char *path, const char *name)
{
    return json_object_get(ht_json_tree_find_node((struct ht_json_tree *)tree, path), name);
}

static struct ht_tree_node get_node(struct ht_tree *tree, const char *path)
{
    const json_t *object = ht_json_tree_find_node((struct ht_json_tree *)tree, path);
    const json_t *shape = json_object_get(object, "shape");
    const json_t *dtype = json_object_get(object, "dtype");
    struct ht_tree_node node = {.kind = shape    ? HT_TREE_ARRAY
                                        : object ? HT_TREE_GROUP
                                                 : HT_TREE_ABSENT,
                                .identity = {(uintptr_t)object},
                                .is_numeric = dtype != nullptr,
                                .dtype = (enum ht_dtype)json_integer_value(dtype),
                                .rank = (int)ht_min_size(json_array_size(shape), HT_MAX_RANK)};
    for (int axis = 0; axis < node.rank; axis++)
        node.dims[axis] = json_integer_value(json_array_get(shape, (size_t)axis));
    return node;
}

static json_t *list_children(struct ht_tree *tree, const char *path, size_t limit)
{
    json_t *children = json_object(), *is_group;
    const char *name;
    json_object_foreach (get_member(tree, path, "children"), name, is_group)
        if (json_object_size(children) < limit)
            json_object_set_nocheck(children, name, is_group);
    return children;
}

static json_t *list_attributes(struct ht_tree *tree, const char *path, struct ht_error *)
{
    json_t *attributes = get_member(tree, path, "attributes");
    if (json_is_object(attributes))
        return json_incref(attributes);
    return ht_json_tree_find_node((struct ht_json_tree *)tree, path) ? json_object() : nullptr;
}

static json_t *read_value(struct ht_tree *base, const char *path, const char *attribute,
                          struct ht_error *err)
{
    struct ht_json_tree *tree = (struct ht_json_tree *)base;
    if (attribute)
        return json_incref(json_object_get(get_member(base, path, "attributes"), attribute));
    json_t *values = get_member(base, path, "values");
    return values || !tree->load_values || !get_member(base, path, "shape")
               ? json_incref(values)
               : tree->load_values(tree, path, err);
}

/* A value that is not a list counts as a list of itself. */
static size_t count_items(const json_t *value)
{
    return json_is_array(value) ? json_array_size(value) : value && !json_is_null(value);
}

static const json_t *get_item(const json_t *value, size_t index)
{
    return json_is_array(value) ? json_array_get(value, index) : value;
}

static char *read_text(struct ht_tree *tree, const char *path, const char *attribute,
                       struct ht_error *err)
{
    json_t *value = read_value(tree, path, attribute, err);
    bool is_text = count_items(value) > 0;
    for (size_t i = 0; i < count_items(value); i++)
        is_text &= json_is_string(get_item(value, i));
    char *text = nullptr;
    size_t length;
    FILE *stream = is_text ? open_memstream(&text, &length) : nullptr;
    for (size_t i = 0; stream && i < count_items(value); i++)
        fprintf(stream, "%s%s", i ? "\n" : "", json_string_value(get_item(value, i)));
    if (stream)
        fclose(stream);
    json_decref(value);
    return text;
}

static bool read_numbers(struct ht_tree *tree, const char *path, const char *attribute,
                         struct ht_number_list *numbers, struct ht_error *err)
{
    json_t *value = read_value(tree, path, attribute, err);
    const size_t count = count_items(value);
    bool is_numeric = count <= HT_MAX_NODATA_VALUES && (attribute || value);
    *numbers = (struct ht_number_list){.dtype = count ? HT_I64 : HT_F64};
    for (size_t i = 0; is_numeric && i < count; i++) {
        const json_t *item = get_item(value, i);
        numbers->is_boolean |= json_is_boolean(item);
        numbers->dtype = json_is_real(item) ? HT_F64 : numbers->dtype;
        is_numeric = ht_json_get_number(item, &numbers->values[numbers->count++]);
    }
    json_decref(value);
    return is_numeric;
}

static const char *get_dimension_name(struct ht_tree *tree, const char *path, int axis)
{
    return json_string_value(json_array_get(get_member(tree, path, "dimensions"), (size_t)axis));
}

static const char *find_dimension_scale(struct ht_tree *tree, const char *path, int axis)
{
    const char *name = get_dimension_name(tree, path, axis);
    if (!name || !*name || strchr(name, '/') || *name == '.')
        return nullptr;
    char *group = ht_join_path(path, ".."), *scale = group ? ht_join_path(group, name) : nullptr;
    const char *key = nullptr;
    if (scale && strcmp(scale, path) != 0) {
        const struct ht_tree_node node = get_node(tree, scale);
        if (node.rank == 1 && node.dims[0] == get_node(tree, path).dims[axis])
            key = json_object_iter_key(
                json_object_iter_at(((struct ht_json_tree *)tree)->nodes, scale));
    }
    free(scale);
    free(group);
    return key;
}

int ht_json_tree_init(struct ht_json_tree *tree, const char *file, struct ht_error *err)
{
    *tree = (struct ht_json_tree){.tree = {file, json_object(), get_node, list_children,
                                           list_attributes, read_text, read_numbers,
                                           find_dimension_scale, get_dimension_name, read_value},
                                  .nodes = json_object()};
    tree->tree.format_name = ht_find_input_format(file)->name;
    return tree->nodes && tree->tree.cache ? HT_OK : ht_fail_out_of_memory(err);
}

void ht_json_tree_release(struct ht_json_tree *tree)
{
    json_decref(tree->nodes);
    json_decref(tree->tree.cache);
}

bool ht_json_get_number(const json_t *value, long double *number)
{
    *number = json_is_integer(value) ? (long double)json_integer_value(value)
              : json_is_real(value)  ? json_real_value(value)
                                     : json_is_true(value);
    if (!json_is_string(value))
        return json_is_number(value) || json_is_boolean(value);
    const char *end = ht_parse_exact_number(json_string_value(value), number);
    return end && !*end;
}

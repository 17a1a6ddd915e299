#include "io/stack/members.h"

#include <stdlib.h>
#include <string.h>

#include "io/conventions/names.h"
#include "io/conventions/tree.h"

static bool have_same_encoding(const struct ht_value_encoding *a, const struct ht_value_encoding *b)
{
    bool is_same = a->packed == b->packed && a->has_range == b->has_range &&
                   a->nodata_count == b->nodata_count &&
                   (!a->packed || (a->scale == b->scale && a->offset == b->offset)) &&
                   (!a->has_range ||
                    (a->valid_min.u64 == b->valid_min.u64 && a->valid_max.u64 == b->valid_max.u64));
    for (int i = 0; is_same && i < a->nodata_count; i++)
        is_same = a->nodata_values[i].u64 == b->nodata_values[i].u64;
    return is_same;
}

/* A coordinate that cannot be read counts as different. */
static void compare_coordinate(struct ht_input *first, const struct ht_input *member,
                               const char *path)
{
    json_t *contents[2];
    for (int i = 0; i < 2; i++) {
        struct ht_tree *tree = i ? member->tree : first->tree;
        struct ht_error ignored = {};
        if (tree->lock)
            tree->lock();
        contents[i] = json_pack("[oo?]", tree->read_value(tree, path, nullptr, &ignored),
                                tree->read_value(tree, path, "units", &ignored));
        if (tree->unlock)
            tree->unlock();
    }
    if (!json_equal(contents[0], contents[1]))
        json_object_set_new_nocheck(first->metadata.varying_arrays, path, json_null());
    json_decref(contents[0]);
    json_decref(contents[1]);
}

/* A file of one time often has that as a scalar, which its array names. */
static void compare_scalar_coordinates(struct ht_input *first, const struct ht_input *member)
{
    struct ht_tree *tree = first->tree;
    if (tree->lock)
        tree->lock();
    char *names = tree->read_text(tree, first->metadata.path, "coordinates", &(struct ht_error){});
    char *group = ht_join_path(first->metadata.path, "..");
    for (char *rest = group ? names : nullptr, *name; (name = strsep(&rest, " \n"));) {
        char *path = ht_join_path(group, name);
        const struct ht_tree_node node =
            path ? tree->get_node(tree, path) : (struct ht_tree_node){};
        if (node.kind == HT_TREE_ARRAY && node.rank == 0)
            compare_coordinate(first, member, path);
        free(path);
    }
    free(group);
    free(names);
    if (tree->unlock)
        tree->unlock();
}

int ht_stack_check_member(struct ht_input *first, struct ht_input *member, size_t memory_bytes,
                          struct ht_error *err)
{
    char shapes[2][256];
    ht_layout_format_dims(&first->layout, shapes[0], sizeof shapes[0]);
    ht_layout_format_dims(&member->layout, shapes[1], sizeof shapes[1]);
    if (strcmp(shapes[0], shapes[1]) != 0 ||
        member->source.encoding.dtype != first->source.encoding.dtype)
        return ht_fail(
            err, HT_FAILED,
            "the files of a stack differ in shape or dtype: %s is %s %s, and %s is %s %s",
            member->file, shapes[1], ht_dtype_get_name(member->source.encoding.dtype), first->file,
            shapes[0], ht_dtype_get_name(first->source.encoding.dtype));
    if (!have_same_encoding(&member->source.encoding, &first->source.encoding))
        return ht_fail(
            err, HT_FAILED,
            "%s has another packing or other no-data values than %s, so they are not one stack",
            member->file, first->file);
    struct ht_metadata *metadata = &first->metadata;
    if (!metadata->varying_arrays)
        metadata->varying_arrays = json_object();
    compare_scalar_coordinates(first, member);
    for (int axis = 0; axis < metadata->rank; axis++) {
        const char **path = &metadata->dimensions[axis].coordinate;
        if (!*path || axis == metadata->spatial_axes[0] || axis == metadata->spatial_axes[1])
            continue;
        compare_coordinate(first, member, *path);
        if (json_object_get(metadata->varying_arrays, *path))
            *path = nullptr;
    }
    return ht_check_same_grid(first, member, memory_bytes, err);
}

#include "src/api/operand.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "src/options/expression.h"

/* Stores the axes that the expression sees, and returns their count. */
static int list_axes(const struct ht_operand *operand, int *axes)
{
    int count = 0;
    for (int axis = 0; axis < operand->array.layout->rank; axis++)
        if (!(operand->removed_axes >> axis & 1))
            axes[count++] = axis;
    return count;
}

static const char *get_axis_name(const struct ht_operand *operand, int axis)
{
    const char *name = operand->array.dimensions ? operand->array.dimensions[axis].name : nullptr;
    return name && strncmp(name, "phony_dim_", strlen("phony_dim_")) != 0 ? name : nullptr;
}

static bool has_axis_names(const struct ht_operand *operand)
{
    int axes[HT_MAX_RANK];
    bool has_names = true;
    for (int i = list_axes(operand, axes) - 1; i >= 0; i--)
        has_names = has_names && get_axis_name(operand, axes[i]);
    return has_names;
}

struct shape_text {
    char text[320];
};

/* For example, "(time: 12, 39, 144)". */
static struct shape_text format_shape(const struct ht_operand *operand)
{
    struct shape_text shape = {"("};
    int axes[HT_MAX_RANK];
    const int count = list_axes(operand, axes);
    for (int i = 0; i <= count; i++) {
        const size_t length = strlen(shape.text);
        const char *name = i < count ? get_axis_name(operand, axes[i]) : nullptr;
        if (i == count)
            snprintf(shape.text + length, sizeof shape.text - length, ")");
        else
            snprintf(shape.text + length, sizeof shape.text - length, "%s%.40s%s%" PRId64,
                     i > 0 ? ", " : "", name ? name : "", name ? ": " : "",
                     operand->array.layout->dims[axes[i]]);
    }
    return shape;
}

/* Formats name the same axis differently, as y in TIFF and lat in netCDF, but agree on its role. */
static bool is_same_dimension(const struct ht_operand *a, int a_axis, const struct ht_operand *b,
                              int b_axis, bool compares_roles)
{
    const char *a_name = get_axis_name(a, a_axis), *b_name = get_axis_name(b, b_axis);
    if (!a_name || !b_name)
        return false;
    const char role = a->array.dimensions[a_axis].role;
    return compares_roles ? role != 0 && role == b->array.dimensions[b_axis].role
                          : strcmp(a_name, b_name) == 0;
}

/* Returns the number of the operand's axes that found no pair. */
static int pair_by_name(const struct ht_operand *operand, const struct ht_operand *target,
                        struct ht_axis_alignment *alignment)
{
    int axes[HT_MAX_RANK], target_axes[HT_MAX_RANK];
    const int count = list_axes(operand, axes), target_count = list_axes(target, target_axes);
    int unpaired_count = count;
    for (int compares_roles = 0; compares_roles <= 1; compares_roles++)
        for (int i = count - 1; i >= 0; i--)
            for (int k = target_count - 1; k >= 0 && axes[i] >= 0; k--)
                if (alignment->axes[target_axes[k]] < 0 &&
                    is_same_dimension(operand, axes[i], target, target_axes[k], compares_roles)) {
                    alignment->axes[target_axes[k]] = axes[i];
                    axes[i] = -1;
                    unpaired_count--;
                }
    return unpaired_count;
}

struct ht_axis_alignment ht_pair_axes(const struct ht_operand *operand,
                                      const struct ht_operand *target)
{
    struct ht_axis_alignment by_name, by_position;
    for (int axis = 0; axis < HT_MAX_RANK; axis++)
        by_name.axes[axis] = by_position.axes[axis] = -1;
    if (pair_by_name(operand, target, &by_name) == 0 ||
        (has_axis_names(operand) && has_axis_names(target)))
        return by_name;
    int axes[HT_MAX_RANK], target_axes[HT_MAX_RANK];
    for (int i = list_axes(operand, axes), k = list_axes(target, target_axes); i > 0 && k > 0;)
        by_position.axes[target_axes[--k]] = axes[--i];
    /* A name that both have must not be paired with another axis. */
    for (int axis = 0; axis < target->array.layout->rank; axis++)
        if (by_name.axes[axis] >= 0 && by_name.axes[axis] != by_position.axes[axis])
            return by_name;
    return by_position;
}

int ht_align_operand(const struct ht_operand *operand, const struct ht_operand *target, int column,
                     struct ht_axis_alignment *alignment, struct ht_error *err)
{
    const struct ht_layout *layout = operand->array.layout, *target_layout = target->array.layout;
    *alignment = ht_pair_axes(operand, target);
    const char *cause = nullptr;
    uint32_t paired_axes = 0;
    for (int axis = 0; axis < target_layout->rank; axis++) {
        const int own_axis = alignment->axes[axis];
        if (own_axis < 0 || layout->dims[own_axis] == 1)
            alignment->axes[axis] = -1;
        else if (layout->dims[own_axis] == target_layout->dims[axis])
            paired_axes |= 1U << own_axis;
        else
            cause = "paired axes must have one length, or length 1 in the former";
    }
    for (int axis = 0; !cause && axis < layout->rank; axis++)
        if (layout->dims[axis] != 1 && !(paired_axes >> axis & 1))
            cause = get_axis_name(operand, axis) && has_axis_names(target)
                        ? "the latter lacks one of those dimension names"
                        : "the result has the latter's shape, so that must have all the axes; swap "
                          "the two";
    if (!cause)
        return HT_OK;
    return ht_reject_expression(
        err, column, "%s of shape %s does not broadcast to %s of shape %s: %s", operand->array.name,
        format_shape(operand).text, target->array.name, format_shape(target).text, cause);
}

/* Returns -1 if there is no such axis. */
static int find_axis(const struct ht_operand *operand, const json_t *axis)
{
    int axes[HT_MAX_RANK];
    const int count = list_axes(operand, axes);
    const json_int_t index = json_integer_value(axis);
    if (json_is_integer(axis))
        return index >= -count && index < count ? axes[index < 0 ? index + count : index] : -1;
    for (int i = 0; i < count; i++) {
        const char *name = get_axis_name(operand, axes[i]);
        if (name && strcmp(name, json_string_value(axis)) == 0)
            return axes[i];
    }
    return -1;
}

int ht_resolve_reduced_axes(const struct ht_operand *operand, const json_t *axes, int column,
                            uint32_t *mask, struct ht_error *err)
{
    *mask = json_is_null(axes) ? UINT32_MAX >> (32 - operand->array.layout->rank) : 0;
    for (size_t i = 0; i < json_array_size(axes); i++) {
        const json_t *item = json_array_get(axes, i);
        const int axis = find_axis(operand, item);
        char index[24];
        snprintf(index, sizeof index, "%" JSON_INTEGER_FORMAT, json_integer_value(item));
        const char *label = json_is_string(item) ? json_string_value(item) : index;
        if (axis < 0)
            return ht_reject_expression(err, column, "an array of shape %s has no axis %.40s",
                                        format_shape(operand).text, label);
        if (*mask >> axis & 1)
            return ht_reject_expression(err, column, "axis %.40s is repeated", label);
        *mask |= 1U << axis;
    }
    return HT_OK;
}

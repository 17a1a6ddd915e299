#include "src/api/preview_axes.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/conventions/positions.h"
#include "io/conventions/resample.h"
#include "io/util/text.h"

/* Parses one AXIS=N of --slice into `indices`. Negative numbers count from the end. */
static int parse_slice_item(char *item, const struct ht_input *input, int64_t *indices,
                            struct ht_error *err)
{
    const struct ht_metadata *metadata = &input->metadata;
    char *equals = strrchr(item, '=');
    double index = 0, number = 0;
    const char *rest = equals ? ht_parse_number(equals + 1, &index) : nullptr;
    if (!rest || *rest || index != floor(index))
        return ht_fail(err, HT_USAGE, "--slice takes AXIS=N, as in z=100, not '%s'", item);
    *equals = '\0';
    item += strspn(item, " ");
    int axis = 0;
    rest = ht_parse_number(item, &number);
    if (!rest || *rest) {
        if (ht_metadata_find_axis(metadata, item, "--slice", input->file, &axis, err) != HT_OK)
            return ht_get_status(err);
    } else if (number == floor(number) && number >= -metadata->rank && number < metadata->rank) {
        axis = ((int)number + metadata->rank) % metadata->rank;
    } else {
        return ht_fail(err, HT_USAGE, "--slice: there is no axis %s among the array's %d", item,
                       metadata->rank);
    }
    const int64_t length = input->layout.dims[axis];
    if (indices[axis] >= 0)
        return ht_fail(err, HT_USAGE, "--slice names axis %s twice", item);
    if (index < (double)-length || index >= (double)length)
        return ht_fail(err, HT_USAGE, "--slice: axis %s has the indices 0 to %" PRId64 ", not %.0f",
                       item, length - 1, index);
    indices[axis] = ((int64_t)index + length) % length;
    return HT_OK;
}

/* Sets the index of each axis that --slice names, and -1 for the others. */
static int parse_slice(const char *text, const struct ht_input *input, int64_t *indices,
                       struct ht_error *err)
{
    for (int axis = 0; axis < HT_MAX_RANK; axis++)
        indices[axis] = -1;
    char *copy = text ? strdup(text) : nullptr;
    int status = text && !copy ? ht_fail_out_of_memory(err) : HT_OK;
    for (char *rest = copy; status == HT_OK && rest;)
        status = parse_slice_item(strsep(&rest, ","), input, indices, err);
    free(copy);
    return status;
}

/* Replaces each of `axes` that is sliced by the last axis that is free. */
static int replace_sliced_axes(int rank, const int64_t *indices, int axes[2], struct ht_error *err)
{
    for (int i = 0; i < 2; i++) {
        if (axes[i] < 0 || indices[axes[i]] < 0)
            continue;
        int axis = rank - 1;
        while (axis >= 0 && (indices[axis] >= 0 || axis == axes[1 - i]))
            axis--;
        if (axis < 0)
            return ht_fail(err, HT_USAGE, "--slice must leave two of the array's %d axes", rank);
        axes[i] = axis;
    }
    return HT_OK;
}

/* 'Y' or 'X' for the axes of a map, and 0 for any other, such as an image's. */
static int find_map_roles(halotile_job *job, const struct ht_input *input,
                          struct ht_positions *positions, char *roles)
{
    const int status =
        ht_input_find_positions(input, 0, job->settings.run.memory_bytes, positions, &job->error);
    const struct ht_geotransform *geotransform = &positions->geotransform;
    for (int axis = 0; status == HT_OK && axis < input->metadata.rank; axis++) {
        const struct ht_dimension *dimension = &positions->dimensions[axis];
        roles[axis] = (char)(ht_dimension_is_geographic(dimension, 'Y')   ? 'Y'
                             : ht_dimension_is_geographic(dimension, 'X') ? 'X'
                                                                          : 0);
        if (geotransform->is_known && dimension->spacing != 0 &&
            (axis == geotransform->row_axis || axis == geotransform->col_axis)) {
            const double *y_steps = geotransform->t + 4;
            roles[axis] = y_steps[axis == geotransform->row_axis] != 0 ? 'Y' : 'X';
        }
    }
    return status;
}

static int choose_axes(halotile_job *job, const struct ht_input *input, const int64_t *indices,
                       int axes[2], bool *is_transposed)
{
    const struct ht_metadata *metadata = &input->metadata;
    const bool has_axes = job->settings.read.axis_count > 0;
    if (metadata->axis_count == 1 && metadata->rank > 1)
        return ht_fail(&job->error, HT_USAGE, "an image shows two axes, but --axes names one");
    const int *given = metadata->axes + metadata->axis_count - 1;
    axes[0] = metadata->rank > 1 ? given[-1] : -1;
    axes[1] = given[0];
    const bool is_sliced = indices[axes[1]] >= 0 || (axes[0] >= 0 && indices[axes[0]] >= 0);
    int status = replace_sliced_axes(metadata->rank, indices, axes, &job->error);
    if (status != HT_OK || axes[0] < 0)
        return status;
    struct ht_positions positions;
    char roles[HT_MAX_RANK] = {};
    if (!has_axes && !is_sliced && !job->settings.preview.keeps_orientation)
        status = find_map_roles(job, input, &positions, roles);
    *is_transposed = roles[axes[0]] == 'X' && roles[axes[1]] == 'Y';
    if (*is_transposed || (is_sliced && axes[0] > axes[1])) {
        const int row_axis = axes[1];
        axes[1] = axes[0];
        axes[0] = row_axis;
    }
    return status;
}

int ht_preview_open_input(halotile_job *job, const char *name, struct ht_input **input,
                          int64_t *frame, bool *is_transposed)
{
    const struct ht_preview_options *options = &job->settings.preview;
    if (options->slice && options->frame)
        return ht_fail(&job->error, HT_USAGE, "give --slice or --frame, not both");
    int64_t indices[HT_MAX_RANK];
    int axes[2] = {};
    int status = ht_job_open_input(job, name, input);
    if (status == HT_OK)
        status = parse_slice(options->slice, *input, indices, &job->error);
    if (status == HT_OK)
        status = choose_axes(job, *input, indices, axes, is_transposed);
    if (status != HT_OK)
        return status;
    struct ht_input *first = *input;
    if (first->metadata.axis_count == 3 || axes[0] != first->layout.row_axis ||
        axes[1] != first->layout.col_axis) {
        const struct ht_input_spec spec = {.file = first->file,
                                           .dataset = first->dataset,
                                           .axes = axes,
                                           .options = &job->settings.read};
        *input = nullptr;
        status = ht_input_open(&spec, input, &job->error);
        ht_input_close(first);
    }
    *frame = options->frame;
    for (int axis = 0; status == HT_OK && options->slice && axis < (*input)->layout.rank; axis++)
        if (axis != axes[0] && axis != axes[1])
            *frame = *frame * (*input)->layout.dims[axis] + ht_max(indices[axis], 0);
    return status;
}

/* Replaces the indices in `scale` by their coordinates, if those are strictly monotonic. */
static bool read_coordinates(halotile_job *job, const struct ht_input *input,
                             const struct ht_dimension *dimension, struct ht_scale *scale)
{
    struct ht_input *array = nullptr;
    double values[HT_MAX_SCALE_SAMPLES] = {};
    bool is_monotonic =
        ht_open_auxiliary_array(input, dimension->coordinate, job->settings.run.memory_bytes,
                                &array, &job->error) == HT_OK &&
        array->layout.rank == 1 && array->layout.dims[0] == dimension->size;
    for (int i = 0; is_monotonic && i < scale->sample_count; i++) {
        uint64_t element = 0;
        struct ht_source *source = &array->source;
        const struct ht_region region = {{0, 1}, {0, 1}, {(int64_t)scale->values[i], 1}};
        const struct ht_array_view view =
            ht_view_make_dense(&element, source->encoding.dtype, region);
        source->read_reference(source, &view, &job->error);
        values[i] = ht_decode_element(&source->encoding, &element);
        is_monotonic = i == 0 || (values[i] - values[i - 1]) * (values[1] - values[0]) > 0;
    }
    ht_input_close(array);
    if (is_monotonic)
        memcpy(scale->values, values, sizeof values);
    return is_monotonic;
}

int ht_preview_describe_axis(halotile_job *job, const struct ht_input *input, bool is_row_axis,
                             struct ht_interval elements, struct ht_scale *scale, bool *is_reversed)
{
    const struct ht_preview_options *options = &job->settings.preview;
    const int axis = is_row_axis ? input->layout.row_axis : input->layout.col_axis;
    *scale =
        (struct ht_scale){.sample_count = (int)ht_clamp(elements.count, 2, HT_MAX_SCALE_SAMPLES),
                          .is_integral = true};
    for (int i = 0; i < scale->sample_count; i++) {
        const int64_t offset = i * ht_max(elements.count - 1, 1) / (scale->sample_count - 1);
        scale->fractions[i] = ((double)offset + 0.5) / (double)elements.count;
        scale->values[i] = (double)(elements.start + offset);
    }
    struct ht_positions positions;
    char roles[HT_MAX_RANK] = {};
    if (axis < 0 || (options->keeps_orientation && !options->has_ticks) ||
        find_map_roles(job, input, &positions, roles) != HT_OK)
        return ht_get_status(&job->error);
    const struct ht_dimension *dimension = &positions.dimensions[axis];
    const bool is_needed = options->has_ticks || roles[axis];
    for (int i = 0; dimension->spacing != 0 && i < scale->sample_count; i++)
        scale->values[i] = dimension->origin + scale->values[i] * dimension->spacing;
    const bool has_positions =
        dimension->spacing != 0 || (is_needed && dimension->coordinate && elements.count > 1 &&
                                    read_coordinates(job, input, dimension, scale));
    scale->is_integral = !has_positions;
    const char *name = dimension->name ? dimension->name : "";
    if (has_positions && dimension->units)
        snprintf(scale->label, sizeof scale->label, "%s (%s)", name, dimension->units);
    else
        snprintf(scale->label, sizeof scale->label, "%s%s", name,
                 *name && !has_positions ? " (index)" : "");
    /* North is up, and on a horizontal axis north and east are to the right. */
    *is_reversed = has_positions && !options->keeps_orientation &&
                   (is_row_axis ? roles[axis] == 'Y' : roles[axis] != 0) &&
                   (scale->values[1] > scale->values[0]) == is_row_axis;
    for (int i = 0; *is_reversed && i < scale->sample_count; i++)
        scale->fractions[i] = 1 - scale->fractions[i];
    return ht_get_status(&job->error);
}

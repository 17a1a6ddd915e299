/* A run is split into stages at each --reduce. A stage's graph feeds a reduction, which is the only
 * operand of the next stage. */
#include "src/api/stages.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "scheduler/reduce/source.h"
#include "src/api/bindings.h"
#include "src/api/stage_lists.h"

/* An array that a stage reads, before --region. */
struct stage_input {
    struct ht_layout layout;
    struct ht_dimension dimensions[HT_MAX_RANK];
    int input_axes[HT_MAX_RANK];
    double *tables[HT_LIST_LENGTH]; /* of cell sizes, if it owns them */
    struct ht_source *reduction;    /* nullptr for the set's operands */
};

struct ht_stages {
    struct ht_bindings *bindings;
    int count;
    struct stage_input inputs[];
};

struct compilation {
    struct ht_input_set *set;
    const struct ht_graph_spec *whole;
    struct ht_settings settings;          /* of the current stage */
    struct ht_interval kept[HT_MAX_RANK]; /* by --region, along the operands' axes */
    struct ht_error *err;
};

static int build_graph(const struct compilation *job, const struct stage_input *input,
                       struct ht_graph *graph, struct ht_source **sources)
{
    const struct ht_input_set *set = job->set;
    for (int i = 0; i < set->operand_count; i++)
        sources[i] = &set->inputs[i]->source;
    if (!input->reduction && job->settings.graph.source_kind != HT_SOURCE_INPUT)
        return ht_settings_build_graph(&job->settings, &input->layout, set->encodings,
                                       set->operand_count, graph, job->err);
    const struct ht_bound_array array = {.source = input->reduction ? input->reduction : sources[0],
                                         .encoding = input->reduction ? input->reduction->encoding
                                                                      : set->encodings[0],
                                         .layout = &input->layout,
                                         .dimensions = input->dimensions};
    return ht_bindings_build_graph(set->stages->bindings, &job->settings, &array, graph, sources,
                                   job->err);
}

/* The indices that --region keeps of an axis, after the binning so far. */
static struct ht_interval get_kept_blocks(const struct compilation *job, int input_axis)
{
    assert(input_axis >= 0);
    const int64_t step = job->set->axis_maps[input_axis].step,
                  start = job->kept[input_axis].start / step;
    return (struct ht_interval){
        start, ht_ceil_div(ht_interval_get_end(job->kept[input_axis]), step) - start};
}

static void set_axis_map(const struct compilation *job, int input_axis, int output_axis)
{
    struct ht_axis_map *map = &job->set->axis_maps[input_axis];
    const struct ht_interval blocks = get_kept_blocks(job, input_axis);
    map->start = blocks.start * map->step;
    map->end = ht_min(ht_interval_get_end(blocks) * map->step, job->set->layout.dims[input_axis]);
    map->output_axis = output_axis;
    if (output_axis < 0)
        map->step = map->end - map->start;
}

static void apply_binning(const struct compilation *job, const struct stage_input *input,
                          const struct ht_geometry *geometry)
{
    for (int axis = 0; axis < input->layout.rank; axis++)
        if (input->input_axes[axis] >= 0)
            job->set->axis_maps[input->input_axes[axis]].step *= geometry->steps[axis];
}

/* Reductions */

static int find_reduced_axis(const struct compilation *job, const struct stage_input *input,
                             const char *name, int *axis)
{
    const int rank = input->layout.rank;
    char *end;
    const long index = strtol(name, &end, 10);
    if (input->input_axes[0] < 0)
        return ht_fail(job->err, HT_USAGE, "--reduce: earlier reductions have left no axis");
    if (*end == '\0') {
        *axis = (int)(index < 0 ? index + rank : index);
        if (index >= -rank && index < rank)
            return HT_OK;
        return ht_fail(job->err, HT_USAGE,
                       "--reduce: there is no axis %s; the array has %d ax%s at that step", name,
                       rank, rank == 1 ? "is" : "es");
    }
    if (job->set->operand_count == 0)
        return ht_fail(job->err, HT_USAGE, "--reduce: a generated array has no dimension named %s",
                       name);
    const struct ht_input *first = job->set->inputs[0];
    int input_axis;
    if (ht_metadata_find_axis(&first->metadata, name, "--reduce", first->file, &input_axis,
                              job->err) != HT_OK)
        return HT_USAGE;
    for (*axis = 0; *axis < rank; ++*axis)
        if (input->input_axes[*axis] == input_axis)
            return HT_OK;
    return ht_fail(job->err, HT_USAGE, "--reduce: an earlier reduction has removed the axis %s",
                   name);
}

/* Without --axes, every stage filters the last two axes of what it reads. */
static bool has_default_axes(const struct compilation *job, const struct ht_layout *layout)
{
    return job->settings.read.axis_count == 0 && layout->col_axis == layout->rank - 1 &&
           layout->row_axis == layout->rank - 2 && !ht_layout_has_z(layout);
}

static bool has_later_windows(const struct ht_graph_spec *spec, int first_step)
{
    for (const struct ht_step *step = spec->steps + first_step;
         step < spec->steps + spec->step_count; step++)
        if (step->kind == HT_STEP_EXPR ? step->inner_kinds != 0 : step->kind != HT_STEP_REDUCE)
            return true;
    return false;
}

/* The other filtered axes stay so. A vector becomes one element. */
static int remove_axis(const struct compilation *job, const struct stage_input *input,
                       const struct ht_layout *terms, int removed, int next_step,
                       struct stage_input *result)
{
    int64_t dims[HT_MAX_RANK] = {1};
    int rank = 0, filtered[3], axes[3], axis_count = 0;
    result->input_axes[0] = -1;
    for (int axis = 0; axis < terms->rank; axis++) {
        if (axis == removed)
            continue;
        result->dimensions[rank] = input->dimensions[axis];
        result->input_axes[rank] = input->input_axes[axis];
        result->dimensions[rank].size = dims[rank] = terms->dims[axis];
        rank++;
    }
    const bool is_default = has_default_axes(job, terms);
    for (int i = 0, count = ht_layout_get_filtered_axes(terms, filtered); !is_default && i < count;
         i++)
        if (filtered[i] != removed)
            axes[axis_count++] = filtered[i] - (filtered[i] > removed);
    if (!is_default && axis_count == 0 && has_later_windows(job->whole, next_step))
        return ht_fail(
            job->err, HT_USAGE,
            "--reduce removes the only axis of --axes, so the steps after it have none to filter");
    return ht_layout_init_axes(&result->layout, (int)ht_max(rank, 1), dims, axis_count,
                               axis_count ? axes : nullptr, job->err);
}

/* The terms are computed as if they were the output, but for the options that concern storage. */
static int build_terms(struct compilation *job, const struct stage_input *input,
                       struct ht_graph *graph, struct ht_source **sources)
{
    struct ht_graph_spec *spec = &job->settings.graph;
    spec->has_dtype = spec->has_dtype && spec->dtype == HT_F64;
    spec->has_packing = spec->has_fill = spec->has_fallback_fill = false;
    const int status = build_graph(job, input, graph, sources);
    if (status != HT_OK)
        return status;
    const struct ht_value_encoding *terms = &graph->outputs->encoding;
    const bool may_collide = graph->input_count > 0 && graph->inputs->encoding.is_widened &&
                             ht_dtype_is_integer(terms->dtype);
    if (ht_reduction_accepts(terms) && !ht_graph_may_lose_missing(graph) && !may_collide)
        return HT_OK;
    spec->has_dtype = true;
    spec->dtype = ht_dtype_get_size(terms->dtype) > 2 ? HT_F64 : HT_F32;
    ht_graph_release(graph);
    return build_graph(job, input, graph, sources);
}

/* Reduces the result of the settings' steps before `step_count`, and leaves those after it. */
static int add_reduction(struct compilation *job, int step_count)
{
    struct ht_stages *stages = job->set->stages;
    const struct stage_input *input = &stages->inputs[stages->count - 1];
    struct stage_input *result = &stages->inputs[stages->count++];
    struct ht_graph_spec *spec = &job->settings.graph, rest = *spec;
    const struct ht_step step = spec->steps[step_count];
    spec->step_count = step_count;
    rest.step_count -= step_count + 1;
    memmove(rest.steps, rest.steps + step_count + 1, (size_t)rest.step_count * sizeof step);
    rest.source_kind = HT_SOURCE_INPUT;

    struct ht_geometry geometry;
    int axis = 0;
    if (find_reduced_axis(job, input, step.axis_name, &axis) != HT_OK ||
        ht_compute_geometry(spec, &input->layout, &geometry, job->err) != HT_OK ||
        remove_axis(job, input, &geometry.layout, axis, job->whole->step_count - rest.step_count,
                    result) != HT_OK)
        return HT_USAGE;
    apply_binning(job, input, &geometry);
    struct ht_interval ranges[HT_MAX_RANK];
    ranges[axis] = get_kept_blocks(job, input->input_axes[axis]);
    set_axis_map(job, input->input_axes[axis], -1);

    struct ht_source *sources[HT_MAX_INPUTS];
    struct ht_reduction_spec reduction = {.sources = sources,
                                          .layout = &geometry.layout,
                                          .axis_mask = 1U << axis,
                                          .ranges = ranges,
                                          .method = step.method,
                                          .spreads_missing = spec->missing == HT_SPREAD,
                                          .result_layout = &result->layout};
    const int status = build_terms(job, input, &reduction.graph, sources);
    if (status != HT_OK) {
        ht_graph_release(&reduction.graph);
        return status;
    }
    const struct ht_stage_change change = {&input->layout, &result->layout, &geometry, axis,
                                           has_default_axes(job, &geometry.layout)};
    ht_move_stage_lists(&rest, &change, result->tables, job->err);
    *spec = rest;
    ht_reduction_create(&reduction, &result->reduction, job->err);
    return ht_get_status(job->err);
}

/* The last stage */

/* Whether an input that is constant gives that constant. */
static bool keeps_level(const struct ht_graph_spec *spec)
{
    const uint64_t kinds = HT_SELECTING_STEPS | HT_STEP_BIT(GAUSSIAN) | HT_STEP_BIT(BOX) |
                           HT_STEP_BIT(SHARPEN) | HT_STEP_BIT(FILL_MISSING);
    bool keeps = !spec->order[HT_Z] && !spec->order[HT_Y] && !spec->order[HT_X];
    for (const struct ht_step *step = spec->steps; step < spec->steps + spec->step_count; step++)
        keeps &= step->kind == HT_STEP_BIN || step->kind == HT_STEP_REDUCE
                     ? step->method != HT_AGGREGATE_SUM && step->method != HT_AGGREGATE_STD
                     : kinds >> step->kind & 1;
    return keeps;
}

/* An integer output takes the operand's packing and fill value, as it does without a reduction. */
static void inherit_encoding(struct compilation *job)
{
    struct ht_graph_spec *spec = &job->settings.graph;
    const struct ht_value_encoding *operand = job->set->encodings;
    bool is_count = false;
    for (int i = 0; i < job->whole->step_count; i++)
        is_count |= job->whole->steps[i].kind == HT_STEP_REDUCE &&
                    job->whole->steps[i].method == HT_AGGREGATE_COUNT;
    if (job->set->operand_count == 0 || !spec->has_dtype || !ht_dtype_is_integer(spec->dtype) ||
        is_count)
        return;
    if (operand->packed && !spec->has_packing) {
        spec->has_packing = true;
        spec->pack_scale = operand->scale;
        spec->pack_offset = keeps_level(job->whole) ? operand->offset : 0;
    }
    spec->nodata = ht_value_to_number(operand->dtype, operand->nodata_values[0]);
    spec->has_nodata = operand->has_fill && ht_dtype_can_represent(spec->dtype, spec->nodata);
}

static int build_last_stage(struct compilation *job)
{
    struct ht_input_set *set = job->set;
    struct ht_graph_spec *spec = &job->settings.graph;
    const struct stage_input *input = &set->stages->inputs[set->stages->count - 1];
    spec->slice_count = job->whole->slice_count;
    if (input->reduction && spec->slice_count > 0)
        spec->slice_count = input->input_axes[0] >= 0 ? input->layout.rank : 0;
    for (int axis = 0; input->reduction && axis < spec->slice_count; axis++) {
        const struct ht_interval blocks = get_kept_blocks(job, input->input_axes[axis]);
        spec->slices[axis] =
            (struct ht_slice){true, true, blocks.start, ht_interval_get_end(blocks)};
    }
    struct ht_geometry geometry;
    if (ht_compute_geometry(spec, &input->layout, &geometry, job->err) != HT_OK)
        return HT_USAGE;
    set->output_layout = geometry.layout;
    apply_binning(job, input, &geometry);
    for (int axis = 0; axis < input->layout.rank && input->input_axes[axis] >= 0; axis++)
        set_axis_map(job, input->input_axes[axis], axis);
    if (input->reduction)
        inherit_encoding(job);
    if (!input->reduction || spec->step_count > 0 || spec->has_dtype || spec->has_packing)
        return build_graph(job, input, &set->graph, set->sources);
    /* The output is the reduction as it is. */
    set->sources[0] = input->reduction;
    spec->has_dtype = true;
    spec->dtype = input->reduction->encoding.dtype;
    if (ht_dtype_is_int64(spec->dtype) && !spec->has_fill) /* a conversion would round it */
        spec->source_kind = HT_SOURCE_COPY;
    return ht_graph_compile(spec, &input->layout, &input->reduction->encoding, 1, &set->graph,
                            job->err);
}

static int create_bindings(struct ht_input_set *set, const struct ht_settings *settings,
                           struct ht_error *err)
{
    struct ht_bound_array arrays[HT_MAX_INPUTS];
    int count = 0;
    for (int i = set->operand_count; i < set->count; i++) {
        struct ht_input *input = set->inputs[i];
        arrays[count++] =
            (struct ht_bound_array){set->bound_names[i], &input->source, set->encodings[i],
                                    &input->layout, input->metadata.dimensions};
    }
    return ht_bindings_create(settings, arrays, count, &set->stages->bindings, err);
}

static int find_reduction(const struct ht_graph_spec *spec)
{
    for (int i = 0; i < spec->step_count; i++)
        if (spec->steps[i].kind == HT_STEP_REDUCE)
            return i;
    return -1;
}

int ht_stages_build(struct ht_input_set *set, const struct ht_settings *settings,
                    struct ht_error *err)
{
    const struct ht_graph_spec *spec = &settings->graph;
    const size_t max_count = find_reduction(spec) < 0 ? 1 : 1 + (size_t)spec->step_count;
    struct ht_stages *stages = set->stages =
        calloc(1, sizeof *stages + max_count * sizeof *stages->inputs);
    if (!stages)
        return ht_fail_out_of_memory(err);
    struct compilation job = {set, spec, *settings, .err = err};
    struct stage_input *first = &stages->inputs[stages->count++];
    first->layout = set->layout;
    int status = create_bindings(set, settings, err);
    for (int axis = 0; status == HT_OK && axis < set->layout.rank; axis++) {
        first->input_axes[axis] = axis;
        if (set->operand_count > 0)
            first->dimensions[axis] = set->inputs[0]->metadata.dimensions[axis];
        set->axis_maps[axis].step = 1;
        status = ht_resolve_slice(spec, &set->layout, axis, &job.kept[axis], err);
    }
    job.settings.graph.slice_count = 0;
    for (int index; status == HT_OK && (index = find_reduction(&job.settings.graph)) >= 0;)
        status = add_reduction(&job, index);
    return status == HT_OK ? build_last_stage(&job) : status;
}

int ht_stages_load(struct ht_input_set *set, halotile_job *job)
{
    return ht_bindings_load(set->stages->bindings, job);
}

void ht_stages_release(struct ht_input_set *set)
{
    struct ht_stages *stages = set->stages;
    ht_graph_release(&set->graph);
    if (!stages)
        return;
    for (int i = 0; i < stages->count; i++) {
        ht_reduction_free(stages->inputs[i].reduction);
        for (int index = 0; index < HT_LIST_LENGTH; index++)
            free(stages->inputs[i].tables[index]);
    }
    ht_bindings_free(stages->bindings);
    free(stages);
    set->stages = nullptr;
}

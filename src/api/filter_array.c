/* halotile_filter_arrays: builds a graph and runs it on arrays in host or GPU memory. */
#include <stdlib.h>
#include <string.h>

#include "io/memory.h"
#include "kernels/graph/geometry.h"
#include "scheduler/pipeline.h"
#include "src/api/bound_port.h"
#include "src/api/job.h"
#include "src/options/expression.h"

/* The lower layers define these values themselves, since they do not include the public header. */
static_assert((int)HT_U8 == HALOTILE_UINT8 && (int)HT_I64 == HALOTILE_INT64 &&
              (int)HT_F16 == HALOTILE_FLOAT16 && (int)HT_F64 == HALOTILE_FLOAT64);
static_assert(HT_MAX_RANK == HALOTILE_MAX_RANK);

static bool is_dtype(int type)
{
    return type >= 0 && type < HT_DTYPE_COUNT;
}

int halotile_result_type(const halotile_job *job, int input_type)
{
    if (!job || !is_dtype(input_type))
        return -1;
    const struct ht_read_options *options = &job->settings.read;
    const struct ht_read_options packing = {
        .packing = options->packing, .scale = options->scale, .offset = options->offset};
    struct ht_value_encoding encoding = {.dtype = (enum ht_dtype)input_type};
    struct ht_error ignored = {};
    ht_apply_read_options(&packing, "the source", &encoding, &ignored);
    return (int)ht_graph_spec_get_output_dtype(&job->settings.graph, &encoding, 1);
}

struct array_call {
    halotile_job *job;
    const struct halotile_array *source, *target;
    const struct halotile_named_array *inputs;
    int input_count;

    struct ht_memory_array input, output;
    struct ht_memory_array *named; /* one for each of `inputs` */
    struct ht_bindings *bindings;
    struct ht_graph graph;
    struct ht_source *sources[HT_MAX_INPUTS];
};

/* Checks */

static int check_array(const struct halotile_array *array, const struct halotile_array *source,
                       struct ht_error *err)
{
    if (!array || (!array->shape && (array->rank != 0 || array == source)))
        return ht_fail(err, HT_USAGE, "the source, the target and their shapes must not be NULL");
    if (!is_dtype(array->type))
        return ht_fail(err, HT_USAGE, "an array's type must be one of enum halotile_type");
    if (!array->on_gpu != !source->on_gpu)
        return ht_fail(err, HT_USAGE, "the arrays must both be on a GPU, or neither");
    return HT_OK;
}

static int check_arrays(const struct array_call *call, struct ht_error *err)
{
    if (check_array(call->source, call->source, err) != HT_OK ||
        check_array(call->target, call->source, err) != HT_OK)
        return HT_USAGE;
    if (call->input_count < 0 || call->input_count > HT_MAX_NAMED_INPUTS ||
        (call->input_count > 0 && !call->inputs))
        return ht_fail(err, HT_USAGE,
                       "`inputs` must hold `input_count` arrays, from 0 to the limit of %d",
                       HT_MAX_NAMED_INPUTS);
    for (int i = 0; i < call->input_count; i++) {
        const char *name = call->inputs[i].name ? call->inputs[i].name : "";
        if (ht_check_input_name(name, strlen(name), err) != HT_OK ||
            check_array(&call->inputs[i].array, call->source, err) != HT_OK)
            return HT_USAGE;
        for (int k = 0; k < i; k++)
            if (strcmp(name, call->inputs[k].name) == 0)
                return ht_fail(err, HT_USAGE, "two inputs are named %s", name);
    }
    return HT_OK;
}

static int check_settings(const struct ht_settings *settings, int rank, enum ht_dtype output_dtype,
                          struct ht_error *err)
{
    if (settings->read.axis_names[0] || settings->read.axis_names[1] ||
        settings->read.axis_names[2])
        return ht_fail(err, HT_USAGE, "an array has no dimension names; give --axes by index");
    if (settings->graph.has_dtype && settings->graph.dtype != output_dtype)
        return ht_fail(err, HT_USAGE, "--dtype is %s, but the target's type is %s",
                       ht_dtype_get_name(settings->graph.dtype), ht_dtype_get_name(output_dtype));
    return ht_settings_check_output(settings, rank, output_dtype, err);
}

static int check_target_shape(const struct array_call *call, const struct ht_layout *input,
                              const struct ht_layout *output, struct ht_error *err)
{
    const size_t bytes = (size_t)output->rank * sizeof *output->dims;
    if (call->target->rank == output->rank && memcmp(call->target->shape, output->dims, bytes) == 0)
        return HT_OK;
    if (input->rank == output->rank && memcmp(input->dims, output->dims, bytes) == 0)
        return ht_fail(err, HT_USAGE, "the source and the target must have one shape");
    char shape[256];
    ht_layout_format_dims(output, shape, sizeof shape);
    return ht_fail(err, HT_USAGE, "the target must have the shape of the result, %s", shape);
}

static int check_memory(const struct ht_memory_array *input, const struct ht_memory_array *output,
                        struct ht_error *err)
{
    if (!input->data || !output->data)
        return ht_fail(err, HT_USAGE, "an array's data is NULL");
    if (ht_memory_arrays_overlap(input, output))
        return ht_fail(err, HT_USAGE, "the target overlaps the source; filter into another array");
    for (int axis = 0; axis < output->layout.rank; axis++)
        if (output->layout.dims[axis] > 1 && output->strides[axis] == 0)
            return ht_fail(err, HT_USAGE, "the target's elements overlap: axis %d has stride 0",
                           axis);
    return HT_OK;
}

/* Graphs */

/* A GPU reads an array in place, so there its stride is 0 along the frame axes that it lacks. */
static void expand_frames(const struct ht_layout *main, struct ht_layout *layout, int64_t *strides)
{
    const bool has_frames = ht_layout_get_shape(layout).frames > 1;
    for (int axis = 0; has_frames && axis < main->rank; axis++)
        if (ht_layout_is_frame_axis(main, axis) && layout->dims[axis] == 1) {
            layout->dims[axis] = main->dims[axis];
            strides[axis] = 0;
        }
}

/* An array with the rank of the source gets its axes. On a GPU it always gets that rank. */
static int open_named_array(const struct halotile_array *array, const struct ht_layout *main,
                            struct ht_memory_array *opened, struct ht_error *err)
{
    if (array->rank < 0 || array->rank > HT_MAX_RANK)
        return ht_fail(err, HT_USAGE, "an input has rank %d; the limit is %d", array->rank,
                       HT_MAX_RANK);
    const enum ht_dtype dtype = (enum ht_dtype)array->type;
    const int rank = (int)ht_max(array->rank, array->on_gpu ? main->rank : 1);
    const int added_count = rank - array->rank;
    int64_t dims[HT_MAX_RANK], strides[HT_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = axis < added_count ? 1 : array->shape[axis - added_count];
    int axes[3];
    const int axis_count = rank == main->rank ? ht_layout_get_filtered_axes(main, axes) : 0;
    struct ht_layout layout;
    if (ht_layout_init_axes(&layout, rank, dims, axis_count, axis_count ? axes : nullptr, err) !=
        HT_OK)
        return ht_get_status(err);
    ht_compute_dense_strides(rank, dims, ht_dtype_get_size(dtype), strides);
    if (array->strides)
        memcpy(strides + added_count, array->strides, (size_t)array->rank * sizeof *strides);
    if (array->on_gpu && rank == main->rank)
        expand_frames(main, &layout, strides);
    ht_memory_array_init(opened, array->data, dtype, &layout, strides);
    return HT_OK;
}

static struct ht_bound_array bind_array(const char *name, struct ht_memory_array *array)
{
    return (struct ht_bound_array){name, &array->source, array->source.encoding, &array->layout};
}

static int bind_named_arrays(struct array_call *call, struct ht_error *err)
{
    struct ht_bound_array arrays[HT_MAX_NAMED_INPUTS];
    call->named =
        call->input_count > 0 ? calloc((size_t)call->input_count, sizeof *call->named) : nullptr;
    if (call->input_count > 0 && !call->named)
        return ht_fail_out_of_memory(err);
    for (int i = 0; i < call->input_count; i++) {
        if (open_named_array(&call->inputs[i].array, &call->input.layout, &call->named[i], err) !=
                HT_OK ||
            check_memory(&call->named[i], &call->output, err) != HT_OK)
            return ht_get_status(err);
        arrays[i] = bind_array(call->inputs[i].name, &call->named[i]);
    }
    return ht_bindings_create(&call->job->settings, arrays, call->input_count, &call->bindings,
                              err);
}

static int build_graph(struct array_call *call, struct ht_error *err)
{
    struct ht_settings settings = call->job->settings;
    settings.graph.has_dtype = true;
    settings.graph.dtype = (enum ht_dtype)call->target->type;
    /* An array cannot record packing, so only --pack packs the target. */
    if (!settings.graph.has_packing) {
        settings.graph.has_packing = true;
        settings.graph.pack_scale = 1;
    }
    if (ht_apply_read_options(&settings.read, "the source", &call->input.source.encoding, err) !=
            HT_OK ||
        bind_named_arrays(call, err) != HT_OK)
        return ht_get_status(err);
    struct ht_bound_array main = bind_array(nullptr, &call->input);
    main.is_on_gpu = call->source->on_gpu;
    return ht_bindings_build_graph(call->bindings, &settings, &main, &call->graph, call->sources,
                                   err);
}

/* GPU arrays */

/* Returns nullptr unless the graph's input is one of the caller's arrays, as it is. */
static const struct ht_memory_array *find_port_array(const struct array_call *call, int index)
{
    if (index == 0)
        return call->sources[0] == &call->input.source ? &call->input : nullptr;
    for (int i = 0; i < call->input_count; i++)
        if (ht_bound_port_get_original(call->sources[index]) == &call->named[i].source)
            return &call->named[i];
    return nullptr;
}

/* The frames of a volume, or 1 without a z axis. */
static int64_t count_volume_frames(const struct ht_memory_array *array)
{
    return ht_max(array->source.shape.depth, 1);
}

/* Gives a view of the volume that holds `frame`. Returns false if no view has its strides. */
static bool get_volume_view(const struct ht_memory_array *array, int64_t frame,
                            struct ht_array_view *view)
{
    struct ht_layout layout = array->layout;
    int axes[HT_MAX_RANK];
    const int axis_count = ht_layout_get_frame_axes(&layout, axes);
    char *data = array->data;
    int64_t volume = frame / count_volume_frames(array);
    for (int i = ht_layout_has_z(&layout); i < axis_count; i++) {
        data += volume % layout.dims[axes[i]] * array->strides[axes[i]];
        volume /= layout.dims[axes[i]];
        layout.dims[axes[i]] = 1;
    }
    struct ht_memory_array part;
    ht_memory_array_init(&part, data, array->source.encoding.dtype, &layout, array->strides);
    *view = part.view;
    view->region.frames.start = frame - frame % count_volume_frames(array);
    return view->data != nullptr;
}

static bool get_volume_views(const struct array_call *call, int64_t frame,
                             struct ht_array_view *inputs, struct ht_array_view *output)
{
    struct ht_region regions[HT_MAX_INPUTS];
    if (!get_volume_view(&call->output, frame, output))
        return false;
    ht_graph_get_input_regions(&call->graph, output->region, regions);
    for (int i = 0; i < call->graph.input_count; i++)
        if (!get_volume_view(find_port_array(call, i), regions[i].frames.start, &inputs[i]))
            return false;
    return true;
}

/* The elements are on their device already, so there is nothing to schedule. */
static int filter_on_gpu(const struct array_call *call, struct ht_error *err)
{
    const struct ht_backend *backend = ht_get_gpu_backend();
    if (!backend)
        return ht_fail(err, HT_FAILED, "this build has no CUDA; rebuild with nvcc for GPU arrays");
    const struct ht_graph *graph = &call->graph;
    struct ht_array_view inputs[HT_MAX_INPUTS];
    struct ht_work work = {.inputs = inputs, .output = call->output.view};
    bool is_one_view = work.output.data != nullptr;
    for (int i = 0; i < graph->input_count; i++) {
        const struct ht_memory_array *array = find_port_array(call, i);
        if (!array)
            return ht_fail(err, HT_USAGE,
                           "a call on GPU arrays takes no reduction, and no input with more axes "
                           "than the source; compute those first");
        inputs[i] = array->view;
        is_one_view &= array->view.data != nullptr;
    }
    /* Reading the counters waits for the stream, so they are requested only when needed. */
    struct ht_conversion_counters counters = {};
    const bool needs_counters = ht_graph_may_lose_missing(graph);
    const int64_t step = is_one_view ? graph->shape.frames : count_volume_frames(&call->output);
    int status = HT_OK;
    for (int64_t frame = 0; status == HT_OK && frame < graph->shape.frames; frame += step) {
        if (!is_one_view && !get_volume_views(call, frame, inputs, &work.output))
            return ht_fail(err, HT_USAGE,
                           "GPU arrays need aligned rows of adjacent elements, and no negative "
                           "strides; make a contiguous copy");
        status = backend->run_resident(graph, &work, call->source->stream,
                                       needs_counters ? &counters : nullptr, err);
    }
    return status == HT_OK ? ht_check_conversion_counters(&counters, work.output.dtype, err)
                           : status;
}

/* The call */

static int filter_arrays(struct array_call *call)
{
    halotile_job *job = call->job;
    struct ht_error *err = &job->error;
    const struct halotile_array *source = call->source, *target = call->target;
    const struct ht_read_options *options = &job->settings.read;
    struct ht_layout layout;
    if (check_settings(&job->settings, source->rank, (enum ht_dtype)target->type, err) != HT_OK ||
        ht_layout_init_axes(&layout, source->rank, source->shape, options->axis_count,
                            options->are_axes_implied ? nullptr : options->axes, err) != HT_OK)
        return ht_get_status(err);
    struct ht_geometry geometry = {.layout = layout};
    const bool is_empty = ht_shape_count_elements(ht_layout_get_shape(&layout)) == 0;
    if ((!is_empty &&
         ht_compute_geometry(&job->settings.graph, &layout, &geometry, err) != HT_OK) ||
        check_target_shape(call, &layout, &geometry.layout, err) != HT_OK || is_empty)
        return ht_get_status(err);
    ht_memory_array_init(&call->input, source->data, (enum ht_dtype)source->type, &layout,
                         source->strides);
    ht_memory_array_init(&call->output, target->data, (enum ht_dtype)target->type, &geometry.layout,
                         target->strides);
    if (check_memory(&call->input, &call->output, err) != HT_OK || build_graph(call, err) != HT_OK)
        return ht_get_status(err);
    if (source->on_gpu)
        return filter_on_gpu(call, err);
    return ht_bindings_load(call->bindings, job) == HT_OK
               ? ht_job_process_bands(job, &call->graph, call->sources, &call->output.sink,
                                      ht_region_from_shape(call->graph.shape))
               : ht_get_status(err);
}

int halotile_filter_arrays(halotile_job *job, const struct halotile_array *source,
                           const struct halotile_named_array *inputs, int input_count,
                           const struct halotile_array *target)
{
    if (!job)
        return HT_USAGE;
    struct array_call call = {job, source, target, inputs, input_count};
    const char *command = source && source->on_gpu ? HT_COMMAND_GPU_ARRAY : HT_COMMAND_HOST_ARRAY;
    if (ht_job_begin_run(job, command) == HT_OK && check_arrays(&call, &job->error) == HT_OK)
        filter_arrays(&call);
    ht_graph_release(&call.graph);
    ht_bindings_free(call.bindings);
    free(call.named);
    return ht_job_end_run(job);
}

int halotile_filter_array(halotile_job *job, const struct halotile_array *source,
                          const struct halotile_array *target)
{
    return halotile_filter_arrays(job, source, nullptr, 0, target);
}
